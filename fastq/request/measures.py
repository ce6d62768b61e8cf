"""The measures of a request: what each needs and gives, and what a result says of it.

A result holds a description of each, and never code to run. That serves for everything but simulating.
"""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pandas as pd

from fastq.checks import unknown
from fastq.measures import READY_MADE
from fastq.request.fingerprints import Fingerprint, source_of
from fastq.request.variables import Variable

COMMON_STATE = "common_state"  # an argument that comes from the world
LONGEST_NAME, MOST_REMEMBERED = 100, 256
_met: OrderedDict[str, Callable[..., Any]] = OrderedDict()  # by fingerprint, for `request_of`


class MeasureError(ValueError):
    """A mistake in a measure."""

    def __init__(self, measure: object, problem: object) -> None:
        self.measure, self.problem = measure, str(problem)
        super().__init__(self.measure, self.problem)

    def __str__(self) -> str:
        return f"measure {self.measure!r}: {self.problem}"


class Form(NamedTuple):
    """What a measure gives for one agent."""

    variable: Variable
    labels: dict[str, pd.Index]


@dataclass(frozen=True)
class Measure:
    function: Callable[..., Any] | None  # none if it was read from a result
    needs: tuple[str, ...]
    fingerprint: str  # or the name of a ready-made one
    source: str = ""
    form: Form | None = None  # known once it has been tried

    def __repr__(self) -> str:
        return f"<a measure of {', '.join(self.needs)}>"

    @classmethod
    def of(cls, name: str, given: Any) -> "Measure":
        if isinstance(given, Measure):
            return given
        if not callable(given):
            raise MeasureError(
                name, f"must be a function, such as lambda doses: doses.sum('trial'), not {given!r:.60}"
            )
        needs = _arguments(name, given)
        for own_name, each in READY_MADE.items():
            if given is each.function:
                return cls(given, needs, own_name)
        fingerprint = Fingerprint(given).digest
        _met[fingerprint] = given
        if len(_met) > MOST_REMEMBERED:
            _met.popitem(last=False)
        return cls(given, needs, fingerprint, source_of(given))

    @property
    def is_ready_made(self) -> bool:
        return self.fingerprint in READY_MADE

    def describe(self) -> dict[str, Any]:
        assert self.form
        return {
            "needs": self.needs,
            "fingerprint": self.fingerprint,
            "source": self.source,
            "variable": self.form.variable._asdict(),
            "labels": {dim: labels.tolist() for dim, labels in self.form.labels.items()},
        }

    @classmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        labels = {dim: as_index(each) for dim, each in description["labels"].items()}
        form = Form(Variable(**description["variable"] | {"dims": tuple(labels)}), labels)
        return cls(None, tuple(description["needs"]), description["fingerprint"], description["source"], form)

    def revived(self) -> Any:
        """Its function, if this process has met one that still does the same; otherwise itself."""
        if self.is_ready_made:
            return READY_MADE[self.fingerprint].function
        function = _met.get(self.fingerprint)
        return function if function and Fingerprint(function).digest == self.fingerprint else self


def as_index(labels: Iterable[Any]) -> pd.Index:
    """Labels that every format can hold: finite numbers, true and false, or text."""
    index = pd.Index(labels)
    if isinstance(index.dtype, pd.CategoricalDtype) or index.dtype == object:
        index = pd.Index(index.tolist(), tupleize_cols=False)
    if index.dtype.kind in "biuf" and (abs(index.to_numpy(float)) < float("inf")).all():
        return pd.Index(index.tolist())
    return pd.Index(list(map(str, index)), object)


def _arguments(name: str, function: Callable[..., Any]) -> tuple[str, ...]:
    """An argument that has a default keeps it, as in `lambda doses, last=last: ...`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    needed = [
        each
        for each in parameters
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if not needed or any(each.kind is each.POSITIONAL_ONLY for each in needed):
        raise MeasureError(
            name, "must name the variables that it needs as its arguments, as in lambda doses: ..."
        )
    return tuple(each.name for each in needed)


def check_measures(given: Any, taken: Collection[str]) -> dict[str, Measure]:
    """The user's own. Names that differ only in case would share a folder on some file systems."""
    if not isinstance(given, Mapping):
        raise ValueError(f"measures: must map names to functions, not {given!r:.60}")
    folded = {name.casefold(): name for name in taken}
    for name in given:
        if not (
            isinstance(name, str) and name.isidentifier() and name[0] != "_" and len(name) <= LONGEST_NAME
        ):
            raise MeasureError(
                name, "its name must be one word that starts with a letter, such as 'late_doses'"
            )
        if name.casefold() in folded:
            clash = folded[name.casefold()]
            raise MeasureError(
                name, f"{clash!r} already names a variable, a dimension or a field; choose another"
            )
        folded[name.casefold()] = name
    return {name: Measure.of(name, each) for name, each in given.items()}


def in_order(asked: Iterable[str], own: Mapping[str, Measure], others: Collection[str]) -> dict[str, Measure]:
    """The measures that the asked variables take, each after those that it needs."""
    found: dict[str, Measure] = {}

    def add(name: str, waiting: tuple[str, ...]) -> None:
        if name in waiting:
            raise MeasureError(name, f"needs itself, by way of {' → '.join((*waiting, name))}")
        if name in found or name in others:
            return
        if name not in own and name not in READY_MADE:
            problem = unknown("variable", name, [*own, *others, *READY_MADE])
            raise MeasureError(waiting[-1], f"its arguments name what it needs, and it has the {problem}")
        measure = own.get(name) or Measure.of(name, READY_MADE[name].function)
        for need in measure.needs:
            add(need, (*waiting, name))
        found[name] = measure

    for name in asked:
        add(name, ())
    return found
