"""Arithmetic on lanes, and along their rows.

Each operation is one IEEE operation, or a fixed sequence of them. Nothing is left for a
compiler to fuse or reorder, so every processor and vector width gives the same bits.
"""

import math
import operator
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastq.engine.codegen import INT32, Code, LanesType, Operand, broadcast, primitive, vector_of

ARITHMETIC = {  # operator: the instruction for floats, and for integers and masks
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.truediv: ("fdiv", ""),
    operator.and_: ("", "and_"),
    operator.or_: ("", "or_"),
    operator.xor: ("", "xor"),
    operator.rshift: ("", "lshr"),
}
IN_PLACE = {operator.add: [operator.iadd], operator.and_: [operator.iand], operator.or_: [operator.ior]}
COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.eq: "==", operator.ge: ">=", operator.gt: ">"}
PAIRS = [
    (LanesType, LanesType),
    (LanesType, types.Number),
    (types.Number, LanesType),
    (LanesType, types.Boolean),
]

# Coefficients of 2**x on [-1/2, 1/2]: a minimax fit within 1e-7, and the Taylor series.
EXP2_SERIES = {
    types.float32: [1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151264, 0.00132647291],
    types.float64: list(accumulate(range(1, 14), lambda c, n: c * math.log(2) / n, initial=1.0)),
}


def _is_float(lanes: LanesType) -> bool:
    return isinstance(lanes.dtype, types.Float)


def _each(code: Code, emit: Any, *operands: Operand) -> ir.Value:
    like = broadcast(*(operand.type for operand in operands))
    return code.pack(list(map(emit, *(code.unpack(operand, like) for operand in operands))))


def _instruction(code: Code, operation: Any) -> Any:
    name = ARITHMETIC[operation][not _is_float(code.result)]
    if name == "fmul" and code.on_gpu:
        # CUDA fuses a plain multiply with the next add, but not one with explicit rounding.
        return partial(code.call, f"llvm.nvvm.mul.rn.{'f' if code.result.dtype.bitwidth == 32 else 'd'}")
    return getattr(code.builder, name)


def _arithmetic(operation: Any, code: Code, a: Operand, b: Operand) -> ir.Value:
    return _each(code, _instruction(code, operation), a, b)


def _mask_type(*operands: Any) -> LanesType | None:
    common = broadcast(*operands)
    return common and common.like(types.boolean)


def _compare(symbol: str, code: Code, a: Operand, b: Operand) -> ir.Value:
    floats = _is_float(broadcast(a.type, b.type) or a.type)
    return _each(
        code, partial(code.builder.fcmp_ordered if floats else code.builder.icmp_signed, symbol), a, b
    )


for _operation in ARITHMETIC:
    primitive(broadcast, _operation, *IN_PLACE.get(_operation, []), accepts=PAIRS)(
        partial(_arithmetic, _operation)
    )
for _operation, _symbol in COMPARISONS.items():
    primitive(_mask_type, _operation, accepts=PAIRS)(partial(_compare, _symbol))


@primitive(broadcast, operator.invert, accepts=[(LanesType,)])
def _invert(code: Code, mask: Operand) -> ir.Value:
    return _each(code, code.builder.not_, mask)


@primitive(lambda mask, a, b: broadcast(mask, a, b))
def where(code: Code, mask: Operand, a: Operand, b: Operand) -> ir.Value:
    """`a` where the mask is set, and `b` elsewhere."""
    masks = code.unpack(mask, code.result.like(types.boolean))
    return code.pack(
        list(map(code.builder.select, masks, code.unpack(a, code.result), code.unpack(b, code.result)))
    )


def _larger(code: Code, a: ir.Value, b: ir.Value) -> ir.Value:
    return code.builder.select(code.builder.fcmp_ordered(">", a, b), a, b)


@primitive(broadcast)
def maximum(code: Code, a: Operand, b: Operand) -> ir.Value:
    return _each(code, partial(_larger, code), a, b)


def _intrinsic(code: Code, name: str) -> Any:
    width = f"v{code.result.width}" if code.result.width > 1 else ""
    return partial(code.call, f"llvm.{name}.{width}f{code.result.dtype.bitwidth}")


@primitive(broadcast)
def sqrt(code: Code, x: Operand) -> ir.Value:
    return _each(code, _intrinsic(code, "sqrt"), x)


@primitive(broadcast)
def fma(code: Code, a: Operand, b: Operand, c: Operand) -> ir.Value:
    """a·b + c, rounded once."""
    return _each(code, _intrinsic(code, "fma"), a, b, c)


