"""A request on its way to a Dask worker. Its models travel as traces, and its measures by value,
so the worker needs none of the user's files.
"""

import pickle
import sys
from dataclasses import dataclass
from typing import Any

from fastq.engine.device import find_device
from fastq.engine.rules import Rules
from fastq.request.fingerprints import Fingerprint
from fastq.request.measures import MeasureError
from fastq.request.plain import arguments_from
from fastq.request.request import Request
from fastq.run.runner import Runner
from fastq.version import __version__


def pack(request: Request, device: str) -> tuple[Any, ...]:
    """The arguments of `Remote`."""
    measures = {name: _pickled(name, each) for name, each in request.measures.items()}
    return (
        Packed(request.to_dict(listed=True), request.models, request.rules, measures, device, __version__),
    )


def _pickled(name: str, measure: Any) -> bytes:
    import cloudpickle  # it comes with Dask

    names = Fingerprint(measure.function).modules - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[each] for each in names & sys.modules.keys()]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return cloudpickle.dumps(measure)
    except (TypeError, pickle.PicklingError) as error:
        raise MeasureError(name, f"cannot be sent to Dask's workers: {error}") from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


@dataclass(frozen=True)
class Packed:
    study: dict[str, Any]
    models: dict[str, Any]
    rules: list[Rules]
    measures: dict[str, bytes]
    device: str
    version: str


class Remote:
    """It makes its runner where it lands."""

    def __init__(self, packed: Packed) -> None:
        if packed.version != __version__:
            raise ValueError(f"a Dask worker has fastq {__version__}, but the client has {packed.version}")
        measures = {name: pickle.loads(each) for name, each in packed.measures.items()}
        request = Request(**arguments_from(packed.study, packed.models), measures=measures)
        request.rules = packed.rules
        self.packed, self.runner = packed, Runner(request, find_device(packed.device))

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.packed,)
