"""The order in which a table's rows happened."""

import numpy as np
import pandas as pd

from fastq.arrays import Array
from fastq.fitting.reading import cells
from fastq.fitting.reading.layouts import Task
from fastq.fitting.reading.sheet import Sheet


def chronology(sheet: Sheet, owner: Array, task: Task) -> tuple[Array, dict[str, Array]]:
    """The answered rows in order, and for each of those the fields of `Choices.steps` that tell the time."""
    answered, by_step = task.answered, task.layout == "steps"
    block = combined(owner, sheet.labels("block", answered).codes) if "block" in sheet else owner
    trial, step = clock(sheet, answered, by_step=by_step)
    if by_step and not answered.all():  # a trial that lacks a step is missed as a whole
        each_trial = combined(block, trial)
        answered = ~np.isin(each_trial, each_trial[~answered])
    rows = _in_order(sheet, np.flatnonzero(answered), owner, block, trial, step, task)

    begins_block = _changes(block[rows])
    begins_trial = begins_block | _changes(trial[rows])
    if by_step and "step" in sheet:
        _check_no_step_is_skipped(sheet, rows, step[rows], begins_trial)
    afresh = begins_block if task.restarts else _changes(owner[rows])
    trials_so_far = np.cumsum(begins_trial)
    if "trial" in sheet and (task.restarts or "block" not in sheet):
        real = _from_zero(trial, block)[rows]
    else:
        real = pd.Series(trial).groupby(block if task.restarts else owner).cumcount().to_numpy()[rows]
    return rows, {
        "afresh": afresh,
        "begins_trial": begins_trial,
        "trial": trials_so_far - np.maximum.accumulate(np.where(afresh, trials_so_far, 0)),
        "real_trial": real,
        "table_trial": trial[rows] if "trial" in sheet else real,
    }


def _in_order(
    sheet: Sheet, rows: Array, owner: Array, block: Array, trial: Array, step: Array, task: Task
) -> Array:
    """Each subject's rows as the table has them, unless their numbers say otherwise."""
    rows = rows[np.argsort(owner[rows], kind="stable")]
    is_next_block = (np.diff(owner[rows]) > 0) | (np.diff(block[rows]) > 0)
    is_later = is_next_block | ((np.diff(block[rows]) == 0) & goes_on(trial[rows], step[rows]))
    if is_later.all():
        return rows
    _check_no_repeats(sheet, rows, combined(block[rows], trial[rows], step[rows]))
    _check_can_be_sorted(sheet, rows, ~is_later, block, trial, task)
    return rows[np.lexsort((step[rows], trial[rows], block[rows], owner[rows]))]


def _from_zero(trial: Array, block: Array) -> Array:
    """Where all blocks count from the same number, one that starts later has lost its first trials."""
    by_block = pd.Series(trial).groupby(block)
    firsts = by_block.transform("min").to_numpy()
    return trial - np.where(firsts <= by_block.max().min(), np.nanmin(trial), firsts)


def clock(sheet: Sheet, needed: Array, *, by_step: bool) -> tuple[Array, Array]:
    """Each row's trial and step. Where the table does not number them, they follow its order."""
    in_order = np.arange(len(sheet), dtype=float)
    trial = sheet.read("trial", cells.count, np.nan, needed) if "trial" in sheet else in_order
    if not by_step:
        return trial, np.zeros(len(sheet))
    return trial, sheet.numbers("step", needed) if "step" in sheet else in_order


def goes_on(trial: Array, step: Array) -> Array:
    """For each row but the first, whether it is later than the one before."""
    return (np.diff(trial) > 0) | ((np.diff(trial) == 0) & (np.diff(step) > 0))


def combined(*columns: Array) -> Array:
    """A number for each combination of values, in order of appearance."""
    found = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        found = pd.factorize(found * len(distinct) + codes)[0]
    return found


def _changes(values: Array) -> Array:
    return np.diff(values, prepend=np.nan) != 0


def _check_no_repeats(sheet: Sheet, rows: Array, moment: Array) -> None:
    if (again := np.flatnonzero(pd.Index(moment).duplicated())).size:
        first = rows[np.argmax(moment == moment[again[0]])]
        problem = f"repeats the trial of row {sheet.rows[first]}"
        if len(again) > 2:
            problem += "; if the count starts again in each block, name the blocks' column block"
        raise sheet.slip(rows[again[0]], problem)


def _check_no_step_is_skipped(sheet: Sheet, rows: Array, step: Array, begins_trial: Array) -> None:
    """Steps that mostly go up by 1 are a count, and not times."""
    rises, later = np.diff(step)[~begins_trial[1:]], np.flatnonzero(~begins_trial)
    if (rises > 1).any() and (rises == 1).mean() >= 0.5:
        after = later[np.argmax(rises > 1)]
        problem = f"has step {step[after]:g} after step {step[after - 1]:g}"
        raise sheet.slip(rows[after], f"{problem}; put back the steps between, or leave out the whole trial")


def _check_can_be_sorted(
    sheet: Sheet, rows: Array, is_back: Array, block: Array, trial: Array, task: Task
) -> None:
    """Rows may be in any order if their trials are numbered without a gap, which a slip would leave."""
    before, after = rows[:-1][is_back], rows[1:][is_back]
    if "trial" not in sheet:
        raise sheet.slip(
            after[0], "this block came before; give each block its own label, or rename the column"
        )
    spans = pd.Series(trial).groupby(block).agg(["min", "max", "nunique"])
    has_gap = (spans["max"] - spans["min"] >= spans["nunique"]).to_numpy()
    needs_blocks_order = "block" in sheet and not task.restarts
    if (is_slip := has_gap[block[after]] | needs_blocks_order).any():
        row, previous = after[is_slip][0], before[is_slip][0]
        problem = f"is out of order after row {sheet.rows[previous]}, which has trial {trial[previous]:g}"
        raise sheet.slip(row, problem, ", or its block came before" if "block" in sheet else "")
