"""Summaries, comparisons and survival curves."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import scipy  # its `stats` is slow to import, and loads on first use
import xarray as xr

from fastq.arrays import Array
from fastq.config import Config
from fastq.stats import intervals, reading
from fastq.visits import greedy_policy

SUMMARY = ("mean", "low", "high", "sd", "median", "iqm", "n")
COMPARISON = ("difference", "low", "high", "effect_size", "p_improvement", "p_value")

WORK_VALUES = 2**18  # widened to float64 at a time, so that they stay in cache


def summarize(values: xr.DataArray, confidence: float = 0.95) -> xr.DataArray:
    """The mean with its confidence interval, and the sd, median, interquartile mean and count.

    Proportions get Clopper and Pearson's interval. Other data get Student's, widened on the
    side of a long tail. With no spread to go by, the interval is NaN.
    """
    _check_confidence(confidence)

    def measure(x: Array) -> Sequence[Array]:
        sample = intervals.Sample.of(x)
        low, high = intervals.for_mean(sample, confidence)
        binary = _is_binary(values, x)
        successes = np.rint(sample.mean * sample.n)[binary]
        low[binary], high[binary] = intervals.for_proportion(successes, sample.n[binary], confidence)
        return sample.mean, low, high, sample.sd, *_middles(x, sample.n), sample.n

    return _over_seeds(measure, SUMMARY, values)


def compare(a: xr.DataArray, b: xr.DataArray, confidence: float = 0.95) -> xr.DataArray:
    """The paired difference a - b with its interval, and how large and how sure it is.

    `effect_size` is Cohen's d for pairs, and `p_improvement` the chance that a exceeds b for
    one seed, with ties counted as half. `p_value` is two-sided.
    """
    _check_confidence(confidence)
    a, b = _paired(a, b)

    def measure(x: Array, y: Array) -> Sequence[Array]:
        differences = x - y
        if "censored" in a.attrs | b.attrs and np.isnan(differences).any():
            raise ValueError(
                f"{a.name} is censored for some seeds, and leaving those out would bias the difference; "
                "compare survival curves, or times capped with .fillna(num_trials)"
            )
        sample = intervals.Sample.of(differences)
        wins, losses = (differences > 0).sum(axis=-1), (differences < 0).sum(axis=-1)
        low, high = intervals.for_mean(sample, confidence)
        binary = _is_binary(a, x) & _is_binary(b, y) & (sample.n > 0)
        low[binary], high[binary] = intervals.for_paired_proportions(
            wins[binary], losses[binary], sample.n[binary], confidence
        )
        # For yes-or-no data, the sign test is McNemar's exact test.
        by_signs = binary | ((sample.n > 0) & ~(sample.sd > 0))
        p_value = np.where(by_signs, intervals.sign_test(wins, losses), intervals.test_mean(sample))
        effect_size = sample.mean / np.where(sample.sd > 0, sample.sd, np.nan)
        return sample.mean, low, high, effect_size, 0.5 + (wins - losses) / (2 * sample.n), p_value

    return _over_seeds(measure, COMPARISON, a, b)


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
    _check_seeds(q)
    seeds = q.sizes["seed"]
    taken = with_itself = xr.DataArray(0.0)
    for part in reading.some_seeds(q):
        policy = greedy_policy(part, tie_break)
        taken, with_itself = taken + policy.sum("seed"), with_itself + (policy**2).sum("seed")
    pairs = seeds * (seeds - 1) or np.nan
    shared = ((taken**2 - with_itself).sum("action") / pairs).rename("agreement")
    return shared.drop_attrs(deep=False).assign_attrs(long_name="Policy agreement")


def survival(times: xr.DataArray, trials: int, confidence: float = 0.95) -> xr.DataArray:
    """The share of agents still waiting after each of `trials` trials, with exact intervals.

    NaN marks a time that is censored at the end of training, as in `found_trial`. With all
    censoring at the end, this share is Kaplan and Meier's estimate.
    """
    _check_confidence(confidence)
    trials = Config.check_field("num_trials", trials)

    def measure(x: Array) -> Sequence[Array]:
        slots = np.where(x < trials, np.ceil(x).clip(min=0), trials).astype(int)
        events = np.array([np.bincount(row, minlength=trials + 1)[:trials] for row in slots])
        seeds = x.shape[-1]
        waiting = seeds - events.cumsum(axis=-1)
        return waiting / seeds, *intervals.for_proportion(waiting, seeds, confidence)

    curve = _over_seeds(measure, SUMMARY[:3], times, trials=trials).rename("survival")
    return curve.drop_attrs(deep=False).assign_attrs(long_name="Share still waiting", units="1")


def seeds_needed(pilot: xr.DataArray, half_width: float, confidence: float = 0.95) -> xr.DataArray:
    """How many seeds would bring the mean's interval within ± `half_width`, judged from a pilot."""
    _check_confidence(confidence)
    if not 0 < half_width < np.inf:
        raise ValueError(f"half_width: must be a number above 0, not {half_width}")

    def measure(x: Array) -> Sequence[Array]:
        sample, binary = intervals.Sample.of(x), _is_binary(pilot, x)
        # A proportion may lie nearer to a half, where it varies most, than the pilot's does.
        share = np.clip(0.5, *intervals.for_proportion(np.rint(sample.mean * sample.n), sample.n, confidence))
        sd = np.where(binary, np.sqrt(share * (1 - share)), np.where(sample.sd > 0, sample.sd, np.nan))
        z = scipy.special.ndtri((1 + confidence) / 2)
        # Exact intervals are wider than normal ones by about 1 / 2n; Student's need z² / 2 more seeds.
        needed = (z * sd / half_width) ** 2 + np.where(binary, 1 / half_width, z**2 / 2 + 1)
        return [np.ceil(needed * x.shape[-1] / sample.n)]

    needed = _over_seeds(measure, ["seeds"], pilot).squeeze("statistic", drop=True).rename("seeds_needed")
    return needed.drop_attrs(deep=False)


