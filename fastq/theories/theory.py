"""`Theory`: a model, with what the experiments must know of it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import scipy  # its `stats` is slow to import, and loads on first use
import xarray as xr

from fastq import Memory, Parameter
from fastq.checks import unknown
from fastq.models.model import declared
from fastq.models.naming import as_model
from fastq.theories.published import COLUMNS, Column, column_of, with_published_parameters

MAX_HOUR = 10_000
UNSET: Any = None  # until __post_init__ fills it in


@dataclass(frozen=True)
class Theory:
    """A column of the comparison.

    For one of the five published models, or a subclass, what is left out is as in its published column.
    For any other, the rewards are 1, 1 and 2, and an hour is 50 steps.

    Parameters
    ----------
    model
        A model, its class, or a built-in one's name.
    name, about
        For the report. Only a published column, unchanged, takes its name and words by default.
    drug, natural
        What a drug transition pays, and what the natural reward that is matched to it pays.
        Costs are multiples of `natural`.
    saccharin
        The larger natural reward; by default in proportion to `natural`.
    hour
        The steps in an hour.
    vary
        The parameters that span the neighbourhood; by default every number that is not 0.
    value
        The memory that holds a state's value, which blocking reads; by default `q`, or else `v`.
    clock
        A parameter that is told the steps from the last trial's start to this one's, or 0 for no pause.
    instead
        For some experiments, the reason why the model cannot be put to it, or a Theory to put in its place,
        or a function that makes one from this.
    reported
        For some experiments, whether the literature says that the theory shows the phenomenon.
    """

    model: Any
    _: KW_ONLY
    name: str = ""
    about: str = ""
    drug: float = UNSET
    natural: float = UNSET
    saccharin: float = UNSET
    hour: int = UNSET
    vary: Sequence[str] | None = None
    value: str | None = None
    clock: str | None = None
    instead: Mapping[str, "str | Theory | Callable[[Theory], Theory]"] = field(default_factory=dict)
    reported: Mapping[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._set(model=with_published_parameters(as_model(self.model)))
        if isinstance(self.vary, str):
            self._set(vary=[self.vary])
        column = column_of(self.model)
        self._fill(**self._inherited(column))
        self._set(instead={**column.instead, **self.instead})

        if self._is_as_published(column):
            self._fill(name=column.name, about=column.about)
            self._set(reported={**column.reported, **self.reported})
        elif type(self.model) is type(column.model):
            self._fill(name=f"{column.name} variant", about=f"{column.name}, with other settings.")
        else:
            summary = (type(self.model).__doc__ or "").strip().partition("\n")[0]
            descent = f" It descends from {column.name}." if column.name else ""
            self._fill(name=type(self.model).__name__, about=(summary + descent).strip())
        self._check()

    def _set(self, **fields: Any) -> None:
        vars(self).update(fields)  # it is frozen to everyone else

    def _fill(self, **defaults: Any) -> None:
        self._set(**{name: each for name, each in defaults.items() if getattr(self, name) in (UNSET, "")})

    def _is_as_published(self, column: Column) -> bool:
        """In all that decides the verdicts at its own parameters."""
        usual = self._inherited(column) | {"model": column.model, "instead": column.instead}
        return all(getattr(self, name) == each for name, each in usual.items() if name != "vary")

    def _inherited(self, column: Column) -> dict[str, Any]:
        memories = declared(type(self.model), Memory)
        values = [name for name in ("q", "v") if name in memories and "state" in memories[name].dims]
        added = [name for name in self.numbers if not hasattr(type(column.model), name)]
        return {
            "drug": column.drug,
            "natural": column.natural,
            "saccharin": column.sweeter * (column.natural if self.natural is UNSET else self.natural),
            "hour": column.hour,
            "clock": column.clock,
            "value": column.value or next(iter(values), None),
            "vary": column.vary and (*column.vary, *added),
        }

    def _check(self) -> None:
        if not (math.isfinite(self.drug) and 0 < self.natural < self.saccharin < math.inf):
            raise ValueError(f"{self.name}: the rewards must be finite, with 0 < natural < saccharin")
        if not (isinstance(self.hour, int) and 10 <= self.hour <= MAX_HOUR):
            raise ValueError(f"{self.name}: hour must be from 10 to {MAX_HOUR:,} steps, not {self.hour!r}")
        if self.value and self.value not in (memories := declared(type(self.model), Memory)):
            raise unknown(f"memory of {self.name}", self.value, memories)
        if self.value and "state" not in self.value_dims:
            raise ValueError(
                f"{self.name}: {self.value} is not a memory by state, so it holds no cue's value"
            )
        for name in (*(self.vary or ()), self.clock):
            if name is not None and name not in self.numbers:
                raise unknown(f"numeric parameter of {self.name}", name, self.numbers)
        for name, said in self.reported.items():
            if not isinstance(said, bool | np.bool_):
                raise ValueError(f"{self.name}: reported[{name!r}] must be True or False, not {said!r}")
        for name, other in self.instead.items():
            if not (isinstance(other, str | Theory) or callable(other)):
                raise ValueError(
                    f"{self.name}: instead[{name!r}] must be a reason or a Theory, not {other!r}"
                )

    def put_to(self, experiment: str) -> "Theory | str":
        """What runs in that experiment, or the reason why nothing can."""
        other = self.instead.get(experiment, self)
        return other(self) if callable(other) else other

    @property
    def numbers(self) -> dict[str, float]:
        """The parameters' values, but for switches and those that follow another."""
        values = {name: getattr(self.model, name) for name in declared(type(self.model), Parameter)}
        return {name: value for name, value in values.items() if type(value) in (int, float)}

    @property
    def value_dims(self) -> tuple[str, ...]:
        return getattr(type(self.model), self.value).dims if self.value else ()

    def ranges(self, spread: float) -> dict[str, tuple[float, float]]:
        """Each varied parameter's least and greatest value in the neighbourhood."""
        names = self.numbers.keys() - {self.clock} if self.vary is None else self.vary
        ends = {
            name: sorted(self._moved(name, xr.DataArray([0, 1]), spread).values) for name in sorted(names)
        }
        return {name: (float(low), float(high)) for name, (low, high) in ends.items() if low < high}

    def neighbourhood(self, sets: int, spread: float) -> dict[str, xr.DataArray]:
        """Values along `set`, from a Sobol sequence. There are none if no parameter varies."""
        if not (names := list(self.ranges(spread))):
            return {}
        points = scipy.stats.qmc.Sobol(len(names), scramble=False).random(sets) + 0.5 / sets
        return {
            name: self._moved(name, xr.DataArray(column, coords={"set": range(sets)}), spread)
            for name, column in zip(names, points.T, strict=True)
        }

    def _moved(self, name: str, place: xr.DataArray, spread: float) -> xr.DataArray:
        """From value / spread at place 0 to value · spread at 1, log-uniformly and within its limits.

        For a factor near 1, such as a discount, it is the distance from 1 that is scaled.
        """
        limits, value = getattr(type(self.model), name), self.numbers[name]
        origin = 1 if limits.high == 1 and value > 0.5 else 0

        def distance(factor: float) -> float:
            return min(max(origin + (value - origin) * factor, limits.low), limits.high) - origin

        near, far = distance(1 / spread), distance(spread)
        return origin + near * (far / near if near else 1) ** place


PUBLISHED = tuple(Theory(column.model) for column in COLUMNS)
