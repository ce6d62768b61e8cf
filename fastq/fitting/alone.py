"""Fitting each subject alone: by maximum likelihood, or at the mode of the posterior."""

from statistics import NormalDist
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.fitting.climbing import TOLERANCE
from fastq.fitting.estimates import DRAWS, Estimates, central, is_narrowed
from fastq.fitting.problem import Problem
from fastq.fitting.profiles import profile
from fastq.fitting.proposals import Proposal, Wide
from fastq.fitting.sampling import ENOUGH, sample
from fastq.fitting.search import Search
from fastq.fitting.space import Objective, Space

NEAR_A_BOUND = 7  # of x: within a thousandth
WANTED = 4000  # independent draws from each posterior


def maximum_likelihood(problem: Problem, subjects: Array, confidence: float, seed: int) -> Estimates:
    space = problem.space
    peaks, agree = Search(problem.log_likelihood, space, seed, has_steps=problem.has_steps).maximise(subjects)
    drop = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / 2
    interval = profile(problem.log_likelihood, subjects, peaks, drop, space.reach)
    x = _onto_bounds(problem.log_likelihood, subjects, peaks.x[:, 0], space)[0]
    interval = np.stack([np.minimum(interval[..., 0], x), np.maximum(interval[..., 1], x)], axis=-1)
    is_open = (interval * [-1, 1] > space.edges[1, :, None]) & ~np.isfinite(space.bounds.T)
    interval = np.where(is_open, [-np.inf, np.inf], interval)
    informed: Any = np.isfinite(interval).any(axis=-1) & np.isfinite(space.values(interval)).all(axis=-1)
    return Estimates(x, interval, informed, converged=np.ones(len(subjects), bool), agreed=agree)


def posterior_mode(problem: Problem, subjects: Array, confidence: float, seed: int) -> Estimates:
    space = problem.space

    def log_joint(subjects: Array, x: Array, as_stated: bool = True) -> Array:
        return problem.log_likelihood(subjects, x) + space.log_prior(x, as_stated=as_stated)

    peaks, agree = Search(log_joint, space, seed, has_steps=problem.has_steps).maximise(subjects)
    x, height = _onto_bounds(log_joint, subjects, peaks.x[:, 0], space)
    prior = Wide(space.middle, space.sd)
    start = Proposal.across(prior, len(subjects))
    posterior = sample(lambda some, x: log_joint(some, x, False), subjects, start, prior, [seed], WANTED)
    return Estimates(
        x,
        central(posterior.draws, confidence),
        is_narrowed(posterior.draws, space.sd),
        converged=posterior.effective >= ENOUGH,
        agreed=agree,
        log_evidence=posterior.log_mass,
        log_joint=height,
        draws=posterior.draws[..., :DRAWS],
    )


def _onto_bounds(objective: Objective, subjects: Array, x: Array, space: Space) -> tuple[Array, Array]:
    """Put each parameter that is near a bound on it, if that is as good. Also gives the heights."""
    height = objective(subjects, x[..., None])[:, 0]
    for place, scale in enumerate(space.scales):
        near = (abs(x[:, place]) > NEAR_A_BOUND) & np.where(x[:, place] < 0, *scale.bounded)
        moved = x.copy()
        moved[near, place] *= np.inf
        there = objective(subjects, moved[..., None])[:, 0] if near.any() else height
        as_good = np.isfinite(there) & (there >= height - TOLERANCE)
        x, height = np.where(as_good[:, None], moved, x), np.where(as_good, there, height)
    return x, height
