"""The table of trials, against the plain reference's steps."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastq
from fastq import Config, World
from fastq.storage import tables, trials
from tests import reference
from tests.cases import random_config
from tests.test_measures import two_step

RELEASED = ["step_state", "step_action", "step_reward", "step_rpe"]
CHAIN = Config(num_trials=3, if_natural=True, dtype="float64")
PARTS = ["state", "action", "reward", "next_state", "drug", "natural", "terminal", "rpe"]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(trials, "STEPS_A_PART", 100)


def rows_of(config, seed):
    steps = reference.simulate(config, seed)
    return [
        (seed, trial, step, *(steps[f"step_{part}"][trial][step] for part in PARTS))
        for trial, count in enumerate(steps["steps"])
        for step in range(count)
    ]


@pytest.mark.parametrize("config", [CHAIN, random_config(0, "walk", "q_learning", "boltzmann")])
def test_against_the_reference(config):
    alphas = xr.DataArray([0.2, 0.6], dims="seed")
    sweep = {"epsilon": [0.1, 0.8], "alpha": alphas}
    table = fastq.trials(fastq.simulate(config, seeds=[7, 3], sweep=sweep, record="step_*"))
    table = table.drop(columns=["phase"] if config.phases else [])
    assert list(table) == ["epsilon", "alpha", "seed", "trial", "step", *PARTS]
    expected = [
        (epsilon, alpha, *row)
        for epsilon in (0.1, 0.8)
        for seed, alpha in ((7, 0.2), (3, 0.6))
        for row in rows_of(config.replace(epsilon=epsilon, alpha=alpha), seed)
    ]
    assert tuple(table.action.cat.categories) == config.task.action_labels
    table["action"] = table.action.cat.codes
    np.testing.assert_allclose(table.astype(float), np.array(expected, float), atol=1e-9)


@pytest.fixture(scope="module")
def result():
    worlds = [two_step(), two_step(0.9, ("right", "first", "left"), "=other")]
    config = Config(world=worlds[0], steps_per_trial=3, num_trials=6)
    return fastq.simulate(config, seeds=8, sweep={"world": worlds}, record="step_*")


def test_each_world_has_its_own_names(result):
    table = fastq.trials(result)
    assert len(table) == 2 * 8 * 6 * 2 and table.state.dtype == table.next_state.dtype
    first, second = (table[table.step == step] for step in (0, 1))
    assert set(first.state) == {"first"} and list(first.next_state) == list(second.state)
    assert list(table.terminal) == list(table.step == 1) and list(table.drug) == list(table.reward == 1)


def test_selections(result):
    table = fastq.trials(result).astype(object)
    for part, query in [
        (result.sel(world="=other", seed=5), "world == '=other' and seed == 5"),
        (result.sel(seed=[1, 4], trial=2, step=1), "seed in (1, 4) and trial == 2 and step == 1"),
        (result.transpose("step", "seed", ...), "seed >= 0"),
        (result.where(result.trial > 3), "trial > 3"),
    ]:
        pd.testing.assert_frame_equal(
            fastq.trials(part).astype(object), table.query(query).reset_index(drop=True)
        )
    with pytest.raises(ValueError, match="may differ in their world"):
        fastq.trials(result.isel(world=0, drop=True))


def test_the_released_traces_serve_where_they_are_certain(result):
    chain = fastq.simulate(CHAIN, seeds=2, sweep={"drug_reward": [1, 2]}, record="step_*")
    for whole in (result, chain):
        pd.testing.assert_frame_equal(fastq.trials(whole[RELEASED]), fastq.trials(whole))
    with pytest.raises(ValueError, match="needs step_next_state, step_drug"):
        fastq.trials(result[RELEASED].isel(step=0))
    with pytest.raises(ValueError, match=r"needs step_action, step_reward; .*step_\*"):
        fastq.trials(result[["step_state"]])


def test_what_is_inferred_is_never_wrong():
    configs, told = (random_config(number, "walk", "q_learning", "boltzmann") for number in range(3)), 0
    wholes = [fastq.simulate(config, seeds=1, record="step_*") for config in configs]
    for part in (whole.isel(trial=trial) for whole in wholes for trial in range(10)):
        try:
            table = fastq.trials(part[RELEASED])
        except ValueError as error:
            assert "to chance" in str(error)
        else:
            pd.testing.assert_frame_equal(table, fastq.trials(part))
            told += 1
    assert told


def test_files(cli, tmp_path, monkeypatch):
    moves = [{"state": -1, "action": name, "reward": -2.5, "terminal": True} for name in ("=1+1", "a,b")]
    config = Config(world=World(transitions=moves), steps_per_trial=1, num_trials=30)
    stored = fastq.simulate(
        config, seeds=5, sweep={"addicted": [True, False]}, record="step_*", store="a.zarr"
    )
    table = fastq.trials(stored)
    for name in ("t.csv", "t.csv", "t.parquet"):
        assert cli("show", "a.zarr", "--trials", name)[0] == 0
    pd.testing.assert_frame_equal(pd.read_parquet("t.parquet").astype(object), table.astype(object))
    written = pd.read_csv("t.csv")
    assert len(written) == 300 and set(written.action) == {"'=1+1", "a,b"}
    assert set(written.state) == {-1} and set(written.reward) == {-2.5}
    assert ",FALSE,FALSE,TRUE," in (tmp_path / "t.csv").read_text()

    (tmp_path / "mine.csv").write_text("mine")
    assert "holds something else" in cli("show", "a.zarr", "--trials", "mine.csv")[2]
    assert (tmp_path / "mine.csv").read_text() == "mine"
    assert ".csv or .parquet" in cli("show", "a.zarr", "--trials", "t.xlsx")[2]
    monkeypatch.setattr(tables, "find_spec", lambda name: None)
    assert "needs pyarrow" in cli("show", "a.zarr", "--trials", "u.parquet")[2]
