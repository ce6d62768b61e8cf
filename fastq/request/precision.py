"""Choosing a float type where the user has not."""

from fastq.request.grid import Grid


def enough_precision(grid: Grid) -> str:
    return "float32"
