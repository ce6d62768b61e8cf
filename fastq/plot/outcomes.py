"""How outcomes vary over seeds and parameters."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from fastq import stats
from fastq.plot.common import (
    COLOURS,
    GREY,
    Result,
    add_legend,
    as_text,
    axes_or_new,
    cells,
    find,
    mark_phases,
    style,
    title_of,
    value_label,
    with_seeds,
)
from fastq.results import config_of

BINS, MOST_TICKS = 50, 12


def distribution(result: Result, variable: str | None = None, ax: Axes | None = None) -> Axes:
    """A histogram over seeds for each cell, on shared bins."""
    data = with_seeds(find(result, variable))
    groups, ax = cells(data, ("seed",), most=8), axes_or_new(ax)
    values = data.astype(float).compute()
    present = values.values[np.isfinite(values.values)]
    bins = np.histogram_bin_edges(present, BINS)
    if present.size and (present == present.round()).all():  # bins of whole widths, or they would alias
        width = np.ceil((np.ptp(present) + 1) / BINS)
        bins = np.arange(present.min(), present.max() + width + 1, width) - 0.5
    for number, (label, place) in enumerate(groups):
        shares = np.histogram(values.isel(place).dropna("seed"), bins)[0] / data.sizes["seed"]
        ax.stairs(shares, bins, fill=True, alpha=0.25, color=style(number)["color"])
        ax.stairs(shares, bins, label=label, linewidth=1.2, **style(number))
    if data.dtype == bool:
        ax.set_xticks([0, 1], ["no", "yes"])
    ax.set(xlabel=title_of(data), ylabel="Share of seeds")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax)
    return ax


def forest(estimates: xr.DataArray, ax: Axes | None = None) -> Axes:
    """Each cell's estimate and interval, from `stats.compare` or `stats.summarize`."""
    if "statistic" not in getattr(estimates, "dims", ()):
        raise ValueError("forest needs the output of fastq.stats.compare or fastq.stats.summarize")
    rows = cells(estimates, ("statistic",), most=100)
    ax = axes_or_new(ax, (6.4, 1 + 0.3 * len(rows)))
    compared = "difference" in estimates.statistic
    ordered = estimates.sel(statistic=["difference" if compared else "mean", "low", "high"])
    centre, low, high = np.array([ordered.isel(place).values for _, place in rows]).T
    if compared:
        ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(range(len(rows)), low, high, color=COLOURS[0])
    ax.plot(centre, range(len(rows)), "o", color=COLOURS[0], markersize=4)
    ax.set_yticks(range(len(rows)), [label for label, _ in rows])
    ax.grid(axis="y", color="#EEEEEE")
    ax.set(
        ylim=(len(rows) - 0.5, -0.5),
        xlabel=title_of(estimates) + (", difference" if compared else ""),
        axisbelow=True,
    )
    return ax


def outcome(result: Result, variable: str | None = None, ax: Axes | None = None) -> Axes:
    """An outcome's mean over one or two swept parameters.

    Two numeric parameters make a heat map. Otherwise there are lines, with 95% intervals.
    """
    data = find(result, variable)
    if "seed" in data.dims:
        mean, low, high = (
            stats.summarize(data).sel(statistic=name, drop=True) for name in ("mean", "low", "high")
        )
    else:
        mean = low = high = data
    numeric = [dim for dim in mean.dims if mean[dim].dtype.kind in "iuf"]
    if (
        not 1 <= mean.ndim <= len(numeric[:1]) + 2
        or len(numeric) > 2
        or (len(numeric) == 2 and mean.ndim > 2)
    ):
        raise ValueError(
            f"outcome shows one or two swept parameters, not {list(mean.dims)}; choose with .sel()"
        )
    mean, low, high = (each.sortby(numeric) if numeric else each for each in (mean, low, high))
    ax, is_share = axes_or_new(ax), data.attrs.get("units") == "1" or data.dtype == bool
    if len(numeric) == 2:
        limits: dict[str, Any] = {"vmin": 0, "vmax": 1} if is_share else {}
        image = ax.imshow(mean.T, origin="lower", aspect="auto", cmap="viridis", **limits)
        ax.figure.colorbar(
            image, ax=ax, label=title_of(data), format=PercentFormatter(1) if is_share else None
        )
        for axis, dim in zip((ax.xaxis, ax.yaxis), mean.dims, strict=True):
            ticks = range(0, mean.sizes[dim], -(-mean.sizes[dim] // MOST_TICKS))
            axis.set_ticks(ticks, [as_text(mean[dim][tick].item()) for tick in ticks])
            axis.set_label_text(str(dim))
        return ax

    along = (numeric or mean.dims)[-1]
    values, lines = mean[along].values, cells(mean, (str(along),))
    for number, (label, place) in enumerate(lines):
        x = values if numeric else np.arange(len(values)) + 0.3 * ((number + 0.5) / len(lines) - 0.5)
        look: dict[str, Any] = style(number) | ({} if numeric else {"linestyle": ""})
        ax.plot(x, mean.isel(place), marker="o", markersize=4, label=label, **look)
        ax.vlines(x, low.isel(place), high.isel(place), color=look["color"])
    if not numeric:
        ax.set_xticks(range(len(values)), [value_label(along, value) for value in values.tolist()])
        ax.set_xlim(-0.5, len(values) - 0.5)
    elif values[0] > 0 and values[-1] >= 20 * values[0] and np.median(values) < values[-1] / 4:
        ax.set_xscale("log")
        if len(values) <= MOST_TICKS:
            ax.set_xticks(values, map(as_text, values.tolist()))
            ax.xaxis.set_minor_locator(NullLocator())
    if is_share:
        ax.set_ylim(-0.03, 1.03)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel=str(along), ylabel=title_of(data))
    add_legend(ax)
    return ax


def survival(result: xr.Dataset, variable: str = "found_trial", ax: Axes | None = None) -> Axes:
    """The share of agents that have yet to find the natural reward for good, with 95% bands."""
    data = with_seeds(find(result, variable))
    lines, ax = cells(data, ("seed",)), axes_or_new(ax)
    for number, (label, place) in enumerate(lines):
        curve = stats.survival(data.isel(place), config_of(result.isel(place)).num_trials)
        mean, low, high = curve.T
        ax.step(curve.trial, mean, where="post", label=label, **style(number))
        ax.fill_between(
            curve.trial, low, high, step="post", color=style(number)["color"], alpha=0.18, linewidth=0
        )
    mark_phases(ax, result)
    ax.set(xlabel="Trial", ylabel="Agents yet to find the natural reward", ylim=(0, 1.08))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.margins(x=0)
    add_legend(ax)
    return ax
