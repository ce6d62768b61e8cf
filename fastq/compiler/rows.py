"""Working memory: rows with a number for each agent of a block, and the tables that they hold."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

from fastq.compiler.code import Code
from fastq.compiler.lanes import Choice, Lanes, Value, is_known, is_wide, maximum, one_of, pick, where
from fastq.compiler.memory import Pointer
from fastq.compiler.shuffles import GROUP

Position = tuple[Value, ...]
MOST_SELECTED = 24  # positions on an axis among which lanes select; past that, they gather


@dataclass(frozen=True, eq=False)
class Table:
    """An array for each agent, from row `first` on.

    Its `order` is "lanes" if each entry is a row, so that lanes which want the same entry load it whole.
    It is "agents" if each agent's entries lie together, for lanes that all want different ones. A
    "shared" table is one number that all agents of the block agree on, kept in `code.variables`.
    """

    first: Value
    shape: tuple[Value, ...]
    dtype: str
    order: Literal["lanes", "agents", "shared"] = "lanes"
    maxima: "Table | None" = None  # the largest along the last axis, kept up to date

    @property
    def size(self) -> Value:
        return math.prod(self.shape)

    def flattened(self) -> "Table":
        return Table(self.first, (self.size,), self.dtype, self.order) if self.shape else self

    def offset(self, position: Position) -> Value:
        return reduce(
            lambda total, axis: total * axis[0] + axis[1], zip(self.shape, position, strict=True), 0
        )


class Rows:
    """The working memory of one vector of agents. What it has loaded, it does not load again."""

    def __init__(self, code: Code, block: Pointer, stride: int, lane: Value) -> None:
        self.code, self.block, self.stride, self.lane = code, block, stride, lane
        self._writes = Counter[Table]()
        self._starts = {block.dtype: block + lane}

    def _pointer(self, dtype: str, row: Value) -> Pointer:
        """Whatever its type, a row starts at the same address."""
        if dtype == self.block.dtype:
            return self._starts[dtype] + row * self.stride
        return (self.block + row * self.stride).view(dtype) + self.lane

    def _own(self, table: Table) -> tuple[Pointer, Value]:
        """Where this vector's agents keep a table in "agents" order, and each one's offset."""

        def locate() -> tuple[Pointer, Value]:
            size = table.size
            return self.block + (
                table.first * self.stride + self.lane * size
            ), self.code.lane_numbers() * size

        return self.code.remember((self, table), locate)

    def __getitem__(self, key: Any) -> Value:
        table, position = _parts(key)
        return self.code.remember(
            (self, table, self._writes[table], position), lambda: self._load(table, position)
        )

    def _load(self, table: Table, position: Position) -> Value:
        if table.order == "shared":
            return self.code.variables[table].get()
        if choice := self._choice(table, position):
            axis, position = choice
            each = zip(*map(position[axis].each, position), strict=True)
            return pick(position[axis].masks, [self[table, *option] for option in each])
        if table.order == "agents":
            *outer, last = position
            if not (is_known(last) and outer):
                return self._own(table)[0][self._own(table)[1] + table.offset(position)]
            start = (*outer, last - last % GROUP)
            key = self, table, self._writes[table], start, GROUP
            return self.code.remember(key, lambda: self.group(table, table.offset(start)))[last % GROUP]
        offset = table.offset(position)
        if is_wide(offset):
            return self._pointer(table.dtype, table.first)[self._scattered(table, offset)]
        if table.dtype == "bool":
            return self._pointer(self.block.dtype, table.first + offset).load_mask()
        return self._pointer(table.dtype, table.first + offset).load()

    def group(self, table: Table, offset: Value) -> list[Lanes]:
        pointer, home = self._own(table)
        return pointer.group(home + offset)

    def _scattered(self, table: Table, offset: Lanes) -> Lanes:
        """Each lane's index, as plain lanes."""
        rows = self.stride * self.block.itemsize // self.block.view(table.dtype).itemsize
        return offset * rows + self.code.lane_numbers()

    def _choice(self, table: Table, position: Position) -> tuple[int, Position] | None:
        """The last axis along which lanes are better off selecting than gathering."""
        for axis in reversed(range(len(position))):
            at, length = position[axis], table.shape[axis]
            if table.order == "lanes" and is_wide(at) and is_known(length) and length <= MOST_SELECTED:
                at = one_of(at, length)
            if isinstance(at, Choice) and at.wide:
                return axis, (*position[:axis], at, *position[axis + 1 :])
        return None

    def __setitem__(self, key: Any, value: Value) -> None:
        table, position = _parts(key)
        self.write(table, [(position, value)])

    def write(self, table: Table, entries: Sequence[tuple[Position, Value]], active: Value = True) -> None:
        """Set entries that differ only along slices, in the lanes that are active."""
        updates = [
            each for position, value in entries for each in self._updates(table, position, value, active)
        ]
        self._writes[table] += 1
        for position, value in updates:
            self._store(table, position, value)
            if isinstance(value, Lanes) and value.dtype == table.dtype:
                self.code.note((self, table, self._writes[table], position), value)
        if table.maxima:
            for row in dict.fromkeys(position[:-1] for position, _ in updates):
                entries_of_row = [self[table, *row, last] for last in range(table.shape[-1])]
                self[table.maxima, *row] = reduce(maximum, entries_of_row)

    def fill(self, table: Table, value: Value) -> None:
        self._writes[table] += 1
        if not table.shape:
            self._store(table, (), value)
            return
        with self.code.loop(table.size) as offset:
            if table.order == "lanes":
                self._pointer(table.dtype, table.first + offset).store(value)
            elif is_wide(value):
                self._own(table)[0][self._own(table)[1] + offset] = value
            else:
                self._own(table)[0].store(value, offset * self.code.width)
        if table.maxima:
            self.fill(table.maxima, value)

    def _updates(
        self, table: Table, position: Position, value: Value, active: Value
    ) -> list[tuple[Position, Value]]:
        """A write to one of several rows is a write to each, mostly of what it held."""
        if table.order == "lanes" and (choice := self._choice(table, position)):
            axis, position = choice
            each = list(zip(*map(position[axis].each, position), strict=True))
            masks: dict[Position, Value] = {}
            for number, option in enumerate(each):
                masks[option] = masks.get(option, False) | position[axis].holds(number)
            if len(masks) == 1 or _never_alike(list(masks)):
                return [
                    u
                    for option, mask in masks.items()
                    for u in self._updates(table, option, value, active & mask)
                ]
        return [(position, value if active is True else where(active, value, self[table, *position]))]

    def _store(self, table: Table, position: Position, value: Value) -> None:
        offset = table.offset(position)
        if table.order == "shared":
            self.code.variables[table].set(value)
        elif table.order == "agents":
            pointer, home = self._own(table)
            pointer[home + offset] = value
        elif is_wide(offset):
            self._pointer(table.dtype, table.first)[self._scattered(table, offset)] = value
        elif table.dtype == "bool":
            self._pointer(self.block.dtype, table.first + offset).store_mask(value)
        else:
            self._pointer(table.dtype, table.first + offset).store(value)


def _parts(key: Any) -> tuple[Table, Position]:
    return (key[0], key[1:]) if isinstance(key, tuple) else (key, ())


def _never_alike(positions: Sequence[Position]) -> bool:
    """Whether they differ in numbers that are known. A next state from a table may be any state."""
    return len({tuple(at if is_known(at) else None for at in position) for position in positions}) == len(
        positions
    )
