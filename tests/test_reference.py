"""The engine against the plain reference, update by update."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastq
from tests import reference
from tests.cases import CHAINS, WORLDS, random_config
from tests.helpers import VARIABLES


def assert_matches(config, seeds):
    result = fastq.simulate(config, seeds=seeds, record=VARIABLES)
    for seed in seeds:
        expected = reference.simulate(config, seed)
        for name in VARIABLES:
            found = result[name].sel(seed=seed).astype(float)
            np.testing.assert_allclose(
                found, expected[name], rtol=1e-9, atol=1e-11, err_msg=f"{name}, seed {seed}"
            )


@pytest.mark.parametrize("name", CHAINS)
def test_chain(name):
    assert_matches(CHAINS[name], [*range(9), 2**32 + 1, 2**63 - 1])


@pytest.mark.parametrize("name", WORLDS)
@settings(max_examples=8)
@given(
    world=st.integers(0, 2**32),
    seeds=st.lists(st.integers(0, 2**63 - 1), min_size=2, max_size=10, unique=True),
)
def test_random_world(name, world, seeds):
    assert_matches(random_config(world, *WORLDS[name]), seeds)


@given(world=st.integers(0, 2**32))
def test_random_world_without_chance(world):
    assert_matches(random_config(world, "sweep", "q_learning", "epsilon_greedy", most_outcomes=1), [0, 1])


def test_float32_takes_the_same_actions():
    config = fastq.Config(if_natural=True, exploration_strategy="boltzmann")
    result = fastq.simulate(config, seeds=5, record=VARIABLES)
    for seed in range(5):
        expected = reference.simulate(config, seed)
        np.testing.assert_array_equal(result.step_action[seed], expected["step_action"])
        np.testing.assert_allclose(result.q[seed], expected["q"], rtol=1e-5)
