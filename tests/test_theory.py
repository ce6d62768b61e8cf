"""Results that textbooks and dynamic programming give."""

import gymnasium
import numpy as np
import pytest
from scipy import stats

import fastq
from fastq import Config, Phase, World, worlds


def one_state(rewards, terminal=True):
    return World.from_arrays(np.ones((1, len(rewards), 1)), [rewards], terminal=terminal)


def final_q(config, seeds=1):
    return fastq.simulate(config, seeds=seeds, record=["q_final"]).q_final


def test_td0_on_the_random_walk():
    config = Config(
        world=worlds.random_walk(),
        protocol="walk",
        gamma=1,
        alpha=0.005,
        num_trials=6000,
        steps_per_trial=1000,
    )
    np.testing.assert_allclose(
        final_q(config, 1000).mean(["seed", "action"]), np.arange(1, 6) / 6, atol=0.003
    )


@pytest.mark.parametrize(("terminal", "value"), [(False, 10), (True, 1)])
@pytest.mark.parametrize("protocol", ["sweep", "walk"])
def test_running_out_of_steps_is_not_terminal(protocol, terminal, value):
    config = Config(world=one_state([1], terminal), protocol=protocol, num_trials=2000, steps_per_trial=3)
    assert final_q(config).item() == pytest.approx(value, rel=1e-4)


def test_cliff_walking():
    world = World.from_gymnasium(gymnasium.make("CliffWalking-v1"))
    # The expected return is for exact ties between equally short paths, which float32 reaches in time.
    config = Config(world=world, gamma=1, num_trials=4000, steps_per_trial=2000, dtype="float32")
    sweep = {"learner": ["q_learning", "sarsa"]}
    result = fastq.simulate(config, seeds=400, sweep=sweep, record=["reward", "visits", "regret"])
    learning = result.reward.sel(trial=slice(3000, None)).mean("trial")
    optimal = result.sel(learner="q_learning")
    np.testing.assert_array_equal(optimal.visits.sum("state"), 13)  # each step pays -1
    np.testing.assert_array_equal(optimal.regret, 0)
    assert world.optimal_q(1).sel(state=36).max() == -13
    own = learning.sel(learner="q_learning")
    assert own.mean() == pytest.approx(-50.8, abs=0.05 + 4 * own.std().item() / np.sqrt(400))
    assert -30 < learning.sel(learner="sarsa").mean() < -20.7


def test_frozen_lake_optimum():
    world = World.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    assert world.optimal_q(0.99).sel(state=0).max() == pytest.approx(0.542026, abs=5e-7)
    assert world.optimal_q(1).sel(state=0).max() == pytest.approx(14 / 17)


def redish(drug):
    config = Config(
        world=worlds.corridor(drug=drug), protocol="walk", dopamine_decay_rate=1, initial_dopamine_surge=0.5
    )
    return (
        fastq.simulate(config.replace(num_trials=1000), seeds=1, record=["q", "rpe"]).sel(state=4).squeeze()
    )


def test_a_constant_surge_raises_value_without_bound():
    dose = redish(drug=True)
    assert (dose.rpe >= 0.5).all()
    assert (dose.q.diff("trial") >= 0.1 * 0.5 - np.spacing(dose.q.max().values)).all()


def test_a_natural_reward_stops_surprising():
    meal = redish(drug=False).isel(trial=-1)
    assert meal.q == pytest.approx(1, abs=1e-6)
    assert meal.rpe == pytest.approx(0, abs=1e-6)


def test_preference_for_a_smaller_drug_reward_grows():
    config = Config(
        world=worlds.choice(0.5, 1), protocol="walk", exploration_strategy="boltzmann", dopamine_decay_rate=1
    )
    config = config.replace(initial_dopamine_surge=0.2, num_trials=400)
    result = fastq.simulate(config, seeds=2000, sweep={"addicted": [True, False]}, record=["step_action"])
    preference = (result.step_action.isel(step=0) == 0).mean("seed").coarsen(trial=100).mean()
    assert (preference.sel(addicted=True).diff("trial") > 0).all()
    assert preference.sel(addicted=True)[-1] > 0.9
    assert preference.sel(addicted=False)[-1] == pytest.approx(1 / (1 + np.exp(0.5)), abs=0.01)


def choice_shares(q, temperature, seeds=30_000):
    """The Boltzmann agent's actions once its values equal the rewards `q`, and stay so."""
    phase = Phase(start=60, alpha=0, temperature=temperature)
    config = Config(
        world=one_state(q),
        exploration_strategy="boltzmann",
        alpha=1,
        temperature=1e30,
        num_trials=61,
        phases=[phase],
    )
    result = fastq.simulate(config, seeds=seeds, record=["step_action", "q_final"])
    assert (result.q_final == q).all()
    return np.bincount(result.step_action[:, -1, 0], minlength=3) / seeds


@pytest.mark.parametrize(
    ("temperature", "shares"),
    [
        (1, [0.731, 0.269, 0]),
        (1e-6, [1, 0, 0]),
        (1e-300, [1, 0, 0]),
        (1e6, [1 / 3] * 3),
        (1e300, [1 / 3] * 3),
    ],
)
def test_boltzmann_at_extremes(temperature, shares):
    found = choice_shares([1000, 999, 0], temperature)
    np.testing.assert_allclose(found, shares, atol=0.01)
    np.testing.assert_array_equal(found == 0, np.equal(shares, 0))


def test_greedy_agents_break_ties_evenly():
    result = fastq.simulate(
        Config(exploration_strategy="greedy", num_trials=1), seeds=30_000, record=["step_action"]
    )
    assert stats.chisquare(np.bincount(result.step_action[:, 0, 0])).pvalue > 0.001


def test_the_surge_decays_to_zero_and_its_floor_stays():
    config = Config(num_states=1, reward_states=[0], drug_reward=-1, num_trials=20_000)
    rpe = fastq.simulate(config.replace(gamma=0, initial_q=1), seeds=1, record=["mean_rpe"]).mean_rpe[0]
    np.testing.assert_allclose(rpe[:6000], 0.99 ** np.arange(6000), rtol=2e-5)
    assert (rpe[7000:] == 0).all()


def test_roughness_stays_accurate_over_many_trials():
    result = fastq.simulate(Config(num_trials=100_000), seeds=4, record=["mean_rpe", "rpe_roughness"])
    np.testing.assert_allclose(
        result.rpe_roughness, result.mean_rpe.astype(float).diff("trial").std("trial"), rtol=1e-6
    )
