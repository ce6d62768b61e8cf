"""A world's transitions as the engine reads them: numbered, complete, sorted and summing to 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.worlds.names import Label, place, positions
from fastq.worlds.transitions import ROUNDING, Transitions, check_size

FIVE_DECIMALS, MOST_SLACK = 5e-6, 1e-3


class Edges(NamedTuple):
    """The possible transitions as arrays, sorted by `cell`, which is state * actions + action."""

    cell: Array
    next_state: Array
    probability: Array
    reward: Array
    drug: Array
    natural: Array
    terminal: Array


def is_not_1(sums: Array, terms: Array | int) -> Array:
    """Allowing for probabilities that were each rounded to five decimals."""
    return ~(abs(sums - 1) <= np.minimum(ROUNDING + FIVE_DECIMALS * (terms - 1), MOST_SLACK))


def edges_of(transitions: Transitions, states: Sequence[Label], actions: Sequence[Label]) -> Edges:
    check_size(len(states), len(actions), len(transitions))
    listed, numbers = transitions.columns, positions("state", states, transitions.states)
    cell = (numbers * len(actions))[listed.state]
    cell += positions("action", actions, transitions.actions)[listed.action]
    after = numbers[np.where(listed.next_state < 0, listed.state, listed.next_state)]
    edges = Edges(cell, after, listed.probability.clip(0), *listed[4:])

    # A state that is never acted in gets actions that end the trial and pay nothing.
    final = np.zeros(len(states), bool)
    final[after[edges.terminal]] = True
    final[after[~edges.terminal]] = False
    final[numbers[: len(transitions.acting_states)]] = False
    if final.any():
        cells = np.flatnonzero(final.repeat(len(actions)))
        filler = np.broadcast_arrays(cells, cells // len(actions), 1.0, 0.0, False, False, True)
        edges = Edges(*map(np.concatenate, zip(edges, filler, strict=True)))

    sums = np.bincount(edges.cell, edges.probability, len(states) * len(actions))
    possible = edges.probability > 0
    terms = np.bincount(edges.cell if possible.all() else edges.cell[possible], minlength=len(sums))
    for wrong in np.flatnonzero(is_not_1(sums, terms))[:1]:
        fault = (
            f"probabilities sum to {sums[wrong]:.8g}, not 1" if wrong in edges.cell else "has no transition"
        )
        raise ValueError(f"{place(states[wrong // len(actions)], actions[wrong % len(actions)])}: {fault}")
    np.divide(edges.probability, sums[edges.cell], out=edges.probability)
    if possible.all() and (edges.cell[:-1] <= edges.cell[1:]).all():
        return edges
    order = np.argsort(edges.cell, kind="stable")
    order = order[possible[order]]
    return Edges(*(column[order] for column in edges))
