import numpy as np
import pytest

import fastq
from fastq import Config, Phase, worlds

CHOICE = worlds.choice()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"epsilom": 0.2}, "did you mean 'epsilon'"),
        ({"num_states": 6}, "reward_states: state 9 .* allows 0 to 5"),
        ({"epsilon": 1.5}, "epsilon: must be a number from 0 to 1, not 1.5"),
        ({"alpha": float("nan")}, "alpha: must be a number from 0 to 1"),
        ({"drug_reward": float("inf")}, "drug_reward: must be a finite number"),
        ({"temperature": 0}, "temperature: must be a finite number above 0"),
        ({"num_trials": 2.5}, "num_trials: .*whole number"),
        ({"num_trials": 10**9}, "num_trials: .* 1 to 10,000,000"),
        ({"num_trials": 10**400}, "num_trials"),
        ({"num_actions": 4}, "num_actions: .* 1 to 3"),
        ({"reward_states": [-1]}, r"reward_states\[0\]"),
        ({"exploration_strategy": "softmax"}, "exploration_strategy: .*'boltzmann'"),
        ({"if_natural": True, "natural_onset": 100}, "natural_onset: .* would do nothing"),
        ({"world": CHOICE, "num_states": 10}, "num_states: would do nothing"),
        ({"learner": "sarsa"}, "needs protocol='walk'"),
        ({"initial_q": 1e39, "dtype": "float32"}, "initial_q: .* overflows float32"),
        ({"phases": [{"start": 100}]}, "phase1_start: .* would do nothing"),
        ({"phases": [{"start": 1, "alpah": 1}]}, r"phases\[0\]: .* did you mean 'alpha'"),
        ({"phases": [{"alpha": 1}]}, "start: is required"),
        ({"phases": [Phase(start=1, natural_reward=1)]}, "set if_natural=True"),
        ({"phases": [Phase(start=1, name="a")] * 2}, "same name"),
        ({"world": CHOICE, "phases": [Phase(start=1, world=worlds.corridor())]}, "phase1_world"),
    ],
)
def test_errors_name_the_field_on_one_line(fields, message):
    with pytest.raises(ValueError, match=message) as error:
        Config(**fields)
    assert "\n" not in str(error.value)


def test_as_people_type_it():
    typed = Config(
        exploration_strategy=" Epsilon-Greedy",
        reward_states=np.array([9, 0]),
        natural_reward_states=5,
        dtype=np.float32,
    )
    assert typed == Config(dtype="float32")


def test_published_differs_in_three_fields():
    assert Config.published() == Config(tie_break="first", natural_onset=5, rollout_stops_at_end=True)
    assert Config.published(world=CHOICE) == Config(world=CHOICE, tie_break="first")


def test_replace_reaches_phases():
    config = Config(phases=[Phase(name="relapse", start=3)])
    assert config.replace(relapse_start=7).phases == (Phase(name="relapse", start=7),)
    with pytest.raises(ValueError, match="relapse_alpha: must be"):
        config.replace(relapse_alpha=2)


@pytest.mark.parametrize(
    ("fields", "record"),
    [
        ({"drug_reward": 3e38}, "q_final"),
        ({"drug_reward": 3e38}, "found_natural"),
        ({"drug_reward": 1e25}, "rpe_roughness"),
        ({"drug_reward": 3e38, "alpha": 0, "reward_states": [0], "num_trials": 1}, "regret"),
    ],
)
def test_overflow_is_an_error(fields, record):
    with pytest.raises(OverflowError, match="float64"):
        fastq.simulate(Config(**fields, dtype="float32"), seeds=3, record=[record])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"record": ["q_finl"]}, "did you mean 'q_final'"),
        ({"record": ["epsilom"]}, "'epsilon' is a Config field"),
        ({"record": []}, "would hold nothing"),
        ({"threads": 0}, "threads"),
        ({"device": "gpu"}, "cuda"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        fastq.simulate(**arguments)


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match=r"2.5 TB.*record=.*reduce=.*store="):
        fastq.simulate(seeds=10**8)


def test_a_config_builds_its_world_once_and_a_copy_builds_its_own():
    configs = [Config(num_states=states) for states in range(10, 80)]
    tasks = [config.task for config in configs]
    assert all(config.task is task for config, task in zip(configs, tasks, strict=True))
    assert configs[0] == Config() and hash(configs[0]) == hash(Config())
    assert configs[0].model_copy(update={"num_states": 12}).task.shape == (12, 3)
