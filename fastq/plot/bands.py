"""The numbers of a curve: its mean by trial or by block, and the bands around it."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from fastq import stats
from fastq.arrays import Array
from fastq.checks import unknown
from fastq.plot.finding import Result
from fastq.plot.phases import origin_of
from fastq.request.variables import variables_of
from fastq.stats import meaning, ranks, reading
from fastq.storage.lazy import lazy
from fastq.storage.tiling import cover

KINDS = ("spread", "sd", "ci", "sem")  # from the widest, as a rule
SPREAD = (0.1, 0.9)


class Band(NamedTuple):
    says: str
    low: Array
    high: Array


Curve = tuple[Array, list[Band]]


def block_edges(trials: Array, block: int) -> Array:
    """The position at which each block begins, and then the end of the last."""
    if block > 1 and not (np.diff(trials) > 0).all():
        raise ValueError("block: needs the trials in order, and each only once")
    numbers = (trials - trials[0]) // block if block > 1 else np.arange(len(trials))
    return np.append(np.unique(numbers, return_index=True)[1], len(trials))


def block_means(values: Array, edges: Array) -> Array:
    """Along the last axis, without NaN."""
    sums = np.add.reduceat(np.where(present := ~np.isnan(values), values, 0), edges[:-1], -1, dtype=float)
    counts = np.add.reduceat(present, edges[:-1], -1, dtype=np.int32)
    return sums / np.where(counts > 0, counts, np.nan)


def by_block(line: xr.DataArray, edges: Array) -> xr.DataArray:
    """Each agent's mean in each block, worked out as it is read."""
    shape = line.sizes["seed"], len(edges) - 1
    empty = xr.Variable(("seed", "trial"), np.broadcast_to(0.0, shape))
    return xr.DataArray(lazy(empty, partial(_read_blocks, line.variable, edges)), attrs=line.attrs)


