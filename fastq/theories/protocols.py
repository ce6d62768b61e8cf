"""What is done to the agents in each experiment, and how they are scored. All of it is fastq's choice."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from fastq import Phase
from fastq.theories import apparatus
from fastq.theories.cohort import ARMS, Cohort, Days, by_trial, first_hours

# Costs run from negligible to overwhelming, so that no verdict rests on the choice of one.
RUNG = 0.5  # doublings
LADDER = 2 ** np.arange(-2, 12 + RUNG, RUNG)
CHANCE_RATE = 1 / 3  # presses a step, if pressing and waiting are equally likely
LEAST_RISE = 0.1  # escalation's margin
DRUG, NATURAL = ({"arm": arm, "exposure": "long"} for arm in ARMS)


class Outcome(NamedTuple):
    """Each array runs along `seed`, and along `set` in a neighbourhood."""

    score: xr.DataArray  # by arm and exposure
    # Whether each agent passes each control, under the reason that its failure gives for having no verdict.
    controls: Mapping[str, xr.DataArray]
    course: xr.DataArray | None = None  # the behaviour behind the score, along one more dimension


class Untestable(Exception):
    """The model lacks something that the experiment needs."""


def last(hours: xr.DataArray, name: str, labels: np.ndarray) -> xr.DataArray:
    """The last trials, under another name."""
    return hours.isel(trial=slice(-len(labels), None)).rename(trial=name).assign_coords({name: labels})


def share(part: xr.DataArray, whole: xr.DataArray) -> xr.DataArray:
    """NaN for an agent that did nothing, which leaves it out."""
    return part / whole.where(whole > 0)


def punishment(cohort: Cohort, cost: str) -> Outcome:
    kept, controls = _ladder(cohort, cost, chance=0.5)
    return Outcome(kept.clip(max=1).mean("cost", skipna=False), controls, kept)


def demand(cohort: Cohort, cost: str) -> Outcome:
    kept, controls = _ladder(cohort, cost, chance=1)
    return Outcome(halving(kept), controls, kept)


def halving(kept: xr.DataArray) -> xr.DataArray:
    """log₂ of the cost at which the curve first falls below a half, or of the last cost if it never does."""
    earlier = kept.shift(cost=1, fill_value=1)
    lowest_so_far = earlier.cumulative("cost").min()
    of_rung = xr.where(kept < 0.5, share(earlier - 0.5, earlier - kept), 1)  # that it climbs before halving
    climbed = of_rung.where(lowest_so_far >= 0.5, 0).sum("cost")
    return (np.log2(kept.cost[0].item()) + RUNG * (climbed - 1)).where(kept.notnull().all("cost"))


def _ladder(cohort: Cohort, cost: str, chance: float) -> tuple[xr.DataArray, dict[str, xr.DataArray]]:
    """Presses at each cost, as a share of those in a free hour just before."""
    costs = np.array([0, *LADDER])

    def run(days: Days) -> xr.DataArray:
        schedule = by_trial([0] * sum(days) + [*costs * cohort.theory.natural])
        world = apparatus.seeking(cost).replace(task_cost_chance=chance)
        choices = cohort.sessions(world, days + [1] * len(costs), "choices", {"task_cost": schedule})
        return last(choices.sel(action="press", drop=True), "cost", costs)

    presses = cohort.after_each(run)
    free = presses.sel(cost=0, drop=True)
    kept = share(presses.drop_sel(cost=0), free)
    return kept, {
        "It does not learn to press even for the natural reward.": (
            free.sel(NATURAL) > CHANCE_RATE * cohort.theory.hour
        ),
        "The cost does not curb pressing even for the natural reward.": kept.sel(NATURAL).min("cost") < 0.5,
        "It does not press for the drug even when that is free.": (free.sel(arm="drug") > 0).all("exposure"),
    }


def blocking(cohort: Cohort) -> Outcome:
    """Two cues that each learn at α move their sum at 2α, and half of that change is the new cue's weight.

    The control has had as many reinforcers with another cue, so both cues of its compound are new.
    """
    theory, compound_trials = cohort.theory, 150
    if not theory.value:
        raise Untestable("It has no memory q or v by state; a Theory's value= can name another.")
    if "alpha" not in theory.numbers:
        raise Untestable("It has no learning rate alpha to double for the compound.")
    world, record, fastest = apparatus.cues(), f"{theory.value}_final", type(theory.model).alpha.high
    groups = {"task_cue": xr.DataArray([1.0, 0.0], coords={"group": ["blocked", "control"]})}
    compound = {"compound_task_cue": xr.ones_like(groups["task_cue"])}
    if "alpha" in cohort.sets:
        compound["compound_alpha"] = (2 * cohort.sets["alpha"]).clip(max=fastest)

    def run(days: Days) -> xr.DataArray:
        trials = sum(days) * theory.hour // 2
        phase = Phase(name="compound", start=trials, alpha=min(2 * theory.numbers["alpha"], fastest))
        before = cohort.run(world, record, groups, num_trials=trials)
        after = cohort.run(
            world, record, groups | compound, num_trials=trials + compound_trials, phases=[phase]
        )
        return (after - before).sel(state=["cue"]).sum(theory.value_dims) / 2

    weights = cohort.after_each(run)
    blocked, control = (weights.sel(group=group, drop=True) for group in ("blocked", "control"))
    score = 1 - share(blocked, control)
    return Outcome(
        score,
        {
            "It shows no blocking even with the natural reward.": score.sel(NATURAL) > 0.5,
            "By then the drug teaches nothing even to an unblocked cue, so there is nothing to block.": (
                control.sel(DRUG) > 0.1 * control.sel(NATURAL)
            ),
        },
    )


def escalation(cohort: Cohort) -> Outcome:
    """The homeostatic paper's task, in which an hour is 900 steps and a press costs 1/280 of a first dose."""
    hour, numbers = 900, np.arange(1, 21)
    cohort = replace(cohort, theory=replace(cohort.theory, hour=hour))
    world = apparatus.self_administration().replace(task_cost=cohort.theory.natural / 280)

    def run(days: Days) -> xr.DataArray:
        timetable = [1, *days]  # after an hour of training
        choices = cohort.sessions(world, timetable, "choices_by_state", {})
        return last(choices.sel(state="ready", trial=first_hours(timetable), drop=True), "day", numbers)

    presses = cohort.after_each(run, {"short": [1] * len(numbers), "long": [6] * len(numbers)})
    intake, idle = (presses.sel(action=lever, drop=True) for lever in ("active", "inactive"))
    learns = share(intake.sum("day"), (intake + idle).sum("day")).sel(NATURAL) > 0.55
    # The most that it could score, given its first ten days, is by taking every dose in the last ten.
    utmost = rise(intake.sel(DRUG).where(intake.day <= 10, hour / len(world.state_labels)))
    has_room = (utmost.mean("seed") > LEAST_RISE).broadcast_like(utmost)
    return Outcome(
        rise(intake),
        {
            "It does not learn which lever is active, even for the natural reward.": learns,
            "It does not take the drug in this task.": intake.sel(DRUG).sum("day") > 0,
            "In the first ten days it takes so many of the doses that the time-out allows, that taking every "
            "one in the last ten would not be a rise above the margin.": has_room,
        },
        intake,
    )


