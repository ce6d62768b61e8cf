"""Comparing models, recovery, predictive checks and `fastq fit`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import fastq
from fastq import fitting, plot
from fastq.fitting import stepwise
from fastq.models import DeltaRule, FixedBias, Hybrid

TASK = fastq.Config(model=DeltaRule(), world=fastq.worlds.bandit(), num_trials=120)
REVERSALS = {"p_0": fastq.Blocks([0.8, 0.2], every=30), "p_1": fastq.Blocks([0.2, 0.8], every=30)}
RANGES = {"alpha": stats.uniform(0.1, 0.8), "beta": fastq.Draw("uniform", low=3, high=6)}


@pytest.fixture(scope="module")
def result():
    sweep = REVERSALS | {"alpha": fastq.Draw("beta", a=3, b=5)}
    return fastq.simulate(TASK, seeds=12, sweep=sweep, record=["step_*", "choices"])


@pytest.fixture(scope="module")
def data(result):
    table = fastq.trials(result).rename(columns={"seed": "subjID", "action": "choice"})
    return table[["subjID", "trial", "choice", "reward"]].astype({"choice": int})


@pytest.fixture(scope="module")
def fit(data):
    return fastq.fit(DeltaRule(), data, method="map")


@settings(max_examples=10)
@given(st.lists(st.integers(0, 300), min_size=2, max_size=2).filter(any), st.sampled_from([0.5, 1]))
def test_selection_among_subjects_whose_models_are_certain(counts, prior):
    """The frequency is then exactly beta, and both hypotheses' evidences are known."""
    evidence = np.repeat([[-5000, -np.inf], [-6000, -5000]], counts, axis=0)
    found = fitting.compare_models(evidence, prior_count=prior)
    frequency = stats.beta(*np.add(counts, prior))
    log_odds = -sum(counts) * np.log(2) - special.betaln(*frequency.args) + special.betaln(prior, prior)
    risk = special.expit(log_odds)
    expected = [frequency.mean(), (1 - risk) * frequency.sf(0.5) + risk / 2]
    first = found.isel(model=0)
    np.testing.assert_allclose([first.frequency, first.protected_exceedance], expected, atol=1e-7)
    sampled = [
        first.exact_frequency,
        first.exact_protected_exceedance,
        first.frequency_low,
        first.frequency_high,
    ]
    np.testing.assert_allclose(sampled, [*expected, *frequency.interval(0.95)], atol=0.01)


@pytest.mark.parametrize("strength", [0, 0.3, 2])
def test_the_exact_posterior_against_quadrature(strength):
    evidence = strength * np.random.default_rng(0).normal([0.5, 0], 1, (40, 2))
    found = fitting.compare_models(evidence).isel(model=0)
    share = (np.arange(10_000) + 0.5) / 10_000
    by_model = np.exp(evidence)[:, :, None] * [share, 1 - share]
    density = by_model.sum(axis=1).prod(axis=0)
    weights, if_equal = density / density.sum(), np.exp(evidence).mean(axis=1).prod()
    expected = {
        "exact_frequency": weights @ share,
        "frequency_low": share[weights.cumsum().searchsorted(0.025)],
        "frequency_high": share[weights.cumsum().searchsorted(0.975)],
        "exact_exceedance": weights[share > 0.5].sum(),
        "exact_omnibus_risk": if_equal / (if_equal + density.mean()),
    }
    np.testing.assert_allclose(found[list(expected)].to_dataarray(), list(expected.values()), atol=0.01)
    np.testing.assert_allclose(found.posterior, by_model[:, 0] / by_model.sum(axis=1) @ weights, atol=0.015)


def test_selection_among_doubtful_subjects():
    rng = np.random.default_rng(0)
    evidence = pd.DataFrame(rng.normal([0, 0.5, 1], 3, (30, 3)), columns=[*"abc"])
    found = fitting.compare_models(evidence)
    sampled = np.bincount(rng.dirichlet(found["count"], 200_000).argmax(axis=1)) / 200_000
    np.testing.assert_allclose(found.exceedance, sampled, atol=0.004)
    # The exact posterior, by weighing draws from the prior.
    frequencies = rng.dirichlet(np.ones(3), 100_000)
    weights = special.softmax(np.log(frequencies @ np.exp(evidence.values.T)).sum(axis=1))
    np.testing.assert_allclose(found.exact_frequency, weights @ frequencies, atol=0.005)
    np.testing.assert_allclose(fitting.compare_models(np.zeros((9, 4))).protected_exceedance, 0.25)


