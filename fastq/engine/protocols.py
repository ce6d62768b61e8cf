"""One trial for a block of agents: a sweep over the states, or a walk through them.

A protocol only decides which steps are taken. `Trial.take` is the one place where an agent learns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from fastq.compiler.code import Variable
from fastq.compiler.lanes import Lanes, Value, invert, one_of, pick, where
from fastq.compiler.rows import Rows
from fastq.engine import draws
from fastq.engine.agents import Agents
from fastq.engine.blocks import Block
from fastq.engine.draws import CHOICE, OUTCOME, START, Pair
from fastq.engine.layout import Layout
from fastq.engine.numbers import Numbers
from fastq.engine.recording import Recorder
from fastq.engine.spec import TrainingSpec
from fastq.engine.tasks import Move


@dataclass
class Trial:
    spec: TrainingSpec
    block: Block
    layout: Layout
    numbers: Numbers
    agents: Agents
    recorder: Recorder
    number: Lanes

    def sweep(self, states: Value) -> None:
        """One step from each state in turn. All lanes are in the same state, so rows load whole."""
        self._visit(None, 0)
        if self.spec.task.records:
            for state in range(states - 1):
                self._visit(state, state + 1)
        else:
            with self.block.code.loop(states - 1) as state:
                self._visit(state, state + 1)
        self._visit(states - 1, None)

    def _visit(self, state: Value | None, following: Value | None) -> None:
        """Learn in one state, and choose in the next. The two rarely wait for each other, and so overlap."""
        masks, actions = self.layout.masks, range(self.spec.task.actions)

        def learn(rows: Rows, chosen: list[Value]) -> None:
            self.take(rows, state, pick(chosen, actions), self._moment(state, OUTCOME))

        def choose(rows: Rows, chosen: list[Value]) -> None:
            uniform = self._uniform(rows, self._moment(following, CHOICE))
            for place, mask in enumerate(self._choose(rows, following, uniform)):
                rows[masks, place] = mask

        parts = [learn] * (state is not None) + [choose] * (following is not None)
        with self.block.vectors() as rows:
            chosen = [rows[masks, place] for place in actions[:-1]]
            # Where either order will do, the longer chain of work is best begun first.
            for part in parts[::-1] if self.spec.rules.keeps_to_its_state else parts:
                part(rows, chosen)
        if state is not None:
            self.recorder.end_step(self.number, state)

    def walk(self) -> None:
        """Move until a terminal transition or the last step. Lanes whose trial has ended stand idle."""
        block, layout, task, code = self.block, self.layout, self.spec.task, self.block.code
        ahead, traces = self.spec.rules.chooses_ahead, self.recorder.traces
        one_step = task.ends == "always" and not traces
        idles = task.ends != "never" and not one_step
        starting, choosing = self._moment(0, START), self._moment(0, CHOICE)
        if task.states != 1 or ahead or idles:
            with block.vectors() as rows:
                rows[layout.state] = start = task.start(self.numbers.tables, self._drawer(rows, starting))
                rows[layout.moving] = True
                if ahead:
                    rows[layout.action] = self._action(rows, start, choosing)

        with code.loop(1 if one_step else block.job["steps in a trial"]) as step:
            now, then = self._moment(step + ahead, CHOICE), self._moment(step, OUTCOME)
            moved = Variable(code, "bool", False)
            with block.vectors() as rows:
                moving = rows[layout.moving] if idles else True
                with code.when(moving | traces):  # a trace has entries for idle steps too
                    moved.set(True)
                    state = 0 if task.states == 1 else rows[layout.state]
                    action = (
                        one_of(rows[layout.action], task.actions)
                        if ahead
                        else self._action(rows, state, now, moving)
                    )
                    move = self.take(rows, state, action, then, moving, now if ahead else None)
                    if task.states != 1 and not one_step:
                        rows[layout.state] = move.next_state
                    if idles:
                        rows[layout.moving] = moving & invert(move.terminal)
            self.recorder.end_step(self.number, step)
            code.break_if(~moved.get())

    def take(
        self,
        rows: Rows,
        state: Value,
        action: Value,
        when: Pair,
        active: Value = True,
        ahead: Pair | None = None,
    ) -> Move:
        """Act, and learn from it. If there is a moment `ahead`, the next action is chosen in between."""
        task = self.spec.task
        threshold = partial(self.numbers.by_chance, rows, "thresholds", length=task.edges)
        move = task.move(
            self.numbers.tables, state * task.actions + action, threshold, self._drawer(rows, when)
        )
        step = move._asdict() | {"state": state, "action": action, "trial": self.number}
        step["reward"] = self.numbers.reward(rows, step.pop("kind"))
        if ahead:
            chosen = self._action(rows, move.next_state, ahead, active & invert(move.terminal))
            rows[self.layout.action] = step["next_action"] = where(move.terminal, 0, chosen)
        self.recorder.step(rows, step, self.agents.learn(rows, active, **step), active)
        return move

    def _action(self, rows: Rows, state: Value, when: Pair, active: Value = True) -> Value:
        return pick(
            self._choose(rows, state, self._uniform(rows, when), active), range(self.spec.task.actions)
        )

    def _choose(self, rows: Rows, state: Value, uniform: Lanes, active: Value = True) -> list[Value]:
        """For each action but the last, whether it or an earlier one is taken."""
        weights, total = self.agents.chances(rows, "choose", state, self.number, active)
        reach = uniform * total
        return [reach < bound for bound in accumulate(weights[:-1])]

    def _moment(self, step: Value, purpose: int) -> Pair:
        return draws.moment(self.number, step, purpose)

    def _drawer(self, rows: Rows, when: Pair) -> Callable[[], Lanes]:
        return lambda: draws.draw((rows[self.layout.key, 0], rows[self.layout.key, 1]), when)

    def _uniform(self, rows: Rows, when: Pair) -> Lanes:
        return draws.as_uniform(self._drawer(rows, when)())
