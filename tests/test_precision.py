"""An unset dtype is float32 only where that changes no conclusion."""

import numpy as np
import pytest
import xarray as xr

import fastq
from fastq import Blocks, Config, Drift, Phase, World, worlds
from fastq.models import TD, ActorCritic, Planner, QLambda
from fastq.request.request import Request
from tests.helpers import assert_same_bits
from tests.own_models import Delta, Everything, Sticky
from tests.programs import precision
from tests.programs.precision import bandit, maze


class Additive(TD):
    def with_surge(self, delta):
        return delta + self.surge


class Slow(TD):
    def update(self, step, delta):
        self.q[step.state, step.action] += 1e-5 * delta


class Myopic(TD):
    gamma = 0.8


class Naive(Sticky):
    def choose(self, state):
        weights = np.exp(self.beta * self.q[state])
        return weights / weights.sum()


class Careful(Sticky):
    def choose(self, state):
        values = self.beta * self.q[state]
        weights = np.exp(values - values.max())
        return weights / weights.sum()


class Scaled(Sticky):
    def choose(self, state):
        weights = np.exp(self.beta * (self.q[state] - self.q[state].max()))
        return weights / weights.sum()


class Cautious(Sticky):
    def suits_float32(self, extent):
        return extent.parameters["alpha"].high < 0.5


class Optimist(Sticky):
    loss = fastq.Parameter(0.1, low=0, high=1)

    def learn(self, step):
        delta = step.reward - self.q[step.state, step.action]
        self.q[step.state, step.action] += (self.alpha if delta > 0 else self.loss) * delta
        return delta


class Averaging(Sticky):
    def learn(self, step):
        self.last[step.action] += 1
        delta = step.reward - self.q[step.state, step.action]
        self.q[step.state, step.action] += delta / self.last[step.action]
        return delta


def arms(*chances, **fields):
    return Config(world=worlds.bandit(chances), **fields)


def ring_of_arms(*chances):
    moves = [
        {"state": state, "action": arm, "next_state": (state + 1) % 4, "probability": p, "reward": reward}
        for state in range(4)
        for arm, chance in enumerate(chances)
        for p, reward in [(chance, 1), (1 - chance, 0)]
    ]
    return World(transitions=moves)


def cohort(values):
    return xr.DataArray(values, dims="seed")


