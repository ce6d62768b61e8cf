"""The evaluation kernel: what the trained greedy policy does, as exact expectations."""

from dataclasses import dataclass

import numpy as np

from fastq.engine.agents import Spec, real
from fastq.engine.codegen import Agent, Lanes, Primitive, jit
from fastq.engine.lanes import any_lane, fma, largest, total, upto, where
from fastq.engine.layout import OVERFLOW, STOP, Array, Arrivals, Evaluation
from fastq.engine.memory import read, write
from fastq.engine.rules import greedy
from fastq.engine.training import NEGLIGIBLE, numbers

DRUG, NATURAL, REACHABLE = range(3)


@dataclass(frozen=True, kw_only=True)
class EvaluationSpec(Spec):
    random_ties: bool

    @property
    def run(self) -> Primitive:
        return evaluate


def rows_needed(states: int, actions: int) -> int:
    """The visits, two distributions over states, and the policy, in that order."""
    return states * (3 + actions)


@jit
def roll_out(
    agent: Agent, arrivals: Arrivals, steps: int, open_states: int, discount: Lanes, signals: Array
) -> int:
    """Push the start distribution through the policy, summing discounted visits.

    Returns the first row of the last step's distribution.
    """
    states = len(arrivals.start)
    here, there, policy = states, 2 * states, 3 * states
    for state in range(states):
        agent[state] = agent[here + state] = arrivals.start[state]
        agent[there + state] = 0
    for _ in range(steps - 1):
        alive = real(agent, 0)
        for state in range(states):
            mass = real(agent, 0)
            for edge in range(
                arrivals.bounds[state], arrivals.bounds[state + 1] if state < open_states else 0
            ):
                leaving = agent[here + arrivals.sources[edge, 0]] * agent[policy + arrivals.sources[edge, 1]]
                mass = fma(leaving, arrivals.probability[edge], mass)
            mass = where(mass > NEGLIGIBLE, mass * discount, 0)
            agent[there + state] = mass
            agent[state] += mass
            alive += mass
        here, there = there, here
        if signals[STOP] or not any_lane(alive > 0):
            break
    return here


@jit
def find_stalls(agent: Agent, job: Evaluation, problem: Lanes, stalls: int) -> None:
    """From row `stalls` on, what the policy forfeits in each state by putting off a reward for ever."""
    arrivals, states = job.arrivals, len(job.arrivals.start)
    policy, changed, backward = 3 * states, False, True
    for state in range(states):
        agent[stalls + state] = read(job.forfeits, problem, state)
        changed |= any_lane(agent[stalls + state] > 0)
    while changed and not job.signals[STOP]:
        changed = False
        for step in range(states + 1):
            state = states - step if backward else step
            stalled = agent[stalls + state] if state < states else real(agent, 0)
            last = arrivals.bounds[state + 1] if state < states else len(arrivals.probability)
            for edge in range(arrivals.bounds[state], last):
                before = stalls + arrivals.sources[edge, 0]
                freed = (stalled == 0) & (agent[policy + arrivals.sources[edge, 1]] > 0) & (agent[before] > 0)
                agent[before] = where(freed, 0, agent[before])
                changed |= any_lane(freed)
        backward = not backward


@jit
def evaluate(agent: Agent, job: Evaluation, first: int, size: int) -> None:
    """Evaluate the one vector of agents that starts at `first`."""
    out, states, actions = job.out, len(job.arrivals.start), upto(agent.actions)
    number = numbers(agent, first, len(job.rows))
    rows, policy = read(job.rows, number), 3 * states
    for state in range(states):
        q = read(job.q_final, rows, state * agent.actions + actions)
        weights, weight = greedy(agent, q, largest(q))
        agent[policy + state * agent.actions] = weights / weight

    if out.visits.size or out.drug_share.size or out.natural_share.size:
        roll_out(agent, job.arrivals, job.steps, job.open_states, real(agent, 1), job.signals)
        visits = drug = natural = real(agent, 0)
        for state in range(states):
            visits += agent[state]
            drug = fma(agent[state], job.marks[DRUG, state], drug)
            natural = fma(agent[state], job.marks[NATURAL, state], natural)
            if out.visits.size:
                write(out.visits, rows, state, agent[state])
        if out.drug_share.size:
            write(out.drug_share, rows, 0, drug / visits)
        if out.natural_share.size:
            write(out.natural_share, rows, 0, natural / visits)

    if out.optimal_share.size or out.regret.size:
        problem = read(job.problems, number)
        gamma, last = read(job.gammas, problem), states
        if out.regret.size:
            last = roll_out(agent, job.arrivals, job.steps, states, gamma, job.signals)
        stalls = 3 * states - last  # the other distribution's rows are free
        find_stalls(agent, job, problem, stalls)
        regret = optimal = reachable = real(agent, 0)
        for state in range(states):
            cells = state * agent.actions + actions
            chances, stalled = agent[policy + cells], agent[stalls + state]
            # Return lost is the discounted sum of each step's shortfall from the best action.
            lost = total(where(chances > 0, chances * read(job.gaps, problem, cells), 0))
            regret = fma(agent[state], where(agent[state] > 0, lost, 0), regret)
            regret = fma(agent[last + state], stalled, regret)
            # `missed * 0` passes on the NaN of what cannot be told.
            missed = total(where(chances > 0, read(job.misses, problem, cells), 0)) + stalled
            optimal = fma(where(missed == 0, 1, missed * 0), job.marks[REACHABLE, state], optimal)
            reachable += job.marks[REACHABLE, state]
        if out.optimal_share.size:
            write(out.optimal_share, rows, 0, optimal / reachable)
        if out.regret.size:
            write(out.regret, rows, 0, regret)
            if any_lane((regret == np.inf) & (gamma < 1)):  # with γ = 1, a loss can be endless
                job.signals[OVERFLOW] = 1
