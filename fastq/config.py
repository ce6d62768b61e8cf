"""`Config`: one experimental condition. docs/model.md explains each field."""

from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from fastq import worlds
from fastq.checks import Checked, Finite, Fraction, Many, NonNegative, Positive, Spelled, spelling, whole
from fastq.worlds.builders import CHAIN_MOVES
from fastq.worlds.world import MAX_STATES, World

MAX_TRIALS, MAX_STEPS, MAX_PHASES = 10_000_000, 1_000_000, 100

Trial = Annotated[int, whole(0, MAX_TRIALS)]
Steps = Annotated[int, whole(1, MAX_STEPS)]
States = Annotated[
    Many[Annotated[int, whole(0, MAX_STATES)]],
    BeforeValidator(lambda states: [states] if isinstance(states, int) else states),
    AfterValidator(lambda states: tuple(sorted(set(states)))),
]

CHAIN_FIELDS = (
    *("num_states", "num_actions", "reward_states", "drug_reward", "reward_on", "rollout_stops_at_end"),
    *("if_natural", "natural_reward_states", "natural_reward_boost", "natural_onset"),
)


class Phase(Checked):
    """New values from trial `start` on. Q, and every field left out, carries over.

    `drug_reward` and `natural_reward` set what the flagged transitions of any world pay.
    `world` takes all rewards from a world that is otherwise the same.
    In a sweep, the field `start` of the phase named "relapse" is "relapse_start".
    """

    name: str = "phase"
    start: Trial
    alpha: Fraction | None = None
    alpha_negative: Fraction | None = None
    gamma: Fraction | None = None
    epsilon: Fraction | None = None
    epsilon_decay: Fraction | None = None
    temperature: Positive | None = None
    temperature_decay: Fraction | None = None
    addicted: bool | None = None
    initial_dopamine_surge: NonNegative | None = None
    dopamine_decay_rate: Fraction | None = None
    drug_reward: Finite | None = None
    natural_reward: Finite | None = None
    world: World | None = None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError(f"must be one word, such as 'treatment_1', not {name!r}")
        return name


