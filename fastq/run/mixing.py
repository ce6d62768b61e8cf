"""Finding out whether a measure's value for one agent depends on the others that it is given."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from fastq.request.measures import MeasureError

Inputs = Mapping[str, xr.DataArray]
Piece = dict[str, slice]
ROUNDINGS = 128  # by which a sum may differ when NumPy or BLAS takes its terms in another order
SPOT_SEEDS = 4


@dataclass(frozen=True)
class Answered:
    """A measure, and what it gave for some agents."""

    call: Callable[[Inputs], Any]
    inputs: Inputs
    answer: xr.DataArray
    sizes: Mapping[str, int]  # of the sweep's dimensions and `seed`
    real: str

    def mixes_anywhere(self) -> bool:
        """For a small sample: each part alone, and one agent among others who are made to differ."""
        return any(map(self._differs_alone, self._pieces())) or any(map(self._feels_the_others, (2, -2)))

    def mixes_at_the_end(self) -> bool:
        """Cheap enough for every chunk, whose agents may show what the sample's did not."""
        piece = self._last(SPOT_SEEDS)
        return bool(piece) and self._differs_alone(piece)

    def _pieces(self) -> Iterator[Piece]:
        """Seeds go in pairs, because NumPy sums a lone agent's trials in another order."""
        for dim, size in self.sizes.items():
            width = 2 if dim == "seed" and size > 2 else 1
            for first in range(0, size if size > 1 else 0, width):
                yield {dim: slice(min(first, size - width), first + width)}

    def _last(self, seeds: int) -> Piece:
        kept = dict.fromkeys(self.sizes, 1) | {"seed": seeds}
        return {dim: slice(size - kept[dim], size) for dim, size in self.sizes.items() if size > kept[dim]}

    def _differs_alone(self, piece: Piece) -> bool:
        alone = self.call(
            {name: each.isel(piece, missing_dims="ignore") for name, each in self.inputs.items()}
        )
        return not (isinstance(alone, xr.DataArray) and self._agree(alone.variable, piece))

    def _feels_the_others(self, factor: int) -> bool:
        """Agents may all share their largest or smallest value, and then no part of them would differ."""
        piece, inputs = self._last(1), dict(self.inputs)
        for name, each in self.inputs.items():
            if "seed" in each.dims and each.dtype.kind in "biuf":
                with np.errstate(over="ignore"):
                    moved = (
                        np.full_like(each.values, factor > 0) if each.dtype == bool else _far(each, factor)
                    )
                own = tuple(piece.get(str(dim), slice(None)) for dim in each.dims)
                moved[own] = each.values[own]
                inputs[name] = each.copy(deep=False, data=moved)
        try:
            with np.errstate(all="ignore"):
                among = self.call(inputs)
        except MeasureError:  # it need not work on values that no agent could have
            return False
        is_alike = isinstance(among, xr.DataArray) and dict(among.sizes) == dict(self.answer.sizes)
        return is_alike and not self._agree(among.variable.isel(piece), piece)

    def _agree(self, found: xr.Variable, piece: Piece) -> bool:
        expected = self.answer.variable.isel(piece)
        if dict(found.sizes) != dict(expected.sizes):
            return False
        one, other = found.transpose(*expected.dims).values, expected.values
        if (is_equal := np.array_equal(one, other)) or not one.dtype.kind == other.dtype.kind == "f":
            return is_equal
        rounding = ROUNDINGS * max(np.finfo(other.dtype).eps, np.finfo(self.real).eps)
        scale = np.abs(other).max(initial=0, where=np.isfinite(other))
        return np.allclose(one, other, rtol=0, atol=rounding * scale, equal_nan=True)


def _far(array: xr.DataArray, factor: int) -> Any:
    return (abs(array.values) + 1) * np.array(factor).astype(array.dtype)
