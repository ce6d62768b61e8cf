"""Where importance sampling takes its points: a mixture of Student's t distributions that adapts.

A posterior may be curved, or have a narrow peak beside a broad one. So there are several components, with
fixed shares so that none is lost. The scout follows a flatter density, the rover is sent to any peak that the
others have missed, and a wide one never moves and keeps every region in view.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from fastq.arrays import Array

COMPONENTS = 3  # that move
MAIN, ROVER, SCOUT = range(COMPONENTS)
OWN_POINTS, WIDE_POINTS = 288, 160  # in a batch, from each of those and from the wide one
BATCH = COMPONENTS * OWN_POINTS + WIDE_POINTS
FREEDOM = 5  # each t's degrees
FLATTENING = 0.35  # the scout follows density**0.35 · wide**0.65
ELITE = 32  # the fewest points that may decide a component's moments


def worth(weights: Array) -> Array:
    """The number of independent draws that points are worth, if their weights have a sum of 1."""
    return 1 / np.einsum("...k,...k->...", weights, weights)


class Wide(NamedTuple):
    """An independent t for each parameter, whose tails outlast those of any normal distribution."""

    centre: Array
    scale: Array

    def log_density(self, x: Array) -> Array:
        z = (x - self.centre[:, None]) / self.scale[:, None]
        constant = len(self.scale) * _log_peak(1) - np.log(self.scale).sum()
        return constant - (FREEDOM + 1) / 2 * np.log((1 + z * z / FREEDOM).prod(axis=-2))


class Batch(NamedTuple):
    x: Array  # [problem, parameter, point]
    log_density: Array  # [problem, point], of the whole mixture
    log_wide: Array
    log_shares: Array  # [problem, component, point]: how much of the moving components' density is each one's


class Proposal(NamedTuple):
    """The moving components of many problems."""

    centre: Array  # [problem, component, parameter, 1]
    covariance: Array  # [problem, component, parameter, parameter]

    @classmethod
    def across(cls, wide: Wide, problems: int) -> Self:
        """Components that begin apart, and so may find different peaks."""
        turns = (np.arange(COMPONENTS)[:, None] + np.arange(len(wide.centre)) ** 2) / COMPONENTS
        centre = wide.centre + 0.5 * wide.scale * np.cos(2 * np.pi * turns + 1)
        covariance = np.tile(np.diag(wide.scale**2), (problems, COMPONENTS, 1, 1))
        return cls(np.tile(centre[..., None], (problems, 1, 1, 1)), covariance)

    @classmethod
    def around(cls, centre: Array, covariance: Array) -> Self:
        """For one problem, whose moments are roughly known."""
        return cls(
            np.tile(centre[:, None], (1, COMPONENTS, 1, 1)), np.tile(covariance, (1, COMPONENTS, 1, 1))
        )

    def draw(self, some: Array, wide: Wide, rng: np.random.Generator, *, alike: bool) -> Batch:
        """For `some` problems, which share their random numbers if `alike`."""
        centre, root = self.centre[some], np.linalg.cholesky(self.covariance[some])
        count, problems = centre.shape[2], 1 if alike else len(some)
        x = np.empty((len(some), count, BATCH))
        far = rng.standard_t(FREEDOM, (problems, count, WIDE_POINTS))
        x[..., :WIDE_POINTS] = wide.centre[:, None] + wide.scale[:, None] * far
        for component, own in enumerate(np.split(x[..., WIDE_POINTS:], COMPONENTS, axis=-1)):
            z = rng.standard_normal((problems, count, OWN_POINTS))
            z /= np.sqrt(rng.chisquare(FREEDOM, (problems, 1, OWN_POINTS)) / FREEDOM)
            own[:] = centre[:, component] + root[:, component] @ z

        logs, log_wide = _log_t(x[:, None], centre, root), wide.log_density(x)
        top = np.maximum(logs.max(axis=1), log_wide)
        densities = np.exp(logs - top[:, None]) + 1e-100
        moving = densities.sum(axis=1)
        mixture = (OWN_POINTS * moving + WIDE_POINTS * np.exp(log_wide - top)) / BATCH
        return Batch(x, np.log(mixture) + top, log_wide, np.log(densities / moving[:, None]))

    def send_rover(self, problem: int, x: Array) -> None:
        self.centre[problem, ROVER] = x[:, None]
        self.covariance[problem, ROVER] = self.covariance[problem, MAIN] / 2

    def adapt(self, some: Array, batch: Batch, log_weights: Array) -> None:
        """Give each component the moments of its share of the weighted points: one step of EM."""
        logs = log_weights[:, None] + batch.log_shares
        flattened = FLATTENING * log_weights + (1 - FLATTENING) * (batch.log_wide - batch.log_density)
        logs[:, SCOUT] = flattened
        weights = softmax(logs, axis=-1)
        # Where a few points would decide, the heaviest count alike.
        few = worth(weights) < ELITE
        cap = np.partition(logs[few], -ELITE)[:, -ELITE, None]
        weights[few] = softmax(np.minimum(logs[few], cap), axis=-1)
        self.centre[some] = centre = batch.x[:, None] @ weights[..., None]
        deviations = batch.x[:, None] - centre
        found = (deviations * weights[:, :, None]) @ deviations.mT
        # The old covariance counts for a few points, which keeps the new one definite.
        trust = 1 / (1 + 2 * centre.shape[2] / worth(weights)[..., None, None])
        self.covariance[some] = trust * found + (1 - trust) * self.covariance[some]


def _log_t(x: Array, centre: Array, root: Array) -> Array:
    """The log density of a multivariate t, whose scale matrix has this Cholesky `root`."""
    count, z = centre.shape[-2], np.linalg.inv(root) @ (x - centre)
    squares = np.einsum("...jk,...jk->...k", z, z)
    log_volume = np.log(np.linalg.diagonal(root)).sum(axis=-1, keepdims=True)
    return _log_peak(count) - log_volume - (FREEDOM + count) / 2 * np.log1p(squares / FREEDOM)


def _log_peak(count: int) -> float:
    """The log density of a standard t in `count` dimensions, at its centre."""
    gammas = math.lgamma((FREEDOM + count) / 2) - math.lgamma(FREEDOM / 2)
    return gammas - count / 2 * math.log(FREEDOM * math.pi)
