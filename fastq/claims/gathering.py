"""Running a plan, a batch of seeds at a time, and keeping only the evidence."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, Self

import xarray as xr

from fastq.claims.conditions import Condition
from fastq.claims.plan import Plan, Test
from fastq.claims.running import Place, Runs
from fastq.claims.verdicts import Evidence
from fastq.request.measures import MeasureError
from fastq.request.request import Request
from fastq.request.seeds import Seeds
from fastq.run.simulate import progress_bar

BATCH_BYTES = 2**28
SCORE_BYTES = 48  # that an agent's score takes while it is judged, in float64


class ClaimsMeasureError(MeasureError):
    """A claim's function has no name that its author would know, so it goes by the claim's text."""

    def __str__(self) -> str:
        return f"the measure of the claim {self.measure!r}: {self.problem}"


class Finding(NamedTuple):
    evidence: Evidence
    dims: tuple[str, ...]  # of its rows: those of the choices that play a part
    is_share: bool
    scores: int  # that a setting has, with those that are NaN

    def pool(self, other: Self) -> Self:
        return self._replace(evidence=self.evidence.pool(other.evidence), scores=self.scores + other.scores)


def gather(plan: Plan, place: Place, progress: bool | None) -> list[Finding]:
    agents = len(plan.seeds) * sum(map(plan.cells_of, plan.conditions))
    findings: list[Finding] = []
    with progress_bar(progress, agents) as advance:
        runs = Runs(place, advance)
        for seeds in _batches(plan):
            requests = [plan.requests(condition, seeds) for condition in plan.conditions]
            results = runs.map(partial(_result, runs), plan.conditions, requests)
            with ThreadPoolExecutor(place.threads or 2) as pool:
                found = list(pool.map(partial(_finding, plan, results), plan.tests))
            findings = list(map(Finding.pool, findings, found)) if findings else found
    for test, finding in zip(plan.tests, findings, strict=True):
        if not finding.evidence.effects.n.any():
            raise _mistake(test, "its measure is NaN for every seed in every setting")
    return findings


def _batches(plan: Plan) -> Iterator[Seeds]:
    """Of even sizes but for the last, which is never one seed alone. The plan alone decides them."""
    sizes = zip(plan.conditions, plan.bytes_an_agent, strict=True)
    bytes_a_seed = sum(plan.cells_of(condition) * (size + SCORE_BYTES) for condition, size in sizes)
    count, size = len(plan.seeds), max(BATCH_BYTES // bytes_a_seed // 2 * 2, 2)
    if count <= size + 1:
        yield plan.seeds
        return
    starts = range(0, count - 1, size)
    for first, last in zip(starts, [*starts[1:], count], strict=True):
        yield plan.seeds[first:last]


def _result(runs: Runs, condition: Condition, requests: list[Request]) -> xr.Dataset:
    try:
        return condition.join([runs.simulate(each, condition.check_scores) for each in requests])
    except MeasureError as error:
        claim = condition.variables.get(str(error.measure))
        if claim and callable(claim.measure):
            raise ClaimsMeasureError(claim.text, error.problem) from error.__cause__
        raise


def _finding(plan: Plan, results: list[xr.Dataset], test: Test) -> Finding:
    sides = [test.claim.score(results[place][test.variable]) for place in test.sides]
    sizes = {dim: size for dim, size in plan.sizes.items() if any(dim in each.dims for each in sides)}
    spread = [each.variable.set_dims(sizes | {"seed": each.sizes["seed"]}) for each in sides]
    is_share = sides[0].attrs.get("units") == "1"
    if sides[0].dtype == bool and abs(test.claim.bar) > 1:
        raise _mistake(
            test, f"its measure is yes or no, so its bar is a share, such as 0.5, not {test.claim.bar:g}"
        )
    try:
        evidence = Evidence.of(*spread, bar=test.claim.bar)
    except ValueError as error:
        raise _mistake(test, error) from None
    return Finding(evidence, tuple(sizes), is_share, sides[0].sizes["seed"])


def _mistake(test: Test, problem: object) -> ValueError:
    return ValueError(f"claim {test.claim.text!r}: {problem}")
