"""Policy iteration on a world's true rewards, in float64, for many problems at once.

A problem is a γ and a reward for each kind of transition, and is the last axis of every array here.
Each action's advantage comes with a bound on its rounding error, which tells a tie from a tiny gap.
"""

import heapq
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.worlds.backups import Backups
from fastq.worlds.elimination import eliminate, is_small

EPSILON = float(np.finfo(float).eps)
# These four are in units of a problem's largest reward.
FAINT = 1e-280  # smaller values may have underflowed
ENDLESS = 1e100  # larger values are infinite
LEAST_LEAK = 1e-200  # γ = 1 is solved as the limit, so that a loop that pays nothing is worth nothing
COARSE = 1e-3  # an error this large leaves the best action in doubt

ROUGH_LEAK, ROUGH_BITS, MOST_ROUGH_KINDS = 2.0**-27, 4, 8
SPREAD_FROM, SPREAD_EVERY, MOST_ROUNDS = 8, 4, 2000
BLOCK_EDGES, LEAST_BLOCK = 2**16, 256


class Solution(NamedTuple):
    values: Array  # [state, problem]: V*, which is NaN where it cannot be told
    gaps: Array  # [state, action, problem]: V* - Q*, and 0 for a tie
    misses: Array  # likewise: 1 if the action is not optimal, 0 if it is, NaN if that cannot be told


class Assessment(NamedTuple):
    """Of one policy for each problem."""

    values: Array
    sizes: Array  # what the values would be if no reward cancelled another
    advantages: Array
    errors: Array


