"""A model's fastest learning rate, read from its trace, whatever the model calls it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from fastq.compiler import graph
from fastq.engine.rules import Rules
from fastq.models.rounding import Span

Interval = tuple[float, float]
NONE, WHOLE, SHARE = (0.0, 0.0), (1.0, 1.0), (0.0, 1.0)
ONE_OF = ("where", "minimum", "maximum", "stack", "put", "take", "broadcast", "arrange", "tanh", "reduce")


class Term(NamedTuple):
    value: Interval  # what is not known, such as an eligibility, is taken to be a share
    slope: Interval  # against the old value of the entry that is being updated


def fastest_rate(rules: Rules, parameters: Mapping[str, Span]) -> float:
    """The largest share of its old value that a memory of rewards can lose in a step; 1 if none is found."""
    results = rules.programs["learn"].results
    updates = ((name, results[f"self.{name}"]) for name in rules.memories)
    slopes = [_slope(name, nodes, parameters) for name, node in updates if (nodes := _if_rewarded(node))]
    # A memory with no slope is worked out afresh from the others.
    return 1 - min((slope[0] for slope in slopes if slope != NONE), default=0)


@lru_cache(maxsize=256)
def _if_rewarded(update: graph.Node) -> list[graph.Node]:
    nodes = graph.ancestry([update])
    return nodes if any((node.op, node.detail) == ("input", "reward") for node in nodes) else []


def _slope(memory: str, nodes: list[graph.Node], parameters: Mapping[str, Span]) -> Interval:
    terms: dict[graph.Node, Term] = {}
    for node in nodes:
        if node.op == "parameter":
            terms[node] = Term(parameters[node.detail][:2], NONE)
        elif node.op == "memory":
            terms[node] = Term(SHARE, WHOLE if node.detail == memory else NONE)
        else:
            terms[node] = _term(node, [terms[arg] for arg in node.args])
    return terms[nodes[-1]].slope


def _term(node: graph.Node, args: list[Term]) -> Term:
    match node.op:
        case "constant":
            return Term(Span.of(node.value)[:2], NONE)
        case "add":
            return _sum(*args)
        case "subtract":
            return _sum(args[0], _negated(args[1]))
        case "negative":
            return _negated(args[0])
        case "multiply":
            return _product(*args)
        case "fma":
            return _sum(_product(*args[:2]), args[2])
        case "divide":
            low, high = args[1].value
            return _product(args[0], Term((1 / high, 1 / low) if low > 0 else SHARE, NONE))
    if node.op not in ONE_OF or node.kind != "float" or _looks_ahead(node):
        return Term(SHARE, NONE)
    values, slopes = zip(
        *(term for term, arg in zip(args, node.args, strict=True) if arg.kind == "float"), strict=True
    )
    return Term(_around(values), _around(slopes))


def _looks_ahead(node: graph.Node) -> bool:
    """Whether it reads another entry, as a target does."""
    if node.op == "take":
        return any(arg.op == "input" and arg.detail.startswith("next") for arg in node.args)
    return node.op == "reduce" and node.detail[0] != "add"


def _around(intervals: tuple[Interval, ...]) -> Interval:
    return min(map(min, intervals)), max(map(max, intervals))


def _plus(a: Interval, b: Interval) -> Interval:
    return a[0] + b[0], a[1] + b[1]


def _times(a: Interval, b: Interval) -> Interval:
    corners = a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]
    return min(corners), max(corners)


def _sum(a: Term, b: Term) -> Term:
    return Term(_plus(a.value, b.value), _plus(a.slope, b.slope))


def _negated(a: Term) -> Term:
    return Term((-a.value[1], -a.value[0]), (-a.slope[1], -a.slope[0]))


def _product(a: Term, b: Term) -> Term:
    return Term(_times(a.value, b.value), _plus(_times(a.slope, b.value), _times(a.value, b.slope)))
