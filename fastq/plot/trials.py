"""Curves over trials."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastq.arrays import Array
from fastq.checks import check_confidence
from fastq.config import Config
from fastq.plot import bands
from fastq.plot.bands import Band, Curve
from fastq.plot.common import (
    as_label,
    as_text,
    axes_or_new,
    axis_label,
    cells,
    name_ticks,
    quantity,
    small_type,
    style,
)
from fastq.plot.finding import Result, find, find_estimates
from fastq.plot.legends import add_legend
from fastq.plot.phases import Phases, find_marks, mark_phases
from fastq.request.variables import DIMS
from fastq.stats import meaning

MOST_MARKERS = 40
CURVE = "fastq-curve "


def curves(
    result: Result,
    variable: str | None = None,
    ax: Axes | None = None,
    *,
    block: int = 1,
    band: str | Sequence[str] | None = "auto",
    confidence: float = 0.95,
    phases: Phases = True,
    label: str = "",
    along: str | None = None,
) -> Axes:
    """A variable's mean over seeds by trial, with a line for each cell. It is `mean_rpe` unless named.

    Parameters
    ----------
    block
        Trials to average within each agent, before any band is made. A last short block is kept.
    band
        "ci" or "sem" for the mean, "spread" (the middle 80%) or "sd" for the seeds, a list, or None.
        "auto" is "ci" for blocks, counts, booleans and any axis but trials,
        "sd" for a reduced variable, and otherwise "spread".
    phases
        True marks the data's own. Otherwise False, a result, a Config, a list of `Phase`, or a dict
        of names with a first trial or (start, end).
    label
        A name for these lines, to tell them from others on the same axes.
    along
        The dimension on the x axis. It is `trial`, or else a measure's own, such as "block".
    """
    if isinstance(block, bool) or not isinstance(block, Integral) or int(block) < 1:
        raise ValueError(f"block: must be a whole number of trials from 1, not {block!r}")
    check_confidence(confidence)
    is_summary = isinstance(result, xr.DataArray) and "statistic" in result.dims
    estimates = find_estimates(result, variable) if is_summary else None
    data = find(result, variable, "mean_rpe") if estimates is None else estimates.value
    along = along or _axis_of(data)
    lines, kinds = cells(data, ("seed", along)), bands.kinds_of(band)
    if not data.size:
        raise ValueError(f"there is nothing to draw in {dict(data.sizes)}")
    labelled, by_trial = data, along == "trial"
    if not by_trial:
        data, phases = _as_if_by_trial(data, along, block), False if phases is True else phases
    trials, marks = data.trial.values, find_marks(result, phases)
    edges = bands.block_edges(trials, block)
    if estimates is not None:
        found = [bands.of_estimates(estimates.isel(place), block, kinds) for _, place in lines]
    elif data.sizes.get("seed", 1) > 1:
        if kinds is None:
            kinds = ["ci" if block > 1 or not by_trial or meaning.is_count(data) else "spread"]
        each_line = (data.isel(place) for _, place in lines)
        blocked = (bands.by_block(line, edges) if block > 1 else line for line in each_line)
        found = [bands.over_seeds(line, kinds, confidence) for line in blocked]
    else:
        found = bands.without_seeds(result, data, [place for _, place in lines], edges, kinds, confidence)

    ax, x = axes_or_new(ax), bands.block_means(trials, edges)
    says = _caption(data, found[0][1])
    named = [(cell, curve) for (cell, _), curve in zip(lines, found, strict=True)]
    # An action that is never available has no line, and so no place in the legend.
    named = [(cell, curve) for cell, curve in named if not np.isnan(curve[0]).all()] or named
    for number, (cell, curve) in enumerate(named, len(_drawn(ax))):
        name = ", ".join(filter(None, [as_label(as_text(label)), cell])) or quantity(data) or "Value"
        look = style(number) | {"label": name, "gid": CURVE + says}
        _draw(ax, x, curve, look, dotted=block > 1 or not by_trial)
    ax.set(xlabel=_trial_label(edges, block) if by_trial else axis_label(along), ylabel=quantity(data))
    ax.margins(x=0 if by_trial else 0.04, y=0.06)
    if by_trial:
        ax.update_datalim([(trials.min() - 0.5, 0), (trials.max() + 0.5, 0)], updatey=False)
    if labelled[along].dtype.kind not in "iuf":
        name_ticks(ax, labelled, along)
    elif by_trial or trials.dtype.kind != "f":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if (headroom := mark_phases(ax, marks)) and np.isfinite(span := ax.dataLim.height):
        ax.update_datalim([(0, ax.dataLim.y1 + 1.15 * span * headroom / (1 - headroom))], updatex=False)
        ax.autoscale_view(scalex=False)
    _explain(ax, named=bool(label or lines[0][0]))
    return ax


def _axis_of(data: xr.DataArray) -> str:
    """A measure's own dimensions come after `seed`, and those of the sweep before it."""
    dims = data.dims[data.dims.index("seed") :] if "seed" in data.dims else data.dims
    own = [str(dim) for dim in dims if dim not in (*DIMS, *Config().fields)]
    if "trial" in data.dims or not own:
        return "trial"
    if len(own) > 1:
        raise ValueError(f"along: {data.name} has no trials, so name the dimension to draw: one of {own}")
    return own[0]


