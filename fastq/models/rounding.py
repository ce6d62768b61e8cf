"""What a model is told when it is asked whether float32 is enough, and the paper's model's answer.

Rounding changes a mean by dropping small updates, and by making ties: between actions, for the
policy, and between trials, for `peak_rpe_trial`. Each limit here is short of where that was first seen.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

SETTLED = 11  # an error that has shrunk by e to this power is about to be lost to rounding
FORGOTTEN = 14  # an outcome whose weight has shrunk by e to this power no longer parts two values
RARE = 5e-4  # a share of agents whose ties move no mean by 0.1%
VISIBLE = 1e-4  # a share of a value that float32 holds to three digits
JUDGED = (
    *("alpha", "alpha_negative", "gamma", "initial_q"),
    *("addicted", "initial_dopamine_surge", "dopamine_decay_rate"),
)


class Span(NamedTuple):
    """The values that a number takes."""

    low: float
    high: float
    least: float  # the smallest size above 0, or infinity

    @classmethod
    def of(cls, values: ArrayLike) -> Self:
        if isinstance(values, int | float):
            return cls(values, values, abs(values) or math.inf)
        values = np.asarray(values, float)
        low, high = float(values.min()), float(values.max())
        return cls(low, high, low if low > 0 else float(abs(values).min(where=values != 0, initial=math.inf)))

    @classmethod
    def around(cls, *spans: "Span") -> Self:
        lows, highs, leasts = zip(*spans, strict=True)
        return cls(min(lows), max(highs), min(leasts))

    @property
    def most(self) -> float:
        return max(-self.low, self.high)


class Extent(NamedTuple):
    """A request, over all its cells, agents and phases."""

    parameters: Mapping[str, Span]
    rewards: Span
    best_reward: float  # at its lowest
    trials: int
    updates: int  # the most that one state can get
    states: int
    actions: int
    episodic: bool  # some step ends a trial
    noisy: bool  # some action has several outcomes
    steadiness: float  # the greatest chance that an action has the same outcome twice running
    repeats_a_reward: bool  # two transitions may pay alike
    reward_gap: float  # between the closest two rewards, as a share of their size

    def shrinkage(self, rate: float) -> float:
        """The power of e by which an error can shrink in the whole run, at this learning rate."""
        return -math.log(max(1 - rate, 1e-9)) * self.updates

    def noise_parts_values(self, rate: float) -> bool:
        """Whether two actions seldom share all the outcomes that float32 recalls, as in a run of wins."""
        if rate <= 0 or self.steadiness >= 1:
            return self.steadiness < 1
        held = (FORGOTTEN + math.log(self.reward_gap)) * self.updates / self.shrinkage(rate)
        return self.steadiness**held <= RARE

    @property
    def has_rivals(self) -> bool:
        """Whether two actions can soon come to the same value. On a sure, endless path they are slow to."""
        return (
            self.repeats_a_reward and self.actions > 1 and (self.episodic or self.noisy or self.states == 1)
        )

    @property
    def loses(self) -> bool:
        """Whether losses on the way can outweigh the best reward."""
        return self.rewards.low < 0 and self.best_reward <= -self.rewards.low * (self.states - 1)


def td_suits_float32(model: Any, extent: Extent) -> bool:
    # A subclass may have put a plain number in a parameter's place, or something that cannot be judged.
    pinned = {name: getattr(type(model), name) for name in JUDGED if name not in extent.parameters}
    if not all(isinstance(value, int | float) for value in pinned.values()):
        return False
    spans = {**extent.parameters, **{name: Span.of(value) for name, value in pinned.items()}}
    # Without noise, only equally good actions tie, and then it matters little which is taken.
    ties_matter = model.tie_break == "first" or extent.noisy or extent.states == 1
    alpha = Span.around(spans["alpha"], spans["alpha_negative"])
    gamma, start = spans["gamma"], spans["initial_q"]
    surge = spans["initial_dopamine_surge"] if spans["addicted"].high else Span.of(0)
    paid, steady = Span.around(extent.rewards, surge), not extent.noise_parts_values(alpha.high)
    return (
        min(alpha.least, 1) * paid.least >= VISIBLE * max(paid.most, start.most)
        and _news_arrives(extent, alpha, gamma, has_offset=start.most > 0 or paid.low < 0)
        and not (surge.high and _surge_ties_trials(extent, spans["dopamine_decay_rate"]))
        # Undiscounted errors can sum to the same in every trial.
        and not (gamma.high > 0.999 and steady and (extent.states > 1 or not extent.episodic))
        and not (steady and _settles_into_ties(extent, alpha, gamma, start, ties_matter))
    )


def _news_arrives(extent: Extent, alpha: Span, gamma: Span, has_offset: bool) -> bool:
    """A reward's first trace shrinks by α·γ at each state, and its last by γ."""
    depth, first = extent.states - 1, min(alpha.least * gamma.least, 1)
    if has_offset:  # beside which a trace is lost long before it underflows
        return first**depth >= max(0.01**depth, 1e-18) and min(gamma.least, 1) ** depth >= VISIBLE
    return first**depth >= 1e-30


def _surge_ties_trials(extent: Extent, decay: Span) -> bool:
    """A steady surge is every trial's error. A faded one is all that parts two trials that end alike."""
    faded = extent.episodic and min(decay.least, 1) ** extent.trials < VISIBLE / 10
    return decay.high > 1 - VISIBLE or faded


def _settles_into_ties(extent: Extent, alpha: Span, gamma: Span, start: Span, ties_matter: bool) -> bool:
    """Once values stop moving, float32 has ties where float64 still has an order."""
    shrinkage = extent.shrinkage(alpha.high)
    optimistic = start.high > 0 if extent.states > 1 else start.high >= extent.best_reward
    if optimistic or extent.loses:  # errors rise to 0, and peak when they get there
        return shrinkage > SETTLED
    if not extent.episodic and shrinkage * (1 - gamma.low) > SETTLED * extent.states * extent.actions:
        return True
    return ties_matter and extent.has_rivals and shrinkage > SETTLED
