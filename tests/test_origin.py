"""Selections and joins keep the first part's attributes. Nothing may take those for the whole's."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastq
from fastq import Config, Phase, plot, stats
from tests.helpers import assert_same_bits, summary_table

CONFIG = Config(if_natural=True, num_trials=30, phases=[Phase(name="relapse", start=20, drug_reward=3)])
OTHER = CONFIG.replace(relapse_start=10, rollout_steps=7, num_trials=40, drug_reward=2)
RECORD = ["q_final", "found_trial", "regret"]


def run(config=CONFIG, seeds=4, record=RECORD, reduce=None, **sweep):
    return fastq.simulate(config, seeds=seeds, sweep=sweep, record=record, reduce=reduce)


def join(parts, dim, **options):
    options = {"data_vars": "all", "coords": "different", "compat": "equals", "join": "outer"} | options
    return xr.concat(parts, dim, **options)


def design(*values):
    return xr.DataArray(list(values), dims="sample")


JOINS = {
    "seeds": lambda: join([run(), run(seeds=range(4, 9))], "seed"),
    "seeds of another config": lambda: join([run(), run(OTHER, range(4, 9))], "seed"),
    "the later seeds": lambda: join([run(), run(OTHER, range(4, 8))], "seed").isel(seed=slice(4, None)),
    "one later seed": lambda: join([run(seeds=[9, 2, 5]), run(OTHER, [3])], "seed").sel(seed=3),
    "the same seeds": lambda: join([run().isel(seed=[0, 1]), run(OTHER, 2)], "seed"),
    "a field": lambda: join([run(alpha=[0.1]), run(OTHER, alpha=[0.2, 0.3])], "alpha"),
    "a later cell": lambda: join([run(alpha=[0.1]), run(OTHER, alpha=[0.2])], "alpha").sel(alpha=0.2),
    "options": lambda: join([run(tie_break=["first"]), run(tie_break=["random"])], "tie_break"),
    "a design": lambda: join([run(alpha=design(0.1, 0.2)), run(OTHER, alpha=design(0.1, 0.2))], "sample"),
    "groups": lambda: join([run(), run(OTHER)], "group"),
    "a later group": lambda: join([run(), run(OTHER)], pd.Index([1, 2], name="group")).sel(group=2),
    "an unswept field": lambda: join(
        [run(), run(CONFIG.replace(rollout_steps=7))], pd.Index([100, 7], name="rollout_steps")
    ).sel(rollout_steps=7),
}


@pytest.mark.parametrize("name", JOINS)
def test_a_join_is_not_taken_for_its_first_part(name):
    joined = JOINS[name]()
    for use in (fastq.request_of, fastq.visits.sampled, plot.survival, plot.chain):
        with pytest.raises(ValueError, match=r"joined|repeated"):
            use(joined)


@pytest.mark.parametrize("name", ["seeds", "a field", "options", "groups"])
def test_a_join_saves_and_opens_unchanged(name, tmp_path):
    joined = JOINS[name]()
    joined.to_netcdf(tmp_path / "a.nc")
    joined.to_zarr(tmp_path / "a.zarr", consolidated=False)
    for file in ("a.nc", "a.zarr"):
        with fastq.open(tmp_path / file) as saved:
            xr.testing.assert_identical(saved, joined)


def test_a_join_of_stores_saves_and_opens_unchanged(tmp_path):
    cuts = {"a": range(4), "b": range(4, 9), "whole": range(9)}
    *parts, whole = (
        fastq.simulate(CONFIG, seeds=seeds, record=RECORD, store=tmp_path / f"{name}.zarr")
        for name, seeds in cuts.items()
    )
    join(parts, "seed").to_netcdf(tmp_path / "joined.nc")
    join(parts, "seed").to_zarr(tmp_path / "joined.zarr", consolidated=False)
    for file in ("joined.nc", "joined.zarr"):
        with fastq.open(tmp_path / file) as saved:
            assert_same_bits(saved, whole)
            assert saved.seed.values.tolist() == list(range(9))


def test_a_join_is_drawn_and_summarised_whole_and_without_the_first_parts_phases():
    later = CONFIG.replace(relapse_start=10)
    joined = join([run(record=["mean_rpe"]), run(later, range(4, 9), ["mean_rpe"])], "seed")
    (line,) = plot.curves(joined).lines
    np.testing.assert_allclose(line.get_ydata(), joined.mean_rpe.values.mean(axis=0, dtype=float))
    assert summary_table(joined)["n"].tolist() == [9]


def test_the_gaps_of_an_outer_join_are_not_agents_that_never_found_it():
    record = ["found_trial", "found_natural"]
    joined = join([run(seeds=9, record=record, alpha=[0.1]), run(record=record, alpha=[0.2])], "alpha")
    for use in (summary_table, lambda result: plot.outcome(result, "found_trial")):
        with pytest.raises(ValueError, match="left no agent"):
            use(joined)
        assert use(joined.dropna("seed", subset=["found_natural"])) is not None


def test_seeds_that_a_join_repeats_are_not_counted_twice():
    with pytest.raises(ValueError, match="seed 0 is repeated"):
        stats.summarize(join([run(), run(seeds=6)], "seed").regret)


@pytest.mark.parametrize(
    "change",
    [
        lambda a, b: join([a, b], "seed"),
        lambda a, b: join([a, b], "seed", data_vars="minimal", coords="minimal", compat="override"),
        lambda a, b: a.isel(seed=[0, 1]),
    ],
)
def test_a_mean_is_not_taken_for_that_of_other_seeds(change):
    parts = [run(seeds=seeds, record=["regret"], reduce=["mean_rpe"]) for seeds in (4, range(4, 9))]
    with pytest.raises(ValueError, match="reduced before"):
        plot.curves(change(*parts))
    assert summary_table(change(*parts))["variable"].tolist() == ["regret"]


def test_a_selection_has_its_own_settings():
    result = run(rollout_steps=[5, 9], num_trials=[25, 30], drug_reward=[1, 4])
    np.testing.assert_allclose(
        fastq.visits.sampled(result.isel(rollout_steps=[1, 0]), 10).sum("state")[:, 0, 0, 0], [9, 5]
    )
    assert len(plot.survival(result.sel(num_trials=25)).lines[0].get_xdata()) == 25
    assert "drug\nr = 4" in [text.get_text() for text in plot.chain(result.sel(drug_reward=4)).texts]


@pytest.mark.parametrize(
    ("use", "field", "values"),
    [
        (fastq.visits.sampled, "rollout_steps", [5, 9]),
        (plot.survival, "num_trials", [25, 30]),
        (plot.chain, "drug_reward", [1, 4]),
    ],
)
def test_a_dropped_label_is_refused_only_where_it_matters(use, field, values):
    result = run(alpha=[0.1, 0.2], **{field: values})
    assert use(result.isel({field: 1}).isel(alpha=1, drop=True)) is not None
    with pytest.raises(ValueError, match="drop=True"):
        use(result.isel({field: 1}, drop=True))


def test_the_first_cell_or_agent_does_not_stand_for_the_rest():
    with pytest.raises(ValueError, match="differ in their worlds"):
        plot.chain(run(drug_reward=[1, 4]))
    with pytest.raises(ValueError, match="differ in their num_trials"):
        plot.survival(run(num_trials=xr.DataArray([25, 30, 25, 25], dims="seed")))


@pytest.mark.parametrize(("field", "values"), [("relapse_start", [5, 9]), ("natural_onset", [5, 9])])
def test_a_dropped_start_has_no_mark(field, values):
    config = CONFIG.replace(natural_onset=15)
    result = run(config, record=["mean_rpe", "q"], **{field: values}).isel({field: 1}, drop=True)
    unswept = [14.5 if field == "relapse_start" else 19.5]
    assert [line.get_xdata()[0] for line in plot.curves(result).lines[1:]] == unswept
    assert [line.get_xdata()[0] for line in plot.heatmaps(result)[0, 0].lines] == unswept


def test_a_dropped_natural_reward_has_no_mark():
    result = run(CONFIG.replace(natural_onset=15), record=["mean_rpe"], if_natural=[False, True])
    assert [text.get_text() for text in plot.curves(result.isel(if_natural=0, drop=True)).texts] == [
        "relapse"
    ]


@pytest.mark.parametrize(
    "select",
    [
        lambda result: result,
        lambda result: result.isel(seed=[3, 1], alpha=[1]),
        lambda result: result.isel(seed=2, reward_states=1, sample=0),
        lambda result: result.isel(seed=slice(None, None, -2), sample=[1, 0])[["regret"]],
    ],
)
def test_a_selections_request_makes_just_that_selection(select):
    sweep = {
        "alpha": [0.1, 0.2],
        "reward_states": [[0], [0, 9]],
        "gamma": design(0.5, 0.9).assign_coords(sample=["a", "b"]),
        "epsilon": xr.DataArray([0.1, 0.2, 0.3, 0.4], dims="seed"),
    }
    part = select(run(**sweep))
    again = fastq.simulate(**fastq.request_of(part))
    again = again if "seed" in part.dims else again.squeeze("seed")
    assert_same_bits(again, part)
    xr.testing.assert_equal(again.reset_coords(drop=True), part.reset_coords(drop=True))


def test_a_selection_with_means_keeps_the_seeds_that_they_are_over():
    part = run(reduce=["regret"], alpha=[0.1, 0.2]).isel(seed=[0], alpha=1)
    assert fastq.simulate(**fastq.request_of(part)).regret_mean == part.regret_mean


def test_show_summarises_a_join_without_its_first_parts_request(cli):
    JOINS["seeds of another config"]().to_netcdf("a.nc")
    status, output, _ = cli("show", "a.nc", "--csv", "a.csv")
    assert (status, "joined" in output, "[config]" in output) == (0, True, False)
    assert pd.read_csv("a.csv").query("variable == 'regret'")["n"].item() == 9
    assert "joined" in cli("show", "a.nc", "--study", "a.toml")[2]
