"""Running a request into a store: only what it lacks, whether it is new, cut short, damaged or growing."""

import errno
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pydantic_core
import xarray as xr

from fastq.arrays import Array
from fastq.request.request import Request
from fastq.run.chunks import Chunks
from fastq.run.reduction import Moments, Tally
from fastq.run.runner import Runner
from fastq.run.workers import Workers, room_for
from fastq.storage import results
from fastq.storage.files import Damaged, NoRoom, check_writable, local_path
from fastq.storage.header import Header
from fastq.storage.layout import Layout
from fastq.storage.manifest import Manifest
from fastq.storage.progress import Lack, Progress
from fastq.storage.shards import digest
from fastq.storage.store import Store
from fastq.storage.tiling import Region, relative, shape_of, size_of

Bar = Callable[[int], AbstractContextManager[Callable[[int], object]]]
CHECKPOINT_SECONDS = 0.25
FILE_ENDINGS = (".nc", ".csv", ".tsv", ".xlsx", ".h5", ".json", ".npz", ".zip")


def fill_store(
    where: str | os.PathLike[str],
    request: Request,
    attrs: dict[str, Any],
    chunks: Chunks,
    workers: Workers,
    bar: Bar,
) -> xr.Dataset:
    """Make the store hold the request's result. Whatever else is at the path is left as it is."""
    store = Store(local_path("store", where))
    if Path(where).suffix.lower() in FILE_ENDINGS:
        raise ValueError(f"{where} names a file, but a store is a Zarr folder; end its name in .zarr")
    if not os.path.exists(store.path):  # noqa: PTH110 (never raises)
        check_writable(store.path, request.size)
    if store.holds(request):
        store.tidy()
    else:
        _choose_manifest(store, request, attrs, chunks)  # so that a refusal touches nothing
        try:
            with store.locked():
                _fill(store, request, *_choose_manifest(store, request, attrs, chunks), workers, bar)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or isinstance(error, NoRoom):
                raise
            raise OSError(
                error.errno, f"the disk is full; make room, then run this again to resume {store.path}"
            ) from None
    return results.open(store.path)


def _choose_manifest(
    store: Store, request: Request, attrs: dict[str, Any], chunks: Chunks
) -> tuple[Manifest, list[Layout]]:
    """The manifest to work toward, and the layouts that the store had with fewer seeds."""
    found, seeds = store.manifests(request), request.seeds
    for manifest in found:
        if (began := _device(manifest.attrs)) != _device(attrs):
            raise FileExistsError(f"{store.path} was begun with device={began!r}, and must go on with it")
    earlier = [each.layout for each in found if each.layout.seeds < len(seeds)]
    for manifest in found:
        if manifest.layout.seeds == len(seeds):
            return manifest, earlier
    layout = Layout.plan(request, chunks, chunks.stride, digest(attrs).hex(), earlier)
    labels = (seeds.start, seeds.stop, seeds.step) if isinstance(seeds, range) else None
    return Manifest(attrs, layout, labels), earlier


def _device(attrs: Mapping[str, Any]) -> str:
    return pydantic_core.from_json(attrs["versions"])["device"]


