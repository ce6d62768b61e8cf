"""Running a request into arrays in memory."""

import math
import mmap
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import repeat

import numpy as np

from fastq.arrays import Array
from fastq.request.request import Request
from fastq.run.reduction import Moments, Tally
from fastq.run.runner import Runner
from fastq.run.workers import Threads, Workers, room_for
from fastq.storage.tiling import Region, Tiling, shape_of, size_of

CHUNKS_A_TASK, LEAST_TASKS = 8, 256  # a Dask task costs milliseconds
PAGES_A_PART = 2**12
Outcome = tuple[Region, Moments, dict[str, Array]]  # with what was recorded, unless it is in place


def fill_arrays(
    request: Request, chunks: Tiling, workers: Workers, advance: Callable[[int], object]
) -> dict[str, Array]:
    recorded = room_for(request, tuple(slice(0, length) for length in chunks.whole))
    reduced = {
        name: np.empty(array.shape, array.dtype)
        for name, array in request.arrays.items()
        if name not in recorded
    }
    job = partial(_run_into, recorded) if workers.share_memory else _run
    if isinstance(workers, Threads) and workers.count > 1:
        _claim_pages(recorded.values(), workers.count)
    batch = 1 if recorded else min(len(chunks) // LEAST_TASKS + 1, CHUNKS_A_TASK)
    sent_bytes = math.prod(chunks.shape) * request.bytes_an_agent(request.record)
    with closing(workers.map((partial(job, chunk) for chunk in chunks), batch, sent_bytes)) as outcomes:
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
    return recorded | reduced


def _claim_pages(arrays: Iterable[Array], threads: int) -> None:
    """Every chunk writes to every column, so threads would otherwise clear the same new pages together."""
    pages = [np.asarray(array.base).view(np.uint8)[:: mmap.PAGESIZE] for array in arrays]
    parts = [each[first:][:PAGES_A_PART] for each in pages for first in range(0, len(each), PAGES_A_PART)]
    if len(parts) > len(pages):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(np.copyto, parts, repeat(0)))


def _run(chunk: Region, runner: Runner) -> Outcome:
    recorded = room_for(runner.request, chunk)
    return chunk, runner.run(chunk, recorded), recorded


def _run_into(arrays: Mapping[str, Array], chunk: Region, runner: Runner) -> Outcome:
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
