"""`Agent`: a vector of agents as kernels see it, a handle on their rows of working memory.

`agent.alpha` is a named row, and `agent[i]` is row i. Any other attribute, such as
`agent.policy`, is a compile-time constant from the `Spec` that the kernel is built for.
"""

import operator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.imputils import lower_constant, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from fastq.engine.codegen import INT32, Code, LanesType, Operand, primitive
from fastq.engine.layout import INTEGER_ROWS, NAMED_ROWS


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What a kernel is compiled for. Each kernel adds its own fields, and its body as `run`."""

    dtype: str
    actions: int
    width: int  # agents in a vector
    stride: int  # numbers from one row of working memory to the next

    def __str__(self) -> str:
        """The same in every process, unlike a function's `repr`."""
        return " ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in vars(self).items())

    @property
    def _numba_type_(self) -> "SpecType":
        return SpecType(self)


class SpecType(types.Dummy):
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        super().__init__(str(spec))


register_model(SpecType)(models.OpaqueModel)


@lower_constant(SpecType)
def _spec_constant(context: Any, *_: Any) -> ir.Value:
    return context.get_dummy_value()


class AgentType(types.Type):
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.real = LanesType(getattr(types, spec.dtype), spec.width)
        super().__init__(f"Agent({spec})")

    def row_type(self, name: str) -> LanesType:
        return self.real.like(types.int32) if name in INTEGER_ROWS else self.real


@register_model(AgentType)
class AgentModel(models.StructModel):
    def __init__(self, manager: Any, agent: AgentType) -> None:
        super().__init__(
            manager, agent, [("memory", types.CPointer(agent.real.dtype)), ("rows", types.int64)]
        )


def memory_of(code: Code, agent: Operand) -> ir.Value:
    return code.builder.extract_value(agent.value, 0)


@primitive(lambda spec, memory, rows: AgentType(spec.spec))
def agents_in(code: Code, spec: Operand, memory: Operand, rows: Operand) -> ir.Value:
    """The first vector of a block of agents that work in the array `memory`, `rows` rows each."""
    array = code.context.make_array(memory.type)(code.context, code.builder, memory.value)
    return cgutils.make_anonymous_struct(code.builder, [array.data, rows.value])


@primitive(lambda block, lane: block)
def at(code: Code, block: Operand, lane: Operand) -> ir.Value:
    """The vector of a block that starts at `lane`."""
    offset = code.builder.mul(lane.value, code.builder.extract_value(block.value, 1))
    return code.builder.insert_value(block.value, code.builder.gep(memory_of(code, block), [offset]), 0)


def _conversion(dtype: types.Type = None) -> Any:
    @primitive(lambda agent, value: agent.real.like(dtype, getattr(value, "count", 1)))
    def convert(code: Code, agent: Operand, value: Operand) -> ir.Value:
        return code.pack(code.unpack(value, code.result))

    return convert


# `real(agent, x)` is x as lanes of the agent's float type, and so on.
real, integer, long, flag = map(_conversion, (None, types.int32, types.int64, types.boolean))


@primitive(lambda agent: agent.real.like(types.int32))
def lane_numbers(code: Code, agent: Operand) -> ir.Value:
    return code.pack([code.join([INT32(lane) for lane in range(code.result.width)])])


def _row_pointer(code: Code, agent: Operand, row: ir.Value, lanes: LanesType) -> ir.Value:
    offset = code.builder.mul(row, row.type(agent.type.spec.stride))
    vector = code.context.get_value_type(lanes).element
    return code.builder.bitcast(code.builder.gep(memory_of(code, agent), [offset]), vector.as_pointer())


def _load(code: Code, agent: Operand, row: ir.Value) -> ir.Value:
    return code.builder.load(
        _row_pointer(code, agent, row, code.result), align=code.result.dtype.bitwidth // 8
    )


def _store(code: Code, agent: Operand, row: ir.Value, value: Operand, lanes: LanesType) -> None:
    for i, vector in enumerate(code.unpack(value, lanes)):
        pointer = _row_pointer(code, agent, code.builder.add(row, row.type(i)), lanes)
        code.builder.store(vector, pointer, align=lanes.dtype.bitwidth // 8)


def _loaded_type(agent: Any, rows: Any) -> LanesType | None:
    return agent.real.like(count=getattr(rows, "count", 1)) if isinstance(agent, AgentType) else None


@primitive(_loaded_type, operator.getitem, accepts=[(AgentType, types.Integer), (AgentType, LanesType)])
def _get_rows(code: Code, agent: Operand, rows: Operand) -> ir.Value:
    """Rows that all lanes share are loaded whole; rows that differ are gathered."""
    if getattr(rows.type, "width", 1) == 1:
        numbers = code.unpack(rows, LanesType(types.int64, 1, code.result.count))
        return code.pack([_load(code, agent, number) for number in numbers])
    builder, (vector,) = code.builder, code.unpack(rows)
    starts = code.split(builder.mul(vector, code.constant(vector.type, agent.type.spec.stride)))
    pointers = [builder.gep(memory_of(code, agent), [start]) for start in starts]
    return code.pack([code.join([builder.load(builder.gep(p, [INT32(i)])) for i, p in enumerate(pointers)])])


def _stored_type(agent: Any, row: Any, value: Any) -> Any:
    return types.none if isinstance(agent, AgentType) else None


@primitive(_stored_type, operator.setitem, accepts=[(AgentType, types.Integer, types.Any)])
def _set_rows(code: Code, agent: Operand, row: Operand, value: Operand) -> None:
    _store(code, agent, row.value, value, agent.type.real.like(count=getattr(value.type, "count", 1)))


@infer_getattr
class AgentAttributes(AttributeTemplate):
    key = AgentType

    def generic_resolve(self, agent: AgentType, name: str) -> types.Type:
        if name in NAMED_ROWS:
            return agent.row_type(name)
        constant = getattr(agent.spec, name)
        if callable(constant):
            return self.context.resolve_value_type(constant)
        return types.literal(constant) if type(constant) is int else typeof(constant)


@lower_getattr_generic(AgentType)
def _get_attribute(
    context: Any, builder: ir.IRBuilder, agent: AgentType, value: ir.Value, name: str
) -> ir.Value:
    if name in NAMED_ROWS:
        code = Code(context, builder, agent.row_type(name))
        return code.pack([_load(code, Operand(agent, value), INT32(NAMED_ROWS.index(name)))])
    constant = getattr(agent.spec, name)
    return (
        context.get_dummy_value() if callable(constant) else context.get_constant(typeof(constant), constant)
    )


@lower_setattr_generic(AgentType)
def _set_attribute(context: Any, builder: ir.IRBuilder, signature: Any, values: Any, name: str) -> None:
    agent, value = map(Operand, signature.args, values)
    _store(
        Code(context, builder, types.none),
        agent,
        INT32(NAMED_ROWS.index(name)),
        value,
        agent.type.row_type(name),
    )
