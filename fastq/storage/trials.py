"""A result's traces as a tidy table, with a row for each real step."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.request.axes import combinations
from fastq.request.variables import WHOLE_TRACE
from fastq.storage.origin import Origin
from fastq.storage.outcomes import OUTCOMES, UNKNOWN, Possible
from fastq.storage.tiling import cover
from fastq.worlds.transitions import FLAGS

PLACES, NEEDED = ("seed", "trial", "step"), ("state", "action", "reward")
COLUMNS = (*NEEDED, *OUTCOMES, "rpe")
STEPS_A_PART = 2**19
BETWEEN_ACTIONS = "|"


def trials(result: xr.Dataset) -> pd.DataFrame:
    """A row for each step that an agent took, from a result that was run with `record="step_*"`.

    The columns are the sweep's labels, `seed`, `trial`, `step`, `phase` if there are phases, `state`,
    `action`, `reward`, `next_state`, `drug`, `natural`, `terminal`, `rpe` if it was recorded, and
    `unavailable` if some state lacks an action.
    """
    return pd.concat(TrialTable(result), ignore_index=True)


class TrialTable:
    """The table in parts of a bounded size, which all have the same columns and categories."""

    def __init__(self, result: xr.Dataset) -> None:
        if not isinstance(result, xr.Dataset):
            raise TypeError(f"needs a result, or a selection from one, not a {type(result).__name__}")
        if missing := [f"step_{name}" for name in NEEDED if f"step_{name}" not in result]:
            raise ValueError(
                f"the table of trials needs {', '.join(missing)}; run with record=[{WHOLE_TRACE!r}], "
                "which names all the step_* variables"
            )
        if lost := [dim for dim in PLACES if dim not in result.coords]:
            raise ValueError(f"the result has lost its {lost[0]} labels; select without drop=True")
        self.traces = traces = result[[f"step_{name}" for name in COLUMNS if f"step_{name}" in result]]
        self.dims = [*(str(dim) for dim in traces.step_state.dims if dim not in PLACES), *PLACES]
        self.sizes = {dim: traces.sizes.get(dim, 1) for dim in self.dims}
        if not all(self.sizes.values()):
            raise ValueError("the selection is empty")
        self.origin = Origin.of(traces)
        self.tasks, self.task_numbers = _tasks(self.origin)
        states, actions = ([task.labels[axis] for task in self.tasks] for axis in range(2))
        self.names = {"state": _Names(states), "action": _Names(actions), "next_state": _Names(states)}
        self.unavailable = _Names([_unavailable(task, self.names["action"]) for task in self.tasks])
        self.is_restricted = any(self.unavailable.categories)
        # A design's dimension has no labels, and its positions tell apart cells whose values are the same.
        swept = dict.fromkeys([*self.dims[:-3], *(str(name) for name in traces.coords if name not in PLACES)])
        self.labels = {name: _coded(traces[name].variable) for name in swept}

    def __iter__(self) -> Iterator[pd.DataFrame]:
        *outer, steps = self.sizes.values()
        for region in cover(outer, STEPS_A_PART // steps):
            yield self._part(dict(zip(self.dims, (*region, slice(0, steps)), strict=True)))

    def _part(self, region: dict[str, slice]) -> pd.DataFrame:
        sizes = {dim: part.stop - part.start for dim, part in region.items()}

        def spread(variable: xr.Variable) -> Array:
            own = variable.isel(region, missing_dims="ignore").compute()
            return np.broadcast_to(own.set_dims(self.dims).values, tuple(sizes.values()))

        traces = {
            str(name).removeprefix("step_"): spread(each.variable) for name, each in self.traces.items()
        }
        real = traces["state"] >= 0  # false too for the NaN that a mask leaves
        steps = {name: values[real] for name, values in traces.items()}
        steps |= {name: steps[name].astype(np.int32) for name in self.names if name in steps}
        steps |= {name: steps[name].astype(bool) for name in FLAGS if name in steps}
        tasks = spread(self.task_numbers)[real]
        if missing := [name for name in OUTCOMES if name not in steps]:
            steps |= self._infer(missing, steps, tasks, self._following(traces["state"])[real])

        columns: dict[str, Any] = {}
        phases = self.origin.at(region).phases(np.atleast_1d(self.traces["trial"])[region["trial"]])
        lacked = {"unavailable": self.unavailable.of(tasks, steps["state"])} if self.is_restricted else {}
        taken = [*COLUMNS, *lacked] if phases is None else [*COLUMNS, *lacked, "phase"]
        for name, (variable, categories) in self.labels.items():
            values = spread(variable)[real]
            columns[f"sweep_{name}" if name in taken else name] = (
                values if categories is None else pd.Categorical.from_codes(values, categories)
            )
        columns |= {dim: spread(self.traces.variables[dim])[real] for dim in PLACES}
        if phases is not None:
            positions = np.broadcast_to(phases.set_dims(self.dims).values, real.shape)[real]
            known = [phase.name for phase in self.origin.request.config.phases]
            columns["phase"] = pd.Categorical.from_codes(positions, pd.Index(known))
        steps |= {name: names.of(tasks, steps[name]) for name, names in self.names.items()}
        columns |= {name: steps[name] for name in COLUMNS if name in steps}
        return pd.DataFrame(columns | lacked, copy=False)

    def _following(self, states: Array) -> Array:
        """The state of the next step, or -1 if there was none, where the selection still shows it."""
        following = np.full(states.shape, UNKNOWN, np.int32)
        is_next = (np.diff(np.atleast_1d(self.traces["step"])) == 1) & ~np.isnan(states[..., 1:])
        following[..., :-1] = np.where(is_next, states[..., 1:], UNKNOWN)
        return following

    def _infer(
        self, missing: list[str], steps: dict[str, Array], tasks: Array, following: Array
    ) -> dict[str, Array]:
        found = {name: np.empty(len(tasks), bool if name in FLAGS else np.int32) for name in missing}
        for number in np.flatnonzero(np.bincount(tasks)):
            rows = tasks == number if len(self.tasks) > 1 else slice(None)
            own = {name: values[rows] for name, values in steps.items()}
            for name, values in self.tasks[number].infer(missing, own, following[rows]).items():
                found[name][rows] = values
        return found


def _tasks(origin: Origin) -> tuple[list[Possible], xr.Variable]:
    """The distinct tasks, and each agent's. Numbers that differ by lane never change a world's names."""
    axes = {name: axis for name, axis in origin.kept.items() if name not in origin.request.grid.numbers}
    dims = list(dict.fromkeys(dim for axis in axes.values() for dim in axis.dims))
    numbers, firsts = combinations(
        {name: axis.variable.set_dims(dims).values for name, axis in axes.items()}, len(dims)
    )
    places = (dict(zip(dims, np.unravel_index(first, numbers.shape), strict=True)) for first in firsts)
    return [Possible(origin.at(place)) for place in places], xr.Variable(dims, numbers)


def _coded(labels: xr.Variable) -> tuple[xr.Variable, pd.Index | None]:
    """Text as positions in a list of categories."""
    if labels.dtype.kind in "biuf":
        return labels.to_base_variable(), None
    codes, categories = pd.factorize(labels.values.ravel().astype(object))
    return xr.Variable(labels.dims, codes.reshape(labels.shape)), pd.Index(categories.tolist())


class _Names:
    """Each task's states or actions, among the categories of them all."""

    def __init__(self, lists: list[tuple[Any, ...]]) -> None:
        if len({isinstance(names[0], str) for names in lists}) > 1:
            lists = [tuple(map(str, names)) for names in lists]
        self.codes, categories = pd.factorize(np.array([name for names in lists for name in names], object))
        self.categories = pd.Index(categories.tolist())
        self.firsts = np.cumsum([0, *map(len, lists)])

    def of(self, tasks: Array, positions: Array) -> Any:
        return pd.Categorical.from_codes(self.codes[self.firsts[tasks] + positions], self.categories)


def _unavailable(task: Possible, actions: _Names) -> tuple[str, ...]:
    """For each state, the table's actions that it lacks in any phase. A replay could not tell otherwise."""
    everyones, own = actions.categories.astype(str), np.array(task.labels[1], str)
    always = np.all([world.available for world in task.worlds], axis=0)
    rows, which = np.unique(always, axis=0, return_inverse=True)
    lists = [BETWEEN_ACTIONS.join(everyones[~everyones.isin(own[offered])]) for offered in rows]
    return tuple(lists[row] for row in which.ravel())
