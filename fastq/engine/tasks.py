"""A world in a kernel: where a trial starts, and what an action leads to."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.compiler.lanes import Choice, Value
from fastq.engine import draws

# An edge's record is one integer: three flags, the next state, and the kind of reward.
FLAGS = ("terminal", "drug", "natural")
STATE_BITS = 17
KIND_SHIFT = len(FLAGS) + STATE_BITS


def records_of(next_state: Array, kind: Array, **flags: Array) -> Array:
    records = kind.astype(np.int64) << KIND_SHIFT | next_state << len(FLAGS)
    records |= sum(flags[name].astype(np.int64) << bit for bit, name in enumerate(FLAGS))
    return records.astype(np.int32) if records.max() < 2**31 else records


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
    records: tuple[int, ...] | None = None  # known if the world is unrolled

    def start(self, job: Mapping[str, Any], world: Value, drawn: Callable[[], Value]) -> Value:
        """`world` is the number of the start distribution."""
        if self.states == 1:
            return 0
        if self.starts == 1:
            return job["start_states"][world]
        place = draws.search(
            job["start_thresholds"] + world * self.starts, self.starts, 0, self.starts, drawn()
        )
        return (job["start_states"] + world * self.starts).look_up(place, self.starts)

    def move(self, job: Mapping[str, Any], state: Value, action: Value, drawn: Callable[[], Value]) -> Move:
        edge = state * self.actions + action
        if self.outcomes > 1:
            edge = draws.search(job["thresholds"], self.edges, edge * self.outcomes, self.outcomes, drawn())
        if self.records is None:
            record = job["records"].look_up(edge, self.edges)
        else:
            record = edge.map(self.records.__getitem__) if isinstance(edge, Choice) else self.records[edge]
        flags = {name: record & 1 << bit != 0 for bit, name in enumerate(FLAGS)}
        if self.ends != "sometimes":
            flags["terminal"] = self.ends == "always"
        next_state = 0 if self.states == 1 else record >> len(FLAGS) & 2**STATE_BITS - 1
        return Move(_short(next_state), _short(record >> KIND_SHIFT), **flags)


def _short(number: Value) -> Value:
    return number if isinstance(number, int | Choice) else number.to("int32")
