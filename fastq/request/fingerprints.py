"""What a user's function does, as a digest: its code and all that it refers to, but not where it stands."""

import ast
import dis
import hashlib
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BaseModel

# These are known by name alone, so that an upgrade does not lock a store. Other packages add their version.
TRUSTED = {*sys.stdlib_module_names, "fastq", "numpy", "xarray", "pandas", "scipy", "numba", "dask"}
INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib")})
# Python compiles the same function differently in a module, in a notebook's cell and in another function.
SKIPPED = {"NOP", "RESUME", "PUSH_NULL", "PRECALL", "EXTENDED_ARG", "COPY_FREE_VARS"}
ALIKE = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_DEREF": "LOAD_GLOBAL"}
PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range)


def is_library(module: str | None) -> bool:
    """Whether the module is installed, as against a script, a notebook or a file of the user's own."""
    if module not in sys.modules or module == "__main__":
        return False
    file = getattr(sys.modules[module], "__file__", None)
    if file is None:
        return module.partition(".")[0] in TRUSTED
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return in_packages or file.startswith(INSTALLED) or module.partition(".")[0] == "fastq"


class Fingerprint:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.modules: set[str] = set()  # the user's own, which a Dask worker may lack
        self._names: set[str] = set()  # that any of the code may ask of such a module
        self._open: list[int] = []  # so that recursion ends
        self._has_module, known = True, -1
        while self._has_module and known < len(self._names):  # a module's members bring more names
            self._has_module, known, self._hash = False, len(self._names), hashlib.sha256()
            self._functions: dict[Any, int] = {}  # so that a helper is read once
            self._add(function)
        self.digest = self._hash.hexdigest()[:32]

    def _note(self, *facts: object) -> None:
        self._hash.update(ascii(facts).encode())

    def _add(self, value: Any) -> None:
        if type(value) in PLAIN:
            self._note(value)
        elif id(value) in self._open:
            self._note("again", self._open.index(id(value)))
        else:
            self._open.append(id(value))
            for part in self._parts(value):
                self._add(part)
            self._note("end")
            self._open.pop()

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return [type(value).__name__, *value]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(value, key=repr)]
        if isinstance(value, Mapping) and is_library(type(value).__module__):
            return ["mapping", *value.items()]
        if isinstance(value, CodeType):
            return _instructions(value)
        if isinstance(value, ModuleType):
            if is_library(value.__name__):
                return _library(value.__name__)
            self.modules.add(value.__name__)
            self._has_module = True
            return [(name, vars(value)[name]) for name in sorted(self._names & vars(value).keys())]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            if is_library(value.__module__):
                return [*_library(value.__module__), value.__qualname__]
            self.modules.add(value.__module__)
            own = [item for item in vars(value).items() if not item[0].startswith("__") or callable(item[1])]
            return [value.__bases__, *own]
        return self._state(value)

    def _function(self, function: FunctionType) -> list[Any]:
        if function in self._functions:
            return ["function", self._functions[function]]
        self._functions[function] = len(self._functions)
        code, module = function.__code__, function.__globals__.get("__name__")
        closure = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                closure[name] = cell.cell_contents
        if is_library(module) and len(self._open) > 1:
            made_here = "<locals>" in code.co_qualname  # such as a decorator's wrapper
            return [*_library(str(module)), function.__qualname__, closure if made_here else None]
        if module and not is_library(module):
            self.modules.add(module)
        used = [each for part in _nested(code) for each in dis.get_instructions(part)]
        named = {each.argval for each in used if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        scope = {name: function.__globals__[name] for name in named & function.__globals__.keys()} | closure
        for each in used:
            if each.opname == "IMPORT_NAME":
                with suppress(ImportError, ValueError):
                    scope[f"import {each.argval}"] = import_module(each.argval)
        self._names |= {each.argval for each in used if isinstance(each.argval, str)}
        return [code, function.__defaults__, function.__kwdefaults__, *sorted(scope.items())]

    def _state(self, value: Any) -> list[Any]:
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.kind in "OT":
                return [value.shape, value.tolist()]
            return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).digest()]
        if isinstance(value, xr.Variable):
            return [value.dims, value.values]
        if isinstance(value, xr.DataArray):
            return [value.variable, value.coords.variables]
        if isinstance(value, pd.Index):
            return [list(value.names), value.to_numpy()]
        if isinstance(value, pd.Series):
            return [value.index, value.to_numpy()]
        if isinstance(value, pd.DataFrame):
            return list(value.items())
        if isinstance(value, BaseModel):  # without what it has cached
            return [
                type(value),
                *(getattr(value, name) for name in type(value).model_fields),
                value.model_extra,
            ]
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, np.vectorize):
            return [value.pyfunc, value.otypes]
        if callable(value) and hasattr(value, "__wrapped__"):  # as with `functools.cache` and `numba.njit`
            return [type(value), value.__wrapped__]
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # such as a lock or an open file, which holds no number
            return [type(value)]
        if isinstance(recipe, str):
            return [recipe]
        return [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]


def _library(module: str) -> list[Any]:
    package = module.partition(".")[0]
    return [package, None if package in TRUSTED else str(getattr(sys.modules[package], "__version__", ""))]


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *(each for part in code.co_consts if isinstance(part, CodeType) for each in _nested(part))]


def _instructions(code: CodeType) -> list[Any]:
    bytecode: Any = dis.Bytecode(code)
    kept = [each for each in bytecode if each.opname not in SKIPPED]
    offsets = [each.offset for each in kept]

    def place(offset: int) -> int:
        return int(np.searchsorted(offsets, offset))

    def argument(each: dis.Instruction) -> Any:
        if each.opcode in dis.hasconst:
            return code.co_consts[each.arg or 0]
        return place(each.argval) if each.opcode in dis.hasjrel else each.argval

    handlers = [
        (place(each.start), place(each.end), place(each.target)) for each in bytecode.exception_entries
    ]
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return [arguments, handlers, *((ALIKE.get(each.opname, each.opname), argument(each)) for each in kept)]


def source_of(function: Any) -> str:
    """For a reader. It is empty where Python kept none, as at the prompt."""
    with suppress(OSError, TypeError, SyntaxError, ValueError, IndexError):
        if getattr(function, "__name__", "") != "<lambda>":
            return textwrap.dedent(inspect.getsource(function))
        *_, (line, _, column, _) = (each for each in function.__code__.co_positions() if each[3])
        around = [
            node
            for node in ast.walk(ast.parse("".join(inspect.findsource(function)[0])))
            if isinstance(node, ast.Lambda)
            and (node.lineno, node.col_offset) <= (line, column) <= (node.end_lineno, node.end_col_offset)
        ]
        return ast.unparse(around[-1])
    return ""
