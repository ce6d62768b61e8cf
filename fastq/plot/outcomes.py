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
    place_label,
    style,
    title_of,
    with_seeds,
)
from fastq.storage.provenance import config_of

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
        summary = stats.summarize(data).to_dataset("statistic")
    else:
        summary = xr.Dataset(dict.fromkeys(("mean", "low", "high"), data))
    dims = summary["mean"].dims
    numeric = [dim for dim in dims if dim in summary.coords and summary[dim].dtype.kind in "iuf"]
    if not dims:
        raise ValueError("outcome needs a swept parameter; for a cohort, scatter the outcome against it")
    if len(numeric) > 1 and len(dims) > 2:
        raise ValueError(f"outcome shows one or two swept parameters, not {list(dims)}; choose with .sel()")
    summary, ax = summary.sortby(numeric) if numeric else summary, axes_or_new(ax)
    is_share = data.attrs.get("units") == "1" or data.dtype == bool
    if len(numeric) == 2:
        _outcome_map(summary["mean"], ax, title_of(data), is_share)
    else:
        _outcome_lines(summary, ax, str((numeric or dims)[-1]), joined=bool(numeric))
        ax.set_ylabel(title_of(data))
        if is_share:
            ax.set_ylim(-0.03, 1.03)
            ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _outcome_map(mean: xr.DataArray, ax: Axes, title: str, is_share: bool) -> None:
    limits: dict[str, Any] = {"vmin": 0, "vmax": 1} if is_share else {}
    image = ax.imshow(mean.T, origin="lower", aspect="auto", cmap="viridis", **limits)
    ax.figure.colorbar(image, ax=ax, label=title, format=PercentFormatter(1) if is_share else None)
    for axis, dim in zip((ax.xaxis, ax.yaxis), mean.dims, strict=True):
        ticks = range(0, mean.sizes[dim], -(-mean.sizes[dim] // MOST_TICKS))
        axis.set_ticks(ticks, [as_text(mean[dim][tick].item()) for tick in ticks])
        axis.set_label_text(str(dim))


def _outcome_lines(summary: xr.Dataset, ax: Axes, along: str, joined: bool) -> None:
    values, lines = summary[along].values, cells(summary["mean"], (along,))
    for number, (label, place) in enumerate(lines):
        line = summary.isel(place)
        x = values if joined else np.arange(len(values)) + 0.3 * ((number + 0.5) / len(lines) - 0.5)
        look: dict[str, Any] = style(number) | ({} if joined else {"linestyle": ""})
        ax.plot(x, line["mean"], marker="o", markersize=4, label=label, **look)
        ax.vlines(x, line.low, line.high, color=look["color"])
    ax.set_xlabel(along)
    add_legend(ax)
    if not joined:
        ticks = range(0, len(values), -(-len(values) // MOST_TICKS))
        names = [place_label(summary["mean"], along, tick).removeprefix(f"{along} = ") for tick in ticks]
        ax.set_xticks(ticks, [name.replace(", ", "\n") if " = " in name else name for name in names])
        ax.set_xlim(-0.5, len(values) - 0.5)
        return
    ax.update_datalim(np.column_stack([values, values]), updatey=False)  # cells whose mean is NaN too
    if values[0] > 0 and values[-1] >= 20 * values[0] and np.median(values) < values[-1] / 4:
        ax.set_xscale("log")
        if len(values) <= MOST_TICKS:
            ax.set_xticks(values, map(as_text, values.tolist()))
            ax.xaxis.set_minor_locator(NullLocator())


def survival(result: xr.Dataset, variable: str = "found_trial", ax: Axes | None = None) -> Axes:
    """The share of agents that have yet to find the natural reward for good, with 95% bands."""
    if not isinstance(result, xr.Dataset):
        raise TypeError("survival needs the whole result, which knows the number of trials")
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
