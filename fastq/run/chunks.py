"""Cutting a request into chunks. On the CPU, the cut depends on the request alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastq.engine.evaluation import ASSESSMENTS
from fastq.engine.recording import POLICY
from fastq.request.request import Request
from fastq.storage.tiling import Region, Tiling, box, box_from, size_of


class Limits(NamedTuple):
    least_updates: int  # so that Python's share of a chunk's time stays small
    most_updates: int
    most_bytes: int
    least_agents: int  # enough to fill the processor, unless their outputs are very large


LIMITS = {"cpu": Limits(2**21, 2**26, 2**25, 64), "cuda": Limits(2**28, 2**32, 2**28, 2**14)}
LIMITS["python"] = LIMITS["cpu"]._replace(least_updates=2**14, most_updates=2**14, least_agents=1)
PIECES = 16  # for the workers to share, if the limits allow
# With measures, chunks are this many times larger, as each call of one costs xarray milliseconds.
MEASURING_UPDATES, MEASURING_BYTES = 16, 2
LEAST_STRIDE = 512  # with fewer seeds, pooling their moments would cost as much as finding them
ROOMY = 8  # times `most_bytes`, which a chunk may take if it has good cause
TAPER = 0.75  # of a thread's share of the agents that are left, which it takes next
MOST_VARIANTS = 8  # in a chunk that could do with fewer, because each is a call of its own


@dataclass(frozen=True)
class Chunks(Tiling):
    """A regular grid over the sweep's dimensions and `seed`.

    A reduction's last digits depend on how its seeds are grouped. So with `reduce`, a chunk has
    `stride` seeds however many there are in all, and a store can grow to the bits of one run.
    """

    stride: int = 0

    @classmethod
    def plan(cls, request: Request, device: str, free_bytes: int | None = None) -> Self:
        """`free_bytes` is the memory that one chunk may take on a device that has its own."""
        limits, whole = LIMITS[device], request.grid.shape
        if request.measures and device == "cpu":
            limits = limits._replace(
                least_updates=limits.least_updates * MEASURING_UPDATES,
                most_bytes=limits.most_bytes * MEASURING_BYTES,
            )
        updates, size = request.updates_an_agent, _bytes_an_agent(request)
        most_judged = ROOMY * limits.most_bytes // max(_policy_bytes(request), 1)

        def agents_for(share: int) -> int:
            agents = min(share // updates, limits.most_bytes // size, most_judged)
            agents = max(agents, _fewest_agents(request, limits, size))
            if free_bytes is None:
                return agents
            tables = max(math.prod(variant.task.shape) for variant in request.grid.variants)
            return max(min(agents, free_bytes // (2 * size + 64 * tables + 1024)), 1)

        stride = 0
        if request.reduce:
            agents = agents_for(limits.most_updates // 2)
            # A short stride, shared by many cells, leaves a growing store few seeds to run again.
            stride = max(agents // _cells_to_share(request), LEAST_STRIDE, limits.least_agents)
            stride = _in_vectors(min(stride, agents), limits)
            if stride <= whole[-1]:
                return cls(whole, (*box(whole[:-1], agents // stride), stride), stride)
        least = limits.least_updates // _effort(request)
        share = min(max(request.agents * updates // PIECES, least), limits.most_updates)
        agents = max(agents_for(share), whole[-1] if stride else 1)
        return cls(whole, box(whole, _in_vectors(agents, limits) if agents < whole[-1] else agents), stride)

    def bytes_a_chunk(self, request: Request) -> int:
        return math.prod(self.shape) * (_bytes_an_agent(request) + _policy_bytes(request))


def can_taper(request: Request) -> bool:
    """Reductions and measures are planned for regular chunks. Only those meet the same optima again."""
    shares_optima = len(request.grid.shape) > 1 and not {"regret", "optimal_share"}.isdisjoint(request.wanted)
    return not (request.reduce or request.measures or shares_optima)


def tapering(request: Request, threads: int) -> Iterator[Region]:
    """Chunks for CPU threads that write straight into the result.

    The first are large, so that there are few. The last are small, so that the threads finish together.
    """
    limits, updates, done = LIMITS["cpu"], request.updates_an_agent, 0
    # The agents of a chunk with several variants may be put in order, in room of their own.
    in_place = request.bytes_an_agent(request.record) if len(request.grid.variants) == 1 else 0
    size = _bytes_an_agent(request) + _policy_bytes(request) - in_place
    most = min(limits.most_updates // updates, limits.most_bytes // size)
    least = limits.least_updates // (updates * _effort(request))
    while left := request.agents - done:
        share = max(int(TAPER * left / threads) if threads > 1 else left, least)
        agents = max(
            min(share if left - share >= least else left, most), _fewest_agents(request, limits, size)
        )
        chunk = box_from(request.grid.shape, done, agents if agents >= left else _in_vectors(agents, limits))
        yield chunk
        done += size_of(chunk)


def _fewest_agents(request: Request, limits: Limits, bytes_each: int) -> int:
    """Enough to fill each variant's vectors, unless they would take far too much memory."""
    return max(
        min(limits.least_agents * len(request.grid.variants), ROOMY * limits.most_bytes // bytes_each), 1
    )


def _in_vectors(agents: int, limits: Limits) -> int:
    return agents - agents % limits.least_agents or agents


def _effort(request: Request) -> int:
    return max(rules.effort for rules in request.rules)


def _bytes_an_agent(request: Request) -> int:
    # Each agent also has a label, indices and perhaps parameters of its own.
    grid = request.grid
    own = 0
    if grid.by_agent:
        is_cohort = any(values.shape[-2] > 1 for values in grid.numbers.values())
        agents_sharing = 1 if is_cohort else grid.shape[-1]
        own = 32 * max(each.numbers for each in request.ranges) // agents_sharing
    return request.bytes_an_agent([*request.wanted, *request.measures]) + 256 + own


def _policy_bytes(request: Request) -> int:
    """Of an agent's final policy, where it is written only for the evaluation to read."""
    if POLICY in request.wanted or {*ASSESSMENTS}.isdisjoint(request.wanted):
        return 0
    pairs = max(math.prod(variant.task.shape) for variant in request.grid.variants)
    return pairs * np.dtype(request.dtype).itemsize


def _cells_to_share(request: Request) -> int:
    """How many neighbouring cells can lie in one chunk without bringing it many variants."""
    cells, variants = 1, 1
    for length, kinds in zip(request.grid.shape[-2::-1], request.grid.codes.shape[-2::-1], strict=True):
        if variants * kinds > MOST_VARIANTS:
            return cells * (MOST_VARIANTS // variants)
        cells, variants = cells * length, variants * kinds
    return cells
