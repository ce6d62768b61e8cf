"""Ready-made worlds by name, as a study file gives them."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from fastq import worlds
from fastq.checks import checked, spelling, unknown


def as_world(given: Any) -> Any:
    """From a builder's name, or a table with one under "task" and its arguments. All else stays as it is."""
    if callable(given):
        raise ValueError(f"is a function; call it, as in {getattr(given, '__name__', 'builder')}()")
    if isinstance(given, str):
        given = {"task": given}
    if not (isinstance(given, Mapping) and "task" in given):
        return given
    arguments = dict(given)
    if (task := spelling(arguments.pop("task"))) not in worlds.__all__:
        raise unknown("task", task, worlds.__all__)
    build = getattr(worlds, task)
    own = {name: arguments.pop(name) for name in inspect.signature(build).parameters if name in arguments}
    kinds = inspect.get_annotations(build)
    world = build(**{name: checked(TypeAdapter(kinds[name]), name, value) for name, value in own.items()})
    if others := arguments.keys() - {"name", "start", *world.parameters}:
        raise unknown(
            f"setting of {task}", others.pop(), {*inspect.signature(build).parameters, *world.parameters}
        )
    return world.replace(**arguments) if arguments else world
