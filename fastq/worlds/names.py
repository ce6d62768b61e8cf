"""The names of states and actions. Each is a whole number or text, which every file format can hold."""

import math
from collections.abc import Iterable, Sequence
from enum import Enum
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from fastq.arrays import Array
from fastq.checks import plain, unknown


def as_label(name: Any) -> int | str:
    """A tuple or a fraction is named by its text, such as "(1, 3)" or "0.5"."""
    if type(name) is str:
        return name
    name = _tidy(name)
    if isinstance(name, int) and abs(name) < 2**63:
        return int(name)
    if name is None:
        raise ValueError("a name must be a number, text or a tuple of them, not None")
    return str(name)


def _tidy(name: Any) -> Any:
    if isinstance(name, np.floating):
        name = float(str(name))  # its shortest decimal, so that float32's 0.1 stays 0.1
    name = plain(name.value if isinstance(name, Enum) else name)
    if name is None or isinstance(name, int | str):
        return name
    if isinstance(name, tuple | list):
        return tuple(map(_tidy, name))
    if isinstance(name, Real) and math.isfinite(name):
        number = float(name)
        number = number if number.is_integer() else float(f"{number:.12g}")  # so that 0.1 + 0.2 is 0.3
        return int(number) if number.is_integer() else number
    raise ValueError(f"a name must be a number, text or a tuple of them, not {name!r}")


Label = Annotated[int | str, BeforeValidator(as_label)]


def place(state: Label, action: Label) -> str:
    return f"state {state!r}, action {action!r}"


def in_order(kind: str, given: Sequence[Label], used: Sequence[Label]) -> tuple[Label, ...]:
    """The names as given, or else as first used, or ascending if they are numbers."""
    numbered = all(isinstance(label, int) for label in given or used)
    labels = list(dict.fromkeys(label if numbered else str(label) for label in given or used))
    if given and len(labels) < len(given):
        raise ValueError(f"{kind}: a name is repeated")
    return tuple(sorted(labels) if numbered and not given else labels)


def positions(kind: str, known: Sequence[Label], names: Iterable[Any]) -> Array:
    # Compared as text, because the keys of TOML and JSON tables are always text.
    numbers = {str(label): number for number, label in enumerate(known)}
    try:
        texts = (str(name if type(name) in (int, str) else as_label(name)) for name in names)
        return np.array([numbers[text] for text in texts], int)
    except KeyError as error:
        raise unknown(kind, error.args[0], numbers) from None
