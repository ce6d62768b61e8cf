"""Millions of tabular Q-learning agents with a dopamine-surge model of addiction."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from fastq import measures, models, visits, worlds
from fastq.compiler.errors import ModelError
from fastq.config import Config, Phase
from fastq.models.declarations import Memory, Option, Parameter
from fastq.models.model import Model, Step
from fastq.models.policies import epsilon_greedy, fma, greedy, softmax
from fastq.request.measures import MeasureError
from fastq.request.recipes import Blocks, Draw, Drift
from fastq.run.simulate import simulate
from fastq.storage.origin import request_of
from fastq.storage.results import open as open  # not in __all__, where it would hide the built-in one
from fastq.storage.trials import trials
from fastq.version import __version__
from fastq.worlds.world import Transition, World

if TYPE_CHECKING:
    from fastq import plot, stats

__all__ = [
    "Blocks",
    "Config",
    "Draw",
    "Drift",
    "MeasureError",
    "Memory",
    "Model",
    "ModelError",
    "Option",
    "Parameter",
    "Phase",
    "Step",
    "Transition",
    "World",
    "__version__",
    "epsilon_greedy",
    "fma",
    "greedy",
    "measures",
    "models",
    "plot",
    "request_of",
    "simulate",
    "softmax",
    "stats",
    "trials",
    "visits",
    "worlds",
]


def __getattr__(name: str) -> ModuleType:
    # SciPy and matplotlib are slow to import, and a simulation needs neither.
    if name in ("plot", "stats"):
        return import_module(f"fastq.{name}")
    raise AttributeError(f"module 'fastq' has no attribute {name!r}")
