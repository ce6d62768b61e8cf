"""`request_of`: the arguments that run a result, or a selection from one, again."""

import warnings
from typing import Any

import xarray as xr

from fastq.config import Config
from fastq.request.measures import in_order
from fastq.request.recipes import Recipe
from fastq.request.request import Request
from fastq.request.seeds import Seeds, are_same
from fastq.storage.origin import Origin, holds_all, quiet_request
from fastq.storage.provenance import changed_recipes, recorded_arguments
from fastq.storage.replay import as_it_ran


def request_of(result: xr.Dataset) -> dict[str, Any]:
    """The arguments that make a result, or a selection: `simulate(**request_of(result))` runs it again.

    A selection keeps every trial, and every value of a field whose label it dropped. A measure of
    the user's own that this process has not run comes as a description, which `simulate` refuses.
    """
    arguments = recorded_arguments(result, live=True)
    origin = Origin.of(result, quiet_request(arguments))
    request, kept, seeds = origin.request, origin.kept, origin.seeds

    record = [name for name in request.record if name in result]
    reduce = [name for name in request.reduce if f"{name}_mean" in result or f"{name}_sd" in result]
    if record or reduce:
        arguments |= {"record": record, "reduce": reduce}
    if arguments.pop("measures", None):
        arguments |= _measures_for([*arguments["record"], *arguments["reduce"]], request)

    if reduce and len(seeds) < len(request.seeds):  # the means are still over them all
        seeds = request.seeds
        kept = {name: axis for name, axis in kept.items() if "seed" not in request.grid.axes[name].dims}
    if not are_same(seeds, request.seeds):
        arguments["seeds"] = seeds

    # A field that is down to one value leaves the sweep for the config.
    fixed = {name: axis.item() for name, axis in kept.items() if not axis.ndim}
    config = request.config.replace(**fixed) if fixed else arguments["config"]
    sweep = {name: given for name, given in arguments["sweep"].items() if name not in fixed}
    for name in kept.keys() - fixed.keys():
        values = _as_given(result, name, kept[name], request.grid.axes[name])
        recipe = request.recipes.get(name)
        sweep[name] = recipe if recipe and _gives(recipe, name, config, seeds, values) else values
    for name in changed_recipes(result, request):
        if name not in kept or not holds_all(result, name, kept[name]):
            warnings.warn(
                f"{name}: its recipe gives other values here than it gave this result, which no longer "
                "holds them all; a new run may differ",
                stacklevel=2,
            )
    grid = quiet_request(arguments | {"config": config, "sweep": sweep}).grid
    config, added = as_it_ran(grid, result.attrs["fastq_format"])
    return arguments | {"config": config, "sweep": sweep | added}


def _as_given(result: xr.Dataset, name: str, kept: xr.DataArray, asked: xr.DataArray) -> Any:
    """A list, or a design with the labels that the result still has."""
    if kept.dims == (name,):
        return kept.values.tolist()
    labelled = [dim for dim in kept.dims if dim in asked.indexes and dim != "trial"]
    return kept.assign_coords({dim: result[dim].values for dim in labelled})


def _gives(recipe: Recipe, name: str, config: Config, seeds: Seeds, values: xr.DataArray) -> bool:
    try:
        return recipe.values(name, config, seeds).equals(values)
    except ValueError:  # the selection's own value is not one that a drift can start from
        return False


def _measures_for(names: list[str], request: Request) -> dict[str, Any]:
    """The argument `measures`, unless the variables need none or know theirs by name."""
    used = in_order(names, request.measures, {*names, *request.needs} - request.measures.keys())
    own = {name: each.revived() for name, each in used.items() if each.fingerprint != name}
    return {"measures": own} if own else {}
