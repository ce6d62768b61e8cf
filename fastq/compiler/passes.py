"""A loop over the vectors of a block, cut into several short loops.

A step is one long chain of dependent instructions, and a processor can look only so far ahead for other
work. Vectors are independent, so each can be taken through one part of the step before any starts the next.
Whatever a later pass uses of an earlier one is carried over on the stack.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from llvmlite import ir

from fastq.compiler.code import Code
from fastq.compiler.lanes import Lanes, Value
from fastq.compiler.memory import Pointer, room_for

MOST_PASSES = 16  # more would only lengthen the compile, and fill the stack


class Passes:
    def __init__(
        self, code: Code, agents: int, count: Value, lane_of: Callable[[Lanes], Value], are_short: bool
    ) -> None:
        """For `count` vectors, one at least, in a block of so many agents.

        A gather always begins a new pass. If they `are_short`, so does `code.cut`.
        """
        self.are_short = are_short
        self.code, self.agents, self.count, self.lane_of = code, agents, count, lane_of
        self.lane = _Cursor(self)
        self.lanes: list[Lanes] = []  # the vector's first, in each pass so far
        self._slots: dict[Lanes, Pointer] = {}
        self._loop = ExitStack()

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.code.scope(), self._loop:
            self._begin()
            self._depth, self.code.passes = self.code.depth, self
            yield
            self.code.passes = None

    def _begin(self) -> None:
        self.lanes.append(self.lane_of(self._loop.enter_context(self.code.repeat(self.count))))

    @property
    def can_cut(self) -> bool:
        """Not within a condition or another loop."""
        return self.code.depth == self._depth and len(self.lanes) < MOST_PASSES

    def cut(self) -> None:
        if self.can_cut:
            self._loop.close()
            self._begin()

    def carried(self, x: Lanes) -> ir.Value:
        """What an earlier pass made."""

        def load() -> Lanes:
            slot = self.slot_of(x) + self.lane
            return slot.load_mask() if x.dtype == "bool" else slot.load()

        return self.code.remember((x, len(self.lanes)), load).value

    def slot_of(self, x: Lanes) -> Pointer:
        """An array by agent, which the pass that made `x` now fills."""
        if x not in self._slots:
            code, builder = self.code, self.code.builder
            dtype, here = code.real if x.dtype == "bool" else x.dtype, builder.block
            builder.position_after(x.instruction)
            self._slots[x] = room_for(code, self.agents, dtype)
            slot, fresh = self._slots[x] + self.lanes[x.made_in - 1], Lanes(code, x.instruction, x.dtype)
            (slot.store_mask if x.dtype == "bool" else slot.store)(fresh)
            builder.position_at_end(here)
        return self._slots[x]


class _Cursor(Lanes):
    """The vector's first lane, in whichever pass it is used."""

    def __init__(self, passes: Passes) -> None:
        self.code, self.passes, self.dtype, self.wide = passes.code, passes, "int64", False

    @property
    def value(self) -> ir.Value:
        return self.passes.lanes[-1].value

    def spread(self, wide: bool) -> ir.Value:
        return self.passes.lanes[-1].spread(wide)
