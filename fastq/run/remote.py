"""A request on its way to a Dask worker. Its models travel as traces, so the worker needs no user's code."""

from dataclasses import dataclass
from typing import Any

from fastq.engine.device import find_device
from fastq.engine.rules import Rules
from fastq.request.plain import arguments_from
from fastq.request.request import Request
from fastq.run.runner import Runner
from fastq.version import __version__


def pack(request: Request, device: str) -> tuple[Any, ...]:
    """The arguments of `Remote`."""
    return (Packed(request.to_dict(), request.models, request.rules, device, __version__),)


@dataclass(frozen=True)
class Packed:
    study: dict[str, Any]
    models: dict[str, Any]
    rules: list[Rules]
    device: str
    version: str


class Remote:
    """It makes its runner where it lands."""

    def __init__(self, packed: Packed) -> None:
        if packed.version != __version__:
            raise ValueError(f"a Dask worker has fastq {__version__}, but the client has {packed.version}")
        request = Request(**arguments_from(packed.study, packed.models))
        request.rules = packed.rules
        self.packed, self.runner = packed, Runner(request, find_device(packed.device))

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.packed,)
