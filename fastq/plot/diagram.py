"""A drawing of a world."""

import textwrap
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch, Patch
from matplotlib.path import Path

from fastq.arrays import Array
from fastq.config import Config
from fastq.plot.common import GREY, as_label, as_text, axes_or_new, style
from fastq.plot.legends import legend
from fastq.plot.routing import Box, Sheet, tree
from fastq.storage.origin import Origin
from fastq.worlds.world import World

MOST_STATES, MOST_ENDINGS, MOST_LABELLED, MOST_ROUTED = 40, 200, 60, 200
FILLS = {"drug": "#F3B98B", "natural": "#9ADBC7"}
LEAST_WIDTH, LEGEND_HEIGHT = 5.5, 0.55


class Arrow(NamedTuple):
    state: int
    action: int
    after: int
    reward: float
    flags: tuple[str, ...]
    terminal: bool
    probability: float


class Note(NamedTuple):
    text: str
    at: complex
    look: dict[str, Any]


def world(source: xr.Dataset | Config | World, ax: Axes | None = None) -> Axes:
    """A circle for each state and an arrow for each outcome, with its probability and reward.

    An arrow that ends the trial leads to a square. A probability of 1 is left out.
    """
    if isinstance(source, xr.Dataset):
        source = Origin.of(source).setting("worlds", lambda config: config.task)
    task = source.task if isinstance(source, Config) else source
    if not isinstance(task, World):
        raise TypeError(f"needs a World, a Config or a whole result, not a {type(task).__name__}")
    if task.shape[0] > MOST_STATES:
        raise ValueError(f"a drawing has room for {MOST_STATES} states, and this world has {task.shape[0]}")
    arrows = _arrows(task)
    moves, endings = ([each for each in arrows if each.terminal == kind] for kind in (False, True))
    if len(endings) > MOST_ENDINGS:
        raise ValueError(f"a drawing has room for {MOST_ENDINGS} terminal transitions, not {len(endings)}")
    in_a_row = all(abs(each.after - each.state) <= 1 for each in moves)
    when, pays = _paid_by_state(moves) if in_a_row and not endings else ("", {})
    marks = _marks(task, moves)
    texts = [_describe(task, each, by_state=bool(when)) for each in moves]
    too_many = sum(map(bool, texts)) > MOST_LABELLED
    texts = [""] * len(moves) if too_many else texts

    names = {state: _wrapped(task.state_labels[state]) for state in sorted({each.state for each in arrows})}
    radius = max(0.25, *(abs(Box.around(name).half) * 1.1 for name in names.values()))
    widest = max((Box.around(text).half.real for text in texts if text), default=0)
    starts = np.flatnonzero(task.start_probabilities).tolist()
    places, ends = tree(
        [*([] if in_a_row else starts), *names],
        list(dict.fromkeys((each.state, each.after) for each in moves)),
        [each.state for each in endings],
        column=2 * radius + (2 * widest + 1.1 if widest else 0.45),
    )
    sheet = Sheet(places, radius, careful=len(moves) <= MOST_ROUTED)
    notes = [
        Note(name, places[state], {"fontsize": 11 if len(name) < 4 else 9}) for state, name in names.items()
    ]
    for state in names if when else ():
        if text := "\n".join([*marks[state], *([_pay(pays[state])] if pays.get(state) else [])]):
            notes.append(_note(sheet, text, places[state] - (radius + 0.08) * 1j, below=True))
    for each, end in zip(endings, ends, strict=True):
        sheet.ending(each.state, end - 0.05)
        notes.append(_note(sheet, _describe(task, each), end + 0.1, below=False))
    notes += _route(sheet, moves, texts)

    ax, scale = _fitted(ax, sheet)
    starts = starts if len(starts) < len(names) else []
    for state, at in places.items():
        fill = FILLS[marks[state][0]] if marks[state] else "white"
        edge = {"ec": "black", "lw": 2.2} if state in starts else {"ec": GREY, "lw": 1}
        ax.add_patch(Circle((at.real, at.imag), radius, fc=fill, **edge))
    for each, course in zip([*endings, *moves], sheet.courses, strict=True):
        path = Path(np.column_stack([course.real, course.imag]))
        ax.add_patch(_arrow(path, each.action, scale))
    fills = [FILLS[each.flags[0]] if each.flags else GREY for each in endings]
    ax.scatter(np.real(ends), np.imag(ends), (7 * scale) ** 2, fills, marker="s", edgecolors=GREY, lw=0.8)
    for text, at, look in notes:
        look = {"ha": "center", "va": "center"} | look | {"fontsize": look.get("fontsize", 8) * scale}
        ax.text(at.real, at.imag, as_text(text), **look)
    flags = {flag for state in names for flag in marks[state]} | {f for each in endings for f in each.flags}
    remark = "Too many arrows to label" if too_many else when if any(pays.values()) else ""
    remark = remark if sheet.careful else "Too many arrows to label or to keep apart"
    _add_key(ax, task, flags, remark, start=bool(starts), end=bool(endings))
    return ax


