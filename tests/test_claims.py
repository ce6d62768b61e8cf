from threading import Event

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import fastq
from fastq import Claim, Config, Phase, stats
from fastq.claims import gathering, idle, judge, plan, running
from fastq.request.request import Request
from tests.programs import calibration
from tests.programs.calibration import LEVER

NATURAL = Config.published(if_natural=True)
STRATEGIES = {"exploration_strategy": ["boltzmann", "epsilon_greedy"]}
LEAD = Claim("Boltzmann leads", "found_natural", between=STRATEGIES)


def earned(reward):
    return reward.mean("trial")


PAYS = Claim("The lever pays", earned, above=0.3)


@pytest.mark.parametrize(
    ("values", "bar", "verdict"),
    [
        (np.linspace(1, 2, 200), 0, "holds"),
        (np.linspace(-1, 2, 200), 0, "holds on average"),
        (np.linspace(-1, 1, 200), 0, "unclear"),
        (np.linspace(-2, 1, 200), 0, "reversed"),
        (np.full(200, 0.1), 0, "holds"),
        (np.full(200, -0.1), 0, "reversed"),
        (np.full(3, 0.1), 0, "unclear"),
        (np.zeros(200), 0, "unclear"),
        (np.full(200, 0.1, "float32"), 0.1, "unclear"),
        (np.full(200, np.nan), 0, "unclear"),
        (np.where(np.arange(200) % 2, np.nan, np.linspace(1, 2, 200)), 0, "holds"),
        (np.zeros(200, bool), 0.001, "unclear"),
    ],
)
def test_verdicts_come_from_the_data(values, bar, verdict):
    assert judge(xr.DataArray(values, dims="seed"), bar).verdict == verdict


def test_an_audit_agrees_with_a_sweep_and_its_statistics():
    choices = {"natural_onset": [0, 5, 50], "epsilon": [0.1, 1]}
    smoother = Claim("Boltzmann is smoother", "rpe_roughness", between=STRATEGIES, below=0)
    verdicts = fastq.audit(NATURAL, [LEAD, smoother], choices, seeds=300)
    result = fastq.simulate(
        NATURAL, seeds=300, sweep=STRATEGIES | choices, record=["found_natural", "rpe_roughness"]
    )
    assert verdicts.verdict.dims == ("claim", "natural_onset", "epsilon")
    for claim in (LEAD, smoother):
        expected = stats.compare(*result[claim.measure], confidence=1 - 0.05 / 12)
        found = verdicts[["effect", "low", "high"]].sel(claim=claim.text).to_dataarray()
        np.testing.assert_allclose(found.transpose(..., "variable"), expected[..., :3], atol=1e-9)
    assert verdicts.verdict.sel(claim=LEAD.text, epsilon=0.1, natural_onset=5) == "holds"
    assert verdicts.verdict.sel(claim=LEAD.text, epsilon=1, natural_onset=50) == "reversed"
    own = verdicts.sel(claim=smoother.text)
    np.testing.assert_array_equal(own.verdict.isin(["holds", "holds on average"]), own.high < 0)


@given(st.integers(2, 40), st.integers(1, 2000))
def test_batches_change_nothing(seeds, batch_bytes):
    choices = {"p_0": xr.DataArray(np.linspace(0, 1, seeds), dims="seed"), "alpha": [0.1, 0.2]}
    whole = fastq.audit(LEVER, PAYS, choices, seeds=seeds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gathering, "BATCH_BYTES", batch_bytes)
        xr.testing.assert_allclose(fastq.audit(LEVER, PAYS, choices, seeds=seeds), whole, atol=1e-9)
    assert (whole.n == seeds).all()


def test_sharing_kernels_changes_no_verdict(monkeypatch):
    written = []

    def carry_out(request, *arguments, run=running.carry_out):
        written.append(request.wanted)
        return run(request, *arguments)

    monkeypatch.setattr(running, "carry_out", carry_out)
    steady = Claim("It is steady", "rpe_roughness", below=1, given={"alpha": 0.2})
    shared = fastq.audit(LEVER, [PAYS, steady], seeds=50)
    assert len(written) == 2 and len(set(written)) == 1
    monkeypatch.setattr(plan, "MOST_SPARE_BYTES", 0)
    xr.testing.assert_identical(fastq.audit(LEVER, [PAYS, steady], seeds=50), shared)
    assert set(written[2:]) == {("reward",), ("rpe_roughness",)}


