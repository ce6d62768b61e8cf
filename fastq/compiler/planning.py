"""How a program's arrays are computed: unrolled in registers, or in loops through scratch rows."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from fastq.compiler.graph import Index, Node
from fastq.compiler.tracing import Program

LONGEST_ROW, LARGEST_TABLE = 64, 16  # entries that are unrolled


class Write(NamedTuple):
    memory: str
    place: Index
    value: Node


def is_small(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) <= (LONGEST_ROW if sum(length > 1 for length in shape) <= 1 else LARGEST_TABLE)


class Plan:
    """Memory changes in place, so all that reads it is done first, or in step with the writing."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.memories = {node.detail: node for node in program.nodes if node.op == "memory"}

    @cached_property
    def writes(self) -> list[Write]:
        """In order. A result that has a memory's name after "self." is that memory's new value."""
        found = []
        for name, node in self.program.results.items():
            if name.startswith("self."):
                found += _writes(name.removeprefix("self."), node)
        return found

    @cached_property
    def fused(self) -> list[Write]:
        """The writes of whole large tables, which share a loop if they share a shape."""
        return [
            each for each in self.writes if _is_whole(each, self.program) and not is_small(each.value.shape)
        ]

    @cached_property
    def scratch(self) -> dict[Node, int]:
        """The arrays that are computed once into rows of their own, with the first of those rows."""
        changed = {self.memories[each.memory] for each in self.writes if each.memory in self.memories}
        for node in self.program.nodes:
            if changed.intersection(node.args):
                changed.add(node)
        kept = {node for node in self.program.nodes if node.op == "reduce" and node.shape}
        kept = {node for node in kept if not is_small(node.args[0].shape)}
        # A loop over a large array would compute its smaller parts many times.
        for node in self.program.nodes:
            if not is_small(node.shape):
                kept |= {arg for arg in node.args if arg.shape and arg.args and arg.size < node.size}
        for write in self.writes:
            if write in self.fused:
                kept |= {node for node in _out_of_step(write.value) if node in changed}
            elif write.value in changed and not is_small(write.value.shape):
                kept.add(write.value)
        first, rows = {}, 0
        for node in filter(kept.__contains__, self.program.nodes):
            first[node], rows = rows, rows + node.size
        return first

    @property
    def scratch_rows(self) -> int:
        return sum(node.size for node in self.scratch)

    def works_on_whole(self, memory: str) -> bool:
        """Whether the program runs along the memory's first axis, as opposed to picking from it."""
        versions = {self.memories.get(memory)}
        for node in self.program.nodes:
            if versions.intersection(node.args):
                if node.op not in ("take", "put") or node.detail[0] is not None:
                    return True
                if node.op == "put":
                    versions.add(node)
        return any(each.memory == memory and isinstance(each.place[0], range) for each in self.writes)


def _writes(memory: str, node: Node) -> list[Write]:
    puts = []
    while node.op == "put":
        puts.append(Write(memory, node.index, node.args[1]))
        node = node.args[0]
    unchanged = (node.op, node.detail) == ("memory", memory)
    return ([] if unchanged else [Write(memory, tuple(map(range, node.shape)), node)]) + puts[::-1]


def _is_whole(write: Write, program: Program) -> bool:
    return write.place == tuple(map(range, program.results[f"self.{write.memory}"].shape))


def _out_of_step(value: Node) -> Iterator[Node]:
    """The arrays that an entry of `value` needs at some other place than its own."""
    seen, waiting = set(), [value]
    while waiting:
        if (node := waiting.pop()) in seen or not node.shape:
            continue
        seen.add(node)
        if node.shape != value.shape or node.op in ("take", "arrange", "reduce", "stack"):
            yield node
        elif node.op == "put":
            waiting.append(node.args[0])
            yield from (part for part in node.args[1:] if part.shape)
        else:
            waiting += node.args
