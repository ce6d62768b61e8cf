"""The job of the evaluation kernel. A final policy is judged in the last trial's world."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from fastq.arrays import Array, distinct_columns
from fastq.engine.evaluation import Evaluation
from fastq.models.declarations import Parameter
from fastq.models.naming import gamma_of
from fastq.request.payoffs import Layer
from fastq.request.schedule import Schedule
from fastq.worlds.optima import Optima, Optimum
from fastq.worlds.world import World

REMEMBERED_OPTIMA = 64


class Judge:
    """Of one world, for a whole run. A problem is a γ, the rewards and the probabilities."""

    def __init__(self, world: World, layer: Layer, real: str, stopped: Callable[[], object]) -> None:
        self.world, self.layer, self.real, self.stopped = world, layer, real, stopped
        self.edges, (self.states, self.actions) = world.edges, world.shape
        self.entered = world.entered
        # By the state entered, with the terminal edges last.
        self.order = np.argsort(self.entered, kind="stable").astype(np.int32)
        self.fixed = Optima(world, layer.kind, real, stopped)
        self._optima_of = lru_cache(REMEMBERED_OPTIMA)(self._optima)

    @cached_property
    def _structure(self) -> dict[str, Any]:
        sources = self.edges.pair[self.order]
        return {
            "states": self.states,
            "actions": self.actions,
            "edges": len(sources),
            "arrival_bounds": np.searchsorted(self.entered[self.order], np.arange(self.states + 2)),
            "source_states": sources // self.actions,
            "source_pairs": sources,
            "start": self.world.start_probabilities.astype(self.real),
        }

    @cached_property
    def _fixed_chances(self) -> dict[str, Array]:
        return self._chances(self.edges.probability[None])

    def job(self, schedule: Schedule, spec: Evaluation, cells: Array) -> dict[str, Any]:
        """For agents in these cells of a schedule that has only the last trial."""
        config, has_formulas = schedule.config, bool(schedule.payoffs.of_chances)
        is_judged = "regret" in spec.outputs or "optimal_share" in spec.outputs
        job = self._structure | {
            "rollout_steps": config.rollout_steps,
            "open_states": self.states - config.rollout_stops_at_end,
        }
        parts = {}
        if is_judged:
            parts["gammas"] = _gamma(schedule).T
            parts["rewards"] = schedule.rewards()[: len(self.layer.examples), :, 0]
        if has_formulas:
            ((_, _, chances),) = schedule.chances()
            parts["chances"] = chances.reshape(len(chances) * self.layer.outcomes, -1)
        if parts:
            parts, problem = _distinct(parts, schedule.cells if spec.own_problems else 1)
            if spec.own_problems:
                job["problems"] = problem[cells]

        if has_formulas:
            chances = parts["chances"].reshape(-1, self.layer.outcomes, parts["chances"].shape[-1])
            job |= self._chances(probability := self.layer.by_edge(chances).T)
        else:
            job |= self._fixed_chances
        if not is_judged:
            return job

        gammas, rewards = parts["gammas"][0], parts["rewards"].T
        if has_formulas:
            optimum, reachable = self._solve(gammas, rewards, probability)
        else:
            optimum, reachable = self.fixed.solve(gammas, rewards), self.fixed.reachable
        job |= {"gammas": gammas.astype(self.real), "reachable": reachable.astype(self.real)}
        return job | optimum._asdict()

    def _chances(self, probability: Array) -> dict[str, Array]:
        """Each edge's, and for each pair the chance that its step counts toward a flag's share."""
        found = {"chances": probability[:, self.order]}
        firsts = self.layer.counts.cumsum() - self.layer.counts
        for flag in ("drug", "natural"):
            if getattr(self.world, f"{flag}_states") is None and getattr(self.edges, flag).any():
                found[flag] = np.add.reduceat(probability * getattr(self.edges, flag), firsts, axis=1)
            else:
                marked = self.world.marked_states(flag).repeat(self.actions)
                found[flag] = np.tile(marked, (len(probability), 1))
        return {name: np.ascontiguousarray(each, self.real) for name, each in found.items()}

    def _solve(self, gammas: Array, rewards: Array, probability: Array) -> tuple[Optimum, Array]:
        """Problems are solved together if they agree on where actions lead, as all of a bandit's do.

        Outcomes that lead to the same place get equal shares, and rewards that make up for it.
        """
        move, moves = pd.factorize(self.edges.pair.astype(int) * (self.states + 1) + self.entered)
        sizes, totals = np.bincount(move)[move], np.zeros((len(moves), len(gammas)))
        is_only_move = sizes == self.layer.counts[self.edges.pair]
        np.add.at(totals, move[~is_only_move], probability.T[~is_only_move])
        shares = np.where(is_only_move, 1, totals[move].T) / sizes
        paid = rewards[:, self.layer.kind] * (probability / np.where(shares > 0, shares, 1))
        examples, group = distinct_columns(shares.T, len(gammas))
        order = np.argsort(group, kind="stable")
        found: list[tuple[Array, ...]] = []
        for example, members in zip(examples, np.split(order, np.bincount(group).cumsum()[:-1]), strict=True):
            optima = self._optima_of(shares[example].tobytes())
            reachable = np.tile(optima.reachable, (len(members), 1))
            found.append((*optima.solve(gammas[members], paid[members]), reachable))
        if len(found) > 1:
            found = [tuple(np.concatenate(parts)[order.argsort()] for parts in zip(*found, strict=True))]
        *optimum, reachable = found[0]
        return Optimum(*optimum), reachable

    def _optima(self, shares: bytes) -> Optima:
        kinds = np.arange(len(self.edges.pair))
        return Optima(self.world, kinds, self.real, self.stopped, np.frombuffer(shares))


def _distinct(parts: dict[str, Array], cells: int) -> tuple[dict[str, Array], Array]:
    """From [entry, cell] to [entry, problem], with each cell's problem."""
    columns = {name: np.broadcast_to(part[:, :cells], (len(part), cells)) for name, part in parts.items()}
    examples, problem = distinct_columns(chain(*columns.values()), cells)
    if len(examples) < cells:
        columns = {name: each[:, examples] for name, each in columns.items()}
    return columns, problem


def _gamma(schedule: Schedule) -> Array:
    gamma = gamma_of(type(schedule.config.model))
    gamma = schedule.parameter("gamma") if isinstance(gamma, Parameter) else np.atleast_2d(gamma)
    if not (gamma.dtype.kind in "if" and ((gamma >= 0) & (gamma <= 1)).all()):
        raise ValueError("gamma: must be a number from 0 to 1, for `regret` and `optimal_share`")
    return gamma
