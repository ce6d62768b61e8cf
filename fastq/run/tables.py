"""A config's worlds as the tables that the training kernel reads."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.compiler.memory import PADDING
from fastq.config import Config
from fastq.engine import draws
from fastq.engine.finding import MISS, WAY_IN
from fastq.engine.tasks import FLAGS, Task, records_of
from fastq.request.payoffs import FEW_PADDED_EDGES, Layer, Payoffs, payoffs_of, power_of_two
from fastq.request.schedule import Schedule

TIE = 1e-9  # chances this close in proportion are equal


class Tables:
    def __init__(self, payoffs: Payoffs, dtype: str) -> None:
        self.payoffs, self.layers, self.dtype = payoffs, payoffs.layers, dtype
        self.edges = payoffs.pairs * payoffs.outcomes
        self.is_indirect = bool(payoffs.of_chances) and self.edges > FEW_PADDED_EDGES

    @cached_property
    def task(self) -> Task:
        """All that a kernel might be told of the world."""
        terminal = np.concatenate([layer.world.edges.terminal for layer in self.layers])
        is_small = self.edges <= FEW_PADDED_EDGES
        unrolls = is_small and self.payoffs.outcomes == 1 and len(self.layers) == 1
        return Task(
            *self.payoffs.shape,
            outcomes=self.payoffs.outcomes,
            kinds=power_of_two(self.payoffs.kinds),
            edges=power_of_two(self.edges) if is_small else None,
            starts=self._starts["start_states"].shape[1],
            ends="always" if terminal.all() else "sometimes" if terminal.any() else "never",
            starts_anywhere=all(world.start_probabilities.all() for world in self.payoffs.worlds),
            has_drug=any(layer.world.edges.drug.any() for layer in self.layers),
            is_indirect=self.is_indirect,
            records=tuple(self.training["records"][: self.edges].tolist()) if unrolls else None,
        )

    @cached_property
    def training(self) -> dict[str, Any]:
        def of_layers(table: Callable[[Layer], Array]) -> Array:
            return padded(*map(table, self.layers))

        job = {name: padded(each) for name, each in self._starts.items()} | {
            "states": self.payoffs.shape[0],
            "records": of_layers(_records),
            "available": of_layers(lambda layer: layer.world.available.astype(np.int32)),
        }
        if self.is_indirect:
            job["distributions"] = of_layers(lambda layer: layer.distributions.of_pair.astype(np.int32))
        return job

    @cached_property
    def fixed_thresholds(self) -> Array:
        """[layer, edge], if no probability has a parameter."""

        def of_layer(layer: Layer) -> Array:
            places, real = layer.places()
            return draws.thresholds(layer.world.edges.probability[places] * real, self.dtype).ravel()

        return np.array(list(map(of_layer, self.layers)))

    @cached_property
    def fixed_misses(self) -> Array:
        return np.array(
            [self.goals.misses(layer, layer.world.edges.probability.__getitem__) for layer in self.layers]
        )

    def chance_tables(self, schedule: Schedule, with_misses: bool) -> dict[str, Array]:
        """The thresholds, and the goals' misses, as [cell, stretch, entry]."""
        found: dict[str, Array] = {}
        most = max(len(layer.distributions.pairs) for layer in self.layers) * self.payoffs.outcomes
        for layer, there, chances in schedule.chances():
            thresholds = draws.thresholds(chances, self.dtype, axis=1)
            tables = {"thresholds": thresholds.reshape(-1, *thresholds.shape[2:])}
            if with_misses:
                tables["misses"] = self.goals.misses(layer, lambda ways: layer.by_edge(chances, ways))  # noqa: B023
            for name, table in tables.items():
                table = np.moveaxis(table, 0, -1)
                if len(self.payoffs.worlds) == 1:
                    found[name] = table
                    continue
                width = most if name == "thresholds" else table.shape[-1]
                whole = found.setdefault(name, np.zeros((*schedule.shape, width), np.int32))
                whole[*there, : table.shape[-1]] = table
        return found

    @cached_property
    def _starts(self) -> dict[str, Array]:
        """[world, place]: the states in which a trial can start."""
        chances = np.array([each.start_probabilities for each in self.payoffs.worlds])
        places = np.arange(power_of_two(np.count_nonzero(chances, axis=1).max()))
        possible = [np.flatnonzero(row) for row in chances]
        states = np.array([each[np.minimum(places, len(each) - 1)] for each in possible], np.int32)
        own = np.take_along_axis(chances, states, axis=1) * [places < len(each) for each in possible]
        return {"start_states": states, "start_thresholds": draws.thresholds(own, self.dtype)}

    @cached_property
    def goals(self) -> "Goals":
        return Goals(self.layers)


def _records(layer: Layer) -> Array:
    edges = layer.world.edges
    records = records_of(edges.next_state, layer.kind, **{flag: getattr(edges, flag) for flag in FLAGS})
    return records[layer.places()[0]]


class Goals:
    """For each natural state, the states that lead to it. The ways in are the likeliest actions."""

    def __init__(self, layers: list[Layer]) -> None:
        self.states, self.actions = layers[0].world.shape
        self.ways = {layer: self._ways(layer) for layer in layers}
        self.checks = np.unique(np.concatenate([checks for _, checks in self.ways.values()]))
        _, firsts = np.unique(self.checks // self.states, return_index=True)
        self.job = {
            "goal_bounds": padded(np.append(firsts, len(self.checks)).astype(np.int32)),
            "goal_states": padded((self.checks % self.states).astype(np.int32)),
            "goals": len(firsts),
        }

    def _ways(self, layer: Layer) -> tuple[Array, Array]:
        """The edges that enter a natural state, and each one's check: that state * states + its own."""
        world, edges = layer.world, layer.world.edges
        named = world.natural_states is not None
        ways = np.flatnonzero(world.marked_states("natural")[edges.next_state] if named else edges.natural)
        return ways, edges.next_state[ways].astype(int) * self.states + edges.pair[ways] // self.actions

    def misses(self, layer: Layer, probability_of: Callable[[Array], Array]) -> Array:
        """[check * actions + action, ...]: `WAY_IN`, `MISS`, or 0 where no action leads in."""
        ways, checks = self.ways[layer]
        probability = probability_of(ways)
        chances = np.zeros((len(self.checks), self.actions, *probability.shape[1:]))
        place = np.searchsorted(self.checks, checks), layer.world.edges.pair[ways] % self.actions
        np.add.at(chances, place, probability)
        best = chances.max(axis=1, keepdims=True)
        misses = np.where(chances < best * (1 - TIE), MISS, WAY_IN) * (best > 0)
        return misses.reshape(misses.shape[0] * self.actions, *misses.shape[2:]).astype(np.int32)


def tables_for(config: Config, dtype: str) -> Tables:
    return _tables(payoffs_of(config.worlds), dtype)


_tables = lru_cache(maxsize=64)(Tables)


def padded(*arrays: Array, by: int = PADDING) -> Array:
    """Flat, with the last entry repeated for the lanes that read past it."""
    last = arrays[-1]
    return np.concatenate([*arrays, np.full(by, last.flat[-1] if last.size else 0, last.dtype)], axis=None)
