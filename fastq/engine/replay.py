"""The replay kernel: recorded steps, fed to many candidates for each subject's parameters.

A vector's lanes are candidates for one subject. They share each state and action, so nothing is gathered.

The job has each field of a step as a flat array, and each subject's "first step" and "end step". Agent i is
candidate i % `candidates` of subject i // `candidates`. The rules' numbers are `shared[number]` or, if they
differ between agents, `own[number, agent]`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastq.compiler.code import Code, Target, Variable
from fastq.compiler.elementary import LOG2_E, log
from fastq.compiler.graph import Node
from fastq.compiler.lanes import Lanes, Value, fma, where
from fastq.compiler.memory import Pointer
from fastq.compiler.rows import Rows, Table
from fastq.engine.agents import Traced
from fastq.engine.blocks import OVERFLOW, Block, Shape, watched
from fastq.engine.layout import ModelLayout
from fastq.engine.rules import STEP, Rules

NO_FAULT = -1


@dataclass(frozen=True)
class Replay:
    target: Target
    shape: Shape  # of one vector
    rules: Rules  # from `scoring.for_replay`
    states: int
    actions: int
    varying: tuple[int, ...]  # which of the rules' numbers differ between agents
    outputs: tuple[str, ...]

    def emit(self, code: Code, memory: Pointer, job: Mapping[str, Any], begin: Lanes, end: Lanes) -> None:
        """`begin` and `end` count subjects."""
        layout, count = ReplayLayout(self), job["candidates"]
        with code.loop(end, begin) as subject:
            last = (subject + 1) * count
            with code.loop(last, subject * count, self.shape.agents) as first:
                block = Candidates(code, memory, job, self.shape, first, last)
                Session(self, block, layout, job["first step"][subject], job["end step"][subject]).run()


class ReplayLayout(ModelLayout):
    def __init__(self, spec: Replay) -> None:
        super().__init__(spec.rules, spec.target.real)
        self.outbox = self._add(spec.actions)
        shared = spec.rules.shared_memories({spec.rules.numbers[place] for place in spec.varying})
        for name, dims in spec.rules.memories.items():
            shape = [spec.actions if dim == "action" else spec.states for dim in dims]
            self.memories[name] = self._add(*shape, order="shared" if name in shared else "lanes")


class Candidates(Block):
    """A candidate that fails a check is marked, and the others go on."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.step = Variable(self.code, "int32", 0)
        self.fault = Variable(self.code, "int32", NO_FAULT, wide=True)  # the first check that each failed
        self.fault_step = Variable(self.code, "int32", 0, wide=True)

    def fail_if(self, rows: Rows, failed: Value, check: int, trial: Value = 0) -> None:
        if failed is False:
            return
        with self.code.when(failed, likely=False):
            is_first = (self.fault.get() == NO_FAULT) & failed
            self.fault.set(where(is_first, check, self.fault.get()))
            self.fault_step.set(where(is_first, self.step.get(), self.fault_step.get()))


class CandidateNumbers:
    def __init__(self, spec: Replay, block: Block) -> None:
        job, numbers = block.job, spec.rules.numbers
        self.job, self.varying = job, {numbers[place] for place in spec.varying}
        self.values = {node: job["shared"][place] for place, node in enumerate(numbers)}
        for row, place in enumerate(spec.varying):
            self.values[numbers[place]] = job["own"].load(row * job["own stride"] + block.first)

    def of(self, rows: Rows, node: Node) -> Value:
        return self.values[node]

    def is_available(self, pair: Value) -> Value:
        return self.job["available"][pair] != 0


