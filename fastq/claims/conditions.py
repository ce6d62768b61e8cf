"""`Condition`: one side of some claims, as the requests that run it over the choices."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import xarray as xr

from fastq.claims.claim import Claim
from fastq.config import Config
from fastq.request.measures import Measure
from fastq.request.recipes import Recipe
from fastq.request.request import Request, UnequalCells
from fastq.request.seeds import Seeds

SIZING_FIELDS = ("num_trials", "steps_per_trial", "num_states", "num_actions", "protocol", "world")


@dataclass
class Condition:
    config: Config
    fixed: dict[str, Any]  # fields that only a sweep can set: a recipe, or a value for each chosen model
    choices: dict[str, Any]
    variables: dict[str, Claim] = field(default_factory=dict)  # each with a claim that needs it
    apart: list[str] = field(default_factory=list)  # the choices whose values each need their own request
    spare: tuple[str, ...] = ()  # see `Request`
    _made: list[Request] = field(default_factory=list)

    @property
    def sweep(self) -> dict[str, Any]:
        return {
            name: each if isinstance(each, Recipe) else [each] for name, each in self.fixed.items()
        } | self.choices

    def requests(
        self, seeds: Seeds, dtype: str | None, measures: Mapping[str, Measure], traced: bool
    ) -> list[Request]:
        """One, unless a measure needs a history whose length is among the choices."""
        if not (self._made and all(self._still_serves(each, seeds, dtype) for each in self._made)):
            self._made = self._make(seeds, dtype, measures, traced)
        return self._made

    def _still_serves(self, request: Request, seeds: Seeds, dtype: str | None) -> bool:
        """As a rule, the request that was checked can be the one that runs."""
        return (
            request.seeds is seeds
            and request.dtype == dtype
            and request.grid.axes.keys() == self.sweep.keys()
            and request.wanted[: len(self.spare)] == self.spare
        )

    def _make(
        self, seeds: Seeds, dtype: str | None, measures: Mapping[str, Measure], traced: bool
    ) -> list[Request]:
        config = self.config.model_copy(update={"dtype": dtype})
        needed = {name: measures[name] for name in _with_their_needs(self.variables, measures)}
        parts = itertools.product(*(self.choices[name] for name in self.apart))
        sweeps = [
            self.sweep | {name: [each] for name, each in zip(self.apart, part, strict=True)} for part in parts
        ]
        try:
            return [
                Request(config, seeds, each, self.variables, None, needed, traced=traced, spare=self.spare)
                for each in sweeps
            ]
        except UnequalCells:
            lists = [name for name, each in self.choices.items() if not isinstance(each, xr.DataArray)]
            if (apart := [name for name in lists if name in SIZING_FIELDS]) == self.apart:
                raise
            self.apart = apart
            return self._make(seeds, dtype, measures, traced)

    def join(self, results: Sequence[xr.Dataset]) -> xr.Dataset:
        """The results of its `requests`, over the choices alone."""
        for name in reversed(self.apart):
            count = len(self.choices[name])
            results = [
                xr.concat(
                    results[first : first + count], name, coords="minimal", compat="override", join="override"
                )
                for first in range(0, len(results), count)
            ]
        return results[0].squeeze([name for name in self.fixed if name in results[0].dims], drop=True)

    def check_scores(self, request: Request) -> None:
        """Of the variables whose form is known so far."""
        for name, claim in self.variables.items():
            variable, problem = request.variables.get(name), ""
            if variable and variable.censored:
                problem = (
                    f"{name} has a value only for some seeds, and leaving out the others would bias it; "
                    f"cap it, as in measure=lambda {name}, num_trials: {name}.fillna(num_trials)"
                )
            elif variable and variable.dims and type(claim).score is Claim.score:
                problem = (
                    f"needs one number an agent, and its measure runs along {', '.join(variable.dims)}; "
                    "give a function that selects or averages, such as lambda doses: doses.mean('trial')"
                )
            if problem:
                raise ValueError(f"claim {claim.text!r}: {problem}")


def _with_their_needs(
    names: Iterable[str], measures: Mapping[str, Measure], seen: tuple[str, ...] = ()
) -> Iterator[str]:
    for name in names:
        if name in measures and name not in seen:
            yield name
            yield from _with_their_needs(measures[name].needs, measures, (*seen, name))
