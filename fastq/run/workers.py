"""Sharing out jobs among local threads or a Dask cluster. Results come back in order."""

import signal
import sys
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from threading import Event, Thread, current_thread, main_thread
from typing import Any, Protocol, TypeVar

from tqdm import tqdm

from fastq.arrays import Array
from fastq.engine.device import Device
from fastq.request.request import Request
from fastq.run import limits
from fastq.run.chunks import Chunks
from fastq.run.remote import Remote, pack
from fastq.run.runner import Runner, empty_output
from fastq.storage.tiling import Region, shape_of

Result = TypeVar("Result")
Job = Callable[[Runner], Result]
# An adaptive cluster grows only while each core has more than 5 s of tasks waiting.
TASKS_A_CORE, MOST_TASKS = 256, 2**14
NOTICE_SECONDS = 1.5
WAITING_BYTES = 2**28  # of results that wait for the client, for each core


class Workers(Protocol):
    def check(self, test: Callable[[], None]) -> None:
        """Call a function on each worker, so that it can refuse a run before any work."""

    def map(self, jobs: Iterable[Job[Result]], batch: int = 1, sent_bytes: int = 0) -> Generator[Result]:
        """Where sending has a cost, `batch` jobs go together, and each sends back about `sent_bytes`."""


@dataclass(frozen=True)
class Threads:
    request: Request
    device: type[Device]
    chunks: Chunks
    asked: int | None  # the number of threads, if the user gave it
    watched: bool = False

    @cached_property
    def count(self) -> int:
        """By default, one for each core of this job, as far as its memory has room for their chunks."""
        if self.asked or len(self.chunks) == 1:
            return self.asked or 1
        cores, each = min(self.device.threads, limits.cores()), 2 * self.chunks.bytes_a_chunk(self.request)
        if cores * each < limits.SMALL_BYTES:
            return cores
        return max(min(cores, limits.free_memory() // each), 1)

    def check(self, test: Callable[[], None]) -> None:
        test()

    def map(self, jobs: Iterable[Job[Result]], batch: int = 1, sent_bytes: int = 0) -> Generator[Result]:
        runner = Runner(self.request, self.device)
        with _notices(self.watched) as announce, _keeping_ctrl_c():
            runner.compile(announce)
        if not self.request.traced:  # where a debugger and Ctrl-C can reach the model
            yield from (job(runner) for job in jobs)
            return
        pool = ThreadPoolExecutor(self.count, thread_name_prefix="fastq")
        try:
            yield from _in_order((pool.submit(job, runner) for job in jobs), lambda: 8 * self.count)
        finally:
            runner.stop()
            pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Cluster:
    """Each task uses one core. Jobs give the same bytes every time, so Dask may repeat them."""

    request: Request
    device: str
    client: Any

    def check(self, test: Callable[[], None]) -> None:
        for error in self.client.run(test, on_error="return").values():
            if error is not None:
                raise error

    def map(self, jobs: Iterable[Job[Result]], batch: int = 1, sent_bytes: int = 0) -> Generator[Result]:
        key, upcoming = f"fastq-{uuid.uuid4().hex}", iter(jobs)
        # A task, unlike scattered data, is computed again if its worker dies.
        remote = self.client.submit(Remote, *pack(self.request, self.device), key=f"request-{key}")
        futures = (
            self.client.submit(_Batch(some), remote, key=(key, number), priority=-number)
            for number, some in enumerate(iter(lambda: list(islice(upcoming, batch)), []))
        )
        for results in _in_order(futures, lambda: self._window(sent_bytes)):
            yield from results

    def _window(self, sent_bytes: int) -> int:
        cores = max(sum(self.client.nthreads().values()), 1)  # asked each time: workers come and go
        each = min(TASKS_A_CORE, MOST_TASKS // cores, WAITING_BYTES // max(sent_bytes, 1))
        return max(each, 4) * cores


@dataclass(frozen=True)
class _Batch:
    jobs: list[Job[Any]]

    def __call__(self, remote: Remote) -> list[Any]:
        return [job(remote.runner) for job in self.jobs]


@contextmanager
def _notices(watched: bool) -> Iterator[Callable[[str], object]]:
    """A function that says what is being waited for. Its words show only if the wait is long."""
    latest, done = [""], Event()

    def show() -> None:
        shown = ""
        while not done.wait(NOTICE_SECONDS):
            if shown != (shown := latest[-1]):
                tqdm.write(f"fastq: {shown} (it is kept for next time)", file=sys.stderr)

    if watched:
        Thread(target=show, daemon=True).start()
    try:
        yield latest.append
    finally:
        done.set()


@contextmanager
def _keeping_ctrl_c() -> Iterator[None]:
    """LLVM calls back into Python, where an exception is printed and lost. So it is raised again after."""
    usual, raised = signal.getsignal(signal.SIGINT), []
    if current_thread() is not main_thread() or not callable(usual):
        yield
        return

    def handle(*arguments: Any) -> None:
        try:
            usual(*arguments)
        except KeyboardInterrupt as interrupt:
            raised.append(interrupt)
            raise

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if raised:
        raise raised[0]


def room_for(request: Request, region: Region) -> dict[str, Array]:
    """Arrays for what a region's agents record."""
    return {
        name: empty_output(shape_of(region), request.shape_of(name), request.dtype_of(name))
        for name in request.record
    }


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
