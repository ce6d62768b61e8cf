"""What a result and `fastq show` tell of phases, recipes and measures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastq
from fastq import Blocks, Config, Draw, Drift, Phase, World
from fastq.request import recipes
from fastq.stats import reading
from tests.helpers import summary_table

STEP = {"state": "box", "action": "press", "reward": "-cost", "terminal": True}
BOX = Config(world=World(transitions=[STEP], parameters={"cost": 0.3}), num_trials=12)
PHASES = [
    Phase(name="free", start=3, end=9, cost=0),
    Phase(name="slow", start=5, end=7, alpha=0.01),
    Phase(name="dear", start=8, end=10, cost=2),
]
PHASED = BOX.replace(phases=PHASES)
COHORT = {"alpha": Draw("beta", a=2, b=5), "cost": Drift(0.1, low=0, high=1, walks="seed")}


def run(config=BOX, **arguments):
    return fastq.simulate(config, **{"seeds": 3, "record": ["step_*", "reward"]} | arguments)


@pytest.mark.parametrize(
    "sweep",
    [{}, {"free_start": [1, 6]}, {"dear_cost": [1, 3], "free_end": xr.DataArray([4, 7, 12], dims="seed")}],
)
def test_a_field_given_by_trial_is_what_was_paid(sweep):
    result = run(PHASED, sweep={"cost": Blocks([0.25, 0.5], every=2)} | sweep)
    table = fastq.trials(result)
    np.testing.assert_array_equal(table.cost, -table.reward)
    assert (result.cost == -result.reward).all()
    xr.testing.assert_identical(fastq.simulate(**fastq.request_of(result)), result)


def test_a_phases_own_field_has_no_value_where_it_does_not_act():
    result = run(PHASED, sweep={"free_cost": Blocks([0.25, 0.5], every=2)})
    np.testing.assert_array_equal(result.free_cost, [np.nan] * 3 + [0.5, 0.25, 0.25, 0.5, 0.5] + [np.nan] * 4)
    assert len(fastq.trials(result.sel(trial=[1, 4]))) == 3 * 2


def test_each_agents_phase(cli):
    result = run(PHASED, sweep={"free_start": xr.DataArray([3, 6, 0], dims="seed")}, store="a.zarr")
    assert cli("show", "a.zarr", "--trials", "a.csv")[0] == 0
    for table in (fastq.trials(result), pd.read_csv("a.csv")):
        letters = table.phase.astype(object).fillna("-").str[0].groupby(table.seed).sum()
        assert list(letters) == ["---ffssfdd--", "-----sffdd--", "fffffssfdd--"]
    assert list(fastq.trials(result.sel(seed=1, trial=5)).phase) == ["slow"]
    assert "phase" not in fastq.trials(run())


def test_a_recorded_recipe_takes_more_seeds_and_trials(cli):
    result = run(sweep=COHORT, store="a.zarr")
    assert json.loads(result.attrs["request"])["sweep"]["alpha"] == {"draw": "beta", "a": 2, "b": 5}
    assert fastq.request_of(result.sel(seed=[2, 0]))["sweep"] == COHORT
    assert cli("show", "a.zarr", "--study", "a.toml")[0] == 0
    assert cli("run", "a.toml", "--out", "a.zarr", "--seeds", 5)[0] == 0
    xr.testing.assert_equal(fastq.open("a.zarr").load(), run(sweep=COHORT, seeds=5))
    assert cli("run", "a.toml", "--out", "b.zarr", "--set", "num_trials=20")[0] == 0
    assert cli("run", "a.toml", "--out", "a.zarr")[2].endswith("request: seeds is 5 there and 3 here\n")


def test_a_recipe_that_now_gives_other_digits(tmp_path, monkeypatch):
    result = run(sweep=COHORT, store=tmp_path / "a.zarr").load()
    table, usual = fastq.trials(result), recipes._uniform
    monkeypatch.setattr(recipes, "_uniform", lambda *arguments: usual(*arguments) * (1 - 1e-13))
    assert not run(sweep=COHORT).alpha.equals(result.alpha)
    saved = fastq.open(tmp_path / "a.zarr")
    pd.testing.assert_frame_equal(fastq.trials(saved), table, check_exact=True)
    xr.testing.assert_equal(fastq.simulate(**fastq.request_of(saved)), result)
    with pytest.warns(UserWarning, match="cost: its recipe gives other values"):
        fastq.request_of(saved.sel(trial=[3]))
    with pytest.raises(ValueError, match="joined or relabelled"):
        fastq.request_of(saved.assign_coords(alpha=saved.alpha + 1e-5))
    for seeds in (3, 5):
        with pytest.raises(FileExistsError, match="recipe for alpha gave other values"):
            run(sweep=COHORT, seeds=seeds, store=tmp_path / "a.zarr")


def test_show_goes_by_phase(cli):
    run(PHASED, sweep={"free_start": [1, 3], "alpha": COHORT["alpha"]}, store="a.zarr")
    status, output, _ = cli("show", "a.zarr", "--csv", "a.csv")
    assert status == 0 and "swept alpha: draw=beta" in output and "alpha=0.1" not in output
    assert "phase free: end=9, cost=0" in output and "An interval is blank" in output
    means = pd.read_csv("a.csv").query("free_start == 3").set_index("mean over")["mean"].to_dict()
    expected = {"before any phase": -0.3, "free": 0, "slow": 0, "dear": -2, "after a phase": -0.3}
    assert means == pytest.approx(expected)
    assert cli("show", "a.zarr", "--over", "0:4", "--csv", "b.csv")[0] == 0
    assert list(pd.read_csv("b.csv")["mean"]) == pytest.approx([-0.3 / 4, -0.9 / 4])
    assert "does not have all" in cli("show", "a.zarr", "--over", "10:13")[2]
    run(PHASED, record=[], reduce=["reward"], store="c.zarr")
    assert cli("show", "c.zarr", "--csv", "c.csv")[0] == 0
    assert pd.read_csv("c.csv").set_index("mean over")["mean"].to_dict() == pytest.approx(expected)


def test_phases_of_each_agent_are_averaged_some_seeds_at_a_time(monkeypatch):
    monkeypatch.setattr(reading, "READ_VALUES", 100)
    starts = np.array([1, 2, 3, 4, 1, 2, 3])
    sweep = {"cost": Blocks(range(12), every=1), "free_start": xr.DataArray(starts, dims="seed")}
    table = summary_table(run(PHASED, seeds=7, sweep=sweep)).set_index("mean over")
    assert table["mean"]["before any phase"] == pytest.approx(-((starts - 1) / 2).mean())


def test_show_covers_the_short_dimensions_and_says_what_it_cut(cli):
    run(sweep={"gamma": [0.123, 0.987], "cost": np.arange(100)}, store="a.zarr")
    table = cli("show", "a.zarr")[1].split("Over seeds")[1]
    assert table.count("0.123") == table.count("0.987") == 24 and "24 of 100 along 'cost'" in table


def test_a_count_has_no_limit_below_zero(cli):
    result = run(record=["steps"])
    result.steps[:, -1] = [0, 0, 1]
    result.to_netcdf("a.nc")
    assert cli("show", "a.nc", "--csv", "a.csv")[0] == 0
    assert pd.read_csv("a.csv").low.item() == 0


@pytest.mark.parametrize("lost", ["reward/c.0.0", "zarr.json", "fastq-manifest/zarr.json"])
def test_the_study_of_a_damaged_store_mends_it(cli, lost):
    result = run(store="a.zarr").load()
    Path("a.zarr", lost).unlink()
    status, output, _ = cli("show", "a.zarr", "--study", "a.toml")
    assert status == 0 and "is damaged" in output
    assert cli("run", "a.toml", "--out", "a.zarr")[0] == 0
    xr.testing.assert_equal(fastq.open("a.zarr").load(), result)


def test_overrides_that_were_meant_for_the_sweep(cli):
    Path("a.toml").write_text('[sweep]\nalpha = [0.1, 0.2]\ngamma = {dims = ["alpha"], values = [0.5, 0.6]}')
    assert "set gamma too" in cli("run", "a.toml", "--dry-run", "--set", "alpha=0.3")[2]
    assert "--set sweep.epsilon=[0,1]" in cli("run", "a.toml", "--dry-run", "--set", "epsilon=[0,1]")[2]


def test_only_booleans_and_declared_shares_are_shares():
    measures = {
        "total": lambda reward: reward.sum("trial"),
        "lost": lambda total: total < 0,
        "how_often": lambda reward: (reward < 0).mean("trial").assign_attrs(units="1"),
    }
    result = run(measures=measures, record=list(measures))
    assert [result[name].units for name in measures] == ["", "1", "1"]


@pytest.mark.parametrize(
    "measure",
    [
        lambda step_action: (step_action == "press").sum(["trial", "step"]),
        lambda step_action: step_action.isel(step=0) != "press",
        lambda step_state: step_state.isin(["box"]),
    ],
)
def test_codes_are_not_compared_with_names(measure):
    with pytest.raises(fastq.MeasureError, match=r"holds positions.*_labels\.index\('"):
        run(measures={"wrong": measure})


def test_a_study_names_measures_in_a_file(cli):
    run(record=["reward"]).to_netcdf("a.nc")
    assert cli("show", "a.nc", "--study", "a.toml")[0] == 0
    Path("b.toml").write_text(Path("a.toml").read_text() + '\n[measures]\nlate = "own.py:late"\n')
    Path("own.py").write_text("LAST = 4\ndef late(reward): return reward[..., -LAST:].sum('trial')")
    for seeds in (3, 5):
        assert cli("run", "b.toml", "--out", "b.zarr", "--seeds", seeds)[0] == 0
    np.testing.assert_allclose(fastq.open("b.zarr").late, [-1.2] * 5, rtol=1e-6)
    Path("own.py").write_text(Path("own.py").read_text().replace("= 4", "= 10"))
    assert "had other code" in cli("run", "b.toml", "--out", "b.zarr", "--seeds", 5)[2]
