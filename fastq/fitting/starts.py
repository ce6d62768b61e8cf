"""Where a search begins its climbs.

Each function gives x as [..., parameter, start, candidate], and a climb begins at a start's best candidate.
The best candidates of all would share one peak, so each start keeps to a region of its own.
"""

import numpy as np

from fastq.arrays import Array
from fastq.fitting.space import NEAREST_X, Space

CANDIDATES = 64  # for each start
STRATA = np.array([-2.5, -0.8, 0.8, 2.5])  # in SDs of the prior


def fresh(space: Space, rng: np.random.Generator) -> Array:
    """Eight starts for each parameter."""
    anywhere = rng.uniform(-10, 10, (len(space), len(space), CANDIDATES))
    return np.hstack([_pinned(space, rng), _on_ridges(space, rng, 3 * len(space)), anywhere])


def near(best: Array, space: Space, rng: np.random.Generator) -> Array:
    """Two for each parameter. A higher peak often differs from the `best` so far in only some of them."""
    usual = _usual(space, rng, 2 * len(space))
    distances = np.geomspace(3, 0.02, usual[0].size).reshape(usual[0].shape)
    nudged = best[..., None, None] + rng.normal(size=usual.shape) * distances
    return np.where(rng.random((*usual.shape[:2], 1)) < 0.35, usual, nudged)


def mutated(x: Array, space: Space, rng: np.random.Generator) -> Array:
    """Each x [problem, start, parameter] with one parameter or a few changed: nudged, or drawn anew."""
    usual = _usual(space, rng, x.shape[1])
    count, shape = len(space), usual.shape
    anew = np.where(rng.random(shape) < 0.7, usual, rng.uniform(-NEAREST_X, NEAREST_X, shape))
    nudges = rng.normal(size=shape) * 10 ** rng.uniform(-2, 0.5, shape[1:])
    is_the_one = np.arange(count)[:, None, None] == rng.integers(count, size=shape[1:])
    changes = is_the_one | (rng.random(shape) < 1 / count)
    is_anew = changes & (rng.random(shape) < 0.4)
    return np.where(is_anew, anew, x.mT[..., None] + changes * nudges)


def _usual(space: Space, rng: np.random.Generator, starts: int) -> Array:
    return space.scatter(rng, starts * CANDIDATES).reshape(len(space), starts, CANDIDATES)


def _pinned(space: Space, rng: np.random.Generator) -> Array:
    """Each start pins one parameter in one stratum of its range."""
    x = _usual(space, rng, len(space) * len(STRATA))
    for start, (place, stratum) in enumerate(np.ndindex(len(space), len(STRATA))):
        x[place, start] = space.middle[place] + space.sd[place] * (STRATA[stratum] + rng.uniform(-0.8, 0.8))
    return x


def _on_ridges(space: Space, rng: np.random.Generator, starts: int) -> Array:
    """Slow learning with a high gain can look like fast learning with a low one, and have a peak of its own.

    So most parameters move by one distance in x: rates, which have two bounds, down, and others either way.
    """
    x = _usual(space, rng, starts)
    bounds = np.isfinite(space.bounds).sum(axis=0)[:, None, None]
    moves = rng.random((len(space), starts, 1)) < np.where(bounds, 0.85, 0.4)
    ways = np.where(bounds == 2, -1, rng.choice([-1, 1], x.shape, p=[0.25, 0.75]))
    ways = np.where(bounds == 0, np.sign(x), ways)
    return x + moves * ways * rng.uniform(2, 8, (starts, 1))
