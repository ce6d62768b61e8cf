"""The paper's visit counts: its random walk, and sampled rollouts of trained agents."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.config import Config
from fastq.models import TD
from fastq.request.schedule import final_world
from fastq.request.seeds import as_array, check_seeds
from fastq.request.variables import VARIABLES
from fastq.run.simulate import simulate
from fastq.storage.origin import Origin
from fastq.worlds.world import World

ATTRS = VARIABLES["visits"].attrs | {"description": "Mean visits in a rollout or walk"}


def greedy_policy(q: xr.DataArray, tie_break: str = "random") -> xr.DataArray:
    """The chance of each action for an agent that follows its action values."""
    if "action" not in q.dims:
        raise ValueError(f"needs action values, such as q_final, but has the dimensions {q.dims}")
    best = q == q.max("action")
    if TD.tie_break.check("tie_break", tie_break) == "first":
        best &= best.cumsum("action") == 1
    return (best / best.sum("action")).drop_attrs(deep=False)


def walk_world(num_states: int = 10) -> World:
    """The paper's random walk: its one action moves ±1, and inward at the ends."""
    if not (last := Config.check_field("num_states", num_states) - 1):
        raise ValueError("num_states: a random walk needs at least 2")
    moves = [
        {"state": state, "action": "drift", "next_state": after, "probability": 0.5}
        for state in range(last + 1)
        for after in (state - 1 if state else 1, state + 1 if state < last else last - 1)
    ]
    return World(transitions=moves)


def random_walk(
    num_states: int = 10, steps: int = 1000, *, seeds: int | Iterable[int] | None = None, walks: int = 100
) -> xr.DataArray:
    """Visits of a walk that moves ±1 from a uniform start, and inward at the ends.

    Exact, or with `seeds` the mean of `walks` sampled walks for each seed, as in the paper.
    """
    world, steps = walk_world(num_states), Config.check_field("rollout_steps", steps)
    if seeds is None:  # with one action, there is no policy to learn
        config = Config(world=world, num_trials=1, steps_per_trial=1, rollout_steps=steps, dtype="float64")
        visits = simulate(config, seeds=1, record=["visits"]).visits.isel(seed=0, drop=True)
        return visits.assign_attrs(ATTRS)
    policy = np.ones(world.shape)
    labels = as_array(check_seeds(seeds))
    samples = [_sample(world, policy, steps, walks, label) for label in labels]
    return xr.DataArray(samples, {"seed": labels, "state": world.coords["state"]}, name="visits", attrs=ATTRS)


def sampled(result: xr.Dataset, rollouts: int = 10_000) -> xr.DataArray:
    """The paper's estimate of `visits`: each agent's mean over sampled rollouts of its final policy.

    That is `final_policy`, or for the paper's model it can be found from `q_final`.
    """
    source = "final_policy" if "final_policy" in result else "q_final"
    if source not in result:
        raise ValueError("the result has no final_policy or q_final; add one to record=")
    if "seed" not in result.coords:
        raise ValueError("the result no longer says which seed it had; select without drop=True")
    origin, q = Origin.of(result), result[source].transpose(..., "state", "action")
    visits = xr.zeros_like(q.isel(action=0, drop=True), float).drop_attrs(deep=False)
    for place in np.ndindex(q.shape[:-2]):
        own_origin = origin.at(dict(zip(q.dims, place, strict=False)))
        world, steps, stops = own_origin.setting(
            "worlds or rollouts",
            lambda config: (final_world(config), config.rollout_steps, config.rollout_stops_at_end),
        )
        if any(set(labels) != set(q[dim].values) for dim, labels in world.coords.items()):
            raise ValueError(
                "rollouts need all of the world's states and actions, and the result has lost some"
            )
        own = q[place].sel(world.coords)
        if (own.isnull() & world.available).any():
            raise ValueError(f"{source} is NaN for seed {own.seed.item()}, which so has no policy")
        policy = (
            own
            if source == "final_policy"
            else greedy_policy(own, own_origin.setting("tie_break", _tie_break))
        ).values
        policy = policy / policy.sum(axis=1, keepdims=True, dtype=float)
        counts = _sample(world, policy, steps, rollouts, own.seed.item(), stops)
        visits[place] = counts[world.state_numbers(q.state.values.tolist())]
    return visits.rename("visits").assign_attrs(ATTRS)


def _tie_break(config: Config) -> str:
    if type(config.model) is not TD:
        raise ValueError(
            f"{type(config.model).__name__} has a final policy of its own; add final_policy to record="
        )
    return config.model.tie_break


def _sample(world: World, policy: Array, steps: int, rollouts: int, label: int, stops: bool = False) -> Array:
    """Mean visits. Rollouts that are in the same state split among its edges by one multinomial draw.

    If it `stops`, a rollout ends on reaching the last state.
    """
    if rollouts < 1 or rollouts != int(rollouts):
        raise ValueError(f"the number of rollouts or walks must be whole and 1 or more, not {rollouts}")
    edges, (states, actions) = world.edges, world.shape
    # Each state's edges, as a row.
    state = edges.pair // actions
    column = np.arange(len(state)) - np.searchsorted(state, state)
    chances, entered = np.zeros((states, column.max() + 1)), np.full((states, column.max() + 1), states)
    chances[state, column] = policy.ravel()[edges.pair] * edges.probability
    entered[state, column] = world.entered

    split = np.random.default_rng(label).multinomial
    here, visits = split(int(rollouts), world.start_probabilities), np.zeros(states)
    for _ in range(steps):
        visits += here
        here = np.bincount(entered.ravel(), split(here, chances).ravel(), states + 1)[:states].astype(int)
        if stops:
            here[-1] = 0
    return visits / rollouts
