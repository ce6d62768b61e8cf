"""What measures take from the request itself, and not from the agents' training."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.config import Config
from fastq.measures import READY_MADE, common_states
from fastq.request.axes import label_of
from fastq.request.grid import Grid
from fastq.request.measures import COMMON_STATE, Measure, MeasureError
from fastq.worlds.formulas import names_in


def settings_of(grid: Grid, measures: Mapping[str, Measure], variables: Collection[str]) -> dict[str, Any]:
    """The arguments that are neither variables nor swept, once each measure is known to suit the task."""
    settings = {}
    for name, measure in measures.items():
        try:
            for variant in grid.variants if measure.is_ready_made else ():
                READY_MADE[measure.fingerprint].check(variant)
            for need in measure.needs:
                if need == COMMON_STATE:
                    settings[need] = _by_variant(grid, partial(_common_states, grid), "action")
                elif need not in (*variables, *measures, *grid.axes):
                    settings[need] = _by_variant(grid, label_reader(need))
        except ValueError as error:
            raise MeasureError(name, error) from None
    return settings


def _common_states(grid: Grid, config: Config) -> Array:
    """They must be the same at each end of each parameter's range."""
    usual, of_phases = common_states(config), config.phase_fields()
    changes = [(of_phases.get(name, (0, name))[1], values) for name, values in grid.numbers.items()]
    changes += [each for phase in config.phases for each in config.values_in(phase).items()]
    for name, values in changes:
        for value in {np.min(values), np.max(values)} if name in _first_chances(config) else ():
            if not np.array_equal(common_states(config.replace(**{name: value})), usual):
                raise ValueError(f"{name} = {value} changes which transitions are common")
    return usual


def _first_chances(config: Config) -> set[str]:
    edges, formulas = config.task.edges, config.task.formulas.texts
    first = config.task.start_probabilities[edges.pair // config.task.shape[1]] > 0
    return set().union(
        *(names_in(formulas[code]) for code in np.unique(edges.probability_formula[first]) if code)
    )


def label_reader(field: str) -> Callable[[Config], Any]:
    def read(config: Config) -> Any:
        number, own_name = config.phase_fields().get(field, (None, field))
        value = getattr(config if number is None else config.phases[number], own_name, None)
        if value is None or field == "phases":
            raise ValueError(f"needs {field}, which has no value of its own here")
        return label_of(value)[0]

    return read


def _by_variant(grid: Grid, read: Callable[[Config], Any], *dims: str) -> xr.Variable:
    """Along those of the sweep's dimensions on which it may differ."""
    values = [read(variant) for variant in grid.variants]
    if len(set(map(np.shape, values))) > 1:
        raise ValueError(f"the sweep's cells differ in their {dims[0]}s")
    table = np.array(values)
    if (table == table[0]).all():
        return xr.Variable(dims, table[0, ...])
    along = [dim for dim, length in zip(grid.sizes, grid.codes.shape, strict=True) if length > 1]
    return xr.Variable([*along, *dims], table[grid.codes.squeeze()])
