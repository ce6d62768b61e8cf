"""What the rest of fastq needs of a processor."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, ClassVar, Literal, Protocol

from fastq.arrays import Array
from fastq.compiler.code import Target
from fastq.compiler.kernels import Spec
from fastq.engine.blocks import Shape
from fastq.engine.cpu import Cpu, Python

DEVICES = ("cpu", "cuda", "python")
# To "roam" is to walk in a large world with few actions. In "dense" training a step runs over large tables.
Work = Literal["sweep", "walk", "roam", "dense", "evaluate", "measure"]


class Device(Protocol):
    """Runs one chunk's kernels, on outputs [column, agent] that stay on it until collected."""

    threads: ClassVar[int]  # chunks that it is best given at once

    @classmethod
    def free_bytes(cls) -> int | None:
        """The memory that one chunk may take, if the device has memory of its own."""

    @classmethod
    def arrange(cls, work: Work, real: str, numbers: int = 0, agents: int = 0) -> tuple[Target, Shape]:
        """How to lay agents side by side, if there are this many in all, and each keeps about `numbers`."""

    def output(self, columns: int, agents: int, dtype: str, target: Array | None = None) -> Any:
        """Room for an output that is bound for `target`, or that is needed only here."""

    def send(self, array: Any) -> Any:
        """The array or output, on the device."""

    def stride(self, output: Any) -> int:
        """The numbers from one column of an output to the next."""

    def run(self, spec: Spec, rows: int, job: Mapping[str, Any], agents: int) -> None:
        """Run a kernel that needs `rows` of working memory. The job holds whole numbers and arrays."""

    def fetch(self, output: Any) -> Array:
        """Wait for the work so far, and give the output as a NumPy array."""


def find_device(name: str) -> type[Device]:
    if name != "cuda":
        return Cpu if name == "cpu" else Python
    if find_spec("numba_cuda") is None:
        raise RuntimeError(
            "device='cuda' needs numba-cuda, on Python 3.14 or older; "
            "in fastq's folder, run: pip install '.[cuda]'"
        )
    from fastq.engine.cuda import Cuda

    return Cuda.find()
