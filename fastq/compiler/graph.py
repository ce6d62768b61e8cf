"""The record of a computation: a graph of pure operations on arrays of fixed shape.

Equal nodes are one object, so `is` compares whole expressions.
"""

import itertools
import math
import operator
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from fastq.compiler.errors import ModelError

Kind: TypeAlias = Literal["bool", "int", "float"]
Shape: TypeAlias = tuple[int, ...]
Bounds: TypeAlias = tuple[int, int]
Index: TypeAlias = tuple["Node | range", ...]  # a position or a slice for each axis

KINDS: list[Kind] = ["bool", "int", "float"]
LARGEST_WHOLE = 2**24  # that float32 holds exactly
LOGICAL = ("logical_and", "logical_or", "logical_xor", "logical_not")
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
ARITHMETIC = ("add", "subtract", "multiply", "floor_divide", "remainder", "maximum", "minimum")
# These can turn finite numbers into NaN or infinity, without any coming near overflow first.
RISKY = ("divide", "floor_divide", "remainder", "power", "sqrt", "exp", "exp2", "log")

# What each elementwise operation means.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*LOGICAL, *COMPARISONS, *ARITHMETIC, *RISKY)},
    **{name: getattr(np, name) for name in ("negative", "absolute", "floor", "tanh", "cbrt", "where")},
    "fma": lambda a, b, c: a * b + c,
    "fade": np.exp2,  # of a number that is 0 or less, or of a row whose largest is 0
    "share": np.divide,  # weights over their total, which is known to be above 0
    # Entries that a maximum or a minimum is to pass over. It is known that some others remain.
    "or_lowest": lambda mask, x: np.where(mask, x, -np.inf),
    "or_highest": lambda mask, x: np.where(mask, x, np.inf),
    "int": lambda x: np.asarray(x, int),
    "float": lambda x: np.asarray(x, float),
}
_ON_MASKS = {
    "add": "logical_or",
    "maximum": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
}


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    op: str
    args: tuple["Node", ...]
    detail: Any  # a name, a constant's bytes, or what the operation needs beside its arguments
    shape: Shape
    kind: Kind
    bounds: Bounds  # of a whole number
    risky: bool  # may be NaN or infinite
    fixed: bool  # a number that depends on parameters and constants alone

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def value(self) -> Any:
        """A constant's."""
        return np.frombuffer(self.detail, self.kind).reshape(self.shape)[()]

    @property
    def index(self) -> Index:
        """A take's or a put's. Its positions are the last arguments."""
        positions = iter(self.args[1 + (self.op == "put") :])
        return tuple(next(positions) if axis is None else axis for axis in self.detail)

    def __reduce__(self) -> tuple[Any, ...]:
        return make, (self.op, self.args, self.detail, self.shape, self.kind, self.bounds)


_nodes: WeakValueDictionary[Any, Node] = WeakValueDictionary()
_interning = threading.Lock()


def make(op: str, args: tuple[Node, ...], detail: Any, shape: Shape, kind: Kind, bounds: Bounds) -> Node:
    key = op, args, detail, shape, kind, bounds
    if (node := _nodes.get(key)) is None:
        if max(map(abs, bounds)) >= (2**31 if shape else 2**63):  # a row of working memory has 32 bits a lane
            raise ModelError("this whole number could overflow; make it a float first, as in 1.0 * trial")
        if op == "constant":
            risky = not np.isfinite(np.frombuffer(detail, kind)).all()
        else:
            risky = kind == "float" and (op in RISKY or any(arg.risky for arg in args))
        derived = op in OPERATIONS and all(arg.fixed for arg in args)
        node = Node(*key, risky, not shape and (derived or op in ("constant", "parameter")))
        with _interning:  # another thread may have made the same one meanwhile
            node = _nodes.setdefault(key, node)
    return node


def leaf(op: str, name: str, kind: Kind = "float", shape: Shape = (), bounds: Bounds = (0, 1)) -> Node:
    """A "parameter", an "input", a "table" that all agents share, or a "memory" as it is before the call."""
    return make(op, (), name, shape, kind, bounds)


def constant(value: Any) -> Node:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or not array.size:
        raise ModelError(f"a model computes with numbers and arrays of them, not with {value!r:.60}")
    kind: Kind = "bool" if array.dtype == bool else "float" if array.dtype.kind == "f" else "int"
    bounds = (int(array.min()), int(array.max())) if kind == "int" else (0, 1)
    return make("constant", (), array.astype(kind).tobytes(), array.shape, kind, bounds)