def rise(intake: xr.DataArray) -> xr.DataArray:
    """Of a fitted line, from the first day to the last, as a share of the mean."""
    centred = intake.day - intake.day.mean()
    slope = (intake * centred).sum("day") / (centred**2).sum()
    return share(slope * (intake.sizes["day"] - 1), intake.mean("day"))


def blunting(cohort: Cohort) -> Outcome:
    """Naive agents have spent as long in the first box, where their lever gave nothing."""
    costs, theory = np.array([0, 0.25, 0.5, 0.75]), cohort.theory
    world = apparatus.two_boxes(theory.natural)

    def run(days: Days) -> xr.DataArray:
        schedule = {"task_cost": by_trial([0] * sum(days) + [*costs * theory.natural])}
        moved = [Phase(start=sum(days), world=world.replace(start="new_box"))]
        choices = cohort.sessions(
            world, days + [1] * len(costs), "choices", schedule, arms=(*ARMS, "naive"), phases=moved
        )
        return last(choices.sel(action="press", drop=True), "cost", costs)

    presses = cohort.after_each(run)
    earned = presses / (theory.hour / 2)
    learns = presses.sel(arm="naive", exposure="long").mean("cost") > CHANCE_RATE * theory.hour
    return Outcome(
        (earned.sel(arm="naive", drop=True) - earned.sel(arm=list(ARMS))).mean("cost"),
        {"Even a naive agent does not learn to press for the natural reward.": learns},
        earned,
    )
