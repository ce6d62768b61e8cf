"""`Phase`: a stretch of trials in which some numbers, or the world, are different."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, field_validator

from fastq.checks import Checked, Finite, whole
from fastq.worlds.naming import as_world
from fastq.worlds.world import Unavailable, World

MAX_TRIALS = 10_000_000
REWARD_FIELDS = ("drug_reward", "natural_reward")
Trial = Annotated[int, whole(0, MAX_TRIALS)]
AnyWorld = Annotated[World | None, BeforeValidator(as_world)]


class Phase(Checked):
    """New values from trial `start` on, and until just before trial `end` if there is one.

    It can set any of the model's or the world's parameters. Memories, and every field left out, carry over.
    `drug_reward` and `natural_reward` set what the flagged transitions of any world pay.
    `world` is one with the same states and actions, and `unavailable` takes actions away.
    In a sweep, the field `start` of the phase named "relapse" is "relapse_start".
    """

    model_config = ConfigDict(extra="allow")  # the Config, which knows the model, checks the others

    name: str = "phase"
    start: Trial
    end: Trial | None = None
    drug_reward: Finite | None = None
    natural_reward: Finite | None = None
    world: AnyWorld = None
    unavailable: Unavailable | None = None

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


def as_list(phases: Any) -> Any:
    return [phases] if isinstance(phases, Phase | dict) else phases


def named(phases: Iterable[Phase]) -> list[Phase]:
    found = [
        phase.model_copy(update={"name": f"phase{number}"}) if phase.name == "phase" else phase
        for number, phase in enumerate(phases, start=1)
    ]
    if len({phase.name for phase in found}) < len(found):
        raise ValueError("phases: two have the same name")
    return found


def phase_fields(phases: Iterable[Phase], numbers: Iterable[str]) -> dict[str, tuple[int, str]]:
    fields = [name for name in (*Phase.model_fields, *numbers) if name not in ("name", "unavailable")]
    return {
        f"{phase.name}_{field}": (number, field) for number, phase in enumerate(phases) for field in fields
    }
