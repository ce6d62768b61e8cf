"""What a result says about the request that made it."""

from typing import Any

import numba
import numpy as np
import pydantic_core
import xarray as xr

from fastq.request.measures import Measure
from fastq.request.plain import arguments_from
from fastq.request.request import Request
from fastq.request.variables import holds_codes
from fastq.version import FORMAT, STREAMS, __version__


def describe(request: Request, device: str) -> dict[str, Any]:
    libraries = {module.__name__: module.__version__ for module in (numba, np, xr)}
    versions = {"fastq": __version__, "streams": STREAMS, "device": device} | libraries
    measures = {name: each.describe() for name, each in request.measures.items()}
    return {
        "fastq_format": FORMAT,
        "request": pydantic_core.to_json(request.to_dict()).decode(),
        "models": pydantic_core.to_json(request.models).decode(),
        "versions": pydantic_core.to_json(versions).decode(),
    } | ({"measures": pydantic_core.to_json(measures).decode()} if measures else {})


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
