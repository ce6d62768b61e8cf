"""Reading results that may be larger than memory, a bounded piece at a time."""

import itertools
import math
import tempfile
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import xarray as xr

from fastq.arrays import Array

READ_VALUES = 2**24


def cover(shape: Sequence[int], most: int) -> Iterator[tuple[slice, ...]]:
    """Blocks of at most `most` entries, or of one, that cover an array in C order."""
    slices: list[list[slice]] = []
    for length in reversed(shape):
        step = max(min(length, most), 1)
        slices.insert(0, [slice(first, min(first + step, length)) for first in range(0, length, step)])
        most //= max(length, 1)
    return itertools.product(*slices)


def some_seeds(data: xr.DataArray) -> Iterator[xr.DataArray]:
    """The data, for a run of seeds at a time."""
    seeds = data.sizes["seed"]
    for (some,) in cover([seeds], READ_VALUES * seeds // data.size):
        yield data.isel(seed=some).compute()


def all_seeds(data: xr.Variable, sizes: Mapping[Hashable, int]) -> Iterator[Array]:
    """The data broadcast to [*sizes, seed], for each block of `blocks_of` in turn."""
    seeds, blocks = data.sizes["seed"], blocks_of(sizes, data.sizes["seed"])
    outer = data.get_axis_num("seed")
    columns = math.prod(data.shape[outer + 1 :])
    in_order = [dim for dim in data.dims if dim != "seed"] == list(sizes)
    # A store's files hold all of a seed's columns, so each block would unpack every one again.
    if in_order and columns > 1 and columns * seeds > READ_VALUES and not data._in_memory:
        for place, group in itertools.groupby(blocks, lambda block: [part.start for part in block[:outer]]):
            yield from _through_a_file(data[tuple(place)], list(group))
        return
    for block in blocks:
        region = dict(zip(sizes, block, strict=True))
        shape = {dim: part.stop - part.start for dim, part in region.items()} | {"seed": seeds}
        yield data.isel(region, missing_dims="ignore").compute().set_dims(shape).values


def blocks_of(sizes: Mapping[Hashable, int], seeds: int) -> Iterator[tuple[slice, ...]]:
    return cover(list(sizes.values()), READ_VALUES // seeds)


def _through_a_file(cell: xr.Variable, blocks: list[tuple[slice, ...]]) -> Iterator[Array]:
    """Read [seed, ...] once, into a temporary file with each column's seeds side by side."""
    seeds, columns = len(cell), cell.size // len(cell)
    runs = [run for (run,) in cover([seeds], READ_VALUES // columns)]
    with tempfile.TemporaryFile() as file:
        for run in runs:
            file.write(np.ascontiguousarray(cell[run].values.reshape(-1, columns).T).data)
        done = 0
        for block in blocks:
            shape = [part.stop - part.start for part in block]
            values = np.empty((math.prod(shape), seeds), cell.dtype)
            for run in runs:
                tile = values[:, run]
                file.seek((run.start * columns + done * tile.shape[1]) * values.itemsize)
                tile[...] = np.frombuffer(file.read(tile.nbytes), cell.dtype).reshape(tile.shape)
            done += len(values)
            yield values.reshape(*shape, seeds)
