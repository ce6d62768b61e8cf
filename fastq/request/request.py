"""`Request`: everything that decides a result, checked, and as plain data."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.checks import ArgumentError
from fastq.config import Config
from fastq.engine.rules import Rules
from fastq.measures import READY_MADE
from fastq.request import measures as measuring
from fastq.request.grid import Grid
from fastq.request.in_force import values_in_force
from fastq.request.measures import MeasureError
from fastq.request.models import describe_models, rules_by_variant
from fastq.request.plain import phase_spans, plain_axis, plain_values
from fastq.request.precision import enough_precision
from fastq.request.ranges import ranges_of
from fastq.request.recipes import Recipe, digest
from fastq.request.seeds import check_seeds
from fastq.request.settings import settings_of
from fastq.request.variables import BEHAVIOUR, DIMS, check_names, check_reducible, variables_of

SIZED_BY = {"trial": "num_trials", "action": "actions", "step": "steps in a trial"}


class UnequalCells(ArgumentError):
    """A variable would have another shape in some cells than in others."""


class Request:
    def __init__(
        self,
        config: Config = Config(),  # noqa: B008 (immutable)
        seeds: Any = 1000,
        sweep: Mapping[str, Any] | None = None,
        record: str | Iterable[str] | None = None,
        reduce: str | Iterable[str] | None = None,
        measures: Mapping[str, Any] | None = None,
        *,
        traced: bool = True,
        spare: Iterable[str] = (),
    ) -> None:
        """If not `traced`, the models are called in Python.

        The kernels write the `spare` variables too, so that they can be those of another request.
        """
        if not isinstance(config, Config):
            raise TypeError(f"config must be a fastq.Config, not {type(config).__name__}")
        self.traced = traced
        self.seeds = check_seeds(seeds)
        self.grid = Grid(config, self.seeds, {} if sweep is None else sweep)
        self.recipes = {name: each for name, each in (sweep or {}).items() if isinstance(each, Recipe)}
        self.variables = variables_of({type(variant.model): None for variant in self.grid.variants})
        if taken := self.grid.config.declarations.keys() & {*self.variables, *DIMS, *READY_MADE}:
            raise ValueError(
                f"the name of the parameter {min(taken)!r} is taken by a variable; choose another"
            )
        self.ranges = [ranges_of(self.grid, number) for number in range(len(self.grid.variants))]
        self._choose(record, reduce, {} if measures is None else measures)
        self.needs = tuple(dict.fromkeys(need for each in self.measures.values() for need in each.needs))
        # What the kernels write, be it for the result or only for a measure.
        self.wanted = tuple(
            name
            for name in dict.fromkeys((*spare, *self.record, *self.reduce, *self.needs))
            if name in self.variables
        )
        dims = dict.fromkeys(dim for name in self.wanted for dim in self.variables[name].dims)
        self.kernel_labels = {dim: self._shared_labels(dim) for dim in dims}
        self.swept_coords = self._swept_coords()
        self.measure_settings = settings_of(self.grid, self.measures, self.variables)
        self.settle({name: each.form for name, each in self.measures.items() if each.form})
        self.dtype: str = config.dtype or enough_precision(self.grid, self.rules, self.ranges)
        self.config = self.grid.config.model_copy(update={"dtype": self.dtype})

    def _choose(self, record: Any, reduce: Any, given: Mapping[str, Any]) -> None:
        """Set `record`, `reduce` and `measures`. A measure that nothing else asks for is recorded."""
        fields = self.grid.config.fields
        others = [*self.variables, *fields, *self.grid.config.phase_fields(), measuring.COMMON_STATE]
        own = measuring.check_measures(given, [*others, *DIMS, *self.grid.sizes])
        known = list(dict.fromkeys([*self.variables, *READY_MADE, *sorted(own)]))
        self.reduce = check_reducible(check_names("reduce", () if reduce is None else reduce, known, fields))
        if record is None:
            behaviour = BEHAVIOUR if any(variant.world for variant in self.grid.variants) else ()
            usual = [name for name, each in self.variables.items() if each.default or name in behaviour]
            record = [] if self.reduce else list(own) or usual
        named = check_names("record", record, known, fields)
        used = {*self.reduce, *(need for each in own.values() for need in each.needs)}
        self.record = tuple(name for name in known if name in named or (name in own and name not in used))
        self.measures = measuring.in_order((*self.record, *self.reduce, *own), own, others)
        if not (self.record or self.reduce):
            raise ValueError("record and reduce are both empty, so the result would hold nothing")

    def settle(self, forms: Mapping[str, measuring.Form]) -> None:
        """Take in what the measures give, and set the result's `labels`."""
        for name, form in forms.items():
            self.measures[name], self.variables[name] = replace(self.measures[name], form=form), form.variable
        kept = [name for name in (*self.record, *self.reduce) if name in self.variables]
        dims = [dim for name in kept if name not in forms for dim in self.variables[name].dims]
        self.labels = {dim: self.kernel_labels[dim] for dim in dims}
        statistics = [f"{name}_{part}" for name in self.reduce for part in ("mean", "sd")]
        for name in [name for name in kept if name in forms]:
            if name in statistics and name in self.record:
                raise MeasureError(name, "reduce= makes a variable of this name; choose another")
            for dim, labels in forms[name].labels.items():
                if dim in (*kept, *statistics, *self.grid.axes, "statistic", "variable"):
                    raise MeasureError(name, f"a dimension cannot be called {dim!r}, which is taken")
                if not self.labels.setdefault(dim, labels).equals(labels):
                    raise MeasureError(
                        name,
                        f"its labels along {dim!r} differ from another variable's; give the dimension "
                        f"a name of its own, as in .rename({dim}='block')",
                    )

    @cached_property
    def rules(self) -> list[Rules]:
        """Each variant's model, as the engine takes it."""
        return rules_by_variant(self.grid, traced=self.traced)

    @cached_property
    def models(self) -> dict[str, Any]:
        """What a result records of each class."""
        return describe_models(self.grid, self.rules)

    def _shared_labels(self, dim: str) -> Any:
        first, *others = (_labels(self.grid, variant, dim) for variant in self.grid.variants)
        if not all(len(first) == len(other) and np.array_equal(first, other) for other in others):
            needing = ", ".join(name for name in self.wanted if dim in self.variables[name].dims)
            sized_by = SIZED_BY.get(dim, "states")
            raise UnequalCells(
                "sweep", f"its cells differ in their {sized_by}, so they cannot share {needing}"
            )
        return first

    @property
    def own_measures(self) -> dict[str, measuring.Measure]:
        """Those that the user named, as against the ready-made ones."""
        return {name: each for name, each in self.measures.items() if each.fingerprint != name}

    @property
    def agents(self) -> int:
        return math.prod(self.grid.shape)

    @cached_property
    def updates_an_agent(self) -> int:
        """At most."""
        return max(variant.num_trials * variant.steps for variant in self.grid.variants)

    def shape_of(self, name: str) -> tuple[int, ...]:
        """The variable's shape for one agent."""
        form = self.measures[name].form if name in self.measures else None
        labels = form.labels if form else self.kernel_labels
        return tuple(len(labels[dim]) for dim in self.variables[name].dims)

    def dtype_of(self, name: str) -> str:
        return self.variables[name].dtype or self.dtype

    def bytes_an_agent(self, names: Iterable[str]) -> int:
        return sum(math.prod(self.shape_of(name)) * np.dtype(self.dtype_of(name)).itemsize for name in names)

    @cached_property
    def arrays(self) -> dict[str, xr.Variable]:
        """The result's variables, with placeholders that take no memory."""
        arrays = {}
        for name in self.record:
            arrays[name] = self._placeholder(name, self.grid.sizes, self.dtype_of(name), "")
        cells = {dim: size for dim, size in self.grid.sizes.items() if dim != "seed"}
        for name in self.reduce:
            arrays[f"{name}_mean"] = self._placeholder(name, cells, "float64", ", mean over seeds")
            arrays[f"{name}_sd"] = self._placeholder(name, cells, "float64", ", SD over seeds")
        return arrays

    def _placeholder(self, name: str, outer: dict[str, int], dtype: str, suffix: str) -> xr.Variable:
        variable, shape = self.variables[name], (*outer.values(), *self.shape_of(name))
        if math.prod(shape) >= 2**59:
            raise ValueError(f"{name} would hold {math.prod(shape):.2g} numbers, more than any array can")
        attrs = variable.attrs | {"long_name": variable.long_name + suffix}
        if "trial" in variable.dims and self.phase_spans:
            attrs["phases"] = self.phase_spans
        return xr.Variable((*outer, *variable.dims), np.broadcast_to(np.zeros((), dtype), shape), attrs)

    @property
    def size(self) -> int:
        """The result's bytes."""
        return sum(array.nbytes for array in self.arrays.values())

    def _swept_coords(self) -> dict[Any, Any]:
        """The sweep's labels. A field that is given by trial has the values that are in force."""
        grid = self.grid
        in_force = {name: values_in_force(grid.config, grid.axes, name) for name in grid.by_trial}
        return grid.coords | {name: (each.dims, each.values) for name, each in in_force.items()}

    @cached_property
    def recipe_digests(self) -> dict[str, str]:
        return {name: digest(self.grid.axes[name]) for name in self.recipes}

    @property
    def coords(self) -> dict[str, Any]:
        has_seeds = self.record or any("seed" in axis.dims for axis in self.grid.axes.values())
        return self.swept_coords | ({"seed": pd.Index(self.seeds)} if has_seeds else {}) | self.labels

    @cached_property
    def _plain_config(self) -> dict[str, Any]:
        return self.config.to_dict()

    @property
    def phase_spans(self) -> str:
        return phase_spans(self._plain_config)

    def to_dict(self, *, listed: bool = False) -> dict[str, Any]:
        """The request as a study file or a result's attributes hold it; if `listed`, with recipes' values."""
        seeds: Any = self.seeds
        if not isinstance(seeds, range):
            seeds = plain_values(seeds)
        elif seeds == range(len(seeds)):
            seeds = len(seeds)
        else:
            seeds = {"start": seeds.start, "stop": seeds.stop, "step": seeds.step}
        return {
            "seeds": seeds,
            "record": list(self.record),
            "reduce": list(self.reduce),
            "config": self._plain_config,
            "sweep": {
                name: self.recipes[name].model_dump(mode="json", exclude_none=True)
                if name in self.recipes and not listed
                else plain_axis(name, axis)
                for name, axis in self.grid.axes.items()
            },
        }


def _labels(grid: Grid, config: Config, dim: str) -> Any:
    if dim in ("state", "next_state", "action"):
        labels = config.task.coords[dim.removeprefix("next_")]
        return pd.Index(labels, labels.dtype)
    return pd.RangeIndex(config.num_trials if dim == "trial" else grid.steps_of(config))
