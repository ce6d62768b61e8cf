"""The paper's three experiments and four figures."""

from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

import fastq
from fastq import Config, plot, stats
from fastq.plot.common import NAMES
from fastq.reports.numbers import estimate
from fastq.reports.page import as_png
from fastq.storage import files

EXPLORERS = ["epsilon_greedy", "boltzmann"]
STRATEGIES = [*EXPLORERS, "greedy"]
LONG_TRIALS = 500
VIEWS = ("one_seed", "across_seeds")


def learning(seeds: int, device: str = "cpu", **kept: Any) -> xr.Dataset:
    """Section 3.1: Q by trial, without and with the natural reward."""
    sweep = {"if_natural": [False, True], "exploration_strategy": EXPLORERS}
    return fastq.simulate(Config.published(), seeds=seeds, sweep=sweep, device=device, **kept)


def errors(seeds: int, device: str = "cpu", **kept: Any) -> xr.Dataset:
    """Section 3.2: RPE over 500 trials, with and without the surge."""
    sweep = {"addicted": [True, False], "exploration_strategy": STRATEGIES}
    return fastq.simulate(
        Config.published(num_trials=LONG_TRIALS), seeds=seeds, sweep=sweep, device=device, **kept
    )


def rollouts(seeds: int, device: str = "cpu", **kept: Any) -> xr.Dataset:
    """Section 3.3: where trained agents go."""
    sweep = {"exploration_strategy": EXPLORERS}
    return fastq.simulate(Config.published(if_natural=True), seeds=seeds, sweep=sweep, device=device, **kept)


def figure1() -> Figure:
    figure = _figure("Figure 1. The chain. The state entered pays its reward.", 9, 2.3)
    plot.chain(Config.published(if_natural=True), figure.add_subplot())
    return figure


def figure2(result: xr.Dataset) -> Figure:
    """For one seed with `rpe`, as published: Q where the action was just taken, and 0 elsewhere."""
    if "rpe" in result:
        result = result.assign(q=result.q.where(result.rpe.notnull(), 0))
    shown = "Q of the action just taken, and 0 for the others" if "rpe" in result else "Q"
    figure = _figure(f"Figure 2. {shown}; {_seeds(result)}.", 12, 6.6)
    plot.heatmaps(result, "q", figure.subplots(3, 4, sharex=True, sharey=True))
    return figure


def figure3(result: xr.Dataset) -> Figure:
    figure = _figure(f"Figure 3. Mean RPE over a trial's updates; {_seeds(result)}.", 11, 4.2)
    for ax, addicted in zip(figure.subplots(1, 2, sharey=True), (True, False), strict=True):
        plot.curves(result.sel(addicted=addicted), "mean_rpe", ax)
        ax.set_title("Addicted" if addicted else "Not addicted", fontsize="medium")
        ax.label_outer()
    return figure


def figure4(result: xr.Dataset) -> Figure:
    sampled = "sampled_visits" in result
    how = "100 walks and 10,000 rollouts" if sampled else "exact"
    figure = _figure(f"Figure 4. Expected visits with the natural reward ({how}); {_seeds(result)}.", 12, 3.6)
    walk, *trained = figure.subplots(1, 3)
    plot.visits(result.random_walk_visits, walk).set_title("Random walk, 1,000 steps", fontsize="medium")
    trained[0].sharey(trained[1])
    for ax, strategy in zip(trained, EXPLORERS, strict=True):
        plot.visits(result["sampled_visits" if sampled else "visits"].sel(exploration_strategy=strategy), ax)
        ax.set_title(f"{NAMES[strategy]}, at most 100 steps", fontsize="medium")
    return figure


def reproduce(out: Path, seeds: int, device: str = "cpu") -> pd.DataFrame:
    """Write the figures and their numbers, and return the main outcomes."""
    stems = [f"figure{number}_{view}" for number in (2, 3, 4) for view in VIEWS]
    pictures = [f"{stem}.{kind}" for stem in ("figure1", *stems) for kind in ("png", "pdf")]
    files.claim_folder(out, [*pictures, *(f"{stem}.nc" for stem in stems)])

    one = rollouts(1, device, record=["q_final", "visits"])
    one = one.assign(
        sampled_visits=fastq.visits.sampled(one), random_walk_visits=fastq.visits.random_walk(seeds=1)
    )
    many = rollouts(seeds, device, record=["visits", "found_natural", "drug_share", "natural_share"])
    rpe = errors(seeds, device, record=["rpe_roughness"], reduce=["mean_rpe"])
    work = [
        (figure2, learning(1, device, record=["q", "rpe"])),
        (figure2, learning(seeds, device, record=[], reduce=["q"])),
        (figure3, errors(1, device, record=["mean_rpe"])),
        (figure3, rpe),
        (figure4, one),
        (figure4, many.assign(random_walk_visits=fastq.visits.random_walk())),
    ]
    _save(figure1(), out / "figure1")
    for stem, (draw, result) in zip(stems, work, strict=True):
        files.write_netcdf(out / f"{stem}.nc", result)
        _save(draw(result), out / stem)

    outcomes = {
        "Found the natural reward": many.found_natural,
        "Visits to the natural state": many.natural_share,
        "Visits to drug states": many.drug_share,
        "RPE roughness, addicted": rpe.rpe_roughness.sel(addicted=True),
        "RPE roughness, not addicted": rpe.rpe_roughness.sel(addicted=False),
    }
    rows = [
        {"": name} | {NAMES[each]: _estimate(values.sel(exploration_strategy=each)) for each in EXPLORERS}
        for name, values in outcomes.items()
    ]
    return pd.DataFrame(rows)


def _estimate(values: xr.DataArray) -> str:
    return estimate(*stats.summarize(values).values[:3], share=values.units == "1")


def _seeds(result: xr.Dataset) -> str:
    seeds = fastq.request_of(result)["seeds"]
    return "one seed" if seeds == 1 else f"{seeds:,} seeds"


def _figure(title: str, width: float, height: float) -> Figure:
    figure = Figure((width, height), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left")
    return figure


def _save(figure: Figure, stem: Path) -> None:
    files.write_bytes(stem.with_suffix(".png"), as_png(figure, 200))
    figure.set_layout_engine(None)  # the layout is done, and is the slow part
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
        files.write_whole(stem.with_suffix(".pdf"), lambda draft: figure.savefig(draft, dpi=300))
