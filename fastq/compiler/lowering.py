"""Emitting a traced program for one vector of agents."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from itertools import accumulate, product

from fastq.compiler import elementary, graph
from fastq.compiler.code import Variable
from fastq.compiler.graph import Index, Node, Shape
from fastq.compiler.lanes import (
    Lanes,
    Value,
    as_tree,
    fma,
    intrinsic,
    invert,
    is_known,
    maximum,
    minimum,
    pick,
    where,
)
from fastq.compiler.memory import table_of
from fastq.compiler.planning import LONGEST_ROW, Plan, Write, is_small
from fastq.compiler.rows import Position, Rows, Table
from fastq.compiler.tracing import is_long

LONG = ("exp", "exp2", "fade", "log", "tanh", "cbrt", "power")  # each is a long chain of instructions
EMITTERS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "share": operator.truediv,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": invert,
    "where": where,
    "maximum": maximum,
    "minimum": minimum,
    "or_lowest": lambda mask, x: where(mask, x, -math.inf),
    "or_highest": lambda mask, x: where(mask, x, math.inf),
    "fma": fma,
    "sqrt": lambda x: intrinsic("sqrt", x),
    "absolute": lambda x: maximum(x, -x) if is_known(x) or not x.is_float else elementary.absolute(x),
    "floor_divide": lambda a, b: elementary.divide_whole(a, b)[0],
    "remainder": lambda a, b: elementary.divide_whole(a, b)[1],
    **{name: getattr(elementary, name) for name in ("floor", *LONG)},
}


class Lowering:
    """One call of a program. An array's entries are emitted only as they are needed."""

    def __init__(
        self,
        plan: Plan,
        rows: Rows,
        tables: Mapping[str, Table],
        scratch: Value,
        inputs: Mapping[str, Value],
        numbers: Callable[[Node], Value],
    ) -> None:
        """`scratch` is the first spare row, and `numbers` loads what depends on parameters alone."""
        self.plan, self.rows, self.code = plan, rows, rows.code
        self.tables, self.inputs, self.numbers = tables, inputs, numbers
        self.kept: dict[Node, Table] = {}
        # Single numbers come before any loop that would repeat them, or any write that would change them.
        for node in plan.program.nodes:
            if node in plan.scratch:
                table = Table(scratch + plan.scratch[node], node.shape, self.dtype(node, stored=True))
                whole = node.args[0].shape[node.detail[1]] if node.op == "reduce" else 1
                with self._each(node.shape, whole) as positions:
                    rows.write(table, [(position, self._compute(node, position)) for position in positions])
                self.kept[node] = table
            elif node.op in LONG and node.shape and is_small(node.shape):
                self._in_a_pass_of_its_own(node)
            elif not (node.shape or node.fixed):
                self.at(node)

    def _in_a_pass_of_its_own(self, node: Node) -> None:
        if self.code.passes and self.code.passes.are_short:
            for each in (*node.args, node):
                for position in _all(each.shape):
                    self.at(each, *position)
                self.code.cut()

    def dtype(self, node: Node, *, stored: bool = False) -> str:
        if node.kind == "float":
            return self.code.real
        if node.kind == "bool" and not stored:
            return "bool"
        return "int64" if is_long(node) else "int32"

    def at(self, node: Node, *position: Value) -> Value:
        if node in self.kept:
            return self.rows[self.kept[node], *position].to(self.dtype(node))
        return self.code.remember((self, node, position), lambda: self._compute(node, position))

    def _compute(self, node: Node, position: Position) -> Value:
        if node.op == "constant":
            return self._constant(node, position)
        if node.fixed:
            return self.numbers(node).to(self.dtype(node))
        match node.op:
            case "input":
                return self.inputs[node.detail]
            case "table":
                return self.inputs[node.detail](Table(0, node.shape, "").offset(position))
            case "memory":
                return self.rows[self.tables[node.detail], *position]
            case "broadcast":
                return self._broadcast(node.args[0], position)
            case "arrange":
                return self.at(
                    node.args[0], *(position[node.detail.index(i)] for i in range(len(node.args[0].shape)))
                )
            case "stack" if is_known(position[0]):
                return self.at(node.args[position[0]], *position[1:])
            case "stack":
                entries = [self._widened(node, self.at(arg, *position[1:])) for arg in node.args]
                return pick([position[0] <= place for place in range(len(entries) - 1)], entries)
            case "take":
                return self.at(node.args[0], *self._within(node.index, position))
            case "put":
                return self._put(node, position)
            case "reduce":
                return self._reduce(node, position)
            case "fade" if node.shape == (2,) and is_known(position[0]):
                return self.code.remember((self, node), lambda: self._fade_two(node.args[0]))[position[0]]
        return self._operate(node.op, node, [self._broadcast(arg, position) for arg in node.args])

    def _fade_two(self, exponents: Node) -> tuple[Value, Value]:
        """One of the two is 0, so one power serves both."""
        first, second = self.at(exponents, 0), self.at(exponents, 1)
        lesser = elementary.fade(first + second)
        return where(first == 0, 1.0, lesser), where(first == 0, lesser, 1.0)

    def _operate(self, op: str, node: Node, args: Sequence[Value]) -> Value:
        if op in graph.KINDS:
            known = op == "int" and is_known(args[0])
            return int(args[0]) if known else Lanes.of(self.code, args[0], self.dtype(node))
        if any(map(is_long, (node, *node.args))):
            args = [each if _is_mask(each) else Lanes.of(self.code, each, "int64") for each in args]
        found = EMITTERS[op](*args)
        if op in ("maximum", "minimum") and node.risky:
            found = where(args[0] != args[0], args[0], found)
        return found.to("int32") if getattr(found, "dtype", "") == "int64" and not is_long(node) else found

    def _widened(self, node: Node, value: Value) -> Value:
        return Lanes.of(self.code, value, "int64") if is_long(node) else value

    def _constant(self, node: Node, position: Position) -> Value:
        values = node.value
        if node.shape and (values == values.flat[0]).all():
            values, position = values.flat[0], ()
        if all(map(is_known, position)):
            number = values[position].item()
            return self.code.constant(number, self.code.real) if node.kind == "float" else number
        table = self.code.remember(node, lambda: table_of(self.code, values, self.dtype(node, stored=True)))
        return table.look_up(Table(0, node.shape, "").offset(position), node.size).to(self.dtype(node))

    def _broadcast(self, node: Node, position: Position) -> Value:
        own = position[len(position) - len(node.shape) :]
        return self.at(node, *(0 if length == 1 else at for at, length in zip(own, node.shape, strict=True)))

    def _within(self, index: Index, position: Position) -> Position:
        parts = iter(position)
        return tuple(
            next(parts) * axis.step + axis.start if isinstance(axis, range) else self.at(axis)
            for axis in index
        )

    def _put(self, node: Node, position: Position) -> Value:
        base, value, inside, inner = *node.args[:2], True, []
        for axis, at, length in zip(node.index, position, node.shape, strict=True):
            if isinstance(axis, Node):
                inside &= True if at is self.at(axis) else at == self.at(axis)
            elif axis == range(length):
                inner.append(at)
            else:
                place, rest = elementary.divide_whole(at - axis.start, axis.step)
                within = (rest == 0) & (place >= 0) & (place < len(axis))
                inside, inner = inside & within, [*inner, where(within, place, 0)]
        if is_known(inside):
            return self._widened(node, self.at(value, *inner) if inside else self.at(base, *position))
        return where(
            inside, *(self._widened(node, x) for x in (self.at(value, *inner), self.at(base, *position)))
        )

    def _reduce(self, node: Node, position: Position) -> Value:
        (op, axis, length), (array,) = node.detail, node.args

        def entry(place: Value) -> Value:
            return self.at(array, *position[:axis], place, *position[axis:])

        if op == "maximum" and (table := maxima_of(node, self.tables)):
            return self.rows[table, *self._within(array.index[:-1], position)]
        if length <= LONGEST_ROW and op == "first":
            return pick(list(accumulate(map(entry, range(length - 1)), operator.or_)), range(length))
        if length <= LONGEST_ROW:
            rounds = op == "add" and node.kind == "float" and not _is_of_masks(array)
            combine = reduce if rounds else as_tree
            return combine(lambda a, b: self._operate(op, node, (a, b)), list(map(entry, range(length))))
        total = Variable(self.code, self.dtype(node), length - 1 if op == "first" else entry(0), wide=True)
        with self.code.loop(length, start=1) as place:
            if op == "first":
                total.set(where(entry(length - 1 - place), length - 1 - place, total.get()))
            else:
                total.set(self._operate(op, node, (total.get(), entry(place))))
        return total.get()

    @contextmanager
    def _each(self, shape: Shape, weight: int = 1) -> Iterator[list[Position]]:
        """Loop over the first axes, and give all positions along the rest."""
        with ExitStack() as loops:
            outer: list[Value] = []
            while len(outer) < len(shape) and not is_small((*shape[len(outer) :], weight)):
                outer.append(loops.enter_context(self.code.loop(shape[len(outer)])))
            yield [(*outer, *inner) for inner in product(*map(range, shape[len(outer) :]))]

    def commit(self, active: Value = True) -> None:
        """Write the memories' new values. Nothing may be asked of the program afterwards."""
        plan = self.plan
        later = [write for write in plan.writes if write not in plan.fused]
        ready = {
            write: self._entries(write, _all(write.value.shape))
            for write in later
            if is_small(write.value.shape)
        }
        for shape in dict.fromkeys(write.value.shape for write in plan.fused):
            with self._each(shape) as positions:
                found = {
                    each: self._entries(each, positions) for each in plan.fused if each.value.shape == shape
                }
                for write, entries in found.items():
                    self.rows.write(self.tables[write.memory], entries, active)
        for write in later:
            if write in ready:
                self.rows.write(self.tables[write.memory], ready[write], active)
                continue
            with self._each(write.value.shape) as positions:
                self.rows.write(self.tables[write.memory], self._entries(write, positions), active)

    def _entries(self, write: Write, positions: Sequence[Position]) -> list[tuple[Position, Value]]:
        return [
            (self._within(write.place, position), self.at(write.value, *position)) for position in positions
        ]


def maxima_of(node: Node, tables: Mapping[str, Table]) -> Table | None:
    """The table that has this value ready, if it is the largest of a whole row of a memory."""
    array = node.args[0]
    if array.op != "take" or (memory := array.args[0]).op != "memory":
        return None
    whole_row = array.index[-1] == range(memory.shape[-1]) and node.detail[1] == len(array.shape) - 1
    return tables[memory.detail].maxima if whole_row else None


def _is_of_masks(node: Node) -> bool:
    """Whether each entry is 0 or 1, as in `1.0 * (row == top)`."""
    if node.op == "multiply":
        return all(map(_is_of_masks, node.args))
    if node.op == "constant":
        return bool((node.value == 1).all())
    return node.op == "float" and node.args[0].kind == "bool"


def _all(shape: Shape) -> list[Position]:
    return list(product(*map(range, shape)))


def _is_mask(value: Value) -> bool:
    return isinstance(value, bool) or getattr(value, "dtype", "") == "bool"
