"""The cores and memory that this job may use, which in a container or under SLURM are not the host's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from fastq.checks import in_bytes

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroups 2 and 1: the limit, what is in use, and the prefix of the totals in memory.stat.
MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
UNLIMITED = 2**62
SMALL_BYTES = 2**24  # not worth the time that it takes to ask how much memory is free


def cores() -> int:
    limits = [os.cpu_count() or 1, _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or UNLIMITED]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for group in _groups("cpu"):
        quota = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and quota[0].isdigit():
            limits.append(math.ceil(int(quota[0]) / int(quota[1])))
    return max(min(limits), 1)


def check_memory(size: int, remedy: str) -> None:
    """Refuse a result of this many bytes if it would not fit."""
    if size > SMALL_BYTES and size > (free := free_memory()):
        raise MemoryError(
            f"the result takes {in_bytes(size)}, and {in_bytes(free)} of memory is free; {remedy}"
        )


def free_memory() -> int:
    process = psutil.Process()
    used, free = process.memory_info(), [psutil.virtual_memory().available]
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * (_slurm("CPUS_ON_NODE") or cores()):
        free.append(megabytes * 2**20 - used.rss)
    if psutil.LINUX:
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(limit - taken)
    for group in _groups("memory"):
        free.extend(_free_in(group))
    return max(min(free), 0)


def _free_in(group: Path) -> Iterator[int]:
    for limit_file, usage_file, prefix in MEMORY_FILES:
        limit = "".join(_words(group / limit_file))
        if limit.isdigit() and int(limit) < UNLIMITED:
            words = _words(group / "memory.stat")
            counts = dict(zip(words[::2], words[1::2], strict=False))
            # Cached files count as used, but make way when their room is needed.
            cached = sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
            yield int(limit) - int("".join(_words(group / usage_file)) or 0) + cached


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and all above it, since the limit of any of them binds."""
    for line in _words(MEMBERSHIP):
        with suppress(ValueError):
            _, controllers, place = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own, mount = Path(place.lstrip("/")), CGROUPS / (controller if controllers else "")
                yield from (mount / each for each in (own, *own.parents))


def _words(file: Path) -> list[str]:
    try:
        return file.read_bytes().decode(errors="replace").split()
    except OSError:
        return []


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0
