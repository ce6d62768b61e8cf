"""A world's transitions as they were given: a sequence to its user, and columns inside."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self, overload

import numpy as np
import pandas as pd
from pydantic import PlainSerializer, TypeAdapter, WrapValidator, model_validator
from pydantic_core import core_schema

from fastq.arrays import Array
from fastq.checks import Checked
from fastq.worlds.formulas import tidied
from fastq.worlds.names import Label, as_label, place
from fastq.worlds.packing import pack, unpack

MAX_STATES, MAX_ACTIONS, MAX_TRANSITIONS = 100_000, 64, 2_000_000
MAX_FORMULAS = 10_000
MOST_LISTED = 10_000  # more are saved as packed columns
ROUNDING = 1e-6  # of a probability that was worked out in float32, or as 1 less the others


def _as_amount(given: Any, as_number: Callable[[Any], float]) -> float | str:
    return tidied(given) if isinstance(given, str) else as_number(given)


if TYPE_CHECKING:
    Amount = float | str
else:
    Amount = Annotated[float, WrapValidator(_as_amount), PlainSerializer(lambda amount: amount)]


class Transition(Checked):
    """One outcome of taking `action` in `state`. A terminal one needs no `next_state`.

    The probability and the reward may be formulas of the world's parameters, such as "1 - p". The
    probability "rest" is what the action's other outcomes leave.
    """

    state: Label
    action: Label
    next_state: Label | None = None
    probability: Amount = 1.0
    reward: Amount = 0.0
    drug: bool = False
    natural: bool = False
    terminal: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        probability, reward = (
            0.0 if isinstance(each, str) else each for each in (self.probability, self.reward)
        )
        for fault, message in _faults(probability, reward, self.terminal, self.next_state is None):
            if fault:
                raise ValueError(f"{place(self.state, self.action)}: {message.format_map(vars(self))}")
        return self


def _faults(probability: Any, reward: Any, terminal: Any, leads_nowhere: Any) -> list[tuple[Any, str]]:
    """The rules for one transition, or for columns of them."""
    infinite = (probability - probability != 0, reward - reward != 0)
    return [
        (leads_nowhere > terminal, "give next_state, or terminal = true"),
        (infinite[0], "probability must be finite, not {probability}"),
        (infinite[1] & (probability > 0), "reward must be finite, not {reward}"),
        (probability < -ROUNDING, "probability {probability} is negative"),
    ]


class Columns(NamedTuple):
    """`Transition`'s fields. States and actions are positions among names, and no next state is -1.

    A formula is a position in the list of them, or 0 for none. Its number is then 0.
    """

    state: Array
    action: Array
    next_state: Array
    probability: Array
    reward: Array
    drug: Array
    natural: Array
    terminal: Array
    probability_formula: Any = 0
    reward_formula: Any = 0


DTYPES = dict(zip(Columns._fields, ("i4", "i1", "i4", "f8", "f8", "?", "?", "?", "i2", "i2"), strict=True))
FIELDS = tuple(Transition.model_fields)
AMOUNTS, FLAGS = ("probability", "reward"), ("drug", "natural", "terminal")
DEFAULTS = {name: field.default for name, field in Transition.model_fields.items() if not field.is_required()}
_ONE_BY_ONE = TypeAdapter(dict[int, Transition], config={"defer_build": True})


class Transitions(Sequence[Transition]):
    """Acts as a tuple of `Transition`, with no Python object for each."""

    def __init__(
        self,
        states: Sequence[Label],
        actions: Sequence[Label],
        columns: Columns,
        formulas: Sequence[str] = ("",),
    ) -> None:
        """The names are in the order of their first use, as a state and then as a next state.

        The columns become this object's own.
        """
        check_size(len(states), len(actions), len(columns.state))
        self.states, self.actions, self.formulas = tuple(states), tuple(actions), tuple(formulas)
        whole = (each if np.ndim(each) else np.zeros(len(columns.state), np.int16) for each in columns)
        self.columns = columns = Columns(*map(np.ascontiguousarray, whole, DTYPES.values()))
        with np.errstate(invalid="ignore"):
            faults = _faults(columns.probability, columns.reward, columns.terminal, columns.next_state < 0)
        for fault, _ in faults:
            if fault.any():
                Transition(**vars(self[int(fault.argmax())]))  # says what is wrong
        columns.reward[~np.isfinite(columns.reward)] = 0  # what cannot happen often has no reward worked out
        columns.reward[:] += 0.0  # -0.0 would be saved as 0.0, and so make another world

    @classmethod
    def of(cls, given: Any) -> Self:
        """From dicts or `Transition`s, or from what `to_plain` makes."""
        if isinstance(given, cls):
            return given
        if isinstance(given, Mapping) and "columns" in given:
            return cls._unpack(given)
        if isinstance(given, str | Mapping | Transition) or not isinstance(given, Iterable):
            raise ValueError(f"must be a list of dicts, not {type(given).__name__}")
        rows = [vars(row) if isinstance(row, Transition) else row for row in given]
        check_size(0, 0, len(rows))
        try:
            return cls._read(rows)
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        # Pydantic is far slower, but converts whatever can be, and finds the first fault.
        return cls._read([vars(_ONE_BY_ONE.validate_python({i: row})[i]) for i, row in enumerate(rows)])

    @classmethod
    def _read(cls, rows: Sequence[Any]) -> Self:
        """Raises at anything but dicts of names, plain numbers and formulas."""
        if set(map(type, rows)) != {dict} or not (fields := set().union(*rows)) <= {*FIELDS}:
            raise TypeError
        states: dict[Label, int] = {}
        actions: dict[Label, int] = {}
        columns = {
            "state": _numbered([row["state"] for row in rows], states),
            "action": _numbered([row["action"] for row in rows], actions),
            "next_state": _numbered([row.get("next_state") for row in rows], states, {None: -1}),
        }
        values = {
            field: [row.get(field, DEFAULTS[field]) for row in rows] if field in fields else [DEFAULTS[field]]
            for field in (*AMOUNTS, *FLAGS)
        }
        kinds = {field: set(map(type, each)) for field, each in values.items()}
        formulas = [""]
        if written := {field: values[field] for field in AMOUNTS if str in kinds[field]}:
            formulas, codes = _take_formulas(written)
            columns |= {f"{field}_formula": np.array(each) for field, each in codes.items()}
            kinds |= {field: kinds[field] - {str} for field in written}
        for field, each in values.items():
            if not all(issubclass(kind, Real | np.bool) for kind in kinds[field]):
                raise TypeError
            columns[field] = np.full(len(rows), as_column(field, np.array(each, float)))
        return cls(list(states), list(actions), Columns(**columns), formulas)

    @classmethod
    def _unpack(cls, packed: Mapping[str, Any]) -> Self:
        try:
            states, actions = (list(map(as_label, packed[names])) for names in ("states", "actions"))
            check_size(len(states), len(actions), count := packed["count"])
            columns = Columns(**{name: unpack(column, count) for name, column in packed["columns"].items()})
            formulas = ["", *(str(tidied(text)) for text in packed.get("formulas", ()))]
            ranges = (0, len(states)), (0, len(actions)), (-1, len(states)), *[(0, len(formulas))] * 2
            for column, (low, high) in zip((*columns[:3], *columns[-2:]), ranges, strict=True):
                if not low <= np.min(column) <= np.max(column) < high:
                    raise ValueError("a name is missing")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the packed columns are damaged: {error}") from None
        return cls(states, actions, columns, formulas)

    def to_plain(self, info: core_schema.SerializationInfo) -> Any:
        if info.mode == "json" and len(self) > MOST_LISTED:
            columns = {name: pack(column) for name, column in self.columns._asdict().items()}
            names = {"states": self.states, "actions": self.actions, "formulas": self.formulas[1:]}
            return {"count": len(self), **names, "columns": columns}
        omitted = DEFAULTS if info.exclude_defaults else {"next_state": None} if info.exclude_none else {}
        listed, key = self._listed if len(self) <= MOST_LISTED else {}, tuple(omitted)
        if key not in listed:
            listed[key] = [
                {name: value for name, value in row.items() if name not in omitted or value != omitted[name]}
                for row in self.rows()
            ]
        return listed[key]

    @cached_property
    def _listed(self) -> dict[tuple[str, ...], list[dict[str, Any]]]:
        """Each result describes its world, and listing one anew can take as long as a short run."""
        return {}

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        plain = core_schema.plain_serializer_function_ser_schema(cls.to_plain, info_arg=True)
        return core_schema.no_info_plain_validator_function(cls.of, serialization=plain)

    def rows(self, part: slice = slice(None)) -> Iterator[dict[str, Any]]:
        for state, action, after, probability, reward, *flags, likely, pays in zip(
            *(column[part].tolist() for column in self.columns), strict=True
        ):
            names = self.states[state], self.actions[action], self.states[after] if after >= 0 else None
            amounts = self.formulas[likely] or probability, self.formulas[pays] or reward
            yield dict(zip(FIELDS, (*names, *amounts, *flags), strict=True))

    @property
    def acting_states(self) -> tuple[Label, ...]:
        return self.states[: self.columns.state.max() + 1]

    def __len__(self) -> int:
        return len(self.columns.state)

    @overload
    def __getitem__(self, index: int) -> Transition: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Transition, ...]: ...
    def __getitem__(self, index: int | slice) -> Transition | tuple[Transition, ...]:
        if isinstance(index, slice):
            return tuple(Transition.model_construct(**row) for row in self.rows(index))
        number = range(len(self))[index]
        return self[number : number + 1][0]

    def __iter__(self) -> Iterator[Transition]:
        for first in range(0, len(self), MOST_LISTED):
            yield from self[first : first + MOST_LISTED]

    def __add__(self, other: Iterable[Any]) -> tuple[Any, ...]:
        return (*self, *other)

    def __radd__(self, other: Iterable[Any]) -> tuple[Any, ...]:
        return (*other, *self)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.states, self.actions, self.formulas)).encode())
        for column in self.columns:
            digest.update(column.data)
        return digest.hexdigest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Transitions):
            return self.digest == other.digest
        return isinstance(other, tuple) and len(other) == len(self) and self[:] == other

    def __repr__(self) -> str:
        return repr(self[:]) if len(self) <= 100 else f"({self[0]!r}, and {len(self) - 1:,} more)"


def check_size(states: int, actions: int, transitions: int) -> None:
    sizes = {"states": (states, MAX_STATES), "actions": (actions, MAX_ACTIONS)}
    for kind, (count, limit) in (sizes | {"transitions": (transitions, MAX_TRANSITIONS)}).items():
        if count > limit:
            raise ValueError(f"a world has at most {limit:,} {kind}, not {count:,}")
    if transitions < 1:
        raise ValueError("a world has at least 1 transition")


def as_column(field: str, values: Array) -> Array:
    """Numbers as a probability, a reward or a flag."""
    column = values.astype(DTYPES[field], copy=False)
    if column.dtype == bool and (wrong := values[column != values]).size:
        raise ValueError(f"{field} must be true or false, not {wrong[0]}")
    return column


def _take_formulas(amounts: Mapping[str, list[Any]]) -> tuple[list[str], dict[str, list[int]]]:
    """The formulas in order of first use, and each amount's position among them. Its text becomes 0."""
    formulas, codes = {"": 0}, {field: [0] * len(column) for field, column in amounts.items()}
    for number, row in enumerate(zip(*amounts.values(), strict=True)):
        for field, given in zip(amounts, row, strict=True):
            amount = tidied(given) if isinstance(given, str) else given
            if isinstance(amount, str):
                codes[field][number], amount = formulas.setdefault(amount, len(formulas)), 0.0
            amounts[field][number] = amount
        if len(formulas) > MAX_FORMULAS + 1:
            raise ValueError(f"a world has at most {MAX_FORMULAS:,} different formulas")
    return list(formulas), codes


def _numbered(names: list[Any], known: dict[Label, int], special: Mapping[Any, int] = {}) -> Array:
    """Each name's position in `known`, to which new ones are added."""
    # Whole numbers are several times faster as an array.
    if set(map(type, names)) == {int} and (array := np.array(names)).dtype.kind == "i":
        codes, distinct = pd.factorize(array)
        numbers = [known.setdefault(as_label(name), len(known)) for name in distinct.tolist()]
        return np.array(numbers, np.int32)[codes]
    by_name = {
        name: special[name] if name in special else known.setdefault(as_label(name), len(known))
        for name in dict.fromkeys(names)
    }
    return np.fromiter(map(by_name.__getitem__, names), np.int32, len(names))
