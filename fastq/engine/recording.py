"""What training writes out: at each step, at each trial and at the end."""

import math
from collections.abc import Callable, Mapping

from fastq.compiler.lanes import Lanes, Value, where
from fastq.compiler.rows import Rows, Table
from fastq.engine.agents import Agents
from fastq.engine.blocks import OVERFLOW, Block, watched
from fastq.engine.finding import Finder
from fastq.engine.layout import Layout
from fastq.engine.numbers import Numbers
from fastq.engine.rpe import RpeByPair, RpeCourse
from fastq.engine.spec import TrainingSpec

# What a trace can hold of each step, and its padding after a trial's end.
TRACE: dict[str, Value] = {"state": -1, "action": -1, "reward": math.nan, "rpe": math.nan, "next_state": -1}
TRACE |= {"drug": False, "natural": False, "terminal": False}
POLICY = "final_policy"


class Recorder:
    def __init__(
        self,
        spec: TrainingSpec,
        block: Block,
        layout: Layout,
        numbers: Numbers,
        agents: Agents,
        states: Value,
    ) -> None:
        self.spec, self.block, self.layout, self.agents, self.states = spec, block, layout, agents, states
        self.code, self.wanted, self.numbers = block.code, spec.outputs, numbers
        self.totals = {name: table for name, table in layout.totals.items() if name in self.wanted}
        self.follows_rpe = "rpe_roughness" in self.wanted or "peak_rpe_trial" in self.wanted
        self.averages_rpe = self.follows_rpe or "mean_rpe" in self.wanted
        ends_vary = spec.walks and spec.task.ends == "sometimes"
        self.counts_steps = ends_vary and (self.averages_rpe or "steps" in self.wanted)
        self.trace = {
            part: Table(layout.outbox.first + place, (), block.job[f"step_{part} out"].dtype)
            for place, part in enumerate(part for part in TRACE if f"step_{part}" in self.wanted)
        }
        self.traces = bool(self.trace)
        self.by_pair, self.course = RpeByPair(layout, spec.walks), RpeCourse(layout)
        with block.vectors() as rows:
            rows[layout.overflow], rows[layout.found_since] = 0, 0
            self.course.clear(rows)
            self._clear(rows)

    def _clear(self, rows: Rows) -> None:
        layout = self.layout
        if self.averages_rpe:
            rows[layout.rpe_sum] = 0
        if self.counts_steps:
            rows[layout.steps] = 0
        for table in self.totals.values():
            rows.fill(table, 0)
        if "rpe" in self.wanted:
            self.by_pair.clear(rows)

    def step(self, rows: Rows, step: Mapping[str, Value], delta: Value, active: Value) -> None:
        layout, state, action = self.layout, step["state"], step["action"]

        def add(table: Table, value: Value, *position: Value) -> None:
            rows.write(table, [(position, rows[table, *position] + value)], active)

        if self.averages_rpe:
            add(layout.rpe_sum, delta)
        else:
            self._watch(rows, delta, active)
        if self.counts_steps:
            add(layout.steps, 1)
        additions = {
            "reward": (step["reward"],),
            "doses": (where(step["drug"], 1, 0),),
            "natural_rewards": (where(step["natural"], 1, 0),),
            "choices_by_state": (1, state, action),
        }
        for name, table in self.totals.items():
            if name in additions:
                add(table, *additions[name])
        if "choices" in self.totals:
            for each in range(self.spec.task.actions):
                add(self.totals["choices"], where(action == each, 1, 0), each)
        if "rpe" in self.wanted:
            self.by_pair.add(rows, state, action, delta, active)
        for part, table in self.trace.items():
            rows[table] = where(active, delta if part == "rpe" else step[part], TRACE[part])

    def end_step(self, trial: Lanes, step: Value) -> None:
        for part, table in self.trace.items():
            self.block.send(f"step_{part}", trial * self.block.job["steps in a trial"] + step, table)

    def end_trial(self, trial: Lanes) -> None:
        block, layout = self.block, self.layout
        for name, table in ({"rpe": layout.rpe} | self.totals | layout.memories).items():
            if name in self.wanted:
                block.send_any(name, trial * table.size, table, layout.outbox, self._is_real(name))
        self._send("steps", self._steps, trial)
        with block.vectors() as rows:
            if "reward" in self.wanted:
                self._watch(rows, rows[self.totals["reward"]])
            if self.averages_rpe:
                self._watch(rows, mean_rpe := rows[layout.rpe_sum] / self._steps(rows))
            if self.follows_rpe:
                self.course.add(rows, trial, mean_rpe)
            if "mean_rpe" in self.wanted:
                rows[layout.outbox, 0] = mean_rpe
            self._clear(rows)
        if "mean_rpe" in self.wanted:
            block.send("mean_rpe", trial, block.outbox("mean_rpe", layout.outbox))
        if "found_trial" in self.wanted or "found_natural" in self.wanted:
            self._look_for_the_natural_reward(trial)

    def _look_for_the_natural_reward(self, trial: Lanes) -> None:
        block, since = self.block, self.layout.found_since
        finder = Finder(self.spec, block, self.layout, self.numbers, self.agents, trial)
        is_due = "found_trial" in self.wanted or trial == block.job["trials"] - 1
        with self.code.when(is_due), block.vectors() as rows:
            rows[since] = where(finder.has_found(rows), rows[since], trial + 1)

    def end(self) -> None:
        block, layout, trials = self.block, self.layout, self.block.job["trials"]

        def found_trial(rows: Rows) -> Value:
            since = rows[layout.found_since]
            return where(since < trials, since.to(self.code.real), math.nan)

        for name, table in layout.memories.items():
            if f"{name}_final" in self.wanted:
                block.send_any(f"{name}_final", 0, table, layout.outbox, self._is_real(name))
        self._send("found_natural", lambda rows: rows[layout.found_since] < trials)
        self._send("found_trial", found_trial)
        self._send("peak_rpe_trial", lambda rows: rows[layout.peak_trial])
        self._send("rpe_roughness", lambda rows: self.course.roughness(rows, trials))
        if POLICY in self.wanted:
            self._send_policy(trials - 1)
        self._check_for_overflow()

    def _send_policy(self, trial: Value) -> None:
        with self.code.loop(self.states) as state:
            with self.block.vectors() as rows:
                weights, total = self.agents.chances(rows, "final_policy", state, trial)
                for action, weight in enumerate(weights):
                    rows[self.layout.policy, action] = weight / total
            self.block.send(POLICY, state * self.spec.task.actions, self.layout.policy)

    def _check_for_overflow(self) -> None:
        block, layout = self.block, self.layout
        with block.vectors() as rows:
            if "rpe_roughness" in self.wanted:
                self._watch(rows, rows[layout.change_squares])
            for table in layout.memories.values():
                with block.rows(rows.lane).entries(table) as entry:
                    self._watch(block.rows(rows.lane), entry)
            block.fail_if(rows, block.rows(rows.lane)[layout.overflow] != 0, OVERFLOW)

    def _is_real(self, name: str) -> Callable[[Value], Value] | None:
        """For a memory that has entries for unavailable actions, whether an entry is not one of those."""
        dims = self.spec.rules.memories.get(name, ())
        if not (self.spec.rules.is_restricted and {"state", "action"} <= {*dims}):
            return None
        shape = self.layout.memories[name].shape

        def position(offset: Value, dim: str) -> Value:
            axis = dims.index(dim)
            outer = offset // math.prod(shape[axis + 1 :])
            return outer - outer // shape[axis] * shape[axis]

        actions = self.spec.task.actions
        return lambda offset: self.numbers.is_available(
            position(offset, "state") * actions + position(offset, "action")
        )

    def _send(self, name: str, compute: Callable[[Rows], Value], column: Value = 0) -> None:
        if name in self.wanted:
            outbox = self.block.outbox(name, self.layout.outbox)
            with self.block.vectors() as rows:
                rows[outbox] = compute(rows)
            self.block.send(name, column, outbox)

    def _steps(self, rows: Rows) -> Value:
        if self.counts_steps:
            return rows[self.layout.steps]
        is_one_step = self.spec.walks and self.spec.task.ends == "always"
        return 1 if is_one_step else self.block.job["steps in a trial"]

    def _watch(self, rows: Rows, value: Value, active: Value = True) -> None:
        rows.write(self.layout.overflow, [((), watched(rows[self.layout.overflow], value))], active)
