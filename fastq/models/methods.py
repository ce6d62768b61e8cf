"""Slips in a class's methods that would otherwise run, and give another model than the one meant."""

import difflib
import inspect
from types import CodeType, FunctionType

from fastq.compiler.errors import Line, ModelError
from fastq.compiler.functions import names_in
from fastq.models.model import Model

__tracebackhide__ = True


def check_methods(kind: type[Model]) -> None:
    for method, argument in (("choose", "state"), ("learn", "step")):
        if getattr(kind, method) is getattr(Model, method):
            line = kind.__defined__[0] if kind is not Model else None
            raise ModelError(f"{kind.__name__} needs the method {method}(self, {argument})", line)
    family = [base for base in kind.__mro__ if issubclass(base, Model)]
    methods = [_methods_of(base) for base in family]
    for place, own in enumerate(methods[:-1]):
        inherited = {name for others in methods[place + 1 :] for name in others}
        _check_begin_trial(own, methods[place + 1 : -1])
        for name in own.keys() - inherited:
            _check_is_called(name, own[name], inherited, methods)


def _methods_of(kind: type) -> dict[str, CodeType]:
    members = {
        name: inspect.unwrap(each) for name, each in vars(kind).items() if isinstance(each, FunctionType)
    }
    return {name: each.__code__ for name, each in members.items() if not name.startswith("__")}


def _line(code: CodeType) -> Line:
    return Line(code.co_filename, code.co_firstlineno)


def _check_begin_trial(own: dict[str, CodeType], parents: list[dict[str, CodeType]]) -> None:
    code = own.get("begin_trial")
    replaces = (
        code and code is not Model.begin_trial.__code__ and any("begin_trial" in each for each in parents)
    )
    if code and replaces and "begin_trial" not in names_in(code):
        raise ModelError(
            "this replaces the parent's begin_trial, which its other rules rely on; begin with "
            "super().begin_trial(trial) or, to drop that on purpose, fastq.Model.begin_trial(self, trial)",
            _line(code),
        )


def _check_is_called(
    name: str, code: CodeType, inherited: set[str], methods: list[dict[str, CodeType]]
) -> None:
    if name.startswith("_") or any(name in names_in(each) for own in methods for each in own.values()):
        return
    takes_a_trial = code.co_varnames[: code.co_argcount] == ("self", "trial")
    alike = difflib.get_close_matches(name, inherited, 1, 0.8)
    if alike or takes_a_trial or "trial" in name:
        meant = alike[0] if alike else "begin_trial"
        raise ModelError(
            f"nothing calls {name}; did you mean {meant}? If not, start its name with _", _line(code)
        )
