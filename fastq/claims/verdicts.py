"""From a score for each seed to a verdict."""

from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.checks import check_confidence
from fastq.stats import intervals, meaning
from fastq.stats.audited import HOLDS, ON_AVERAGE, REVERSED, UNCLEAR
from fastq.stats.intervals import Sample
from fastq.stats.reading import WORK_VALUES
from fastq.storage.tiling import cover

COLUMNS = {
    "effect": "Mean effect over seeds",
    "low": "Lower end of the effect's interval",
    "high": "Upper end of the effect's interval",
    "chance": "Chance that one run shows the claim",
    "chance_low": "Lower end of the chance's interval",
    "chance_high": "Upper end of the chance's interval",
    "verdict": "Verdict",
    "n": "Seeds that have a score",
}
RELIABLE = 0.8  # the chance that one run shows a claim that holds
ROUNDINGS = 4  # numbers that differ by no more than this many of their last digits are a tie


class Evidence(NamedTuple):
    """What a verdict needs to know of some seeds, with a row for each setting. It can be pooled."""

    effects: Sample
    overs: Array  # the seeds whose effect is above the bar
    unders: Array
    binary: Array  # whether the scores were all yes or no
    bar: float
    paired: bool

    @classmethod
    def of(cls, scores: xr.Variable, others: xr.Variable | None = None, *, bar: float = 0) -> Self:
        """The effect is `scores`, less any `others` of the same shape. `seed` is their last dimension."""
        sides = [scores] if others is None else [scores, others]
        tables = [each.values.reshape(-1, each.shape[-1]) for each in sides]
        rows, seeds = tables[0].shape
        # Some rows at a time stay in the cache, which is several times quicker.
        parts = [
            _tally([table[some] for table in tables], bar) for (some,) in cover([rows], WORK_VALUES // seeds)
        ]
        *moments, overs, unders, binary = map(np.concatenate, zip(*parts, strict=True))
        return cls(
            Sample(*moments), overs, unders, binary & meaning.may_be_binary(scores), bar, len(sides) > 1
        )

    def pool(self, other: Self) -> Self:
        return self._replace(
            effects=self.effects.pool(other.effects),
            overs=self.overs + other.overs,
            unders=self.unders + other.unders,
            binary=self.binary & other.binary,
        )

    def judge(self, confidence: float, *, below: bool = False) -> dict[str, Array]:
        """Of the claim that the effect is above the bar, or `below` it."""
        effect, n, bar = self.effects.mean, self.effects.n, self.bar
        shown, denied = (self.unders, self.overs) if below else (self.overs, self.unders)
        with np.errstate(invalid="ignore", divide="ignore"):
            low, high = self._interval(confidence)
            chance = shown / n
        chance_low, chance_high = np.where(n, intervals.for_proportion(shown, n, confidence), np.nan)
        # Runs that are all alike give no interval for the effect, so their count must decide.
        alike = np.isnan(low)
        supported = np.where(alike, chance_low > 0.5, high < bar if below else low > bar)
        opposed = np.where(alike, (chance_high < 0.5) & (denied > 0), low > bar if below else high < bar)
        verdict = np.select(
            [supported & (chance_low >= RELIABLE), supported, opposed], [HOLDS, ON_AVERAGE, REVERSED], UNCLEAR
        )
        return {
            "effect": effect,
            "low": low,
            "high": high,
            "chance": chance,
            "chance_low": chance_low,
            "chance_high": chance_high,
            "verdict": verdict.astype(object),
            "n": n,
        }

    def _interval(self, confidence: float) -> tuple[Array, Array]:
        low, high = intervals.for_mean(self.effects, confidence)
        rows = self.binary & (self.effects.n > 0)
        n, mean, squares = self.effects.n[rows], self.effects.mean[rows], self.effects.squares[rows]
        if self.paired:  # differences of 1, 0 and -1, whose counts follow from their moments
            unequal = squares + n * mean**2
            ups, downs = np.rint((unequal + n * mean) / 2), np.rint((unequal - n * mean) / 2)
            low[rows], high[rows] = intervals.for_paired_proportions(ups, downs, n, confidence)
        else:
            low[rows], high[rows] = intervals.for_proportion(np.rint(mean * n), n, confidence)
        return low, high


def _tally(tables: list[Array], bar: float) -> tuple[Array, ...]:
    """From one side's scores or two, as [setting, seed]: the arrays of an `Evidence`, in order."""
    scores, *others = sides = [np.asarray(each, float) for each in tables]
    if any(np.isinf(each).any() for each in sides):
        raise ValueError("a score is infinite, and so has no mean; make it NaN to leave that agent out")
    effects = scores - others[0] if others else scores
    if tables[0].dtype.kind == "f":  # float32's 0.1 is above float64's, and that is no finding
        rounding = ROUNDINGS * np.finfo(tables[0].dtype).eps * abs(scores)
        effects = np.where(abs(effects - bar) <= rounding, bar, effects)
    binary = np.all([intervals.only_0_and_1(each) for each in sides], axis=0)
    return *Sample.of(effects), (effects > bar).sum(axis=-1), (effects < bar).sum(axis=-1), binary


def judge(values: xr.DataArray, bar: float = 0.0, confidence: float = 0.95) -> xr.Dataset:
    """Whether the mean over seeds exceeds `bar`, for each label of the other dimensions."""
    check_confidence(confidence)
    meaning.check_seeds(values)
    settings = values.isel(seed=0, drop=True)
    columns = Evidence.of(values.variable.transpose(..., "seed"), bar=bar).judge(confidence)
    variables = {name: (settings.dims, each.reshape(settings.shape)) for name, each in columns.items()}
    return xr.Dataset(variables, settings.coords)
