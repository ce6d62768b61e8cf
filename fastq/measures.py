"""Ready-made measures of choice. `record` and `reduce` know them by name. docs/behaviour.md defines them.

A trial's choice is its first action, and a win is a trial whose total reward is above 0. Each measure
is a share of the pairs of consecutive trials, and is NaN for an agent who has no such pair.
"""

from collections.abc import Callable, Hashable
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.config import Config
from fastq.worlds.world import World

__all__ = ["lose_shift", "two_step_stay", "win_stay"]

BYTE = 255  # the most trials that are counted together, since bytes add many times faster than wider numbers
CACHED = 2**18  # pairs of trials, of all agents, that are worked on together
# From some trials' stays and wins to an event, and the conditions under which to count it.
Split = Callable[[Array, Array, slice], tuple[Array, list[Array]]]
TWO_STEP_LABELS = {"previous_reward": ["rewarded", "unrewarded"], "previous_transition": ["common", "rare"]}


def win_stay(step_action: xr.DataArray, reward: xr.DataArray) -> xr.DataArray:
    """Share of wins after which the next trial's first action is the same."""
    shares = _shares(step_action, reward, lambda stays, won, _: (stays, [won]))
    return _labelled(shares, reward, "Win-stay")


def lose_shift(step_action: xr.DataArray, reward: xr.DataArray) -> xr.DataArray:
    """Share of losses after which the next trial's first action is another."""
    shares = _shares(step_action, reward, lambda stays, won, _: (~stays, [~won]))
    return _labelled(shares, reward, "Lose-shift")


def two_step_stay(
    step_action: xr.DataArray, step_state: xr.DataArray, reward: xr.DataArray, common_state: xr.DataArray
) -> xr.DataArray:
    """Share of trials whose first action is the last trial's, by that trial's reward and transition."""
    first, reached = _by_trial(step_action, reward), _by_trial(step_state, reward, step=1)
    usual = common_state.variable.set_dims(["action", *_agents(reward)]).values

    def split(stays: Array, won: Array, trials: slice) -> tuple[Array, list[Array]]:
        ways = [(first[trials] == action) & (reached[trials] == state) for action, state in enumerate(usual)]
        common = reduce(or_, ways)
        rare, lost = ~common, ~won
        return stays, [won & common, won & rare, lost & common, lost & rare]

    return _labelled(_shares(step_action, reward, split), reward, "Stay probability", **TWO_STEP_LABELS)


def _shares(step_action: xr.DataArray, reward: xr.DataArray, split: Split) -> Array:
    """[condition, *agents]: how often an event comes under each condition."""
    if step_action.dtype.kind != "i":
        raise ValueError("step_action has been masked; choose trials with .sel(), or mask the answer")
    first, paid = _by_trial(step_action, reward), _by_trial(reward, reward)
    pairs, at_once = len(first) - 1, int(np.clip(CACHED // max(first[0].size, 1), 1, BYTE))
    totals: Any = 0
    for start in range(0, max(pairs, 1), at_once):
        trials = slice(start, min(start + at_once, pairs))
        event, conditions = split(first[1:][trials] == first[trials], paid[trials] > 0, trials)
        counts = [[_count(event & given), _count(given)] for given in conditions]
        totals += np.array(counts, np.int32)
    with np.errstate(invalid="ignore"):
        return totals[:, 0] / totals[:, 1]


def _count(flags: Array) -> Array:
    return np.add.reduce(flags.view(np.uint8), axis=0, dtype=np.uint8)


def _agents(like: xr.DataArray) -> list[Hashable]:
    return [dim for dim in like.dims if dim != "trial"]


def _by_trial(values: xr.DataArray, like: xr.DataArray, step: int = 0) -> Array:
    """[trial, *agents], which is how they lie in memory."""
    if values.dims[: like.ndim] != like.dims or values.shape[: like.ndim] != like.shape:
        raise ValueError(f"{values.name} and {like.name} must have the same agents and trials")
    own = values.values[..., step] if "step" in values.dims else values.values
    return np.moveaxis(own, like.dims.index("trial"), 0)


def _labelled(shares: Array, like: xr.DataArray, long_name: str, **labels: list[str]) -> xr.DataArray:
    values = np.moveaxis(shares, 0, -1).reshape((*shares.shape[1:], *map(len, labels.values())))
    attrs = {"long_name": long_name, "units": "1"}
    variable = xr.Variable([*_agents(like), *labels], values, attrs)
    coords = {name: each for name, each in like.coords.variables.items() if "trial" not in each.dims}
    indexes = {name: each for name, each in like.xindexes.items() if name in coords}
    if labels:
        own = xr.Coordinates(labels)
        coords, indexes = coords | dict(own.variables), indexes | dict(own.xindexes)
    return xr.DataArray(variable, xr.Coordinates(coords, indexes), variable.dims)


def common_states(config: Config) -> Array:
    """For each action, the state that it most often leads to from the start."""
    first, *others = map(_common_states, config.worlds)
    if any(not np.array_equal(first, other) for other in others):
        raise ValueError("a phase changes which transitions are common")
    return first


def _common_states(world: World) -> Array:
    edges, (states, actions) = world.edges, world.shape
    own = edges.pair // actions == _start(world)
    if edges.terminal[own].any():
        raise ValueError("it needs trials of two steps, and here the first can be the last")
    chances = np.zeros((actions, states))
    np.add.at(chances, (edges.pair[own] % actions, edges.next_state[own]), edges.probability[own])
    tied = np.isclose(chances, chances.max(axis=1, keepdims=True)).sum(axis=1) > 1
    if (unclear := tied & chances.any(axis=1)).any():
        raise ValueError(f"action {world.action_labels[unclear.argmax()]!r} has no one likeliest next state")
    return chances.argmax(axis=1).astype(np.int32)


def _start(world: World) -> int:
    first, *others = np.flatnonzero(world.start_probabilities)
    if others:
        raise ValueError("trials start in different states, so their first actions are not one choice")
    return int(first)


def _check_choice(config: Config) -> None:
    if config.protocol != "walk":
        raise ValueError("it needs protocol='walk', as a sweep acts in every state and has no one choice")
    if len(set(map(_start, config.worlds))) > 1:
        raise ValueError("a phase moves the start, so the trials' first actions are not one choice")
    if config.task.shape[1] < 2:
        raise ValueError("it needs two actions or more to choose from")


def _check_two_step(config: Config) -> None:
    _check_choice(config)
    if config.steps < 2:
        raise ValueError("it needs trials of two steps")


class ReadyMade(NamedTuple):
    function: Callable[..., Any]
    check: Callable[[Config], None]  # refuses a task in which the measure would mean nothing


READY_MADE = {
    "win_stay": ReadyMade(win_stay, _check_choice),
    "lose_shift": ReadyMade(lose_shift, _check_choice),
    "two_step_stay": ReadyMade(two_step_stay, _check_two_step),
}
