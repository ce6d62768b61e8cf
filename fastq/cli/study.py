"""Study files: a request written in TOML."""

import runpy
import tomllib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import tomli_w
from pydantic import TypeAdapter

import fastq
from fastq.checks import checked, unknown
from fastq.models import naming
from fastq.request import plain, recipes
from fastq.request.request import Request

if TYPE_CHECKING:
    from fastq.claims import Claim

MAX_BYTES = 2**28
LEVELS: dict[str, TypeAdapter[Any]] = {"confidence": TypeAdapter(float), "simultaneous": TypeAdapter(bool)}
TABLES = ("config", "sweep", "choices")


class Study(NamedTuple):
    arguments: dict[str, Any]  # for `simulate`
    claims: "list[Claim]"
    of_an_audit: dict[str, Any]  # its other arguments


def read_study(path: Path, overrides: Sequence[str] = (), seeds: int | None = None) -> dict[str, Any]:
    """The arguments for `simulate`, after overrides such as "alpha=0.2" or "sweep.gamma=[0.8, 0.9]"."""
    return _read(path, overrides, seeds).arguments


def read_audit(path: Path, overrides: Sequence[str] = (), seeds: int | None = None) -> dict[str, Any]:
    """The arguments for `audit`. A field of the sweep is a choice too, unless every claim sets it."""
    arguments, claims, others = _read(path, overrides, seeds)
    if not claims:
        raise ValueError(
            f"{path}: has no claims; write each as a table [[claims]], with a text and a measure"
        )
    swept = {
        name: values
        for name, values in arguments["sweep"].items()
        if not all(name in each.sides[0] for each in claims)
    }
    kept = {name: arguments[name] for name in ("config", "seeds", "measures") if name in arguments}
    return kept | others | {"claims": claims, "choices": swept | others["choices"]}


def _read(path: Path, overrides: Sequence[str], seeds: int | None) -> Study:
    study = _parse(path)
    hints = [_override(study, override) for override in overrides]
    if seeds:
        study["seeds"] = seeds
    _check_designs(
        study, fixed={each.partition("=")[0].strip().removeprefix("config.") for each in overrides}
    )
    try:
        files = _Files(path.parent)
        measures, claims, choices = (study.pop(name, {}) for name in ("measures", "claims", "choices"))
        measures = _measures(measures, files)
        levels = {
            name: checked(kind, name, study.pop(name)) for name, kind in LEVELS.items() if name in study
        }
        arguments = plain.read(study, files.model) | ({"measures": measures} if measures else {})
        return Study(arguments, _claims(claims, files), levels | {"choices": _choices(choices, files)})
    except ValueError as error:
        raise ValueError(f"{path}: {error}{''.join(hints)}") from None


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path}: a study file has at most {MAX_BYTES:,} bytes")
    try:
        study = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}: line {line} is not UTF-8 text; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None
    if not study:
        raise ValueError(
            f"{path}: is empty; a study has seeds, record or reduce, and the tables [config] and [sweep]"
        )
    return study


class _Files:
    """What a study names as "file.py:name". Each file of functions is run once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.defined = folder, dict[str, dict[str, Any]]()
        self.model = cache(lambda name: naming.load(name, folder))

    def function(self, reference: str) -> Callable[..., Any]:
        file, _, name = reference.rpartition(":")
        if not (path := self.folder / Path(file).expanduser()).is_file():
            raise ValueError(f"{path} is no file; name it relative to the study")
        if file not in self.defined:
            try:
                self.defined[file] = runpy.run_path(str(path.absolute()), run_name=naming.FILE_MODULE)
            except Exception as error:
                raise ValueError(f"{path}: {type(error).__name__}: {error}") from error
        functions = {key: each for key, each in self.defined[file].items() if callable(each)}
        if name not in functions:
            raise unknown(f"function in {path.name}", name, functions)
        return functions[name]


def _measures(table: Any, files: _Files) -> dict[str, Callable[..., Any]]:
    if not (
        isinstance(table, dict) and all(isinstance(each, str) and ":" in each for each in table.values())
    ):
        raise ValueError('measures: must be a table [measures] of lines such as late = "my_file.py:late"')
    found = {}
    for name, reference in table.items():
        try:
            found[name] = files.function(reference)
        except ValueError as error:
            raise ValueError(f"measures: {name}: {error}") from error
    return found


def _claims(tables: Any, files: _Files) -> "list[Claim]":
    if tables and not (isinstance(tables, list) and all(isinstance(each, dict) for each in tables)):
        raise ValueError("claims: each must be a table of its own, written [[claims]] with two brackets")
    claims = []
    for number, fields in enumerate(tables, start=1):
        try:
            if misplaced := fields.keys() & plain.ARGUMENTS:
                raise ValueError(f"{min(misplaced)} belongs at the top, before any table")
            if ":" in str(fields.get("measure")):
                fields["measure"] = files.function(str(fields["measure"]))
            for key in ("between", "given"):
                if isinstance(table := fields.get(key), dict):
                    fields[key] = {name: _values(name, each, files) for name, each in table.items()}
            claims.append(fastq.Claim(**fields))
        except ValueError as error:
            raise ValueError(f"claim {number}: {error}") from error
    return claims


def _values(name: str, given: Any, files: _Files) -> Any:
    """With the classes and recipes that it names."""
    if name == "model":
        return plain.with_classes(given, files.model)
    if isinstance(given, list):
        return [_values(name, each, files) for each in given]
    return (recipes.read(name, given) if isinstance(given, dict) else None) or given


def _choices(table: Any, files: _Files) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError("choices must be a table, written [choices]")
    if misplaced := table.keys() & plain.ARGUMENTS:
        raise ValueError(f"{min(misplaced)} belongs at the top, before [choices] and any other table")
    return plain.read_sweep(table, files.model)


def _check_designs(study: dict[str, Any], fixed: set[str]) -> None:
    """A field that is set leaves the sweep, and takes its dimension with it."""
    tables = [study[name] for name in ("sweep", "choices") if isinstance(study.get(name), dict)]
    sweep = {name: axis for table in tables for name, axis in table.items()}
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
    own = {name: f"my_file.py:{name}" for name in request.own_measures}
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
    if key in (*plain.ARGUMENTS, *LEVELS):
        study[key] = value
        return ""
    table, _, field = key.rpartition(".")
    if table not in ("", *TABLES):
        raise ValueError(f"--set {override}: the table must be config, sweep or choices")
    if not all(isinstance(study.setdefault(name, {}), dict) for name in TABLES):
        return ""  # reported with the file's other faults
    is_fixed = table in ("", "config")
    for name in ("sweep", "choices") if is_fixed else ():
        study[name].pop(field, None)  # or it would override the override
    study[table or "config"][field] = value
    is_list = is_fixed and isinstance(value, list) and not field.endswith(("states", "phases"))
    return f"; to sweep it, write --set sweep.{field}={text}" if is_list else ""
