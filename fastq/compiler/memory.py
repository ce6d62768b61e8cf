"""Moving numbers between lanes and memory."""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from fastq.compiler.code import Code
from fastq.compiler.lanes import ELEMENTS, Choice, Lanes, Value, is_known, is_wide, one_of, pick

GROUP = 4  # neighbours that one load brings for a lane
LINE = 64  # bytes
# The instruction that looks 32-bit entries up in a register, and how many a register holds.
PERMUTES = {"avx512": ("llvm.x86.avx512.permvar.si.512", 16), "avx2": ("llvm.x86.avx2.permd", 8)}
MOST_REGISTERS, MOST_SELECTS = 4, 8  # for a lookup; past these, a gather is faster
PADDING = MOST_REGISTERS * 16  # entries that may be read, and dropped, past a table's end
INT32 = ELEMENTS["int32"]


class Pointer:
    """The start of an array in a kernel."""

    def __init__(self, code: Code, address: ir.Value, dtype: str) -> None:
        self.code, self.dtype, self.itemsize = code, dtype, np.dtype(dtype).itemsize
        self.element = ELEMENTS[dtype]
        self.address = code.builder.bitcast(address, self.element.as_pointer())

    def __add__(self, offset: Value) -> "Pointer":
        return Pointer(self.code, self._address(offset), self.dtype)

    def view(self, dtype: str) -> "Pointer":
        return Pointer(self.code, self.address, dtype)

    def as_number(self) -> Lanes:
        return Lanes(self.code, self.code.builder.ptrtoint(self.address, ELEMENTS["int64"]), "int64")

    def _address(self, offset: Value, count: int = 1) -> ir.Value:
        builder, address = self.code.builder, self.address
        if not (is_known(offset) and offset == 0):
            address = builder.gep(address, [Lanes.of(self.code, offset, "int64").value], inbounds=True)
        return (
            address
            if count == 1
            else builder.bitcast(address, ir.VectorType(self.element, count).as_pointer())
        )

    def __getitem__(self, index: Value) -> Value:
        """The entry at each lane's own index."""
        if isinstance(index, Choice):
            return index.map(lambda option: self.code.remember((self, option), lambda: self[option]))
        loaded = [self.code.builder.load(address) for address in self._addresses(index)]
        return Lanes(self.code, _join(self.code, loaded), self.dtype)

    def __setitem__(self, index: Value, value: Value) -> None:
        numbers = Lanes.of(self.code, value, self.dtype).spread(is_wide(index))
        for number, address in zip(_split(self.code, numbers), self._addresses(index), strict=True):
            self.code.builder.store(number, address)

    def _addresses(self, index: Value) -> list[ir.Value]:
        if not is_wide(index):
            return [self._address(index)]
        builder = self.code.builder
        offsets = [builder.zext(each, ELEMENTS["int64"]) for each in _split(self.code, index.value)]
        return [builder.gep(self.address, [offset], inbounds=True) for offset in offsets]

    def poll(self) -> Lanes:
        """The first entry, read each time anew, since another thread may change it."""
        return Lanes(
            self.code, self.code.builder.load_atomic(self.address, "monotonic", self.itemsize), self.dtype
        )

    def load(self, offset: Value = 0) -> Lanes:
        """Neighbouring entries, one for each lane."""
        loaded = self.code.builder.load(self._address(offset, self.code.width), align=self.itemsize)
        return Lanes(self.code, loaded, self.dtype)

    def store(self, value: Value, offset: Value = 0) -> None:
        vector = Lanes.of(self.code, value, self.dtype).spread(self.code.width > 1)
        self.code.builder.store(vector, self._address(offset, self.code.width), align=self.itemsize)

    def group(self, index: Value) -> list[Lanes]:
        """`GROUP` entries from each lane's index on. With a transpose, that costs little more than one."""
        code = self.code
        if not is_wide(index):
            return [self[index + offset] for offset in range(GROUP)]
        kind = ir.VectorType(self.element, GROUP).as_pointer()
        loaded = [
            code.builder.load(code.builder.bitcast(address, kind), align=self.itemsize)
            for address in self._addresses(index)
        ]
        tiles = [_concatenate(code, loaded[lane::GROUP]) for lane in range(GROUP)]
        return [Lanes(code, vector, self.dtype) for vector in _transpose(code, tiles)]

    def look_up(self, index: Value, length: int | None) -> Value:
        """`self[index]`, from registers if the table is short. Its `length` may be unknown."""
        code = self.code
        if length is None or isinstance(index, Choice) or not is_wide(index):
            return self[index]
        instruction, size = PERMUTES.get(code.processor, ("", 0))
        if not (self.itemsize == 4 and 2 < length <= MOST_REGISTERS * size and code.width % size == 0):
            return self[one_of(index, length) if length <= MOST_SELECTS else index]
        parts = [
            _shuffle(code, index.to("int32").value, range(first, first + size))
            for first in range(0, code.width, size)
        ]
        found = []
        for first in range(0, length, size):
            table = code.builder.load(self.view("int32")._address(first, size), align=4)
            entries = _concatenate(code, [code.call(instruction, table.type, table, part) for part in parts])
            found.append(Lanes(code, entries, "int32").reinterpret(self.dtype))
        return pick([index < end for end in range(size, length, size)], found)

    def send(self, target: "Pointer", count: Value, streamed: Value, most: int) -> None:
        """Copy `count` entries. If `streamed`, there are `most`, on whole lines, and they skip the cache."""
        code, builder = self.code, self.code.builder
        if most == 1:
            target[0] = self[0]
            return
        line, size = LINE // self.itemsize, Lanes.of(code, count * self.itemsize, "int64").value
        with builder.if_else(Lanes.of(code, streamed & (most % line == 0), "bool").value) as (stream, copy):
            with stream:
                for first in range(0, most, line):
                    loaded = builder.load(self._address(first, line), align=self.itemsize)
                    stored = builder.store(loaded, target._address(first, line), align=LINE)
                    stored.set_metadata("nontemporal", builder.module.add_metadata([INT32(1)]))
            with copy:
                ends = target.view("int8").address, self.view("int8").address
                memcpy = builder.module.declare_intrinsic(
                    "llvm.memcpy", [ends[0].type, ends[1].type, size.type]
                )
                builder.call(memcpy, [*ends, size, ELEMENTS["bool"](0)])


