"""One swept field: its values as users give them, checked and labelled."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.checks import plain, unknown
from fastq.config import REWARD_FIELDS, Config, Phase, check_value
from fastq.models.declarations import Parameter
from fastq.models.model import Model
from fastq.request.seeds import Seeds, as_array
from fastq.worlds.world import World

MAX_CELLS, MAX_VARIANTS = 10**8, 10_000
LANE_FIELDS = (*REWARD_FIELDS, "natural_reward_boost", "natural_onset")


def _field(config: Config, name: str) -> str:
    return config.phase_fields().get(name, (0, name))[1]


def varies_by_lane(config: Config, name: str, swept: Collection[str]) -> bool:
    """Whether the field can differ between the agents of one vector. Their world can only in its numbers."""
    number, field = config.phase_fields().get(name, (None, name))
    if number is not None and field in ("start", "end"):
        phase = config.phases[number]
        if not config.world_in(phase):
            return f"{phase.name}_world" not in swept
        return not any(each.endswith("world") for each in swept) and all(
            config.task.differs_only_in_rewards(each)
            and np.array_equal(each.start_probabilities, config.task.start_probabilities)
            for each in config.worlds
        )
    return field in LANE_FIELDS or isinstance(config.declarations.get(field), Parameter)


def _check_is_sweepable(config: Config, name: str, given: Any) -> None:
    known = [*config.fields, *config.phase_fields()]
    if name not in known:
        raise unknown("field", name, known)
    if name == "dtype":
        raise ValueError("dtype cannot be swept, because a variable has one type")
    if name == "phases":
        raise ValueError("phases cannot be swept whole; name a phase and a field, as in 'relapse_start'")
    is_single = isinstance(given, str | Mapping | World | Model) or getattr(given, "ndim", 1) == 0
    if is_single or not isinstance(given, Iterable):
        raise ValueError(f"{name}: must be a list of values, not {given!r}")
    if isinstance(given, range) and given[MAX_CELLS:]:
        raise ValueError(f"{name}: has more than {MAX_CELLS:,} values")


def check_axis(config: Config, name: str, given: Any, by_lane: bool) -> xr.DataArray:
    """A list runs along a dimension of the field's name. A design is a DataArray with others."""
    _check_is_sweepable(config, name, given)
    if isinstance(given, pd.Series) and given.index.name == "seed":
        given = xr.DataArray(given)
    is_design = isinstance(given, xr.DataArray) and given.dims != (name,)
    values: Any = np.asarray(given) if hasattr(given, "shape") else given
    number_type = _number_type(config, _field(config, name))
    if "trial" in getattr(given, "dims", ()) and (not by_lane or number_type is int):
        raise ValueError(f"{name}: cannot change from trial to trial; only parameters and rewards can")
    if by_lane:
        values = _numbers(name, number_type, values)
        values = values if is_design else _tidy(values)
    else:
        values = _options(config, name, values if is_design else np.fromiter(values, object))
    if not values.size:
        raise ValueError(f"{name}: has no values")
    if values.dtype == float and not np.isfinite([values.min(), values.max()]).all():
        raise ValueError(f"{name}: must be a finite number, not {values[~np.isfinite(values)][0]}")
    if is_design and isinstance(given, xr.DataArray):
        return _design(name, given, values)
    if values.ndim != 1:
        raise ValueError(f"{name}: must be a flat list; give a DataArray for more dimensions")
    labels, counts = np.unique(labels_of(values), return_counts=True)
    if counts.max() > 1:
        hint = (
            "; give each world its own name, with .replace(name=...)" if isinstance(values[0], World) else ""
        )
        raise ValueError(f"{name}: {plain(labels[counts.argmax()])!r} is repeated{hint}")
    return xr.DataArray(values, dims=[name])


def _number_type(config: Config, field: str) -> type:
    if isinstance(parameter := config.declarations.get(field), Parameter):
        return bool if parameter.is_switch else float
    return int if field in ("natural_onset", "start", "end") else float


def _numbers(name: str, dtype: type, given: Any) -> Array:
    values = given if isinstance(given, np.ndarray) else np.fromiter(given, object)
    if values.dtype.kind not in "biuf":
        for value in values.flat:
            if not isinstance(plain(value), int | float):
                raise ValueError(f"{name}: must hold numbers, not {value!r}")
    if values.dtype == np.float32:
        values = values.astype(str)  # its shortest decimal, so that 0.1 stays 0.1
    values = values.astype(float)
    with np.errstate(invalid="ignore"):
        if dtype is not float and (wrong := values[values.astype(dtype) != values]).size:
            raise ValueError(
                f"{name}: must be {'true or false' if dtype is bool else 'whole'}, not {wrong[0]}"
            )
    return values.astype(dtype, copy=False)


