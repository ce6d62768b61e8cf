"""The exact median and interquartile mean, also of more seeds than fit in memory."""

import numpy as np

from fastq.arrays import Array
from fastq.stats import reading

DIGIT_BITS = 16


def middles(rows: reading.Rows, counts: Array) -> tuple[Array, Array]:
    """Each row's median, and the mean of its middle half. `counts` are of the values that are not NaN."""
    trimmed = counts // 4
    ranks = np.column_stack([trimmed, (counts - 1) // 2, counts // 2, counts - trimmed - 1]).clip(min=0)
    if rows.seeds > reading.LONGEST_ROW:
        values = select(rows, ranks)
        iqm = _middle_mean(rows, values[:, 0], values[:, 3], trimmed, counts - 2 * trimmed)
    else:
        ordered = np.sort(np.hstack([x for (x,) in rows.floats()]), axis=-1)  # NaN sorts last
        values, places = np.take_along_axis(ordered, ranks, axis=-1), np.arange(rows.seeds)
        middle = (ranks[:, :1] <= places) & (places <= ranks[:, 3:])
        iqm = ordered.sum(axis=-1, where=middle) / (counts - 2 * trimmed)
    median = values[:, 1:3].mean(axis=-1)
    return np.where(counts > 0, median, np.nan), np.where(counts > 0, iqm, np.nan)


def _middle_mean(rows: reading.Rows, low: Array, high: Array, trimmed: Array, kept: Array) -> Array:
    """Of what lies strictly between the quartiles, and of the ties with them that are not trimmed."""
    total, up_to_low, from_high = np.zeros((3, len(low)))
    for (x,) in rows.floats() if (low < high).any() else ():
        total += np.where((x > low[:, None]) & (x < high[:, None]), x, 0).sum(axis=-1)
        up_to_low += (x <= low[:, None]).sum(axis=-1)
        from_high += (x >= high[:, None]).sum(axis=-1)
    total += low * (up_to_low - trimmed) + high * (from_high - trimmed)
    return np.where(low < high, total / kept, low)


def select(rows: reading.Rows, ranks: Array) -> Array:
    """The values at [row, k] ranks, by radix selection: each pass over the data settles one digit."""
    dtype = rows.variables[0].dtype.newbyteorder("=")
    bits = 8 * dtype.itemsize
    width = min(DIGIT_BITS, bits)
    ranks, prefixes = ranks.copy(), np.zeros(ranks.shape, f"u{dtype.itemsize}")
    for shift in range(bits - width, -1, -width):
        tallies = [{prefix: np.zeros(2**width, int) for prefix in each.tolist()} for each in prefixes]
        for (table,) in rows.runs():
            for row, by_prefix in zip(table, tallies, strict=True):
                keys = _keys((row[~np.isnan(row)] if dtype.kind == "f" else row).astype(dtype)) >> shift
                for prefix, tally in by_prefix.items():
                    digits = keys if shift + width == bits else keys[keys >> width == prefix] & (2**width - 1)
                    tally += np.bincount(digits.astype(np.intp), minlength=2**width)
        for (number, k), prefix in np.ndenumerate(prefixes):
            tally = tallies[number][int(prefix)]
            digit = int(np.argmax(tally.cumsum() > ranks[number, k]))
            ranks[number, k] -= tally[:digit].sum()
            prefixes[number, k] = int(prefix) << width | digit
    return _values(prefixes, dtype).astype(float)


def _keys(values: Array) -> Array:
    """Unsigned integers in the same order as the values."""
    bits = values.view(f"u{values.itemsize}")
    return bits ^ _flips(values.dtype, negative=bits)


def _values(keys: Array, dtype: np.dtype[np.generic]) -> Array:
    return (keys ^ _flips(dtype, negative=~keys)).view(dtype)


def _flips(dtype: np.dtype[np.generic], negative: Array) -> Array:
    """The sign bit, and all the bits of a negative float, as the top bit of `negative` tells."""
    top = 8 * dtype.itemsize - 1
    sign = negative.dtype.type((dtype.kind in "fi") << top)
    return -(negative >> top) | sign if dtype.kind == "f" else np.asarray(sign)
