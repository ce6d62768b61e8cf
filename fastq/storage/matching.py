"""Telling whether a request would make a saved result, and if not, why not."""

from pathlib import Path
from typing import Any

import pydantic_core
import xarray as xr

from fastq.models import naming
from fastq.request.request import Request
from fastq.request.seeds import are_same
from fastq.storage.provenance import changed_recipes, models_of, recorded_arguments
from fastq.version import STREAMS


def check_same(path: Path, saved: xr.Dataset, request: Request, *, may_grow: bool = False) -> None:
    """Refuse a saved result that this request would not have made; if it may grow, with its first seeds."""
    streams = pydantic_core.from_json(saved.attrs["versions"])["streams"]
    if streams != STREAMS:
        raise FileExistsError(
            f"{path} was made with random streams {streams}, not this fastq's {STREAMS}; choose another path"
        )
    earlier = Request(**recorded_arguments(saved))
    changed = changed_recipes(saved, earlier)
    if differences := _differences(*_side_by_side(earlier, request, changed, may_grow)):
        if len(differences) == 1 and earlier.dtype != request.dtype and request.grid.config.dtype is None:
            raise FileExistsError(
                f"{path} is in {earlier.dtype}, but this request, with dtype unset, gets {request.dtype}; "
                f"choose another path, or set dtype={earlier.dtype!r} to go on with this one"
            )
        raise FileExistsError(f"{path} holds a different request: {'; '.join(differences[:5])}")
    if changed:
        raise FileExistsError(
            f"{path} was made when the recipe for {changed[0]} gave other values, as it can with another "
            "machine or version of SciPy; choose another path"
        )
    _check_code(path, models_of(saved), earlier, request)
    if saved.data_vars and not is_whole(saved, request):  # a store's attributes come alone
        raise FileExistsError(f"{path} holds only a part of this result")


def _side_by_side(earlier: Request, request: Request, changed: list[str], may_grow: bool) -> tuple[Any, Any]:
    """Both as plain data, and written alike wherever the new one only has more seeds."""
    there, here = earlier.to_dict(), request.to_dict()
    shared = min(len(earlier.seeds), len(request.seeds))
    if not are_same(request.seeds[:shared], earlier.seeds[:shared]):
        return there, here
    if may_grow and shared == len(earlier.seeds):
        here["seeds"] = there["seeds"]
    for name, old in earlier.grid.axes.items():
        # The values of a recipe that has changed are no longer known here.
        if name in changed or (new := request.grid.axes.get(name)) is None:
            continue
        if "seed" in old.dims and "seed" in new.dims and old.head(seed=shared).equals(new.head(seed=shared)):
            here["sweep"][name] = there["sweep"][name]
    return there, here


def _check_code(path: Path, models: dict[str, Any], earlier: Request, request: Request) -> None:
    for name, description in request.models.items():
        # A built-in model changes only with the random streams.
        if name.startswith(naming.CUSTOM) and not naming.is_same(models[name], description):
            raise FileExistsError(
                f"{path} was made when {description['name']} had other rules; choose another path"
            )
    for name, measure in request.measures.items():
        if name not in earlier.measures or earlier.measures[name].fingerprint != measure.fingerprint:
            raise FileExistsError(
                f"{path} was made when the measure {name!r} had other code or used other values, "
                "or by another version of Python; choose another path"
            )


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
