"""Running a function on stand-ins, once for each way through its branches."""

import hashlib
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple, Self

from fastq.compiler import graph
from fastq.compiler.errors import Line, ModelError
from fastq.compiler.graph import Node
from fastq.compiler.merging import Merger

MOST_PATHS, MOST_BRANCHES, MOST_NODES = 512, 128, 10_000
# Raised on one side of a branch, these are faults only for an agent that goes that way.
CONDITIONAL = (AssertionError, ArithmeticError, LookupError, ValueError)
NEVER, ALWAYS = graph.constant(False), graph.constant(True)


class Check(NamedTuple):
    line: Line
    problem: str


@dataclass(frozen=True)
class Program:
    """What a function computes, on whichever path."""

    nodes: list[Node]  # each after its arguments; first, so that pickle need not recurse
    results: dict[str, Node]
    faults: dict[Check, Node]  # true where the check fails

    @classmethod
    def of(cls, results: dict[str, Node], faults: dict[Check, Node]) -> Self:
        return cls(graph.ancestry([*faults.values(), *results.values()]), results, faults)

    @cached_property
    def digest(self) -> str:
        """The same in every process. It leaves out a memory's length, which few programs depend on."""
        numbers = {node: number for number, node in enumerate(self.nodes)}
        lines: list[object] = [
            (
                (node.op, node.detail, node.kind, is_long(node), [numbers[arg] for arg in node.args]),
                node.shape[node.op in ("memory", "table", "put") :],
            )
            for node in self.nodes
        ]
        lines += [(name, numbers[node]) for name, node in self.results.items()]
        lines += [numbers[node] for node in self.faults.values()]
        return hashlib.sha256(repr(lines).encode()).hexdigest()


def is_long(node: Node) -> bool:
    """Whether a whole number needs 64 bits."""
    return max(map(abs, node.bounds)) >= 2**31


class Path:
    """One run of the function. It takes the given turns, and then the true side of each branch."""

    def __init__(self, turns: list[bool]) -> None:
        self.turns = turns
        self.taken: dict[Node, bool] = {}
        self.branch_lines: list[Line] = []
        self.pinned: dict[Node, int] = {}
        self.constants: list[tuple[Node, Line]] = []
        self.faults: dict[Check, Node] = {}
        self.results: dict[str, Node] | None = None

    def decide(self, condition: Node) -> bool:
        if condition.op == "constant":
            return bool(condition.value)
        if condition.op == "logical_not":
            return not self.decide(condition.args[0])
        # Once `action == 0` holds, `action == 1` is no new branch.
        subject, number = _compared(condition)
        if subject in self.pinned:
            return (self.pinned[subject] == number) == (condition.op == "equal")
        if condition not in self.taken:
            if len(self.taken) == MOST_BRANCHES:
                raise ModelError(_TOO_MANY)
            self.taken[condition] = (self.turns[len(self.taken) :] or [True])[0]
            self.branch_lines.append(Line.current())
        if subject is not None and self.taken[condition] == (condition.op == "equal"):
            self.pinned[subject] = number
        return self.taken[condition]

    def forbid(self, fault: Node, problem: str, line: Line | None = None) -> None:
        """Stop any agent for which `fault` is true anywhere."""
        while fault.shape:
            fault = graph.reduce("logical_or", fault, 0)
        check = Check(line or Line.current(), problem)
        if fault is not NEVER:
            earlier = self.faults.get(check, fault)
            self.faults[check] = fault if earlier is fault else graph.apply("logical_or", earlier, fault)


_TOO_MANY = (
    "there are too many ways through the branches; a loop needs a fixed length, "
    "and inside one np.where(condition, a, b) can take the place of `if`"
)
current_path: ContextVar[Path | None] = ContextVar("path", default=None)


def _compared(condition: Node) -> tuple[Node | None, int]:
    if condition.op in ("equal", "not_equal") and condition.args[0].kind == "int":
        for subject, other in (condition.args, condition.args[::-1]):
            if other.op == "constant":
                return subject, int(other.value)
    return None, 0


def trace(function: Callable[[], Mapping[str, Node]]) -> Program:
    paths = 0

    def explore(turns: list[bool]) -> Path:
        """All the paths that begin with these turns, merged into the first."""
        nonlocal paths
        path, paths = _run_twice(function, turns), paths + 1
        if paths > MOST_PATHS:
            raise ModelError(_TOO_MANY, path.branch_lines[-1])
        for depth in reversed(range(len(turns), len(path.taken))):
            other = explore([*list(path.taken.values())[:depth], False])
            _merge(path, other, Merger(list(path.taken)[depth]))
        return path

    whole = explore([])
    if whole.results is None:
        line, problem = list(whole.faults)[-1]
        raise ModelError(problem, line)
    program = Program.of(whole.results, whole.faults)
    if len(program.nodes) > MOST_NODES:
        problem = (
            f"this makes over {MOST_NODES:,} operations; work on whole rows or tables in place of a loop"
        )
        raise ModelError(problem, whole.constants[-1][1] if whole.constants else None)
    return program


def _merge(path: Path, other: Path, merge: Merger) -> None:
    checks = path.faults | other.faults
    path.faults = {
        each: merge(path.faults.get(each, NEVER), other.faults.get(each, NEVER)) for each in checks
    }
    if path.results is not None and other.results is not None:
        path.results = {name: merge(node, other.results[name]) for name, node in path.results.items()}
    elif path.results is None:
        path.results = other.results


def _run_twice(function: Callable[[], Mapping[str, Node]], turns: list[bool]) -> Path:
    """A random number or a counter of the user's own would be frozen into the graph, so look for one."""
    first, second = _run(function, turns), _run(function, turns)
    pairs: Any = zip_longest(first.constants, second.constants)
    changed = next(((one or two)[1] for one, two in pairs if one != two), None)
    if changed or first.taken != second.taken or first.results != second.results:
        raise ModelError(
            "this differs from one call to the next; a model keeps what changes in a fastq.Memory, "
            "and leaves all chance to the probabilities that `choose` returns",
            changed,
        )
    return first


def _run(function: Callable[[], Mapping[str, Node]], turns: list[bool]) -> Path:
    path = Path(turns)
    token = current_path.set(path)
    try:
        path.results = dict(function())
    except ModelError:
        raise
    except Exception as error:
        if isinstance(error.__cause__, ModelError):  # NumPy wraps what a stand-in raises
            raise error.__cause__.with_traceback(error.__traceback__) from None
        problem = f"{type(error).__name__}: {error}".removesuffix(": ")
        if not (path.taken and isinstance(error, CONDITIONAL)):
            raise ModelError(problem, Line.of(error)) from error
        path.forbid(ALWAYS, problem, Line.of(error))
    finally:
        current_path.reset(token)
    return path
