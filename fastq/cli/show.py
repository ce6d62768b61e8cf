"""`fastq show`."""

from collections.abc import Sequence
from pathlib import Path

import click
import xarray as xr

import fastq
from fastq.checks import in_bytes
from fastq.cli.console import PATH, UserPath, print_table
from fastq.cli.study import write_study
from fastq.cli.synopsis import synopsis
from fastq.request.request import Request
from fastq.storage import files, format1, matching, origin, results, tables
from fastq.storage.trials import TrialTable

MOST_ROWS = 48


@click.command()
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
        for note in notes:
            click.echo(note)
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
    part = "" if matching.is_whole(result, asked) else "a selection from "
    return f"Finished: {part}{asked.agents:,} agents, {in_bytes(result.nbytes)} before compression."
