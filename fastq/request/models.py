"""A request's models, as rules for the engine and as a result describes them."""

import math
from collections.abc import Sequence
from typing import Any

from fastq.compiler import graph
from fastq.config import Config
from fastq.engine.rules import Rules
from fastq.models import naming
from fastq.models.declarations import Memory
from fastq.models.model import Model, declared
from fastq.models.running import called_rules
from fastq.models.tracing import Form, rules_of
from fastq.request.grid import Grid

MAX_NUMBERS = 2**24  # that one agent remembers


def rules_by_variant(grid: Grid, *, traced: bool) -> list[Rules]:
    """If not `traced`, the kernel calls the models in Python."""
    for kind in dict.fromkeys(type(config.model) for config in grid.variants):
        naming.check_complete(kind)
    for config in grid.variants:
        _check_size(config)
    if not traced:
        return [called_rules(config.model, config.is_restricted) for config in grid.variants]
    keys = [(type(config.model), _form(config)) for config in grid.variants]
    distinct = {key: rules_of(*key) for key in dict.fromkeys(keys)}
    for config, key in zip(grid.variants, keys, strict=True):
        _check_changes(config, grid.by_trial, distinct[key])
    return [distinct[key] for key in keys]


def describe_models(grid: Grid, rules: Sequence[Rules]) -> dict[str, Any]:
    traces: dict[type[Model], dict[Form, Rules]] = {type(config.model): {} for config in grid.variants}
    for config, each in zip(grid.variants, rules, strict=True):
        if each.programs:
            traces[type(config.model)][_form(config)] = each
    return {naming.name_of(kind): naming.describe(kind, each) for kind, each in traces.items()}


def _form(config: Config) -> Form:
    set_by_phases = {name for phase in config.phases for name in phase.values}
    return Form.of(config.model, config.task.shape, config.is_restricted, set_by_phases)


def _check_size(config: Config) -> None:
    kind = type(config.model)
    size = sum(math.prod(each.shape(*config.task.shape)) for each in declared(kind, Memory).values())
    if size > MAX_NUMBERS:
        raise ValueError(
            f"{kind.__name__} would remember {size:,} numbers here; the limit is {MAX_NUMBERS:,}"
        )


def _check_changes(config: Config, by_trial: list[str], rules: Rules) -> None:
    """A parameter that only gives a memory its first value is not read again."""
    read = {
        node.detail for program in rules.programs.values() for node in program.nodes if node.op == "parameter"
    }
    initial = {node.detail for node in graph.ancestry(rules.initial.values()) if node.op == "parameter"}
    changes = {
        f"{phase.name}_{name}": name for phase in config.phases if phase.start for name in phase.values
    }
    changes |= {name: name for name in by_trial}
    for field, name in changes.items():
        if name in initial - read:
            raise ValueError(f"{field}: a change would do nothing, as it is only where a memory starts")