def test_a_failure_stops_the_run_beside_it():
    begun = Event()
    runs = running.Runs(advance=lambda agents: begun.set())
    endless = Request(LEVER, 10**11, reduce="reward")

    def work(fails):
        if fails and begun.wait(60):
            raise fastq.MeasureError("x", "failed")
        runs.simulate(endless)

    with pytest.raises(fastq.MeasureError):
        runs.map(work, [True, False])


def test_a_mistake_in_a_claim_s_function_is_a_measure_error():
    with pytest.raises(fastq.MeasureError, match="the measure of the claim 'x': must keep"):
        fastq.audit(LEVER, Claim("x", lambda reward: reward.mean(), above=0))


def test_a_claim_holds_for_each_chosen_model():
    models = [fastq.models.DeltaRule(), fastq.models.DeltaRule(beta=0)]
    config = Config(world=fastq.worlds.bandit([0.9, 0.1]))
    claim = Claim("Learning pays", earned, between={"alpha": [0.3, 0]})
    verdicts = fastq.audit(config, claim, {"model": models}, seeds=100)
    assert verdicts.verdict.values.tolist() == [["holds", "unclear"]]
    between = Claim("So does choosing", earned, between={"model": models}, above=0.1)
    assert fastq.audit(config, between, seeds=100).verdict == "holds"


def test_the_number_of_trials_can_be_a_choice():
    claim = Claim("-", lambda reward: reward.sum("trial"), above=15, given={"p_0": 1})
    verdicts = fastq.audit(LEVER, claim, {"steps_per_trial": [5, 1], "num_trials": [20, 10, 30]}, seeds=20)
    assert verdicts.effect.values.tolist() == [[[20, 10, 30]] * 2]


def test_cohorts_can_be_compared():
    cohorts = [fastq.Draw("beta", a=3, b=1), fastq.Draw("uniform", low=0, high=0.5)]
    verdicts = fastq.audit(LEVER, Claim("-", earned, between={"p_0": cohorts}), seeds=10**4)
    assert verdicts.effect == pytest.approx(0.75 - 0.25, abs=0.01)
    assert "p_0=draw beta with a=3, b=1 minus with p_0=draw uniform" in verdicts.methods


def test_phases_can_be_compared_whole():
    claim = Claim("Extinction costs", earned, between={"phases": [[], [Phase(start=5, p_0=0)]]})
    standard_error = np.sqrt(5 * 0.25 / 10**5) / 10
    assert fastq.audit(LEVER, claim, seeds=10**5).effect == pytest.approx(0.25, abs=4 * standard_error)


