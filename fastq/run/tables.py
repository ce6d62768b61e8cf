"""A world as the tables that the kernels read."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fastq.arrays import Array
from fastq.compiler.memory import PADDING
from fastq.config import Config
from fastq.engine import draws
from fastq.engine.tasks import FLAGS, Task, records_of
from fastq.run.schedule import RewardKinds
from fastq.worlds.world import World

MAX_PADDED_EDGES = 2**26
FEW_EDGES = 16  # with no more, each pays by itself, so no change in a reward needs another kernel
TIE = 1e-9  # chances this close in proportion are equal


class Tables:
    def __init__(self, world: World, later: tuple[World | None, ...], dtype: str) -> None:
        """`later` has the world, if any, that each phase takes its rewards and its start from."""
        self.world, self.dtype, edges = world, dtype, world.edges
        self.worlds = [each or world for each in (world, *later)]
        rewards = [each.edges.reward for each in self.worlds]
        self.kind = (
            np.arange(len(edges.cell)) if len(edges.cell) <= FEW_EDGES else edges.drug * 2 + edges.natural
        )
        for own in (each.edges.reward for each in dict.fromkeys(self.worlds)):
            values, distinct = pd.factorize(own)
            self.kind = pd.factorize(self.kind * len(distinct) + values)[0]
        examples = np.empty(self.kind.max() + 1, int)
        examples[self.kind] = np.arange(len(self.kind))
        columns = np.column_stack([each[examples] for each in rewards])
        self.kinds = RewardKinds(columns, edges.drug[examples], edges.natural[examples])

    @cached_property
    def task(self) -> Task:
        """All that a kernel might be told of the world."""
        (states, actions), terminal = self.world.shape, self.world.edges.terminal
        edges = len(self._moves["records"])
        return Task(
            states=states,
            actions=actions,
            outcomes=edges // (states * actions),
            kinds=_power_of_two(len(self.kinds.drug)),
            edges=_power_of_two(edges) if edges <= PADDING else None,
            starts=self._starts["start_states"].shape[1],
            ends="always" if terminal.all() else "sometimes" if terminal.any() else "never",
            records=tuple(self._moves["records"].tolist()) if edges == states * actions <= PADDING else None,
        )

    @cached_property
    def training(self) -> dict[str, Any]:
        arrays = self._moves | self._starts
        return {name: padded(each) for name, each in arrays.items()} | {"states": self.world.shape[0]}

    @cached_property
    def _moves(self) -> dict[str, Array]:
        edges, (states, actions) = self.world.edges, self.world.shape
        counts = np.bincount(edges.cell, minlength=states * actions)
        outcomes = np.arange(_power_of_two(counts.max()))
        if len(counts) * len(outcomes) > MAX_PADDED_EDGES:
            raise ValueError(
                f"world: states × actions × the most outcomes is over the limit of {MAX_PADDED_EDGES:,}"
            )
        # Padding repeats an action's last outcome, with no probability.
        places = (counts.cumsum() - counts)[:, None] + np.minimum(outcomes, counts[:, None] - 1)
        chances = np.where(outcomes < counts[:, None], edges.probability[places], 0)
        records = records_of(edges.next_state, self.kind, **{flag: getattr(edges, flag) for flag in FLAGS})
        return {
            "records": records[places].ravel(),
            "thresholds": draws.thresholds(chances, self.dtype).ravel(),
        }

    @cached_property
    def _starts(self) -> dict[str, Array]:
        """[world, place]: the states in which a trial can start."""
        chances = np.array([each.start_probabilities for each in self.worlds])
        places = np.arange(_power_of_two(np.count_nonzero(chances, axis=1).max()))
        possible = [np.flatnonzero(row) for row in chances]
        states = np.array([each[np.minimum(places, len(each) - 1)] for each in possible], np.int32)
        own = np.take_along_axis(chances, states, axis=1) * [places < len(each) for each in possible]
        return {"start_states": states, "start_thresholds": draws.thresholds(own, self.dtype)}

    @cached_property
    def goals(self) -> dict[str, Any]:
        """For each natural state, the states that lead to it, and the actions there that miss the way in.

        The ways in are the actions most likely to enter it.
        """
        world, edges, (states, actions) = self.world, self.world.edges, self.world.shape
        ways = (
            edges.natural
            if world.natural_states is None
            else world.marked_states("natural")[edges.next_state]
        )
        state, action = np.divmod(edges.cell[ways], actions)
        checks, check = np.unique(edges.next_state[ways] * states + state, return_inverse=True)
        chances = np.zeros((len(checks), actions))
        np.add.at(chances, (check, action), edges.probability[ways])
        misses = chances < chances.max(axis=1, keepdims=True) * (1 - TIE)
        bounds = np.append(np.unique(checks // states, return_index=True)[1], len(checks))
        arrays = {"goal_bounds": bounds, "goal_states": checks % states, "goal_misses": misses}
        return {name: padded(each.astype(np.int32)) for name, each in arrays.items()} | {
            "goals": len(bounds) - 1
        }

    @cached_property
    def evaluation(self) -> dict[str, Any]:
        """The edges by the state that they enter, with the terminal ones last."""
        edges, (states, actions) = self.world.edges, self.world.shape
        entered = np.where(edges.terminal, states, edges.next_state)
        order = np.argsort(entered, kind="stable")
        return {
            "states": states,
            "actions": actions,
            "arrival_bounds": np.searchsorted(entered[order], np.arange(states + 2)),
            "source_states": edges.cell[order].astype(np.int64) // actions,
            "source_pairs": edges.cell[order].astype(np.int64),
            "chances": edges.probability[order].astype(self.dtype),
            **{flag: self._counts_as(flag).astype(self.dtype) for flag in ("drug", "natural")},
        }

    def _counts_as(self, flag: str) -> Array:
        """For each state and action, the chance that the step counts toward the flag's share."""
        world, (states, actions) = self.world, self.world.shape
        if getattr(world, f"{flag}_states") is not None:
            return np.repeat(world.marked_states(flag), actions)
        return np.bincount(
            world.edges.cell, world.edges.probability * getattr(world.edges, flag), states * actions
        )


def tables_for(config: Config, dtype: str) -> Tables:
    return _tables(config.task, tuple(phase.world for phase in config.phases), dtype)


_tables = lru_cache(maxsize=64)(Tables)


def padded(array: Array, by: int = PADDING) -> Array:
    """Flat, with its last entry repeated for the lanes that read past it."""
    return np.concatenate([array.ravel(), np.full(by, array.flat[-1] if array.size else 0, array.dtype)])


def _power_of_two(count: int) -> int:
    return 1 << int(count - 1).bit_length()
