"""The CUDA driver: the CPU's kernels, with vectors one agent wide and a thread for each.

Each chunk has a stream and a host thread of its own, so one chunk's copies overlap with
another's kernels. Outputs have the agent innermost, which coalesces their writes.
"""

import math
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numba
import numpy as np
from numba import cuda

from fastq.arrays import Array
from fastq.compiler.code import Target
from fastq.compiler.kernels import Arguments, arguments_of, body_of, compiled, cpu_kernel, with_globals
from fastq.compiler.memory import PADDING
from fastq.engine.blocks import Shape

BLOCK = 64  # threads
SHARED_BYTES = 48 * 1024  # what a block gets on every card without asking
SIMULATED = bool(numba.config.ENABLE_CUDASIM)

_launching = threading.Lock()  # the simulator runs one kernel at a time
body: Any = None  # each kernel's copy of `_thread` sees its own
in_shared = False
real: Any = None


def _thread(spill: Array, rows: int, job: Array, agents: int) -> None:
    shared = cuda.shared.array(0, real)
    number = cuda.grid(1)
    if number >= agents:
        return
    if in_shared:
        body(shared[cuda.threadIdx.x :], job, number, number + 1)
    else:
        body(spill[cuda.blockIdx.x * rows * BLOCK + cuda.threadIdx.x :], job, number, number + 1)


def _simulate(kernel: Any, memory: Any, job: Any, begin: int, end: int) -> None:
    """The simulator runs Python, so its threads call the one-agent kernel as compiled for the CPU."""
    kernel(_host_view(memory), _host_view(job), begin, end)


def _host_view(array: Any) -> Array:
    return np.asarray(getattr(array, "_ary", array))


def thread_for(spec: Any, arguments: Arguments, in_shared: bool) -> Any:
    if SIMULATED:
        body = partial(_simulate, cpu_kernel(spec, arguments))
    else:
        body = body_of(spec, arguments, numba.extending.intrinsic)
    return with_globals(_thread, body=body, in_shared=in_shared, real=getattr(numba, spec.target.real))


def _kernel_for(spec: Any, arguments: Arguments, in_shared: bool) -> Any:
    build = partial(thread_for, spec, arguments, in_shared)
    if SIMULATED:
        return cuda.jit(build())
    signature = f"void({spec.target.real}[::1], int64, int64[::1], int64)"
    return compiled(f"{spec!r} {arguments} {in_shared}", build, cuda.jit, signature)


def _selected() -> int | None:
    return None if (gpu := cuda.gpus.current) is None else gpu.id


@dataclass(frozen=True)
class Columns:
    """An array in a flat piece of the device's memory."""

    room: Any
    shape: tuple[int, ...]
    stride: int
    offset: int = 0

    @property
    def dtype(self) -> Any:
        return self.room.dtype

    @property
    def address(self) -> int:
        start = (
            _host_view(self.room).ctypes.data if SIMULATED else self.room.__cuda_array_interface__["data"][0]
        )
        return start + self.offset * self.dtype.itemsize

    def __getitem__(self, key: tuple[slice, slice]) -> Self:
        """All the columns of a run of agents."""
        return replace(self, offset=self.offset + key[1].start)


class Cuda:
    threads: ClassVar[int] = 3
    number: ClassVar[int] = 0

    def __init__(self) -> None:
        if _selected() != self.number:  # each new thread would begin on GPU 0
            cuda.select_device(self.number)
        self.stream = cuda.stream()
        self.in_use: list[Any] = []  # must outlive the work that is queued on it

    @classmethod
    def find(cls) -> type[Self]:
        """The GPU that this thread has selected, for any thread to use."""
        if not cuda.is_available():
            raise RuntimeError("device='cuda' needs an NVIDIA GPU and its driver, and none was found")
        return type(cls.__name__, (cls,), {"number": _selected() or 0})

    @classmethod
    def free_bytes(cls) -> int:
        # One share is left for memory that has been dropped but not yet freed.
        return int(min(cuda.current_context().get_memory_info().free, 2**50)) // (cls.threads + 1)

    @classmethod
    def arrange(cls, work: str, real: str, numbers: int = 0, agents: int = 0) -> tuple[Target, Shape]:
        return Target(real, 1, "other" if SIMULATED else "cuda"), Shape(1, BLOCK)

    def output(self, columns: int, agents: int, dtype: str, target: Array | None = None) -> Columns:
        room = cuda.device_array(columns * agents + PADDING, np.dtype(dtype), stream=self.stream)
        return Columns(room, (columns, agents), agents)

    def send(self, array: Array | Columns) -> Columns:
        if isinstance(array, Columns):
            return array
        room = cuda.to_device(np.append(array, np.zeros(PADDING, array.dtype)), self.stream)
        return Columns(room, array.shape, array.shape[-1])

    def stride(self, output: Columns) -> int:
        return output.stride

    def run(self, spec: Any, rows: int, job: Mapping[str, Any], agents: int) -> None:
        blocks, block_bytes = -(-agents // BLOCK), rows * BLOCK * np.dtype(spec.target.real).itemsize
        in_shared = block_bytes <= SHARED_BYTES
        kernel = _kernel_for(spec, arguments_of(job), in_shared)
        if not agents:
            return
        sent = [value if isinstance(value, int) else self.send(value) for value in job.values()]
        numbers = cuda.to_device(
            np.array([getattr(each, "address", each) for each in sent], np.int64), self.stream
        )
        spill = cuda.device_array(
            1 if in_shared else blocks * rows * BLOCK, spec.target.real, stream=self.stream
        )
        self.in_use += [sent, numbers, spill]
        with _launching, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # small requests are legitimate
            kernel[blocks, BLOCK, self.stream, block_bytes * in_shared](spill, rows, numbers, agents)

    def fetch(self, output: Columns) -> Array:
        values = output.room.copy_to_host(stream=self.stream)
        self.stream.synchronize()
        self.in_use.clear()
        return values[: math.prod(output.shape)].reshape(output.shape)
