"""Sharing out chunks among local threads or a Dask cluster. Results come back in order."""

import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.request.request import Request
from fastq.run.chunks import Chunks, Region, shape_of
from fastq.run.remote import Remote, pack
from fastq.run.runner import Runner, empty_output

Moments = dict[str, Array]
CHUNKS_A_TASK = 8  # a Dask task costs milliseconds


def run_chunk(
    runner: Runner, region: Region, arrays: Mapping[str, Any] | None
) -> tuple[Moments, dict[str, Array]]:
    """Run a chunk into NumPy or Zarr `arrays`, or without them return what it recorded."""
    request = runner.request
    if arrays is not None and all(isinstance(arrays[name], np.ndarray) for name in request.record):
        return runner.run(region, {name: arrays[name][region] for name in request.record}), {}
    recorded = {
        name: empty_output(shape_of(region), request.shape_of(name), request.dtype_of(name))
        for name in request.record
    }
    moments = runner.run(region, recorded)
    if arrays is None:
        return moments, recorded
    for name, values in recorded.items():
        arrays[name][region] = values
    return moments, {}


def on_threads(
    runner: Runner, chunks: Chunks, first: int, arrays: Mapping[str, Any], threads: int
) -> Generator[Moments]:
    runner.compile()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="fastq")
    try:
        regions = map(chunks.region, range(first, len(chunks)))
        futures = (pool.submit(run_chunk, runner, region, arrays) for region in regions)
        for moments, _ in _in_order(futures, lambda: 8 * threads):
            yield moments
    finally:
        runner.stop()
        pool.shutdown(cancel_futures=True)


def on_cluster(
    request: Request, device: str, chunks: Chunks, first: int, arrays: Mapping[str, Any], client: Any
) -> Generator[Moments]:
    """Each task uses one core. Tasks write the same bytes every time, so Dask may repeat them."""
    shared = {name: arrays[name] for name in request.record}
    in_memory = any(isinstance(array, np.ndarray) for array in shared.values())
    key = f"fastq-{uuid.uuid4().hex}"
    # A task, unlike scattered data, is computed again if its worker dies.
    runner = client.submit(Remote, *pack(request, device), key=f"request-{key}")
    slots = max(sum(client.nthreads().values()), 1)
    batch = 1 if in_memory else min(max((len(chunks) - first) // (4 * slots), 1), CHUNKS_A_TASK)

    def submit(start: int) -> Any:
        regions = [chunks.region(number) for number in range(start, min(start + batch, len(chunks)))]
        return client.submit(_run_batch, runner, regions, None if in_memory else shared, key=(key, start))

    futures = map(submit, range(first, len(chunks), batch))
    # Asked each time, because a cluster's workers come and go.
    for results in _in_order(futures, lambda: 4 * max(sum(client.nthreads().values()), 1)):
        for region, moments, recorded in results:
            for name, values in recorded.items():
                arrays[name][region] = values
            yield moments


def _run_batch(
    remote: Remote, regions: list[Region], arrays: Mapping[str, Any] | None
) -> list[tuple[Any, ...]]:
    return [(region, *run_chunk(remote.runner, region, arrays)) for region in regions]


def _in_order(futures: Iterable[Any], window: Callable[[], int]) -> Generator[Any]:
    """Results of futures that are made on demand, a bounded number ahead."""
    upcoming, running = iter(futures), deque[Any]()
    try:
        while True:
            running.extend(islice(upcoming, max(window() - len(running), 0)))
            if not running:
                return
            result = running[0].result()
            running.popleft()
            yield result
    finally:
        for future in running:
            future.cancel()
