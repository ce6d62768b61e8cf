"""The variables of a result. Shapes, attributes, checks and the manual come from here."""

import difflib
from collections.abc import Collection, Iterable
from typing import NamedTuple

from fastq.checks import ArgumentError, spelling, unknown
from fastq.compiler.errors import ModelError
from fastq.models.declarations import Declaration, Memory
from fastq.models.model import Model, declared
from fastq.models.naming import DEFAULT_GAMMA


class Variable(NamedTuple):
    dims: tuple[str, ...]  # after the sweep's dimensions and `seed`
    long_name: str
    units: str
    description: str
    dtype: str | None = None  # None for the request's float type
    default: bool = True
    censored: str = ""  # for a time that is NaN until an event, the variable that says if it came

    @property
    def attrs(self) -> dict[str, str]:
        attrs = {"long_name": self.long_name, "units": self.units, "description": self.description}
        return attrs | ({"censored": "where NaN"} if self.censored else {})


CODE_UNITS = "index"
ARE_CODES = (
    "holds positions in a list, with -1 for padding, so it has no mean; use `choices`, which counts each "
    "action, or ask a yes-or-no question of it with =="
)
HISTORY, TRACE = ("trial", "state", "action"), ("trial", "step")

VARIABLES = {
    "rpe": Variable(
        HISTORY, "RPE", "reward", "Mean δ of the pair's updates in the trial; NaN if there were none"
    ),
    "mean_rpe": Variable(("trial",), "Mean RPE", "reward", "Mean δ over the trial's updates"),
    "reward": Variable(("trial",), "Reward", "reward", "Total reward in the trial", default=False),
    "steps": Variable(("trial",), "Steps", "step", "Number of updates in the trial", "int32", default=False),
    "choices": Variable(
        ("trial", "action"), "Choices", "step", "Times each action was taken in the trial", "int32", False
    ),
    "doses": Variable(("trial",), "Doses", "step", "Number of drug transitions in the trial", "int32", False),
    "natural_rewards": Variable(
        ("trial",), "Natural rewards", "step", "Number of natural transitions in the trial", "int32", False
    ),
    "choices_by_state": Variable(
        HISTORY, "Choices", "step", "Times each action was taken in each state in the trial", "int32", False
    ),
    "final_policy": Variable(
        ("state", "action"), "Final policy", "1", "Chance of each action after training", default=False
    ),
    "visits": Variable(("state",), "Expected visits", "step", "Exact expected visits of the final policy"),
    "step_state": Variable(TRACE, "State", "index", "State of each update; -1 after the end", "int32", False),
    "step_action": Variable(
        TRACE, "Action", "index", "Action of each update; -1 after the end", "int8", False
    ),
    "step_reward": Variable(
        TRACE, "Reward", "reward", "Reward of each update; NaN after the end", default=False
    ),
    "step_rpe": Variable(TRACE, "RPE", "reward", "δ of each update; NaN after the end", default=False),
    "step_next_state": Variable(
        TRACE, "Next state", "index", "State that each update led to; -1 after the end", "int32", False
    ),
    "step_drug": Variable(
        TRACE, "Drug", "1", "The update was a drug transition; false after the end", "bool", False
    ),
    "step_natural": Variable(
        TRACE, "Natural", "1", "The update was a natural transition; false after the end", "bool", False
    ),
    "step_terminal": Variable(
        TRACE, "Terminal", "1", "The update was a terminal transition; false after the end", "bool", False
    ),
    "found_natural": Variable(
        (),
        "Found the natural reward",
        "1",
        "The final policy reaches some natural state, and takes every way into it",
        "bool",
    ),
    "found_trial": Variable(
        (),
        "Trial of finding, if found",
        "trial",
        "First trial from which the natural reward stays found; NaN if censored",
        censored="found_natural",
    ),
    "drug_share": Variable(
        (), "Drug share", "1", "Share of a rollout's steps that are drug transitions, or in named drug states"
    ),
    "natural_share": Variable(
        (),
        "Natural share",
        "1",
        "Share of a rollout's steps that are natural transitions, or in named natural states",
    ),
    "optimal_share": Variable(
        (),
        "Share of states with an optimal policy",
        "1",
        "Share of reachable states whose greedy actions are optimal",
    ),
    "regret": Variable(
        (), "Regret", "reward", "Discounted true reward that the final policy loses in a rollout"
    ),
    "rpe_roughness": Variable(
        (), "RPE roughness", "reward", "Standard deviation of the trial-to-trial changes in `mean_rpe`"
    ),
    "peak_rpe_trial": Variable(
        (), "Trial of peak RPE", "trial", "First trial with the highest `mean_rpe`", "int32"
    ),
}
BEHAVIOUR = ("choices", "doses")  # recorded by default in a world of one's own
WHOLE_TRACE = "step_*"  # stands for every variable along `step`
DIMS = ("seed", "trial", "state", "next_state", "action", "step", "statistic")


