"""Trying a request's measures on a few agents, to learn what they give before any room is made."""

import math

from fastq.engine.cpu import Cpu
from fastq.engine.device import Device
from fastq.request.measures import MeasureError
from fastq.request.request import Request
from fastq.run.runner import Runner
from fastq.storage.tiling import Region, shape_of

SEEDS, CELLS_A_DIMENSION, MOST_BYTES = 8, 3, 2**26


def try_measures(request: Request, device: type[Device] = Cpu) -> None:
    for name, measure in request.measures.items():
        if measure.function is None:
            raise MeasureError(
                name,
                f"a result holds no code to run, so pass its function again, as measures={{{name!r}: ...}}"
                + (f"; it was {measure.source}" if measure.source else ""),
            )
    if request.measures:
        request.settle(Runner(request, device).try_measures(_sample(request)))


def _sample(request: Request) -> Region:
    """The first seeds, in cells from end to end of the sweep, where mixing them would show most."""
    *lengths, seeds = request.grid.shape
    agents = MOST_BYTES // (request.bytes_an_agent(request.wanted) + 256)
    if not request.traced:
        agents = min(agents, SEEDS * CELLS_A_DIMENSION)
    region = [slice(0, length, max((length - 1) // (CELLS_A_DIMENSION - 1), 1)) for length in lengths]
    region.append(slice(0, min(seeds, SEEDS)))
    # As far as it takes, fall back on the two ends of each dimension, on two seeds, and on one cell.
    smaller = [(axis, slice(0, length, max(length - 1, 1))) for axis, length in enumerate(lengths)]
    smaller += [(-1, slice(0, min(seeds, 2))), *((axis, slice(0, 1)) for axis in range(len(lengths)))]
    for axis, part in smaller:
        if math.prod(shape_of(tuple(region))) > agents:
            region[axis] = part
    return tuple(region)