ORDINARY = [
    *(
        (Config.published(exploration_strategy=strategy, protocol=protocol, tie_break=ties), {})
        for strategy in precision.STRATEGIES
        for protocol in ("sweep", "walk")
        for ties in ("first", "random")
    ),
    (Config(if_natural=True), {"alpha": np.linspace(0, 0.5, 11), "gamma": [0.5, 0.99], "epsilon": [0, 1]}),
    (Config(), {"initial_q": [0, 1, 5], "addicted": [False, True], "dopamine_decay_rate": [0.9, 0.999]}),
    (Config(), {"alpha": cohort(np.linspace(0.01, 0.4, 1000)), "epsilon": cohort(np.linspace(0, 0.3, 1000))}),
    (Config(num_trials=300, phases=[Phase(start=100, end=200, addicted=False, drug_reward=0)]), {}),
    *((Config(world=each, num_trials=300), {}) for each in (bandit(miss=-1), worlds.choice(), maze())),
    *(
        (Config(model=each), {})
        for each in (Sticky, Everything, Careful, Scaled, QLambda, Planner, ActorCritic)
    ),
    *((Config(model=each), {}) for each in (Additive, Myopic)),
    (Config(model=Cautious(stickiness=1e-5)), {}),
    (arms(0.8, 0.2, model=Optimist(alpha=0.4)), {"loss": [0.1, 0.4]}),
    (arms(0.8, 0.2, model=Delta(kept=0.7)), {}),
    (arms(1, 0.95), {}),
    (arms(0.8, 0.2, num_trials=200), {"alpha": [0.1, 0.5], "p_0": Blocks([0.8, 0.2], every=50)}),
    (Config(world=worlds.iowa(), alpha=0.2), {}),
    (
        Config(world=worlds.two_step(), num_trials=200),
        {
            "model": [QLambda(alpha=0.5, lam=1, beta=5), Planner(alpha_model=0.3, weight=1, beta=5)],
            "p_left_0": Drift(0.025, low=0.25, high=0.75, walks=10),
        },
    ),
    (
        Config(
            world=worlds.seek_take(shock=3), steps_per_trial=50, phases=[Phase(start=20, shock_chance=0.5)]
        ),
        {"alpha": [0.1, 0.3]},
    ),
]
RUNS_MAKE_TIES = [
    arms(0.9, 0.8, alpha=0.9, exploration_strategy="boltzmann"),
    arms(0.01, 0.005, alpha=0.9, num_trials=1000),
    arms(1, 0.95, model=QLambda(alpha=0.5)),
    arms(0.99, 0.95, model=Planner(alpha_model=0.9, weight=1)),
    arms(1, 0.95, model=Delta(), num_trials=200),
]
DELICATE = [
    (Config(), {"alpha": [0.1, 1e-6]}),
    (Config(), {"alpha": cohort([0.1] * 999 + [1e-6])}),
    (Config(), {"num_trials": [100, 10**5]}),
    (Config(), {"model": [TD(), Slow()]}),
    (Config(), {"natural_reward_boost": [0.5, 1 + 1e-9, 2], "if_natural": [True]}),
    (Config(phases=[Phase(start=50, alpha=1e-6)]), {}),
    (Config(phases=[Phase(name="late", start=50, drug_reward=2)]), {"late_drug_reward": [2, 1e8]}),
    (Config(world=bandit(), phases=[Phase(start=50, world=bandit(prize=1e-8))]), {}),
    (Config(world=bandit(chance=1e-7)), {}),
    (Config(world=worlds.choice(1, 1 + 1e-9)), {}),
    (Config(num_states=100), {}),
    (Config(model=Sticky(alpha=1e-5)), {}),
    (Config(model=Additive(alpha=1e-5)), {}),
    (Config(model=Cautious(alpha=0.6)), {}),
    *((config, {}) for config in RUNS_MAKE_TIES),
    (arms(0.8, 0.2, model=Optimist()), {"loss": [0.1, 0.9]}),
    (arms(0.8, 0.2, model=Delta(kept=0.1)), {}),
    (arms(0.8, 0.2, model=Averaging), {}),
    (arms(0.7, 0.6, alpha=0.5), {"p_0": [0.7, 1], "p_1": [0.6, 0.95]}),
    (arms(0.7, 0.6, alpha=0.5), {"p_0": Blocks([0.7, 1], every=50)}),
    (arms(0.7, 0.6, alpha=0.5), {"loss_reward": [0, 0.999]}),
    (arms(0.7, 0.6, alpha=0.5, phases=[Phase(start=20, p_0=1, p_1=0.95)]), {}),
    (arms(0.7, 0.6, alpha=0.5, phases=[Phase(start=20, win_reward=0)]), {}),
    (arms(0.7, 0.6, alpha=0.5, phases=[Phase(start=20, natural_reward=0)]), {}),
    (arms(0.7, 0.6, alpha=0.5, phases=[Phase(start=20, world=worlds.bandit([1, 0.95]))]), {}),
    (Config(world=ring_of_arms(0.99, 0.95), alpha=0.9, gamma=0, num_trials=30, protocol="sweep"), {}),
    (Config(world=worlds.two_step([1, 0.95, 0.4, 0.6]), alpha=0.5), {}),
    (Config(world=maze(), model=QLambda(alpha=0.5), steps_per_trial=30), {}),  # ties keep its traces alive
]


@pytest.mark.parametrize(
    ("config", "sweep", "dtype"),
    [(*each, "float32") for each in ORDINARY] + [(*each, "float64") for each in DELICATE],
)
def test_the_choice(config, sweep, dtype):
    assert Request(config, sweep=sweep, record="found_natural").dtype == dtype


@pytest.mark.parametrize(("alpha", "dtype"), [(0.1, "float32"), (1e-6, "float64")])
def test_the_result_says_which_whatever_the_seeds_and_the_record(alpha, dtype):
    result = fastq.simulate(Config(alpha=alpha), seeds=[4711], record="q_final")
    assert fastq.request_of(result)["config"].dtype == result.q_final.dtype == dtype
    assert Request(Config(alpha=alpha), 10**9, reduce="q").dtype == dtype


