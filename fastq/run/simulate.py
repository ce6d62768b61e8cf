"""`simulate`, the one entry point."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from numbers import Integral
from typing import Any

import numpy as np
import psutil
import xarray as xr
from rich.filesize import decimal
from tqdm import tqdm

from fastq.config import Config
from fastq.engine.device import DEVICES, find_device
from fastq.request.request import Request
from fastq.run.chunks import Chunks
from fastq.run.reduction import Tally
from fastq.run.runner import Runner, empty_output
from fastq.run.workers import on_cluster, on_threads
from fastq.storage.provenance import describe

MAX_THREADS = 4096
QUIET_SECONDS = 2


def simulate(
    config: Config = Config(),  # noqa: B008 (immutable)
    *,
    seeds: int | Iterable[int] = 1000,
    sweep: Mapping[str, Any] | None = None,
    record: Iterable[str] | None = None,
    reduce: Iterable[str] | None = None,
    store: str | os.PathLike[str] | None = None,
    client: Any = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: bool | None = None,
) -> xr.Dataset:
    """Train one agent for each seed in each cell of the sweep.

    An agent's result depends on its seed label and its parameters alone.

    Parameters
    ----------
    seeds
        A number n, for the labels 0 to n - 1, or the labels themselves.
    sweep
        Values for fields of the config. A list makes a dimension. DataArrays bring their own:
        those that share one are zipped, and one along `seed` gives each agent its own value.
    record
        Variables to keep for every seed. By default, the histories, visits and all outcomes.
    reduce
        Variables to keep as `<name>_mean` and `<name>_sd` over seeds, in flat memory.
    store
        A Zarr folder to stream to. The same call resumes it, and the result is lazy.
    client
        A `dask.distributed.Client` to run on, in place of local threads.
    threads
        The number of local threads. By default, one for each core.
    device
        "cpu" or "cuda".
    progress
        Whether to show a bar. By default, only for long work in a terminal or notebook.
    """
    request = Request(config, seeds, sweep, record, reduce)
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MAX_THREADS):
        raise ValueError(f"threads: must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    if threads is not None and client is not None:
        raise ValueError("threads: would do nothing beside client=, whose workers set their own")
    if client is not None and not hasattr(client, "nthreads"):
        raise TypeError(f"client must be a dask.distributed.Client, not {client!r}")
    if device not in DEVICES:
        raise ValueError(f"device: must be {' or '.join(map(repr, DEVICES))}, not {device!r}")
    # A cluster's GPUs are on its workers, and need not be here.
    local = find_device(device) if client is None else None
    chunks = Chunks.plan(request, device, local.free_bytes() if local else None)

    def run(chunks: Chunks, arrays: Mapping[str, Any], tally: Tally) -> Generator[Tally]:
        if local is None:
            work = on_cluster(request, device, chunks, tally.done, arrays, client)
        else:
            work = on_threads(Runner(request, local), chunks, tally.done, arrays, threads or local.threads)
        with closing(work), _progress(request.agents, chunks.agents_before(tally.done), progress) as show:
            for moments in work:
                tally = tally.add(chunks, moments, arrays)
                show(chunks.agents_before(tally.done))
                yield tally

    if store is not None:
        from fastq.storage.store import fill_store  # Zarr is slow to import

        return fill_store(store, request, device, chunks, run)
    check_memory(request)
    arrays = {
        name: np.empty(array.shape, array.dtype)
        for name, array in request.arrays.items()
        if name not in request.record
    }
    arrays |= {
        name: empty_output(request.grid.shape, request.shape_of(name), request.dtype_of(name))
        for name in request.record
    }
    for _ in run(chunks, arrays, Tally()):
        pass
    # Without `fastpath`, xarray imports all of Dask to see whether these are its arrays.
    variables = {
        name: xr.Variable(each.dims, arrays[name], each.attrs, fastpath=True)
        for name, each in request.arrays.items()
    }
    return xr.Dataset(variables, request.coords, describe(request, device))


def check_memory(request: Request) -> None:
    if request.size > (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"the result takes {decimal(request.size)}, and {decimal(free)} of memory is free; keep "
            "fewer variables with record=, average over seeds with reduce=, or stream to disk with store="
        )


@contextmanager
def _progress(total: int, done: int, wanted: bool | None) -> Iterator[Callable[[int], object]]:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if wanted is None else wanted):
        yield lambda done: None
        return
    delay = 0 if wanted else QUIET_SECONDS
    with tqdm(
        total=total, initial=done, unit=" agents", unit_scale=True, delay=delay, leave=bool(wanted)
    ) as bar:
        yield lambda done: bar.update(done - bar.n)
