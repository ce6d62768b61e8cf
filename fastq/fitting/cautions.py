"""Which estimates are on a bound or not to be trusted, and why."""

from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.fitting.estimates import Estimates
from fastq.fitting.problem import Problem


class Cautions(NamedTuple):
    at_bound: Array  # [subject, parameter]
    trusted: Array
    warnings: list[str]


def cautions_for(problem: Problem, found: Estimates, score: Array) -> Cautions:
    """`score` is each subject's log-likelihood, less a fair price for the parameters."""
    space, choices = problem.space, problem.replayer.choices
    sides: Any = np.stack([found.x <= space.edges[0], found.x >= space.edges[1]], axis=-1)
    options = choices.available.sum(axis=1)[choices.steps["state"]]
    guesses = score <= -np.add.reduceat(np.log(options), choices.starts[:-1])
    near_fault = _is_near_a_fault(problem, found)
    # As when α falls and β grows together: the fit gains all the way to a bound, and yet not on it.
    tends = sides & np.isfinite(found.x)[..., None]
    agreed = np.ones_like(guesses) if found.agreed is None else found.agreed
    is_sound = found.converged & agreed & ~(guesses | near_fault | tends.any(axis=(1, 2)))
    trusted = found.informed & ~sides.any(axis=-1) & is_sound[:, None]

    reasons: list[tuple[Array, str]] = [
        (~found.converged, "the fit did not converge"),
        (~agreed, "independent searches disagree, so there may be a higher peak"),
        (guesses, "the model does no better than guessing"),
        (near_fault, "the model fails near the estimate"),
    ]
    for place, scale in enumerate(space.scales):
        for end, (side, way) in enumerate([("lower", "falls"), ("upper", "grows")]):
            words = f"tends to its {side} bound" if scale.bounded[end] else f"{way} without limit"
            reasons.append((tends[:, place, end], f"{scale.name} {words}"))
            reasons.append(((sides & ~tends)[:, place, end], f"{scale.name} is on its {side} bound"))
        reasons.append((~found.informed[:, place], f"the choices say little about {scale.name}"))
    notes: list[list[str]] = [[] for _ in problem.subjects]
    for applies, reason in reasons:
        for subject in np.flatnonzero(applies).tolist():
            notes[subject].append(reason)
    for subject, x in problem.faults.items():
        notes[subject].append(f"values at which the model fails were ruled out: {problem.fault(subject, x)}")
    held = [f"{', '.join(problem.held)}: no effect on any choice"] if problem.held else []
    return Cautions(sides.any(axis=-1), trusted, ["; ".join(own + held) for own in notes])


def _is_near_a_fault(problem: Problem, found: Estimates) -> Array:
    """Whether the model fails just beyond an interval, which the fault may then have cut short."""
    near = np.zeros(len(problem.subjects), bool)
    if not problem.faults:
        return near
    subjects, reach, count = (
        np.array(list(problem.faults)),
        problem.space.reach[..., None],
        len(problem.space),
    )
    x, ends = found.x[subjects, :, None].clip(*reach), found.interval[subjects].clip(*reach)
    beyond = (ends + np.diff(ends) * [-0.1, 0.1]).clip(*reach)
    one_at_a_time = np.where(np.eye(count, dtype=bool).repeat(2, axis=1), np.tile(beyond, count), x)
    near[subjects] = np.isnan(problem.replay(subjects, one_at_a_time)).any(axis=1)
    return near
