"""A step that is cut into passes, over many vectors, does what one agent does in Python."""

import numpy as np
import pytest
import xarray as xr

import fastq
from fastq import Config, Memory


class Meddler(fastq.Model):
    """It writes to its own state's row twice, and to other states' too, so a kept row can go stale."""

    q, bonus = Memory("state", "action"), Memory("state", "action", initial=0.5)
    value = Memory("state")

    def choose(self, state):
        return fastq.softmax(self.q[state] + self.bonus[state] + 0.1 * self.q[0])

    def learn(self, step):
        here, there = step.state, step.next_state
        delta = step.reward + 0.5 * (self.q[there].max() + self.value[there]) - self.q[here, step.action]
        self.q[here, step.action] += 0.3 * delta
        self.q[there] *= 0.9
        self.q[1, 0] += 0.01 * self.value[here]
        self.value[here] += 0.2 * (step.reward - self.value[here])
        return delta


def random_world(states, actions, outcomes):
    rng = np.random.default_rng(states)
    return fastq.World(
        transitions=[
            {"state": state, "action": action, "next_state": after, "probability": chance}
            | {"reward": rng.integers(3) / 2, "terminal": rng.random() < 0.15}
            for state in range(states)
            for action in range(actions)
            for after, chance in zip(
                rng.choice(states, outcomes, replace=False).tolist(),
                rng.dirichlet([3] * outcomes),
                strict=True,
            )
        ]
    )


@pytest.mark.parametrize(
    ("protocol", "states", "actions", "outcomes"),
    [
        ("walk", 3, 2, 2),
        ("walk", 7, 2, 3),
        ("walk", 9, 6, 7),
        ("sweep", 9, 6, 3),
        ("walk", 3, 19, 1),
        ("sweep", 5, 12, 1),
    ],
)
def test_every_lane_agrees_with_python(protocol, states, actions, outcomes):
    world = random_world(states, actions, outcomes)
    config = Config(model=Meddler(), world=world, protocol=protocol, num_trials=4, dtype="float64")
    config = config.replace(steps_per_trial=12) if protocol == "walk" else config
    record, some = ["q_final", "value_final", "mean_rpe", "choices"], list(range(0, 301, 15))
    found = fastq.simulate(config, seeds=301, record=record).sel(seed=some)
    expected = fastq.simulate(config, seeds=some, record=record, device="python")
    for name in record:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize(("actions", "learner"), [(3, "sarsa"), (14, "q_learning")])
def test_an_action_chosen_early_in_an_unrolled_world(actions, learner):
    config = Config(world=random_world(1, actions, 1), learner=learner, num_trials=4, steps_per_trial=6)
    found, expected = (
        fastq.simulate(config.replace(dtype="float64"), seeds=3, record="q", device=device)
        for device in ("cpu", "python")
    )
    np.testing.assert_allclose(found.q, expected.q, rtol=1e-9)


class Cooling(fastq.Model):
    """Its β falls below 0 in trial `life`, which is known before any step of that trial."""

    life = fastq.Parameter(3)
    q, beta = Memory("state", "action"), Memory()

    def begin_trial(self, trial):
        self.beta = self.life - 0.5 - trial

    def choose(self, state):
        return fastq.softmax(self.q[state], self.beta)

    def learn(self, step):
        self.q[step.state, step.action] += step.reward
        return 0


@pytest.mark.parametrize(
    ("sweep", "seed"), [({}, 0), ({"life": xr.DataArray([9] * 170 + [3] + [9] * 29, dims="seed")}, 170)]
)
def test_a_check_that_no_step_can_change_names_its_agent_and_trial(sweep, seed):
    config = Config(model=Cooling(), world=random_world(7, 2, 1), num_trials=3)
    fastq.simulate(config, seeds=200, sweep=sweep, record="q_final")
    with pytest.raises(ValueError, match=f"beta must be 0 or more.*seed {seed}.*trial 3"):
        fastq.simulate(config.replace(num_trials=4), seeds=200, sweep=sweep, record="q_final")
