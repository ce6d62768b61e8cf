"""`Request`: everything that decides a result, checked, and as plain data."""

import base64
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.checks import unknown
from fastq.config import Config
from fastq.request.grid import Grid
from fastq.request.seeds import check_seeds
from fastq.request.variables import DEFAULT_RECORD, VARIABLES, check_names, check_reducible
from fastq.worlds.world import World

ARGUMENTS = ("seeds", "record", "reduce", "config", "sweep")
SIZED_BY = {"trial": "num_trials", "state": "states", "action": "actions", "step": "steps in a trial"}
# Writing a cohort's parameters as decimals would take longer than simulating it.
LONGEST_LIST = 2048


class Request:
    def __init__(
        self,
        config: Config = Config(),  # noqa: B008 (immutable)
        seeds: Any = 1000,
        sweep: Mapping[str, Any] | None = None,
        record: str | Iterable[str] | None = None,
        reduce: str | Iterable[str] | None = None,
    ) -> None:
        if not isinstance(config, Config):
            raise TypeError(f"config must be a fastq.Config, not {type(config).__name__}")
        self.config = config
        self.seeds = check_seeds(seeds)
        self.record = check_names("record", DEFAULT_RECORD if record is None else record)
        self.reduce = check_reducible(check_names("reduce", () if reduce is None else reduce))
        self.wanted = tuple(dict.fromkeys(self.record + self.reduce))
        if not self.wanted:
            raise ValueError("record and reduce are both empty, so the result would hold nothing")
        self.grid = Grid(config, self.seeds, {} if sweep is None else sweep)
        dims = dict.fromkeys(dim for name in self.wanted for dim in VARIABLES[name].dims)
        self.labels = {dim: self._shared_labels(dim) for dim in dims}

    def _shared_labels(self, dim: str) -> Any:
        first, *others = (_labels(variant, dim) for variant in self.grid.variants)
        if not all(len(first) == len(other) and np.array_equal(first, other) for other in others):
            needing = ", ".join(name for name in self.wanted if dim in VARIABLES[name].dims)
            raise ValueError(
                f"sweep: its cells differ in their {SIZED_BY[dim]}, so they cannot share {needing}"
            )
        return first

    @property
    def agents(self) -> int:
        return math.prod(self.grid.shape)

    def shape_of(self, name: str) -> tuple[int, ...]:
        """The variable's shape for one agent."""
        return tuple(len(self.labels[dim]) for dim in VARIABLES[name].dims)

    def dtype_of(self, name: str) -> str:
        return VARIABLES[name].dtype or self.config.dtype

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
        variable, shape = VARIABLES[name], (*outer.values(), *self.shape_of(name))
        if math.prod(shape) >= 2**59:
            raise ValueError(f"{name} would hold {math.prod(shape):.2g} numbers, more than any array can")
        attrs = variable.attrs | {"long_name": variable.long_name + suffix}
        return xr.Variable(
            (*outer, *variable.dims), np.broadcast_to(np.zeros((), dtype), shape), attrs, fastpath=True
        )

    @property
    def size(self) -> int:
        """The result's bytes."""
        return sum(array.nbytes for array in self.arrays.values())

    @property
    def coords(self) -> dict[str, Any]:
        has_seeds = self.record or any("seed" in axis.dims for axis in self.grid.axes.values())
        return self.grid.coords | ({"seed": pd.Index(self.seeds)} if has_seeds else {}) | self.labels

    def to_dict(self) -> dict[str, Any]:
        """The request as a study file or a result's attributes hold it."""
        seeds: Any = self.seeds
        if not isinstance(seeds, range):
            seeds = _plain_values(seeds)
        elif seeds == range(len(seeds)):
            seeds = len(seeds)
        else:
            seeds = {"start": seeds.start, "stop": seeds.stop, "step": seeds.step}
        return {
            "seeds": seeds,
            "record": list(self.record),
            "reduce": list(self.reduce),
            "config": self.config.to_dict(),
            "sweep": {name: _plain_axis(name, axis) for name, axis in self.grid.axes.items()},
        }


