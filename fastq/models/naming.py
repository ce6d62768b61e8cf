"""Models as plain data: in study files, and in what a result says about itself.

A result holds a description of each class, and never code to run. From that comes a class with the
same declarations and no rules, which serves for everything but simulating.
"""

import hashlib
import inspect
import runpy
import textwrap
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, cast

from fastq.checks import spelling, unknown
from fastq.compiler.errors import Line, ModelError
from fastq.engine.rules import Rules
from fastq.models import BUILT_IN, declarations
from fastq.models.agent import leader_of
from fastq.models.declarations import Declaration, Parameter
from fastq.models.methods import check_methods
from fastq.models.model import Model, declared, settings
from fastq.models.tracing import Form, rules_of

CUSTOM = "custom:"  # before the name of a user's class, which may well be a copy called TD
FILE_MODULE = "<study>"  # the module of a class that a study file names
DEFAULT_GAMMA = 0.9  # by which `regret` judges a model that has no `gamma`


class Described(Model):
    __description__: ClassVar[dict[str, Any]]


def name_of(kind: type[Model]) -> str:
    return kind.__name__ if kind in BUILT_IN.values() else CUSTOM + kind.__name__


def as_plain(model: Model) -> dict[str, Any]:
    values = {name: value for name, value in settings(model).items() if value is not None}
    return {"model": name_of(type(model))} | values


def as_model(given: Any) -> Model:
    """From an instance, a class, a built-in model's name, or a table with one of those under "model"."""
    if isinstance(given, Mapping) and "model" in given:
        return as_model(given["model"]).replace(**{name: given[name] for name in given if name != "model"})
    if isinstance(given, str):
        known = {name.lower(): kind for name, kind in BUILT_IN.items()}
        if (name := spelling(given).replace("_", "")) not in known:
            raise ValueError(
                f"model: {given!r} is none of {', '.join(BUILT_IN)}; for a class of your own, pass the "
                'class, or in a study file write model = "my_file.py:MyClass"'
            )
        given = known[name]
    model = given() if isinstance(given, type) and issubclass(given, Model) else given
    if not isinstance(model, Model):
        raise ValueError(f"model: must be a fastq.Model, such as fastq.models.QLambda(), not {given!r:.60}")
    return model


def check_complete(kind: type[Model]) -> None:
    if issubclass(kind, Described):
        raise ValueError(
            f"a result holds no code to run, and no class {kind.__name__} with its rules is defined here; "
            f"define it before calling request_of, or use config.replace(model={kind.__name__}(...))"
        )
    check_methods(kind)


def load(reference: str, folder: Path, also: type | tuple[()] = ()) -> Any:
    """The class that "file.py:Class" names, or an instance of `also`. This runs the file.

    Any other name is given back, as that of a built-in model.
    """
    if reference.endswith(".py"):
        raise ValueError(f"model: {reference} needs the name of its class too, as in {reference}:MyModel")
    if ":" not in reference:
        return reference
    file, _, name = reference.rpartition(":")
    if not (path := folder / Path(file).expanduser()).is_file():
        raise ValueError(
            f'model: {path} is no file; write "my_file.py:{name}", relative to {folder.absolute()}'
        )
    try:
        defined = runpy.run_path(str(path.absolute()), run_name=FILE_MODULE)
    except ModelError:
        raise
    except Exception as error:
        line = Line(str(path), error.lineno or 0) if isinstance(error, SyntaxError) else Line.of(error)
        raise ModelError(f"{type(error).__name__}: {error}", line) from error
    kinds: dict[str, Any] = {
        key: each for key, each in defined.items() if isinstance(each, type) and issubclass(each, Model)
    }
    kinds |= {key: each for key, each in defined.items() if isinstance(each, also)}
    if name not in kinds:
        raise unknown(f"model in {path.name}", name, kinds)
    return kinds[name]


def describe(kind: type[Model], traced: Mapping[Form, Rules]) -> dict[str, Any]:
    if issubclass(kind, Described):
        return kind.__description__
    members = {name: _describe(kind, each) for name, each in declared(kind, Declaration).items()}
    return {
        "name": kind.__name__,
        "source": _source(cast(Any, kind)),
        "file": kind.__defined__[0].file if kind.__module__ == FILE_MODULE else None,
        "fingerprint": _fingerprint(kind, traced.values()) if traced else None,
        "traced_for": list(traced),
        "declarations": members,
        "gamma": None if "gamma" in members else gamma_of(kind),
    }


def gamma_of(kind: type[Model]) -> Any:
    return getattr(kind, "gamma", DEFAULT_GAMMA)


def _describe(kind: type[Model], member: Declaration) -> dict[str, Any]:
    follows = isinstance(member, Parameter) and member.follows
    return member.describe() | ({"parameter": leader_of(kind, member.name)} if follows else {})


def _fingerprint(kind: type[Model], traces: Collection[Rules]) -> str:
    gamma = None if isinstance(gamma_of(kind), Declaration) else gamma_of(kind)
    return hashlib.sha256(repr(([rules.digest for rules in traces], gamma)).encode()).hexdigest()[:32]


@lru_cache(maxsize=64)
def _source(kind: type) -> str:
    """With that of its own base classes."""
    own = [base for base in kind.__mro__[::-1] if "__defined__" in vars(base)]
    places = [vars(base)["__defined__"] for base in own if base is kind or base not in BUILT_IN.values()]
    blocks = [
        inspect.getblock(lines[line.number - 1 :]) for line, lines in places if lines[line.number - 1 :]
    ]
    return "\n\n".join(textwrap.dedent("".join(block)) for block in blocks)


def from_description(description: dict[str, Any], *, live: bool) -> type[Model]:
    """If `live`, a class that this process has defined is preferred, provided that its rules are the same."""
    for kind in _subclasses(Model) if live else ():
        if kind.__name__ == description["name"] and _has_rules(kind, description):
            return kind
    members: dict[str, Any] = {"gamma": description["gamma"], "__description__": description}
    return type(description["name"], (Described,), members | declarations.read(description["declarations"]))


def _has_rules(kind: type[Model], description: dict[str, Any]) -> bool:
    with suppress(ValueError):
        check_complete(kind)
        forms = [
            Form(tuple(map(tuple, options)), tuple(following), *shape)
            for options, following, *shape in description["traced_for"]
        ]
        own = describe(kind, {form: rules_of(kind, form) for form in forms})
        return own["declarations"].keys() == description["declarations"].keys() and is_same(own, description)
    return False


def is_same(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two descriptions have the same rules. A run on device="python" has only its source to go by."""
    key = "fingerprint" if one["fingerprint"] and other["fingerprint"] else "source"
    return bool(one[key]) and one[key] == other[key]


def _subclasses(base: type[Model]) -> Iterator[type[Model]]:
    for kind in reversed(base.__subclasses__()):
        yield kind
        yield from _subclasses(kind)
