"""An outcome against a parameter that differs from agent to agent."""

from numbers import Integral

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.checks import unknown
from fastq.plot.finding import Result, find_by_seed, find_estimates

MOST_BINS = 100


def drawn_parameters(result: Result) -> list[str]:
    along = (name for name, each in result.coords.variables.items() if each.dims == ("seed",))
    return [str(name) for name in along if name != "seed" and result[name].dtype.kind in "iuf"]


def in_bins(result: Result, variable: str | None, against: str, bins: int) -> tuple[xr.Dataset, str]:
    """The estimates for each bin of agents, at their mean of the parameter, and the label of that axis."""
    if isinstance(bins, bool) or not isinstance(bins, Integral) or not 2 <= bins <= MOST_BINS:
        raise ValueError(f"bins: must be a whole number from 2 to {MOST_BINS}, not {bins!r}")
    if against not in (known := drawn_parameters(result)):
        hint = unknown("parameter", against, known) if known else f"{against!r} is not one"
        raise ValueError(f"against: needs a number that each agent has its own value of; {hint}")
    data, values = find_by_seed(result, variable), result[against].values
    if not np.isfinite(values).all():
        raise ValueError(f"against: {against} must be finite for every agent")
    numbers, says = _bin_numbers(values, bins)
    members = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    parts = [find_estimates(data.isel(seed=seeds), None) for seeds in members]
    estimates = xr.concat(parts, against, coords="minimal", compat="override")
    return estimates.assign_coords({against: [values[seeds].mean() for seeds in members]}), against + says


def _bin_numbers(values: Array, bins: int) -> tuple[Array, str]:
    """Agents with the same value share a bin, even if that makes the counts differ."""
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) <= bins:
        return which, ""
    numbers = ((counts.cumsum() - counts / 2) * bins // len(values)).astype(int)[which]
    sizes = np.unique(numbers, return_counts=True)[1]
    kind = "bins of equal counts" if np.ptp(sizes) <= 1 else "bins"
    return numbers, f", in {len(sizes)} {kind}"