def _as_if_by_trial(data: xr.DataArray, along: str, block: int) -> xr.DataArray:
    if block > 1 or along == "seed" or along not in data.dims or "trial" in data.dims:
        raise ValueError(
            f"along: {along!r} must be a dimension of a variable that has no trials, and takes no block="
        )
    places = data[along].values if data[along].dtype.kind in "iuf" else np.arange(data.sizes[along])
    return (
        data.drop_vars(["trial", along], errors="ignore").rename({along: "trial"}).assign_coords(trial=places)
    )


def _drawn(ax: Axes) -> dict[Artist, str]:
    """The curves of every call so far, each with its caption."""
    tags = {line: line.get_gid() or "" for line in ax.lines}
    return {line: tag.removeprefix(CURVE) for line, tag in tags.items() if tag.startswith(CURVE)}


def _explain(ax: Axes, *, named: bool) -> None:
    captions = _drawn(ax)
    caption, *others = set(captions.values())
    if others:
        add_legend(
            ax,
            texts={line: f"{line.get_label()}: {each}".removesuffix(": ") for line, each in captions.items()},
        )
    elif named or len(captions) > 1:
        add_legend(ax, caption)
    else:
        add_legend(ax, texts=captions)


def _caption(data: xr.DataArray, shown: list[Band]) -> str:
    if not shown:
        return "Mean over seeds" if data.sizes.get("seed", 1) > 1 or meaning.is_reduced(data) else ""
    centre = "Estimate" if shown[0].says == "its CI" else "Share" if data.dtype == bool else "Mean"
    if len(shown) == 1:
        return f"{centre}{' ' if shown[0].says[0] == '±' else ', and '}{shown[0].says}"
    tones = ["pale", *["darker"] * (len(shown) - 2), "dark"]
    return "\n".join([centre, *(f"{tone}: {band.says}" for tone, band in zip(tones, shown, strict=True))])


def _draw(ax: Axes, x: Array, curve: Curve, look: dict[str, Any], *, dotted: bool) -> None:
    """A point between gaps makes no line and no band, so it gets a dot and a bar."""
    mean, shown = curve
    dots = np.ones(len(x), bool) if dotted and len(x) <= MOST_MARKERS else _alone(mean)
    if dots.any():
        look = look | {"marker": "o", "markersize": 0.36 * small_type(ax), "markevery": dots}
    ax.plot(x, mean, linewidth=1.4, **look)
    for number, (_, low, high) in enumerate(shown):
        alpha = 0.2 if len(shown) == 1 else 0.12 + 0.18 * number
        ax.fill_between(x, low, high, color=look["color"], alpha=alpha, linewidth=0)
        if (alone := _alone(low)).any():
            ax.vlines(x[alone], low[alone], high[alone], color=look["color"], alpha=2 * alpha, linewidth=3)


def _alone(values: Array) -> Array:
    present = np.pad(np.isfinite(values), 1)
    return present[1:-1] & ~present[:-2] & ~present[2:]


def _trial_label(edges: Array, block: int) -> str:
    if block == 1:
        return "Trial"
    sizes = np.diff(edges)
    if (sizes[:-1] < block).any():
        return f"Trial, in blocks of up to {block}"
    short = f" (the last has {sizes[-1]})" if sizes[-1] < block else ""
    return f"Trial, in blocks of {block}{short}"
