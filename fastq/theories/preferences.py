"""The two protocols in which an agent chooses between levers. All of it is fastq's choice."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from fastq import Phase, World
from fastq.theories import apparatus
from fastq.theories.cohort import ARMS, LARGE, Cohort, Days, by_trial, first_hours
from fastq.theories.protocols import DRUG, NATURAL, Outcome

TEST_DAYS = np.arange(1, 21)  # of an hour's choice between levers
SCORED_DAYS = 10  # the last ones


def dose_reduction(cohort: Cohort) -> Outcome:
    """Each agent runs twice, with either lever reduced, so that a habit for one side counts for nothing."""
    reduced = xr.DataArray(["left", "right"], coords={"reduced": ["left", "right"]})
    # A large reward can lock a softmax on to one lever, drug or not.
    arms = (*ARMS, LARGE) if cohort.theory.drug > cohort.theory.natural else ARMS

    def run(days: Days) -> xr.Dataset:
        testing = by_trial([0] * sum(days) + [1] * len(TEST_DAYS))
        sizes = {f"task_{side}": 1 - 0.75 * (reduced == side) * testing for side in ("left", "right")}
        found = _choose(cohort, apparatus.two_levers(), days, [], sizes, arms=arms)
        found["chose"] = xr.where(reduced == "left", found.chose, 1 - found.chose)
        return found.mean("reduced", skipna=False)

    found = cohort.after_each(run)
    shifts = _score(found).sel(exposure="long") > 0.5
    controls = {
        "It does not shift away even from a natural reward that has shrunk.": shifts.sel(arm="natural")
    }
    if LARGE in arms:
        locked = (
            "It does not shift away from a natural reward as large as the drug either, so the reward's size "
            "alone may have fixed its choice."
        )
        controls[locked] = shifts.sel(arm=["drug", LARGE]).any("arm")
    return _outcome(found.sel(arm=list(ARMS)), controls, chance=2 / 3)


def saccharin(cohort: Cohort) -> Outcome:
    """Each lever is first given alone, or a model that seldom explores would never taste the new one."""
    tasting = [1] * 12

    def run(days: Days) -> xr.Dataset:
        start, end = sum(days), sum(days + tasting)
        phases = [Phase(start=0, end=end, unavailable={"box": ["right"]})] + [
            Phase(start=hour, end=hour + 1, unavailable={"box": ["wait", "left"]})
            for hour in range(start + 1, end, 2)
        ]
        world = apparatus.two_levers(cohort.theory.saccharin)
        return _choose(cohort, world, days, tasting, {}, phases=phases)

    found = cohort.after_each(run)
    prefers = _score(found).sel(NATURAL) > 0.5
    controls = {"It does not prefer the larger reward even to a smaller natural one.": prefers}
    return _outcome(found, controls, chance=1 / 2)


def _choose(
    cohort: Cohort, world: World, exposure: Days, between: Days, sweep: Mapping[str, Any], **others: Any
) -> xr.Dataset:
    """`chose`: whether each test day's first press is on the right, or NaN if there is none.
    `eager`: the share of the last days of exposure whose first step is a press.

    Later presses would confuse preference with satiety: a sated agent tops up with the smaller dose.
    """
    left, right = (world.action_labels.index(side) for side in ("left", "right"))

    late_days = first_hours(exposure)[-SCORED_DAYS:]

    def read(step_action: xr.DataArray) -> xr.DataArray:
        """Day 0 has `eager`, and the test days `chose`. xarray would take most of the time here."""
        openings = step_action.values[..., late_days, 0]
        eager = ((openings == left) | (openings == right)).mean(axis=-1, keepdims=True)
        actions = step_action.values[..., -len(TEST_DAYS) :, :]
        pressed = (actions == left) | (actions == right)
        first = np.take_along_axis(actions, pressed.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]
        chose = np.where(pressed.any(axis=-1), first == right, np.nan)
        return xr.DataArray(np.concatenate([eager, chose], axis=-1), dims=(*step_action.dims[:-2], "day"))

    found = cohort.sessions(world, exposure + between + [1] * len(TEST_DAYS), read, sweep, **others)
    return xr.Dataset({"eager": found.sel(day=0, drop=True), "chose": found.sel(day=TEST_DAYS)})


def _score(found: xr.Dataset) -> xr.DataArray:
    return found.chose.isel(day=slice(-SCORED_DAYS, None)).mean("day")


def _outcome(found: xr.Dataset, controls: Mapping[str, xr.DataArray], chance: float) -> Outcome:
    """`chance` is that of a press, if each action is as likely."""
    unwanted = (
        "It does not seek the drug: late in exposure, it starts a day with a press no more than by chance."
    )
    return Outcome(_score(found), {**controls, unwanted: found.eager.sel(DRUG) > chance}, found.chose)
