"""The posterior predictive check: whether subjects with the fitted parameters behave as the real ones did."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.fitting import cohorts, replicas
from fastq.fitting.arguments import check_count
from fastq.fitting.choices import Choices
from fastq.fitting.reading import read_choices
from fastq.fitting.tallies import Tally, Trials
from fastq.models.model import Model
from fastq.models.naming import as_model, as_plain

DIMS = {"choices": ("group", "trial", "action"), "stay": ("group", "after")}
STATISTICS = ["observed", "mean", "low", "high", "p_value"]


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
        made = replicas.on_their_own(
            cohorts.config_for(model, task), choices, values, sweep or {}, seeds, threads
        )
    elif sweep:
        raise ValueError("sweep: changes a task, so it needs task=")
    else:
        made = replicas.one_step_ahead(model, choices, values, seed, threads)

    tally, confidence = Tally(choices, fit.attrs["by"] or "group", block), fit.attrs["confidence"]
    observed, replicated = tally(Trials.of(choices)), list(map(tally, made))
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


def _statistics(observed: Array, replicated: list[Array], confidence: float) -> Array:
    """A replica that never met a condition is left out."""
    shares = pd.DataFrame(np.reshape(replicated, (len(replicated), -1)))
    flat, tail = observed.ravel(), (1 - confidence) / 2
    as_extreme = np.minimum((shares <= flat).sum(), (shares >= flat).sum())
    p_value = np.where(np.isnan(flat), np.nan, np.minimum(2 * (as_extreme + 1) / (shares.count() + 1), 1))
    columns = [flat, shares.mean(), shares.quantile(tail), shares.quantile(1 - tail), p_value]
    return np.transpose(columns).reshape(*observed.shape, -1)
