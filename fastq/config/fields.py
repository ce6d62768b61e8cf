"""The fields that a model and a world bring to a Config and its phases."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from fastq.checks import Checked, unknown
from fastq.compiler.errors import ModelError
from fastq.config.phase import Phase
from fastq.models import naming
from fastq.models.declarations import Declaration, Option, Parameter
from fastq.models.model import Model, declared, settable
from fastq.worlds.world import World

Declarations = Mapping[str, Parameter | Option]
ANY_NUMBER = Parameter(0.0)  # a world's parameter, whose limits are those of its probabilities


def declarations_of(model: Model, worlds: Iterable[World | None]) -> Declarations:
    names = [name for world in worlds if world for name in world.parameters]
    return settable(type(model)) | dict.fromkeys(names, ANY_NUMBER)


def numbers_in(known: Declarations) -> dict[str, Parameter]:
    return {name: each for name, each in known.items() if isinstance(each, Parameter)}


def check_value(known: Declarations, holder: type[Checked], field: str, value: Any) -> Any:
    """The value as a Config or a Phase would hold it, whatever the other fields are."""
    if field == "model" and holder is not Phase:
        return naming.as_model(value)
    if field in holder.model_fields:
        return holder.check_field(field, value)
    if field not in known:
        raise unknown(f"{holder.__name__} field", field, [*known, *holder.model_fields])
    if holder is Phase and not isinstance(known[field], Parameter):
        raise ValueError(f"{field}: is an option, and stays the same throughout a run")
    return None if value is None and holder is Phase else known[field].check(field, value)


def check_names(config: type[Checked], kind: type[Model], of_worlds: Collection[str]) -> None:
    def is_taken(name: str) -> bool:
        fields = (*config.model_fields, *Phase.model_fields)
        return hasattr(config, name) or hasattr(Model, name) or name in (*fields, "available")

    members = declared(kind, Declaration)
    for name, member in members.items():
        if is_taken(name):
            raise ModelError(
                f"the name {name} is taken by a Config, a Phase or a Model; choose another", member.line
            )
        if member.name != name:
            raise ModelError(f"{name} and {member.name} are one declaration; give each its own", member.line)
    for name in of_worlds:
        if name in members or is_taken(name) or hasattr(Phase, name):
            owner = f"the model {kind.__name__}" if name in members else "a Config or a Phase"
            raise ValueError(f"world: the name of its parameter {name!r} is taken by {owner}; choose another")
