"""Phases that would make a sweep another experiment than its labels say."""

from collections.abc import Mapping

import xarray as xr

from fastq.config import Config, Phase


def check_phases(config: Config, axes: Mapping[str, xr.DataArray]) -> None:
    for phase in config.phases:
        start, end = (axes.get(f"{phase.name}_{field}", getattr(phase, field)) for field in ("start", "end"))
        if end is not None and xr.DataArray(end <= start).any():
            raise ValueError(f"{phase.name}_end: must come after {phase.name}_start in every cell")
        for field in phase.values:
            if field in axes and f"{phase.name}_{field}" not in axes and _undoes(config, phase, field, axes):
                raise ValueError(
                    f"{field}: the phase {phase.name!r} sets it to {phase.values[field]} in every cell, "
                    "whatever the cell's label. To go back to each cell's own value, give the phase that "
                    f"changed it an end, as in Phase(start=100, end=200); or sweep {phase.name}_{field} too"
                )


def _undoes(config: Config, phase: Phase, field: str, axes: Mapping[str, xr.DataArray]) -> bool:
    """Whether the phase switches on what a control group has off, or is written as a return to normal."""

    def is_endless(each: Phase) -> bool:
        return each.end is None and f"{each.name}_end" not in axes

    if (value := phase.values[field]) is True:
        return not axes[field].all()
    earlier = [each for each in config.phases if each.start < phase.start and field in each.values]
    from_the_first = phase.start == 0 and f"{phase.name}_start" not in axes
    return is_endless(phase) and (
        from_the_first or any(map(is_endless, earlier)) or (bool(earlier) and value == getattr(config, field))
    )
