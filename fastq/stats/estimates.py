"""Summaries, comparisons and survival curves."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Literal

import numpy as np
import scipy  # its `stats` is slow to import, and loads on first use
import xarray as xr

from fastq.arrays import Array
from fastq.checks import check_confidence
from fastq.config import Config
from fastq.stats import intervals, meaning, ranks, reading
from fastq.stats.intervals import Sample
from fastq.stats.reading import Rows
from fastq.visits import greedy_policy

SUMMARY = ("mean", "low", "high", "sd", "median", "iqm", "n")
COMPARISON = ("difference", "low", "high", "effect_size", "p_improvement", "p_value")
FOUND = "found"  # follows the summary of a censored time


def summarize(values: xr.DataArray, confidence: float = 0.95) -> xr.DataArray:
    """The mean with its confidence interval, and the sd, median, interquartile mean and count.

    Proportions get Clopper and Pearson's interval. Other data get Student's, widened on the
    side of a long tail. With no spread to go by, the interval is NaN. For a censored time,
    `found` is the share of seeds that have one, and the rest describes those seeds alone.
    """
    check_confidence(confidence)
    meaning.check_seeds(values)
    censored = meaning.is_censored(values)

    def measure(rows: Rows) -> Sequence[Array]:
        sample = _sample(rows)
        low, high = intervals.for_mean(sample, confidence)
        binary = _is_binary(values, sample)
        successes = np.rint(sample.mean * sample.n)[binary]
        low[binary], high[binary] = intervals.for_proportion(successes, sample.n[binary], confidence)
        summary = sample.mean, low, high, sample.sd, *ranks.middles(rows, sample.n), sample.n
        return (*summary, sample.n / rows.seeds) if censored else summary

    return _over_seeds(measure, (*SUMMARY, FOUND) if censored else SUMMARY, values)


def compare(a: xr.DataArray, b: xr.DataArray, confidence: float = 0.95) -> xr.DataArray:
    """The paired difference a - b with its interval, and how large and how sure it is.

    `effect_size` is Cohen's d for pairs, and `p_improvement` the chance that a exceeds b for
    one seed, with ties counted as half. `p_value` is two-sided.
    """
    check_confidence(confidence)
    a, b = _paired(a, b)

    def measure(rows: Rows) -> Sequence[Array]:
        sample, wins, losses, binary = _differences(rows)
        if (meaning.is_censored(a) or meaning.is_censored(b)) and (sample.n < rows.seeds).any():
            raise ValueError(
                f"{a.name} is censored for some seeds, and leaving those out would bias the difference; "
                "compare survival curves, or times capped with .fillna(num_trials)"
            )
        low, high = intervals.for_mean(sample, confidence)
        binary &= (sample.n > 0) & meaning.may_be_binary(a) & meaning.may_be_binary(b)
        low[binary], high[binary] = intervals.for_paired_proportions(
            wins[binary], losses[binary], sample.n[binary], confidence
        )
        # For yes-or-no data, the sign test is McNemar's exact test.
        by_signs = binary | ((sample.n > 0) & ~(sample.sd > 0))
        p_value = np.where(by_signs, intervals.sign_test(wins, losses), intervals.test_mean(sample))
        effect_size = sample.mean / np.where(sample.sd > 0, sample.sd, np.nan)
        return sample.mean, low, high, effect_size, 0.5 + (wins - losses) / (2 * sample.n), p_value

    comparison = _over_seeds(measure, COMPARISON, a, b)
    if a.attrs.get("phases") != b.attrs.get("phases"):  # those of one side do not describe the difference
        comparison.attrs.pop("phases", None)
    return comparison


def adjust(p_values: xr.DataArray, method: Literal["holm", "fdr"] = "holm") -> xr.DataArray:
    """Correct p-values, or the `p_value` of a comparison, for being one of many.

    "holm" bounds the chance of any false finding, and "fdr" their expected share
    (Benjamini and Hochberg).
    """
    if method not in ("holm", "fdr"):
        raise ValueError(f"method: must be 'holm' or 'fdr', not {method!r}")
    p_values = xr.DataArray(p_values)
    if "statistic" in p_values.dims:
        if "p_value" not in p_values.statistic:
            raise ValueError("p_values: must be p-values or the output of compare, and a summary has none")
        p_values = p_values.sel(statistic="p_value", drop=True)
    adjusted = np.array(p_values, float)
    given = adjusted[tested := ~np.isnan(adjusted)]
    if ((given < 0) | (given > 1)).any():
        raise ValueError("p_values: must be from 0 to 1")
    if method == "fdr":
        adjusted[tested] = scipy.stats.false_discovery_control(given)
    else:
        order = np.argsort(given)
        given[order] = np.maximum.accumulate(given[order] * np.arange(len(given), 0, -1)).clip(max=1)
        adjusted[tested] = given
    return p_values.copy(data=adjusted)


def agreement(q: xr.DataArray, tie_break: Literal["random", "first"] = "random") -> xr.DataArray:
    """The chance that two different seeds take the same greedy action, in each state."""
    meaning.check_seeds(q)
    seeds = q.sizes["seed"]
    taken = with_itself = xr.DataArray(0.0)
    for part in reading.some_seeds(q):
        policy = greedy_policy(part, tie_break)
        taken, with_itself = taken + policy.sum("seed"), with_itself + (policy**2).sum("seed")
    pairs = float(seeds) * (seeds - 1) or np.nan
    shared = ((taken**2 - with_itself).sum("action") / pairs).rename("agreement")
    return shared.drop_attrs(deep=False).assign_attrs(long_name="Policy agreement")


def survival(times: xr.DataArray, trials: int, confidence: float = 0.95) -> xr.DataArray:
    """The share of agents still waiting after each of `trials` trials, with exact intervals.

    NaN marks a time that is censored at the end of training, as in `found_trial`. With all
    censoring at the end, this share is Kaplan and Meier's estimate.
    """
    check_confidence(confidence)
    trials = Config.check_field("num_trials", trials)
    meaning.check_seeds(times)
    if times.dtype == bool or times.attrs.get("units", "trial") != "trial":
        raise ValueError(f"survival needs the trial of an event, such as found_trial, not {times.name}")

    def events(x: Array) -> Array:
        slots = np.where(x < trials, np.ceil(x).clip(min=0), trials).astype(int)
        return np.array([np.bincount(row, minlength=trials + 1)[:trials] for row in slots])

    def measure(rows: Rows) -> Sequence[Array]:
        waiting = rows.seeds - np.cumsum(sum(events(x) for (x,) in rows.floats()), axis=-1)
        counts, which = np.unique(waiting, return_inverse=True)  # intervals are slow, and counts repeat
        low, high = intervals.for_proportion(counts, rows.seeds, confidence)
        return waiting / rows.seeds, low[which], high[which]

    curve = _over_seeds(measure, SUMMARY[:3], times, trials=trials).rename("survival")
    return curve.drop_attrs(deep=False).assign_attrs(long_name="Share still waiting", units="1")


def seeds_needed(pilot: xr.DataArray, half_width: float, confidence: float = 0.95) -> xr.DataArray:
    """How many seeds would bring the mean's interval within ± `half_width`, judged from a pilot."""
    check_confidence(confidence)
    if not 0 < half_width < np.inf:
        raise ValueError(f"half_width: must be a number above 0, not {half_width}")
    meaning.check_seeds(pilot)

    def measure(rows: Rows) -> Sequence[Array]:
        sample = _sample(rows)
        binary = _is_binary(pilot, sample)
        # A proportion may lie nearer to a half, where it varies most, than the pilot's does.
        share = np.clip(0.5, *intervals.for_proportion(np.rint(sample.mean * sample.n), sample.n, confidence))
        sd = np.where(binary, np.sqrt(share * (1 - share)), np.where(sample.sd > 0, sample.sd, np.nan))
        z = scipy.special.ndtri((1 + confidence) / 2)
        # Exact intervals are wider than normal ones by about 1 / 2n; Student's need z² / 2 more seeds.
        needed = (z * sd / half_width) ** 2 + np.where(binary, 1 / half_width, z**2 / 2 + 1)
        return [np.ceil(needed * rows.seeds / sample.n)]

    needed = _over_seeds(measure, ["seeds"], pilot).squeeze("statistic", drop=True).rename("seeds_needed")
    return needed.drop_attrs(deep=False)


