"""The layouts of the field's tables. Each turns a row into the steps that it stands for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.fitting.reading import cells, codings
from fastq.fitting.reading.codings import Outcomes, choices_in, positions
from fastq.fitting.reading.errors import Argument
from fastq.fitting.reading.sheet import Sheet, meaning
from fastq.storage.trials import BETWEEN_ACTIONS
from fastq.worlds.transitions import MAX_ACTIONS, MAX_STATES

NAME_THEM = "; to use other names, pass ", Argument("columns", {"Response": "choice"})
TWO_STEP = ("first", "left", "right"), (0, 1)  # the states and actions of `worlds.two_step`


@dataclass(frozen=True)
class Told:
    """What the user has said of the task, where the table cannot."""

    actions: Sequence[Any] | None
    states: Sequence[Any] | None
    outcomes: Outcomes


@dataclass(frozen=True)
class Task:
    layout: str
    states: tuple[Any, ...]
    actions: tuple[Any, ...]
    answered: Array  # by row
    steps: list[dict[str, Any]]  # for each step of a row, its fields by row
    available: Array | bool = True

    @property
    def restarts(self) -> bool:
        """Whether each block is a new task. The blocks of the Iowa and two-step tasks only divide one."""
        return self.layout in ("bandit", "steps")


def bandit(sheet: Sheet, owner: Array, told: Told) -> Task:
    if "state" in sheet and len(sheet.labels("state").categories) > 1:
        raise sheet.fault(
            f"a bandit has one state, and the column {sheet.heading('state')} has several; for values "
            "by state, add the columns next_state and terminal, and otherwise rename it"
        )
    found = choices_in(sheet, "choice", told.actions)
    _check_size(sheet, "choices", len(found.categories), MAX_ACTIONS)
    answered = found.codes >= 0
    reward = codings.rewards(sheet, answered, owner, told.outcomes)
    actions = tuple(told.actions or codings.arms(sheet, found, reward, owner))
    step = _last_step(sheet, 0, positions(sheet, "choice", found, actions), reward, reward > 0)
    return Task("bandit", ("choice",), actions, answered, [step])


def iowa(sheet: Sheet, owner: Array, told: Told) -> Task:
    if told.outcomes is not None:
        raise sheet.fault(Argument("outcomes"), " does not apply to gains and losses")
    found = choices_in(sheet, "choice")
    answered, actions = found.codes >= 0, tuple(told.actions or codings.decks(found))
    gain, loss = sheet.numbers("gain", answered), sheet.numbers("loss", answered)
    if (negative := answered & (gain < 0)).any():
        raise sheet.slip(
            negative, f"{sheet.heading('gain')} is negative; it must be the gain before any loss"
        )
    step = _last_step(sheet, 0, positions(sheet, "choice", found, actions), (gain - abs(loss)) / 100, False)
    return Task("iowa", ("table",), actions, answered, [step])


def two_step(sheet: Sheet, owner: Array, told: Told) -> Task:
    """hBayesDM's, where the second choice is 1 or 2 on the left, and 3 or 4 on the right."""
    first = _among(sheet, "level1_choice", (1, 2))
    second = _among(sheet, "level2_choice", (1, 2, 3, 4))
    answered = (first >= 0) & (second >= 0)
    if answered.sum() > codings.ENOUGH and second.max() < 2:
        raise sheet.fault(
            f"{sheet.heading('level2_choice')} is never 3 or 4, so it does not show the second state; "
            "add 2 to it in the state that commonly follows choice 2"
        )
    reward = codings.rewards(sheet, answered, owner, told.outcomes)
    return _two_steps(sheet, told, answered, first, second // 2, second % 2, reward)


def cbm_two_step(sheet: Sheet, owner: Array, told: Told) -> Task:
    """cbm's, where 0 in any column marks a missed trial, and the outcome is 1 for a reward and 2 for none."""
    codes = {"choice1": (0, 1, 2), "state2": (0, 2, 3), "choice2": (0, 1, 2)}
    codes |= {"outcome": (0, 1, 2)} if told.outcomes is None else {}
    found = {name: _among(sheet, name, known) - 1 for name, known in codes.items()}
    for name, values in found.items():
        doubtful = (values == -1) & (found["state2"] >= 0)
        if doubtful.any() and values.max() < 1 and len(sheet) > codings.ENOUGH:
            remedy = ("pass ", Argument("outcomes", [0, 1])) if name == "outcome" else ("add 1 to it",)
            problem = f"{sheet.heading(name)} is 0, which marks a missed trial, but is never 2"
            raise sheet.slip(doubtful, f"{problem}; if it counts from 0, ", *remedy)
    answered = np.min(list(found.values()), axis=0) >= 0
    if told.outcomes is None:
        reward = np.where(found["outcome"] == 0, 1.0, 0.0)
    else:
        reward = codings.as_told(sheet, answered, told.outcomes)
    return _two_steps(sheet, told, answered, found["choice1"], found["state2"], found["choice2"], reward)


def steps(sheet: Sheet, owner: Array, told: Told) -> Task:
    """The table of `fastq.trials`, with a row for each step."""
    action = sheet.labels("action", exact=True)
    answered = action.codes >= 0
    state, next_state = (sheet.labels(name, answered, exact=True) for name in ("state", "next_state"))
    lacking, lists = _unavailable(sheet)
    states = tuple(told.states or codings.names(sheet, "states", ["state", "next_state"]))
    actions = tuple(told.actions or codings.names(sheet, "actions", ["action"], [*chain(*lists)]))
    _check_size(sheet, "states", len(states), MAX_STATES)
    _check_size(sheet, "actions", len(actions), MAX_ACTIONS)

    if told.outcomes is None:
        reward = sheet.numbers("reward", answered)
    else:
        reward = codings.as_told(sheet, answered, told.outcomes)
    step = {
        "state": positions(sheet, "state", state, states),
        "action": positions(sheet, "action", action, actions),
        "next_state": positions(sheet, "next_state", next_state, states),
        "reward": reward,
        "terminal": sheet.read("terminal", cells.flag, False, answered),
    }
    available = np.ones((len(states), len(actions)), bool)
    for code, names in enumerate(lists):
        there = np.unique(step["state"][answered & (lacking == code)])
        available[there] &= [each not in names for each in actions]
    if (taken := answered & ~available[step["state"], step["action"]]).any():
        raise sheet.slip(
            taken,
            "the action is elsewhere unavailable in this state, and a replay offers the same actions "
            "throughout; keep the trials of one phase and world, and correct their column unavailable",
        )
    return Task("steps", states, actions, answered, [step | _flags(sheet, False)], available)


Layout = Callable[[Sheet, Array, Told], Task]
LAYOUTS: dict[Layout, tuple[str, ...]] = {  # the first that fits is taken
    steps: ("trial", "state", "action", "reward", "next_state", "terminal"),
    two_step: ("level1_choice", "level2_choice", "reward"),
    cbm_two_step: ("choice1", "state2", "choice2", "outcome"),
    iowa: ("choice", "gain", "loss"),
    bandit: ("choice", "outcome"),
}
COLUMNS = {*map(meaning, chain(*LAYOUTS.values())), "subject", "seed", "block", "step"}


def layout_of(sheet: Sheet) -> Layout:
    lacking = {layout: [name for name in names if name not in sheet] for layout, names in LAYOUTS.items()}
    fitting = [layout for layout in LAYOUTS if not lacking[layout]]
    if fitting and not ("next_state" in sheet and lacking[steps]):
        return fitting[0]
    nearest = min(reversed(LAYOUTS), key=lambda each: len(lacking[each]) / len(LAYOUTS[each]))
    nearest = steps if "next_state" in sheet else nearest
    raise sheet.fault(
        f"has no column {' or '.join(lacking[nearest])}; the nearest layout needs "
        f"{', '.join(LAYOUTS[nearest])}, and the table has {codings.listed(sheet.headings)}",
        *NAME_THEM,
    )


def _among(sheet: Sheet, name: str, known: Sequence[int]) -> Array:
    return positions(sheet, name, choices_in(sheet, name), known)


def _last_step(sheet: Sheet, state: Any, action: Array, reward: Array, is_win: Any) -> dict[str, Any]:
    step = {"state": state, "action": action, "next_state": state, "reward": reward, "terminal": True}
    return step | _flags(sheet, is_win)


def _two_steps(
    sheet: Sheet, told: Told, answered: Array, first: Array, side: Array, second: Array, reward: Array
) -> Task:
    if told.actions:
        raise sheet.fault(
            Argument("actions"), " does not apply to the two-step task, whose choices are fixed"
        )
    opening = {"state": 0, "action": first, "next_state": 1 + side, "reward": 0.0}
    opening |= dict.fromkeys(("terminal", "drug", "natural"), False)
    closing = _last_step(sheet, 1 + side, second, reward, reward > 0)
    return Task("two_step", *TWO_STEP, answered, [opening, closing])


def _flags(sheet: Sheet, is_win: Any) -> dict[str, Any]:
    """As in fastq's own tasks, a win is natural unless it is a drug. `drug` may instead label subjects."""
    is_flags = "drug" in sheet and all(cell is None or cells.is_flag(cell) for cell in sheet.coded("drug")[1])
    drug = sheet.read("drug", cells.flag, False) if is_flags else np.False_
    natural = sheet.read("natural", cells.flag, False) if "natural" in sheet else is_win & ~drug
    return {"drug": drug, "natural": natural}


def _unavailable(sheet: Sheet) -> tuple[Array, list[list[Any]]]:
    """Each row's position among some lists of actions."""
    if "unavailable" not in sheet:
        return np.full(len(sheet), -1), []
    found = sheet.labels("unavailable", exact=True)
    lists = [list(map(cells.label, str(each).split(BETWEEN_ACTIONS))) for each in found.categories]
    return found.codes, lists


def _check_size(sheet: Sheet, what: str, count: int, limit: int) -> None:
    if count > limit:
        raise sheet.fault(f"has {count:,} different {what}, and the limit is {limit:,}")
