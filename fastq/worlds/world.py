"""`World`: any finite task, as a list of transitions."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field, model_validator

from fastq.arrays import Array
from fastq.checks import Checked, Fraction, Many, plain, unknown
from fastq.worlds.backups import Backups
from fastq.worlds.planning import Planner

MAX_STATES, MAX_ACTIONS, MAX_TRANSITIONS = 100_000, 64, 2_000_000
PROBABILITY_SLACK = 1e-6

Label = Annotated[int | str, BeforeValidator(plain)]


class Transition(Checked):
    """One outcome of taking `action` in `state`. A terminal one needs no `next_state`."""

    state: Label
    action: Label
    next_state: Label | None = None
    probability: float = 1.0
    reward: float = 0.0
    drug: bool = False
    natural: bool = False
    terminal: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.next_state is None and not self.terminal:
            raise ValueError(f"{_place(self.state, self.action)}: give next_state, or terminal = true")
        for name in ("probability", "reward"):
            if not math.isfinite(value := getattr(self, name)):
                raise ValueError(f"{_place(self.state, self.action)}: {name} must be finite, not {value}")
        if self.probability < 0:
            raise ValueError(f"{_place(self.state, self.action)}: probability {self.probability} is negative")
        return self


class Edges(NamedTuple):
    """The possible transitions as arrays, sorted by `cell`, which is state * actions + action."""

    cell: Array
    next_state: Array
    probability: Array
    reward: Array
    drug: Array
    natural: Array
    terminal: Array


class World(Checked):
    """A finite task. `fastq.worlds` builds the usual ones.

    Parameters
    ----------
    transitions
        Dicts with the fields of `Transition`. Every state needs every action, except a state
        that only terminal transitions enter, which needs none.
    states, actions
        Their names, in order. By default, those of the transitions.
    start
        A state, or a dict of states' probabilities. By default, uniform over states with actions.
    drug_states, natural_states
        The states whose visits count as such. By default, those that flagged transitions enter.
    name
        The world's label in a sweep.
    """

    transitions: Many[Transition] = Field(min_length=1, max_length=MAX_TRANSITIONS, repr=False)
    states: Many[Label] = Field(default=(), repr=False)
    actions: Many[Label] = ()
    start: dict[Label, Fraction] | Label | None = Field(default=None, repr=False)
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
        states: Sequence[Label] | None = None,
        actions: Sequence[Label] | None = None,
        **fields: Any,
    ) -> Self:
        """A world from `probability[state, action, next_state]`.

        The reward and each flag is a scalar, or is indexed by [next_state], by [state, action]
        or by [state, action, next_state]. `start` may be a vector of probabilities.
        """
        chances = np.asarray(probability, float)
        if chances.ndim != 3 or chances.shape[0] != chances.shape[2]:
            raise ValueError(
                f"probability must have the shape (states, actions, states), not {chances.shape}"
            )
        states = list(range(chances.shape[0]) if states is None else states)
        actions = list(range(chances.shape[1]) if actions is None else actions)
        if (len(states), len(actions)) != chances.shape[:2]:
            raise ValueError(
                f"{len(states)} states and {len(actions)} actions do not fit the shape {chances.shape}"
            )
        possible = chances != 0
        possible[..., 0] |= ~possible.any(axis=-1)  # so that an empty row is reported with the rest
        _check_size(len(states), len(actions), int(possible.sum()))
        columns = {}
        given = {
            "probability": chances,
            "reward": reward,
            "drug": drug,
            "natural": natural,
            "terminal": terminal,
        }
        for name, values in given.items():
            array = np.asarray(values)
            if array.shape not in ((), chances.shape[:1], chances.shape[:2], chances.shape):
                raise ValueError(f"{name} has the shape {array.shape}, which does not fit {chances.shape}")
            array = array[..., None] if array.ndim == 2 else array
            columns[name] = np.broadcast_to(array, chances.shape)[possible].tolist()
        transitions: list[Any] = [
            {"state": states[s], "action": actions[a], "next_state": states[to]}
            | {name: column[i] for name, column in columns.items()}
            for i, (s, a, to) in enumerate(np.argwhere(possible).tolist())
        ]
        if np.ndim(start := fields.get("start", 0)) == 1:
            if len(start) != len(states):
                raise ValueError(f"start has {len(start)} probabilities for {len(states)} states")
            fields["start"] = dict(zip(states, start, strict=True))
        return cls(transitions=transitions, states=states, actions=actions, **fields)

    @classmethod
    def from_gymnasium(cls, env: Any, **fields: Any) -> Self:
        """The world of an environment with a transition table, such as FrozenLake or Taxi."""
        task = env.unwrapped
        if not (hasattr(task, "P") and hasattr(task, "initial_state_distrib")):
            raise ValueError(f"{task} has no transition table (P and initial_state_distrib)")
        if getattr(task, "fickle_passenger", False):
            raise ValueError(f"{task}: a fickle passenger is not part of the transition table")
        transitions = [
            Transition(state=state, action=action, next_state=to, probability=p, reward=reward, terminal=ends)
            for state, actions in task.P.items()
            for action, outcomes in actions.items()
            for p, to, reward, ends in outcomes
        ]
        start = {state: p for state, p in enumerate(task.initial_state_distrib) if p}
        name = task.spec.id if task.spec else type(task).__name__
        fields = {"start": start, "name": name, **fields}
        return cls(transitions=transitions, **fields)

    def replace(self, **changes: Any) -> Self:
        """A checked copy with other values, such as another `name` or `start`."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # Pydantic's own would keep the arrays that were cached for the old values.
        return self.replace(**update or {})

    def optimal_q(self, gamma: float) -> xr.DataArray:
        """The optimal action values for the true rewards.

        With γ = 1, an action that leads to endless gain or loss is worth ±inf. The start must have a
        finite optimum.
        """
        if not 0 <= gamma <= 1:
            raise ValueError(f"gamma: must be a number from 0 to 1, not {gamma}")
        backups, start = self.backups(np.arange(len(self.edges.cell))), self.start_probabilities > 0
        ((_, found),) = Planner(backups).solve(np.array([gamma], float), self.edges.reward[:, None])
        values = np.append(found.values, 0)
        if np.isinf(values[:-1][start]).any():
            raise ValueError(f"gamma={gamma} gives this world no finite optimum; use a smaller gamma")
        if np.isnan(values[:-1][backups.reachable(start)]).any():
            raise ValueError(f"gamma={gamma} leaves this world's optimum undecided; use a smaller gamma")
        with np.errstate(invalid="ignore"):
            returns = self.edges.reward + gamma * values[backups.next_state]
            q = backups.mean(returns[:, None]).reshape(self.shape)
        return xr.DataArray(q, coords=self.coords, dims=("state", "action"), name="optimal_q")

    def backups(self, kinds: Array) -> Backups:
        edges, (states, actions) = self.edges, self.shape
        bounds = np.searchsorted(edges.cell, np.arange(states * actions + 1))
        return Backups(
            actions, bounds, np.where(edges.terminal, states, edges.next_state), edges.probability, kinds
        )

    @cached_property
    def state_labels(self) -> tuple[Label, ...]:
        entered = [t.next_state for t in self.transitions if t.next_state is not None]
        return _labels("states", self.states, [t.state for t in self.transitions] + entered)

    @cached_property
    def action_labels(self) -> tuple[Label, ...]:
        return _labels("actions", self.actions, [t.action for t in self.transitions])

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

    def state_numbers(self, labels: Sequence[Label]) -> Array:
        return _numbers("state", self.state_labels, labels)

    @cached_property
    def edges(self) -> Edges:
        (states, actions), listed = self.shape, self.transitions
        _check_size(states, actions, len(listed))
        state = self.state_numbers([t.state for t in listed])
        edges = Edges(
            state * actions + _numbers("action", self.action_labels, [t.action for t in listed]),
            self.state_numbers([t.state if t.next_state is None else t.next_state for t in listed]),
            *(np.array([getattr(t, field) for t in listed]) for field in Edges._fields[2:]),
        )
        # A state that is never acted in gets actions that end the trial and pay nothing.
        final = np.setdiff1d(
            edges.next_state[edges.terminal], np.r_[state, edges.next_state[~edges.terminal]]
        )
        cells = (final[:, None] * actions + np.arange(actions)).ravel()
        filler = np.broadcast_arrays(cells, cells // actions, 1.0, 0.0, False, False, True)
        edges = Edges(*map(np.concatenate, zip(edges, filler, strict=True)))

        sums = np.bincount(edges.cell, edges.probability, states * actions)
        for cell in np.flatnonzero(abs(sums - 1) > PROBABILITY_SLACK)[:1]:
            place = _place(self.state_labels[cell // actions], self.action_labels[cell % actions])
            fault = (
                f"probabilities sum to {sums[cell]:.8g}, not 1" if cell in edges.cell else "has no transition"
            )
            raise ValueError(f"{place}: {fault}")
        edges = edges._replace(probability=edges.probability / sums[edges.cell])
        order = np.argsort(edges.cell, kind="stable")
        return Edges(*(column[order[edges.probability[order] > 0]] for column in edges))

    @cached_property
    def start_probabilities(self) -> Array:
        chances = np.zeros(self.shape[0])
        if self.start is None:
            chances[self.state_numbers([t.state for t in self.transitions])] = 1
        else:
            given = self.start if isinstance(self.start, dict) else {self.start: 1.0}
            chances[self.state_numbers(list(given))] = list(given.values())
            if abs(chances.sum() - 1) > PROBABILITY_SLACK:
                raise ValueError(f"start: probabilities sum to {chances.sum():.8g}, not 1")
        return chances / chances.sum()

    def marked_states(self, flag: str) -> Array:
        """A mask of the "drug" or "natural" states."""
        named, edges = getattr(self, f"{flag}_states"), self.edges
        if named is None:
            marked = edges.next_state[getattr(edges, flag)]
        else:
            marked = _numbers(f"{flag} state", self.state_labels, named)
        return np.isin(np.arange(self.shape[0]), marked)

    @cached_property
    def _text(self) -> str:
        return self.model_dump_json()

    # Worlds are keys of caches, and a string keeps its hash.
    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, World) and self._text == other._text

    @model_validator(mode="after")
    def _check(self) -> Self:
        _ = self.start_probabilities, self.marked_states("drug"), self.marked_states("natural")
        return self


def _place(state: Label, action: Label) -> str:
    return f"state {state!r}, action {action!r}"


def _check_size(states: int, actions: int, transitions: int) -> None:
    sizes = {"states": (states, MAX_STATES), "actions": (actions, MAX_ACTIONS)}
    for kind, (count, limit) in (sizes | {"transitions": (transitions, MAX_TRANSITIONS)}).items():
        if count > limit:
            raise ValueError(f"a world has at most {limit:,} {kind}, not {count:,}")


def _labels(kind: str, given: Sequence[Label], used: Sequence[Label]) -> tuple[Label, ...]:
    numbered = all(isinstance(label, int) for label in given or used)
    labels = list(dict.fromkeys(label if numbered else str(label) for label in given or used))
    if given and len(labels) < len(given):
        raise ValueError(f"{kind}: a name is repeated")
    return tuple(sorted(labels) if numbered and not given else labels)


def _numbers(kind: str, known: Sequence[Label], labels: Sequence[Label]) -> Array:
    # Compared as text, because the keys of TOML and JSON tables are always text.
    numbers = {str(label): number for number, label in enumerate(known)}
    try:
        return np.array([numbers[str(label)] for label in labels], int)
    except KeyError as error:
        raise unknown(kind, error.args[0], numbers) from None
