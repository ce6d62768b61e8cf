"""`Code`: an LLVM function as it is emitted, with its loops and conditions."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from llvmlite import ir
from numba.core import cgutils

from fastq.compiler.lanes import ELEMENTS, Lanes, Value, any_lane, is_known

if TYPE_CHECKING:
    from fastq.compiler.passes import Passes

T = TypeVar("T")


class Target(NamedTuple):
    """What a kernel is built for."""

    real: str  # the type of its floats
    width: int  # lanes in a value, each an agent
    processor: str  # "avx512", "avx2", "cuda" or "other"


class Code:
    def __init__(self, function: ir.Function, target: Target) -> None:
        self.real, self.width, self.processor = target
        self.entry = ir.IRBuilder(function.append_basic_block())  # for constants and variables
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.entry.position_before(self.entry.branch(self.builder.block))
        self._constants: dict[Hashable, Lanes] = {}
        self._remembered: ChainMap[Hashable, Any] = ChainMap()
        self.variables: dict[Hashable, Variable] = {}
        self._loop_ends: list[ir.Block] = []
        self.passes: Passes | None = None  # while a loop that can be cut is being emitted

    @property
    def pass_number(self) -> int:
        return len(self.passes.lanes) if self.passes else 0

    def cut(self) -> None:
        """Go on in a new pass, if this is a loop that is to have short ones."""
        if self.passes and self.passes.are_short:
            self.passes.cut()

    def constant(self, number: Any, dtype: str) -> Lanes:
        key = repr(number), dtype
        if key not in self._constants:
            plain = float(number) if dtype.startswith("float") else int(number)
            self._constants[key] = Lanes(self, ELEMENTS[dtype](plain), dtype)
        return self._constants[key]

    def lane_numbers(self) -> Value:
        if self.width == 1:
            return 0
        return Lanes(self, ir.VectorType(ELEMENTS["int32"], self.width)(list(range(self.width))), "int32")

    def first_lane(self, mask: Lanes) -> Lanes:
        bits = self.builder.zext(self.builder.bitcast(mask.value, ir.IntType(self.width)), ELEMENTS["int64"])
        return Lanes(self, self.builder.cttz(bits, ELEMENTS["bool"](0)), "int64")

    def splat(self, scalar: ir.Value) -> ir.Value:
        """The number in every lane. It is emitted beside the number, so it serves wherever that does."""
        here = self.builder.block
        builder = self.builder if isinstance(scalar, ir.Instruction) else self.entry
        if builder is self.builder:
            builder.position_after(scalar)
        one = builder.insert_element(
            ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, ELEMENTS["int32"](0)
        )
        vector = builder.shuffle_vector(one, one, ir.VectorType(ELEMENTS["int32"], self.width)(None))
        if builder is self.builder:
            builder.position_at_end(here)
        return vector

    def call(self, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Emit a value once for the rest of the loop or condition that it is in."""
        for scope in self._remembered.maps:
            if key in scope:
                return scope[key]
        value = self._remembered[key] = compute()
        return value

    def note(self, key: Hashable, value: Value) -> None:
        self._remembered[key] = value

    @property
    def depth(self) -> int:
        """Of loops and conditions."""
        return len(self._remembered.maps)

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._remembered = self._remembered.new_child()
        yield
        self._remembered = self._remembered.parents

    @contextmanager
    def loop(
        self, stop: Value, start: Value = 0, step: Value = 1, *, at_least_once: bool = False
    ) -> Iterator[Any]:
        """`for index in range(start, stop, step)`."""
        if is_known(start) and is_known(stop) and is_known(step) and len(range(start, stop, step)) == 1:
            with self.forever():
                yield start
                self.break_if(True)
            return
        counter = Variable(self, "int64", start)
        with self.forever():
            index = counter.get()
            if not at_least_once:
                self.break_if(index >= stop)
            yield index
            counter.set(following := index + step)
            if at_least_once:
                self.break_if(following >= stop)

    @contextmanager
    def forever(self) -> Iterator[None]:
        top, end = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.branch(top)
        self.builder.position_at_end(top)
        self._loop_ends.append(end)
        with self.scope():
            yield
        self._loop_ends.pop()
        self._keep_as_it_is(self.builder.branch(top))
        self.builder.position_at_end(end)

    @contextmanager
    def repeat(self, count: Value) -> Iterator[Lanes]:
        """A loop of one round or more, so that what is emitted in it can still be used after it."""
        counter = Variable(self, "int64", 0)
        top, end = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.branch(top)
        self.builder.position_at_end(top)
        yield (index := counter.get())
        counter.set(following := index + 1)
        self._keep_as_it_is(self.builder.cbranch((following < count).value, top, end))
        self.builder.position_at_end(end)

    def _keep_as_it_is(self, back: ir.Instruction) -> None:
        """Loops are as they were chosen to be, and LLVM's attempts on them would double the wait."""
        module = self.builder.module
        hints = [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", ELEMENTS["int32"](1)]]
        identity = ir.MDValue(
            module, [module.add_metadata(hint) for hint in hints], str(len(module.metadata))
        )
        identity.operands = (identity, *identity.operands)
        back.set_metadata("llvm.loop", identity)

    def break_if(self, condition: Value) -> None:
        with self.when(condition):
            self.builder.branch(self._loop_ends[-1])

    @contextmanager
    def when(self, mask: Value, likely: bool | None = None) -> Iterator[None]:
        """If the mask is set in any lane."""
        condition = ELEMENTS["bool"](mask) if is_known(mask) else any_lane(mask).value
        with self.builder.if_then(condition, likely), self.scope():
            yield

    def leave(self) -> None:
        if self.processor in ("avx2", "avx512"):
            self.builder.fence("seq_cst")  # streaming stores are not ordered
        self.builder.ret_void()


class Variable:
    """A value that changes in a loop."""

    def __init__(self, code: Code, dtype: str, value: Value, *, wide: bool = False) -> None:
        self.code, self.dtype, self.wide = code, dtype, wide and code.width > 1
        element = ELEMENTS[dtype]
        self.slot = code.entry.alloca(ir.VectorType(element, code.width) if self.wide else element)
        self.set(value)

    def get(self) -> Lanes:
        return Lanes(self.code, self.code.builder.load(self.slot), self.dtype)

    def set(self, value: Value) -> None:
        self.code.builder.store(Lanes.of(self.code, value, self.dtype).spread(self.wide), self.slot)
