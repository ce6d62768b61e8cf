"""A comparison as a page, and as tables."""

import math
from itertools import product
from typing import Any

import pandas as pd
import xarray as xr

from fastq.reports import page, tables
from fastq.stats.audited import UNCLEAR
from fastq.storage.files import as_csv
from fastq.theories.cells import PASSING, UNTESTED, Cell
from fastq.theories.comparison import Comparison
from fastq.theories.experiments import EXPERIMENTS
from fastq.theories.figures import courses

FILES = ("report.html", "theories.csv", "theories.md", "theories.tex", "effects.csv", "neighbourhood.csv")


def texts(comparison: Comparison) -> dict[str, str]:
    result = comparison.dataset()
    html = page.render(
        "fastq.theories",
        "report.html",
        comparison=comparison,
        design=comparison.design,
        experiments=EXPERIMENTS,
        answer=both_answer(result),
        courses=courses,
        interval=interval,
        caption=caption(result),
        nearby=lambda cell: nearby(cell.share(), cell.share((UNCLEAR,)), cell.share((UNTESTED,))),
        passing=PASSING,
    )
    table = overview(result)
    contents = (
        html,
        as_csv(_verdicts(result)),
        tables.as_markdown(table, caption(result)),
        tables.as_latex(table, caption(result)),
        as_csv(_effects(comparison)),
        as_csv(_neighbourhood(comparison)),
    )
    return dict(zip(FILES, contents, strict=True))


def overview(result: xr.Dataset) -> pd.DataFrame:
    """A row for each experiment, in the words that `caption` explains."""
    rows = []
    for name in result.experiment.values:
        row, title = result.sel(experiment=name), EXPERIMENTS[name].title
        cells = [_in_words(row.sel(theory=theory)) for theory in result.theory.values]
        rows.append([f"{title} ‡" if row.plain_passes else title, *cells])
    return pd.DataFrame(rows, columns=["Experiment", *result.theory.values])


def _in_words(cell: xr.Dataset) -> str:
    words = cell.verdict.item()
    if cell.differs:
        words += " †"
    if remark := cell.remark.item():
        words += f", {remark}"
    if shares := nearby(cell.share.item(), cell.share_unclear.item(), cell.share_untestable.item()):
        words += f" ({shares})"
    return words


def nearby(supported: float, unclear: float, untestable: float) -> str:
    """The shares of a neighbourhood; empty if none of it was tested."""
    if math.isnan(supported) or untestable == 1:
        return ""
    undecided = {UNCLEAR: unclear, UNTESTED: untestable}
    others = [f"{share:.0%} {verdict}" for verdict, share in undecided.items() if share]
    return ", ".join([f"{supported:.0%} supported", *others])


def caption(result: xr.Dataset) -> str:
    """Each sentence is there only if the table has what it explains."""
    sentences = {
        f"Verdicts under fastq's protocols, from {result.seeds:,} agents in each condition.": True,
        "Supported means that it holds, or holds on average.": True,
        f"Percentages are of nearby sets of parameters, each within a factor of {result.spread:g} of the "
        "theory's own; in the rest it fails or is reversed.": result.share.notnull().any(),
        "A shock or a price comes before the drug, unless the theory fails a control there; where it comes "
        "can change a verdict.": (result.cost != "").any(),
        "† differs from the literature, which used other protocols.": result.differs.any(),
        "‡ Plain Q-learning, with no drug effect, is supported here too: a failure counts against a theory "
        "of addiction, but a pass is no evidence for it.": result.plain_passes.any(),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def both_answer(result: xr.Dataset) -> str:
    """Whether any one set of parameters passes both punishment and saccharin; empty if they were not run."""
    if "passes_both" not in result:
        return ""
    theories = result[["passes_both", "sets_passing_both", "sets_undecided"]].to_dataframe()
    passing = [
        f"{name}, at its own parameters" if own else f"{name}, in {sets} of its nearby sets"
        for name, own, sets, _ in theories.itertuples()
        if own or sets
    ]
    undecided = [f"{sets} of {name}" for name, _, _, sets in theories.itertuples() if sets]
    answer = "No set of parameters that was tried is shown to pass both punishment and saccharin."
    if passing:
        answer = f"Punishment and saccharin are both passed by {'; and by '.join(passing)}."
    if undecided:
        answer += f" Some sets are undecided: {', '.join(undecided)}. More seeds would decide more of them."
    return answer


def interval(test: xr.Dataset) -> str:
    """To three places, which shows each margin and hides the last digits' rounding."""
    effect, low, high = (f"{test[name].item():z.3f}" for name in ("effect", "low", "high"))
    return f"{effect} (all alike)" if low == "nan" else f"{effect} ({low} to {high})"


def _verdicts(result: xr.Dataset) -> pd.DataFrame:
    result = result[[name for name, each in result.data_vars.items() if "experiment" in each.dims]]
    for arm, exposure in product(result.arm.values, result.exposure.values):
        result[f"{arm}_{exposure}"] = result.score.sel(arm=arm, exposure=exposure, drop=True)
    return result.drop_dims(["arm", "exposure"]).to_dataframe(["experiment", "theory"]).reset_index()


def _effects(comparison: Comparison) -> pd.DataFrame:
    rows = []
    for labels, cell in _labelled(comparison):
        for test in cell.published.test.values:
            found = cell.published.sel(test=test)
            numbers = {name: found[name].item() for name in ("effect", "low", "high", "chance")}
            own = {"test": test, "margin": EXPERIMENTS[labels["experiment"]].margin}
            verdict = UNTESTED if cell.reason else found.test_verdict.item()
            rows.append(labels | own | numbers | {"verdict": verdict})
    return pd.DataFrame(rows)


def _neighbourhood(comparison: Comparison) -> pd.DataFrame:
    """A parameter is named `model.alpha`, so that one called `cost` has a column of its own."""
    rows = [
        labels
        | {"set": number, "verdict": verdict}
        | {f"model.{name}": values.values[number] for name, values in cell.sets.items()}
        for labels, cell in _labelled(comparison)
        if cell.neighbours is not None
        for number, verdict in enumerate(cell.neighbours.values)
    ]
    return pd.DataFrame(rows)


def _labelled(comparison: Comparison) -> list[tuple[dict[str, Any], Cell]]:
    """Each cell that ran, with its cost in each place."""
    return [
        ({"experiment": experiment, "theory": theory, "cost": each.cost}, each)
        for experiment, row in comparison.cells.items()
        for theory, cell in row.items()
        for each in cell.by_cost
    ]
