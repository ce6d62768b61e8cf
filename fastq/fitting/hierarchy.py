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
ROUGH, FINE, FINEST = 256, 1024, 8192  # draws of each subject's x
GROUP_DRAWS = 2000  # of η
MOST_POINTS = 2**19  # of all subjects, in a finer round
QUIET, LOUD = 0.025, 2.0  # the noise that a finer round aims for, and that which calls for a warning
SETTLED = 0.1  # a Kullback-Leibler divergence between one interim prior and the next
WIDENING = 2.0  # of the means' uncertainty in the last rounds, so that draws reach the tails of η's posterior
MOST_ROUNDS, SUBJECTS_A_PART = 8, 16
LOST = 1.0  # if a subject's log evidence falls by this much in the last round, that round has missed a peak
ONLY = np.zeros(1, int)  # the group, as a list of problems


class Group(NamedTuple):
    subjects: Estimates
    means: Array  # [parameter, draw], of x
    sds: Array


class Hierarchy:
    """`centre` and `covariance` hold what is known of η so far."""

    def __init__(self, problem: Problem, subjects: Array, seed: int, crew: Crew) -> None:
        self.problem, self.space, self.seed, self.crew = problem, problem.space, seed, crew
        self.size, self.parts = len(subjects), in_parts(subjects, SUBJECTS_A_PART)
        # A wide prior on a mean shows that its units are large, and so raises that of the SD.
        self.typical = np.log(TYPICAL_SD * np.maximum(self.space.sd / PRIOR_SD, 1))
        self.centre = np.append(self.space.middle, self.typical)
        self.prior_sds = np.append(self.space.sd, np.full(len(self.space), LOG_SD_SPREAD))
        self.reach = self.centre + np.outer([-8, 8], self.prior_sds)
        self.covariance = np.diag(np.append(self.space.sd**2, np.zeros(len(self.space))))
        self.proposals = [Proposal.across(self._interim(), len(part)) for part in self.parts]
        self.reweightings: list[Reweighting] = []

    def fit(self, confidence: float, name: str) -> Group:
        for number in range(1, MOST_ROUNDS + 1):
            interim = self._interim()
            self._sample_subjects(interim, number, ROUGH, f"{name}round {number}")
            self._climb()
            if _divergence(self._interim(), interim) < SETTLED:
                break
        group, noise = self._finish(FINE, confidence, f"{name}last round")
        finer = int(min(FINE * noise / QUIET, FINEST, MOST_POINTS / self.size))
        if finer >= 2 * FINE:
            group, noise = self._finish(finer, confidence, f"{name}finer round")
        group.subjects.converged[:] &= noise < LOUD
        return group

    def _finish(self, draws: int, confidence: float, stage: str) -> tuple[Group, float]:
        """Also gives the variance of the noise in η's log-likelihood."""
        earlier = self._log_likelihoods(self.centre[:, None])
        self._sample_subjects(self._interim(WIDENING), 0, draws, stage)
        lost = (earlier - self._log_likelihoods(self.centre[:, None]))[:, 0] > LOST
        eta, effective = self._sample_group()
        self.centre, self.covariance = eta.mean(axis=1), np.cov(eta)

        parts = self.crew.map(lambda each: each.estimates(eta, confidence), self.reweightings)
        found = joined([estimates for estimates, _ in parts])
        found.converged[:] &= (effective >= ENOUGH) & ~lost
        means, log_sds = np.split(eta, 2)
        return Group(found, means, np.exp(log_sds)), sum(noise for _, noise in parts)

    def _interim(self, widening: float = 1) -> Wide:
        """With the mean and SD of a new subject's x, as far as η is known."""
        means, log_sds = np.split(self.centre, 2)
        of_means, of_log_sds = np.split(np.diag(self.covariance), 2)  # their variances
        return Wide(means, np.sqrt(np.exp(2 * log_sds + 2 * of_log_sds) + widening**2 * of_means))

    def _sample_subjects(self, interim: Wide, number: int, draws: int, stage: str) -> None:
        """A round takes up the last one's proposals, and so keeps any narrow peak that they have found."""

        def density(subjects: Array, x: Array) -> Array:
            return self.problem.log_likelihood(subjects, x) + interim.log_density(x)

        def sample_part(place: int) -> Reweighting:
            part, proposal = self.parts[place], self.proposals[place]
            seed = [self.seed, part[0], number, draws]
            # If subjects shared their points, an SD of 0 at one of those would seem to suit them all.
            posterior = sample(density, part, proposal, interim, seed, draws, alike=False)
            self.crew.advance(len(part))
            return Reweighting(posterior, interim)

        self.crew.begin(stage, self.size)
        self.reweightings = self.crew.map(sample_part, range(len(self.parts)))

    def _climb(self) -> None:
        """To η's mode, with Laplace's covariance, made no wider than the prior."""
        (self.centre,), _ = climb(self._log_posterior, ONLY, self.centre[None], self.reach, tolerance=0.05)
        nudge = np.full((1, len(self.centre)), NUDGE)
        _, _, (curvature,) = derivatives(self._log_posterior, ONLY, self.centre[None], nudge)
        scales = np.outer(self.prior_sds, self.prior_sds)
        sizes, axes = np.linalg.eigh(curvature * scales)
        self.covariance = (axes / np.maximum(abs(sizes), 1)) @ axes.T * scales
        # Where the choices say nothing, noise makes a sharp peak, to which the interim prior would keep.
        # So the means are made no surer than the subjects' own posteriors justify.
        means, sds = range(len(self.space)), np.exp(np.split(self.centre, 2)[1])
        information = sum(each.information(sds) for each in self.reweightings) + 1 / self.space.sd**2
        self.covariance[means, means] = np.maximum(self.covariance[means, means], 1 / information)

    def _sample_group(self) -> tuple[Array, float]:
        """Draws of η, and the number of independent ones that they are worth.

        Choices cannot tell small SDs apart, so in log SD the posterior has a long, bent tail, which a
        proposal would miss. So each SD is sampled as log(SD + its size so far), in which that tail is short.
        """
        count = len(self.space)
        size = np.exp(self.centre[count:, None])

        def eta_of(points: Array) -> Array:
            return np.vstack([points[:count], np.log(np.maximum(np.exp(points[count:]) - size, 1e-9 * size))])

        def density(_: Array, points: Array) -> Array:
            eta = eta_of(points[0])
            return self._log_posterior(ONLY, eta[None]) + (points[0] - eta)[count:].sum(axis=0)

        slopes = np.repeat([1, 0.5], count)  # of a point against η, at the centre
        centre = self.centre + np.repeat([0, np.log(2)], count)
        covariance = self.covariance * np.outer(slopes, slopes)
        wide = Wide(centre, np.sqrt(np.diag(covariance)))
        proposal = Proposal.around(centre, covariance)
        found = sample(density, ONLY, proposal, wide, [self.seed, self.parts[0][0]], GROUP_DRAWS)
        return eta_of(found.draws[0]), found.effective[0]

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
