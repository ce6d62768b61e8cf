"""Which actions a task has and what its outcomes pay, with the checks that catch a wrong coding."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fastq.arrays import Array
from fastq.checks import plain
from fastq.fitting.reading import cells
from fastq.fitting.reading.errors import Argument, Words
from fastq.fitting.reading.sheet import Sheet, meaning

Outcomes: TypeAlias = Mapping[Any, float] | Sequence[float] | None
RARE = 0.05  # of an equal share, below which a label may well be a slip
ENOUGH = 20  # trials, for what never happens in them to mean something
NO_ANSWER = re.compile(
    r"[0.-]|miss.*|time.?out|(too.?)?(late|slow)|no.?(resp|answer|choice).*", re.IGNORECASE
)
SAY_ACTIONS = "; if the task has it, list the task's choices in ", Argument("actions")
SAY_PAY = "; for words, say what each pays, as in ", Argument("outcomes", {"win": 1, "loss": 0})
SAY_OUTCOMES = (
    "; if that is right, list them in ",
    Argument("outcomes"),
    ", and if not, say what each pays, as in ",
    Argument("outcomes", {1: 1, 2: 0}),
)


def listed(labels: Sequence[Any]) -> str:
    return ", ".join(map(str, labels[:12])) + (" and more" if len(labels) > 12 else "")


def in_order(labels: Sequence[Any], spelled: Callable[[str], str] = str) -> tuple[Any, ...]:
    """Numbers, and then words, within which numbers count as numbers: arm2 comes before arm10."""

    def key(label: Any) -> tuple[Any, ...]:
        if not isinstance(label, str):
            return False, label
        return True, re.sub("[0-9]+", lambda digits: digits[0].zfill(20), spelled(label)), label

    return tuple(sorted(labels, key=key))


def positions(sheet: Sheet, name: str, found: pd.Categorical, known: Sequence[Any]) -> Array:
    """Each row's place among the known labels, or -1 for a blank."""
    exact = {str(cells.label(each)): place for place, each in enumerate(known)}
    places = {text.casefold(): place for text, place in exact.items()} | exact
    blank, unlisted = -1, -2
    codes = [places.get(str(each), places.get(str(each).casefold(), unlisted)) for each in found.categories]
    own = np.array([*codes, blank])[found.codes]
    if (is_unlisted := own == unlisted).any():
        cell = f"{sheet.heading(name)} {found[is_unlisted.argmax()]!r:.40}"
        raise sheet.slip(is_unlisted, f"{cell} is not among the task's: {listed(known)}")
    return own


def choices_in(sheet: Sheet, name: str, actions: Sequence[Any] | None = None) -> pd.Categorical:
    """Blank for a missed trial. PsychoPy writes None; among numbers, a dot or a dash can only mean that."""
    found = sheet.labels(name)
    is_counted = any(isinstance(each, int) for each in found.categories)
    marks = {"None", ".", "-"} if is_counted else {"None"}
    return found.remove_categories(list(marks.intersection(found.categories).difference(actions or ())))


def arms(sheet: Sheet, found: pd.Categorical, reward: Array, owner: Array) -> tuple[Any, ...]:
    """A bandit's actions, of which the table is the only evidence."""
    labels, heading = list(found.categories), sheet.heading("choice")

    def doubt(code: int, problem: str) -> ValueError:
        return sheet.slip(found.codes == code, f"{heading} {labels[code]!r:.40} {problem}", *SAY_ACTIONS)

    if len(labels) < 2:
        only = listed(labels) or "empty"
        raise sheet.fault(f"{heading} is only ever {only}; list the task's choices in ", Argument("actions"))
    if rare := _rare(found.codes, owner):
        raise doubt(rare[0], "is too rare to be taken for one of the task's")
    if len(labels) > 2 and len(found) > ENOUGH:
        for code, label in enumerate(labels):
            is_own = found.codes == code
            if _may_be_no_answer(label, reward[is_own], reward[~is_own & (found.codes >= 0)]):
                raise doubt(code, "may mark a missed trial, whose choice should be empty")
    _check_one_coding(sheet, heading, found.codes, labels, owner, SAY_ACTIONS)

    if not (numbers := {each for each in labels if isinstance(each, int)}):
        return in_order(labels, str.casefold)
    first = 0 if 0 in numbers else 1
    for code, label in enumerate(labels):
        if label not in ((-1, 1) if numbers == {-1, 1} else range(first, first + len(numbers))):
            raise doubt(code, f"does not fit a count from 0 or 1, among {listed(in_order(labels))}")
    return in_order(labels)


def _may_be_no_answer(label: Any, paid: Array, others_paid: Array) -> bool:
    """Such a choice always has one outcome: one that never gains, and that no real arm would keep to."""
    if (paid != paid[0]).any():
        return False
    stands_out = paid[0] not in others_paid or len(paid) >= 2 * ENOUGH
    return bool(NO_ANSWER.fullmatch(str(label)) or (paid[0] <= 0 and stands_out))


