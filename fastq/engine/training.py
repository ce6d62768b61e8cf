"""The training kernel: a block of agents, from their first trial to their last."""

from dataclasses import dataclass

import numpy as np

from fastq.engine.agents import Spec, at, integer, lane_numbers, real
from fastq.engine.codegen import Agent, Lanes, Primitive, jit
from fastq.engine.draws import seed
from fastq.engine.lanes import any_lane, fma, upto, where
from fastq.engine.layout import (
    FIRST_PARAMETER,
    OVERFLOW,
    REWARDS,
    STAGED_TRIALS,
    STOP,
    Array,
    Cohort,
    Layout,
    Training,
)
from fastq.engine.memory import GROUP, put, read
from fastq.engine.protocols import cache_values, walk
from fastq.engine.recording import (
    follow_rpe,
    has_found,
    table_row,
    watch,
    write_outcomes,
    write_table,
    write_trial,
)
from fastq.engine.rules import q_learning, sarsa

# Decay stops short of the denormal range, where processors are slow.
NEGLIGIBLE = 1e-30
LARGEST_BETA = 1e38


@dataclass(frozen=True, kw_only=True)
class TrainingSpec(Spec):
    protocol: Primitive
    policy: Primitive
    learner: Primitive
    random_ties: bool
    random_world: bool
    asymmetric: bool
    keeps_rpe: bool
    keeps_steps: bool

    @property
    def run(self) -> Primitive:
        return train

    @property
    def walks(self) -> bool:
        return self.protocol is walk

    @property
    def on_policy(self) -> bool:
        return self.learner is not q_learning

    @property
    def commits(self) -> bool:
        return self.learner is sarsa


def lay_out(states: int, actions: int, kinds: int, walks: bool, keeps_rpe: bool) -> Layout:
    # A walk has a spare state, for lanes whose trial has ended.
    table = (states + walks) * actions
    sizes = (
        REWARDS + kinds,
        STAGED_TRIALS,
        0 if walks else states + 1,
        table,
        table * keeps_rpe,
        table * (keeps_rpe and walks) + GROUP,  # `fetch` reads a little too far
    )
    *starts, rows = np.cumsum(sizes).tolist()
    # With an odd number of rows, a block's vectors do not all fall into the same cache sets.
    return Layout._make([*starts, rows | 1])


@jit
def numbers(agent: Agent, first: int, agents: int) -> Lanes:
    """The agents in a vector. Spare lanes repeat the last agent, and write what it writes."""
    wanted = lane_numbers(agent) + first
    return where(wanted < agents, wanted, agents - 1)


@jit
def fill(agent: Agent, first: int, last: int, value: Lanes) -> None:
    for row in range(first, last):
        agent[row] = value


@jit
def enter_phase(agent: Agent, starts: Array, parameters: Array, trial: int) -> None:
    phases = starts.shape[1]
    column = agent.cell * phases
    for phase in range(1, phases):
        column += integer(agent, read(starts, agent.cell, phase) <= trial)
    for row in range(len(parameters)):
        agent[FIRST_PARAMETER + row] = read(parameters, row, column)


@jit
def next_phase(cells: Array, starts: Array, first: int, size: int, trial: int, never: int) -> int:
    """The first trial after this one at which any of the agents enters a phase."""
    soonest = never
    for phase in range(1, starts.shape[1]):
        for number in range(first, first + size):
            start = starts[cells[number], phase]
            if trial < start < soonest:
                soonest = start
    return soonest


@jit
def set_up(agent: Agent, cohort: Cohort, layout: Layout, states: int, first: int) -> None:
    fill(agent, 0, layout.q, real(agent, 0))
    number = numbers(agent, first, len(cohort.labels))
    seed(agent, read(cohort.labels, number))
    agent.output_row, agent.cell = read(cohort.rows, number), read(cohort.cells, number)
    agent.surge_left = agent.epsilon_left = agent.temperature_left = real(agent, 1)
    agent.steps = real(agent, states)
    enter_phase(agent, cohort.starts, cohort.parameters, 0)
    if agent.walks:
        agent.home = lane_numbers(agent) * (layout.rpe - layout.q)
        for cell in range(layout.rpe - layout.q):
            put(agent, layout.q, agent.home + cell, agent.initial_q)
    else:
        fill(agent, layout.q, layout.rpe, agent.initial_q)


