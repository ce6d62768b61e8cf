"""The training kernel: each block of agents, from its first trial to its last."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastq.compiler.code import Code
from fastq.compiler.lanes import Lanes
from fastq.compiler.memory import Pointer
from fastq.engine import draws
from fastq.engine.agents import Agents, Called, Traced
from fastq.engine.blocks import Block
from fastq.engine.layout import Layout
from fastq.engine.numbers import Numbers
from fastq.engine.protocols import Sweep, Walk
from fastq.engine.recording import Recorder
from fastq.engine.spec import TrainingSpec
from fastq.engine.trial import Trial


@dataclass(frozen=True)
class Training(TrainingSpec):
    def emit(self, code: Code, memory: Pointer, job: Mapping[str, Any], begin: Lanes, end: Lanes) -> None:
        states = self.task.states or job["states"]
        layout = Layout(self, states)
        with code.loop(end, begin, self.shape.agents) as first:
            block = Block(code, memory, job, self.shape, first, end)
            with block.vectors() as rows:
                rows[layout.key, 0], rows[layout.key, 1] = draws.key_of(block.own(rows, job["labels"]))
            numbers = Numbers(self, block, layout)
            agents: Agents = (
                Traced(self.rules, block, layout, numbers)
                if self.rules.programs
                else Called(block, self.task.actions)
            )
            recorder = Recorder(self, block, layout, numbers, agents, states)
            with code.loop(job["trials"], at_least_once=True) as number:
                block.stop_if_asked()
                numbers.enter(number)
                with code.when(number == 0, likely=False):
                    agents.start()
                agents.begin_trial(number)
                trial = Trial(self, block, layout, numbers, agents, recorder, number)
                (Walk(trial) if self.walks else Sweep(trial, states)).emit()
                recorder.end_trial(number)
            recorder.end()
