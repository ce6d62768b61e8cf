"""`likelihood`: how well a model, with given parameters, predicts each subject's choices."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.checks import unknown
from fastq.fitting.choices import Choices
from fastq.fitting.reading import read_choices
from fastq.fitting.replayer import Replayer
from fastq.fitting.results import describe, labelled
from fastq.fitting.running import Crew
from fastq.models.declarations import Memory, Option, Parameter
from fastq.models.model import Model, declared, settable
from fastq.models.naming import as_model
from fastq.run import limits

BY_STEP = {"rpe": ("step",), "log_chance": ("step",), "chances": ("step", "action")}
STEPS_A_JOB, AGENTS_A_JOB = 2**23, 2**15  # a few milliseconds of work, on numbers that stay in the cache


def likelihood(
    model: Any,
    data: Any,
    *,
    sweep: Mapping[Any, Any] | None = None,
    record: str | Iterable[str] = (),
    dtype: str = "float64",
    threads: int | None = None,
) -> xr.Dataset:
    """Each subject's `log_likelihood`: the sum, over their steps, of the log of the chance of their choice.

    Parameters
    ----------
    model
        A Model, whose own values serve for whatever is not swept.
    data
        A path or a DataFrame.
    sweep
        Values for parameters and options. A list makes a dimension. DataArrays bring their own: those that
        share one are zipped, and one along `subject` gives each subject their own value.
        A fit in its place gives its estimates.
    record
        What else to keep. Along `step`, these are "rpe", "log_chance", "chances", and any memory as it
        stood when the choice was made. "<memory>_final" is after the last step.
    dtype
        "float32" is faster, and good to about 5 digits.
    threads
        By default, one for each core that this job may use.
    """
    model, choices = as_model(model), read_choices(data)
    if dtype not in ("float32", "float64"):
        raise ValueError(f"dtype: must be 'float32' or 'float64', not {dtype!r}")
    variables = {"log_likelihood": ()} | _recorded(model, [record] if isinstance(record, str) else record)
    labels: dict[str, Any] = {"step": np.arange(choices.counts.max()), "action": list(choices.actions)}
    labels |= {dim: list(choices.states) for dim in ("state", "next_state")}
    own_shapes = {name: tuple(len(labels[dim]) for dim in dims) for name, dims in variables.items()}

    if isinstance(sweep, xr.Dataset) and "method" in sweep.attrs:
        sweep = {name: sweep[name] for name in sweep["parameter"].values.tolist()}
    axes = _axes(model, choices, sweep or {})
    sizes = {"subject": len(choices.counts)} | {
        dim: n for each in axes.values() for dim, n in each.sizes.items()
    }
    dims, shape = tuple(sizes), tuple(sizes.values())
    numbers = math.prod(shape) * sum(map(math.prod, own_shapes.values()))
    limits.check_memory(numbers * np.dtype(dtype).itemsize, "sweep or record less")
    flat = shape[0], math.prod(shape[1:])
    found = {name: np.empty((math.prod(own), *flat), dtype) for name, own in own_shapes.items()}
    swept = {}
    for name, axis in axes.items():
        values = axis.variable.set_dims(sizes | {"subject": axis.sizes.get("subject", 1)}).values
        swept[name] = values.reshape(len(values), -1)
    with Crew(threads) as crew:
        _fill(found, model, choices, swept, crew)

    result: dict[str, Any] = {"num_choices": (("subject",), choices.counts)}
    for name, own in variables.items():
        values = np.moveaxis(found[name], 0, -1).reshape(*shape, *own_shapes[name])
        result[name] = ((*dims, *own), _without_unavailable(values, own, choices))
    coords = {dim: labels[dim] for own in variables.values() for dim in own}
    coords |= {dim: at for each in axes.values() for dim, at in each.indexes.items() if dim != "subject"}
    return labelled(result, coords | (_places(choices) if "step" in coords else {}), choices, describe(model))


def _fill(
    found: Mapping[str, Array], model: Model, choices: Choices, swept: Mapping[str, Array], crew: Crew
) -> None:
    """Fill outputs [column, subject, candidate]. A swept value is [subject or 1, candidate]."""
    options = {name: swept[name] for name in declared(type(model), Option) if name in swept}
    numbers = {name: values for name, values in swept.items() if name not in options}
    record = {name: len(output) for name, output in found.items() if name != "log_likelihood"}
    _, subjects, candidates = (scores := found["log_likelihood"]).shape
    agents = int(np.clip(STEPS_A_JOB // choices.counts.max(), 64, AGENTS_A_JOB))
    rows = max(agents // candidates, 1)
    parts = [
        (slice(first, first + rows), slice(start, start + agents))
        for first, start in product(range(0, subjects, rows), range(0, candidates, agents))
    ]

    def at(values: Array, part: tuple[Any, Any]) -> Array:
        return values[part] if len(values) > 1 else values[:, part[1]]

    def run(replayer: Replayer, wanted: Array, part: tuple[slice, slice]) -> None:
        if not (mask := at(wanted, part)).any():
            return
        values = {name: at(each, part) for name, each in numbers.items()}
        outputs = replayer.run(np.arange(subjects)[part[0]], values, record)
        for name, output in found.items():
            np.copyto(output[:, *part], outputs[name], where=mask)

    for chosen in product(*(np.unique(each).tolist() for each in options.values())):
        variant = dict(zip(options, chosen, strict=True))
        replayer = Replayer(model.replace(**variant), choices, numbers, scores.dtype.name, record)
        wanted = np.ones((1, candidates), bool)
        for name, value in variant.items():
            wanted = wanted & (options[name] == value)
        first = slice(8), slice(32)
        replayer.check_order(
            np.arange(subjects)[first[0]], {name: at(each, first) for name, each in numbers.items()}
        )
        crew.map(partial(run, replayer, wanted), parts)
        if (failed := np.isnan(scores[0]) & wanted).any():
            subject, candidate = np.argwhere(failed)[0]
            values = {name: each[subject % len(each), candidate] for name, each in numbers.items()}
            raise replayer.fault(subject, values, record)


def _without_unavailable(values: Array, dims: tuple[str, ...], choices: Choices) -> Array:
    """A memory has NaN for an action that its state does not offer."""
    if choices.available.all() or not {"state", "action"} <= {*dims}:
        return values
    return np.where(xr.Variable(("state", "action"), choices.available).set_dims(dims).values, values, np.nan)


def _places(choices: Choices) -> dict[str, Any]:
    """Where each step is in the data, and -1 past a subject's last."""
    step = np.arange(choices.counts.max())
    flat = np.minimum(choices.starts[:-1, None] + step, choices.starts[-1] - 1)
    return {
        name: (("subject", "step"), np.where(step < choices.counts[:, None], choices.steps[field][flat], -1))
        for name, field in {"row": "row", "trial": "table_trial"}.items()
    }


