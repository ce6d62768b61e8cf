"""Which agents a result holds, once xarray has selected from it or joined it to others.

Attributes pass through both unchanged, so the labels tell. Those within the recorded request make a
selection. Any others came from a request of which nothing is left, and its config may have been any.
"""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.config import Config
from fastq.request.axes import label_of, labels_of
from fastq.request.in_force import limits_of, phase_in_force
from fastq.request.request import Request
from fastq.request.seeds import Seeds, as_array
from fastq.storage.provenance import changed_recipes, recorded_arguments

Setting = TypeVar("Setting")
RECIPE_ROUNDING = 1e-9  # as a share of its largest value, by which a recipe may differ between machines


class JoinedError(ValueError):
    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"this result {evidence}, so it was joined or relabelled, and its request describes only a "
            "part; use each part by itself, or make the whole in one call"
        )


def holds_all(result: xr.Dataset, name: str, axis: xr.DataArray) -> bool:
    """Whether the result's coordinate has a value for each of the field's, in the same place."""
    if name not in result.coords or dict(result[name].sizes) != dict(axis.sizes):
        return False
    return "trial" not in axis.dims or np.array_equal(result["trial"], np.arange(axis.sizes["trial"]))


def _in_every_trial(result: xr.Dataset, request: Request, name: str) -> xr.DataArray:
    """A field that is given by trial, for the agents that the result still has."""
    axis, asked = request.grid.axes[name], request.grid.coords
    for dim in [dim for dim in map(str, axis.dims) if dim != "trial" and dim in result.coords]:
        labels = request.seeds if dim == "seed" else asked[dim][1] if dim in request.grid.axes else asked[dim]
        places = pd.Index(labels).get_indexer(np.atleast_1d(result[dim].values))
        axis = axis.isel({dim: places.reshape(result[dim].shape)})
    values = axis.values
    if name in changed_recipes(result, request) and holds_all(result, name, axis):
        used = result[name].transpose(*axis.dims).values
        values = np.where(np.isnan(used), values, used)
    return xr.DataArray(values, dims=axis.dims)


def recorded(result: xr.Dataset) -> Request:
    return quiet_request(recorded_arguments(result))


def quiet_request(arguments: Mapping[str, Any]) -> Request:
    """Without its warnings, which were given when it ran."""
    with warnings.catch_warnings(action="ignore"):
        return Request(**arguments)


@dataclass(frozen=True)
class Origin:
    request: Request  # as recorded
    seeds: Seeds
    kept: dict[str, xr.DataArray]  # each swept field's values, along the result's own dimensions
    lost: dict[str, xr.DataArray]  # all the values of the swept fields whose labels were dropped

    @classmethod
    def of(cls, result: xr.Dataset, request: Request | None = None) -> Self:
        request = request or recorded(result)
        _check_dims(result, request)
        _check_labels(result, request)
        axes = request.grid.axes
        labelled = [name for name in axes if name in result.coords and name not in request.grid.by_trial]
        kept = {name: _values(result[name], axes[name]) for name in labelled}
        kept |= {name: _in_every_trial(result, request, name) for name in request.grid.by_trial}
        lost = {name: axis for name, axis in axes.items() if name not in kept}
        return cls(request, kept_seeds(result, request.seeds), kept, lost)

    def at(self, place: Mapping[Any, Any]) -> Self:
        """The origin of `result.isel(place)`, for its settings."""
        return replace(
            self, kept={name: axis.isel(place, missing_dims="ignore") for name, axis in self.kept.items()}
        )

    def phases(self, trials: Array) -> xr.Variable | None:
        """Each agent's phase in these trials, by position; none without phases, or if labels do not say."""
        config = self.request.config
        if not config.phases or self.lost.keys() & limits_of(config):
            return None
        return phase_in_force(config, self.kept, trials)

    def values(self, field: str, unswept: Any) -> Array:
        """The distinct values that a field takes, or none if the result no longer says."""
        return np.unique(self.kept.get(field, [] if field in self.lost else unswept))

    def setting(self, what: str, read: Callable[[Config], Setting]) -> Setting:
        """What `read` finds in the config, which must be the same for all of the agents."""
        first, *others = map(read, self.configs())
        if any(other != first for other in others):
            raise ValueError(
                f"the result's agents may differ in their {what}; choose one cell with .sel(), "
                "and without drop=True"
            )
        return first

    def configs(self) -> Iterator[Config]:
        """Cells that between them have every option, and the extremes of every number, in the last trial."""
        axes = self.kept | self.lost
        axes = {name: axis.isel(trial=-1, missing_dims="ignore") for name, axis in axes.items()}
        places: list[dict[Hashable, Any]] = [{}]
        for axis in axes.values():
            firsts = np.unique(labels_of(axis.values), return_index=True)[1]
            for first in firsts if axis.dtype == object else firsts[[0, -1]]:
                if first:
                    places.append(dict(zip(axis.dims, np.unravel_index(first, axis.shape), strict=True)))
        for place in places:
            # A lost field keeps its whole length, on a dimension that may since have been cut.
            yield self.request.config.replace(
                **{
                    name: axis.values[tuple(place.get(dim, 0) % size for dim, size in axis.sizes.items())]
                    for name, axis in axes.items()
                }
            )


