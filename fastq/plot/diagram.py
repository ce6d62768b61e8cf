"""A drawing of a world."""

import textwrap
import warnings
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch, Patch
from matplotlib.path import Path

from fastq.arrays import Array
from fastq.config import Config
from fastq.plot.arrows import Arrow, arrows_of, describe, pay, task_of
from fastq.plot.common import GREY, as_label, as_text, axes_or_new, inches, small_type, style
from fastq.plot.legends import legend
from fastq.plot.routing import Box, Sheet, tree
from fastq.worlds.world import World

MOST_STATES, MOST_ENDINGS, MOST_LABELLED, MOST_ROUTED = 40, 200, 60, 200
FILLS = {"drug": "#F3B98B", "natural": "#9ADBC7"}
LEAST_WIDTH, LEGEND_HEIGHT = 5.5, 0.55
LABEL_TYPE, LEGIBLE_TYPE = 8, 4  # points
TERSE_BELOW, MOST_SCALE = 0.7, 1.15


class Note(NamedTuple):
    text: str
    at: complex
    look: dict[str, Any]


class Plan(NamedTuple):
    sheet: Sheet
    notes: list[Note]
    ends: list[complex]
    remark: str

    @property
    def limits(self) -> Array:
        """[x or y, from or to]"""
        sheet = self.sheet
        boxes = [*sheet.boxes, *(Box(at, sheet.radius * (1 + 1j)) for at in sheet.states.values())]
        points = np.concatenate([*sheet.courses, *([at - half, at + half] for at, half in boxes)])
        return np.array([(part.min() - 0.05, part.max() + 0.05) for part in (points.real, points.imag)])

    def scale_in(self, ax: Axes) -> float:
        grows = 1.2 if ax.figure.figure.get_layout_engine() else 1  # into the room that ticks would take
        return float(min(grows * np.array(inches(ax)) / np.ptp(self.limits, axis=1)))


class Scaler(Artist):
    """Keeps text and strokes in step with the drawing, whose size is known only once it is laid out."""

    zorder = -1

    def __init__(self) -> None:
        super().__init__()
        self.sizes: list[tuple[Artist, str, Any]] = []
        self.set_in_layout(False)

    def follow(self, artist: Artist, **sizes: Any) -> None:
        artist.set_in_layout(False)
        self.sizes += [(artist, name, size) for name, size in sizes.items()]

    def draw(self, renderer: Any) -> None:
        assert isinstance(self.axes, Axes)
        scale = min(MOST_SCALE, inches(self.axes)[0] / np.ptp(self.axes.get_xlim()))
        for artist, name, size in self.sizes:
            artist.set(**{name: size * scale ** (2 if name == "sizes" else 1)})  # a marker's is an area


def world(source: xr.Dataset | Config | World, ax: Axes | None = None) -> Axes:
    """A circle for each state and an arrow for each outcome, with its probability and reward.

    An arrow that ends the trial leads to a square. A probability of 1 is left out. A number is
    written as its formula if that has a parameter that is swept, given by trial or set by a phase.
    """
    task, varying = task_of(source)
    if task.shape[0] > MOST_STATES:
        raise ValueError(f"a drawing has room for {MOST_STATES} states, and this world has {task.shape[0]}")
    arrows = arrows_of(task, varying, all_possible=isinstance(source, World))
    moves, endings = ([each for each in arrows if each.terminal == kind] for kind in (False, True))
    if len(endings) > MOST_ENDINGS:
        raise ValueError(f"a drawing has room for {MOST_ENDINGS} terminal transitions, not {len(endings)}")
    plan = _plan(task, moves, endings, terse=False)
    if ax is not None and plan.scale_in(ax) < TERSE_BELOW:
        plan = _plan(task, moves, endings, terse=True)
        if (points := LABEL_TYPE * plan.scale_in(ax)) < LEGIBLE_TYPE:
            warnings.warn(
                f"this world's labels shrink to {points:.1f} points here; give it a larger panel",
                stacklevel=2,
            )
    (x, y), (width, height) = plan.limits, np.ptp(plan.limits, axis=1)
    ax = axes_or_new(ax, (max(width + 0.1, LEAST_WIDTH), height + LEGEND_HEIGHT))
    room = inches(ax)[0] * (1.25 if ax.figure.figure.get_layout_engine() else 1)
    ax.set(xlim=x, ylim=y, aspect="equal")
    ax.set_axis_off()
    _draw(ax, task, plan, moves, endings, room)
    return ax