def _recorded(model: Model, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Each variable's dimensions for one agent."""
    known = dict(BY_STEP)
    for name, memory in declared(type(model), Memory).items():
        if not name.startswith("_"):
            known = {name: ("step", *memory.dims), f"{name}_final": memory.dims} | known
    for name in (names := list(names)):
        if name not in known:
            raise unknown("variable", name, known)
    return {name: known[name] for name in names}


def _axes(model: Model, choices: Choices, sweep: Mapping[str, Any]) -> dict[str, xr.DataArray]:
    """The swept values, checked, with any along `subject` in the data's order."""
    known, subjects = settable(type(model)), choices.subjects.indexes["subject"]
    axes = {}
    for name, given in sweep.items():
        if name not in known:
            raise unknown(f"parameter of {type(model).__name__}", name, known)
        if isinstance(given, xr.DataArray):
            axis = given.reset_coords(drop=True)
        elif np.ndim(given) > 1:
            raise ValueError(f"{name}: must be a flat list; give a DataArray for more dimensions")
        elif getattr(getattr(given, "index", None), "name", None) == "subject":
            axis = xr.DataArray(given)
        else:
            axis = xr.DataArray(np.asarray(given), {name: np.asarray(given)} if np.ndim(given) else None)
        if reserved := {"step", "trial", "state", "next_state", "action"}.intersection(axis.dims):
            raise ValueError(f"{name}: cannot run along {reserved.pop()}; a subject has one value throughout")
        if "subject" in axis.indexes:
            if len(missing := subjects.difference(axis.indexes["subject"])):
                raise ValueError(f"{name}: has no value for subject {missing.tolist()[0]!r}")
            axis = axis.sel(subject=subjects)
        elif axis.sizes.get("subject", len(subjects)) != len(subjects):
            raise ValueError(f"{name}: has {axis.sizes['subject']} values, for {len(subjects)} subjects")
        axes[name] = axis.copy(data=_checked(name, known[name], axis.values))
    return dict(zip(axes, xr.align(*axes.values(), join="exact", copy=False), strict=True))


def _checked(name: str, declaration: Parameter | Option, values: Array) -> Array:
    if not values.size:
        raise ValueError(f"{name}: has no values")
    if isinstance(declaration, Parameter) and not declaration.is_switch and values.dtype.kind in "iuf":
        for extreme in (values.min(), values.max()):
            declaration.check(name, extreme)
        return values.astype(float, copy=False)
    checked = [declaration.check(name, value) for value in values.flat]
    if None in checked:
        raise ValueError(f"{name}: cannot hold None")
    return np.reshape(checked, values.shape)