def variables_of(kinds: Collection[type[Model]]) -> dict[str, Variable]:
    """The variables that all of these models have."""
    first, *others = map(_memory_variables, kinds)
    shared = {
        name: each
        for name, each in first.items()
        if all(name in own and own[name].dims == each.dims for own in others)
    }
    variables, has_gamma = shared | VARIABLES, [hasattr(kind, "gamma") for kind in kinds]
    if not all(has_gamma):
        note = f", at γ = {DEFAULT_GAMMA}" + (" without a gamma of its own" if any(has_gamma) else "")
        for name in ("regret", "optimal_share"):
            variables[name] = variables[name]._replace(long_name=variables[name].long_name + note)
    return variables


def _memory_variables(kind: type[Model]) -> dict[str, Variable]:
    found, members = {}, declared(kind, Declaration)
    for name, memory in members.items():
        if isinstance(memory, Memory) and not name.startswith("_"):
            label, history = memory.label or name, memory.recorded and "next_state" not in memory.dims
            found[name] = Variable(
                ("trial", *memory.dims),
                label,
                memory.units,
                f"{label} at the end of the trial",
                default=history,
            )
            found[f"{name}_final"] = Variable(
                memory.dims,
                f"Final {label}",
                memory.units,
                f"{label} after the last trial",
                default=memory.recorded,
            )
    finals = [f"{name}_final" for name in found]
    taken = {
        *DIMS,
        *VARIABLES,
        *finals,
        *(f"{name}_{part}" for name in found | VARIABLES for part in ("mean", "sd")),
    }
    if clashes := taken.intersection(members):
        name = min(clashes)
        raise ModelError(
            f"the name {name} is taken by a result's variable or dimension; choose another",
            members[name].line,
        )
    return found


def check_names(
    argument: str, names: str | Iterable[str], known: Collection[str], fields: Iterable[str]
) -> tuple[str, ...]:
    """The named variables, in the order of the known ones."""
    if not isinstance(names, Iterable):
        raise ArgumentError(argument, f"must be a list of variables, not {names!r}")
    wanted = [
        name if name in known else spelling(name)
        for name in map(str, [names] if isinstance(names, str) else names)
    ]
    if WHOLE_TRACE in wanted:
        wanted = [name for name in wanted if name != WHOLE_TRACE]
        wanted += [name for name, each in VARIABLES.items() if each.dims == TRACE]
    for name in wanted:
        if name not in known:
            raise ArgumentError(argument, f"{unknown('variable', name, known)}{_if_a_field(name, fields)}")
    return tuple(name for name in known if name in wanted)


def holds_codes(name: str) -> bool:
    return name in VARIABLES and VARIABLES[name].units == CODE_UNITS


def check_reducible(names: tuple[str, ...]) -> tuple[str, ...]:
    """The variables to reduce. A censored time brings the share of seeds that its mean is over."""
    if codes := list(filter(holds_codes, names)):
        raise ArgumentError("reduce", f"{codes[0]} {ARE_CODES}")
    events = [each.censored for name, each in VARIABLES.items() if name in names and each.censored]
    return tuple(dict.fromkeys([*(name for name in VARIABLES if name in (*names, *events)), *names]))


def _if_a_field(name: str, known: Iterable[str]) -> str:
    fields = difflib.get_close_matches(name, list(known), n=1, cutoff=0.8)
    return f" ({fields[0]!r} is a Config field, which goes in the config or the sweep)" if fields else ""
