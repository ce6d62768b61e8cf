"""An outcome over two parameters, in colour."""

from collections.abc import Iterator
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.ticker import PercentFormatter

from fastq.arrays import Array
from fastq.plot.common import BACKING, GREY, MOST_TICKS, as_percent, as_text, axis_label, some_places
from fastq.plot.finding import is_a_share, title_of
from fastq.stats import FOUND


def draw_maps(whole: xr.Dataset, panels: list[xr.Dataset], axes: list[Axes], centre: float | None) -> None:
    is_share, values = is_a_share(whole.value), whole.value.values[np.isfinite(whole.value.values)]
    below = (values < 0).any() and (is_share or (values > 0).any())
    if centre is None and (below or whole.attrs.get("statistic") == "difference"):
        centre = 0
    if centre is not None:
        norm: Normalize = CenteredNorm(centre, abs(values - centre).max(initial=0) or 1)
    else:
        norm = Normalize(0, 1) if is_share or not values.size else Normalize(values.min(), values.max())
    colours = plt.get_cmap("viridis" if centre is None else "RdBu_r").with_extremes(bad="#BBBBBB")
    keys: dict[str, None] = {}
    for ax, panel in zip(axes, panels, strict=True):
        value = panel.value
        image = ax.imshow(value.T, colours, norm, origin="lower", aspect="auto", interpolation="nearest")
        for axis, dim in zip((ax.xaxis, ax.yaxis), value.dims, strict=True):
            most = MOST_TICKS // 2 if len(axes) > 1 and axis is ax.xaxis else MOST_TICKS
            ticks = some_places(value.sizes[dim], most)
            axis.set_ticks(ticks, [as_text(value[dim][tick].item()) for tick in ticks])
            axis.set_label_text(axis_label(dim))
        if centre is not None:
            keys |= dict.fromkeys(_draw_boundary(panel.transpose(*value.dims), ax, centre))
        if FOUND in panel:
            _write_shares(panel[FOUND].transpose(*value.dims).values, ax)
            keys["Labels: the share that found it"] = None
    percent = PercentFormatter(1) if is_share else None
    label = "\n".join([as_text(title_of(whole.value)), *keys]).strip()
    axes[0].figure.colorbar(image, ax=axes if len(axes) > 1 else axes[0], label=label, format=percent)


def _draw_boundary(panel: xr.Dataset, ax: Axes, centre: float) -> Iterator[str]:
    """Where the sign changes, and the cells whose sign is in doubt. Yields a key to each that it draws."""
    lead = np.ma.masked_invalid(panel.value.values - centre)
    if (lead < 0).any() and (lead > 0).any():
        # The outer cells are repeated at the map's edges, so that the line reaches them.
        x, y = (np.r_[-0.5, :size, size - 0.5] for size in lead.shape)
        padded = np.pad(lead.filled(np.nan), 1, "edge")
        ax.contour(x, y, padded.T, [0], colors="black", linewidths=1.3)
        yield f"Line: crosses {centre:g}"
    if "low" in panel and "high" in panel:
        unsure = np.nonzero(((panel.low <= centre) & (centre <= panel.high)).values)
        if unsure[0].size:
            ax.plot(*unsure, ".", color=GREY, markersize=2.5, scalex=False, scaley=False)
            yield f"Dots: CI includes {centre:g}"


def _write_shares(shares: Array, ax: Axes) -> None:
    """In every cell of a map, or in the labelled ones where there are too many."""
    for x, y in product(*map(some_places, shares.shape)):
        ax.text(x, y, as_percent(shares[x, y]), ha="center", va="center", fontsize="x-small", bbox=BACKING)
