"""Fits to choices: the estimates, a comparison of models, and a predictive check."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fastq.arrays import Array
from fastq.plot.common import COLOURS, GREY, as_label, as_percent, as_text, axes_or_new, style
from fastq.plot.legends import legend

MOST_GROUPS = 8
MARKERS = "o^xsv+D*"  # the next is taken when the colours run out
FAR = 10  # times the size of the middle estimates, past which one would squash the others flat


def check_kind(result: Any, variable: str, maker: str) -> None:
    if not (isinstance(result, xr.Dataset) and variable in result):
        raise ValueError(f"this plot needs the result of {maker}")


def as_chance(chance: float) -> str:
    """Never certain, even if it has been rounded or sampled to 0 or 1."""
    return as_percent(min(max(chance, 0.001), 0.999))


def panels(axes: Any, count: int, size: tuple[float, float], columns: int = 0) -> Array:
    """The given axes, or new ones in rows of up to four."""
    if not count:
        raise ValueError("no parameter was fitted, so there is nothing to draw")
    if axes is None:
        rows = math.ceil(count / (columns or 4))
        columns = math.ceil(count / rows)
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows + 0.3), layout="constrained")
        axes = [figure.add_subplot(rows, columns, 1 + place) for place in range(count)]
    if np.size(axes) != count:
        raise ValueError(f"ax: this plot needs {count} axes, not {np.size(axes)}")
    return np.array([axes_or_new(ax) for ax in np.ravel(axes)])


def groups_in(fit: xr.Dataset) -> Array:
    """Each subject's group."""
    by = fit.attrs["by"] or "group"
    column = f"data_{by}" if f"data_{by}" in fit.coords else by
    return fit[column].values if column in fit.coords else np.full(fit.sizes["subject"], "all")


def frame(ax: Axes, estimates: Array, limits: Array) -> tuple[float, float]:
    """Set a range for the estimates and most of their limits, but not for any that have run away."""
    lower, upper = np.quantile(estimates, [0.25, 0.75])
    reach = FAR * max(upper - lower, abs(lower), abs(upper), 0.1)
    estimates, limits = (
        each[(each >= lower - reach) & (each <= upper + reach)] for each in (estimates, limits)
    )
    shown = np.append(estimates, np.quantile(limits, [0.05, 0.95]) if limits.size else [])
    margin = 0.04 * np.ptp(shown) or 0.5
    return ax.set_ylim(shown.min() - margin, shown.max() + margin)


def points(ax: Axes, x: Array, y: Array, trusted: Array, colour: str) -> None:
    """One beyond the axes is a triangle at their edge."""
    (low, high), size = ax.get_ylim(), np.clip(600 / len(x), 3, 14)
    look: dict[str, Any] = {"edgecolors": colour, "linewidths": 0.6, "zorder": 3, "clip_on": False}
    for marker, these in {"^": y > high, "v": y < low, "o": (y >= low) & (y <= high)}.items():
        if these.any():
            fills = np.where(trusted[these], colour, "white")
            ax.scatter(x[these], y[these].clip(low, high), size, fills, marker=marker, **look)


def estimates(fit: xr.Dataset, ax: Any = None) -> Array:
    """A panel for each parameter, with each subject's estimate and interval, in order within each group.

    A hollow point is not to be trusted, and a triangle is off the scale. A hierarchical fit's centres are
    black, with their intervals shaded.
    """
    check_kind(fit, "trusted", "fastq.fit")
    names, labels = fit["parameter"].values.tolist(), groups_in(fit)
    groups = np.unique(labels).tolist()
    axes = panels(ax, len(names), (3.6, 2.8) if len(names) < 3 else (2.6, 2.6))
    for panel, name in zip(axes, names, strict=True):
        own = fit.sel(parameter=name)
        value, low, high = (own[name + end].values for end in ("", "_low", "_high"))
        view = frame(panel, value, np.append(low, high))
        for number, group in enumerate(groups):
            these = np.flatnonzero(labels == group)
            these, colour = these[np.argsort(value[these])], style(number)["color"]
            x = number + 0.8 * ((np.arange(len(these)) + 0.5) / len(these) - 0.5)
            panel.vlines(x, low[these].clip(*view), high[these].clip(*view), colour, linewidth=0.7, alpha=0.4)
            points(panel, x, value[these], own["trusted"].values[these], colour)
            if "centre" in fit:
                _centre(panel, own.sel(population=group if fit.attrs["by"] else "all"), number)
        slant = {"rotation": 25, "ha": "right"} if sum(len(str(each)) for each in groups) > 18 else {}
        panel.set_xticks(range(len(groups)), list(map(as_text, groups)), **slant)
        panel.tick_params(axis="x", length=0, labelbottom=len(groups) > 1)
        panel.set(title=as_text(name), xlabel="Subjects, in order" if len(groups) == 1 else "")
    return axes


