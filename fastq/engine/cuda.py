"""The CUDA driver: the CPU's kernels, with vectors one agent wide and a thread for each.

Each chunk has a stream and a host thread of its own, so one chunk's copies overlap with
another's kernels. Outputs have the agent innermost, which coalesces their writes.
"""

import threading
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, ClassVar

import numba
import numpy as np
from numba import cuda

from fastq.engine import cpu
from fastq.engine.agents import Spec, agents_in
from fastq.engine.caching import name_for_cache
from fastq.engine.codegen import jit
from fastq.engine.evaluation import EvaluationSpec, rows_needed
from fastq.engine.layout import OVERFLOW, Array, Evaluation, Training
from fastq.engine.moments import empty_moments, measure
from fastq.engine.training import TrainingSpec

BLOCK = 64  # threads
SHARED_BYTES = 48 * 1024  # what a block gets on every card without asking
SIMULATED = bool(numba.config.ENABLE_CUDASIM)
MOST_BLOCKS = 1 if SIMULATED else 2**16  # for kernels that stride over their work

_launching = threading.Lock()  # the simulator runs one kernel at a time


@jit
def _run_agent(spec: Spec, memory: Array, rows: int, job: Any, number: int) -> None:
    agent = agents_in(spec, memory, rows)
    agent.run(agent, job, number, 1)


def _simulate_agent(compiled: Any, spec: Spec, memory: Any, rows: int, job: Any, number: int) -> None:
    """The simulator runs Python, which has no lanes, so its threads call that code compiled."""
    memory, job = _map_arrays(lambda array: np.asarray(getattr(array, "_ary", array)), (memory, job))
    compiled(memory, rows, job, number, number + 1, 1)


@cache
def kernel_for(spec: Spec, in_shared: bool) -> Any:
    run = partial(_simulate_agent, cpu.kernel_for(spec)) if SIMULATED else _run_agent
    real = getattr(numba, spec.dtype)

    def kernel(spill: Array, rows: int, job: Any, agents: int) -> None:
        shared = cuda.shared.array(0, real)
        number = cuda.grid(1)
        if number >= agents:
            return
        if in_shared:
            run(spec, shared[cuda.threadIdx.x :], rows, job, number)
        else:
            run(spec, spill[cuda.blockIdx.x * rows * BLOCK + cuda.threadIdx.x :], rows, job, number)

    return cuda.jit(name_for_cache(kernel, f"cuda {spec} {in_shared}"), cache=True)


@cuda.jit
def transpose(source: Array, target: Array) -> None:
    columns = target.shape[1]
    for index in range(cuda.grid(1), target.size, cuda.gridsize(1)):
        target[index // columns, index % columns] = source[index // columns, index % columns]


@cuda.jit
def measure_all(values: Array, seeds: int, out: Array) -> None:
    _, segments, cells, columns = out.shape
    for index in range(cuda.grid(1), segments * cells * columns, cuda.gridsize(1)):
        column, piece = index % columns, index // columns
        measure(values, seeds, out, piece // segments, piece % segments, column, column + 1)


def _map_arrays(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([_map_arrays(convert, each) for each in value])
    return value if isinstance(value, int) else convert(value)


class Cuda:
    threads: ClassVar[int] = 3

    def __init__(self, signals: Array) -> None:
        self.stream, self.signals = cuda.stream(), signals
        self.device_signals = cuda.to_device(np.zeros_like(signals), self.stream)
        self.in_use: list[Any] = []  # must outlive the work that is queued on it

    @staticmethod
    def check() -> None:
        if not cuda.is_available():
            raise RuntimeError("device='cuda' needs an NVIDIA GPU and its driver, and none was found")

    @classmethod
    def free_bytes(cls) -> int:
        # One share is left for memory that has been dropped but not yet freed.
        return int(min(cuda.current_context().get_memory_info().free, 2**50)) // (cls.threads + 1)

    def output(self, shape: tuple[int, int], dtype: str, target: Array | None) -> Any:
        return cuda.device_array(shape, np.dtype(dtype), order="F", stream=self.stream)

    def train(self, job: Training, **spec: Any) -> None:
        self._run(TrainingSpec(width=1, stride=BLOCK, **spec), job, job.layout.rows, len(job.cohort.labels))

    def evaluate(self, job: Evaluation, **spec: Any) -> None:
        rows = rows_needed(len(job.arrivals.start), spec["actions"])
        self._run(EvaluationSpec(width=1, stride=BLOCK, **spec), job, rows, len(job.rows))

    def moments(self, output: Any, seeds: int) -> Array:
        zeros = empty_moments(output.shape[0] // seeds, seeds, output.shape[1])
        out = self._send(zeros)
        self._launch(measure_all, min(-(-zeros[0].size // BLOCK), MOST_BLOCKS), 0, output, seeds, out)
        return out.copy_to_host(stream=self.stream)

    def collect(self, output: Any, target: Array) -> None:
        by_agent = cuda.device_array(target.shape, target.dtype, stream=self.stream)
        self._launch(transpose, min(-(-target.size // BLOCK), MOST_BLOCKS), 0, output, by_agent)
        by_agent.copy_to_host(target, stream=self.stream)

    def finish(self) -> None:
        signals = self.device_signals.copy_to_host(stream=self.stream)
        self.stream.synchronize()
        self.in_use.clear()
        if signals[OVERFLOW]:
            self.signals[OVERFLOW] = 1

    def _send(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        if not array.size:
            return cuda.device_array(array.shape, array.dtype, stream=self.stream)
        return cuda.to_device(array, self.stream)

    def _run(self, spec: Spec, job: Any, rows: int, agents: int) -> None:
        if not agents:
            return
        blocks, block_bytes = -(-agents // BLOCK), rows * BLOCK * np.dtype(spec.dtype).itemsize
        in_shared = block_bytes <= SHARED_BYTES
        spill = cuda.device_array(1 if in_shared else blocks * rows * BLOCK, spec.dtype, stream=self.stream)
        job = _map_arrays(self._send, job._replace(signals=self.device_signals))
        self._launch(kernel_for(spec, in_shared), blocks, block_bytes * in_shared, spill, rows, job, agents)

    def _launch(self, kernel: Any, blocks: int, shared_bytes: int, *arguments: Any) -> None:
        self.in_use.append(arguments)
        with _launching, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # small requests are legitimate
            kernel[blocks, BLOCK, self.stream, shared_bytes](*arguments)
