"""Which files a store has, and which agents each one holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastq.request.request import Request
from fastq.storage.files import MANIFEST
from fastq.storage.shards import Shards, Stamps
from fastq.storage.tiling import Tiling, box

BLOCK_BYTES = 2**21  # larger chunks are split, so that a few trials read quickly
CHUNKS_A_SHARD = 16  # a shard is also what one worker writes, and what a kill costs it
LEAST_SHARDS = 32  # for the workers to share, if there are that many chunks
LEAST_AGENTS = 64  # in the chunks of a store that keeps them as it grows
SPARE_SHARDS = 8  # a store that grows keeps its files until it would have this many times too many


@dataclass(frozen=True)
class Layout:
    """Agents run in `chunks`, and lie in `shards` of several. A band is the cells of one shard."""

    chunks: Tiling
    shards: Tiling
    stride: int  # seeds whose moments are found together; 0 if nothing is reduced
    stamps: Stamps  # each number of seeds that the store has had, and a digest of that request
    recorded: dict[str, Shards]
    statistics: dict[str, Shards]  # of `reduce`
    sums: dict[str, Shards]  # their moments over the `settled` seeds, from which they grow

    @classmethod
    def plan(cls, request: Request, chunks: Tiling, stride: int, stamp: str, earlier: Sequence[Self]) -> Self:
        """`earlier` are layouts of the same request with fewer seeds, the largest first."""
        whole = chunks.whole
        stamps: Stamps = ((whole[-1], stamp),)
        counts = box(chunks.grid, min(len(chunks) // LEAST_SHARDS, CHUNKS_A_SHARD))
        shards = Tiling(whole, tuple(count * size for count, size in zip(counts, chunks.shape, strict=True)))
        if earlier:
            old = earlier[0]
            kept = replace(old.shards, whole=whole)
            # The bits of a reduction depend on the chunks, so those must be the ones of a single run.
            is_fit = old.chunks.shape == chunks.shape or (
                not stride and math.prod(old.chunks.shape) >= LEAST_AGENTS
            )
            if is_fit and len(kept) <= SPARE_SHARDS * len(shards):
                chunks, shards, stamps = old.chunks, kept, old.stamps + stamps
        chunks = Tiling(whole, chunks.shape)

        def by_seed(name: str) -> Shards:
            dtype, each = np.dtype(request.dtype_of(name)), request.shape_of(name)
            block = chunks.shape + _split(each, math.prod(chunks.shape) * dtype.itemsize)
            return Shards(name, dtype.str, shards, each, block, stamps)

        def by_cell(folder: str, each: tuple[int, ...]) -> Shards:
            bands = Tiling(whole[:-1], shards.shape[:-1])
            block = bands.shape + _split(each, math.prod(bands.shape) * 8)
            return Shards(folder, "<f8", bands, each, block, ((math.prod(whole), stamp),))

        statistics = {
            # Zarr cannot read a shard that has no dimensions, so the header gets a copy of those.
            name: by_cell(name if array.ndim else f"{MANIFEST}/{name}", array.shape[len(whole) - 1 :])
            for name, array in request.arrays.items()
            if name not in request.record
        }
        sums = {
            name: by_cell(f"{MANIFEST}/{name}", (3, math.prod(request.shape_of(name))))
            for name in request.reduce
            if whole[-1] >= stride
        }
        return cls(
            chunks, shards, stride, stamps, {name: by_seed(name) for name in request.record}, statistics, sums
        )

    @property
    def seeds(self) -> int:
        return self.shards.whole[-1]

    @property
    def settled(self) -> int:
        """The seeds in whole strides. More seeds would not change their moments."""
        return self.seeds - self.seeds % self.stride

    @property
    def bands(self) -> Tiling:
        return Tiling(self.shards.whole[:-1], self.shards.shape[:-1])

    @property
    def variables(self) -> dict[str, Shards]:
        return self.recorded | self.statistics

    @property
    def arrays(self) -> list[Shards]:
        return [*self.variables.values(), *self.sums.values()]


def _split(each: tuple[int, ...], bytes_an_entry: int) -> tuple[int, ...]:
    """One agent's part of a block. Its first dimension is cut as evenly as it can be."""
    if not each:
        return ()
    pieces = -(-math.prod(each) * bytes_an_entry // BLOCK_BYTES)
    return (-(-each[0] // pieces), *each[1:])
