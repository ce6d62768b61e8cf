import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastq
from fastq import Config, Phase, worlds
from fastq.run import chunks
from tests.helpers import assert_same_bits

# Left unset, the float type would depend on the whole sweep.
BASE = Config(
    if_natural=True, num_trials=20, dtype="float32", phases=[Phase(name="relapse", start=10, drug_reward=3)]
)
RECORD = ["q_final", "mean_rpe", "visits", "regret", "found_trial"]
OPTIONS = {
    "alpha": [0.05, 1 / 3, 1],
    "gamma": [0.5, 0.9],
    "epsilon_decay": [1, 0.9],
    "initial_q": [0, 2],
    "addicted": [True, False],
    "drug_reward": [0, 1, -2],
    "natural_reward_boost": [0.5, 2],
    "natural_onset": [0, 10, 15],
    "relapse_start": [0, 7, 19],
    "relapse_epsilon": [0, 1],
    "if_natural": [False, True],
    "exploration_strategy": ["boltzmann", "epsilon_greedy"],
    "reward_states": [[0], [0, 9], [3, 5]],
    "surge_on": ["all", "drug"],
    "rollout_steps": [5, 100],
}
# Each set of lane fields needs kernels of its own, so grids, designs and cohorts share these.
FIELDS = [
    ("alpha", "initial_q"),
    ("reward_states",),
    ("gamma", "drug_reward", "rollout_steps"),
    ("relapse_start", "natural_onset", "relapse_epsilon"),
    ("if_natural", "natural_reward_boost"),
    ("epsilon_decay", "exploration_strategy"),
    ("surge_on", "addicted"),
]
assert {name for fields in FIELDS for name in fields} == set(OPTIONS)


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    """So that small sweeps cross the borders of chunks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(chunks.LIMITS, "cpu", chunks.Limits(1, 2**26, 2**25, 4))
        yield


def alone(seeds, **changes):
    return fastq.simulate(BASE.replace(**changes), seeds=seeds, record=RECORD)


@pytest.mark.parametrize("seeds", [1, 3, 37])
@pytest.mark.parametrize("fields", FIELDS, ids=" ".join)
def test_each_cell_of_a_grid_equals_its_own_run(fields, seeds):
    result = fastq.simulate(BASE, seeds=seeds, sweep={name: OPTIONS[name] for name in fields}, record=RECORD)
    assert result.regret.dims == (*fields, "seed")
    for place in np.ndindex(result.regret.shape[:-1]):
        cell = dict(zip(fields, place, strict=True))
        assert_same_bits(
            result.isel(cell), alone(seeds, **{name: OPTIONS[name][i] for name, i in cell.items()})
        )


@pytest.mark.parametrize("dim", ["seed", "sample"])
@pytest.mark.parametrize("fields", FIELDS, ids=" ".join)
def test_each_point_of_a_design_or_cohort_equals_its_own_run(fields, dim):
    rng, labels = np.random.default_rng(0), list(range(100, 111))
    values = {
        name: np.fromiter(OPTIONS[name], object)[rng.integers(len(OPTIONS[name]), size=11)] for name in fields
    }
    sweep = {name: xr.DataArray(each, dims=dim) for name, each in values.items()}
    result = fastq.simulate(BASE, seeds=labels, sweep=sweep, record=RECORD)
    assert_same_bits(fastq.simulate(**fastq.request_of(result)), result)
    for i in range(11):
        own = alone(labels, **{name: each[i] for name, each in values.items()})
        assert_same_bits(result.isel({dim: i}), own.isel({dim: i}, missing_dims="ignore"))


def test_a_labelled_cohort_is_matched_by_seed():
    alphas = xr.DataArray([0.3, 0.2, 0.1], {"seed": [9, 5, 7]})
    result = fastq.simulate(BASE, seeds=[5, 9], sweep={"alpha": alphas, "gamma": [0.5, 0.9]}, record=RECORD)
    assert result.alpha.values.tolist() == [0.2, 0.3]
    assert_same_bits(result.sel(seed=[9], gamma=0.5), alone([9], alpha=0.3, gamma=0.5))


def test_a_design_along_another_field_is_matched_by_label():
    alphas = xr.DataArray([0.1, 0.5], {"tie_break": ["random", "first"]})
    for sweep in (
        {"tie_break": ["first", "random"], "alpha": alphas},
        {"alpha": alphas, "tie_break": ["first", "random"]},
    ):
        result = fastq.simulate(BASE, seeds=9, sweep=sweep, record=RECORD)
        assert_same_bits(result.sel(tie_break="first"), alone(9, tie_break="first", alpha=0.5))


def test_a_pandas_column_by_seed_is_a_cohort():
    alphas = pd.Series([0.1, 0.5], pd.Index([1, 0], name="seed"))
    assert fastq.simulate(seeds=2, sweep={"alpha": alphas}, record=["regret"]).alpha.values.tolist() == [
        0.5,
        0.1,
    ]


def test_sweeping_a_natural_reward_that_is_off_is_pointed_out():
    with pytest.warns(UserWarning, match="if_natural"):
        fastq.simulate(seeds=1, sweep={"natural_onset": [0, 5]}, record=["q_final"])


def test_worlds_and_sizes_can_be_swept_where_shapes_allow():
    result = fastq.simulate(sweep={"num_states": [10, 14], "num_trials": [5, 9]}, seeds=9, record=["regret"])
    own = fastq.simulate(Config(num_states=10, num_trials=9), seeds=9, record=["regret"])
    assert_same_bits(result.sel(num_states=10, num_trials=9), own)
    tasks = [worlds.choice(reward).replace(name=f"pays {reward}") for reward in (0, 2)]
    result = fastq.simulate(sweep={"world": tasks}, seeds=9, record=["q_final"])
    assert_same_bits(
        result.sel(world="pays 2"), fastq.simulate(Config(world=tasks[1]), seeds=9, record=["q_final"])
    )


@pytest.mark.parametrize(
    ("name", "values", "label"),
    [
        ("alpha", np.arange(0.1, 0.5, 0.1), 0.3),
        ("alpha", np.linspace(0, 1, 101), 0.57),
        ("alpha", np.float32([0.1, 0.3]), 0.3),
        ("alpha", [1 / 3, 0.123456789012], 1 / 3),
        ("alpha", [1e-20, 0.5, 0.6], 1e-20),
        ("initial_q", np.arange(-0.3, 0.3, 0.1), 0),
        ("reward_states", [[9, 0], [3]], "[0, 9]"),
        ("exploration_strategy", ["Epsilon-Greedy"], "epsilon_greedy"),
    ],
)
def test_labels_can_be_selected(name, values, label):
    result = fastq.simulate(seeds=1, sweep={name: values}, record=["q_final"])
    assert result.sel({name: label})[name].item() == label


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"epsilom": [0.1]}, "did you mean 'epsilon'"),
        ({"alpha": [0.1, 0.3, 0.1 + 0.2]}, "0.3 is repeated"),
        ({"tie_break": ["first", "First"]}, "'first' is repeated"),
        ({"alpha": []}, "no values"),
        ({"alpha": 0.1}, "must be a list"),
        ({"tie_break": "first"}, "must be a list"),
        ({"alpha": [0.1, 2, 0.3]}, "alpha: .* not 2"),
        ({"alpha": [0.1, np.nan]}, "alpha: .* not nan"),
        ({"alpha": [0.1, "high"]}, "'high'"),
        ({"natural_onset": [0, 1.5]}, "whole"),
        ({"natural_onset": [5, 100], "if_natural": [False, True]}, "natural_onset"),
        ({"learner": ["sarsa"]}, "walk"),
        ({"num_trials": [5, 6]}, "cannot share q"),
        ({"alpha": xr.DataArray([0.1], {"gamma": [0.5]})}, "cannot be called 'gamma'"),
        ({"alpha": xr.DataArray([0.1], {"gamma": [0.5]}), "gamma": [0.6]}, "no value for gamma 0.6"),
        ({"alpha": xr.DataArray([0.1], {"x": [np.nan]})}, "labels of 'x'"),
        ({"dtype": ["float32"]}, "dtype"),
        ({"alpha": xr.DataArray([0.1], dims="seed")}, "1 values along seed, but there are 1,000"),
        ({"alpha": xr.DataArray([0.1], {"seed": [0]})}, "no value for seed 1"),
        ({"alpha": xr.DataArray([0.1], dims="state")}, "cannot be called 'state'"),
        ({"alpha": xr.DataArray([0.1], dims="x"), "gamma": xr.DataArray([0.1, 0.2], dims="x")}, "along 'x'"),
        (dict.fromkeys(["alpha", "gamma", "epsilon"], np.linspace(0, 1, 1000)), "limit"),
    ],
)
def test_bad_sweeps(sweep, message):
    with pytest.raises(ValueError, match=f"sweep: .*{message}"):
        fastq.simulate(sweep=sweep)


@pytest.mark.parametrize("seeds", [2, 7, 9000])
def test_reduce_agrees_with_numpy_on_any_number_of_threads(seeds):
    names = ["rpe", "found_natural", "found_trial", "peak_rpe_trial"]
    arguments = {
        "seeds": seeds,
        "sweep": {"alpha": [0.1, 0.2], "if_natural": [True, False]},
        "record": names,
        "reduce": names,
    }
    result = fastq.simulate(BASE, **arguments, threads=1)
    assert_same_bits(result, fastq.simulate(BASE, **arguments, threads=3))
    for name in names:
        values, axis = np.ma.masked_invalid(result[name].values.astype(float)), 2
        np.testing.assert_allclose(result[f"{name}_mean"], values.mean(axis).filled(np.nan), rtol=1e-12)
        np.testing.assert_allclose(
            result[f"{name}_sd"], values.std(axis, ddof=1).filled(np.nan), rtol=1e-9, atol=1e-14
        )


def test_the_mean_of_ten_million_float32_values():
    config = Config(num_trials=1, initial_q=1000.1)
    result = fastq.simulate(config, seeds=10**7, record=["mean_rpe"], reduce=["mean_rpe"])
    expected = result.mean_rpe.values.mean(dtype=np.float64)
    assert result.mean_rpe_mean.item() == pytest.approx(expected, rel=1e-12)
    assert fastq.stats.summarize(result.mean_rpe).sel(statistic="mean").item() == pytest.approx(
        expected, rel=1e-12
    )
