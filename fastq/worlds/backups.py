"""A world's transitions as planning reads them. A pair is state * actions + action."""

import math
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastq.arrays import Array


class Backups(NamedTuple):
    actions: int
    bounds: Array  # pair p owns edges bounds[p] to bounds[p + 1]
    next_state: Array  # the number of states, if terminal
    probability: Array
    kind: Array  # of reward

    @property
    def states(self) -> int:
        return (len(self.bounds) - 1) // self.actions

    def by_edge(self, by_pair: Array) -> Array:
        return np.repeat(by_pair, np.diff(self.bounds), axis=0)

    def mean(self, by_edge: Array) -> Array:
        """[edge, problem] as each pair's expectation."""
        if len(by_edge) == len(self.bounds) - 1:
            return by_edge
        return np.add.reduceat(self.probability[:, None] * by_edge, self.bounds[:-1])

    def reachable(self, start: Array) -> Array:
        """A mask of the states in which an agent from a `start` state can come to act."""
        if start.all():
            return start
        from scipy.sparse import csgraph, csr_array  # slow to import

        # The end of a trial is a node too, and leads to each start.
        bounds = np.append(self.bounds[:: self.actions], len(self.next_state) + start.sum())
        targets = np.append(self.next_state, np.flatnonzero(start))
        moves = csr_array((np.ones(len(targets)), targets, bounds), (self.states + 1,) * 2)
        found = csgraph.breadth_first_order(moves, self.states, return_predecessors=False)
        return np.isin(np.arange(self.states), found)

    def longest_path(self, start: Array) -> float:
        """The most steps from a `start` state to the end of a trial; infinite if there is a cycle."""
        bounds, end = self.bounds[:: self.actions], self.states
        if not np.logical_and.reduceat(self.next_state == end, bounds[:-1]).any():
            return math.inf  # every state can go on
        targets = self.next_state.tolist()
        following = {state: set(targets[first:last]) for state, (first, last) in enumerate(pairwise(bounds))}
        order, steps = TopologicalSorter(following), dict[int, float]()
        with suppress(CycleError):  # the states that lead to no cycle still come out in order
            order.prepare()
        while ready := order.get_ready():
            for state in ready:
                steps[state] = 0 if state == end else 1 + max(steps[after] for after in following[state])
            order.done(*ready)
        return max(steps.get(state, math.inf) for state in np.flatnonzero(start).tolist())

    def within(self, states: Array) -> "Backups":
        """The part in a mask of states that cannot be left, renumbered."""
        if states.all():
            return self
        pairs = np.repeat(states, self.actions)
        edges, numbers = self.by_edge(pairs), np.append(0, states.cumsum())
        bounds = np.append(0, np.diff(self.bounds)[pairs].cumsum())
        return Backups(
            self.actions, bounds, numbers[self.next_state[edges]], self.probability[edges], self.kind[edges]
        )
