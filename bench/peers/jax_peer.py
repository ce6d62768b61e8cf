"""JAX twice: as most people write it (vmap over scan), and tuned for the CPU."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bench.peers.workload import (
    ACTIONS,
    ALPHA,
    DRUG,
    EPSILON,
    GAMMA,
    NEXT,
    REWARD,
    STATES,
    SURGE,
    TRIALS,
    Trained,
)

BLOCK = 16384


@partial(jax.jit, static_argnums=(0, 1))
def _vmapped(strategy, agents, key):
    def update(surge, q, drawn):
        state, u = drawn
        row = q[state]
        if strategy == "epsilon_greedy":
            action = jnp.where(u < EPSILON, (u * (ACTIONS / EPSILON)).astype(int), row.argmax())
        else:
            action = (u >= jnp.cumsum(jax.nn.softmax(row))[:-1]).sum()
        to = jnp.asarray(NEXT)[state, action]
        error = jnp.asarray(REWARD)[to] + GAMMA * q[to].max() - row[action]
        error = jnp.maximum(error, 0) + surge * jnp.asarray(DRUG)[to]
        return q.at[state, action].add(ALPHA * error), error

    def trial(q, given):
        key, surge = given
        draws = jnp.arange(STATES), jax.random.uniform(key, (STATES,))
        q, errors = jax.lax.scan(partial(update, surge), q, draws)
        return q, errors.mean()

    def agent(key):
        return jax.lax.scan(trial, jnp.zeros((STATES, ACTIONS)), (jax.random.split(key, TRIALS), SURGE))

    return jax.vmap(agent)(jax.random.split(key, agents))


def run_vmap(strategy: str, agents: int) -> Trained:
    return tuple(map(np.asarray, _vmapped(strategy, agents, jax.random.key(0))))


def _mix(x):
    """A 32-bit integer hash: far cheaper than JAX's own generator."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * jnp.uint32(0x846CA68B)
    return x ^ (x >> 16)


@partial(jax.jit, static_argnums=(0, 1))
def _block(strategy, size, first):
    """One array per table cell, states unrolled, selects in place of gather and scatter."""
    stream = _mix(first + jnp.arange(size, dtype=jnp.uint32))

    def trial(q, given):
        index, surge = given
        q = [list(row) for row in q]
        total = 0

        def value(state):
            return jnp.maximum(jnp.maximum(q[state][0], q[state][1]), q[state][2])

        for state in range(STATES):
            u = (_mix(stream ^ _mix(index * STATES + state + 1)) >> 8).astype(jnp.float32) * 2.0**-24
            row, best = q[state], value(state)
            if strategy == "epsilon_greedy":
                greedy = jnp.where(row[0] == best, 0, jnp.where(row[1] == best, 1, 2))
                action = jnp.where(u < EPSILON, (u * (ACTIONS / EPSILON)).astype(int), greedy)
            else:
                w0, w1, w2 = (jnp.exp(x - best) for x in row)
                z = u * (w0 + w1 + w2)
                action = (z >= w0).astype(int) + (z >= w0 + w1)

            def pick(options, action=action):
                return jnp.where(action == 0, options[0], jnp.where(action == 1, options[1], options[2]))

            to = NEXT[state]
            error = pick(REWARD[to]) + GAMMA * pick([value(s) for s in to]) - pick(row)
            error = jnp.maximum(error, 0) + surge * pick(DRUG[to])
            q[state] = [jnp.where(action == a, row[a] + ALPHA * error, row[a]) for a in range(ACTIONS)]
            total += error
        return q, total / STATES

    start = [[jnp.zeros(size)] * ACTIONS for _ in range(STATES)]
    q, mean_rpe = jax.lax.scan(trial, start, (jnp.arange(TRIALS, dtype=jnp.uint32), SURGE))
    return jnp.asarray(q), mean_rpe


def run_tuned(strategy: str, agents: int, block: int = BLOCK) -> Trained:
    def one(first):
        return tuple(map(np.asarray, _block(strategy, block, np.uint32(first))))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        q, mean_rpe = zip(*pool.map(one, range(0, agents, block)), strict=True)
    return np.concatenate(q, axis=-1).transpose(2, 0, 1)[:agents], np.concatenate(mean_rpe, axis=-1).T[
        :agents
    ]


# For a GPU: one large block, and `mean_rpe` neither computed nor copied.
_block_q = jax.jit(lambda strategy, size: _block(strategy, size, np.uint32(0))[0], static_argnums=(0, 1))
_vmapped_q = jax.jit(lambda strategy, agents, key: _vmapped(strategy, agents, key)[0], static_argnums=(0, 1))


def q_final_tuned(strategy: str, agents: int) -> np.ndarray:
    return np.asarray(_block_q(strategy, agents)).transpose(2, 0, 1)


def q_final_vmap(strategy: str, agents: int) -> np.ndarray:
    return np.asarray(_vmapped_q(strategy, agents, jax.random.key(0)))
