"""The paper's model: Q-learning, with Redish's dopamine surge. docs/model.md explains each parameter."""

import math
from typing import Any

import numpy as np

from fastq.models.declarations import Memory, Option, Parameter
from fastq.models.model import Model, Step
from fastq.models.policies import epsilon_greedy, fma, greedy, softmax
from fastq.models.rounding import Extent, td_suits_float32


class TD(Model):
    """Equations 3 to 6. `fma(a, b, c)` is a·b + c."""

    exploration_strategy = Option("epsilon_greedy", "greedy", "boltzmann")
    tie_break = Option("random", "first")
    learner = Option("q_learning", "sarsa", "expected_sarsa")
    alpha = Parameter(0.1, low=0, high=1)
    alpha_negative = Parameter(alpha, low=0, high=1)
    gamma = Parameter(0.9, low=0, high=1)
    epsilon = Parameter(0.1, low=0, high=1)
    epsilon_decay = Parameter(1.0, low=0, high=1)
    temperature = Parameter(1.0, above=0)
    temperature_decay = Parameter(1.0, low=0, high=1)
    initial_q = Parameter(0.0)

    addicted = Parameter(True)
    initial_dopamine_surge = Parameter(1.0, low=0)
    dopamine_decay_rate = Parameter(0.99, low=0, high=1)
    surge_on = Option("drug", "all")

    q = Memory("state", "action", initial=initial_q, label="Q", units="reward")
    surge = Memory(label="Surge", units="reward", recorded=False)
    _exploration = Memory()  # this trial's ε, or its log2(e) / τ
    _surge_left = Memory(initial=1)
    _exploration_left = Memory(initial=1)

    def choose(self, state: Any) -> Any:
        if self.exploration_strategy == "boltzmann":
            return softmax(self.q[state], self._exploration, base=2)  # equation 6
        if self.exploration_strategy == "epsilon_greedy":
            return epsilon_greedy(self.q[state], self._exploration, self.tie_break)
        return self.final_policy(state)

    def learn(self, step: Step) -> Any:
        delta = self.prediction_error(step)
        if (step.drug | (self.surge_on == "all")) & (self.addicted & (self.initial_dopamine_surge > 0)):
            delta = self.with_surge(delta)
        self.update(step, delta)
        return delta

    def prediction_error(self, step: Step) -> Any:
        """Equation 3: δ = r + γ·V(s′) − Q(s, a)."""
        future = 0 if step.terminal else self.next_value(step)
        return fma(self.gamma, future, step.reward) - self.q[step.state, step.action]

    def update(self, step: Step, delta: Any) -> None:
        """Equation 4: Q(s, a) ← α·δ + Q(s, a)."""
        alpha = np.where(delta < 0, self.alpha_negative, self.alpha)
        self.q[step.state, step.action] = fma(alpha, delta, self.q[step.state, step.action])

    def with_surge(self, delta: Any) -> Any:
        """Equation 5."""
        return max(delta + self.surge, self.surge)

    def next_value(self, step: Step) -> Any:
        q = self.q[step.next_state]
        if self.learner == "sarsa":
            return q[step.next_action]
        if self.learner == "expected_sarsa":
            return self.choose(step.next_state) @ q
        return q.max()

    @property
    def chooses_ahead(self) -> bool:
        return self.learner == "sarsa"

    def final_policy(self, state: Any) -> Any:
        return greedy(self.q[state], self.tie_break)

    def begin_trial(self, trial: Any) -> None:
        self.surge = self.initial_dopamine_surge * self._surge_left
        self._surge_left = decayed(self._surge_left, self.dopamine_decay_rate)
        if self.exploration_strategy == "epsilon_greedy":
            self._exploration = self.epsilon * self._exploration_left
            self._exploration_left = decayed(self._exploration_left, self.epsilon_decay)
        elif self.exploration_strategy == "boltzmann":
            sharpness = min(1e38, 1 / math.log(2) / self.temperature)
            self._exploration = min(1e38, sharpness / self._exploration_left)
            self._exploration_left = decayed(self._exploration_left, self.temperature_decay)

    def suits_float32(self, extent: Extent) -> bool:
        return td_suits_float32(self, extent)


def decayed(left: Any, rate: Any) -> Any:
    """left · rate. In float32 a rate near 1 would lose its last digits, and rate − 1 does not."""
    left = fma(rate - 1, left, left)
    return np.where(left > 1e-30, left, 0)  # processors are slow on denormal numbers
