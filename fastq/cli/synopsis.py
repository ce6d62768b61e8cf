"""A request in a few lines, for a reader. `study.write_study` gives all of it."""

import json
import textwrap
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from fastq.config import Config
from fastq.models import naming
from fastq.request.axes import labels_of
from fastq.request.request import Request

WIDTH, MOST_VALUES, MOST_PHASES, LONGEST_LINE = 110, 12, 12, 1000


def synopsis(request: Request) -> str:
    plain = request.to_dict()
    lines = [f"{key}: {_text(plain[key])}" for key in ("seeds", "record", "reduce") if plain[key]]
    lines += [f"measure {name}: {each.source}" for name, each in request.own_measures.items()]
    lines += [f"swept {name}: {_axis(request, name, each)}" for name, each in plain["sweep"].items()]
    lines += _fixed(request, plain["config"])
    return "\n".join(
        textwrap.fill(" ".join(_cut(line).split()), WIDTH, subsequent_indent="    ") for line in lines
    )


def _cut(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}…"


def _axis(request: Request, name: str, plain: Any) -> str:
    axis = request.grid.axes[name]
    if name in request.recipes:
        return _pairs(plain)
    values = labels_of(axis.values.ravel()[: MOST_VALUES + 1]).tolist()
    return _text(values) + (f" along {', '.join(map(str, axis.dims))}" if axis.dims != (name,) else "")


def _fixed(request: Request, plain: Mapping[str, Any]) -> Iterator[str]:
    """What all the agents share, without the values that the sweep replaces."""
    config, swept = request.config, request.grid.axes
    of_model = naming.as_plain(config.model)
    if "model" not in swept:
        yield f"model {of_model['model']}: {_pairs(of_model, {'model', *swept})}"
    if config.world and "world" not in swept:
        yield _world(config, swept)
    for phase in config.phases[:MOST_PHASES]:
        fields = {
            "start": phase.start,
            "end": phase.end,
            "world": phase.world and phase.world.name,
            "unavailable": phase.unavailable,
        }
        hidden = [name.removeprefix(f"{phase.name}_") for name in swept if name.startswith(f"{phase.name}_")]
        yield f"phase {phase.name}: {_pairs(fields | config.values_in(phase), hidden) or 'as swept'}"
    if len(config.phases) > MOST_PHASES:
        yield f"and {len(config.phases) - MOST_PHASES:,} more phases"
    yield f"config: {_pairs(plain, {'world', 'phases', *of_model, *config.task.parameters, *swept})}"


def _world(config: Config, swept: Collection[str]) -> str:
    world = config.task
    values = {name: getattr(config, name) for name in world.parameters}
    line = f"world {world.name}: states {_text(world.state_labels)}, actions {_text(world.action_labels)}"
    return ", ".join(filter(None, [line, _pairs(values, swept)]))


def _pairs(fields: Mapping[str, Any], hidden: Collection[str] = ()) -> str:
    return ", ".join(
        f"{name}={_text(value)}" for name, value in fields.items() if name not in hidden and value is not None
    )


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        shown = ", ".join(map(_text, value[:MOST_VALUES]))
        return f"[{shown}, …]" if len(value) > MOST_VALUES else f"[{shown}]"
    if isinstance(value, Mapping):
        return f"{value['shape'][0]:,} labels" if "base64" in value else _pairs(value)
    return json.dumps(value) if isinstance(value, bool) else str(value)
