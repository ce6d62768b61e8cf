"""How far a store has come: which files it lacks, and where each reduction can go on from."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.storage import format1
from fastq.storage.files import Damaged, write_bytes
from fastq.storage.layout import Layout
from fastq.storage.manifest import Manifest
from fastq.storage.shards import TAG_BYTES, checksum, digest, unseal
from fastq.storage.store import Store
from fastq.storage.tiling import Region, shape_of, size_of

Running = dict[str, Array]  # each reduced variable's moments, as [moment, *cells, column]
SEEDS_BYTES = 8


class Lack(NamedTuple):
    """The work that is left in one shard."""

    region: Region
    names: tuple[str, ...]  # recorded variables that have no file for it
    summed: int | None  # seeds of its band whose moments are known; None if none are needed


class Progress:
    def __init__(self, store: Store, layout: Layout, earlier: Sequence[Layout] = ()) -> None:
        self.store, self.layout, self.earlier = store, layout, earlier
        self.checkpoint = store.work / "checkpoint"
        self.saved = unseal(self.checkpoint.read_bytes()) if self.checkpoint.exists() else None

    def lacks(self, *, thorough: bool = True) -> Iterator[Lack]:
        layout, has = self.layout, self.store.has
        for band in layout.bands:
            reduced = [*layout.statistics.values(), *layout.sums.values()]
            is_reduced = all(has(array, band, thorough=thorough) for array in reduced)
            summed = None if is_reduced else self.sums_so_far(band)[0]
            for region in layout.shards.within((*band, slice(0, layout.seeds))):
                names = [
                    name for name, each in layout.recorded.items() if not has(each, region, thorough=thorough)
                ]
                # The last shard of a band is where its statistics are written, even if every seed is summed.
                if names or (summed is not None and region[-1].stop >= min(summed + 1, layout.seeds)):
                    yield Lack(region, tuple(names), summed)

    def agents_done(self, lacks: Sequence[Lack]) -> int:
        everyone = tuple(slice(0, length) for length in self.layout.shards.whole)
        return size_of(everyone) - sum(size_of(lack.region) for lack in lacks)

    def sums_so_far(self, band: Region) -> tuple[int, Running]:
        """The most seeds of a band whose moments can be read, and those moments."""
        best = self._from_checkpoint(band)
        for layout in (self.layout, *self.earlier):
            if layout.sums and layout.chunks.shape == self.layout.chunks.shape and layout.settled > best[0]:
                with suppress(Damaged):
                    sums = {name: array.read(self.store.roots, band) for name, array in layout.sums.items()}
                    best = layout.settled, {name: np.moveaxis(each, -2, 0) for name, each in sums.items()}
        return best

    def save_sums(self, band: Region, running: Mapping[str, Array]) -> None:
        """Keep the moments of the settled seeds for good."""
        for name, array in self.layout.sums.items():
            array.write(self.store.work, band, np.moveaxis(running[name], 0, -2))

    def save_checkpoint(self, band: Region, seeds: int, running: Mapping[str, Array]) -> None:
        values = b"".join(running[name].astype("<f8").tobytes() for name in self.layout.sums)
        data = self._tag(band, seeds) + seeds.to_bytes(SEEDS_BYTES, "little") + values
        write_bytes(self.checkpoint, data + checksum(data))

    def _from_checkpoint(self, band: Region) -> tuple[int, Running]:
        data, start = self.saved or b"", TAG_BYTES + SEEDS_BYTES
        seeds = int.from_bytes(data[TAG_BYTES:start], "little")
        if not 0 < seeds <= self.layout.seeds or data[:TAG_BYTES] != self._tag(band, seeds):
            return 0, {}
        running = {}
        for name, array in self.layout.sums.items():
            moments, columns = array.each
            values = np.frombuffer(data, "<f8", moments * size_of(band) * columns, start)
            running[name], start = values.reshape(moments, *shape_of(band), columns), start + values.nbytes
        return seeds, running

    def _tag(self, band: Region, seeds: int) -> bytes:
        stamp = next(stamp for count, stamp in self.layout.stamps if count >= seeds)
        return digest(stamp, self.layout.chunks.shape, band)


def survey(path: Path) -> tuple[xr.Dataset, int]:
    """The attributes of an unfinished store, and the number of agents in it that need not run again."""
    store = Store(path)
    if attrs := format1.unfinished_attrs(path):
        return xr.Dataset(attrs=attrs), 0
    manifest = Manifest.load(store.work) or Manifest.load(store.path)
    if manifest is None:
        raise ValueError(f"{path} is unfinished, and does not say what it is for; run the same call again")
    progress = Progress(store, manifest.layout)
    return xr.Dataset(attrs=manifest.attrs), progress.agents_done(list(progress.lacks(thorough=False)))
