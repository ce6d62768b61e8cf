"""Moving numbers between lanes and memory."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from llvmlite import ir

from fastq.compiler.code import Code
from fastq.compiler.lanes import (
    ELEMENTS,
    Choice,
    Lanes,
    Value,
    in_lanes,
    is_known,
    is_wide,
    one_of,
    where,
)
from fastq.compiler.shuffles import (
    GROUP,
    INT32,
    PERMUTES,
    concatenate,
    join,
    permuted,
    shuffle,
    split,
    transpose,
)

LINE = 64  # bytes
MOST_REGISTERS, MOST_SELECTS = 4, 8  # for a lookup; past these, a gather is faster
PADDING = MOST_REGISTERS * 16  # entries that may be read, and dropped, past a table's end

FOR_READING = (0, 2, 1)  # to `llvm.prefetch`: a read, of data, into the L2 cache


class _WholeStore(ir.StoreInstr):
    """LLVM would mask the lanes that keep their value, and the next load would wait for a masked store."""

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store", "store volatile", 1)


class Pointer:
    """The start of an array in a kernel."""

    def __init__(self, code: Code, address: ir.Value, dtype: str, *, is_fixed: bool = False) -> None:
        self.code, self.dtype, self.itemsize = code, dtype, np.dtype(dtype).itemsize
        self.element, self.is_fixed = ELEMENTS[dtype], is_fixed
        self.address = code.builder.bitcast(address, self.element.as_pointer())

    def __add__(self, offset: Value) -> "Pointer":
        return Pointer(self.code, self._address(offset), self.dtype, is_fixed=self.is_fixed)

    def view(self, dtype: str) -> "Pointer":
        return Pointer(self.code, self.address, dtype, is_fixed=self.is_fixed)

    def fixed(self) -> "Pointer":
        """With a promise that nothing writes to the array, so that LLVM may move its loads out of loops."""
        return Pointer(self.code, self.address, self.dtype, is_fixed=True)

    def _read(self, address: ir.Value) -> ir.Value:
        loaded = self.code.builder.load(address, align=self.itemsize)
        if self.is_fixed and self.code.processor != "cuda":
            loaded.set_metadata("invariant.load", self.code.builder.module.add_metadata([]))
        return loaded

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
        if not is_wide(index):
            return Lanes(self.code, self._read(self._address(index)), self.dtype)
        loaded = [self._read(self._lane_address(at)) for (at,) in self._lane_by_lane(index)]
        return Lanes(self.code, join(self.code, loaded), self.dtype)

    def __setitem__(self, index: Value, value: Value) -> None:
        self.scatter(index, {0: value})

    def scatter(self, index: Value, values: Mapping[int, Value]) -> None:
        """Store each value at its own distance past each lane's index."""
        builder = self.code.builder
        numbers = [Lanes.of(self.code, value, self.dtype) for value in values.values()]
        if not is_wide(index):
            for distance, number in zip(values, numbers, strict=True):
                builder.store(number.value, self._address(index + distance))
            return
        targets = [self.view(_whole(self.dtype)) + distance for distance in values]
        for at, *own in self._lane_by_lane(index, *numbers):
            for target, number in zip(targets, own, strict=True):
                builder.store(number, target._lane_address(at))

    def _lane_by_lane(self, *values: Lanes) -> Iterator[tuple[ir.Value, ...]]:
        """Each lane's bits of each value, as integers, which have more ports to load and store them.

        Between passes the values lie in memory, and a load is far cheaper than taking a vector apart.
        """
        code, passes, vectors = self.code, self.code.passes, list(map(in_lanes, values))
        if not (passes and passes.can_cut):
            yield from zip(*(split(code, x.reinterpret(_whole(x.dtype)).value) for x in vectors), strict=True)
            return
        slots = [passes.slot_of(x).view(_whole(x.dtype)) for x in vectors]
        if any(x.made_in == code.pass_number for x in vectors):
            passes.cut()
        starts = [slot + passes.lane for slot in slots]
        for lane in range(code.width):
            yield tuple(start[lane].value for start in starts)

    def _lane_address(self, offset: ir.Value) -> ir.Value:
        builder = self.code.builder
        return builder.gep(self.address, [builder.zext(offset, ELEMENTS["int64"])], inbounds=True)

    def prefetch(self, index: Value) -> None:
        """Ask for the line at each lane's index to be brought into the cache."""
        if is_wide(index):
            for (at,) in self._lane_by_lane(index):
                line = self.code.builder.bitcast(self._lane_address(at), ELEMENTS["int8"].as_pointer())
                self.code.call("llvm.prefetch.p0", ir.VoidType(), line, *map(INT32, FOR_READING))

    def poll(self) -> Lanes:
        """The first entry, read each time anew, since another thread may change it."""
        return Lanes(
            self.code, self.code.builder.load_atomic(self.address, "monotonic", self.itemsize), self.dtype
        )

    def load(self, offset: Value = 0) -> Lanes:
        """Neighbouring entries, one for each lane."""
        return Lanes(self.code, self._read(self._address(offset, self.code.width)), self.dtype)

    def store(self, value: Value, offset: Value = 0) -> ir.StoreInstr:
        vector = Lanes.of(self.code, value, self.dtype).spread(self.code.width > 1)
        return self.code.builder.store(vector, self._address(offset, self.code.width), align=self.itemsize)

    def overwrite(self, value: Value) -> None:
        """`store`, where some lanes may keep what they held."""
        stored = self.store(value)
        if self.code.width > 1:
            stored.__class__ = _WholeStore

    def load_mask(self) -> Lanes:
        if not self._packs_masks:
            return self.view(_whole(self.dtype)).load() < 0
        builder, bits = self.code.builder, ir.IntType(self.code.width)
        packed = builder.load(builder.bitcast(self.address, bits.as_pointer()))
        return Lanes(self.code, builder.bitcast(packed, ir.VectorType(ELEMENTS["bool"], bits.width)), "bool")

    def store_mask(self, mask: Value) -> None:
        """As the processor holds it: a bit for each lane on AVX-512, and otherwise a whole number."""
        code, bits, whole = self.code, ir.IntType(self.code.width), _whole(self.dtype)
        if not self._packs_masks:
            self.view(whole).store(where(mask, code.constant(-1, whole), 0))
            return
        packed = code.builder.bitcast(Lanes.of(code, mask, "bool").spread(True), bits)
        code.builder.store(packed, code.builder.bitcast(self.address, bits.as_pointer()))

    @property
    def _packs_masks(self) -> bool:
        return self.code.processor == "avx512" and self.code.width > 1

    def group(self, index: Value, count: int = GROUP) -> list[Lanes]:
        """Entries from each lane's index on. With a transpose, `GROUP` of them cost little more than one."""
        code = self.code
        if not is_wide(index):
            return [self[index + offset] for offset in range(count)]
        kind = ir.VectorType(self.element, GROUP).as_pointer()
        starts = [code.builder.bitcast(self._lane_address(at), kind) for (at,) in self._lane_by_lane(index)]
        found = []
        for part in range(math.ceil(count / GROUP)):
            loaded = [self._read(code.builder.gep(start, [INT32(part)])) for start in starts]
            found += transpose(code, [concatenate(code, loaded[lane::GROUP]) for lane in range(GROUP)])
        return [Lanes(code, vector, self.dtype) for vector in found[:count]]

    def neighbours(self, index: Value, places: Sequence[int], step: int, length: int | None) -> list[Value]:
        """The entries at one place past each lane's index, or at the first few. See `look_up`."""
        if (
            len(places) > 1
            and is_wide(index)
            and not (isinstance(index, Choice) or self._permutes(length, step))
        ):
            return self.group(index, len(places))
        return [(self + place).look_up(index, length, step) for place in places]

    def _permutes(self, length: int | None, step: int) -> bool:
        _, size = PERMUTES.get(self.code.processor, ("", 0))
        fits = length is not None and length > 2 and length // step <= MOST_REGISTERS * size
        return fits and self.itemsize == 4 and self.code.width % size == 0

    def look_up(self, index: Value, length: int | None, step: int = 1) -> Value:
        """`self[index]`, from registers if the table is short.

        Its `length` may be unknown. The index is a multiple of `step`, which is a power of two.
        """
        code = self.code
        if length is None or isinstance(index, Choice) or not is_wide(index):
            return self[index]
        if not self._permutes(length, step):
            return self[one_of(index, length) if length <= MOST_SELECTS else index]
        size = PERMUTES[code.processor][1]
        span = size * step  # of the table, for each register
        tables = []
        for first in range(0, length, span):
            count = max(min(span, length), size)
            loaded = self._read(self.view("int32")._address(first, count))
            tables.append(shuffle(code, loaded, [place % count for place in range(0, span, step)]))
        return permuted(tables, index.to("int32") >> step.bit_length() - 1).reinterpret(self.dtype)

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


def _whole(dtype: str) -> str:
    """The type of integer that is as wide."""
    return f"int{8 * np.dtype(dtype).itemsize}"


def room_for(code: Code, count: int, dtype: str) -> Pointer:
    """An array on the stack."""
    room = code.entry.alloca(ir.ArrayType(ELEMENTS[dtype], count))
    room.align = LINE
    return Pointer(code, code.entry.bitcast(room, ELEMENTS[dtype].as_pointer()), dtype)


def table_of(code: Code, values: np.ndarray, dtype: str) -> Pointer:
    """Constants that are part of the kernel."""
    module, padded = code.builder.module, np.append(values.ravel(), np.zeros(PADDING, values.dtype))
    entries = ir.ArrayType(ELEMENTS[dtype], len(padded))(padded.astype(dtype).tolist())
    table = ir.GlobalVariable(module, entries.type, module.get_unique_name("table"))
    table.initializer, table.global_constant, table.linkage = entries, True, "internal"
    return Pointer(code, table, dtype)
