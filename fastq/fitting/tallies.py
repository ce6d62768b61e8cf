"""The behaviour that a predictive check compares: shares of choices, and of stays."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fastq.arrays import Array
from fastq.fitting.arguments import check_count
from fastq.fitting.choices import Choices
from fastq.fitting.reading.layouts import TWO_STEP

BLOCKS = 10


@dataclass(frozen=True)
class Trials:
    """Every subject's trials, end to end. A trial's choice is its first action."""

    choice: Array
    # The history that each choice follows, which is the real one for a prediction one step ahead.
    taken: Array
    reached: Array
    won: Array

    @classmethod
    def of(cls, choices: Choices) -> Self:
        steps = choices.steps
        firsts = np.flatnonzero(steps["begins_trial"])
        action, won = steps["action"][firsts], np.add.reduceat(steps["reward"], firsts) > 0
        return cls(action, action, steps["next_state"][firsts], won)


class Tally:
    """The shares of choices and of stays, over all the trials of each group's subjects."""

    def __init__(self, choices: Choices, by: str, block: int | None) -> None:
        firsts = np.flatnonzero(choices.steps["begins_trial"])
        trial, state = choices.steps["real_trial"][firsts], choices.steps["state"][firsts]
        block = -(-(int(trial.max()) + 1) // BLOCKS) if block is None else block
        check_count("block", block, 1)
        named = (
            choices.subjects[by].values if by in choices.subjects.coords else ["all"] * len(choices.counts)
        )
        codes, groups = pd.factorize(np.asarray(named), sort=True)
        self.group = codes[choices.owners[firsts]]
        self.block = np.unique(trial // block, return_inverse=True)[1]
        self.follows = ~choices.steps["afresh"][firsts][1:] & (np.diff(state) == 0) & (np.diff(trial) == 1)
        self.is_two_step = (choices.states, choices.actions) == TWO_STEP
        kinds = [", common", ", rare"] if self.is_two_step else [""]
        self.labels = {
            "group": groups,
            "trial": np.bincount(self.block, trial) / np.bincount(self.block),
            "action": list(choices.actions),
            "after": [outcome + kind for outcome in ("win", "loss") for kind in kinds],
        }

    def __call__(self, trials: Trials) -> dict[str, Array]:
        groups, blocks, actions, kinds = map(len, self.labels.values())
        after = 1 - trials.won
        if self.is_two_step:
            after = 2 * after + (trials.reached != 1 + trials.taken)
        stays = trials.choice[1:] == trials.taken[:-1]
        pairs = (self.group[1:][self.follows], after[:-1][self.follows], stays[self.follows])
        return {
            "choices": _shares((self.group, self.block, trials.choice), (groups, blocks, actions)),
            "stay": _shares(pairs, (groups, kinds, 2))[..., 1],
        }


def _shares(places: tuple[Array, ...], shape: tuple[int, ...]) -> Array:
    """How the count of each place divides along the last axis."""
    counts = np.bincount(np.ravel_multi_index(places, shape), minlength=np.prod(shape)).reshape(shape)
    return counts / np.where(counts.any(axis=-1, keepdims=True), counts.sum(axis=-1, keepdims=True), np.nan)
