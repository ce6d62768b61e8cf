"""Calling the measures on a chunk, and refusing any whose answer depends on how the agents were cut."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.compiler.errors import Line
from fastq.request.fingerprints import is_library
from fastq.request.measures import COMMON_STATE, Form, MeasureError, as_index
from fastq.request.request import Request
from fastq.request.variables import Variable, holds_codes
from fastq.run.mixing import Answered, Inputs
from fastq.storage.tiling import Region, shape_of

EACH_ALONE = (
    "A measure gets only some seeds and cells at a time, so it must treat each agent alone; "
    "compare agents or cells in the result instead"
)


class Measurer:
    def __init__(self, request: Request) -> None:
        self.request, self.dims = request, tuple(request.grid.sizes)
        labels = request.swept_coords | {"seed": pd.Index(request.seeds)} | request.kernel_labels
        self.labels = xr.Dataset(request.measure_settings, labels)

    def forms(self, region: Region, values: Mapping[str, Array]) -> dict[str, Form]:
        """What each measure gives, after trying it on every part of a small sample."""
        return {name: form for name, form, _ in self._each(region, values, thorough=True)}

    def measure(self, region: Region, values: Mapping[str, Array]) -> dict[str, Array]:
        """Each measure as [*agents, *each], from the kernel's variables in the same order."""
        found = {}
        for name, form, answer in self._each(region, values, thorough=False):
            if (expected := self.request.measures[name].form) and (change := _change(expected, form)):
                raise MeasureError(
                    name, f"{change}; it must give the same for any seeds and cells. {EACH_ALONE}"
                )
            found[name] = answer
        return found

    def _each(
        self, region: Region, values: Mapping[str, Array], *, thorough: bool
    ) -> Iterator[tuple[str, Form, Array]]:
        chunk = self.labels.isel(dict(zip(self.dims, region, strict=True)), missing_dims="ignore")
        sizes = dict(zip(self.dims, shape_of(region), strict=True))
        variables = {
            name: xr.Variable((*self.dims, *self.request.variables[name].dims), each)
            for name, each in values.items()
        }
        chunk = chunk.assign(variables)
        known: dict[str, xr.DataArray] = {}
        for name, measure in self.request.measures.items():
            inputs = {need: known[need] if need in known else chunk[need] for need in measure.needs}
            answer = self._checked(name, self._call(name, inputs), sizes, chunk)
            form = self._form(name, answer)
            if not measure.is_ready_made:
                answered = Answered(partial(self._call, name), inputs, answer, sizes, self.request.dtype)
                self._check_alone(name, answered.mixes_anywhere if thorough else answered.mixes_at_the_end)
            if name in self.request.needs:
                known[name] = answer.drop_attrs().rename(name)
            yield name, form, answer.values

    def _call(self, name: str, inputs: Inputs) -> Any:
        function = self.request.measures[name].function
        assert function
        try:
            return function(**{need: _argument(need, each) for need, each in inputs.items()})
        except MemoryError:
            raise
        except Exception as error:
            raise MeasureError(name, self._explain(error)) from error

    def _explain(self, error: Exception) -> str:
        lines = [
            f"{Line(frame.f_code.co_filename, number)}: "
            for frame, number in traceback.walk_tb(error.__traceback__)
            if not is_library(frame.f_globals.get("__name__"))
        ]
        problem = f"{''.join(lines[-1:])}{type(error).__name__}: {error}"
        if "read-only" in str(error):
            return f"{problem}. Its arguments cannot be changed in place; write x = x + 1, or use x.copy()"
        if isinstance(error, KeyError) and any(f"'{dim}'" in str(error) for dim in self.dims):
            return f"{problem}. {EACH_ALONE}"
        return problem

    def _checked(self, name: str, answer: Any, sizes: Mapping[str, int], chunk: xr.Dataset) -> xr.DataArray:
        """With the agents' dimensions first."""
        if not isinstance(answer, xr.DataArray):
            raise MeasureError(
                name, f"must return a DataArray that keeps 'seed', not a {type(answer).__name__}"
            )
        for dim, size in reversed(list(sizes.items())):
            if dim not in answer.dims:
                hint = (
                    "; the mean over seeds comes afterwards, from reduce= or an audit"
                    if dim == "seed"
                    else ""
                )
                raise MeasureError(name, f"must keep the dimension {dim!r}{hint}. {EACH_ALONE}")
            labelled = dim in answer.xindexes and dim in chunk.xindexes
            if answer.sizes[dim] != size or (
                labelled and not answer.xindexes[dim].equals(chunk.xindexes[dim])
            ):
                raise MeasureError(name, f"must keep every label of {dim!r}, in order. {EACH_ALONE}")
        if answer.dtype.kind not in "biu" and answer.dtype not in (np.float32, np.float64):
            raise MeasureError(name, f"must give whole numbers, float32, float64 or bool, not {answer.dtype}")
        return answer.transpose(*self.dims, ...)

    def _form(self, name: str, answer: xr.DataArray) -> Form:
        labels, measure = {}, self.request.measures[name]
        for dim in answer.dims[len(self.dims) :]:
            if not (isinstance(dim, str) and dim.isidentifier()):
                raise MeasureError(name, f"a dimension cannot be called {dim!r}")
            usual = self.request.kernel_labels.get(dim, ())
            unlabelled = usual if len(usual) == answer.sizes[dim] else range(answer.sizes[dim])
            labels[dim] = as_index(answer.indexes[dim] if dim in answer.xindexes else unlabelled)
            if not (len(labels[dim]) and labels[dim].is_unique):
                raise MeasureError(name, f"needs one label or more along {dim!r}, and each only once")
        units = "1" if answer.dtype == bool else ""  # "1" marks a share
        attrs = {"long_name": name, "units": units, "description": f"A measure of {', '.join(measure.needs)}"}
        if measure.is_ready_made:
            attrs["description"] = measure.function.__doc__ or ""
        long_name, units, description = (str(answer.attrs.get(*item)) for item in attrs.items())
        return Form(Variable(tuple(labels), long_name, units, description, answer.dtype.name), labels)

    def _check_alone(self, name: str, mixes: Callable[[], bool]) -> None:
        try:
            is_mixed = mixes()
        except MeasureError as error:  # it worked on all of the agents, and fails on some of them
            if EACH_ALONE in error.problem:
                raise
            raise MeasureError(name, f"{error.problem}. {EACH_ALONE}") from error
        if is_mixed:
            raise MeasureError(
                name, f"an agent's value changes with the agents beside it, or is random. {EACH_ALONE}"
            )


