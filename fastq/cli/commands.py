"""The commands.

They import what they alone need, so that none waits for SciPy, matplotlib and Zarr together.
"""

import atexit
import codecs
import gc
import io
import sys
import unicodedata
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import click
import xarray as xr

import fastq
from fastq.checks import in_bytes
from fastq.cli.audit import audit
from fastq.cli.console import (
    PATH,
    UserPath,
    connect,
    device_option,
    overrides_option,
    print_table,
    scheduler_option,
    threads_option,
)
from fastq.cli.fit import fit
from fastq.cli.study import read_study, write_study
from fastq.cli.synopsis import synopsis
from fastq.cli.theories import theories
from fastq.request.phases import check_labels_hold
from fastq.request.request import Request
from fastq.request.seeds import MAX_AGENTS
from fastq.run.sampling import try_measures
from fastq.storage import files, format1, origin, results, tables
from fastq.storage.trials import TrialTable

MOST_ROWS = 48
NETCDF_ENDINGS = (".nc", ".nc4", ".netcdf")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(fastq.__version__, prog_name="fastq")
def commands() -> None:
    """Simulate Q-learning agents with a dopamine-surge model of addiction."""


commands.add_command(audit)
commands.add_command(fit)
commands.add_command(theories)


@commands.command()
@click.option("--out", type=PATH, default="reproduction", help="The folder to write to.")
@click.option("--seeds", type=click.IntRange(1, 10**7), default=10_000, help="Agents in each condition.")
@device_option
def reproduce(out: Path, seeds: int, device: str) -> None:
    """Draw the paper's figures, for one seed and across many."""
    from fastq.paper.reproduction import reproduce

    if sys.stderr.isatty():
        click.echo("Running the paper's experiments (the first run also compiles kernels)", err=True)
    table = reproduce(out, seeds, device)
    print_table(table, f"Means over {seeds:,} seeds, with 95% intervals")
    click.echo(f"Figures and data are in {out}")


@commands.command()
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
    arguments = read_study(study, [*overrides, *([f"seeds={seeds}"] if seeds else [])])
    request = Request(**arguments)
    check_labels_hold(request.grid.config, request.grid.axes)
    try_measures(request)
    click.echo(f"{request.agents:,} agents, {in_bytes(request.size)} before compression")
    if out is None or dry_run:
        from fastq.cli.overview import estimate_seconds

        seconds = estimate_seconds(request, threads, device)
        duration = f"{seconds:.2g} s" if seconds < 60 else timedelta(seconds=round(seconds))
        click.echo(f"About {duration} on this machine, apart from compiling and writing")
        return
    as_netcdf = out.suffix.lower() in NETCDF_ENDINGS
    if as_netcdf and out.exists():
        with fastq.open(out) as saved:
            results.check_same(out, saved, request)
    else:
        if as_netcdf:
            files.check_netcdf(out, request.size)
        with connect(scheduler) as client:
            store = None if as_netcdf else out
            result = fastq.simulate(**arguments, store=store, client=client, threads=threads, device=device)
        if as_netcdf:
            files.write_netcdf(out, result)
    click.echo(f"The result is in {out}")


@commands.command()
@click.argument("path", type=UserPath(exists=True))
@click.option("--csv", type=PATH, help="Write the whole summary table to this file.")
@click.option("--study", type=PATH, help="Write the study file that runs this again.")
@click.option("--trials", type=PATH, help="Write a row for each step to this .csv or .parquet file.")
@click.option(
    "--over", multiple=True, metavar="START:END", help="Average histories over these trials, as in 35:40."
)
def show(path: Path, csv: Path | None, study: Path | None, trials: Path | None, over: Sequence[str]) -> None:
    """Print a saved result's request, progress and summary."""
    from fastq.cli import summary
    from fastq.storage.progress import survey

    spans = list(map(summary.read_span, over))
    if trials:
        tables.writer_for(trials)
    for target in (csv, study, trials):
        if target and not target.exists():
            files.check_writable(target)
    unfinished = results.is_unfinished(path)
    try:
        result, done = survey(path) if unfinished else (fastq.open(path), None)
    except files.Damaged as damage:
        if not (study and "request" in (attrs := results.surviving_attrs(path))):
            raise
        _show_request(xr.Dataset(attrs=attrs), study)
        if csv or trials:
            raise
        click.echo(damage)
        return
    if _show_request(result, study):
        if format1.unfinished_attrs(path):
            raise ValueError(f"{path} {format1.CANNOT_RESUME}")
        click.echo(_progress(result, done))
    if unfinished:
        if csv or trials:
            raise ValueError(f"{path} is unfinished, so it has no {'summary' if csv else 'trials'} to write")
        return
    if trials:
        tables.write_table(trials, TrialTable(result))
        click.echo(f"The trials are in {trials}")
    summaries = summary.summarise(result, spans)
    if summaries:
        shown, notes = summary.for_screen(summaries, MOST_ROWS)
        print_table(shown, "Over seeds, with 95% intervals")
        click.echo("".join(f"{note}\n" for note in notes), nl=False)
    if csv:
        files.write_new(csv, files.as_csv(summary.as_table(summaries)))


def _show_request(result: xr.Dataset, study: Path | None) -> bool:
    """Print it, and write it as a study. A joined result has none."""
    try:
        request = Request(**fastq.request_of(result))
    except origin.JoinedError as error:
        if study:
            raise
        click.echo(f"No request is shown: {error}.")
        return False
    click.echo(synopsis(request) + "\n")
    if study:
        files.write_new(study, write_study(request))
        click.echo(f"The study is in {study}")
    return True


def _progress(result: xr.Dataset, done: int | None) -> str:
    asked = origin.recorded(result)
    if done is not None:
        share = done / asked.agents
        return f"Unfinished: {done:,} of {asked.agents:,} agents ({share:.0%}). Run it again to resume."
    part = "" if results.is_whole(result, asked) else "a selection from "
    return f"Finished: {part}{asked.agents:,} agents, {in_bytes(result.nbytes)} before compression."


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """In place of a character that the output's encoding lacks: a Greek letter's name, or an escape."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    *kind, name = unicodedata.name(character, "unnamed").lower().split()
    if kind[:1] != ["greek"] or kind[-1] != "letter":
        name = "-" if character == "−" else ascii(character)[1:-1]
    return name.replace("lamda", "lambda"), error.start + 1


def main(arguments: Sequence[str] | None = None) -> None:
    # A full collection of Numba's and xarray's objects takes a fifth of a second, and frees almost nothing.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    codecs.register_error("fastq", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="fastq")
    try:
        commands.main(arguments, "fastq", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort as error:
        if isinstance(error.__cause__, EOFError):  # click takes any file that ends early for the keyboard
            _fail(f"a file ended early: {error.__cause__}", 1)
        _fail("interrupted", 130)
    except (ValueError, OSError, MemoryError, OverflowError, RuntimeError) as error:
        _fail(str(error) or type(error).__name__, 1)


def _fail(message: str, status: int) -> None:
    click.echo(f"fastq: error: {' '.join(message.split())}", err=True)
    sys.exit(status)
