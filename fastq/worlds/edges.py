"""A world's transitions as the engine reads them: numbered, complete, sorted and summing to 1."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.worlds.formulas import REST, evaluate, setting
from fastq.worlds.names import Label, place, positions
from fastq.worlds.transitions import ROUNDING, Transitions, check_size

FIVE_DECIMALS, MOST_SLACK = 5e-6, 1e-3


class Edges(NamedTuple):
    """The transitions that can happen as arrays, sorted by `pair`, which is state * actions + action.

    The numbers are those at the parameters' own values. A formula is a position in the world's list of
    them, or 0 for none.
    """

    pair: Array
    next_state: Array
    probability: Array
    reward: Array
    drug: Array
    natural: Array
    terminal: Array
    probability_formula: Array
    reward_formula: Array

    def select(self, which: Array) -> "Edges":
        return Edges(*(column[which] for column in self))


class Formulas(NamedTuple):
    """Works out edges' numbers, for parameters that are numbers or arrays."""

    texts: Sequence[str]
    place_of: Callable[[int], str]  # names a pair

    @np.errstate(invalid="ignore")
    def probabilities(self, edges: Edges, values: Mapping[str, Any]) -> Array:
        """[edge, *the parameters' shape], for all the edges of some pairs."""
        found = self._fill(edges.probability, edges.probability_formula, values)
        _, firsts, group, terms = np.unique(
            edges.pair, return_index=True, return_inverse=True, return_counts=True
        )
        sums = found[firsts]
        for outcome in range(1, terms.max()):  # many times faster than `reduceat` along the first axis
            some = slice(None) if terms.min() > outcome else terms > outcome
            sums[some] += found[firsts[some] + outcome]
        rest = self.texts.index(REST) if REST in self.texts else -1
        rests = np.flatnonzero(edges.probability_formula == rest)
        found[rests] = 1 - sums[group[rests]]

        def refusal(edge: int, where: list[int], fault: str) -> ValueError:
            texts = [self.texts[code] for code in edges.probability_formula[group == group[edge]] if code]
            return ValueError(
                f"{self.place_of(edges.pair[edge])}: {fault}{setting(texts, values, tuple(where))}"
            )

        if not (least := found.min()) >= -ROUNDING:
            edge, *where = np.argwhere(~(found >= -ROUNDING))[0]
            text, value = self.texts[edges.probability_formula[edge]], found[edge, *where]
            if text == REST:
                raise refusal(edge, where, f"probabilities sum to {1 - value:g} without the rest,")
            raise refusal(edge, where, f"probability {text!r} must be from 0 to 1, and is {value:g}")
        if least < 0:
            found.clip(0, out=found)
        if len(rests) == len(firsts):
            return found
        sums[group[rests]] = 1
        if (sums == 1).all():
            return found
        if (wrong := is_not_1(sums.T, terms).T).any():
            number, *where = np.argwhere(wrong)[0]
            raise refusal(firsts[number], where, f"probabilities sum to {sums[number, *where]:.8g}, not 1,")
        return found / sums[group]

    def rewards(self, edges: Edges, values: Mapping[str, Any]) -> Array:
        found = self._fill(edges.reward, edges.reward_formula, values)
        if not np.isfinite(found).all():
            edge, *where = np.argwhere(~np.isfinite(found))[0]
            text = self.texts[edges.reward_formula[edge]]
            fault = f"reward {text!r} is {found[edge, *where]}{setting([text], values, tuple(where))}"
            raise ValueError(f"{self.place_of(edges.pair[edge])}: {fault}")
        return found

    def _fill(self, numbers: Array, codes: Array, values: Mapping[str, Any]) -> Array:
        found = np.empty((len(numbers), *np.broadcast_shapes(*map(np.shape, values.values()))))
        found[codes == 0] = numbers[codes == 0].reshape(-1, *[1] * (found.ndim - 1))
        for code in np.unique(codes[codes > 0]):
            found[codes == code] = 0 if self.texts[code] == REST else evaluate(self.texts[code], values)
        return found


def is_not_1(sums: Array, terms: Array | int) -> Array:
    """Allowing for probabilities that were each rounded to five decimals."""
    return ~(abs(sums - 1) <= np.minimum(ROUNDING + FIVE_DECIMALS * (terms - 1), MOST_SLACK))


