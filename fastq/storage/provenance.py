"""What a result says about the request that made it."""

from typing import Any

import numba
import numpy as np
import pydantic_core
import xarray as xr

from fastq.config import Config
from fastq.request.request import Request, arguments_from
from fastq.version import FORMAT, STREAMS, __version__


def describe(request: Request, device: str) -> dict[str, Any]:
    libraries = {module.__name__: module.__version__ for module in (numba, np, xr)}
    versions = {"fastq": __version__, "streams": STREAMS, "device": device} | libraries
    return {
        "fastq_format": FORMAT,
        "request": pydantic_core.to_json(request.to_dict()).decode(),
        "versions": pydantic_core.to_json(versions).decode(),
    }


def request_of(result: xr.Dataset) -> dict[str, Any]:
    """The arguments that made a result: `simulate(**request_of(result))` runs it again."""
    if "request" not in result.attrs:
        raise ValueError("this is not a whole fastq result: it has no 'request' attribute")
    return arguments_from(pydantic_core.from_json(result.attrs["request"]))


def config_of(result: xr.Dataset) -> Config:
    """The Config of a result's selected cell, or of the first cell where none is selected."""
    request = Request(**request_of(result))
    labels, changes = request.grid.coords, {}
    for name, axis in request.grid.axes.items():
        if name not in result.coords:
            raise ValueError(f"the result no longer says which {name} it had; select without drop=True")
        place = (labels[name][1] == result[name].values.flat[0]).argmax()
        changes[name] = axis.values.flat[place]
    return request.config.replace(**changes)
