"""Cutting an array into equal boxes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Region = tuple[slice, ...]


@dataclass(frozen=True)
class Tiling:
    """Boxes of one `shape` that cover a `whole`, in C order. Those at its far edges are cut short."""

    whole: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(-(-length // size) for length, size in zip(self.whole, self.shape, strict=True))

    def __len__(self) -> int:
        return math.prod(self.grid)

    def __iter__(self) -> Iterator[Region]:
        return map(self.region, range(len(self)))

    def region(self, number: int) -> Region:
        place: list[int] = []
        for count in reversed(self.grid):
            number, index = divmod(number, count)
            place.insert(0, index)
        return self.at(tuple(place))

    def at(self, place: tuple[int, ...]) -> Region:
        return tuple(
            slice(index * size, min((index + 1) * size, length))
            for index, size, length in zip(place, self.shape, self.whole, strict=True)
        )

    def place_of(self, region: Region) -> tuple[int, ...]:
        """The place in the grid of the box in which the region starts."""
        return tuple(part.start // size for part, size in zip(region, self.shape, strict=True))

    def within(self, region: Region) -> list[Region]:
        spans = (
            range(part.start // size, -(-part.stop // size))
            for part, size in zip(region, self.shape, strict=True)
        )
        return [self.at(place) for place in itertools.product(*spans)]


def cover(whole: Sequence[int], most: int) -> Tiling:
    """In boxes of at most `most` entries, or of one, that are each contiguous in C order."""
    return Tiling(tuple(whole), box(tuple(whole), most))


def box(whole: tuple[int, ...], most: int) -> tuple[int, ...]:
    """The largest box of at most `most` entries, or of one, that is contiguous in C order."""
    shape: list[int] = []
    for length in reversed(whole):
        shape.insert(0, max(min(length, most), 1))
        most //= max(length, 1)
    return tuple(shape)


def box_from(whole: tuple[int, ...], first: int, most: int) -> Region:
    """The largest region of at most `most` entries, or of one, that runs on in C order from entry `first`."""
    region: list[slice] = []
    for length in reversed(whole):
        first, start = divmod(first, length)
        region.insert(0, slice(start, min(start + max(most, 1), length)))
        most = 0 if start else most // length
    return tuple(region)


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(len(range(part.start, part.stop, part.step or 1)) for part in region)


def size_of(region: Region) -> int:
    return math.prod(shape_of(region))


def relative(inner: Region, outer: Region) -> Region:
    """Where `inner` lies in an array that holds only `outer`."""
    return tuple(
        slice(part.start - origin.start, part.stop - origin.start)
        for part, origin in zip(inner, outer, strict=True)
    )
