"""Tasks: `World`, and ready-made ones. To sweep several of one kind, name each with `.replace(name=...)`."""

from fastq.worlds.builders import chain, choice, corridor, random_walk

__all__ = ["chain", "choice", "corridor", "random_walk"]
