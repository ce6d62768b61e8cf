"""What the rest of fastq needs of a processor."""

from importlib.util import find_spec
from typing import Any, ClassVar, Protocol

from fastq.engine.cpu import Cpu
from fastq.engine.layout import Array, Evaluation, Training

DEVICES = ("cpu", "cuda")


class Device(Protocol):
    """Runs one chunk's kernels, on outputs [agent, column] that stay on it until collected."""

    threads: ClassVar[int]  # chunks that it is best given at once

    def __init__(self, signals: Array) -> None: ...

    @classmethod
    def free_bytes(cls) -> int | None:
        """The memory that one chunk may take, if the device has memory of its own."""

    def output(self, shape: tuple[int, int], dtype: str, target: Array | None) -> Any:
        """Room for an output that is bound for `target`, or that is needed only here."""

    def train(self, job: Training, **spec: Any) -> None: ...

    def evaluate(self, job: Evaluation, **spec: Any) -> None: ...

    def moments(self, output: Any, seeds: int) -> Array:
        """The moments of each run of `seeds` agents, segment by segment."""

    def collect(self, output: Any, target: Array) -> None: ...

    def finish(self) -> None:
        """Wait for all work, and bring `signals` up to date."""


def find_device(name: str) -> type[Device]:
    if name == "cpu":
        return Cpu
    if find_spec("numba_cuda") is None:
        raise RuntimeError("device='cuda' needs numba-cuda; in fastq's folder, run: pip install '.[cuda]'")
    from fastq.engine.cuda import Cuda

    Cuda.check()
    return Cuda