def cast(node: Node, kind: Kind) -> Node:
    """To a wider kind, or to truth."""
    if node.kind == kind:
        return node
    return apply("not_equal", node, constant(0)) if kind == "bool" else _elementwise(kind, (node,), kind)


def truncated(node: Node) -> Node:
    """A float without its fraction. It must be known to lie within `LARGEST_WHOLE` of 0."""
    if node.op == "constant":
        return constant(np.asarray(node.value, int))
    return make("int", (node,), None, node.shape, "int", (-LARGEST_WHOLE, LARGEST_WHOLE))


def widest(nodes: Iterable[Node]) -> Kind:
    return max((node.kind for node in nodes), key=KINDS.index)


def apply(op: str, *args: Node) -> Node:
    """An elementwise operation, whose arguments are promoted as in NumPy."""
    if op == "where":
        return where(*args)
    if op in ("or_lowest", "or_highest"):
        return _elementwise(op, (args[0], cast(args[1], "float")), "float")
    if op in ("logical_and", "logical_or") and args[0] is args[1]:
        return cast(args[0], "bool")
    kind = widest(args)
    if kind == "bool" and op in ("subtract", "negative"):
        raise ModelError("true or false cannot be subtracted or negated; multiply by 1 first, or use ~")
    if kind == "bool" and op in _ON_MASKS:
        op = _ON_MASKS[op]
    if op in LOGICAL:
        kind = "bool"
    elif op not in (*COMPARISONS, *ARITHMETIC, "negative", "absolute"):
        kind = "float"
    elif kind == "bool":
        kind = "int"
    return _elementwise(op, tuple(cast(arg, kind) for arg in args), "bool" if op in COMPARISONS else kind)


def where(mask: Node, a: Node, b: Node) -> Node:
    kind = widest((a, b))
    mask, a, b = cast(mask, "bool"), cast(a, kind), cast(b, kind)
    if a is b or (mask.op == "constant" and not mask.shape):
        shape, taken = common_shape((mask, a, b)), a if a is b or mask.value else b
        return taken if taken.shape == shape else broadcast(taken, shape)
    if a.op == "where" and a.args[2] is b:
        return where(apply("logical_and", mask, a.args[0]), a.args[1], b)
    return _elementwise("where", (mask, a, b), kind)


def _elementwise(op: str, args: tuple[Node, ...], kind: Kind) -> Node:
    shape = common_shape(args)
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return constant(OPERATIONS[op](*(arg.value for arg in args)))
    return make(op, args, None, shape, kind, _bounds(op, args) if kind == "int" else (0, 1))


def _bounds(op: str, args: Sequence[Node]) -> Bounds:
    ends = [arg.bounds for arg in args]
    reach = max(abs(end) for end in ends[-1 if op == "remainder" else 0])
    corners: dict[str, Any] = {
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "negative": operator.neg,
    }
    if corner := (corners | {"maximum": max, "minimum": min}).get(op):
        found = list(itertools.starmap(corner, itertools.product(*ends)))
    elif op == "where":
        found = [*ends[1], *ends[2]]
    elif op == "remainder" and ends[1][0] > 0:
        found = [0, reach - 1]
    else:
        found = [0 if op in ("absolute", "int") or min(map(min, ends)) >= 0 else -reach, reach]
    return min(found), max(found)


def common_shape(nodes: Sequence[Node]) -> Shape:
    shapes = {node.shape for node in nodes} - {()}
    try:
        return np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    except ValueError:
        found = " and ".join(str(node.shape) for node in nodes if node.shape)
        raise ModelError(f"the shapes {found} do not fit together; pick a row, or add an axis") from None


def broadcast(node: Node, shape: Shape) -> Node:
    """The value as an array of this shape holds it: no longer a fixed number, even with no axes."""
    if node.shape == shape and not node.fixed:
        return node
    fits = (own in (1, wanted) for own, wanted in zip(node.shape[::-1], shape[::-1], strict=False))
    if len(node.shape) > len(shape) or not all(fits):
        room = f"the shape {shape}" if shape else "one number"
        raise ModelError(f"a value of shape {node.shape} does not fit into {room}; index it, or reduce it")
    return make("broadcast", (node,), None, shape, node.kind, node.bounds)


