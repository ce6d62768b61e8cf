"""`Sweep`: the values that each cell and agent of a result takes, checked before any work."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from fastq.checks import plain, unknown
from fastq.config import Config
from fastq.engine.layout import Array
from fastq.schedule import LANE_FIELDS
from fastq.seeds import MAX_AGENTS, Seeds, as_array
from fastq.variables import VARIABLES
from fastq.world import World

MAX_CELLS, MAX_VARIANTS = 10**8, 10_000
RESERVED_DIMS = {"trial", "state", "action", "step", "statistic", *VARIABLES}


class Sweep:
    """A grid of conditions, with `seed` as its last dimension.

    Numbers can differ from lane to lane, and are kept as arrays. Any other field needs a
    kernel or tables of its own, so each combination of those is a Config, called a variant.
    Every array here has all the dimensions, with length 1 where it does not vary.
    """

    def __init__(self, config: Config, seeds: Seeds, axes: Mapping[str, Any]) -> None:
        if not isinstance(axes, Mapping):
            raise ValueError(f"sweep: must map fields to lists of values, not {axes!r}")
        try:
            self.axes = {name: _check_axis(config, seeds, name, values) for name, values in axes.items()}
            self.sizes = _sizes(self.axes) | {"seed": len(seeds)}
            if math.prod(self.shape) > MAX_AGENTS:
                raise ValueError(
                    f"{math.prod(self.shape):,} agents are more than the limit of {MAX_AGENTS:,}"
                )
            arrays = {name: self._expand(axis) for name, axis in self.axes.items()}
            self.numbers = {name: arrays.pop(name) for name in self.axes if _varies_by_lane(config, name)}
            self.variants, self.codes = self._find_variants(config, arrays)
        except ValueError as error:
            raise ValueError(f"sweep: {error}") from None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    @property
    def coords(self) -> dict[Any, Any]:
        coords: dict[Any, Any] = {}
        for name, axis in self.axes.items():
            coords |= {dim: _storable(axis[dim].values) for dim in axis.indexes}
            coords[name] = axis.dims, _labels(axis.values)
        return coords

    def _expand(self, axis: xr.DataArray) -> Array:
        return axis.variable.set_dims(list(self.sizes)).values

    def _find_variants(self, config: Config, arrays: dict[str, Array]) -> tuple[list[Config], Array]:
        codes = np.zeros((1,) * len(self.sizes), int)
        firsts = np.zeros(1, int)
        for values in arrays.values():
            options, own = np.unique(_labels(values), return_inverse=True)
            codes = codes * len(options) + own.reshape(values.shape)
            _, firsts, renumbered = np.unique(codes, return_index=True, return_inverse=True)
            codes = renumbered.reshape(codes.shape)
            if len(firsts) > MAX_VARIANTS:
                raise ValueError(f"{', '.join(arrays)} make more than {MAX_VARIANTS:,} combinations")
        variants = []
        for code, first in enumerate(firsts):
            fields = {
                name: np.broadcast_to(values, codes.shape).flat[first] for name, values in arrays.items()
            }
            # Every limit on a number is a bound, so a variant's extremes stand for all its cells.
            members = {name: _members(values, codes == code) for name, values in self.numbers.items()}
            for extreme in (np.min, np.max):
                extremes = {name: extreme(values) for name, values in members.items()}
                variant = config.replace(**fields, **extremes) if self.axes else config
            variants.append(variant)
        return variants, codes


def _members(values: Array, mask: Array) -> Array:
    if mask.all():
        return values
    shared = tuple(axis for axis, size in enumerate(values.shape) if size == 1)
    return values[np.broadcast_to(mask.any(axis=shared, keepdims=True), values.shape)]


def _field(config: Config, name: str) -> str:
    return config.phase_fields().get(name, (0, name))[1]


def _varies_by_lane(config: Config, name: str) -> bool:
    return _field(config, name) in LANE_FIELDS


def _check_axis(config: Config, seeds: Seeds, name: str, given: Any) -> xr.DataArray:
    known = [*Config.model_fields, *config.phase_fields()]
    if name not in known:
        raise unknown("field", name, known)
    if name == "dtype":
        raise ValueError("dtype cannot be swept, because a variable has one type")
    if name == "phases":
        raise ValueError("phases cannot be swept whole; name a phase and a field, as in 'relapse_start'")
    if (
        isinstance(given, str | Mapping | World)
        or not isinstance(given, Iterable)
        or getattr(given, "ndim", 1) == 0
    ):
        raise ValueError(f"{name}: must be a list of values, not {given!r}")
    is_design = isinstance(given, xr.DataArray) and given.dims != (name,)
    values: Any = np.asarray(given) if hasattr(given, "shape") else given
    if isinstance(values, range) and values[MAX_CELLS:]:
        raise ValueError(f"{name}: has more than {MAX_CELLS:,} values")
    if _varies_by_lane(config, name):
        values = _numbers(name, _field(config, name), values)
        values = values if is_design else _tidy(values)
    else:
        values = _options(_field(config, name), values if is_design else np.fromiter(values, object))
    if not values.size:
        raise ValueError(f"{name}: has no values")
    if is_design and isinstance(given, xr.DataArray):
        return _align(
            name, xr.DataArray(values, {dim: given[dim].values for dim in given.indexes}, given.dims), seeds
        )
    if values.ndim != 1:
        raise ValueError(f"{name}: must be a flat list; give a DataArray for more dimensions")
    labels, counts = np.unique(_labels(values), return_counts=True)
    if counts.max() > 1:
        hint = "; give each world its own name" if isinstance(values[0], World) else ""
        raise ValueError(f"{name}: {plain(labels[counts.argmax()])!r} is repeated{hint}")
    return xr.DataArray(values, dims=[name])


def _numbers(name: str, field: str, given: Any) -> Array:
    values = given if isinstance(given, np.ndarray) else np.fromiter(given, object)
    if values.dtype.kind not in "biuf":
        for value in values.flat:
            if not isinstance(plain(value), int | float):
                raise ValueError(f"{name}: must hold numbers, not {value!r}")
    if values.dtype == np.float32:
        values = values.astype(str)  # its shortest decimal, so that 0.1 stays 0.1
    values = values.astype(float)
    dtype = {"addicted": bool, "natural_onset": int, "start": int}.get(field, float)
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
    shift = 10.0 ** np.clip(8 - np.floor(np.log10(np.maximum(scale, 1e-300))), 0, 22)
    short = np.rint(values * shift) / shift + 0.0
    return np.where(abs(short - values) <= 1e-13 * scale, short, values)


def _options(field: str, values: Array) -> Array:
    """Each value as a Config holds it, so that 'Boltzmann' and 'boltzmann' are one label."""
    checked: dict[Any, Any] = {}

    def check(value: Any) -> Any:
        key = value if isinstance(value, World) else repr(value)
        if key not in checked:
            checked[key] = Config.check_field(field, value)
            if checked[key] is None:
                raise ValueError(f"{field}: must hold worlds, not None")
            if len(checked) > MAX_VARIANTS:
                raise ValueError(f"{field}: has more than {MAX_VARIANTS:,} values")
        return checked[key]

    options = np.fromiter(map(check, values.flat), object).reshape(values.shape)
    worlds = {option for option in checked.values() if isinstance(option, World)}
    if len({world.name for world in worlds}) < len(worlds):
        raise ValueError(f"{field}: give each world its own name, which is its label")
    return options


def _labels(values: Array) -> Array:
    if values.dtype != object:
        return values
    labels = [
        value.name if isinstance(value, World) else str(list(value)) if isinstance(value, tuple) else value
        for value in values.flat
    ]
    return _storable(np.array(labels).reshape(values.shape))


def _storable(labels: Array) -> Array:
    # Zarr has no standard for fixed-width strings.
    return labels.astype(object) if labels.dtype.kind == "U" else labels


def _align(name: str, axis: xr.DataArray, seeds: Seeds) -> xr.DataArray:
    if "seed" not in axis.dims:
        return axis
    if "seed" in axis.indexes:
        if not axis.indexes["seed"].is_unique:
            raise ValueError(f"{name}: a seed label is repeated")
        positions = axis.indexes["seed"].get_indexer(as_array(seeds[: axis.sizes["seed"] + 1]))
        if (positions < 0).any():
            raise ValueError(f"{name}: has no value for seed {seeds[positions.argmin()]}")
        return axis.drop_vars("seed").isel(seed=positions)
    if axis.sizes["seed"] != len(seeds):
        raise ValueError(
            f"{name}: has {axis.sizes['seed']:,} values along seed, but there are {len(seeds):,} seeds"
        )
    return axis


def _sizes(axes: dict[str, xr.DataArray]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name, axis in axes.items():
        for dim, size in zip(map(str, axis.dims), axis.shape, strict=True):
            if dim in RESERVED_DIMS or not dim.isidentifier() or (dim in axes and axes[dim].dims != (dim,)):
                raise ValueError(f"{name}: a dimension cannot be called {dim!r}")
            if dim != "seed" and sizes.setdefault(dim, size) != size:
                raise ValueError(
                    f"{name}: has {size} values along {dim!r}, where another field has {sizes[dim]}"
                )
    xr.align(*axes.values(), join="exact", copy=False)
    if math.prod(sizes.values()) > MAX_CELLS:
        raise ValueError(f"{math.prod(sizes.values()):,} cells are more than the limit of {MAX_CELLS:,}")
    return sizes
