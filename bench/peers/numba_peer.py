"""Numba as most people write it: prange over agents, one scalar loop each."""

import numpy as np
from numba import njit, prange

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


@njit(parallel=True, fastmath=True)
def _train(boltzmann: bool, q_final: np.ndarray, mean_rpe: np.ndarray) -> None:
    for agent in prange(len(q_final)):
        q = np.zeros((STATES, ACTIONS), np.float32)
        for trial in range(TRIALS):
            total = 0.0
            for state in range(STATES):
                q0, q1, q2 = q[state, 0], q[state, 1], q[state, 2]
                best, u = max(q0, q1, q2), np.random.random()
                if boltzmann:
                    w0, w1, w2 = np.exp(q0 - best), np.exp(q1 - best), np.exp(q2 - best)
                    z = u * (w0 + w1 + w2)
                    action = 0 if z < w0 else 1 if z < w0 + w1 else 2
                elif u < EPSILON:
                    action = min(int(u * (ACTIONS / EPSILON)), ACTIONS - 1)
                else:
                    action = 0 if q0 == best else 1 if q1 == best else 2
                to = NEXT[state, action]
                error = REWARD[to] + GAMMA * max(q[to, 0], q[to, 1], q[to, 2]) - q[state, action]
                error = max(error, 0.0) + SURGE[trial] * DRUG[to]
                q[state, action] += ALPHA * error
                total += error
            mean_rpe[agent, trial] = total / STATES
        q_final[agent] = q


def run(strategy: str, agents: int) -> Trained:
    q_final = np.empty((agents, STATES, ACTIONS), np.float32)
    mean_rpe = np.empty((agents, TRIALS), np.float32)
    _train(strategy == "boltzmann", q_final, mean_rpe)
    return q_final, mean_rpe
