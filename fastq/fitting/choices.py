"""`Choices`: every subject's steps, checked once and laid end to end for a replay."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array


@dataclass(frozen=True)
class Choices:
    """What `read_choices` makes of a table. A missed trial has no step.

    Attributes
    ----------
    subjects
        Coordinates only: `subject`, and each column that is constant within a subject.
    starts
        Subject i has the steps `starts[i]:starts[i + 1]`.
    steps
        A flat array for each of `state`, `action` and `next_state`, which are positions in the lists below;
        `reward`; and the flags `terminal`, `drug`, `natural`, `begins_trial` and `afresh`, where memories
        start again. From there, `trial` counts the answered trials from 0, and `real_trial` all of them.
        `row` is the step's position in the user's table, and `table_trial` its trial as that numbers it.
    states, actions
        Labels. The actions are sorted.
    available
        Whether each state offers each action.
    layout
        "bandit", "iowa", "two_step" or "steps".
    missed
        The number of rows that were left out.
    listed_states, listed_actions
        The order that the table's categories gave the labels, if it is another.
    """

    subjects: xr.Dataset
    starts: Array
    steps: dict[str, Array]
    states: tuple[Any, ...]
    actions: tuple[Any, ...]
    available: Array
    layout: str
    missed: int = 0
    listed_states: tuple[Any, ...] = ()
    listed_actions: tuple[Any, ...] = ()

    def as_listed(self) -> "Choices":
        """With the states and actions in the order of the table's categories."""
        states, actions = self.listed_states or self.states, self.listed_actions or self.actions
        to_state = pd.Index(states).get_indexer(pd.Index(self.states))
        to_action = pd.Index(actions).get_indexer(pd.Index(self.actions))
        moves = {"state": to_state, "next_state": to_state, "action": to_action}
        steps = self.steps | {name: to[self.steps[name]].astype(np.int32) for name, to in moves.items()}
        available = self.available[np.ix_(to_state.argsort(), to_action.argsort())]
        return Choices(
            self.subjects, self.starts, steps, states, actions, available, self.layout, self.missed
        )

    @cached_property
    def counts(self) -> Array:
        """Each subject's number of steps."""
        return np.diff(self.starts)

    @property
    def owners(self) -> Array:
        """Each step's subject, by position."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def facts(self) -> dict[str, Any]:
        """What a task must share with these data: the usual `num_trials`, and any two sole `outcomes`."""
        begins = self.steps["begins_trial"]
        paid = np.unique(np.add.reduceat(self.steps["reward"], np.flatnonzero(begins)))
        are_sole = len(paid) == 2 and begins.sum() >= 100
        last = np.append(self.steps["afresh"][1:], True)
        return {
            "num_trials": int(np.median(self.steps["real_trial"][last])) + 1,
            "outcomes": json.dumps(paid.tolist() if are_sole else []),
        }

    def __repr__(self) -> str:
        return (
            f"<Choices: {len(self.counts):,} subjects, {self.starts[-1]:,} steps, "
            f"in the {self.layout} layout, among the actions {', '.join(map(str, self.actions))}>"
        )