def _plan(task: World, moves: list[Arrow], endings: list[Arrow], *, terse: bool) -> Plan:
    in_a_row = all(abs(each.after - each.state) <= 1 for each in moves)
    when, pays = _paid_by_state(moves) if in_a_row and not endings else ("", {})
    marks = _marks(task, moves)
    texts = [describe(task, each, by_state=bool(when), terse=terse) for each in moves]
    too_many = sum(map(bool, texts)) > MOST_LABELLED
    texts = [""] * len(moves) if too_many else texts

    acting = sorted({each.state for each in (*moves, *endings)})
    names = {state: _wrapped(task.state_labels[state]) for state in acting}
    radius = max(0.18 if terse else 0.25, *(abs(Box.around(name).half) * 1.1 for name in names.values()))
    widest = max((Box.around(text).half.real for text in texts if text), default=0)
    starts = np.flatnonzero(task.start_probabilities).tolist()
    column = 2 * radius + (2 * widest + (0.3 if terse else 1.1) if widest else 0.45)
    places, ends = tree(
        [*([] if in_a_row else starts), *names],
        list(dict.fromkeys((each.state, each.after) for each in moves)),
        [each.state for each in endings],
        column,
        reach=radius + 0.3 if terse else max(0.7 * column, 0.9),
    )
    sheet = Sheet(places, radius, careful=len(moves) <= MOST_ROUTED)
    notes = [
        Note(name, places[state], {} if terse else {"fontsize": 11 if len(name) < 4 else 9})
        for state, name in names.items()
    ]
    for state in names if when else ():
        if text := "\n".join([*marks[state], *([pay(pays[state])] if pays.get(state) else [])]):
            notes.append(_note(sheet, text, places[state] - (radius + 0.08) * 1j, below=True))
    for each, end in zip(endings, ends, strict=True):
        sheet.ending(each.state, end - 0.05)
        notes.append(_note(sheet, describe(task, each, terse=terse), end + 0.1, below=False))
    notes += _route(sheet, moves, texts)
    remark = "Too many arrows to label" if too_many else when if any(pays.values()) else ""
    return Plan(sheet, notes, ends, remark if sheet.careful else "Too many arrows to label or to keep apart")


def _draw(ax: Axes, task: World, plan: Plan, moves: list[Arrow], endings: list[Arrow], room: float) -> None:
    sheet, marks, scaler = plan.sheet, _marks(task, moves), Scaler()
    ax.add_artist(scaler)
    starts = np.flatnonzero(task.start_probabilities).tolist()
    starts = starts if len(starts) < len(sheet.states) else []
    for state, at in sheet.states.items():
        fill = FILLS[marks[state][0]] if marks[state] else "white"
        circle = Circle((at.real, at.imag), sheet.radius, fc=fill, ec="black" if state in starts else GREY)
        scaler.follow(ax.add_patch(circle), linewidth=2.2 if state in starts else 1)
    for each, course in zip([*endings, *moves], sheet.courses, strict=True):
        path = Path(np.column_stack([course.real, course.imag]))
        arrow = FancyArrowPatch(path=path, arrowstyle="-|>", **style(each.action))
        scaler.follow(ax.add_patch(arrow), mutation_scale=9, linewidth=1)
    fills = [FILLS[each.flags[0]] if each.flags else GREY for each in endings]
    squares = ax.scatter(np.real(plan.ends), np.imag(plan.ends), c=fills, marker="s", edgecolors=GREY, lw=0.8)
    scaler.follow(squares, sizes=np.array([49]))
    for text, at, own in plan.notes:
        look: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": LABEL_TYPE} | own
        scaler.follow(ax.text(at.real, at.imag, as_text(text), **look), fontsize=look["fontsize"])
    flags = {flag for state in sheet.states for flag in marks[state]}
    flags |= {flag for each in endings for flag in each.flags}
    _add_key(ax, task, flags, plan.remark, room, start=bool(starts), end=bool(endings))


