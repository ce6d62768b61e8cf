"""The CPU's drivers: blocks of vectors, one after another, without the GIL."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numba
import numpy as np

from fastq.arrays import Array
from fastq.compiler.code import Target
from fastq.compiler.kernels import arguments_of, cpu_kernel, host
from fastq.compiler.memory import LINE, PADDING
from fastq.engine.blocks import Shape

# For each kind of `Work`: the registers in a vector, and the vectors in a block.
_USUAL = {"dense": (2, 1), "evaluate": (4, 1)}
SCHEDULES = {
    "avx512": _USUAL | {"sweep": (1, 8), "walk": (1, 8), "roam": (2, 4), "measure": (1, 1)},
    "avx2": _USUAL | {"sweep": (1, 16), "walk": (1, 16), "roam": (1, 16), "measure": (2, 1)},
}
BLOCK_BYTES = 2**19  # of working memory; a block of large models is cut down to stay in the L2 cache
WALKER_SHARE = 4  # a walker's block may be this much larger, as a trial meets few of the states
FEW_NUMBERS = 12  # a walker with no more can have longer passes, and still keep to the L1 cache
HUGE_PAGE = 2**21
VAST_BYTES, FEW_AGENTS = 2**24, 4
ALIGNED_AGENTS = 4096  # from here on, it costs little to start each column of an output on a cache line


def aligned(size: int, dtype: str) -> Array:
    """With room after its end for a kernel to read. A large one lies wholly on huge pages."""
    itemsize = np.dtype(dtype).itemsize
    boundary = HUGE_PAGE if size * itemsize >= 4 * HUGE_PAGE else LINE
    room = np.empty(size + 2 * boundary // itemsize + PADDING, dtype)
    return room[-room.ctypes.data % boundary // itemsize :][:size]


def empty_columns(columns: int, agents: int, dtype: str) -> Array:
    stride = agents if agents < ALIGNED_AGENTS else agents + -agents % LINE
    return aligned(columns * stride, dtype).reshape(columns, stride)[:, :agents]


def addresses(job: Mapping[str, Any]) -> Array:
    return np.array(
        [value if isinstance(value, int) else value.ctypes.data for value in job.values()], np.int64
    )


class Cpu:
    threads: ClassVar[int] = numba.config.NUMBA_NUM_THREADS

    @classmethod
    def free_bytes(cls) -> None:
        return None

    @classmethod
    def arrange(cls, work: str, real: str, numbers: int = 0, agents: int = 0) -> tuple[Target, Shape]:
        processor, itemsize = host(), np.dtype(real).itemsize
        registers, vectors = SCHEDULES.get(processor.name, SCHEDULES["avx2"])[work]
        if work == "walk" and numbers <= FEW_NUMBERS:
            vectors *= 2
        if real == "float64" and registers == 1 and vectors > 1:  # lookups need a whole register of int32
            registers, vectors = 2, vectors // 2
        width = registers * processor.register_bytes // itemsize
        if numbers * itemsize * width > VAST_BYTES:  # where idle lanes cost more than another kernel
            width, vectors = (1 if agents <= FEW_AGENTS else width // registers), 1
        most_bytes = BLOCK_BYTES * (WALKER_SHARE if work in ("walk", "roam") else 1)
        while vectors > 1 and numbers * itemsize * width * vectors > most_bytes:
            vectors //= 2
        # Rows a power of two apart would crowd into a few of the cache's sets.
        padding = LINE // itemsize * (vectors > 1)
        return Target(real, width, processor.name), Shape(width * vectors, width * vectors + padding)

    def output(self, columns: int, agents: int, dtype: str, target: Array | None = None) -> Array:
        return empty_columns(columns, agents, dtype) if target is None else target

    def send(self, array: Array) -> Array:
        return array

    def stride(self, output: Array) -> int:
        return output.strides[0] // output.itemsize

    def run(self, spec: Any, rows: int, job: Mapping[str, Any], agents: int) -> None:
        kernel, numbers = cpu_kernel(spec, arguments_of(job)), addresses(job)
        memory = aligned(rows * spec.shape.stride * bool(agents), spec.target.real)
        # A short first block brings the others onto whole cache lines of the outputs.
        some = next((job[f"{name} out"] for name in getattr(spec, "outputs", ())), memory)
        head = min(-(some.ctypes.data // some.itemsize) % LINE, agents) * (agents >= ALIGNED_AGENTS)
        if head:
            kernel(memory, numbers, 0, head)
        kernel(memory, numbers, head, agents)

    def fetch(self, output: Array) -> Array:
        return output


class Python(Cpu):
    """One agent at a time, whose model is called in Python. See `models.running`."""

    threads: ClassVar[int] = 1

    @classmethod
    def arrange(cls, work: str, real: str, numbers: int = 0, agents: int = 0) -> tuple[Target, Shape]:
        if work not in ("evaluate", "measure"):
            return Target(real, 1, "other"), Shape(1, 1)
        return super().arrange(work, real, numbers, agents)
