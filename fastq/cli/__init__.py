"""The command line: arguments in, messages out."""

from fastq.cli.commands import main

__all__ = ["main"]
