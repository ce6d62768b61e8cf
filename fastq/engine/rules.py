"""`Rules`: a model as the engine takes it, traced for a world of one shape."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from fastq.compiler import graph
from fastq.compiler.graph import Index, Node
from fastq.compiler.planning import Plan
from fastq.compiler.tracing import Check, Program

# What `learn` is told of a step, with each one's kind.
STEP: dict[str, graph.Kind] = {
    "state": "int",
    "action": "int",
    "reward": "float",
    "next_state": "int",
    "terminal": "bool",
    "drug": "bool",
    "natural": "bool",
    "trial": "int",
    "next_action": "int",
}
PLAIN_ENTRIES = 50  # that a step of Q-learning works out


@dataclass(frozen=True, eq=False)
class Rules:
    """`choose` and `final_policy` give "weights" and their "total", and `learn` gives "delta"."""

    memories: dict[str, tuple[str, ...]]  # the dimensions of each
    chooses_ahead: bool
    is_restricted: bool  # whether some actions are unavailable
    # Both are empty if the model's methods are to be called in Python.
    programs: dict[str, Program] = field(default_factory=dict)
    initial: dict[str, Node] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        programs = {**self.programs, "initial": Program.of(self.initial, {})}
        parts = (
            self.memories,
            self.chooses_ahead,
            self.is_restricted,
            {name: each.digest for name, each in programs.items()},
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def __repr__(self) -> str:
        return f"Rules({self.digest})"

    @cached_property
    def plans(self) -> dict[str, Plan]:
        """For each call of a method. They leave out the `steady_faults`."""
        plans = {}
        for method, program in self.programs.items():
            steady = self.steady_faults.get(method, {})
            faults = {check: node for check, node in program.faults.items() if check not in steady}
            plans[method] = Plan(Program.of(program.results, faults))
        return plans

    @cached_property
    def steady_faults(self) -> dict[str, dict[Check, Node]]:
        """The checks that no step can change, such as that β is not negative. Once a trial will do."""
        if not self.programs:
            return {}
        learnt = {write.memory for write in Plan(self.programs["learn"]).writes}

        def is_steady(fault: Node) -> bool:
            return not any(
                node.op == "input" or node.shape or (node.op == "memory" and node.detail in learnt)
                for node in graph.ancestry([fault])
            )

        return {
            method: {check: node for check, node in self.programs[method].faults.items() if is_steady(node)}
            for method in ("choose", "learn")
        }

    @cached_property
    def checks(self) -> list[tuple[str, Check]]:
        return [(method, check) for method, program in self.programs.items() for check in program.faults]

    @cached_property
    def numbers(self) -> list[Node]:
        """What depends on parameters alone, and so is worked out before the kernel runs."""
        used = list(self.initial.values())
        for program in self.programs.values():
            used += [arg for node in program.nodes if not node.fixed for arg in node.args]
            used += [*program.results.values(), *program.faults.values()]
        return [node for node in dict.fromkeys(used) if node.fixed and node.op != "constant"]

    def shared_memories(self, varying: set[Node]) -> set[str]:
        """Those that agents agree on throughout, such as a decay by trial, given the numbers that vary."""
        shared = {name for name, node in self.initial.items() if not (self.memories[name] or node in varying)}
        if not shared:
            return shared
        shared -= {write.memory for write in self.plans["learn"].writes}
        while True:
            writes = [write for write in self.plans["begin_trial"].writes if write.memory in shared]
            if not (own := {each.memory for each in writes if differs(each.value, varying, shared)}):
                return shared
            shared -= own

    @cached_property
    def spans_states(self) -> bool:
        """Whether the rules may run along the states, and so need to know their number."""
        return not self.programs or any(
            "next_state" in dims
            or "state" in dims[1:]
            or (dims[:1] == ("state",) and self.works_on_whole(name))
            for name, dims in self.memories.items()
        )

    @cached_property
    def operations(self) -> int:
        """In a step."""
        return sum(
            len(program.nodes) for name, program in self.programs.items() if name in ("choose", "learn")
        )

    @cached_property
    def effort(self) -> int:
        """About how many of Q-learning's steps one of these costs."""
        nodes = [node for name in ("choose", "learn") if self.programs for node in self.programs[name].nodes]
        entries = sum(node.size for node in nodes if node.op not in ("memory", "put", "table"))
        return max(entries // PLAIN_ENTRIES, 1)

    @cached_property
    def keeps_to_its_state(self) -> bool:
        """Whether what is learnt in one state cannot change the choice in another."""
        if not self.programs:
            return False
        writes, choose = self.plans["learn"].writes, self.programs["choose"]
        read = self.plans["choose"].memories
        changed = {read[each.memory] for each in writes if each.memory in read}
        uses = [node for node in choose.nodes if changed.intersection(node.args)]
        return (
            all(_is_state(each.place) for each in writes if each.memory in read)
            and all(node.op == "take" and _is_state(node.index) for node in uses)
            and not changed.intersection(choose.results.values())
        )

    def picks_states_of(self, memory: str) -> bool:
        """Whether steps touch a memory by state only in single states, and never in all at once."""
        is_by_state = self.memories[memory][:1] == ("state",)
        return bool(self.programs) and is_by_state and not self.works_on_whole(memory, "choose", "learn")

    def is_read_by_state(self, memory: str) -> bool:
        """Whether steps pick a state's number from it, or a state's row of actions."""
        return (
            self.picks_states_of(memory)
            and self.memories[memory][1:] in ((), ("action",))
            and any(memory in self.plans[method].memories for method in ("choose", "learn"))
        )

    def works_on_whole(self, memory: str, *methods: str) -> bool:
        return any(self.plans[method].works_on_whole(memory) for method in methods or self.plans)


def _is_state(index: Index) -> bool:
    return any(isinstance(axis, Node) and (axis.op, axis.detail) == ("input", "state") for axis in index[:1])


def differs(node: Node, varying: set[Node], shared: set[str]) -> bool:
    """Whether a value that depends on no step can differ between agents."""
    return any(
        each in varying or (each.op == "memory" and each.detail not in shared)
        for each in graph.ancestry([node])
    )