def names(sheet: Sheet, kind: str, columns: Sequence[str], more: Sequence[Any] = ()) -> tuple[Any, ...]:
    """The states or the actions in a table of steps, where case counts."""
    declared = {*more, *(name for column in columns for name in sheet.declared(column))}
    found = {column: sheet.labels(column, exact=True) for column in columns}
    everyone = in_order([*declared.union(*(each.categories for each in found.values()))])
    words = Counter(meaning(name) for name in everyone if meaning(name).isalpha())
    for column, labels in found.items():
        for name, count in labels.value_counts().sort_values().items():
            is_stray = kind == "actions" and count == 1 and len(labels) >= 200 and len(everyone) > 2
            if name not in declared and (is_stray or words[meaning(name)] > 1):
                problem = f"{sheet.heading(column)} {name!r:.40} looks like a slip, among {listed(everyone)}"
                advice = "; if it is none, list them in ", Argument(kind)
                raise sheet.slip(np.asarray(labels == name), problem, *advice)
    return everyone


def decks(found: pd.Categorical) -> tuple[Any, ...]:
    """Whichever of the usual names for four decks covers the most rows."""
    counts = {str(label).upper(): count for label, count in found.value_counts().items()}
    usual: list[tuple[Any, ...]] = [(1, 2, 3, 4), (0, 1, 2, 3), tuple("ABCD")]
    best = max(usual, key=lambda names: sum(counts.get(str(name), 0) for name in names))
    is_other = len(counts) == 4 and not counts.keys() & map(str, best)
    return in_order(list(found.categories)) if is_other else best


def as_told(sheet: Sheet, answered: Array, outcomes: Mapping[Any, float] | Sequence[float]) -> Array:
    pays = outcomes if isinstance(outcomes, Mapping) else {each: each for each in np.ravel(outcomes).tolist()}
    if not all(isinstance(each, Real) and math.isfinite(each) for each in pays.values()):
        raise ValueError(
            f"outcomes: must be a list of numbers, or a dict of what each pays, not {outcomes!r:.60}"
        )
    paid = {_outcome(plain(code)): float(reward) for code, reward in pays.items()}
    reward = sheet.read("outcome", lambda cell: paid.get(_outcome(cell), np.nan), np.nan, answered)
    if (unlisted := answered & np.isnan(reward)).any():
        raise sheet.slip(
            unlisted, f"{sheet.heading('outcome')} is not among the task's: {listed(list(pays))}"
        )
    return reward


def rewards(sheet: Sheet, answered: Array, owner: Array, outcomes: Outcomes) -> Array:
    """What the column of outcomes pays: as given, unless `outcomes` translates it."""
    if outcomes is not None:
        return as_told(sheet, answered, outcomes)
    sheet.check_filled("outcome", answered, "; to leave out the trial, empty its choice too")
    reward = sheet.numbers("outcome", answered, SAY_PAY)
    _check_coding(sheet, np.where(answered, reward, np.nan), owner)
    return reward


def _outcome(cell: Any) -> Any:
    try:
        return cells.number(cell)
    except ValueError:
        return str(cell).casefold()


def _check_coding(sheet: Sheet, reward: Array, owner: Array) -> None:
    """Outcomes with only a few values may be codes, and may hide a slip."""
    codes, found = pd.factorize(reward)
    if not 1 < len(found) <= 4:
        return
    heading, values = sheet.heading("outcome"), [cells.label(each) for each in found.tolist()]
    if {*values} == {1, 2}:
        problem = f"{heading} is always 1 or 2, which may be codes for a win and a loss"
        raise sheet.slip(reward == 2, problem, *SAY_OUTCOMES)
    rare = _rare(codes, owner)
    if rare and len(values) - len(rare) == 2:
        usual = listed([each for code, each in enumerate(values) if code not in rare])
        problem = f"{heading} is {values[rare[0]]}, and nearly everywhere else one of {usual}"
        raise sheet.slip(codes == rare[0], problem, *SAY_OUTCOMES)
    _check_one_coding(sheet, heading, codes, values, owner, SAY_OUTCOMES)


def _check_one_coding(
    sheet: Sheet, heading: str, codes: Array, labels: list[Any], owner: Array, advice: Sequence[Words]
) -> None:
    """Files that were coded in two ways, and then joined, leave each subject with only two of the labels."""
    counts = _counts(codes, owner)
    kinds = (counts > 0).sum(axis=1)
    if kinds.max() == 2 < len(labels) and counts[kinds == 2].sum(axis=1).min() >= ENOUGH:
        is_usual = counts[kinds.argmax()] > 0
        odd, usual = (codes >= 0) & ~is_usual[codes], in_order([*compress(labels, is_usual)])
        own = labels[codes[odd.argmax()]]
        problem = f"{heading} is {own} for this subject, and only {listed(usual)} for others"
        raise sheet.slip(odd, problem, *advice)


def _counts(codes: Array, owner: Array) -> Array:
    """[subject, code], without the blanks."""
    width = int(codes.max()) + 1
    pairs = owner[codes >= 0] * width + codes[codes >= 0]
    return np.bincount(pairs, minlength=(owner.max() + 1) * width).reshape(-1, width)


def _rare(codes: Array, owner: Array) -> list[int]:
    """Of three codes or more, those that few rows have and most subjects never do."""
    counts = _counts(codes, owner)
    totals, subjects = counts.sum(axis=0), (counts > 0).mean(axis=0)
    is_rare = (totals < RARE * totals.mean()) & ((subjects < 0.5) | (totals <= 2))
    is_rare |= (totals == 1) & (np.sort(totals)[1] >= 10)
    return np.flatnonzero(is_rare).tolist() if len(totals) > 2 else []
