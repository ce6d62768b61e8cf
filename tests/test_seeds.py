"""An agent depends on its label and its parameters alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fastq
from fastq import Config
from fastq.compiler.kernels import Processor, host
from fastq.engine import cpu
from tests.cases import random_config
from tests.helpers import DEFAULT_RECORD, assert_same_bits

CONFIG = Config(if_natural=True, num_trials=40)


@pytest.fixture(scope="module", params=["sweep", "walk"])
def everyone(request):
    config = CONFIG.replace(protocol=request.param)
    return config, fastq.simulate(config, seeds=6001, threads=2)


@pytest.mark.parametrize("seeds", [1, 15, 17, 1001, 6001, [999, 7], range(5000, 10, -97)], ids=str)
def test_same_bits_among_any_neighbours(everyone, seeds):
    config, result = everyone
    some = fastq.simulate(config, seeds=seeds, threads=1)
    assert_same_bits(some, result.sel(seed=some.seed))


@pytest.mark.parametrize("name", DEFAULT_RECORD)
def test_same_bits_whatever_else_is_recorded(everyone, name):
    config, result = everyone
    assert_same_bits(fastq.simulate(config, seeds=100, record=[name]), result[[name]].isel(seed=slice(100)))


@pytest.mark.parametrize("processor", [Processor("avx2", 32), Processor("other", 16)], ids=str)
def test_same_bits_on_another_processor(everyone, processor, monkeypatch):
    if processor.name == "avx2" and host().name == "other":
        pytest.skip("needs AVX2")
    config, result = everyone
    monkeypatch.setattr(cpu, "host", lambda: processor)
    assert_same_bits(fastq.simulate(config, seeds=100), result.isel(seed=slice(100)))


def uniform_actions(seeds, trials):
    config = Config(epsilon=1, num_trials=trials)
    return (
        fastq.simulate(config, seeds=seeds, record=["step_action"])
        .step_action.stack(draw=["trial", "step"])
        .values
    )


def assert_unrelated(left, right):
    assert stats.chisquare(np.bincount((3 * left + right).ravel(), minlength=9)).pvalue > 1e-4


@given(first=st.integers(0, 2**62), gap=st.sampled_from([1, 2, 2**16, 2**32, 2**61]))
def test_related_labels_have_unrelated_streams(first, gap):
    assert_unrelated(*uniform_actions([first, first + gap], 2000))


def test_labels_that_share_their_low_word_have_unrelated_streams():
    assert_unrelated(*uniform_actions([1, 2**32 + 1], 20_000))


def test_draws_are_independent_across_many_seeds():
    """Weak mixing would show as two moments that are correlated over seeds."""
    actions = uniform_actions(100_000, 20)
    scores = np.corrcoef(actions.T)[np.triu_indices(200, 1)] * np.sqrt(100_000)
    assert abs(scores).max() < 5
    assert stats.kstest(scores, "norm").pvalue > 1e-4
    assert_unrelated(actions[::2], actions[1::2])


@pytest.mark.parametrize(
    ("seeds", "named"),
    [
        ([3, 4, 3], "3 is repeated"),
        ([1, -2], "-2"),
        (np.array([1, -2]), "-2"),
        ([1.5], "1.5"),
        ([2**63], str(2**63)),
        (range(-1, 3), "-1"),
        ([], r"\[\]"),
        (0, "not 0"),
        (-5, "-5"),
        (2.5, "2.5"),
        (True, "True"),
        (None, "None"),
        ("12", "'12'"),
        (10**12, "100,000,000,000"),
        (float("nan"), "nan"),
    ],
)
def test_bad_seeds(seeds, named):
    with pytest.raises(ValueError, match=f"seeds.*{named}"):
        fastq.simulate(seeds=seeds)


@pytest.mark.parametrize("seeds", [3.0, np.int64(3), (0, 1, 2), np.arange(3.0), iter(range(3))])
def test_ways_of_giving_seeds(seeds):
    assert fastq.simulate(seeds=seeds, record=["q_final"]).seed.values.tolist() == [0, 1, 2]


@pytest.mark.parametrize("seeds", [2, 70])
def test_the_narrow_vectors_of_a_vast_world_give_the_same_bits(seeds, monkeypatch):
    config = random_config(1, "walk", "q_learning", "boltzmann")
    usual = fastq.simulate(config, seeds=seeds)
    monkeypatch.setattr("fastq.engine.cpu.VAST_BYTES", 0)
    assert_same_bits(fastq.simulate(config, seeds=seeds), usual)
