"""The CPU driver: blocks of vectors, one after another, without the GIL."""

from functools import cache
from typing import Any, ClassVar

import llvmlite.binding as llvm
import numba
import numpy as np

from fastq.engine.agents import Spec, agents_in
from fastq.engine.caching import compile_cached
from fastq.engine.evaluation import EvaluationSpec, rows_needed
from fastq.engine.layout import Array, Evaluation, Training
from fastq.engine.moments import empty_moments, measure
from fastq.engine.training import TrainingSpec

WIDTH = 16 if llvm.get_host_cpu_features().get("avx512f") else 8
EVALUATION_WIDTH = 32  # its loops are short, so each pass should do more
BLOCK = 96  # agents that train together: enough to hide latency, few enough for the L1 cache
CACHE_LINE = 64


@cache
def kernel_for(spec: Spec) -> Any:
    def kernel(memory: Array, rows: int, job: Any, begin: int, end: int, size: int) -> None:
        block = agents_in(spec, memory, rows)
        for first in range(begin, end, size):
            block.run(block, job, first, min(size, end - first))

    return compile_cached(kernel, str(spec))


def _launch(spec: Spec, job: Any, rows: int, agents: int, size: int) -> None:
    memory = np.empty(rows * size + CACHE_LINE, spec.dtype)
    aligned = memory[-memory.ctypes.data % CACHE_LINE // memory.itemsize :]
    kernel_for(spec)(aligned, rows, job, 0, agents, size)


@compile_cached
def _measure_all(values: Array, seeds: int, out: Array) -> None:
    for cell in range(out.shape[2]):
        for segment in range(out.shape[1]):
            measure(values, seeds, out, cell, segment, 0, values.shape[1])


class Cpu:
    threads: ClassVar[int] = numba.config.NUMBA_NUM_THREADS

    def __init__(self, signals: Array) -> None:
        """The kernels read and write `signals` in place."""

    @classmethod
    def free_bytes(cls) -> None:
        return None

    def output(self, shape: tuple[int, int], dtype: str, target: Array | None) -> Array:
        return np.empty(shape, dtype) if target is None else target

    def train(self, job: Training, **spec: Any) -> None:
        agents = len(job.cohort.labels)
        vectors = max(-(-agents // WIDTH), 1)
        blocks = -(-vectors * WIDTH // BLOCK)
        even_size = -(-vectors // blocks) * WIDTH
        _launch(TrainingSpec(width=WIDTH, stride=WIDTH, **spec), job, job.layout.rows, agents, even_size)

    def evaluate(self, job: Evaluation, **spec: Any) -> None:
        wide = EvaluationSpec(width=EVALUATION_WIDTH, stride=EVALUATION_WIDTH, **spec)
        _launch(wide, job, rows_needed(len(job.arrivals.start), wide.actions), len(job.rows), wide.width)

    def moments(self, output: Array, seeds: int) -> Array:
        out = empty_moments(len(output) // seeds, seeds, output.shape[1])
        _measure_all(output, seeds, out)
        return out

    def collect(self, output: Array, target: Array) -> None:
        """The kernels wrote straight into the target."""

    def finish(self) -> None:
        """Each kernel had finished when its call returned."""