@pytest.mark.parametrize(
    ("fields", "record", "expected"),
    [
        ({}, "mean_rpe", {"temperature", "natural_onset", "rollout_steps"}),
        ({"if_natural": True}, "drug_share", {"temperature"}),
        (
            {"exploration_strategy": "boltzmann"},
            "mean_rpe",
            {"epsilon", "tie_break", "natural_onset", "rollout_steps"},
        ),
        ({"exploration_strategy": "boltzmann", "if_natural": True}, "regret", {"epsilon"}),
        (
            {"addicted": False, "if_natural": True},
            "regret",
            {"temperature", "surge_on", "initial_dopamine_surge"},
        ),
        ({"addicted": False, "if_natural": True}, ["regret", "surge"], {"temperature", "surge_on"}),
        (
            {"addicted": False, "if_natural": True, "phases": [Phase(start=9, addicted=True)]},
            "regret",
            {"temperature"},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:sweep")
def test_idle_choices(fields, record, expected):
    choices = dict.fromkeys(("epsilon", "temperature", "initial_dopamine_surge"), (0.1, 0.5))
    choices |= {"tie_break": ["first", "random"], "surge_on": ["drug", "all"]}
    choices |= {"natural_onset": [0, 5], "rollout_steps": [5, 10]}
    assert idle.idle_fields(Request(Config(**fields), 2, choices, record)) == expected


def test_a_choice_that_only_a_measure_reads_is_run():
    claim = Claim("-", lambda reward, temperature: earned(reward) * temperature, above=0.95)
    assert fastq.audit(LEVER, claim, {"temperature": [1, 2]}).verdict.values.tolist() == [
        ["reversed", "holds on average"]
    ]
    with pytest.warns(UserWarning, match="temperature plays no part"):
        assert fastq.audit(LEVER, PAYS, {"temperature": [1, 2]}).idle == "temperature"


def test_no_effect_is_rarely_declared():
    """100 settings of normal scores, with no correction, would have an effect in 99% of repeats."""
    scores = xr.DataArray(
        np.random.default_rng(0).normal(size=(600, 100, 30)), dims=("repeat", "setting", "seed")
    )
    each_interval = fastq.audit(
        calibration.TWINS, calibration.NULLS["A share, at its true value"], calibration.HUNDRED, seeds=20
    ).each_interval
    assert 0.02 < (judge(scores, 0, each_interval).verdict != "unclear").any("setting").mean() <= 0.07


def test_on_dask():
    from distributed import Client

    with Client(n_workers=1, threads_per_worker=2, processes=False, dashboard_address=None) as client:
        remote = fastq.audit(LEVER, PAYS, {"p_0": [0.1, 0.5]}, client=client)
    xr.testing.assert_identical(remote, fastq.audit(LEVER, PAYS, {"p_0": [0.1, 0.5]}))


UNDOING = Config(phases=[Phase(name="relapse", start=50, addicted=True)])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Claim("x", "regret"), "something to compare with"),
        (lambda: Claim("x", "regret", above=0, below=1), "not both"),
        (lambda: Claim("x", "regret", between={"alpha": [0.1]}), "needs two values"),
        (lambda: Claim("x", 3, above=0), "a variable's name"),
        (lambda: Claim("x", above=0), "measure: is required"),
        (lambda: Claim("x", "regret", betwen={}), "did you mean 'between'"),
        (lambda: fastq.audit(NATURAL, [LEAD, LEAD]), "is repeated"),
        (lambda: fastq.audit(NATURAL, []), "one fastq.Claim or more"),
        (lambda: fastq.audit(NATURAL, LEAD, STRATEGIES), "sets exploration_strategy itself"),
        (lambda: fastq.audit(NATURAL, LEAD, {"alhpa": [0.1]}), "did you mean 'alpha'"),
        (lambda: fastq.audit(NATURAL, Claim("x", "found_natural", above=50)), "its bar is a share"),
        (
            lambda: fastq.audit(LEVER, Claim("x", lambda reward: earned(reward) * np.nan, above=0)),
            "NaN for every seed",
        ),
        (lambda: fastq.audit(NATURAL, LEAD, seeds=1), "at least 2"),
        (lambda: fastq.audit(NATURAL, LEAD, confidence=95), "between 0 and 1"),
        (
            lambda: fastq.audit(NATURAL, LEAD, dict.fromkeys(("alpha", "gamma"), np.linspace(0, 1, 1001))),
            "the limit",
        ),
        (lambda: fastq.audit(NATURAL, Claim("x", "regert", above=0)), "claim 'x': measure: .* 'regret'"),
        (lambda: fastq.audit(NATURAL, Claim("x", "found_trial", above=0)), "only for some seeds"),
        (lambda: fastq.audit(NATURAL, Claim("x", "doses", above=0)), "runs along trial"),
        (lambda: fastq.audit(LEVER, Claim("x", lambda reward: reward, above=0)), "runs along trial"),
        (lambda: fastq.audit(LEVER, Claim("x", lambda reward: earned(reward) + np.inf, above=0)), "infinite"),
        (lambda: fastq.audit(NATURAL, Claim("x", "regret", between={"alpha": [0.1, 0.1]})), "are the same"),
        (
            lambda: fastq.audit(UNDOING, Claim("x", "regret", between={"addicted": [True, False]})),
            "the same addicted",
        ),
    ],
)
def test_mistakes(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize(("claim", "holds_below"), [(PAYS, False), (Claim("-", earned, below=0.3), True)])
def test_a_known_turning_point(claim, holds_below):
    turn = fastq.turning_point(LEVER, claim, {"p_0": (0, 1)}, seeds=4000)
    assert turn.low < min(turn.point, 0.3) < max(turn.point, 0.3) < turn.high
    assert turn.high - turn.low == pytest.approx(2 * 1.96 * np.sqrt(0.3 * 0.7 / 40_000), rel=0.25)
    assert turn.holds_below == holds_below


def test_a_whole_number_turns_at_its_first_value_beyond():
    config = LEVER.replace(p_0=1, num_trials=100, phases=[Phase(name="stop", start=1, p_0=0)])
    turn = fastq.turning_point(config, Claim("-", earned, above=0.405), {"stop_start": (1, 99)}, seeds=20)
    assert (turn.low, turn.point, turn.high) == (40, 41, 41)


def test_a_claim_must_turn_once():
    hump = Claim("-", lambda reward: reward.var("trial"), above=0.15)
    with pytest.raises(ValueError, match="turns 2 times"):
        fastq.turning_point(LEVER, hump, {"p_0": (0, 1)})
    with pytest.raises(ValueError, match="not seen to turn"):
        fastq.turning_point(LEVER, PAYS, {"p_0": (0.5, 1)})
    with pytest.raises(ValueError, match="one field and its range"):
        fastq.turning_point(LEVER, PAYS, {"p_0": (1, 0)})
