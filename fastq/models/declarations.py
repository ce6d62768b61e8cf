"""What a model declares: its parameters, its options and its memories."""

import math
from functools import cached_property
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import TypeAdapter

from fastq.checks import allowing, checked, plain, spelling
from fastq.compiler.errors import Line, ModelError

__tracebackhide__ = True


class Declaration:
    name = ""
    default: Any = None

    def __init__(self) -> None:
        self.line = Line.current()

    def __set_name__(self, model: type, name: str) -> None:
        self.name = self.name or name

    def __get__(self, model: Any, owner: type) -> Any:
        return self if model is None else self.default

    def describe(self) -> dict[str, Any]:
        """The declaration as plain data, from which `read` makes it again."""
        raise NotImplementedError


class Parameter(Declaration):
    """A number that can be set, swept, drawn for each agent and changed by a phase.

    Parameters
    ----------
    default
        A number; true or false, for a switch; or another Parameter, which this one follows unless it is set.
    low, high
        The least and the greatest value allowed.
    above
        In place of `low`, a limit that is itself not allowed.
    """

    def __init__(
        self,
        default: "float | Parameter",
        *,
        low: float = -math.inf,
        high: float = math.inf,
        above: float | None = None,
    ) -> None:
        super().__init__()
        self.follows = default if isinstance(default, Parameter) else None
        self.is_switch: bool = self.follows.is_switch if self.follows else isinstance(plain(default), bool)
        self.above, self.high = above, high
        self.low = low if above is None else math.nextafter(above, math.inf)
        if not (self.follows or isinstance(plain(default), Real)):
            raise ModelError(
                f"a Parameter is one number, not {default!r}; for a choice of rules, use fastq.Option"
            )
        try:
            self.default = None if self.follows else self.check("its default", default)
        except ValueError as error:
            raise ModelError(str(error)) from None

    def check(self, name: str, value: Any) -> Any:
        return None if value is None and self.follows else checked(self._adapter, name, value)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        least = f"from {self.low:g}" if self.above is None else f"above {self.above:g}"
        if math.isfinite(self.high):
            allowed = (
                f"a number {least} to {self.high:g}"
                if math.isfinite(self.low)
                else f"a number up to {self.high:g}"
            )
        elif math.isfinite(self.low):
            allowed = "a finite number " + (f"of {self.low:g} or more" if self.above is None else least)
        else:
            allowed = "a finite number"
        return TypeAdapter(
            bool if self.is_switch else Annotated[float, allowing(allowed, self.low, self.high)]
        )

    def describe(self) -> dict[str, Any]:
        limits = {"low": self.low if self.above is None else None, "high": self.high, "above": self.above}
        finite = {
            name: float(limit) for name, limit in limits.items() if limit is not None and math.isfinite(limit)
        }
        return {"parameter": self.follows.name if self.follows else self.default} | finite


class Option(Declaration):
    """A choice among rules, of which the first is the default. Each has a kernel of its own."""

    def __init__(self, *choices: str | int) -> None:
        super().__init__()
        if not choices or {type(choice) for choice in choices} not in ({str}, {int}):
            raise ModelError("an Option lists names, or whole numbers: fastq.Option('greedy', 'boltzmann')")
        self.choices, self.default = choices, choices[0]

    def check(self, name: str, value: Any) -> Any:
        for choice in self.choices:
            if spelling(choice) == spelling(plain(value)):
                return choice
        raise ValueError(f"{name}: must be {' or '.join(map(repr, self.choices))}, not {value!r}")

    def describe(self) -> dict[str, Any]:
        return {"option": list(self.choices)}


class Memory(Declaration):
    """Numbers that an agent keeps. A result can hold them as `<name>` by trial, and as `<name>_final`.

    Parameters
    ----------
    dims
        None for one number; else "state", "action" or both, and "state" may come twice.
    initial
        A number or a Parameter.
    label, units
        For results and figures.
    recorded
        Whether a result holds it by default. One whose name starts with _ is never recorded.
    """

    def __init__(
        self,
        *dims: str,
        initial: float | Parameter = 0.0,
        label: str = "",
        units: str = "a.u.",
        recorded: bool = True,
    ) -> None:
        super().__init__()
        named = [
            "next_state" if dim == "state" and "state" in dims[:place] else dim
            for place, dim in enumerate(dims)
        ]
        if not all(dim in ("state", "action", "next_state") and named.count(dim) == 1 for dim in named):
            raise ModelError(
                f"a Memory runs over 'state', 'action' and 'state' again, not {dims!r:.60}; "
                "for its first value, write initial=..."
            )
        if not (
            isinstance(initial, Parameter) or (isinstance(plain(initial), Real) and np.isfinite(initial))
        ):
            raise ModelError(f"initial must be a finite number or a Parameter, not {initial!r:.60}")
        self.dims, self.initial, self.label, self.units, self.recorded = (
            tuple(named),
            initial,
            label,
            units,
            recorded,
        )

    def __get__(self, model: Any, owner: type) -> Any:
        if model is not None:
            raise AttributeError(self.name)
        return self

    def shape(self, states: int, actions: int) -> tuple[int, ...]:
        return tuple(actions if dim == "action" else states for dim in self.dims)

    def describe(self) -> dict[str, Any]:
        return {
            "memory": list(self.dims),
            "label": self.label,
            "units": self.units,
            "recorded": self.recorded,
        }


def read(descriptions: dict[str, dict[str, Any]]) -> dict[str, Declaration]:
    made: dict[str, Any] = {}
    for name in sorted(descriptions, key=lambda name: isinstance(descriptions[name].get("parameter"), str)):
        match descriptions[name]:
            case {"parameter": default, **limits}:
                made[name] = Parameter(
                    made.get(default, 0.0) if isinstance(default, str) else default, **limits
                )
            case {"option": choices}:
                made[name] = Option(*choices)
            case {"memory": dims, **others}:
                made[name] = Memory(*dims, **others)
    return {name: made[name] for name in descriptions}
