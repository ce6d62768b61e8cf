"""Checking the numbers that a world's formulas give, for every agent and trial, before any work."""

from typing import NamedTuple

import numpy as np

from fastq.models.rounding import Span
from fastq.request.grid import Grid
from fastq.request.payoffs import payoffs_of
from fastq.request.schedule import CHANCES, REWARDS, Schedule, varying_fields

AT_ONCE, MOST_NUMBERS = 2**20, 2**27


class Ranges(NamedTuple):
    """Of what formulas give. Each list is empty if there are none."""

    rewards: list[Span]  # the best, and all
    chances: list[Span]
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
    best, rewards, chances = [], [], []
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
                chances += [Span.of(found) for _, _, found in schedule.chances()]
            else:
                rewards.append(Span.of(found := schedule.rewards()))
                best.append(Span.of(np.max(found, axis=0)))
    return Ranges([Span.around(*each) for each in (best, rewards) if each], chances, numbers)
