"""Opening a saved result, and telling whether a request would make it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pydantic_core
import xarray as xr

from fastq.request.request import Request
from fastq.storage.provenance import request_of
from fastq.version import FORMAT, STREAMS

# A store is built in this folder inside it, so that until the end it is no Zarr group at all.
UNFINISHED = "fastq-unfinished"


def open(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open a saved result, Zarr or netCDF, without loading its variables."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if is_unfinished(path):
        raise ValueError(f"{path} is unfinished; the call or command that began it will resume it")
    return open_any(path)


def is_unfinished(path: Path) -> bool:
    return (path / UNFINISHED).is_dir() and not (path / "zarr.json").exists()


def open_any(path: Path) -> xr.Dataset:
    options: dict[str, Any] = (
        {"engine": "zarr", "consolidated": False} if path.is_dir() else {"engine": "netcdf4"}
    )
    try:
        result = xr.open_dataset(path, cache=False, **options)
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise ValueError(f"{path} is not a fastq result: it does not open as Zarr or netCDF") from error
    if (found := result.attrs.get("fastq_format")) != FORMAT:
        result.close()
        if found is None:
            raise ValueError(f"{path} is not a fastq result")
        raise ValueError(f"{path} has format {found}, and this fastq reads up to {FORMAT}; upgrade fastq")
    # Zarr gives text as NumPy's StringDType, which older versions of xarray cannot save as netCDF.
    for name, labels in list(result.coords.items()):
        if np.dtype(labels.encoding.get("dtype", labels.dtype)).kind == "T":
            result.coords[name] = labels.dims, labels.values.astype(object)
    return result


def check_same(path: Path, saved: xr.Dataset, request: Request) -> None:
    """Refuse a saved result that this request would not have made."""
    streams = pydantic_core.from_json(saved.attrs["versions"])["streams"]
    if streams != STREAMS:
        raise FileExistsError(f"{path} was made with random streams {streams}, not this fastq's {STREAMS}")
    if differences := _differences(Request(**request_of(saved)).to_dict(), request.to_dict()):
        raise FileExistsError(f"{path} holds a different request: {'; '.join(differences[:5])}")
    if saved.data_vars and not is_whole(saved, request):  # an unfinished store has only its header
        raise FileExistsError(f"{path} holds only a part of this result")


def is_whole(saved: xr.Dataset, request: Request) -> bool:
    """A selection from a result keeps its attributes, but is not what they describe."""
    return all(name in saved and saved[name].shape == array.shape for name, array in request.arrays.items())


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
