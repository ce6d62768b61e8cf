"""What a result says about the request that made it."""

from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
import pydantic_core
import xarray as xr

from fastq.request.measures import Measure
from fastq.request.plain import arguments_from, as_json, phase_spans
from fastq.request.request import Request
from fastq.request.variables import holds_codes
from fastq.version import FORMAT, STREAMS, __version__


def describe(request: Request, device: str) -> dict[str, Any]:
    libraries = {module.__name__: module.__version__ for module in (numba, np, xr)}
    versions = {"fastq": __version__, "streams": STREAMS, "device": device} | libraries
    measures = {name: each.describe() for name, each in request.measures.items()}
    extras = {"measures": measures, "recipes": request.recipe_digests}
    return {
        "fastq_format": FORMAT,
        "request": as_json(request.to_dict()),
        "models": pydantic_core.to_json(request.models).decode(),
        "versions": pydantic_core.to_json(versions).decode(),
    } | {name: pydantic_core.to_json(each).decode() for name, each in extras.items() if each}


def changed_recipes(result: xr.Dataset, recorded: Request) -> list[str]:
    """The fields whose recipes give other values here than they gave the result."""
    then = pydantic_core.from_json(result.attrs.get("recipes", "{}"))
    return [name for name, now in recorded.recipe_digests.items() if then.get(name) != now]


def traceable(result: xr.Dataset, phases: str | None = None) -> xr.Dataset:
    """Let a variable along `trial` lead back to its request, once it is taken out of the result.

    The request rides in the encoding of `trial`, which is never saved. Arithmetic on two results keeps
    the first's, so each variable also names its phases in an attribute, which xarray drops if they differ.
    Unless they are given, they are read from the request.
    """
    if "trial" not in result.coords or "request" not in result.attrs:
        return result
    if phases := _phases(result.attrs) if phases is None else phases:
        result.variables["trial"].encoding["result"] = dict(result.attrs)
        for variable in result.data_vars.variables.values():
            if "trial" in variable.dims:
                variable.attrs["phases"] = phases
    return result


def as_result(data: xr.DataArray) -> xr.Dataset:
    """A variable, with the attributes of the result that its phases came from, if those are known."""
    attrs = data.trial.encoding.get("result", {}) if "trial" in data.coords else {}
    known = attrs and data.attrs.get("phases") == _phases(attrs)
    # Under no recorded name, since its dimensions may have changed.
    return data.to_dataset(name="values").assign_attrs(attrs if known else {})


def _phases(attrs: Mapping[Any, Any]) -> str:
    return phase_spans(pydantic_core.from_json(attrs["request"]).get("config", {}))


def models_of(result: xr.Dataset) -> dict[str, Any]:
    """The name, source and fingerprint of each model. Format 1 had only the paper's, and does not say."""
    return pydantic_core.from_json(result.attrs.get("models", "{}"))


def recorded_arguments(result: xr.Dataset, *, live: bool = False) -> dict[str, Any]:
    """The request in a result's attributes, which xarray keeps through any selection or join."""
    if "request" not in result.attrs:
        raise ValueError("this is not a whole fastq result: it has no 'request' attribute")
    study = pydantic_core.from_json(result.attrs["request"])
    # Format 1 could average codes. The rest of such a request still runs.
    if (reducible := [name for name in study["reduce"] if not holds_codes(name)]) or study["record"]:
        study["reduce"] = reducible
    described = pydantic_core.from_json(result.attrs.get("measures", "{}"))
    measures = {name: Measure.read(each) for name, each in described.items()}
    return arguments_from(study, models_of(result), live=live) | ({"measures": measures} if measures else {})