def test_only_like_fits_are_compared(data, fit):
    rival = fastq.fit(FixedBias(), data, method="map")
    found = fitting.compare_models([fit, rival.isel(subject=slice(None, None, -1))], criterion="bic")
    xr.testing.assert_allclose(found.log_evidence.sel(model="FixedBias", drop=True), -rival.bic / 2)
    assert found.protected_exceedance.sel(model="DeltaRule") > 0.95
    assert [label.get_text() for label in plot.comparison(found).get_yticklabels()] == [
        "DeltaRule",
        "FixedBias",
    ]
    for fits, message in [
        ([fit, fit], "name them in a dict"),
        ([fit], "two or more"),
        ([fit, rival.isel(subject=[0, 1])], "differ in their subjects"),
        ([fit, rival.assign_attrs(method="mle")], "use one method"),
        ([[0, np.nan]], "subject 0 has no finite evidence"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitting.compare_models(fits)


def test_parameters_are_recovered():
    found = fitting.recover_parameters(DeltaRule(), TASK, RANGES, subjects=60, sweep=REVERSALS, method="map")
    alpha = found.sel(parameter="alpha")
    assert alpha.correlation == pytest.approx(stats.pearsonr(alpha.true, alpha.estimate)[0])
    assert alpha.correlation > 0.8 and abs(alpha.bias) < 0.05 and (found.coverage > 0.85).all()
    points = plot.recovery(found)[0].collections[-1].get_offsets()
    np.testing.assert_allclose(points, np.transpose([alpha.true, alpha.estimate]))


def test_recovery_keeps_the_worlds_order_of_actions():
    world = fastq.worlds.bandit({"right": 0.5, "left": 0.5})
    found = fitting.recover_parameters(FixedBias(), world, {"bias": [0.1, 0.9]}, subjects=4, method="mle")
    np.testing.assert_allclose(found.estimate[:, 0], [0.1, 0.9, 0.1, 0.9], atol=0.1)


def test_models_are_recovered(fit):
    models = {"delta": (DeltaRule(), fit), "bias": (FixedBias(), {"bias": stats.uniform()})}
    with pytest.raises(ValueError, match="pays from -1 to 1, where the data have 0 and 1"):
        fitting.recover_parameters(DeltaRule(), fastq.worlds.bandit(loss_reward=-1), fit)
    assert fitting.recover_parameters(DeltaRule(), "bandit", fit, subjects=3, method="map").num_trials == 120
    models["twin"] = models["bias"]
    found = fitting.recover_models(models, TASK, subjects=12, sweep=REVERSALS, bounds={"beta": (0, 20)})
    np.testing.assert_allclose(found.confusion, [[1, 0, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]], atol=0.1)
    np.testing.assert_allclose(found.inversion.sum("simulated"), 1)
    np.testing.assert_array_equal(plot.confusion(found).images[0].get_array(), found.confusion)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"alpah": [0.1]}}, "did you mean 'alpha'"),
        ({"parameters": {"alpha": 0.1}}, "set it in the model"),
        ({"parameters": {"alpha": stats.norm()}}, "alpha: must be a number from 0 to 1"),
        ({"sweep": {"p_0": [0.1, 0.2]}}, "by trial or by agent"),
        ({"sweep": {"loss_reward": -1}}, "set it in the task"),
        ({"subjects": 0}, "subjects: must be"),
    ],
)
def test_a_bad_recovery_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fitting.recover_parameters(DeltaRule(), TASK, **{"parameters": RANGES} | options)


@pytest.mark.parametrize("task", [{}, {"task": TASK, "sweep": REVERSALS}])
def test_a_predictive_check_passes_the_true_model_and_fails_another(result, data, fit, task):
    check = fitting.predictive_check(DeltaRule(), data, fit, block=15, **task).sel(group="all")
    shares = result.choices.coarsen(trial=15).mean().mean("seed")
    np.testing.assert_allclose(check.choices.sel(statistic="observed"), shares, rtol=1e-6)
    action, won = result.step_action.values[..., 0], result.step_reward.values[:, :-1, 0] > 0
    stays = action[:, 1:] == action[:, :-1]
    np.testing.assert_allclose(check.stay.sel(statistic="observed"), [stays[won].mean(), stays[~won].mean()])
    assert (check.stay.sel(statistic="p_value") > 0.05).all()
    assert abs(check.choices.sel(statistic="mean") - shares).max() < 0.12

    wrong = fitting.predictive_check(FixedBias(), data, fastq.fit(FixedBias(), data, method="mle"), **task)
    assert wrong.stay.sel(after="win", statistic="p_value") < 0.01


