"""Profile-likelihood intervals: how far each parameter can go, with the others refitted, above a cutoff.

They need no Hessian, and hold on a bound or along a ridge, where a standard error means nothing.
"""

import numpy as np

from fastq.arrays import Array
from fastq.fitting.climbing import climb
from fastq.fitting.search import Peaks
from fastq.fitting.space import NEAREST_X, Objective

PUSHES = np.append(0, np.geomspace(1e-3, 2 * NEAREST_X, 31))  # of x
SLACK = 2e-3  # of the log-likelihood above the cutoff; 0.05% of the interval's width at 95%
MOST_ROUNDS = 60


def profile(objective: Objective, problems: Array, peaks: Peaks, drop: float, reach: Array) -> Array:
    """The ends [problem, parameter, end] at which the height has fallen by `drop`; infinite if it never does.

    Each round pushes a parameter outward as far as the cutoff allows, and then refits the others.
    """
    shape = len(problems), peaks.x.shape[-1], 2
    owner, place, end = np.indices(shape).reshape(3, -1)
    cutoff, outward, limit = peaks.height[owner, 0] - drop, 2 * end - 1, reach[end, place]
    is_pushed = np.arange(shape[1]) == place[:, None]
    axis = is_pushed * outward[:, None]

    def extent(some: Array, x: Array, heights: Array) -> Array:
        """How far out each candidate lies, or -inf if it is below the cutoff."""
        return np.where(heights >= cutoff[some, None], (x * axis[some, :, None]).sum(axis=1), -np.inf)

    active = np.arange(len(owner))
    x = peaks.x[owner, extent(active, peaks.x[owner].mT, peaks.height[owner]).argmax(axis=1)]
    course = axis.astype(float)  # how all parameters moved in the last round, for a unit of the pushed one
    for _ in range(MOST_ROUNDS):
        here, own = x[active], problems[owner[active]]
        moves = np.concatenate([each[active, :, None] * PUSHES for each in (course, axis)], axis=-1)
        tried = (here[..., None] + moves).clip(*reach[..., None])
        pushed = tried[np.arange(len(active)), :, extent(active, tried, objective(own, tried)).argmax(axis=1)]
        x[active], height = climb(objective, own, pushed, reach, ~is_pushed[active], SLACK / 2)
        gain = ((x[active] - here) * axis[active]).sum(axis=1)
        course[active] = (x[active] - here) / np.where(gain > 0, gain, 1)[:, None]
        goes_on = (gain > 0) & (height > cutoff[active] + SLACK) & (x[is_pushed] != limit)[active]
        if not len(active := active[goes_on]):
            break
    return np.where(x[is_pushed] == limit, outward * np.inf, x[is_pushed]).reshape(shape)
