"""Checking the numbers that a world's formulas give, for every agent and trial, before any work."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.config import Config
from fastq.models.rounding import Span
from fastq.request.grid import Grid
from fastq.request.payoffs import payoffs_of
from fastq.request.schedule import CHANCES, REWARDS, Schedule, varying_fields
from fastq.worlds.world import World

AT_ONCE, MOST_NUMBERS = 2**20, 2**27


class Ranges(NamedTuple):
    """Of what formulas give. Each list is empty if there are none."""

    rewards: list[Span]  # the best, and all
    chances: list[Span]
    steadiness: list[float]
    merges_rewards: bool  # fewer different ones are sometimes paid than at the world's own values
    reward_gap: float
    numbers: int  # that working them out takes for one cell


def ranges_of(grid: Grid, variant: int) -> Ranges:
    config = grid.variants[variant]
    payoffs, numbers = payoffs_of(config.worlds), _count_numbers(config, bool(grid.by_trial))
    best, rewards, merges, gap = [], [], False, 1.0
    if payoffs.of_rewards:
        usual = len(np.unique(config.task.edges.reward[payoffs.layers[0].examples]))
        for schedule in _schedules(grid, variant, REWARDS, numbers):
            found = schedule.rewards()
            rewards.append(Span.of(found))
            best.append(Span.of(found.max(axis=0)))
            gaps = gaps_between(found)
            merges |= bool((gaps > 0).sum(axis=0).min() + 1 < usual)
            gap = min(gap, least_of(gaps))
    chances, steadiness = [], []
    if payoffs.of_chances:
        for schedule in _schedules(grid, variant, CHANCES, numbers):
            for layer, _, found in schedule.chances():
                chances.append(Span.of(found))
                steadiness.append(steadiness_of(layer.world, (found**2).sum(axis=1)))
    spans = [Span.around(*best), Span.around(*rewards)] if rewards else []
    return Ranges(spans, chances, steadiness, merges, gap, numbers)


def _count_numbers(config: Config, by_trial: bool) -> int:
    """The rewards and probabilities of one cell, in all its stretches."""
    payoffs = payoffs_of(config.worlds)
    stretches = config.num_trials if by_trial else 2 * len(config.phases) + 2
    different = payoffs.kinds
    if payoffs.of_chances:
        different += max(len(each.distributions.pairs) for each in payoffs.layers) * payoffs.outcomes
    if different * stretches > MOST_NUMBERS:
        raise ValueError(
            f"world: its {different:,} different numbers would have {stretches:,} values each; "
            f"the limit is {MOST_NUMBERS:,} in all"
        )
    return different * stretches


def _schedules(grid: Grid, variant: int, what: str, numbers: int) -> Iterator[Schedule]:
    """For the cells that can differ in their `REWARDS` or `CHANCES`, some at a time."""
    config = grid.variants[variant]
    swept = grid.cells_of(variant, [name for name in grid.numbers if what in varying_fields(config, [name])])
    cells, size = max(map(len, swept.values()), default=1), max(AT_ONCE // numbers, 1)
    for first in range(0, cells, size):
        some = slice(first, first + size)
        yield Schedule(config, {name: each[some] if len(each) > 1 else each for name, each in swept.items()})


def steadiness_of(world: World, repeats: Array) -> float:
    """From the chance that each action, along the first axis, has the same outcome twice running.

    Where no step ends a trial, a sure action's value moves with those of the noisy ones that follow.
    """
    if world.edges.terminal.any():
        return float(repeats.max())
    noisiest = repeats.min(axis=0)
    return float(repeats.max(where=repeats < 1, initial=noisiest.max()))


def gaps_between(rewards: Array | list[float]) -> Array:
    """Between neighbours in size along the first axis, as a share of the larger."""
    ordered = np.sort(rewards, axis=0)
    low, high = ordered[:-1], ordered[1:]
    return (high - low) / np.maximum(np.maximum(-low, high), 1e-300)


def least_of(gaps: Array) -> float:
    return float(gaps.min(where=gaps > 0, initial=1))
