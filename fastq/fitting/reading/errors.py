"""`TableError`, whose advice can be worded for Python or for the command line."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Argument:
    """One of `read_choices`, perhaps with a value to give it."""

    name: str
    example: Any = None

    def __str__(self) -> str:
        return f"{self.name}={'' if self.example is None else self.example}"


Words: TypeAlias = str | Argument


class TableError(ValueError):
    """Its message is its `args` in a row."""

    def __init__(self, *message: Words) -> None:
        super().__init__(*message)

    def __str__(self) -> str:
        return self.worded(str)

    def worded(self, spell: Callable[[Argument], str]) -> str:
        return "".join(each if isinstance(each, str) else spell(each) for each in self.args)
