"""Study files: a request written in TOML."""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import tomli_w

from fastq.models import naming
from fastq.request import plain
from fastq.request.request import Request

MAX_BYTES = 2**28


def read_study(path: Path, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """The arguments for `simulate`, after overrides such as "alpha=0.2" or "sweep.gamma=[0.8, 0.9]"."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path}: a study file has at most {MAX_BYTES:,} bytes")
    try:
        study = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if not study:
            raise ValueError(
                "is empty; a study has seeds, record or reduce, and the tables [config] and [sweep]"
            )
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}: line {line} is not UTF-8 text; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None
    for override in overrides:
        _override(study, override)
    try:
        return plain.read(study, cache(lambda name: naming.load(name, path.parent) if ":" in name else name))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def write_study(request: Request) -> str:
    """A user's class is named with its file, if it came from one."""
    text = tomli_w.dumps(request.to_dict())
    for kind in {type(variant.model) for variant in request.grid.variants}:
        reference = f"{naming.describe(kind, {})['file'] or 'my_file.py'}:{kind.__name__}"
        if (name := naming.name_of(kind)).startswith(naming.CUSTOM):
            text = text.replace(
                tomli_w.dumps({"model": name}).strip(), tomli_w.dumps({"model": reference}).strip()
            )
    notes = [
        f"# {line}\n"
        for name in own_measures(request)
        for line in f"The measure {name}: {request.measures[name].source}".splitlines()
    ]
    return "".join(notes) + text


def own_measures(request: Request) -> list[str]:
    """Those that a study file cannot name."""
    return [name for name, each in request.measures.items() if each.fingerprint != name]


def _override(study: dict[str, Any], override: str) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not (key and equals):
        raise ValueError(f"--set {override}: must look like alpha=0.2")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # a bare word, as the shell leaves it
    if key in plain.ARGUMENTS:
        study[key] = value
        return
    table, _, field = key.rpartition(".")
    if table not in ("", "config", "sweep"):
        raise ValueError(f"--set {override}: the table must be config or sweep")
    if not all(isinstance(study.setdefault(name, {}), dict) for name in ("config", "sweep")):
        return  # reported with the file's other faults
    if table != "sweep":
        study["sweep"].pop(field, None)  # or the sweep would override the override
    study[table or "config"][field] = value
