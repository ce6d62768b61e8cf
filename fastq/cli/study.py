"""Study files: a request written in TOML."""

import runpy
import tomllib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import tomli_w

from fastq.checks import unknown
from fastq.models import naming
from fastq.request import plain
from fastq.request.request import Request

MAX_BYTES = 2**28


def read_study(path: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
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
    hints = [_override(study, override) for override in overrides]
    _check_designs(
        study, {override.partition("=")[0].strip().removeprefix("config.") for override in overrides}
    )
    try:
        measures = _measures(study.pop("measures", {}), path.parent)
        find_model = cache(lambda name: naming.load(name, path.parent) if ":" in name else name)
        return plain.read(study, find_model) | ({"measures": measures} if measures else {})
    except ValueError as error:
        raise ValueError(f"{path}: {error}{''.join(hints)}") from None


def _measures(table: Any, folder: Path) -> dict[str, Callable[..., Any]]:
    """The functions that "file.py:function" names. This runs each file, once."""
    if not (
        isinstance(table, dict) and all(isinstance(each, str) and ":" in each for each in table.values())
    ):
        raise ValueError('measures: must be a table [measures] of lines such as late = "my_file.py:late"')
    defined: dict[str, dict[str, Any]] = {}
    found = {}
    for name, reference in table.items():
        file, _, function = reference.rpartition(":")
        if not (path := folder / Path(file).expanduser()).is_file():
            raise ValueError(f"measures: {name}: {path} is no file; name it relative to the study")
        if file not in defined:
            try:
                defined[file] = runpy.run_path(str(path.absolute()), run_name=naming.FILE_MODULE)
            except Exception as error:
                raise ValueError(f"measures: {path}: {type(error).__name__}: {error}") from error
        functions = {key: each for key, each in defined[file].items() if callable(each)}
        if function not in functions:
            raise unknown(f"function in {path.name}", function, functions)
        found[name] = functions[function]
    return found


def _check_designs(study: dict[str, Any], fixed: set[str]) -> None:
    """A field that is set leaves the sweep, and takes its dimension with it."""
    sweep = study.get("sweep")
    if not isinstance(sweep, dict):
        return
    for name, axis in sweep.items():
        dims = axis.get("dims") if isinstance(axis, dict) else None
        for field in sorted(fixed - sweep.keys()):
            if field == dims or (isinstance(dims, list) and field in dims):
                raise ValueError(
                    f"--set {field}: the sweep's {name} has a value for each {field}, so that cannot be "
                    f"fixed alone; set {name} too, as in --set {name}=VALUE"
                )


def write_study(request: Request) -> str:
    """A user's class is named with its file, if it came from one. Measures are left for the user to place."""
    own = {name: f"my_file.py:{name}" for name, each in request.measures.items() if each.fingerprint != name}
    text = tomli_w.dumps(request.to_dict() | ({"measures": own} if own else {}))
    for kind in {type(variant.model) for variant in request.grid.variants}:
        reference = f"{naming.describe(kind, {})['file'] or 'my_file.py'}:{kind.__name__}"
        if (name := naming.name_of(kind)).startswith(naming.CUSTOM):
            text = text.replace(
                tomli_w.dumps({"model": name}).strip(), tomli_w.dumps({"model": reference}).strip()
            )
    notes = [
        f"# {line}\n"
        for name in own
        for line in f"The measure {name}: {request.measures[name].source}".splitlines()
    ]
    return "".join(notes) + text


def _override(study: dict[str, Any], override: str) -> str:
    """Returns a hint, for if the study is then refused."""
    key, equals, text = (part.strip() for part in override.partition("="))
    if not (key and equals):
        raise ValueError(f"--set {override}: must look like alpha=0.2")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # a bare word, as the shell leaves it
    if key in plain.ARGUMENTS:
        study[key] = value
        return ""
    table, _, field = key.rpartition(".")
    if table not in ("", "config", "sweep"):
        raise ValueError(f"--set {override}: the table must be config or sweep")
    if not all(isinstance(study.setdefault(name, {}), dict) for name in ("config", "sweep")):
        return ""  # reported with the file's other faults
    if table != "sweep":
        study["sweep"].pop(field, None)  # or the sweep would override the override
    study[table or "config"][field] = value
    is_list = table != "sweep" and isinstance(value, list) and not field.endswith(("states", "phases"))
    return f"; to sweep it, write --set sweep.{field}={text}" if is_list else ""
