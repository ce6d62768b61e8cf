"""`Estimates`: what any method finds for each subject, on the scale x."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array

DRAWS = 200  # for each subject, in a result
NARROWED = 0.9  # a posterior must be this much narrower than the prior, for the choices to have had a say


class Estimates(NamedTuple):
    x: Array  # [subject, parameter]; infinite on a bound
    interval: Array  # [subject, parameter, end]
    informed: Array  # [subject, parameter]: whether the choices narrow it down
    converged: Array  # whether the sampling did
    # None where the method has none:
    agreed: Any = None  # whether the starts of the search did
    log_evidence: Any = None
    log_joint: Any = None
    draws: Any = None  # [subject, parameter, draw]


def joined(parts: Sequence[Estimates], order: Array | slice = slice(None)) -> Estimates:
    fields: list[Any] = [
        each[0] if each[0] is None else np.concatenate(each)[order] for each in zip(*parts, strict=True)
    ]
    return Estimates(*fields)


def central(draws: Array, confidence: float) -> Array:
    """The interval [..., end] that leaves out equal tails."""
    if not draws.size:
        return draws[..., :2]
    return np.moveaxis(np.quantile(draws, [(1 - confidence) / 2, (1 + confidence) / 2], axis=-1), 0, -1)


def half_width(draws: Array) -> Array:
    """Of the central 68%: an SD that heavy tails do not sway."""
    return np.diff(central(draws, 0.68))[..., 0] / 2


def is_narrowed(draws: Array, prior_sd: Array) -> Array:
    return half_width(draws) < NARROWED * prior_sd
