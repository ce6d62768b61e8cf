"""An outcome over the parameters of a sweep."""

import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from fastq.arrays import Array
from fastq.checks import unknown
from fastq.plot.cohorts import drawn_parameters, in_bins
from fastq.plot.common import (
    BACKING,
    MOST_TICKS,
    NO_WIDTH,
    as_percent,
    as_text,
    axes_or_new,
    axis_label,
    cells,
    name_ticks,
    style,
)
from fastq.plot.finding import Result, find_estimates, is_a_share, title_of
from fastq.plot.legends import add_legend
from fastq.plot.maps import draw_maps
from fastq.stats import FOUND

MOST_LABELLED_LINES, MOST_PANELS = 3, 12
TITLE_LETTERS = 32


def outcome(
    result: Result,
    variable: str | None = None,
    ax: Any = None,
    *,
    lines: str | None = None,
    facet: str | None = None,
    centre: float | None = None,
    against: str | None = None,
    bins: int = 8,
) -> Any:
    """An outcome's mean over swept parameters, or a named statistic of a summary or comparison.

    Two numeric parameters make a map. Otherwise there are lines, with 95% intervals.
    The mean of a censored time is shown with the share of seeds that it is over.

    Parameters
    ----------
    lines
        A numeric parameter to draw as a line for each value, and not as an axis.
    facet
        A parameter with a panel for each value, all on one scale. `ax` and what is returned are then
        arrays. A map with a third parameter takes the one that is not numeric, or else the shortest.
    centre
        The value that a map's colours diverge around. It is 0 for a difference, or data of both signs.
    against
        A parameter that each agent has its own value of, to put on the axis, with a line for each cell.
        With no sweep and one such parameter, it is that one.
    bins
        The number of groups, of equal counts, that `against` sorts the agents into.
    """
    if against is None:
        estimates, drawn = find_estimates(result, variable).compute(), drawn_parameters(result)
        against = drawn[0] if len(drawn) == 1 and not estimates.value.dims else None
    if against is not None:
        estimates, binned = in_bins(result, variable, against, bins)
    dims = list(map(str, estimates.value.dims))
    numeric = [dim for dim in dims if dim in estimates.coords and estimates[dim].dtype.kind in "iuf"]
    for kind, name in {"facet": facet, "parameter": lines}.items():
        if name not in (None, *dims):
            raise unknown(kind, name, dims)
    numeric = [against] if against else [dim for dim in numeric if dim != lines]
    if facet is None and len(numeric) > 1 and len(dims) == 3:
        facet = min(dims, key=lambda dim: (dim in numeric, estimates.sizes[dim]))
    estimates = estimates.sortby(numeric) if numeric else estimates
    shown, numeric = ([dim for dim in each if dim != facet] for each in (dims, numeric))
    if not shown:
        raise ValueError("outcome needs a swept parameter, or against= with one that is drawn for each agent")
    if len(numeric) > 1 and len(shown) > 2:
        raise ValueError(f"a map shows two parameters and a facet, not {dims}; choose with .sel()")
    if FOUND in estimates and (estimates[FOUND] == 1).all():
        estimates = estimates.drop_vars(FOUND)
    places = cells(estimates.value, shown, MOST_PANELS)
    axes = _panels(ax, len(places)) if facet else [axes_or_new(ax)]
    panels = [estimates.isel(place) for _, place in places]
    if facet:
        for each, (label, _) in zip(axes, places, strict=True):
            each.set_title(textwrap.fill(label.removeprefix(NO_WIDTH), TITLE_LETTERS), fontsize="medium")
    if len(numeric) == 2:
        draw_maps(estimates, panels, axes, centre)
    else:
        for each, panel in zip(axes, panels, strict=True):
            if each is not axes[0] and not each.get_shared_y_axes().joined(each, axes[0]):
                each.sharey(axes[0])
            _lines(panel, each, (numeric or shown)[-1], joined=bool(numeric), whole=estimates)
            if against:
                each.set_xlabel(as_text(binned))
                each.xaxis.set_major_formatter("{x:.2g}" if each.get_xscale() == "log" else "{x:g}")
        for each in axes[:-1]:  # one legend serves them all
            if made := each.get_legend():
                made.remove()
    for each in axes if ax is None else ():
        if (spec := each.get_subplotspec()) and not spec.is_first_col():
            each.set_ylabel("")
    return np.array(axes) if facet else axes[0]


def _panels(given: Any, count: int) -> list[Axes]:
    if given is None:
        rows = math.ceil(count / 4)
        columns = math.ceil(count / rows)
        figure = plt.figure(figsize=(1.3 + 3 * columns, 0.3 + 2.9 * rows), layout="constrained")
        given = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    if np.size(given) != count:
        raise ValueError(f"ax: needs {count} axes, one for each panel, not {np.size(given)}")
    return [axes_or_new(each) for each in np.ravel(given)]


def _is_difference(estimates: xr.Dataset) -> bool:
    return estimates.attrs.get("statistic") == "difference" or bool((estimates.value < 0).any())


def _lines(estimates: xr.Dataset, ax: Axes, along: str, joined: bool, whole: xr.Dataset) -> None:
    values, lines = estimates[along].values, cells(estimates.value, (along,))
    lines = [each for each in lines if whole.value.isel(each[1]).notnull().any() or FOUND in whole] or lines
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
    ax.set(xlabel=axis_label(along), ylabel=as_text(title_of(estimates.value)))
    if is_a_share(whole.value):
        if not _is_difference(whole):
            ax.set_ylim(min(ax.dataLim.y0, 0) - 0.03, max(ax.dataLim.y1, 1) + 0.03)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    _label_parameter(estimates.value, ax, along, joined)
    add_legend(ax, margin=0.2 if beside else 0)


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
        name_ticks(ax, value, along)
        return
    ax.update_datalim(np.column_stack([values, values]), updatey=False)  # cells whose mean is NaN too
    if values[0] > 0 and values[-1] >= 20 * values[0] and np.median(values) < values[-1] / 4:
        ax.set_xscale("log")
        if len(values) <= MOST_TICKS:
            ax.set_xticks(values, map(as_text, values.tolist()))
            ax.xaxis.set_minor_locator(NullLocator())
