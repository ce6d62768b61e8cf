"""One-step actor-critic, from Sutton and Barto (2018), section 13.5."""

from typing import Any

from fastq.models.declarations import Memory, Parameter
from fastq.models.model import Model, Step
from fastq.models.policies import softmax


class ActorCritic(Model):
    """A critic learns each state's value, and its error moves the actor up the gradient of ln π.

    As is usual, the actor's step is not discounted by the time since the trial began. The surge, which
    is off by default, joins δ as in the paper's equation 5. That is fastq's choice.
    """

    alpha = Parameter(0.1, low=0, high=1)
    alpha_actor = Parameter(0.1, low=0)
    gamma = Parameter(0.9, low=0, high=1)
    surge = Parameter(0.0, low=0)

    v = Memory("state", label="V", units="reward")
    preference = Memory("state", "action", label="Preference")

    def choose(self, state: Any) -> Any:
        return softmax(self.preference[state])

    def learn(self, step: Step) -> Any:
        future = 0 if step.terminal else self.v[step.next_state]
        delta = step.reward + self.gamma * future - self.v[step.state]
        if step.drug & (self.surge > 0):
            delta = max(delta + self.surge, self.surge)

        gradient = -self.choose(step.state)
        gradient[step.action] += 1
        self.v[step.state] += self.alpha * delta
        self.preference[step.state] += self.alpha_actor * delta * gradient
        return delta
