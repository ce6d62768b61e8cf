"""What training writes out: tables, and outcomes that are followed trial by trial."""

import numpy as np

from fastq.engine.agents import flag, real
from fastq.engine.codegen import Agent, Lanes, jit
from fastq.engine.lanes import fma, largest, sqrt, total, upto, where
from fastq.engine.layout import Array, Goals, Layout, Outcomes, Series
from fastq.engine.memory import GROUP, fetch, read, write
from fastq.engine.rules import best_actions


@jit
def table_row(agent: Agent, table: int, cell: int, row: Lanes, by_agent: bool) -> Lanes:
    return fetch(agent, table, agent.home + cell, row) if by_agent else agent[table + cell + row]


@jit
def write_table(agent: Agent, out: Array, column: int, table: int, cells: int, by_agent: bool) -> None:
    rows, grouped = agent.output_row, cells - cells % GROUP
    for cell in range(0, grouped, GROUP):
        write(out, rows, column + cell, table_row(agent, table, cell, upto(GROUP), by_agent))
    for cell in range(grouped, cells):
        write(out, rows, column + cell, table_row(agent, table, cell, upto(1), by_agent))


@jit
def write_trial(agent: Agent, out: Series, layout: Layout, trial: int, cells: int) -> None:
    if out.q.size:
        write_table(agent, out.q, trial * cells, layout.q, cells, agent.walks)
    if agent.keeps_rpe:
        write_table(agent, out.rpe, trial * cells, layout.rpe, cells, agent.walks)
    if agent.keeps_steps and out.reward.size:
        watch(agent, agent.reward_sum)
        write(out.reward, agent.output_row, trial, agent.reward_sum)
    if out.steps.size:
        write(out.steps, agent.output_row, trial, agent.steps)


@jit
def has_found(agent: Agent, goals: Goals, q_table: int) -> Lanes:
    """Whether, for some natural state, no greedy action ever misses the way in."""
    found, actions = flag(agent, False), upto(agent.actions)
    for goal in range(len(goals.bounds) - 1):
        missed = flag(agent, False)
        for check in range(goals.bounds[goal], goals.bounds[goal + 1]):
            q = table_row(agent, q_table, goals.states[check] * agent.actions, actions, agent.walks)
            missed |= total(best_actions(agent, q, largest(q))[0] & (read(goals.misses, check, actions) > 0))
        found |= ~missed
    return found


@jit
def follow_rpe(agent: Agent, trial: int, rpe: Lanes) -> None:
    """Track the peak of mean RPE, and the spread of its changes by Welford's method."""
    higher = (rpe > agent.peak_rpe) | (trial == 0)
    agent.peak_rpe = where(higher, rpe, agent.peak_rpe)
    agent.peak_trial = where(higher, trial, agent.peak_trial)
    if trial:
        change = rpe - agent.last_rpe
        surprise = change - agent.change_mean
        agent.change_mean += surprise / trial
        # Kahan's sum: over many trials, float32 would drop the late, small terms.
        term = fma(surprise, change - agent.change_mean, agent.change_carry)
        squares = agent.change_squares + term
        agent.change_carry = term - (squares - agent.change_squares)
        agent.change_squares = squares
    agent.last_rpe = rpe


@jit
def write_outcomes(agent: Agent, out: Outcomes, trials: int) -> None:
    found = agent.found_since < trials
    if out.found_natural.size:
        write(out.found_natural, agent.output_row, 0, found)
    if out.found_trial.size:
        write(out.found_trial, agent.output_row, 0, where(found, real(agent, agent.found_since), np.nan))
    if out.rpe_roughness.size:
        watch(agent, agent.change_squares)
        write(out.rpe_roughness, agent.output_row, 0, sqrt(agent.change_squares / (trials - 1)))
    if out.peak_rpe_trial.size:
        write(out.peak_rpe_trial, agent.output_row, 0, agent.peak_trial)


@jit
def watch(agent: Agent, value: Lanes) -> None:
    """Turn `overflow` from 0 to NaN, for good, if the value is not finite."""
    agent.overflow = fma(value, 0, agent.overflow)
