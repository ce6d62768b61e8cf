"""Adaptive importance sampling, of many densities at once.

Each point is weighted by its density over the proposal's. Weights w are worth (Σw)² / Σw² independent draws.
"""

import math
from typing import NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.fitting.proposals import Proposal, Wide
from fastq.fitting.space import Objective

ENOUGH = 100  # independent draws, below which a sample is not to be trusted
ARRIVED = 64  # batches are dropped until one is worth this many draws, as the proposal is still on its way
MOST_DROPPED, MOST_BATCHES = 12, 60
SURPRISE = 0.15  # of all the weight so far
FLOOR = -1e300  # for a log weight, so that impossible points make no NaN


class Sample(NamedTuple):
    draws: Array  # [problem, parameter, draw], of equal weight, in no order
    log_mass: Array  # of the density's integral
    effective: Array  # the number of independent draws that the weighted points were worth


class Pool:
    """The weighted points that one problem has gathered."""

    def __init__(self) -> None:
        self.points: list[Array] = []
        self.log_weights: list[Array] = []
        self.log_sum = self.log_squares = -math.inf  # of Σw and Σw²

    def add(self, x: Array, log_weights: Array) -> None:
        top = log_weights.max()
        weights = np.exp(log_weights - top)
        self.points.append(x)
        self.log_weights.append(log_weights)
        self.log_sum = np.logaddexp(self.log_sum, top + math.log(weights.sum()))
        self.log_squares = np.logaddexp(self.log_squares, 2 * top + math.log(weights @ weights))

    @property
    def effective(self) -> float:
        return math.exp(2 * self.log_sum - self.log_squares) if self.points else 0

    def result(self, places: Array) -> tuple[Array, float, float]:
        weights = np.exp(np.hstack(self.log_weights) - self.log_sum)
        draws = resample(np.hstack(self.points), weights, places)
        return draws, self.log_sum - math.log(len(weights)), self.effective


def sample(
    density: Objective,
    problems: Array,
    proposal: Proposal,
    wide: Wide,
    seed: list[int],
    wanted: int,
    *,
    alike: bool = True,
) -> Sample:
    """Draw until each problem's points are worth `wanted` independent ones. It adapts `proposal` in place.

    If `alike`, every problem meets the same random numbers, so that none depends on the others.
    """
    rng, active = np.random.default_rng(seed), np.arange(len(problems))
    order, places = rng.permutation(wanted), (np.arange(wanted) + rng.random()) / wanted
    pools = [Pool() for _ in problems]
    for number in range(MOST_BATCHES):
        batch = proposal.draw(active, wide, rng, alike=alike)
        log_weights = np.maximum(density(problems[active], batch.x) - batch.log_density, FLOOR)
        proposal.adapt(active, batch, log_weights)
        for problem, x, logs in zip(active.tolist(), batch.x, log_weights, strict=True):
            pool = pools[problem]
            # One point that rivals all the earlier ones has found a new peak: begin again with that in view.
            if pool.points and logs.max() > pool.log_sum + math.log(SURPRISE) and number < MOST_BATCHES // 2:
                proposal.send_rover(problem, x[:, logs.argmax()])
                pools[problem] = Pool()
                continue
            pool.add(x, logs)
            if len(pool.points) == 1 and pool.effective < ARRIVED and number < MOST_DROPPED:
                pools[problem] = Pool()
        active = active[[pools[problem].effective < wanted for problem in active]]
        if not len(active):
            break
    draws, log_mass, effective = zip(*(pool.result(places) for pool in pools), strict=True)
    return Sample(np.array(draws)[..., order], np.array(log_mass), np.array(effective))


def evenly(count: int) -> Array:
    """The middles of equal slices from 0 to 1."""
    return (np.arange(count) + 0.5) / count


def resample(x: Array, weights: Array, places: Array) -> Array:
    """The points that lie at these shares of the total weight."""
    ends = weights.cumsum()
    return x[:, ends.searchsorted(places * ends[-1])]
