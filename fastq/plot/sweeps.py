"""An outcome over the parameters of a sweep."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.ticker import NullLocator, PercentFormatter

from fastq.arrays import Array
from fastq.plot.common import add_legend, as_percent, as_text, axes_or_new, cells, place_label, style
from fastq.plot.finding import Result, find_estimates, title_of
from fastq.stats import FOUND

MOST_TICKS, MOST_LABELLED_LINES = 12, 3
ROUNDING = 1e-6
BACKING = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}


def outcome(result: Result, variable: str | None = None, ax: Axes | None = None) -> Axes:
    """An outcome's mean over one or two swept parameters, or a named statistic of a summary or comparison.

    Two numeric parameters make a heat map. Otherwise there are lines, with 95% intervals.
    The mean of a censored time is shown with the share of seeds that it is over.
    """
    estimates = find_estimates(result, variable).compute()
    dims = estimates.value.dims
    numeric = [dim for dim in dims if dim in estimates.coords and estimates[dim].dtype.kind in "iuf"]
    if not dims:
        raise ValueError("outcome needs a swept parameter; for a cohort, scatter the outcome against it")
    if len(numeric) > 1 and len(dims) > 2:
        raise ValueError(f"outcome shows one or two swept parameters, not {list(dims)}; choose with .sel()")
    estimates, ax = estimates.sortby(numeric) if numeric else estimates, axes_or_new(ax)
    if FOUND in estimates and (estimates[FOUND] == 1).all():
        estimates = estimates.drop_vars(FOUND)
    if len(numeric) == 2:
        _map(estimates, ax)
    else:
        _lines(estimates, ax, str((numeric or dims)[-1]), joined=bool(numeric))
    return ax


def _is_share(value: xr.DataArray) -> bool:
    """A share or a difference of shares. xarray keeps the units through any other arithmetic too."""
    return (value.attrs.get("units") == "1" or value.dtype == bool) and not (abs(value) > 1 + ROUNDING).any()


def _is_difference(estimates: xr.Dataset) -> bool:
    return estimates.attrs.get("statistic") == "difference" or bool((estimates.value < 0).any())


def _map(estimates: xr.Dataset, ax: Axes) -> None:
    value, is_share = estimates.value, _is_share(estimates.value)
    signed = _is_difference(estimates) if is_share else (value < 0).any() and (value > 0).any()
    norm = CenteredNorm() if signed else Normalize(0, 1) if is_share else None
    image = ax.imshow(value.T, "RdBu_r" if signed else "viridis", norm, origin="lower", aspect="auto")
    percent = PercentFormatter(1) if is_share else None
    ax.figure.colorbar(image, ax=ax, label=as_text(title_of(value)), format=percent)
    for axis, dim in zip((ax.xaxis, ax.yaxis), value.dims, strict=True):
        ticks = range(0, value.sizes[dim], -(-value.sizes[dim] // MOST_TICKS))
        axis.set_ticks(ticks, [as_text(value[dim][tick].item()) for tick in ticks])
        axis.set_label_text(str(dim))
    if FOUND in estimates:
        _write_shares(estimates[FOUND].transpose(*value.dims).values, ax)


def _write_shares(shares: Array, ax: Axes) -> None:
    """In every cell of a map, or in the labelled ones where there are too many."""
    steps = [-(-size // MOST_TICKS) for size in shares.shape]
    for (x, y), share in np.ndenumerate(shares[:: steps[0], :: steps[1]]):
        place = x * steps[0], y * steps[1]
        ax.text(*place, as_percent(share), ha="center", va="center", fontsize="x-small", bbox=BACKING)
    ax.set_title("Labels: the share that found it", loc="right", fontsize="small")


def _lines(estimates: xr.Dataset, ax: Axes, along: str, joined: bool) -> None:
    values, lines = estimates[along].values, cells(estimates.value, (along,))
    crowded = len(values) > MOST_TICKS or len(lines) > MOST_LABELLED_LINES
    beside = ax.twinx() if FOUND in estimates and crowded else None
    for number, (label, place) in enumerate(lines):
        line = estimates.isel(place)
        x = values if joined else np.arange(len(values)) + 0.3 * ((number + 0.5) / len(lines) - 0.5)
        look: dict[str, Any] = style(number) | ({} if joined else {"linestyle": ""})
        ax.plot(x, line.value, marker="o", markersize=4, label=label, **look)
        if "low" in line and "high" in line:
            ax.vlines(x, line.low, line.high, color=look["color"])
        if beside:
            beside.plot(x, line[FOUND], "x", markersize=4, color=look["color"], alpha=0.6)
        elif FOUND in line:
            rivals = np.array([estimates.value.isel(other).values for _, other in lines])
            _label_points(x, line, rivals, number, ax)
    if beside:
        beside.set(ylabel="× Share that found it", ylim=(-0.03, 1.03))
        beside.yaxis.set_major_formatter(PercentFormatter(1))
        beside.spines["top"].set_visible(False)
    ax.set(xlabel=along, ylabel=as_text(title_of(estimates.value)))
    if _is_share(estimates.value):
        if not _is_difference(estimates):
            ax.set_ylim(min(ax.dataLim.y0, 0) - 0.03, max(ax.dataLim.y1, 1) + 0.03)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, margin=0.2 if beside else 0)
    _label_parameter(estimates.value, ax, along, joined)


def _label_points(x: Array, line: xr.Dataset, values: Array, number: int, ax: Axes) -> None:
    """With their shares, stacked in the order of the lines' `values` so that close points can be read."""
    rows = values.argsort(axis=0).argsort(axis=0)[number] - (len(values) - 1) / 2
    look: dict[str, Any] = {
        "textcoords": "offset points",
        "fontsize": "x-small",
        "va": "center",
        "bbox": BACKING,
    }
    for at, value, share, row in zip(x, values[number], line[FOUND].values, rows, strict=True):
        ax.annotate(
            f"{as_percent(share)} found",
            (at, value),
            (6, 10 * row or 7),
            color=style(number)["color"],
            **look,
        )
    ax.set_xmargin(0.12)


def _label_parameter(value: xr.DataArray, ax: Axes, along: str, joined: bool) -> None:
    values = value[along].values
    if not joined:
        ticks = range(0, len(values), -(-len(values) // MOST_TICKS))
        names = [place_label(value, along, tick).removeprefix(f"{along} = ") for tick in ticks]
        ax.set_xticks(ticks, [name.replace(", ", "\n") if " = " in name else name for name in names])
        ax.set_xlim(-0.5, len(values) - 0.5)
        return
    ax.update_datalim(np.column_stack([values, values]), updatey=False)  # cells whose mean is NaN too
    if values[0] > 0 and values[-1] >= 20 * values[0] and np.median(values) < values[-1] / 4:
        ax.set_xscale("log")
        if len(values) <= MOST_TICKS:
            ax.set_xticks(values, map(as_text, values.tolist()))
            ax.xaxis.set_minor_locator(NullLocator())
