"""Confidence intervals and tests, on plain arrays with a row for each sample."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from fastq.arrays import Array


class Sample(NamedTuple):
    """Moments that can be pooled. NaN is left out."""

    n: Array
    mean: Array
    squares: Array  # the sums of the deviations' powers
    cubes: Array
    only_0_and_1: Array

    @classmethod
    def of(cls, x: Array) -> Self:
        present = ~np.isnan(x)
        n = present.sum(axis=-1)
        # Measured from one of its own values, a constant sample has no spread at all.
        origin = np.take_along_axis(x, present.argmax(axis=-1)[:, None], axis=-1)
        deviations = np.where(present, x - origin, 0)
        offset = deviations.sum(axis=-1) / n.clip(min=1)
        deviations -= offset[:, None] * present
        squares = deviations**2
        return cls(
            n,
            origin[:, 0] + offset,
            squares.sum(axis=-1),
            (squares * deviations).sum(axis=-1),
            only_0_and_1(x),
        )

    def pool(self, other: Self) -> Self:
        """The sample of both, by the updates of Chan and of Pébay."""
        n = self.n + other.n
        own, others = self.n / n.clip(min=1), other.n / n.clip(min=1)
        gap = np.where(own * others > 0, other.mean - self.mean, 0)
        between = gap**2 * own * others * n
        lean = between * (own - others) + 3 * (own * other.squares - others * self.squares)
        return type(self)(
            n,
            np.where(self.n > 0, self.mean + gap * others, other.mean),
            self.squares + other.squares + between,
            self.cubes + other.cubes + gap * lean,
            self.only_0_and_1 & other.only_0_and_1,
        )

    @property
    def sd(self) -> Array:
        return np.sqrt(self.squares / np.where(self.n > 1, self.n - 1, np.nan))

    @property
    def standard_error(self) -> Array:
        return np.where(self.sd > 0, self.sd / np.sqrt(self.n), np.nan)

    @property
    def tilt(self) -> Array:
        """The coefficient of Hall's transformation, which takes the skewness out of Student's t."""
        skewness = self.cubes / self.n / (self.squares / self.n) ** 1.5
        return skewness / (3 * np.sqrt(self.n))


def only_0_and_1(x: Array) -> Array:
    for some in (x[:, :8], x):  # a glance settles most data
        if not (rows := ((some == 0) | (some == 1) | np.isnan(some)).all(axis=-1)).any():
            break
    return rows


def for_mean(sample: Sample, confidence: float) -> tuple[Array, Array]:
    """The union of Student's interval and Hall's: long tails make the first too short on one side."""
    t, tilt = special.stdtrit(sample.n - 1, (1 + confidence) / 2), sample.tilt

    def undo_hall(quantile: Array) -> Array:
        shifted = quantile - tilt / 2
        root = np.cbrt(1 + 3 * tilt * shifted)
        return 3 * shifted / (root**2 + root + 1)  # (root - 1) / tilt, but sound at a tilt of 0

    below, above = np.maximum(t, undo_hall(t)), np.minimum(-t, undo_hall(-t))
    return sample.mean - below * sample.standard_error, sample.mean - above * sample.standard_error


def test_mean(sample: Sample) -> Array:
    """The p-value for a mean of 0. It is below a level just when `for_mean` excludes 0."""
    t, tilt = sample.mean / sample.standard_error, sample.tilt
    hall = t + tilt * t**2 + tilt**2 * t**3 / 3 + tilt / 2
    return 2 * special.stdtr(sample.n - 1, -np.minimum(abs(t), np.maximum(hall * np.sign(t), 0)))


def for_proportion(successes: Array, n: Array | int, confidence: float) -> tuple[Array, Array]:
    """Clopper and Pearson's. Wilson's covers 82% of the time for 0.998 at 100 seeds."""
    tail = (1 - confidence) / 2
    low = np.where(successes == 0, 0, _beta_quantile(successes, n - successes + 1, tail))
    high = np.where(successes == n, 1, _beta_quantile(successes + 1, n - successes, 1 - tail))
    return low, high


def for_paired_proportions(wins: Array, losses: Array, n: Array, confidence: float) -> tuple[Array, Array]:
    """Bonett and Price's: Wald's interval after adding one win and one loss."""
    won, lost = (wins + 1) / (n + 2), (losses + 1) / (n + 2)
    reach = special.ndtri((1 + confidence) / 2) * np.sqrt((won + lost - (won - lost) ** 2) / (n + 2))
    return np.maximum(won - lost - reach, -1), np.minimum(won - lost + reach, 1)


def sign_test(wins: Array, losses: Array) -> Array:
    """Two-sided, from the binomial's tail as a beta's."""
    # SciPy's `bdtr` goes wrong for many millions, and `betainc` in 1.14 loses the sixth digit by 10¹¹.
    tail = special.betaincc(np.minimum(wins, losses) + 1, np.maximum(wins, losses), 0.5)
    return np.where(wins == losses, 1, np.minimum(2 * tail, 1))


def _beta_quantile(a: Array, b: Array, chance: float) -> Array:
    """SciPy's inverse can be far off when one shape is huge, so it is checked, and bisected if wrong."""
    a, b = np.broadcast_arrays(a, b)
    quantile = np.array(special.betaincinv(a, b, chance))
    wrong = abs(special.betainc(a, b, quantile) - chance) > 1e-8 * min(chance, 1 - chance)
    if wrong.any():
        a, b = a[wrong], b[wrong]
        # Floats from 0 to 1 are in the order of their bits, so this ends on the nearest one.
        bits = np.zeros(len(a), np.int64)
        for place in reversed(range(62)):
            trial = bits | 1 << place
            bits = np.where(special.betainc(a, b, trial.view(float).clip(max=1)) < chance, trial, bits)
        quantile[wrong] = bits.view(float)
    return quantile
