"""The agents of a chunk: their labels, their own numbers, and which variant each belongs to."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.request.request import Request
from fastq.request.seeds import as_array
from fastq.run.variant import Cohort
from fastq.storage.tiling import Region, shape_of

LONG_RUN = 1024  # agents of one variant in a row, enough to be worth a call of their own


class Run(NamedTuple):
    """Agents of one variant that lie side by side in the kernels' outputs."""

    variant: int
    place: slice
    cohort: Cohort


def runs_in(request: Request, region: Region) -> tuple[list[Run], Array | None]:
    """If the variants are too mixed, the agents are put in a new order, which is returned too."""
    cohort, codes = _cohort(request, region), _part(request.grid.codes, region)
    if codes.size == 1:
        return [Run(codes.item(), slice(0, len(cohort.labels)), cohort)], None
    variants, order = np.broadcast_to(codes, shape_of(region)).ravel(), None
    if np.count_nonzero(np.diff(variants)) >= max(len(np.unique(codes)), len(variants) // LONG_RUN):
        order = np.argsort(variants, kind="stable")
        variants = variants[order]
    runs = []
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(variants)) + 1).tolist(), len(variants)]):
        place = slice(first, last)
        runs.append(Run(variants[first], place, _some(cohort, place if order is None else order[place])))
    return runs, order


def _cohort(request: Request, region: Region) -> Cohort:
    shape = shape_of(region)
    labels = np.broadcast_to(as_array(request.seeds[region[-1]]), shape).ravel()
    parts = {name: _part(request.grid.numbers[name], region) for name in request.grid.by_agent}
    if not parts:
        return Cohort(labels, np.empty(0, np.int32), {})
    varying = np.broadcast_shapes(*(part.shape[:-1] for part in parts.values()))
    cells = np.broadcast_to(np.arange(math.prod(varying), dtype=np.int32).reshape(varying), shape).ravel()
    swept = {name: np.broadcast_to(part, (*varying, part.shape[-1])) for name, part in parts.items()}
    return Cohort(labels, cells, {name: each.reshape(-1, each.shape[-1]) for name, each in swept.items()})


def _part(array: Array, region: Region) -> Array:
    """The region of an array that has length 1 along the dimensions it does not vary on."""
    lengths = array.shape[: len(region)]
    return array[*(part if length > 1 else slice(None) for part, length in zip(region, lengths, strict=True))]


def _some(cohort: Cohort, agents: Array | slice) -> Cohort:
    """These agents, with only the cells that they are in."""
    labels = cohort.labels[agents]
    if not cohort.swept:
        return cohort._replace(labels=labels)
    cells = cohort.cells[agents]
    used = np.bincount(cells, minlength=max(map(len, cohort.swept.values()))) > 0
    new_numbers = used.cumsum(dtype=np.int32) - 1
    return Cohort(labels, new_numbers[cells], {name: values[used] for name, values in cohort.swept.items()})
