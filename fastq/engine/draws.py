"""Random numbers: a hash of an agent's seed label and of the moment that needs one.

There is no generator to advance. An agent's draw at a given trial and step is the same
whatever happened before, so conditions stay paired even when their walks differ in length.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fastq.arrays import Array
from fastq.compiler.lanes import Lanes, Value, fma, where
from fastq.compiler.shuffles import GROUP

CHOICE, OUTCOME, START = range(3)
BITS = 23  # of a draw, so that it is the same number in float32 and float64
Pair = tuple[Lanes, Lanes]
Thresholds = Callable[[Value, Sequence[int], int], Sequence[Value]]  # as `Pointer.neighbours` takes them


def splitmix64(number: Value) -> Value:
    """Of lanes, or of an array of uint64."""
    z = (number + 1) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def _words(z: Lanes) -> Pair:
    return z.to("int32"), (z >> 32).to("int32")


def key_of(label: Lanes) -> Pair:
    return _words(splitmix64(label))


def moment(trial: Lanes, step: Value, purpose: int) -> Pair:
    """The half of a draw that all agents share. Its number is negative, as no label is."""
    low, high = _words(splitmix64(~(trial << 32 | step << 2 | purpose)))
    return low, high | 1


def draw(key: Pair, when: Pair) -> Lanes:
    """A whole number below 2**BITS."""
    x = (key[0] ^ when[0]) * 0x7FEB352D
    return ((x ^ x >> 16) + key[1]) * when[1] >> 32 - BITS


def as_uniform(drawn: Lanes) -> Lanes:
    """The middle of the draw's share of (0, 1)."""
    if drawn.code.real == "float32":  # the draw is the fraction of a number from 1 to 2
        return (drawn | 0x3F800000).reinterpret("float32") - (1 - 2.0 ** -(BITS + 1))
    return fma(drawn.to(drawn.code.real), 2.0**-BITS, 2.0 ** -(BITS + 1))


def thresholds(chances: Array, dtype: str, axis: int = -1) -> Array:
    """For each outcome along an axis, the least draw that passes beyond it."""
    sums = chances.astype(float)
    by_outcome = np.moveaxis(sums, axis, 0)
    for outcome in range(1, len(by_outcome)):  # `cumsum` is slow along a short axis
        by_outcome[outcome] += by_outcome[outcome - 1]
    sums /= sums.take([-1], axis=axis)
    sums[...] = sums.astype(dtype)
    sums *= 2**BITS
    sums -= 0.5
    return np.ceil(sums, out=sums).astype(np.int32)


def search(thresholds: Thresholds, first: Value, count: int, drawn: Lanes) -> tuple[Value, list[Value]]:
    """Narrow the `count` outcomes from `first` on, a power of two, down to a few neighbours.

    This gives the first of those, and the masks with which to `pick` the one that the draw gives.
    """
    while count > GROUP:
        (middle,) = thresholds(first, [count // 2 - 1], count)
        count //= 2
        first = where(middle <= drawn, first + count, first)
    return first, [drawn < threshold for threshold in thresholds(first, range(count - 1), count)]
