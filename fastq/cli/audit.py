"""`fastq audit`."""

from collections.abc import Sequence
from pathlib import Path

import click

import fastq
from fastq.cli.console import (
    PATH,
    UserPath,
    connect,
    device_option,
    overrides_option,
    print_table,
    say,
    scheduler_option,
    threads_option,
)
from fastq.cli.study import read_audit
from fastq.request.seeds import MAX_AGENTS

PAPER_SEEDS, LEAST_PAPER_SEEDS = 1000, 20


@click.command()
@click.argument("study", type=UserPath(exists=True, dir_okay=False), required=False)
@click.option("--out", type=PATH, default="audit", help="The folder to write to.")
@click.option(
    "--seeds",
    type=click.IntRange(2, MAX_AGENTS),
    help="Agents in each condition.  [default: the study's, or 1000]",
)
@overrides_option
@threads_option
@scheduler_option
@device_option
def audit(
    study: Path | None,
    out: Path,
    seeds: int | None,
    overrides: Sequence[str],
    threads: int | None,
    scheduler: str | None,
    device: str,
) -> None:
    """Test a study's claims across seeds and choices; with no study, the paper's findings."""
    from fastq.claims.summary import as_table, summaries

    if overrides and not study:
        raise click.UsageError("--set needs a study file; the paper's audit has its own settings.")
    if not study and (seeds or PAPER_SEEDS) < LEAST_PAPER_SEEDS:
        raise click.UsageError(f"--seeds: the paper's audit needs at least {LEAST_PAPER_SEEDS}.")
    arguments = study and read_audit(study, overrides, seeds)
    with connect(scheduler) as client:
        place = {"client": client, "threads": threads, "device": device}
        if arguments:
            verdicts = fastq.audit(**arguments, out=out, **place)
            table, notes = as_table(summaries(verdicts)), [verdicts.caption]
            title = "Verdicts"
        else:
            from fastq.paper.report import write_audit

            table, notes = write_audit(out, seeds or PAPER_SEEDS, **place)
            title = f"As published, over {seeds or PAPER_SEEDS:,} seeds"
    print_table(table, title, lines=True)
    for note in filter(None, notes):
        say(note)
    click.echo(f"The report is {out / 'report.html'}, and every result is in {out / 'audit.csv'}")
