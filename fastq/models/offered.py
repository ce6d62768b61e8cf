"""`Offered`: an array over actions, some of which are unavailable. Maxima, sums and the like leave those out.

Its values may be stand-ins or real numbers. A model meets one only in a world with unavailable actions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from fastq.compiler.errors import ModelError
from fastq.compiler.functions import COMPOSED
from fastq.compiler.standins import (
    LOSES_THE_MASK,
    METHODS,
    StandIn,
    Wrapper,
    call,
    check_plain_call,
    forbid,
    node_of,
    unsupported,
)

__tracebackhide__ = True
# How an unavailable entry is filled, so that it changes nothing.
NEUTRAL: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("max", "amax", "argmax"), partial(call, "or_lowest")),
    **dict.fromkeys(("min", "amin", "argmin"), partial(call, "or_highest")),
    **dict.fromkeys(
        ("sum", "mean", "any", "matmul", "dot", "outer"), lambda mask, x: np.where(mask, x, False)
    ),
    "all": lambda mask, x: np.where(mask, x, True),
}
ENTRY_BY_ENTRY = {"where", "clip", "copy", "astype", "zeros_like", "ones_like", "full_like"}


class Offered(Wrapper):
    def __init__(self, values: Any, mask: Any, trusted: tuple[Any, ...] = ()) -> None:
        """`trusted` has the actions that were taken, which need no check."""
        self.values, self.trusted = values, trusted
        self.mask = mask if mask.shape == values.shape else mask | np.zeros_like(values, bool)

    def _around(self, values: Any, mask: Any) -> Any:
        return Offered(values, mask, self.trusted) if np.ndim(values) else values

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **others: Any
    ) -> Any:
        check_plain_call(ufunc, method, others)
        result = self._apply(ufunc, args, {})
        if out is None:
            return result
        out[0][...] = plain(result)
        return out[0] if isinstance(out[0], Offered) else self._around(out[0], result.mask)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function.__name__ in ("shape", "ndim", "size"):
            return function(self.values)
        if function.__name__ == "transpose":
            return self.T
        if function.__name__ in COMPOSED:
            return COMPOSED[function.__name__](*args, **keywords)
        if function.__name__ not in (*NEUTRAL, *ENTRY_BY_ENTRY):
            unsupported(f"np.{function.__name__}")
        return self._apply(function, args, keywords)

    def _apply(self, function: Callable[..., Any], args: Any, keywords: Any) -> Any:
        if (name := function.__name__) not in NEUTRAL:
            masks = [each.mask for each in args if isinstance(each, Offered)]
            if name == "where" and not isinstance(args[2], Offered) and _is_same(args[0], masks[0]):
                return function(*map(plain, args))  # the others have been given a value
            for mask in masks[1:]:
                masks[0] = masks[0] & mask
            return self._around(function(*map(plain, args), **keywords), masks[0])
        filled = [
            NEUTRAL[name](each.mask, each.values) if isinstance(each, Offered) else each for each in args
        ]
        if name in ("matmul", "dot", "outer"):
            return function(*filled)
        # Along another axis, an unavailable action keeps a finite value, and stays unavailable.
        left = np.any(self.mask, *args[1:], **keywords)
        if name == "mean":
            return self._around(
                np.sum(*filled, **keywords) / np.maximum(np.sum(self.mask, *args[1:], **keywords), 1), left
            )
        result = function(*filled, **keywords)
        return self._around(np.where(left, result, False), left) if np.ndim(result) else result

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype", "fill"):
            return getattr(self.values, name)
        if name == "T":
            return self._around(self.values.T, self.mask.T)
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in METHODS:
            unsupported(f".{name}")
        return lambda *args, **keywords: getattr(np, name)(self, *args, **keywords)

    def __getitem__(self, key: Any) -> Any:
        values, keys = self.values[key], key if isinstance(key, tuple) else (key,)
        if not np.ndim(values) and not any(each is action for each in keys for action in self.trusted):
            forbid(
                np.logical_not(self.mask[key]),
                "this reads the entry of an unavailable action; work on the whole row, or first ask "
                "`if self.available[state, action]`",
            )
        return self._around(values, self.mask[key]) if np.ndim(values) else values

    def __setitem__(self, key: Any, value: Any) -> None:
        self.values[key] = plain(value)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> NoReturn:
        raise ModelError(
            "some actions are unavailable, so this cannot be looped over; use .max(), .sum() and the like"
        )

    def __array__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise ModelError(LOSES_THE_MASK)

    def __bool__(self) -> bool:
        return bool(self.values)

    def __repr__(self) -> str:
        return repr(
            self.values if isinstance(self.values, StandIn) else np.ma.array(self.values, mask=~self.mask)
        )


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Offered):
        return False
    return node_of(a) is node_of(b) if isinstance(b, StandIn) else np.array_equal(a, b)


def plain(value: Any) -> Any:
    return value.values if isinstance(value, Offered) else value


def offer(values: Any, dims: tuple[str, ...], available: Any, trusted: tuple[Any, ...]) -> Any:
    """A memory, as a model meets it."""
    if not {"state", "action"} <= {*dims}:
        return values
    mask = available if dims.index("state") < dims.index("action") else available.T
    return Offered(values, mask[tuple(None if dim == "next_state" else slice(None) for dim in dims)], trusted)
