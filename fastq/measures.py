"""Ready-made measures of choice. `record` and `reduce` know them by name. docs/behaviour.md defines them.

A trial's choice is its first action, and a win is a trial whose total reward is above 0. Each measure
is a share of the pairs of consecutive trials, and is NaN for an agent who has no such pair.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.config import Config
from fastq.worlds.world import World

__all__ = ["lose_shift", "two_step_stay", "win_stay"]

BYTE = 255  # pairs that are counted together, since bytes add many times faster than wider numbers
TWO_STEP_LABELS = {"previous_reward": ["rewarded", "unrewarded"], "previous_transition": ["common", "rare"]}


def win_stay(step_action: xr.DataArray, reward: xr.DataArray) -> xr.DataArray:
    """Share of wins after which the next trial's first action is the same."""
    share = _share(_stays(step_action, reward), _before(reward, reward) > 0)
    return _labelled(share, reward, "Win-stay")


def lose_shift(step_action: xr.DataArray, reward: xr.DataArray) -> xr.DataArray:
    """Share of losses after which the next trial's first action is another."""
    share = _share(~_stays(step_action, reward), _before(reward, reward) <= 0)
    return _labelled(share, reward, "Lose-shift")


def two_step_stay(
    step_action: xr.DataArray, step_state: xr.DataArray, reward: xr.DataArray, common_state: xr.DataArray
) -> xr.DataArray:
    """Share of trials whose first action is the last trial's, by that trial's reward and transition."""
    stays, won = _stays(step_action, reward), _before(reward, reward) > 0
    first, reached = _before(step_action, reward), _before(step_state, reward, step=1)
    agents = [dim for dim in reward.dims if dim != "trial"]
    common = np.zeros_like(won)
    for action, state in enumerate(common_state.variable.set_dims(["action", *agents]).values):
        common |= (first == action) & (reached == state)
    shares = [[_share(stays, paid & way) for way in (common, ~common)] for paid in (won, ~won)]
    return _labelled(np.array(shares), reward, "Stay probability", **TWO_STEP_LABELS)


def _by_trial(values: xr.DataArray, like: xr.DataArray, step: int = 0) -> Array:
    """[trial, *agents], which is how they lie in memory."""
    if values.dims[: like.ndim] != like.dims or values.shape[: like.ndim] != like.shape:
        raise ValueError(f"{values.name} and {like.name} must have the same agents and trials")
    return np.moveaxis(values.values[..., step] if "step" in values.dims else values.values, _axis(like), 0)


def _axis(like: xr.DataArray) -> int:
    return like.dims.index("trial")


def _before(values: xr.DataArray, like: xr.DataArray, step: int = 0) -> Array:
    return _by_trial(values, like, step)[:-1]


def _stays(step_action: xr.DataArray, like: xr.DataArray) -> Array:
    first = _by_trial(step_action, like)
    return first[1:] == first[:-1]


def _share(event: Array, given: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return _count(event & given) / _count(given)


def _count(flags: Array) -> Array:
    total = np.zeros(flags.shape[1:])
    for first in range(0, len(flags), BYTE):
        total += flags[first : first + BYTE].view(np.uint8).sum(axis=0, dtype=np.uint8)
    return total


def _labelled(values: Array, like: xr.DataArray, long_name: str, **labels: list[str]) -> xr.DataArray:
    agents = [dim for dim in like.dims if dim != "trial"]
    attrs = {"long_name": long_name, "units": "1"}
    # Without `fastpath`, xarray imports all of Dask to see whether this is its array.
    variable = xr.Variable([*labels, *agents], np.asarray(values), attrs, fastpath=True)
    kept = like.coords.to_dataset().drop_dims("trial", errors="ignore")
    named = kept.assign_coords(labels).assign(share=variable.transpose(*agents, *labels))
    return named["share"].rename(None)


def common_states(config: Config) -> Array:
    """For each action, the state that it most often leads to from the start."""
    first, *others = map(_common_states, _worlds(config))
    if any(not np.array_equal(first, other) for other in others):
        raise ValueError("a phase changes which transitions are common")
    return first


def _common_states(world: World) -> Array:
    edges, (states, actions) = world.edges, world.shape
    own = edges.cell // actions == _start(world)
    if edges.terminal[own].any():
        raise ValueError("it needs trials of two steps, and here the first can be the last")
    chances = np.zeros((actions, states))
    np.add.at(chances, (edges.cell[own] % actions, edges.next_state[own]), edges.probability[own])
    tied = np.isclose(chances, chances.max(axis=1, keepdims=True)).sum(axis=1) > 1
    for action in np.flatnonzero(tied & chances.any(axis=1)):
        raise ValueError(f"action {world.action_labels[action]!r} has no one likeliest next state")
    return chances.argmax(axis=1).astype(np.int32)


def _worlds(config: Config) -> list[World]:
    return [config.task, *(phase.world for phase in config.phases if phase.world)]


def _start(world: World) -> int:
    first, *others = np.flatnonzero(world.start_probabilities)
    if others:
        raise ValueError("trials start in different states, so their first actions are not one choice")
    return int(first)


def _check_choice(config: Config) -> None:
    if config.protocol != "walk":
        raise ValueError("it needs protocol='walk', as a sweep acts in every state and has no one choice")
    if len(set(map(_start, _worlds(config)))) > 1:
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
