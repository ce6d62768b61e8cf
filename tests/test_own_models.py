"""A user's model works with everything, and the built-in ones do what their theory says."""

import inspect
import json

import numpy as np
import pytest
import xarray as xr

import fastq
from fastq import Config, Phase, World, worlds
from fastq.models import TD, ActorCritic, Planner, QLambda
from tests.helpers import assert_same_bits, python
from tests.own_models import Sticky

CONFIG = Config(model=Sticky(alpha=0.3), protocol="walk", if_natural=True, num_trials=20, steps_per_trial=10)
SOURCE = "import fastq\n\n\n" + inspect.getsource(Sticky)


def defined(source):
    """As a notebook's cell would define it."""
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["Sticky"]


def test_sweeps_cohorts_phases_and_reductions():
    config = CONFIG.replace(phases=[Phase(name="late", start=10, stickiness=0)])
    sweep = {"late_stickiness": [0, 2], "beta": xr.DataArray([1.0, 2, 3], dims="seed")}
    result = fastq.simulate(config, seeds=3, sweep=sweep, record=["q", "surge_final"], reduce=["q"])
    alone = fastq.simulate(config.replace(beta=2, late_stickiness=2), seeds=[1], record=["q", "surge_final"])
    np.testing.assert_array_equal(result.q.sel(late_stickiness=2, seed=[1]), alone.q)
    np.testing.assert_allclose(result.q_mean, result.q.astype(float).mean("seed"))
    parted = (result.q.sel(late_stickiness=0) != result.q.sel(late_stickiness=2)).any(
        ["seed", "state", "action"]
    )
    assert parted.argmax("trial") >= 10


def test_declarations_give_checks_and_variables():
    with pytest.raises(ValueError, match=r"alpha: .*from 0 to 1"):
        fastq.simulate(CONFIG, sweep={"alpha": [0.5, 2]})
    with pytest.raises(ValueError, match="epsilon: belongs to the model TD"):
        CONFIG.replace(epsilon=0.2)
    with pytest.raises(ValueError, match="beta: is swept, so it cannot also be set"):
        fastq.simulate(sweep={"model": [Sticky(beta=0), Sticky(beta=9)], "beta": [1, 2]})
    with pytest.raises(ValueError, match="stickiness: is not a parameter of QLambda"):
        fastq.simulate(sweep={"model": [Sticky, QLambda], "stickiness": [1, 2]})
    assert fastq.simulate(CONFIG, seeds=1, record="regret").regret.long_name == "Regret, at γ = 0.9"
    result = fastq.simulate(CONFIG, seeds=20, record=["surge", "last_final", "doses", "visits"])
    assert result.last_final.dims == ("seed", "action")
    np.testing.assert_allclose(result.surge, 0.99 ** result.doses.cumsum("trial"), rtol=1e-5)
    fastq.plot.curves(result, "surge")
    fastq.plot.visits(result)


def test_a_subclass_changes_one_rule():
    class Unfloored(TD):
        def with_surge(self, delta):
            return delta + self.surge

    config = Config(world=worlds.corridor(1), dopamine_decay_rate=1, num_trials=400)
    q = fastq.simulate(
        config, seeds=1, sweep={"model": [config.model, Unfloored(dopamine_decay_rate=1)]}
    ).q_final
    # Q heads for r + D. It passes r at the seventh dose, and from there the floor adds α·D each time.
    np.testing.assert_allclose(q.squeeze(), [2 * (1 - 0.9**7) + 0.1 * 393, 2], rtol=1e-5)


def test_a_store_knows_its_model_by_its_rules(tmp_path):
    def run(source):
        config = CONFIG.replace(model=defined(source))
        return fastq.simulate(config, seeds=5, record="q_final", store=tmp_path / "own.zarr").load()

    first = run(SOURCE)
    assert_same_bits(first, run("\n# The same, further down.\n" + SOURCE.replace("future", "later")))
    with pytest.raises(FileExistsError, match="Sticky"):
        run(SOURCE.replace("0.99", "0.98"))


