"""`Trial`: how agents choose, act and learn in one step, under any protocol."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from fastq.compiler.lanes import Lanes, Value, in_lanes, invert, pick, where
from fastq.compiler.rows import Rows
from fastq.engine import draws
from fastq.engine.agents import Agents
from fastq.engine.blocks import Block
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

    def choose(self, rows: Rows, state: Value, step: Value, active: Value = True) -> Value:
        """The action that each agent takes."""
        return self._action(self._masks(rows, state, step, active))

    def choose_early(self, rows: Rows, state: Value, step: Value, active: Value = True) -> None:
        """Keep the choice until its step comes, and asks for it as `chosen`."""
        masks = self._masks(rows, state, step, active)
        if self.layout.masks:
            for place, mask in enumerate(masks):
                rows[self.layout.masks, place] = mask
        else:
            rows[self.layout.action] = self._action(masks)

    def chosen(self, rows: Rows) -> Value:
        if masks := self.layout.masks:
            return self._action([rows[masks, place] for place in range(masks.size)])
        return rows[self.layout.action]

    def take(self, rows: Rows, state: Value, action: Value, step: Value, active: Value = True) -> Move:
        """Act, and learn from it. A model that chooses ahead picks its next action in between."""
        task, thresholds = self.spec.task, partial(self.numbers.thresholds, rows)
        drawn = partial(self.draw, rows, step, draws.OUTCOME)
        record = task.record(self.numbers.tables, state, action, thresholds, drawn)
        rows.code.cut()
        move = task.decode(record)
        rows.head_for(move.next_state)
        told = move._asdict() | {"state": state, "action": action, "trial": self.number}
        told["reward"] = self.numbers.reward(rows, told.pop("kind"))
        if self.spec.rules.chooses_ahead:
            following = self.choose(rows, move.next_state, step + 1, active & invert(move.terminal))
            rows[self.layout.action] = told["next_action"] = where(move.terminal, 0, following)
        delta = self.agents.learn(rows, active, **told)
        self.recorder.step(rows, told, delta, active)
        return move

    def draw(self, rows: Rows, step: Value, purpose: int) -> Lanes:
        key = rows[self.layout.key, 0], rows[self.layout.key, 1]
        return draws.draw(key, draws.moment(self.number, step, purpose))

    def _masks(self, rows: Rows, state: Value, step: Value, active: Value) -> list[Value]:
        """For each action but the last, whether it or an earlier one is taken."""
        uniform = draws.as_uniform(self.draw(rows, step, draws.CHOICE))
        weights, total = self.agents.chances(rows, "choose", state, self.number, active)
        reach = uniform * total
        rows.code.cut()
        return [reach < bound for bound in accumulate(weights[:-1])]

    def _action(self, masks: list[Value]) -> Value:
        action = pick(masks, range(self.spec.task.actions))
        return in_lanes(action) if self.spec.task.numbers_actions else action