def _centre(ax: Axes, group: xr.Dataset, place: int) -> None:
    ends = [place - 0.45, place + 0.45]
    ax.plot(ends, [group["centre"]] * 2, color="black", linewidth=1, zorder=4)
    ax.fill_between(ends, group["centre_low"], group["centre_high"], color="black", alpha=0.12, linewidth=0)


def comparison(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Each model's frequency among the subjects, and its protected exceedance, from the exact posterior."""
    check_kind(result, "protected_exceedance", "fastq.fitting.compare_models")
    rows = np.arange(result.sizes["model"])
    ax = axes_or_new(ax, (6.4, 1.2 + 0.4 * len(rows)))
    ax.barh(rows, result.exact_frequency, 0.6, color=COLOURS[5])
    ax.hlines(rows, result.frequency_low, result.frequency_high, color="black", linewidth=1)
    ax.axvline(1 / len(rows), color=GREY, linewidth=0.8, linestyle=":")
    ax.set_yticks(rows, list(map(as_text, result.model.values)))
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    ax.set_xlabel(
        f"Share of subjects who follow the model, with its {result.attrs['confidence']:.0%} interval"
    )
    ax.xaxis.set_major_formatter(_percent)
    beside = ax.secondary_yaxis("right", ylabel="Protected\nexceedance")
    beside.set_ticks(rows, list(map(as_chance, result.exact_protected_exceedance.values)))
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    return ax


def predictions(check: xr.Dataset, ax: Any = None) -> Array:
    """For each group, its choices by trial and its stays, as points, over the replicas' means and ranges."""
    check_kind(check, "stay", "fastq.fitting.predictive_check")
    groups = check.group.values.tolist()
    if len(groups) > MOST_GROUPS:
        raise ValueError(f"this plot has room for {MOST_GROUPS} groups; choose some with .sel(group=[...])")
    axes = panels(ax, 2 * len(groups), (3.9, 2.5), columns=2).reshape(-1, 2)
    for (curves, stays), group in zip(axes, groups, strict=True):
        _choices(curves, check.choices.sel(group=group))
        _stays(stays, check.stay.sel(group=group), check.confidence, explained=group == groups[0])
        if len(groups) > 1:
            curves.set_title(as_text(group), loc="left")
    for column in axes.T:
        limits = np.array([each.get_ylim() for each in column])
        plt.setp(column, ylim=(limits.min(), limits.max()))
    if (actions := check.sizes["action"]) > 2:
        legend(
            axes[0, 0], title="Action", loc="upper left", bbox_to_anchor=(1, 1), ncols=math.ceil(actions / 10)
        )
    return axes


def _percent(share: float, _: Any) -> str:
    return f"{round(100 * share, 6) + 0:g}%"


def _parts(shares: xr.DataArray) -> Array:
    return shares.sel(statistic=["observed", "mean", "low", "high"]).transpose("statistic", ...).values


def _choices(ax: Axes, shares: xr.DataArray) -> None:
    actions = shares.action.values
    for number, action in enumerate(actions if len(actions) > 2 else actions[:1]):  # of two, one tells all
        (observed, mean, low, high), look = _parts(shares.isel(action=number)), style(number)
        ax.fill_between(shares.trial, low, high, color=look["color"], alpha=0.2, linewidth=0)
        dots: dict[str, Any] = {"marker": MARKERS[number // len(COLOURS) % len(MARKERS)], "markersize": 3.5}
        label = as_label(as_text(action))
        ax.plot(shares.trial, mean, linewidth=1, label=label, markevery=[], **look, **dots)  # for the legend
        ax.plot(shares.trial, observed, linestyle="", color=look["color"], **dots)
    ax.set(
        xlabel="Trial", ylabel="Share of choices" if len(actions) > 2 else f"Choices of {as_text(actions[0])}"
    )
    ax.yaxis.set_major_formatter(_percent)


def _stays(ax: Axes, shares: xr.DataArray, confidence: float, *, explained: bool) -> None:
    (observed, mean, low, high), places = _parts(shares), np.arange(shares.sizes["after"])
    ax.bar(places, high - low, 0.6, low, color=GREY, alpha=0.25)
    ax.hlines(mean, places - 0.3, places + 0.3, color=GREY, linewidth=1)
    ax.plot(places, observed, "o", color="black", markersize=4)
    ax.set_xticks(places, [kind.replace(", ", ",\n") for kind in shares.after.values])
    ax.use_sticky_edges = False
    ax.margins(y=0.15)
    ax.set(xlabel="Previous trial", ylabel="Same choice again", xlim=(-0.6, len(places) - 0.4))
    ax.yaxis.set_major_formatter(_percent)
    if explained:
        handles = [
            Line2D([], [], marker="o", color="black", markersize=4, linestyle=""),
            Patch(color=GREY, alpha=0.25),
        ]
        labels = ["Observed", f"{confidence:.0%} of replicas"]
        legend(ax, handles=handles, labels=labels, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
