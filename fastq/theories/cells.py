"""One theory in one experiment: from its agents' scores to verdicts."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from fastq.claims import judge
from fastq.claims.running import Runs
from fastq.stats.audited import HOLDS, ON_AVERAGE, REVERSED, SUPPORTED, UNCLEAR
from fastq.theories.cohort import Cohort
from fastq.theories.experiments import EXPERIMENTS, Experiment
from fastq.theories.protocols import Outcome, Untestable
from fastq.theories.theory import Theory

FAILS, UNTESTED = "fails", "not testable"
WORST_FIRST = np.array([REVERSED, FAILS, UNCLEAR, ON_AVERAGE, HOLDS], object)
PASSING = 0.75  # the share of agents that must pass each control
LEAST_EFFECT = 0.1  # of the margin: a smaller effect is not said to go the right way


class Design(NamedTuple):
    """By Bonferroni's rule, each family of intervals holds together 95% of the time."""

    seeds: int
    intervals: int  # at the published parameters, in all the cells
    spread: float
    sets: int = 32

    @property
    def set_seeds(self) -> int:
        return max(16, self.seeds // 6)

    @property
    def confidence(self) -> float:
        return 1 - 0.05 / self.intervals

    @property
    def set_confidence(self) -> float:
        """A set counts only if all its tests hold, so their number adds no chance of a false pass."""
        return 1 - 0.05 / self.sets


@dataclass(frozen=True)
class Cell:
    published: xr.Dataset  # see `weigh`
    cost: str = ""  # where the cost fell, if there is one
    sets: dict[str, xr.DataArray] = field(default_factory=dict)  # the neighbourhood's parameters
    neighbours: xr.DataArray | None = None  # a verdict for each set
    by_cost: tuple["Cell", ...] = ()  # the same with the cost in each place, this one included

    @property
    def verdict(self) -> str:
        return self.published.verdict.item()

    @property
    def reason(self) -> str:
        return self.published.reason.item()

    @property
    def is_too_small(self) -> bool:
        """Whether it misses by the margin alone, with every effect surely the right way."""
        return self.verdict in (FAILS, UNCLEAR) and self.published.right_way.item()

    @property
    def remark(self) -> str:
        """What the verdict alone would hide."""
        places = [each.cost for each in self.by_cost if each.verdict in SUPPORTED]
        remarks = ["right way, but small"] if self.is_too_small else []
        if 0 < len(places) < len(self.by_cost):
            only = "only" if self.verdict in SUPPORTED else "supported"
            remarks.append(f"{only} if the cost comes {' or '.join(places)} the drug")
        return "; ".join(remarks)

    def share(self, verdicts: tuple[str, ...] = SUPPORTED) -> float:
        return np.nan if self.neighbours is None else self.neighbours.isin(verdicts).mean().item()


def examine(theory: Theory, name: str, design: Design, runs: Runs) -> Cell:
    tested = theory.put_to(name)
    if isinstance(tested, str):
        return _untested(tested)
    try:
        return _examine(tested, EXPERIMENTS[name], design, runs)
    except Untestable as reason:
        return _untested(str(reason))


def _untested(reason: str) -> Cell:
    return Cell(xr.Dataset({"verdict": UNTESTED, "reason": reason}))


def _examine(theory: Theory, experiment: Experiment, design: Design, runs: Runs) -> Cell:
    sets = theory.neighbourhood(design.sets, design.spread)

    def run(cohort: Cohort, cost: str, confidence: float) -> xr.Dataset:
        outcome = experiment.run(cohort, cost) if cost else experiment.run(cohort)
        return weigh(outcome, experiment, confidence)

    def at_its_own_parameters(cost: str) -> Cell:
        # As one more set, they need no kernel but the neighbourhood's.
        own = {name: xr.DataArray([theory.numbers[name]], dims="set") for name in sets}
        found = run(Cohort(theory, design.seeds, own, runs), cost, design.confidence)
        return Cell(found.isel(set=0, missing_dims="ignore", drop=True), cost)

    def with_neighbours(cell: Cell) -> Cell:
        nearby = Cohort(theory, design.set_seeds, sets, runs, experiment.deciding_exposures)
        try:
            found = run(nearby, cell.cost, design.set_confidence)
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"{theory.name} runs at its own parameters, but not at all those nearby; give them "
                f"limits, or choose some with Theory(vary=...). {error}"
            ) from error
        return replace(cell, sets=sets, neighbours=found.verdict)

    cells = [at_its_own_parameters(cost) for cost in experiment.costs]
    # The choice of a place for the cost looks at the controls alone, and never at the result.
    testable = [place for place, cell in enumerate(cells) if cell.verdict != UNTESTED] or [0]
    if sets:
        for place in testable:
            cells[place] = with_neighbours(cells[place])
    return replace(cells[testable[0]], by_cost=tuple(cells))


def weigh(outcome: Outcome, experiment: Experiment, confidence: float) -> xr.Dataset:
    """The `verdict`, which is that of the weakest test, any `reason` for having none, and the evidence."""
    labels = xr.DataArray([test.words for test in experiment.tests], dims="test")
    effects = [test.effect(outcome.score).reset_coords(drop=True) for test in experiment.tests]
    tests = judge_effects(xr.concat(effects, labels), experiment.margin, confidence)
    ranks = sum(rank * (tests.verdict == verdict) for rank, verdict in enumerate(WORST_FIRST))
    verdict = xr.apply_ufunc(WORST_FIRST.take, xr.DataArray(ranks).min("test"))

    reason = xr.full_like(verdict, "", object)
    for words, passes in reversed([*outcome.controls.items()]):  # so that the first to fail gives it
        reason = reason.where(passes.reset_coords(drop=True).mean("seed") >= PASSING, words)
    evidence = tests.rename(verdict="test_verdict").assign(score=outcome.score.mean("seed"))
    evidence["right_way"] = (tests.low.fillna(tests.effect) > LEAST_EFFECT * experiment.margin).all("test")
    if outcome.course is not None:
        evidence["course"] = outcome.course.rename(arm="group").mean("seed")  # it may have a third arm
    return evidence.assign(verdict=verdict.where(reason == "", UNTESTED), reason=reason)


def judge_effects(effects: xr.DataArray, margin: float, confidence: float) -> xr.Dataset:
    """An effect that is surely short of the margin fails, and is reversed only if as far the other way."""
    # With the margin taken off first, effects that are all 0 are not mistaken for answers of yes or no.
    beyond, opposite = (judge(each - margin, 0, confidence) for each in (effects, -effects))
    verdict = beyond.verdict.where((beyond.verdict != REVERSED) | opposite.verdict.isin(SUPPORTED), FAILS)
    return (beyond[["effect", "low", "high"]] + margin).assign(chance=beyond.chance, verdict=verdict)
