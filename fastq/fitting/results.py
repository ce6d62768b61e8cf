"""The labels and attributes of what `likelihood` and `fit` return."""

from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
import pydantic_core
import xarray as xr

from fastq.fitting.choices import Choices
from fastq.models import naming
from fastq.models.model import Model
from fastq.version import __version__

LONG_NAMES = {
    "log_likelihood": "Log-likelihood",
    "num_choices": "Choices",
    "rpe": "Prediction error",
    "log_chance": "Log chance of the choice",
    "chances": "Chance of each action",
    "aic": "AIC",
    "bic": "BIC",
    "log_evidence": "Log evidence",
    "log_joint": "Log-likelihood plus log prior",
}


def describe(model: Model, traced: Mapping[Any, Any] = {}) -> dict[str, Any]:
    facts = {
        "settings": naming.as_plain(model),
        "models": {naming.name_of(type(model)): naming.describe(type(model), traced)},
        "versions": {"fastq": __version__} | {each.__name__: each.__version__ for each in (numba, np, xr)},
    }
    return {"model": repr(model)} | {
        name: pydantic_core.to_json(each).decode() for name, each in facts.items()
    }


def labelled(
    variables: Mapping[str, Any], coords: Mapping[str, Any], choices: Choices, attrs: Mapping[str, Any]
) -> xr.Dataset:
    """With the subjects' columns. One such as `alpha`, whose name the result needs, becomes `data_alpha`."""
    taken = {*variables, *coords, *(dim for dims, _ in variables.values() for dim in dims)} - {"subject"}
    columns = {
        f"data_{name}" if name in taken else name: column
        for name, column in choices.subjects.variables.items()
    }
    arrays = {
        name: (dims, values, {"long_name": LONG_NAMES[name]} if name in LONG_NAMES else None)
        for name, (dims, values) in variables.items()
    }
    return xr.Dataset(arrays, columns | dict(coords), attrs)
