"""Probabilities and rewards that are written as arithmetic on a world's parameters, such as "1 - p"."""

import ast
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from fastq.arrays import Array

REST = "rest"  # the probability that an action's other outcomes leave
LONGEST = 200
OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


@lru_cache(maxsize=4096)
def _parsed(text: str) -> ast.expr:
    hint = 'must be a number, or parameters and numbers with + - * / ** and brackets, such as "1 - p"'
    try:
        tree = ast.parse(text[:LONGEST].strip().replace("−", "-"), mode="eval").body
    except (SyntaxError, ValueError):
        raise ValueError(f"{hint}, not {text!r:.60}") from None
    plain = (ast.BinOp, ast.UnaryOp, ast.Name, ast.Load, *OPERATORS)
    if len(text) > LONGEST or not all(
        isinstance(node, plain) or (isinstance(node, ast.Constant) and type(node.value) in (int, float))
        for node in ast.walk(tree)
    ):
        raise ValueError(f"{hint}, in at most {LONGEST} characters, not {text!r:.60}")
    return tree


@lru_cache(maxsize=4096)
def names_in(text: str) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(_parsed(text)) if isinstance(node, ast.Name))


def evaluate(text: str, values: Mapping[str, Any]) -> Array:
    """What is not finite is left for the caller, who knows the transition, to report."""

    def value_of(node: Any) -> Any:
        match node:
            case ast.Name(name):
                return values[name]
            case ast.BinOp(left, operator, right):
                return OPERATORS[type(operator)](value_of(left), value_of(right))
            case ast.UnaryOp(operator, operand):
                return OPERATORS[type(operator)](value_of(operand))
        return float(node.value)

    with np.errstate(all="ignore"):
        return np.asarray(value_of(_parsed(text)), float)


@lru_cache(maxsize=4096)
def tidied(text: str) -> float | str:
    """A number if it names no parameter, and otherwise its text with the usual spacing."""
    if text.strip().lower() == REST:
        return REST
    return ast.unparse(_parsed(text)) if names_in(text) else evaluate(text, {}).item()


def setting(texts: Any, values: Mapping[str, Any], place: Any = ()) -> str:
    """For a message: the values, at one place, of the parameters that these formulas use."""
    names = sorted(set().union(*map(names_in, texts)) - {REST})
    shape = np.broadcast_shapes(*map(np.shape, values.values()))
    found = (f"{name} = {np.broadcast_to(values[name], shape)[place]:g}" for name in names)
    return f" when {', '.join(found)}" if names else ""
