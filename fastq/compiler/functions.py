"""NumPy's functions and Python's `min` and `max`, as they work on stand-ins."""

import builtins
import operator
from collections.abc import Callable
from functools import partial, reduce
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fastq.compiler import graph
from fastq.compiler.errors import ModelError
from fastq.compiler.standins import (
    FUNCTIONS,
    LOSES_THE_MASK,
    StandIn,
    Wrapper,
    call,
    forbid,
    holds_stand_in,
    node_of,
    unsupported,
)

LARGEST_PRODUCT = 8  # a whole exponent up to this becomes multiplications


def _array(value: Any, dtype: Any = None) -> StandIn:
    node = node_of(value)
    kind = graph.constant(np.zeros((), dtype)).kind if dtype else node.kind
    if (node.kind, kind) == ("float", "int"):
        raise ModelError("this would drop a float's fraction; if that is meant, write .astype(int)")
    return StandIn(graph.cast(node, kind))


def _astype(value: Any, dtype: Any) -> StandIn:
    x = _array(value)
    if not (x.dtype == float and np.dtype(dtype).kind in "iu"):
        return _array(x, dtype)
    fits = abs(x) <= graph.LARGEST_WHOLE
    forbid(~fits, f"only a number up to {graph.LARGEST_WHOLE:,} in size can become a whole number")
    return StandIn(graph.truncated(node_of(np.where(fits, x, 0))))


def _full_like(like: Any, fill_value: Any, dtype: Any = None) -> StandIn:
    like = _array(like)
    return StandIn(graph.broadcast(node_of(_array(fill_value, dtype or like.dtype)), like.shape))


def _bitwise(op: str, *args: Any) -> StandIn:
    if any(node_of(arg).kind != "bool" for arg in args):
        raise ModelError("&, |, ^ and ~ are for true or false; put each comparison in brackets")
    return call(op, *args)


def _dividing(op: str, a: Any, b: Any) -> StandIn:
    a, b = _array(a), _array(b)
    low, high = node_of(b).bounds
    if float not in (a.dtype, b.dtype) and low <= 0 <= high:
        forbid(b == 0, "this divides a whole number by 0")
        b = call("where", b == 0, 1, b)
    return call(op, a, b)


def _power(base: Any, exponent: Any) -> StandIn:
    if type(exponent) is int and 0 < exponent <= LARGEST_PRODUCT:
        base = _array(base)
        return reduce(
            operator.mul, [base] * (exponent - 1), _array(base, int if base.dtype == bool else None)
        )
    return call("power", base, exponent)


def _sign(x: StandIn) -> StandIn:
    return call("where", x > 0, 1, call("where", x < 0, -1, call("where", x == 0, 0, x)))


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> StandIn:
    for op, limit in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        x = x if limit is None else call(op, x, limit)
    return _array(x)


def _where(mask: Any, *sides: Any) -> StandIn:
    if len(sides) != 2:
        raise ModelError("np.where needs a condition and both values; for the best action, use fastq.greedy")
    return call("where", mask, *sides)


def _fold(op: str, x: Any, axis: Any = None, *, keepdims: bool = False) -> StandIn:
    x = _array(x, bool if op in graph.LOGICAL else None)
    node = node_of(_array(x, int) if op == "add" and x.dtype == bool else x)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    for each in sorted(axes, reverse=True):
        node = graph.reduce(op, node, each)
    kept = iter(range(x.ndim))
    return StandIn(
        graph.arrange(node, [None if i in axes else next(kept) for i in range(x.ndim)]) if keepdims else node
    )


