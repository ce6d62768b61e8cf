"""One trial for a block of agents: a sweep over the states, or a walk through them.

A protocol only decides which steps are taken. `Trial.take` is the one place where an agent learns.
"""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from fastq.compiler.code import Variable
from fastq.compiler.kept import KeptRows
from fastq.compiler.lanes import Lanes, Value, in_lanes, invert, pick, where
from fastq.compiler.rows import Rows
from fastq.engine import draws
from fastq.engine.agents import Agents
from fastq.engine.blocks import Block
from fastq.engine.draws import CHOICE, OUTCOME, START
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
        task, block = self.spec.task, self.block
        gathers = not task.records and (task.outcomes > 1 or task.numbers_actions)
        # Where either order will do, the longer chain of work is best begun first.
        chooses_first = self.spec.rules.keeps_to_its_state and not gathers
        with block.passes() if gathers else block.vectors() as rows:
            action = self._held(rows)
            if following is not None and chooses_first:
                self._hold(rows, self._choose(rows, following, following))
            if state is not None:
                self.take(rows, state, action, state)
            if following is not None and not chooses_first:
                self._hold(rows, self._choose(rows, following, following))
        if state is not None:
            self.recorder.end_step(self.number, state)

    def walk(self) -> None:
        """Move until a terminal transition or the last step. Lanes whose trial has ended stand idle."""
        block, layout, task, code = self.block, self.layout, self.spec.task, self.block.code
        if task.states != 1 or self._holds_actions or self._idles:
            self._start()
        with code.loop(1 if self._takes_one_step else block.job["steps in a trial"]) as step:
            moved = Variable(code, "bool", False)
            # A trace has entries for idle steps too.
            with block.passes(layout.moving if self._idles and not self.recorder.traces else None) as vector:
                moved.set(True)
                self._walk_one_step(vector, step)
            self.recorder.end_step(self.number, step)
            code.break_if(~moved.get())

    @property
    def _takes_one_step(self) -> bool:
        return self.spec.task.ends == "always" and not self.recorder.traces

    @property
    def _idles(self) -> bool:
        return self.spec.task.ends != "never" and not self._takes_one_step

    @property
    def _holds_actions(self) -> bool:
        """Whether a walker begins a step with its action chosen.

        One that gathers chooses at the end of the step before, while it stores what it learnt: the one
        takes only the processor's vector units, and the other only its scalar ones.
        """
        return self.spec.rules.chooses_ahead or (self.layout.gathers and not self._takes_one_step)

    def _start(self) -> None:
        layout = self.layout
        with self.block.vectors() as vector:
            rows = KeptRows(vector, layout.kept, None)
            start = self.spec.task.start(self.numbers.tables, partial(self._draw, rows, 0, START))
            rows[layout.state], rows[layout.moving] = start, True
            rows.head_for(start)
            rows.arrive()
            if self._holds_actions:
                self._hold(rows, self._choose(rows, start, 0))

    def _walk_one_step(self, vector: Rows, step: Value) -> None:
        layout, task = self.layout, self.spec.task
        state = 0 if task.states == 1 else vector[layout.state]
        rows, moving = KeptRows(vector, layout.kept, state), vector[layout.moving] if self._idles else True
        if self._holds_actions:
            action = self._held(rows)
        else:
            action = self._action(self._choose(rows, state, step, moving))
        move = self.take(rows, state, action, step, moving)
        goes_on = moving & invert(move.terminal)
        if task.states != 1 and not self._takes_one_step:
            rows.arrive()
            rows[layout.state] = move.next_state
        if self._idles:
            rows[layout.moving] = goes_on
        if self._holds_actions and not self.spec.rules.chooses_ahead:
            goes_on &= step + 1 < self.block.job["steps in a trial"]
            self._hold(rows, self._choose(rows, move.next_state, step + 1, goes_on))

    def take(self, rows: Rows, state: Value, action: Value, step: Value, active: Value = True) -> Move:
        """Act, and learn from it. A model that chooses ahead picks its next action in between."""
        task, thresholds = self.spec.task, partial(self.numbers.thresholds, rows)
        drawn = partial(self._draw, rows, step, OUTCOME)
        record = task.record(self.numbers.tables, state, action, thresholds, drawn)
        self._cut(rows)
        move = task.decode(record)
        rows.head_for(move.next_state)
        told = move._asdict() | {"state": state, "action": action, "trial": self.number}
        told["reward"] = self.numbers.reward(rows, told.pop("kind"))
        if self.spec.walks and self.spec.rules.chooses_ahead:
            masks = self._choose(rows, move.next_state, step + 1, active & invert(move.terminal))
            rows[self.layout.action] = told["next_action"] = where(move.terminal, 0, self._action(masks))
        self.recorder.step(rows, told, self.agents.learn(rows, active, **told), active)
        return move

    def _choose(self, rows: Rows, state: Value, step: Value, active: Value = True) -> list[Value]:
        """For each action but the last, whether it or an earlier one is taken."""
        uniform = draws.as_uniform(self._draw(rows, step, CHOICE))
        weights, total = self.agents.chances(rows, "choose", state, self.number, active)
        reach = uniform * total
        self._cut(rows)
        return [reach < bound for bound in accumulate(weights[:-1])]

    def _cut(self, rows: Rows) -> None:
        """Shorten the passes of a walk in a small world. Elsewhere, each gather makes a cut of its own."""
        if self.spec.walks and not self.layout.gathers:
            rows.code.cut()

    def _action(self, masks: list[Value]) -> Value:
        action = pick(masks, range(self.spec.task.actions))
        return in_lanes(action) if self.spec.task.numbers_actions else action

    def _hold(self, rows: Rows, masks: list[Value]) -> None:
        """Keep a choice for the next step."""
        if self._holds_masks:
            for place, mask in enumerate(masks):
                rows[self.layout.masks, place] = mask
        else:
            rows[self.layout.action] = self._action(masks)

    def _held(self, rows: Rows) -> Value:
        if self._holds_masks:
            return self._action([rows[self.layout.masks, place] for place in range(self.layout.masks.size)])
        return rows[self.layout.action]

    @property
    def _holds_masks(self) -> bool:
        return not (self.spec.walks or self.spec.task.numbers_actions)

    def _draw(self, rows: Rows, step: Value, purpose: int) -> Lanes:
        key = rows[self.layout.key, 0], rows[self.layout.key, 1]
        return draws.draw(key, draws.moment(self.number, step, purpose))