def _change(expected: Form, found: Form) -> str:
    before, now = expected.variable, found.variable
    if before.dtype != now.dtype:
        return f"gave {before.dtype} for some agents and {now.dtype} for others"
    if before.dims != now.dims:
        return f"has the dimensions {before.dims} for some agents and {now.dims} for others"
    changed = [dim for dim, labels in expected.labels.items() if not labels.equals(found.labels[dim])]
    return f"its labels along {changed[0]!r} differ between agents" if changed else ""


class _Codes(xr.DataArray):
    """Positions, which NumPy would find unequal to any name without a word."""

    __slots__ = ()

    def __eq__(self, other: Any) -> Any:
        return super().__eq__(self._no_text(other))

    def __ne__(self, other: Any) -> Any:
        return super().__ne__(self._no_text(other))

    def isin(self, test_elements: Any) -> Any:
        return super().isin(self._no_text(test_elements))

    def _no_text(self, other: Any) -> Any:
        given = np.ravel(list(other) if isinstance(other, set | frozenset) else other)
        if given.dtype.kind not in "OUT" or self.dtype.kind not in "iuf":
            return other
        if texts := [each for each in given.tolist() if isinstance(each, str)]:
            kind = "action" if self.name == "step_action" else "state"
            raise TypeError(
                f"{self.name or 'this'} holds positions, which never equal {texts[0]!r}; compare it with "
                f"world.{kind}_labels.index({texts[0]!r})"
            )
        return other


def _argument(name: str, array: xr.DataArray) -> xr.DataArray:
    own = _read_only(array)
    if holds_codes(name) or name == COMMON_STATE:
        own.__class__ = _Codes
    return own


def _read_only(array: xr.DataArray) -> xr.DataArray:
    """A view for one call, so that no measure can change what is recorded or what another gets."""
    own = array.copy(deep=False)
    for variable in (own.variable, *own.coords.variables.values()):
        if not isinstance(variable, xr.IndexVariable):  # which cannot be changed anyway
            variable.data = variable.values.view()
            variable.data.flags.writeable = False
    return own
