"""Whether an agent has found the natural reward, as docs/model.md defines it."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

from fastq.compiler.code import Variable
from fastq.compiler.lanes import Lanes, Value, any_lane, invert, where
from fastq.compiler.rows import Rows
from fastq.engine.agents import Agents
from fastq.engine.blocks import Block
from fastq.engine.layout import Layout
from fastq.engine.numbers import Numbers
from fastq.engine.spec import TrainingSpec

MISS, WAY_IN = 1, 2  # what an action is to a goal, unless its state has no way in


@dataclass
class Finder:
    spec: TrainingSpec
    block: Block
    layout: Layout
    numbers: Numbers
    agents: Agents
    trial: Lanes

    def has_found(self, rows: Rows) -> Value:
        """Whether, for some natural state, the final policy comes to a way in, and never misses one."""
        code, job, task = self.block.code, self.block.job, self.spec.task
        found = Variable(code, "bool", False, wide=True)
        if not task.starts_anywhere:
            with code.when(job["goals"] > 0):
                self._mark_reached(rows)
        with code.loop(job["goals"]) as goal:
            missed, entered = (Variable(code, "bool", False, wide=True) for _ in range(2))
            with code.loop(job["goal_bounds"][goal + 1], start=job["goal_bounds"][goal]) as way:
                state = job["goal_states"][way]
                parts = [
                    where(taken, self.numbers.by_chance(rows, "misses", way * task.actions + action), 0)
                    for action, taken in enumerate(self._taken(rows, state))
                ]
                missed.set(reduce(or_, (part == MISS for part in parts), missed.get()))
                enters = reduce(or_, (part == WAY_IN for part in parts))
                entered.set(
                    entered.get()
                    | (enters if task.starts_anywhere else enters & rows[self.layout.reached, state])
                )
            found.set(found.get() | (entered.get() & invert(missed.get())))
        return found.get()

    def _taken(self, rows: Rows, state: Value) -> list[Value]:
        weights, _ = self.agents.chances(rows, "final_policy", state, self.trial)
        return [weight > 0 for weight in weights]

    def _mark_reached(self, rows: Rows) -> None:
        """Spread from the start along the policy's actions. A state is open until it has been followed."""
        code, states, task, layout = self.block.code, self.block.job["states"], self.spec.task, self.layout
        with code.loop(states) as state:
            rows[layout.reached, state] = rows[layout.open, state] = False
        with code.loop(task.starts) as place:
            start = self.numbers.tables["start_states"][place]
            rows[layout.reached, start] = rows[layout.open, start] = True
        with code.forever():
            self.block.stop_if_asked()
            spread = Variable(code, "bool", False)
            with code.loop(states) as state:
                is_open = (own := self.block.rows(rows.lane))[layout.open, state]
                with code.when(is_open):
                    spread.set(True)
                    own[layout.open, state] = False
                    for action, taken in enumerate(self._taken(own, state)):
                        self._follow(rows.lane, state * task.actions + action, is_open & taken)
            code.break_if(~any_lane(spread.get()))

    def _follow(self, lane: Value, pair: Value, taken: Value) -> None:
        code, task, tables, layout = self.block.code, self.spec.task, self.numbers.tables, self.layout
        below = Variable(code, "int32", 0, wide=True)
        with code.loop(task.outcomes) as outcome:
            rows, first = self.block.rows(lane), task.first_threshold(tables, pair)
            threshold = self.numbers.by_chance(rows, "thresholds", first + outcome)
            move = task.decode(tables["records"][pair * task.outcomes + outcome])
            is_new = (
                taken
                & (threshold > below.get())
                & invert(move.terminal | rows[layout.reached, move.next_state])
            )
            below.set(threshold)
            for table in (layout.reached, layout.open):
                rows[table, move.next_state] |= is_new
