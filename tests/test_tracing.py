"""A traced model does what the same class does on NumPy values."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, note, settings
from hypothesis import strategies as st

import fastq
from fastq import Config, Phase, World
from fastq.request.variables import variables_of
from tests.cases import CHAINS, MODELS, WORLDS, random_config
from tests.random_models import model_of, source_of


def assert_agrees_with_python(config, record=None, **arguments):
    arguments |= {"seeds": [3, 11], "record": record or variables_of([type(config.model)])}
    traced, plain = (fastq.simulate(config, **arguments, device=device) for device in ("cpu", "python"))
    for name in plain:
        np.testing.assert_allclose(traced[name], plain[name], rtol=1e-9, atol=1e-11, err_msg=name)


def maze(seed, states, actions):
    rng = np.random.default_rng(seed)
    chances = np.eye(states)[rng.integers(states, size=(rng.integers(1, 3), states, actions))].mean(axis=0)
    flags = {name: rng.random((states, actions)) < 0.2 for name in ("drug", "terminal")}
    return World.from_arrays(chances, rng.normal(size=(states, actions)), **flags)


def check_random_program(seed):
    rng = np.random.default_rng(seed)
    world = maze(seed, rng.choice([1, 3, 7, 30, 70]), rng.choice([1, 2, 3, 5]))
    protocol = rng.choice(["sweep", "walk"])
    config = Config(
        model=model_of(seed), world=world, protocol=protocol, num_trials=3, steps_per_trial=7, dtype="float64"
    )
    record = ["x", "y", "row", "v", "q", "e", "t_final", "step_action", "step_rpe"]
    assert_agrees_with_python(config, record, sweep={"p": [0.7, -0.2], "flag": [False]} if seed % 2 else {})


@settings(max_examples=20)
@given(seed=st.integers(0, 2**32))
def test_random_programs(seed):
    note(source_of(seed))
    check_random_program(seed)


@pytest.mark.parametrize("protocol", ["sweep", "walk"])
@pytest.mark.parametrize("name", MODELS)
def test_models_step_by_step(name, protocol):
    config = MODELS[name].replace(
        protocol=protocol, phases=[Phase(start=4, end=8, alpha=0.9, drug_reward=-1)]
    )
    assert_agrees_with_python(config, sweep={"phase1_start": xr.DataArray([2, 5], dims="seed")})


@pytest.mark.parametrize("name", ["Sticky", "QLambda", "ActorCritic", "Planner"])
def test_models_in_a_large_world(name):
    assert_agrees_with_python(MODELS[name].replace(world=maze(0, 70, 5), num_trials=4, steps_per_trial=40))


@pytest.mark.parametrize(
    "name", ["published", "sweep, expected_sarsa, boltzmann", "walk, sarsa, epsilon_greedy"]
)
def test_the_papers_model_step_by_step(name):
    assert_agrees_with_python(CHAINS.get(name) or random_config(1, *WORLDS[name]))


class Remembering(fastq.Model):
    previous, credit = fastq.Memory(), fastq.Memory("state")
    scale = fastq.Parameter(1.0)

    def choose(self, state):
        return fastq.softmax(0.0 * self.available[state])

    def learn(self, step):
        self.credit[self.previous.astype(int)] += 1
        self.previous = step.state
        return (self.scale * step.reward).astype(int) + self.scale.astype(int)


@pytest.mark.parametrize("states", [4, 30])
def test_a_remembered_state_is_an_index(states):
    config = Config(model=Remembering(scale=-3.7), world=maze(1, states, 2), num_trials=9, dtype="float64")
    assert_agrees_with_python(config, ["credit", "step_rpe"])
    result = fastq.simulate(config, seeds=1, record=["credit_final", "step_state"])
    visited = result.step_state.values[result.step_state.values >= 0]
    np.testing.assert_array_equal(result.credit_final[0], np.bincount([0, *visited[:-1]], minlength=states))
    with pytest.raises(fastq.ModelError, match="can become a whole number"):
        fastq.simulate(config.replace(scale=1e9), seeds=1, record="credit")


EDGES = [0, 1, -1, 0.5, -2.5, 3, 1e-30, -1e-30, 1e-5, 80, -80, 1e30, -1e30]
FUNCTIONS = {
    "exp": lambda x, y: np.exp(x),
    "exp2": lambda x, y: np.exp2(x),
    "log": lambda x, y: np.log(x),
    "log2": lambda x, y: np.log2(x),
    "log1p": lambda x, y: np.log1p(x),
    "tanh": lambda x, y: np.tanh(x),
    "sqrt": lambda x, y: np.sqrt(x),
    "cbrt": lambda x, y: np.cbrt(x),
    "sign": lambda x, y: np.sign(np.sqrt(x) - 1),
    "ceil": lambda x, y: np.ceil(x),
    "maximum": lambda x, y: np.maximum(np.sqrt(x), y),
    "max": lambda x, y: max(np.sqrt(x), y),
    "remainder": lambda x, y: np.clip(x, -99, 99) % np.where(abs(y) < 0.01, 0.1, y),
    "quotient": lambda x, y: np.clip(x, -99, 99) // np.where(abs(y) < 0.01, 0.1, y),
    "quotient_of_a_constant": lambda x, y: 7 // np.where(abs(y) < 0.01, 0.1, y),
    "power": lambda x, y: np.clip(x, -9, 9) ** np.clip(y, -3, 3),
}


def marked(value):
    """So that a memory can hold it."""
    return np.where(value != value, -7, np.clip(value, -1e37, 1e37))


@pytest.mark.parametrize(("dtype", "ulps"), [("float32", 4), ("float64", 4)])
def test_functions_agree_with_numpy(dtype, ulps):
    def learn(self, step):
        for name, function in FUNCTIONS.items():
            setattr(self, f"of_{name}", marked(function(self.x, self.y)))
        return 0

    a, b = fastq.Parameter(0), fastq.Parameter(0)
    members = {"a": a, "b": b, "x": fastq.Memory(initial=a), "y": fastq.Memory(initial=b), "learn": learn}
    members |= {f"of_{name}": fastq.Memory() for name in FUNCTIONS} | {"choose": lambda self, state: [1]}
    rng = np.random.default_rng(0)
    x, y = np.hstack(
        [
            np.reshape(np.meshgrid(EDGES, EDGES), (2, -1)),
            rng.normal(size=(2, 2000)) * 10.0 ** rng.uniform(-3, 1.3, (2, 2000)),
        ]
    ).astype(dtype)
    config = Config(
        model=type("Functions", (fastq.Model,), members), world=maze(0, 1, 1), num_trials=1, dtype=dtype
    )
    sweep = {"a": xr.DataArray(x, dims="seed"), "b": xr.DataArray(y, dims="seed")}
    result = fastq.simulate(
        config, seeds=len(x), sweep=sweep, record=[f"of_{name}_final" for name in FUNCTIONS]
    )
    for name, function in FUNCTIONS.items():
        with np.errstate(all="ignore"):
            expected = marked(np.array(list(map(function, x, y))))
            # A power's error grows with its logarithm, as that is rounded first.
            scale = 1 + np.nan_to_num(abs(np.log(abs(expected))), posinf=0) if name == "power" else 1
        error = abs(result[f"of_{name}_final"].values - expected)
        assert (error <= ulps * scale * np.finfo(dtype).eps * abs(expected) + np.finfo(dtype).tiny).all(), (
            name
        )
