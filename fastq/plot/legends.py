"""Legends that leave the data clear."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.legend import Legend
from matplotlib.path import Path
from matplotlib.transforms import offset_copy

from fastq.plot.common import NO_WIDTH, PHASE_MARK, small_type

INSIDE: tuple[Any, ...] = (
    "upper right",
    "upper left",
    "lower right",
    "lower left",
    "center right",
    "upper center",
)
CLEARANCE = 0.06  # inches
MOVABLE = "fastq-legend"


def legend(ax: Axes, **options: Any) -> Legend:
    size = small_type(ax)
    look: dict[str, Any] = {"handlelength": 1.6, "labelspacing": 0.3, "borderaxespad": 0.3}
    look |= {"facecolor": "white", "edgecolor": "none", "framealpha": 0.95, "fancybox": False}
    backed = any(line.get_gid() == PHASE_MARK for line in ax.lines)  # to keep those lines out of the text
    made = ax.legend(fontsize=size, title_fontsize=size, frameon=backed, **look | options)
    for text in made.texts:
        text.set_text(text.get_text().removeprefix(NO_WIDTH))
    return made


def add_legend(
    ax: Axes, title: str | None = None, margin: float = 0, texts: Mapping[Artist, str] = {}
) -> None:
    """In an empty corner, or else outside the axes, past a `margin`. Call it once all is drawn."""
    handles, labels = ax.get_legend_handles_labels()
    labels = [texts.get(handle, label) for handle, label in zip(handles, labels, strict=True)]
    if any(labels):
        made = legend(
            ax,
            handles=handles,
            labels=labels,
            title=title,
            alignment="left",
            ncols=math.ceil(len(labels) / 14),
        )
        if margin:
            _put_beside(ax, made, margin)
        else:
            made.set_gid(MOVABLE)
    # New data move those of the panels that share a scale with them.
    for panel in {*ax.get_shared_x_axes().get_siblings(ax), *ax.get_shared_y_axes().get_siblings(ax)}:
        if (each := panel.get_legend()) and each.get_gid() == MOVABLE and not _finds_room(panel, each):
            if (
                panel.figure.figure.get_layout_engine()
                and each.get_window_extent().width > panel.bbox.width / 2
            ):
                _put_below(panel, each)
            else:
                _put_beside(panel, each, 0)


def _finds_room(ax: Axes, made: Legend) -> bool:
    """Where there is no room to spare beside the axes, their scale is stretched to make it within."""
    if _fits_inside(ax, made):
        return True
    if _has_room_beside(ax, made) or not ax.get_autoscaley_on():
        return False
    names = [text.get_window_extent().y0 for text in ax.texts if text.get_gid() == PHASE_MARK]
    names = [bottom - CLEARANCE * ax.figure.dpi for bottom in names]
    free = (min(names, default=ax.bbox.y1) - ax.bbox.y0) / ax.bbox.height
    made.set_bbox_to_anchor((0, 0, 1, free))
    limits = ax.dataLim.get_points().copy()
    for _ in range(6):
        ax.update_datalim([(0, ax.dataLim.y1 + 0.15 * ax.dataLim.height)], updatex=False)
        ax.autoscale_view(scalex=False)
        if _fits_inside(ax, made):
            return True
    ax.dataLim.set_points(limits)
    ax.autoscale_view(scalex=False)
    return False


def _has_room_beside(ax: Axes, made: Legend) -> bool:
    """A layout engine takes it from the axes, which should stay about as wide as they are tall."""
    left = ax.bbox.width - made.get_window_extent().width
    return bool(ax.figure.figure.get_layout_engine()) and left > max(0.8 * ax.bbox.height, ax.bbox.width / 2)


def _fits_inside(ax: Axes, made: Legend) -> bool:
    ax.get_xlim(), ax.get_ylim()  # settles any limits that are still to be worked out
    shapes = list(_shapes(ax, with_marks=_has_room_beside(ax, made)))
    for place in INSIDE:
        made.set_loc(place)
        box = made.get_window_extent()
        within = box.width < ax.bbox.width and box.height < ax.bbox.height
        box = box.padded(CLEARANCE * ax.figure.dpi)
        if within and not any(path.intersects_bbox(box, filled) for path, filled in shapes):
            return True
    return False


def _shapes(ax: Axes, *, with_marks: bool) -> Iterator[tuple[Path, bool]]:
    """Each outline on the page, and whether it is filled. The shading of a phase is not data."""
    for line in ax.lines:
        if line.get_gid() != PHASE_MARK or with_marks:
            yield line.get_transform().transform_path(line.get_path()), False
    for patch in ax.patches:
        if patch.get_zorder() > 0:
            yield patch.get_transform().transform_path(patch.get_path()), patch.get_fill()
    for collection in ax.collections:
        for path in collection.get_paths():
            yield collection.get_transform().transform_path(path), not isinstance(collection, LineCollection)
    for text in ax.texts:
        yield Path(text.get_window_extent().corners()[[0, 1, 3, 2, 0]]), True


def _put_below(ax: Axes, made: Legend) -> None:
    labels = ax.xaxis.get_tightbbox() or ax.bbox
    depth = (ax.bbox.y0 - labels.y0) / ax.figure.dpi
    made.set_gid(None)
    made.set_loc("upper center")
    made.set_bbox_to_anchor((0.5, 0), offset_copy(ax.transAxes, ax.figure.figure, y=-depth))


def _put_beside(ax: Axes, made: Legend, margin: float) -> None:
    made.set_gid(None)
    made.set_loc("upper left")
    made.set_bbox_to_anchor((1 + margin, 1))
    if not ax.figure.figure.get_layout_engine():  # nothing else will keep it off the next panel
        room, spill = ax.get_position(), made.get_window_extent().x1 - ax.bbox.x1
        ax.set_position(room.shrunk(max(1 - spill / ax.bbox.width, 0.4), 1))
        ax.set_in_layout(True)
