"""`Cohort`: a theory's agents, and their timetable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import xarray as xr

import fastq
from fastq.claims.running import Runs
from fastq.request.request import Request
from fastq.theories.theory import Theory

ARMS = ("drug", "natural")
LARGE = "large"  # a control arm, whose natural reward pays as much as the drug
MEASURE = "task_measure"
Record = str | Callable[..., xr.DataArray]  # a variable, or a measure
Days = list[int]  # the hours of each day's session
EXPOSURES: dict[str, Days] = {"short": [1] * 3, "long": [6] * 20}
Readings = TypeVar("Readings", xr.DataArray, xr.Dataset)


@dataclass(frozen=True)
class Cohort:
    theory: Theory
    seeds: int
    sets: Mapping[str, xr.DataArray] = field(default_factory=dict)  # in place of the model's own parameters
    runs: Runs = field(default_factory=Runs)
    exposures: tuple[str, ...] = tuple(EXPOSURES)

    def after_each(self, run: Callable[[Days], Readings], days: Mapping[str, Days] = EXPOSURES) -> Readings:
        """What `run` finds after each exposure."""
        labels = xr.DataArray(list(self.exposures), dims="exposure")
        return xr.concat([run(days[exposure]) for exposure in self.exposures], labels)

    def run(
        self,
        world: fastq.World,
        record: Record,
        sweep: Mapping[str, Any],
        *,
        arms: Sequence[str] = ARMS,
        **fields: Any,
    ) -> xr.DataArray:
        """One variable, in each arm. Small differences of large values decide, and need float64."""
        rewards = {"drug": self.theory.drug, LARGE: self.theory.drug}
        reinforcer = {
            "task_drug": [float(arm == "drug") for arm in arms],
            "task_natural": [float(arm in ("natural", LARGE)) for arm in arms],
            "task_reward": [rewards.get(arm, self.theory.natural) for arm in arms],
        }
        by_arm = {name: xr.DataArray(values, {"arm": list(arms)}) for name, values in reinforcer.items()}
        name, measures = (record, {}) if isinstance(record, str) else (MEASURE, {MEASURE: record})
        request = Request(
            fastq.Config(model=self.theory.model, world=world, dtype="float64", **fields),
            self.seeds,
            sweep={**self.sets, **by_arm, **sweep},
            record=name,
            measures=measures,
            traced=self.runs.place.traced,
        )
        return self.runs.simulate(request)[name].reset_coords(drop=True).drop_attrs()

    def sessions(
        self, world: fastq.World, days: Days, record: Record, sweep: Mapping[str, Any], **others: Any
    ) -> xr.DataArray:
        """The same, where a trial is an hour. A model with a clock is told of each night's pause."""
        hour = self.theory.hour
        if self.theory.clock:
            periods = np.zeros(sum(days))
            # From the start of one day's last hour to the start of the next day's first.
            periods[first_hours(days)[1:]] = [(24 - (hours - 1)) * hour for hours in days[:-1]]
            sweep = {**sweep, self.theory.clock: by_trial(periods)}
        return self.run(world, record, sweep, num_trials=sum(days), steps_per_trial=hour, **others)


def first_hours(days: Days) -> list[int]:
    return np.cumsum([0, *days[:-1]]).tolist()


def by_trial(values: Any) -> xr.DataArray:
    return xr.DataArray(np.asarray(values, float), dims="trial")
