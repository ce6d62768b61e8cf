"""A model's methods as protocols call them: traced and emitted in place, or called back in Python."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from llvmlite import ir

from fastq.compiler.code import Variable
from fastq.compiler.graph import Node
from fastq.compiler.lanes import ELEMENTS, Lanes, Value
from fastq.compiler.lowering import Lowering
from fastq.compiler.planning import Plan
from fastq.compiler.rows import Rows
from fastq.compiler.tracing import Program
from fastq.engine.blocks import Block
from fastq.engine.layout import ModelLayout
from fastq.engine.rules import STEP, Rules, differs

Key = TypeVar("Key")
Chances = tuple[Sequence[Value], Value]  # a weight for each action, and their total
METHODS = ("start", "begin_trial", "choose", "learn", "final_policy")
MAILBOX = ("method", "agent", *STEP)  # what a call to Python is given; its answers take their place


class Agents(Protocol):
    def start(self) -> None: ...

    def begin_trial(self, trial: Lanes) -> None: ...

    def chances(self, rows: Rows, method: str, state: Value, trial: Value, active: Value = True) -> Chances:
        """From `choose` or `final_policy`."""

    def learn(self, rows: Rows, active: Value, **step: Value) -> Value:
        """The prediction error."""


class Given(Protocol):
    """Where a kernel finds the numbers that depend on parameters alone, and the available actions."""

    varying: set[Node]  # those that differ between agents

    def of(self, rows: Rows, node: Node) -> Value: ...

    def is_available(self, pair: Value) -> Value: ...


class Traced:
    def __init__(self, rules: Rules, block: Block, layout: ModelLayout, numbers: Given) -> None:
        self.rules, self.block, self.layout, self.numbers = rules, block, layout, numbers
        self.shared = {name for name, table in layout.memories.items() if table.order == "shared"}
        for name in self.shared:
            block.code.variables[layout.memories[name]] = Variable(block.code, block.code.real, 0)

    def start(self) -> None:
        with self.block.vectors() as rows:
            for name, node in self.rules.initial.items():
                value = float(node.value) if node.op == "constant" else self.numbers.of(rows, node)
                rows.fill(self.layout.memories[name], value)

    def begin_trial(self, trial: Lanes) -> None:
        self._for_the_block("begin_trial", self.rules.programs["begin_trial"], trial)
        for method, faults in self.rules.steady_faults.items():
            self._for_the_block(method, Program.of({}, faults), trial)

    def _for_the_block(self, method: str, program: Program, trial: Lanes) -> None:
        """What all agents share is done once, after the others have read its old values."""
        own_results, results = _split(program.results, lambda name: name.removeprefix("self.") in self.shared)
        own_faults, faults = _split(
            program.faults,
            lambda check: not differs(program.faults[check], self.numbers.varying, self.shared),
        )
        own, shared = Plan(Program.of(own_results, own_faults)), Plan(Program.of(results, faults))
        if own.writes or own_faults:
            with self.block.vectors() as rows:
                self.call(rows, method, True, own, trial=trial).commit()
        self.call(self.block.rows(), method, True, shared, trial=trial).commit()

    def chances(self, rows: Rows, method: str, state: Value, trial: Value, active: Value = True) -> Chances:
        called = self.call(rows, method, active, state=state, trial=trial)
        weights, total = (self.rules.programs[method].results[name] for name in ("weights", "total"))
        return [called.at(weights, action) for action in range(weights.size)], called.at(total)

    def learn(self, rows: Rows, active: Value, **step: Value) -> Value:
        called = self.call(rows, "learn", active, **step)
        delta = called.at(self.rules.programs["learn"].results["delta"])
        called.commit(active)
        return delta

    def call(
        self, rows: Rows, method: str, active: Value, plan: Plan | None = None, **inputs: Value
    ) -> Lowering:
        inputs["available"] = self.numbers.is_available
        plan, layout = plan or self.rules.plans[method], self.layout
        called = Lowering(
            plan, rows, layout.memories, layout.scratch, inputs, lambda node: self.numbers.of(rows, node)
        )
        for check, fault in plan.program.faults.items():
            number = self.rules.checks.index((method, check))
            self.block.fail_if(rows, called.at(fault) & active, number, inputs["trial"])
        return called


def _split(nodes: dict[Key, Node], test: Callable[[Key], bool]) -> tuple[dict[Key, Node], dict[Key, Node]]:
    """Those whose keys fail a test, and those whose keys pass it."""
    passing = {key: node for key, node in nodes.items() if test(key)}
    return {key: node for key, node in nodes.items() if key not in passing}, passing


class Called:
    """One agent at a time. The callback keeps the memories' rows up to date, and returns 0 if it fails."""

    def __init__(self, block: Block, actions: int) -> None:
        self.block, self.actions = block, actions

    def start(self) -> None:
        self._call("start", True)

    def begin_trial(self, trial: Lanes) -> None:
        self._call("begin_trial", True, trial=trial)

    def chances(self, rows: Rows, method: str, state: Value, trial: Value, active: Value = True) -> Chances:
        self._call(method, active, state=state, trial=trial)
        weights = [self._answer(action) for action in range(self.actions)]
        return weights, sum(weights[1:], weights[0])

    def learn(self, rows: Rows, active: Value, **step: Value) -> Value:
        self._call("learn", active, **step)
        return self._answer(0)

    def _answer(self, place: int) -> Value:
        return self.block.job["mailbox"][place].to(self.block.code.real)

    def _call(self, method: str, active: Value, **inputs: Value) -> None:
        code, job, memory = self.block.code, self.block.job, self.block.memory.address
        message = inputs | {"method": METHODS.index(method), "agent": self.block.first}
        with code.when(active):
            for name, value in message.items():
                job["mailbox"][MAILBOX.index(name)] = value
            kind = ir.FunctionType(ELEMENTS["int32"], [memory.type]).as_pointer()
            status = code.builder.call(code.builder.inttoptr(job["callback"].value, kind), [memory])
            with code.when(Lanes(code, status, "int32") == 0):
                code.leave()
