"""`World`: any finite task, as a list of transitions."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field, field_validator, model_validator

from fastq.arrays import Array
from fastq.checks import Checked, Finite, Many, unknown
from fastq.worlds.backups import Backups
from fastq.worlds.edges import Edges, Formulas, edges_of, formulas_of, is_not_1
from fastq.worlds.environments import read_environment
from fastq.worlds.formulas import REST, names_in
from fastq.worlds.matrices import AXES, TOOLBOX_AXES, read_arrays
from fastq.worlds.names import Label, as_label, in_order, positions
from fastq.worlds.planning import optimal_q
from fastq.worlds.transitions import AMOUNTS, MAX_STATES, ROUNDING, Transition, Transitions

__all__ = ["MAX_STATES", "Transition", "World"]


def _listed(names: Any) -> Any:
    return [names] if isinstance(names, str | int) else names


Unavailable = dict[Label, Annotated[Many[Label], BeforeValidator(_listed)]]


class World(Checked):
    """A finite task. `fastq.worlds` builds the usual ones.

    Parameters
    ----------
    transitions
        Dicts with the fields of `Transition`. Every state needs every action, except a state
        that only terminal transitions enter, which needs none.
    parameters
        The numbers that the transitions' formulas name. Each can be set and swept as a Config's fields are.
    unavailable
        For some states, the actions that cannot be taken there.
    states, actions
        Their names, in order. By default, those of the transitions. A tuple is named by its text, "(1, 3)".
    start
        A state, or a dict of states' probabilities. By default, uniform over states with actions.
    drug_states, natural_states
        The states whose visits count as such. By default, those that flagged transitions enter.
    name
        The world's label in a sweep.
    """

    if TYPE_CHECKING:
        transitions: Sequence[Any]  # what may be given
    else:
        transitions: Transitions = Field(repr=False)
    parameters: dict[str, Finite] = {}  # noqa: RUF012 (pydantic copies it)
    unavailable: Unavailable = Field(default={}, repr=False)
    states: Many[Label] = Field(default=(), repr=False)
    actions: Many[Label] = ()
    start: dict[Label, Finite] | int | str | None = Field(default=None, repr=False)
    drug_states: Many[Label] | None = Field(default=None, repr=False)
    natural_states: Many[Label] | None = Field(default=None, repr=False)
    name: str = "world"

    @classmethod
    def from_arrays(
        cls,
        probability: ArrayLike,
        reward: ArrayLike,
        *,
        drug: ArrayLike = False,
        natural: ArrayLike = False,
        terminal: ArrayLike = False,
        **fields: Any,
    ) -> Self:
        """A world from `probability[state, action, next_state]`.

        The reward and each flag is a scalar, or is indexed by [next_state], by [state, action] or by
        [state, action, next_state]. A DataArray is read by those names and by its labels, in any order.
        `start` may be a vector of probabilities.
        """
        others = {"reward": reward, "drug": drug, "natural": natural, "terminal": terminal}
        return cls(**read_arrays(probability, others, AXES, **fields))

    @classmethod
    def from_mdptoolbox(cls, probability: Any, reward: Any, **fields: Any) -> Self:
        """A world from pymdptoolbox's `P[action, state, next_state]`, or a sparse matrix for each action.

        The reward and each flag is a scalar, or is indexed by [state], by [state, action] or as P is.
        """
        flags = {flag: fields.pop(flag, False) for flag in ("drug", "natural", "terminal")}
        return cls(**read_arrays(probability, {"reward": reward, **flags}, TOOLBOX_AXES, **fields))

    @classmethod
    def from_gymnasium(cls, env: Any, **fields: Any) -> Self:
        """The world of an environment with a transition table `P`, such as Taxi, or of that table.

        A wrapper that changes the episodes is refused, unless it has a `P` of its own.
        """
        return cls(**read_environment(env, **fields))

    def replace(self, **changes: Any) -> Self:
        """A checked copy with other values, such as another `name`, `start` or value of a parameter."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in type(self).model_fields}
        values = {name: changes.pop(name) for name in self.parameters if name in changes}
        fields["parameters"] = self.parameters | values
        return type(self)(**fields | changes)

    def without(self, actions: Mapping[Any, Any]) -> Self:
        """A copy in which these states no longer offer these actions."""
        gone = ~self.available | ~self._mask_of(self.check_field("unavailable", actions))
        states, names = self.state_labels, self.action_labels
        state = self.state_numbers(self._table.states)[self._table.columns.state]
        action = positions("action", names, self._table.actions)[self._table.columns.action]
        kept = list(compress(self._table.rows(), ~gone[state, action]))
        # A final state is known by a terminal transition into it, even one that never happens.
        named = {each[field] for each in kept for field in ("state", "next_state")}
        never = {"probability": 0.0, "reward": 0.0, "drug": False, "natural": False, "terminal": True}
        kept += [kept[0] | never | {"next_state": state} for state in states if state not in named]
        amounts = {each[field] for each in kept for field in AMOUNTS}
        used = set().union(*(names_in(amount) for amount in amounts if isinstance(amount, str)))
        return self.replace(
            transitions=kept,
            parameters={name: value for name, value in self.parameters.items() if name in used},
            unavailable={
                states[state]: np.take(names, np.flatnonzero(row)).tolist()
                for state, row in enumerate(gone)
                if row.any()
            },
            states=states,
            actions=names,
        )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # Pydantic's own would keep the arrays that were cached for the old values.
        return self.replace(**update or {})

    def optimal_q(self, gamma: float) -> xr.DataArray:
        """The optimal action values for the true rewards.

        With γ = 1, an action that leads to endless gain or loss is worth ±inf. The start must have a
        finite optimum. An unavailable action's value is NaN.
        """
        if not 0 <= gamma <= 1:
            raise ValueError(f"gamma: must be a number from 0 to 1, not {gamma}")
        backups = self.backups(np.arange(len(self.edges.pair)))
        q = optimal_q(backups, self.edges.reward, gamma, self.start_probabilities > 0)
        q = np.where(self.available, q, np.nan)
        return xr.DataArray(q, coords=self.coords, dims=("state", "action"), name="optimal_q")

    def backups(self, kinds: Array, probability: Array | None = None) -> Backups:
        """For planning, with these kinds of reward, and perhaps with other probabilities."""
        states, actions = self.shape
        probability = self.edges.probability if probability is None else probability
        possible = slice(None) if probability.all() else probability > 0
        bounds = np.searchsorted(self.edges.pair[possible], np.arange(states * actions + 1))
        return Backups(actions, bounds, self.entered[possible], probability[possible], kinds[possible])

    @property
    def entered(self) -> Array:
        """The state that each edge enters, where the number of states stands for the end of a trial."""
        edges = self.edges
        return (
            np.where(edges.terminal, self.shape[0], edges.next_state)
            if edges.terminal.any()
            else edges.next_state
        )

    @property
    def _table(self) -> Transitions:
        return Transitions.of(self.transitions)

    @cached_property
    def state_labels(self) -> tuple[Label, ...]:
        return in_order("states", self.states, self._table.states)

    @cached_property
    def action_labels(self) -> tuple[Label, ...]:
        return in_order("actions", self.actions, self._table.actions)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.state_labels), len(self.action_labels)

    @property
    def coords(self) -> dict[str, Array]:
        labels = {"state": self.state_labels, "action": self.action_labels}
        return {
            dim: np.array(names, object if isinstance(names[0], str) else int)
            for dim, names in labels.items()
        }

    def state_numbers(self, labels: Sequence[Any]) -> Array:
        return positions("state", self.state_labels, labels)

    @cached_property
    def edges(self) -> Edges:
        return edges_of(self._table, self.state_labels, self.action_labels, self.available, self.parameters)

    @property
    def formulas(self) -> Formulas:
        return formulas_of(self._table, self.state_labels, self.action_labels)

    def parameters_of(self, field: str) -> set[str]:
        """Those that some "probability" or "reward" depends on."""
        if not self.parameters:
            return set()
        codes = np.unique(getattr(self._table.columns, f"{field}_formula"))
        return set().union(*(names_in(self._table.formulas[code]) for code in codes if code)) - {REST}

    @cached_property
    def available(self) -> Array:
        """A mask of the actions that can be taken in each state."""
        return self._mask_of(self.unavailable)

    def _mask_of(self, unavailable: Mapping[Any, Any]) -> Array:
        mask = np.ones(self.shape, bool)
        try:
            states = self.state_numbers(list(unavailable))
            for state, actions in zip(states, unavailable.values(), strict=True):
                mask[state, positions("action", self.action_labels, actions)] = False
        except ValueError as error:
            raise ValueError(f"unavailable: {error}") from None
        if not (can_act := mask.any(axis=1)).all():
            raise ValueError(
                f"unavailable: leaves state {self.state_labels[can_act.argmin()]!r} with no action"
            )
        return mask

    @cached_property
    def longest_trial(self) -> float:
        """The most steps that a walk can take, whatever the parameters. Infinite if it can go round."""
        every = self.backups(self.edges.pair, np.ones(len(self.edges.pair), bool))
        return every.longest_path(self.start_probabilities > 0)

    @cached_property
    def start_probabilities(self) -> Array:
        chances = np.zeros(self.shape[0])
        if self.start is None:
            chances[self.state_numbers(self._table.acting_states)] = 1
        else:
            given = self.start if isinstance(self.start, dict) else {self.start: 1.0}
            chances[self.state_numbers(list(given))] = list(given.values())
            if chances.min() < -ROUNDING:
                raise ValueError(f"start: probability {chances.min()} is negative")
            chances = chances.clip(0)
            if is_not_1(chances.sum(), (chances > 0).sum()):
                raise ValueError(f"start: probabilities sum to {chances.sum():.8g}, not 1")
        return chances / chances.sum()

    def differs_only_in_rewards(self, other: "World") -> bool:
        """Or in its start."""
        ours, theirs = (
            each.edges._replace(reward=np.empty(0), reward_formula=np.empty(0)) for each in (self, other)
        )
        return self is other or (
            not (ours.probability_formula.any() or theirs.probability_formula.any())
            and all(map(np.array_equal, (*ours, self.available), (*theirs, other.available)))
            and (self.drug_states, self.natural_states) == (other.drug_states, other.natural_states)
        )

    def marked_states(self, flag: str) -> Array:
        """A mask of the "drug" or "natural" states."""
        named, edges = getattr(self, f"{flag}_states"), self.edges
        if named is None:
            marked = edges.next_state[getattr(edges, flag)]
        else:
            marked = positions(f"{flag} state", self.state_labels, named)
        return np.isin(np.arange(self.shape[0]), marked)

    @cached_property
    def _text(self) -> str:
        return self._table.digest + self.model_dump_json(exclude={"transitions"})

    # Worlds are keys of caches, and a string keeps its hash.
    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, World) and self._text == other._text

    @field_validator("start", mode="before")
    @classmethod
    def _name_start(cls, start: Any) -> Any:
        return None if start is None else dict(start) if isinstance(start, Mapping) else as_label(start)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_parameters()
        _ = self.start_probabilities, self.marked_states("drug"), self.marked_states("natural")
        return self

    def _check_parameters(self) -> None:
        formulas = self._table.formulas
        for text in formulas[1:]:
            if text != REST and (undeclared := names_in(text) - self.parameters.keys()):
                name = min(undeclared)
                hint = (
                    unknown("parameter", name, self.parameters) if self.parameters else f"{name!r} is unknown"
                )
                raise ValueError(
                    f"the formula {text!r}: {hint}; declare it, as in parameters={{{name!r}: 0.5}}"
                )
        if REST in formulas and formulas.index(REST) in self._table.columns.reward_formula:
            raise ValueError(f"a reward cannot be {REST!r}, which is for probabilities")
        used = self.parameters_of("probability") | self.parameters_of("reward")
        for name in self.parameters:
            if name not in used:
                raise ValueError(
                    f"parameters: {name!r} would do nothing, as no probability or reward names it"
                )
            if name in type(self).model_fields or name.startswith("_"):
                raise ValueError(f"parameters: the name {name!r} is taken; choose another")
