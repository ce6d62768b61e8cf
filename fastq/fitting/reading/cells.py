"""What one cell of a table means. A cell is text from a file, or any value from a DataFrame."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from fastq.storage.files import FORMULA_STARTS

BLANKS = {"", "na", "n/a", "nan", "null", "#n/a", "<na>"}
YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False}
WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))(?:[.,]0+)?")
DECORATION = str.maketrans("−–", "--", "$€£ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}")
THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}(\1[0-9]{3})*(?!\1)([.,][0-9]+)?")
TWO_READINGS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def tidy(cell: Any) -> Any:
    """None for a blank. Text loses its padding, and the apostrophe that guards it from a spreadsheet."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, int | float) else str(cell)
    text = unicodedata.normalize("NFC", cell.strip())
    if text.casefold() in BLANKS:
        return None
    return text[1:] if text[0] == "'" and text[1:].lstrip(" ").startswith(FORMULA_STARTS) else text


def label(cell: Any) -> Any:
    """A whole number, however it was saved, or else text. 007 stays text."""
    whole = WHOLE.fullmatch(text := str(cell))
    return int(whole[1]) if whole else text


def number(cell: Any) -> float:
    """With a decimal point or comma, and perhaps a currency sign and marks between thousands."""
    try:
        value = float(cell)
    except ValueError:
        value = _decorated_number(cell)
    if not math.isfinite(value):
        raise ValueError("is not a number")
    return value


def _decorated_number(text: str) -> float:
    """Or else NaN."""
    if text.casefold() in YES_OR_NO:
        return float(YES_OR_NO[text.casefold()])
    text = text.translate(DECORATION)
    if (grouped := THOUSANDS.fullmatch(text)) and not TWO_READINGS.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def count(cell: Any) -> float:
    if (value := number(cell)) % 1 or abs(value) > 10**9:
        raise ValueError("is not a whole number, of a billion at most")
    return value


def flag(cell: Any) -> bool:
    if not is_flag(cell):
        raise ValueError("is neither true nor false, nor 1 or 0")
    return bool(number(cell))


def is_flag(cell: Any) -> bool:
    return str(cell).casefold() in YES_OR_NO or label(cell) in (0, 1)


def with_two_readings(column: Sequence[Any]) -> str | None:
    """A cell such as 1,250, unless the column's other cells show that its mark is a decimal one."""
    texts = [cell for cell in column if isinstance(cell, str)]
    for mark in ".,":
        marked = [cell for cell in texts if mark in cell]
        if mark == "." and len(marked) == len(texts):
            continue
        if doubtful := _first_doubtful(marked, mark):
            return doubtful
    return None


def _first_doubtful(marked: Sequence[str], mark: str) -> str | None:
    doubtful = None
    for cell in marked:
        if TWO_READINGS.fullmatch(text := cell.translate(DECORATION)):
            doubtful = doubtful or cell
        elif re.fullmatch(f"[^{mark}]*[{mark}][0-9]+", text):  # this can only be a decimal mark
            return None
    return doubtful