def _paid_by_state(moves: list[Arrow]) -> tuple[str, dict[int, float | str]]:
    """As on the chain, where a reward is written once under its state and not on each arrow."""
    for side, when in (("after", "entering"), ("state", "leaving")):
        pays = {getattr(each, side): each.reward for each in moves}
        if len(pays) > 3 and all(pays[getattr(each, side)] == each.reward for each in moves):
            return f"r is paid on {when} the state", pays
    return "", {}


def _marks(task: World, moves: list[Arrow]) -> list[list[str]]:
    """Each state's flags. One that comes only from an ending is shown at that ending."""
    marks: list[list[str]] = [[] for _ in task.state_labels]
    for flag in FILLS:
        entered = {each.after for each in moves if flag in each.flags}
        for state in np.flatnonzero(task.marked_states(flag)):
            if state in entered or getattr(task, f"{flag}_states") is not None:
                marks[state].append(flag)
    return marks


def _wrapped(name: object) -> str:
    return "\n".join(textwrap.wrap(str(name), 10, break_long_words=False))


def _note(sheet: Sheet, text: str, at: complex, *, below: bool) -> Note:
    half = Box.around(text).half
    sheet.boxes.append(Box(at - 1j * half.imag if below else at + half.real, half))
    return Note(text, at, {"va": "top", "fontsize": 9} if below else {"ha": "left"})


def _route(sheet: Sheet, moves: list[Arrow], texts: list[str]) -> list[Note]:
    """Arrows between the same two states fan out, with those of each direction on their own side."""
    pairs: dict[frozenset[int], list[Arrow]] = defaultdict(list)
    for each in moves:
        pairs[frozenset((each.state, each.after))].append(each)
    gap, notes = 0.4 if any(texts) else 0.36, []
    # Loops can go anywhere around their state, so they come last.
    order = sorted(range(len(moves)), key=lambda number: moves[number].state == moves[number].after)
    done = len(sheet.courses)
    for number in order:
        each, text = moves[number], texts[number]
        fan = pairs[frozenset((each.state, each.after))]
        side = (len(fan) - 1) / 2 - fan.index(each)
        if each.state == each.after:
            _, at = sheet.loop(each.state, side * min(1.05, 6 / len(fan)), text)
        else:
            _, at = sheet.move(each.state, each.after, side * gap * np.sign(each.after - each.state), text)
        if text:
            backing = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
            notes.append(Note(text, at, {"color": style(each.action)["color"], "bbox": backing}))
    sheet.courses[done:] = [sheet.courses[done + position] for position in np.argsort(order)]
    return notes


def _add_key(
    ax: Axes, task: World, flags: set[str], remark: str, room: float, *, start: bool, end: bool
) -> None:
    size = small_type(ax)
    handles: list[Any] = [
        Line2D([], [], label=as_label(as_text(name)), **style(number))
        for number, name in enumerate(task.action_labels)
    ]
    handles += [Patch(fc=fill, ec=GREY, label=flag) for flag, fill in FILLS.items() if flag in flags]
    if start:
        handles.append(
            Line2D([], [], ls="", marker="o", ms=size, mfc="white", mec="k", mew=size / 4, label="start")
        )
    if end:
        handles.append(Line2D([], [], ls="", marker="s", ms=0.7 * size, color=GREY, label="trial ends"))
    entry = size / 72 * np.mean([3.7 + 0.56 * len(handle.get_label()) for handle in handles])
    legend(
        ax,
        handles=handles,
        title=remark,
        ncols=max(int(room / entry), 1),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        handlelength=1.4,
        columnspacing=1.2,
        borderaxespad=0,
    )
