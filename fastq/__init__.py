"""Millions of tabular Q-learning agents with a dopamine-surge model of addiction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastq import measures, models, visits, worlds
from fastq.compiler.errors import ModelError
from fastq.config import Config, Phase
from fastq.models.declarations import Memory, Option, Parameter
from fastq.models.model import Model, Step
from fastq.models.policies import epsilon_greedy, fma, greedy, softmax
from fastq.request.measures import MeasureError
from fastq.request.recipes import Blocks, Draw, Drift
from fastq.run.simulate import simulate
from fastq.storage.rerun import request_of
from fastq.storage.results import open as open  # not in __all__, where it would hide the built-in one
from fastq.storage.trials import trials
from fastq.version import __version__
from fastq.worlds.world import Transition, World

if TYPE_CHECKING:
    from fastq import claims, fitting, plot, stats, theories
    from fastq.claims import Claim, audit, turning_point
    from fastq.fitting import fit, likelihood

# These are imported on first use: SciPy and matplotlib are slow to load, and a simulation needs neither.
_LATER = {
    "claims": ("Claim", "audit", "turning_point"),
    "fitting": ("fit", "likelihood"),
    "plot": (),
    "stats": (),
    "theories": (),
}

__all__ = [
    "Blocks",
    "Claim",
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
    "audit",
    "claims",
    "epsilon_greedy",
    "fit",
    "fitting",
    "fma",
    "greedy",
    "likelihood",
    "measures",
    "models",
    "plot",
    "request_of",
    "simulate",
    "softmax",
    "stats",
    "theories",
    "trials",
    "turning_point",
    "visits",
    "worlds",
]


def __getattr__(name: str) -> Any:
    for package, names in _LATER.items():
        if name == package or name in names:
            module = import_module(f"fastq.{package}")
            return module if name == package else getattr(module, name)
    raise AttributeError(f"module 'fastq' has no attribute {name!r}")
