"""A world's fields from a Gymnasium environment, or from one of the older Gym."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

# Their own classes whose `step` and `reset` leave an episode as it is, but for a time limit.
PASSIVE = {
    *("Wrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("Autoreset", "AutoResetWrapper", "RenderCollection", "RecordVideo", "HumanRendering"),
}
START_NAMES = ("initial_state_distrib", "isd")


def read_environment(env: Any, **fields: Any) -> dict[str, Any]:
    if isinstance(env, Mapping | Sequence) and not isinstance(env, str):
        return {"transitions": _transitions(env), **fields}
    layers = [env]
    while layers[-1] is not getattr(env, "unwrapped", layers[-1]) and hasattr(layers[-1], "env"):
        layers.append(layers[-1].env)
    table = _find(layers, ("P",), "step")
    if table is None:
        raise ValueError(f"{type(layers[-1]).__name__} has no transition table, P")
    if getattr(layers[-1], "fickle_passenger", False):
        raise ValueError(f"{layers[-1]}: a fickle passenger is not part of the transition table")
    transitions = _transitions(table)
    if "start" not in fields:
        fields["start"] = _start(_find(layers, START_NAMES, "reset"), [state for state, _ in _items(table)])
    name = getattr(getattr(layers[-1], "spec", None), "id", type(layers[-1]).__name__)
    return {"transitions": transitions, "name": name, **fields}


def _find(layers: Sequence[Any], names: Sequence[str], method: str) -> Any:
    """The outermost table by one of these names, unless some `method` departs from it."""
    # Looked up statically, as the older wrappers pass on what they lack.
    held = [
        (depth, getattr(layer, name))
        for depth, layer in enumerate(layers)
        for name in names
        if inspect.getattr_static(layer, name, None) is not None
    ]
    if not held:
        return None
    # A wrapper that only copies a table does not vouch for it.
    table = held[0][1]
    source = max(depth for depth, each in held if _same(each, table))
    for depth, layer in enumerate(layers[: source + 1]):
        first, *later = [
            each for each in (layer, *type(layer).__mro__) if method in getattr(each, "__dict__", ())
        ] or [None]
        if depth < source:
            departs = first is not None and not (_is_gyms(first) and first.__name__ in PASSIVE)
        else:  # a subclass of a ready-made environment
            departs = not _is_gyms(first) and any(
                ".envs." in each.__module__ for each in filter(_is_gyms, later)
            )
        if departs:
            remedy = (
                "give start="
                if method == "reset"
                else "pass env.unwrapped.P itself, changed to match, and start="
            )
            raise ValueError(
                f"{type(layer).__name__} changes {method}(), which {names[0]} does not show; {remedy}"
            )
    return table


def _is_gyms(owner: Any) -> bool:
    return isinstance(owner, type) and owner.__module__.partition(".")[0] in ("gymnasium", "gym")


def _same(one: Any, other: Any) -> bool:
    return one is other or np.array_equal(np.array(one, object), np.array(other, object))


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _transitions(table: Any) -> list[dict[str, Any]]:
    try:
        return [
            {
                "state": state,
                "action": action,
                "next_state": to,
                "probability": p,
                "reward": r,
                "terminal": ends,
            }
            for state, actions in _items(table)
            for action, outcomes in _items(actions)
            for p, to, r, ends in outcomes
        ]
    except (TypeError, ValueError):
        raise ValueError(
            "P[state][action] must list (probability, next_state, reward, terminated); "
            "for an array of probabilities, use World.from_arrays"
        ) from None


def _start(chances: Any, states: Sequence[Any]) -> dict[Any, Any]:
    if chances is None:
        raise ValueError(f"the environment has no {' or '.join(START_NAMES)}; give start=")
    if isinstance(chances, Mapping):
        return dict(chances)
    if np.ndim(chances) > 1:  # over a grid, whose states are tuples
        return {state: chance for state, chance in np.ndenumerate(chances) if chance}
    if len(chances) != len(states):
        raise ValueError(f"the environment starts among {len(chances)} states, but P has {len(states)}")
    in_order = sorted(states) if all(isinstance(state, int | np.integer) for state in states) else states
    return {state: chance for state, chance in zip(in_order, chances, strict=True) if chance}
