"""The variables of a result. Shapes, attributes, checks and the manual come from this table."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

from fastq.checks import spelling, unknown
from fastq.config import Config


class Variable(NamedTuple):
    dims: tuple[str, ...]  # after the sweep's dimensions and `seed`
    long_name: str
    units: str
    description: str
    dtype: str | None = None  # None for the Config's float type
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
    "q": Variable(HISTORY, "Q", "reward", "Q at the end of the trial"),
    "rpe": Variable(
        HISTORY, "RPE", "reward", "Mean δ of the cell's updates in the trial; NaN if there were none"
    ),
    "q_final": Variable(("state", "action"), "Final Q", "reward", "Q after the last trial"),
    "mean_rpe": Variable(("trial",), "Mean RPE", "reward", "Mean δ over the trial's updates"),
    "reward": Variable(("trial",), "Reward", "reward", "Total reward in the trial", default=False),
    "steps": Variable(("trial",), "Steps", "step", "Number of updates in the trial", "int32", default=False),
    "visits": Variable(
        ("state",), "Expected visits", "step", "Exact expected visits of the final greedy policy"
    ),
    "step_state": Variable(TRACE, "State", "index", "State of each update; -1 after the end", "int32", False),
    "step_action": Variable(
        TRACE, "Action", "index", "Action of each update; -1 after the end", "int8", False
    ),
    "step_reward": Variable(
        TRACE, "Reward", "reward", "Reward of each update; NaN after the end", default=False
    ),
    "step_rpe": Variable(TRACE, "RPE", "reward", "δ of each update; NaN after the end", default=False),
    "found_natural": Variable(
        (),
        "Found the natural reward",
        "1",
        "The final policy takes every way into some natural state",
        "bool",
    ),
    "found_trial": Variable(
        (),
        "Trial of finding, if found",
        "trial",
        "First trial from which the natural reward stays found; NaN if censored",
        censored="found_natural",
    ),
    "drug_share": Variable((), "Share of visits to drug states", "1", "Share of `visits` in drug states"),
    "natural_share": Variable(
        (), "Share of visits to natural states", "1", "Share of `visits` in natural states"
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
DEFAULT_RECORD = tuple(name for name, variable in VARIABLES.items() if variable.default)


def check_names(argument: str, names: str | Iterable[str]) -> tuple[str, ...]:
    """The named variables, in the table's order."""
    if not isinstance(names, Iterable):
        raise ValueError(f"{argument}: must be a list of variables, not {names!r}")
    wanted = [spelling(str(name)) for name in ([names] if isinstance(names, str) else names)]
    for name in wanted:
        if name not in VARIABLES:
            raise ValueError(f"{argument}: {unknown('variable', name, VARIABLES)}{_if_a_field(name)}")
    return tuple(name for name in VARIABLES if name in wanted)


def holds_codes(name: str) -> bool:
    return name in VARIABLES and VARIABLES[name].units == CODE_UNITS


def check_reducible(names: tuple[str, ...]) -> tuple[str, ...]:
    """The variables to reduce. A censored time brings the share of seeds that its mean is over."""
    if codes := list(filter(holds_codes, names)):
        raise ValueError(f"reduce: {codes[0]} {ARE_CODES}")
    events = [each.censored for name, each in VARIABLES.items() if name in names and each.censored]
    return tuple(dict.fromkeys([*(name for name in VARIABLES if name in (*names, *events)), *names]))


def _if_a_field(name: str) -> str:
    fields = difflib.get_close_matches(name, Config.model_fields, n=1, cutoff=0.8)
    return f" ({fields[0]!r} is a Config field, which goes in the config or the sweep)" if fields else ""