def arguments_from(study: Mapping[str, Any]) -> dict[str, Any]:
    """Plain data, as from `Request.to_dict`, as arguments for `simulate` or `Request`."""
    for key, value in study.items():
        if key in Config.model_fields:
            raise ValueError(f"{key} belongs under [config] or [sweep]")
        if key not in ARGUMENTS:
            raise unknown("key", key, ARGUMENTS)
        if key in ("config", "sweep"):
            if not isinstance(value, Mapping):
                raise ValueError(f"{key} must be a table, written [{key}]")
            if misplaced := [name for name in value if name in ARGUMENTS]:
                raise ValueError(f"{misplaced[0]} belongs at the top, before [{key}] and any other table")
    fields = dict(study.get("config", {}))
    published = fields.pop("published", False)
    if not isinstance(published, bool):
        raise ValueError(f"published: must be true or false, not {published!r}")
    # The fields of phases have their sweep names here too, as in `relapse_start = 200`.
    later = {
        name: fields.pop(name)
        for name in list(fields)
        if "phases" in fields and name not in Config.model_fields
    }
    config = Config.published(**fields) if published else Config(**fields)
    return dict(study) | {
        "config": config.replace(**later) if later else config,
        "seeds": _values("seeds", study.get("seeds", 1000)),
        "sweep": {name: _axis(name, axis) for name, axis in study.get("sweep", {}).items()},
    }


def _labels(config: Config, dim: str) -> Any:
    if dim in ("state", "action"):
        labels = config.task.coords[dim]
        return pd.Index(labels, labels.dtype)
    return pd.RangeIndex(config.num_trials if dim == "trial" else config.steps)


def _plain_values(values: Array) -> Any:
    if values.dtype == object:
        plain = np.frompyfunc(_plain_option, 1, 1)(values)
        return plain.tolist()
    if values.dtype.kind not in "biuf":
        return values.astype(str).tolist()
    if values.size <= LONGEST_LIST:
        return values.tolist()
    return {
        "dtype": values.dtype.str,
        "shape": list(values.shape),
        "base64": base64.b64encode(values.tobytes()).decode(),
    }


def _plain_option(option: Any) -> Any:
    if isinstance(option, World):
        return option.model_dump(mode="json", exclude_defaults=True)
    return list(option) if isinstance(option, tuple) else option


def _plain_axis(name: str, axis: xr.DataArray) -> Any:
    if axis.dims == (name,):
        return _plain_values(axis.values)
    coords = {dim: _plain_values(axis[dim].values) for dim in axis.indexes}
    return {"dims": list(axis.dims), "values": _plain_values(axis.values)} | (
        {"coords": coords} if coords else {}
    )


def _values(name: str, plain: Any) -> Any:
    if not isinstance(plain, Mapping):
        return plain
    try:
        if "base64" in plain:
            return np.frombuffer(base64.b64decode(plain["base64"]), plain["dtype"]).reshape(plain["shape"])
        if plain.keys() <= {"start", "stop", "step"}:
            return range(plain.get("start", 0), plain["stop"], plain.get("step", 1))
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError(f"{name}: must be a list, or a range of whole numbers such as {{start = 0, stop = 10}}")


def _axis(name: str, plain: Any) -> Any:
    if not (isinstance(plain, Mapping) and "dims" in plain):
        return _values(name, plain)
    try:
        if plain.keys() - {"coords"} != {"dims", "values"}:
            raise ValueError("takes the keys dims, values and coords")
        dims = [plain["dims"]] if isinstance(plain["dims"], str) else plain["dims"]
        values = _values("values", plain["values"])
        coords = {dim: _values(dim, labels) for dim, labels in plain.get("coords", {}).items()}
        if not isinstance(values, np.ndarray):
            values = _nested(values, len(dims))
        return xr.DataArray(values, coords, dims)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"sweep: {name}: {error}") from None


def _nested(values: Any, depth: int) -> Array:
    """Lists as an array of `depth` dimensions, whose entries may be lists themselves."""
    return (
        np.fromiter(values, object) if depth <= 1 else np.stack([_nested(each, depth - 1) for each in values])
    )
