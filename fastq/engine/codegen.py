"""The `Lanes` type, and the means of defining operations on it in LLVM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_jitable, register_model

# These exist only inside compiled code, where Numba checks them.
Lanes: TypeAlias = Any
Agent: TypeAlias = Any
Primitive: TypeAlias = Callable[..., Any]

INT32 = ir.IntType(32)

# Marks a function that kernels call, on any device.
jit = register_jitable


class LanesType(types.Type):
    """One number for each of `width` agents, or a row of `count` numbers for each.

    Either size broadcasts from 1, as in NumPy. A row usually runs over the actions.
    """

    def __init__(self, dtype: types.Type, width: int, count: int = 1) -> None:
        self.dtype, self.width, self.count = dtype, width, count
        super().__init__(f"Lanes({dtype}, {width}, {count})")

    def like(self, dtype: types.Type = None, count: int = 0) -> "LanesType":
        return LanesType(dtype or self.dtype, self.width, count or self.count)


def vector_of(element: ir.Type, width: int) -> ir.Type:
    return element if width == 1 else ir.VectorType(element, width)


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        vector = vector_of(manager.lookup(lanes.dtype).get_value_type(), lanes.width)
        super().__init__(manager, lanes, ir.ArrayType(vector, lanes.count))


def broadcast(*operands: types.Type) -> LanesType | None:
    """The common type of the operands. Plain numbers adapt to it, so float32 stays float32."""
    lanes = [operand for operand in operands if isinstance(operand, LanesType)]
    if not lanes:
        return None
    dtype = max((each.dtype for each in lanes), key=lambda dtype: getattr(dtype, "bitwidth", 0))
    return LanesType(dtype, max(each.width for each in lanes), max(each.count for each in lanes))


class Operand(NamedTuple):
    type: Any
    value: ir.Value


@dataclass
class Code:
    """The place in a kernel where an operation is being emitted, and its result type."""

    context: Any
    builder: ir.IRBuilder
    result: Any

    @property
    def on_gpu(self) -> bool:
        return bool(self.builder.module.triple.startswith("nvptx"))

    def unpack(self, operand: Operand, like: Any = None) -> list[ir.Value]:
        """The operand's vectors, converted and broadcast to the type `like`."""
        source, like = operand.type, like or operand.type
        if isinstance(source, LanesType):
            vectors = cgutils.unpack_tuple(self.builder, operand.value, source.count)
        else:
            source, vectors = LanesType(types.unliteral(source), 1), [operand.value]
        vectors = [self.convert(vector, source, like.dtype) for vector in vectors]
        if source.width < like.width:
            vectors = [self.shuffle(self.join([x, x]), [0] * like.width) for x in vectors]
        return vectors * (like.count // source.count)

    def convert(self, vector: ir.Value, source: LanesType, dtype: types.Type) -> ir.Value:
        if source.dtype == dtype:
            return vector
        if source.width == 1:
            return self.context.cast(self.builder, vector, source.dtype, dtype)
        target = vector_of(self.context.get_value_type(dtype), source.width)
        if source.dtype == types.boolean:
            return self.builder.select(vector, self.constant(target, 1), self.constant(target, 0))
        if isinstance(dtype, types.Float):
            return self.builder.sitofp(vector, target)
        if isinstance(source.dtype, types.Float):
            return self.builder.fptosi(vector, target)
        resize = self.builder.sext if dtype.bitwidth > source.dtype.bitwidth else self.builder.trunc
        return resize(vector, target)

    def pack(self, vectors: Sequence[ir.Value]) -> ir.Value:
        return cgutils.pack_array(self.builder, vectors)

    def constant(self, vector: ir.Type, number: float) -> ir.Constant:
        return vector([number] * vector.count if isinstance(vector, ir.VectorType) else number)

    def split(self, vector: ir.Value) -> list[ir.Value]:
        if not isinstance(vector.type, ir.VectorType):
            return [vector]
        return [self.builder.extract_element(vector, INT32(i)) for i in range(vector.type.count)]

    def join(self, scalars: Sequence[ir.Value]) -> ir.Value:
        if len(scalars) == 1:
            return scalars[0]
        vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
        for i, scalar in enumerate(scalars):
            vector = self.builder.insert_element(vector, scalar, INT32(i))
        return vector

    def shuffle(self, first: ir.Value, order: Sequence[int], second: ir.Value = None) -> ir.Value:
        mask = ir.VectorType(INT32, len(order))(list(order))
        return self.builder.shuffle_vector(first, second or first, mask)

    def call(self, name: str, *arguments: ir.Value) -> ir.Value:
        """Call an LLVM intrinsic whose result has the type of its arguments."""
        signature = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


def primitive(
    result: Callable[..., Any], *operators: Any, accepts: Sequence[tuple[Any, ...]] = ()
) -> Callable[[Primitive], Primitive]:
    """Make `emit(code, *operands)` an operation that kernels call as `emit(*arguments)`.

    `result` maps the arguments' types to the result's, or to None if they do not fit. The
    operation can instead implement Python `operators`, for the type patterns in `accepts`.
    """

    def register(emit: Primitive) -> Primitive:
        def generic(_: Any, arguments: Any, keywords: Any) -> Any:
            found = result(*arguments)
            return None if found is None else found(*arguments)

        def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            code = Code(context, builder, signature.return_type)
            emitted = emit(code, *map(Operand, signature.args, values))
            return context.get_dummy_value() if emitted is None else emitted

        for key in operators or [emit]:
            members = {"key": staticmethod(key), "generic": generic, "prefer_literal": True}
            infer_global(key, types.Function(type("Template", (AbstractTemplate,), members)))
            for pattern in accepts or [(types.VarArg(types.Any),)]:
                lower_builtin(key, *pattern)(lower)
        return emit

    return register
