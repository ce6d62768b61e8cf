"""Writing a long table part by part, as CSV or Parquet."""

import filecmp
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastq.storage.files import as_text, drafting

Parts = Iterable[pd.DataFrame]
NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")


def writer_for(path: Path) -> Callable[[Path, Parts], None]:
    if (ending := path.suffix.lower()) == ".csv":
        return _write_csv
    if ending not in (".parquet", ".pq"):
        raise ValueError(f"{path} must end in .csv or .parquet")
    if not find_spec("pyarrow"):
        raise RuntimeError("Parquet needs pyarrow; in fastq's folder, run: pip install '.[parquet]'")
    return _write_parquet


def write_table(path: Path, parts: Parts) -> None:
    """A file that is already there must hold the very same."""
    with drafting(path) as draft:
        writer_for(path)(draft, parts)
        if path.exists() and not filecmp.cmp(draft, path, shallow=False):
            raise FileExistsError(f"{path} holds something else; choose another path")


def _write_csv(path: Path, parts: Parts) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, part in enumerate(parts):
            spelled = pd.DataFrame({name: _spelled(column) for name, column in part.items()}, copy=False)
            spelled.to_csv(file, header=not number, index=False, lineterminator="\n", na_rep="NA")


def _spelled(column: pd.Series) -> Any:
    """As R and spreadsheets read it rightly."""
    if column.dtype == bool:
        return pd.Categorical.from_codes(column.to_numpy(np.int8), ["FALSE", "TRUE"])
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    names = [name if NEGATIVE.fullmatch(str(name)) else as_text(name) for name in column.cat.categories]
    # The code of a missing value is -1.
    return pd.Series(np.array([*names, None], object)[column.cat.codes], dtype=object)


def _write_parquet(path: Path, parts: Parts) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    with ExitStack() as stack:
        writer = None
        for part in parts:
            table = pa.Table.from_pandas(part, preserve_index=False)
            writer = writer or stack.enter_context(parquet.ParquetWriter(path, table.schema))
            writer.write_table(table)
