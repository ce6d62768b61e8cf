"""Whether a task can tell a model's parameters, or several models, apart: simulate, and fit the result."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import xarray as xr
from scipy.stats import rankdata

from fastq.arrays import Array
from fastq.checks import unknown
from fastq.config import Config
from fastq.fitting import cohorts
from fastq.fitting.arguments import check_count
from fastq.fitting.choices import Choices
from fastq.fitting.comparison import CRITERIA, evidence_in
from fastq.fitting.estimation import fit
from fastq.fitting.reading import read_choices
from fastq.fitting.running import Crew
from fastq.models.naming import as_model
from fastq.storage.outcomes import OUTCOMES
from fastq.storage.trials import NEEDED, trials

TRACE = [f"step_{name}" for name in (*NEEDED, *OUTCOMES)]


def recover_parameters(
    model: Any,
    task: Any,
    parameters: Mapping[str, Any] | xr.Dataset,
    *,
    subjects: int = 100,
    sweep: Mapping[str, Any] | None = None,
    seed: int = 0,
    **options: Any,
) -> xr.Dataset:
    """Simulate subjects whose parameters are known, and fit them.

    Parameters
    ----------
    task
        A world, or a Config with the world and the number of trials.
    parameters
        For each parameter to draw and fit, a SciPy distribution, a `Draw` or a list; or a fit's estimates.
    sweep
        Numbers of the task that change by trial or by agent, as for `simulate`.
    options
        For `fit`, such as `method` and `bounds`.

    Returns
    -------
    Along `subject` and `parameter`: `true`, `estimate`, `low`, `high` and `trusted`. Along `parameter`: the
    `correlation` and `rank_correlation` of the estimates with the truth, their `bias` and `rmse`, and the
    intervals' `coverage`. `trade_off` is the correlation between two parameters' errors.
    """
    check_count("subjects", subjects, 3)
    config, seeds = cohorts.config_for(as_model(model), task, parameters), cohorts.labels_for(seed)[:subjects]
    values = cohorts.drawn(config, parameters, seeds)
    choices = _choices_of(config, values, parameters, sweep, seeds, options.get("threads"))
    fitted = fit(config.model, choices, free=list(values), seed=seed, **options)

    dims, names = ("subject", "parameter"), list(values)
    true = np.transpose(list(values.values()))
    estimate, low, high = (
        np.transpose([fitted[name + end] for name in names]) for end in ("", "_low", "_high")
    )
    error = estimate - true
    by_subject = {"true": true, "estimate": estimate, "low": low, "high": high}
    by_subject |= {"trusted": fitted.trusted.sel(parameter=names).transpose(*dims).values}
    by_parameter = {
        "correlation": _correlations(true, estimate).diagonal(),
        "rank_correlation": _correlations(rankdata(true, axis=0), rankdata(estimate, axis=0)).diagonal(),
        "bias": error.mean(axis=0),
        "rmse": np.sqrt((error**2).mean(axis=0)),
        "coverage": ((low <= true) & (true <= high)).mean(axis=0),
    }
    return xr.Dataset(
        {name: (dims, each) for name, each in by_subject.items()}
        | {name: ("parameter", each) for name, each in by_parameter.items()}
        | {"trade_off": (("parameter", "other"), _correlations(error, error))},
        {"subject": np.arange(subjects), "parameter": names, "other": names},
        fitted.attrs | {"num_trials": config.num_trials},
    )


def recover_models(
    models: Mapping[str, tuple[Any, Any]],
    task: Any,
    *,
    subjects: int = 100,
    sweep: Mapping[str, Any] | None = None,
    method: str = "mle",
    criterion: str = "log_evidence",
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> xr.Dataset:
    """Simulate subjects with each model, fit every model to each subject, and count which wins.

    Parameters
    ----------
    models
        For each name, a model and its `parameters`, as for `recover_parameters`.
    criterion
        "log_evidence", which under "mle" is the BIC's, "bic" or "aic".
    options
        For `fit`. Each model takes the `bounds` and `priors` of its own parameters.

    Returns
    -------
    `confusion` is the share of a `simulated` model's subjects that each `fitted` one wins. `inversion` is
    the share of a fitted model's wins that each simulated one supplied. `log_evidence` is by subject.
    """
    check_count("subjects", subjects, 1)
    if criterion not in CRITERIA:
        raise unknown("criterion", criterion, CRITERIA)
    pairs = list(models.values()) if isinstance(models, Mapping) else []
    if len(pairs) < 2 or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("models: must name two or more, as in {'delta': (DeltaRule(), {'alpha': ...}), ...}")
    a_fit = next((given for _, given in pairs if cohorts.facts_of(given)), None)
    configs = [cohorts.config_for(as_model(model), task, a_fit) for model, _ in pairs]
    seeds = [cohorts.labels_for(seed)[number * subjects :][:subjects] for number in range(len(pairs))]
    values = [cohorts.drawn(*each) for each in zip(configs, (pair[1] for pair in pairs), seeds, strict=True)]
    own_options = share_out(options, values)

    evidence = np.empty((len(pairs), subjects, len(pairs)))
    with Crew(options.get("threads"), progress) as crew:
        crew.begin("fitting", evidence.size)
        for maker, config in enumerate(configs):
            choices = _choices_of(config, values[maker], a_fit, sweep, seeds[maker], options.get("threads"))
            for rival, own in enumerate(own_options):
                own = own | {"free": list(values[rival]), "method": method, "seed": seed, "progress": False}
                evidence[maker, :, rival] = evidence_in(fit(configs[rival].model, choices, **own), criterion)
                crew.advance(subjects)

    is_best = evidence == evidence.max(axis=2, keepdims=True)
    wins = (is_best / is_best.sum(axis=2, keepdims=True)).sum(axis=1)
    wins_in_all = np.where(wins.any(axis=0), wins.sum(axis=0), np.nan)
    return xr.Dataset(
        {
            "confusion": (("simulated", "fitted"), wins / subjects),
            "inversion": (("simulated", "fitted"), wins / wins_in_all),
            "log_evidence": (("simulated", "subject", "fitted"), evidence),
        },
        {"simulated": list(models), "fitted": list(models), "subject": np.arange(subjects)},
        {"method": method, "criterion": criterion, "seed": seed, "num_trials": configs[0].num_trials},
    )


def share_out(options: Mapping[str, Any], free: list[Any]) -> list[dict[str, Any]]:
    """For each model, the options with only the bounds and priors of its free parameters."""
    named = {option: options[option] for option in ("bounds", "priors") if options.get(option)}
    everyones = list(dict.fromkeys(chain(*free)))
    for name in chain(*named.values()):
        if name not in everyones:
            raise unknown("free parameter", name, everyones)

    def only(names: Any) -> dict[str, Any]:
        return {
            option: {name: given[name] for name in given if name in names} for option, given in named.items()
        }

    return [{**options, **only(names)} for names in free]


def _choices_of(
    config: Config,
    values: Mapping[str, Array],
    source: Any,
    sweep: Mapping[str, Any] | None,
    seeds: range,
    threads: int | None,
) -> Choices:
    """In the world's own order of states and actions, which is how the simulated model saw them."""
    for phase in config.phases:
        if both := values.keys() & phase.values.keys():
            raise ValueError(
                f"task: its phase {phase.name!r} sets {both.pop()}, so there is no one value to recover; "
                "take it out of the phase"
            )
    result = cohorts.simulated(config, values, sweep, seeds, TRACE, threads)
    cohorts.check_outcomes(cohorts.facts_of(source), result["step_reward"].sum("step").values)
    table = trials(result)
    table = table.loc[:, "seed":].rename(columns={"seed": "subject"})
    return read_choices(table, actions=config.task.action_labels, states=config.task.state_labels)


def _correlations(some: Array, others: Array) -> Array:
    """Between each column of one and each of the other. It is NaN for a column that does not vary."""
    varies = np.outer(np.ptp(some, axis=0) > 0, np.ptp(others, axis=0) > 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(varies, np.corrcoef(some.T, others.T)[: some.shape[1], some.shape[1] :], np.nan)
