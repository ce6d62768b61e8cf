"""Joining the two sides of a branch into one graph."""

from fastq.compiler import graph
from fastq.compiler.errors import ModelError
from fastq.compiler.graph import Node


class Merger:
    """`where(condition, a, b)`, with the selection pushed back to where `a` and `b` part.

    Each side was traced to its end, so each has its own copy of all that follows the branch.
    """

    def __init__(self, condition: Node) -> None:
        self.condition = condition
        self.merged: dict[tuple[Node, Node], Node] = {}

    def __call__(self, a: Node, b: Node) -> Node:
        if a is b:
            return a
        if (a, b) not in self.merged:
            self.merged[a, b] = self._merge(a, b)
        return self.merged[a, b]

    def _merge(self, a: Node, b: Node) -> Node:
        if a.shape != b.shape:
            raise ModelError(f"one branch gives the shape {a.shape}, and another {b.shape}")
        if a.op == b.op == "put" and a.index == b.index:
            return graph.put(self(a.args[0], b.args[0]), a.index, self(a.args[1], b.args[1]))
        # A write that only one side makes becomes a write of the old value on the other.
        if a.kind == b.kind and _writes(a) > _writes(b):
            return graph.put(self(a.args[0], b), a.index, self(a.args[1], graph.take(b, a.index)))
        if a.kind == b.kind and b.op == "put":
            return graph.put(self(a, b.args[0]), b.index, self(graph.take(a, b.index), b.args[1]))
        # Fixed numbers stay whole, since they are worked out once and in float64.
        if _form(a) == _form(b) and not (a.fixed or b.fixed):
            if a.op in graph.OPERATIONS and a.op not in graph.KINDS:
                return graph.apply(a.op, *map(self, a.args, b.args))
            if a.op == "reduce" and a.args[0].op != "take":
                return graph.reduce(a.detail[0], self(a.args[0], b.args[0]), a.detail[1])
        return graph.where(self.condition, a, b)


def _form(node: Node) -> tuple[object, ...]:
    return node.op, node.detail, [(arg.shape, arg.kind) for arg in node.args]


def _writes(node: Node) -> int:
    count = 0
    while node.op == "put":
        node, count = node.args[0], count + 1
    return count
