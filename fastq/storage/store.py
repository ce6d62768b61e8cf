"""Streaming a result to a Zarr store that survives a kill. docs/sweeps.md has the format.

The store is built in `UNFINISHED`, beside a checkpoint that counts the chunks known to be
whole. At the end its parts move up, and last of all the file that makes them a Zarr group.
"""

import errno
import math
import os
import shutil
import time
import warnings
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pydantic_core
import xarray as xr
import zarr
from zarr.codecs import ZstdCodec

from fastq.request.request import Request
from fastq.request.seeds import as_array
from fastq.run.chunks import Chunks
from fastq.run.reduction import Tally
from fastq.storage import results
from fastq.storage.files import check_writable
from fastq.storage.provenance import describe
from fastq.storage.results import UNFINISHED

Run = Callable[[Chunks, Mapping[str, Any], Tally], Generator[Tally]]
CHECKPOINT_SECONDS = 0.25
FILE_BYTES = 2**21  # larger chunks are split along `trial`, so that a few trials read quickly
SEEDS_A_FILE = 2**20
FILE_ENDINGS = (".nc", ".csv", ".tsv", ".xlsx", ".h5", ".json", ".npz", ".zip")


def fill_store(
    where: str | os.PathLike[str], request: Request, device: str, chunks: Chunks, run: Run
) -> xr.Dataset:
    """Make, resume or simply open the store. Whatever else is at the path is left as it is."""
    if "://" in os.fspath(where) or not os.fspath(where):
        raise ValueError(f"store: must be the path of a folder, not {where!r}")
    if Path(where).suffix.lower() in FILE_ENDINGS:
        raise ValueError(f"{where} names a file, but a store is a Zarr folder; end its name in .zarr")
    store = Store(Path(where).expanduser().absolute())
    store.check(request, device)
    if store.work.is_dir() or not store.is_finished:
        try:
            store.work.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(store.work / "lock", blocking=False):
                store.check(request, device)  # again, now that nobody else can be writing
                if not store.is_finished:
                    store.fill(request, device, chunks, run)
            shutil.rmtree(store.work, ignore_errors=True)
        except OverflowError as error:
            if store.load()[1].done:
                raise OverflowError(f"{error}; {store.path} can never finish, so delete it") from None
            shutil.rmtree(store.work)  # it holds no agents, and would refuse the mended request
            raise
        except filelock.Timeout:
            raise FileExistsError(f"{store.path} is being written by another run") from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise OSError(
                error.errno, f"the disk is full; make room, then run this again to resume {store.path}"
            ) from None
    return results.open(store.path)