def _tidy(values: Array) -> Array:
    """Undo the rounding of `np.arange`, so that `.sel(alpha=0.3)` finds 0.30000000000000004."""
    if values.dtype != float or values.ndim != 1 or not values.size or not np.isfinite(values).all():
        return values
    steps = np.diff(values)
    even = len(values) > 2 and np.allclose(steps, steps[0], rtol=1e-9, atol=0)
    scale = np.full_like(values, abs(values).max()) if even else abs(values)
    # To nine digits, by a power of ten that float64 holds exactly.
    shift = 10.0 ** np.clip(8 - np.floor(np.log10(np.maximum(scale, 1e-300))), 0, 22)
    short = np.rint(values * shift) / shift + 0.0
    return np.where(abs(short - values) <= 1e-13 * scale, short, values)


def _options(config: Config, name: str, values: Array) -> Array:
    """Each value as a Config holds it, so that 'Boltzmann' and 'boltzmann' are one label."""
    checked: dict[Any, Any] = {}
    field, holder = _field(config, name), Phase if name in config.phase_fields() else Config

    def check(value: Any) -> Any:
        key = value if isinstance(value, str | World | Model | type) else repr(plain(value))
        if key not in checked:
            checked[key] = check_value(config.declarations, holder, field, value)
            if checked[key] is None:
                raise ValueError(f"{field}: cannot hold None")
            if len(checked) > MAX_VARIANTS:
                raise ValueError(f"{field}: has more than {MAX_VARIANTS:,} values")
        return checked[key]

    options = np.fromiter(map(check, values.flat), object).reshape(values.shape)
    worlds = {option for option in checked.values() if isinstance(option, World)}
    if len({world.name for world in worlds}) < len(worlds):
        raise ValueError(f"{field}: give each world its own name, with .replace(name=...)")
    kinds = {type(option) for option in checked.values() if isinstance(option, Model)}
    if len({kind.__name__ for kind in kinds}) < len(kinds):
        raise ValueError(f"{field}: give each class its own name")
    return options


def labels_of(values: Array) -> Array:
    if values.dtype != object:
        return values
    return storable(np.array([_label(value) for value in values.flat]).reshape(values.shape))


def label_of(value: Any) -> Array:
    """As an array of one."""
    return labels_of(np.fromiter([value], object))


def combinations(fields: Mapping[str, Array], ndim: int) -> tuple[Array, Array]:
    """The number of each cell's combination of these fields' values, and the first cell that has each."""
    codes, firsts = np.zeros((1,) * ndim, int), np.zeros(1, int)
    for values in fields.values():
        options, own = np.unique(labels_of(values), return_inverse=True)
        codes = codes * len(options) + own.reshape(values.shape)
        _, firsts, renumbered = np.unique(codes, return_index=True, return_inverse=True)
        codes = renumbered.reshape(codes.shape)
        if len(firsts) > MAX_VARIANTS:
            raise ValueError(f"{', '.join(fields)} make more than {MAX_VARIANTS:,} combinations")
    return codes, firsts


def _label(value: Any) -> Any:
    if isinstance(value, Model):
        return repr(value).removesuffix("()")
    if isinstance(value, World):
        return value.name
    return str(list(value)) if isinstance(value, tuple) else value


def storable(labels: Array) -> Array:
    # Zarr has no standard for fixed-width strings.
    return labels.astype(object) if labels.dtype.kind == "U" else labels


def _design(name: str, given: xr.DataArray, values: Array) -> xr.DataArray:
    labels = {}
    for dim, index in given.indexes.items():
        if isinstance(index, pd.MultiIndex) or index.hasnans or not index.is_unique:
            raise ValueError(f"{name}: the labels of {dim!r} must be plain, distinct and not NaN")
        labels[dim] = index.to_numpy() if index.dtype.kind in "biuf" else index.map(str).to_numpy(object)
    return xr.DataArray(values, labels, given.dims)


def match(name: str, axis: xr.DataArray, dim: str, labels: Seeds) -> xr.DataArray:
    """Bring a design into the order of the seeds, or of another field's list, that it runs along."""
    if dim not in axis.indexes:
        if axis.sizes[dim] != len(labels):
            raise ValueError(
                f"{name}: has {axis.sizes[dim]:,} values along {dim}, but there are {len(labels):,}"
            )
        return axis
    positions = pd.Index(_tidy(axis[dim].values)).get_indexer(as_array(labels[: axis.sizes[dim] + 1]))
    if (positions < 0).any():
        raise ValueError(f"{name}: has no value for {dim} {labels[positions.argmin()]}")
    is_in_order = np.array_equal(positions, np.arange(axis.sizes[dim]))
    return axis.drop_vars(dim) if is_in_order else axis.drop_vars(dim).isel({dim: positions})
