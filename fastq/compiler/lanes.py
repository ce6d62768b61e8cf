"""Values in a kernel, and arithmetic on them.

A value is a Python number if it is known when compiling, and `Lanes` otherwise. Each operation on
floats is one IEEE operation that no compiler may fuse or reorder, so every processor gives the same bits.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partialmethod
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir

if TYPE_CHECKING:
    from fastq.compiler.code import Code

Value: TypeAlias = Any

# In the order of promotion.
ELEMENTS = {
    "bool": ir.IntType(1),
    **{f"int{bits}": ir.IntType(bits) for bits in (8, 32, 64)},
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
}
_RANKS = {dtype: rank for rank, dtype in enumerate(ELEMENTS)}

# For each operator: the instruction for integers and for floats, what it ignores, and what absorbs it.
_INSTRUCTIONS: dict[Any, tuple[str, str, Any, Any]] = {
    operator.add: ("add", "fadd", 0, None),
    operator.sub: ("sub", "fsub", 0, None),
    operator.mul: ("mul", "fmul", 1, 0),
    operator.truediv: ("", "fdiv", None, None),
    operator.floordiv: ("sdiv", "", 1, None),  # toward zero
    operator.and_: ("and_", "", True, False),
    operator.or_: ("or_", "", False, True),
    operator.xor: ("xor", "", False, None),
    operator.lshift: ("shl", "", 0, None),
    operator.rshift: ("lshr", "", 0, None),  # fills with zeros
}
_SYMBOLS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_COMPARISONS = {getattr(operator, name): symbol for name, symbol in _SYMBOLS.items()}


class Lanes:
    """A number for each agent of a vector if it is `wide`, or else one number that they share."""

    def __init__(self, code: "Code", value: ir.Value, dtype: str) -> None:
        self.code, self.instruction, self.dtype = code, value, dtype
        self.wide = isinstance(value.type, ir.VectorType)
        self.made_in = code.pass_number if self.wide and isinstance(value, ir.Instruction) else 0

    @property
    def value(self) -> ir.Value:
        if self.made_in and self.made_in != self.code.pass_number:
            assert self.code.passes
            return self.code.passes.carried(self)
        return self.instruction

    @staticmethod
    def of(code: "Code", value: Value, dtype: str) -> "Lanes":
        return code.constant(value, dtype) if is_known(value) else value.to(dtype)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    def spread(self, wide: bool) -> ir.Value:
        return self._splat if wide and not self.wide else self.value

    @cached_property
    def _splat(self) -> ir.Value:
        return self.code.splat(self.value)

    def _type(self, dtype: str) -> ir.Type:
        return ir.VectorType(ELEMENTS[dtype], self.code.width) if self.wide else ELEMENTS[dtype]

    def to(self, dtype: str) -> "Lanes":
        if dtype == self.dtype:
            return self
        wider, real = _RANKS[dtype] > _RANKS[self.dtype], dtype.startswith("float")
        if self.dtype == "bool":
            return where(self, self.code.constant(1, dtype), self.code.constant(0, dtype))
        if dtype == "bool":
            return self != 0
        if self.is_float:
            name = "fptosi" if not real else "fpext" if wider else "fptrunc"
        else:
            name = "sitofp" if real else "sext" if wider else "trunc"
        return Lanes(self.code, getattr(self.code.builder, name)(self.value, self._type(dtype)), dtype)

    def reinterpret(self, dtype: str) -> "Lanes":
        return Lanes(self.code, self.code.builder.bitcast(self.value, self._type(dtype)), dtype)

    def _apply(self, operation: Any, swap: bool, other: Value) -> Value:
        a, b = (other, self) if swap else (self, other)
        if operation in _INSTRUCTIONS and not self.is_float and type(other) in (int, bool):
            _, _, ignored, absorbing = _INSTRUCTIONS[operation]
            if self.dtype == "bool" or type(ignored) is int:
                if other == absorbing:
                    return absorbing
                if other == ignored and (not swap or absorbing is not None or operation is operator.add):
                    return self
        choice = a if isinstance(a, Choice) else b
        if isinstance(choice, Choice) and all(choice.covers(side) for side in (a, b)):
            return pick(choice.masks, list(map(operation, choice.each(a), choice.each(b))))
        return _emit(self.code, operation, a, b)

    def __invert__(self) -> "Lanes":
        return Lanes(self.code, self.code.builder.not_(self.value), self.dtype)

    def __neg__(self) -> Value:
        return (
            Lanes(self.code, self.code.builder.fsub(*_align((-0.0, self))[1]), self.dtype)
            if self.is_float
            else 0 - self
        )

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while compiling; use code.when or where")

    __hash__ = object.__hash__

    if TYPE_CHECKING:
        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = Value()
        __floordiv__ = __and__ = __rand__ = __or__ = __xor__ = __lshift__ = __rshift__ = Value()
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = Value()


for _operation in (*_INSTRUCTIONS, *_COMPARISONS):
    _name = _operation.__name__.rstrip("_")
    setattr(Lanes, f"__{_name}__", partialmethod(Lanes._apply, _operation, False))
    if _operation in _INSTRUCTIONS:
        setattr(Lanes, f"__r{_name}__", partialmethod(Lanes._apply, _operation, True))


class Choice(Lanes):
    """A whole number that, in each lane, is one of a few which all lanes share.

    `masks[i]` is set where it is among `options[: i + 1]`. Whatever depends on it can be worked out
    once for each option, and then selected, so nothing is gathered.
    """

    def __init__(self, masks: Sequence[Value], options: Sequence[Value]) -> None:
        self.code = next(mask.code for mask in masks if not is_known(mask))
        self.masks, self.options, self.wide = masks, options, any(map(is_wide, masks))
        self.dtype = max((_dtype(self.code, option) for option in options), key=_RANKS.__getitem__)

    @property
    def value(self) -> ir.Value:
        """Emitted at each use, since an earlier one may lie inside a loop."""
        options = [Lanes.of(self.code, option, self.dtype) for option in self.options]
        return _select(self.masks, options).spread(self.wide)

    def spread(self, wide: bool) -> ir.Value:
        return Lanes(self.code, self.value, self.dtype).spread(wide)

    def covers(self, other: Value) -> bool:
        return other.masks is self.masks if isinstance(other, Choice) else not is_wide(other)

    def each(self, other: Value) -> Sequence[Value]:
        """What `other` is under each option."""
        same = isinstance(other, Choice) and other.masks is self.masks
        return other.options if same else [other] * len(self.options)

    def map(self, function: Callable[[Value], Value]) -> Value:
        return pick(self.masks, [function(option) for option in self.options])

    def holds(self, number: int) -> Value:
        """Where option `number` is the one."""
        return _select(self.masks, [other == number for other in range(len(self.options))])

    def to(self, dtype: str) -> Lanes:
        return (
            super().to(dtype)
            if dtype.startswith("int")
            else self.map(lambda x: Lanes.of(self.code, x, dtype))
        )


def in_lanes(x: Lanes) -> Lanes:
    """A plain number for each lane, in place of a `Choice` or of one that they share."""
    if type(x) is Lanes and x.made_in:
        return x
    whole = x.spread(x.code.width > 1)
    return Lanes(x.code, x.code.builder.select(ELEMENTS["bool"](1), whole, whole), x.dtype)


def is_known(value: Value) -> bool:
    return not isinstance(value, Lanes)


def is_wide(value: Value) -> bool:
    return isinstance(value, Lanes) and value.wide


def _is_same(a: Value, b: Value) -> bool:
    return a is b or (is_known(a) and is_known(b) and repr(a) == repr(b))


def _dtype(code: "Code", value: Value) -> str:
    if isinstance(value, Lanes):
        return value.dtype
    if isinstance(value, float):
        return code.real
    return "bool" if isinstance(value, bool) else "int32" if abs(value) < 2**31 else "int64"


def _align(values: Sequence[Value], code: Any = None, wide: bool = False) -> tuple[str, list[ir.Value]]:
    """The values in one type and width. Shared numbers take the type of lanes of their own kind."""
    code = code or next(value.code for value in values if not is_known(value))
    dtype = max((_dtype(code, value) for value in values), key=_RANKS.__getitem__)
    leading = [value.dtype for value in values if (is_wide if dtype == "int64" else _is_float)(value)]
    if dtype in ("int64", "float64") and leading and "bool" not in leading:
        dtype = max(leading, key=_RANKS.__getitem__)
    wide = wide or any(map(is_wide, values))
    return dtype, [Lanes.of(code, value, dtype).spread(wide) for value in values]


def _is_float(value: Value) -> bool:
    return isinstance(value, Lanes) and value.is_float


def _emit(code: "Code", operation: Any, a: Value, b: Value) -> Lanes:
    dtype, (x, y) = _align((a, b))
    builder, real = code.builder, dtype.startswith("float")
    if symbol := _COMPARISONS.get(operation):
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return Lanes(code, (compare if real else builder.icmp_signed)(symbol, x, y), "bool")
    if real and operation is operator.mul and code.processor == "cuda":
        # CUDA fuses a plain multiply with the next add, but not one with explicit rounding.
        return Lanes(
            code, code.call(f"llvm.nvvm.mul.rn.{'f' if dtype == 'float32' else 'd'}", x.type, x, y), dtype
        )
    return Lanes(code, getattr(builder, _INSTRUCTIONS[operation][real])(x, y), dtype)


def intrinsic(name: str, *values: Value) -> Lanes:
    """One of LLVM's functions of floats."""
    code = next(value.code for value in values if not is_known(value))
    dtype, args = _align(values)
    lanes = f"v{code.width}" if any(map(is_wide, values)) else ""
    return Lanes(code, code.call(f"llvm.{name}.{lanes}f{dtype[-2:]}", args[0].type, *args), dtype)