def test_a_result_describes_its_model_and_never_runs_it(tmp_path):
    result = fastq.simulate(CONFIG, seeds=5, record="q_final")
    (described,) = json.loads(result.attrs["models"]).values()
    assert (described["name"], described["source"]) == ("Sticky", inspect.getsource(Sticky))
    result.to_netcdf(tmp_path / "own.nc")
    assert_same_bits(fastq.simulate(**fastq.request_of(fastq.open(tmp_path / "own.nc"))), result)
    elsewhere = """
import fastq
request = fastq.request_of(fastq.open("own.nc"))
try:
    fastq.simulate(**request)
except ValueError as error:
    print(request["config"].alpha, error)
"""
    assert python("-c", elsewhere, cwd=tmp_path).startswith("0.3 a result holds no code to run")


def test_study_files_name_models(cli, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "mine.py").write_text(SOURCE)
    study = 'seeds = 5\nrecord = ["q_final"]\n[config]\nmodel = "{}"\nalpha = 0.3\n'
    for name, kind in (("mine.py:Sticky", Sticky), ("q-lambda", QLambda)):
        (tmp_path / "models" / "study.toml").write_text(study.format(name))
        out = f"{kind.__name__}.zarr"
        assert cli("run", "models/study.toml", "--out", out)[0] == 0
        assert cli("show", out, "--study", f"{out}.toml")[0] == 0
        assert cli("run", f"{out}.toml", "--out", f"{out}.nc")[0] == 0
        expected = fastq.simulate(Config(model=kind(alpha=0.3)), seeds=5, record="q_final")
        assert_same_bits(fastq.open(f"{out}.nc").load(), expected)
    (tmp_path / "models" / "mine.py").write_text(SOURCE.replace("self.alpha", "self.rate"))
    (tmp_path / "models" / "study.toml").write_text(study.format("mine.py:Sticky"))
    status, _, error = cli("run", "models/study.toml", "--out", "bad.zarr")
    assert status != 0
    assert "mine.py, line" in error


def test_python_runs_the_class_itself(capsys):
    class Talkative(Sticky):
        def learn(self, step):
            print(type(self.q).__name__, step.state, step.reward)
            return super().learn(step)

    config = Config(model=Talkative, world=worlds.corridor(2, reward=3), num_trials=1)
    fastq.simulate(config, seeds=1, record="q_final", device="python")
    assert capsys.readouterr().out == "ndarray 0 0.0\nndarray 1 3.0\n"


def test_a_trace_carries_one_reward_back_along_the_trial():
    config = Config(model=QLambda(alpha=0.5, gamma=0.9, lam=0.6), world=worlds.corridor(5), num_trials=1)
    q = fastq.simulate(config, seeds=1, record="q_final").q_final.squeeze()
    np.testing.assert_allclose(q, 0.5 * (0.9 * 0.6) ** np.arange(5)[::-1], rtol=1e-6)


FORK = World(
    transitions=[
        {"state": 0, "action": 0, "next_state": 1},
        {"state": 0, "action": 1, "reward": 0.5, "terminal": True},
        {"state": 1, "action": 0, "reward": 2, "terminal": True},
        {"state": 1, "action": 1, "reward": -1, "terminal": True},
    ],
    start=0,
)


def test_exploring_cuts_the_trace_so_that_the_optimum_is_learnt():
    config = Config(model=QLambda(lam=1, beta=0.1), world=FORK, num_trials=1000)
    q = fastq.simulate(config, seeds=20, record="q_final").q_final
    assert abs(q - FORK.optimal_q(0.9)).max() < 1e-3


def test_the_planner_finds_the_optimum_from_one_try_of_each_action():
    config = Config(model=Planner(alpha=0, alpha_model=1, beta=0), world=FORK)
    plan = fastq.simulate(config, seeds=20, record="plan_final").plan_final
    assert abs(plan - FORK.optimal_q(0.9)).max() < 1e-6


def test_the_critic_values_the_policy_and_the_actor_climbs():
    config = Config(model=ActorCritic(alpha=0.05), world=FORK, num_trials=1000)
    result = fastq.simulate(
        config, seeds=4000, sweep={"alpha_actor": [0, 0.5]}, record=["v_final", "preference_final"]
    )
    policy = np.exp(result.preference_final) / np.exp(result.preference_final).sum("action")
    onward, best = (policy.sel(state=state, action=0, drop=True) for state in (0, 1))
    late = 2 * best - (1 - best)
    start = onward * 0.9 * late + (1 - onward) * 0.5
    np.testing.assert_allclose(result.v_final.sel(state=0).mean("seed"), start.mean("seed"), atol=0.02)
    assert (onward * best).mean("seed").values.tolist() == [0.25, pytest.approx(1, abs=0.05)]
