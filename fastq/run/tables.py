"""A world as the tables that the kernels read."""

from functools import cached_property, lru_cache

import numpy as np

from fastq.config import Config
from fastq.engine.layout import Array, Arrivals, Goals, Transitions
from fastq.run.schedule import RewardKinds
from fastq.worlds.world import World

MAX_PADDED_EDGES = 2**26
TIE = 1e-9  # chances this close in proportion are equal


class Tables:
    def __init__(self, world: World, later: tuple[World | None, ...], surge_on: str, dtype: str) -> None:
        """`later` has the world, if any, that each phase takes its rewards from."""
        self.world, self.surge_on, self.dtype = world, surge_on, dtype
        edges = world.edges
        rewards = [(each or world).edges.reward for each in (world, *later)]
        kinds, kind = np.unique(
            np.column_stack([*rewards, edges.drug, edges.natural]), axis=0, return_inverse=True
        )
        self.kinds = RewardKinds(kinds[:, :-2], kinds[:, -2] > 0, kinds[:, -1] > 0)
        self.backups = world.backups(kind.ravel())

    @cached_property
    def transitions(self) -> Transitions:
        edges, backups = self.world.edges, self.backups
        counts = np.diff(backups.bounds)
        outcomes = _power_of_two(counts.max())
        if len(counts) * outcomes > MAX_PADDED_EDGES:
            raise ValueError(
                f"world: states × actions × the most outcomes is over the limit of {MAX_PADDED_EDGES:,}"
            )
        # Padding repeats an action's last outcome, with no probability.
        padded = backups.bounds[:-1, None] + np.minimum(np.arange(outcomes), counts[:, None] - 1)
        chances = np.where(np.arange(outcomes) < counts[:, None], edges.probability[padded], 0)
        surges = edges.drug | (self.surge_on == "all")
        records = np.column_stack([backups.next_state, backups.kind, surges, np.zeros_like(surges)]).astype(
            np.int32
        )
        start = self.world.start_probabilities
        return Transitions(
            states=len(start),
            outcomes=outcomes,
            edges=records[padded].ravel(),
            thresholds=self._cumulative(chances).ravel(),
            start=self._cumulative(np.pad(start, (0, _power_of_two(len(start)) - len(start)))),
        )

    def _cumulative(self, chances: Array) -> Array:
        sums = chances.cumsum(axis=-1)
        return (sums / sums[..., -1:]).astype(self.dtype)

    @cached_property
    def goals(self) -> Goals:
        """In each state, the ways into a natural state are the actions most likely to enter it."""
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
        return Goals(bounds, checks % states, misses.astype(np.int32))

    @cached_property
    def arrivals(self) -> Arrivals:
        edges, (states, actions) = self.world.edges, self.world.shape
        order = np.argsort(self.backups.next_state, kind="stable")
        return Arrivals(
            bounds=np.searchsorted(self.backups.next_state[order], np.arange(states + 1)),
            sources=np.column_stack([edges.cell // actions, edges.cell])[order],
            probability=edges.probability[order].astype(self.dtype),
            start=self.world.start_probabilities.astype(self.dtype),
        )

    @cached_property
    def marks(self) -> Array:
        flagged = [self.world.marked_states(flag) for flag in ("drug", "natural")]
        return np.array([*flagged, self.backups.reachable(self.world.start_probabilities > 0)], self.dtype)


def tables_for(config: Config) -> Tables:
    return _tables(config.task, tuple(phase.world for phase in config.phases), config.surge_on, config.dtype)


_tables = lru_cache(maxsize=64)(Tables)


def _power_of_two(count: int) -> int:
    return 1 << int(count - 1).bit_length()
