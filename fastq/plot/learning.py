"""What agents learn: heat maps and visits. Each takes one seed or many."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize

from fastq import stats
from fastq.plot.arrows import final_states
from fastq.plot.common import GREY, as_text, axes_or_new, cells, label_states, quantity, style
from fastq.plot.finding import Result, find, title_of
from fastq.plot.legends import add_legend
from fastq.plot.phases import Phases, find_marks, mark_phases, origin_of
from fastq.stats import reading

MOST_BARS = 100  # states; more bars would be too thin to see, and slow to draw


def heatmaps(result: Result, variable: str | None = None, axes: Any = None, *, phases: Phases = True) -> Any:
    """`q`, or a variable such as `rpe`, by trial and state, averaged over seeds, on one colour scale.

    Returns the axes: a row for each action, and a column for each cell of the sweep. A variable that
    has no states is drawn by trial and action, in one row.
    """
    data = find(result, variable, "q")
    up, rows = (
        ("action", "state") if "state" not in data.dims and "action" in data.dims else ("state", "action")
    )
    columns = cells(data, ("seed", "trial", up, "action"), most=8)
    if rows not in data.dims:
        data = data.expand_dims(rows if rows in data.coords else {rows: [""]})
    means = _without_idle_states(_mean(data), result) if up == "state" else _mean(data)
    shape = data.sizes[rows], len(columns)
    if axes is None:
        size = (1.8 + 2.8 * shape[1] + 1.5 * (shape[1] == 1), 0.8 + 1.7 * shape[0])
        axes = plt.figure(figsize=size, layout="constrained").subplots(*shape, sharex=True, sharey=True)
    if np.size(axes) != np.prod(shape):
        raise ValueError(f"axes: needs {shape[0]} rows by {shape[1]} columns, not {np.shape(axes)}")
    axes = np.reshape(axes, shape)
    low, high = means.min().item(), means.max().item()
    signed = low < 0 < high
    norm = CenteredNorm(halfrange=max(-low, high)) if signed else Normalize(low, high)
    colours = plt.get_cmap("RdBu_r" if signed else "viridis").with_extremes(bad="#DDDDDD")
    trials = data.trial.values
    (gap, *others) = set(np.diff(trials)) or {1}
    if others:
        raise ValueError("a heat map needs evenly spaced trials")
    extent = (trials[0] - gap / 2, trials[-1] + gap / 2, -0.5, data.sizes[up] - 0.5)
    marks = [find_marks(result, phases, place) for _, place in columns]
    for (row, column), ax in np.ndenumerate(axes):
        label, place = columns[column]
        table = means.isel(place).isel({rows: row}).transpose(up, "trial")
        image = ax.imshow(
            table, colours, norm, aspect="auto", origin="lower", extent=extent, interpolation="nearest"
        )
        label_states(ax.yaxis, data[up])
        mark_phases(ax, marks[column], GREY if signed else "white", named=row == 0)
        if row == 0:
            ax.set_title(label.replace(", ", "\n"), fontsize="medium")
        if row == shape[0] - 1:
            ax.set_xlabel("Trial")
        if column == 0:
            ax.set_ylabel(f"{as_text(table[rows].item())}\n{up.capitalize()}".lstrip())
    title = as_text(title_of(means)).replace(", ", ",\n" if shape[0] == 1 else ", ")
    ax.figure.colorbar(image, ax=axes, label=title, shrink=0.8, aspect=30, pad=0.02)
    return axes


def visits(result: Result, ax: Axes | None = None) -> Axes:
    """Expected visits by state in each cell, with 95% intervals: bars, or a line if the states are many."""
    data = find(result, None, "visits")
    groups, ax = cells(data, ("seed", "state"), most=8), axes_or_new(ax)
    states, many = np.arange(data.sizes["state"]), data.sizes.get("seed", 1) > 1
    for number, (label, place) in enumerate(groups):
        mean, colour = _mean(data.isel(place)), style(number)["color"]
        interval = stats.summarize(data.isel(place)).sel(statistic=["low", "high"]).values.T if many else None
        if len(states) <= MOST_BARS:
            width = 0.8 / len(groups)
            positions = states + (number + 0.5) * width - 0.4
            ax.bar(positions, mean, width, label=label, color=colour)
            if interval is not None:
                ax.vlines(positions, *interval, color="black", linewidth=1)
        else:
            ax.step(states, mean, where="mid", label=label, color=colour, linewidth=1)
            if interval is not None:
                low, high = interval
                ax.fill_between(states, low, high, step="mid", color=colour, alpha=0.2, linewidth=0)
    label_states(ax.xaxis, data.state)
    says = "Mean and 95% CI" if many else None
    title = (quantity(data) or "Expected visits") + (f"\n{says}" if says and len(groups) == 1 else "")
    ax.set(xlabel="State", ylabel=title, xlim=(-0.6, data.sizes["state"] - 0.4))
    add_legend(ax, says)
    return ax


def _without_idle_states(means: xr.DataArray, result: Result) -> xr.DataArray:
    """A state that is never acted in would only show its initial value, and stretch the scale."""
    if (origin := origin_of(result)) is None or "state" not in means.coords or means.sizes["trial"] < 2:
        return means
    worlds = {world for variant in origin.request.grid.variants for world in variant.worlds}
    final = set.intersection(*({each.state_labels[state] for state in final_states(each)} for each in worlds))
    # A model may still learn about such a state, as of the reward for entering it.
    learns = (means.max("trial") > means.min("trial")).any(set(means.dims) - {"trial", "state"})
    return means.where(learns | ~means.state.isin(list(final))).assign_attrs(means.attrs)


def _mean(data: xr.DataArray) -> xr.DataArray:
    if "seed" not in data.dims:
        return data.compute().astype(float)
    seeds = data.sizes["seed"]
    over = f", mean over {seeds:,} seeds" if seeds > 1 else ""
    return reading.mean(data).assign_attrs(long_name=(title_of(data) + over).removeprefix(", "))
