"""What the numbers of one variant span, over all its cells, agents and phases."""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.config import REWARD_FIELDS, Config, Phase
from fastq.models.agent import leader_of
from fastq.models.declarations import Parameter
from fastq.models.model import declared
from fastq.models.rounding import Extent, Span
from fastq.request.ranges import Ranges, gaps_between, least_of, steadiness_of
from fastq.worlds.world import World


class Values:
    """A number, or all that a swept field takes, whichever cells they are in."""

    def __init__(self, values: Any) -> None:
        self.values, self.span = values, Span.of(values)

    @cached_property
    def from_one(self) -> float:
        """How near a size comes to 1 without being 1."""
        return Span.of(abs(self.values) - 1.0).least


class Survey:
    def __init__(self, config: Config, swept: dict[str, Values], ranges: Ranges) -> None:
        self.config, self.swept, self.ranges = config, swept, ranges
        self.world = _facts_of(config.task)
        self.worlds = [self.world, *(_facts_of(phase.world) for phase in config.phases if phase.world)]
        self.parameters = {name: self._parameter(name) for name in declared(type(config.model), Parameter)}
        self.least_chance = Span.around(*ranges.chances, *(each.chances for each in self.worlds)).least
        self.extent = self._extent()

    def given(self, field: str) -> Values:
        """Outside any phase."""
        return self.swept.get(field) or Values(getattr(self.config, field))

    def _set_by(self, phase: Phase, *fields: str) -> list[Values]:
        found = []
        for field in fields:
            if f"{phase.name}_{field}" in self.swept:
                found.append(self.swept[f"{phase.name}_{field}"])
            elif field in phase.values:
                found.append(Values(phase.values[field]))
        return found

    def _parameter(self, name: str) -> list[Values]:
        if name in self.swept or getattr(self.config, name) is not None:
            usual = [self.given(name)]
        else:
            leader = leader_of(type(self.config.model), name)
            usual = self._parameter(leader) if isinstance(leader, str) else [Values(leader)]
        return usual + [each for phase in self.config.phases for each in self._set_by(phase, name)]

    def _usual_rewards(self) -> list[Span]:
        if self.config.world:
            return self.ranges.rewards or self.world.rewards
        drug, boost = self.given("drug_reward").span, self.given("natural_reward_boost").span
        if not self.config.if_natural:
            return [drug]
        corners = [a * b for a in (drug.low, drug.high) for b in (boost.low, boost.high)]
        return [drug, Span(min(corners), max(corners), drug.least * boost.least)]

    def _rewards_in(self, phase: Phase) -> list[Span]:
        own = [each.span for each in self._set_by(phase, *REWARD_FIELDS)]
        return own + _facts_of(phase.world).rewards if phase.world else own

    def _steadiness(self) -> float:
        """Chance is no help where its outcomes may pay alike, as in extinction."""
        is_repaid = any(self._set_by(phase, *REWARD_FIELDS) for phase in self.config.phases)
        if is_repaid or self.ranges.merges_rewards or any(each.has_twins for each in self.worlds):
            return 1
        return max(self.ranges.steadiness or [each.steadiness for each in self.worlds])

    def _extent(self) -> Extent:
        config, ranges = self.config, self.ranges
        # Those outside any phase, and those of each phase that sets some.
        periods = [self._usual_rewards(), *filter(None, map(self._rewards_in, config.phases))]
        rewards = [span for spans in periods for span in spans]
        gap = least_of(gaps_between([end for span in rewards for end in (span.low, span.high)]))
        return Extent(
            parameters={
                name: Span.around(*(each.span for each in values)) for name, values in self.parameters.items()
            },
            rewards=Span.around(*rewards),
            best_reward=min(max(span.low for span in spans) for spans in periods),
            trials=config.num_trials,
            updates=config.num_trials * (config.steps if config.protocol == "walk" else 1),
            states=config.task.shape[0],
            actions=config.task.shape[1],
            episodic=self.world.episodic,
            noisy=any(each.noisy for each in self.worlds),
            steadiness=self._steadiness(),
            repeats_a_reward=self.world.repeats_a_reward or ranges.merges_rewards or len(periods) > 1,
            reward_gap=min(gap, ranges.reward_gap, *(each.reward_gap for each in self.worlds)),
        )


class Facts(NamedTuple):
    """Of a world."""

    rewards: list[Span]  # the best, and all
    reward_gap: float
    chances: Span
    episodic: bool
    noisy: bool
    steadiness: float
    has_twins: bool
    repeats_a_reward: bool


@lru_cache(maxsize=64)
def _facts_of(world: World) -> Facts:
    edges = world.edges
    rewards = np.unique(edges.reward)
    return Facts(
        rewards=[Span.of(rewards[-1]), Span.of(rewards)],
        reward_gap=least_of(gaps_between(rewards)),
        chances=Span.around(Span.of(edges.probability), Span.of(world.start_probabilities)),
        episodic=bool(edges.terminal.any()),
        noisy=len(edges.pair) > math.prod(world.shape),
        steadiness=steadiness_of(world, np.bincount(edges.pair, edges.probability**2)),
        has_twins=_has_twins(world),
        repeats_a_reward=len(rewards) < len(edges.pair),
    )


def _has_twins(world: World) -> bool:
    """Whether two outcomes of an action teach the same, or two sure actions of a state pay the same."""
    edges = world.edges
    sure = (edges.probability == 1) & world.available.ravel()[edges.pair]
    outcomes = edges.pair, edges.reward, np.where(edges.terminal, -1, edges.next_state)
    return _repeats_a_row(*outcomes) or _repeats_a_row(edges.pair[sure] // world.shape[1], edges.reward[sure])


def _repeats_a_row(*columns: Array) -> bool:
    order = np.lexsort(columns[::-1])
    return bool(np.all([np.diff(column[order]) == 0 for column in columns], axis=0).any())
