"""Finding the highest peak of many functions at once, by climbing from fresh starts until those agree."""

from typing import NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.fitting import starts
from fastq.fitting.climbing import climb
from fastq.fitting.space import Objective, Space

MOST_ROUNDS = 16
ROUGHLY = 1e-4  # a smaller gain ends each climb but the last, to the highest peak
SAME_PEAK = 0.01  # heights that differ by less
RIVAL = 10.0  # a peak that is further below the highest says nothing of what may lie above it
AGREEING = 8  # starts, which must have reached the highest peak
MUTATIONS = 6  # in a row, where the function has steps


class Peaks(NamedTuple):
    x: Array  # [problem, peak, parameter]
    height: Array

    def highest_first(self) -> "Peaks":
        order = np.argsort(-self.height, axis=1, kind="stable")
        return Peaks(
            np.take_along_axis(self.x, order[..., None], 1), np.take_along_axis(self.height, order, 1)
        )


class Search:
    """`has_steps` says that the function is flat between jumps, so that a slope shows no way up."""

    def __init__(self, objective: Objective, space: Space, seed: int, *, has_steps: bool) -> None:
        self.objective, self.space, self.has_steps = objective, space, has_steps
        self.rng = np.random.default_rng(seed)

    def maximise(self, problems: Array) -> tuple[Peaks, Array]:
        """Each problem's peaks, highest first, and whether its starts agree.

        A round is spent only on the problems whose starts do not agree yet. Every problem meets the same
        random numbers, so none depends on the others.
        """
        # Most starts end on the broadest step, and so agree long before one has met the highest.
        least_rounds = min(2 ** len(self.space), MOST_ROUNDS) if self.has_steps else 1
        active, fresh, nearby = np.arange(len(problems)), list[Peaks](), list[Peaks]()
        for number in range(1, MOST_ROUNDS + 1):
            fresh.append(self._climbs(problems, active, starts.fresh(self.space, self.rng)[None]))
            peaks, independent = _together(fresh + nearby), _together(fresh).height
            confirmed = independent[:, AGREEING - 1] >= peaks.height[:, 0] - SAME_PEAK
            agree = confirmed & _are_enough(independent)
            if number >= least_rounds:
                active = np.flatnonzero(~agree)
            if not len(active) or number == MOST_ROUNDS:
                break
            nearby.append(
                self._climbs(problems, active, starts.near(peaks.x[active, 0], self.space, self.rng))
            )
        peaks.x[:, 0], peaks.height[:, 0] = climb(self.objective, problems, peaks.x[:, 0], self.space.reach)
        return peaks, agree

    def _climbs(self, problems: Array, active: Array, candidates: Array) -> Peaks:
        """A peak for each start. The problems that are not active get heights of −∞."""
        own = problems[active]
        found = self._climbed(own, self._best_of(own, candidates))
        if self.has_steps:
            found = self._climbed(own, self._wandered(own, found))
        shape = len(problems), *found.x.shape[1:]
        peaks = Peaks(np.zeros(shape), np.full(shape[:2], -np.inf))
        peaks.x[active], peaks.height[active] = found
        return peaks

    def _best_of(self, problems: Array, candidates: Array) -> Peaks:
        """For each start, from candidates as [problem or 1, parameter, start, candidate]."""
        x = candidates.clip(*self.space.reach[..., None, None])
        heights = self.objective(problems, x.reshape(*x.shape[:2], -1)).reshape(len(problems), *x.shape[2:])
        best = heights.argmax(axis=-1)[:, None, :, None]
        return Peaks(np.take_along_axis(x, best, axis=-1)[..., 0].mT, heights.max(axis=-1))

    def _climbed(self, problems: Array, origins: Peaks) -> Peaks:
        shape = origins.x.shape
        each, x = problems.repeat(shape[1]), origins.x.reshape(-1, shape[2])
        x, height = climb(self.objective, each, x, self.space.reach, tolerance=ROUGHLY)
        return Peaks(x.reshape(shape), height.reshape(shape[:2]))

    def _wandered(self, problems: Array, peaks: Peaks) -> Peaks:
        """A move that gains nothing is taken too, since it may lead across a step to the next."""
        for _ in range(MUTATIONS):
            x, height = self._best_of(problems, starts.mutated(peaks.x, self.space, self.rng))
            is_taken = height >= peaks.height
            peaks = Peaks(np.where(is_taken[..., None], x, peaks.x), np.maximum(height, peaks.height))
        return peaks


def _together(rounds: list[Peaks]) -> Peaks:
    x, height = zip(*rounds, strict=True)
    return Peaks(np.hstack(x), np.hstack(height)).highest_first()


def _are_enough(heights: Array) -> Array:
    """Whether so many starts have found so few peaks that another is unlikely. `heights` are sorted.

    If n starts have found w peaks, w·(n − 1) / (n − w − 2) are expected in all (Boender and Rinnooy Kan).
    That is under w + ½ once n is above about 2w².
    """
    with np.errstate(invalid="ignore"):
        is_another = (-np.diff(heights) > SAME_PEAK) & (heights[:, 1:] > heights[:, :1] - RIVAL)
    peaks = 1 + is_another.sum(axis=1)
    return np.isfinite(heights).sum(axis=1) >= 2 * peaks**2
