"""Checking the numbers that a world's formulas give, for every agent and trial, before any work."""

from typing import NamedTuple

import numpy as np

from fastq.arrays import Array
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
    payoffs, stretches = (
        payoffs_of(config.worlds),
        config.num_trials if grid.by_trial else 2 * len(config.phases) + 2,
    )
    entries = (
        max(len(each.distributions.pairs) for each in payoffs.layers) * payoffs.outcomes
        if payoffs.of_chances
        else 0
    )
    numbers = (payoffs.kinds + entries) * stretches
    if numbers > MOST_NUMBERS:
        raise ValueError(
            f"world: its {payoffs.kinds + entries:,} different numbers would have {stretches:,} values each; "
            f"the limit is {MOST_NUMBERS:,} in all"
        )
    best, rewards, chances, steadiness, merges, gap = [], [], [], [], False, 1.0
    for kind in [REWARDS] * bool(payoffs.of_rewards) + [CHANCES] * bool(payoffs.of_chances):
        swept = grid.cells_of(
            variant, [name for name in grid.numbers if kind in varying_fields(config, [name])]
        )
        size = max(AT_ONCE // numbers, 1)
        for first in range(0, max(map(len, swept.values()), default=1), size):
            schedule = Schedule(
                config, {name: each[first:][:size] if len(each) > 1 else each for name, each in swept.items()}
            )
            if kind == CHANCES:
                for layer, _, found in schedule.chances():
                    chances.append(Span.of(found))
                    steadiness.append(steadiness_of(layer.world, (found**2).sum(axis=1)))
            else:
                rewards.append(Span.of(found := schedule.rewards()))
                best.append(Span.of(np.max(found, axis=0)))
                own = config.task.edges.reward[payoffs.layers[0].examples]
                gaps = gaps_between(found)
                merges |= bool((gaps > 0).sum(axis=0).min() + 1 < len(set(own.tolist())))
                gap = min(gap, least_of(gaps))
    spans = [Span.around(*each) for each in (best, rewards) if each]
    return Ranges(spans, chances, steadiness, merges, gap, numbers)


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
