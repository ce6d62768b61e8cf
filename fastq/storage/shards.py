"""One variable's files: Zarr 3 shards, written as agents arrive and checked whenever they are read.

A file is its blocks, then a tag, then Zarr's index of the blocks. The tag says which values the
file holds; it lies between the parts that the index names, so other readers pass over it.

Zarr's own writer needs a whole shard in memory and copies it several times, and its reader takes
a missing file for fill values, which is why neither is used.
"""

import hashlib
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
from numcodecs import Zstd

from fastq.arrays import Array
from fastq.storage.files import Damaged, drafting
from fastq.storage.tiling import Region, Tiling, shape_of

LEVEL = -10  # Zstandard's level 1 would hold the kernels back, and lower levels than this gain no time
TAG_BYTES, CHECKSUM_BYTES = 16, 4
ABSENT = 2**64 - 1  # in the index, for a block beyond the array's edge
MOST_READERS = 8
Stamps = tuple[tuple[int, str], ...]
Pick = slice | Array  # positions along one dimension, in rising order


def checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(CHECKSUM_BYTES, "little")


def unseal(sealed: bytes) -> bytes | None:
    """The data, if it is followed by its checksum."""
    data = sealed[:-CHECKSUM_BYTES]
    return data if data and checksum(data) == sealed[-CHECKSUM_BYTES:] else None


def digest(*facts: object) -> bytes:
    return hashlib.blake2b(repr(facts).encode(), digest_size=TAG_BYTES).digest()


