"""`Config`: one experimental condition. docs/model.md explains each field."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    PlainSerializer,
    field_validator,
    model_validator,
)

from fastq import worlds
from fastq.checks import Checked, Finite, Many, Spelled, spelling, unknown, whole
from fastq.compiler.errors import ModelError
from fastq.models import TD, naming
from fastq.models.declarations import Declaration, Option, Parameter
from fastq.models.model import Model, changes, declared, settable, settings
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
REWARD_FIELDS = ("drug_reward", "natural_reward")


class Phase(Checked):
    """New values from trial `start` on, and until just before trial `end` if there is one.

    It can set any of the model's parameters. Memories, and every field left out, carry over.
    `drug_reward` and `natural_reward` set what the flagged transitions of any world pay.
    `world` takes the rewards and the start from a world that is otherwise the same.
    In a sweep, the field `start` of the phase named "relapse" is "relapse_start".
    """

    model_config = ConfigDict(extra="allow")  # the Config, which knows the model, checks the others

    name: str = "phase"
    start: Trial
    end: Trial | None = None
    drug_reward: Finite | None = None
    natural_reward: Finite | None = None
    world: World | None = None

    def __init__(self, /, **fields: Any) -> None:
        super().__init__(**{name: value for name, value in fields.items() if value is not None})

    @property
    def values(self) -> dict[str, Any]:
        """The numbers that it sets."""
        rewards = {name: value for name in REWARD_FIELDS if (value := getattr(self, name)) is not None}
        return rewards | (self.model_extra or {})

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError(f"must be one word, such as 'treatment_1', not {name!r}")
        return name


class Config(Checked):
    """The model, its world and its training. The defaults are the paper's Table 1.

    The model's parameters are fields too: `Config(alpha=0.2)` is `Config(model=TD(alpha=0.2))`.
    """

    model: Annotated[InstanceOf[Model], PlainSerializer(naming.as_plain)] = TD()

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
    protocol: Annotated[Literal["sweep", "walk"], Spelled] = "sweep"  # but "walk" beside a world
    num_trials: Annotated[int, whole(1, MAX_TRIALS)] = 100
    steps_per_trial: Steps = 100
    rollout_steps: Steps = 100
    phases: Many[Phase] = Field(default=(), max_length=MAX_PHASES)
    dtype: Literal["float32", "float64"] | None = None  # a request settles it

    def __init__(self, /, **fields: Any) -> None:
        model = naming.as_model(fields.pop("model", TD))
        _check_names(type(model))
        parameters, own = settable(type(model)), type(self).model_fields
        for name in fields:
            if name in settable(TD) and name not in parameters:
                raise ValueError(
                    f"{name}: belongs to the model TD, and {type(model).__name__} does not declare it"
                )
            if name not in own and name not in parameters:
                raise unknown("Config field", name, [*parameters, *own])
        values = {name: fields.pop(name) for name in parameters if name in fields}
        super().__init__(model=model.replace(**values) if values else model, **fields)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            model = vars(self).get("model")
            if isinstance(getattr(type(model), name, None), Parameter | Option):
                return getattr(model, name)
            return super().__getattr__(name)

    def __iter__(self) -> Any:
        yield from settings(self.model).items()
        yield from super().__iter__()

    @classmethod
    def published(cls, **fields: Any) -> Self:
        """What the author's program does where the paper is silent."""
        model = naming.as_model(fields.get("model", TD))
        ties = {"tie_break": "first"} if isinstance(model, TD) and "tie_break" not in vars(model) else {}
        on_the_chain = {} if fields.get("world") else {"natural_onset": 5, "rollout_stops_at_end": True}
        return cls(**ties | on_the_chain | fields)

    def replace(self, **changes: Any) -> Self:
        """A checked copy with other values, which may be phases' too: `relapse_start=200`."""
        fields = type(self).model_fields
        kept = {name: value for name in fields if (value := getattr(self, name)) != fields[name].default}
        kept.pop("protocol", None)
        kept |= {"protocol": self.protocol} if "protocol" in self.model_fields_set else {}
        model, given = naming.as_model(changes.get("model", self.model)), changes.get("phases", self.phases)
        phases = list(self.check_field("phases", _as_list(given)) if "phases" in changes else given)
        of_phases = _phase_fields(phases := list(_named(phases)), model)
        for name in [name for name in changes if name in of_phases]:
            number, field = of_phases[name]
            try:
                value = check_value(model, Phase, field, changes.pop(name))
            except ValueError as error:
                raise ValueError(f"{phases[number].name}_{error}") from None
            phases[number] = Phase(**dict(phases[number]) | {field: value})
        return type(self)(**kept | changes | {"model": model, "phases": phases})

    @property
    def fields(self) -> list[str]:
        """All that can be set, the model's parameters first."""
        return [*settable(type(self.model)), *type(self).model_fields]

    def phase_fields(self) -> dict[str, tuple[int, str]]:
        """Each name such as "relapse_start", with its phase's number and its field."""
        return _phase_fields(self.phases, self.model)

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
        model = naming.as_plain(self.model)
        if type(self.model) is TD:
            del model["model"]
        fields = self.model_dump(mode="json", exclude={"model", "world", "phases"}, exclude_none=True)
        nested = self.model_dump(mode="json", include={"world", "phases"}, exclude_defaults=True)
        return (
            model
            | {name: fields[name] for name in fields if not (self.world and name in CHAIN_FIELDS)}
            | nested
        )

    def __repr_args__(self) -> Any:
        fields = type(self).model_fields
        own = {name: value for name in fields if (value := getattr(self, name)) != fields[name].default}
        own |= {"protocol": self.protocol} if self.world else {}
        if type(self.model) is TD:
            own = changes(own.pop("model", self.model)) | own
        return own.items()

    @field_validator("dtype", mode="before")
    @classmethod
    def _name_dtype(cls, dtype: Any) -> Any:
        return np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else spelling(dtype)

    @field_validator("phases", mode="before")
    @classmethod
    def _allow_one_phase(cls, phases: Any) -> Any:
        return _as_list(phases)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.world is None:
            self._check_chain()
        elif ignored := [name for name in CHAIN_FIELDS if name in self.model_fields_set]:
            raise ValueError(
                f"{', '.join(ignored)}: would do nothing beside world=, which replaces the chain"
            )
        elif "protocol" not in self.model_fields_set:
            vars(self)["protocol"] = "walk"
        if self.model.chooses_ahead and self.protocol != "walk":
            raise ValueError(
                f"{self.model!r} chooses its next action before it learns, which needs protocol='walk'"
            )
        vars(self)["phases"] = tuple(self._checked(*each) for each in enumerate(_named(self.phases)))
        if self.dtype:
            self._check_range(self.dtype)
        return self

    def _check_range(self, dtype: str) -> None:
        natural = {"natural_reward_boost": self.drug_reward * self.natural_reward_boost * self.if_natural}
        own = settings(self.model) | {"drug_reward": self.drug_reward} | natural
        for values in (own, *(phase.values for phase in self.phases)):
            for name, value in values.items():
                if isinstance(value, float) and abs(value) > float(np.finfo(dtype).max):
                    raise ValueError(f"{name}: {value} overflows {dtype}")

    def _check_chain(self) -> None:
        for name in ("reward_states", "natural_reward_states")[: 1 + self.if_natural]:
            if outside := [state for state in getattr(self, name) if state >= self.num_states]:
                allowed = f"num_states={self.num_states} allows 0 to {self.num_states - 1}"
                raise ValueError(f"{name}: state {outside[0]} is not on the chain; {allowed}")
        if self.if_natural:
            self._check_trial("natural_onset", self.natural_onset)
            if not np.isfinite(self.drug_reward * self.natural_reward_boost):
                raise ValueError("natural_reward_boost: the natural reward overflows float64")

    def _check_trial(self, name: str, trial: int) -> None:
        if trial >= self.num_trials:
            allowed = f"num_trials={self.num_trials} allows 0 to {self.num_trials - 1}"
            raise ValueError(f"{name}: trial {trial} is never reached, so it would do nothing; {allowed}")

    def _checked(self, number: int, phase: Phase) -> Phase:
        self._check_trial(f"{phase.name}_start", phase.start)
        if phase.end is not None and phase.end <= phase.start:
            raise ValueError(
                f"{phase.name}_end: must come after the start, {phase.start}, and is {phase.end}"
            )
        edges = self.task.edges
        for flag in ("drug", "natural"):
            if f"{flag}_reward" in phase.values and not getattr(edges, flag).any():
                hint = "; set if_natural=True" if flag == "natural" and not self.world else ""
                raise ValueError(
                    f"{phase.name}_{flag}_reward: would do nothing, as no transition is {flag}{hint}"
                )
        if phase.world:
            same = map(np.array_equal, phase.world.edges._replace(reward=edges.reward), edges)
            if not (self.world and all(same) and _marks(phase.world) == _marks(self.world)):
                raise ValueError(
                    f"{phase.name}_world: must be Config's world= with other rewards or another start, "
                    "and no other change"
                )
        try:
            values = {
                name: check_value(self.model, Phase, name, value) for name, value in phase.values.items()
            }
        except ValueError as error:
            raise ValueError(f"phases[{number}]: {error}") from None
        return phase.model_copy(update=values)


