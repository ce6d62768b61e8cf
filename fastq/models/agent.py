"""An agent: a model whose parameters and memories have values, real or stand-ins, and the checks on it."""

import dis
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from fastq.compiler.errors import Line, ModelError
from fastq.compiler.functions import adapt
from fastq.compiler.standins import StandIn, as_array, forbid, may_be_infinite, node_of
from fastq.models.declarations import Memory, Parameter
from fastq.models.model import Model, declared
from fastq.models.offered import Offered, offer, plain

__tracebackhide__ = True
TOLERANCE = 1e-5  # on the sum of the chances
ONLY_READS = "`choose` and `final_policy` cannot change a memory; do that in `learn` or `begin_trial`"
Refill = Callable[[str, Any, Any], Any]  # a memory's new value, from its name, its value and what is assigned


def bring_to_life(model: Model, parameters: Mapping[str, Any], refill: Refill) -> Any:
    agent = model.replace()
    vars(agent).update(parameters, __refill__=refill)
    return agent


def methods_of(kind: type[Model], *, traced: bool) -> dict[str, Any]:
    adapted: dict[Any, Any] = {}
    return {
        name: adapt(member, adapted, traced=traced)
        for name in dir(kind)
        if not name.startswith("__")
        and isinstance(member := inspect.getattr_static(kind, name), FunctionType)
    }


@contextmanager
def restricted(agent: Any, trusted: tuple[Any, ...] = ()) -> Iterator[None]:
    """Within this, the agent's memories and choices leave out the actions that are not `available`."""
    own, memories = vars(agent), declared(type(agent), Memory)
    before = {name: getattr(agent, name) for name in ("choose", "final_policy")}

    def choose_by(method: str, state: Any) -> Any:
        offered, line = agent.available[state], return_line(type(agent), method)
        rows = {name: own[name] for name, memory in memories.items() if memory.dims == ("action",)}
        own.update({name: Offered(plain(row), offered, trusted) for name, row in rows.items()})
        given = before[method](state)
        own.update(rows)
        if _is_shared_among(given, offered):
            return Offered(given.values, offered, trusted)
        chances = np.where(offered, as_chances(given, len(offered), line), 0)
        check_not_negative(chances, line)
        forbid(
            np.logical_not(chances.sum() > 0),
            "no available action has any chance; see self.available[state]",
            line,
        )
        return Offered(chances / chances.sum(), offered, trusted)

    own.update(
        {name: offer(own[name], memory.dims, agent.available, trusted) for name, memory in memories.items()}
    )
    own.update({method: partial(choose_by, method) for method in before})
    try:
        yield
    finally:
        own.update(before | {name: plain(own[name]) for name in memories})


def _is_shared_among(chances: Any, offered: Any) -> bool:
    """Whether a trace shows that they come straight from one of fastq's policies, for these actions."""
    return (
        isinstance(chances, Offered)
        and isinstance(chances.values, StandIn)
        and node_of(chances).op == "share"
        and node_of(chances.mask) is node_of(offered)
    )


def leader_of(kind: type[Model], name: str) -> Any:
    """The name of the parameter that this one follows, or the number that a subclass put in its place."""
    follows = getattr(kind, name).follows
    leader = getattr(kind, follows.name, follows.default)
    return leader.name if isinstance(leader, Parameter) else leader


def initial_value(agent: Any, name: str, memory: Memory) -> Any:
    if not isinstance(memory.initial, Parameter):
        return float(memory.initial)
    if not memory.initial.name:
        raise ModelError(
            f"the Parameter that {name} starts from needs a name of its own in the class", memory.line
        )
    return getattr(agent, memory.initial.name)


def check_finite(value: Any, what: str, line: Line | None = None) -> None:
    if may_be_infinite(value):
        problem = (
            f"{what} became NaN or infinite; look for a division by 0, a large exp, or a log of 0 or less"
        )
        forbid(np.logical_not(abs(value) < np.inf), problem, line)


def as_error(value: Any, line: Line) -> Any:
    """What `learn` returned, checked."""
    if value is None or isinstance(value, tuple) or as_array(value).shape:
        found = "nothing" if value is None else "several values"
        raise ModelError(f"`learn` must return one number, the prediction error, and returns {found}", line)
    check_finite(as_array(value), "the prediction error", line)
    return value


def as_chances(value: Any, actions: int, line: Line) -> Any:
    if value is None or as_array(value).shape != (actions,):
        found = "nothing" if value is None else f"the shape {as_array(value).shape}"
        raise ModelError(
            f"this must return the chance of each of the world's {actions} actions, and returns {found}; "
            "fastq.softmax and fastq.greedy make chances from a row of values",
            line,
        )
    return 1.0 * as_array(value) if as_array(value).dtype.kind != "f" else as_array(value)


def check_not_negative(chances: Any, line: Line) -> None:
    forbid(chances < 0, "a chance is negative; fastq.softmax makes chances from any values", line)


def check_total(valid: Any, line: Line) -> None:
    forbid(
        np.logical_not(valid),
        "the chances do not sum to 1; divide them by their sum, or use fastq.softmax",
        line,
    )


def check_chances(chances: Any, line: Line) -> None:
    check_not_negative(chances, line)
    check_total(abs(chances.sum() - 1) <= TOLERANCE, line)


def return_line(model: type[Model], method: str) -> Line:
    """Where a method's result comes from: its `return` if it has just one, and otherwise its `def`."""
    code = getattr(inspect.unwrap(getattr(model, method)), "__code__", None)
    return Line(code.co_filename, _return_number(code, code.co_firstlineno)) if code else Line.current()


@cache
def _return_number(code: CodeType, start: int) -> int:
    numbers = {
        each.positions.lineno
        for each in dis.get_instructions(code)
        if each.positions and "RETURN" in each.opname
    }
    return (numbers.pop() if len(numbers) == 1 else None) or start
