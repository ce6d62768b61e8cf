"""How outcomes vary over seeds."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fastq import stats
from fastq.arrays import Array
from fastq.plot.common import (
    COLOURS,
    GREY,
    as_percent,
    as_text,
    axes_or_new,
    cells,
    style,
)
from fastq.plot.finding import Result, find_by_seed, find_estimates, title_of
from fastq.plot.legends import add_legend
from fastq.plot.phases import Phases, find_marks, mark_phases
from fastq.stats import meaning, reading
from fastq.storage.origin import Origin

BINS = 50
SURVIVAL_BAND = "Share, and 95% CI"


def distribution(result: Result, variable: str | None = None, ax: Axes | None = None) -> Axes:
    """A histogram over seeds for each cell, on shared bins."""
    data = find_by_seed(result, variable)
    groups, ax, bins = cells(data, ("seed",), most=8), axes_or_new(ax), _bins(data)
    for number, (label, place) in enumerate(groups):
        parts = reading.some_seeds(data.isel(place))
        counts = np.sum([np.histogram(_finite(part), bins)[0] for part in parts], axis=0)
        shares = counts / data.sizes["seed"]
        if meaning.is_censored(data):
            label = _with_share(label, counts.sum() / data.sizes["seed"])
        ax.stairs(shares, bins, fill=True, alpha=0.25, color=style(number)["color"])
        ax.stairs(shares, bins, label=label, linewidth=1.2, **style(number))
    if data.dtype == bool:
        ax.set_xticks([0, 1], ["no", "yes"])
    ax.set(xlabel=as_text(title_of(data)), ylabel="Share of seeds")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax)
    return ax


def _finite(data: xr.DataArray) -> Array:
    return data.values[np.isfinite(data.values)].astype(float)


def _bins(data: xr.DataArray) -> Array:
    low, high, whole = np.inf, -np.inf, True
    for values in map(_finite, reading.some_seeds(data)):
        low, high = values.min(initial=low), values.max(initial=high)
        whole &= bool((values == values.round()).all())
    if low > high:
        return np.linspace(0, 1, BINS + 1)
    size = max(abs(low), abs(high))
    if whole and size < 2**50:  # bins of whole widths, or they would alias
        width = np.ceil((high - low + 1) / BINS)
        return np.arange(low, high + width + 1, width) - 0.5
    rounding = max(8 * np.finfo(np.result_type(data.dtype, np.float32)).eps, 4 * BINS * np.finfo(float).eps)
    if high - low <= size * rounding:  # one bar, in the middle of an odd number of bins
        return np.linspace(low - size / 20, high + size / 20, BINS)
    return np.linspace(low, high, BINS + 1)


def _with_share(label: str, share: float) -> str:
    return label if share == 1 else f"{label}, {as_percent(share)} found".removeprefix(", ")


def forest(estimates: xr.DataArray, ax: Axes | None = None) -> Axes:
    """Each cell's estimate and interval, from `stats.compare` or `stats.summarize`."""
    if "statistic" not in getattr(estimates, "dims", ()):
        raise ValueError("forest needs the output of fastq.stats.compare or fastq.stats.summarize")
    table = find_estimates(estimates, None)
    if "low" not in table or "high" not in table:
        raise ValueError("forest needs the statistics low and high")
    rows = cells(table.value, (), most=100)
    ax = axes_or_new(ax, (6.4, 1 + 0.3 * len(rows)))
    centre, low, high = (table[name].values.ravel() for name in ("value", "low", "high"))
    labels = [label for label, _ in rows]
    if stats.FOUND in table:
        labels = list(map(_with_share, labels, table[stats.FOUND].values.flat))
    if "difference" in estimates.statistic:
        ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(range(len(rows)), low, high, color=COLOURS[0])
    ax.plot(centre, range(len(rows)), "o", color=COLOURS[0], markersize=4)
    ax.set_yticks(range(len(rows)), labels)
    ax.grid(axis="y", color="#EEEEEE")
    ax.set(
        ylim=(len(rows) - 0.5, -0.5),
        xlabel=as_text(title_of(table.value)),
        axisbelow=True,
    )
    return ax


def survival(
    result: xr.Dataset, variable: str = "found_trial", ax: Axes | None = None, *, phases: Phases = True
) -> Axes:
    """The share of agents that have yet to find the natural reward for good, with 95% bands."""
    if not isinstance(result, xr.Dataset):
        raise TypeError("survival needs the whole result, which knows the number of trials")
    data, origin = find_by_seed(result, variable), Origin.of(result)
    lines, ax = cells(data, ("seed",)), axes_or_new(ax)
    for number, (label, place) in enumerate(lines):
        trials = origin.at(place).setting("num_trials", lambda config: config.num_trials)
        curve = stats.survival(data.isel(place), trials)
        mean, low, high = curve.T
        ax.step(curve.trial, mean, where="post", label=label or SURVIVAL_BAND, **style(number))
        ax.fill_between(
            curve.trial, low, high, step="post", color=style(number)["color"], alpha=0.18, linewidth=0
        )
    ax.margins(x=0)
    headroom = mark_phases(ax, find_marks(result, phases))
    event = "find the natural reward" if variable == "found_trial" else f"reach {as_text(variable)}"
    ax.set(xlabel="Trial", ylabel=f"Agents yet to {event}", ylim=(0, 1.03 / (1 - headroom)))
    ax.set_yticks(np.linspace(0, 1, 6))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, SURVIVAL_BAND if len(lines) > 1 else None)
    return ax
