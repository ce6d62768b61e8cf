"""From a model to `Rules`: its methods, called on stand-ins."""

from collections.abc import Collection
from contextlib import nullcontext
from functools import lru_cache, partial
from types import MethodType
from typing import Any, NamedTuple, Self

import numpy as np

from fastq.compiler import graph
from fastq.compiler.errors import ModelError
from fastq.compiler.graph import Node
from fastq.compiler.standins import StandIn, node_of
from fastq.compiler.tracing import trace
from fastq.engine.rules import STEP, Rules
from fastq.models import BUILT_IN
from fastq.models import agent as agents
from fastq.models.declarations import Memory, Option, Parameter
from fastq.models.model import Model, Step, declared, settings

__tracebackhide__ = True
LAST_TRIAL = 2**24


class Form(NamedTuple):
    """All that a trace depends on, beside the class."""

    options: tuple[tuple[str, Any], ...]
    following: tuple[str, ...]  # the parameters that are set nowhere, and so follow others
    states: int
    actions: int
    is_restricted: bool  # whether some actions are unavailable

    @classmethod
    def of(
        cls, model: Model, shape: tuple[int, int], is_restricted: bool, set_by_phases: Collection[str]
    ) -> Self:
        values = settings(model)
        options = tuple((name, values[name]) for name in declared(type(model), Option))
        return cls(
            options,
            tuple(name for name in values if values[name] is None and name not in set_by_phases),
            *shape,
            is_restricted,
        )


def rules_of(kind: type[Model], form: Form) -> Rules:
    # Any other class may have a helper or a constant that has changed since its last trace.
    if kind in BUILT_IN.values():
        return _remembered(kind.__name__, form, tuple(each for each in vars(kind).values() if callable(each)))
    return Tracer(kind, form).rules()


@lru_cache(maxsize=256)
def _remembered(name: str, form: Form, methods: object) -> Rules:
    return Tracer(BUILT_IN[name], form).rules()


class Held(StandIn):
    """A memory."""

    def __init__(self, name: str, node: Node, writable: bool) -> None:
        super().__init__(node)
        self._name, self._writable = name, writable

    def write(self, node: Node) -> None:
        if not self._writable:
            raise ModelError(agents.ONLY_READS)
        agents.check_finite(StandIn(node.args[1] if node.op == "put" else node), self._name)
        super().write(node)


def _refill(name: str, held: Held, value: Any) -> Held:
    """A new array, so that a name for the old one keeps the old values, as in Python."""
    fresh = Held(name, node_of(held), held._writable)
    fresh.write(node_of(np.full_like(held, value)))
    return fresh


class Tracer:
    def __init__(self, kind: type[Model], form: Form) -> None:
        options, following, self.states, self.actions, self.is_restricted = form
        self.kind, self.model = kind, object.__new__(kind).replace(**dict(options))
        self.memories = declared(self.kind, Memory)
        self.parameters = {name: _parameter(kind, name, following) for name in declared(kind, Parameter)}
        self.methods = agents.methods_of(kind, traced=True)

    def rules(self) -> Rules:
        programs = {
            "begin_trial": trace(self._begin_trial),
            "choose": trace(partial(self._chances, "choose")),
            "learn": trace(self._learn),
            "final_policy": trace(partial(self._chances, "final_policy")),
        }
        dims = {name: memory.dims for name, memory in self.memories.items()}
        return Rules(
            dims, bool(self.model.chooses_ahead), self.is_restricted, programs, trace(self._start).results
        )

    def _agent(self, *, writable: bool) -> Any:
        values = {
            name: StandIn(each) if isinstance(each, Node) else each for name, each in self.parameters.items()
        }
        agent = agents.bring_to_life(self.model, values, _refill)
        vars(agent).update({name: MethodType(method, agent) for name, method in self.methods.items()})
        for name, memory in self.memories.items():
            leaf = graph.leaf("memory", name, shape=memory.shape(self.states, self.actions))
            vars(agent)[name] = Held(name, leaf, writable)
        shape = self.states, self.actions
        everywhere = graph.broadcast(graph.constant(True), shape)
        mask = graph.leaf("table", "available", "bool", shape) if self.is_restricted else everywhere
        vars(agent)["available"] = StandIn(mask)
        return agent

    def _within(self, agent: Any, *trusted: Any) -> Any:
        return agents.restricted(agent, trusted) if self.is_restricted else nullcontext()

    def _input(self, name: str) -> StandIn:
        count = self.states if "state" in name else self.actions if "action" in name else LAST_TRIAL
        return StandIn(
            graph.leaf("input", name, STEP[name], bounds=(0, count - 1) if STEP[name] == "int" else (0, 1))
        )

    def _memories(self, agent: Any) -> dict[str, Node]:
        return {f"self.{name}": node_of(getattr(agent, name)) for name in self.memories}

    def _start(self) -> dict[str, Node]:
        agent = self._agent(writable=False)
        return {
            name: _real(agents.initial_value(agent, name, memory)) for name, memory in self.memories.items()
        }

    def _begin_trial(self) -> dict[str, Node]:
        agent = self._agent(writable=True)
        with self._within(agent):
            agent.begin_trial(self._input("trial"))
        return self._memories(agent)

    def _learn(self) -> dict[str, Node]:
        agent, names = self._agent(writable=True), [*STEP][: None if self.model.chooses_ahead else -1]
        step = {name: self._input(name) for name in names}
        with self._within(agent, step["action"], step.get("next_action")):
            delta = agent.learn(Step(**step))
        return {
            "delta": _real(agents.as_error(delta, agents.return_line(self.kind, "learn")))
        } | self._memories(agent)

    def _chances(self, method: str) -> dict[str, Node]:
        """Actions are drawn from weights, so nothing need be divided by their total."""
        line = agents.return_line(self.kind, method)
        with self._within(agent := self._agent(writable=False)):
            chances = getattr(agent, method)(self._input("state"))
        node = node_of(agents.as_chances(chances, self.actions, line))
        if node.op == "share":
            weights, total = node.args
        elif (
            node.op == "divide"
            and node.args[0].op in ("exp", "exp2")
            and node.args[1] is node_of(StandIn(node.args[0]).sum())
        ):
            weights, total = node.args
            agents.check_total(StandIn(total) * 0.5 < StandIn(total), line)  # not 0, infinite or NaN
        else:
            agents.check_chances(StandIn(node), line)
            weights, total = node, node_of(StandIn(node).sum())
        return {"weights": weights, "total": total}


def _parameter(kind: type[Model], name: str, following: Collection[str]) -> Any:
    if name not in following:
        return graph.leaf("parameter", name, "bool" if getattr(kind, name).is_switch else "float")
    leader = agents.leader_of(kind, name)
    return _parameter(kind, leader, following) if isinstance(leader, str) else leader


def _real(value: Any) -> Node:
    return graph.cast(node_of(value), "float")
