"""Digests of what seeds produce. Run as a program, it prints them as tests/digests.json holds them."""

import hashlib
import json

import numpy as np
import xarray as xr

import fastq
from tests.cases import CHAINS, LEARNERS, STRATEGIES, WORLDS, chain, random_config

RECORD = ["q", "rpe", "q_final", "mean_rpe", "reward", "steps"]
RECORD += ["step_state", "step_action", "step_reward", "step_rpe"]


def random_request(number):
    """A chain or a random world of any size, with a grid and a cohort."""
    rng = np.random.default_rng([7, number])
    protocol, learner = LEARNERS[number % len(LEARNERS)]
    strategy, seeds = STRATEGIES[rng.integers(3)], int(rng.integers(1, 150))
    if number % 3:
        config = random_config(number, protocol, learner, strategy, *rng.integers(1, [10, 4]).tolist())
        sweep = {"phase2_start": [3, 12], "phase2_drug_reward": rng.normal(size=2)}
    else:
        states = int(rng.integers(3, 70))
        config = chain(
            protocol=protocol,
            learner=learner,
            exploration_strategy=strategy,
            num_states=states,
            reward_states=rng.integers(states, size=2),
            natural_reward_states=rng.integers(states, size=1),
            steps_per_trial=int(rng.integers(1, 40)),
            alpha_negative=rng.uniform(),
            temperature_decay=0.9,
        )
        sweep = {"natural_onset": [0, 7], "addicted": [True, False]}
    cohort = str(rng.choice(["alpha", "gamma", "epsilon", "temperature", "dopamine_decay_rate", "initial_q"]))
    sweep[cohort] = xr.DataArray(rng.uniform(size=seeds), dims="seed")
    return {
        "config": config.replace(tie_break=str(rng.choice(["first", "random"]))),
        "seeds": rng.integers(2**63, size=seeds),
        "sweep": sweep if number % 2 else {},
    }


REQUESTS = {
    **{name: {"config": config, "seeds": 77} for name, config in CHAINS.items()},
    **{name: {"config": random_config(0, *fields), "seeds": 77} for name, fields in WORLDS.items()},
    **{f"random {number}": random_request(number) for number in range(30)},
}


def digest(name, dtype):
    request = REQUESTS[name]
    result = fastq.simulate(**request | {"config": request["config"].replace(dtype=dtype)}, record=RECORD)
    padding = request["config"].steps_per_trial - result.sizes["step"]  # as the digests had it
    if request["config"].protocol == "walk" and padding:
        result = result.reindex(
            step=range(result.sizes["step"] + padding), fill_value={"step_state": -1, "step_action": -1}
        )
    # Processors differ in the bits that they give NaN.
    data = b"".join(result[variable].fillna(-7).values.tobytes() for variable in RECORD)
    return hashlib.sha256(data).hexdigest()[:16]


if __name__ == "__main__":
    digests = {
        f"{name}, {dtype}": digest(name, dtype) for name in REQUESTS for dtype in ("float32", "float64")
    }
    print(json.dumps(digests, indent=0))