class LogProduct:
    """The logarithm of a product of chances, at the cost of a multiplication and an addition for each."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.factor, self.power = (Variable(code, code.real, start, wide=True) for start in (1.0, 0.0))

    def multiply(self, factor: Lanes, power: Value) -> None:
        before, least = self.factor.get(), math.sqrt(np.finfo(self.code.real).tiny)
        self.factor.set(after := before * factor)
        self.power.set(self.power.get() + power)
        with self.code.when(leaves_range := (after < least) | (after > 1 / least), likely=False):
            self.power.set(self.power.get() + where(leaves_range, (log(before) + log(factor)) * LOG2_E, 0.0))
            self.factor.set(where(leaves_range, 1.0, after))

    def log(self) -> Lanes:
        return _log_of(self.factor.get(), self.power.get())


def _log_of(factor: Lanes, power: Value) -> Lanes:
    return fma(power, math.log(2), log(factor))


class Session:
    """One subject's steps, for one vector of candidates."""

    def __init__(
        self, spec: Replay, block: Candidates, layout: ReplayLayout, first: Lanes, end: Lanes
    ) -> None:
        self.spec, self.block, self.layout, self.first, self.end = spec, block, layout, first, end
        self.code, self.job = block.code, block.job
        self.agents = Traced(spec.rules, block, layout, CandidateNumbers(spec, block))
        self.likelihood = LogProduct(self.code)
        self.overflow = Variable(self.code, self.code.real, 0.0, wide=True)

    def run(self) -> None:
        block, code = self.block, self.code
        self.agents.start()
        with code.loop(self.end, self.first) as step:
            block.step.set(step - self.first)
            with code.when(begins := self._read("begins_trial", step)):
                with code.when(self._read("afresh", step), likely=False):
                    self._watch_memories()
                    self.agents.start()
                self.agents.begin_trial(self._read("trial", step))
            if self.spec.rules.chooses_ahead:
                with code.when(begins):
                    self._choose(step)
                with code.when(~self._read("terminal", step)):
                    self._choose(step + 1)
            else:
                self._choose(step)
            self._learn(step)
        self._watch_memories()
        self._send_memories("_final", 0)
        total = self.likelihood.log()
        block.fail_if(block.rows(), (self.overflow.get() != 0) | ~(total < math.inf), OVERFLOW)
        self._send("log_likelihood", 0, where(block.fault.get() == NO_FAULT, total, math.nan))
        self._send("fault", 0, block.fault.get())
        self._send("fault_step", 0, block.fault_step.get())

    def _read(self, field: str, step: Lanes) -> Value:
        value = self.job[field][step]
        if field.endswith("state") and self.spec.states == 1:
            return 0
        return value != 0 if value.dtype == "int8" else value

    def _choose(self, step: Lanes) -> None:
        self._send_memories("", step - self.first)
        inputs = {field: self._read(field, step) for field in ("state", "action", "trial")}
        chosen = self.agents.call(self.block.rows(), "choose", True, **inputs)
        results = self.spec.rules.programs["choose"].results
        factor, power, total = (chosen.at(results[name]) for name in ("factor", "power", "total"))
        self.likelihood.multiply(factor, power)
        if "log_chance" in self.spec.outputs:
            self._send("log_chance", step - self.first, _log_of(factor, power))
        if "chances" in self.spec.outputs:
            chances = [chosen.at(results["weights"], action) / total for action in range(self.spec.actions)]
            self._send("chances", step - self.first, *chances)

    def _learn(self, step: Lanes) -> None:
        fields = [field for field in STEP if field != "next_action" or self.spec.rules.chooses_ahead]
        told = {field: self._read(field, step) for field in fields}
        delta = self.agents.learn(self.block.rows(), True, **told)
        self._watch(delta)
        self._send("rpe", step - self.first, delta)

    def _watch(self, value: Value) -> None:
        self.overflow.set(watched(self.overflow.get(), value))

    def _watch_memories(self) -> None:
        for table in self.layout.memories.values():
            with self.block.rows().entries(table) as entry:
                self._watch(entry)

    def _send_memories(self, suffix: str, position: Value) -> None:
        for name, table in self.layout.memories.items():
            if name + suffix in self.spec.outputs and table.order == "shared":
                self._send(name + suffix, position, self.block.rows()[table])
            elif name + suffix in self.spec.outputs:
                self.block.send(name + suffix, position * table.size, table)

    def _send(self, name: str, position: Value, *values: Value) -> None:
        if name in self.spec.outputs:
            rows = self.block.rows()
            outbox = Table(self.layout.outbox.first, (len(values),), self.job[f"{name} out"].dtype)
            for place, value in enumerate(values):
                rows[outbox, place] = value
            self.block.send(name, position * len(values), outbox)
