"""What each field is for each cell, in each stretch of trials between two changes."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.config import REWARD_FIELDS, Config, Phase
from fastq.models.agent import leader_of
from fastq.models.declarations import Parameter
from fastq.models.model import declared
from fastq.request.payoffs import Layer, payoffs_of
from fastq.worlds.world import World

NEVER = 2**31 - 1
UNSET = np.nan  # a reward that is the world's own, or a parameter that follows another
REWARDS, CHANCES = "the rewards", "the chances"  # among the names of fields


class Schedule:
    """Each array is [cell, stretch], with length 1 along an axis where it does not change."""

    def __init__(self, config: Config, swept: Mapping[str, Array], starts: Array | None = None) -> None:
        """`swept` has fields as [cell, trial]. Stretches begin at `starts`, or else at each change."""
        self.config, self.swept, self.payoffs = config, swept, payoffs_of(config.worlds)
        self.cells = max(map(len, swept.values()), default=1)
        self.onset = self._given(config, "natural_onset") if config.if_natural else 0
        if starts is not None:
            self.swept = {
                name: each[:, starts] if each.shape[1] > 1 else each for name, each in swept.items()
            }
        elif any(each.shape[1] > 1 for each in swept.values()):
            starts = np.arange(config.num_trials)
        self.starts = self._changes() if starts is None else np.atleast_2d(starts)
        self.ends = np.hstack([self.starts[:, 1:], np.full((len(self.starts), 1), NEVER)]).astype(np.int32)
        self.shape = self.cells, self.starts.shape[1]

    def _changes(self) -> Array:
        config = self.config
        limits = [self._given(phase, field) for phase in config.phases for field in ("start", "end")]
        moments = [0, *(each for each in limits if each is not None)]
        if np.any(self.onset):
            moments.append(self.onset)
        starts = np.sort(np.hstack(np.broadcast_arrays(*map(np.atleast_2d, moments))), axis=1)
        # A stretch that would begin after the last trial is left empty, and begins with it.
        return np.minimum(starts, config.num_trials - 1)

    def _given(self, holder: Config | Phase, field: str) -> Any:
        if isinstance(holder, Config):
            return self.swept.get(field, getattr(holder, field, None))
        own = self.config.values_in(holder) | {"start": holder.start, "end": holder.end}
        return self.swept.get(f"{holder.name}_{field}", own.get(field))

    def _through_phases(self, base: Any, values: list[Any]) -> Array:
        """Of the phases in force that give a value, the one that began last wins."""
        found, since = np.atleast_2d(base), np.zeros((), int)
        for phase, value in zip(self.config.phases, values, strict=True):
            if value is not None:
                start, end = self._given(phase, "start"), self._given(phase, "end")
                is_in_force = (start <= self.starts) & (self.starts < (NEVER if end is None else end))
                wins = is_in_force & (since <= start)
                found, since = np.where(wins, value, found), np.where(wins, start, since)
        return found

    def parameter(self, name: str) -> Array:
        base, kind = self._given(self.config, name), type(self.config.model)
        values = [self._given(phase, name) for phase in self.config.phases]
        if base is not None or not hasattr(kind, name):  # the parameter of a phase's world has no base
            return self._through_phases(UNSET if base is None else base, values)
        own, leader = self._through_phases(UNSET, values), leader_of(kind, name)
        found = np.where(np.isnan(own), self.parameter(leader) if isinstance(leader, str) else leader, own)
        return found > 0 if getattr(kind, name).is_switch else found

    @property
    def phase(self) -> Array:
        """The position of the phase that began last among those in force, or -1."""
        return self._through_phases(-1, list(range(len(self.config.phases))))

    @cached_property
    def world(self) -> Array:
        """The position, in the Config's `worlds`, of the one that is in force."""
        worlds = map(self.config.world_in, self.config.phases)
        numbers = [world and self.payoffs.worlds.index(world) for world in worlds]
        return self._through_phases(0, numbers)

    def _by_world(self, names: Iterable[str]) -> Iterator[tuple[int, Any, dict[str, Array]]]:
        """Each world that is ever in force, an index of where, and these parameters' values there.

        A nameless value gives formulas the right number of dimensions even if they have no parameter.
        """
        values = {name: self.parameter(name) for name in names}
        for number in np.unique(self.world).tolist():
            if len(self.payoffs.worlds) == 1:
                yield number, np.s_[:, :], {"": np.ones((1, 1))} | values
            else:
                there = np.nonzero(np.broadcast_to(self.world == number, self.shape))
                own = {name: np.broadcast_to(each, self.shape)[there] for name, each in values.items()}
                yield number, there, {"": np.ones(1)} | own

    def chances(self) -> Iterator[tuple[Layer, Any, Array]]:
        """Each layer, an index of [cell, stretch] where it is in force, and its `chances` there."""
        for number, there, values in self._by_world(self.payoffs.of_chances):
            layer = self.payoffs.layer_of(number)
            yield layer, there, layer.chances(values)

    def rewards(self) -> Array:
        """[kind, cell, stretch]. A transition with both flags counts its own reward as the drug's."""
        config, base = self.config, dict[str, Any].fromkeys(REWARD_FIELDS, UNSET)
        if not config.world:
            base["drug_reward"] = self._given(config, "drug_reward")
            base["natural_reward"] = base["drug_reward"] * self._given(config, "natural_reward_boost")
        drug_reward, natural_reward = (
            self._through_phases(base[field], [self._reward_in(phase, field) for phase in config.phases])
            for field in REWARD_FIELDS
        )
        if np.any(self.onset):
            natural_reward = np.where(self.starts >= self.onset, natural_reward, 0)
        own, drug, natural = self._own_rewards()
        as_drug = np.where(np.isnan(drug_reward), own, drug_reward)
        as_natural = np.where(np.isnan(natural_reward), own * ~drug, natural_reward)
        return np.where(drug, as_drug, 0) + np.where(natural, as_natural, 0) + own * ~(drug | natural)

    def _own_rewards(self) -> tuple[Array, Array, Array]:
        """What the world in force pays for each kind, and each kind's two flags."""
        shape = (self.payoffs.kinds, *self.shape)
        columns = np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, bool)
        for number, there, values in self._by_world(self.payoffs.of_rewards):
            world = self.payoffs.worlds[number]
            edges = world.edges.select(self.payoffs.layer_of(number).examples)
            rewards = world.formulas.rewards(edges, values)
            flags = (flag.reshape(-1, *[1] * (rewards.ndim - 1)) for flag in (edges.drug, edges.natural))
            if len(self.payoffs.worlds) == 1:
                return rewards, next(flags), next(flags)
            for column, found in zip(columns, (rewards, *flags), strict=True):
                column[: len(rewards), *there] = found
        return columns

    def _reward_in(self, phase: Phase, field: str) -> Any:
        value = self._given(phase, field)
        return UNSET if value is None and phase.world else value