class Config(Checked):
    """The agent, its world and its training. The defaults are the paper's Table 1."""

    # The agent
    exploration_strategy: Annotated[Literal["greedy", "epsilon_greedy", "boltzmann"], Spelled] = (
        "epsilon_greedy"
    )
    tie_break: Annotated[Literal["random", "first"], Spelled] = "random"
    learner: Annotated[Literal["q_learning", "sarsa", "expected_sarsa"], Spelled] = "q_learning"
    alpha: Fraction = 0.1
    alpha_negative: Fraction | None = None
    gamma: Fraction = 0.9
    epsilon: Fraction = 0.1
    epsilon_decay: Fraction = 1.0
    temperature: Positive = 1.0
    temperature_decay: Fraction = 1.0
    initial_q: Finite = 0.0

    # The surge
    addicted: bool = True
    initial_dopamine_surge: NonNegative = 1.0
    dopamine_decay_rate: Fraction = 0.99
    surge_on: Annotated[Literal["drug", "all"], Spelled] = "drug"

    # The chain, or a world in its place
    num_states: Annotated[int, whole(1, MAX_STATES)] = 10
    num_actions: Annotated[int, whole(1, len(CHAIN_MOVES))] = 3
    reward_states: States = (0, 9)
    drug_reward: Finite = 1.0
    reward_on: Annotated[Literal["arrival", "departure"], Spelled] = "arrival"
    if_natural: bool = False
    natural_reward_states: States = (5,)
    natural_reward_boost: Finite = 2.0
    natural_onset: Trial = 0
    rollout_stops_at_end: bool = False
    world: World | None = None

    # The experiment
    protocol: Annotated[Literal["sweep", "walk"], Spelled] = "sweep"
    num_trials: Annotated[int, whole(1, MAX_TRIALS)] = 100
    steps_per_trial: Steps = 100
    rollout_steps: Steps = 100
    phases: Many[Phase] = Field(default=(), max_length=MAX_PHASES)
    dtype: Literal["float32", "float64"] = "float32"

    @classmethod
    def published(cls, **fields: Any) -> Self:
        """What the author's program does where the paper is silent."""
        on_the_chain = {} if fields.get("world") else {"natural_onset": 5, "rollout_stops_at_end": True}
        fields = {"tie_break": "first", **on_the_chain, **fields}
        return cls(**fields)

    def replace(self, **changes: Any) -> Self:
        """A checked copy with other values, which may be phases' too: `relapse_start=200`."""
        fields = type(self).model_fields
        kept = {name: value for name, value in self if value != fields[name].default}
        phases, of_phases = list(self.phases), self.phase_fields()
        for name in [name for name in changes if name in of_phases]:
            number, field = of_phases[name]
            try:
                phases[number] = Phase(**dict(phases[number]) | {field: changes.pop(name)})
            except ValueError as error:
                raise ValueError(f"{phases[number].name}_{error}") from None
        changes = {**kept, "phases": phases, **changes}
        return type(self)(**changes)

    def phase_fields(self) -> dict[str, tuple[int, str]]:
        """Each name such as "relapse_start", with its phase's number and its field."""
        return {
            f"{phase.name}_{field}": (number, field)
            for number, phase in enumerate(self.phases)
            for field in Phase.model_fields
            if field != "name"
        }

    @property
    def task(self) -> World:
        """The world that the agents meet, with the rewards that it has outside any phase."""
        natural_states = self.natural_reward_states if self.if_natural else ()
        return self.world or _chain(
            self.num_states,
            self.num_actions,
            drug_states=self.reward_states,
            natural_states=natural_states,
            drug_reward=self.drug_reward,
            natural_reward=self.drug_reward * self.natural_reward_boost,
            reward_on=self.reward_on,
        )

    @property
    def steps(self) -> int:
        """The most updates in a trial."""
        return self.steps_per_trial if self.protocol == "walk" else self.task.shape[0]

    def to_dict(self) -> dict[str, Any]:
        """Every field that applies, as values that JSON and TOML can hold."""
        fields = self.model_dump(mode="json", exclude={"world", "phases"}, exclude_none=True)
        nested = self.model_dump(mode="json", include={"world", "phases"}, exclude_defaults=True)
        return {name: fields[name] for name in fields if not (self.world and name in CHAIN_FIELDS)} | nested

    def __repr_args__(self) -> Any:
        return [(name, value) for name, value in self if value != type(self).model_fields[name].default]

    @field_validator("dtype", mode="before")
    @classmethod
    def _name_dtype(cls, dtype: Any) -> Any:
        return np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else spelling(dtype)

    @field_validator("phases", mode="before")
    @classmethod
    def _allow_one_phase(cls, phases: Any) -> Any:
        return [phases] if isinstance(phases, Phase | dict) else phases

    @field_validator("phases")
    @classmethod
    def _name_phases(cls, phases: tuple[Phase, ...]) -> tuple[Phase, ...]:
        named = tuple(
            phase.model_copy(update={"name": f"phase{number}"}) if phase.name == "phase" else phase
            for number, phase in enumerate(phases, start=1)
        )
        if len({phase.name for phase in named}) < len(named):
            raise ValueError("two phases have the same name")
        return named

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.learner == "sarsa" and self.protocol != "walk":
            raise ValueError("learner: 'sarsa' needs protocol='walk', where an agent takes a next action")
        if self.world is None:
            self._check_chain()
        elif ignored := [name for name in CHAIN_FIELDS if name in self.model_fields_set]:
            raise ValueError(
                f"{', '.join(ignored)}: would do nothing beside world=, which replaces the chain"
            )
        for phase in self.phases:
            self._check_phase(phase)
        for holder in (self, *self.phases):
            for name in ("initial_q", "initial_dopamine_surge", "drug_reward", "natural_reward"):
                if abs(value := getattr(holder, name, None) or 0) > float(np.finfo(self.dtype).max):
                    raise ValueError(f"{name}: {value} overflows {self.dtype}")
        return self

    def _check_chain(self) -> None:
        for name in ("reward_states", "natural_reward_states")[: 1 + self.if_natural]:
            if outside := [state for state in getattr(self, name) if state >= self.num_states]:
                allowed = f"num_states={self.num_states} allows 0 to {self.num_states - 1}"
                raise ValueError(f"{name}: state {outside[0]} is not on the chain; {allowed}")
        if self.if_natural:
            self._check_trial("natural_onset", self.natural_onset)
            if abs(self.drug_reward * self.natural_reward_boost) > float(np.finfo(self.dtype).max):
                raise ValueError(f"natural_reward_boost: the natural reward overflows {self.dtype}")

    def _check_trial(self, name: str, trial: int) -> None:
        if trial >= self.num_trials:
            allowed = f"num_trials={self.num_trials} allows 0 to {self.num_trials - 1}"
            raise ValueError(f"{name}: trial {trial} is never reached, so it would do nothing; {allowed}")

    def _check_phase(self, phase: Phase) -> None:
        self._check_trial(f"{phase.name}_start", phase.start)
        edges = self.task.edges
        for flag in ("drug", "natural"):
            if getattr(phase, f"{flag}_reward") is not None and not getattr(edges, flag).any():
                hint = "; set if_natural=True" if flag == "natural" and not self.world else ""
                raise ValueError(
                    f"{phase.name}_{flag}_reward: would do nothing, as no transition is {flag}{hint}"
                )
        if phase.world:
            same = map(np.array_equal, phase.world.edges._replace(reward=edges.reward), edges)
            if not (self.world and all(same)):
                raise ValueError(
                    f"{phase.name}_world: must be Config's world= with other rewards, and no other change"
                )


_chain = lru_cache(maxsize=64)(worlds.chain)
