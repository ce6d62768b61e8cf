"""The work that every peer does: the paper's chain, natural reward on from trial 0.

Table 1 parameters, temperature 1, ties to the first action, float32. A peer is
``run(strategy, agents) -> (q_final[agent, state, action], mean_rpe[agent, trial])``.
"""

import numpy as np

Trained = tuple[np.ndarray, np.ndarray]

STATES, ACTIONS, TRIALS = 10, 3, 100
UPDATES_PER_AGENT = STATES * TRIALS
ALPHA, GAMMA, EPSILON, DECAY = 0.1, 0.9, 0.1, 0.99

_here = np.arange(STATES)
NEXT = np.stack([np.minimum(_here + 1, STATES - 1), np.maximum(_here - 1, 0), _here], axis=1)
DRUG = np.isin(_here, [0, 9]).astype(np.float32)
REWARD = (DRUG + 2 * (_here == 5)).astype(np.float32)
SURGE = (DECAY ** np.arange(TRIALS)).astype(np.float32)
