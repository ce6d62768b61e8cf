"""Figures of results. Each function takes optional axes, and returns the axes that it drew on."""

from fastq.plot.diagram import chain
from fastq.plot.learning import curves, heatmaps, visits
from fastq.plot.outcomes import distribution, forest, survival
from fastq.plot.sweeps import outcome

__all__ = ["chain", "curves", "distribution", "forest", "heatmaps", "outcome", "survival", "visits"]
