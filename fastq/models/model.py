"""`Model`: the rules by which one agent chooses and learns."""

import copy
import linecache
import operator
from functools import reduce
from typing import Any, ClassVar, Self, TypeVar

from fastq.checks import unknown
from fastq.compiler.errors import Line, ModelError
from fastq.compiler.standins import LOSES_THE_MASK
from fastq.models.declarations import Declaration, Memory, Option, Parameter
from fastq.models.offered import Offered, plain
from fastq.models.policies import greedy
from fastq.models.rounding import Extent

__tracebackhide__ = True
Kind = TypeVar("Kind", bound=Declaration)


class Step:
    """What `learn` is told. States and actions are positions in the world's lists."""

    state: Any
    action: Any
    reward: Any
    next_state: Any
    terminal: Any
    drug: Any
    natural: Any
    trial: Any
    next_action: Any  # only if the model `chooses_ahead`

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "next_action":
            raise ModelError(
                "to choose the next action before learning, set chooses_ahead = True in the class"
            )
        raise ModelError(str(unknown("field of a step", name, vars(self))))

    def __repr__(self) -> str:
        return f"Step({', '.join(f'{name}={value}' for name, value in vars(self).items())})"


class Model:
    """Subclass it, declare each `Parameter` and `Memory`, and write `choose` and `learn` for one agent.

    docs/models.md is the guide. An instance is immutable: it holds the values of the parameters.
    """

    # If true, the next action is chosen before `learn`, which sees it as `step.next_action`.
    chooses_ahead: ClassVar[Any] = False
    available: Any  # in an agent, a mask of the actions that each state offers
    __defined__: ClassVar[tuple[Line, list[str]]]

    def choose(self, state: Any) -> Any:
        """The chance of each action."""
        raise NotImplementedError

    def learn(self, step: Step) -> Any:
        """Change the memories, and return the prediction error."""
        raise NotImplementedError

    def begin_trial(self, trial: Any) -> None:
        """Change the memories before a trial's first step."""

    def final_policy(self, state: Any) -> Any:
        """The chance of each action after training, for `visits` and `regret`."""
        return greedy(self.choose(state))

    def suits_float32(self, extent: Extent) -> bool:
        """False asks for float64 where `dtype` is unset.

        A class that defines this answers for its own numbers, which are then not held to plain sizes.
        """
        return True

    def __init_subclass__(cls) -> None:
        line = Line.current()
        linecache.checkcache(line.file)
        cls.__defined__ = line, linecache.getlines(line.file)  # now, before the file can be edited

    def __init__(self, **values: Any) -> None:
        known = settable(type(self))
        for name, value in values.items():
            if name not in known:
                raise unknown(f"parameter of {type(self).__name__}", name, known)
            vars(self)[name] = known[name].check(name, value)

    def replace(self, **values: Any) -> Self:
        """A checked copy with other values."""
        changed = copy.copy(self)
        Model.__init__(changed, **values)
        return changed

    def __getattr__(self, name: str) -> Any:
        if name in declared(type(self), Memory):
            raise AttributeError(f"{name} has a value only in an agent; record '{name}' or '{name}_final'")
        hint = unknown("attribute", name, declared(type(self), Declaration))
        raise AttributeError(f"{hint} (declare it in the class, as a fastq.Parameter or a fastq.Memory)")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in settable(type(self)):
            raise ModelError(
                f"{name} is a parameter, and cannot change; for a copy, use .replace({name}=...), "
                f"and for a number that changes as the agent learns, declare a fastq.Memory(initial={name})"
            )
        if name not in declared(type(self), Memory):
            raise ModelError(
                f"{name} is not declared; in the class, write {name} = fastq.Memory(...) if it changes as "
                "the agent learns, and otherwise fastq.Parameter(...)"
            )
        if name not in vars(self):
            raise ModelError(f"{name} has a value only in an agent; give the Memory an initial=")
        if value is not (held := vars(self)[name]):
            if isinstance(value, Offered) and not isinstance(held, Offered):
                raise ModelError(LOSES_THE_MASK)
            fresh = vars(self)["__refill__"](name, plain(held), plain(value))
            vars(self)[name] = Offered(fresh, held.mask, held.trusted) if isinstance(held, Offered) else fresh

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in changes(self).items())
        return f"{type(self).__name__}({values})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and type(self) is type(other) and settings(self) == settings(other)

    def __hash__(self) -> int:
        return hash((type(self), *settings(self).values()))


def declared(model: type, kind: type[Kind]) -> dict[str, Kind]:
    members = reduce(operator.or_, map(vars, reversed(model.__mro__[:-1])), dict[str, Any]())
    return {name: member for name, member in members.items() if isinstance(member, kind)}


def settable(model: type) -> dict[str, Parameter | Option]:
    return {
        name: each
        for name, each in declared(model, Declaration).items()
        if isinstance(each, Parameter | Option)
    }


def settings(model: Model) -> dict[str, Any]:
    """The value of each parameter and option. A parameter that follows another is None."""
    return {name: vars(model).get(name, each.default) for name, each in settable(type(model)).items()}


def changes(model: Model) -> dict[str, Any]:
    known = settable(type(model))
    return {name: value for name, value in settings(model).items() if value != known[name].default}
