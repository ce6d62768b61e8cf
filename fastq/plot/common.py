"""What the plots share: colours and labels."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import MaxNLocator

from fastq.config import Config
from fastq.plot.finding import title_of

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", ":")
GREY = "#555555"
NO_WIDTH = "\u200b"  # keeps a label that starts with "_" in the legend
BACKING = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
PHASE_MARK = "fastq-phase"
NAMES = {
    "greedy": "Greedy",
    "epsilon_greedy": "ε-greedy",
    "boltzmann": "Boltzmann",
    "q_learning": "Q-learning",
    "sarsa": "SARSA",
    "expected_sarsa": "Expected SARSA",
}
OWN_DIMS = (
    "model",
    "world",
    "state",
    "next_state",
    "action",
    "step",
    "previous_reward",
    "previous_transition",
)
MOST_TICKS = 12
LEAST_TYPE = 6  # points
SWITCHES = {"addicted": ("not addicted", "addicted"), "if_natural": ("no natural reward", "natural reward")}
# The fields whose values, such as "first", mean little without the field's name.
TERSE = set(Config().fields) - {"exploration_strategy", "learner", "model", "world"}


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (7.2, 3.8)) -> Axes:
    ax = ax or plt.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def inches(ax: Axes) -> tuple[float, float]:
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def small_type(ax: Axes) -> float:
    """The points of legends and notes: Matplotlib's "small", or less in a narrow panel."""
    return min(FontProperties(size="small").get_size_in_points(), max(LEAST_TYPE, 3.5 * inches(ax)[0]))


def axis_label(dim: Hashable) -> str:
    """Words for fastq's own dimensions. A parameter or a user's name stays as it was typed."""
    return str(dim).replace("_", " ").capitalize() if dim in OWN_DIMS else as_text(dim)


def some_places(count: int, most: int = MOST_TICKS) -> range:
    """Evenly spaced, for ticks."""
    return range(0, count, math.ceil(count / most))


def name_ticks(ax: Axes, data: xr.DataArray, dim: str) -> None:
    """For labels at 0, 1, 2... They slant if they would touch."""
    ticks = some_places(data.sizes[dim])
    names = [place_label(data, dim, tick).removeprefix(f"{dim} = ") for tick in ticks]
    ax.set_xticks(ticks, [name.replace(", ", "\n") if " = " in name else name for name in names])
    ax.set_xlim(-0.5, data.sizes[dim] - 0.5)
    widths = np.array([text.get_window_extent().width for text in ax.get_xticklabels()])
    # A legend may yet narrow the axes.
    if ((widths[1:] + widths[:-1]) / 2 > 0.75 * ax.bbox.width / len(ticks)).any():
        plt.setp(ax.get_xticklabels(), rotation=35, ha="right", rotation_mode="anchor")


def style(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[number // len(COLOURS) % len(DASHES)],
    }


def as_text(value: object) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return (f"{value:.4g}" if isinstance(value, float) else str(value)).replace("$", r"\$")


def as_percent(share: float) -> str:
    """Never rounded to all or none."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def as_label(text: str) -> str:
    return NO_WIDTH + text if text.startswith("_") else text


def value_label(dim: Hashable, value: Any) -> str:
    return SWITCHES[str(dim)][bool(value)] if dim in SWITCHES else as_text(NAMES.get(value, value))


def place_label(data: xr.DataArray, dim: Hashable, index: int) -> str:
    """A design's dimension has no labels of its own, and takes those of the fields along it."""
    along = [name for name in data.coords if data[name].dims == (dim,)]
    labels = []
    for name in [dim] if dim in data.coords or not along else along:
        value = data[name][index].item()
        speaks_for_itself = name in SWITCHES or (isinstance(value, str) and name not in TERSE)
        labels.append(("" if speaks_for_itself else f"{name} = ") + value_label(name, value))
    return ", ".join(labels)


def cells(data: xr.DataArray, kept: Sequence[str], most: int = 24) -> list[tuple[str, dict[Hashable, int]]]:
    """A label and an index for each combination of the dimensions that a plot does not show."""
    if missing := [dim for dim in kept if dim not in data.dims and dim not in ("seed", "action")]:
        raise ValueError(f"this plot needs a {missing[0]!r} dimension, and {data.name} has {data.dims}")
    dims = [dim for dim in data.dims if dim not in kept]
    if (count := math.prod(data.sizes[dim] for dim in dims)) > most:
        raise ValueError(
            f"{dims} make {count} cells, and this plot has room for {most}; choose some with .sel()"
        )

    places = [dict(zip(dims, place, strict=True)) for place in np.ndindex(*(data.sizes[dim] for dim in dims))]
    labels = [", ".join(place_label(data, *item) for item in place.items()) for place in places]
    return list(zip(map(as_label, labels), places, strict=True))


def label_states(axis: Any, states: xr.DataArray) -> None:
    axis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axis.set_major_formatter(lambda at, _: as_text(states.values[int(at)]) if 0 <= at < len(states) else "")


def quantity(data: xr.DataArray) -> str:
    """With the action or state that was selected, which no legend would name."""
    chosen = [
        f"{dim} {data[dim].item()}"
        for dim in ("state", "action")
        if dim in data.coords and not data[dim].ndim
    ]
    title = title_of(data).removesuffix(", mean over seeds")
    return as_text(", ".join(filter(None, [title, *chosen])))
