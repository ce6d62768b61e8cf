"""A planner on a learned model of the world, mixed with Q-learning."""

from typing import Any

import numpy as np

from fastq.models.declarations import Memory, Option, Parameter
from fastq.models.model import Model, Step
from fastq.models.policies import softmax


class Planner(Model):
    """It acts on weight · plan + (1 − weight) · Q.

    It learns what each action pays and where it leads; the chance that is missing from a row of
    `transitions` is that of ending the trial. After each step, the plan gets `backups` rounds of value
    iteration. The surge, which is off by default, reaches Q alone. That is fastq's choice.
    """

    alpha = Parameter(0.1, low=0, high=1)
    alpha_model = Parameter(0.1, low=0, high=1)
    gamma = Parameter(0.9, low=0, high=1)
    beta = Parameter(1.0, low=0)
    weight = Parameter(0.5, low=0, high=1)
    surge = Parameter(0.0, low=0)
    backups = Option(2, 1, 3, 4, 5)

    q = Memory("state", "action", label="Q", units="reward")
    plan = Memory("state", "action", label="Planned value", units="reward")
    rewards = Memory("state", "action", label="Expected reward", units="reward", recorded=False)
    transitions = Memory("state", "action", "state", label="Learned chance", recorded=False)

    def choose(self, state: Any) -> Any:
        return softmax(self.weight * self.plan[state] + (1 - self.weight) * self.q[state], self.beta)

    def learn(self, step: Step) -> Any:
        s, a = step.state, step.action
        future = 0 if step.terminal else self.q[step.next_state].max()
        delta = step.reward + self.gamma * future - self.q[s, a]
        if step.drug & (self.surge > 0):
            delta = max(delta + self.surge, self.surge)
        self.q[s, a] += self.alpha * delta

        arrived = (np.arange(len(self.q)) == step.next_state) & ~step.terminal
        self.transitions[s, a] += self.alpha_model * (arrived - self.transitions[s, a])
        self.rewards[s, a] += self.alpha_model * (step.reward - self.rewards[s, a])
        for _ in range(self.backups):
            self.plan = self.rewards + self.gamma * (self.transitions @ self.plan.max(axis=1))
        return delta