def formulas_of(transitions: Transitions, states: Sequence[Label], actions: Sequence[Label]) -> Formulas:
    def place_of(pair: int) -> str:
        return place(states[pair // len(actions)], actions[pair % len(actions)])

    return Formulas(transitions.formulas, place_of)


def edges_of(
    transitions: Transitions,
    states: Sequence[Label],
    actions: Sequence[Label],
    available: Array,
    parameters: Mapping[str, float],
) -> Edges:
    check_size(len(states), len(actions), len(transitions))
    formulas = formulas_of(transitions, states, actions)
    edges = _listed(transitions, states, actions)
    _check_complete(edges, available, formulas)
    edges = _in_order(edges, available.size, formulas)
    if transitions.formulas[1:]:
        edges = edges._replace(
            probability=formulas.probabilities(edges, parameters), reward=formulas.rewards(edges, parameters)
        )
    return edges if available.all() else _with_stand_ins(edges, available)


def _listed(transitions: Transitions, states: Sequence[Label], actions: Sequence[Label]) -> Edges:
    listed, numbers = transitions.columns, positions("state", states, transitions.states)
    pair = (numbers * len(actions)).astype(np.int32)[listed.state]
    pair += positions("action", actions, transitions.actions).astype(np.int32)[listed.action]
    after = numbers.astype(np.int32)[np.where(listed.next_state < 0, listed.state, listed.next_state)]
    edges = Edges(pair, after, listed.probability.clip(0), *listed[4:])

    # A state that is never acted in gets actions that end the trial and pay nothing.
    final = np.zeros(len(states), bool)
    final[after[edges.terminal]] = True
    final[after[~edges.terminal]] = False
    final[numbers[: len(transitions.acting_states)]] = False
    if not final.any():
        return edges
    pairs = np.flatnonzero(final.repeat(len(actions)))
    filler = np.broadcast_arrays(pairs, pairs // len(actions), 1.0, 0.0, False, False, True, 0, 0)
    return Edges(*(np.append(own, more.astype(own.dtype)) for own, more in zip(edges, filler, strict=True)))


def _check_complete(edges: Edges, available: Array, formulas: Formulas) -> None:
    listed = np.bincount(edges.pair, minlength=available.size) > 0
    if (wrong := listed != available.ravel()).any():
        pair = int(wrong.argmax())
        fault = (
            "is said to be unavailable, but has a transition"
            if listed[pair]
            else "has no transition; add one, or name the action under unavailable={state: [action]}"
        )
        raise ValueError(f"{formulas.place_of(pair)}: {fault}")
    if REST in formulas.texts:
        rests = np.bincount(edges.pair[edges.probability_formula == formulas.texts.index(REST)])
        if (rests > 1).any():
            where = formulas.place_of(int((rests > 1).argmax()))
            raise ValueError(f"{where}: only one outcome can have the probability {REST!r}")


def _in_order(edges: Edges, pairs: int, formulas: Formulas) -> Edges:
    """Sorted, and without what can never happen. Plain probabilities are checked, and scaled to sum to 1."""
    written = edges.probability_formula > 0
    possible = (edges.probability > 0) | written
    sums = np.bincount(edges.pair, edges.probability, pairs)
    terms = np.bincount(edges.pair if possible.all() else edges.pair[possible], minlength=pairs)
    sums[edges.pair[written]] = 1
    sums[np.bincount(edges.pair, minlength=pairs) == 0] = terms[terms == 0] = 1
    if (wrong := is_not_1(sums, terms)).any():
        pair = int(wrong.argmax())
        raise ValueError(f"{formulas.place_of(pair)}: probabilities sum to {sums[pair]:.8g}, not 1")
    np.divide(edges.probability, sums[edges.pair], out=edges.probability)
    if possible.all() and (edges.pair[:-1] <= edges.pair[1:]).all():
        return edges
    order = np.argsort(edges.pair, kind="stable")
    return edges.select(order[possible[order]])


def _with_stand_ins(edges: Edges, available: Array) -> Edges:
    """An unavailable action copies the state's first available one, which changes no optimum or path."""
    pairs = np.arange(available.size).reshape(available.shape)
    source = np.where(available, pairs, pairs[:, :1] + available.argmax(axis=1, keepdims=True)).ravel()
    firsts = np.searchsorted(edges.pair, source)
    counts = np.searchsorted(edges.pair, source, "right") - firsts
    copied = np.repeat(firsts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    return edges.select(copied)._replace(pair=np.repeat(pairs.ravel(), counts).astype(np.int32))
