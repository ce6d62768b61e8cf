"""Mistakes in traced code, reported at the user's own line."""

import linecache
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import NamedTuple, Self

_OWN, _LIBRARIES = (
    str(Path(__file__).parent),
    {"numpy", "scipy", "pandas", "xarray", *sys.stdlib_module_names} - {"__main__"},
)


class Line(NamedTuple):
    file: str
    number: int

    @classmethod
    def current(cls) -> Self:
        return cls._innermost(traceback.walk_stack(sys._getframe(1)))

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls._innermost(reversed(list(traceback.walk_tb(error.__traceback__))))

    @classmethod
    def _innermost(cls, frames: Iterable[tuple[FrameType, int]]) -> Self:
        """Modules that set `__tracebackhide__`, as pytest reads it, are never to blame."""
        for frame, number in frames:
            file, package = frame.f_code.co_filename, frame.f_globals.get("__name__", "").partition(".")[0]
            if not (
                file.startswith(_OWN) or package in _LIBRARIES or frame.f_globals.get("__tracebackhide__")
            ):
                return cls(file, number)
        return cls("<unknown>", 0)

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.number).strip()
        return f"{Path(self.file).name}, line {self.number}" + (f" ({text})" if text else "")


class ModelError(ValueError):
    """A mistake in a model. It names the line, and says what to write instead."""

    def __init__(self, problem: str, line: Line | None = None) -> None:
        self.problem, self.line = problem, line or Line.current()
        super().__init__(problem, self.line)

    def __str__(self) -> str:
        return f"{self.line}: {self.problem}"
