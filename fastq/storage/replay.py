"""A recorded request, written so that it runs again as the experiment that it was."""

import math
from typing import Any

import xarray as xr

from fastq.config import Config, Phase
from fastq.request.grid import Grid
from fastq.request.phases import Axes, as_meant

SURGE = "initial_dopamine_surge"
NEXT_TO_NOTHING = math.ulp(0)  # a surge that adds nothing, and keeps the floor


def as_it_ran(grid: Grid, format_number: int) -> tuple[Config, dict[str, xr.DataArray]]:
    """The config, and the axes that its sweep needs besides its own."""
    config, added = grid.config, dict[str, xr.DataArray]()
    if format_number == 1:
        config, added = _with_floors(_with_one_start(config), grid.axes)
    return config, added | as_meant(config, grid.axes | added)


def _with_one_start(config: Config) -> Config:
    """In format 1, a phase's world gave only its rewards."""
    phases = [
        phase.model_copy(update={"world": phase.world.replace(start=config.task.start)})
        if phase.world
        else phase
        for phase in config.phases
    ]
    return config.replace(phases=phases)


def _with_floors(config: Config, axes: Axes) -> tuple[Config, dict[str, xr.DataArray]]:
    """In format 1, a surge of 0 kept its floor. A swept one keeps its label, under a phase of its own."""
    phases, added, changes = list[Phase](), {}, dict[str, Any]()
    for holder in (config, *config.phases):
        prefix, start = "", 0
        if isinstance(holder, Phase):
            prefix, start = f"{holder.name}_", holder.start
            phases.append(holder)
        swept, floor = axes.get(prefix + SURGE), f"{prefix}floor"
        if swept is None and getattr(holder, SURGE, None) == 0:
            changes[prefix + SURGE] = NEXT_TO_NOTHING
        elif swept is not None and not swept.all():
            phases.append(Phase(name=floor, start=start))
            added[f"{floor}_{SURGE}"] = swept.clip(NEXT_TO_NOTHING)
            if f"{prefix}start" in axes:
                added[f"{floor}_start"] = axes[f"{prefix}start"]
    return config.replace(phases=phases, **changes), added
