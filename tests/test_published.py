"""fastq against figures measured with the paper's own program."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastq
from fastq import Config
from tests.cases import STRATEGIES

CASES = json.loads(Path(__file__).with_name("published.json").read_text())
MEASURES = ["q_final", "mean_rpe", "visits", "rpe_roughness", "found_natural"]


def measured(case, seeds, **fields):
    names = [name for name in MEASURES if name in case]
    result = fastq.simulate(Config(**case["config"], **fields), seeds=seeds, record=names).sel(
        trial=case["trials"]
    )
    return [(name, result[name].values.astype(float), case[name]) for name in names]


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["agents"] == 1], ids=lambda case: case["name"]
)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float64", {"atol": 1e-9, "rtol": 0}), ("float32", {"rtol": 1e-4})]
)
def test_deterministic_case(case, dtype, tolerance):
    for name, found, expected in measured(case, 1, dtype=dtype):
        np.testing.assert_allclose(found[0], expected["mean"], **tolerance, err_msg=name)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["agents"] > 1], ids=lambda case: case["name"]
)
def test_random_case(case):
    seeds = 40_000
    for name, found, expected in measured(case, seeds):
        spread = np.maximum(found.std(axis=0, ddof=1), expected["sd"])
        error = spread * np.sqrt(1 / seeds + 1 / case["agents"])
        rounding = 1e-6 * np.abs(expected["mean"])  # of float32, for values that never vary
        assert (abs(found.mean(axis=0) - expected["mean"]) <= np.maximum(5 * error, rounding)).all(), name


@pytest.mark.parametrize(
    ("config", "percentages"),
    [
        (Config.published(), [0, 8.5, 99.8]),
        (Config.published(tie_break="random"), [16.8, 32.2, 99.8]),
        (Config.published(natural_onset=0), [0, 13.7, 99.8]),
        (Config.published(natural_onset=50), [0, 0, 1.0]),
        (Config.published(addicted=False), [0, 16.8, 99.8]),
        (Config(), [49.7, 61.6, 99.8]),
        (Config(tie_break="first", surge_on="all", reward_on="departure"), [0, 0.5, 61.8]),
    ],
)
def test_why_the_unstated_choices_matter(config, percentages):
    seeds, expected = 40_000, np.array(percentages) / 100
    sweep = {"exploration_strategy": STRATEGIES}
    result = fastq.simulate(
        config.replace(if_natural=True), seeds=seeds, sweep=sweep, record=["found_natural"]
    )
    error = np.sqrt(2 * expected * (1 - expected) / seeds)
    rounding = 0.0005  # the figures have one decimal
    assert (abs(result.found_natural.mean("seed") - expected) <= 4 * error + rounding).all()


def test_random_walk_visits_the_ends_half_as_often():
    exact = fastq.visits.random_walk()
    np.testing.assert_allclose(exact, 1000 / 18 * np.array([1, *[2] * 8, 1]), rtol=0.005)
    samples = fastq.visits.random_walk(seeds=50)
    np.testing.assert_allclose(samples.sum("state"), 1000)
    assert (abs(samples.mean("seed") - exact) < 5 * samples.std("seed") / np.sqrt(50)).all()


def test_sampled_rollouts_estimate_the_exact_visits():
    config, rollouts = Config.published(if_natural=True, num_trials=8), 10**8
    result = fastq.simulate(
        config, seeds=4, sweep={"tie_break": ["first", "random"]}, record=["q_final", "visits"]
    )
    sampled = fastq.visits.sampled(result, rollouts)
    # One rollout's count lies from 0 to 100, so its spread is at most 50.
    np.testing.assert_allclose(sampled, result.visits, atol=5 * 50 / np.sqrt(rollouts))
    shuffled = result.isel(state=slice(None, None, -1), action=[2, 0, 1])
    np.testing.assert_array_equal(fastq.visits.sampled(shuffled, rollouts).sortby("state"), sampled)
    with pytest.raises(ValueError, match="differ in their tie_break"):
        fastq.visits.sampled(result.sel(tie_break="random", drop=True))
    assert not np.allclose(fastq.visits.sampled(result, 10), result.visits, atol=0.1)
