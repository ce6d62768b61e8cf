"""The experiments measure what they say, on models whose answers are known."""

import inspect
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import fastq
from fastq.models import TD, AverageReward, Homeostatic
from fastq.theories import EXPERIMENTS, PUBLISHED, Theory, compare, protocols, report
from fastq.theories.cells import Cell, Design, judge_effects
from fastq.theories.cohort import Cohort
from fastq.theories.comparison import Comparison

REDISH, BOUNDED, AVERAGE, _, HOMEOSTATIC = PUBLISHED


def verdicts(result):
    return result.verdict.squeeze().to_series().to_dict()


def test_redish_s_model_does_what_is_reported_and_a_floor_erases_later_costs(tmp_path):
    result = compare(REDISH, seeds=50, spread=1, out=tmp_path)
    assert {name: verdicts(result)[name] == "holds" for name in REDISH.reported} == REDISH.reported
    assert "so many of the doses" in result.reason.sel(experiment="escalation").item()
    # Each of 150 compound trials adds α·D to the new cue; the control's also learns the reward, at first.
    assert 0 < result.score.sel(experiment="blocking", arm="drug", exposure="long") < 1 / (150 * 0.1)
    effects = pd.read_csv(tmp_path / "effects.csv").query("experiment == 'demand'")
    assert set(effects.query("cost != 'before'").effect < 0.25) == {True}
    assert set(effects.query("cost == 'before'").verdict) == {"holds"}
    for name in ("theories.md", "theories.tex", "report.html"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert "only if the cost comes before the drug" in text
        assert "Plain Q-learning" in text


@pytest.mark.parametrize("published", PUBLISHED, ids=lambda theory: theory.name)
def test_a_built_in_model_gives_its_published_column(published):
    kind = type(published.model)
    assert Theory(kind.__name__) == Theory(kind) == Theory(kind()) == published
    assert "(20" in published.about


def test_a_variant_inherits_the_scale_but_not_the_name_or_the_literature():
    class Tolerant(Homeostatic):
        tolerance = fastq.Parameter(0.1)

    subclass, instance = Theory(Tolerant), Theory(Homeostatic(dose_size=20))
    for each in (subclass, instance):
        assert (each.drug, each.natural, each.hour, each.clock, each.reported) == (0, 280, 900, "period", {})
    assert (subclass.name, instance.name) == ("Tolerant", "Homeostatic variant")
    assert set(subclass.vary) == {*HOMEOSTATIC.vary, "tolerance"}
    assert subclass.put_to("dose_reduction").model == Tolerant(dose_from="reward")
    assert instance.put_to("dose_reduction").drug == 20
    assert Theory(TD(alpha=0.2)).model == TD(alpha=0.2, dopamine_decay_rate=1)
    assert Theory(TD(dopamine_decay_rate=0.99)).model == TD()
    rescaled = Theory(AverageReward, natural=4)
    assert (rescaled.name, rescaled.drug, rescaled.saccharin) == ("Average reward variant", 2, 10)


def softmax_learner(**settings):
    return TD(addicted=False, exploration_strategy="boltzmann", temperature=1 / 3).replace(**settings)


@pytest.mark.parametrize(
    ("theory", "experiment", "reason"),
    [
        (Theory(softmax_learner(), drug=10), "dose_reduction", "as large as the drug"),
        (Theory(softmax_learner(), drug=0), "saccharin", "does not seek the drug"),
        (Theory(TD(addicted=False), drug=-4), "saccharin", "does not seek the drug"),
        (Theory(TD(alpha=0)), "escalation", "which lever is active"),
    ],
)
def test_a_control_catches_a_score_that_would_mislead(theory, experiment, reason):
    result = compare(theory, experiments=experiment, seeds=40, spread=1)
    assert result.verdict.item() == "not testable"
    assert reason in result.reason.item()


@pytest.mark.parametrize(("first", "has_room"), [(163, True), (175, False)])
def test_the_ceiling_of_intake_follows_from_the_margin(monkeypatch, first, has_room):
    """From 163 to 180 doses halfway is a fitted rise of 0.14; from 175, of 0.04."""

    def sessions(self, world, days, *_):
        labels = {
            "arm": ["drug", "natural"],
            "state": ["ready"],
            "action": ["inactive", "active"],
            "seed": [0],
        }
        hours = xr.DataArray(np.arange(sum(days)), dims="trial")
        counts = xr.where(hours < sum(days) / 2, first, 180).expand_dims(labels)
        return counts.assign_coords(trial=hours).where(counts.action == "active", 0)

    monkeypatch.setattr(Cohort, "sessions", sessions)
    outcome = protocols.escalation(Cohort(REDISH, 1))
    assert (outcome.score.sel(protocols.DRUG) > 0.1) == has_room
    assert all(each.all() for each in outcome.controls.values()) == has_room


def test_plain_learning_matches_rats_only_where_a_drug_is_like_any_reward():
    result = compare(replace(REDISH, model=TD(addicted=False)), seeds=50, spread=1)
    passed = {name for name, verdict in verdicts(result).items() if verdict.startswith("holds")}
    assert passed == {"dose_reduction", "saccharin", "blocking"}
    assert set(result.experiment[result.plain_passes].values) == passed
    xr.testing.assert_equal(*(result.score.sel(arm=arm, drop=True) for arm in ("drug", "natural")))


def test_first_hour_intake_is_that_of_the_authors_program():
    intake = protocols.escalation(Cohort(HOMEOSTATIC, 2)).course.sel(arm="drug", day=[1, 5, 10, 15, 17, 20])
    np.testing.assert_allclose(intake.mean("seed"), [[14] * 6, [14, 16, 19, 23, 26, 27]], rtol=0.1)


def test_a_verdict_against_the_literature_is_marked():
    result = compare(Theory(TD, reported={"blocking": True}), experiments="blocking", seeds=50, spread=1)
    assert report.overview(result).values.tolist() == [["Blocking ‡", "fails †"]]
    assert "† differs from the literature" in report.caption(result)


def test_a_drug_that_teaches_nothing_is_not_taken_for_blocking():
    result = compare([BOUNDED, AVERAGE, HOMEOSTATIC], experiments="blocking", seeds=50, spread=1)
    assert list(verdicts(result).values()) == ["not testable", "holds", "not testable"]
    assert "nothing to block" in result.reason.sel(theory="Bounded TD").item()


@given(middle=st.floats(-1, 11))
def test_the_halving_price_of_a_known_curve(middle):
    cost = xr.DataArray(protocols.LADDER, coords={"cost": protocols.LADDER})
    kept = 1 / (1 + (cost / 2**middle) ** 2)
    recovered = xr.where(cost == cost[-1], 1, kept)
    assert protocols.halving(recovered) == pytest.approx(middle, abs=0.01)
    assert protocols.halving(xr.ones_like(kept)) == 12
    assert protocols.halving(kept * np.nan).isnull()


def test_verdicts_tell_an_absent_effect_from_an_opposite_one():
    noise = np.tile([-1.0, 1.0], 50)
    effects = [5 + noise, 0.5 + noise, 0.1 + noise, 0.01 * noise, 0 * noise, -5 + noise]
    found = judge_effects(xr.DataArray(effects, dims=("case", "seed")), margin=0.1, confidence=0.95)
    expected = ["holds", "holds on average", "unclear", "fails", "fails", "reversed"]
    assert found.verdict.values.tolist() == expected
    np.testing.assert_allclose(found.effect, np.mean(effects, axis=1), atol=1e-12)


@given(alpha=st.floats(0.01, 0.5), spread=st.floats(1.1, 100))
def test_the_neighbourhood_fills_its_stated_range(alpha, spread):
    theory = Theory(TD(alpha=alpha), vary=["alpha", "gamma", "initial_q"])
    ranges, sets = theory.ranges(spread), theory.neighbourhood(32, spread)
    assert ranges == {
        "alpha": pytest.approx((alpha / spread, min(alpha * spread, 1))),
        "gamma": pytest.approx((max(1 - 0.1 * spread, 0), 1 - 0.1 / spread), abs=1e-12),
    }
    strata, _ = np.histogram(np.log(sets["alpha"]), bins=32, range=np.log(ranges["alpha"]))
    assert set(strata) == {1}


def test_both_experiments_must_be_passed_by_the_same_set():
    def cell(verdict, *nearby):
        published = xr.Dataset({"verdict": verdict, "reason": "", "right_way": False})
        return Cell(published, neighbours=xr.DataArray(np.array(nearby, object), dims="set"))

    before = cell("holds", "holds", "fails", "fails", "unclear")
    after = cell("fails", "fails", "fails", "holds on average", "fails")
    cells = {
        "punishment": {"TD": replace(before, by_cost=(before, after))},
        "saccharin": {"TD": cell("fails", "fails", "holds", "holds", "holds")},
    }
    result = Comparison({"TD": REDISH}, Design(100, 1, 2), cells).dataset()
    assert report.both_answer(result).startswith(
        "Punishment and saccharin are both passed by TD, in 1 of its nearby sets. Some sets are undecided: 1"
    )
    assert report.overview(result).TD[0].endswith("(25% supported, 25% unclear)")


class Bandit(fastq.Model):
    """It credits a reward to the last action alone. <script>"""

    alpha = fastq.Parameter(0.2, low=0, high=1)
    q = fastq.Memory("state", "action")

    def choose(self, state):
        return fastq.epsilon_greedy(self.q[state] + 0.01 * (np.arange(2) == 0), 0.1)

    def learn(self, step):
        delta = step.reward - self.q[step.state, step.action]
        self.q[step.state, step.action] += self.alpha * delta
        return delta


def test_a_column_of_one_s_own_from_the_command_line(cli):
    named = 'mine = fastq.theories.Theory(Bandit, name="=<b>$\\\\x$", drug=3)'
    Path("mine.py").write_text(f"import numpy as np, fastq\n{inspect.getsource(Bandit)}\n{named}")
    status, output, _ = cli("theories", "--alone", "--model", "mine.py:mine", "--experiment", "demand")
    assert (status, "0% supported" in output) == (0, True)
    (row,) = pd.read_csv("theories/theories.csv").itertuples()
    # It cannot look past a step, so the cost joins the drug, and halves intake where it equals the reward.
    assert (row.theory, row.cost) == ("'=<b>$\\x$", "with")
    assert (row.drug_long, row.natural_long) == (
        pytest.approx(np.log2(3), abs=0.3),
        pytest.approx(0, abs=0.3),
    )
    assert len(pd.read_csv("theories/neighbourhood.csv")) == 32
    page = Path("theories/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "=<b>" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--seeds", "3"], "from 20"),
        (["--experiment", "sacharin"], "did you mean 'saccharin'"),
        (["--model", "TD"], "a column already; add --alone"),
        (["--model", "QLambda", "--model", "QLambda"], "two columns are called 'QLambda'"),
        (["--model", "mine.py"], "needs the name of its class"),
        (["--alone"], "add a --model"),
        (["--out", "."], "report.html was not made by fastq"),
    ],
)
def test_bad_requests_are_refused_before_any_work(cli, arguments, message):
    Path("report.html").write_text("mine")
    status, _, error = cli("theories", *arguments)
    assert status != 0
    assert message in error
    assert [path.name for path in Path().iterdir()] == ["report.html"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"vary": ["alfa"]}, "alpha"),
        ({"value": "v"}, "memory"),
        ({"value": "surge"}, "surge is not a memory by state"),
        ({"clock": "day"}, "numeric parameter"),
        ({"saccharin": 0.5}, "natural < saccharin"),
        ({"hour": 0}, "hour must"),
        ({"reported": {"blocking": "no"}}, "True or False"),
        ({"instead": {"blocking": False}}, "a reason or a Theory"),
    ],
)
def test_a_theory_is_checked(fields, message):
    with pytest.raises(ValueError, match=message):
        Theory(TD, **fields)


def test_the_manual_has_each_experiment():
    manual = (Path(__file__).parent.parent / "docs" / "theories.md").read_text(encoding="utf-8")
    assert [name for name in EXPERIMENTS if f"`{name}`" not in manual] == []
