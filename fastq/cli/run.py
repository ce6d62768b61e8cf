"""`fastq run`."""

import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import click
import numpy as np

import fastq
from fastq.checks import in_bytes
from fastq.cli.console import (
    PATH,
    UserPath,
    connect,
    device_option,
    overrides_option,
    scheduler_option,
    threads_option,
)
from fastq.cli.study import read_study
from fastq.request.phases import check_labels_hold
from fastq.request.request import Request
from fastq.request.seeds import MAX_AGENTS
from fastq.run.sampling import try_measures
from fastq.storage import files, matching

NETCDF_ENDINGS = (".nc", ".nc4", ".netcdf")
# The size of a dry run's sample.
PROBE_UPDATES, PROBE_BYTES, PROBE_VARIANTS, LEAST_AGENTS = 2**26, 2**27, 6, 256


@click.command()
@click.argument("study", type=UserPath(exists=True, dir_okay=False))
@click.option(
    "--out", type=PATH, help="A Zarr store that resumes and grows, or a netCDF file if it ends in .nc."
)
@overrides_option
@click.option("--seeds", type=click.IntRange(1, MAX_AGENTS), help="Override the number of seeds.")
@threads_option
@scheduler_option
@device_option
@click.option("--dry-run", is_flag=True, help="Only print the agents, size and estimated time.")
def run(
    study: Path,
    out: Path | None,
    overrides: Sequence[str],
    seeds: int | None,
    threads: int | None,
    scheduler: str | None,
    device: str,
    dry_run: bool,
) -> None:
    """Run a study file."""
    if out is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    arguments = read_study(study, overrides, seeds)
    request = Request(**arguments)
    check_labels_hold(request.grid.config, request.grid.axes)
    try_measures(request)
    click.echo(f"{request.agents:,} agents, {in_bytes(request.size)} before compression")
    if out is None or dry_run:
        seconds = estimate_seconds(request, threads, device)
        duration = f"{seconds:.2g} s" if seconds < 60 else timedelta(seconds=round(seconds))
        click.echo(f"About {duration} on this machine, apart from compiling and writing")
        return
    if out.suffix.lower() not in NETCDF_ENDINGS:
        with connect(scheduler) as client:
            fastq.simulate(**arguments, store=out, client=client, threads=threads, device=device)
    elif out.exists():
        with fastq.open(out) as saved:
            matching.check_same(out, saved, request)
    else:
        files.check_netcdf(out, request.size)
        with connect(scheduler) as client:
            result = fastq.simulate(**arguments, client=client, threads=threads, device=device)
        files.write_netcdf(out, result)
    click.echo(f"The result is in {out}")


def estimate_seconds(request: Request, threads: int | None, device: str) -> float:
    """Time a short sample of the work here, and scale it up. Writing to disk is not counted."""
    # A measure of the user's own may need trials that the sample lacks, so only its inputs are timed.
    record, reduce = (request.wanted, ()) if request.own_measures else (request.record, request.reduce)
    variants, rates = request.grid.variants, []
    for number in np.random.default_rng(0).permutation(len(variants))[:PROBE_VARIANTS]:
        variant = variants[number]
        trials = min(variant.num_trials, max(PROBE_UPDATES // (LEAST_AGENTS * variant.steps), 1))
        short = variant.model_copy(update={"num_trials": trials, "dtype": request.dtype})
        size = Request(short, 1, record=request.wanted).size
        seeds = max(min(PROBE_UPDATES // (trials * variant.steps), PROBE_BYTES // size, request.agents), 1)
        for count in (1, seeds):  # the first call compiles
            began = time.perf_counter()
            fastq.simulate(short, seeds=count, record=record, reduce=reduce, threads=threads, device=device)
        rates.append((time.perf_counter() - began) / seeds * variant.num_trials / trials)
    return float(np.mean(rates)) * request.agents
