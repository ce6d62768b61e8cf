"""One trial for a block of agents: a sweep over the states, or a walk through them.

The loop over vectors is innermost, because their updates are independent and so overlap.
"""

import numpy as np

from fastq.engine.agents import at, integer, real
from fastq.engine.codegen import Agent, Lanes, jit
from fastq.engine.draws import CHOICE, OUTCOME, START, moment, search, uniform
from fastq.engine.lanes import any_lane, entries, largest, pick, upto, where
from fastq.engine.layout import REWARDS, Layout, Trace, Transitions
from fastq.engine.memory import GROUP, fetch, put, read, read_record, write
from fastq.engine.rules import choose, learn, prediction_error, with_surge


@jit
def cache_values(agent: Agent, layout: Layout, states: int) -> None:
    """A sweep keeps each state's worth beside Q, and brings it up to date with each update."""
    for state in range(states):
        q = agent[layout.q + state * agent.actions + upto(agent.actions)]
        agent[layout.values + state] = agent.learner(agent, q, real(agent, 0))


@jit
def sweep(
    block: Agent, size: int, world: Transitions, layout: Layout, trace: Trace, trial: int, steps: int
) -> None:
    """Update one action in each state. All lanes are in the same state, so rows load whole."""
    actions = upto(block.actions)
    for state in range(world.states):
        cell = state * block.actions
        now, then = moment(trial, state, CHOICE), moment(trial, state, OUTCOME)
        records = (cell + actions) * GROUP
        afters, kinds, drugs = (
            read(world.edges, records),
            read(world.edges, records + 1),
            read(world.edges, records + 2) > 0,
        )
        near_drug = block.random_world or any_lane(drugs)
        # Three short loops overlap better than one long chain of dependent steps.
        for lane in range(0, size, block.width):
            agent = at(block, lane)
            agent.draw = uniform(agent, now)
        for lane in range(0, size, block.width):
            agent = at(block, lane)
            q = agent[layout.q + cell + actions]
            top = largest(q) if block.on_policy else agent[layout.values + state]
            agent.action = choose(agent, q, top, agent.draw)
        for lane in range(0, size, block.width):
            agent = at(block, lane)
            q, action = agent[layout.q + cell + actions], agent.action
            if block.random_world:
                after, reward, on_drug = move(agent, world, cell + action, then)
                future = agent[layout.values + after]
            else:
                reward, on_drug = pick(agent[REWARDS + kinds], action), pick(drugs, action)
                future = pick(agent[layout.values + afters], action)

            value = pick(q, action)
            delta = prediction_error(agent, reward, future, value)
            if near_drug:
                delta = with_surge(agent, delta, on_drug)
            q = where(action == integer(agent, actions), learn(agent, value, delta), q)
            agent[layout.values + state] = agent.learner(agent, q, agent.draw)
            agent[layout.q + cell] = q

            agent.rpe_sum += delta
            if block.keeps_rpe:
                agent[layout.rpe + cell] = where(action == integer(agent, actions), delta, np.nan)
            if block.keeps_steps:
                agent.reward_sum += reward
                write_step(agent, trace, trial * steps + state, integer(agent, state), action, reward, delta)


@jit
def walk(
    block: Agent, size: int, world: Transitions, layout: Layout, trace: Trace, trial: int, steps: int
) -> None:
    """Move until a terminal transition or the last step. Lanes that have ended stand idle.

    Each lane is in a state of its own, so tables are stored agent by agent, from `home` on.
    """
    actions = upto(block.actions)
    for lane in range(0, size, block.width):
        agent = at(block, lane)
        start = search(
            world.start, integer(agent, 0), len(world.start), uniform(agent, moment(trial, 0, START))
        )
        q = fetch(agent, layout.q, agent.home + start * block.actions, actions)
        commit(agent, start, choose(agent, q, largest(q), uniform(agent, moment(trial, 0, CHOICE))), q)
        agent.steps = real(agent, 0)

    # A trace has entries for the idle steps too.
    traced = trace.step_state.size or trace.step_action.size or trace.step_reward.size or trace.step_rpe.size
    for step in range(steps):
        now, then = moment(trial, step, OUTCOME), moment(trial, step + 1, CHOICE)
        anyone_moved = False
        for lane in range(0, size, block.width):
            agent = at(block, lane)
            state, action, value = agent.state, agent.action, agent.taken
            moving = state < world.states
            if not (any_lane(moving) or traced):
                continue
            anyone_moved = True
            cell = where(moving, state, 0) * block.actions + action
            after, reward, on_drug = move(agent, world, cell, now)
            after = where(moving, after, world.states)

            q, draw = (
                fetch(agent, layout.q, agent.home + after * block.actions, actions),
                uniform(agent, then),
            )
            future = where(after < world.states, agent.learner(agent, q, draw), 0)
            delta = with_surge(agent, prediction_error(agent, reward, future, value), on_drug)
            value = learn(agent, value, delta)
            fresh = where((after == state) & (action == integer(agent, actions)), value, q)
            # SARSA takes the very action that its target assumed.
            q = q if block.commits else fresh
            commit(agent, after, choose(agent, q, largest(q), draw), fresh)
            # Idle lanes write to the spare row of the state that stands for the end.
            cell = agent.home + state * block.actions + action
            put(agent, layout.q, cell, value)

            agent.steps += real(agent, moving)
            agent.rpe_sum += where(moving, delta, 0)
            if block.keeps_rpe:
                count = fetch(agent, layout.counts, cell, upto(1)) + 1
                mean = fetch(agent, layout.rpe, cell, upto(1))
                put(agent, layout.counts, cell, count)
                put(agent, layout.rpe, cell, where(count > 1, mean + (delta - mean) / count, delta))
            if block.keeps_steps:
                agent.reward_sum += where(moving, reward, 0)
                state, action = where(moving, state, -1), where(moving, action, -1)
                reward, delta = where(moving, reward, np.nan), where(moving, delta, np.nan)
                write_step(agent, trace, trial * steps + step, state, action, reward, delta)
        if not anyone_moved:
            break


@jit
def commit(agent: Agent, state: Lanes, action: Lanes, q: Lanes) -> None:
    """Note the coming step, so that it need not fetch its row of Q again."""
    agent.state, agent.action, agent.taken = state, action, pick(q, action)


@jit
def move(agent: Agent, world: Transitions, cell: Lanes, when: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The next state, the reward and the drug flag of each lane's state and action."""
    edge = cell
    if agent.random_world:
        edge = search(world.thresholds, cell * world.outcomes, world.outcomes, uniform(agent, when))
    after, kind, surges, _ = entries(read_record(world.edges, edge * GROUP))
    return after, agent[REWARDS + kind], surges > 0


@jit
def write_step(
    agent: Agent, trace: Trace, column: int, state: Lanes, action: Lanes, reward: Lanes, delta: Lanes
) -> None:
    if trace.step_state.size:
        write(trace.step_state, agent.output_row, column, state)
    if trace.step_action.size:
        write(trace.step_action, agent.output_row, column, action)
    if trace.step_reward.size:
        write(trace.step_reward, agent.output_row, column, reward)
    if trace.step_rpe.size:
        write(trace.step_rpe, agent.output_row, column, delta)


PROTOCOLS = {protocol.__name__: protocol for protocol in (sweep, walk)}
