"""`simulate`, the one entry point."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from numbers import Integral
from typing import Any

import xarray as xr
from tqdm import tqdm

from fastq.config import Config
from fastq.engine.cpu import Cpu
from fastq.engine.device import DEVICES, find_device
from fastq.request.phases import check_labels_hold
from fastq.request.request import Request
from fastq.run import limits
from fastq.run.chunks import Chunks
from fastq.run.in_memory import fill_memory
from fastq.run.sampling import try_measures
from fastq.run.workers import Cluster, Threads, Workers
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
    measures: Mapping[str, Callable[..., xr.DataArray]] | None = None,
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
        Variables to keep for every seed. By default, the histories, visits and all outcomes,
        or none of them if there is `reduce` or `measures`. "step_*" names all that `fastq.trials` reads.
    reduce
        Variables to keep as `<name>_mean` and `<name>_sd` over seeds, in flat memory.
    measures
        Variables of your own, such as `{"late": lambda doses: doses.isel(trial=-1)}`. Each function
        names what it needs in its arguments, gets a chunk of agents at a time, and returns a DataArray
        that keeps `seed` and the sweep's dimensions. It is recorded unless it is only reduced or used.
    store
        A Zarr folder to stream to. The result is lazy. The same call resumes or mends it, and with
        more seeds grows it.
    client
        A `dask.distributed.Client` to run on, in place of local threads.
    threads
        The number of local threads. By default, one for each core that this job may use.
    device
        "cpu", "cuda", or "python" to run the model on NumPy values, where `print` and a debugger work.
    progress
        Whether to show a bar. By default, only for long work in a terminal or notebook.
    """
    request = Request(config, seeds, sweep, record, reduce, measures, traced=device != "python")
    check_labels_hold(request.grid.config, request.grid.axes)
    check_place(client, threads, device)
    bar = partial(progress_bar, progress, request.agents)
    return carry_out(request, bar, store, client, threads, device, watched=is_watched(progress))


def check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MAX_THREADS):
        raise ValueError(f"threads: must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")


def check_place(client: Any, threads: int | None, device: str) -> None:
    check_threads(threads)
    if threads is not None and client is not None:
        raise ValueError("threads: would do nothing beside client=, whose workers set their own")
    if client is not None and not hasattr(client, "nthreads"):
        raise TypeError(f"client must be a dask.distributed.Client, not {client!r}")
    if device not in DEVICES:
        raise ValueError(f"device: must be {' or '.join(map(repr, DEVICES))}, not {device!r}")
    if device == "python" and (client is not None or threads is not None):
        raise ValueError(
            "device='python' runs one agent at a time in this thread, so it takes no client= or threads="
        )


def carry_out(
    request: Request,
    bar: Callable[[int], AbstractContextManager[Callable[[int], object]]],
    store: str | os.PathLike[str] | None = None,
    client: Any = None,
    threads: int | None = None,
    device: str = "cpu",
    *,
    watched: bool = False,
) -> xr.Dataset:
    """`bar` is opened with the agents that are done already, and is then told of the others."""
    # A cluster's GPUs are on its workers, and need not be here.
    local = find_device(device) if client is None else None
    try_measures(request, local or Cpu)
    chunks = Chunks.plan(request, device, local.free_bytes() if local else None)
    workers: Workers = (
        Threads(request, local, chunks, threads, watched) if local else Cluster(request, device, client)
    )
    if store is not None:
        from fastq.run.streaming import fill_store  # Zarr is slow to import

        return fill_store(store, request, describe(request, device), chunks, workers, bar)
    limits.check_memory(
        request.size,
        "keep fewer variables with record=, average over seeds with reduce=, or stream to disk with store=",
    )
    with bar(0) as advance:
        return fill_memory(request, device, chunks, workers, advance)


def is_watched(wanted: bool | None) -> bool:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return watched if wanted is None else wanted


@contextmanager
def progress_bar(wanted: bool | None, total: int, done: int = 0) -> Iterator[Callable[[int], object]]:
    """A function that adds agents to the bar."""
    if not is_watched(wanted):
        yield lambda agents: None
        return
    delay = 0 if wanted else QUIET_SECONDS
    with tqdm(
        total=total, initial=done, unit=" agents", unit_scale=True, delay=delay, leave=bool(wanted)
    ) as bar:
        yield bar.update
