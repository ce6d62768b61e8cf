"""The usual ways of turning a row of action values into chances, for any model's `choose`."""

import math
from typing import Any

import numpy as np

from fastq.compiler.errors import ModelError
from fastq.compiler.standins import as_array, call, forbid, may_be_infinite
from fastq.models.offered import Offered

__tracebackhide__ = True


def fma(a: Any, b: Any, c: Any) -> Any:
    """a·b + c, which a kernel does in one instruction and rounds once."""
    if any(isinstance(each, Offered) for each in (a, b, c)):
        return a * b + c
    return call("fma", a, b, c)


def softmax(values: Any, beta: Any = 1.0, *, base: float = math.e) -> Any:
    """Chances in proportion to base ** (beta · values). An action whose value is -inf is never taken."""
    values, offered, top = _row(values)
    if may_be_infinite(values):
        forbid(np.logical_not(abs(top) < np.inf), "softmax needs a finite best value, and no NaN")
    if not (type(base) in (int, float) and base > 1):
        raise ModelError(f"base must be a plain number above 1, not {base!r}")
    forbid(np.logical_not(beta >= 0), "beta must be 0 or more; for any sign, write softmax(beta * values)")
    exponents = (values - top) * (beta if base == 2 else beta * math.log2(base))
    if may_be_infinite(exponents):  # 0 times infinity
        exponents = np.where(values == top, 0, np.where(values == -np.inf, -np.inf, exponents))
    weights = np.where(offered, call("fade", exponents), 0)
    return _chances(weights, weights.sum(), offered)


def greedy(values: Any, tie_break: str = "random") -> Any:
    """Equal chances for the best actions or, with tie_break="first", certainty for the first of them."""
    best, ties, offered = _best(values, tie_break)
    return _chances(1.0 * best, ties, offered)


def epsilon_greedy(values: Any, epsilon: Any, tie_break: str = "random") -> Any:
    """Greedy, except that with probability epsilon all actions are equally likely."""
    forbid(np.logical_not((epsilon >= 0) & (epsilon <= 1)), "epsilon must be from 0 to 1")
    best, ties, offered = _best(values, tie_break)
    share = ties * (1 / (len(best) if offered is True else offered.sum()))
    others = np.where(offered, epsilon * share, 0)
    return _chances(np.where(best, fma(epsilon, share - 1, 1), others), ties, offered)


def _chances(weights: Any, total: Any, offered: Any) -> Any:
    chances = call("share", weights, total)
    return chances if offered is True else Offered(chances, offered)


def _best(values: Any, tie_break: str) -> tuple[Any, Any, Any]:
    """Which actions a greedy agent may take, how many those are, and which are available."""
    values, offered, top = _row(values)
    if may_be_infinite(values):
        forbid(top != top, "an action's value is NaN")
    if tie_break == "first":
        first = values.argmax() if offered is True else ((values == top) & offered).argmax()
        return np.arange(len(values)) == first, np.ones_like(top), offered
    if tie_break != "random":
        raise ModelError(f"tie_break must be 'random' or 'first', not {tie_break!r}")
    best = np.where(offered, values == top, False)
    return best, (1.0 * best).sum(), offered


def _row(given: Any) -> tuple[Any, Any, Any]:
    """The values, a mask of the available actions or else True, and the best of their values."""
    values, offered = as_array(given), given.mask if isinstance(given, Offered) else True
    if values.ndim != 1:
        raise ModelError(
            f"this needs a row with a value for each action, such as q[state], not the shape {values.shape}"
        )
    values = values if values.dtype.kind == "f" else values.astype(float)
    return values, offered, (values if offered is True else call("or_lowest", offered, values)).max()
