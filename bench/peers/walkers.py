"""Walks on any world: a Numba prange loop, and JAX's vmap over scan.

Table 1's ε-greedy agent, with ties to the first action. Each returns `q_final`.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numba import njit, prange

import fastq
from bench.peers.workload import ALPHA, DECAY, EPSILON, GAMMA


class Task(NamedTuple):
    """Tables by state, action and outcome. Probabilities are cumulative."""

    start: np.ndarray
    probability: np.ndarray
    after: np.ndarray
    reward: np.ndarray
    drug: np.ndarray
    terminal: np.ndarray


def tabulate(world: fastq.World) -> Task:
    edges = world.edges
    outcome = np.arange(len(edges.pair)) - np.searchsorted(edges.pair, edges.pair)

    def table(values: np.ndarray, dtype: type) -> np.ndarray:
        dense = np.zeros((np.prod(world.shape), outcome.max() + 1), dtype)
        dense[edges.pair, outcome] = values
        return dense.reshape(*world.shape, -1)

    return Task(
        world.start_probabilities.cumsum()[:-1].astype(np.float32),
        table(edges.probability, float).cumsum(axis=-1).astype(np.float32),
        table(edges.next_state, np.int32),
        table(edges.reward, np.float32),
        table(edges.drug, bool),
        table(edges.terminal, bool),
    )


@njit(parallel=True, fastmath=True)
def run_numba(task: Task, agents: int, trials: int, steps: int) -> np.ndarray:
    start, probability, afters, rewards, drugs, terminals = task
    states, actions, outcomes = afters.shape
    q_final = np.empty((agents, states, actions), np.float32)
    for agent in prange(agents):
        q = np.zeros((states, actions), np.float32)
        for trial in range(trials):
            state, surge = np.searchsorted(start, np.random.random()), DECAY**trial
            for _ in range(steps):
                u, action = np.random.random(), 0
                if u < EPSILON:
                    action = min(int(u * actions / EPSILON), actions - 1)
                else:
                    for other in range(1, actions):
                        if q[state, other] > q[state, action]:
                            action = other
                k, u = 0, np.random.random() if outcomes > 1 else 0.0
                while k < outcomes - 1 and u >= probability[state, action, k]:
                    k += 1
                after, ends = afters[state, action, k], terminals[state, action, k]
                future = q[after, 0]
                for other in range(1, actions):
                    future = max(future, q[after, other])
                error = rewards[state, action, k] + (0.0 if ends else GAMMA * future) - q[state, action]
                if drugs[state, action, k]:
                    error = max(error, 0.0) + surge
                q[state, action] += ALPHA * error
                if ends:
                    break
                state = after
        q_final[agent] = q
    return q_final


@partial(jax.jit, static_argnums=(1, 2, 3))
def _vmapped(task: Task, agents: int, trials: int, steps: int) -> jax.Array:
    states, actions, _ = task.after.shape

    def step(surge, carried, draws):
        (q, state, moving), (u, v) = carried, draws
        action = jnp.where(u < EPSILON, (u * (actions / EPSILON)).astype(int), q[state].argmax())
        edge = state, action, (v >= task.probability[state, action, :-1]).sum()
        after, ends = task.after[edge], task.terminal[edge]
        error = task.reward[edge] + jnp.where(ends, 0, GAMMA * q[after].max()) - q[state, action]
        error = jnp.where(task.drug[edge], jnp.maximum(error, 0) + surge, error)
        return (q.at[state, action].add(ALPHA * error * moving), after, moving & ~ends), None

    def trial(q, given):
        key, surge = given
        draws = jax.random.uniform(key, (steps + 1, 2))
        start = jnp.searchsorted(task.start, draws[0, 0])
        return jax.lax.scan(partial(step, surge), (q, start, True), draws[1:])[0][0], None

    def agent(key):
        given = jax.random.split(key, trials), DECAY ** jnp.arange(trials)
        return jax.lax.scan(trial, jnp.zeros((states, actions)), given)[0]

    return jax.vmap(agent)(jax.random.split(jax.random.key(0), agents))


def run_jax(task: Task, agents: int, trials: int, steps: int) -> np.ndarray:
    return np.asarray(_vmapped(task, agents, trials, steps))