def _read_blocks(line: xr.Variable, edges: Array, region: Sequence[slice]) -> Array:
    seeds, blocks = region
    first, last, _ = blocks.indices(len(edges) - 1)
    edges = edges[first : last + 1]
    part = line.isel(seed=seeds, trial=slice(edges[0], edges[-1]))
    means = np.empty((part.sizes["seed"], len(edges) - 1))
    for (run,) in cover([len(means)], reading.READ_VALUES // 4 // part.sizes["trial"]):
        values = part.isel(seed=run).compute().transpose("seed", "trial").values
        means[run] = block_means(values, edges - edges[0])
    return means


def over_seeds(line: xr.DataArray, kinds: Sequence[str], confidence: float) -> Curve:
    """From [seed, trial]. An agent counts wherever it is not NaN."""
    bands = [Band("middle 80% of seeds", *_quantiles(line, SPREAD))] if "spread" in kinds else []
    if not set(kinds) - {"spread"}:
        return reading.mean(line).values, bands
    summary = stats.summarize(line, confidence).sel(statistic=["mean", "sd", "n", "low", "high"])
    mean, sd, count, *interval = summary.values.T
    return mean, bands + _bands(kinds, mean, sd, count, interval, confidence)


def kinds_of(band: str | Sequence[str] | None) -> list[str] | None:
    """None leaves the choice to the data."""
    if band == "auto":
        return None
    if not band:
        return []
    kinds = list(band) if isinstance(band, list | tuple) else [str(band)]
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("band", kind, KINDS)
    return kinds


def of_estimates(line: xr.Dataset, block: int, kinds: list[str] | None) -> Curve:
    if block > 1 or kinds not in (None, [], ["ci"]):
        raise ValueError("a summary has only its own interval, by trial; draw the variable itself instead")
    has_band = kinds != [] and "low" in line and "high" in line
    return line.value.values, [Band("its CI", line.low.values, line.high.values)] if has_band else []


def without_seeds(
    result: Result,
    data: xr.DataArray,
    places: list[dict[Hashable, int]],
    edges: Array,
    kinds: list[str] | None,
    confidence: float,
) -> list[Curve]:
    """One agent, or a mean. A band that was asked for and cannot be had is an error."""
    name = str(data.name).removesuffix("_mean")
    means = [block_means(data.isel(place).values.ravel(), edges) for place in places]
    counted = meaning.is_count(data) and kinds is None and _seeds_behind(result, name) > 1
    chosen = kinds or ["ci" if counted else "sd"]
    lack, seeds = "", _seeds_behind(result, name) if {"ci", "sem"} & set(chosen) else 2
    if "seed" in data.dims or not str(data.name).endswith("_mean"):
        lack = "a band needs two seeds or more"
    elif not (isinstance(result, xr.Dataset) and f"{name}_sd" in result):
        lack = f"a band needs {name}_sd too; give the whole result, and the name {name!r}"
    elif len(edges) <= data.sizes["trial"]:
        lack = f"the SD of a block does not follow from those of its trials; put {name} in record="
    elif "spread" in (kinds or ()):
        lack = f"{name} was only reduced, so its quantiles are unknown; use 'sd', or put it in record="
    elif not seeds:
        lack = f"nothing says how many seeds have {name} in each trial; use 'sd', or put it in record="
    if lack and kinds:
        raise ValueError(f"band: {lack}")
    if lack or kinds == []:
        return [(mean, []) for mean in means]
    sds = (result[f"{name}_sd"].isel(place).values for place in places)
    return [
        (mean, _from_moments(mean, sd, seeds, chosen, confidence))
        for mean, sd in zip(means, sds, strict=True)
    ]


def _seeds_behind(result: Result, name: str) -> int:
    """Of a reduced variable; or 0 if it may be NaN, and so be over fewer seeds than were run."""
    if (origin := origin_of(result)) is None:
        return 0
    request = origin.request
    models = (
        request.grid.axes["model"].values.flat if "model" in request.grid.axes else [request.config.model]
    )
    known = variables_of({type(model) for model in models}).get(name)
    return len(request.seeds) if known and "NaN" not in known.description else 0


def _from_moments(mean: Array, sd: Array, seeds: int, kinds: Sequence[str], confidence: float) -> list[Band]:
    """With no more than these, the interval is Student's."""
    reach = special.stdtrit(seeds - 1, (1 + confidence) / 2) * sd / np.sqrt(seeds)
    return _bands(kinds, mean, sd, seeds, [mean - reach, mean + reach], confidence)


def _bands(
    kinds: Sequence[str], mean: Array, sd: Array, count: Array | int, interval: list[Array], confidence: float
) -> list[Band]:
    error = sd / np.sqrt(np.maximum(count, 1))
    known = {
        "sd": Band("± 1 SD over seeds", mean - sd, mean + sd),
        "ci": Band(f"{100 * confidence:g}% CI", *interval),
        "sem": Band("± 1 SEM", mean - error, mean + error),
    }
    return [band for kind, band in known.items() if kind in kinds]


def _quantiles(line: xr.DataArray, shares: Sequence[float]) -> Array:
    """As [share, trial], interpolated as NumPy does, and with only some trials in memory at a time."""
    found = []
    for rows in reading.in_rows([line.variable], {"trial": line.sizes["trial"]}):
        counts = np.sum([(~np.isnan(x)).sum(axis=-1) for (x,) in rows.floats()], axis=0)
        places = np.outer((counts - 1).clip(min=0), shares)
        wanted = np.hstack([np.floor(places), np.ceil(places)]).astype(int)
        if rows.seeds > reading.LONGEST_ROW:
            values = ranks.select(rows, wanted)
        else:
            values = np.take_along_axis(np.sort(np.hstack([x for (x,) in rows.floats()])), wanted, axis=-1)
        below, above = np.hsplit(values, 2)
        with np.errstate(invalid="ignore"):
            found.append(np.where(counts[:, None] > 0, below + (above - below) * (places % 1), np.nan))
    return np.vstack(found).T
