"""Models as users would write them."""

import numpy as np

import fastq


class Sticky(fastq.Model):
    """Q-learning with a pull toward the last action, and a surge that fades with each dose."""

    alpha = fastq.Parameter(0.2, low=0, high=1)
    beta = fastq.Parameter(3.0, low=0)
    stickiness = fastq.Parameter(0.5)

    q = fastq.Memory("state", "action")
    last = fastq.Memory("action")
    surge = fastq.Memory(initial=1.0)

    def choose(self, state):
        return fastq.softmax(self.beta * self.q[state] + self.stickiness * self.last)

    def learn(self, step):
        future = 0 if step.terminal else self.q[step.next_state].max()
        delta = step.reward + 0.9 * future - self.q[step.state, step.action]
        if step.drug:
            delta = max(delta + self.surge, self.surge)
            self.surge *= 0.99
        self.q[step.state, step.action] += self.alpha * delta
        self.last[:] = 0
        self.last[step.action] = 1
        return delta


class Delta(fastq.Model):
    """A delta rule that is written with no learning rate."""

    kept = fastq.Parameter(0.5, low=0, high=1)
    q = fastq.Memory("state", "action")

    def choose(self, state):
        return fastq.softmax(3 * self.q[state])

    def learn(self, step):
        old = self.q[step.state, step.action]
        self.q[step.state, step.action] = self.kept * old + (1 - self.kept) * step.reward
        return step.reward - old


COSTS = [0.0, 0.1, 0.25]


def utility(reward, curvature):
    return np.sign(reward) * abs(reward) ** curvature


class Everything(fastq.Model):
    """For three actions: NumPy's habits, helpers, lists, loops, views and every function."""

    alpha = fastq.Parameter(0.3, low=0, high=1)
    curvature = fastq.Parameter(0.8, low=0)
    start_at = fastq.Parameter(0.25)
    forgets = fastq.Parameter(True)
    tie_break = fastq.Option("random", "first")

    q = fastq.Memory("state", "action", initial=start_at)
    seen = fastq.Memory("state", "state")
    counts = fastq.Memory("action", "state")
    epsilon = fastq.Memory()

    def begin_trial(self, trial):
        self.epsilon = 0.1 + 0.5 * 0.9**trial
        if trial % 5 == 4:
            self.q = self.q - 0.1 * self.q.mean(axis=1, keepdims=True)

    def choose(self, state):
        bonus = np.sqrt(np.log(2 + self.counts.sum()) / (1 + self.counts[:, state]))
        chances = np.full(3, self.epsilon / 3)
        chances[np.argmax(self.q[state] + bonus)] += 1 - self.epsilon
        return chances

    def final_policy(self, state):
        return fastq.greedy(self.q[state], self.tie_break)

    def learn(self, step):
        row = self.q[step.state]
        weights = np.exp(self.seen[step.next_state] / 10)
        future = 0.0 if step.terminal else 0.5 * max(self.q[step.next_state]) + weights @ self.q[:, 0] / 50
        delta = np.clip(
            utility(step.reward, self.curvature) - COSTS[step.action] + future - row[step.action], -2, 2
        )
        for action in range(len(row)):
            if action == step.action:
                row[action] += self.alpha * np.tanh(delta)
            elif self.forgets and not step.natural:
                row[action] *= 0.99
        self.seen[step.state, step.next_state] += 1
        self.counts[step.action, step.state] += 1
        return delta


class Overreaching(fastq.models.QLambda):
    def learn(self, step):
        return self.q[step.state + 1, step.action]