class Planner:
    def __init__(self, world: Backups, check: Callable[[], None] = lambda: None) -> None:
        """`check` is called many times a second, and may raise to stop the work."""
        self.world, self.check = world, check
        self.shape = states, actions = world.states, world.actions
        self.source = world.by_edge(np.arange(states * actions, dtype=np.int32) // actions)
        ends = world.next_state == states
        self.target = np.where(ends, self.source, world.next_state)
        self.moves = self.target != self.source
        self.ending, self.moving = (world.mean(mask[:, None].astype(float)) for mask in (ends, self.moves))
        self.is_small = is_small(states, self.source[self.moves], self.target[self.moves])
        self.block = max(BLOCK_EDGES // len(self.source), LEAST_BLOCK) if self.is_small else 1
        self.kinds = np.flatnonzero(np.bincount(world.kind))

    def solve(self, gammas: Array, rewards: Array) -> Iterator[tuple[slice, Solution]]:
        """The solutions for `gammas[problem]` and `rewards[kind, problem]`, a block at a time."""
        used = np.zeros(rewards.shape)
        used[self.kinds] = rewards[self.kinds]
        _, exponents = np.frexp(abs(used).max(axis=0))
        rewards = np.ldexp(used, -exponents)
        policies, nearest = self._first_policies(gammas, rewards)
        for first in range(0, len(gammas), self.block):
            block = slice(first, first + self.block)
            found = self._improve(gammas[block], rewards[:, block], policies[:, nearest[block]])
            yield block, self._conclude(found, gammas[block], exponents[block])

    def _first_policies(self, gammas: Array, rewards: Array) -> tuple[Array, Array]:
        """The optimal policies of rounded problems, and which one each problem starts from.

        A cohort has few of these. Each depends on its problem alone, and so does every bit of a
        solution. Their γ is below 1, as only then is a policy that no action improves sure to be optimal.
        """
        rough = np.vstack([np.minimum(gammas, 1 - ROUGH_LEAK), rewards])
        if self.is_small and len(self.kinds) <= MOST_ROUGH_KINDS:
            rough[0] = 1 - _rounded(1 - rough[0])
            rough[1:] = np.where(gammas < 1 - ROUGH_LEAK, _rounded(rewards), rewards)
        elif gammas.max() <= 1 - ROUGH_LEAK:
            return np.zeros((self.shape[0], 1), int), np.zeros(len(gammas), int)
        rough, nearest = _distinct(rough)
        policies = np.zeros((self.shape[0], rough.shape[1]), int)
        for first in range(0, rough.shape[1], self.block):
            block = slice(first, first + self.block)
            self._improve(rough[0, block], rough[1:, block], policies[:, block])
        return policies, nearest

    def _improve(self, gammas: Array, rewards: Array, policy: Array) -> Assessment:
        """Change `policy[state, problem]` in place until no action is surely better."""
        assess, final = _Assessor(self, gammas, rewards), None
        unsettled = np.arange(len(gammas))
        for round_ in range(MOST_ROUNDS):
            self.check()
            found = assess(policy[:, unsettled])
            if final is None or len(unsettled) == len(gammas):
                final = found
            else:
                for whole, part in zip(final, found, strict=True):
                    whole[..., unsettled] = part
            improves = (found.advantages > found.errors).any(axis=(0, 1))
            if not improves.any():
                return final
            gains, unsettled = (found.advantages - found.errors)[..., improves], unsettled[improves]
            policy[:, unsettled] = np.where(gains.max(axis=1) > 0, gains.argmax(axis=1), policy[:, unsettled])
            if round_ >= SPREAD_FROM and round_ % SPREAD_EVERY == 0:
                for problem, own in zip(unsettled, np.moveaxis(gains, -1, 0), strict=True):
                    self._spread(own, float(gammas[problem]), policy[:, problem])
            if not improves.all():
                assess = _Assessor(self, gammas[unsettled], rewards[:, unsettled])
        assert final is not None
        final.values[:, unsettled] = np.nan
        return final

    def _spread(self, gains: Array, gamma: float, policy: Array) -> None:
        """Pass gains back along the edges, largest first, as in Dijkstra's method.

        Policy iteration alone carries news of a reward only one state further in each round.
        """
        (states, actions), (bounds, cells, chances) = self.shape, self._arrivals
        best, gain, done = gains.max(axis=1).clip(0).tolist(), gains.flatten().data, [False] * states
        queue = sorted((-rise, state) for state, rise in enumerate(best) if rise)
        while queue:
            _, state = heapq.heappop(queue)
            if done[state]:
                continue
            self.check()
            done[state] = True
            for edge in range(bounds[state], bounds[state + 1]):
                before, action = divmod(cell := cells[edge], actions)
                if not done[before]:
                    gain[cell] = rise = gain[cell] + gamma * chances[edge] * best[state]
                    if rise > best[before]:
                        best[before], policy[before] = rise, action
                        heapq.heappush(queue, (-rise, before))

    @cached_property
    def _arrivals(self) -> tuple[Any, Any, Any]:
        """Edges by the state that they enter, as memory views, which Python indexes quickly."""
        world = self.world
        order = np.argsort(world.next_state, kind="stable")
        bounds = np.searchsorted(world.next_state[order], np.arange(world.states + 1))
        cells = world.by_edge(np.arange(len(world.bounds) - 1))
        return bounds.data, cells[order].data, world.probability[order].data

    def _conclude(self, found: Assessment, gammas: Array, exponents: Array) -> Solution:
        values, sizes, advantages, errors = found
        worse = advantages < -errors
        if gammas.max() == 1:
            worse &= advantages < -2 * LEAST_LEAK * sizes[:, None]
        gaps, misses = abs(advantages) * worse, worse.astype(np.float32)
        if sizes.min() < FAINT / EPSILON:
            # Where values fade away to nothing, what looks like a tie may not be one.
            arriving = sizes[self.target] * self.moves[:, None]
            faint = (errors < 2 * FAINT) & (sizes < FAINT / EPSILON)[:, None]
            fades = (faint & (self.world.mean(np.sign(arriving)) > 0).reshape(faint.shape)).any(axis=(0, 1))
            rivals = (~worse).sum(axis=1, keepdims=True) > 1
            misses[faint & ~worse & rivals & fades & (gammas > 0)] = np.nan
        if not (errors.max() < COARSE and sizes.max() < ENDLESS and np.isfinite(values).all()):
            endless = sizes > ENDLESS
            doubts = (errors > COARSE * np.maximum(abs(advantages), 1)).any(axis=1) & ~endless
            # Endless rewards that cancel have no sum.
            doubts |= endless & (abs(values) < sizes * ROUGH_LEAK)
            values = np.where(doubts, np.nan, np.where(endless, np.copysign(np.inf, values), values))
            gaps = np.where(endless[:, None], 0, np.where(gaps > ENDLESS, np.inf, gaps))
            misses *= ~endless[:, None]
        with np.errstate(over="ignore"):
            return Solution(np.ldexp(values, exponents), np.ldexp(gaps, exponents), misses)


class _Assessor:
    """Evaluates policies for some problems."""

    def __init__(self, planner: Planner, gammas: Array, rewards: Array) -> None:
        self.planner, self.gammas, world = planner, gammas, planner.world
        self.leak = np.maximum(1 - gammas, LEAST_LEAK) + gammas * planner.ending
        # Rounding errors add up along a path, which discounting cuts short.
        self.precision = EPSILON * (8 + np.minimum(world.states, 1 / np.maximum(1 - gammas, EPSILON)) / 2)
        self.rewards = world.mean(rewards[world.kind])
        self.gross = self.rewards if rewards.min() >= 0 else world.mean(abs(rewards)[world.kind])
        if self.gross is not self.rewards:
            unfair = abs(self.rewards) > 8 * EPSILON * self.gross  # a fair gamble pays exactly 0
            self.rewards, self.gross = self.rewards * unfair, self.gross * unfair
        if not planner.is_small:
            from fastq.worlds.sparse import SparseValues  # SciPy is slow to import

            self.sparse = SparseValues(self.precision.item() / 2, planner.check)

    def __call__(self, policy: Array) -> Assessment:
        planner, world, (states, actions) = self.planner, self.planner.world, self.planner.shape
        taken = (policy[:, None] == np.arange(actions)[:, None]).reshape(states * actions, -1)
        values, sizes = self._values(policy, taken)

        def each_action(by_state: Array, by_cell: Array) -> Array:
            return by_state[:, None] * by_cell.reshape(states, actions, -1)

        # Q - V, from differences of values, so that staying in a state brings no rounding error.
        advantages = self.rewards + self.gammas * world.mean(values[planner.target] - values[planner.source])
        advantages = advantages.reshape(states, actions, -1) - each_action(values, self.leak)
        errors = self.gross + self.gammas * world.mean(sizes[planner.target] * planner.moves[:, None])
        errors = errors.reshape(advantages.shape) + each_action(
            sizes, self.leak + self.gammas * planner.moving
        )
        errors *= self.precision
        errors += FAINT
        others = ~taken.reshape(errors.shape)
        advantages *= others
        errors *= others
        return Assessment(values, sizes, advantages, errors)

    def _values(self, policy: Array, taken: Array) -> tuple[Array, Array]:
        planner, world = self.planner, self.planner.world
        cells = policy + np.arange(0, len(taken), world.actions)[:, None]
        places = cells * taken.shape[1] + np.arange(taken.shape[1])
        leak, rewards, gross = (each.take(places) for each in (self.leak, self.rewards, self.gross))
        edges = np.flatnonzero(world.by_edge(np.any(taken, axis=1)) & planner.moves)
        source, target = planner.source[edges], planner.target[edges]
        moves = world.probability[edges, None] * self.gammas
        if not planner.is_small:
            self.sparse.prepare(source, target, moves[:, 0], leak[:, 0])
            values, sizes = self.sparse.solve(rewards[:, 0], gross[:, 0])
            return values[:, None], sizes[:, None]
        moves *= taken[np.searchsorted(world.bounds, edges, "right") - 1]
        solve = eliminate(source, target, moves, leak)
        values = solve(rewards)
        return values, values if self.gross is self.rewards else solve(gross)


def optimal_q(world: Backups, rewards: Array, gamma: float, start: Array) -> Array:
    """Q*[state, action] for `rewards[kind]`, unless an agent from a `start` state has no optimum."""
    ((_, found),) = Planner(world).solve(np.array([gamma], float), rewards[:, None])
    values = found.values[:, 0]
    if np.isinf(values[start]).any():
        raise ValueError(f"gamma={gamma} gives this world no finite optimum; use a smaller gamma")
    if np.isnan(values[world.reachable(start)]).any():
        raise ValueError(f"gamma={gamma} leaves this world's optimum undecided; use a smaller gamma")
    with np.errstate(invalid="ignore"):
        returns = rewards[world.kind] + gamma * np.append(values, 0)[world.next_state]
        return world.mean(returns[:, None]).reshape(world.states, world.actions)


def _rounded(numbers: Array) -> Array:
    fractions, exponents = np.frexp(numbers)
    return np.ldexp(np.rint(fractions * 2**ROUGH_BITS), exponents - ROUGH_BITS)


def _distinct(columns: Array) -> tuple[Array, Array]:
    """The distinct columns, and which each column is. Many times faster than `np.unique`."""
    order = np.lexsort(columns[(columns != columns[:, :1]).any(axis=1) | (np.arange(len(columns)) == 0)])
    ordered = columns[:, order]
    firsts = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    numbers = np.empty(len(order), int)
    numbers[order] = firsts.cumsum() - 1
    return ordered[:, firsts], numbers
