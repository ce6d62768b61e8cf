"""`Reweighting`: what some subjects' draws say under other priors than the one they were sampled under.

A group's prior is normal in x, and is given by η: the means, and then the logs of the SDs. Arrays of η are
[parameter, candidate]. If the draws xₖ come from the posterior under an interim prior q, whose evidence is Z,
then p(choices | η) = Z · mean over k of normal(xₖ; η) / q(xₖ).
"""

import math

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from fastq.arrays import Array
from fastq.compiler.kernels import arguments_of, cpu_kernel
from fastq.engine.cpu import Cpu, addresses
from fastq.engine.densities import Weighing
from fastq.fitting.estimates import DRAWS, Estimates, central, half_width, is_narrowed
from fastq.fitting.proposals import Wide, worth
from fastq.fitting.sampling import ENOUGH, Sample, evenly, resample

MIXED, AVERAGED = 256, 512  # draws of η, for a subject's posterior and for their evidence
BY_CHANCE = 1.1  # the interim prior's own precision is 0.82 on this measure, and a sample's may stray to this


class Reweighting:
    def __init__(self, posterior: Sample, interim: Wide) -> None:
        self.log_mass, self.effective, self.interim = posterior.log_mass, posterior.effective, interim
        self.draws = np.ascontiguousarray(posterior.draws.mT, np.float32)  # [subject, draw, parameter]
        self.offsets = -interim.log_density(self.draws.mT) / math.log(2)

    def log_likelihood(self, eta: Array) -> Array:
        """[subject, candidate]"""
        spec = Weighing(*Cpu.arrange("evaluate", "float64"))
        subjects, draws, parameters = self.draws.shape
        padded = np.ascontiguousarray(np.pad(eta, [(0, 0), (0, -eta.shape[1] % spec.target.width)]))
        means, log_sds = np.split(padded, 2)
        scales = np.exp(-log_sds) / math.sqrt(2 * math.log(2))
        sums = np.empty((subjects, padded.shape[1]))
        job = {
            "draws": self.draws,
            "offsets": self.offsets,
            "scales": scales,
            "shifts": means * scales,
            "sums": sums,
            "candidates": padded.shape[1],
            "draws a subject": draws,
            "parameters": parameters,
        }
        cpu_kernel(spec, arguments_of(job))(np.empty(0), addresses(job), 0, subjects)
        with np.errstate(divide="ignore"):
            ratios = np.log(sums / draws) - (log_sds + math.log(2 * math.pi) / 2).sum(axis=0)
        return (self.log_mass[:, None] + ratios)[:, : eta.shape[1]]

    def information(self, sds: Array) -> Array:
        """On each of the group's means, roughly, from how far the posteriors have narrowed."""
        widths = half_width(self.draws.mT)
        precisions = np.maximum(1 / (widths**2 + 1e-12) - BY_CHANCE / self.interim.scale**2, 0)
        return (precisions / (1 + precisions * sds**2)).sum(axis=0)

    def estimates(self, eta: Array, confidence: float) -> tuple[Estimates, float]:
        """Given draws of η from its posterior, so that the subjects' intervals allow for its uncertainty.

        Also gives the variance that the draws' luck adds to the log-likelihood, from one η to another.
        """
        each = [self._posterior(subject, eta[:, :MIXED]) for subject in range(len(self.draws))]
        posterior, effective, noise = map(np.array, zip(*each, strict=True))
        means, log_sds = np.split(eta, 2)
        newcomers = means + np.exp(log_sds) * ndtri(evenly(eta.shape[1]))
        return Estimates(
            x=np.median(posterior, axis=-1),
            interval=central(posterior, confidence),
            informed=is_narrowed(posterior, half_width(newcomers)),
            converged=effective >= ENOUGH,
            log_evidence=self._log_evidence(eta[:, :AVERAGED]),
            draws=posterior[..., np.arange(DRAWS) * posterior.shape[-1] // DRAWS],
        ), noise.sum()

    def _posterior(self, subject: int, eta: Array) -> tuple[Array, float, float]:
        """Draws of x with η averaged out, the independent ones that they are worth, and their noise."""
        x, first_worth = self.draws[subject].T.astype(float), self.effective[subject]
        by_eta, count = self._weights(x, eta), x.shape[1]
        weights = by_eta.mean(axis=0, dtype=float)
        # How far the weights differ between one η and another. The draws were themselves picked by weight,
        # which adds to their luck.
        noise = ((1 / worth(by_eta)).mean() - 1 / worth(weights)) * (1 + count / max(first_worth, ENOUGH))
        return resample(x, weights, evenly(count)), min(float(worth(weights)), first_worth), noise

    def _log_evidence(self, eta: Array) -> Array:
        """Under the prior that the other subjects give.

        Weighing each η by 1 / p(choices | η) takes the subject's own choices back out of its posterior. Those
        weights are capped, as in Ionides's truncated importance sampling.
        """
        logs = self.log_likelihood(eta)
        cap = logsumexp(-logs, axis=1, keepdims=True) - math.log(eta.shape[1]) / 2
        log_weights = np.minimum(-logs, cap)
        return logsumexp(log_weights + logs, axis=1) - logsumexp(log_weights, axis=1)

    def _weights(self, x: Array, eta: Array) -> Array:
        """[η, draw] for one subject: in proportion to normal(x; η) / q(x), and with a sum of 1 for each η."""
        means, log_sds = np.split(eta, 2)
        precisions, centre = np.exp(-2 * log_sds), self.interim.centre[:, None]
        # A log density is linear in x and x². Measured from the centre, those lose little in float32.
        factors = np.vstack(
            [(means - centre) * precisions, -precisions / 2, -np.ones(eta.shape[1])], dtype=np.float32
        )
        terms = np.vstack([x - centre, (x - centre) ** 2, self.interim.log_density(x)], dtype=np.float32)
        # With `@`, BLAS would start threads that fight with ours.
        return softmax(np.einsum("je,jk->ek", factors, terms), axis=1)
