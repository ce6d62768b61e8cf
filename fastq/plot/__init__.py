"""Figures of results. Each function takes optional axes, and returns the axes that it drew on."""

from fastq.plot.diagram import world
from fastq.plot.learning import heatmaps, visits
from fastq.plot.outcomes import distribution, forest, survival
from fastq.plot.sweeps import outcome
from fastq.plot.trials import curves

chain = world

__all__ = ["chain", "curves", "distribution", "forest", "heatmaps", "outcome", "survival", "visits", "world"]
