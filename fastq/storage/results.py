"""Opening a saved result."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.storage import format1
from fastq.storage.files import GROUP, MANIFEST, UNFINISHED, Damaged, Unfinished, local_path, read_metadata
from fastq.storage.lazy import Watched, identity_of, lazy, seed_index, writable
from fastq.storage.provenance import traceable
from fastq.version import check_format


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
    result = traceable(xr.Dataset(writable(variables), coords, saved.attrs))
    result.set_close(saved.close)
    return result
