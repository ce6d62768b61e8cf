"""`Trial`: how agents choose, act and learn in one step, under any protocol."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from fastq.compiler.lanes import Lanes, Value, in_lanes, invert, minimum, pick, where
from fastq.compiler.rows import Rows
from fastq.engine import draws
from fastq.engine.agents import Agents
from fastq.engine.blocks import Block
from fastq.engine.layout import Layout
from fastq.engine.numbers import Numbers
from fastq.engine.recording import Recorder
from fastq.engine.spec import TrainingSpec
from fastq.engine.tasks import Move

AT_ONCE = 4  # of many actions, which a first search treats as one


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
        reach, bounds = self._aim(rows, state, step, active)
        is_number = self.spec.task.numbers_actions
        if is_number and len(bounds) >= 2 * AT_ONCE:
            return _count_passed(reach, bounds)
        action = _among([reach < bound for bound in bounds])
        return in_lanes(action) if is_number else action

    def choose_early(self, rows: Rows, state: Value, step: Value, active: Value = True) -> None:
        """Keep the choice until its step comes. `chosen` then gives it."""
        if not self.layout.masks:
            rows[self.layout.action] = self.choose(rows, state, step, active)
            return
        reach, bounds = self._aim(rows, state, step, active)
        for place, bound in enumerate(bounds):
            rows[self.layout.masks, place] = reach < bound

    def chosen(self, rows: Rows) -> Value:
        if masks := self.layout.masks:
            return _among([rows[masks, place] for place in range(masks.size)])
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

    def _aim(self, rows: Rows, state: Value, step: Value, active: Value) -> tuple[Lanes, list[Value]]:
        """A random point along the actions' weights, and the bounds between one action and the next."""
        uniform = draws.as_uniform(self.draw(rows, step, draws.CHOICE))
        weights, total = self.agents.chances(rows, "choose", state, self.number, active)
        reach = uniform * total
        rows.code.cut()
        return reach, list(accumulate(weights[:-1]))


def _among(masks: list[Value]) -> Value:
    """The first place whose mask is set, or else one past the last."""
    return pick(masks, range(len(masks) + 1))


def _count_passed(reach: Lanes, bounds: list[Value]) -> Value:
    """Among many bounds, first find the right few, and then the right one of those."""
    padded = [*bounds, *[math.inf] * (-(len(bounds) + 1) % AT_ONCE)]
    coarse = [reach < bound for bound in padded[AT_ONCE - 1 :: AT_ONCE]]
    fine = [reach < pick(coarse, padded[place::AT_ONCE]) for place in range(AT_ONCE - 1)]
    count = in_lanes(_among(coarse) * AT_ONCE) + _among(fine)
    return count if len(padded) == len(bounds) else minimum(count, len(bounds))  # NaN passes the padding too
