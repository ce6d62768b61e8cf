"""`fit`: each subject's parameters, from their choices."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.checks import check_confidence, spelling, unknown
from fastq.fitting import variables
from fastq.fitting.alone import maximum_likelihood, posterior_mode
from fastq.fitting.arguments import check_seed
from fastq.fitting.choices import Choices
from fastq.fitting.estimates import DRAWS, Estimates, joined
from fastq.fitting.hierarchy import GROUP_DRAWS, Group, Hierarchy
from fastq.fitting.problem import Problem
from fastq.fitting.reading import read_choices
from fastq.fitting.reading.sheet import meaning
from fastq.fitting.results import describe, labelled
from fastq.fitting.running import Crew, in_parts
from fastq.fitting.space import space_of
from fastq.models.naming import as_model

METHODS = ("mle", "map", "hierarchical")
PARAMETERS_A_PART = 64  # of all the subjects that a thread takes at once
LEAST_GROUP = 3  # subjects; a smaller group is more likely a slip than a population


def fit(
    model: Any,
    data: Any,
    *,
    free: str | Iterable[str] | None = None,
    method: str = "hierarchical",
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    priors: Mapping[str, Any] | None = None,
    by: str | bool | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Estimate each subject's parameters, with intervals. docs/fitting-methods.md gives the methods.

    Parameters
    ----------
    model
        A Model, whose own values serve for whatever is not free.
    data
        A path or a DataFrame.
    free
        The parameters to fit. By default all, except switches and those that follow another.
    method
        "mle" for the maximum of the likelihood, "map" for the mode of the posterior, or "hierarchical" for
        the posterior's median under a prior that is learnt from the subject's group.
    bounds
        (low, high) for any free parameters, within their declared limits. None keeps a limit.
    priors
        SciPy distributions for any free parameters; in a hierarchical fit, for the group's centre. The
        default is normal, with SD 2.5, on the logit between two bounds, on the log from one, or else on the
        parameter itself. A mode is taken on the scale on which its prior is stated.
    by
        The column whose groups each have a prior of their own, in a hierarchical fit. By default "group", if
        the data have it. False gives all subjects one prior.
    confidence
        Of the intervals.
    seed
        For the search and the sampling. The result does not depend on `threads`.
    threads
        By default, one for each core that this job may use.
    progress
        Whether to show a bar. By default, only for long work in a terminal or notebook.
    """
    model, method = as_model(model), spelling(method)
    _check(method, priors, by, confidence, seed)
    space = space_of(model, free, bounds or {}, priors or {})
    space = space.compressed() if method == "mle" else space
    choices = read_choices(data)
    column, members = _groups(choices, by) if method == "hierarchical" else ("", {})
    with Crew(threads, progress) as crew:
        problem = Problem(model, choices, space, crew)
        if members:
            groups = _fit_groups(problem, members, confidence, seed, crew)
            found = joined([each.subjects for each in groups], np.concatenate([*members.values()]).argsort())
        else:
            groups, found = [], _fit_alone(problem, method, confidence, seed, crew)

    others = variables.of_subjects(problem, found) | variables.of_space(problem)
    coords: dict[str, Any] = {"parameter": np.array(space.names, str)}
    if groups:
        others |= variables.of_groups(problem, groups, confidence)
        coords["population"] = list(members)
    taken = {*others, *(dim for dims, _ in others.values() for dim in dims)}
    taken |= {f"{name}_{end}" for name in space.names for end in ("low", "high")}
    if clashes := taken.intersection(space.names):
        raise ValueError(f"a fit has a {clashes.pop()!r} of its own; give the parameter another name")
    attrs = {
        "method": method,
        "by": column,
        "subjects": len(choices.counts),
        "confidence": confidence,
        "seed": seed,
    }
    attrs |= {"priors": "" if method == "mle" else "; ".join(map(str, space.scales))}
    attrs |= choices.facts | describe(model, problem.replayer.traced)
    return labelled(variables.of_parameters(problem, found) | others, coords, choices, attrs)


def _check(method: str, priors: Any, by: Any, confidence: float, seed: int) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if priors and method == "mle":
        raise ValueError("priors: would do nothing under method='mle'; use 'map' or 'hierarchical'")
    if by and method != "hierarchical":
        raise ValueError(f"by: would do nothing under method={method!r}, which fits each subject alone")
    check_confidence(confidence)
    check_seed(seed)


def _groups(choices: Choices, by: str | bool | None) -> tuple[str, dict[Any, Array]]:
    """The column's name, and each group's subjects."""
    columns = [str(name) for name in choices.subjects.coords if name != "subject"]
    if by is False or (by is None and "group" not in columns):
        return "", {"all": np.arange(len(choices.counts))}
    by_meaning = {meaning(each): each for each in columns}
    name = str(by) if by in columns else by_meaning.get(meaning(by or "group"))
    if name is None:
        found = ", ".join(columns) or "none"
        raise ValueError(
            f"by: must be a column that is constant within each subject, not {by!r}; the data have {found}. "
            "To fit phases apart, give each subject another name in each phase, and the phase as its group"
        )
    codes, labels = pd.factorize(choices.subjects[name].values, sort=True)
    if (codes < 0).any():
        raise ValueError(f"by: subject {choices.subjects['subject'].values[codes.argmin()]} has no {name}")
    if len(labels) > 1 and (sizes := np.bincount(codes)).min() < LEAST_GROUP:
        subjects = ", ".join(map(str, choices.subjects["subject"].values[codes == sizes.argmin()]))
        raise ValueError(
            f"by: the {name} {labels.tolist()[sizes.argmin()]!r} has only the subjects {subjects}, and a "
            f"prior of its own needs {LEAST_GROUP}; mend the label, leave them out, or pool all subjects"
        )
    return name, {label: np.flatnonzero(codes == code) for code, label in enumerate(labels.tolist())}


def _fit_alone(problem: Problem, method: str, confidence: float, seed: int, crew: Crew) -> Estimates:
    if not len(problem.space):
        return _nothing_free(problem, problem.subjects, method)
    estimate = maximum_likelihood if method == "mle" else posterior_mode

    def fit_part(subjects: Array) -> Estimates:
        found = estimate(problem, subjects, confidence, seed)
        crew.advance(len(subjects))
        return found

    crew.begin("fitting", len(problem.subjects))
    parts = in_parts(problem.subjects, max(PARAMETERS_A_PART // len(problem.space), 4))
    return joined(crew.map(fit_part, parts))


def _fit_groups(
    problem: Problem, members: Mapping[Any, Array], confidence: float, seed: int, crew: Crew
) -> list[Group]:
    if not len(problem.space):
        nothing = np.empty((2, 0, GROUP_DRAWS))
        return [Group(_nothing_free(problem, each, "hierarchical"), *nothing) for each in members.values()]
    return [
        Hierarchy(problem, subjects, seed, crew).fit(confidence, f"{label}, ")
        for label, subjects in members.items()
    ]


def _nothing_free(problem: Problem, subjects: Array, method: str) -> Estimates:
    """A model with nothing to fit can still be compared with others."""
    x = np.empty((len(subjects), 0, DRAWS))
    height = problem.log_likelihood(subjects, x)[:, 0]
    found = Estimates(x[..., 0], x[..., :2], x[..., 0] > 0, np.ones(len(subjects), bool))
    found = found if method == "mle" else found._replace(log_evidence=height, draws=x)
    return found._replace(log_joint=height) if method == "map" else found
