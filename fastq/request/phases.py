"""Phases that would make a sweep another experiment than its labels say."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from fastq.checks import ArgumentError
from fastq.config import REWARD_FIELDS, Config, Phase

Axes = Mapping[str, xr.DataArray]
# What a reward is in each cell, outside any phase, can also come from these.
SOURCES = {"drug_reward": ("world",), "natural_reward": ("world", "natural_reward_boost", "drug_reward")}


def check_ends(config: Config, axes: Axes) -> None:
    for phase in config.phases:
        start, end = (_given(phase, field, axes) for field in ("start", "end"))
        if end is not None and xr.DataArray(end <= start).any():
            raise ValueError(f"{phase.name}_end: must come after {phase.name}_start in every cell")


def check_labels_hold(config: Config, axes: Axes) -> None:
    for phase, field, swept in _undoings(config, axes):
        if field != "world" and field not in phase.values:
            raise ArgumentError(
                "sweep",
                f"{swept}: the world of the phase {phase.name!r} has another {field} than "
                f"the Config's world, and would set it in every cell; give both the same {field}",
            )
        raise ArgumentError(
            "sweep",
            f"{swept}: the phase {phase.name!r} gives every cell the same {field}, whatever its "
            "label. To go back to each cell's own value, give the phase that changed it an end, as in "
            f"Phase(start=100, end=200); or sweep {phase.name}_{field} too",
        )


def as_meant(config: Config, axes: Axes) -> dict[str, xr.DataArray]:
    """The further axes, with no new dimension, that let these phases pass as they are."""
    return {
        f"{phase.name}_{field}": axes[swept].copy(
            data=np.full(axes[swept].shape, _boxed(config, phase, field))
        )
        for phase, field, swept in _undoings(config, axes)
    }


def _boxed(config: Config, phase: Phase, field: str) -> Any:
    """A world goes in an array, or NumPy would take it for a sequence."""
    return np.fromiter([phase.world], object) if field == "world" else config.values_in(phase)[field]


def _given(phase: Phase, field: str, axes: Axes) -> Any:
    return axes.get(f"{phase.name}_{field}", phase.values.get(field, getattr(phase, field, None)))


def _undoings(config: Config, axes: Axes) -> Iterator[tuple[Phase, str, str]]:
    """Each phase, its field, and the swept field whose labels it makes untrue."""
    for phase in config.phases:
        fields = [*config.values_in(phase), "world"] if phase.world else config.values_in(phase)
        for field in fields:
            if f"{phase.name}_{field}" in axes:
                continue
            for swept in (field, *SOURCES.get(field, ())):
                if swept in axes and _undoes(config, phase, field, swept, axes):
                    yield phase, field, swept


def _undoes(config: Config, phase: Phase, field: str, swept: str, axes: Axes) -> bool:
    """Whether the phase switches on what a control group has off, or is written as a return to normal."""
    value, cells = _given(phase, field, {}), axes[swept].values
    if field != "world" and field not in phase.values:  # its world sets it
        return True
    if (value is True or (field.endswith("surge") and value > 0)) and not cells.all():
        return True
    if value is True or _given(phase, "end", axes) is not None:
        return False
    earlier = [
        each
        for each in config.phases
        if each is not phase
        and (_given(each, field, axes) is not None or (field in REWARD_FIELDS and each.world))
        and xr.DataArray(_given(each, "start", axes) < _given(phase, "start", axes)).any()
    ]
    if swept != field:
        own = _own_rewards(config, field, axes)
        return bool(earlier) and len(own) > 1 and bool(np.isclose(own, value, atol=0).any())
    from_the_first = phase.start == 0 and f"{phase.name}_start" not in axes
    lasting = any(_given(each, "end", axes) is None for each in earlier)
    return from_the_first or lasting or (bool(earlier) and value == getattr(config, field))


def _own_rewards(config: Config, field: str, axes: Axes) -> Any:
    """The distinct amounts that the flagged transitions pay, outside any phase."""
    if "world" not in axes:
        drug, boost = (
            axes.get(name, getattr(config, name)) for name in ("drug_reward", "natural_reward_boost")
        )
        return np.unique(drug * boost)
    flag = field.removesuffix("_reward")
    paid = {
        tuple(np.unique(world.edges.reward[getattr(world.edges, flag)]))
        for world in axes["world"].values.flat
    }
    return np.unique(np.concatenate(list(paid))) if len(paid) > 1 else []
