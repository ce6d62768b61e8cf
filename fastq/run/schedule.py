"""What each field is for each cell, in each stretch of trials between two changes."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.config import REWARD_FIELDS, Config, Phase
from fastq.models.agent import leader_of
from fastq.models.declarations import Parameter
from fastq.models.model import declared

NEVER = 2**31 - 1
UNSET = np.nan  # a reward that is the world's own, or a parameter that follows another


class RewardKinds(NamedTuple):
    """The sets of transitions that always pay alike."""

    rewards: Array  # [kind, 0 for the Config's world or the number of a phase, from 1]
    drug: Array
    natural: Array


class Schedule:
    """Each array is [cell, stretch], with length 1 along an axis where it does not change."""

    def __init__(self, config: Config, swept: Mapping[str, Array]) -> None:
        """`swept` has the value of each swept field in each cell."""
        self.config, self.swept = config, swept
        self.onset = self._given(config, "natural_onset") if config.if_natural else 0
        moments = [0, *(self._given(phase, field) for phase in config.phases for field in ("start", "end"))]
        moments = [
            each for each in (*moments, self.onset if np.any(self.onset) else None) if each is not None
        ]
        # A stretch that would begin after the last trial is left empty, and begins with it.
        self.starts = np.sort(np.hstack(np.broadcast_arrays(*map(np.atleast_2d, moments))), axis=1)
        self.starts = np.minimum(self.starts, config.num_trials - 1)
        self.ends = np.hstack([self.starts[:, 1:], np.full((len(self.starts), 1), NEVER)]).astype(np.int32)

    def _given(self, holder: Config | Phase, field: str) -> Any:
        name = f"{holder.name}_{field}" if isinstance(holder, Phase) else field
        return self.swept[name][:, None] if name in self.swept else getattr(holder, field, None)

    def _through_phases(self, base: Any, values: list[Any]) -> Array:
        """Of the phases in force that give a value, the one that began last wins."""
        found, since = np.atleast_2d(base), np.zeros((), int)
        for phase, value in zip(self.config.phases, values, strict=True):
            if value is not None:
                start, end = self._given(phase, "start"), self._given(phase, "end")
                wins = (
                    (since <= start)
                    & (start <= self.starts)
                    & (self.starts < (NEVER if end is None else end))
                )
                found, since = np.where(wins, value, found), np.where(wins, start, since)
        return found

    def parameter(self, name: str) -> Array:
        base = self._given(self.config, name)
        values = [self._given(phase, name) for phase in self.config.phases]
        if base is not None:
            return self._through_phases(base, values)
        own, leader = self._through_phases(UNSET, values), leader_of(type(self.config.model), name)
        found = np.where(np.isnan(own), self.parameter(leader) if isinstance(leader, str) else leader, own)
        return found > 0 if declared(type(self.config.model), Parameter)[name].is_switch else found

    @property
    def world(self) -> Array:
        """0 for the Config's, or the number of the phase whose world is in force, from 1."""
        return self._through_phases(
            0, [n if phase.world else None for n, phase in enumerate(self.config.phases, 1)]
        )

    def rewards(self, kinds: RewardKinds) -> Array:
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
        own, drug, natural = (
            kinds.rewards[:, self.world],
            kinds.drug[:, None, None],
            kinds.natural[:, None, None],
        )
        as_drug = np.where(np.isnan(drug_reward), own, drug_reward)
        as_natural = np.where(np.isnan(natural_reward), own * ~drug, natural_reward)
        return np.where(drug, as_drug, 0) + np.where(natural, as_natural, 0) + own * ~(drug | natural)

    def _reward_in(self, phase: Phase, field: str) -> Any:
        value = self._given(phase, field)
        return UNSET if value is None and phase.world else value


def varying_fields(config: Config, swept: Collection[str]) -> set[str]:
    """The parameters that can differ between cells in some trial, and "rewards" if those can."""
    of_phases, kind = config.phase_fields(), type(config.model)
    found = {of_phases[name][1] if name in of_phases else name for name in swept}
    for phase in config.phases:
        if f"{phase.name}_start" in swept or f"{phase.name}_end" in swept:
            found |= {*phase.values, *(["rewards"] if phase.world else [])}
    if found & {*REWARD_FIELDS, "natural_reward_boost", "natural_onset"}:
        found.add("rewards")
    followers = [name for name, each in declared(kind, Parameter).items() if getattr(config, name) is None]
    for _ in followers:  # a follower may follow another
        found |= {name for name in followers if leader_of(kind, name) in found}
    return found
