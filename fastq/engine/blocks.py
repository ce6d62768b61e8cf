"""`Block`: the agents that a kernel takes from start to finish together."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from fastq.compiler.code import Code, Variable
from fastq.compiler.lanes import Lanes, Value, any_lane, fma, is_wide, minimum, where
from fastq.compiler.memory import LINE, Pointer, room_for
from fastq.compiler.passes import Passes
from fastq.compiler.rows import Rows, Table
from fastq.compiler.shuffles import GROUP

OVERFLOW = 2**16 - 1  # the number of the check that values stay finite


def watched(overflow: Value, value: Value) -> Value:
    """`overflow` turns from 0 to NaN, for good, once a value is not finite."""
    return fma(value, 0, overflow)


class Shape(NamedTuple):
    agents: int  # in a block
    stride: int  # numbers from one row of working memory to the next


class Fault(NamedTuple):
    """A failed check. It travels as one number, so that a GPU's threads cannot mix theirs."""

    check: Value
    trial: Value
    agent: Value

    def pack(self) -> Value:
        return (self.agent + 1) << 40 | self.trial << 16 | self.check

    @classmethod
    def unpack(cls, number: int) -> Self:
        return cls(number % 2**16, (number >> 16) % 2**24, (number >> 40) - 1)


class Block:
    """An output is [column, agent], and the job has it as "<name> out" and "<name> stride"."""

    def __init__(
        self, code: Code, memory: Pointer, job: Mapping[str, Any], shape: Shape, first: Lanes, end: Lanes
    ) -> None:
        self.code, self.memory, self.job, self.shape, self.first = code, memory, job, shape, first
        self.size = 1 if shape.agents == 1 else minimum(end - first, shape.agents)

    def rows(self, lane: Value = 0) -> Rows:
        return Rows(self.code, self.memory, self.shape.stride, lane)

    @contextmanager
    def vectors(self) -> Iterator[Rows]:
        """Loop over the block. Its vectors are independent, so the processor overlaps their work."""
        size = self.shape.agents if self.shape.agents == self.code.width else self.size
        with self.code.loop(size, step=self.code.width, at_least_once=True) as lane:
            yield self.rows(lane)

    @contextmanager
    def passes(self, only: Table | None = None, *, short: bool = False) -> Iterator[Rows]:
        """`vectors`, as a loop that can be cut into `Passes`. It skips those with no lane set in `only`."""
        code, width = self.code, self.code.width
        if self.shape.agents == width:
            with self.vectors() as rows, code.when(rows[only] if only else True):
                yield rows
            return
        if only:
            lanes, found = room_for(code, self.shape.agents // width + 1, "int64"), Variable(code, "int64", 0)
            with self.vectors() as rows:
                lanes[found.get()] = rows.lane
                found.set(found.get() + any_lane(rows[only]).to("int64"))
            passes = Passes(code, self.shape.agents, found.get(), lanes.__getitem__, short)
        else:
            passes = Passes(
                code, self.shape.agents, (self.size + (width - 1)) // width, lambda i: i * width, short
            )
        with code.when(passes.count > 0 if only else True), passes.running():
            yield self.rows(passes.lane)

    def own(self, rows: Rows, array: Pointer) -> Lanes:
        """The vector's entries of an array by agent. Lanes past the last agent read its padding."""
        return array.load(self.first + rows.lane)

    def stop_if_asked(self) -> None:
        if self.code.processor != "cuda":
            with self.code.when(self.job["stop"].poll() != 0, likely=False):
                self.code.leave()

    def fail_if(self, rows: Rows, failed: Value, check: int, trial: Value = 0) -> None:
        if failed is False:
            return
        with self.code.when(failed, likely=False):
            lane = self.code.first_lane(failed) if is_wide(failed) else 0
            self.job["fault"][0] = Fault(check, trial, self.first + rows.lane + lane).pack()
            self.code.leave()

    def send(self, name: str, column: Value, table: Table) -> None:
        """Copy a table in "lanes" order, and of the output's type, to the columns from `column` on."""
        target, stride = self.job[f"{name} out"] + self.first, self.job[f"{name} stride"]
        on_lines = (target.as_number() | stride * target.itemsize) & LINE - 1 == 0
        streamed = on_lines & (self.size == self.shape.agents)
        with self.code.loop(table.size) as offset:
            row = (self.memory + (table.first + offset) * self.shape.stride).view(target.dtype)
            row.send(target + (column + offset) * stride, self.size, streamed, self.shape.agents)

    def outbox(self, name: str, rows: Table) -> Table:
        """The first of some spare rows, to hold a value of an output's type."""
        return Table(rows.first, (), self.job[f"{name} out"].dtype)

    def send_any(
        self,
        name: str,
        column: Value,
        table: Table,
        spare: Table,
        is_real: Callable[[Value], Value] | None = None,
    ) -> None:
        """Copy a table in any order, through the `GROUP` rows of `spare`. What is not real becomes NaN."""
        if table.order == "lanes" and not is_real:
            self.send(name, column, table)
            return
        with self.code.loop(table.size, step=GROUP) as offset:
            with self.vectors() as rows:
                if table.order == "lanes":
                    values = [rows[table.flattened(), offset + place] for place in range(GROUP)]
                else:
                    values = (
                        [rows[table]] if table.order == "shared" else rows.group(table.flattened(), (offset,))
                    )
                for place, value in enumerate(values):
                    rows[spare, place] = where(is_real(offset + place), value, math.nan) if is_real else value
            count = minimum(table.size - offset, GROUP)
            self.send(name, column + offset, Table(spare.first, (count,), spare.dtype))

    def real_lanes(self, rows: Rows, value: Value) -> Value:
        """The value, and 0 in lanes past the last agent."""
        return where(self.code.lane_numbers() + rows.lane < self.size, value, 0)
