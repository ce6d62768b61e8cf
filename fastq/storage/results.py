"""Opening a saved result, and telling whether a request would make it."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydantic_core
import xarray as xr

from fastq.models import naming
from fastq.request.request import Request
from fastq.request.seeds import are_same
from fastq.storage import format1
from fastq.storage.files import GROUP, MANIFEST, UNFINISHED, Damaged, Unfinished, local_path, read_metadata
from fastq.storage.lazy import Watched, identity_of, lazy, seed_index
from fastq.storage.provenance import changed_recipes, models_of, recorded_arguments, traceable
from fastq.version import STREAMS, check_format


def open(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open a saved result, Zarr or netCDF, without loading its variables.

    A store gives the values that were written to it, or an OSError that names the damaged file.
    """
    path = local_path("path", path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if is_unfinished(path):
        if format1.unfinished_attrs(path):
            raise Unfinished(f"{path} is unfinished: it {format1.CANNOT_RESUME}")
        raise Unfinished(f"{path} is unfinished; the call or command that began it will resume it")
    return _open_store(path) if is_store(path) else _open_other(path)


def is_unfinished(path: Path) -> bool:
    return (path / UNFINISHED).is_dir() and not (path / GROUP).exists()


def surviving_attrs(path: Path) -> dict[str, Any]:
    """A damaged store's attributes, from either of their two copies."""
    from fastq.storage.manifest import Manifest

    return found.attrs if (found := Manifest.load(path)) else read_metadata(path).get("attributes", {})


def is_store(path: Path) -> bool:
    """Whether the folder has a manifest or once had, unlike format 1 and what xarray saves."""
    return (path / MANIFEST).is_dir() or MANIFEST in _members(path)


def _members(path: Path) -> list[str]:
    return list((read_metadata(path).get("consolidated_metadata") or {}).get("metadata", ()))


def _open_store(path: Path) -> xr.Dataset:
    from fastq.storage import header, manifest  # Zarr is slow to import

    if (contents := manifest.Manifest.load(path)) is None:
        raise Damaged.file(path, manifest.PATH, "is missing or corrupt")
    saved = _open_dataset(header.in_memory(contents.read_header(path)), engine="zarr", consolidated=True)
    variables = {
        name: lazy(saved.variables[name], partial(shards.read, [path]))
        for name, shards in contents.layout.variables.items()
    }
    return _labelled(saved, variables, None if contents.seeds is None else pd.RangeIndex(*contents.seeds))


def _open_other(path: Path) -> xr.Dataset:
    identity = identity_of(path)
    format1.check_files(path, _members(path))
    try:
        if path.is_dir():
            from zarr.storage import LocalStore

            saved = _open_dataset(LocalStore(path, read_only=True), engine="zarr", consolidated=False)
        else:
            saved = _open_dataset(path, engine="netcdf4")
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise ValueError(f"{path} is not a fastq result: it does not open as Zarr or netCDF") from error
    try:
        check_format(path, saved.attrs)
    except ValueError:
        saved.close()
        raise
    variables = {
        str(name): lazy(each.variable, Watched(str(name), each.variable, path, identity))
        for name, each in saved.data_vars.items()
    }
    return _labelled(saved, variables, None)


def _open_dataset(source: Any, **options: Any) -> xr.Dataset:
    # An index would load its labels, and `seed` may have billions.
    return xr.open_dataset(source, cache=False, create_default_indexes=False, **options)


def _labelled(saved: xr.Dataset, variables: Mapping[str, xr.Variable], seeds: pd.Index | None) -> xr.Dataset:
    coords: dict[Any, Any] = {}
    for name, labels in saved.coords.variables.items():
        if name == "seed" and labels.dims == ("seed",):
            coords[name] = seed_index(labels) if seeds is None else seeds
        else:
            # Zarr gives text as NumPy's StringDType, which older versions of xarray cannot save as netCDF.
            is_text = np.dtype(labels.encoding.get("dtype", labels.dtype)).kind == "T"
            coords[name] = (
                labels.dims,
                labels.values.astype(object) if is_text else labels.values,
                labels.attrs,
            )
    result = traceable(xr.Dataset(variables, coords, saved.attrs))
    result.set_close(saved.close)
    return result


def check_same(path: Path, saved: xr.Dataset, request: Request, *, may_grow: bool = False) -> None:
    """Refuse a saved result that this request would not have made; if it may grow, with its first seeds."""
    streams = pydantic_core.from_json(saved.attrs["versions"])["streams"]
    if streams != STREAMS:
        raise FileExistsError(
            f"{path} was made with random streams {streams}, not this fastq's {STREAMS}; choose another path"
        )
    earlier = Request(**recorded_arguments(saved))
    there, here = earlier.to_dict(), request.to_dict()
    shared = min(len(earlier.seeds), len(request.seeds))
    if are_same(request.seeds[:shared], earlier.seeds[:shared]):
        if may_grow and shared == len(earlier.seeds):
            here["seeds"] = there["seeds"]
        for name, axis in earlier.grid.axes.items():
            # The values of a recipe that has changed are no longer known here.
            grown = None if name in changed_recipes(saved, earlier) else request.grid.axes.get(name)
            if (
                grown is not None
                and "seed" in grown.dims
                and "seed" in axis.dims
                and axis.head(seed=shared).equals(grown.head(seed=shared))
            ):
                here["sweep"][name] = there["sweep"][name]
    if differences := _differences(there, here):
        if len(differences) == 1 and earlier.dtype != request.dtype and request.grid.config.dtype is None:
            raise FileExistsError(
                f"{path} is in {earlier.dtype}, but this request, with dtype unset, gets {request.dtype}; "
                f"choose another path, or set dtype={earlier.dtype!r} to go on with this one"
            )
        raise FileExistsError(f"{path} holds a different request: {'; '.join(differences[:5])}")
    for name in changed_recipes(saved, earlier):
        raise FileExistsError(
            f"{path} was made when the recipe for {name} gave other values, as it can with another "
            "machine or version of SciPy; choose another path"
        )
    described = models_of(saved)
    for name, description in request.models.items():
        # A built-in model changes only with the random streams.
        if name.startswith(naming.CUSTOM) and not naming.is_same(described[name], description):
            raise FileExistsError(
                f"{path} was made when {description['name']} had other rules; choose another path"
            )
    for name, measure in request.measures.items():
        if name not in earlier.measures or earlier.measures[name].fingerprint != measure.fingerprint:
            raise FileExistsError(
                f"{path} was made when the measure {name!r} had other code or used other values, "
                "or by another version of Python; choose another path"
            )
    if saved.data_vars and not is_whole(saved, request):  # a store's attributes come alone
        raise FileExistsError(f"{path} holds only a part of this result")


def is_whole(saved: xr.Dataset, request: Request) -> bool:
    """A selection from a result keeps its attributes, but is not what they describe."""
    # Format 1 did not add the share that found it to a reduced time.
    reduced = pydantic_core.from_json(saved.attrs["request"])["reduce"]
    added = [f"{name}_{part}" for name in request.reduce if name not in reduced for part in ("mean", "sd")]
    arrays = {name: array for name, array in request.arrays.items() if name not in added}
    return all(name in saved and _fits(saved[name], array) for name, array in arrays.items())


def _fits(saved: xr.DataArray, expected: xr.Variable) -> bool:
    """Format 1 padded every walk to `steps_per_trial`."""
    return saved.dims == expected.dims and all(
        saved.sizes[dim] >= size if dim == "step" else saved.sizes[dim] == size
        for dim, size in expected.sizes.items()
    )


def _differences(there: Any, here: Any, place: str = "") -> list[str]:
    if not (isinstance(there, dict) and isinstance(here, dict)):
        return [] if there == here else [f"{place} is {there!r:.60} there and {here!r:.60} here"]
    keys = there | here
    found = [
        line
        for key in keys
        for line in _differences(there.get(key), here.get(key), f"{place}.{key}".lstrip("."))
    ]
    if place == "sweep" and not found and list(there) != list(here):
        return [f"sweep is in the order {list(there)} there and {list(here)} here"]
    return found
