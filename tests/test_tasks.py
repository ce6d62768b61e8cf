"""Worlds' parameters, numbers by trial and unavailable actions, against the plain reference."""

import numpy as np
import pytest
import xarray as xr

import fastq
from fastq import Blocks, Config, Draw, Drift, ModelError, Phase, World, worlds
from fastq.models import ActorCritic, Planner, QLambda
from tests import reference
from tests.cases import parametric_world
from tests.helpers import VARIABLES, assert_same_bits
from tests.own_models import Sticky
from tests.test_tracing import assert_agrees_with_python

TRIALS, SEEDS = 8, 3
RNG = np.random.default_rng(0)


def along(*dims, low=0.0, high=1.0):
    shape = [{"seed": SEEDS, "trial": TRIALS}[dim] for dim in dims]
    return xr.DataArray(RNG.uniform(low, high, shape), dims=dims)


def plain_config(config, sweep, agent):
    """One agent's, with a phase for each trial in place of what is given by trial."""
    fixed = {name: agent[name].item() for name in sweep if not agent[name].dims}
    config, drifting = config.replace(**fixed), sweep.keys() - fixed.keys()
    phases = []
    for trial in range(TRIALS) if drifting else ():
        held = {
            name
            for each in config.phases
            if each.start <= trial < (each.end or TRIALS)
            for name in each.values
        }
        values = {name: agent[name][trial].item() for name in drifting - held}
        phases.append(Phase(name=f"t{trial}", start=trial, end=trial + 1, **values))
    return config.replace(phases=[*config.phases, *phases])


LATE = Phase(name="late", start=3, end=6, p=1, cost=2)
CASES = {
    "set": ({"p": 0.1, "pay": 2}, {}),
    "phases": ({"phases": [LATE], "learner": "expected_sarsa"}, {"late_start": [1, 4], "late_p": [0, 1]}),
    "cohort": ({"learner": "sarsa"}, {"p": along("seed"), "r": [0, 1], "cost": along("seed")}),
    "by trial": ({"phases": [LATE]}, {"p": along("trial"), "pay": along("trial"), "alpha": along("trial")}),
    "by agent and trial": (
        {"protocol": "sweep"},
        {"r": along("trial", "seed"), "gamma": along("seed", "trial", high=0.9)},
    ),
    "mixed": ({"tie_break": "first"}, {"p": along("trial"), "alpha": along("seed"), "cost": [0, 1]}),
    "other world": ({}, {"other_start": [2, 5], "other_p": along("seed")}),
}


