"""A store's folder, through kills and growth. docs/sweeps.md has the format.

New files wait in `UNFINISHED` until the result is whole, and then move up. Each file says what it
holds, so beginning, resuming, mending and growing are one task: make the files that neither place has.
"""

import errno
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import xarray as xr

from fastq.request.request import Request
from fastq.storage import format1, results
from fastq.storage.files import GROUP, MANIFEST, UNFINISHED, Damaged, delete, move, read_metadata, write_bytes
from fastq.storage.header import Header
from fastq.storage.manifest import Manifest
from fastq.storage.matching import check_same
from fastq.storage.shards import Shards, checksum
from fastq.storage.tiling import Region

LOCKS = ("lock", "soft-lock")
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


class Store:
    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / UNFINISHED
        self.roots = self.work, self.path

    def manifests(self, request: Request) -> list[Manifest]:
        """Those of this request or of its first seeds, the latest first. Anything else is refused."""
        pending, finished = map(Manifest.load, self.roots)
        if finished:
            self._check(finished.attrs, request)
        elif self.path.exists():
            self._check_without_manifest(request, pending)
        if pending and finished and pending.layout.seeds > len(request.seeds):
            raise FileExistsError(
                f"{self.path} is growing to {pending.layout.seeds:,} seeds; "
                f"finish that first, or give it up by deleting {self.work}"
            )
        if pending:
            self._check(pending.attrs, request)
        return [each for each in (pending, finished) if each]

    def holds(self, request: Request) -> bool:
        """Whether the result is here and whole, to the last byte."""
        if not (self.path / GROUP).exists():
            return False
        if not results.is_store(self.path):
            try:
                saved = results.open(self.path)
            except ValueError as error:
                raise FileExistsError(str(error)) from None
            check_same(self.path, saved, request)
            return True
        manifest = Manifest.load(self.path)
        if manifest is None or manifest.layout.seeds != len(request.seeds):
            return False
        self._check(manifest.attrs, request)
        try:
            manifest.read_header(self.path)
        except Damaged:
            return False
        return all(each.has(self.path, region) for each in manifest.layout.arrays for region in each.files)

    def has(self, array: Shards, region: Region, *, thorough: bool = True) -> bool:
        """Whether this file is whole. If so, it is the one that will be read and published."""
        if array.has(self.work, region, thorough=thorough):
            return True
        if (found := array.has(self.path, region, thorough=thorough)) and thorough:
            delete(self.work / array.path(region))
        return found

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. Folders that are left with nothing but the lock go with it."""
        is_new = not self.path.exists()
        self.work.mkdir(parents=True, exist_ok=True)
        lock = _acquire(self.work)
        try:
            yield
        finally:
            lock.release()
            with suppress(OSError):
                if all(each.name in LOCKS for each in self.work.iterdir()):
                    shutil.rmtree(self.work)
                    if is_new:
                        self.path.rmdir()

    def begin(self) -> Path:
        """Clear away what killed runs left, and return a file by which workers can know this very folder."""
        for leftover in [*self.work.rglob(".*"), *self.work.glob("run-*")]:
            with suppress(OSError):  # as for the files that NFS keeps for another machine's readers
                leftover.unlink()
        (token := self.work / f"run-{uuid.uuid4().hex}").touch()
        return token

    def publish(self, manifest: Manifest, header: Header) -> None:
        """Move the new files up. The folder is no Zarr group until the last of them is in place."""
        layout = manifest.layout
        files = header.files({name: layout.variables[name].read(self.roots, []) for name in header.scalars})
        sums = {path: checksum(content).hex() for path, content in files.items()}
        delete(self.path / GROUP)
        replace(manifest, header=sums).save(self.path)
        for array in layout.arrays:
            self._move_up(array)
        for path, content in files.items():
            write_bytes(self.path / path, content)
        self._empty_work()

    def tidy(self) -> None:
        """Remove what a run left that was killed at its very end, but not one that was adding seeds."""
        if self.work.exists():
            with suppress(OSError), self.locked():
                pending, finished = map(Manifest.load, self.roots)
                if not (pending and finished and pending.layout.seeds > finished.layout.seeds):
                    self._empty_work()

    def abandon(self) -> bool:
        """Remove a beginning that holds no agents, and say whether that was so."""
        if any(file.is_file() for file in self.work.rglob("c*")):  # shards, or the checkpoint
            return False
        self._empty_work()
        return True

    def _empty_work(self) -> None:
        for each in self.work.iterdir():
            if each.is_dir():
                shutil.rmtree(each, ignore_errors=True)
            elif each.name not in LOCKS:
                delete(each)

    def _move_up(self, array: Shards) -> None:
        wanted = set(map(array.path, array.files))
        for path in sorted(wanted):
            if (self.work / path).exists():
                move(self.work / path, self.path / path)
        for file in (self.path / array.folder).glob("c.*"):  # from before the store grew
            if f"{array.folder}/{file.name}" not in wanted:
                delete(file)

    def _check(self, attrs: Mapping[str, Any], request: Request) -> None:
        check_same(self.path, xr.Dataset(attrs=attrs), request, may_grow=True)

    def _check_without_manifest(self, request: Request, pending: Manifest | None) -> None:
        if format1.unfinished_attrs(self.path):
            raise FileExistsError(f"{self.path} {format1.CANNOT_RESUME}")
        if pending or (self.path.is_dir() and all(each == self.work for each in self.path.iterdir())):
            return
        if not results.is_store(self.path):
            raise FileExistsError(f"{self.path} holds something else; choose another path")
        try:
            self._check(read_metadata(self.path)["attributes"], request)
        except (KeyError, TypeError, ValueError):
            raise Damaged(
                f"{self.path} is damaged: its request is lost from both {GROUP} and {MANIFEST}; "
                "delete it, or choose another path"
            ) from None


def _acquire(folder: Path) -> filelock.BaseFileLock:
    """A lock that ends with its process or, where the file system has none, a file that stands for one."""
    native, soft = (folder / name for name in LOCKS)
    lock: filelock.BaseFileLock = filelock.FileLock(native, blocking=False)
    try:
        try:
            lock.acquire()
        except (OSError, NotImplementedError) as error:
            if isinstance(error, OSError) and error.errno not in NO_LOCKS:
                raise
            lock = filelock.SoftFileLock(soft, blocking=False)
            lock.acquire()
    except filelock.Timeout:
        raise FileExistsError(
            f"{folder.parent} is being written by another run; if that run was killed, "
            f"delete {lock.lock_file} and run this again"
        ) from None
    return lock