def _arrows(task: World) -> list[Arrow]:
    """The outcomes that an agent can meet. Those that differ in nothing are one."""
    edges = task.edges.select(task.available.ravel()[task.edges.pair] & (task.edges.probability > 0))
    states, actions = np.divmod(edges.pair, task.shape[1])
    final = np.setdiff1d(edges.next_state[edges.terminal], edges.next_state[~edges.terminal])
    final = final[task.start_probabilities[final] == 0]
    marked = {flag: task.marked_states(flag) for flag in FILLS}
    chances: dict[tuple[Any, ...], float] = defaultdict(float)
    for edge in np.flatnonzero(~np.isin(states, final)):
        after = int(edges.next_state[edge])
        flags = tuple(f for f in FILLS if getattr(edges, f)[edge] or (after in final and marked[f][after]))
        outcome = after, float(edges.reward[edge]), flags, bool(edges.terminal[edge])
        chances[int(states[edge]), int(actions[edge]), *outcome] += float(edges.probability[edge])
    return [Arrow._make((*outcome, chance)) for outcome, chance in chances.items()]


def _paid_by_state(moves: list[Arrow]) -> tuple[str, dict[int, float]]:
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


def _describe(task: World, arrow: Arrow, *, by_state: bool = False) -> str:
    # Enough digits that a near certainty is not rounded to 1.
    digits = 3 if arrow.probability < 0.999 else 9
    facts = [f"p = {arrow.probability:.{digits}g}"] if arrow.probability < 1 - 1e-9 else []
    if by_state:
        return "".join(facts)
    facts += [_pay(arrow.reward)] if arrow.reward or arrow.terminal else []
    action = str(task.action_labels[arrow.action]) if task.shape[1] > 1 else ""
    if not arrow.terminal:
        return "\n".join(filter(None, [action, ", ".join([*facts, *arrow.flags])]))
    entered = [f"to {task.state_labels[arrow.after]}"] if arrow.after != arrow.state else []
    return ": ".join(filter(None, [action, ", ".join([*facts, *arrow.flags, *entered])]))


def _pay(reward: float) -> str:
    return f"r = {'−' * (reward < 0)}{abs(reward):g}"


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


def _fitted(ax: Axes | None, sheet: Sheet) -> tuple[Axes, float]:
    """Axes that hold the sheet, and how far its text must shrink to fit those that were given."""
    boxes = [*sheet.boxes, *(Box(at, sheet.radius * (1 + 1j)) for at in sheet.states.values())]
    points: Array = np.concatenate([*sheet.courses, *([at - half, at + half] for at, half in boxes)])
    x, y = ((part.min() - 0.1, part.max() + 0.1) for part in (points.real, points.imag))
    size, scale = np.array([x[1] - x[0], y[1] - y[0]]), 1.0
    if ax is not None:
        grows = 1.25 if ax.figure.figure.get_layout_engine() else 1  # into the room that ticks would take
        scale = min(1.15, *(grows * np.array(ax.bbox.size) / ax.figure.dpi / size))
    ax = axes_or_new(ax, (max(size[0] + 0.1, LEAST_WIDTH), size[1] + LEGEND_HEIGHT))
    ax.set(xlim=x, ylim=y, aspect="equal")
    ax.set_axis_off()
    return ax, scale


def _arrow(path: Path, action: int, scale: float) -> FancyArrowPatch:
    return FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=9 * scale, **style(action))


def _add_key(ax: Axes, task: World, flags: set[str], remark: str, *, start: bool, end: bool) -> None:
    handles: list[Any] = [
        Line2D([], [], label=as_label(as_text(name)), **style(number))
        for number, name in enumerate(task.action_labels)
    ]
    handles += [Patch(fc=fill, ec=GREY, label=flag) for flag, fill in FILLS.items() if flag in flags]
    if start:
        handles.append(Line2D([], [], ls="", marker="o", ms=9, mfc="white", mec="k", mew=2, label="start"))
    if end:
        handles.append(Line2D([], [], ls="", marker="s", color=GREY, label="trial ends"))
    width = max(np.ptp(ax.get_xlim()), LEAST_WIDTH)
    entry = np.mean([0.43 + 0.065 * len(handle.get_label()) for handle in handles])
    legend(
        ax,
        handles=handles,
        title=remark,
        ncols=max(int(width / entry), 1),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        handlelength=1.4,
        columnspacing=1.2,
        borderaxespad=0,
    )
