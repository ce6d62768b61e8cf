"""`Grid`: the values that each cell and agent of a result takes, checked before any work."""

import math
import warnings
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.checks import ArgumentError
from fastq.config import Config
from fastq.models.model import changes, settable
from fastq.request.axes import MAX_CELLS, check_axis, combinations, labels_of, match, storable, varies_by_lane
from fastq.request.phases import check_ends
from fastq.request.recipes import values_from
from fastq.request.seeds import MAX_AGENTS, Seeds
from fastq.request.variables import DIMS, variables_of

NATURAL_FIELDS = ("natural_onset", "natural_reward_boost", "natural_reward_states")


class IdleSweepWarning(UserWarning):
    """A swept field makes no difference."""


class Grid:
    """A grid of conditions, with `seed` as its last dimension.

    Numbers can differ from lane to lane, and are kept as arrays. Any other field needs a
    kernel or tables of its own, so each combination of those is a Config, called a variant.
    Every array here has all the dimensions, with length 1 where it does not vary. Those of the
    numbers have `trial` after them.
    """

    def __init__(self, config: Config, seeds: Seeds, axes: Mapping[str, Any]) -> None:
        if not isinstance(axes, Mapping):
            raise ArgumentError("sweep", f"must map fields to lists of values, not {axes!r}")
        try:
            self.config = config = _suited(config, axes)
            axes = {name: values_from(name, given, config, seeds) for name, given in axes.items()}
            by_lane = {name: varies_by_lane(config, name, axes) for name in axes}
            self.axes = _aligned(
                config, seeds, {name: check_axis(config, name, axes[name], by_lane[name]) for name in axes}
            )
            self.sizes = _sizes(self.axes) | {"seed": len(seeds)}
            if math.prod(self.shape) > MAX_AGENTS:
                raise ValueError(
                    f"{math.prod(self.shape):,} agents are more than the limit of {MAX_AGENTS:,}"
                )
            arrays = {
                name: axis.variable.set_dims([*self.sizes, "trial"]).values
                for name, axis in self.axes.items()
            }
            self.numbers = {name: arrays.pop(name) for name in self.axes if by_lane[name]}
            options = {name: values[..., 0] for name, values in arrays.items()}
            self.variants, self.codes = self._find_variants(config, options)
            check_ends(config, self.axes)
        except ValueError as error:
            raise ArgumentError("sweep", error) from None
        idle = [name for name in self.axes if name in NATURAL_FIELDS]
        if idle and not any(variant.if_natural for variant in self.variants):
            warnings.warn(
                f"sweep: {idle[0]} has no effect, because if_natural is off in every cell",
                IdleSweepWarning,
                stacklevel=4,
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    @property
    def coords(self) -> dict[Any, Any]:
        coords: dict[Any, Any] = {}
        for name, axis in self.axes.items():
            coords |= {dim: storable(axis[dim].values) for dim in axis.indexes}
            coords[name] = axis.dims, labels_of(axis.values)
        return coords | ({"trial": np.arange(self.config.num_trials)} if self.by_trial else {})

    @property
    def by_trial(self) -> list[str]:
        """The fields that are given trial by trial."""
        return [name for name, axis in self.axes.items() if "trial" in axis.dims]

    @property
    def by_agent(self) -> list[str]:
        """The numbers that can differ between agents."""
        return [name for name in self.numbers if self.axes[name].dims != ("trial",)]

    def steps_of(self, variant: Config) -> int:
        """The length of `step`. Walks in all the worlds share that of the longest."""
        return min(variant.steps_per_trial, self._most_steps) if variant.protocol == "walk" else variant.steps

    @cached_property
    def _most_steps(self) -> int:
        return max(variant.steps for variant in self.variants)

    def cells_of(self, variant: int, names: Collection[str]) -> dict[str, Array]:
        """These numbers as [cell, trial], over each of their combinations that a variant has."""
        arrays = {name: self.numbers[name] for name in names if name in self.numbers}
        shape = np.broadcast_shapes((1,) * len(self.sizes), *(each.shape[:-1] for each in arrays.values()))
        members = self.codes == variant
        return {
            name: _members(np.broadcast_to(each, (*shape, each.shape[-1])), members)
            if name in self.by_agent
            else each.reshape(1, -1)
            for name, each in arrays.items()
        }

    def _find_variants(self, config: Config, arrays: dict[str, Array]) -> tuple[list[Config], Array]:
        """A Config for each combination of these fields' values, and which one each cell has."""
        codes, firsts = combinations(arrays, len(self.sizes))
        variants = []
        for code, first in enumerate(firsts):
            fields = {
                name: np.broadcast_to(values, codes.shape).flat[first] for name, values in arrays.items()
            }
            # Every limit on a number is a bound, so a variant's extremes stand for all its cells.
            # A world's parameters limit each other, and `ranges` checks them.
            members = {
                name: _members(values, codes == code)
                for name, values in self.numbers.items()
                if name not in config.task.parameters
            }
            for extreme in (np.min, np.max) if members else (np.max,):
                extremes = {name: extreme(values) for name, values in members.items()}
                variant = config.replace(**fields, **extremes) if self.axes else config
            if lacked := self.numbers.keys() & config.task.parameters.keys() - variant.task.parameters.keys():
                raise ValueError(f"{min(lacked)}: is not a parameter of the world {variant.task.name!r}")
            variants.append(variant)
        return variants, codes


def _suited(config: Config, axes: Mapping[str, Any]) -> Config:
    """The config with the defaults that its cells will have."""
    if "world" in axes and "protocol" not in config.model_fields_set:
        config = config.replace(protocol="walk")
    if "world" in axes:
        first = check_axis(config, "world", axes["world"], by_lane=False).values.flat[0]
        config = config.replace(world=first) if first.parameters else config
    if "model" in axes:
        models = check_axis(config, "model", axes["model"], by_lane=False).values
        if (lost := changes(config.model)) and config.model not in list(models.flat):
            raise ValueError(
                f"model: replaces the config's, so {', '.join(lost)} would do nothing; set that on each model"
            )
        known = {kind: settable(kind) for kind in set(map(type, models.flat))}
        of_any = set().union(*known.values())
        for model, name in product(dict.fromkeys(models.flat), axes):
            if name in changes(model):
                raise ValueError(f"{name}: is swept, so it cannot also be set on the model {model!r}")
            if name in of_any and name not in known[type(model)]:
                raise ValueError(
                    f"{name}: is not a parameter of {type(model).__name__}; sweep each model by itself"
                )
        config = config.replace(model=models.flat[0])
    return config


def _members(values: Array, mask: Array) -> Array:
    """[cell, trial], for the cells that some agent in the mask has."""
    if mask.all():
        return values.reshape(-1, values.shape[-1])
    shared = tuple(axis for axis, size in enumerate(values.shape[:-1]) if size == 1)
    return values[np.broadcast_to(mask.any(axis=shared, keepdims=True), values.shape[:-1])]


def _aligned(config: Config, seeds: Seeds, axes: dict[str, xr.DataArray]) -> dict[str, xr.DataArray]:
    """With each design in the order of the seeds, the trials and the lists that it runs along."""
    lists = {name: labels_of(axis.values) for name, axis in axes.items() if axis.dims == (name,)}
    if len(lists) == len(axes):
        return axes
    known = lists | {"seed": seeds, "trial": range(config.num_trials)}
    # A dimension with a field's name would claim values that the field never took.
    names = {*DIMS, *variables_of([type(config.model)]), *config.fields, *config.phase_fields()}
    reserved = names - known.keys()
    for name in [name for name in axes if name not in lists]:
        for dim in map(str, axes[name].dims):
            if dim in reserved or not dim.isidentifier():
                raise ValueError(f"{name}: a dimension cannot be called {dim!r}")
            if dim == "trial" and "num_trials" in axes:
                raise ValueError(f"{name}: is given by trial, so num_trials cannot be swept")
            if dim in known:
                axes[name] = match(name, axes[name], dim, known[dim])
    return axes


def _sizes(axes: dict[str, xr.DataArray]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name, axis in axes.items():
        for dim, size in zip(map(str, axis.dims), axis.shape, strict=True):
            if dim not in ("seed", "trial") and sizes.setdefault(dim, size) != size:
                raise ValueError(
                    f"{name}: has {size} values along {dim!r}, where another field has {sizes[dim]}"
                )
    xr.align(*axes.values(), join="exact", copy=False)
    if math.prod(sizes.values()) > MAX_CELLS:
        raise ValueError(f"{math.prod(sizes.values()):,} cells are more than the limit of {MAX_CELLS:,}")
    return sizes
