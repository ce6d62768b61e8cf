"""The evaluation kernel: what the final policy does, as exact expectations. It serves every model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fastq.compiler.code import Code, Target, Variable
from fastq.compiler.lanes import Lanes, Value, any_lane, fma, minimum, where
from fastq.compiler.memory import Pointer
from fastq.compiler.rows import Table
from fastq.engine.blocks import OVERFLOW, Block, Shape
from fastq.engine.recording import POLICY

ASSESSMENTS = ("visits", "drug_share", "natural_share", "optimal_share", "regret")
NEGLIGIBLE = 1e-30  # a chance this small is dropped, short of the denormal range where processors are slow


def rows_needed(states: int, actions: int) -> int:
    return 1 + states * (3 + actions)


@dataclass(frozen=True)
class Evaluation:
    """A block is one vector."""

    target: Target
    shape: Shape
    outputs: tuple[str, ...]
    own_problems: bool  # whether agents differ in their γ, rewards or probabilities
    own_chances: bool  # whether they differ in the last

    def emit(self, code: Code, memory: Pointer, job: Mapping[str, Any], begin: Lanes, end: Lanes) -> None:
        with code.loop(end, begin, self.shape.agents) as first:
            Assessor(self, Block(code, memory, job, self.shape, first, end)).assess()


class Assessor:
    def __init__(self, spec: Evaluation, block: Block) -> None:
        self.spec, self.block = spec, block
        self.code, self.job, self.rows = block.code, block.job, block.rows()
        self.states, self.actions, real = self.job["states"], self.job["actions"], block.code.real
        self.outbox = Table(0, (), real)
        self.visits = Table(1, (self.states,), real)
        self.masses = Table(1 + self.states, (2, self.states), real)  # at this step and the next
        self.policy = Table(1 + 3 * self.states, (self.states * self.actions,), real)
        self.problem = block.own(self.rows, self.job["problems"]) if "problems" in self.job else 0

    def _by_chance(self, name: str, length: Value) -> Callable[[Value], Value]:
        """An array that depends on the probabilities."""
        offset = self.problem * length if self.spec.own_chances else 0
        return lambda entry: (self.job[name] + entry)[offset]

    def assess(self) -> None:
        block, job, rows, wanted = self.block, self.job, self.rows, self.spec.outputs
        with self.code.loop(self.policy.size) as pair:
            rows[self.policy, pair] = block.real_lanes(
                rows, block.own(rows, job[f"{POLICY} out"] + pair * job[f"{POLICY} stride"])
            )

        if shares := [flag for flag in ("drug", "natural") if f"{flag}_share" in wanted]:
            self._roll_out(job["open_states"], 1.0)
            steps = self._sum(self.states, lambda state, total: total + rows[self.visits, state])
            for flag in shares:
                self._send(f"{flag}_share", self._weigh(self._by_chance(flag, self.policy.size)) / steps)
        if "visits" in wanted:
            if not shares:
                self._roll_out(job["open_states"], 1.0)
            block.send("visits", 0, self.visits)

        if "regret" in wanted or "optimal_share" in wanted:
            self._judge(self.problem)

    def _judge(self, problem: Value) -> None:
        """Against the optimum: `worlds.optima.Optimum` explains its arrays."""
        job, rows, gamma = self.job, self.rows, self.job["gammas"][problem]

        def of_pairs(name: str) -> Callable[[Value], Value]:
            return lambda pair: (job[name] + pair)[problem * self.policy.size]

        last = self._roll_out(self.states, gamma) if "regret" in self.spec.outputs else 0
        stalls = Table(self.masses.first + (1 - last) * self.states, (self.states,), self.code.real)
        self._find_stalls(stalls, problem)
        if "regret" in self.spec.outputs:
            # Return lost is the discounted sum of each step's shortfall from the best action.
            forfeited = self._sum(
                self.states,
                lambda state, total: fma(rows[self.masses, last, state], rows[stalls, state], total),
            )
            self._send("regret", regret := self._weigh(of_pairs("gaps")) + forfeited)
            # With γ = 1, a loss can be endless.
            self.block.fail_if(rows, (regret == math.inf) & (gamma < 1), OVERFLOW)

        reachable = self._by_chance("reachable", self.states)

        def count(state: Value, total: Value) -> Value:
            missed = self._expect(state, of_pairs("misses")) + rows[stalls, state]
            # `missed * 0` passes on the NaN of what cannot be told.
            return fma(where(missed == 0, 1, missed * 0), reachable(state), total)

        if "optimal_share" in self.spec.outputs:
            total = self._sum(self.states, lambda state, total: total + reachable(state))
            self._send("optimal_share", self._sum(self.states, count) / total)

    def _find_stalls(self, stalls: Table, problem: Value) -> None:
        """What the policy forfeits in each state by putting off a reward for ever. Only γ = 1 has any."""
        code, job, rows = self.code, self.job, self.rows
        changed, backward = Variable(code, "bool", False), Variable(code, "bool", True)
        with code.loop(self.states) as state:
            rows[stalls, state] = forfeit = (job["forfeits"] + state)[problem * self.states]
            changed.set(changed.get() | any_lane(forfeit > 0))
        with code.forever():
            code.break_if(~changed.get())
            self.block.stop_if_asked()
            changed.set(False)
            with code.loop(self.states + 1) as step:  # the last stands for the end of a trial
                state = where(backward.get(), self.states - step, step)
                is_free = (state == self.states) | (rows[stalls, minimum(state, self.states - 1)] == 0)
                with code.loop(job["arrival_bounds"][state + 1], job["arrival_bounds"][state]) as edge:
                    stalled = rows[stalls, before := job["source_states"][edge]]
                    taken = rows[self.policy, job["source_pairs"][edge]] > 0
                    freed = is_free & taken & (self._chance(edge) > 0) & (stalled > 0)
                    rows[stalls, before] = where(freed, 0, stalled)
                    changed.set(changed.get() | any_lane(freed))
            backward.set(~backward.get())

    def _chance(self, edge: Value) -> Value:
        return self._by_chance("chances", self.job["edges"])(edge)

    def _sum(self, stop: Value, add: Callable[[Value, Value], Value], start: Value = 0) -> Lanes:
        total = Variable(self.code, self.code.real, 0, wide=True)
        with self.code.loop(stop, start) as index:
            total.set(add(index, total.get()))
        return total.get()

    def _expect(self, state: Value, value: Callable[[Value], Value]) -> Lanes:
        """The mean, over the policy's actions in a state, of a value of each pair."""
        first = state * self.actions
        return self._sum(
            first + self.actions,
            lambda pair, total: total + _part(self.rows[self.policy, pair], value(pair)),
            first,
        )

    def _weigh(self, value: Callable[[Value], Value]) -> Lanes:
        """The total of a value over a rollout."""

        def add(state: Value, total: Value) -> Value:
            visits = self.rows[self.visits, state]
            return fma(visits, where(visits > 0, self._expect(state, value), 0), total)

        return self._sum(self.states, add)

    def _roll_out(self, open_states: Value, discount: Value) -> Lanes:
        """Push the start distribution through the policy, summing discounted visits.

        Returns which of `masses` is the last step's.
        """
        code, job, rows = self.code, self.job, self.rows
        with code.loop(self.states) as state:
            rows[self.visits, state] = rows[self.masses, 0, state] = job["start"][state]
            rows[self.masses, 1, state] = 0
        last = Variable(code, "int64", 0)
        with code.loop(job["rollout_steps"] - 1):
            self.block.stop_if_asked()
            last.set(1 - (here := last.get()))

            def arrive(edge: Value, mass: Value) -> Value:
                leaving = (
                    rows[self.masses, here, job["source_states"][edge]]
                    * rows[self.policy, job["source_pairs"][edge]]
                )
                return fma(leaving, self._chance(edge), mass)

            def enter(state: Value, alive: Value) -> Value:
                bounds = job["arrival_bounds"] + state
                mass = self._sum(where(state < open_states, bounds[1], 0), arrive, bounds[0])
                rows[self.masses, 1 - here, state] = mass = where(mass > NEGLIGIBLE, mass * discount, 0)
                rows[self.visits, state] += mass
                return alive + mass

            code.break_if(~any_lane(self._sum(self.states, enter) > 0))
        return last.get()

    def _send(self, name: str, value: Value) -> None:
        self.rows[self.outbox] = value
        self.block.send(name, 0, self.outbox)


def _part(chance: Value, value: Value) -> Value:
    """An infinite value that is never met adds nothing."""
    return where(chance > 0, chance * value, 0)
