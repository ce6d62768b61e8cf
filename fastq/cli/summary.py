"""The statistics that `fastq show` prints and writes."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq import stats
from fastq.arrays import Array
from fastq.request.in_force import OUTSIDE
from fastq.request.variables import VARIABLES
from fastq.stats import meaning, reading
from fastq.storage.lazy import lazy
from fastq.storage.origin import JoinedError, Origin
from fastq.storage.tiling import cover

STATISTICS = (stats.FOUND, *stats.SUMMARY)
OVER = "mean over"  # the dimension of the stretches of trials, under a name that no other can have
Summaries = dict[str, xr.Dataset]
Stretches = dict[str, xr.Variable]  # for each, whether a trial of an agent lies in it


def read_span(text: str) -> range:
    if not (found := re.fullmatch(r"(\d{1,9}):(\d{1,9})", text)) or int(found[1]) >= int(found[2]):
        raise ValueError(f"--over {text}: must look like 35:40, for the trials 35 to 39")
    return range(int(found[1]), int(found[2]))


def summarise(result: xr.Dataset, spans: Sequence[range] = ()) -> Summaries:
    """Histories are averaged over `spans`. With none, counts go by phase, and the rest by the last trial.

    Traces, codes, and means over other seeds than the result's are left out.
    """
    stretches = _of_spans(result, spans) if spans else _of_phases(result)
    found = dict(_summaries(result, stretches, everywhere=bool(spans)))
    return dict(sorted(found.items(), key=lambda item: len(item[1].dims) + ("trial" in item[1])))


def as_table(summaries: Summaries) -> pd.DataFrame:
    """A row of statistics for each cell of each variable."""
    tables = []
    for name, summary in summaries.items():
        table = summary.expand_dims(variable=[name]).to_dataframe().reset_index()
        labels = [column for column in table if column not in STATISTICS]
        tables.append(table.astype(dict.fromkeys(labels, object)))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"variable": []})
    return table[sorted(table, key=lambda column: STATISTICS.index(column) if column in STATISTICS else -1)]


def for_screen(summaries: Summaries, rows: int) -> tuple[pd.DataFrame, list[str]]:
    """A table that fits, by shortening the longest dimensions of the largest variables; and notes on it."""
    sizes = {name: dict(summary.sizes) for name, summary in summaries.items()}
    while sum(math.prod(each.values()) for each in sizes.values()) > max(rows, len(sizes)):
        largest = max(sizes.values(), key=lambda each: math.prod(each.values()))
        # The phases go last, since the first alone would hide a treatment.
        dims = [each for each in reversed(largest) if each != OVER and largest[each] > 1] or [OVER]
        dim = max(dims, key=largest.__getitem__)
        largest[dim] = min(largest[dim] - 1, rows)
    table = as_table({name: summary.head(sizes[name]) for name, summary in summaries.items()})
    notes = []
    for name, summary in summaries.items():
        cuts = [
            f"{size} of {summary.sizes[dim]:,} along {dim!r}"
            for dim, size in sizes[name].items()
            if size < summary.sizes[dim]
        ]
        if cuts:
            notes.append(f"{name}: only the first {' and '.join(cuts)}; --csv writes every row.")
    if OVER in table:
        notes.append(
            f"{OVER!r} names the trials that each agent's history is averaged over; --over picks them."
        )
    if "low" in table and (table["low"].isna() & (table["n"] > 0)).any():
        notes.append(
            "An interval is blank where all seeds have the same value, which leaves no spread to go by."
        )
    return table.drop(columns=["median", "iqm"], errors="ignore").dropna(axis=1, how="all"), notes


def _of_spans(result: xr.Dataset, spans: Sequence[range]) -> Stretches:
    if "trial" not in result.dims:
        raise ValueError("--over: the result has no history, along trial")
    trials, stretches = result["trial"].values, {}
    for span in spans:
        if span.start > trials.max() or (
            trials.dtype.kind == "i" and np.isin(trials, span[: len(trials)]).sum() < len(span)
        ):
            raise ValueError(f"--over {span.start}:{span.stop}: the result does not have all of these trials")
        inside = (span.start <= trials) & (trials < span.stop)
        stretches[f"trials {span.start} to {span.stop - 1}"] = xr.Variable("trial", inside)
    return stretches


def _of_phases(result: xr.Dataset) -> Stretches:
    if "trial" not in result.dims or result["trial"].dtype.kind != "i":
        return {}
    try:
        origin = Origin.of(result)
    except JoinedError:
        return {}
    config, trials = origin.request.config, result["trial"].values
    if (phases := origin.phases(np.arange(max(config.num_trials, trials.max() + 1)))) is None:
        return {}
    before = (phases != OUTSIDE).cumsum("trial") == 0
    stretches = {"before any phase": before} | {
        phase.name: phases == number for number, phase in enumerate(config.phases)
    }
    stretches["after a phase"] = (phases == OUTSIDE) & ~before
    return {name: kept for name, each in stretches.items() if (kept := each.isel(trial=trials)).any()}


def _summaries(
    result: xr.Dataset, stretches: Stretches, *, everywhere: bool
) -> Iterator[tuple[str, xr.Dataset]]:
    for name, values in ((str(name), values) for name, values in result.items()):
        if "step" in values.dims or values.dtype.kind not in "biuf" or meaning.are_codes(values):
            continue
        stem, _, part = name.rpartition("_")
        is_reduced = meaning.is_reduced(values)
        is_tally = values.dtype.kind != "f" or values.attrs.get("units") == "step" or "reward" in (name, stem)
        own = stretches if "trial" in values.dims and (everywhere or is_tally) else {}
        if is_reduced:
            if part == "mean" and stem not in result and not meaning.is_of_other_seeds(result, name):
                yield stem, _reduced(result, stem, own)
        elif "seed" in (*values.dims, *values.coords):
            meaning.check_no_gaps(result, name)
            values = values if "seed" in values.dims else values.expand_dims("seed")
            values = _by_stretch(values, own) if own else _last_trial(values)
            summary = stats.summarize(values).to_dataset("statistic")
            if name in VARIABLES and VARIABLES[name].units != "reward":  # the others are never below 0
                summary["low"] = summary["low"].clip(min=0)
            yield name, summary


def _reduced(result: xr.Dataset, name: str, stretches: Stretches) -> xr.Dataset:
    mean = result[f"{name}_mean"]
    if stretches and not any("seed" in each.dims for each in stretches.values()):
        # The SD of an average over trials does not follow from the trials' own.
        return xr.Dataset({"mean": _by_stretch(mean, stretches).compute()})
    parts = [part for part in ("mean", "sd") if f"{name}_{part}" in result]
    summary = xr.Dataset({part: _last_trial(result[f"{name}_{part}"]) for part in parts})
    if meaning.is_censored(mean):
        share = meaning.share_found(result, f"{name}_mean")
        summary[stats.FOUND] = "not kept" if share is None else share
    return summary


def _by_stretch(values: xr.DataArray, stretches: Stretches) -> xr.DataArray:
    """Each agent's mean over each stretch, worked out as it is read, so that memory stays flat."""
    sizes = {OVER if dim == "trial" else dim: size for dim, size in values.sizes.items()}
    sizes[OVER] = len(stretches)

    def read(picks: Sequence[Any]) -> Array:
        place = dict(zip(sizes, picks, strict=True))
        chosen = np.arange(len(stretches))[place.pop(OVER)]
        inside = [list(stretches.values())[each].isel(place, missing_dims="ignore") for each in chosen]
        means = _means(values.variable.isel(place), inside)
        return means.transpose(*sizes).values

    coords = {
        name: each for name, each in values.coords.variables.items() if not {"trial", "seed"} & {*each.dims}
    }
    empty = xr.Variable(sizes, np.broadcast_to(0.0, tuple(sizes.values())), values.attrs)
    return xr.DataArray(lazy(empty, read), coords | {OVER: list(stretches)}, name=values.name)


def _means(history: xr.Variable, stretches: list[xr.Variable]) -> xr.Variable:
    """Reads some seeds at a time."""
    parts, seeds = [], history.sizes.get("seed", 1)
    for (run,) in cover([seeds], reading.READ_VALUES // 4 * seeds // history.size):
        part, *inside = (each.isel(seed=run, missing_dims="ignore") for each in (history, *stretches))
        part = part.compute().astype(float)
        parts.append(xr.Variable.concat([part.where(each).mean("trial") for each in inside], OVER))
    return xr.Variable.concat(parts, "seed") if len(parts) > 1 else parts[0]


def _last_trial(values: xr.DataArray) -> xr.DataArray:
    return values.isel(trial=-1, missing_dims="ignore")
