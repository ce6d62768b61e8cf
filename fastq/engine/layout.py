"""The rows of working memory that a kernel needs."""

from typing import Any

from fastq.compiler.lanes import Value
from fastq.compiler.rows import Table
from fastq.compiler.shuffles import GROUP
from fastq.engine.rules import Rules
from fastq.engine.spec import TrainingSpec

MOST_KEPT_ACTIONS = 16  # with more, a walker does not keep a copy of its state's row


class ModelLayout:
    """What a model needs, under any protocol."""

    def __init__(self, rules: Rules, real: str) -> None:
        self.rows: Value = 0
        self._real = real
        self.memories: dict[str, Table] = {}
        self.scratch = self._add(max((plan.scratch_rows for plan in rules.plans.values()), default=0)).first

    def _add(self, *shape: Value, dtype: str = "", **options: Any) -> Table:
        table = Table(self.rows, shape, dtype or self._real, **options)
        self.rows += table.size
        return table


class Layout(ModelLayout):
    """For training. A table that is not needed has no rows."""

    def __init__(self, spec: TrainingSpec, states: Value) -> None:
        super().__init__(spec.rules, spec.target.real)
        self._spec, self._states, self._actions = spec, states, spec.task.actions
        self._walks_in_vectors = spec.walks and spec.target.width > 1
        self.gathers = self._walks_in_vectors and not spec.task.is_small
        self._add_for_protocols()
        self._add_for_recording()
        self._add_memories()
        self._add_by_state()
        self._add(GROUP)  # a group may be read from a table's last entry on

    def _add_for_protocols(self) -> None:
        spec, add = self._spec, self._add
        self.key = add(2, dtype="int32")
        self.column, self.until = add(dtype="int32"), add(dtype="int32")  # the agent's place in its schedule
        self.numbers = add(len(spec.varying))
        self.rewards = add(spec.task.kinds if spec.rewards_vary else 0)
        self.state, self.action, self.moving = add(dtype="int32"), add(dtype="int32"), add(dtype="bool")
        holds_masks = not (spec.walks or spec.task.numbers_actions)
        self.masks = add(self._actions - 1, dtype="bool") if holds_masks else None  # in place of `action`

    def _add_for_recording(self) -> None:
        add, wanted = self._add, self._spec.outputs
        traced = sum(name.startswith("step_") for name in wanted)
        self.outbox, self.policy = add(max(GROUP, traced)), add(self._actions)
        self.steps, self.rpe_sum, self.overflow = add(), add(), add()
        counts = {"doses": (), "natural_rewards": (), "choices": (self._actions,)}
        self.totals = {name: add(*shape, dtype="int32") for name, shape in counts.items() if name in wanted}
        self.totals["reward"] = add()
        self.found_since, self.peak_trial = add(dtype="int32"), add(dtype="int32")
        self.peak_rpe, self.last_rpe = add(), add()
        self.change_mean, self.change_squares, self.change_carry = add(), add(), add()

    def _add_memories(self) -> None:
        spec, rules = self._spec, self._spec.rules
        shared = rules.shared_memories({rules.numbers[number] for number in spec.varying})
        # Those by state come last, so that the others' rows are known even if the number of states is not.
        for name in sorted(rules.memories, key=lambda name: rules.memories[name][:1] == ("state",)):
            self.memories[name] = Table(0, (), self._real, "shared") if name in shared else self._memory(name)
        self.kept: dict[Table, Table] = {}  # a copy of each memory's row for the state that a walker is in
        if self._walks_in_vectors and spec.task.states != 1 and self._actions <= MOST_KEPT_ACTIONS:
            for name, table in self.memories.items():
                if rules.is_read_by_state(name):
                    self.kept[table] = self._add(*table.shape[1:])

    def _memory(self, name: str) -> Table:
        spec, dims = self._spec, self._spec.rules.memories[name]
        shape = [self._actions if dim == "action" else self._states for dim in dims]
        if not spec.rules.picks_states_of(name):
            return self._add(*shape)
        if not spec.walks and dims == ("state", "action") and _looks_ahead(spec, name):
            return self._add(*shape, maxima=self._add(self._states))
        return self._add(*shape, order="agents" if self.gathers else "lanes")

    def _add_by_state(self) -> None:
        spec, add, states, actions = self._spec, self._add, self._states, self._actions
        order, wanted = "agents" if self.gathers else "lanes", spec.outputs
        self.rpe = add(states if "rpe" in wanted else 0, actions, order=order)
        self.counts = add(states if "rpe" in wanted and spec.walks else 0, actions, order=order)
        searches = not spec.task.starts_anywhere and ("found_natural" in wanted or "found_trial" in wanted)
        self.reached, self.open = (add(states if searches else 0, dtype="bool") for _ in range(2))
        if "choices_by_state" in wanted:
            self.totals["choices_by_state"] = add(states, actions, dtype="int32")


def _looks_ahead(spec: TrainingSpec, memory: str) -> bool:
    """Whether learning asks for the largest entry of a row. A sweep then keeps each row's at hand."""
    return any(
        node.op == "reduce"
        and node.detail[0] == "maximum"
        and node.args[0].args[:1] == (spec.rules.plans["learn"].memories.get(memory),)
        for node in spec.rules.programs["learn"].nodes
    )