def _check_confidence(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"confidence: must be between 0 and 1, such as 0.95, not {level}")


def _check_seeds(values: xr.DataArray) -> None:
    if not isinstance(values, xr.DataArray):
        raise TypeError(
            f"needs one variable of a result, such as result.found_natural, not a {type(values).__name__}"
        )
    if not values.sizes.get("seed"):
        raise ValueError(f"needs a 'seed' dimension with at least one seed, but has {dict(values.sizes)}")


def _paired(a: xr.DataArray, b: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    _check_seeds(a)
    _check_seeds(b)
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


def _is_binary(values: xr.DataArray, x: Array) -> Array:
    """Which rows are yes-or-no data. A Q of 0 in every seed is not, as its units tell."""
    if values.dtype != bool and values.attrs.get("units", "1") != "1":
        return np.zeros(len(x), bool)
    missing = np.isnan(x)
    return ((x == 0) | (x == 1) | missing).all(axis=-1) & ~missing.all(axis=-1)


def _middles(x: Array, counts: Array) -> tuple[Array, Array]:
    """The median, and the mean of the middle half."""
    ordered, n = np.sort(x, axis=-1), counts[:, None]  # NaN sorts last
    median = np.take_along_axis(ordered, np.hstack([(n - 1) // 2, n // 2]), axis=-1).mean(axis=-1)
    ranks = np.arange(x.shape[-1])
    middle = (n // 4 <= ranks) & (ranks < n - n // 4)
    return median, ordered.sum(axis=-1, where=middle) / (counts - 2 * (counts // 4))


def _over_seeds(
    measure: Callable[..., Sequence[Array]], statistics: Sequence[str], *arrays: xr.DataArray, trials: int = 0
) -> xr.DataArray:
    """Apply `measure` to [row, seed] arrays, reading a lazy result a bounded piece at a time."""
    for array in arrays:
        _check_seeds(array)
    sizes = {dim: size for array in arrays for dim, size in array.sizes.items() if dim != "seed"}
    seeds, added = arrays[0].sizes["seed"], {"trial": trials} if trials else {}
    out = np.empty((*sizes.values(), *added.values(), len(statistics)))
    readers = [reading.all_seeds(array.variable, sizes) for array in arrays]
    for piece, *parts in zip(reading.blocks_of(sizes, seeds), *readers, strict=True):
        for rows in reading.cover(parts[0].shape[:-1], WORK_VALUES // seeds):
            with np.errstate(invalid="ignore", divide="ignore"):
                found = measure(
                    *(np.array(part[rows], float, order="C").reshape(-1, seeds) for part in parts)
                )
            out[piece][rows] = np.stack(found, axis=-1).reshape(out[piece][rows].shape)
    coords = {
        name: coord.variable
        for a in arrays
        for name, coord in a.coords.items()
        if set(coord.dims) <= set(sizes)
    }
    labels = {"statistic": np.array(statistics, object)} | ({"trial": np.arange(trials)} if trials else {})
    coords.pop("seed", None)
    return xr.DataArray(out, coords | labels, (*sizes, *added, "statistic"), arrays[0].name, arrays[0].attrs)