@pytest.mark.parametrize("shape", [(3, 2), (9, 4)], ids=["small", "large"])
@pytest.mark.parametrize("case", CASES)
def test_against_the_reference(case, shape):
    (fields, sweep), seed = CASES[case], list(CASES).index(case)
    if case == "other world":
        fields = {
            "phases": [
                Phase(
                    name="other",
                    start=3,
                    end=7 + shape[0] % 9,
                    world=parametric_world(seed, *shape, "second"),
                )
            ]
        }
    strategy = ["boltzmann", "epsilon_greedy"][(seed + shape[0] // 9) % 2]
    config = Config(
        **{"world": parametric_world(seed, *shape), "exploration_strategy": strategy, "epsilon": 0.4}
        | fields,
        num_trials=TRIALS,
        steps_per_trial=12,
        rollout_steps=9,
        dtype="float64",
    )
    result = fastq.simulate(config, seeds=SEEDS, sweep=sweep, record=VARIABLES)
    for place in np.ndindex(result.regret.shape):
        agent = result.isel(dict(zip(result.regret.dims, place, strict=True)))
        expected = reference.simulate(plain_config(config, sweep, agent), agent.seed.item())
        for name in VARIABLES:
            np.testing.assert_allclose(
                agent[name].astype(float), expected[name], rtol=1e-9, atol=1e-11, err_msg=name
            )


class ByHand(Sticky):
    """Every way of summing up a row. With Q below 0, an unavailable action's 0 would win each maximum."""

    seen = fastq.Memory("action", "state", initial=1)

    def choose(self, state):
        weights = np.exp(self.q[state] - np.max(self.q[state]) + 1 / self.seen[:, state].sum())
        return weights / weights.sum()

    def learn(self, step):
        row = self.q[step.next_state]
        future = (
            max(row)
            + row[row.argmin()]
            + row.mean()
            + self.q.max(axis=1).mean()
            + self.choose(step.state) @ self.q[step.state]
        )
        delta = step.reward + future / 10 - self.q[step.state, step.action]
        self.q[step.state, step.action] += self.alpha * delta
        self.q = 0.99 * self.q
        self.seen[step.action, step.state] += 1
        return delta


@pytest.mark.parametrize("model", [Sticky, ByHand, QLambda, ActorCritic, Planner])
def test_an_unavailable_action_is_as_if_it_were_not_there(model):
    listed = [
        {"state": state, "action": action, "next_state": (state + action) % 3, "reward": -1 - state * action}
        for state in range(3)
        for action in (1, 2)
    ]
    wider = World(transitions=listed, actions=[0, 1, 2], unavailable=dict.fromkeys(range(3), 0))
    config = Config(model=model, world=wider, num_trials=5, steps_per_trial=10, dtype="float64")
    result, narrow = (
        fastq.simulate(each, seeds=4) for each in (config, config.replace(world=World(transitions=listed)))
    )
    xr.testing.assert_allclose(result.sel(action=[1, 2]), narrow, rtol=1e-9)
    assert not result.choices.sel(action=0).any()
    assert result["preference" if model is ActorCritic else "q"].sel(action=0).isnull().all()
    assert_agrees_with_python(config.replace(world=parametric_world(1, 4, 3)), ["step_action", "step_rpe"])


@pytest.mark.parametrize("device", ["cpu", "python"])
def test_a_model_cannot_use_an_unavailable_action(device):
    class Peeking(Sticky):
        def learn(self, step):
            return self.q[step.next_state, 0]

    class Stubborn(Sticky):
        def choose(self, state):
            return [1, 0, 0]

    class Careful(Sticky):
        def learn(self, step):
            return self.q[step.next_state, 0] + 1 if self.available[step.next_state, 0] else 0

    def run(model):
        config = Config(model=model, world=worlds.seek_take(), num_trials=2)
        return fastq.simulate(config, seeds=1, record="step_*", device=device)

    with pytest.raises(ModelError, match=r"step.next_state, 0\]\): this reads the entry of an unavailable"):
        run(Peeking)
    with pytest.raises(ModelError, match="no available action has any chance"):
        run(Stubborn)
    careful = run(Careful)
    assert (careful.step_rpe == (careful.step_next_state == 0)).all()


def lever(**changes):
    press = {"state": "box", "action": "press", "terminal": True}
    transitions = [
        press | {"probability": "p", "reward": 1, "drug": True} | changes.pop("win", {}),
        press | {"probability": "rest", "reward": "shock"} | changes.pop("miss", {}),
        {"state": "box", "action": "wait", "terminal": True},
    ]
    return World(**{"parameters": {"p": 0.8, "shock": 0.0}, "transitions": transitions} | changes)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: lever(win={"probability": "pp"}), "did you mean 'p'"),
        (lambda: lever(win={"probability": "rest"}, parameters={"shock": 0}), "only one outcome"),
        (lambda: lever(miss={"reward": "rest"}), "reward cannot be 'rest'"),
        (lambda: lever(miss={"reward": "__import__('os')"}), r"with \+ - \* /"),
        (lambda: lever(miss={"reward": "1 / shock"}), "'1 / shock' is inf when shock = 0"),
        (lambda: lever(miss={"probability": 0.5}), "sum to 1.3, not 1, when p = 0.8"),
        (lambda: lever(miss={"reward": 0}), "'shock' would do nothing"),
        (lambda: lever(unavailable={"box": ["press"]}), "unavailable, but has a transition"),
        (lambda: lever(unavailable={"box": ["pres"]}), "did you mean 'press'"),
        (lambda: lever(actions=["press", "wait", "sniff"]), "'sniff': has no transition.*unavailable="),
        (
            lambda: Config(world=lever(), p=1.2),
            "'press': probabilities sum to 1.2 without the rest, when p = 1.2",
        ),
        (lambda: Config(world=lever(), shok=1), "did you mean 'shock'"),
        (
            lambda: Config(world=lever(miss={"reward": "alpha"}, parameters={"p": 1, "alpha": 1})),
            "the model TD",
        ),
        (lambda: Config(world=worlds.bandit), r"call it, as in bandit\(\)"),
        (lambda: Config(world="bandid"), "did you mean 'bandit'"),
        (lambda: Config(world={"task": "bandit", "chances": 3}), "chances"),
        (lambda: Config(world=lever(), phases=Phase(start=1, world="iowa")), "it has the state 'table'"),
    ],
)
def test_refused_worlds(make, words):
    with pytest.raises(ValueError, match=words) as error:
        make()
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("phases", "sweep", "words"),
    [
        ([], {"p": [0.5, -0.1]}, "must be from 0 to 1.*p = -0.1"),
        ([Phase(start=5, p=2)], {}, "sum to 2 without the rest, when p = 2"),
        ([], {"p": xr.DataArray([0.5] * 99, dims="trial")}, "has 99 values along trial, but there are 100"),
        ([], {"p": xr.DataArray([np.nan] * 100, dims="trial")}, "finite"),
        ([], {"tie_break": xr.DataArray(["first"] * 100, dims="trial")}, "cannot change from trial to trial"),
        ([], {"initial_q": Blocks([0, 1], every=5)}, "only where a memory starts"),
        ([], {"alpha": Blocks([0, 2], every=5)}, "alpha: must be a number from 0 to 1"),
        ([], {"p": Blocks([0, 1], every=5), "num_trials": [5, 6]}, "num_trials cannot be swept"),
        ([], {"p": Drift(0.1, low=0, high=0.5)}, "starts from 0.8"),
        ([Phase(start=5, world=lever().replace(p=0.2))], {"p": [0, 1]}, "has another p"),
        ([], {"world": [lever(), worlds.choice()], "p": [0, 1]}, "not a parameter of the world 'choice'"),
    ],
)
def test_refused_sweeps(phases, sweep, words):
    with pytest.raises(ValueError, match=words):
        fastq.simulate(Config(world=lever(), phases=phases), sweep=sweep, record="regret")