@dataclass(frozen=True)
class Shards:
    """An array [*outer, *each]. Its files divide the outer dimensions, which come last within a block."""

    folder: str
    dtype: str
    files: Tiling  # of the outer dimensions
    each: tuple[int, ...]
    block: tuple[int, ...]
    # The values up to each length of the last outer dimension belong to the run with that stamp.
    stamps: Stamps

    @property
    def shape(self) -> tuple[int, ...]:
        return self.files.whole + self.each

    @property
    def outer(self) -> int:
        return len(self.files.whole)

    @property
    def order(self) -> tuple[int, ...]:
        """The dimensions as they lie in a block."""
        return (*range(self.outer, len(self.shape)), *range(self.outer))

    @property
    def blocks_a_file(self) -> tuple[int, ...]:
        return Tiling(self.files.shape + self.each, self.block).grid

    def path(self, region: Region) -> str:
        place = (*self.files.place_of(region), *(0 for _ in self.each))
        return f"{self.folder}/{'.'.join(['c', *map(str, place)])}"

    def tag(self, region: Region) -> bytes:
        reach = region[-1].stop if region else 0
        stamp = next(stamp for length, stamp in self.stamps if length >= reach)
        bounds = [(part.start, part.stop) for part in region]
        return digest(stamp, self.folder, self.dtype, self.block, self.blocks_a_file, bounds)

    @contextmanager
    def writing(self, root: Path, region: Region) -> Iterator[Callable[[Region, Array], None]]:
        """Write one file. The function takes the values of one outer block after another."""
        index = np.full((*self.blocks_a_file, 2), ABSENT, "<u8")
        blocks, codec = Tiling(self.shape, self.block), Zstd(LEVEL)
        stored_shape = tuple(self.block[axis] for axis in self.order)

        def add(part: Region, values: Array) -> None:
            for each in Tiling(self.each, self.block[self.outer :]):
                block = values[(slice(None),) * self.outer + each].transpose(self.order)
                if block.shape != stored_shape:
                    padded = np.zeros(stored_shape, self.dtype)
                    padded[tuple(map(slice, block.shape))] = block
                    block = padded
                data = codec.encode(np.ascontiguousarray(block, self.dtype))
                index[self._slot(blocks.place_of(part + each))] = file.tell(), len(data) + CHECKSUM_BYTES
                file.writelines([data, checksum(data)])

        with drafting(root / self.path(region)) as draft, draft.open("wb") as file:
            yield add
            file.writelines([self.tag(region), index.tobytes(), checksum(index.tobytes())])

    def check(self, roots: Sequence[Path], region: Region, *, thorough: bool = True) -> None:
        """Raise unless one of the roots has this file. Only a thorough check reads its blocks."""
        with self._opened(roots, region) as (index, fetch):
            for slot in np.argwhere(index[..., 0] != ABSENT) if thorough else ():
                fetch(tuple(slot))

    def has(self, root: Path, region: Region, *, thorough: bool = True) -> bool:
        try:
            self.check([root], region, thorough=thorough)
        except Damaged:
            return False
        return True

    def read(self, roots: Sequence[Path], picks: Sequence[Pick]) -> Array:
        """The values at every combination of the picks, with the outer dimensions last in memory."""
        picks = [*picks, *(slice(None) for _ in self.shape[len(picks) :])]
        spans = [_spans(*each) for each in zip(picks, self.shape, self.block, strict=True)]
        sizes = [each[-1][2].stop if each else 0 for each in spans]
        out = np.empty([sizes[axis] for axis in self.order], self.dtype).transpose(np.argsort(self.order))
        by_file = [_by_file(*each) for each in zip(spans, self.blocks_a_file, strict=True)]

        def read_file(groups: tuple[tuple[int, list[Span]], ...]) -> None:
            region = self.files.at(tuple(number for number, _ in groups[: self.outer]))
            with self._opened(roots, region) as (_, fetch):
                for parts in itertools.product(*(group for _, group in groups)):
                    block = self._decode(fetch(self._slot([number for number, _, _ in parts])))
                    for axis, (_, pick, _) in enumerate(parts):
                        block = block[(slice(None),) * axis + (pick,)]
                    out[tuple(target for _, _, target in parts)] = block

        wanted = list(itertools.product(*by_file))
        if len(wanted) == 1:
            read_file(wanted[0])
        else:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_READERS)) as pool:
                list(pool.map(read_file, wanted))
        return out

    def write(self, root: Path, region: Region, values: Array) -> None:
        """Write one file from all of its values."""
        values = values.reshape(shape_of(region) + self.each)
        with self.writing(root, region) as add:
            add(region, values)

    def _slot(self, place: Sequence[int]) -> tuple[int, ...]:
        return tuple(number % count for number, count in zip(place, self.blocks_a_file, strict=True))

    def _decode(self, data: bytes) -> Array:
        stored = np.frombuffer(Zstd().decode(data), self.dtype)
        return stored.reshape([self.block[axis] for axis in self.order]).transpose(np.argsort(self.order))

    @contextmanager
    def _opened(
        self, roots: Sequence[Path], region: Region
    ) -> Iterator[tuple[Array, Callable[[Any], bytes]]]:
        """A file's index, and a function from a slot in it to that block's checked bytes."""
        path, problem = self.path(region), "is missing"

        def fetch(slot: Any) -> bytes:
            start, length = map(int, index[slot])
            file.seek(start)
            data = file.read(length - CHECKSUM_BYTES)
            if file.read(CHECKSUM_BYTES) != checksum(data):
                raise Damaged.file(root, path, "fails its checksum")
            return data

        for root in roots:
            with suppress(FileNotFoundError, NotADirectoryError), (root / path).open("rb") as file:
                tag, entries = _ending(file, 16 * math.prod(self.blocks_a_file))
                if entries and tag == self.tag(region):
                    index = np.frombuffer(entries, "<u8").reshape(*self.blocks_a_file, 2)
                    yield index, fetch
                    return
                problem = "is not the file that was written" if entries else "is cut short or corrupt"
        raise Damaged.file(roots[-1], path, problem)


def _ending(file: BinaryIO, index_bytes: int) -> tuple[bytes, bytes | None]:
    length = TAG_BYTES + index_bytes + CHECKSUM_BYTES
    file.seek(max(file.seek(0, os.SEEK_END) - length, 0))
    ending = file.read()
    return ending[:TAG_BYTES], unseal(ending[TAG_BYTES:])


Span = tuple[int, Pick, slice]  # a block's number, the picks within it, and where they go


def _spans(pick: Pick, length: int, size: int) -> list[Span]:
    positions: Any = range(length)[pick] if isinstance(pick, slice) else pick
    spans: list[Span] = []
    done = 0
    while done < len(positions):
        number = int(positions[done]) // size
        first, end = number * size, (number + 1) * size
        own: Pick
        if isinstance(positions, range):
            run = range(positions[done], min(end, positions.stop), positions.step)
            own, count = slice(run.start - first, run.stop - first, run.step), len(run)
        else:
            count = int(np.searchsorted(positions, end)) - done
            own = positions[done : done + count] - first
        spans.append((number, own, slice(done, done + count)))
        done += count
    return spans


def _by_file(spans: list[Span], blocks: int) -> list[tuple[int, list[Span]]]:
    return [(file, list(group)) for file, group in itertools.groupby(spans, lambda span: span[0] // blocks)]
