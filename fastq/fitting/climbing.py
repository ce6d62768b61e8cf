"""Climbing to the nearest peak of many functions at once, by damped Newton steps.

A kernel tries dozens of points in the time that Python takes to ask for one. So derivatives come from
differences, and each step tries every damping and length together, where SciPy would try them in turn.
"""

from functools import cache
from itertools import combinations

import numpy as np

from fastq.arrays import Array
from fastq.fitting.space import NEAREST_X, Objective

# Differences are taken over a nudge of x. On a sharp ridge, it shrinks to a share of the ridge's width.
NUDGE, LEAST_NUDGE, SHARE_OF_WIDTH = 1e-3, 1e-8, 0.005
TOLERANCE = 1e-8  # a smaller gain ends a climb
MOST_STEPS = 200
# Levenberg and Marquardt's dampings of a Newton step, each with a multiple of the step's length.
DAMPINGS, LENGTHS = np.array(
    [(10.0**power, 1) for power in (-6, -4, -3, -2, -1, 0, 1, 2, 3, 4)]
    + [(1e-6, 0.25), (1e-6, 0.5), (1e-6, 2), (1e-6, 4), (1e-2, 2), (1e-2, 4)]
).T
# Near a bound the slope in x vanishes, so each step also tries each parameter at these distances from 0.
JUMPS = np.array([3, 6, 9, NEAREST_X])


def climb(
    objective: Objective,
    problems: Array,
    x: Array,
    reach: Array,
    movable: Array | None = None,
    tolerance: float = TOLERANCE,
) -> tuple[Array, Array]:
    """The x and height reached from each x [problem, parameter], by changing only its `movable` entries."""
    x, height, nudge = x.copy(), np.empty(len(x)), np.full(x.shape, NUDGE)
    movable = np.ones(x.shape, bool) if movable is None else movable
    active = np.arange(len(x))
    for _ in range(MOST_STEPS):
        here, free = x[active], movable[active, :, None]
        before, slope, curvature = derivatives(objective, problems[active], here, nudge[active])
        widths = (abs(np.linalg.diagonal(curvature)) + 1e-30) ** -0.5
        nudge[active] = np.clip(SHARE_OF_WIDTH * widths, LEAST_NUDGE, NUDGE)

        steps = _newton(here, slope * free[..., 0], curvature * free * free.mT)
        tried = np.concatenate([steps, _jumps(here)], axis=-1).clip(*reach[..., None])
        tried = np.where(free, tried, here[..., None])
        heights = objective(problems[active], tried)
        best, after = heights.argmax(axis=-1), heights.max(axis=-1)
        higher = after > before
        x[active[higher]] = tried[higher, :, best[higher]]
        height[active] = np.maximum(before, after)
        active = active[after > before + tolerance]
        if not len(active):
            break
    return x, height


def derivatives(objective: Objective, problems: Array, x: Array, nudge: Array) -> tuple[Array, Array, Array]:
    """The height, and by central differences the gradient and minus the Hessian, or 0 if not finite."""
    count = x.shape[1]
    moves, rows, columns = _stencil(count)
    heights = objective(problems, x[..., None] + nudge[..., None] * moves)
    height = heights[:, 0]
    ahead, behind = np.split(heights[:, 1:], 2, axis=1)
    with np.errstate(invalid="ignore"):
        slope = (ahead - behind)[:, :count] / (2 * nudge)
        bends = 2 * height[:, None] - ahead - behind
        mixed = (bends[:, count:] - bends[:, rows] - bends[:, columns]) / 2
    curvature = np.empty((len(x), count, count))
    curvature[:, range(count), range(count)] = bends[:, :count]
    curvature[:, rows, columns] = curvature[:, columns, rows] = mixed
    curvature /= nudge[:, :, None] * nudge[:, None, :]
    return height, np.where(np.isfinite(slope), slope, 0), np.where(np.isfinite(curvature), curvature, 0)


@cache
def _stencil(count: int) -> tuple[Array, Array, Array]:
    """No move, then a move along each axis and each pair of axes, and then their opposites; and the pairs."""
    rows, columns = np.array(list(combinations(range(count), 2)), int).reshape(-1, 2).T
    axes = np.eye(count)
    ahead = np.hstack([axes, axes[:, rows] + axes[:, columns]])
    return np.hstack([np.zeros((count, 1)), ahead, -ahead]), rows, columns


def _newton(x: Array, slope: Array, curvature: Array) -> Array:
    """With each curvature's size in its place, a step goes uphill even where the Hessian is not definite."""
    sizes, axes = np.linalg.eigh(curvature)
    along = axes.mT @ slope[..., None] * LENGTHS / (abs(sizes)[..., None] + DAMPINGS)
    return x[..., None] + axes @ along


def _jumps(x: Array) -> Array:
    count = x.shape[1]
    jumped = np.copysign(np.tile(JUMPS, count), x[..., None])
    return np.where(np.eye(count, dtype=bool).repeat(len(JUMPS), axis=1), jumped, x[..., None])
