"""A kernel for the hierarchical fit: each subject's draws, weighed under many normal distributions.

For subject i and candidate c it gives
    Σₖ 2**(offsets[i, k] − Σⱼ (draws[i, k, j]·scales[j, c] − shifts[j, c])²).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastq.compiler.code import Code, Target, Variable
from fastq.compiler.elementary import exp2
from fastq.compiler.lanes import Lanes, fma
from fastq.compiler.memory import Pointer
from fastq.engine.blocks import Shape


@dataclass(frozen=True)
class Weighing:
    target: Target
    shape: Shape

    def emit(self, code: Code, memory: Pointer, job: Mapping[str, Any], begin: Lanes, end: Lanes) -> None:
        """`begin` and `end` count subjects. The candidates fill whole vectors."""
        candidates, draws, parameters = job["candidates"], job["draws a subject"], job["parameters"]
        with code.loop(end, begin) as subject, code.loop(candidates, step=code.width) as first:
            total = Variable(code, code.real, 0.0, wide=True)
            with code.loop((subject + 1) * draws, subject * draws) as draw:
                power = Variable(code, code.real, job["offsets"][draw], wide=True)
                with code.loop(parameters, at_least_once=True) as parameter:
                    x = job["draws"][draw * parameters + parameter].to(code.real)
                    at = parameter * candidates + first
                    z = fma(-x, job["scales"].load(at), job["shifts"].load(at))
                    power.set(fma(-z, z, power.get()))
                total.set(total.get() + exp2(power.get()))
            job["sums"].store(total.get(), subject * candidates + first)
