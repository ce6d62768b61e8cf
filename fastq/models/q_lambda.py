"""Watkins's Q(λ), from Sutton and Barto (2018), section 12.10."""

from typing import Any

from fastq.models.declarations import Memory, Parameter
from fastq.models.model import Model, Step
from fastq.models.policies import softmax


class QLambda(Model):
    """An error reaches back along the trial's earlier steps, as far as the last one that explored.

    The surge, which is off by default, joins δ as in the paper's equation 5. That is fastq's choice.
    """

    alpha = Parameter(0.1, low=0, high=1)
    gamma = Parameter(0.9, low=0, high=1)
    lam = Parameter(0.8, low=0, high=1)
    beta = Parameter(1.0, low=0)
    surge = Parameter(0.0, low=0)

    q = Memory("state", "action", label="Q", units="reward")
    eligibility = Memory("state", "action", label="Eligibility", recorded=False)

    def begin_trial(self, trial: Any) -> None:
        self.eligibility[:] = 0

    def choose(self, state: Any) -> Any:
        return softmax(self.q[state], self.beta)

    def learn(self, step: Step) -> Any:
        value = self.q[step.state, step.action]
        future = 0 if step.terminal else self.q[step.next_state].max()
        delta = step.reward + self.gamma * future - value
        if step.drug & (self.surge > 0):
            delta = max(delta + self.surge, self.surge)

        explored = value < self.q[step.state].max()
        self.eligibility *= 0 if explored else self.gamma * self.lam
        self.eligibility[step.state, step.action] = 1
        self.q += self.alpha * delta * self.eligibility
        return delta
