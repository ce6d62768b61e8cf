"""Confidence intervals and tests, on plain arrays with a row for each sample."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from fastq.arrays import Array


class Sample(NamedTuple):
    n: Array
    mean: Array
    sd: Array
    skewness: Array

    @classmethod
    def of(cls, x: Array) -> Self:
        present = ~np.isnan(x)
        n = present.sum(axis=-1)
        # Measured from one of its own values, a constant sample has no spread at all.
        origin = np.take_along_axis(x, present.argmax(axis=-1)[:, None], axis=-1)
        deviations = np.where(present, x - origin, 0)
        offset = deviations.sum(axis=-1) / n
        deviations -= offset[:, None] * present
        squares = deviations**2
        second, third = squares.sum(axis=-1), (squares * deviations).sum(axis=-1)
        sd = np.sqrt(second / np.where(n > 1, n - 1, np.nan))
        return cls(n, origin[:, 0] + offset, sd, third / n / (second / n) ** 1.5)

    @property
    def standard_error(self) -> Array:
        return np.where(self.sd > 0, self.sd / np.sqrt(self.n), np.nan)

    @property
    def tilt(self) -> Array:
        """The coefficient of Hall's transformation, which takes the skewness out of Student's t."""
        return self.skewness / (3 * np.sqrt(self.n))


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
    low = np.where(successes == 0, 0, special.betaincinv(successes, n - successes + 1, tail))
    high = np.where(successes == n, 1, special.betaincinv(successes + 1, n - successes, 1 - tail))
    return low, high


def for_paired_proportions(wins: Array, losses: Array, n: Array, confidence: float) -> tuple[Array, Array]:
    """Bonett and Price's: Wald's interval after adding one win and one loss."""
    won, lost = (wins + 1) / (n + 2), (losses + 1) / (n + 2)
    reach = special.ndtri((1 + confidence) / 2) * np.sqrt((won + lost - (won - lost) ** 2) / (n + 2))
    return np.maximum(won - lost - reach, -1), np.minimum(won - lost + reach, 1)


def sign_test(wins: Array, losses: Array) -> Array:
    return np.minimum(2 * special.bdtr(np.minimum(wins, losses), wins + losses, 0.5), 1)
