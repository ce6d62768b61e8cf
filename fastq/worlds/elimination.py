"""A policy's values in a small world, for many problems at once.

The values solve V(s) = r(s) + Σ moves(s, t)·V(t), where each step's weights and its `leak`, which is
what discounting and terminal transitions take away, sum to 1. As in Grassmann, Taksar and Heyman's
method, states are eliminated without subtracting, so even tiny values keep all their digits, for any γ.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastq.arrays import Array


def is_quick(states: int, source: Array, target: Array, most_steps: int) -> bool:
    """Whether elimination is quick for every policy that moves along these edges."""
    if len(source) > most_steps:
        return False
    exits: list[set[int]] = [set() for _ in range(states)]
    entries: list[set[int]] = [set() for _ in range(states)]
    for before, after in zip(source.tolist(), target.tolist(), strict=True):
        exits[before].add(after)
        entries[after].add(before)
    steps = 0
    for state in reversed(range(states)):
        afters, befores = ({each for each in side[state] if each < state} for side in (exits, entries))
        if (steps := steps + len(afters) * len(befores)) > most_steps:
            return False
        for before in befores:
            exits[before] |= afters
        for after in afters:
            entries[after] |= befores
    return True


def eliminate(source: Array, target: Array, moves: Array, leak: Array) -> Callable[[Array], Array]:
    """The function from rewards to values. Arrays are [edge or state, problem], with no edge a loop.

    An edge of weight 0 changes no bit, so a problem's values do not depend on those beside it.
    """
    leaks, states = _rows(leak), range(len(leak))
    exits: list[dict[int, Any]] = [{} for _ in states]
    entries: list[list[int]] = [[] for _ in states]

    def connect(before: int, after: int, weight: Any) -> None:
        if after in exits[before]:
            exits[before][after] = exits[before][after] + weight
        elif after != before:
            exits[before][after] = weight
            entries[after].append(before)

    for edge in zip(source.tolist(), target.tolist(), _rows(moves), strict=True):
        connect(*edge)
    leaving, detours = list(leaks), []
    for state in reversed(states):
        exits[state] = dict(sorted(exits[state].items()))
        for weight in exits[state].values():
            leaving[state] = leaving[state] + weight
        for before in entries[state]:
            if before < state:
                share = exits[before].pop(state) / leaving[state]
                detours.append((before, state, share))
                leaving[before] = leaks[before] = leaks[before] + share * leaks[state]
                for after, weight in exits[state].items():
                    connect(before, after, share * weight)

    def solve(rewards: Array) -> Array:
        values = _rows(rewards)
        for before, state, share in detours:
            values[before] = values[before] + share * values[state]
        for state in states:
            for after, weight in exits[state].items():
                values[state] = values[state] + weight * values[after]
            values[state] = values[state] / leaving[state]
        return np.array(values).reshape(rewards.shape)

    return solve


def _rows(array: Array) -> list[Any]:
    """For a single problem, Python's floats are ten times as fast as arrays of one."""
    return array.ravel().tolist() if array.shape[1] == 1 else list(array)