@pytest.mark.parametrize("task", [TASK, TASK.replace(num_trials=10)], ids=["long enough", "lengthened"])
def test_replicas_meet_their_own_subjects_schedules(data, fit, task):
    ragged = data[(data.subjID == 0) | (data.trial < 60)].assign(group=np.minimum(data.subjID, 1))
    first_pays = xr.DataArray(np.ones(120), dims="trial") * (fit.subject == 0)
    sweep = {"p_0": first_pays[:, ::-1], "p_1": 1 - first_pays}
    own = fastq.fit(DeltaRule(), ragged, method="map")
    check = fitting.predictive_check(DeltaRule(), ragged, own, task=task, sweep=sweep, block=30)
    first = check.choices.sel(action=0, statistic="mean").values
    assert first[0, 1:].min() > 0.8 and first[1, 1] < 0.2 and np.isnan(first[1, 2:]).all()
    assert plot.predictions(check).shape == (2, 2)
    with pytest.raises(ValueError, match="pays from -1 to 1, where the data have 0 and 1"):
        fitting.predictive_check(DeltaRule(), data, fit, task=TASK.replace(loss_reward=-1))
    with pytest.raises(ValueError, match="other subjects or choices"):
        fitting.predictive_check(DeltaRule(), ragged, fit)
    with pytest.raises(ValueError, match=r"the fit is of DeltaRule\(\), not FixedBias"):
        fitting.predictive_check(FixedBias(), data, fit)


