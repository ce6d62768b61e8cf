"""`Sheet`: a table whose columns are found by name, and whose errors name a row."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastq.arrays import Array
from fastq.checks import plain, unknown
from fastq.fitting.reading import cells
from fastq.fitting.reading.errors import TableError, Words

OTHER_NAMES = {
    "subject": ("subjid", "subj", "subjectid", "participant", "participantid", "ppt"),
    "trial": ("trialnumber", "trialnum", "trialno"),
    "choice": ("action", "deck"),
    "outcome": ("reward",),
}
MEANINGS = {other: name for name, others in OTHER_NAMES.items() for other in others}


def meaning(heading: object) -> str:
    """What a heading stands for, whatever its case and punctuation: Subj_ID is the subject."""
    return MEANINGS.get(_letters(heading), _letters(heading))


def _letters(heading: object) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(heading)).casefold())


def renamed(headings: Iterable[Any], columns: Mapping[str, str]) -> list[str]:
    """A column whose meaning the user has given to another loses it."""
    new, given = {_letters(old): name for old, name in columns.items()}, set(map(meaning, columns.values()))
    return [
        new.get(_letters(each), f"other {each}" if meaning(each) in given else str(each)) for each in headings
    ]


def check_columns(headings: Iterable[Any], columns: Mapping[str, str]) -> None:
    known = list(map(str, headings))
    for name in columns:
        if _letters(name) not in map(_letters, known):
            raise unknown("column", name, known)


class Sheet:
    """A column is held as each row's code and the distinct cells, so that each of those is read once.

    The table's index is what its user calls each row, and `positions` counts the rows from 0.
    """

    def __init__(self, table: pd.DataFrame, source: str, positions: Array) -> None:
        self.source, self.rows, self.positions = source, table.index, positions
        self.headings = [str(heading).strip() for heading in table.columns]
        self.columns = [table.iloc[:, place] for place in range(table.shape[1])]
        self.meanings = list(map(meaning, self.headings))
        self.every_row = np.ones(len(table), bool)
        self._coded: dict[int, tuple[Array, list[Any]]] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return meaning(name) in self.meanings

    def heading(self, name: str) -> str:
        return self.headings[self.meanings.index(meaning(name))]

    def column(self, name: str) -> pd.Series:
        return self.columns[self.meanings.index(meaning(name))]

    def codes(self, name: str) -> Array:
        """A number for each distinct cell, as it stands."""
        return _factorized(self.column(name))[0]

    def coded(self, name: str) -> tuple[Array, list[Any]]:
        """Each row's position among the distinct cells. The last of those is None, so -1 is a blank."""
        wanted = meaning(name)
        first, *others = (place for place, each in enumerate(self.meanings) if each == wanted)
        if first not in self._coded:
            for other in others:
                if not self.columns[other].astype(object).equals(self.columns[first].astype(object)):
                    raise self.fault(
                        f"the columns {self.headings[first]} and {self.headings[other]} differ, and either "
                        f"could be the {name}; rename the one that is not"
                    )
            codes, distinct = _factorized(self.columns[first])
            self._coded[first] = codes, [*(cells.tidy(plain(cell)) for cell in distinct.tolist()), None]
        return self._coded[first]

    def read(
        self,
        name: str,
        parse: Callable[[Any], Any],
        blank: Any,
        needed: Array | None = None,
        advice: Iterable[Words] = (),
    ) -> Array:
        """What `parse` makes of each cell. If only some rows are `needed`, those cannot be blank.

        `advice` is for a cell that `parse` refuses.
        """
        codes, distinct = self.coded(name)
        is_needed = np.zeros(len(distinct), bool)
        is_needed[codes if needed is None else codes[needed]] = True
        values: list[Any] = [None] * len(distinct)
        for code, cell in enumerate(distinct):
            try:
                values[code] = None if cell is None else parse(cell)
            except ValueError as error:
                if is_needed[code]:
                    problem = f"{self.heading(name)} {cell!r:.40} {error}"
                    raise self.slip(codes == code, problem, *advice) from None
        self.check_filled(name, needed)
        return np.array([blank if value is None else value for value in values])[codes]

    def numbers(self, name: str, needed: Array | None = None, advice: Iterable[Words] = ()) -> Array:
        codes, distinct = self.coded(name)
        if cell := cells.with_two_readings(distinct):
            raise self.slip(
                codes == distinct.index(cell),
                f"{self.heading(name)} {cell!r} could have a decimal mark or one between thousands; "
                "save the numbers without marks between thousands, or with another number of decimals",
            )
        return self.read(name, cells.number, np.nan, needed, advice)

    def labels(self, name: str, needed: Array | None = None, *, exact: bool = False) -> pd.Categorical:
        """In order of appearance. Unless `exact`, each word is spelled as it most often is."""
        codes, distinct = self.coded(name)
        labels = [None if cell is None else cells.label(cell) for cell in distinct]
        keys = [each.casefold() if isinstance(each, str) and not exact else each for each in labels]
        counts = np.bincount(codes % len(labels), minlength=len(labels))
        usual: dict[Any, Any] = {}
        for code in np.argsort(-counts, kind="stable"):
            usual.setdefault(keys[code], labels[code])
        merged, found = pd.factorize(np.array([usual[key] for key in keys], object))
        self.check_filled(name, needed)
        return pd.Categorical.from_codes(merged[codes], pd.Index(found, dtype=object))

    def declared(self, name: str) -> list[Any]:
        """The categories that a DataFrame gives a column, even those that no row has."""
        column = self.column(name)
        listed = column.cat.categories.tolist() if column.dtype == "category" else []
        return [cells.label(cell) for cell in map(cells.tidy, listed) if cell is not None]

    def check_filled(self, name: str, needed: Array | None, *advice: Words) -> None:
        codes, distinct = self.coded(name)
        is_blank = np.array([cell is None for cell in distinct])
        if needed is not None and (lacking := is_blank[codes] & needed).any():
            raise self.slip(lacking, f"{self.heading(name)} is empty", *advice)

    def fault(self, *problem: Words) -> TableError:
        return TableError(f"{self.source}: ", *problem)

    def slip(self, where: Array | int, *problem: Words) -> TableError:
        """An error at one row, or at the first of those in a mask."""
        rows = np.flatnonzero(where) if np.ndim(where) else [where]
        known = (name for name in ("subject", "seed", "block", "trial") if name in self)
        values = {name: cells.tidy(str(self.column(name).iloc[rows[0]])) for name in known}
        place = f"row {self.rows[rows[0]]}"
        if hints := [f"{name} {value:.40}" for name, value in values.items() if value]:
            place += f" ({', '.join(hints)})"
        if len(rows) > 1:
            place += f" and {len(rows) - 1:,} more"
        return TableError(f"{self.source}, {place}: ", *problem)


def _factorized(column: pd.Series) -> tuple[Array, pd.Index]:
    try:
        return pd.factorize(column)
    except TypeError:  # a DataFrame's cells may be lists
        return pd.factorize(column.astype(str))
