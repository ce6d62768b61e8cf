"""The hierarchical fit of one group: each subject's x is normal, with the group's unknown means and SDs, η.

Subjects are sampled under an interim prior. Reweighting their draws gives the likelihood of any nearby η,
with each subject's x integrated out, and with no further replay. The interim prior moves to the best η until
it settles. Then the subjects are sampled more finely, and η is sampled in its turn.
"""

from typing import NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.fitting.climbing import NUDGE, climb, derivatives
from fastq.fitting.estimates import Estimates, joined
from fastq.fitting.problem import Problem
from fastq.fitting.proposals import Proposal, Wide
from fastq.fitting.reweighting import Reweighting
from fastq.fitting.running import Crew, in_parts
from fastq.fitting.sampling import ENOUGH, sample
from fastq.fitting.space import PRIOR_SD, log_normal

TYPICAL_SD, LOG_SD_SPREAD = 0.75, 1.0  # the prior of each SD is log-normal, with 95% from 0.1 to 5
ROUGH, FINE, FINEST, GROUP_DRAWS = 256, 1024, 8192, 2000  # draws
MOST_POINTS = 2**19  # of all subjects, in a finer round
QUIET, LOUD = 0.5, 2.0  # noise above the first calls for a finer round, and above the second for a warning
SETTLED = 0.1  # a Kullback-Leibler divergence between one interim prior and the next
MOST_ROUNDS, SUBJECTS_A_PART = 8, 16
LOST = 1.0  # if a subject's log evidence falls by this much in the last round, that round has missed a peak
ONLY = np.zeros(1, int)  # the group, as a list of problems


class Group(NamedTuple):
    subjects: Estimates
    means: Array  # [parameter, draw], of x
    sds: Array


class Hierarchy:
    """`mode` and `covariance` hold what is known of η so far."""

    def __init__(self, problem: Problem, subjects: Array, seed: int, crew: Crew) -> None:
        self.problem, self.space, self.seed, self.crew = problem, problem.space, seed, crew
        self.parts, self.reweightings = in_parts(subjects, SUBJECTS_A_PART), list[Reweighting]()
        # A wide prior on a mean shows that its units are large, and so raises that of the SD.
        self.typical = np.log(TYPICAL_SD * np.maximum(self.space.sd / PRIOR_SD, 1))
        self.mode = np.append(self.space.middle, self.typical)
        self.prior_sds = np.append(self.space.sd, np.full(len(self.space), LOG_SD_SPREAD))
        self.reach = self.mode + np.outer([-8, 8], self.prior_sds)
        self.covariance = np.diag(np.append(self.space.sd**2, np.zeros(len(self.space))))

    def fit(self, confidence: float, name: str) -> Group:
        for number in range(1, MOST_ROUNDS + 1):
            before = self._interim()
            self._do_round(number, ROUGH, f"{name}round {number}")
            if _divergence(self._interim(), before) < SETTLED:
                break
        group, noise = self._finish(FINE, confidence, f"{name}last round")
        finer = min(FINEST, MOST_POINTS // sum(map(len, self.parts)))
        if noise > QUIET and finer >= 2 * FINE:
            group, noise = self._finish(finer, confidence, f"{name}finer round")
        group.subjects.converged[:] &= noise < LOUD
        return group

    def _finish(self, draws: int, confidence: float, stage: str) -> tuple[Group, float]:
        """Also gives the variance of the noise in η's log-likelihood."""
        earlier = self._log_likelihoods(at := self.mode[:, None])
        self._do_round(0, draws, stage)
        lost = (earlier - self._log_likelihoods(at))[:, 0] > LOST

        start = Proposal(self.mode[None, None, :, None].copy(), self.covariance[None, None].copy())
        wide, seed = Wide(self.mode, np.sqrt(np.diag(self.covariance))), [self.seed, self.parts[0][0]]
        (eta,), _, (effective,) = sample(self._log_posterior, ONLY, start, wide, seed, GROUP_DRAWS)
        self.mode, self.covariance = eta.mean(axis=1), np.cov(eta)

        parts = self.crew.map(lambda each: each.estimates(eta, confidence), self.reweightings)
        found, (means, log_sds) = joined([estimates for estimates, _ in parts]), np.split(eta, 2)
        found.converged[:] &= (effective >= ENOUGH) & ~lost
        return Group(found, means, np.exp(log_sds)), sum(noise for _, noise in parts)

    def _interim(self) -> Wide:
        """With the mean and SD of a new subject's x, as far as η is known."""
        means, log_sds = np.split(self.mode, 2)
        of_means, of_log_sds = np.split(np.diag(self.covariance), 2)  # their variances
        return Wide(means, np.sqrt(np.exp(2 * log_sds + 2 * of_log_sds) + of_means))

    def _do_round(self, number: int, draws: int, stage: str) -> None:
        """Sample the subjects, and then find the mode of η."""
        interim = self._interim()

        def density(subjects: Array, x: Array) -> Array:
            return self.problem.log_likelihood(subjects, x) + interim.log_density(x)

        def sample_part(part: Array) -> Reweighting:
            # If subjects shared their points, an SD of 0 at one of those would seem to suit them all.
            start, seed = Proposal.across(interim, len(part)), [self.seed, part[0], number, draws]
            posterior = sample(density, part, start, interim, seed, draws, alike=False)
            self.crew.advance(len(part))
            return Reweighting(posterior, interim)

        self.crew.begin(stage, sum(map(len, self.parts)))
        self.reweightings = self.crew.map(sample_part, self.parts)
        (self.mode,), _ = climb(self._log_posterior, ONLY, self.mode[None], self.reach, tolerance=0.05)
        self.covariance = self._covariance_at_mode()

    def _covariance_at_mode(self) -> Array:
        """Laplace's, made no wider than the prior, and no narrower in the means than the choices justify."""
        _, _, (curvature,) = derivatives(
            self._log_posterior, ONLY, self.mode[None], np.full((1, len(self.mode)), NUDGE)
        )
        scales = np.outer(self.prior_sds, self.prior_sds)
        sizes, axes = np.linalg.eigh(curvature * scales)
        covariance = (axes / np.maximum(abs(sizes), 1)) @ axes.T * scales
        # Where the choices say nothing, noise makes a sharp peak, to which the interim prior would keep.
        means, sds = range(len(self.space)), np.exp(np.split(self.mode, 2)[1])
        information = sum(each.information(sds) for each in self.reweightings) + 1 / self.space.sd**2
        covariance[means, means] = np.maximum(covariance[means, means], 1 / information)
        return covariance

    def _log_likelihoods(self, eta: Array) -> Array:
        """[subject, candidate]"""
        return np.vstack(self.crew.map(lambda each: each.log_likelihood(eta), self.reweightings))

    def _log_posterior(self, _: Array, eta: Array) -> Array:
        means, log_sds = np.split(eta[0], 2)
        of_sds = log_normal(log_sds, self.typical[:, None], LOG_SD_SPREAD).sum(axis=0)
        return (self.space.log_prior(means) + of_sds + self._log_likelihoods(eta[0]).sum(axis=0))[None]


def _divergence(a: Wide, b: Wide) -> float:
    """As if they were normal."""
    squares = (a.scale**2 + (a.centre - b.centre) ** 2) / b.scale**2
    return float(np.sum(np.log(b.scale / a.scale) + (squares - 1) / 2))