def test_sessions_of_unequal_length_keep_their_own_steps(data, fit):
    ragged = fitting.read_choices(data[data.trial < 120 // (1 + data.subjID % 5)])
    found = stepwise.along_the_path(DeltaRule(), ragged, {name: fit[name].values for name in RANGES})
    padded = fastq.likelihood(DeltaRule(), ragged, sweep=fit, record="rpe")
    is_step = padded.row.values >= 0
    np.testing.assert_array_equal(found["rpe"], padded.rpe.values[is_step])
    np.testing.assert_allclose(found["q"], ragged.steps["reward"] - found["rpe"], atol=1e-12)

    best = fastq.fit(DeltaRule(), ragged, method="mle")
    chances = fastq.likelihood(DeltaRule(), ragged, sweep=best, record="chances").chances
    shares = fitting.predictive_check(DeltaRule(), ragged, best, block=1, draws=400).choices
    np.testing.assert_allclose(shares.sel(statistic="mean")[0], chances.mean("subject"), atol=0.06)


def test_missed_trials_do_not_shift_a_schedule(data):
    holed = data.assign(choice=data.choice.mask(np.random.default_rng(0).random(len(data)) < 0.15))
    fit = fastq.fit(DeltaRule(), holed, method="map")
    # As a user would make them from a table: counted from 1, and empty where a trial was missed.
    chance = np.where(holed.choice.isna(), np.nan, np.where(holed.trial // 30 % 2, 0.2, 0.8)).reshape(12, 120)
    met = xr.DataArray(chance, {"subject": fit.subject.values, "trial": np.arange(1, 121)})
    for sweep in (REVERSALS, {"p_0": met, "p_1": 1 - met}):
        shares = fitting.predictive_check(DeltaRule(), holed, fit, task=TASK, sweep=sweep, block=15).choices
        assert abs(shares.sel(statistic="mean") - shares.sel(statistic="observed")).max() < 0.13


def test_two_step_stays_are_those_of_the_measure():
    config = fastq.Config(model=Hybrid(), world="two_step", num_trials=200)
    result = fastq.simulate(config, seeds=1, record=["step_*", "two_step_stay"])
    fit = fastq.fit(Hybrid(), table := fastq.trials(result), free=[], method="mle")
    check = fitting.predictive_check(Hybrid(), table, fit, draws=20)
    np.testing.assert_allclose(check.stay.sel(statistic="observed")[0], result.two_step_stay.values.ravel())


MINE = "import fastq\n\nclass Mine(fastq.models.FixedBias):\n    idle = fastq.Parameter(1.0)\n"


def test_the_command(cli, data, tmp_path):
    table = data.assign(Arm=np.where(data.subjID < 6, "<b>", "=1+1"), reward=2 - data.reward)
    table.to_csv("choices.csv", sep=";", decimal=",", index=False)
    (tmp_path / "mine.py").write_text(MINE)
    command = ["fit", "choices.csv", "--model", "delta-rule,mine.py:Mine", "--by", "ARM", "--seed", "3"]
    assert "list them in --outcomes" in cli(*command)[2] and not (tmp_path / "fit").exists()
    status, printed, _ = cli(*command, "--outcomes", "1=1,2=0", "--bounds", "beta=:20")
    assert status == 0 and "Protected exceedance" in printed

    table = table.assign(reward=data.reward)
    fit = fastq.fit(DeltaRule(), table, by="arm", seed=3, bounds={"beta": (0, 20)})
    subjects, steps = (
        pd.read_csv(f"fit/{name}.csv").query("model == 'DeltaRule'") for name in ("subjects", "steps")
    )
    np.testing.assert_allclose(subjects.alpha_low, fit.alpha_low)
    np.testing.assert_allclose(steps.groupby("subject").log_chance.sum(), fit.log_likelihood)
    np.testing.assert_allclose(steps.rpe, data.reward - steps.q, atol=1e-12)
    assert set(subjects.arm) == {"<b>", "'=1+1"} and len(pd.read_csv("fit/differences.csv")) == 3
    page = (tmp_path / "fit" / "report.html").read_text(encoding="utf-8")
    assert (
        "DeltaRule is the most common model" in page and "<b>" not in page and page.count("data:image") == 5
    )


def test_the_command_says_how_it_read_the_table(cli, data, tmp_path):
    table = data.assign(trial=data.trial + 1, site=data.subjID % 2, choice=data.choice.mask(data.trial == 4))
    table.rename(columns={"choice": "Key"}).to_csv("choices.csv", index=False)
    printed = cli("fit", "choices.csv", "--model", "FixedBias", "--method", "mle", "--columns", "Key=choice")[
        1
    ]
    for words in ("left out: 12.", "Choices: 0, 1.", "divide them by site"):
        assert words in " ".join(printed.split())
    joined = pd.read_csv("fit/steps.csv").merge(
        table, left_on=["subject", "trial"], right_on=["subjID", "trial"]
    )
    assert len(joined) == 12 * 119 and (joined.action == joined.choice).all()
    page = (tmp_path / "fit" / "report.html").read_text(encoding="utf-8")
    assert "misses more than chance" in page and "differences.csv" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model Delta", "'Delta' is none of"),
        ("--model mine.py", "as in mine.py:MyModel"),
        ("--model DeltaRule --free alpah", "did you mean 'alpha'"),
        ("--model DeltaRule --set alpha=2", "alpha: must be a number from 0 to 1"),
        ("--model DeltaRule --set alpha=0.2,beta=1", "no free parameter"),
        ("--model DeltaRule --bounds beta=10", "must look like beta=0:10"),
        ("--model DeltaRule --by site", "constant within each subject"),
        ("--model DeltaRule --out .", "subjects.csv"),
    ],
)
def test_the_command_refuses(cli, data, options, message):
    data.to_csv("subjects.csv", index=False)
    status, _, error = cli("fit", "subjects.csv", *options.split())
    assert status == 1 and message in error


def test_a_phase_is_no_group_and_hides_no_recovered_parameter():
    task = TASK.replace(phases=[fastq.Phase(name="treated", start=60, beta=1)])
    table = fastq.trials(fastq.simulate(task, seeds=3, record="step_*"))
    with pytest.raises(ValueError, match="To fit phases apart"):
        fastq.fit(DeltaRule(), table, by="phase")
    phase = table.phase.astype(object).fillna("before")
    apart = fitting.read_choices(table.assign(subject=table.seed.astype(str) + phase, group=phase))
    assert apart.counts.tolist() == [60] * 6 and apart.subjects.group.values[1] == "treated"
    with pytest.raises(ValueError, match="its phase 'treated' sets beta"):
        fitting.recover_parameters(DeltaRule(), task, RANGES)


def test_labels_sort_by_their_numbers_and_another_order_is_pointed_out():
    def table_of(*arms):
        task = TASK.replace(world=fastq.worlds.bandit(dict.fromkeys(arms, 0.5)), model=FixedBias(bias=0.9))
        return fastq.trials(fastq.simulate(task, seeds=2, record="step_*"))

    assert fitting.read_choices(table_of("arm2", "arm10")).actions == ("arm2", "arm10")
    table = table_of("safe", "risky")
    fastq.likelihood(DeltaRule(), table)  # which cannot tell
    for call in (fastq.likelihood, fastq.fit):
        with pytest.warns(UserWarning, match=r"actions=\['safe', 'risky'\]"):
            call(FixedBias(bias=0.9), table)


def test_a_trial_that_skips_steps_is_refused():
    table = fastq.trials(fastq.simulate(fastq.Config(num_trials=2), seeds=1, record="step_*"))
    with pytest.raises(ValueError, match="has step 4 after step 1"):
        fitting.read_choices(table.drop(index=[2, 3]))