def _paired(a: xr.DataArray, b: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    meaning.check_seeds(a)
    meaning.check_seeds(b)
    if "seed" in a.coords and "seed" in b.coords:
        labels = [each.coords.variables["seed"] for each in (a, b)]
        if a.sizes["seed"] != b.sizes["seed"]:
            raise ValueError(
                f"a and b must have the same seed labels to be paired, but have {len(labels[0]):,} "
                f"and {len(labels[1]):,}"
            )
        if all(np.array_equal(own, other) for own, other in Rows(labels, {}).runs()):
            a, b = map(reading.without_seed_labels, (a, b))
        else:  # lazy labels have no index to align by
            a, b = (each.assign_coords(seed=each.seed.values) for each in (a, b))
    left, right = xr.align(a, b, join="inner", copy=False)
    for dim in set(a.dims) & set(b.dims):
        if not a.sizes[dim] == b.sizes[dim] == left.sizes[dim]:
            shared = f"{left.sizes[dim]} of {a.sizes[dim]} and {b.sizes[dim]}"
            raise ValueError(f"a and b must have the same {dim} labels to be paired, but share {shared}")
    # Labels that tell the two apart, such as their strategies, do not describe the difference.
    apart = [
        name
        for name in left.coords
        if name in right.coords and not left[name].variable.equals(right[name].variable)
    ]
    return left.drop_vars(apart), right.drop_vars(apart)


def _sample(rows: Rows) -> Sample:
    return reduce(Sample.pool, (Sample.of(x) for (x,) in rows.floats()))


def _is_binary(values: xr.DataArray, sample: Sample) -> Array:
    return sample.only_0_and_1 & (sample.n > 0) & meaning.may_be_binary(values)


def _differences(rows: Rows) -> tuple[Sample, Array, Array, Array]:
    """Their sample, the counts of wins and losses, and which rows have only 0 and 1 on both sides."""

    def of(x: Array, y: Array) -> tuple[Sample, Array, Array, Array]:
        binary = intervals.only_0_and_1(x) & intervals.only_0_and_1(y)
        return Sample.of(x - y), (x > y).sum(axis=-1), (x < y).sum(axis=-1), binary

    return reduce(
        lambda a, b: (a[0].pool(b[0]), a[1] + b[1], a[2] + b[2], a[3] & b[3]),
        (of(x, y) for x, y in rows.floats()),
    )


def _over_seeds(
    measure: Callable[[Rows], Sequence[Array]],
    statistics: Sequence[str],
    *arrays: xr.DataArray,
    trials: int = 0,
) -> xr.DataArray:
    """Apply `measure` to some cells at a time, so that a lazy result is read in bounded pieces."""
    sizes = {dim: size for array in arrays for dim, size in array.sizes.items() if dim != "seed"}
    added = {"trial": trials} if trials else {}
    out = np.empty((*sizes.values(), *added.values(), len(statistics)))
    by_row, done = out.reshape(-1, *out.shape[len(sizes) :]), 0
    for rows in reading.in_rows([array.variable for array in arrays], sizes):
        with np.errstate(invalid="ignore", divide="ignore"):
            found = np.stack(measure(rows), axis=-1)
        by_row[done : done + len(found)] = found
        done += len(found)
    coords = {
        name: coord
        for a in arrays
        for name, coord in a.coords.variables.items()
        if set(coord.dims) <= set(sizes)
    }
    labels = {"statistic": np.array(statistics, object)} | ({"trial": np.arange(trials)} if trials else {})
    coords.pop("seed", None)
    return xr.DataArray(out, coords | labels, (*sizes, *added, "statistic"), arrays[0].name, arrays[0].attrs)
