"""How good a policy is: its values, and each action's advantage with a bound on its rounding error.

A problem is a γ and a reward for each kind of transition, and is the last axis of every array here.
Rewards are at most 1 in size.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.worlds.backups import Backups
from fastq.worlds.elimination import eliminate, is_quick

EPSILON = float(np.finfo(float).eps)
FAINT = 1e-280  # smaller values may have underflowed
LEAST_LEAK = 1e-200  # γ = 1 is solved as the limit, so that a loop that pays nothing is worth nothing
MOST_SMALL_EDGES, REFINED_PATH = 20_000, 500
QUICK_STEPS, BEARABLE_STEPS = 50_000, 500_000  # of elimination


class Assessment(NamedTuple):
    values: Array  # [state, problem]
    sizes: Array  # what the values would be if no reward cancelled another
    advantages: Array  # [state, action, problem]: Q - V
    errors: Array


class Graph:
    """What all of a world's problems share. A terminal edge counts as one that stays in its state."""

    def __init__(self, world: Backups) -> None:
        self.world, states, actions = world, world.states, world.actions
        self.source = world.by_edge(np.arange(states * actions, dtype=np.int32) // actions)
        ends = world.next_state == states
        self.target = np.where(ends, self.source, world.next_state) if ends.any() else world.next_state
        self.moves = self.target != self.source
        self.ending, self.moving = (world.mean(mask[:, None]).astype(float) for mask in (ends, self.moves))
        self.is_small = len(self.source) <= MOST_SMALL_EDGES
        self.always_quick = self.is_small and is_quick(states, self.source, self.target, QUICK_STEPS)

    def arriving(self, by_state: Array) -> Array:
        """Each pair's expectation over the other states that it enters."""
        by_edge = by_state[self.target]
        by_edge *= self.moves[:, None]
        return self.world.mean(by_edge)


class Assessor:
    def __init__(self, graph: Graph, gammas: Array, rewards: Array, check: Callable[[], None]) -> None:
        """For `rewards[kind, problem]`. A world that is not small takes one problem at a time."""
        self.graph, self.gammas, self.check, world = graph, gammas, check, graph.world
        self.leak = np.maximum(1 - gammas, LEAST_LEAK) + gammas * graph.ending
        # Rounding errors add up along a path, which discounting cuts short, as does SciPy's refinement.
        longest = world.states if graph.is_small else min(world.states, REFINED_PATH)
        self.precision = EPSILON * (16 + 2 * np.minimum(longest, 1 / np.maximum(1 - gammas, EPSILON)))
        self.rewards = world.mean(rewards[world.kind])
        self.gross = self.rewards if rewards.min() >= 0 else world.mean(abs(rewards)[world.kind])
        if self.gross is not self.rewards:
            unfair = abs(self.rewards) > 8 * EPSILON * self.gross  # a fair gamble pays exactly 0
            self.rewards, self.gross = self.rewards * unfair, self.gross * unfair
        self._sparse: Any = None

    def __call__(self, policy: Array) -> Assessment:
        """Of the action `policy[state, problem]`."""
        graph, world = self.graph, self.graph.world
        shape = states, actions, problems = world.states, world.actions, len(self.gammas)
        taken = (policy[:, None] == np.arange(actions)[:, None]).reshape(-1, problems)
        places = (policy + np.arange(states)[:, None] * actions) * problems + np.arange(problems)
        own = (each.take(places) for each in (self.leak, self.rewards, self.gross))
        values, sizes = self._values(self.gammas, self.precision, taken, *own)

        # From differences of values, so that staying in a state brings no rounding error.
        advantages = values[graph.target]
        advantages -= values[graph.source]
        advantages = (self.rewards + self.gammas * world.mean(advantages)).reshape(shape)
        advantages -= values[:, None] * self.leak.reshape(shape)
        errors = (self.gross + self.gammas * graph.arriving(sizes)).reshape(shape)
        errors += sizes[:, None] * (self.leak + self.gammas * graph.moving).reshape(shape)
        errors *= self.precision
        errors += FAINT
        others = ~taken.reshape(shape)
        advantages *= others
        errors *= others
        return Assessment(values, sizes, advantages, errors)

    def _values(
        self, gammas: Array, precision: Array, taken: Array, leak: Array, rewards: Array, gross: Array
    ) -> tuple[Array, Array]:
        """By elimination where that is quick, and otherwise by SciPy."""
        self.check()
        graph, world = self.graph, self.graph.world
        edges = np.flatnonzero(world.by_edge(np.any(taken, axis=1)) & graph.moves)
        source, target = graph.source[edges], graph.target[edges]
        moves = world.probability[edges, None] * gammas
        if not (
            graph.always_quick or (graph.is_small and is_quick(world.states, source, target, QUICK_STEPS))
        ):
            if len(gammas) > 1:  # fewer policies have fewer edges between them
                arrays, half = (gammas, precision, taken, leak, rewards, gross), len(gammas) // 2
                halves = [self._values(*(each[..., part] for each in arrays)) for part in np.s_[:half, half:]]
                return np.hstack([values for values, _ in halves]), np.hstack([sizes for _, sizes in halves])
            if self._sparse is None or graph.is_small:  # what it learns of one problem must not sway the next
                from fastq.worlds.sparse import SparseValues  # SciPy is slow to import

                self._sparse = SparseValues(precision.item() / 4, self.check)
            self._sparse.prepare(source, target, moves[:, 0], leak[:, 0])
            values, sizes = self._sparse.solve(rewards[:, 0], gross[:, 0])
            if np.isfinite(values).all() or not is_quick(world.states, source, target, BEARABLE_STEPS):
                return values[:, None], sizes[:, None]
        moves *= taken[np.searchsorted(world.bounds, edges, "right") - 1]
        solve = eliminate(source, target, moves, leak)
        values = solve(rewards)
        return values, values if self.gross is self.rewards else solve(gross)
