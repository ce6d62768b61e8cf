"""`StandIn`: a value that acts like a NumPy number or array, and records what is done to it."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastq.compiler import graph
from fastq.compiler.errors import Line, ModelError
from fastq.compiler.graph import Index, Node, Shape
from fastq.compiler.tracing import MOST_BRANCHES, Path, current_path

# NumPy's functions by name, as compiler/functions.py writes them for stand-ins.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
METHODS = {"sum", "mean", "max", "min", "argmax", "argmin", "any", "all", "clip", "dot", "copy", "astype"}
METHODS |= {"var", "std"}
LOSES_THE_MASK = (
    "some actions are unavailable, and this array cannot tell which; use .copy(), or say what they count "
    "as, with np.where(self.available[state], row, 0)"
)


def active_path() -> Path:
    if (path := current_path.get()) is None:
        raise ModelError("this value belongs to a model's method, and has no number outside it")
    return path


def node_of(value: Any) -> Node:
    if isinstance(value, Wrapper):
        return node_of(value.values)
    if isinstance(value, StandIn):
        if value.path is not active_path():
            raise ModelError("this value was kept from an earlier call; keep it in a fastq.Memory")
        return value.read()
    if isinstance(value, list | tuple) and holds_stand_in(value):
        return graph.stack([node_of(entry) for entry in value])
    node = graph.constant(value)
    active_path().constants.append((node, Line.current()))
    return node


def holds_stand_in(value: Any) -> bool:
    return isinstance(value, StandIn) or (isinstance(value, list | tuple) and any(map(holds_stand_in, value)))


def as_array(value: Any) -> Any:
    """A stand-in while a function is being traced, and otherwise a NumPy array."""
    if isinstance(value, Wrapper):
        return value.values
    if isinstance(value, StandIn):
        return value
    return np.asarray(value) if current_path.get() is None else StandIn(node_of(value))


def may_be_infinite(value: Any) -> bool:
    """Or NaN. If it cannot be, short of overflow, a kernel need not check."""
    return not isinstance(value, StandIn) or node_of(value).risky


def call(op: str, *args: Any) -> Any:
    """An elementwise operation, on stand-ins or on real numbers."""
    if holds_stand_in(args):
        return StandIn(graph.apply(op, *map(node_of, args)))
    return graph.OPERATIONS[op](*args)


def forbid(fault: Any, problem: str, line: Line | None = None) -> None:
    """Stop an agent for which `fault` is true anywhere, whether it is a stand-in or not."""
    if isinstance(fault, StandIn):
        fault.path.forbid(node_of(fault), problem, line)
    elif np.any(fault):
        raise ModelError(problem, line)


def unsupported(name: str) -> NoReturn:
    usable = "where, exp, log, tanh, sqrt, sign, clip, maximum, minimum, sum, mean, max, argmax or @"
    raise ModelError(f"{name} cannot be used in a model; write it with arithmetic and NumPy's {usable}")


def check_plain_call(ufunc: np.ufunc, method: str, others: dict[str, Any]) -> None:
    if method != "__call__" or others:
        unsupported(f"np.{ufunc.__name__}" + (f" with {next(iter(others))}=" if others else f".{method}"))


class Wrapper(NDArrayOperatorsMixin):
    """Holds a stand-in or an array, and takes over NumPy's functions from it."""

    values: Any

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