def test_parameters_that_limit_each_other_are_checked_together():
    world = lever(miss={"probability": "miss"}, parameters={"p": 0.5, "miss": 0.5, "shock": 0})
    design = {"p": xr.DataArray([0.0, 1.0], dims="pair"), "miss": xr.DataArray([1.0, 0.0], dims="pair")}
    result = fastq.simulate(Config(world=world, epsilon=1), seeds=9, sweep=design)
    assert (result.doses == result.choices.sel(action="press") * result.p).all()


def test_what_the_config_sets_holds_in_a_phases_world_unless_that_changes_it():
    phases = [
        Phase(start=1, end=2, unavailable={"box": "wait"}),
        Phase(start=2, world=lever().replace(p=0.5)),
    ]
    config = Config(world=lever(), p=0, shock=-2, epsilon=1, num_trials=3, phases=phases)
    for arguments in ({"config": config}, {"config": config.replace(shock=7), "sweep": {"shock": [-2]}}):
        result = fastq.simulate(**arguments, seeds=4000, record=["reward", "q"]).squeeze()
        np.testing.assert_allclose(result.reward.mean("seed"), [-1, -2, (1 - 2) / 4], atol=0.06)
        assert result.q.sel(action="wait").isnull().all("seed").values.tolist() == [False, True, False]
    drifting = fastq.simulate(config, seeds=1, sweep={"shock": Blocks([1, 2, 3], every=1)}, record="doses")
    assert drifting.shock.values.tolist() == [1, 2, 3]
    assert fastq.request_of(fastq.simulate(config, seeds=1))["config"].replace(dtype=None) == config


def test_a_reward_is_not_found_by_an_agent_that_never_comes_near_it():
    steps = [
        {"state": "home", "action": "left", "next_state": "gym"},
        {"state": "home", "action": "right", "reward": "bar", "terminal": True},
        {"state": "gym", "action": "left", "reward": 1, "natural": True, "terminal": True},
        {"state": "gym", "action": "right", "terminal": True},
    ]
    config = Config(world=World(transitions=steps, parameters={"bar": 0}, start="home"), epsilon=1, alpha=0.5)
    result = fastq.simulate(config, seeds=20, sweep={"bar": [0.5, 2]})
    assert result.found_natural.mean("seed").values.tolist() == [1, 0]
    assert (result.found_natural == (result.natural_share > 0)).all()


@pytest.mark.parametrize("device", ["cpu", "python"])
def test_a_copy_of_a_row_leaves_unavailable_actions_out_or_is_refused(device):
    def error_of(rule):
        class Copying(Sticky):
            def learn(self, step):
                self.q[step.state] = [-1, -2, -4]
                return rule(self, self.q[step.state], step.state)

        config = Config(model=Copying, world="seek_take", num_trials=1, steps_per_trial=1)
        return fastq.simulate(config, seeds=1, record="mean_rpe", device=device).mean_rpe.item()

    def summed(self, row, state):
        total = np.zeros_like(self.last)
        total += row
        self.last = np.where(self.available[state], row, 7)
        return 100 * total.mean() + 10 * row.std() + self.last[1]

    def assigned(self, row, state):
        np.zeros_like(self.last)[:] = row

    assert error_of(summed) == -250 + 15 + 7
    for rule in (assigned, lambda self, row, state: setattr(self, "last", row)):
        with pytest.raises(ModelError, match=r"np.where\(self.available"):
            error_of(rule)


