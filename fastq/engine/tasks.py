"""A world in a kernel: where a trial starts, and what an action leads to."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.compiler.lanes import Choice, Value, in_lanes, is_wide, one_of, pick
from fastq.compiler.memory import Pointer
from fastq.engine import draws

# An edge's record is one integer: three flags, the next state, and the kind of reward.
FLAGS = ("terminal", "drug", "natural")
STATE_BITS = 17
KIND_SHIFT = len(FLAGS) + STATE_BITS
FEW_ACTIONS = 4
MOST_SELECTED_PAIRS = 12


def records_of(next_state: Array, kind: Array, **flags: Array) -> Array:
    records: Array = kind.astype(np.int32 if kind.max() < 2 ** (31 - KIND_SHIFT) else np.int64)
    records <<= KIND_SHIFT
    records |= next_state << len(FLAGS)
    for bit, name in enumerate(FLAGS):
        records |= flags[name].astype(np.int8) << bit
    return records


class Move(NamedTuple):
    next_state: Value
    kind: Value  # of reward
    terminal: Value
    drug: Value
    natural: Value


class Task(NamedTuple):
    """What a kernel knows of its world. The rest comes in the job's tables.

    Edge (state * actions + action) * outcomes + k is outcome k of that action. `outcomes`, `starts`
    and the lengths of tables are rounded up to powers of two.
    """

    states: int | None  # unknown if the kernel is to serve worlds of any size
    actions: int
    outcomes: int
    kinds: int
    edges: int | None  # unknown if there are too many to look up in registers
    starts: int  # 1 if there is only one place to start
    ends: Literal["never", "sometimes", "always"]  # whether a step is terminal
    starts_anywhere: bool
    has_drug: bool
    is_indirect: bool  # whether actions with the same probabilities share their thresholds
    records: tuple[int, ...] | None = None  # known if the world is unrolled

    @property
    def is_small(self) -> bool:
        """Whether a walker had better select among all states' rows, and gather nothing."""
        return self.states is not None and self.states * self.actions <= MOST_SELECTED_PAIRS

    @property
    def numbers_actions(self) -> bool:
        """Whether an action is held as a number. With few, or in an unrolled world, it is a `Choice`."""
        return self.actions > FEW_ACTIONS and self.records is None

    def start(self, tables: Mapping[str, Any], drawn: Callable[[], Value]) -> Value:
        if self.states == 1:
            return 0
        if self.starts == 1:
            return tables["start_states"][0]
        thresholds = partial(tables["start_thresholds"].neighbours, length=self.starts)
        first, masks = draws.search(thresholds, 0, self.starts, drawn())
        return _picked(tables["start_states"], first, masks, self.starts)

    def record(
        self,
        tables: Mapping[str, Any],
        state: Value,
        action: Value,
        thresholds: draws.Thresholds,
        drawn: Callable[[], Value],
    ) -> Value:
        """Of the edge that an action leads along."""
        pair = state * self.actions + action
        edge, masks = pair * self.outcomes, list[Value]()
        if self.outcomes > 1:
            first = self.first_threshold(tables, pair) if self.is_indirect else edge
            found, masks = draws.search(thresholds, first, self.outcomes, drawn())
            edge = found - first + edge if self.is_indirect else found
        if self.records is not None:
            edge = one_of(edge, len(self.records))
            return edge.map(self.records.__getitem__) if isinstance(edge, Choice) else self.records[edge]
        if is_wide(state) or isinstance(edge, Choice):
            return _picked(tables["records"], edge, masks, self.edges)
        # One state's edges may fit in registers, however large the world.
        count = self.actions * self.outcomes
        return _picked(tables["records"] + state * count, edge - state * count, masks, count)

    def first_threshold(self, tables: Mapping[str, Any], pair: Value) -> Value:
        return (tables["distributions"][pair] if self.is_indirect else pair) * self.outcomes

    def decode(self, record: Value) -> Move:
        flags = {name: record & 1 << bit != 0 for bit, name in enumerate(FLAGS)}
        if self.ends != "sometimes":
            flags["terminal"] = self.ends == "always"
        flags["drug"] &= self.has_drug
        next_state = 0 if self.states == 1 else record >> len(FLAGS) & 2**STATE_BITS - 1
        return Move(_short(next_state), _short(record >> KIND_SHIFT), **flags)


def _picked(table: Pointer, first: Value, masks: Sequence[Value], length: int | None) -> Value:
    """One of the few entries from `first` on. Reading them all need not wait for the masks."""
    few = len(masks) + 1
    picked = pick(masks, table.neighbours(first, range(few), few, length))
    return in_lanes(picked) if masks else picked


def _short(number: Value) -> Value:
    return number if isinstance(number, int | Choice) else number.to("int32")
