"""The posterior of the models' frequencies r, without the variational approximation.

Its density is Dirichlet(r) times the product, over subjects, of the sum of r times their evidence. Where
subjects' evidence is weak, that is far wider than the Dirichlet which variational Bayes puts in its place.
Here it is sampled by importance, on the logs of the frequencies over the last one.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from fastq.arrays import Array
from fastq.fitting.sampling import evenly, resample

DRAWS = (2**12, 2**12, 2**13, 2**16)  # in rounds, of which all but the last tune the proposal
NUMBERS_AT_ONCE = 2**22
TAILS = 6  # degrees of freedom of the proposal


class Frequencies(NamedTuple):
    draws: Array  # [draw, model]
    weights: Array  # which sum to 1
    log_evidence: float  # of all the data, if the frequencies may differ
    by_subject: Array  # the chance of each model


def sample(log_evidence: Array, prior_count: float) -> Frequencies:
    """Each subject's best log evidence must be 0. The draws are the same every time."""
    evidence, models = np.exp(log_evidence), log_evidence.shape[1]
    constant = special.gammaln(models * prior_count) - models * special.gammaln(prior_count)

    def logs_of(x: Array) -> Array:
        return special.log_softmax(np.column_stack([x, np.zeros(len(x))]), axis=1)

    def log_density(x: Array) -> Array:
        shares = np.exp(logs := logs_of(x)).clip(1e-300)
        likelihood = [np.log(part @ evidence.T).sum(axis=1) for part in _parts(shares, len(evidence))]
        return constant + prior_count * logs.sum(axis=1) + np.concatenate(likelihood)

    peak = optimize.minimize(lambda x: -log_density(x[None])[0], np.zeros(models - 1))
    middle, shape, rng = peak.x, peak.hess_inv, np.random.default_rng(0)
    for count in DRAWS:
        proposal = stats.multivariate_t(middle, shape, df=TAILS)
        x = proposal.rvs(count, random_state=rng).reshape(count, -1)
        ratios = log_density(x) - proposal.logpdf(x)
        weights = special.softmax(ratios)
        middle = weights @ x
        shape = 0.1 * shape + 0.9 * (weights * (x - middle).T) @ (x - middle)

    draws = np.exp(logs_of(x)).clip(1e-300)
    typical = resample(draws.T, weights, evenly(DRAWS[0])).T
    shares = sum((1 / (evidence @ part.T)) @ part for part in _parts(typical, len(evidence)))
    total = special.logsumexp(ratios) - np.log(len(ratios))
    return Frequencies(draws, weights, total, evidence * shares / len(typical))


def _parts(draws: Array, subjects: int) -> list[Array]:
    return np.array_split(draws, 1 + len(draws) * subjects // NUMBERS_AT_ONCE)
