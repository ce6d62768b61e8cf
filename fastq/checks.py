"""Validation that users' descriptions share, with errors that fit on one line."""

import difflib
import math
import re
import reprlib
from collections.abc import Iterable, Sequence, Sized
from functools import cache
from numbers import Real
from types import GenericAlias
from typing import Annotated, Any, TypeVar, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
)

WANTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
    "literal": "{expected}",
    **dict.fromkeys(("tuple", "list", "sequence", "iterable", "is"), "a list"),
    "dict": "a dict of names and values",
    "model_type": "a {class_name}, or a dict of its fields",
    "too_long": "a list of at most {max_length}",
    "too_short": "a list of at least {min_length}",
}


class ArgumentError(ValueError):
    """A mistake in one argument of `simulate`. An audit, whose arguments have other names, rewords it."""

    def __init__(self, argument: str, problem: object) -> None:
        self.argument, self.problem = argument, str(problem)
        super().__init__(self.argument, self.problem)

    def __str__(self) -> str:
        return f"{self.argument}: {self.problem}"


def unknown(kind: str, name: object, known: Iterable[str]) -> ValueError:
    options = list(known)
    close = difflib.get_close_matches(str(name).lower(), options, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(options[:40])}"
    return ValueError(f"unknown {kind} {name!r}; {hint}")


def plain(value: Any) -> Any:
    """NumPy's scalars and arrays as Python's."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def check_confidence(level: Any) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"confidence: must be between 0 and 1, such as 0.95, not {level!r}")


def in_bytes(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, 6)
    return f"{size / 1000**power:,.1f} {'kMGTPE'[power - 1]}B" if power else f"{size} bytes"


def spelling(text: Any) -> Any:
    """'Epsilon-Greedy' as 'epsilon_greedy'."""
    if not isinstance(text, str):
        return text
    return re.sub(r"[\s-]+", "_", text.strip().lower().replace("ε", "epsilon"))


def allowing(description: str, low: float, high: float) -> AfterValidator:
    def check(number: float) -> float:
        if not (low <= number <= high and abs(number) < math.inf):
            raise ValueError(f"must be {description}, not {number}")
        return number

    return AfterValidator(check)


def whole(low: int, high: int) -> AfterValidator:
    return allowing(f"a whole number from {low} to {high:,}", low, high)


Item = TypeVar("Item")
# Any collection is taken, and is kept as a tuple.
Many = Annotated[
    Sequence[Item],
    GetPydanticSchema(lambda many, schema: schema(GenericAlias(tuple, (*get_args(many), ...)))),
]
Spelled = BeforeValidator(spelling)
Finite = Annotated[float, allowing("a finite number", -math.inf, math.inf)]
NonNegative = Annotated[float, allowing("a finite number of 0 or more", 0, math.inf)]
Fraction = Annotated[float, allowing("a number from 0 to 1", 0, 1)]


class Checked(BaseModel):
    """An immutable description that is validated when it is made."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init__(self, /, **fields: Any) -> None:
        known = type(self).model_fields
        for name in fields:
            if name not in known and self.model_config["extra"] == "forbid":
                raise unknown(f"{type(self).__name__} field", name, known)
        try:
            super().__init__(**{name: plain(value) for name, value in fields.items()})
        except ValidationError as error:
            raise ValueError(_explain(error)) from None

    @classmethod
    def check_field(cls, name: str, value: Any) -> Any:
        """The value as the field would hold it, whatever the other fields are."""
        return checked(_adapter(cls, name), name, value)


def checked(adapter: TypeAdapter[Any], name: str, value: Any) -> Any:
    try:
        return adapter.validate_python(plain(value))
    except ValidationError as error:
        raise ValueError(_explain(error, name)) from None


@cache
def _adapter(model: type[Checked], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(model.model_fields[name].rebuild_annotation())


def _wanted(error: Any) -> str:
    """In a user's terms, from the first word of the type of pydantic's error."""
    words = WANTED.get(error["type"]) or WANTED.get(error["type"].partition("_")[0], "another kind of value")
    return words.format_map(error.get("ctx", {}))


def _explain(failure: ValidationError, *outer: str) -> str:
    error, *_ = errors = failure.errors()
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        problem = "is required"
    else:
        # A field that takes several kinds has an error for each.
        kinds = [
            each for each in errors if each["input"] is error["input"] and each["loc"][:1] == error["loc"][:1]
        ]
        wanted = " or ".join(dict.fromkeys(map(_wanted, kinds)))
        problem = f"must be {wanted}, not {reprlib.repr(error['input'])}"
        if error["type"] == "float_type" and isinstance(error["input"], Sized | BaseModel):
            problem += "; several values, a Draw, Blocks or a Drift go in the sweep"
    field, *inner = (*outer, *error["loc"]) or [""]
    keys = [each for each in inner if isinstance(each, int) or (field == "parameters" and each != "[key]")]
    place = str(field) + "".join(f"[{key!r}]" for key in keys)
    return f"{place}: {problem}" if place else problem
