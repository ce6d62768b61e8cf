"""A kernel's parameters and its world's numbers, as they change from one stretch of trials to the next.

Those that all agents share stay in registers. The job has them as `shared[stretch, number]`: the
rules' numbers, and then the rewards. The others are rows of working memory, gathered from
`own[number, column]`, where each cell has a column for each stretch. Tables that depend on the
probabilities have a row for each stretch or, if agents differ in those, for each column.
"""

from collections.abc import Callable, Sequence

from fastq.compiler.code import Variable
from fastq.compiler.graph import Node
from fastq.compiler.lanes import Lanes, Value, any_lane, where
from fastq.compiler.rows import Rows, Table
from fastq.compiler.shuffles import lane_of
from fastq.engine.blocks import Block
from fastq.engine.layout import Layout
from fastq.engine.spec import TrainingSpec

STRETCH = ("end", "world", "layer", "row")  # the columns of `stretches`


class Numbers:
    def __init__(self, spec: TrainingSpec, block: Block, layout: Layout) -> None:
        self.spec, self.block, self.layout = spec, block, layout
        self.places = {node: place for place, node in enumerate(spec.rules.numbers)}
        self.varying = {spec.rules.numbers[place] for place in spec.varying}
        self.stretch = Variable(block.code, "int64", 0)
        if spec.has_own_numbers:
            with block.vectors() as rows:
                rows[layout.column], rows[layout.until] = block.own(rows, block.job["columns"]) - 1, 0

    def enter(self, trial: Lanes) -> None:
        code, job, task, count = self.block.code, self.block.job, self.spec.task, len(self.places)
        with code.forever():
            code.break_if(trial < job["stretches"][self.stretch.get() * len(STRETCH)])
            self.stretch.set(self.stretch.get() + 1)
        stretch = self.stretch.get()
        shared = job["shared"].fixed() + stretch * (count + task.kinds)
        self._shared, self._rewards = [shared[place] for place in range(count)], shared + count
        _, world, layer, row = (
            job["stretches"][stretch * len(STRETCH) + place].to("int64") for place in range(len(STRETCH))
        )
        pairs = layer * job["states"] * task.actions
        offsets = {"records": pairs * task.outcomes, "available": pairs, "distributions": pairs}
        offsets |= dict.fromkeys(("start_states", "start_thresholds"), world * task.starts)
        for name in ("thresholds", "misses"):
            offsets[name] = 0 if self.spec.chances_vary or name not in job else row * job[f"{name} stride"]
        self.tables = {name: job[name].fixed() + offset for name, offset in offsets.items() if name in job}
        if self.spec.has_own_numbers:
            with self.block.vectors() as rows, code.when(rows[self.layout.until] <= trial, likely=False):
                self._gather(self.block.rows(rows.lane), trial)

    def _gather(self, rows: Rows, trial: Lanes) -> None:
        code, job, layout = rows.code, self.block.job, self.layout
        with code.forever():
            due = rows[layout.until] <= trial
            with code.when(due):
                rows[layout.column] += where(due, 1, 0)
                rows[layout.until] = self._by_column(rows, "int32", job["own_ends"].__getitem__)
            code.break_if(~any_lane(due))
        both = Table(layout.numbers.first, (layout.numbers.size + layout.rewards.size,), code.real)
        with code.loop(both.size) as place:
            numbers = job["own"] + place * job["own stride"]
            rows[both, place] = self._by_column(rows, code.real, numbers.__getitem__)

    def _by_column(self, rows: Rows, dtype: str, read: Callable[[Value], Value]) -> Value:
        """A vector mostly lies within one cell, and then nothing need be gathered."""
        code, column = rows.code, rows[self.layout.column]
        if not column.wide:
            return read(column)
        first, found = lane_of(column, 0), Variable(code, dtype, 0, wide=True)
        differ = any_lane(column != first)
        with code.when(differ):
            found.set(read(column))
        with code.when(~differ):
            found.set(read(first))
        return found.get()

    def of(self, rows: Rows, node: Node) -> Value:
        if (place := self.places[node]) in self.spec.varying:
            return rows[self.layout.numbers, self.spec.varying.index(place)]
        return self._shared[place]

    def reward(self, rows: Rows, kind: Value) -> Value:
        if self.spec.rewards_vary:
            return rows[self.layout.rewards, kind]
        return self._rewards.look_up(kind, self.spec.task.kinds)

    def by_chance(self, rows: Rows, name: str, entry: Value, length: int | None = None) -> Value:
        """From the "thresholds" or the "misses"."""
        if not self.spec.chances_vary:
            return self.tables[name].look_up(entry, length)
        table, stride = self.tables[name], self.block.job[f"{name} stride"]

        def read(column: Lanes) -> Value:
            return (
                table[column * stride + entry]
                if column.wide
                else (table + column * stride).look_up(entry, length)
            )

        return self._by_column(rows, "int32", read)

    def thresholds(self, rows: Rows, first: Value, places: Sequence[int], step: int) -> list[Value]:
        length = self.spec.task.edges
        if self.spec.chances_vary:
            return [self.by_chance(rows, "thresholds", first + place, length) for place in places]
        return self.tables["thresholds"].neighbours(first, places, step, length)

    def is_available(self, pair: Value) -> Value:
        task = self.spec.task
        return self.tables["available"].look_up(pair, task.states and task.states * task.actions) != 0
