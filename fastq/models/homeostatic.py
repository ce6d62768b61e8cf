"""Keramati, Durand, Girardeau, Gutkin and Ahmed (2017, Psychological Review 124:130)."""

from typing import Any

import numpy as np

from fastq.models.declarations import Memory, Option, Parameter
from fastq.models.model import Model, Step
from fastq.models.policies import softmax


class Homeostatic(Model):
    """A dose is worth how much nearer it brings the drug's level to a setpoint, which doses raise.

    The defaults are the authors', for steps of 4 s. It looks one step ahead, where they look three.
    A trial starts `period` steps after the last one started, and the agent rests in between.
    A drug transition gives `dose_size`, and its reward is what comes besides, such as a press's cost.
    With dose_from="reward", that reward is the dose itself.
    """

    alpha = Parameter(0.2, low=0, high=1)
    temperature = Parameter(0.25, above=0)  # as a share of the best value
    dose_size = Parameter(50.0, low=0)
    dose_from = Option("parameter", "reward")
    absorption = Parameter(0.12, low=0, high=1)
    elimination = Parameter(0.007, low=0, high=1)
    setpoint_rise = Parameter(0.0018, low=0)
    setpoint_recovery = Parameter(0.00016, low=0)
    lowest_setpoint = Parameter(100.0, low=0)
    highest_setpoint = Parameter(200.0, low=0)
    period = Parameter(21_600, low=0)  # a day

    level = Memory(label="Drug level")  # h
    setpoint = Memory(initial=lowest_setpoint, label="Setpoint")  # h*
    unabsorbed = Memory(label="Unabsorbed drug", recorded=False)  # b
    transitions = Memory("state", "action", "state", label="Learned chance", recorded=False)  # T
    expected_dose = Memory("state", "action", "state", label="Expected dose", recorded=False)  # K
    expected_reward = Memory("state", "action", "state", label="Expected reward", recorded=False)  # R
    _steps_taken = Memory()

    def drive(self, level: Any) -> Any:
        return abs(self.setpoint - level) ** (4 / 3)

    def worth(self, dose: Any) -> Any:
        return self.drive(self.level) - self.drive(self.level + dose)

    def values(self, state: Any) -> Any:
        outcomes = self.worth(self.expected_dose[state]) + self.expected_reward[state]
        return (self.transitions[state] * outcomes).sum(axis=1)

    def choose(self, state: Any) -> Any:
        q = self.values(state)
        best = np.where((np.arange(len(q)) == 0) & (q == 0), 1, q).max()
        # A best value of 0 or less would leave no order, or reverse it. What is done then is fastq's choice.
        return softmax(q / (self.temperature * max(abs(best), 1e-9)))

    def learn(self, step: Step) -> Any:
        s, a, then = step.state, step.action, step.next_state
        dose, reward = (self.dose_size if step.drug else 0), step.reward
        if step.drug & (self.dose_from == "reward"):
            dose, reward = step.reward, 0
        expected = self.worth(self.expected_dose[s, a, then]) + self.expected_reward[s, a, then]
        delta = self.worth(dose) + reward - expected

        arrived = np.arange(len(self.transitions)) == then
        self.transitions[s, a] += self.alpha * (arrived - self.transitions[s, a])
        self.expected_dose[s, a, then] += self.alpha * (dose - self.expected_dose[s, a, then])
        self.expected_reward[s, a, then] += self.alpha * (reward - self.expected_reward[s, a, then])

        self.unabsorbed += dose
        self.level = max(0, self.level + self.absorption * self.unabsorbed - self.elimination * self.level)
        self.unabsorbed *= 1 - self.absorption
        self.move_setpoint(self.setpoint_rise * dose - self.setpoint_recovery)
        self._steps_taken += 1
        return delta

    def begin_trial(self, trial: Any) -> None:
        if trial == 0:
            self.transitions[:] = 1 / len(self.transitions)
        elif (rest := self.period - self._steps_taken) > 0:
            self.level *= (1 - self.elimination) ** rest
            self.move_setpoint(-self.setpoint_recovery * rest)
            self.unabsorbed = 0
        self._steps_taken = 0

    def move_setpoint(self, change: Any) -> None:
        self.setpoint = np.clip(self.setpoint + change, self.lowest_setpoint, self.highest_setpoint)
