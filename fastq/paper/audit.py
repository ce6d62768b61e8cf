"""A verdict on each test of the paper's findings, in each setting."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import pandas as pd
import xarray as xr

import fastq
from fastq import Config, stats
from fastq.paper.claims import TESTS, Test
from fastq.paper.runs import Runs, Settings, best_parameters

CHOICES: Settings = {
    "protocol": ["sweep", "walk"],
    "tie_break": ["first", "random"],
    "surge_on": ["drug", "all"],
    "reward_on": ["arrival", "departure"],
    "rollout_stops_at_end": [True, False],
    "natural_onset": [0, 5, 50],
}
GRID: Settings = {
    "alpha": [0.05, 0.1, 0.2],
    "gamma": [0.8, 0.9, 0.95],
    "initial_dopamine_surge": [0.5, 1.0, 2.0],
    "dopamine_decay_rate": [0.95, 0.99, 0.999],
    "epsilon": [0.02, 0.1, 0.3, 0.6, 1.0],
    "temperature": [0.1, 0.3, 1.0, 3.0, 10.0],
}
PUBLISHED = {name: getattr(Config.published(), name) for name in (*CHOICES, *GRID)}

# By Bonferroni's rule, the intervals of one setting all hold together 95% of the time.
CONFIDENCE = 1 - 0.05 / len(TESTS)
RELIABLE = 0.8
HOLDS, ON_AVERAGE, UNCLEAR, REVERSED = VERDICTS = ("holds", "holds on average", "unclear", "reversed")


def judge(test: Test, runs: Runs) -> xr.Dataset:
    values = test.measure(runs).drop_attrs(deep=False)
    effect, chance = (
        stats.summarize(each, CONFIDENCE).to_dataset("statistic") for each in (values, values > test.bar)
    )
    # Runs that are all alike give no interval for the effect, so their count must decide.
    alike, mean = effect.low.isnull(), effect["mean"]
    supported = xr.where(alike, chance.low > 0.5, effect.low > test.bar)
    opposed = xr.where(alike, (chance.high < 0.5) & (mean < test.bar), effect.high < test.bar)
    verdict = xr.where(
        supported, xr.where(chance.low >= RELIABLE, HOLDS, ON_AVERAGE), xr.where(opposed, REVERSED, UNCLEAR)
    )
    columns = {"effect": mean, "low": effect.low, "high": effect.high, "chance": chance["mean"]}
    return xr.Dataset(columns | {"chance_low": chance.low, "chance_high": chance.high, "verdict": verdict})


def overall(verdicts: Iterable[str]) -> str:
    """A finding's verdict, from those of its tests."""
    found = set(verdicts)
    if found <= {HOLDS, ON_AVERAGE}:
        return ON_AVERAGE if ON_AVERAGE in found else HOLDS
    return "holds in part" if found & {HOLDS, ON_AVERAGE} else REVERSED if found == {REVERSED} else UNCLEAR


def as_published(result: xr.Dataset, but: Iterable[str] = ()) -> xr.Dataset:
    return result.sel(
        {dim: PUBLISHED[str(dim)] for dim in result.dims if dim in PUBLISHED and dim not in but}
    )


def changes(verdicts: xr.Dataset) -> tuple[dict[str, list[str]], list[str]]:
    """Single changes that alter the verdict, by new verdict; and fields that do so only with others."""
    published, alone, together = as_published(verdicts).verdict.item(), dict[str, list[str]](), []
    for dim in map(str, verdicts.dims):
        line = as_published(verdicts, but=[dim]).verdict
        for value, verdict in zip(line[dim].values.tolist(), line.values.tolist(), strict=True):
            if verdict != published:
                alone.setdefault(verdict, []).append(f"{dim}={value}")
        if (line == published).all() and (
            verdicts.verdict != verdicts.verdict.isel({dim: 0}, drop=True)
        ).any():
            together.append(dim)
    return alone, together


@dataclass(frozen=True)
class Audit:
    seeds: int
    runs: dict[str, Runs]  # by family of settings
    verdicts: dict[str, dict[str, xr.Dataset]]  # by family, then by test

    @classmethod
    def run(cls, seeds: int, device: str = "cpu") -> Self:
        walk = fastq.visits.random_walk(seeds=seeds)
        choices, grid = (Runs.over(settings, walk, device) for settings in (CHOICES, GRID))
        runs = {
            "published": choices.select(**PUBLISHED),
            "choices": choices,
            "grid": grid,
            "tuned": grid.select(**best_parameters(GRID, seeds, device)),
        }
        verdicts = {
            family: {name: judge(test, each) for name, test in TESTS.items()} for family, each in runs.items()
        }
        return cls(seeds, runs, verdicts)

    def table(self) -> pd.DataFrame:
        """A row for each test and setting. A blank field is as published, or plays no part."""
        tables = []
        for family, tests in self.verdicts.items():
            for name, verdicts in tests.items():
                rows = verdicts.expand_dims(family=[family], test=[name]).to_dataframe().reset_index()
                rows = rows.astype({field: object for field in PUBLISHED if field in rows})
                tables.append(rows.assign(claim=TESTS[name].claim, bar=TESTS[name].bar, seeds=self.seeds))
        results = ["effect", "low", "high", "bar", "chance", "chance_low", "chance_high", "verdict", "seeds"]
        return pd.concat(tables, ignore_index=True)[["family", "test", "claim", *PUBLISHED, *results]]
