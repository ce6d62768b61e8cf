"""A world's fields from arrays: plain, labelled, or in the MDP toolbox's forms."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fastq.arrays import Array
from fastq.worlds.names import Label, as_label, in_order, positions
from fastq.worlds.transitions import Columns, Transitions, as_column, check_size

DIMS = ("state", "action", "next_state")
# What the axes of an array with no names are, by their number.
AXES = {0: (), 1: ("next_state",), 2: ("state", "action"), 3: DIMS}
TOOLBOX_AXES = AXES | {1: ("state",), 3: ("action", "state", "next_state")}
TOOLBOX_HINT = "for probability[action, state, next_state] or sparse matrices, use World.from_mdptoolbox"


def read_arrays(
    probability: Any,
    others: Mapping[str, Any],
    axes: Mapping[int, tuple[str, ...]],
    *,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    **fields: Any,
) -> dict[str, Any]:
    """`others` has the reward and the flags."""
    chances = _Indexed("probability", probability, axes)
    sizes = chances.sizes
    if len(sizes) != 3 or sizes["state"] != sizes["next_state"]:
        hint = f"; {TOOLBOX_HINT}" if axes is AXES and len(sizes) == 3 else ""
        expected = ", ".join(f"{dim.removeprefix('next_')}s" for dim in axes[3])
        raise ValueError(f"probability must have the shape ({expected}), not {tuple(sizes.values())}{hint}")
    labels = {"state": chances.names("state", states), "action": chances.names("action", actions)}
    labels["next_state"] = labels["state"]

    places = chances.possible(labels)
    columns = {"probability": chances.at(places, labels)}
    columns |= {name: _Indexed(name, given, axes).at(places, labels) for name, given in others.items()}
    transitions = Transitions(labels["state"], labels["action"], Columns(**places, **columns))

    start: Any = fields.get("start")
    is_name = isinstance(start, tuple) and as_label(start) in labels["state"]
    if not is_name and not isinstance(start, Mapping) and np.ndim(start) == 1:
        by_state = _Indexed("start", start, {1: ("state",)})
        chosen = by_state.at({"state": np.arange(sizes["state"])}, labels)
        fields["start"] = dict(zip(labels["state"], chosen.tolist(), strict=True))
    return {"transitions": transitions, "states": labels["state"], "actions": labels["action"], **fields}


class _Indexed:
    """An array, or a sparse matrix for each action, whose axes are among `DIMS`."""

    def __init__(self, name: str, given: Any, axes: Mapping[int, tuple[str, ...]]) -> None:
        self.name, self.sparse = name, _sparse_matrices(given)
        self.labels: dict[str, list[Label]] = {}
        if self.sparse:
            if axes is not TOOLBOX_AXES:
                raise ValueError(f"{name}: {TOOLBOX_HINT}")
            if len(shapes := {matrix.shape for matrix in self.sparse}) > 1:
                raise ValueError(f"{name}: its matrices differ in shape: {sorted(shapes)}")
            self.sizes = dict(zip(axes[3], (len(self.sparse), *self.sparse[0].shape), strict=True))
            return
        self.values = _numbers(name, given)
        dims = axes.get(self.values.ndim)
        if isinstance(given, xr.DataArray | pd.Series | pd.DataFrame):
            dims = self._read_labels(given, dims or ())
        if dims is None:
            raise ValueError(f"{name} has the shape {self.values.shape}, which has too many axes")
        self.sizes = dict(zip(dims, self.values.shape, strict=True))

    def _read_labels(self, given: Any, usual: tuple[str, ...]) -> tuple[str, ...]:
        array = xr.DataArray(given)
        dims = tuple(
            usual[axis] if dim == f"dim_{axis}" and usual else str(dim) for axis, dim in enumerate(array.dims)
        )
        if not set(dims) <= set(DIMS) or len(set(dims)) < len(dims):
            raise ValueError(f"{self.name} has the dimensions {array.dims}; name them from {DIMS}")
        for dim, own in zip(dims, array.dims, strict=True):
            if own in array.indexes:
                self.labels[dim] = list(map(as_label, array[own].values))
        return dims

    def names(self, dim: str, given: Iterable[Any] | None) -> tuple[Label, ...]:
        own = self.labels.get(dim) or (self.labels.get("next_state") if dim == "state" else None)
        names = (own or list(range(self.sizes[dim]))) if given is None else list(map(as_label, given))
        if len(names) != self.sizes[dim]:
            raise ValueError(f"{len(names)} {dim}s do not fit the shape {tuple(self.sizes.values())}")
        return in_order(f"{dim}s", names, ())

    def _order(self, dim: str, labels: Mapping[str, Sequence[Label]]) -> Array | None:
        """Where along `dim` each of the world's names is, unless that is its own position."""
        own, wanted = self.labels.get(dim), labels[dim]
        if self.sizes[dim] != len(wanted):
            raise ValueError(
                f"{self.name} has the shape {tuple(self.sizes.values())}, which does not fit "
                f"{len(labels['state'])} states and {len(labels['action'])} actions"
            )
        if own is None or (own == list(range(len(own))) and set(own) != set(wanted)):
            return None
        try:
            return positions(dim, own, wanted)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None

    def _aligned(self, labels: Mapping[str, Sequence[Label]]) -> Array:
        values = self.values
        for axis, dim in enumerate(self.sizes):
            if (order := self._order(dim, labels)) is not None and (np.diff(order) != 1).any():
                values = values.take(order, axis)
        return values

    def possible(self, labels: Mapping[str, Sequence[Label]]) -> dict[str, Array]:
        """The positions of what is not 0. An empty row gets one too, so that it is reported as such."""
        states, actions = len(labels["state"]), len(labels["action"])
        if self.sparse:
            check_size(states, actions, sum(matrix.count_nonzero() for matrix in self.sparse) or 1)
            found = [
                (state.astype(int) * actions + action) * states + after
                for action, (state, after) in enumerate(matrix.nonzero() for matrix in self.sparse)
            ]
            flat = np.sort(np.concatenate(found))
        else:
            mask = self._aligned(labels).transpose([list(self.sizes).index(dim) for dim in DIMS]) != 0
            check_size(states, actions, int(np.count_nonzero(mask)) or 1)
            flat = np.flatnonzero(mask)
        empty = np.flatnonzero(np.bincount(flat // states, minlength=states * actions) == 0)
        if len(empty):
            flat = np.sort(np.append(flat, empty * states))
        pair, after = (flat // states).astype(np.int32), (flat % states).astype(np.int32)
        return dict(zip(DIMS, (*np.divmod(pair, actions), after), strict=True))

    def at(self, places: Mapping[str, Array], labels: Mapping[str, Sequence[Label]]) -> Array:
        if self.sparse:
            for dim in self.sizes:
                self._order(dim, labels)
            values = np.empty(len(places["state"]))
            for action, matrix in enumerate(self.sparse):
                own = places["action"] == action
                values[own] = np.asarray(matrix[places["state"][own], places["next_state"][own]]).ravel()
        elif self.sizes:
            values = self._aligned(labels)[tuple(places[dim] for dim in self.sizes)]
        else:
            values = np.full(len(places["state"]), self.values)
        return values if self.name == "start" else as_column(self.name, values)


def _sparse_matrices(given: Any) -> list[Any]:
    """The matrices in a list or an array of objects, if they are sparse."""
    is_list = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.dtype == object)
    if not (is_list and np.iterable(given) and any(hasattr(each, "tocsr") for each in given)):
        return []
    from scipy.sparse import csr_array  # loaded already, by the caller

    matrices = [csr_array(each, copy=True) for each in given]
    for matrix in matrices:
        matrix.sum_duplicates()
    return matrices


def _numbers(name: str, given: Any) -> Array:
    try:
        values = given.toarray() if hasattr(given, "toarray") else np.asarray(given)
        if values.dtype == object:  # exact fractions, or a matrix for each action
            values = np.array(values.tolist(), float)
        if values.dtype.kind in "biuf":
            return values
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be an array of real numbers, with rows of one length")
