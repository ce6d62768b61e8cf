"""`Replayer`: one model and one table of choices, with the kernel that joins them."""

import math
import reprlib
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.compiler import graph
from fastq.compiler.errors import ModelError
from fastq.compiler.kernels import arguments_of, cpu_kernel
from fastq.engine.blocks import OVERFLOW
from fastq.engine.cpu import Cpu, addresses, aligned
from fastq.engine.replay import Replay, ReplayLayout
from fastq.engine.rules import STEP
from fastq.engine.scoring import for_replay
from fastq.fitting.choices import Choices
from fastq.models import naming
from fastq.models.declarations import Memory
from fastq.models.model import Model, declared, settings
from fastq.models.tracing import Form, rules_of
from fastq.request.models import MAX_NUMBERS

SCORES = {"log_likelihood": None, "fault": "int32", "fault_step": "int32"}  # None is the kernel's own type


class Replayer:
    def __init__(
        self,
        model: Model,
        choices: Choices,
        varied: Collection[str],
        real: str = "float64",
        record: Collection[str] = (),
    ) -> None:
        """`varied` names the parameters that candidates set. `record` names outputs beside the scores."""
        self.model, self.choices, self.real = model, choices, real
        kind, shape = type(model), choices.available.shape
        naming.check_complete(kind)
        remembered = sum(math.prod(each.shape(*shape)) for each in declared(kind, Memory).values())
        if remembered > MAX_NUMBERS:
            raise ValueError(
                f"{kind.__name__} would remember {remembered:,} numbers here; the limit is {MAX_NUMBERS:,}"
            )
        form = Form.of(model, shape, not choices.available.all(), varied)
        self.traced = {form: rules_of(kind, form)}
        self.rules = rules = for_replay(self.traced[form])
        varying = tuple(place for place, each in enumerate(rules.numbers) if graph.depends_on(each, varied))
        target, block = Cpu.arrange("evaluate", real, remembered)
        self.spec = Replay(
            target, block, rules, len(choices.states), len(choices.actions), varying, (*SCORES, *record)
        )
        self._rows, self._settings = ReplayLayout(self.spec).rows, settings(model)
        self._varying = [rules.numbers[place] for place in varying]

        shared = np.zeros(len(rules.numbers) + 1, real)
        fixed = [place for place in range(len(rules.numbers)) if place not in varying]
        with np.errstate(all="ignore"):  # the kernel reports what is not finite
            shared[fixed] = graph.evaluate(
                [rules.numbers[place] for place in fixed], self._settings.__getitem__
            )
        steps = {
            name: each for name, each in choices.steps.items() if name in (*STEP, "begins_trial", "afresh")
        }
        steps["reward"] = steps["reward"].astype(real, copy=False)
        if rules.chooses_ahead:
            steps["next_action"] = self._next_actions()
        tables = steps | {"available": choices.available, "shared": shared}
        self._tables = {name: np.ascontiguousarray(table) for name, table in tables.items()}
        # Compile now, so that no thread has to.
        job = self._job(np.empty(0, int), 0, {}, dict.fromkeys(record, 1))
        self._kernel = cpu_kernel(self.spec, arguments_of(job))

    def run(
        self, subjects: Array, values: Mapping[str, Array], columns: Mapping[str, int] = {}
    ) -> dict[str, Array]:
        """Each output as [column, subject, candidate], from values that broadcast to [subject, candidate].

        `columns` has the room that each recorded output needs.
        A candidate that meets a fault has a log-likelihood of NaN.
        """
        candidates = max((each.shape[-1] for each in values.values()), default=1)
        job = self._job(subjects, candidates, values, columns)
        memory = aligned(self._rows * self.spec.shape.stride, self.real)
        self._kernel(memory, addresses(job), 0, len(subjects))
        return {name: job[f"{name} out"] for name in self.spec.outputs}

    def _job(
        self, subjects: Array, candidates: int, values: Mapping[str, Array], columns: Mapping[str, int]
    ) -> dict[str, Any]:
        shape, agents = (len(subjects), candidates), len(subjects) * candidates
        own = np.zeros((len(self._varying), agents + self.spec.shape.agents), self.real)
        if agents:
            with np.errstate(all="ignore"):
                numbers = graph.evaluate(self._varying, {**self._settings, **values}.__getitem__)
                for row, number in enumerate(numbers):
                    own[row, :agents].reshape(shape)[...] = number
        job: dict[str, Any] = self._tables | {
            "own": own,
            "own stride": own.shape[1],
            "candidates": candidates,
            "first step": self.choices.starts[subjects],
            "end step": self.choices.starts[subjects + 1],
        }
        outputs = {name: np.empty((1, *shape), dtype or self.real) for name, dtype in SCORES.items()}
        outputs |= {name: np.full((size, *shape), np.nan, self.real) for name, size in columns.items()}
        for name, output in outputs.items():
            job |= {f"{name} out": output, f"{name} stride": agents}
        return job

    def fault(self, subject: int, values: Mapping[str, Any], columns: Mapping[str, int] = {}) -> Exception:
        """The error that says why these values gave this subject no likelihood."""
        candidate = {name: np.full((1, 1), each) for name, each in values.items()}
        found = self.run(np.array([subject]), candidate, columns)
        check, step = found["fault"].item(), self.choices.starts[subject] + found["fault_step"].item()
        given = "".join(f", {name} = {value:.6g}" for name, value in values.items())
        who = f"subject {self.choices.subjects['subject'].values[subject]}"
        if check == OVERFLOW:
            return OverflowError(f"values overflow {self.real} ({who}{given})")
        line, problem = self.rules.checks[check][1]
        return ModelError(f"{problem} ({who}, trial {self.choices.steps['table_trial'][step]}{given})", line)

    def check_order(self, subjects: Array, values: Mapping[str, Array]) -> None:
        """Warn if the table lists its labels in another order, and the model can tell the difference."""
        orders = {"states": self.choices.listed_states, "actions": self.choices.listed_actions}
        if not any(orders.values()):
            return
        own, other = (
            Replayer(self.model, each, values, self.real).run(subjects, values)["log_likelihood"]
            for each in (self.choices, self.choices.as_listed())
        )
        if not np.allclose(own, other, rtol=np.finfo(self.real).eps ** 0.5, equal_nan=True):
            given = ", ".join(f"{name}={reprlib.repr(list(each))}" for name, each in orders.items() if each)
            warnings.warn(
                f"{self.model!r} tells states or actions by position, and sees them sorted, which is not the "
                f"order of the table's categories; for that order, pass read_choices(data, {given})",
                stacklevel=4,
            )

    def _next_actions(self) -> Array:
        """What a model that chooses ahead is told. A walk that is cut off leaves its last choice unseen."""
        steps, starts = self.choices.steps, self.choices.starts
        goes_on = ~np.roll(steps["begins_trial"], -1) & (np.roll(steps["state"], -1) == steps["next_state"])
        unseen = ~(steps["terminal"] | goes_on)
        if unseen.any():
            step = unseen.argmax()
            subject = self.choices.subjects["subject"].values[np.searchsorted(starts, step, "right") - 1]
            raise ValueError(
                f"{self.model!r} learns from its next action, and the data have none after a step of subject "
                f"{subject}'s trial {steps['table_trial'][step]}; each trial must end in a terminal step"
            )
        return np.where(steps["terminal"], 0, np.roll(steps["action"], -1)).astype(np.int32)