def _mean(x: Any, axis: Any = None, *, keepdims: bool = False) -> StandIn:
    total = _fold("add", x, axis, keepdims=keepdims)
    return total / (_array(x).size // total.size)


def _find(op: str, x: Any, axis: int | None = None) -> StandIn:
    """argmax or argmin: the first of the best, or the first NaN."""
    x = _array(x)
    if axis is None and x.ndim > 1:
        row = _find(op, _fold(op, x, tuple(range(1, x.ndim))))
        return row * (x.size // len(x)) + _find(op, x[row])
    axis = normalize_axis_index(axis or 0, x.ndim)
    best = x == _fold(op, x, axis, keepdims=x.ndim > 1)
    return StandIn(graph.reduce("first", node_of(best | (x != x) if node_of(x).risky else best), axis))


def _matmul(a: Any, b: Any) -> StandIn:
    a, b = _array(a), _array(b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ModelError(f"@ cannot join the shapes {a.shape} and {b.shape}: their inner lengths differ")
    if (left := node_of(a)).op == "share" and not left.args[1].shape:  # divide once, not for each entry
        return _matmul(StandIn(left.args[0]), b) / StandIn(left.args[1])
    if b.ndim == 1:
        return _fold("add", a * b, -1)
    return _fold("add", a[..., None] * (b[..., None, :, :] if a.ndim > 1 else b), -2)


def _dot(a: Any, b: Any) -> StandIn:
    if _array(b).ndim > 2:
        unsupported("np.dot with three axes")
    return _matmul(a, b) if _array(a).ndim and _array(b).ndim else call("multiply", a, b)


def _var(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.mean((x - np.mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)


def _log1p(x: Any) -> Any:
    """The rounding of 1 + x cancels."""
    whole = 1.0 + x
    return np.where(whole == 1, x, np.log(whole) * (x / (whole - 1)))


# Written with NumPy's other functions, so that they serve a `Wrapper` too.
COMPOSED: dict[str, Callable[..., Any]] = {
    "var": _var,
    "std": lambda *args, **keywords: np.sqrt(_var(*args, **keywords)),
}
FUNCTIONS |= COMPOSED | {"log1p": _log1p}
FUNCTIONS |= {name: partial(call, name) for name in graph.OPERATIONS}
FUNCTIONS |= {f"bitwise_{name}": partial(_bitwise, f"logical_{name}") for name in ("and", "or", "xor")}
FUNCTIONS |= {name: partial(_dividing, name) for name in ("floor_divide", "remainder")}
FUNCTIONS |= {
    "invert": partial(_bitwise, "logical_not"),
    "positive": _array,
    "square": lambda x: _power(x, 2),
    "power": _power,
    "sign": _sign,
    "clip": _clip,
    "where": _where,
    "ceil": lambda x: -call("floor", -1 * x),
    "log2": lambda x: call("log", x) / np.log(2),
    "log10": lambda x: call("log", x) / np.log(10),
    "isnan": lambda x: x != x,
    "sum": partial(_fold, "add"),
    "max": partial(_fold, "maximum"),
    "min": partial(_fold, "minimum"),
    "amax": partial(_fold, "maximum"),
    "amin": partial(_fold, "minimum"),
    "any": partial(_fold, "logical_or"),
    "all": partial(_fold, "logical_and"),
    "mean": _mean,
    "argmax": partial(_find, "maximum"),
    "argmin": partial(_find, "minimum"),
    "matmul": _matmul,
    "dot": _dot,
    "outer": lambda a, b: _array(a)[:, None] * _array(b)[None, :],
    "transpose": lambda x: x.T,
    "copy": _array,
    "astype": _astype,
    "stack": _array,
    "full_like": _full_like,
    "zeros_like": lambda like, dtype=None: _full_like(like, False, dtype),
    "ones_like": lambda like, dtype=None: _full_like(like, True, dtype),
    "shape": lambda x: x.shape,
    "ndim": lambda x: x.ndim,
    "size": lambda x: x.size,
}


class _NumPy:
    """NumPy, except that new arrays can take stand-ins, and be indexed by them."""

    def __getattr__(self, name: str) -> Any:
        if name == "random":
            raise ModelError("a model draws no numbers of its own; return each action's chance from `choose`")
        if name in ("zeros", "ones", "eye", "identity"):
            return lambda *args, **keywords: _array(getattr(np, name)(*args, **keywords))
        return getattr(np, name)

    def empty(self, shape: Any, dtype: Any = float) -> StandIn:
        return _array(np.zeros(shape, dtype))

    def full(self, shape: Any, fill_value: Any, dtype: Any = None) -> StandIn:
        return _full_like(np.zeros(shape), fill_value, dtype or _array(fill_value).dtype)

    def array(self, value: Any, dtype: Any = None) -> Any:
        if isinstance(value, Wrapper):
            raise ModelError(LOSES_THE_MASK)
        return _array(value, dtype)

    def asarray(self, value: Any, dtype: Any = None) -> Any:
        return (
            value if isinstance(value, StandIn) and dtype in (None, value.dtype) else self.array(value, dtype)
        )


def _extreme(plain: Callable[..., Any], beats: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Python's own would branch at each comparison, and a row of ten would have 512 paths."""
    if keywords or not args:
        return plain(*args, **keywords)
    row: Any = args[0]
    is_row = len(args) == 1 and isinstance(row, StandIn | Wrapper) and row.ndim == 1
    if is_row and (isinstance(row, Wrapper) or not node_of(row).risky):
        return getattr(row, plain.__name__)()
    entries = list(args[0] if len(args) == 1 else args)
    if not holds_stand_in(entries) or any(isinstance(each, list | tuple) for each in entries):
        return plain(entries)
    if any(np.size(each) > 1 for each in entries):
        raise ModelError(
            f"{plain.__name__}() compares single numbers; use np.{plain.__name__}imum or an axis"
        )
    return reduce(lambda best, each: call("where", beats(each, best), each, best), entries)


_BUILTINS = vars(builtins) | {
    "max": partial(_extreme, max, operator.gt),
    "min": partial(_extreme, min, operator.lt),
}


def adapt(function: Any, adapted: dict[Any, Any], *, traced: bool = True) -> Any:
    """A copy of a function and its helpers, that sees this `min`, `max` and, if `traced`, `np`."""
    if function is np:
        return _NumPy() if traced else np
    if not isinstance(function, FunctionType) or function.__globals__.get("__tracebackhide__"):
        return function
    if function not in adapted:
        names = function.__globals__ | {"__builtins__": _BUILTINS}
        copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
        copy.__kwdefaults__, adapted[function] = function.__kwdefaults__, copy
        for name in names_in(function.__code__) & names.keys():
            # Other packages' helpers may need the real NumPy, so they are left as they are.
            if names[name] is np or getattr(names[name], "__globals__", None) is function.__globals__:
                names[name] = adapt(names[name], adapted, traced=traced)
    return adapted[function]


def names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(
        *(names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    )
