"""The engine against the plain reference, update by update."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastq
from tests import reference
from tests.cases import CHAINS, WORLDS, random_config
from tests.helpers import VARIABLES

TOLERANCES = {"float64": {"rtol": 1e-9, "atol": 1e-11}, "float32": {"rtol": 1e-5, "atol": 1e-5}}


def assert_matches(config, seeds):
    result = fastq.simulate(config, seeds=seeds, record=VARIABLES)
    for seed in seeds:
        expected = reference.simulate(config, seed)
        for name in VARIABLES:
            found = result[name].sel(seed=seed).astype(float)
            np.testing.assert_allclose(
                found, expected[name], **TOLERANCES[config.dtype], err_msg=f"{name}, seed {seed}"
            )


@pytest.mark.parametrize("name", CHAINS)
def test_chain(name):
    assert_matches(CHAINS[name], [*range(4), 2**32 + 1, 2**63 - 1])


@pytest.mark.parametrize("name", WORLDS)
@settings(max_examples=8)
@given(
    world=st.integers(0, 2**32),
    seeds=st.lists(st.integers(0, 2**63 - 1), min_size=2, max_size=10, unique=True),
)
def test_random_world(name, world, seeds):
    # Sizes and options need kernels of their own, so they change from name to name.
    number = list(WORLDS).index(name)
    config = random_config(world, *WORLDS[name], states=2 + number % 7)
    assert_matches(config.replace(surge_on="drug" if number % 3 else "all"), seeds)


@settings(max_examples=8)  # each of these worlds is compiled into its kernel
@given(world=st.integers(0, 2**32))
def test_random_world_without_chance(world):
    assert_matches(random_config(world, "sweep", "q_learning", "epsilon_greedy", most_outcomes=1), [0, 1])


@pytest.mark.parametrize(
    "name", ["published", "boltzmann, random ties", "extinction", "walk", *list(WORLDS)[::3]]
)
def test_float32(name):
    config = CHAINS.get(name) or random_config(1, *WORLDS[name])
    assert_matches(config.replace(dtype="float32"), [0, 1, 2])
