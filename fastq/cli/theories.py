"""`fastq theories`."""

from pathlib import Path
from typing import Any

import click

from fastq.cli.console import PATH, device_option, print_table, say


@click.command()
@click.option("--out", type=PATH, default="theories", help="The folder to write to.")
@click.option("--seeds", default=100, help="Agents in each condition.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="FILE.py:NAME",
    help="Add a column: a class or a Theory in a file, or a built-in model's name. Repeat it for more.",
)
@click.option("--alone", is_flag=True, help="Leave out the published theories.")
@click.option(
    "--experiment",
    "experiments",
    multiple=True,
    metavar="NAME",
    help="Run only this one, such as saccharin. Repeat it for more.",
)
@click.option("--spread", default=2.0, help="The neighbourhood's factor; 1 leaves it out.")
@device_option
def theories(
    out: Path, models: tuple[str, ...], alone: bool, experiments: tuple[str, ...], **options: Any
) -> None:
    """Put the theories of addiction to seven classic experiments."""
    from fastq.models import naming
    from fastq.theories import EXPERIMENTS, PUBLISHED, Theory, compare, report

    if alone and not models:
        raise ValueError("--alone leaves nothing to run; add a --model")
    added = [naming.load(each, Path(), also=Theory) for each in models]
    columns = [] if alone else list(PUBLISHED)
    for given, each in zip(models, added, strict=True):
        theory = each if isinstance(each, Theory) else Theory(each)
        if not alone and theory in PUBLISHED:
            raise ValueError(f"--model {given} is a column already; add --alone to leave out the others")
        if theory.name in [other.name for other in columns]:
            raise ValueError(
                f"--model {given}: two columns are called {theory.name!r}; "
                "leave one out, or give a Theory in your file another name"
            )
        columns.append(theory)
    result = compare(columns, experiments=experiments or tuple(EXPERIMENTS), out=out, **options)

    print_table(report.overview(result), "Verdicts")
    for note in filter(None, [report.caption(result), report.both_answer(result)]):
        say(note)
    click.echo(f"The report is {out / 'report.html'}")
