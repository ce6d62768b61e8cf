"""Whose each row is, and what the table says of each subject."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.checks import spelling
from fastq.fitting.reading import cells
from fastq.fitting.reading.chronology import clock, combined, goes_on
from fastq.fitting.reading.codings import listed
from fastq.fitting.reading.layouts import NAME_THEM
from fastq.fitting.reading.sheet import Sheet

SPELLINGS = 3  # of a value, at most; a column with more is not worth reading cell by cell


def owners(sheet: Sheet, others: Collection[str]) -> tuple[Array, Array]:
    """Each row's subject, by position, and the subjects' labels. `others` are the columns of no layout."""
    name = "subject" if "subject" in sheet else "seed"
    if name not in sheet:
        raise sheet.fault(f"has no column subjID among {listed(sheet.headings)}", *NAME_THEM)
    found, exact = sheet.labels(name, sheet.every_row), sheet.labels(name, exact=True)
    if "trial" not in sheet and len(exact.categories) > len(found.categories):
        problem = "the subject's name differs from another only in case; spell them alike, or tell them apart"
        raise sheet.slip(np.asarray(exact) != np.asarray(found), problem)
    owner, labels = found.codes.astype(np.int64), found.categories.tolist()
    if name == "seed" and "trial" in sheet and (agent := _agents(sheet, owner, others)).max() > owner.max():
        return agent, np.arange(agent.max() + 1)
    are_numbers = all(isinstance(each, int) for each in labels)
    return owner, np.array(labels, int if are_numbers else str)


def _agents(sheet: Sheet, seed: Array, others: Collection[str]) -> Array:
    """In a sweep, an agent is a seed in a cell. A field that is given by trial does not tell cells apart."""
    trial, step = clock(sheet, sheet.every_row, by_step="step" in sheet)
    is_same_agent = (np.diff(seed) == 0) & goes_on(trial, step)
    if pd.Index(combined(seed, trial, step)).is_unique:
        return seed
    columns = (sheet.codes(name) for name in others if name != "rpe")
    agent = combined(seed, *(codes for codes in columns if not np.diff(codes)[is_same_agent].any()))
    if agent.max() < (~is_same_agent).sum() and pd.Index(combined(agent, trial, step)).is_unique:
        raise sheet.fault("has each seed several times, so each agent's rows must be together and in order")
    return agent


def coordinates(
    sheet: Sheet, owner: Array, labels: Array, others: Collection[str], answered: Array
) -> xr.Dataset:
    """`subject`, and each of the other columns that has one value for each subject."""
    coords: dict[str, Any] = {"subject": labels}
    is_ours = "seed" in sheet.headings  # where case tells parameters apart
    for name in others:
        distinct = sheet.codes(name).max() + 1
        if name == "seed" and "subject" not in sheet and distinct == len(labels):
            continue  # the seeds are the subjects
        if name not in ("group", "drug") and distinct > SPELLINGS * (len(labels) + 1):
            continue
        if (values := _by_subject(sheet, name, owner, answered)) is not None:
            heading = sheet.heading(name)
            coords[heading if is_ours else spelling(heading)] = ("subject", values)
    return xr.Dataset(coords=coords)


def _by_subject(sheet: Sheet, name: str, owner: Array, answered: Array) -> Array | None:
    """A column's one value for each subject, if it has that. It may be filled in on only one row of each."""
    found = sheet.labels(name)
    filled = np.flatnonzero(found.codes >= 0)
    firsts = filled[~pd.Index(owner[filled]).duplicated()]
    own = np.full(owner.max() + 1, -1)
    own[owner[firsts]] = found.codes[firsts]
    differs = (found.codes >= 0) & (found.codes != own[owner])

    if name == "drug" and (differs.any() or len(found.categories) == 1):
        if differs.any():
            sheet.read(name, cells.flag, False)  # it does not label subjects, so it must flag steps
        return None
    if name == "group" and differs.any():
        before = found.categories[own[owner[differs.argmax()]]]
        problem = f"{sheet.heading(name)} was {before!r:.40} for this subject before"
        raise sheet.slip(differs, f"{problem}; give each subject a name of its own, or rename the column")
    if name == "group" and filled.size and (own < 0).any():
        raise sheet.slip(own[owner] < 0, f"{sheet.heading(name)} is empty")
    if differs.any() or not filled.size:
        return None
    # A label on a stretch of a subject's trials, such as a treatment's, is not the subject's own.
    is_partial = (answered & (found.codes < 0) & (own[owner] >= 0)).any()
    if is_partial and name != "group" and (name == "phase" or len(filled) > len(firsts)):
        return None
    return _typed([*found.categories, None], own, is_number=name != "group")


def _typed(distinct: list[Any], codes: Array, is_number: bool) -> Array:
    """Whole numbers, switches or numbers if all of the values are, and otherwise text."""
    values = [distinct[code] for code in codes]
    if all(isinstance(each, int) for each in values):
        return np.array(values)
    if {str(each).casefold() for each in values} <= {"true", "false"}:
        return np.array([cells.flag(each) for each in values])
    if is_number and not {str(each).casefold() for each in distinct} & cells.YES_OR_NO.keys():
        try:
            return np.array([np.nan if each is None else cells.number(each) for each in values])
        except ValueError:
            pass
    return np.array(["" if each is None else str(each) for each in values])
