"""The type of a NumPy array, for annotations, and what NumPy is slow to do."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def distinct_columns(rows: Any, length: int) -> tuple[Array, Array]:
    """The position of the first column of each kind, and each column's kind.

    Hashing is many times faster than `np.unique(axis=1)`.
    """
    kinds, count = np.zeros(length, np.int64), 1
    for row in rows:
        if count < length and (row != row[0]).any():
            codes, values = pd.factorize(row, use_na_sentinel=False)
            kinds, values = pd.factorize(kinds * len(values) + codes) if count > 1 else (codes, values)
            count = len(values)
    firsts = np.empty(count, np.int64)
    firsts[kinds[::-1]] = np.arange(length)[::-1]  # the last assignment stands
    return firsts, kinds