def test_a_given_dtype_stands_and_python_gets_float64():
    assert Request(Config(alpha=1e-6, dtype="float32")).dtype == "float32"
    result = fastq.simulate(Config(num_trials=2), seeds=1, record="q_final", device="python")
    assert result.q_final.dtype == "float64"


def test_plain_means_and_deviations_over_many_seeds(tmp_path):
    result = fastq.simulate(Config(world=bandit(), num_trials=20), seeds=10**6, record="q_final")
    result.to_netcdf(tmp_path / "many.nc")
    exact = result.q_final.values.astype(float)
    allowed = 0.1 * exact.std(axis=0) / 10**3
    for q in (result.q_final, fastq.open(tmp_path / "many.nc").q_final):
        assert q.dtype == "float32"
        assert (abs(q.mean("seed").values - exact.mean(axis=0)) < allowed).all()
        assert (abs(q.std("seed").values - exact.std(axis=0)) < allowed).all()


def test_small_steps_from_a_large_value_are_not_lost():
    config = Config(alpha=1e-5, initial_q=100, if_natural=True, addicted=False)
    found = fastq.simulate(config, seeds=4000, record="found_natural").found_natural
    assert found.mean() == pytest.approx(0.728, abs=0.03)


def test_an_endless_surge_adds_up():
    config = Config(world=worlds.corridor(1), dopamine_decay_rate=1, num_trials=10**7)
    # Each dose adds α·D, and the reward adds 1 in all.
    assert fastq.simulate(config, seeds=1, record="q_final").q_final.item() == pytest.approx(
        10**6 + 1, rel=1e-6
    )


@pytest.mark.parametrize("steps", [200, 10**6])
def test_long_totals(steps):
    moves = [{"state": s, "action": a, "next_state": a, "reward": 0.1} for s in range(3) for a in range(3)]
    config = Config(
        world=World(transitions=moves), alpha=0, num_trials=1, steps_per_trial=steps, rollout_steps=steps
    )
    result = fastq.simulate(config, seeds=1, record=["visits", "reward"])
    np.testing.assert_allclose(result.visits, steps / 3, rtol=1e-5)
    np.testing.assert_allclose(result.reward, steps / 10, rtol=1e-5)


def test_news_of_a_far_reward_does_not_underflow():
    config = Config(world=worlds.corridor(30, drug=False), gamma=0.1, num_trials=30)
    q = fastq.simulate(config, seeds=1, record="q_final").q_final
    assert q[0, 0].item() == pytest.approx(0.1 * 0.01**29, rel=1e-9, abs=0)


def test_errors_that_rise_to_zero_peak_at_the_end():
    config = Config(world=worlds.corridor(1, drug=False), initial_q=2, num_trials=200)
    assert fastq.simulate(config, seeds=1, record="peak_rpe_trial").peak_rpe_trial == 199


@pytest.mark.parametrize("config", [Config(drug_reward=3e38), Config(model=Naive(beta=20))])
def test_what_would_overflow_runs_in_float64(config):
    unset, double = (
        fastq.simulate(each, seeds=3, record="q_final") for each in (config, config.replace(dtype="float64"))
    )
    assert_same_bits(unset, double)


def test_a_run_of_wins_leaves_the_arms_in_order():
    rng, agents, q = np.random.default_rng(0), np.arange(20_000), np.zeros((20_000, 2))
    for _ in range(100):
        arm = 1 * (rng.random(len(q)) < 1 / (1 + np.exp(q[:, 0] - q[:, 1])))
        q[agents, arm] += 0.9 * ((rng.random(len(q)) < np.array([0.9, 0.8])[arm]) - q[agents, arm])
    found = fastq.simulate(RUNS_MAKE_TIES[0], seeds=len(q), record="q_final").q_final.squeeze().values
    assert np.mean(found[:, 0] > found[:, 1]) == pytest.approx(np.mean(q[:, 0] > q[:, 1]), abs=0.02)


@pytest.mark.parametrize("draw", [precision.wide, precision.edge])
def test_random_requests_agree_with_float64(draw):
    cases = [draw(seed, models=[TD], places=[0, 4]) for seed in range(16)]
    singles = list(filter(precision.is_single, cases))
    assert len(singles) >= 5
    assert [(case, found) for case in singles if (found := precision.misses(case)[0])] == []
