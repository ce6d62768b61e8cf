"""`fastq fit`: fit models to a table of choices, and write tables and a report."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fastq.checks import unknown
from fastq.cli.console import PATH, UserPath, print_table, threads_option
from fastq.models import naming
from fastq.models.declarations import Parameter
from fastq.models.model import Model, settable
from fastq.storage import files

if TYPE_CHECKING:
    from fastq.fitting.analysis import Analysis
    from fastq.fitting.reading.errors import Argument


def listing(name: str, metavar: str, description: str, **more: Any) -> Any:
    """An option that takes several items, between commas or by being repeated."""

    def split(context: Any, option: Any, given: Sequence[str]) -> list[str]:
        return [item.strip() for each in given for item in each.split(",") if item.strip()]

    return click.option(
        name, multiple=True, metavar=f"{metavar},...", help=description, callback=split, **more
    )


@click.command()
@click.argument("data", type=UserPath(exists=True, dir_okay=False))
@listing("--model", "NAME", "A built-in model, or file.py:Class. Several are compared.", required=True)
@click.option("--out", type=PATH, default="fit", help="The folder to write to.")
@click.option(
    "--method",
    type=click.Choice(["hierarchical", "map", "mle"], case_sensitive=False),
    default="hierarchical",
)
@listing("--free", "NAME", "The parameters to fit.  [default: all that are not set]")
@listing("--set", "NAME=VALUE", "Fix a parameter or an option.")
@listing("--bounds", "NAME=LOW:HIGH", "Narrow a parameter's limits, as in beta=0:10.")
@click.option(
    "--by", metavar="COLUMN", help="The column of groups, or 'none'.  [default: group, if there is one]"
)
@listing("--columns", "HEADING=NAME", "Other names for the table's columns, as in Response=choice.")
@listing("--actions", "LABEL", "All of the task's choices.  [default: the table's]")
@listing("--states", "LABEL", "All of its states, for a table of steps.")
@listing("--outcomes", "CODE=REWARD", "What each outcome pays, as in win=1,loss=0.")
@click.option("--confidence", type=click.FloatRange(0, 1, min_open=True, max_open=True), default=0.95)
@click.option("--seed", type=click.IntRange(0), default=0, help="For the search and the sampling.")
@threads_option
def fit(data: Path, out: Path, by: str | None, **options: Any) -> None:
    """Fit models to a table of choices, and write tables and a report."""
    from fastq.fitting import report
    from fastq.fitting.analysis import Analysis

    models = _models(options.pop("model"), options.pop("free"), _pairs("--set", options.pop("set")))
    bounds = {name: _bounds(name, text) for name, text in _pairs("--bounds", options.pop("bounds")).items()}
    choices = _read(data, *map(options.pop, ("columns", "actions", "states", "outcomes")))
    if data.resolve() in {(out / name).resolve() for name in report.FILES}:
        raise ValueError(f"{data} would be written over; choose another folder")
    files.claim_folder(out, report.FILES)
    is_pooled = by is not None and by.casefold() == "none"
    analysis = Analysis.of(models, choices, bounds=bounds, by=False if is_pooled else by, **options)
    report.write_report(analysis, data.name, out)
    _print(analysis)
    click.echo(f"The report is {out / report.REPORT}, and the tables are beside it")


def _print(analysis: "Analysis") -> None:
    from fastq.fitting import report

    click.echo(click.wrap_text(report.description(analysis)) + "\n")
    for name, fitted in analysis.models.items():
        level = fitted.fit.attrs["confidence"]
        shown = f"centres, with {level:.0%} intervals" if "centre" in fitted.fit else "medians and quartiles"
        tables = {
            shown: report.groups_table,
            "differences": report.differences_table,
            "warnings": report.warnings_table,
        }
        for title, make in tables.items():
            if len(table := make(fitted)):
                print_table(table, f"{name}: {title}")
    print_table(report.models_table(analysis), "All subjects together")


def _pairs(option: str, items: Sequence[str]) -> dict[str, str]:
    for item in items:
        if not re.fullmatch(".+=.+", item):
            raise ValueError(f"{option} {item}: must look like NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in (item.rpartition("=") for item in items)}


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{option}: {text!r} is not a number") from None


def _bounds(name: str, text: str) -> tuple[float | None, ...]:
    if text.count(":") != 1:
        raise ValueError(f"--bounds {name}={text}: must look like {name}=0:10, or {name}=:10")
    return tuple(_number(f"--bounds {name}", end) if end else None for end in text.split(":"))


def _models(names: list[str], free: list[str], fixed: dict[str, str]) -> dict[str, tuple[Model, list[str]]]:
    """Each model with its free parameters. It takes those of `free` and `fixed` that it has."""
    from fastq.fitting.space import space_of

    if not names:
        raise click.UsageError("Missing option '--model'.")
    given = {name: naming.as_model(naming.load(name, Path())) for name in names}
    everyones = {name: each for model in given.values() for name, each in settable(type(model)).items()}
    for name in (*free, *fixed):
        if name not in everyones:
            raise unknown("parameter", name, everyones)
        if name in free and name in fixed:
            raise ValueError(f"{name} is both set and free")

    models, classes = {}, [type(model).__name__ for model in given.values()]
    for (reference, model), name in zip(given.items(), classes, strict=True):
        own = settable(type(model))
        model = model.replace(
            **{each: _value(own[each], text) for each, text in fixed.items() if each in own}
        )
        wanted = [
            each for each in free or space_of(model, None, {}, {}).names if each in own and each not in fixed
        ]
        if not wanted:
            raise ValueError(f"{name} has no free parameter; it has {', '.join(own) or 'none at all'}")
        models[name if classes.count(name) == 1 else reference] = model, wanted
    return models


def _value(declaration: Any, text: str) -> Any:
    """A Parameter reads text for itself."""
    return int(text) if text.isdigit() and not isinstance(declaration, Parameter) else text


def _read(data: Path, columns: list[str], actions: list[str], states: list[str], outcomes: list[str]) -> Any:
    from fastq.fitting.reading import cells, read_choices
    from fastq.fitting.reading.errors import TableError

    pays = _pairs("--outcomes", [each if "=" in each else f"{each}={each}" for each in outcomes])
    paid = {code: _number("--outcomes", reward) for code, reward in pays.items()}
    try:
        return read_choices(
            data,
            columns=_pairs("--columns", columns),
            actions=list(map(cells.label, actions)) or None,
            states=list(map(cells.label, states)) or None,
            outcomes=paid or None,
        )
    except TableError as error:
        raise ValueError(error.worded(_as_option)) from None


def _as_option(argument: "Argument") -> str:
    """In the terms of the command line: `outcomes={'win': 1}` is `--outcomes win=1`."""
    example = argument.example or ()
    items = [f"{key}={example[key]}" for key in example] if isinstance(example, dict) else map(str, example)
    return f"--{argument.name} {','.join(items)}".strip()
