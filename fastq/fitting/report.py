"""The page and the tables that `fastq fit` writes."""

from collections import Counter
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from fastq import plot
from fastq.fitting.analysis import TABLES, Analysis, Fitted
from fastq.fitting.reading.codings import listed
from fastq.plot.common import as_percent
from fastq.plot.fits import MOST_GROUPS, as_chance, groups_in
from fastq.reports import folder, page
from fastq.reports.numbers import estimate, number
from fastq.storage.files import as_csv, as_text

REPORT = "report.html"
FILES = [REPORT, *(f"{name}.csv" for name in TABLES)]
MOST_SUBJECTS = 500  # in the page's own table
SCORES = {"log_evidence": "Log evidence", "bic": "BIC", "log_likelihood": "Log-likelihood"}
LAYOUTS = {
    "bandit": "a bandit",
    "iowa": "the Iowa Gambling Task",
    "two_step": "the two-step task",
    "steps": "a table of steps",
}


def write_report(analysis: Analysis, source: str, out: Path) -> None:
    tables = {f"{name}.csv": as_csv(analysis.table(name).rename(columns=as_text)) for name in TABLES}
    others = set(plt.get_fignums())
    try:
        with plt.ioff(), plt.rc_context({"figure.max_open_warning": 0}):
            text = _page(analysis, source)
    finally:
        for figure in set(plt.get_fignums()) - others:
            plt.close(figure)
    folder.write(out, tables | {REPORT: text})


def _page(analysis: Analysis, source: str) -> str:
    comparison = analysis.comparison
    return page.render(
        "fastq.fitting",
        REPORT,
        source=source,
        description=description(analysis),
        subjects=len(analysis.choices.counts),
        models=models_table(analysis),
        comparison=comparison,
        compared=None if comparison is None else plot.comparison(comparison).figure,
        sections={name: _section(each) for name, each in analysis.models.items()},
        settings=next(iter(analysis.models.values())).fit.attrs,
        percent=as_chance,
    )


def models_table(analysis: Analysis) -> pd.DataFrame:
    totals = analysis.table("models")
    table = pd.DataFrame({"Model": totals["model"]})
    if analysis.comparison is not None:
        shares = (
            totals[name].map(as_percent) for name in ("exact_frequency", "frequency_low", "frequency_high")
        )
        table["Share of subjects"] = list(map("{} ({} to {})".format, *shares))
        table["Protected exceedance"] = totals["exact_protected_exceedance"].map(as_chance)
    scores = {title: totals[name].map(number) for name, title in SCORES.items()}
    return table.assign(**scores, Parameters=totals["parameters"])


def groups_table(fitted: Fitted) -> pd.DataFrame:
    """A row for each parameter, and a column for each group."""
    rows = fitted.groups()
    rows["text"] = [estimate(*values) for values in rows.iloc[:, 2:5].to_numpy()]
    table = rows.pivot(index="parameter", columns="group", values="text").loc[fitted.free]
    return table.rename(columns={"all": "All subjects"}).reset_index(names="Parameter")


def differences_table(fitted: Fitted) -> pd.DataFrame:
    rows = [
        (
            row.parameter,
            f"{row.first} − {row.second}",
            estimate(row.difference, row.low, row.high),
            as_chance(row.chance),
            "yes" if row.differs else "no",
        )
        for row in fitted.differences().itertuples()
    ]
    return pd.DataFrame(rows, columns=["Parameter", "Groups", "Difference", "Chance above 0", "Excludes 0"])


def warnings_table(fitted: Fitted) -> pd.DataFrame:
    counts = Counter(reason for text in fitted.fit["warning"].values for reason in text.split("; ") if reason)
    return pd.DataFrame(counts.most_common(12), columns=["Warning", "Subjects"])


def description(analysis: Analysis) -> str:
    """What was read, so that a wrong coding shows."""
    choices, steps = analysis.choices, analysis.choices.steps
    trials = np.add.reduceat(steps["begins_trial"], choices.starts[:-1], dtype=int)
    lengths = " to ".join(f"{each:,}" for each in sorted({trials.min(), trials.max()}))
    sentences = [
        f"The data were read as {LAYOUTS[choices.layout]}.",
        f"Subjects: {len(trials):,}, with {lengths} answered trials each.",
        *_of_groups(analysis),
        f"Missed trials, which are left out: {choices.missed:,}.",
    ]
    if choices.layout != "two_step":
        sentences.append(f"Choices: {listed(choices.actions)}.")
    if len(rewards := np.unique(steps["reward"])) < 6:
        sentences.append(f"Rewards: {listed([f'{each:g}' for each in rewards])}.")
    else:
        sentences.append(f"Rewards: from {rewards[0]:g} to {rewards[-1]:g}.")
    if steps["drug"].any():
        sentences.append(f"Drug steps: {steps['drug'].sum():,}.")
    if steps["afresh"].sum() > len(trials):
        sentences.append("Each block starts afresh.")
    return " ".join(sentences)


def _of_groups(analysis: Analysis) -> list[str]:
    """Their sizes or, if there is only one, any columns that could divide it."""
    fit = next(iter(analysis.models.values())).fit
    if len(sizes := Counter(np.sort(groups_in(fit)).tolist())) > 1:
        return [f"Groups: {listed([f'{group} ({size:,})' for group, size in sizes.items()])}."]
    most = min(MOST_GROUPS, fit.sizes["subject"] / 2)
    columns = analysis.choices.subjects.drop_vars("subject").coords
    names = [str(name) for name, each in columns.items() if 1 < len(set(each.values)) <= most]
    return [f"All are taken as one group; to divide them by {' or '.join(names)}, use --by."] if names else []


def _misses(check: xr.Dataset) -> dict[str, Any]:
    """How many shares lie outside the replicas' range, and whether that is more than chance would give."""
    counts = {}
    for kind, shares in check.isel(action=slice(1 if check.sizes["action"] == 2 else None)).items():
        observed, low, high = (shares.sel(statistic=each) for each in ("observed", "low", "high"))
        counts[str(kind)] = ((observed < low) | (observed > high)).sum().item(), observed.count().item()
    by_chance = [
        stats.binom.sf(out - 1, total, 1 - check.attrs["confidence"]) for out, total in counts.values()
    ]
    return counts | {"fails": min(by_chance) < 0.05}


def _section(fitted: Fitted) -> dict[str, Any]:
    fit, check = fitted.fit.sel(parameter=fitted.free), fitted.check
    shown = fit.isel(subject=slice(MOST_SUBJECTS))
    subjects: dict[str, Any] = {"subject": shown["subject"].values}
    subjects |= {"group": groups_in(shown)} if len(set(groups_in(fit))) > 1 else {}
    for name in fitted.free:
        subjects[name] = list(map(estimate, *(shown[name + end].values for end in ("", "_low", "_high"))))
    return {
        "fit": fit,
        "bounds": list(zip(fitted.free, fit["lower_bound"].values, fit["upper_bound"].values, strict=True)),
        "groups": groups_table(fitted),
        "differences": differences_table(fitted),
        "warnings": warnings_table(fitted),
        "warned": np.count_nonzero(fit["warning"].values),
        "subjects": pd.DataFrame(subjects | {"warning": shown["warning"].values}),
        "misses": _misses(check),
        "estimates": plot.estimates(fit)[0].figure,
        "predictions": plot.predictions(check.isel(group=slice(MOST_GROUPS)))[0, 0].figure,
    }
