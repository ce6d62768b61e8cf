"""The posterior predictive check: whether subjects with the fitted parameters behave as the real ones did."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.config import Config
from fastq.fitting import cohorts
from fastq.fitting.arguments import check_count
from fastq.fitting.choices import Choices
from fastq.fitting.reading import read_choices
from fastq.fitting.scoring import likelihood
from fastq.fitting.tallies import Tally, Trials
from fastq.models.model import Model
from fastq.models.naming import as_model, as_plain

DIMS = {"choices": ("group", "trial", "action"), "stay": ("group", "after")}
STATISTICS = ["observed", "mean", "low", "high", "p_value"]
NUMBERS_AT_ONCE = 2**24


def predictive_check(
    model: Any,
    data: Any,
    fit: xr.Dataset,
    *,
    task: Any = None,
    sweep: Mapping[str, Any] | None = None,
    draws: int = 200,
    block: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> xr.Dataset:
    """Replicate the experiment with draws from each subject's posterior, or under "mle" with the estimates.

    Parameters
    ----------
    task
        A world or a Config in which the replicas act on their own. That is the harder test. Without one,
        each choice is drawn given the subject's real history.
    sweep
        Numbers of the task that change by trial, as for `simulate`. One may also run along `subject`.
    block
        Trials to a point of the curves. By default there are 10 points.

    Returns
    -------
    `choices` is the share of each `action` by `group` and `trial`, and `stay` the share of repeats `after`
    each kind of trial. Their `statistic` is what was `observed`, the replicas' `mean`, `low` and `high`,
    and a two-sided `p_value`.
    """
    model, choices, seeds = as_model(model), read_choices(data), cohorts.labels_for(seed)
    check_count("draws", draws, 20)
    values = _parameters_in(fit, model, choices, draws)
    if task is not None:
        replicas = _on_their_own(
            cohorts.config_for(model, task), choices, values, sweep or {}, seeds, threads
        )
    elif sweep:
        raise ValueError("sweep: changes a task, so it needs task=")
    else:
        replicas = _one_step_ahead(model, choices, values, np.random.default_rng(seed), threads)

    tally, confidence = Tally(choices, fit.attrs["by"] or "group", block), fit.attrs["confidence"]
    observed, replicated = tally(Trials.of(choices)), list(map(tally, replicas))
    found = {
        name: _statistics(observed[name], [each[name] for each in replicated], confidence) for name in DIMS
    }
    attrs = {"model": repr(model), "confidence": confidence, "draws": draws, "seed": seed}
    return xr.Dataset(
        {name: ((*dims, "statistic"), found[name]) for name, dims in DIMS.items()},
        tally.labels | {"statistic": STATISTICS},
        attrs | {"prediction": "one step ahead" if task is None else "simulated"},
    )


def _parameters_in(fit: xr.Dataset, model: Model, choices: Choices, draws: int) -> xr.Dataset:
    """Each free parameter by subject and draw, once it is clear that the fit is of this model and data."""
    if not (isinstance(fit, xr.Dataset) and "method" in fit.attrs):
        raise ValueError("fit: must be a result of fastq.fit")
    free, subjects = fit.parameter.values.tolist(), choices.subjects.indexes["subject"]
    fitted, given = json.loads(fit.attrs["settings"]), as_plain(model)
    if any(fitted.get(name) != given.get(name) for name in (fitted.keys() | given.keys()).difference(free)):
        raise ValueError(f"the fit is of {fit.attrs['model']}, not {model!r}")
    if (fit.num_choices.to_series().reindex(subjects) != choices.counts).any():
        raise ValueError("the fit is to other subjects or choices than those of the data")
    fit, turns = fit.sel(subject=subjects), np.arange(draws)
    known = {name: fit["draws"].sel(parameter=name) if "draws" in fit else fit[name] for name in free}
    values = {name: each.values.reshape(len(subjects), -1) for name, each in known.items()}
    return xr.Dataset(
        {name: (("subject", "draw"), each.take(turns, axis=1, mode="wrap")) for name, each in values.items()},
        {"subject": subjects.values, "draw": turns},
    )


def _batches(values: xr.Dataset, numbers_a_draw: int) -> Iterator[tuple[int, xr.Dataset]]:
    size = max(NUMBERS_AT_ONCE // numbers_a_draw, 1)
    for first in range(0, values.sizes["draw"], size):
        yield first, values.isel(draw=slice(first, first + size))


def _one_step_ahead(
    model: Model, choices: Choices, values: xr.Dataset, rng: np.random.Generator, threads: int | None
) -> Iterator[Trials]:
    real, firsts = Trials.of(choices), np.flatnonzero(choices.steps["begins_trial"])
    owner = choices.owners[firsts]
    for _, batch in _batches(values, len(choices.counts) * choices.counts.max() * len(choices.actions)):
        sweep = {str(name): each for name, each in batch.items()}
        chances = likelihood(model, choices, sweep=sweep, record="chances", threads=threads).chances
        chances = chances.broadcast_like(batch["draw"])  # which it lacks if nothing was free
        for each in chances.transpose("draw", "action", "subject", "step").values:
            bounds = each[:-1, owner, firsts - choices.starts[owner]].cumsum(axis=0)
            yield replace(real, choice=(rng.random(len(firsts)) >= bounds).sum(axis=0))


def _on_their_own(
    config: Config,
    choices: Choices,
    values: xr.Dataset,
    sweep: Mapping[str, Any],
    seeds: range,
    threads: int | None,
) -> Iterator[Trials]:
    """Each block of each subject is an agent, of which only the trials that the subject answered count."""
    actions = config.task.action_labels
    if len(actions) != len(choices.actions):
        raise ValueError(f"task: has the actions {actions}, and the data have {choices.actions}")
    if {*actions} == {*choices.actions} and actions != choices.actions:
        raise ValueError(f"task: orders its actions otherwise; fit to read_choices(data, actions={actions})")
    begins, afresh = choices.steps["begins_trial"], choices.steps["afresh"]
    trial, agent = choices.steps["real_trial"][begins], afresh.cumsum()[begins] - 1
    owner, needed = choices.owners[afresh], int(trial.max()) + 1
    config = config.replace(num_trials=max(config.num_trials, needed))
    sweep = {name: _filled(name, each, needed, config.num_trials) for name, each in sweep.items()}
    facts = choices.facts
    record = ["step_action", "step_next_state", "reward"]
    for first, batch in _batches(values, len(owner) * config.num_trials * config.steps):
        owners = np.tile(owner, batch.sizes["draw"])
        own = {
            str(name): each.transpose("draw", "subject").values[:, owner].ravel()
            for name, each in batch.items()
        }
        schedules = {name: _by_agent(each, values.subject.values[owners]) for name, each in sweep.items()}
        result = cohorts.simulated(
            config, own, schedules, seeds[first * len(owner) :][: len(owners)], record, threads
        )
        action, reached, reward = (result.isel(step=0)[name].values for name in record)
        cohorts.check_outcomes(facts, reward)
        for at in range(0, len(owners), len(owner)):
            taken = action[at + agent, trial]
            yield Trials(taken, taken, reached[at + agent, trial], reward[at + agent, trial] > 0)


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


def _by_agent(schedule: Any, subjects: Array) -> Any:
    if "subject" not in getattr(schedule, "dims", ()):
        return schedule
    if "subject" not in schedule.indexes or not np.isin(subjects, schedule.subject).all():
        raise ValueError("sweep: a schedule along subject needs every subject's label")
    return schedule.sel(subject=xr.DataArray(subjects, dims="seed")).drop_vars("subject")


def _statistics(observed: Array, replicated: list[Array], confidence: float) -> Array:
    """A replica that never met a condition is left out."""
    replicas = pd.DataFrame(np.reshape(replicated, (len(replicated), -1)))
    flat, tail = observed.ravel(), (1 - confidence) / 2
    as_extreme = np.minimum((replicas <= flat).sum(), (replicas >= flat).sum())
    p_value = np.where(np.isnan(flat), np.nan, np.minimum(2 * (as_extreme + 1) / (replicas.count() + 1), 1))
    columns = [flat, replicas.mean(), replicas.quantile(tail), replicas.quantile(1 - tail), p_value]
    return np.transpose(columns).reshape(*observed.shape, -1)