class StandIn(NDArrayOperatorsMixin):
    """As in NumPy, a number never changes, an array can, and a part of an array is a view of it."""

    def __init__(self, node: Node) -> None:
        self.path, self._node = active_path(), node

    def read(self) -> Node:
        return self._node

    def write(self, node: Node) -> None:
        self._node = node

    @property
    def shape(self) -> Shape:
        return self._node.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._node.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._node.kind)

    @property
    def T(self) -> "StandIn":
        return View(self, lambda whole: graph.arrange(whole, range(self.ndim)[::-1]))

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **others: Any
    ) -> Any:
        if any(isinstance(each, Wrapper) for each in (*args, *(out or ()))):
            return NotImplemented
        check_plain_call(ufunc, method, others)
        result = self.__array_function__(ufunc, (), args, {})
        if out is None or np.ndim(target := out[0]) == 0:
            return result
        if not isinstance(target, StandIn):
            raise ModelError(
                "a plain array cannot change in place here; write x = x + y, or use a fastq.Memory"
            )
        target[...] = result
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if any(issubclass(each, Wrapper) for each in types):
            return NotImplemented
        if function.__name__ not in FUNCTIONS or "." in getattr(function, "__module__", ""):
            unsupported(f"{getattr(function, '__module__', 'np').replace('numpy', 'np')}.{function.__name__}")
        return FUNCTIONS[function.__name__](*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in METHODS:
            unsupported(f".{name}")
        return lambda *args, **keywords: FUNCTIONS[name](self, *args, **keywords)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, key: Any) -> "StandIn":
        index, axes = self._locate(key)
        if not axes:
            return StandIn(graph.take(node_of(self), index))
        writable = None not in axes
        return View(
            self, lambda whole: graph.arrange(graph.take(whole, index), axes), index if writable else None
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.shape:
            raise ModelError("a single number has no entries; assign to its name")
        if isinstance(value, Wrapper):
            raise ModelError(LOSES_THE_MASK)
        self.write(graph.put(node_of(self), self._locate(key)[0], node_of(value)))

    def _locate(self, key: Any) -> tuple[Index, list[int | None]]:
        """The index, and the result's axes."""
        keys = list(key) if isinstance(key, tuple) else [key]
        spare = self.ndim - sum(each is not None and each is not ... for each in keys)
        if spare < 0:
            raise ModelError(f"there are too many indices for the shape {self.shape}")
        gap = next((place for place, each in enumerate(keys) if each is ...), len(keys))
        keys[gap : gap + 1] = [slice(None)] * spare
        index: list[Node | range] = []
        axes: list[int | None] = []
        for each in keys:
            if each is None:
                axes.append(None)
            elif isinstance(each, slice):
                axes.append(len(graph.region(tuple(index))))
                index.append(range(self.shape[len(index)])[each])
                if not index[-1]:
                    raise ModelError("this slice is empty")
            else:
                index.append(_position(each, self.shape[len(index)]))
        return tuple(index), axes

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single number has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["StandIn"]:
        return (self[place] for place in range(len(self)))

    def __bool__(self) -> bool:
        if self.size > 1:
            raise ModelError("an array is neither true nor false; use .any(), .all() or np.where")
        return self.path.decide(graph.cast(node_of(self[(0,) * self.ndim]), "bool"))

    def __index__(self) -> int:
        """Python needs the number itself, as for a list's entry: branch on each that it could be."""
        node = node_of(self)
        low, high = node.bounds
        if node.shape or node.kind == "float" or high - low >= MOST_BRANCHES:
            raise ModelError(
                "Python needs a plain number here, and this one differs between agents or trials; use "
                "NumPy's functions in place of math's, leave out float(), write .astype(int) for int(), "
                "index a table as np.array(table)[state], and give a loop a fixed length"
            )
        return next((number for number in range(low, high) if self == number), high)

    def __float__(self) -> float:
        return float(operator.index(self))

    def __hash__(self) -> int:
        return hash(operator.index(self))

    def __round__(self, digits: Any = None) -> NoReturn:
        unsupported("round")

    def __array__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise ModelError("this cannot go into a plain array; use a list, or start from np.zeros_like(a_row)")

    def __format__(self, style: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<{self._node.kind}{list(self.shape) or ''}: run with device='python' to see numbers>"


class View(StandIn):
    def __init__(self, whole: StandIn, part: Callable[[Node], Node], index: Index | None = None) -> None:
        self._whole, self._part, self._index = whole, part, index
        super().__init__(self.read())

    def read(self) -> Node:
        return self._part(node_of(self._whole))

    def write(self, node: Node) -> None:
        if self._index is None:
            raise ModelError("cannot write through .T or None; assign to the array itself")
        self._whole.write(graph.put(node_of(self._whole), self._index, node))


def _position(key: Any, length: int) -> Node:
    """An index that is in range whatever happens, so that even a branch not taken does no harm."""
    node = node_of(key)
    if node.shape or node.kind != "int":
        remedy = (
            "write .astype(int) after a float" if node.kind == "float" else "in place of a mask, use np.where"
        )
        raise ModelError(f"an index must be one whole number or a slice; {remedy}")
    low, high = node.bounds
    if low >= 0 and high < length:
        return node
    problem, place = f"an index is out of range; it must be from 0 to {length - 1}", StandIn(node)
    if node.op == "constant" and not -length <= low < length:
        raise IndexError(problem)
    forbid((place < -length) | (place >= length), problem)
    return node_of(np.clip(np.where(place < 0, place + length, place), 0, length - 1))