def check_value(model: Model, holder: type[Config | Phase], field: str, value: Any) -> Any:
    """The value as a Config or a Phase would hold it, whatever the other fields are."""
    if field == "model" and holder is Config:
        return naming.as_model(value)
    if field in holder.model_fields:
        return holder.check_field(field, value)
    known = settable(type(model))
    if field not in known:
        raise unknown(f"{holder.__name__} field", field, [*known, *holder.model_fields])
    if holder is Phase and not isinstance(known[field], Parameter):
        raise ValueError(f"{field}: is an option, and stays the same throughout a run")
    return None if value is None and holder is Phase else known[field].check(field, value)


def _check_names(kind: type[Model]) -> None:
    for name, member in declared(kind, Declaration).items():
        if (
            hasattr(Config, name)
            or hasattr(Model, name)
            or name in (*Config.model_fields, *Phase.model_fields)
        ):
            raise ModelError(
                f"the name {name} is taken by a Config, a Phase or a Model; choose another", member.line
            )
        if member.name != name:
            raise ModelError(f"{name} and {member.name} are one declaration; give each its own", member.line)


def _as_list(phases: Any) -> Any:
    return [phases] if isinstance(phases, Phase | dict) else phases


def _named(phases: Iterable[Phase]) -> list[Phase]:
    named = [
        phase.model_copy(update={"name": f"phase{number}"}) if phase.name == "phase" else phase
        for number, phase in enumerate(phases, start=1)
    ]
    if len({phase.name for phase in named}) < len(named):
        raise ValueError("phases: two have the same name")
    return named


def _phase_fields(phases: Iterable[Phase], model: Model) -> dict[str, tuple[int, str]]:
    fields = [*Phase.model_fields, *declared(type(model), Parameter)][1:]
    return {
        f"{phase.name}_{field}": (number, field) for number, phase in enumerate(phases) for field in fields
    }


def _marks(world: World) -> object:
    return world.state_labels, world.action_labels, world.drug_states, world.natural_states


_chain = lru_cache(maxsize=64)(worlds.chain)
