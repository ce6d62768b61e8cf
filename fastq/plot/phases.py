"""The marks of phases on an axis of trials."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from fastq.config import Config, Phase
from fastq.plot.common import BACKING, COLOURS, GREY, PHASE_MARK, as_text, small_type
from fastq.plot.finding import Result
from fastq.storage.origin import JoinedError, Origin
from fastq.storage.provenance import as_result

Phases = bool | Result | Config | Sequence[Phase] | Mapping[str, float | tuple[float, float | None]]
SHADES = ("#000000", "#B8860B")
LETTER, ROW = 0.62, 1.32  # the room that text takes, in its own size


class Mark(NamedTuple):
    name: str
    starts: Sequence[float]  # several, where the agents differ
    ends: Sequence[float] = ()


def origin_of(result: Result) -> Origin | None:
    """None where nothing says what all of the agents went through."""
    if "statistic" in result.coords:  # a summary is of the same agents
        result = result.isel(statistic=0, missing_dims="ignore").drop_vars("statistic")
    whole = as_result(result) if isinstance(result, xr.DataArray) else result
    if "request" in whole.attrs:
        with suppress(JoinedError):
            return Origin.of(whole)
    return None


def find_marks(result: Result, phases: Phases, place: Mapping[Hashable, int] = {}) -> list[Mark]:
    """Those of the result's cells at `place` if `phases` is True, and otherwise those given."""
    if phases is False:
        return []
    if phases is True or isinstance(phases, xr.Dataset | xr.DataArray):
        origin = origin_of(result if phases is True else _selected(phases, result))
        if origin is None and phases is not True:
            raise ValueError("phases: this was joined or has lost its request; give a Config or a dict")
        return _marks_of(origin.request.config, origin.at(place)) if origin else []
    if isinstance(phases, Config):
        return _marks_of(phases, None)
    if isinstance(phases, Mapping):
        return [_given(str(name), span) for name, span in phases.items()]
    if isinstance(phases, Sequence) and all(isinstance(each, Phase) for each in phases):
        return [_given(each.name, (each.start, each.end)) for each in phases]
    raise TypeError(
        "phases: must be True, False, a result, a Config, a list of Phase, or a dict such as "
        f"{{'punished': (50, 80)}}, not {phases!r:.60}"
    )


def _selected(whole: Result, drawn: Result) -> Result:
    """The cells of `whole` that `drawn` was taken from."""
    dims = [dim for dim in whole.indexes if dim in drawn.coords and dim not in ("seed", "trial")]
    return whole.sel({dim: drawn[dim].values for dim in dims if np.isin(drawn[dim], whole[dim]).all()})


def _given(name: str, span: Any) -> Mark:
    match span:
        case Real() as start:
            return Mark(name, [float(start)])
        case [Real() as start, None]:
            return Mark(name, [float(start)])
        case [Real() as start, Real() as end] if start < end:
            return Mark(name, [float(start)], [float(end)])
    raise ValueError(f"phases: {name!r} needs a first trial, or (start, end) in that order, not {span!r}")


def _marks_of(config: Config, origin: Origin | None) -> list[Mark]:
    def values(field: str, unswept: Any) -> list[Any]:
        found = origin.values(field, unswept).tolist() if origin else [unswept]
        return [each for each in found if each is not None]

    marks = [
        Mark(each.name, values(f"{each.name}_start", each.start), values(f"{each.name}_end", each.end))
        for each in config.phases
    ]
    if len(marks) == 1 and marks[0][1:] == ([0], []):  # it is the whole run
        marks = []
    if any(values("if_natural", config.if_natural)):
        marks.append(
            Mark("natural reward", list(filter(None, values("natural_onset", config.natural_onset))))
        )
    return marks


def mark_phases(ax: Axes, marks: list[Mark], colour: str = GREY, *, named: bool = True) -> float:
    """Within the axes' present limits. Returns the share of their height that the names take.

    A phase with one start and one end is shaded, unless that would change the colours of an image.
    """
    marks = [mark for mark in marks if not _is_marked(ax, mark)]
    left, right = ax.get_xlim()
    names, shaded = [], 0
    for name, *times in marks:
        # A cohort's many starts would hide the data.
        starts, ends = ([at - 0.5 for at in each] if len(each) <= len(COLOURS) else [] for each in times)
        for at in (*starts, *ends):
            if left < at < right:
                ax.axvline(at, color=colour, linewidth=0.8, linestyle=(0, (4, 3)), gid=PHASE_MARK)
        if max(ends, default=right) <= left:
            continue
        if len(starts) == len(ends) == 1 and starts[0] < right and not ax.images:
            shade, shaded = SHADES[shaded % len(SHADES)], shaded + 1
            span = max(starts[0], left), min(ends[0], right)
            ax.axvspan(*span, color=shade, alpha=0.07, linewidth=0, zorder=0)
        names += [(at, name) for at in {max(at, left) for at in starts} if at < right and named]
    return _write_names(ax, sorted(names), colour)


def _is_marked(ax: Axes, mark: Mark) -> bool:
    """By an earlier plot on the same axes."""
    (left, right), written = ax.get_xlim(), {text.get_text().removesuffix(" →") for text in ax.texts}
    lines = {line.get_path().get_extents().x0 for line in ax.lines if line.get_gid() == PHASE_MARK}
    return as_text(mark.name) in written and all(
        at - 0.5 in lines for at in (*mark.starts, *mark.ends) if left < at - 0.5 < right
    )


def _write_names(ax: Axes, names: list[tuple[float, str]], colour: str) -> float:
    """Each in the highest row that has room."""
    (left, right), (width, height) = ax.get_xlim(), np.array(ax.bbox.size) * 72 / ax.figure.dpi
    taken: list[float] = []  # how far each row is filled
    size = small_type(ax)
    for at, name in names:
        points = LETTER * size * len(name) + 6
        length = points * (right - left) / (0.8 * width)  # a legend may narrow the axes
        spills = at + length > right and at - length > left  # then it stands before its line
        begin = at - 1.15 * length if spills else at
        row = next((row for row, filled in enumerate(taken) if filled <= begin), len(taken))
        taken[row : row + 1] = [at if spills else at + length]
        ax.annotate(
            as_text(f"{name} →" if spills else name),
            (at, 1),
            (-3 if spills else 3, -2 - ROW * size * row),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            ha="right" if spills else "left",
            va="top",
            fontsize=size,
            color=colour,
            bbox=None if ax.images else BACKING,
            gid=PHASE_MARK,
        )
    return min(ROW * size * len(taken) / height, 0.5)
