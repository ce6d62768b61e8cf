"""Writing files without ever harming one that fastq did not make."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd
import xarray as xr
from rich.filesize import decimal

MANIFEST = ".fastq-files"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_writable(path: Path, size: int) -> None:
    """Refuse, before any work, a path that cannot take `size` bytes."""
    folder = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise PermissionError(f"{path} cannot be written: {folder} is not a writable folder")
    if size > (free := shutil.disk_usage(folder).free):
        raise OSError(
            errno.ENOSPC,
            f"the result needs {decimal(size)} before compression, and {decimal(free)} of disk is free; "
            "keep fewer variables with record=, or average over seeds with reduce=",
        )


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Write through a draft, so that a failure leaves no half of a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        write(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_new(path: Path, text: str) -> None:
    content = text.encode()
    if path.exists() and not (
        path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
    ):
        raise FileExistsError(f"{path} holds something else; choose another path")
    write_whole(path, lambda draft: draft.write_bytes(content))


def write_netcdf(path: Path, result: xr.Dataset) -> None:
    encoding = {name: {"zlib": True, "complevel": 1} for name in result.data_vars if result[name].ndim}
    write_whole(path, lambda draft: result.to_netcdf(draft, engine="netcdf4", encoding=encoding))


def claim_folder(folder: Path, names: Iterable[str]) -> None:
    """Make sure that files of these names may be written, or written again, in the folder."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, not a folder")
    manifest, wanted = folder / MANIFEST, set(names)
    ours = set(manifest.read_text().split()) if manifest.exists() else set()
    if foreign := sorted(name for name in wanted - ours if (folder / name).exists()):
        raise FileExistsError(f"{folder / foreign[0]} was not made by fastq; choose another folder")
    write_whole(manifest, lambda draft: draft.write_text("\n".join(sorted(ours | wanted))))


def as_csv(table: pd.DataFrame) -> str:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""

    def guard(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) else cell

    texts = table.select_dtypes(exclude=["number", "bool"]).astype(object).map(guard)
    return table.assign(**texts).to_csv(index=False, lineterminator="\n")
