"""Value iteration on a world's true rewards, in float64."""

from typing import NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.engine.caching import compile_cached
from fastq.engine.codegen import jit

PRECISION = 1e-14
MOST_SWEEPS, MOST_UNDISCOUNTED_SWEEPS = 10**7, 10**5


class Backups(NamedTuple):
    actions: int
    bounds: Array  # cell c owns edges bounds[c] to bounds[c + 1]
    next_state: Array  # the number of states, if terminal
    probability: Array
    kind: Array  # of reward


@jit
def _backup(world: Backups, rewards: Array, gamma: float, values: Array, cell: int) -> tuple[float, float]:
    """The cell's value apart from returns to its own state, and the discounted chance of those."""
    elsewhere = returns = 0.0
    for edge in range(world.bounds[cell], world.bounds[cell + 1]):
        chance, after = world.probability[edge], world.next_state[edge]
        elsewhere += chance * rewards[world.kind[edge]]
        if after == cell // world.actions:
            returns += chance * gamma
        else:
            elsewhere += chance * gamma * values[after]
    return elsewhere, returns


@jit
def _iterate(world: Backups, rewards: Array, gamma: float, values: Array) -> bool:
    """Grid in place, to and fro, solving each state's loop onto itself. True if it settles."""
    states = len(values) - 1
    enough = states + 40 / (1 - gamma) if gamma < 1 else np.inf
    for sweep in range(int(min(enough, MOST_SWEEPS if gamma < 1 else states + MOST_UNDISCOUNTED_SWEEPS))):
        settled = True
        for step in range(states):
            state, best = step if sweep % 2 else states - 1 - step, -np.inf
            for cell in range(state * world.actions, (state + 1) * world.actions):
                elsewhere, returns = _backup(world, rewards, gamma, values, cell)
                best = max(best, elsewhere / max(1 - returns, 0.0) if elsewhere else 0.0)
            if not np.isfinite(best):
                return False
            settled &= abs(best - values[state]) <= PRECISION * abs(best)
            values[state] = best
        if settled:
            return True
    return bool(enough <= MOST_SWEEPS)


@compile_cached
def _solve(world: Backups, rewards: Array, gammas: Array, values: Array, q: Array) -> None:
    for problem, gamma in enumerate(gammas):
        values[:] = 0
        if gamma == 1:  # undiscounted, a loop that pays nothing would keep an early overestimate
            _iterate(world, rewards[problem], 0.999, values)
        solved = _iterate(world, rewards[problem], gamma, values)
        for cell in range(q.shape[1]):
            elsewhere, returns = _backup(world, rewards[problem], gamma, values, cell)
            q[problem, cell] = elsewhere + returns * values[cell // world.actions] if solved else np.nan


def optimal_values(world: Backups, rewards: Array, gammas: Array) -> Array:
    """Q*[problem, state, action] for `rewards[problem, kind]`; NaN where there is no optimum."""
    q = np.empty((len(gammas), len(world.bounds) - 1))
    states = q.shape[1] // world.actions
    _solve(world, np.array(rewards, float, order="C"), np.array(gammas, float), np.empty(states + 1), q)
    return q.reshape(len(q), states, world.actions)


def reachable(world: Backups, start: Array) -> Array:
    """A mask of the states in which an agent from a `start` state can come to act."""
    seen = np.append(start, True)
    bounds, frontier = world.bounds[:: world.actions], np.flatnonzero(start).tolist()
    while frontier:
        state = frontier.pop()
        for after in world.next_state[bounds[state] : bounds[state + 1]].tolist():
            if not seen[after]:
                seen[after] = True
                frontier.append(after)
    return seen[:-1]