def varying_fields(config: Config, swept: Collection[str]) -> set[str]:
    """The parameters that these swept fields can change, with `REWARDS` and `CHANCES` if those can change."""
    if not swept:
        return set()
    of_phases, kind, payoffs = config.phase_fields(), type(config.model), payoffs_of(config.worlds)
    found = {of_phases[name][1] if name in of_phases else name for name in swept}
    for phase in config.phases:
        if f"{phase.name}_start" in swept or f"{phase.name}_end" in swept:
            found.update(config.values_in(phase))
            if phase.world:
                found.add(REWARDS)
    if found & {*REWARD_FIELDS, "natural_reward_boost", "natural_onset", *payoffs.of_rewards}:
        found.add(REWARDS)
    if found & payoffs.of_chances:
        found.add(CHANCES)
    followers = [name for name in declared(kind, Parameter) if getattr(config, name) is None]
    for _ in followers:  # a follower may follow another
        found |= {name for name in followers if leader_of(kind, name) in found}
    return found


def final_world(config: Config) -> World:
    """The world of the last trial, with the probabilities that it has then."""
    schedule = Schedule(config, {}, np.array([config.num_trials - 1]))
    world = config.worlds[schedule.world.item()]
    values = {name: schedule.parameter(name).item() for name in world.parameters_of("probability")}
    return world.replace(**values) if values else world
