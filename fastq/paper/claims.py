"""The nine numbered findings of the paper's section 3, as measurable tests.

A test gives a number for each seed. A run shows the claim if its number exceeds `bar`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import xarray as xr

from fastq.paper.reproduction import EXPLORERS, STRATEGIES
from fastq.paper.runs import Runs
from fastq.plot.common import NAMES
from fastq.visits import greedy_policy

EPSILON_GREEDY, BOLTZMANN = EXPLORERS


class Test(NamedTuple):
    claim: str
    effect: str  # what `measure` gives
    measure: Callable[[Runs], xr.DataArray]
    bar: float = 0
    is_share: bool = False


class Finding(NamedTuple):
    number: str
    summary: str
    tests: list[Test]


def most_runs(claim: str, criterion: str, measure: Callable[[Runs], xr.DataArray]) -> Test:
    return Test(claim, f"Share of runs in which {criterion}", measure, bar=0.5, is_share=True)


def value_spreads(strategy: str, runs: Runs) -> xr.DataArray:
    def rises_toward_drug(action: str, near: int, far: int) -> xr.DataArray:
        q = runs.plain[strategy].q_final.sel(action=action, drop=True)
        return (q.sel(state=near, drop=True) > q.sel(state=far, drop=True)) & (
            q.sel(state=far, drop=True) > 0
        )

    return rises_toward_drug("forward", 8, 7) & rises_toward_drug("backward", 1, 2)


def agreement_of_pairs(strategy: str, runs: Runs) -> xr.DataArray:
    """Seeds 0 and 1, 2 and 3, and so on, so that the pairs are independent."""
    q = runs.natural[strategy].q_final
    pairs = q.sizes["seed"] // 2
    left, right = (q.isel(seed=slice(first, 2 * pairs, 2)).drop_vars("seed") for first in (0, 1))

    def under(tie_break: str) -> xr.DataArray:
        return xr.dot(greedy_policy(left, tie_break), greedy_policy(right, tie_break), dim="action").mean(
            "state"
        )

    return (
        xr.where(q.tie_break == "first", under("first"), under("random"))
        if "tie_break" in q.coords
        else under("first")
    )


def extra_roughness(rougher: str, smoother: str, runs: Runs) -> xr.DataArray:
    return runs.addicted[rougher].rpe_roughness - runs.addicted[smoother].rpe_roughness


def rises_and_falls(strategy: str, runs: Runs) -> xr.DataArray:
    return runs.addicted[strategy].rises_and_falls


def noise_without_surge(strategy: str, runs: Runs) -> xr.DataArray:
    return runs.control[strategy].rpe_roughness - runs.addicted[strategy].rpe_roughness


def middle_over_ends(runs: Runs) -> xr.DataArray:
    return runs.walk.isel(state=slice(1, -1)).mean("state") - runs.walk.isel(state=[0, -1]).mean("state")


def pull_to_ends(runs: Runs) -> xr.DataArray:
    by_chance = runs.walk.isel(state=[0, -1]).sum("state") / runs.walk.sum("state")
    return runs.natural[EPSILON_GREEDY].drug_share - by_chance


def stays_at_drug(strategy: str, runs: Runs) -> xr.DataArray:
    return runs.plain[strategy].drug_share


def natural_over_drug(strategy: str, runs: Runs) -> xr.DataArray:
    return runs.natural[strategy].natural_share - runs.natural[strategy].drug_share


FINDINGS = [
    Finding(
        "3.1.1",
        "Both agents learn the drug states, and value spreads outward from them.",
        [
            most_runs(
                f"Value spreads from both drug states: {NAMES[each]}",
                "final Q toward each drug state is above 0 two steps away, and higher one step away",
                partial(value_spreads, each),
            )
            for each in EXPLORERS
        ],
    ),
    Finding(
        "3.1.2",
        "The ε-greedy agent misses the larger natural reward, and the Boltzmann agent finds it.",
        [
            most_runs(
                "ε-greedy misses the natural reward",
                "the final policy is not forward at 4, stay at 5 and backward at 6",
                lambda runs: ~runs.natural[EPSILON_GREEDY].found_natural,
            ),
            most_runs(
                "Boltzmann finds the natural reward",
                "the final policy is forward at 4, stay at 5 and backward at 6",
                lambda runs: runs.natural[BOLTZMANN].found_natural,
            ),
        ],
    ),
    Finding(
        "3.1.3",
        "Boltzmann's choices are more alike from run to run than ε-greedy's.",
        [
            Test(
                "Boltzmann runs agree more than ε-greedy runs",
                "Share of states in which two runs take the same action: Boltzmann minus ε-greedy",
                lambda runs: agreement_of_pairs(BOLTZMANN, runs) - agreement_of_pairs(EPSILON_GREEDY, runs),
                is_share=True,
            )
        ],
    ),
    Finding(
        "3.2.1",
        "Greedy learning is steadiest, and Boltzmann is steadier than ε-greedy.",
        [
            Test(
                f"{NAMES[smoother]} is steadier than {NAMES[rougher]}",
                f"RPE roughness when addicted: {NAMES[rougher]} minus {NAMES[smoother]}",
                partial(extra_roughness, rougher, smoother),
            )
            for rougher, smoother in [(BOLTZMANN, "greedy"), (EPSILON_GREEDY, BOLTZMANN)]
        ],
    ),
    Finding(
        "3.2.2",
        "For every strategy, RPE first rises and then falls.",
        [
            most_runs(
                f"RPE rises, then falls: {NAMES[each]}",
                "addicted RPE, in blocks of 10 trials, peaks after the first, "
                "and the last 100 trials average under half the peak",
                partial(rises_and_falls, each),
            )
            for each in STRATEGIES
        ],
    ),
    Finding(
        "3.2.3",
        "Agents that are not addicted generally have noisier RPE.",
        [
            Test(
                f"RPE is noisier without addiction: {NAMES[each]}",
                "RPE roughness: not addicted minus addicted",
                partial(noise_without_surge, each),
            )
            for each in STRATEGIES
        ],
    ),
    Finding(
        "3.3.1",
        "A random walk visits the ends least, so it is the drug that pulls agents there.",
        [
            Test(
                "A random walk visits the ends least",
                "Visits in 100 walks of 1,000 steps: a middle state's mean minus an end's",
                middle_over_ends,
            ),
            Test(
                "ε-greedy visits the ends more than a random walk",
                "Share of visits to the ends, with the natural reward: ε-greedy minus the random walk",
                pull_to_ends,
                is_share=True,
            ),
        ],
    ),
    Finding(
        "3.3.2",
        "Trained agents become stuck at the drug states.",
        [
            Test(
                f"Rollouts stay at drug states: {NAMES[each]}",
                "Share of visits to drug states, with no natural reward",
                partial(stays_at_drug, each),
                bar=0.5,
                is_share=True,
            )
            for each in EXPLORERS
        ],
    ),
    Finding(
        "3.3.3",
        "In rollouts, Boltzmann goes to the natural reward, and ε-greedy to a drug state.",
        [
            Test(
                "Boltzmann rollouts favour the natural state",
                "Share of visits: the natural state minus the drug states",
                partial(natural_over_drug, BOLTZMANN),
                is_share=True,
            ),
            Test(
                "ε-greedy rollouts favour the drug states",
                "Share of visits: the drug states minus the natural state",
                lambda runs: -natural_over_drug(EPSILON_GREEDY, runs),
                is_share=True,
            ),
        ],
    ),
]
TESTS = {
    finding.number + letter: test
    for finding in FINDINGS
    for letter, test in zip("abc", finding.tests, strict=False)
}
