"""Saved variables that are read on demand, with `seed` innermost in memory as in a fresh result.

NumPy sums pairwise only along the innermost axis. In any other order, a float32 mean over a
million seeds is many standard errors off.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from fastq.arrays import Array
from fastq.storage.files import GROUP, Damaged

LABELS_A_READ = 2**22
Read = Callable[[Sequence[Any]], Array]  # from a rising slice or array for each dimension


def lazy(like: xr.Variable, read: Read) -> xr.Variable:
    """As xarray's guide to backends has it."""
    data: Any = indexing.LazilyIndexedArray(_OnDemand(like.shape, like.dtype, read))
    return xr.Variable(like.dims, data, like.attrs)


def writable(variables: Mapping[str, xr.Variable]) -> dict[Any, xr.Variable]:
    """Lazy variables that are copied into memory when written to, as xarray does for any file."""
    opened = xr.open_dataset(
        cast(Any, xr.Dataset(variables)), engine=_AsItIs, cache=False, create_default_indexes=False
    )
    return dict(opened.variables)


class _AsItIs(BackendEntrypoint):
    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.Dataset:
        return filename_or_obj


class _OnDemand(BackendArray):
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], read: Read) -> None:
        self.shape, self.dtype, self.read = shape, dtype, read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        # xarray fails on an empty slice that runs backward.
        picks = (
            slice(0, 0) if isinstance(pick, slice) and not range(length)[pick] else pick
            for pick, length in zip(key.tuple, self.shape, strict=True)
        )
        key = type(key)(tuple(picks))
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._get)

    def _get(self, key: tuple[Any, ...]) -> Array:
        single = [isinstance(pick, int | np.integer) for pick in key]
        values = self.read([np.array([pick]) if one else pick for pick, one in zip(key, single, strict=True)])
        return values[*(0 if one else slice(None) for one in single), ...]


@dataclass(frozen=True)
class Watched:
    """Reads a variable that xarray opened, while the file that stands for the result stays the same."""

    name: str
    variable: xr.Variable
    path: Path
    identity: tuple[int, ...] | None

    def __call__(self, picks: Sequence[Any]) -> Array:
        try:
            values = self.variable[tuple(picks)].values
        except (RuntimeError, ValueError) as error:
            raise Damaged(f"{self.path} is damaged: {self.name} cannot be read ({error})") from error
        finally:
            if identity_of(self.path) != self.identity:
                raise Damaged(f"{self.path} has moved or changed since it was opened; open it again")
        if "seed" not in self.variable.dims:
            return values
        order = np.roll(range(values.ndim), -1 - self.variable.dims.index("seed"))
        return np.ascontiguousarray(values.transpose(order)).transpose(np.argsort(order))


def identity_of(path: Path) -> tuple[int, ...] | None:
    try:
        status = (path / GROUP if (path / GROUP).exists() else path).stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def seed_index(labels: xr.Variable) -> pd.Index:
    """A range if the labels are one, found without holding them all."""
    if labels.dtype.kind == "i" and labels.size > LABELS_A_READ:
        start, second = map(int, labels[:2].values)
        step = second - start or 1
        index = pd.RangeIndex(start, start + step * labels.size, step)
        parts = (slice(first, first + LABELS_A_READ) for first in range(0, labels.size, LABELS_A_READ))
        if all(np.array_equal(labels[part].values, index[part]) for part in parts):
            return index
    return pd.Index(labels.values)
