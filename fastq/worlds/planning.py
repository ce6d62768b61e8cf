"""Policy iteration on a world's true rewards, in float64, for many problems at once.

Problems are the last axis of every array, as in `assessment`, whose bounds on rounding tell a tie from a
tiny gap. A solution depends on its own problem alone, to the last bit.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastq.arrays import Array, distinct_columns
from fastq.worlds.assessment import EPSILON, FAINT, LEAST_LEAK, Assessment, Assessor, Graph
from fastq.worlds.backups import Backups
from fastq.worlds.lookahead import Lookahead

# These two are in units of a problem's largest reward.
ENDLESS = 1e100  # larger values are infinite
COARSE = 1e-3  # an error this large leaves the best action in doubt

LIKELY_ERROR, MOST_POLISHES = 2 * EPSILON, 4
ROUGH_LEAK, ROUGH_BITS = 2.0**-27, 3
FAR_FROM, FAR_EVERY, MOST_ROUNDS = 8, 4, 2000
# Blocks of problems fit in the cache, unless they would be too short to outweigh Python's share.
CACHED_EDGES, MOST_EDGES, SHORT_BLOCK = 2**16, 2**20, 256


class Solution(NamedTuple):
    values: Array  # [state, problem]: V*, which is NaN where it cannot be told
    gaps: Array  # [state, action, problem]: V* - Q*, and 0 for a tie
    misses: Array  # likewise: 1 if the action is not optimal, 0 if it is, NaN if that cannot be told


class Planner:
    def __init__(self, world: Backups, check: Callable[[], None] = lambda: None) -> None:
        """`check` is called many times a second, and may raise to stop the work."""
        self.world, self.check = world, check
        self.graph, self.lookahead, edges = Graph(world), Lookahead(world, check), len(world.kind)
        self.block = (
            max(CACHED_EDGES // edges, min(SHORT_BLOCK, MOST_EDGES // edges)) if self.graph.is_small else 1
        )
        self.used = np.bincount(world.kind) > 0

    def solve(self, gammas: Array, rewards: Array) -> Iterator[tuple[slice, Solution]]:
        """The solutions for `gammas[problem]` and `rewards[kind, problem]`, a block at a time."""
        rewards = np.multiply(rewards[: len(self.used)], self.used[:, None], order="C")
        _, exponents = np.frexp(np.maximum(rewards.max(axis=0), -rewards.min(axis=0)))
        np.ldexp(rewards, -exponents, out=rewards)
        policies, nearest = self._first_policies(gammas, rewards)
        for first in range(0, len(gammas), self.block):
            block = slice(first, first + self.block)
            found = self._improve(gammas[block], rewards[:, block], policies[:, nearest[block]])
            yield block, self._conclude(found, gammas[block], exponents[block])

    def _first_policies(self, gammas: Array, rewards: Array) -> tuple[Array, Array]:
        """The optimal policies of rounded problems, and which one each problem starts from.

        A cohort has few of these. Their γ is below 1, as only then is a policy that no action improves
        sure to be optimal.
        """
        is_small, is_far_from_1 = self.graph.is_small, gammas < 1 - ROUGH_LEAK
        if not is_small and is_far_from_1.all():
            return np.zeros((self.world.states, 1), int), np.zeros(len(gammas), int)
        rough = np.vstack([np.minimum(gammas, 1 - ROUGH_LEAK), rewards])
        if is_small:
            rough[0] = 1 - _rounded(1 - rough[0])
            rough[1:] = np.where(is_far_from_1, _rounded(rewards), rewards)  # near 1, a loop's sign is all
        examples, nearest = distinct_columns(rough, len(gammas))
        rough = rough[:, examples]
        policies = np.zeros((self.world.states, rough.shape[1]), int)
        for first in range(0, rough.shape[1], self.block):
            block = slice(first, first + self.block)
            if is_small or rough[0, first] == 1 - ROUGH_LEAK:
                self._improve(rough[0, block], rough[1:, block], policies[:, block])
        return policies, nearest

    def _improve(self, gammas: Array, rewards: Array, policy: Array) -> Assessment:
        """Change `policy[state, problem]` in place until no action is surely better."""
        assess, final = Assessor(self.graph, gammas, rewards, self.check), None
        unsettled, polishes = np.arange(len(gammas)), np.zeros(len(gammas), int)
        for round_ in range(MOST_ROUNDS):
            found = assess(policy[:, unsettled])
            if final is None or len(unsettled) == len(gammas):
                final = found
            else:
                for whole, part in zip(final, found, strict=True):
                    whole[..., unsettled] = part
            # Gains within the bound on rounding can add up along a path, and would then hide a tie.
            # So the last few rounds allow only for the likely error.
            is_sure = (found.advantages > found.errors).any(axis=(0, 1))
            polishes[unsettled] += ~is_sure
            is_polished = is_sure | (polishes[unsettled] > MOST_POLISHES)
            gains = found.advantages - found.errors * np.where(
                is_polished, 1, LIKELY_ERROR / assess.precision
            )
            improves = np.any(gains > 0, axis=(0, 1))
            if not improves.any():
                return final
            gains, unsettled = gains[..., improves], unsettled[improves]
            policy[:, unsettled] = np.where(gains.max(axis=1) > 0, gains.argmax(axis=1), policy[:, unsettled])
            is_slow = round_ >= FAR_FROM and round_ % FAR_EVERY == 0
            if is_slow or not self.graph.is_small:
                look = self.lookahead.far if is_slow else self.lookahead.nearby
                for problem, own in zip(unsettled, np.moveaxis(gains, -1, 0), strict=True):
                    look(own, float(gammas[problem]), policy[:, problem])
            if not improves.all():
                assess = Assessor(self.graph, gammas[unsettled], rewards[:, unsettled], self.check)
        assert final is not None
        final.values[:, unsettled] = np.nan
        return final

    def _conclude(self, found: Assessment, gammas: Array, exponents: Array) -> Solution:
        values, sizes, advantages, errors = found
        worse = advantages < -errors
        if gammas.max() == 1:
            worse &= advantages < -2 * LEAST_LEAK * sizes[:, None]
        gaps, misses = abs(advantages) * worse, worse.astype(np.float32)
        if sizes.min() < FAINT / EPSILON:
            # Where values fade away to nothing, what looks like a tie may not be one.
            faint = (errors < 2 * FAINT) & (sizes < FAINT / EPSILON)[:, None]
            fades = (faint & (self.graph.arriving(np.sign(sizes)) > 0).reshape(faint.shape)).any(axis=(0, 1))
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
