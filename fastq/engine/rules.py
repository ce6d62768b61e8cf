"""The model: equations 3 to 6 of the paper.

`q` is a state's row of action values, and `top` the largest of them. Each function serves a
whole vector of agents at once, so it selects with `where` and never branches on a value.
"""

from fastq.engine.agents import real
from fastq.engine.codegen import Agent, Lanes, jit
from fastq.engine.lanes import exp2, first, fma, largest, maximum, pick, position, running_total, total, where

# Policies give each action a weight, and return the weights with their sum.


@jit
def greedy(agent: Agent, q: Lanes, top: Lanes) -> tuple[Lanes, Lanes]:
    best, ties = best_actions(agent, q, top)
    return real(agent, best), ties


@jit
def epsilon_greedy(agent: Agent, q: Lanes, top: Lanes) -> tuple[Lanes, Lanes]:
    best, ties = best_actions(agent, q, top)
    share = ties * (1 / agent.actions)
    return where(best, fma(agent.epsilon, share - 1, 1), agent.epsilon * share), ties


@jit
def boltzmann(agent: Agent, q: Lanes, top: Lanes) -> tuple[Lanes, Lanes]:
    """Equation 6, in powers of 2: beta is log2(e) / temperature."""
    weights = exp2((q - top) * agent.beta)
    return weights, total(weights)


# Learners say what the next state is worth.


@jit
def q_learning(agent: Agent, q: Lanes, draw: Lanes) -> Lanes:
    return largest(q)


@jit
def sarsa(agent: Agent, q: Lanes, draw: Lanes) -> Lanes:
    return pick(q, choose(agent, q, largest(q), draw))


@jit
def expected_sarsa(agent: Agent, q: Lanes, draw: Lanes) -> Lanes:
    weights, weight = agent.policy(agent, q, largest(q))
    return total(weights * q) / weight


# The update.


@jit
def prediction_error(agent: Agent, reward: Lanes, future: Lanes, value: Lanes) -> Lanes:
    """Equation 3."""
    return fma(agent.gamma, future, reward) - value


@jit
def with_surge(agent: Agent, delta: Lanes, on_drug: Lanes) -> Lanes:
    """Equation 5."""
    return where(on_drug & (agent.addicted > 0), maximum(delta + agent.surge, agent.surge), delta)


@jit
def learn(agent: Agent, value: Lanes, delta: Lanes) -> Lanes:
    """Equation 4."""
    alpha = where(delta < 0, agent.alpha_negative, agent.alpha) if agent.asymmetric else agent.alpha
    return fma(alpha, delta, value)


# Choosing.


@jit
def best_actions(agent: Agent, q: Lanes, top: Lanes) -> tuple[Lanes, Lanes]:
    """A mask of the actions that a greedy agent may take, and their number."""
    best = q == top
    if agent.random_ties:
        return best, total(real(agent, best))
    return first(best), real(agent, 1)


@jit
def choose(agent: Agent, q: Lanes, top: Lanes, draw: Lanes) -> Lanes:
    """The action that the policy takes, given a uniform draw."""
    weights, weight = agent.policy(agent, q, top)
    return position(draw * weight < running_total(weights))


POLICIES = {policy.__name__: policy for policy in (greedy, epsilon_greedy, boltzmann)}
LEARNERS = {learner.__name__: learner for learner in (q_learning, sarsa, expected_sarsa)}
