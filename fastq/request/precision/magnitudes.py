"""How large and how small the numbers in a model's trace can be."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastq.compiler import graph
from fastq.engine.rules import Rules
from fastq.models.rounding import Extent, Span

MAX_EXPONENT = 80  # float32 ends at e**88


def _computed(rules: Rules) -> list[graph.Node]:
    results = [node for program in rules.programs.values() for node in program.results.values()]
    return graph.ancestry([*rules.initial.values(), *results])


def constants(rules: Rules) -> Iterator[Any]:
    """Those that the model computes with. A threshold, or a cap just short of overflow, is not one."""
    operands = [
        arg
        for node in _computed(rules)
        for arg in node.args
        if arg.op == "constant"
        and node.op not in graph.COMPARISONS
        and not (node.op in ("where", "minimum", "maximum") and Span.of(arg.value).most >= 1e30)
    ]
    for node in {*operands, *rules.initial.values()}:
        if node.op == "constant" and node.kind == "float":
            yield node.value


def may_overflow(rules: Rules, extent: Extent) -> bool:
    powers = [node for node in _computed(rules) if node.op in ("exp", "exp2", "power")]
    return any(size_of(node, extent) > math.exp(MAX_EXPONENT) for node in powers)


def size_of(root: graph.Node, extent: Extent) -> float:
    """A bound on a value, if each update adds at most the largest reward, or 1, to a memory."""
    sizes: dict[graph.Node, Any] = {}
    for node in graph.ancestry([root]):
        args = [sizes[arg] for arg in node.args]
        with np.errstate(all="ignore"):
            sizes[node] = np.nan_to_num(np.float64(_size_from(node, args, extent)), nan=np.inf)
    return float(sizes[root])


def _size_from(node: graph.Node, args: list[Any], extent: Extent) -> Any:
    if span := _known(node, extent):
        return span.most
    match node.op:
        case "memory":
            return extent.updates * max(extent.rewards.most, 1)
        case "input":
            return extent.rewards.most if node.kind == "float" else min(node.bounds[1], extent.trials)
        case "exp" | "exp2":
            return 1 if _is_at_most_0(node.args[0], extent) else np.exp(args[0])
        case "power":
            return max(args[0], 1) ** args[1]
        case "divide":
            return args[0] / divisor.least if (divisor := _known(node.args[1], extent)) else np.inf
        case "multiply" | "fma":
            return args[0] * args[1] + sum(args[2:])
        case "reduce":
            return args[0] * (node.detail[2] if node.detail[0] == "add" else 1)
        case "add" | "subtract":
            return sum(args)
    return max(args)


def _known(node: graph.Node, extent: Extent) -> Span | None:
    if node.op == "parameter":
        return extent.parameters[node.detail]
    return Span.of(node.value) if node.op == "constant" else None


def _is_at_most_0(node: graph.Node, extent: Extent) -> bool:
    """Whether it is x - x.max(), as in a careful softmax, perhaps scaled by a number of 0 or more."""
    if node.op in ("multiply", "divide"):
        orders = [node.args, node.args[::-1]] if node.op == "multiply" else [node.args]
        return any(
            (span := _known(by, extent)) and span.low >= 0 and _is_at_most_0(x, extent) for x, by in orders
        )
    if node.op != "subtract" or (top := node.args[1]).op != "reduce":
        return False
    values = top.args[0].args[1] if top.args[0].op == "or_lowest" else top.args[0]
    return top.detail[0] == "maximum" and values is node.args[0]
