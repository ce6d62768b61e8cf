"""Parameters and rewards in a kernel, as they change from one stretch of trials to the next.

Those that all agents share stay in registers. The job has them as `shared[stretch, number]`: the
rules' numbers, the number of the start distribution, and the rewards. The others are rows of working
memory, gathered from `own[number, column]`, where each cell has a column for each stretch.
"""

from fastq.compiler.code import Variable
from fastq.compiler.graph import Node
from fastq.compiler.lanes import Lanes, Value, any_lane, where
from fastq.compiler.rows import Rows, Table
from fastq.engine.blocks import Block
from fastq.engine.layout import Layout
from fastq.engine.spec import TrainingSpec


class Numbers:
    def __init__(self, spec: TrainingSpec, block: Block, layout: Layout) -> None:
        self.spec, self.block, self.layout = spec, block, layout
        self.places = {node: place for place, node in enumerate(spec.rules.numbers)}
        self.stretch = Variable(block.code, "int64", 0)
        self.differ = bool(spec.varying) or spec.rewards_vary
        if self.differ:
            with block.vectors() as rows:
                rows[layout.column], rows[layout.until] = block.own(rows, block.job["columns"]) - 1, 0

    def enter(self, trial: Lanes) -> None:
        code, job, count = self.block.code, self.block.job, len(self.places)
        with code.forever():
            code.break_if(trial < job["shared_ends"][self.stretch.get()])
            self.stretch.set(self.stretch.get() + 1)
        shared = job["shared"] + self.stretch.get() * (count + 1 + self.spec.task.kinds)
        self._shared, self._rewards = [shared[place] for place in range(count)], shared + (count + 1)
        self.world = shared[count].to("int64")
        if self.differ:
            with self.block.vectors() as rows, code.when(rows[self.layout.until] <= trial, likely=False):
                self._gather(self.block.rows(rows.lane), trial)

    def _gather(self, rows: Rows, trial: Lanes) -> None:
        code, job, layout = rows.code, self.block.job, self.layout
        with code.forever():
            due = rows[layout.until] <= trial
            with code.when(due):
                rows[layout.column] = column = rows[layout.column] + where(due, 1, 0)
                rows[layout.until] = job["own_ends"][column]
            code.break_if(~any_lane(due))
        both = Table(layout.numbers.first, (layout.numbers.size + layout.rewards.size,), code.real)
        column = rows[layout.column]
        with code.loop(both.size) as place:
            rows[both, place] = (job["own"] + place * job["own stride"])[column]

    def of(self, rows: Rows, node: Node) -> Value:
        if (place := self.places[node]) in self.spec.varying:
            return rows[self.layout.numbers, self.spec.varying.index(place)]
        return self._shared[place]

    def reward(self, rows: Rows, kind: Value) -> Value:
        if self.spec.rewards_vary:
            return rows[self.layout.rewards, kind]
        return self._rewards.look_up(kind, self.spec.task.kinds)
