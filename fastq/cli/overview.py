"""A study before it runs, and a result after: what `fastq run --dry-run` and `fastq show` print."""

import time

import numpy as np
import pandas as pd
import xarray as xr

from fastq import simulate, stats
from fastq.request.request import Request
from fastq.request.variables import VARIABLES

PROBE_UPDATES, PROBE_BYTES, PROBE_VARIANTS, LEAST_AGENTS = 2**26, 2**27, 6, 256


def estimate_seconds(request: Request, threads: int | None, device: str) -> float:
    """Time a short sample of the work here, and scale it up. Writing to disk is not counted."""
    variants, rates = request.grid.variants, []
    for number in np.random.default_rng(0).permutation(len(variants))[:PROBE_VARIANTS]:
        variant = variants[number]
        trials = min(variant.num_trials, max(PROBE_UPDATES // (LEAST_AGENTS * variant.steps), 1))
        short = variant.model_copy(update={"num_trials": trials})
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
    """A row of statistics for each cell of each variable; for a history, of its last trial."""
    tables = []
    for name in sorted(VARIABLES, key=lambda name: len(VARIABLES[name].dims)):
        if "step" in VARIABLES[name].dims:
            continue
        if name in result:
            values = _last_trial(result[name])
            summary = stats.summarize(
                values if "seed" in values.dims else values.expand_dims("seed")
            ).to_dataset("statistic")
        elif f"{name}_mean" in result:
            summary = xr.Dataset({part: _last_trial(result[f"{name}_{part}"]) for part in ("mean", "sd")})
        else:
            continue
        table = summary.expand_dims(variable=[name]).to_dataframe().reset_index()
        labels = [column for column in table if column not in stats.SUMMARY]
        tables.append(table.astype(dict.fromkeys(labels, object)))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"variable": []})
    return table[
        sorted(table, key=lambda column: stats.SUMMARY.index(column) if column in stats.SUMMARY else -1)
    ]


def _last_trial(values: xr.DataArray) -> xr.DataArray:
    return values.isel(trial=-1, missing_dims="ignore")
