"""Simulated subjects, for recovery and predictive checks."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.checks import unknown
from fastq.config import Config
from fastq.fitting.arguments import check_seed
from fastq.models.declarations import Parameter
from fastq.models.model import Model, declared
from fastq.request.recipes import Draw, values_from
from fastq.run.simulate import simulate


def labels_for(seed: int) -> range:
    """As many agents as can be needed, far from those of any other seed, and from 0, 1, 2..."""
    check_seed(seed)
    first = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) >> 2
    return range(first, first + 2**40)


def config_for(model: Model, task: Any, parameters: Any = None) -> Config:
    """A task is a Config, whose own model is set aside, or a world, with as many trials as a fit's data."""
    if isinstance(task, Config):
        return task.replace(model=model)
    config = Config(model=model, world=task)
    return config.replace(num_trials=int(facts_of(parameters).get("num_trials", config.num_trials)))


def facts_of(parameters: Any) -> Mapping[str, Any]:
    """If the parameters are a fit's, the `Choices.facts` of its data."""
    return parameters.attrs if isinstance(parameters, xr.Dataset) else {}


def check_outcomes(facts: Mapping[str, Any], paid: Array) -> None:
    """Parameters that were fitted to wins and losses of 1 and −1 mean something else with 1 and 0."""
    met = json.loads(facts.get("outcomes", "[]"))
    if met and not np.allclose(met, [paid.min(), paid.max()]):
        raise ValueError(
            f"task: pays from {paid.min():g} to {paid.max():g}, where the data have {met[0]:g} and {met[1]:g}"
        )


def drawn(config: Config, parameters: Any, seeds: range) -> dict[str, Array]:
    """Each agent's value of each parameter. The estimates of a fit, like listed values, are taken in turn."""
    if isinstance(parameters, xr.Dataset):
        parameters = {name: parameters[name].values for name in parameters.parameter.values.tolist()}
    if not (isinstance(parameters, Mapping) and parameters):
        raise ValueError("parameters: must be a fit, or a dict such as {'alpha': scipy.stats.beta(2, 2)}")
    known, rng, values = declared(type(config.model), Parameter), np.random.default_rng(seeds[0]), {}
    for name, given in parameters.items():
        if name not in known:
            raise unknown(f"parameter of {type(config.model).__name__}", name, known)
        if isinstance(given, Draw):
            values[name] = values_from(name, given, config, seeds).values
        elif quantile := getattr(given, "ppf", None) or getattr(given, "icdf", None):
            # One from each slice of equal chance, so that a small cohort still covers the distribution.
            values[name] = quantile((rng.permutation(len(seeds)) + rng.random(len(seeds))) / len(seeds))
        elif np.ndim(given) == 1 and len(given):
            values[name] = np.resize(np.asarray(given, float), len(seeds))
        else:
            raise ValueError(
                f"{name}: must be a SciPy distribution, a fastq.Draw or a list of values, not {given!r:.60}; "
                "to fix it, set it in the model"
            )
    return values


def simulated(
    config: Config,
    values: Mapping[str, Array],
    sweep: Mapping[str, Any] | None,
    seeds: range,
    record: Iterable[str],
    threads: int | None,
) -> xr.Dataset:
    """One agent for each seed, with its own values, in a task whose numbers `sweep` may change by trial."""
    if both := values.keys() & (sweep or {}).keys():
        raise ValueError(f"sweep: {both.pop()} is fitted, and the sweep is for the task's numbers")
    axes = {name: values_from(name, given, config, seeds) for name, given in (sweep or {}).items()}
    for name, axis in axes.items():
        if not (isinstance(axis, xr.DataArray) and {*axis.dims} <= {"seed", "trial"}):
            raise ValueError(
                f"sweep: {name} must be given by trial or by agent, as with Blocks, Drift or Draw; "
                f"for one value, set it in the task, as in Config(world=..., {name}=...)"
            )
    axes |= {name: xr.DataArray(each, dims="seed") for name, each in values.items()}
    return simulate(config, seeds=seeds, sweep=axes, record=list(record), threads=threads, progress=False)
