"""A world's transitions as planning reads them. A cell is state * actions + action."""

from typing import NamedTuple

import numpy as np

from fastq.arrays import Array


class Backups(NamedTuple):
    actions: int
    bounds: Array  # cell c owns edges bounds[c] to bounds[c + 1]
    next_state: Array  # the number of states, if terminal
    probability: Array
    kind: Array  # of reward

    @property
    def states(self) -> int:
        return (len(self.bounds) - 1) // self.actions

    def by_edge(self, by_cell: Array) -> Array:
        return np.repeat(by_cell, np.diff(self.bounds), axis=0)

    def mean(self, by_edge: Array) -> Array:
        """[edge, problem] as each cell's expectation."""
        if len(by_edge) == len(self.bounds) - 1:
            return by_edge
        return np.add.reduceat(self.probability[:, None] * by_edge, self.bounds[:-1])

    def reachable(self, start: Array) -> Array:
        """A mask of the states in which an agent from a `start` state can come to act."""
        if start.all():
            return start
        seen = [*start.tolist(), True]
        bounds, frontier = self.bounds[:: self.actions].tolist(), np.flatnonzero(start).tolist()
        while frontier:
            state = frontier.pop()
            for after in self.next_state[bounds[state] : bounds[state + 1]].tolist():
                if not seen[after]:
                    seen[after] = True
                    frontier.append(after)
        return np.array(seen[:-1])

    def within(self, states: Array) -> "Backups":
        """The part in a mask of states that cannot be left, renumbered."""
        if states.all():
            return self
        cells = np.repeat(states, self.actions)
        edges, numbers = self.by_edge(cells), np.append(0, states.cumsum())
        bounds = np.append(0, np.diff(self.bounds)[cells].cumsum())
        return Backups(
            self.actions, bounds, numbers[self.next_state[edges]], self.probability[edges], self.kind[edges]
        )
