"""Running a request into arrays in memory."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.request.request import Request
from fastq.run.chunks import Chunks, can_taper, tapering
from fastq.run.pages import NewPages
from fastq.run.reduction import Moments, Tally
from fastq.run.runner import Runner
from fastq.run.workers import Threads, Workers, room_for
from fastq.storage.provenance import describe, traceable
from fastq.storage.tiling import Region, shape_of, size_of

CHUNKS_A_TASK, LEAST_TASKS = 8, 256  # a Dask task costs milliseconds
Outcome = tuple[Region, Moments, dict[str, Array]]  # with what was recorded, unless it is in place


def fill_memory(
    request: Request, device: str, chunks: Chunks, workers: Workers, advance: Callable[[int], object]
) -> xr.Dataset:
    recorded = room_for(request, tuple(slice(0, length) for length in chunks.whole))
    is_shared = isinstance(workers, Threads) and workers.asked != 1 and len(chunks) > 1
    pages = NewPages(recorded.values() if is_shared else ())
    reduced = {
        name: np.empty(array.shape, array.dtype)
        for name, array in request.arrays.items()
        if name not in recorded
    }
    arrays = recorded | reduced
    variables = {name: (each.dims, arrays[name], each.attrs) for name, each in request.arrays.items()}
    result = traceable(xr.Dataset(variables, request.coords, describe(request, device)), request.phase_spans)

    if isinstance(workers, Threads):
        regions = tapering(request, workers.count) if device == "cpu" and can_taper(request) else chunks
        jobs = (partial(_run_into, recorded, pages, chunk) for chunk in regions)
    else:
        jobs = (partial(_run, chunk) for chunk in chunks)
    batch = 1 if recorded else min(len(chunks) // LEAST_TASKS + 1, CHUNKS_A_TASK)
    sent_bytes = math.prod(chunks.shape) * request.bytes_an_agent(request.record)
    with closing(workers.map(jobs, batch, sent_bytes)) as outcomes:
        for chunk, moments, sent in outcomes:
            _place(recorded, chunk, sent)
            cells, seeds = chunk[:-1], chunk[-1]
            if not seeds.start:
                tally = Tally(cells)
            tally.add(chunk, moments)
            if seeds.stop == chunks.whole[-1]:
                for name, values in tally.statistics().items():
                    reduced[name][cells] = values.reshape(reduced[name][cells].shape)
            advance(size_of(chunk))
    return result


def _run(chunk: Region, runner: Runner) -> Outcome:
    recorded = room_for(runner.request, chunk)
    return chunk, runner.run(chunk, recorded), recorded


def _run_into(arrays: Mapping[str, Array], pages: NewPages, chunk: Region, runner: Runner) -> Outcome:
    pages.claim()
    *cells, seeds = shape_of(chunk)
    if max(cells, default=1) == 1 or seeds == len(runner.request.seeds):
        return chunk, runner.run(chunk, {name: array[chunk] for name, array in arrays.items()}), {}
    # Some seeds of several cells do not lie side by side, as the kernels need.
    _, moments, recorded = _run(chunk, runner)
    _place(arrays, chunk, recorded)
    return chunk, moments, {}


def _place(arrays: Mapping[str, Array], chunk: Region, recorded: Mapping[str, Array]) -> None:
    for name, values in recorded.items():
        arrays[name][chunk] = values
