"""Which parameters decide an outcome: Sobol's shares of its variance, without the noise of seeds.

Each share is a ratio of sums of squares of the mean over seeds, and noise adds to any square. So the seeds
are dealt into groups, and each square is replaced by the products of two different groups' means, whose
noise is independent. A jackknife over the groups then gives the error, and Fieller's method the interval.
"""

from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from fastq.arrays import Array
from fastq.checks import check_confidence
from fastq.request.variables import DIMS
from fastq.stats import meaning, reading, sobol

MOST_GROUPS, LEAST_SEEDS = 32, 4
INDICES = {"first_order": "alone", "total": "alone and with the others"}
Product = tuple[Array, Array]  # [group, place] twice: a sum of squares is the mean of their product


class Spread(NamedTuple):
    """Estimates of the variance and then of each index's numerator, and their errors."""

    values: Array
    covariance: Array
    freedom: float


def sensitivity(
    values: xr.DataArray, over: str | Iterable[str] | None = None, confidence: float = 0.95
) -> xr.Dataset:
    """The share of the variance of the mean over seeds that each swept parameter explains.

    `first_order` is the share that it explains alone, and `total` adds its interactions. `values` come from
    a grid, whose cells count equally, or from a `sobol_design`. Without a `seed` dimension they are taken as
    exact. Dimensions that are not the sweep's are kept, as are any that `over` leaves out.

    Where seed noise could be all of the `variance`, nothing is credited: each share is 0, from 0 to 1.
    """
    check_confidence(confidence)
    means = _group_means(values)
    dims = _swept_dims(values, over)
    design = sobol.find_design(means, dims)
    if design and over is None:
        dims = [design.dim]
    elif design and dims != [design.dim]:
        raise ValueError(f"over: the Sobol design along {design.dim!r} must be analysed by itself")
    names = design.names if design else _names_in_a_grid(means, dims)

    kept = [dim for dim in means.dims if dim not in ("seed", *dims)]
    tables = means.transpose(*kept, "seed", *dims).values
    found = np.empty((*tables.shape[: len(kept)], 1 + 2 * len(names), 3))
    for place in np.ndindex(found.shape[:-2]):
        table = tables[place] - tables[place].flat[0]  # so that a constant has no variance at all
        products = list(_in_a_design(*design.split(table)) if design else _in_a_grid(table))
        found[place] = _shares(_spread(products, is_sampled=design is not None), confidence)

    shares = found[..., 1:, :].reshape(*found.shape[:-2], len(names), 2, 3)
    variables = {}
    for end, suffix in enumerate(("", "_low", "_high")):
        for number, (index, words) in enumerate(INDICES.items()):
            attrs = {"long_name": f"Share of the variance explained {words}", "units": "1"}
            variables[index + suffix] = xr.Variable((*kept, "parameter"), shares[..., number, end], attrs)
        variables[f"variance{suffix}"] = xr.Variable(kept, found[..., 0, end])
    coords = {name: each.variable for name, each in means.coords.items() if {*each.dims} <= {*kept}}
    return xr.Dataset(dict(sorted(variables.items())), coords | {"parameter": np.array(names, object)})


def _group_means(values: xr.DataArray) -> xr.DataArray:
    """With a group of seeds at each place along `seed`."""
    if isinstance(values, xr.DataArray) and "seed" not in values.dims:
        if meaning.is_reduced(values) or "seed" in values.coords:
            raise ValueError(
                f"{values.name} has no values by seed, so its noise cannot be told; record it for several"
            )
        groups = values.astype(float).expand_dims("seed")
    else:
        meaning.check_seeds(values)
        if (seeds := values.sizes["seed"]) < LEAST_SEEDS:
            raise ValueError(
                f"telling noise from effect takes at least {LEAST_SEEDS} seeds, and there are {seeds}"
            )
        if meaning.is_censored(values):
            raise ValueError(f"{values.name} is censored for some seeds; cap it with .fillna(num_trials)")
        ends = np.linspace(0, seeds, min(seeds, MOST_GROUPS) + 1).astype(int)
        unlabelled = reading.without_seed_labels(values)
        parts = [reading.mean(unlabelled.isel(seed=slice(*each))) for each in pairwise(ends)]
        groups = xr.concat(parts, "seed", coords="minimal", compat="override", join="override")
    if not np.isfinite(groups.values).all():
        raise ValueError(f"{values.name or 'the outcome'} is NaN or infinite for too many seeds of some cell")
    return groups


