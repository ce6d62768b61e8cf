"""Finding the table in a file: its header, its separator and its rows."""

import csv
import io
import os
import re
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastq.arrays import Array
from fastq.fitting.reading.errors import TableError
from fastq.fitting.reading.layouts import COLUMNS, NAME_THEM
from fastq.fitting.reading.sheet import Sheet, check_columns, meaning, renamed
from fastq.storage.files import local_path

ANY_SPACE = r"\s+"
SEPARATORS = ("\t", ";", ",", "|", ANY_SPACE)
TITLE_LINES = 200  # at most, above the header
FEWEST_COLUMNS = 3  # of any layout, with the subject's
SPARE = 1  # column, to catch a row that is too long


def as_sheet(data: Any, columns: Mapping[str, str]) -> Sheet:
    if not isinstance(columns, Mapping):
        raise ValueError(f"columns: must be a dict such as {{'Response': 'choice'}}, not {columns!r:.60}")
    if isinstance(data, pd.DataFrame):
        return _from_frame(data, "data", columns)
    if not isinstance(data, str | os.PathLike):
        hint = "; for a simulation, pass fastq.trials(result)" if hasattr(data, "data_vars") else ""
        raise ValueError(f"data: must be a path or a DataFrame, not a {type(data).__name__}{hint}")
    path, source = local_path("data", data), os.fspath(data)
    if path.suffix.lower() in (".parquet", ".pq"):
        return _from_frame(pd.read_parquet(path), source, columns)
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        raise ValueError(f"{source}: workbooks are not read; save the sheet as 'CSV UTF-8'")
    return _from_text(_text_of(path, source), source, columns)


def _from_frame(table: pd.DataFrame, source: str, columns: Mapping[str, str]) -> Sheet:
    in_index = {name: table.index.get_level_values(name) for name in table.index.names if name}
    table = table.assign(**{str(name): each for name, each in in_index.items() if name not in table})
    check_columns(table.columns, columns)
    table = table.set_axis(renamed(table.columns, columns), axis=1)
    filled = table.notna().any(axis=1).to_numpy()
    return Sheet(table if filled.all() else table[filled], source, np.flatnonzero(filled))


def _text_of(path: Path, source: str) -> str:
    if not path.is_file():
        raise FileNotFoundError(f"{source} is no file")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{source} is not UTF-8 text; in a spreadsheet, save it as 'CSV UTF-8'") from None


def _from_text(text: str, source: str, columns: Mapping[str, str]) -> Sheet:
    *top, rest = (text + "\n").split("\n", TITLE_LINES)
    above, separator, headings = _header(top, source, columns)
    check_columns(headings, columns)
    body = "\n".join([*top[above:], rest])
    if separator == ANY_SPACE and _has_single_spaces(body, len(headings)):
        separator = " "
    table = _parse(body, separator, len(headings), above, source)
    width = len(headings)
    cells = np.frompyfunc(str.strip, 1, 1)(table.to_numpy())
    kept = _is_data(cells, headings)
    table, filled = table[kept], (cells != "")[kept]

    if 2 * filled[:, width].sum() > len(table) > 1 and table[0].is_unique:
        headings, width = ["", *headings], width + 1  # R's write.table gives its row names no heading
    named = table.iloc[:, :width].set_axis(renamed(headings, columns), axis=1)
    sheet = Sheet(named, source, np.arange(len(table)))
    if (is_long := filled[:, width:].sum(axis=1) > 0).any():
        raise sheet.slip(is_long, _too_long(width))
    if separator == ANY_SPACE and (is_short := ~filled[:, width - 1]).any():
        raise sheet.slip(
            is_short, "has too few cells, and spaces do not show which are empty; write NA in those"
        )
    return sheet


def _is_data(cells: Array, headings: list[str]) -> Array:
    """All but empty rows, the header and its repeats, comments, and notes of one cell below the table."""
    filled, is_header = (cells != "").sum(axis=1), (cells[:, : len(headings)] == headings).all(axis=1)
    is_comment = filled == 1
    is_comment[is_comment] = [first.startswith("#") for first in cells[is_comment, 0]]
    last = np.flatnonzero((filled > 1) & ~is_header).max(initial=-1)
    return (filled > 0) & ~is_header & ~is_comment & (np.arange(len(cells)) <= last)


def _header(lines: list[str], source: str, columns: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """The first line with the most known headings: its number, its separator, and its cells."""
    header, best = None, (0, False, 0)
    for (number, line), separator in product(enumerate(lines), SEPARATORS):
        headings = _split(line[: csv.field_size_limit()], separator)
        known = len({meaning(each) for each in renamed(headings, columns)} & COLUMNS)
        # A title in words may name the columns too, so spaces count only if no other separator serves.
        score = min(known, FEWEST_COLUMNS), separator != ANY_SPACE, known
        if known and score > best:
            header, best = (number, separator, headings), score
    if header is None:
        raise TableError(
            f"{source}: found no header, with columns such as subjID, choice and outcome", *NAME_THEM
        )
    return header


def _split(line: str, separator: str) -> list[str]:
    line, delimiter = (line.replace("\t", " ").strip(), " ") if separator == ANY_SPACE else (line, separator)
    return [each.strip() for each in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _has_single_spaces(body: str, width: int) -> bool:
    """If so, two in a row stand on either side of an empty cell."""
    return all(line.count(" ") == width - 1 for line in body.splitlines() if line.strip())


def _parse(body: str, separator: str, width: int, above: int, source: str) -> pd.DataFrame:
    """Every cell as text, the header's too, with rows numbered as an editor or a spreadsheet has them."""
    try:
        table = pd.read_csv(
            io.StringIO(body),
            sep=separator,
            names=range(width + SPARE),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != " ",
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise ValueError(f"{source}, row {above + int(found[1])}: {_too_long(width)}") from None
        raise ValueError(f"{source}: a quotation mark is never closed ({error})") from None
    return table.set_axis(table.index + above + 1)


def _too_long(width: int) -> str:
    return f"has more cells than the header's {width}; a cell that holds the separator needs quotation marks"
