"""`Config`: one experimental condition. docs/model.md explains each field."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    PlainSerializer,
    field_validator,
    model_validator,
)

from fastq import worlds
from fastq.checks import Checked, Finite, Many, Spelled, spelling, unknown, whole
from fastq.config.consistency import check_chain, check_range, checked_phase
from fastq.config.fields import Declarations, check_names, check_value, declarations_of, numbers_in
from fastq.config.phase import MAX_TRIALS, AnyWorld, Phase, Trial, as_list, named, phase_fields
from fastq.models import TD, naming
from fastq.models.declarations import Option, Parameter
from fastq.models.model import Model, changes, settable, settings
from fastq.worlds.builders import CHAIN_MOVES
from fastq.worlds.world import MAX_STATES, World

MAX_STEPS, MAX_PHASES = 1_000_000, 100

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


class Config(Checked):
    """The model, its world and its training. The defaults are the paper's Table 1.

    The parameters of the model and of the world are fields too:
    `Config(alpha=0.2)` is `Config(model=TD(alpha=0.2))`.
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
    world: AnyWorld = None
    # Those of its parameters that the Config sets. They hold in its phases' worlds too.
    world_values: tuple[tuple[str, float], ...] = Field(default=(), exclude=True)

    # The experiment
    protocol: Annotated[Literal["sweep", "walk"], Spelled] = "sweep"  # but "walk" beside a world
    num_trials: Annotated[int, whole(1, MAX_TRIALS)] = 100
    steps_per_trial: Steps = 100
    rollout_steps: Steps = 100
    phases: Many[Phase] = Field(default=(), max_length=MAX_PHASES)
    dtype: Literal["float32", "float64"] | None = None  # a request settles it

    def __init__(self, /, **fields: Any) -> None:
        model = naming.as_model(fields.pop("model", TD))
        world = self.check_field("world", fields["world"]) if "world" in fields else None
        check_names(type(self), type(model), world.parameters if world else ())
        parameters, own = declarations_of(model, [world]), type(self).model_fields
        for name in fields:
            if name in settable(TD) and name not in parameters:
                raise ValueError(
                    f"{name}: belongs to the model TD, and {type(model).__name__} does not declare it"
                )
            if name not in own and name not in parameters:
                raise unknown("Config field", name, [*parameters, *own])
        values = {
            name: parameters[name].check(name, fields.pop(name)) for name in parameters if name in fields
        }
        if world:
            given = dict(fields.get("world_values", ())) | values
            of_world = {name: given[name] for name in world.parameters if name in given}
            values = {name: value for name, value in values.items() if name not in of_world}
            fields |= {"world": world, "world_values": tuple(of_world.items())}
        super().__init__(model=model.replace(**values) if values else model, **fields)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            model = vars(self).get("model")
            if isinstance(getattr(type(model), name, None), Parameter | Option):
                return getattr(model, name)
            if (world := vars(self).get("world")) and name in world.parameters:
                return self.task.parameters[name]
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
        kept = self._unusual_fields()
        kept.pop("protocol", None)  # unless it was set, it follows the world
        if "protocol" in self.model_fields_set:
            kept["protocol"] = self.protocol
        model = naming.as_model(changes.get("model", self.model))
        world = self.check_field("world", changes["world"]) if "world" in changes else self.world
        phases = named(
            self.check_field("phases", as_list(changes["phases"])) if "phases" in changes else self.phases
        )
        known = declarations_of(model, [world, *(phase.world for phase in phases)])
        of_phases = phase_fields(phases, numbers_in(known))
        for name in [name for name in changes if name in of_phases]:
            number, field = of_phases[name]
            try:
                value = check_value(known, Phase, field, changes.pop(name))
            except ValueError as error:
                raise ValueError(f"{phases[number].name}_{error}") from None
            phases[number] = Phase(**dict(phases[number]) | {field: value})
        return type(self)(**kept | changes | {"model": model, "phases": phases})

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("_task", None)
        return copy

    @property
    def fields(self) -> list[str]:
        """All that can be set, the model's parameters first."""
        return [
            *declarations_of(self.model, [self.world]),
            *(name for name in type(self).model_fields if name != "world_values"),
        ]

    @property
    def declarations(self) -> Declarations:
        """The model's parameters and options, and the parameters of all the worlds."""
        return declarations_of(self.model, [self.world, *(phase.world for phase in self.phases)])

    def phase_fields(self) -> dict[str, tuple[int, str]]:
        """Each name such as "relapse_start", with its phase's number and its field."""
        return phase_fields(self.phases, numbers_in(self.declarations)) if self.phases else {}

    @property
    def task(self) -> World:
        """The world that the agents meet, with the rewards that it has outside any phase."""
        return self._task

    @cached_property
    def _task(self) -> World:
        """Kept here too, since a sweep can have more worlds than the shared caches hold."""
        if self.world:
            return _with_values(self.world, self.world_values) if self.world_values else self.world
        natural_states = self.natural_reward_states if self.if_natural else ()
        return _chain(
            self.num_states,
            self.num_actions,
            drug_states=self.reward_states,
            natural_states=natural_states,
            drug_reward=self.drug_reward,
            natural_reward=self.drug_reward * self.natural_reward_boost,
            reward_on=self.reward_on,
        )

    @property
    def worlds(self) -> tuple[World, ...]:
        """The task, and then each other world that a phase brings."""
        return tuple(dict.fromkeys([self.task, *filter(None, map(self.world_in, self.phases))]))

    def world_in(self, phase: Phase) -> World | None:
        """The world that a phase brings, if any."""
        if not phase.unavailable:
            return phase.world
        return _without(phase.world or self.task, tuple(phase.unavailable.items()))

    def values_in(self, phase: Phase) -> dict[str, Any]:
        """The numbers that a phase sets. Its world sets those that differ from the Config's world's own."""
        usual, own = (each.parameters if each else {} for each in (self.world, phase.world))
        return {name: value for name, value in own.items() if value != usual.get(name)} | phase.values

    @property
    def is_restricted(self) -> bool:
        """Whether some action is ever unavailable."""
        return not all(world.available.all() for world in self.worlds)

    @property
    def steps(self) -> int:
        """The most updates in a trial."""
        if self.protocol == "sweep":
            return self.task.shape[0]
        return int(min(self.steps_per_trial, max(world.longest_trial for world in self.worlds)))

    def to_dict(self) -> dict[str, Any]:
        """Every field that applies, as values that JSON and TOML can hold."""
        model = naming.as_plain(self.model)
        if type(self.model) is TD:
            del model["model"]
        fields = self.model_dump(mode="json", exclude={"model", "world", "phases"}, exclude_none=True)
        nested = self.model_dump(mode="json", include={"world", "phases"}, exclude_defaults=True)
        return (
            model
            | dict(self.world_values)
            | {name: fields[name] for name in fields if not (self.world and name in CHAIN_FIELDS)}
            | nested
        )

    def _unusual_fields(self) -> dict[str, Any]:
        fields = type(self).model_fields
        return {name: getattr(self, name) for name in fields if getattr(self, name) != fields[name].default}

    def __repr_args__(self) -> Any:
        own = self._unusual_fields()
        own |= dict(own.pop("world_values", ())) | ({"protocol": self.protocol} if self.world else {})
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
        return as_list(phases)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.world is None:
            vars(self)["world_values"] = ()
            check_chain(self)
        elif ignored := [name for name in CHAIN_FIELDS if name in self.model_fields_set]:
            raise ValueError(
                f"{', '.join(ignored)}: would do nothing beside world=, which replaces the chain"
            )
        elif "protocol" not in self.model_fields_set:
            vars(self)["protocol"] = "walk"
        if self.world:
            _ = self.task  # building it checks the values of its parameters
        if self.model.chooses_ahead and self.protocol != "walk":
            raise ValueError(
                f"{self.model!r} chooses its next action before it learns, which needs protocol='walk'"
            )
        vars(self)["phases"] = tuple(checked_phase(self, *each) for each in enumerate(named(self.phases)))
        if self.dtype:
            check_range(self, self.dtype)
        return self


_chain = lru_cache(maxsize=64)(worlds.chain)


@lru_cache(maxsize=64)
def _with_values(world: World, values: tuple[tuple[str, float], ...]) -> World:
    return world.replace(**dict(values))


@lru_cache(maxsize=64)
def _without(world: World, actions: tuple[tuple[Any, Any], ...]) -> World:
    return world.without(dict(actions))
