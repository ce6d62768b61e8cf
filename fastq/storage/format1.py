"""What can be told of a store in format 1, which kept no list of its files."""

import itertools
from pathlib import Path
from typing import Any

from fastq.storage.files import GROUP, UNFINISHED, Damaged, read_metadata
from fastq.storage.tiling import Tiling

CANNOT_RESUME = "was begun in format 1, which cannot be resumed; run its request again at another path"
# Zarr writes no file for a chunk of nothing but NaN or 0, which only these variables never have.
NEVER_BLANK = ("q", "q_final", "mean_rpe", "reward", "steps", "visits")


def unfinished_attrs(path: Path) -> dict[str, Any]:
    """The attributes of a store that was left unfinished in format 1, if this is one."""
    return read_metadata(path / UNFINISHED / "group").get("attributes", {})


def check_files(path: Path, members: list[str]) -> None:
    """Refuse a group that lacks one of its members, or a chunk that must have been written."""
    for name in members:
        if not (array := read_metadata(path / name)):
            raise Damaged(f"{path} is damaged: {name}/{GROUP} is missing or corrupt")
        # What xarray saves has other keys, and may have been blanked on purpose.
        if name in NEVER_BLANK and array["chunk_key_encoding"].get("configuration") == {"separator": "."}:
            chunks = Tiling(array["shape"], array["chunk_grid"]["configuration"]["chunk_shape"])
            for place in itertools.product(*map(range, chunks.grid)):
                if not (path / name / (key := ".".join(["c", *map(str, place)]))).exists():
                    raise Damaged(f"{path} is damaged: {name}/{key} is missing")