def _swept_dims(values: xr.DataArray, over: str | Iterable[str] | None) -> list[Hashable]:
    """In a result, those of the sweep come before `seed`."""
    others = [dim for dim in values.dims if dim != "seed"]
    if over is None:
        first = values.dims[: values.dims.index("seed")] if "seed" in values.dims else ()
        dims = [dim for dim in first or others if dim not in (*DIMS, "claim")]
    else:
        dims = [over] if isinstance(over, str) else list(dict.fromkeys(over))
    if not dims or not {*dims} <= {*others}:
        raise ValueError(f"over: must name dimensions of a sweep, and the values have {others}")
    return dims


def _names_in_a_grid(values: xr.DataArray, dims: list[Hashable]) -> list[str]:
    """Fields that are zipped count as one."""
    zipped = {dim: sobol.fields_along(values, dim) for dim in dims}
    if len(dims) == 1 and len(fields := zipped[dims[0]]) > 1:
        raise ValueError(
            f"the design of {', '.join(fields)} is neither a grid nor a whole Sobol design; "
            "make one with fastq.stats.sobol_design"
        )
    return [
        " + ".join(fields if fields and dim not in values.coords else [str(dim), *fields])
        for dim, fields in zipped.items()
    ]


def _in_a_grid(table: Array) -> Iterator[Product]:
    """The variance, and each axis's first-order and total part of it. `table` is [group, *grid]."""
    axes = range(1, table.ndim)
    centred = table - table.mean(tuple(axes), keepdims=True)
    parts = [centred]
    for axis in axes:
        parts += [centred.mean(tuple(other for other in axes if other != axis))]
        parts += [centred - centred.mean(axis, keepdims=True)]
    return ((each.reshape(len(table), -1),) * 2 for each in parts)


def _in_a_design(a: Array, b: Array, mixed: Array) -> Iterator[Product]:
    """The same by Saltelli's and Jansen's estimators, as in SciPy, whose own allows for no noise."""
    mean = (a + b).mean(axis=-1, keepdims=True) / 2
    yield (a - b) / 2, a - b  # half a squared difference has the variance for its mean
    for each in mixed:
        yield b - mean, each - a
        yield (each - a) / 2, each - a


def _spread(products: list[Product], *, is_sampled: bool) -> Spread:
    groups, places = products[0][0].shape
    covariance, freedom = np.zeros((len(products),) * 2), np.inf
    if groups == 1:
        terms = [left[0] * right[0] for left, right in products]
    else:
        pairs = groups * (groups - 1)
        terms = [(left.sum(0) * right.sum(0) - (left * right).sum(0)) / pairs for left, right in products]
        grams = np.array([left @ right.T / left.shape[1] for left, right in products]) * (1 - np.eye(groups))
        left_out = (grams.sum(axis=1) + grams.sum(axis=2)) / ((groups - 1) * (groups - 2))
        covariance += np.cov(left_out, ddof=0) * (groups - 1)
        freedom = groups - 1
    if is_sampled:
        covariance += np.cov(terms) / places
        freedom = min(freedom, places - 1)
    return Spread(np.array([each.mean() for each in terms]), covariance, freedom)


def _shares(spread: Spread, confidence: float) -> Array:
    """[the variance and then each share, (estimate, low, high)]"""
    (variance, *_), parts, covariance = spread.values, spread.values[1:], spread.covariance
    t = special.stdtrit(min(spread.freedom, 1e9), (1 + confidence) / 2)
    reach = t * np.sqrt(covariance[0, 0])
    shares = np.tile([0.0, 0.0, 1.0], (len(parts), 1))
    if variance > reach:
        # The shares s for which part − s · variance is within t errors of 0 lie between a quadratic's roots.
        square, middle = variance**2 - reach**2, parts * variance - t**2 * covariance[0, 1:]
        half = np.sqrt((middle**2 - square * (parts**2 - t**2 * covariance.diagonal()[1:])).clip(min=0))
        half *= covariance.any()  # or rounding would give exact shares an interval
        shares = np.column_stack([parts / variance, (middle - half) / square, (middle + half) / square])
    return np.vstack([np.clip([variance, variance - reach, variance + reach], 0, None), shares.clip(0, 1)])
