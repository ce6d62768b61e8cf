"""`Summary`: what an audit found of one claim, in the terms that a reader wants."""

import json
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.reports.numbers import estimate, number
from fastq.stats import audited
from fastq.stats.audited import REVERSED, SUPPORTED, VERDICTS, in_words

WIDE_DIFFERENCE = 0.25  # in the share of settings that support a claim


class Summary:
    def __init__(self, verdicts: xr.Dataset, claim: str) -> None:
        self.text, self.verdicts = claim, audited.of_claim(verdicts, claim)
        self.test, self.is_share = self.verdicts.test.item(), bool(self.verdicts.is_share)
        self.idle = self.verdicts.idle.item().split()
        self.settings = self.verdicts.verdict.size
        self.supported = int(self.verdicts.verdict.isin(SUPPORTED).sum())
        self._reference = json.loads(verdicts.attrs["reference"])

    @property
    def bar(self) -> str:
        bar = self.verdicts.bar.item()
        size = f"{100 * bar:.6g}%" if self.is_share and bar else f"{bar:g}"
        return f"{self.verdicts.direction.item()} {size}"

    def at(self, **changes: Any) -> xr.Dataset:
        """The reference setting, with these changes."""
        return self.verdicts.sel({dim: (self._reference | changes)[dim] for dim in self.verdicts.dims})

    @cached_property
    def reference(self) -> xr.Dataset | None:
        """A design's settings have none among them."""
        return self.at() if self.verdicts.sizes.keys() <= self._reference.keys() else None

    def effect(self, setting: xr.Dataset) -> str:
        found = estimate(setting.effect.item(), setting.low.item(), setting.high.item(), share=self.is_share)
        return found + self._left_out(setting.n.item(), "")

    def _left_out(self, n: int, least: str) -> str:
        return f", from {least}{n:,} seeds that have a score" if n < self.verdicts.scores else ""

    @property
    def spread(self) -> str:
        """Of the effect, over all settings."""
        effects = self.verdicts.effect.values[self.verdicts.n.values > 0]
        ends = dict.fromkeys(
            number(float(end), share=self.is_share) for end in (effects.min(), effects.max())
        )
        return " to ".join(ends) + self._left_out(self.verdicts.n.min().item(), "as few as ")

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(self.verdicts.verdict.values.flat)
        return {each: counts[each] for each in VERDICTS if each in counts}

    @cached_property
    def changes(self) -> dict[str, list[str]]:
        """The single changes to the reference that alter its verdict, by the new verdict."""
        found: dict[str, list[str]] = {}
        if self.reference is None:
            return found
        verdicts, usual = self.verdicts.verdict.values, self.reference.verdict.item()
        labels = {dim: self.verdicts[dim].values.tolist() for dim in self.verdicts.verdict.dims}
        place = {dim: each.index(self._reference[dim]) for dim, each in labels.items()}
        for dim, values in labels.items():
            along_it = place | {dim: slice(None)}
            for value, verdict in zip(values, verdicts[*along_it.values()], strict=True):
                if verdict != usual:
                    found.setdefault(verdict, []).append(f"{dim}={in_words(value)}")
        return found

    @cached_property
    def only_with_others(self) -> list[str]:
        """The choices that change whether it is supported somewhere, and nothing from the reference."""
        alone = {change.partition("=")[0] for each in self.changes.values() for change in each}
        supported = np.isin(self.verdicts.verdict, SUPPORTED)
        return [
            str(dim)
            for axis, dim in enumerate(self.verdicts.verdict.dims)
            if self.reference is not None and dim not in alone and np.diff(supported, axis=axis).any()
        ]

    @cached_property
    def support(self) -> dict[str, pd.Series]:
        """For each value of each choice, the share of its settings that support the claim."""
        supported = pd.Series(np.isin(self.verdicts.verdict.values.ravel(), SUPPORTED))
        return {
            name: supported.groupby(each, observed=True).mean()
            for name, each in audited.levels(self.verdicts).items()
        }

    @property
    def trends(self) -> list[str]:
        """For a design: each choice across whose values the support differs widely."""
        return [
            f"{name} ({', '.join(f'{share:.0%} at {level}' for level, share in shares.items())})"
            for name, shares in self.support.items()
            if np.ptp(shares) >= WIDE_DIFFERENCE
        ]

    @property
    def what_changes_it(self) -> str:
        if self.reference is not None:
            parts = [f"{verdict} with {' or '.join(each)}" for verdict, each in self.changes.items()]
            if self.only_with_others:
                parts.append(f"only with other changes: {', '.join(self.only_with_others)}")
            return "; ".join(parts) or "none"
        if not self.trends:
            return "none" if self.supported in (0, self.settings) else "no one choice stands out"
        confounded = "; the design varies these together" if len(self.trends) > 1 else ""
        return f"support differs with {' and '.join(self.trends)}{confounded}"

    def row(self) -> dict[str, str]:
        row = {"Claim": self.text, "Bar": self.bar}
        if self.reference is None:
            row |= {
                "Effect": self.spread,
                "Verdict": ", ".join(f"{each} in {count:,}" for each, count in self.counts.items()),
            }
        else:
            row |= {"Effect": self.effect(self.reference), "Verdict": self.reference.verdict.item()}
        reversals = f"; reversed in {self.counts[REVERSED]:,}" if REVERSED in self.counts else ""
        return row | {
            "Supported in": f"{self.supported:,} of {self.settings:,}" + reversals,
            "Choices that change it": self.what_changes_it,
        }


def summaries(verdicts: xr.Dataset) -> list[Summary]:
    return [Summary(verdicts, claim) for claim in verdicts.claim.values.tolist()]


def as_table(rows: Iterable[Summary]) -> pd.DataFrame:
    return pd.DataFrame([each.row() for each in rows])


def every_result(verdicts: xr.Dataset) -> pd.DataFrame:
    """A row for each claim and setting."""
    choices = [name for name, each in verdicts.coords.items() if each.ndim and "claim" not in each.dims]
    rows = verdicts.to_dataframe(dim_order=verdicts.verdict.dims).reset_index()
    columns = [*verdicts.verdict.dims, *choices, *verdicts.data_vars, "test", "direction", "bar"]
    return rows[list(dict.fromkeys(columns))]
