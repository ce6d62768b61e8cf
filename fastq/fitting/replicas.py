"""Replicas of an experiment, for a predictive check. `values` has each free parameter by subject and draw."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.config import Config
from fastq.fitting import cohorts, stepwise
from fastq.fitting.choices import Choices
from fastq.fitting.replayer import Replayer
from fastq.fitting.running import Crew
from fastq.fitting.tallies import Trials
from fastq.models.model import Model

DRAWS_AT_ONCE = 32  # in a replay, where they fill the lanes
STEPS_AT_ONCE = 2**24  # in a simulation
RECORD = ("step_action", "step_next_state", "reward")


def one_step_ahead(
    model: Model, choices: Choices, values: xr.Dataset, seed: int, threads: int | None
) -> Iterator[Trials]:
    """Each choice is drawn with the chances that the subject's real history gives."""
    real, actions = Trials.of(choices), len(choices.actions)
    replayer = Replayer(model, choices, list(map(str, values)), record=["chances"])
    parts = list(stepwise.of_like_length(choices.counts, DRAWS_AT_ONCE * actions))

    def choose(first: int, draws: Mapping[str, Array], chosen: Array, subjects: Array) -> None:
        steps, found = stepwise.replay(replayer, subjects, draws, {"chances": (actions,)})
        luck = np.random.default_rng([seed, first, subjects[0]]).random((len(steps), 1, chosen.shape[1]))
        chosen[steps] = (luck >= found["chances"][:, :-1].cumsum(axis=1)).sum(axis=1)

    with Crew(threads) as crew:
        for first, batch in _batches(values, DRAWS_AT_ONCE):
            draws = {str(name): each.values for name, each in batch.items()}
            chosen = np.empty((choices.starts[-1], batch.sizes["draw"]), np.int8)
            crew.map(partial(choose, first, draws, chosen), parts)
            for each in np.ascontiguousarray(chosen[choices.steps["begins_trial"]].T):
                yield replace(real, choice=each)


def on_their_own(
    config: Config,
    choices: Choices,
    values: xr.Dataset,
    sweep: Mapping[str, Any],
    seeds: range,
    threads: int | None,
) -> Iterator[Trials]:
    """Each block of each subject is an agent, of which only the trials that the subject answered count."""
    _check_actions(config, choices)
    begins, afresh = choices.steps["begins_trial"], choices.steps["afresh"]
    trial, agent = choices.steps["real_trial"][begins], afresh.cumsum()[begins] - 1
    owner, facts = choices.owners[afresh], choices.facts
    needed = np.maximum.reduceat(trial, np.flatnonzero(afresh[begins])) + 1
    lengths = np.maximum(needed, config.num_trials)
    sweep = {name: _filled(name, each, needed.max(), lengths.max()) for name, each in sweep.items()}

    for _, batch in _batches(values, max(STEPS_AT_ONCE // (lengths.sum() * config.steps), 1)):
        draws = batch.sizes["draw"]
        action, reached, reward = (np.empty((draws, len(trial)), kind) for kind in (np.int8, np.int32, float))
        for agents in stepwise.by_length(lengths):
            own_seeds, seeds = seeds[: draws * len(agents)], seeds[draws * len(agents) :]
            task = config.replace(num_trials=int(lengths[agents].max()))
            result = _simulated(task, batch.isel(subject=owner[agents]), sweep, own_seeds, threads)
            these = np.isin(agent, agents)
            row, column = agents.searchsorted(agent[these]), trial[these]
            for name, output in zip(RECORD, (action, reached, reward), strict=True):
                output[:, these] = result[name].values.reshape(draws, len(agents), -1)[:, row, column]
        cohorts.check_outcomes(facts, reward)
        yield from map(Trials, action, action, reached, reward > 0)


def _batches(values: xr.Dataset, size: int) -> Iterator[tuple[int, xr.Dataset]]:
    for first in range(0, values.sizes["draw"], size):
        yield first, values.isel(draw=slice(first, first + size))


def _check_actions(config: Config, choices: Choices) -> None:
    actions = config.task.action_labels
    if len(actions) != len(choices.actions):
        raise ValueError(f"task: has the actions {actions}, and the data have {choices.actions}")
    if {*actions} == {*choices.actions} and actions != choices.actions:
        raise ValueError(f"task: orders its actions otherwise; fit to read_choices(data, actions={actions})")


def _simulated(
    task: Config, values: xr.Dataset, sweep: Mapping[str, Any], seeds: range, threads: int | None
) -> xr.Dataset:
    """Each trial's first step, with an agent for each draw and, within that, for each subject."""
    own = {str(name): each.transpose("draw", "subject").values.ravel() for name, each in values.items()}
    subjects = np.tile(values["subject"].values, values.sizes["draw"])
    schedules = {name: _by_agent(each, subjects, task.num_trials) for name, each in sweep.items()}
    return cohorts.simulated(task, own, schedules, seeds, RECORD, threads).isel(step=0)


def _filled(name: str, schedule: Any, needed: int, trials: int) -> Any:
    """A schedule may count its trials from any number, and have gaps, in which the last value holds."""
    if not (isinstance(schedule, xr.DataArray) and "trial" in schedule.dims):
        return schedule
    schedule = schedule.transpose(..., "trial")
    places = schedule["trial"].values - schedule["trial"].values.min()
    if places.max() + 1 < needed:
        raise ValueError(f"sweep: {name} has {places.max() + 1} trials, and the data have {needed}")
    table = pd.DataFrame(schedule.values.reshape(-1, len(places)).T, places).reindex(range(trials))
    values = table.ffill().bfill().values.T.reshape(*schedule.shape[:-1], trials)
    labels = {dim: at for dim, at in schedule.indexes.items() if dim != "trial"}
    return xr.DataArray(values, labels, schedule.dims)


def _by_agent(schedule: Any, subjects: Array, trials: int) -> Any:
    if not isinstance(schedule, xr.DataArray):
        return schedule
    schedule = schedule.isel(trial=slice(trials), missing_dims="ignore")
    if "subject" not in schedule.dims:
        return schedule
    if "subject" not in schedule.indexes or not np.isin(subjects, schedule.subject).all():
        raise ValueError("sweep: a schedule along subject needs every subject's label")
    return schedule.sel(subject=xr.DataArray(subjects, dims="seed")).drop_vars("subject")
