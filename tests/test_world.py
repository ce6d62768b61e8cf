import math

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastq
from fastq import Config, World, worlds
from tests.cases import random_world
from tests.helpers import assert_same_bits


def step(state, action, after, **fields):
    return {"state": state, "action": action, "next_state": after, **fields}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"transitions": [step("a", "go", "a", probability=0.9)]},
            "state 'a', action 'go': probabilities sum to 0.9",
        ),
        ({"transitions": [step("a", "go", "b")]}, "state 'b', action 'go': has no transition"),
        ({"transitions": [step("a", "go", "a", probability=-1)]}, "state 'a', action 'go': .* negative"),
        ({"transitions": [step("a", "go", "a", reward=np.nan)]}, "state 'a', action 'go': reward"),
        ({"transitions": [step("a", "go", None)]}, "give next_state"),
        ({"transitions": [step("a", "go", "a", rewrad=1)]}, "did you mean 'reward'"),
        ({"transitions": [step("home", "go", "home")], "start": "hom"}, "did you mean 'home'"),
        ({"transitions": [step("a", "go", "a")], "start": {"a": 0.5}}, "start: probabilities sum to 0.5"),
        ({"transitions": [step("a", "go", "a")], "states": ["a", "a"]}, "repeated"),
        ({"transitions": [step(0, action, 0) for action in range(65)]}, "at most 64 actions"),
        ({"transitions": []}, "at least 1"),
    ],
)
def test_faults_are_named(fields, message):
    with pytest.raises(ValueError, match=message):
        World(**fields)


def test_faults_in_arrays_are_named():
    chances = np.array([[[1, 0]], [[0, 0]]])
    with pytest.raises(ValueError, match="state 'b', action 0: probabilities sum to 0"):
        World.from_arrays(chances, 0, states="ab")
    with pytest.raises(ValueError, match=r"reward has the shape \(3,\)"):
        World.from_arrays(chances, [1, 2, 3])


def test_the_chain_from_arrays_is_the_chain():
    after = np.clip(np.arange(10)[:, None] + [1, -1, 0], 0, 9)
    drug, natural = np.isin(range(10), [0, 9]), np.arange(10) == 5
    world = World.from_arrays(
        np.eye(10)[after], drug + 2.0 * natural, drug=drug, natural=natural, start=[0.1] * 10
    )
    world = world.replace(drug_states=[0, 9], natural_states=[5])
    assert_same_bits(
        fastq.simulate(Config(world=world, protocol="sweep"), seeds=50).drop_vars(["choices", "doses"]),
        fastq.simulate(Config(if_natural=True), seeds=50),
    )


def test_a_copy_has_its_own_tables():
    richer = worlds.chain(drug_reward=5)
    copy = worlds.chain().model_copy(update={"transitions": richer.transitions})
    assert copy.optimal_q(0.9).max() == pytest.approx(50)
    assert copy == richer != richer.replace(name="other")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reward_on": "Arrival"}, "reward_on"),
        ({"num_actions": 5}, "3 actions"),
        ({"num_states": 5}, "drug state '9'"),
    ],
)
def test_bad_chains(arguments, message):
    with pytest.raises(ValueError, match=message):
        worlds.chain(**arguments)


def test_a_state_that_only_ends_trials_needs_no_actions():
    world = World(transitions=[step("start", "go", "goal", reward=2, terminal=True)])
    assert world.optimal_q(0.9).values.tolist() == [[2], [0]]
    assert world.start_probabilities.tolist() == [1, 0]


def test_found_natural_in_a_world_of_one_state():
    levers = [
        step("box", "drug", "box", reward=1, drug=True),
        step("box", "food", "box", reward=2, natural=True),
    ]
    result = fastq.simulate(
        Config(world=World(transitions=levers), protocol="sweep"),
        seeds=200,
        record=["found_natural", "q_final"],
    )
    np.testing.assert_array_equal(
        result.found_natural, result.q_final.sel(state="box").idxmax("action") == "food"
    )
    assert 0 < result.found_natural.mean() < 1


@given(seed=st.integers(0, 2**32), gamma=st.floats(0, 0.999))
def test_optimal_q_satisfies_bellmans_equation(seed, gamma):
    world = random_world(seed, 3, 3)
    q, expected = world.optimal_q(gamma).values, np.zeros(world.shape)
    for t in world.transitions:
        expected[t.state, t.action] += t.probability * (
            t.reward + gamma * (not t.terminal) * q[t.next_state].max()
        )
    np.testing.assert_allclose(q, expected, rtol=1e-9, atol=1e-11)


def test_a_loop_that_pays_nothing_keeps_no_overestimate():
    loop = [step("a", "wait", "b"), step("b", "wait", "a"), step("b", "take", "a")]
    trap = [
        step("a", "take", "c", reward=1),
        *(step("c", a, None, reward=-9, terminal=True) for a in ("wait", "take")),
    ]
    for transitions in (loop + trap, trap[::-1] + loop):
        assert World(transitions=transitions).optimal_q(1).sel(state="a").max() == pytest.approx(0, abs=1e-9)


def test_no_optimum_without_discounting():
    with pytest.raises(ValueError, match="no finite optimum"):
        worlds.chain().optimal_q(1)
    result = fastq.simulate(Config(gamma=1), seeds=2, record=["regret", "optimal_share"])
    assert result.to_dataarray().isnull().all()


def test_an_environment_without_a_table_is_refused():
    with pytest.raises(ValueError, match="no transition table"):
        World.from_gymnasium(gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize("protocol", ["walk", "sweep"])
def test_a_choice_takes_one_step(protocol):
    config = Config(world=worlds.choice(0.5, 2), protocol=protocol, addicted=False, alpha=0, num_trials=20)
    result = fastq.simulate(config, seeds=3, record=["steps", "mean_rpe", "step_action"])
    assert (result.steps == 1).all()
    np.testing.assert_array_equal(result.mean_rpe, np.array([0.5, 2])[result.step_action.isel(step=0)])


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 3, None, None])] * 2), min_size=4, max_size=4))
def test_the_longest_trial_is_that_of_the_longest_path(moves):
    def longest(state, seen=()):
        if state is None:
            return 0
        return math.inf if state in seen else 1 + max(longest(to, (*seen, state)) for to in moves[state])

    transitions = [
        {"state": state, "action": action, "next_state": to, "terminal": to is None}
        for state, row in enumerate(moves)
        for action, to in enumerate(row)
    ]
    assert World(transitions=transitions, start=0).longest_trial == longest(0)