def arrange(node: Node, axes: Sequence[int | None]) -> Node:
    """Axes in a new order, with one of length 1 for each None."""
    if list(axes) == list(range(len(node.shape))):
        return node
    shape = tuple(1 if axis is None else node.shape[axis] for axis in axes)
    return make("arrange", (node,), tuple(axes), shape, node.kind, node.bounds)


def stack(nodes: Sequence[Node]) -> Node:
    if len({node.shape for node in nodes}) != 1:
        raise ModelError("the entries of a list must all have one shape")
    kind, ends = widest(nodes), [end for node in nodes for end in node.bounds]
    entries = tuple(cast(node, kind) for node in nodes)
    return make("stack", entries, None, (len(nodes), *nodes[0].shape), kind, (min(ends), max(ends)))


def reduce(op: str, node: Node, axis: int) -> Node:
    """Fold an axis with a binary operation, or find its "first" true entry."""
    length, (low, high) = node.shape[axis], node.bounds
    bounds = {"add": (low * length, high * length), "first": (0, length - 1)}.get(op, node.bounds)
    op = _ON_MASKS.get(op, op) if node.kind == "bool" else op
    shape, kind = node.shape[:axis] + node.shape[axis + 1 :], "int" if op == "first" else node.kind
    return make("reduce", (node,), (op, axis, length), shape, kind, bounds if kind == "int" else (0, 1))


def region(index: Index) -> Shape:
    return tuple(len(axis) for axis in index if isinstance(axis, range))


def take(base: Node, index: Index) -> Node:
    """`base[index]`. Each position must be known to lie in range."""
    if index == tuple(map(range, base.shape)):
        return base
    if base.op == "take":
        return take(base.args[0], _compose(base.index, index))
    if base.op == "put" and base.index == index:
        return base.args[1]
    return _indexed("take", (base,), index, region(index), base.bounds)


def put(base: Node, index: Index, value: Node) -> Node:
    """A copy of `base`, with `value` at `index`."""
    if KINDS.index(value.kind) > KINDS.index(base.kind):
        raise ModelError(
            f"an array of {base.kind} would lose part of this {value.kind}; make it one of floats"
        )
    value = broadcast(cast(value, base.kind), region(index))
    if index == tuple(map(range, base.shape)):
        return value
    if value.op == "put" and value.args[0] is take(base, index):
        return put(base, _compose(index, value.index), value.args[1])
    if value is take(base, index):
        return base
    if base.op == "put" and base.index == index:
        base = base.args[0]
    ends = (*base.bounds, *value.bounds)
    return _indexed("put", (base, value), index, base.shape, (min(ends), max(ends)))


def _indexed(op: str, args: tuple[Node, ...], index: Index, shape: Shape, bounds: Bounds) -> Node:
    positions = tuple(axis for axis in index if isinstance(axis, Node))
    slices = tuple(axis if isinstance(axis, range) else None for axis in index)
    return make(op, args + positions, slices, shape, args[0].kind, bounds)


def _compose(outer: Index, inner: Index) -> Index:
    def within(axis: range, part: Node | range) -> Node | range:
        if isinstance(part, range):
            step = axis.step * part.step
            return range(axis[part[0]], axis[part[0]] + step * len(part), step)
        if (axis.start, axis.step) == (0, 1):
            return part
        return apply("add", constant(axis.start), apply("multiply", constant(axis.step), part))

    parts = iter(inner)
    return tuple(within(axis, next(parts)) if isinstance(axis, range) else axis for axis in outer)


def ancestry(nodes: Iterable[Node]) -> list[Node]:
    """The nodes and all that they depend on, each after its arguments."""
    done: dict[Node, None] = {}
    waiting = list(nodes)[::-1]
    while waiting:
        if missing := [arg for arg in waiting[-1].args if arg not in done]:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)


def depends_on(node: Node, parameters: Collection[str]) -> bool:
    return bool(parameters) and any(
        each.op == "parameter" and each.detail in parameters for each in ancestry([node])
    )


def evaluate(nodes: Sequence[Node], parameter: Callable[[str], Any]) -> list[Any]:
    """Fixed numbers, worked out by NumPy from each parameter's values."""
    values: dict[Node, Any] = {}
    for node in ancestry(nodes):
        if node.op in OPERATIONS:
            values[node] = OPERATIONS[node.op](*(values[arg] for arg in node.args))
        else:
            values[node] = parameter(node.detail) if node.op == "parameter" else node.value
    return [values[node] for node in nodes]
