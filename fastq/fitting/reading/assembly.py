"""`read_choices`: a table's subjects, layout and order, put together."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastq.arrays import Array
from fastq.checks import plain
from fastq.fitting.choices import Choices
from fastq.fitting.reading.chronology import chronology
from fastq.fitting.reading.codings import Outcomes
from fastq.fitting.reading.files import as_sheet
from fastq.fitting.reading.layouts import LAYOUTS, Task, Told, layout_of
from fastq.fitting.reading.sheet import Sheet, meaning
from fastq.fitting.reading.subjects import coordinates, owners

TYPES: dict[str, Any] = {
    "reward": np.float64,
    "row": np.int64,
    "real_trial": np.int64,
    "table_trial": np.int64,
}
TYPES |= dict.fromkeys(("state", "action", "next_state", "trial"), np.int32)


def read_choices(
    data: str | os.PathLike[str] | pd.DataFrame | Choices,
    *,
    columns: Mapping[str, str] | None = None,
    actions: Sequence[Any] | None = None,
    states: Sequence[Any] | None = None,
    outcomes: Outcomes = None,
) -> Choices:
    """Read and check a table of choices once. docs/fitting.md lists the layouts.

    Parameters
    ----------
    data
        A path or a DataFrame.
    columns
        Other names for any of the table's columns, such as `{"Response": "choice"}`.
    actions
        All the task's choices, in the order that a model is to see them. By default, the table's, sorted.
    states
        The same for the states, in a table with a row for each step.
    outcomes
        All the outcomes that the task has, or a dict of what each pays, such as `{"win": 1, "loss": 0}`.

    Raises
    ------
    ValueError
        If the table has a slip, or could be read in two ways. The message names the row.
    """
    if isinstance(data, Choices):
        if any(each is not None for each in (columns, actions, states, outcomes)):
            raise ValueError("these choices have been read already; pass the table itself")
        return data
    told = Told(_labels("actions", actions), _labels("states", states), outcomes)
    sheet = as_sheet(data, columns or {})
    layout = layout_of(sheet)
    if not len(sheet):
        raise sheet.fault("has no rows")
    used = {*map(meaning, LAYOUTS[layout]), "subject", "trial", "step", "block", "natural", "unavailable", ""}
    others = [name for name in sheet.meanings if name not in used and not name.startswith("unnamed")]
    others = [name for name in others if others.count(name) == 1]

    owner, labels = owners(sheet, others)
    task = layout(sheet, owner, told)
    rows, times = chronology(sheet, owner, task)
    counts = np.bincount(owner[rows], minlength=len(labels))
    if not counts.all():
        raise sheet.slip(owner == counts.argmin(), "this subject never made a choice; take out its rows")

    return Choices(
        subjects=coordinates(sheet, owner, labels, others, task.answered),
        starts=np.concatenate([[0], np.cumsum(counts)]) * len(task.steps),
        steps=_steps(task, rows, times | {"row": sheet.positions[rows]}),
        states=task.states,
        actions=task.actions,
        available=np.ones((len(task.states), len(task.actions)), bool) & task.available,
        layout=task.layout,
        missed=len(sheet) - len(rows),
        listed_states=() if states is not None else _other_order(sheet, "state", task.states),
        listed_actions=() if actions is not None else _other_order(sheet, "action", task.actions),
    )


def _other_order(sheet: Sheet, name: str, labels: tuple[Any, ...]) -> tuple[Any, ...]:
    """That of a DataFrame's categories, if they are these labels in another order."""
    listed = tuple(sheet.declared(name)) if name in sheet else ()
    return listed if listed != labels and Counter(listed) == Counter(labels) else ()


def _labels(argument: str, given: Any) -> tuple[Any, ...] | None:
    if given is None:
        return None
    labels = tuple(map(plain, given)) if np.iterable(given) and not isinstance(given, str) else ()
    if not labels or len(set(map(str, labels))) < len(labels):
        raise ValueError(f"{argument}: must be a list of distinct labels, not {given!r:.60}")
    return labels


def _steps(task: Task, rows: Array, places: dict[str, Array]) -> dict[str, Array]:
    """Each field, with a row's steps one after the other."""
    later = places | {"begins_trial": np.False_, "afresh": np.False_}
    parts = [
        {name: values[rows] if np.ndim(values) else values for name, values in step.items()}
        | (later if number else places)
        for number, step in enumerate(task.steps)
    ]
    steps = {name: np.empty(len(rows) * len(parts), TYPES.get(name, bool)) for name in parts[0]}
    for number, part in enumerate(parts):
        for name, values in part.items():
            steps[name][number :: len(parts)] = values
    return steps
