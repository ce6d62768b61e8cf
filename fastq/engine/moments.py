"""Means and standard deviations over seeds, in float64, from pieces that can be pooled."""

import numpy as np

from fastq.engine.codegen import jit
from fastq.engine.layout import Array

# Moments are arrays whose first axis has these three. NaN values are left out.
COUNT, MEAN, SQUARES = range(3)
SEGMENT = 512  # seeds that are summed together: few enough to stay in cache for a second pass


def empty_moments(cells: int, seeds: int, columns: int) -> Array:
    return np.zeros((3, -(-seeds // SEGMENT), cells, columns))


@jit
def measure(values: Array, seeds: int, out: Array, cell: int, segment: int, first: int, last: int) -> None:
    """Fill columns `first` to `last` of one segment, from `values[cell * seeds + seed, column]`."""
    count = out[COUNT, segment, cell, first:last]
    mean = out[MEAN, segment, cell, first:last]
    squares = out[SQUARES, segment, cell, first:last]
    begin, end = cell * seeds + segment * SEGMENT, cell * seeds + min(seeds, (segment + 1) * SEGMENT)
    for agent in range(begin, end):
        row = values[agent, first:last]
        for column in range(len(row)):
            value = np.float64(row[column])
            count[column] += 1.0 if value == value else 0.0
            mean[column] += value if value == value else 0.0
    for column in range(len(mean)):
        mean[column] /= max(count[column], 1.0)
    for agent in range(begin, end):
        row = values[agent, first:last]
        for column in range(len(row)):
            deviation = np.float64(row[column]) - mean[column]
            squares[column] += deviation * deviation if deviation == deviation else 0.0


def pool(pieces: Array) -> Array:
    """The moments of all the pieces along the second axis together."""
    if pieces.shape[1] == 1:
        return pieces[:, 0]
    counts, means, squares = pieces
    count = counts.sum(axis=0)
    mean = (counts * means).sum(axis=0) / np.maximum(count, 1)
    return np.stack([count, mean, (squares + counts * (means - mean) ** 2).sum(axis=0)])


def mean_and_sd(moments: Array) -> tuple[Array, Array]:
    count, mean, squares = moments
    return np.where(count > 0, mean, np.nan), np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