@primitive(broadcast)
def exp2(code: Code, exponent: Operand) -> ir.Value:
    """2**x for x <= 0: exactly 1 at 0, and exactly 0 below the normal range."""
    builder, dtype = code.builder, code.result.dtype
    info = np.finfo(dtype.name)
    bias, rounder = info.maxexp - 1, 1.5 * 2**info.nmant
    integers = vector_of(ir.IntType(info.bits), code.result.width)

    def power(x: ir.Value) -> ir.Value:
        number = partial(code.constant, x.type)
        x = _larger(code, x, number(-bias))
        if code.on_gpu:  # NVVM has no `rint`, but adding a number with no room for fractions rounds alike
            whole = builder.fsub(builder.fadd(x, number(rounder)), number(rounder))
        else:
            whole = _intrinsic(code, "rint")(x)
        fraction = builder.fsub(x, whole)
        # This sum has the biased exponent in its low bits.
        rounded = builder.fadd(whole, number(rounder + bias))
        scale = builder.shl(builder.bitcast(rounded, integers), code.constant(integers, info.nmant))
        series = reduce(
            lambda p, c: _intrinsic(code, "fma")(p, fraction, c), map(number, EXP2_SERIES[dtype][::-1])
        )
        return _instruction(code, operator.mul)(series, builder.bitcast(scale, x.type))

    return _each(code, power, exponent)


@primitive(lambda mask: types.boolean)
def any_lane(code: Code, mask: Operand) -> ir.Value:
    """Whether the mask is set anywhere."""
    merged = reduce(code.builder.or_, code.unpack(mask))
    bits = code.builder.bitcast(merged, ir.IntType(mask.type.width))
    return code.builder.icmp_unsigned("!=", bits, bits.type(0))


@primitive(lambda n: LanesType(types.int64, 1, n.literal_value) if isinstance(n, types.Literal) else None)
def upto(code: Code, count: Operand) -> ir.Value:
    """The row 0, 1, …, count - 1, for a count that is known when compiling."""
    return code.pack([ir.IntType(64)(i) for i in range(code.result.count)])


def _one_of(row: LanesType) -> LanesType:
    return row.like(count=1)


@primitive(lambda row: types.UniTuple(_one_of(row), row.count))
def entries(code: Code, row: Operand) -> ir.Value:
    """The row as a tuple."""
    return code.pack([code.pack([vector]) for vector in code.unpack(row)])


@primitive(_one_of)
def largest(code: Code, row: Operand) -> ir.Value:
    return code.pack([reduce(partial(_larger, code), code.unpack(row))])


@primitive(_one_of)
def total(code: Code, row: Operand) -> ir.Value:
    """The sum of a row, or whether any entry of a mask is set."""
    add = _instruction(code, operator.or_ if row.type.dtype == types.boolean else operator.add)
    return code.pack([reduce(add, code.unpack(row))])


@primitive(broadcast)
def running_total(code: Code, row: Operand) -> ir.Value:
    return code.pack(list(accumulate(code.unpack(row), code.builder.fadd)))


@primitive(broadcast)
def first(code: Code, mask: Operand) -> ir.Value:
    """Keep only the first set entry of each row, or set the last if there is none."""
    *masks, last = code.unpack(mask)
    open_, kept = code.constant(last.type, 1), []
    for each in masks:
        kept.append(code.builder.and_(open_, each))
        open_ = code.builder.and_(open_, code.builder.not_(each))
    return code.pack([*kept, open_])


@primitive(lambda mask: mask.like(types.int32, 1))
def position(code: Code, mask: Operand) -> ir.Value:
    """The index of the first set entry, for a mask that stays set from there to its end."""
    integers = vector_of(INT32, mask.type.width)
    before_last = [code.builder.sext(each, integers) for each in code.unpack(mask)[:-1]]
    return code.pack([reduce(code.builder.add, before_last, code.constant(integers, len(before_last)))])


@primitive(lambda row, index: index.like(row.dtype))
def pick(code: Code, row: Operand, index: Operand) -> ir.Value:
    """`row[index]`, lane by lane."""
    (indices,) = code.unpack(index)
    if row.type == LanesType(types.boolean, 1, min(row.type.count, 32)):
        # A mask that all lanes share fits in a word, from which one shift brings out the entry.
        flags = [
            code.builder.select(x, INT32(1 << 31 >> i), INT32(0)) for i, x in enumerate(code.unpack(row))
        ]
        (word,) = code.unpack(Operand(types.int32, reduce(code.builder.or_, flags)), index.type)
        return code.pack([code.builder.icmp_signed("<", code.builder.shl(word, indices), word.type(None))])
    picked, *others = code.unpack(row, index.type.like(row.type.dtype, row.type.count))
    for i, other in enumerate(others, start=1):
        here = code.builder.icmp_signed("==", indices, code.constant(indices.type, i))
        picked = code.builder.select(here, other, picked)
    return code.pack([picked])
