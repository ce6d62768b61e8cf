"""The runs that the paper's findings rest on, repeated over a sweep of settings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

import fastq
from fastq import Config
from fastq.paper.reproduction import EXPLORERS, LONG_TRIALS, STRATEGIES

Settings = Mapping[str, Sequence[Any]]
OWN_PARAMETER = {"epsilon_greedy": "epsilon", "boltzmann": "temperature"}
BLOCK, TAIL = 10, 100  # trials, for judging the shape of a noisy curve
SEEDS_AT_ONCE = 256  # of RPE curves, which are dropped once judged


class Runs(NamedTuple):
    """Each field maps a strategy to its result."""

    plain: dict[str, xr.Dataset]  # Table 1
    natural: dict[str, xr.Dataset]  # with the natural reward
    addicted: dict[str, xr.Dataset]  # 500 trials
    control: dict[str, xr.Dataset]  # 500 trials, not addicted
    walk: xr.DataArray

    @classmethod
    def over(cls, settings: Settings, walk: xr.DataArray, device: str) -> Self:
        seeds = range(walk.sizes["seed"])
        early = {name: values for name, values in settings.items() if name != "natural_onset"}
        long = {name: values for name, values in early.items() if name != "rollout_stops_at_end"}

        def errors(strategy: str, addicted: bool) -> xr.Dataset:
            # Both groups record the same, so that they share their kernels.
            parts, record = [], ["rpe_roughness", "mean_rpe"]
            for first in seeds[::SEEDS_AT_ONCE]:
                some = seeds[first : first + SEEDS_AT_ONCE]
                part = run(strategy, long, some, record, device, num_trials=LONG_TRIALS, addicted=addicted)
                parts.append(part[["rpe_roughness"]].assign(rises_and_falls=_rises_and_falls(part.mean_rpe)))
            return xr.concat(parts, "seed")

        outcomes = ["q_final", "found_natural", "drug_share", "natural_share"]
        return cls(
            plain={each: run(each, early, seeds, ["q_final", "drug_share"], device) for each in EXPLORERS},
            natural={
                each: run(each, settings, seeds, outcomes, device, if_natural=True) for each in EXPLORERS
            },
            addicted={each: errors(each, addicted=True) for each in STRATEGIES},
            control={each: errors(each, addicted=False) for each in STRATEGIES},
            walk=walk,
        )

    def select(self, **labels: Any) -> Self:
        def narrow(result: xr.Dataset) -> xr.Dataset:
            return result.sel({dim: label for dim, label in labels.items() if dim in result.dims})

        groups = ({strategy: narrow(result) for strategy, result in group.items()} for group in self[:-1])
        return type(self)(*groups, self.walk)  # type: ignore[call-arg, arg-type]


def run(
    strategy: str, settings: Settings, seeds: range, record: list[str], device: str, **fields: Any
) -> xr.Dataset:
    others = {parameter for owner, parameter in OWN_PARAMETER.items() if owner != strategy}
    sweep = {name: values for name, values in settings.items() if name not in others}
    # One type for every setting, so that a cell does not depend on the others in its sweep.
    config = Config.published(exploration_strategy=strategy, dtype="float32", **fields)
    return fastq.simulate(config, seeds=seeds, sweep=sweep, record=record, device=device, progress=False)


def best_parameters(grid: Settings, seeds: int, device: str) -> dict[str, xr.DataArray]:
    """Each strategy's ε or τ of least regret, found on other seeds than those that test it."""
    best = {}
    for strategy, parameter in OWN_PARAMETER.items():
        regret = run(strategy, grid, range(seeds, 2 * seeds), ["regret"], device, if_natural=True).regret
        best[parameter] = regret.mean("seed", dtype=float).idxmin(parameter)
    return best


def _rises_and_falls(rpe: xr.DataArray) -> xr.Variable:
    blocks = rpe.values.reshape(*rpe.shape[:-1], -1, BLOCK) @ np.full(BLOCK, 1 / BLOCK, np.float32)
    peak = blocks[..., 1:].max(axis=-1)
    return xr.Variable(
        rpe.dims[:-1], (peak > blocks[..., 0]) & (blocks[..., -TAIL // BLOCK :].mean(axis=-1) < peak / 2)
    )