def table_of(code: Code, values: np.ndarray, dtype: str) -> Pointer:
    """Constants that are part of the kernel."""
    module, padded = code.builder.module, np.append(values.ravel(), np.zeros(PADDING, values.dtype))
    entries = ir.ArrayType(ELEMENTS[dtype], len(padded))(padded.astype(dtype).tolist())
    table = ir.GlobalVariable(module, entries.type, module.get_unique_name("table"))
    table.initializer, table.global_constant, table.linkage = entries, True, "internal"
    return Pointer(code, table, dtype)


def _split(code: Code, vector: ir.Value) -> list[ir.Value]:
    if not isinstance(vector.type, ir.VectorType):
        return [vector]
    return [code.builder.extract_element(vector, INT32(lane)) for lane in range(vector.type.count)]


def _join(code: Code, scalars: Sequence[ir.Value]) -> ir.Value:
    if len(scalars) == 1:
        return scalars[0]
    vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = code.builder.insert_element(vector, scalar, INT32(lane))
    return vector


def _shuffle(code: Code, first: ir.Value, order: Sequence[int], second: ir.Value = None) -> ir.Value:
    return code.builder.shuffle_vector(first, second or first, ir.VectorType(INT32, len(order))(list(order)))


def _concatenate(code: Code, vectors: Sequence[ir.Value]) -> ir.Value:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [_shuffle(code, a, range(2 * a.type.count), b) for a, b in pairs]
    return vectors[0]


def _transpose(code: Code, vectors: Sequence[ir.Value]) -> list[ir.Value]:
    """Transpose every 4 by 4 tile of four vectors."""
    width = vectors[0].type.count

    def mix(a: ir.Value, b: ir.Value, pattern: tuple[int, ...]) -> ir.Value:
        order = [tile + i % GROUP + i // GROUP * width for tile in range(0, width, GROUP) for i in pattern]
        return _shuffle(code, a, order, b)

    halves = [[mix(a, b, p) for a, b in (vectors[:2], vectors[2:])] for p in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(a, b, p) for a, b in halves for p in ((0, 1, 4, 5), (2, 3, 6, 7))]
