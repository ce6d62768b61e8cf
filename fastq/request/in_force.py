"""Which phase is in force in each trial, and what that makes of a field that is given by trial."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.checks import ArgumentError
from fastq.config import Config, Phase
from fastq.request.axes import MAX_CELLS
from fastq.request.schedule import NEVER, Schedule

Axes = Mapping[str, xr.DataArray]
OUTSIDE = -1


def limits_of(config: Config) -> list[str]:
    """The fields that say when its phases are in force."""
    return [f"{phase.name}_{field}" for phase in config.phases for field in ("start", "end")]


def phase_in_force(config: Config, axes: Axes, trials: Array) -> xr.Variable:
    """[*cells, trial]: the position of the phase that began last among those in force, or `OUTSIDE`."""
    limits = {name: axes[name].variable for name in limits_of(config) if name in axes}
    sizes = {dim: size for each in limits.values() for dim, size in each.sizes.items()}
    swept = {name: each.set_dims(sizes).values.reshape(-1, 1).astype(int) for name, each in limits.items()}
    shape = (*sizes.values(), len(trials))
    found = np.broadcast_to(Schedule(config, swept, trials).phase, (math.prod(shape[:-1]), shape[-1]))
    return xr.Variable((*sizes, "trial"), found.reshape(shape))


def values_in_force(config: Config, axes: Axes, name: str) -> xr.Variable:
    """A field's values by trial, after the phases. Those of a phase's field are NaN where they do not act."""
    owner, field = config.phase_fields().get(name, (OUTSIDE, name))
    given = {
        number: values
        for number, phase in enumerate(config.phases)
        if (values := _set_by(config, phase, field, axes)).notnull().any()
    }
    found = axes[name].variable
    if not given:
        return found
    limits: dict[str, Any] = {}
    for number, phase in enumerate(config.phases):
        start, end = f"{phase.name}_start", f"{phase.name}_end"
        # Where a phase leaves the field alone, it is as if it never began.
        limits[start] = xr.DataArray(axes.get(start, phase.start) if number in given else NEVER)
        if number in given and given[number].isnull().any():
            limits[start] = limits[start].where(xr.DataArray(given[number].notnull()), NEVER)
        if number in given and end in axes:
            limits[end] = axes[end]
    sizes = {
        dim: size for each in (found, *given.values(), *limits.values()) for dim, size in each.sizes.items()
    }
    if (size := math.prod(sizes.values())) > max(MAX_CELLS, found.size):
        raise ArgumentError(
            "sweep", f"{name}: with its phases, has {size:,} values; the limit is {MAX_CELLS:,}"
        )
    winner = phase_in_force(config, limits, np.arange(config.num_trials))
    if owner != OUTSIDE:
        return found.where(winner == owner).transpose(..., "trial")
    for number, values in given.items():
        found = found.where(winner != number, values.astype(float))
    return found.astype(axes[name].dtype).transpose(..., "trial")


def _set_by(config: Config, phase: Phase, field: str, axes: Axes) -> xr.Variable:
    """NaN where the phase does not set the field."""
    if (own := axes.get(f"{phase.name}_{field}")) is not None:
        return own.variable
    if (worlds := axes.get(f"{phase.name}_world")) is None:
        return xr.Variable((), config.values_in(phase).get(field, np.nan))
    values = [
        config.values_in(phase.model_copy(update={"world": each})).get(field, np.nan)
        for each in worlds.values.flat
    ]
    return xr.Variable(worlds.dims, np.reshape(values, worlds.shape))
