"""Better policies than one step of improvement finds, which carries news of a reward one state further.

Both methods change `policy[state]` in place, given `gains[state, action]`, each action's sure advantage.
A state's gain adds to that of each action that enters it, and no gain is ever overstated.
"""

import heapq
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastq.arrays import Array
from fastq.worlds.backups import Backups

PASSES, LEAST_RISE = 12, 1e-9


class Lookahead:
    def __init__(self, world: Backups, check: Callable[[], None]) -> None:
        self.world, self.check = world, check

    def nearby(self, gains: Array, gamma: float, policy: Array) -> None:
        """A few passes of value iteration, which cost far less than a large world's evaluation."""
        best = np.append(gains.max(axis=1).clip(0), 0)
        for _ in range(PASSES):
            self.check()
            later = gains + gamma * self.world.mean(best[self.world.next_state, None]).reshape(gains.shape)
            actions = later.argmax(axis=1)
            rises = later[np.arange(len(later)), actions]
            better = rises > best[:-1] * (1 + LEAST_RISE)  # on a tie, the action could be to wait for ever
            policy[better], best[:-1][better] = actions[better], rises[better]

    def far(self, gains: Array, gamma: float, policy: Array) -> None:
        """Pass gains back along paths of any length, largest first, as in Dijkstra's method."""
        bounds, pairs, chances = (each.data for each in self._arrivals)  # Python indexes these quickly
        best, gain, done = gains.max(axis=1).clip(0).tolist(), gains.flatten().data, [False] * len(gains)
        queue, actions = sorted((-rise, state) for state, rise in enumerate(best) if rise), self.world.actions
        while queue:
            _, state = heapq.heappop(queue)
            if done[state]:
                continue
            self.check()
            done[state] = True
            for edge in range(bounds[state], bounds[state + 1]):
                before, action = divmod(pair := pairs[edge], actions)
                if not done[before]:
                    gain[pair] = rise = gain[pair] + gamma * chances[edge] * best[state]
                    if rise > best[before]:
                        best[before], policy[before] = rise, action
                        heapq.heappush(queue, (-rise, before))

    @cached_property
    def _arrivals(self) -> tuple[Array, Array, Array]:
        """The edges by the state that they enter."""
        world = self.world
        order = np.argsort(world.next_state, kind="stable")
        bounds = np.searchsorted(world.next_state[order], np.arange(world.states + 1))
        return bounds, world.by_edge(np.arange(len(world.bounds) - 1))[order], world.probability[order]
