"""Running two simulations at once, so that one can use the cores while the other is set up and compiled."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from threading import Event
from typing import Any, NamedTuple, TypeVar

import xarray as xr

from fastq.request.request import Request
from fastq.run.simulate import carry_out

Result = TypeVar("Result")


class Place(NamedTuple):
    """Where to run, as `simulate` takes it."""

    client: Any = None
    threads: int | None = None
    device: str = "cpu"

    @property
    def traced(self) -> bool:
        return self.device != "python"


@dataclass(frozen=True)
class Runs:
    """Simulations that share a progress bar, and that all stop if one fails or the user interrupts."""

    place: Place = field(default_factory=Place)
    advance: Callable[[int], object] = lambda agents: None
    stopped: Event = field(default_factory=Event)

    def map(self, work: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
        """As Python's `map`, for work that calls `simulate` below."""
        if self.place.device != "cpu" or self.place.threads:
            return list(map(work, *arguments))
        with ThreadPoolExecutor(2) as pool:
            try:
                return list(pool.map(work, *arguments))
            except BaseException:
                self.stopped.set()
                raise

    def simulate(self, request: Request, check: Callable[[Request], None] | None = None) -> xr.Dataset:
        """`check` sees the request once its measures have been tried, and before the work."""

        def begin(_: int) -> nullcontext[Callable[[int], None]]:
            if check:
                check(request)
            return nullcontext(self._count)

        return carry_out(request, begin, None, *self.place)

    def _count(self, agents: int) -> None:
        if self.stopped.is_set():
            raise CancelledError
        self.advance(agents)
