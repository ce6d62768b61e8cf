"""A request as plain data, for study files and for a result's attributes."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pydantic_core
import xarray as xr

from fastq.arrays import Array
from fastq.checks import unknown
from fastq.config import Config
from fastq.models import TD, naming
from fastq.models.model import Model, settable
from fastq.request import recipes
from fastq.worlds.world import World

ARGUMENTS = ("seeds", "record", "reduce", "config", "sweep")
# Writing a cohort's parameters as decimals would take longer than simulating it.
LONGEST_LIST = 2048


def arguments_from(
    study: Mapping[str, Any], models: Mapping[str, Any], *, live: bool = False
) -> dict[str, Any]:
    """A recorded request as arguments for `simulate`. `models` describes the classes that it names."""
    classes = {
        name: naming.from_description(each, live=live)
        for name, each in models.items()
        if name.startswith(naming.CUSTOM)
    }
    return read(study, lambda name: classes.get(name, name))


def read(study: Mapping[str, Any], find_model: Callable[[str], Any]) -> dict[str, Any]:
    """Plain data, as from `Request.to_dict`, as arguments for `simulate` or `Request`."""
    for key, value in study.items():
        if key in Config.model_fields or key in settable(TD):
            raise ValueError(f"{key} belongs under [config] or [sweep]")
        if key not in ARGUMENTS:
            raise unknown("key", key, [*ARGUMENTS, "measures", "claims", "choices"])
        if key in ("config", "sweep"):
            if not isinstance(value, Mapping):
                raise ValueError(f"{key} must be a table, written [{key}]")
            if misplaced := [name for name in value if name in ARGUMENTS]:
                raise ValueError(f"{misplaced[0]} belongs at the top, before [{key}] and any other table")
    fields = dict(study.get("config", {}))
    published = fields.pop("published", False)
    if not isinstance(published, bool):
        raise ValueError(f"published: must be true or false, not {published!r}")
    # The fields of phases have their sweep names here too, as in `relapse_start = 200`.
    fields["model"] = naming.as_model(with_classes(fields.get("model", TD), find_model))
    world = Config.check_field("world", fields.get("world"))
    known = [*Config.model_fields, *settable(type(fields["model"])), *(world.parameters if world else ())]
    later = {name: fields.pop(name) for name in list(fields) if "phases" in fields and name not in known}
    fields |= {"world": world} if world else {}
    config = Config.published(**fields) if published else Config(**fields)
    return dict(study) | {
        "config": config.replace(**later) if later else config,
        "seeds": _values("seeds", study.get("seeds", 1000)),
        "sweep": read_sweep(study.get("sweep", {}), find_model),
    }


def read_sweep(table: Mapping[str, Any], find_model: Callable[[str], Any]) -> dict[str, Any]:
    return {
        name: _axis(name, with_classes(axis, find_model) if name == "model" else axis)
        for name, axis in table.items()
    }


def with_classes(plain: Any, find_model: Callable[[str], Any]) -> Any:
    """With a class in place of each name, in a list, a design or a table of settings."""
    if isinstance(plain, list):
        return [with_classes(each, find_model) for each in plain]
    if isinstance(plain, Mapping):
        return {
            key: with_classes(each, find_model) if key in ("model", "values") else each
            for key, each in plain.items()
        }
    return find_model(plain) if isinstance(plain, str) else plain


def phase_spans(config: Mapping[str, Any]) -> str:
    """A plain config's phases in a line, for the attribute of each variable along `trial`."""
    spans = [
        f"{each.get('name', 'phase')} {each['start']}:{each.get('end') or ''}"
        for each in config.get("phases", ())
    ]
    if onset := config.get("natural_onset"):
        spans.append(f"natural reward {onset}:")
    return ", ".join(spans)


def plain_values(values: Array) -> Any:
    if values.dtype == object:
        plain = np.frompyfunc(_plain_option, 1, 1)(values)
        return plain.tolist()
    if values.dtype.kind not in "biuf":
        return values.astype(str).tolist()
    if values.size <= LONGEST_LIST:
        return values.tolist()
    return {
        "dtype": values.dtype.str,
        "shape": list(values.shape),
        "base64": base64.b64encode(np.ascontiguousarray(values).data).decode(),
    }


def as_json(study: Mapping[str, Any]) -> str:
    """Base64 needs no escapes, so it is put in afterwards, and not scanned and copied three more times."""
    packed, sweep = [], dict(study["sweep"])
    for name, axis in sweep.items():
        values = axis.get("values") if isinstance(axis, dict) else None
        if isinstance(values, dict):
            packed.append(values["base64"])
            sweep[name] = axis | {"values": values | {"base64": ""}}
    first, *others = (
        pydantic_core.to_json({**study, "sweep": sweep}).decode().rsplit('"base64":""', len(packed))
    )
    pieces = [first]
    for text, following in zip(packed, others, strict=True):
        pieces += ['"base64":"', text, '"', following]
    return "".join(pieces)


def _plain_option(option: Any) -> Any:
    if isinstance(option, Model):
        return naming.as_plain(option)
    if isinstance(option, World):
        return option.model_dump(mode="json", exclude_defaults=True)
    return list(option) if isinstance(option, tuple) else option


def plain_axis(name: str, axis: xr.DataArray) -> Any:
    if axis.dims == (name,):
        return plain_values(axis.values)
    coords = {dim: plain_values(axis[dim].values) for dim in axis.indexes}
    return {"dims": list(axis.dims), "values": plain_values(axis.values)} | (
        {"coords": coords} if coords else {}
    )


def _values(name: str, plain: Any) -> Any:
    if not isinstance(plain, Mapping):
        return plain
    try:
        if "base64" in plain:
            return np.frombuffer(base64.b64decode(plain["base64"]), plain["dtype"]).reshape(plain["shape"])
        if plain.keys() <= {"start", "stop", "step"}:
            return range(plain.get("start", 0), plain["stop"], plain.get("step", 1))
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError(f"{name}: must be a list, or a range of whole numbers such as {{start = 0, stop = 10}}")


def _axis(name: str, plain: Any) -> Any:
    if isinstance(plain, Mapping) and (recipe := recipes.read(name, plain)):
        return recipe
    if not (isinstance(plain, Mapping) and "dims" in plain):
        return _values(name, plain)
    try:
        if plain.keys() - {"coords"} != {"dims", "values"}:
            raise ValueError("takes the keys dims, values and coords")
        dims = [plain["dims"]] if isinstance(plain["dims"], str) else plain["dims"]
        values = _values("values", plain["values"])
        coords = {dim: _values(dim, labels) for dim, labels in plain.get("coords", {}).items()}
        if not isinstance(values, np.ndarray):
            values = _nested(values, len(dims))
        return xr.DataArray(values, coords, dims)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"sweep: {name}: {error}") from None


def _nested(values: Any, depth: int) -> Array:
    """Lists as an array of `depth` dimensions, whose entries may be lists themselves."""
    return (
        np.fromiter(values, object) if depth <= 1 else np.stack([_nested(each, depth - 1) for each in values])
    )