def _fill(
    store: Store, request: Request, manifest: Manifest, earlier: list[Layout], workers: Workers, bar: Bar
) -> None:
    layout, token = manifest.layout, store.begin()
    progress = Progress(store, layout, earlier)
    lacks = list(progress.lacks())
    done = progress.agents_done(lacks)
    try:
        workers.check(partial(_check_sees, token))
        check_writable(store.work, request.size * (request.agents - done) // request.agents)
        header = Header(request, manifest.attrs, layout)
        manifest.save(store.work)
        jobs = (ShardJob(store, token, layout, earlier, lack) for lack in lacks)
        with closing(workers.map(jobs)) as outcomes, bar(done) as advance:
            reduction = _Reduction(progress)
            for lack, moments in zip(lacks, outcomes, strict=True):
                reduction.add(lack, moments)
                advance(size_of(lack.region))
    except Exception as error:
        # A beginning with no agents would only stand in the way of the mended request.
        if not store.abandon() and isinstance(error, OverflowError):
            doomed = store.path if results.is_unfinished(store.path) else store.work
            raise OverflowError(f"{error}; {doomed} can never finish, so delete it") from None
        raise
    store.publish(manifest, header)


def _check_sees(token: Path) -> None:
    if not token.exists():
        raise FileNotFoundError(
            f"a worker does not see the folder {token.parent.parent} that this run is writing; "
            "a store must stay in place, on a file system that every worker shares"
        )


@dataclass(frozen=True)
class ShardJob:
    """Writes the files that one shard lacks, and returns the moments that are not yet summed."""

    store: Store
    token: Path
    layout: Layout
    earlier: Sequence[Layout]
    lack: Lack

    def __call__(self, runner: Runner) -> list[tuple[Region, Moments]]:
        _check_sees(self.token)  # a worker may have joined since the run began
        (shard, names, summed), found = self.lack, []
        room: dict[tuple[int, ...], dict[str, Array]] = {}  # used again, since new memory is slow to touch
        with ExitStack() as files:
            adders = {
                name: files.enter_context(self.layout.recorded[name].writing(self.store.work, shard))
                for name in names
            }
            for chunk in sorted(self.layout.chunks.within(shard), key=lambda chunk: chunk[-1].start):
                if (shape := shape_of(chunk)) not in room:
                    room[shape] = room_for(runner.request, chunk)
                if summed is not None and chunk[-1].start >= summed:
                    found.append((chunk, runner.run(chunk, room[shape])))
                elif names:
                    self._copy_or_run(runner, chunk, room[shape])
                for name, add in adders.items():
                    add(chunk, room[shape][name])
        return found

    def _copy_or_run(self, runner: Runner, chunk: Region, recorded: dict[str, Array]) -> None:
        *cells, seeds = chunk
        first = self._copy(chunk, recorded)
        if first == seeds.start:
            runner.run(chunk, recorded)
        elif first < seeds.stop:
            rest = (*cells, slice(first, seeds.stop))
            runner.run(rest, new := room_for(runner.request, rest))
            for name, values in new.items():
                recorded[name][relative(rest, chunk)] = values

    def _copy(self, chunk: Region, recorded: dict[str, Array]) -> int:
        """Take what the store had before it grew, and return the first seed that is still to run."""
        *cells, seeds = chunk
        for old in self.earlier:
            if old.seeds > seeds.start:
                kept = (*cells, slice(seeds.start, min(seeds.stop, old.seeds)))
                with suppress(Damaged):
                    for name in self.lack.names:
                        recorded[name][relative(kept, chunk)] = old.recorded[name].read(
                            self.store.roots, kept
                        )
                    return kept[-1].stop
        return seeds.start


class _Reduction:
    """Takes the shards' moments in order, and writes each band's statistics at its end."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.layout = progress, progress.layout
        self.tally: Tally | None = None
        self.saved_at = time.monotonic()

    def add(self, lack: Lack, moments: list[tuple[Region, Moments]]) -> None:
        if lack.summed is None:
            return
        layout, band, reached = self.layout, lack.region[:-1], lack.region[-1].stop
        if self.tally is None or self.tally.cells != band:
            seeds, running = self.progress.sums_so_far(band) if lack.summed else (0, {})
            if seeds != lack.summed:
                raise Damaged(f"{self.progress.store.path} changed during the run; run this again")
            self.tally = Tally(band, running)
        for chunk, each in moments:
            if chunk[-1].stop <= layout.settled:
                self.tally.add(chunk, each)
        if reached == layout.seeds:
            self.progress.save_sums(band, self.tally.running)
            for chunk, each in moments:
                if chunk[-1].stop > layout.settled:
                    self.tally.add(chunk, each)
            for name, values in self.tally.statistics().items():
                layout.statistics[name].write(self.progress.store.work, band, values)
        elif moments and reached <= layout.settled and time.monotonic() > self.saved_at + CHECKPOINT_SECONDS:
            self.progress.save_checkpoint(band, reached, self.tally.running)
            self.saved_at = time.monotonic()
