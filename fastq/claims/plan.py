"""`Plan`: the simulations that some claims need, checked before any of them runs."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastq.checks import ArgumentError, spelling
from fastq.claims.claim import Claim
from fastq.claims.conditions import Condition
from fastq.claims.idle import idle_fields
from fastq.compiler.errors import ModelError
from fastq.config import Config
from fastq.engine.evaluation import ASSESSMENTS
from fastq.request.axes import labels_of
from fastq.request.grid import Grid, IdleSweepWarning
from fastq.request.measures import Measure, MeasureError
from fastq.request.phases import check_labels_hold
from fastq.request.recipes import Recipe
from fastq.request.request import Request
from fastq.request.seeds import Seeds, as_array
from fastq.request.settings import label_reader
from fastq.request.variables import VARIABLES

SIDE = "side_of_the_claim"  # a dimension, while a claim is checked
MOST_SPARE_BYTES = 2**28  # take about as long to write as a kernel does to compile


class Test(NamedTuple):
    claim: Claim
    variable: str
    sides: list[int]  # places among the conditions


class Plan:
    def __init__(
        self,
        config: Config,
        claims: Sequence[Claim],
        choices: Mapping[str, Any],
        seeds: Seeds,
        measures: Mapping[str, Any],
        *,
        traced: bool = True,
    ) -> None:
        self.config, self.seeds, self.traced = config, seeds, traced
        self.dtype: str | None = config.dtype
        self.choices = {name: _reusable(given, seeds) for name, given in choices.items()}
        self.measures = {name: Measure.of(name, each) for name, each in measures.items()}
        self.conditions: list[Condition] = []
        self.tests = []
        for number, claim in enumerate(claims, start=1):
            with speaking_of([claim]):
                self._check(claim)
                self.tests.append(self._test(claim, f"claim_{number}"))

        requests = [self.requests(condition, seeds) for condition in self.conditions]
        # The sides of a claim must not differ in their rounding.
        self.dtype = max(each.dtype for own in requests for each in own)
        first = self.conditions[0]
        with speaking_of(claims[:1]):  # a grid with all the choices
            self.grid = Grid(first.config, seeds, first.sweep) if first.apart else requests[0][0].grid
        self.sizes = self._sizes_of(self.choices)
        self.bytes_an_agent = [own[0].bytes_an_agent({*own[0].record} & {*own[0].wanted}) for own in requests]
        for condition, own in zip(self.conditions, requests, strict=True):
            for request in own:
                check_labels_hold(request.grid.config, request.grid.axes)
                condition.check_scores(request)
            for name in set(condition.choices).intersection(*map(idle_fields, own)):
                del condition.choices[name]
        self._share_kernels([own[0] for own in requests])

    def _share_kernels(self, requests: list[Request]) -> None:
        """Conditions can share a kernel only if they write the same variables.

        So each also writes the others', where that is quicker than a compile.
        """
        sizes = [
            {name: each.bytes_an_agent([name]) for name in each.wanted if name not in ASSESSMENTS}
            for each in requests
        ]
        everything = {name: size for own in sizes for name, size in own.items()}
        for condition, own in zip(self.conditions, sizes, strict=True):
            extra = sum(size for name, size in everything.items() if name not in own)
            is_cheap = extra * self.cells_of(condition) * len(self.seeds) <= MOST_SPARE_BYTES
            if is_cheap and [*own] != [*everything]:
                condition.spare = tuple(everything)

    def _sizes_of(self, choices: Iterable[str]) -> dict[str, int]:
        """Their dimensions. Values by agent or by trial make none."""
        dims = {dim for name in choices for dim in self.grid.axes[name].dims}
        return {dim: size for dim, size in self.grid.sizes.items() if dim in dims and dim != "seed"}

    @property
    def settings(self) -> int:
        return math.prod(self.sizes.values())

    @property
    def labels(self) -> dict[Any, xr.Variable]:
        """Of the settings."""
        coords = xr.Dataset(coords=self.grid.coords).coords
        return {name: each.variable for name, each in coords.items() if {*each.dims} <= self.sizes.keys()}

    @cached_property
    def own_values(self) -> dict[str, Any]:
        """The label of the config's own value, for each list of choices that has it."""
        found = {}
        for name in self.choices.keys() & self.sizes.keys():
            with suppress(ValueError):
                labels = self._labels(name)
                found[name] = labels[labels.index(label_reader(name)(self.conditions[0].config))]
        return found

    @property
    def reference(self) -> dict[str, Any]:
        """For each list of choices, the config's own value or else the first."""
        lists = [name for name in self.choices if name in self.sizes]
        return {name: self.own_values.get(name, self._labels(name)[0]) for name in lists}

    def _labels(self, name: str) -> list[Any]:
        return labels_of(self.grid.axes[name].values).tolist()

    def cells_of(self, condition: Condition) -> int:
        return math.prod(self._sizes_of(condition.choices).values())

    def requests(self, condition: Condition, seeds: Seeds) -> list[Request]:
        with speaking_of(condition.variables.values()):
            return condition.requests(seeds, self.dtype, self.measures, self.traced)

    def _test(self, claim: Claim, name_if_new: str) -> Test:
        variable = claim.measure
        if isinstance(variable, str) and variable not in self.measures and spelling(variable) in VARIABLES:
            variable = spelling(variable)
        if callable(claim.measure):
            named = (name for name, each in self.measures.items() if each.function is claim.measure)
            variable = next(named, name_if_new)
            self.measures[variable] = self.measures.get(variable) or Measure.of(variable, claim.measure)
        sides = [self._place_of(*self._with(side)) for side in claim.sides]
        for place in sides:
            self.conditions[place].variables.setdefault(variable, claim)
        return Test(claim, variable, sides)

    def _place_of(self, config: Config, fixed: dict[str, Any]) -> int:
        for place, known in enumerate(self.conditions):
            if (known.config, known.fixed) == (config, fixed):
                return place
        self.conditions.append(Condition(config, fixed, dict(self.choices)))
        return len(self.conditions) - 1

    def _with(self, fields: Mapping[str, Any]) -> tuple[Config, dict[str, Any]]:
        """The config with these fields, and those that it cannot hold or would lose to a chosen model."""
        is_replaced = bool({"model", "world"} & self.choices.keys())
        fixed = {
            name: value
            for name, value in fields.items()
            if isinstance(value, Recipe) or (is_replaced and name != "phases")
        }
        return self.config.replace(**{name: fields[name] for name in fields if name not in fixed}), fixed

    def _check(self, claim: Claim) -> None:
        for name in claim.sides[0]:
            if name in self.choices:
                raise ValueError(f"sets {name} itself, so that cannot also be one of the choices")
            if name == "dtype":
                raise ValueError("dtype is the same for all claims; set it in the Config")
        for name, value in (each for side in claim.sides for each in side.items()):
            if isinstance(value, xr.DataArray) or isinstance(getattr(value, "walks", None), int):
                raise ValueError(f"{name}: has dimensions of its own, and so belongs among the choices")
        if not claim.between:
            return
        if self._with(claim.sides[0]) == self._with(claim.sides[1]):
            raise ValueError("between: its two sides are the same")
        has_phases = claim.given.get("phases", self.config.phases)
        if "phases" not in claim.between and (has_phases or "model" in claim.between):
            self._check_as_one_sweep(claim)

    def _check_as_one_sweep(self, claim: Claim) -> None:
        """That shows if a phase undoes the sides' difference, or a model loses the config's values."""
        sides = {
            name: xr.DataArray(np.fromiter(pair, object), dims=SIDE)
            for name, pair in claim.between.items()
            if not any(isinstance(each, Recipe) for each in pair)
        }
        both = Condition(*self._with(claim.given), sides | self.choices)
        grid = Grid(both.config, self.seeds, both.sweep)
        check_labels_hold(grid.config, grid.axes)


def _reusable(given: Any, seeds: Seeds) -> Any:
    """Values that can be read again. A cohort's are labelled, so that any of the seeds can find theirs."""
    if isinstance(given, Iterator):
        return list(given)
    if (
        isinstance(given, xr.DataArray)
        and given.sizes.get("seed") == len(seeds)
        and "seed" not in given.coords
    ):
        return given.assign_coords(seed=as_array(seeds))
    return given


@contextmanager
def speaking_of(claims: Iterable[Claim]) -> Iterator[None]:
    """Put errors in the audit's terms, and not in those of `simulate`."""
    try:
        with warnings.catch_warnings(action="ignore", category=IdleSweepWarning):  # the audit has its own
            yield
    except (ModelError, MeasureError):
        raise
    except ValueError as error:
        problem = str(error)
        if isinstance(error, ArgumentError):
            problem = f"measure: {error.problem}" if error.argument == "record" else error.problem
        texts = " or ".join(dict.fromkeys(repr(claim.text) for claim in claims))
        raise ValueError(f"claim {texts}: {problem}") from None