def test_a_trace_is_as_long_as_the_longest_trial():
    tasks = [worlds.bandit(), worlds.two_step(), worlds.corridor(7), worlds.random_walk()]
    assert [Config(world=each).steps for each in tasks] == [1, 2, 7, 100]
    result = fastq.simulate(seeds=1, sweep={"world": tasks[:2]}, record="step_action")
    assert (result.step_action >= 0).sum("step").max(["seed", "trial"]).values.tolist() == [1, 2]
    assert result.sizes["step"] == 2


def test_the_iowa_decks():
    np.testing.assert_allclose(
        10 * worlds.iowa(reward_scale=1).optimal_q(0).squeeze(), [-250, -250, 250, 250]
    )


def test_recipes():
    config = Config(world=worlds.bandit([0.5, 0.5]), num_trials=50)
    sweep = dict.fromkeys(["p_0", "p_1"], Drift(0.01, low=0, high=1, walks="seed"))
    sweep |= {
        "alpha": Draw("normal", mean=0, sd=0.2, low=0, high=1),
        "win_reward": Blocks([1, 2, 3], every=15),
    }
    result, few = (
        fastq.simulate(config, seeds=seeds, sweep=sweep, record="doses") for seeds in (4000, [7, 3])
    )
    xr.testing.assert_equal(result.sel(seed=[7, 3]), few)
    steps = result.p_0.diff("trial"), result.p_1.diff("trial")
    assert (result.p_0.sel(trial=0) == 0.5).all()
    assert steps[0].std() == pytest.approx(0.01, rel=0.01)
    assert abs(xr.corr(*steps)) < 0.01
    assert result.alpha.mean() == pytest.approx(0.2 * np.sqrt(2 / np.pi), abs=0.008)  # a half-normal
    assert result.win_reward[::15].values.tolist() == [1, 2, 3, 1]
    wild = fastq.simulate(
        config, seeds=1, sweep={"p_0": Drift(0.2, low=0.25, high=0.75, walks=400)}, record="doses"
    )
    assert np.histogram(wild.p_0, 5, (0.25, 0.75))[0] / wild.p_0.size == pytest.approx([0.2] * 5, abs=0.025)


def test_what_is_given_by_trial_is_stored_grown_and_run_again(tmp_path, cli):
    config = Config(world=worlds.two_step(), num_trials=6)
    sweep = {
        "p_left_0": Drift(0.1, low=0, high=1, walks="seed"),
        "p_left_1": Drift(0.1, low=0, high=1, walks=2),
    }
    sweep |= {"alpha": Blocks([0.1, 0.5], every=2), "gamma": Draw("uniform", low=0.5, high=1)}
    request = {"sweep": sweep, "record": ["q_final", "step_*", "visits"]}
    fastq.simulate(config, seeds=3, store="a.zarr", **request)
    stored = fastq.simulate(config, seeds=5, store="a.zarr", **request).load()
    xr.testing.assert_equal(stored, fastq.simulate(config, seeds=5, **request))
    part = stored.sel(walk=1, seed=[4, 2])
    assert_same_bits(fastq.simulate(**fastq.request_of(part.sel(trial=slice(2)))), part)
    table = fastq.trials(stored)
    assert len(table) == 2 * 5 * 6 * 2
    assert (
        table.query("walk == 1 and seed == 2 and trial == 4").p_left_0.tolist() == [stored.p_left_0[2, 4]] * 2
    )
    np.testing.assert_allclose(fastq.visits.sampled(part, 10**6), part.visits, atol=0.003)
    assert cli("show", "a.zarr", "--study", "again.toml", "--csv", "a.csv")[0] == 0
    assert cli("run", "again.toml", "--out", "again.nc")[0] == 0
    assert_same_bits(fastq.open("again.nc").load(), stored)


def test_the_only_way_into_a_final_state_can_be_closed():
    press = {"state": "box", "action": "press", "next_state": "port", "reward": 1, "drug": True}
    wait = {"state": "box", "action": "wait", "next_state": "home"}
    world = World(transitions=[each | {"terminal": True} for each in (press, wait)])
    closed = Phase(start=5, unavailable={"box": ["press"]})
    result = fastq.simulate(
        Config(world=world, phases=[closed], num_trials=9), seeds=50, record=["doses", "steps"]
    )
    assert result.doses[:, :5].any()
    assert not result.doses[:, 5:].any()
    assert world.without({"box": "press"}).start_probabilities.tolist() == [1, 0, 0]
