"""The `fastq` command, and how it ends.

Each subcommand imports what it alone needs, so that none waits for SciPy, matplotlib and Zarr together.
"""

import atexit
import codecs
import gc
import io
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import click

import fastq
from fastq.cli.audit import audit
from fastq.cli.console import PATH, device_option, print_table
from fastq.cli.fit import fit
from fastq.cli.run import run
from fastq.cli.show import show
from fastq.cli.theories import theories


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(fastq.__version__, prog_name="fastq")
def commands() -> None:
    """Simulate reinforcement-learning agents, audit claims about them, and fit them to choices."""


for command in (audit, fit, run, show, theories):
    commands.add_command(command)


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