@jit
def decay(left: Lanes, loss: Lanes) -> Lanes:
    """Multiply by 1 - loss. A rate near 1 would lose its last digits in float32; a loss does not."""
    left = fma(0 - loss, left, left)
    return where(left > NEGLIGIBLE, left, 0)


@jit
def begin_trial(agent: Agent, layout: Layout, anneal: bool) -> None:
    agent.surge = agent.initial_surge * agent.surge_left
    agent.surge_left = decay(agent.surge_left, agent.surge_loss)
    if anneal:
        agent.epsilon = agent.initial_epsilon * agent.epsilon_left
        agent.epsilon_left = decay(agent.epsilon_left, agent.epsilon_loss)
        beta = agent.initial_beta / agent.temperature_left
        agent.beta = where(beta < LARGEST_BETA, beta, LARGEST_BETA)
        agent.temperature_left = decay(agent.temperature_left, agent.temperature_loss)
    agent.rpe_sum = real(agent, 0)
    if agent.keeps_steps:
        agent.reward_sum = real(agent, 0)
    if agent.keeps_rpe and agent.walks:
        fill(agent, layout.rpe, layout.counts, real(agent, np.nan))
        fill(agent, layout.counts, layout.rows, real(agent, 0))


@jit
def train(block: Agent, job: Training, first: int, size: int) -> None:
    """Train agents `first` to `first + size` of the job."""
    layout, cohort, series, outcomes = job.layout, job.cohort, job.series, job.outcomes
    cells = job.world.states * block.actions
    follows_rpe = outcomes.rpe_roughness.size or outcomes.peak_rpe_trial.size
    for lane in range(0, size, block.width):
        set_up(at(block, lane), cohort, layout, job.world.states, first + lane)

    change = 0
    for trial in range(job.trials):
        if job.signals[STOP]:
            return
        new_phase, last = trial == change, trial == job.trials - 1
        if new_phase:
            change = next_phase(cohort.cells, cohort.starts, first, size, trial, job.trials)
            for lane in range(0, size if trial else 0, block.width):
                enter_phase(at(block, lane), cohort.starts, cohort.parameters, trial)
        new_policy = job.anneals or new_phase
        for lane in range(0, size, block.width):
            begin_trial(at(block, lane), layout, new_policy)
        if not block.walks and (trial == 0 or (new_policy and block.on_policy)):
            for lane in range(0, size, block.width):
                cache_values(at(block, lane), layout, job.world.states)

        block.protocol(block, size, job.world, layout, job.trace, trial, job.steps)

        staged = trial % STAGED_TRIALS
        for lane in range(0, size, block.width):
            agent = at(block, lane)
            mean_rpe = agent.rpe_sum / agent.steps
            agent[layout.staged + staged] = mean_rpe
            watch(agent, mean_rpe)
            if follows_rpe:
                follow_rpe(agent, trial, mean_rpe)
        if series.mean_rpe.size and (last or staged == STAGED_TRIALS - 1):
            for lane in range(0, size, block.width):
                write_table(
                    at(block, lane), series.mean_rpe, trial - staged, layout.staged, staged + 1, False
                )
        if outcomes.found_trial.size or (last and outcomes.found_natural.size):
            for lane in range(0, size, block.width):
                agent = at(block, lane)
                agent.found_since = where(has_found(agent, job.goals, layout.q), agent.found_since, trial + 1)
        if series.q.size or series.steps.size or block.keeps_rpe or block.keeps_steps:
            for lane in range(0, size, block.width):
                write_trial(at(block, lane), series, layout, trial, cells)

    for lane in range(0, size, block.width):
        agent = at(block, lane)
        if series.q_final.size:
            write_table(agent, series.q_final, 0, layout.q, cells, block.walks)
        write_outcomes(agent, outcomes, job.trials)
        for cell in range(cells):
            watch(agent, table_row(agent, layout.q, cell, upto(1), block.walks))
        if any_lane(~(agent.overflow == 0)):
            job.signals[OVERFLOW] = 1
