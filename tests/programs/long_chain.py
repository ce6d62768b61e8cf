"""Compare a hierarchical fit with a long run of Markov chains on the same posterior.

Usage: python -m tests.programs.long_chain TABLE MODEL [SWEEPS]. All subjects are taken as one group.
Only the likelihood and the scales come from fastq.
"""

import sys

import numpy as np
from scipy import stats

import fastq
from fastq.fitting import read_choices
from fastq.fitting.problem import Problem
from fastq.fitting.running import Crew
from fastq.fitting.space import space_of
from fastq.models.naming import as_model

CHAINS, TUNING = 16, 100  # the sweeps between two tunings of the subjects' steps


def log_normal(x, mean, log_sd):
    return -(((x - mean) / np.exp(log_sd)) ** 2) / 2 - log_sd


def log_prior(means, log_sds):
    return (log_normal(means, 0, np.log(2.5)) + log_normal(log_sds, np.log(0.75), 0)).sum(axis=0)


class Chains:
    """Metropolis within Gibbs. x is [subject, parameter, chain]."""

    def __init__(self, problem):
        self.problem, self.rng, count = problem, np.random.default_rng(0), len(problem.space)
        self.means, self.log_sds = self.rng.normal(0, 0.3, (2, count, CHAINS))
        self.x = self.rng.normal(self.means, 0.75, (len(problem.subjects), count, CHAINS))
        self.heights = self.likelihood(self.x)
        self.roots = np.tile(0.2 * np.eye(count), (len(self.x), 1, 1))

    def likelihood(self, x):
        return self.problem.log_likelihood(self.problem.subjects, x)

    def accepts(self, gain):
        return np.log(self.rng.random(gain.shape)) < gain

    def sizes(self, *shape):
        """Steps of many sizes need little tuning."""
        return np.exp(self.rng.normal(-0.7, 1, shape))

    def move_subjects(self):
        steps = self.roots @ self.rng.normal(size=self.x.shape) * self.sizes(len(self.x), 1, CHAINS)
        before, after = (
            log_normal(x, self.means, self.log_sds).sum(axis=1) for x in (self.x, self.x + steps)
        )
        self.offer(self.x + steps, after - before)

    def redraw_subjects(self):
        """Some of their parameters, from the group's prior, which reaches other peaks."""
        anew = self.rng.normal(self.means, np.exp(self.log_sds), self.x.shape)
        self.offer(np.where(self.rng.random(self.x.shape) < 1.5 / len(self.means), anew, self.x), 0)

    def offer(self, x, gain):
        heights = self.likelihood(x)
        taken = self.accepts(heights - self.heights + gain)
        self.x, self.heights = np.where(taken[:, None], x, self.x), np.where(taken, heights, self.heights)

    def move_group(self):
        precision = len(self.x) * np.exp(-2 * self.log_sds) + 2.5**-2
        self.means = self.rng.normal(
            self.x.sum(axis=0) * np.exp(-2 * self.log_sds) / precision, precision**-0.5
        )
        tried = self.rng.normal(self.log_sds, 1.6 / np.sqrt(len(self.x)))
        before, after = (
            log_normal(self.x, self.means, each).sum(axis=0) + log_normal(each, np.log(0.75), 0)
            for each in (self.log_sds, tried)
        )
        self.log_sds = np.where(self.accepts(after - before), tried, self.log_sds)

    def move_together(self, place):
        """One of the group's means or SDs, with its subjects in tow."""
        eta = np.vstack([self.means, self.log_sds])
        eta[place] += self.rng.normal(size=CHAINS) * self.sizes(CHAINS)
        means, log_sds = np.split(eta, 2)
        x = means + (self.x - self.means) * np.exp(log_sds - self.log_sds)
        heights = self.likelihood(x)
        gain = log_prior(means, log_sds) - log_prior(self.means, self.log_sds)
        taken = self.accepts((heights - self.heights).sum(axis=0) + gain)
        for name, value in {"x": x, "heights": heights, "means": means, "log_sds": log_sds}.items():
            setattr(self, name, np.where(taken, value, getattr(self, name)))

    def run(self, sweeps):
        """Draws of the means and of x, after a first quarter of the sweeps that tunes the steps."""
        count, means, xs = len(self.means), [], []
        for sweep in range(sweeps):
            for _ in range(3):
                self.move_subjects()
            self.redraw_subjects()
            self.move_group()
            self.move_together(sweep % count)
            self.move_together(count + sweep % count)
            means.append(self.means)
            xs.append(self.x)
            if sweep < sweeps // 4 and sweep % TUNING == TUNING - 1:
                recent = np.concatenate(xs[-TUNING:], axis=-1)
                self.roots = np.linalg.cholesky([np.cov(each) + 1e-8 * np.eye(count) for each in recent])
        return np.hstack(means[sweeps // 4 :: 10]), np.concatenate(xs[sweeps // 4 :: 10], axis=-1)


if __name__ == "__main__":
    choices, model = read_choices(sys.argv[1]), as_model(sys.argv[2])
    problem = Problem(model, choices, space_of(model, None, {}, {}), Crew(1))
    means, x = Chains(problem).run(int(sys.argv[3]) if sys.argv[3:] else 8000)
    fit = fastq.fit(model, choices, by=False).squeeze("population")
    for place, scale in enumerate(problem.space.scales):
        own = fit.sel(parameter=scale.name)
        centre = scale.x_of(own.centre_high.item()) - scale.x_of(own.centre_low.item())
        subjects = scale.x_of(own[f"{scale.name}_high"].values) - scale.x_of(own[f"{scale.name}_low"].values)
        of_centre = centre / stats.iqr(means[place], rng=(2.5, 97.5))
        of_subjects = np.median(subjects / stats.iqr(x[:, place], axis=-1, rng=(2.5, 97.5)))
        print(f"{scale.name}: intervals are {of_centre:.2f} times as wide, and subjects' {of_subjects:.2f}")
        assert 0.7 < of_centre < 1.3 and 0.7 < of_subjects < 1.3
