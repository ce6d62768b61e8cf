"""Millions of tabular Q-learning agents with a dopamine-surge model of addiction."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from fastq import visits, worlds
from fastq.config import Config, Phase
from fastq.run.simulate import simulate
from fastq.storage.origin import request_of
from fastq.storage.results import open
from fastq.version import __version__
from fastq.worlds.world import Transition, World

if TYPE_CHECKING:
    from fastq import plot, stats

__all__ = [
    "Config",
    "Phase",
    "Transition",
    "World",
    "__version__",
    "open",
    "plot",
    "request_of",
    "simulate",
    "stats",
    "visits",
    "worlds",
]


def __getattr__(name: str) -> ModuleType:
    # SciPy and matplotlib are slow to import, and a simulation needs neither.
    if name in ("plot", "stats"):
        return import_module(f"fastq.{name}")
    raise AttributeError(f"module 'fastq' has no attribute {name!r}")