def _check_dims(result: xr.Dataset, request: Request) -> None:
    sizes = request.grid.sizes | {dim: len(labels) for dim, labels in request.labels.items()}
    if "step" in sizes:  # format 1 padded every walk to `steps_per_trial`
        sizes["step"] = max(sizes["step"], *(variant.steps_per_trial for variant in request.grid.variants))
    # A user's own variable may have dimensions of its own, so it is asked only if there is no other.
    recorded = {name: array.dims for name, array in request.arrays.items() if name in result}
    for name, dims in (recorded or dict.fromkeys(map(str, result), tuple(sizes))).items():
        for dim, size in result.variables[name].sizes.items():
            if dim not in dims and (size > 1 or dim not in result.coords):
                raise JoinedError(f"has {name} along {dim!r}")
    for dim, size in sizes.items():
        if result.sizes.get(dim, 0) > size:
            raise JoinedError(f"has {result.sizes[dim]:,} along {dim!r}, where {size:,} were asked for")


def _check_labels(result: xr.Dataset, request: Request) -> None:
    config, asked = request.config, request.swept_coords
    for name in map(str, result.coords):
        if name == "seed" or name in request.labels:
            continue
        labels = result[name].values
        if name in asked:
            known = asked[name][1] if name in request.grid.axes else asked[name]
            if result[name].dims == (name,) and not pd.Index(labels).is_unique:
                raise JoinedError(f"has the same {name} twice")
        elif name in config.phase_fields():
            number, field = config.phase_fields()[name]
            known = label_of(getattr(config.phases[number], field, None))
        elif name in config.fields:
            known = label_of(getattr(config, name))
        elif labels.size == 1 and not set(result[name].dims) & {"seed", *asked, *request.labels}:
            # As after choosing one part of a join along a new dimension.
            raise JoinedError(f"has the label {name} = {labels.item()!r} (if it is only a note, drop it)")
        else:
            continue
        if np.array_equal(labels, known):  # far quicker, for a value in each trial of each agent
            continue
        foreign = labels.ravel()[~pd.Index(labels.ravel()).isin(known.ravel())]
        if foreign.size and changed_recipes(result, request) and known.dtype == float:
            foreign = _beyond_rounding(foreign, np.unique(known[~np.isnan(known)]))
        if foreign.size:
            raise JoinedError(f"has {name} = {foreign[:1].item()!r}, which was not asked for")


def _beyond_rounding(values: Array, known: Array) -> Array:
    """Those of the values that are near to none of the known ones, which are sorted."""
    slack = RECIPE_ROUNDING * abs(known).max()
    return values[np.searchsorted(known, values - slack) == np.searchsorted(known, values + slack, "right")]


def _values(labels: xr.DataArray, axis: xr.DataArray) -> xr.DataArray:
    """The values that a swept field's labels stand for, such as worlds for their names."""
    values = labels.values
    if axis.dtype == object:
        known, firsts = np.unique(labels_of(axis.values), return_index=True)
        values = axis.values.ravel()[firsts[pd.Index(known).get_indexer(values.ravel())]]
    return xr.DataArray(values.astype(axis.dtype).reshape(labels.shape), dims=labels.dims)


def kept_seeds(result: xr.Dataset, asked: Seeds) -> Seeds:
    """The result's seeds, which must be among those asked for; or all of those, if it has no labels."""
    if "seed" not in result.coords:
        return asked
    labels = result.variables["seed"]
    index = labels.to_index() if labels.ndim == 1 else pd.Index(labels.values.ravel())
    if index.dtype.kind not in "iu":
        raise JoinedError("has seeds that are not whole numbers")
    if not index.is_unique:
        raise JoinedError("has the same seed twice")
    # A billion labels are a range, and are never spelled out.
    seeds = range(index.start, index.stop, index.step) if isinstance(index, pd.RangeIndex) else index.values
    if isinstance(asked, range):
        telling = np.array([*seeds[:2], *seeds[-1:]], int) if isinstance(seeds, range) else seeds
        steps, rest = np.divmod(telling - asked.start, asked.step)
        foreign = telling[(rest != 0) | (steps < 0) | (steps >= len(asked))]
    else:
        foreign = np.setdiff1d(as_array(seeds[: len(asked) + 1]), asked)
    if foreign.size:
        raise JoinedError(f"has seed {foreign[0]}, which was not asked for")
    return seeds