class Store:
    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / UNFINISHED
        self.group, self.checkpoint = self.work / "group", self.work / "checkpoint.npz"

    @property
    def is_finished(self) -> bool:
        return (self.path / "zarr.json").exists()

    def header(self) -> xr.Dataset:
        """The attributes of a store that has a checkpoint."""
        return xr.Dataset(attrs=zarr.open_group(self.group, mode="r").attrs.asdict())

    def progress(self) -> tuple[xr.Dataset, int]:
        """The header of an unfinished store, and the number of agents that it has."""
        if not self.checkpoint.exists():
            raise ValueError(f"{self.path} is unfinished, and holds no agents yet")
        chunks, tally = self.load()
        return self.header(), chunks.agents_before(tally.done)

    def load(self) -> tuple[Chunks, Tally]:
        with np.load(self.checkpoint) as saved:
            running = dict(saved)
        chunks = Chunks(*(tuple(running.pop(key).tolist()) for key in ("whole", "shape")))
        return chunks, Tally(int(running.pop("done")), running)

    def save(self, chunks: Chunks, tally: Tally) -> None:
        draft = self.work / "draft.npz"
        entries: dict[str, Any] = {"whole": chunks.whole, "shape": chunks.shape, "done": tally.done}
        entries.update(tally.running)
        np.savez(draft, **entries)
        draft.replace(self.checkpoint)

    def check(self, request: Request, device: str) -> None:
        if self.is_finished:
            try:
                saved = results.open(self.path)
            except ValueError as error:
                raise FileExistsError(str(error)) from None
            results.check_same(self.path, saved, request)
            return
        if self.checkpoint.exists():
            results.check_same(self.path, header := self.header(), request)
            if (began := pydantic_core.from_json(header.attrs["versions"])["device"]) != device:
                raise FileExistsError(f"{self.path} was begun with device={began!r}, and must end on it")
        elif self.path.exists() and not (
            self.path.is_dir() and {each.name for each in self.path.iterdir()} <= {UNFINISHED}
        ):
            raise FileExistsError(f"{self.path} holds something else; choose another path")
        else:
            check_writable(self.path, request.size)

    def fill(self, request: Request, device: str, chunks: Chunks, run: Run) -> None:
        if not self.checkpoint.exists():
            self._create(request, device, chunks)
            self.save(chunks, Tally())
        chunks, tally = self.load()
        if tally.done < len(chunks):
            # Chunks past the checkpoint are written again, in the room that they already take.
            on_disk = sum(file.stat().st_size for file in self.group.glob("*/c.*"))
            check_writable(self.path, request.size - max(request.size * tally.done // len(chunks), on_disk))
            arrays = {name: zarr.open_array(self.group / name, mode="r+") for name in request.arrays}
            saved_at = time.monotonic()
            with closing(run(chunks, arrays, tally)) as tallies:
                for tally in tallies:
                    if tally.done == len(chunks) or time.monotonic() > saved_at + CHECKPOINT_SECONDS:
                        if tally.done == len(chunks):
                            self._tidy()
                        self.save(chunks, tally)
                        saved_at = time.monotonic()
        for part in sorted(self.group.iterdir(), key=lambda part: part.name == "zarr.json"):
            part.rename(self.path / part.name)

    def _create(self, request: Request, device: str, chunks: Chunks) -> None:
        coords = request.coords
        has_seeds = coords.pop("seed", None) is not None
        header = xr.Dataset(coords=coords, attrs=describe(request, device))
        header.to_zarr(self.group, mode="w", zarr_format=3, consolidated=False)
        sizes = dict(zip(request.grid.sizes, chunks.shape, strict=True))
        for name, array in request.arrays.items():
            shape = {str(dim): sizes.get(str(dim), length) for dim, length in array.sizes.items()}
            if "trial" in shape:
                files = -(-math.prod(shape.values()) * array.dtype.itemsize // FILE_BYTES)
                shape["trial"] = -(-shape["trial"] // files)
            self._create_array(name, array.shape, shape, array.dtype, array.attrs)
        if has_seeds:
            count = len(request.seeds)
            labels = self._create_array("seed", (count,), {"seed": min(count, SEEDS_A_FILE)}, np.int64, {})
            for first in range(0, count, SEEDS_A_FILE):
                labels[first : first + SEEDS_A_FILE] = as_array(request.seeds[first : first + SEEDS_A_FILE])

    def _create_array(
        self, name: str, shape: tuple[int, ...], chunk: dict[str, int], dtype: Any, attrs: Any
    ) -> Any:
        return zarr.create_array(
            self.group / name,
            shape=shape,
            dtype=dtype,
            chunks=tuple(chunk.values()),
            dimension_names=list(chunk),
            attributes=attrs,
            compressors=ZstdCodec(level=1, checksum=True),
            chunk_key_encoding={"name": "default", "separator": "."},
            fill_value=np.nan if np.dtype(dtype).kind == "f" else 0,
        )

    def _tidy(self) -> None:
        for leftover in self.group.rglob("*.partial"):  # Zarr's drafts, from writers that were killed
            leftover.unlink(missing_ok=True)
        with warnings.catch_warnings():
            # Plain xarray warns without this metadata, and Zarr warns that it is an extension.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(self.group)