def fma(a: Value, b: Value, c: Value) -> Lanes:
    """a·b + c, rounded once."""
    return intrinsic("fma", a, b, c)


def invert(mask: Value) -> Value:
    return not mask if is_known(mask) else ~mask


def where(mask: Value, a: Value, b: Value) -> Value:
    if is_known(mask) or _is_same(a, b):
        return b if is_known(mask) and not mask else a
    if isinstance(a, bool):
        return mask | b if a else ~mask & b
    if isinstance(b, bool):
        return ~mask | a if b else mask & a
    dtype, (x, y) = _align((a, b), mask.code, mask.wide)
    return Lanes(
        mask.code, mask.code.builder.select(mask.spread(isinstance(x.type, ir.VectorType)), x, y), dtype
    )


def maximum(a: Value, b: Value) -> Value:
    """One instruction, which gives `b` if either is NaN."""
    return where(a > b, a, b)


def minimum(a: Value, b: Value) -> Value:
    return where(a < b, a, b)


def as_tree(operation: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    """`reduce` in a shorter chain of work, for an operation that does not round."""
    if len(values) == 1:
        return values[0]
    half = (len(values) + 1) // 2
    return operation(as_tree(operation, values[:half]), as_tree(operation, values[half:]))


def any_lane(mask: Lanes) -> Lanes:
    if not mask.wide:
        return mask
    bits = mask.code.builder.bitcast(mask.value, ir.IntType(mask.code.width))
    return Lanes(mask.code, mask.code.builder.icmp_unsigned("!=", bits, bits.type(0)), "bool")


def pick(masks: Sequence[Value], options: Sequence[Value]) -> Value:
    """The first option whose mask is set, or else the last. A set mask must imply all later ones."""

    def is_shared_index(x: Value) -> bool:
        return type(x) is int or (type(x) is Lanes and x.dtype.startswith("int") and not x.wide)

    settled = all(map(is_known, masks)) or all(_is_same(option, options[0]) for option in options)
    return (
        Choice(masks, options)
        if not settled and all(map(is_shared_index, options))
        else _select(masks, options)
    )


def _select(masks: Sequence[Value], options: Sequence[Value]) -> Value:
    """From the first mask to the last, which is the order in which they become ready."""
    picked = options[0]
    for mask, (before, option) in zip(masks, pairwise(options), strict=True):
        if not _is_same(before, option):
            picked = where(mask, picked, option)
    return picked


def nth(number: Lanes, options: Sequence[Value]) -> Value:
    """The option that each lane's number names. Each bit of the number halves the options."""
    if len(options) == 1:
        return options[0]
    half = 1 << (len(options) - 1).bit_length() - 1
    key = number, "bit", half, number.code.pass_number
    is_upper = number.code.remember(key, lambda: number & half != 0)
    return where(is_upper, nth(number, options[half:]), nth(number, options[:half]))


def one_of(number: Value, count: int) -> Value:
    """A number from 0 to count - 1, as a `Choice`."""
    if is_known(number) or isinstance(number, Choice):
        return number
    key = number, count, number.code.pass_number  # comparing again is cheaper than carrying the masks
    return number.code.remember(key, lambda: pick([number <= i for i in range(count - 1)], range(count)))
