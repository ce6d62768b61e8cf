"""Means and standard deviations over seeds, in float64, from segments that can be pooled."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.compiler.code import Code, Target, Variable
from fastq.compiler.lanes import Lanes, Value, any_lane, maximum, where
from fastq.compiler.memory import Pointer
from fastq.compiler.shuffles import GROUP
from fastq.engine.blocks import Shape

# Moments are arrays whose first axis has the count, the mean and the sum of squares. NaN is left out.
SEGMENT = 512  # seeds that are summed together: few enough to stay in cache for a second pass
Reader = Callable[[int], AbstractContextManager[list[Lanes]]]  # opens the first reading, or the second


def segments_of(columns: int, stride: int, cells: int, seeds: int) -> tuple[Array, Array]:
    """Where each [segment, cell, column] starts in an output, and its length."""
    firsts = np.arange(0, seeds, SEGMENT)[:, None, None]
    starts = firsts + np.arange(cells)[:, None] * seeds + np.arange(columns) * stride
    return starts, np.broadcast_to(np.minimum(seeds - firsts, SEGMENT).astype(np.int32), starts.shape)


@dataclass(frozen=True)
class Measuring:
    """A lane sums one segment in order, so the sums do not depend on how many lanes there are."""

    target: Target
    shape: Shape

    def emit(self, code: Code, memory: Pointer, job: Mapping[str, Any], begin: Lanes, end: Lanes) -> None:
        met_nan = Variable(code, "bool", False)  # most variables have none, and then no value need be tested
        with code.loop(end, begin, code.width) as first:
            segments = Segments(code, job, first)
            with code.when(segments.are_alike & ~met_nan.get()):
                mean = segments.measure(segments.read_alike, skips_nan=False)
                met_nan.set(any_lane(mean != mean))
            with code.when(segments.are_alike & met_nan.get()):
                segments.measure(segments.read_alike)
            with code.when(~segments.are_alike):
                segments.measure(segments.read_ragged)


class Segments:
    """One for each lane. They are read twice, in a loop that gives a few values at a time."""

    def __init__(self, code: Code, job: Mapping[str, Any], first: Lanes) -> None:
        self.code, self.job, self.first, self.values = code, job, first, job["values"]
        self.starts, self.upcoming = job["starts"].load(first), job["starts"].load(first + code.width)
        self.lengths, self.length = job["lengths"].load(first), job["lengths"][first]
        self.are_alike = ~any_lane(self.lengths != self.length) & (self.length & GROUP - 1 == 0)

    def measure(self, read: Reader, *, skips_nan: bool = True) -> Lanes:
        """Write the moments, and return the mean."""
        tally, total, squares = (Variable(self.code, "float64", 0, wide=True) for _ in range(3))

        def add(so_far: Variable, term: Value, value: Lanes) -> None:
            so_far.set(so_far.get() + (where(value == value, term, 0.0) if skips_nan else term))

        with read(0) as group:
            for value in group:
                add(tally, 1.0, value)
                add(total, value, value)
        count = tally.get() if skips_nan else self.length.to("float64")
        mean = total.get() / maximum(count, 1)
        with read(1) as group:
            for value in group:
                deviation = value - mean
                add(squares, deviation * deviation, value)
        for row, moment in enumerate((count, mean, squares.get())):
            self.job["moments out"].store(moment, row * self.job["moments stride"] + self.first)
        return mean

    @contextmanager
    def read_alike(self, reading: int) -> Iterator[list[Lanes]]:
        """Each reading also fetches half of the next segments, as memory is slower than the sums."""
        with self.code.loop(self.length, step=GROUP) as done:
            (self.values + (reading * self.length + done >> 1)).prefetch(self.upcoming)
            yield [value.to("float64") for value in (self.values + done).group(self.starts)]

    @contextmanager
    def read_ragged(self, reading: int) -> Iterator[list[Lanes]]:
        """With NaN past each segment's end."""
        with self.code.loop(SEGMENT, step=GROUP) as done:
            left = self.lengths - done
            self.code.break_if(~any_lane(left > 0))
            group = self.values.group(self.starts + where(left > 0, done, 0))
            yield [where(left > place, value.to("float64"), math.nan) for place, value in enumerate(group)]


def pool(pieces: Array) -> Array:
    """The moments of all the pieces along the second axis together."""
    if pieces.shape[1] == 1:
        return pieces[:, 0]
    counts, means, squares = pieces
    count = counts.sum(axis=0)
    mean = (counts * means).sum(axis=0) / np.maximum(count, 1)
    return np.stack([count, mean, (squares + counts * (means - mean) ** 2).sum(axis=0)])


def mean_and_sd(moments: Array) -> tuple[Array, Array]:
    count, mean, squares = moments
    return np.where(count > 0, mean, np.nan), np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
