"""Working memory: rows with a number for each agent of a block, and the tables that they hold."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

from fastq.compiler.code import Code
from fastq.compiler.lanes import Choice, Lanes, Value, as_tree, is_known, is_wide, maximum, nth, pick, where
from fastq.compiler.memory import Pointer
from fastq.compiler.shuffles import GROUP

Position = tuple[Value, ...]
MOST_SELECTED = 24  # positions on an axis among which lanes select; past that, they gather
MOST_GATHERED = 16  # neighbours at once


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

    def _pointer(self, dtype: str, row: Value) -> Pointer:
        """Whatever its type, a row starts at the same address."""
        return (self.block + row * self.stride).view(dtype) + self.lane

    def _own(self, table: Table, position: Position) -> tuple[Pointer, Value]:
        """Where a table in "agents" order starts, and the index of each lane's entry."""

        def index() -> Value:
            return self.code.lane_numbers() * table.size + self.lane * table.size + table.offset(position)

        return self.block + table.first * self.stride, self.code.remember(
            (self, table.shape, position), index
        )

    def __getitem__(self, key: Any) -> Value:
        table, position = _parts(key)
        return self.code.remember(self._key(table, position), lambda: self._load(table, position))

    def _key(self, table: Table, position: Position) -> Hashable:
        """A whole row is better loaded again than carried from an earlier pass."""
        is_row = table.order == "lanes" and not any(
            is_wide(at) and not isinstance(at, Choice) for at in position
        )
        return self, table, self._writes[table], position, is_row and self.code.pass_number

    def _load(self, table: Table, position: Position) -> Value:
        if table.order == "shared":
            return self.code.variables[table].get()
        if (axis := _selected_axis(table, position)) is not None:
            return self._select(table, position, axis)
        if table.order == "agents":
            return self._gather(table, position)
        offset = table.offset(position)
        if is_wide(offset):
            pointer, index = self._scattered(table, offset)
            return pointer[index]
        if table.dtype == "bool":
            return self._pointer(self.block.dtype, table.first + offset).load_mask()
        return self._pointer(table.dtype, table.first + offset).load()

    def _select(self, table: Table, position: Position, axis: int) -> Value:
        at, found = position[axis], [self[table, *option] for option in _options(table, position, axis)]
        return pick(at.masks, found) if isinstance(at, Choice) else nth(at, found)

    def _gather(self, table: Table, position: Position) -> Value:
        """Who asks for one known entry of a row is likely to ask for its neighbours, so those come along."""
        *outer, last = position
        if not (is_known(last) and outer):
            pointer, index = self._own(table, position)
            return pointer[index]
        first, length = last - last % MOST_GATHERED, table.shape[-1]
        count = min(length - first, MOST_GATHERED) if is_known(length) else MOST_GATHERED
        key = self, table, self._writes[table], (*outer, first), "neighbours"
        found = self.code.remember(key, lambda: self.group(table, (*outer, first), count))
        return found[last - first]

    def group(self, table: Table, position: Position, count: int = GROUP) -> list[Lanes]:
        """Neighbouring entries of a table in "agents" order."""
        pointer, index = self._own(table, position)
        return pointer.group(index, count)

    def _scattered(self, table: Table, offset: Lanes) -> tuple[Pointer, Lanes]:
        """Where a table in "lanes" order starts, and the index of each lane's entry."""
        start = (self.block + table.first * self.stride).view(table.dtype)
        row_length = self.stride * self.block.itemsize // start.itemsize
        return start, offset * row_length + (self.code.lane_numbers() + self.lane)

    def __setitem__(self, key: Any, value: Value) -> None:
        table, position = _parts(key)
        self.write(table, [(position, value)])

    def write(self, table: Table, entries: Sequence[tuple[Position, Value]], active: Value = True) -> None:
        """Set entries that differ only along slices, in the lanes that are active."""
        self._apply(table, self._updates_for(table, entries, active))

    def _updates_for(
        self, table: Table, entries: Sequence[tuple[Position, Value]], active: Value
    ) -> list[tuple[Position, Value]]:
        return [each for position, value in entries for each in self._updates(table, position, value, active)]

    def _apply(self, table: Table, updates: Sequence[tuple[Position, Value]]) -> None:
        self._writes[table] += 1
        if table.order == "agents":
            self._scatter(table, updates)
        for position, value in updates:
            if table.order != "agents":
                self._store(table, position, value)
            if isinstance(value, Lanes) and value.dtype == table.dtype:
                self.code.note(self._key(table, position), value)
        if table.maxima:
            for row in dict.fromkeys(position[:-1] for position, _ in updates):
                entries_of_row = [self[table, *row, last] for last in range(table.shape[-1])]
                self[table.maxima, *row] = as_tree(maximum, entries_of_row)

    @contextmanager
    def entries(self, table: Table) -> Iterator[Value]:
        """Loop over all of a table's entries."""
        flat = table.flattened()
        with self.code.loop(flat.size) as offset:
            yield self[flat, offset] if flat.shape else self[flat]

    def head_for(self, at: Value) -> None:
        """A hint that each lane's row `at` will be read next. See `KeptRows`."""

    def fill(self, table: Table, value: Value) -> None:
        self._writes[table] += 1
        if not table.shape:
            self._store(table, (), value)
            return
        with self.code.loop(table.size) as offset:
            if table.order == "lanes":
                self._pointer(table.dtype, table.first + offset).store(value)
            elif is_wide(value):
                self._scatter(table.flattened(), [((offset,), value)])
            else:  # all lanes get the same, so the order does not matter
                start = self.block + table.first * self.stride + self.lane * table.size
                start.store(value, offset * self.code.width)
        if table.maxima:
            self.fill(table.maxima, value)

    def _updates(
        self, table: Table, position: Position, value: Value, active: Value
    ) -> list[tuple[Position, Value]]:
        """A write to one of several rows is a write to each, mostly of what it held."""
        if table.order == "lanes" and (axis := _selected_axis(table, position)) is not None:
            at, masks = position[axis], dict[Position, Value]()
            for number, option in enumerate(_options(table, position, axis)):
                is_taken = at.holds(number) if isinstance(at, Choice) else at == number
                masks[option] = masks.get(option, False) | is_taken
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
        elif is_wide(offset):
            pointer, index = self._scattered(table, offset)
            pointer[index] = value
        elif table.dtype == "bool":
            self._pointer(self.block.dtype, table.first + offset).store_mask(value)
        else:
            self._pointer(table.dtype, table.first + offset).overwrite(value)

    def _scatter(self, table: Table, updates: Sequence[tuple[Position, Value]]) -> None:
        """Known entries of one row share each lane's index."""
        rows: dict[Position, dict[int, Value]] = {}
        for (*outer, last), value in updates:
            start, distance = (0, last) if is_known(last) else (last, 0)
            rows.setdefault((*outer, start), {})[distance] = value
        for position, values in rows.items():
            pointer, index = self._own(table, position)
            pointer.scatter(index, values)


def _parts(key: Any) -> tuple[Table, Position]:
    return (key[0], key[1:]) if isinstance(key, tuple) else (key, ())


def _selected_axis(table: Table, position: Position) -> int | None:
    """The last axis along which lanes are better off selecting than gathering."""
    for axis in reversed(range(len(position))):
        at, length = position[axis], table.shape[axis]
        is_short = table.order == "lanes" and is_known(length) and length <= MOST_SELECTED
        if is_wide(at) and (is_short or isinstance(at, Choice)):
            return axis
    return None


def _options(table: Table, position: Position, axis: int) -> list[Position]:
    """The positions among which lanes select along an axis."""
    if isinstance(at := position[axis], Choice):
        return list(zip(*map(at.each, position), strict=True))
    return [(*position[:axis], place, *position[axis + 1 :]) for place in range(table.shape[axis])]


def _never_alike(positions: Sequence[Position]) -> bool:
    """Whether they differ in numbers that are known. A next state from a table may be any state."""
    return len({tuple(at if is_known(at) else None for at in position) for position in positions}) == len(
        positions
    )
