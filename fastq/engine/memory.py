"""Moving numbers between lanes and memory, where each lane has an address of its own.

Four neighbouring numbers of each lane move as one load or store, with a transpose in
registers. That costs little more than a gather of one number.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastq.engine.agents import memory_of
from fastq.engine.codegen import INT32, Code, LanesType, Operand, broadcast, primitive

GROUP = 4


def _transpose(code: Code, vectors: Sequence[ir.Value]) -> list[ir.Value]:
    """Transpose every 4 by 4 tile of four vectors."""
    width = vectors[0].type.count

    def mix(a: ir.Value, b: ir.Value, pattern: tuple[int, ...]) -> ir.Value:
        order = [tile + i % GROUP + i // GROUP * width for tile in range(0, width, GROUP) for i in pattern]
        return code.shuffle(a, order, b)

    halves = [[mix(a, b, p) for a, b in (vectors[:2], vectors[2:])] for p in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(a, b, p) for a, b in halves for p in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _group_pointer(code: Code, pointer: ir.Value, element: ir.Type, offset: int = 0) -> ir.Value:
    start = code.builder.gep(pointer, [INT32(offset)])
    return code.builder.bitcast(start, ir.VectorType(element, GROUP).as_pointer())


def _concatenate(code: Code, vectors: Sequence[ir.Value]) -> ir.Value:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [code.shuffle(a, range(2 * a.type.count), b) for a, b in pairs]
    return vectors[0]


def _load_rows(code: Code, pointers: Sequence[ir.Value], stride: int = 1) -> ir.Value:
    """A row from each pointer on. Up to three numbers past its end are read and dropped."""
    builder, lanes = code.builder, code.result
    if lanes.width == 1:
        return code.pack(
            [builder.load(builder.gep(pointers[0], [INT32(i * stride)])) for i in range(lanes.count)]
        )
    if lanes.count == 1:
        return code.pack([code.join([builder.load(pointer) for pointer in pointers])])
    element, vectors = code.context.get_value_type(lanes.dtype), []
    for offset in range(0, lanes.count, GROUP):
        groups = [builder.load(_group_pointer(code, p, element, offset), align=4) for p in pointers]
        vectors += _transpose(code, [_concatenate(code, groups[i::GROUP]) for i in range(GROUP)])
    return code.pack(vectors[: lanes.count])


def _unsigned(code: Code, indices: ir.Value) -> list[ir.Value]:
    return [code.builder.zext(index, ir.IntType(64)) for index in code.split(indices)]


def _pointers(code: Code, array: Operand, indices: Sequence[Operand]) -> list[list[ir.Value]]:
    """The address of `array[*indices]` for each entry of the indices' row, and each lane."""
    view = code.context.make_array(array.type)(code.context, code.builder, array.value)
    common = broadcast(*(index.type for index in indices))
    assert common is not None
    axes = []
    for index in indices:
        own = index.type if isinstance(index.type, LanesType) else LanesType(types.int64, 1)
        rows = code.unpack(index, own.like(count=common.count))
        axes.append([_unsigned(code, row) * (common.width // own.width) for row in rows])
    return [
        [
            cgutils.get_item_pointer(code.context, code.builder, array.type, view, at)
            for at in zip(*row, strict=True)
        ]
        for row in zip(*axes, strict=True)
    ]


def _read_type(array: Any, *indices: Any) -> LanesType | None:
    common = broadcast(*indices)
    return common and common.like(array.dtype)


@primitive(_read_type)
def read(code: Code, array: Operand, *indices: Operand) -> ir.Value:
    """`array[*indices]`, lane by lane."""
    return code.pack(
        [code.join([code.builder.load(p) for p in row]) for row in _pointers(code, array, indices)]
    )


@primitive(lambda array, index: index.like(array.dtype, GROUP))
def read_record(code: Code, array: Operand, index: Operand) -> ir.Value:
    """`array[index : index + 4]` as a row."""
    (pointers,) = _pointers(code, array, [index])
    return _load_rows(code, pointers)


@primitive(lambda *_: types.none)
def write(code: Code, array: Operand, rows: Operand, column: Operand, value: Operand) -> None:
    """`array[rows, column] = value`, lane by lane. A row of values fills the next columns."""
    builder, lanes = code.builder, rows.type.like(array.type.dtype, getattr(value.type, "count", 1))
    vectors = code.unpack(value, lanes)
    if lanes.count == GROUP and lanes.width > 1:
        (pointers,) = _pointers(code, array, [rows, column])
        tiles = _transpose(code, vectors)
        for lane, pointer in enumerate(pointers):
            tile = lane - lane % GROUP
            group = code.shuffle(tiles[lane % GROUP], range(tile, tile + GROUP))
            builder.store(group, _group_pointer(code, pointer, group.type.element), align=4)
        return
    for i, vector in enumerate(vectors):
        shifted = Operand(types.int64, builder.add(column.value, column.value.type(i)))
        (pointers,) = _pointers(code, array, [rows, shifted])
        for scalar, pointer in zip(code.split(vector), pointers, strict=True):
            if lanes.dtype == types.boolean:
                scalar = builder.zext(scalar, ir.IntType(8))
            builder.store(scalar, pointer)


def _own_pointers(code: Code, agent: Operand, table: Operand, cells: Operand) -> list[ir.Value]:
    builder, spec = code.builder, agent.type.spec
    start = builder.gep(memory_of(code, agent), [builder.mul(table.value, table.value.type(spec.stride))])
    (offsets,) = code.unpack(cells)
    offsets = builder.mul(offsets, code.constant(offsets.type, spec.stride // spec.width))
    return [builder.gep(start, [offset]) for offset in _unsigned(code, offsets)]


@primitive(lambda agent, table, cells, row: agent.real.like(count=row.count))
def fetch(code: Code, agent: Operand, table: Operand, cells: Operand, row: Operand) -> ir.Value:
    """A row as long as `row` from `cells` on, in a table that is stored agent by agent."""
    return _load_rows(code, _own_pointers(code, agent, table, cells), agent.type.spec.stride)


@primitive(lambda *_: types.none)
def put(code: Code, agent: Operand, table: Operand, cells: Operand, value: Operand) -> None:
    """Store one number for each lane, in a table that is stored agent by agent."""
    (vector,) = code.unpack(value)
    for scalar, pointer in zip(code.split(vector), _own_pointers(code, agent, table, cells), strict=True):
        code.builder.store(scalar, pointer)
