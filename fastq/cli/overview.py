"""A study before it runs, and a result after: what `fastq run --dry-run` and `fastq show` print."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from fastq import simulate, stats
from fastq.request.request import Request
from fastq.stats import meaning

PROBE_UPDATES, PROBE_BYTES, PROBE_VARIANTS, LEAST_AGENTS = 2**26, 2**27, 6, 256
STATISTICS = (stats.FOUND, *stats.SUMMARY)


def estimate_seconds(request: Request, threads: int | None, device: str) -> float:
    """Time a short sample of the work here, and scale it up. Writing to disk is not counted."""
    variants, rates = request.grid.variants, []
    for number in np.random.default_rng(0).permutation(len(variants))[:PROBE_VARIANTS]:
        variant = variants[number]
        trials = min(variant.num_trials, max(PROBE_UPDATES // (LEAST_AGENTS * variant.steps), 1))
        short = variant.model_copy(update={"num_trials": trials, "dtype": request.dtype})
        size = Request(short, 1, record=request.wanted).size
        seeds = max(min(PROBE_UPDATES // (trials * variant.steps), PROBE_BYTES // size, request.agents), 1)
        for count in (1, seeds):  # the first call compiles
            began = time.perf_counter()
            simulate(
                short,
                seeds=count,
                record=request.record,
                reduce=request.reduce,
                threads=threads,
                device=device,
            )
        rates.append((time.perf_counter() - began) / seeds * variant.num_trials / trials)
    return float(np.mean(rates)) * request.agents


def summary_table(result: xr.Dataset) -> pd.DataFrame:
    """A row of statistics for each cell of each variable; for a history, of its last trial.

    Traces, codes, and means over other seeds than the result's have none.
    """
    tables = []
    for name, summary in sorted(
        _summaries(result), key=lambda item: len(item[1].dims) + ("trial" in item[1])
    ):
        table = summary.expand_dims(variable=[name]).to_dataframe().reset_index()
        labels = [column for column in table if column not in STATISTICS]
        tables.append(table.astype(dict.fromkeys(labels, object)))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"variable": []})
    return table[sorted(table, key=lambda column: STATISTICS.index(column) if column in STATISTICS else -1)]


def _summaries(result: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    for name, values in ((str(name), values) for name, values in result.items()):
        if "step" in values.dims or values.dtype.kind not in "biuf" or meaning.are_codes(values):
            continue
        stem, _, part = name.rpartition("_")
        if meaning.is_reduced(values):
            if part == "mean" and stem not in result and not meaning.is_of_other_seeds(result, name):
                yield stem, _reduced(result, stem)
        elif "seed" in (*values.dims, *values.coords):
            meaning.check_no_gaps(result, name)
            values = _last_trial(values if "seed" in values.dims else values.expand_dims("seed"))
            yield name, stats.summarize(values).to_dataset("statistic")


def _reduced(result: xr.Dataset, name: str) -> xr.Dataset:
    mean = result[f"{name}_mean"]
    parts = [part for part in ("mean", "sd") if f"{name}_{part}" in result]
    summary = xr.Dataset({part: _last_trial(result[f"{name}_{part}"]) for part in parts})
    if meaning.is_censored(mean):
        share = meaning.share_found(result, f"{name}_mean")
        summary[stats.FOUND] = "not kept" if share is None else share
    return summary


def _last_trial(values: xr.DataArray) -> xr.DataArray:
    return values.isel(trial=-1, missing_dims="ignore")
