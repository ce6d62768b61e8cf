"""A request on its way to a Dask worker."""

from typing import Any

from fastq.engine.device import find_device
from fastq.request.request import Request, arguments_from
from fastq.run.runner import Runner
from fastq.version import __version__


def pack(request: Request, device: str) -> tuple[Any, ...]:
    """The arguments of `Remote`."""
    return request.to_dict(), device, __version__


class Remote:
    """A request on a Dask worker. It travels as plain data, and makes its runner where it lands."""

    def __init__(self, study: dict[str, Any], device: str, version: str) -> None:
        if version != __version__:
            raise ValueError(f"a Dask worker has fastq {__version__}, but the client has {version}")
        self.arguments = study, device, version
        self.runner = Runner(Request(**arguments_from(study)), find_device(device))

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, self.arguments
