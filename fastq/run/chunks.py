"""Cutting a request into chunks. On the CPU, the cut depends on the request alone."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastq.request.request import Request

Region = tuple[slice, ...]


class Limits(NamedTuple):
    least_updates: int  # so that Python's share of a chunk's time stays small
    most_updates: int
    most_bytes: int
    least_agents: int  # enough to fill the processor, unless their outputs are very large


LIMITS = {"cpu": Limits(2**21, 2**26, 2**25, 64), "cuda": Limits(2**28, 2**32, 2**28, 2**14)}
PIECES = 16  # for the workers to share, if the limits allow


@dataclass(frozen=True)
class Chunks:
    """A regular grid over the sweep's dimensions and `seed`. Each chunk is contiguous in C order."""

    whole: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def plan(cls, request: Request, device: str, free_bytes: int | None = None) -> Self:
        """`free_bytes` is the memory that one chunk may take on a device that has its own."""
        limits = LIMITS[device]
        updates = max(variant.num_trials * variant.steps for variant in request.grid.variants)
        share = min(max(request.agents * updates // PIECES, limits.least_updates), limits.most_updates)
        # Each agent also has a label, indices and perhaps parameters of its own.
        size = request.bytes_an_agent(request.wanted) + 256
        least = limits.least_agents * len(request.grid.variants)
        agents = max(
            min(share // updates, limits.most_bytes // size), min(least, 8 * limits.most_bytes // size), 1
        )
        if free_bytes is not None:
            tables = max(math.prod(variant.task.shape) for variant in request.grid.variants)
            agents = max(min(agents, free_bytes // (2 * size + 64 * tables + 1024)), 1)
        shape: list[int] = []
        for length in reversed(request.grid.shape):
            if not shape and limits.least_agents < agents < length:
                agents -= agents % limits.least_agents
            shape.append(max(min(length, agents), 1))
            agents //= length
        return cls(request.grid.shape, tuple(reversed(shape)))

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(-(-length // size) for length, size in zip(self.whole, self.shape, strict=True))

    def __len__(self) -> int:
        return math.prod(self.grid)

    def region(self, number: int) -> Region:
        places = map(int, np.unravel_index(number, self.grid))
        return tuple(
            slice(place * size, min((place + 1) * size, length))
            for place, size, length in zip(places, self.shape, self.whole, strict=True)
        )

    def agents_before(self, number: int) -> int:
        if number == len(self):
            return math.prod(self.whole)
        return int(np.ravel_multi_index([part.start for part in self.region(number)], self.whole))


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)
