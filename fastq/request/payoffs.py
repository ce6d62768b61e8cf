"""The numbers of a config's worlds, gathered so that each distinct one is worked out once."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array, distinct_columns
from fastq.worlds.world import World

MAX_PADDED_EDGES = 2**26
FEW_EDGES = 16  # with no more, each pays by itself, so no change in a reward needs another kernel
FEW_PADDED_EDGES = 64  # with no more, each action has probabilities of its own


class Payoffs:
    """Worlds that differ only in rewards are one layer. Otherwise each is a layer, padded like the rest."""

    def __init__(self, worlds: tuple[World, ...]) -> None:
        self.worlds, self.shape = worlds, worlds[0].shape
        self.is_layered = not all(map(worlds[0].differs_only_in_rewards, worlds))
        groups = [(world,) for world in worlds] if self.is_layered else [worlds]
        self.outcomes = power_of_two(max(np.bincount(group[0].edges.pair).max() for group in groups))
        self.pairs = self.shape[0] * self.shape[1]
        if self.pairs * self.outcomes * len(groups) > MAX_PADDED_EDGES:
            raise ValueError(
                f"world: states × actions × the most outcomes is over the limit of {MAX_PADDED_EDGES:,}"
            )
        self.layers = [Layer(group, self.outcomes) for group in groups]
        self.kinds = max(len(layer.examples) for layer in self.layers)
        self.of_rewards, self.of_chances = (
            set().union(*(world.parameters_of(field) for world in worlds))
            for field in ("reward", "probability")
        )

    def layer_of(self, world: int) -> "Layer":
        return self.layers[world if self.is_layered else 0]


class Distributions(NamedTuple):
    """The distinct ways in which actions share their probability among outcomes."""

    of_pair: Array
    pairs: Array  # one of each


class Layer:
    """Worlds that differ only in rewards, with every action padded to the same number of `outcomes`."""

    def __init__(self, worlds: tuple[World, ...], outcomes: int) -> None:
        self.world, self.outcomes, edges = worlds[0], outcomes, worlds[0].edges
        self.counts = np.bincount(edges.pair)
        # Transitions of one kind always pay alike.
        count = len(edges.pair)
        marks = [np.arange(count)] if count <= FEW_EDGES else [edges.drug, edges.natural]
        marks += [each for world in worlds for each in (world.edges.reward, world.edges.reward_formula)]
        self.examples, kind = distinct_columns(marks, count)
        self.kind = kind.astype(np.int32)

    def places(self, pairs: Any = slice(None)) -> tuple[Array, Array]:
        """[pair, outcome]: its edge, and whether it is real. Padding repeats an action's last outcome."""
        counts, outcomes = self.counts.astype(np.int32), np.arange(self.outcomes, dtype=np.int32)
        firsts, counts = (counts.cumsum(dtype=np.int32) - counts)[pairs, None], counts[pairs, None]
        return firsts + np.minimum(outcomes, counts - 1), outcomes < counts

    @cached_property
    def distributions(self) -> Distributions:
        edges, (places, real), pairs = self.world.edges, self.places(), np.arange(len(self.counts))
        if places.size <= FEW_PADDED_EDGES:
            return Distributions(pairs, pairs)
        codes = edges.probability_formula[places]
        rows = np.where(codes > 0, -codes, edges.probability[places]) * real
        firsts, of_pair = distinct_columns(rows.T, len(rows))
        return Distributions(of_pair, firsts)

    def chances(self, values: Mapping[str, Any]) -> Array:
        """[distribution, outcome, *the parameters' shape]"""
        places, real = self.places(self.distributions.pairs)
        order = np.argsort(places[real], kind="stable")  # edges must be sorted
        found = self.world.formulas.probabilities(self.world.edges.select(places[real][order]), values)
        if real.all() and (np.diff(order) == 1).all():
            return found.reshape(*real.shape, *found.shape[1:])
        padded = np.zeros((real.size, *found.shape[1:]))
        padded[np.flatnonzero(real)[order]] = found
        return padded.reshape(*real.shape, *found.shape[1:])

    def by_edge(self, chances: Array, which: Any = slice(None)) -> Array:
        """From [distribution, outcome, ...] to [edge, ...]."""
        pair = self.world.edges.pair
        outcome = np.arange(len(pair)) - np.searchsorted(pair, pair)
        return chances[self.distributions.of_pair[pair[which]], outcome[which]]


payoffs_of = lru_cache(maxsize=64)(Payoffs)


def power_of_two(count: int) -> int:
    return 1 << int(count - 1).bit_length()
