"""`Variant`: the cells of a grid that share their kernels, and the jobs that those kernels are given."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.compiler import graph
from fastq.config import Config
from fastq.engine.device import Device
from fastq.engine.evaluation import ASSESSMENTS, Evaluation, rows_needed
from fastq.engine.layout import MOST_SELECTED_PAIRS, Layout
from fastq.engine.recording import POLICY
from fastq.engine.rules import Rules
from fastq.engine.tasks import Task
from fastq.engine.training import Training
from fastq.models.declarations import Memory, Parameter
from fastq.models.model import declared
from fastq.models.naming import gamma_of
from fastq.run.schedule import Schedule, varying_fields
from fastq.run.tables import FEW_EDGES, Tables, padded
from fastq.worlds.optima import Optima

MOST_UNROLLED = 1200  # operations in a trial; past this, the compile would cost more than it gains
MOST_LANES = 256  # in a block, on any device


class Cohort(NamedTuple):
    """The agents of one call."""

    labels: Array
    cells: Array  # each agent's; empty if nothing is swept
    swept: Mapping[str, Array]  # each field's value in each cell


class Sharing(NamedTuple):
    """Whether the kernel must also serve the request's other worlds."""

    structures: bool
    sizes: bool


class Variant:
    def __init__(
        self,
        config: Config,
        rules: Rules,
        tables: Tables,
        swept: tuple[str, ...],
        wanted: tuple[str, ...],
        device: type[Device],
        sharing: Sharing,
    ) -> None:
        self.config, self.rules, self.tables, self.real = config, rules, tables, tables.dtype
        self.varying = varying_fields(config, swept)
        self.assessments = tuple(name for name in wanted if name in ASSESSMENTS)
        outputs = (
            *(name for name in wanted if name not in ASSESSMENTS),
            *[POLICY] * (bool(self.assessments) and POLICY not in wanted),
        )
        states, actions = tables.world.shape
        size = sum(
            math.prod(each.shape(states, actions)) for each in declared(type(config.model), Memory).values()
        )
        target, shape = device.arrange(config.protocol, self.real, size)
        varying = [
            place
            for place, number in enumerate(rules.numbers)
            if any(
                node.op == "parameter" and node.detail in self.varying for node in graph.ancestry([number])
            )
        ]
        self.training = Training(
            target=target,
            shape=shape,
            rules=rules,
            task=self._told(sharing, target.processor),
            walks=config.protocol == "walk",
            varying=tuple(varying),
            rewards_vary="rewards" in self.varying,
            outputs=outputs,
        )
        self.layout = Layout(self.training, states)
        own_problems = bool(self.varying & {"gamma", "rewards"})
        self.evaluation = Evaluation(*device.arrange("evaluate", self.real), self.assessments, own_problems)
        self.evaluation_rows = rows_needed(states, actions)

    def _told(self, sharing: Sharing, processor: str) -> Task:
        """The more a kernel knows of its world the faster it is, and the fewer worlds it serves."""
        task, rules, (states, actions) = self.tables.task, self.rules, self.tables.world.shape
        whole = not rules.programs or any(
            "next_state" in dims
            or "state" in dims[1:]
            or (dims[:1] == ("state",) and rules.works_on_whole(name))
            for name, dims in rules.memories.items()
        )
        operations = sum(len(rules.programs[method].nodes) for method in ("choose", "learn") if not whole)
        if self.config.protocol == "walk":
            sized = states == 1 or (
                states * actions <= MOST_SELECTED_PAIRS.get(processor, 0) and not sharing.sizes
            )
        else:
            sized = bool(task.records) and not sharing.structures and operations * states <= MOST_UNROLLED
        unrolled = (
            sized
            and not sharing.structures
            and (states == 1 or (self.config.protocol == "sweep" and not whole))
        )
        least = FEW_EDGES * sharing.structures
        looks_up = task.edges and (task.outcomes > 1 or self.config.protocol == "walk")
        return task._replace(
            states=states if whole or sized else None,
            records=task.records if unrolled else None,
            kinds=max(task.kinds, least),
            edges=max(task.edges or 0, least) if looks_up else None,
            starts=task.starts if self.config.protocol == "walk" else 1,
        )

    def schedule(self, cohort: Cohort) -> Schedule:
        return Schedule(self.config, cohort.swept) if cohort.swept else self._only_schedule

    @cached_property
    def _only_schedule(self) -> Schedule:
        return Schedule(self.config, {})

    def training_job(self, cohort: Cohort, schedule: Schedule) -> dict[str, Any]:
        job = {"labels": padded(cohort.labels, MOST_LANES), "trials": self.config.num_trials}
        job |= {"steps in a trial": self.config.steps, **self.tables.training}
        if {"found_natural", "found_trial"} & {*self.training.outputs}:
            job |= self.tables.goals
        job |= self._numbers(schedule) if cohort.swept else self._only_numbers
        if "own" in job:
            job["columns"] = padded(cohort.cells * schedule.ends.shape[1], MOST_LANES)
        return job

    @cached_property
    def _only_numbers(self) -> dict[str, Any]:
        return self._numbers(self._only_schedule)

    def _numbers(self, schedule: Schedule) -> dict[str, Any]:
        """As `engine.numbers` reads them. They are worked out in float64, and rounded once."""
        spec, values = self.training, dict[graph.Node, Any]()
        cells, stretches = max(map(len, schedule.swept.values()), default=1), schedule.ends.shape[1]
        with np.errstate(all="ignore"):  # the kernel reports what is not finite
            for node in graph.ancestry(self.rules.numbers):
                if node.op in graph.OPERATIONS:
                    values[node] = graph.OPERATIONS[node.op](*(values[arg] for arg in node.args))
                else:
                    values[node] = schedule.parameter(node.detail) if node.op == "parameter" else node.value
            numbers, rewards = (
                [values[node] for node in self.rules.numbers],
                schedule.rewards(self.tables.kinds),
            )
            shared = np.zeros((stretches, len(numbers) + 1 + spec.task.kinds), self.real)
            for place, number in enumerate((*numbers, schedule.world)):
                shared[:, place] = number[0]
            shared[:, len(numbers) + 1 :][:, : len(rewards)] = rewards[:, 0].T
            job = {"shared": padded(shared), "shared_ends": schedule.ends[0]}
            if not (spec.varying or spec.rewards_vary):
                return job
            own = np.zeros(
                (len(spec.varying) + spec.task.kinds * spec.rewards_vary, cells, stretches), self.real
            )
            for row, place in enumerate(spec.varying):
                own[row] = numbers[place]
            if spec.rewards_vary:
                own[len(spec.varying) :][: len(rewards)] = rewards
        ends = np.ascontiguousarray(np.broadcast_to(schedule.ends, (cells, stretches)))
        return job | {"own": own, "own stride": cells * stretches, "own_ends": ends}

    def parameters(self, cohort: Cohort, schedule: Schedule) -> Callable[[int, int], dict[str, Any]]:
        """For `device="python"`."""
        arrays = {name: schedule.parameter(name) for name in declared(type(self.config.model), Parameter)}

        def entry(array: Array, cell: int, stretch: Any) -> Any:
            return array[min(cell, len(array) - 1), stretch if array.shape[1] > 1 else 0]

        def in_trial(agent: int, trial: int) -> dict[str, Any]:
            cell = cohort.cells[agent] if cohort.swept else 0
            stretch = np.count_nonzero(entry(schedule.ends, cell, slice(None)) <= trial)
            return {name: entry(array, cell, stretch) for name, array in arrays.items()}

        return in_trial

    def evaluation_job(
        self, cohort: Cohort, schedule: Schedule, optima: Mapping[Any, Optima]
    ) -> dict[str, Any]:
        """The policy is judged in the last trial's world."""
        config, tables = self.config, self.tables
        world = tables.worlds[schedule.world[0, -1]]
        job = tables.evaluation | {
            "rollout_steps": config.rollout_steps,
            "open_states": world.shape[0] - config.rollout_stops_at_end,
            "start": world.start_probabilities.astype(self.real),
        }
        if not {"regret", "optimal_share"} & {*self.assessments}:
            return job
        gamma = gamma_of(type(config.model))
        gamma = schedule.parameter("gamma") if isinstance(gamma, Parameter) else np.atleast_2d(gamma)
        if not (gamma.dtype.kind in "if" and ((gamma >= 0) & (gamma <= 1)).all()):
            raise ValueError("gamma: must be a number from 0 to 1, for `regret` and `optimal_share`")
        problems = np.vstack(
            _same_length(gamma[None, :, -1], schedule.rewards(tables.kinds)[..., -1])
        ).T.copy()
        if self.evaluation.own_problems:
            # Cells that share gamma and the rewards share their optimum.
            as_bytes = problems.view(f"V{problems[0].nbytes}")  # several times faster than `axis=0`
            _, firsts, problem = np.unique(as_bytes, return_index=True, return_inverse=True)
            own = problem.ravel()[np.minimum(cohort.cells, len(problems) - 1)]
            job["problems"], problems = padded(own.astype(np.int64), MOST_LANES), problems[firsts]
        else:
            problems = problems[:1]
        optimum = optima[tables, world]
        job |= {
            "gammas": problems[:, 0].astype(self.real),
            **optimum.solve(problems[:, 0], problems[:, 1:])._asdict(),
        }
        return job | {
            "reachable": optimum.reachable.astype(self.real),
            "reachable_states": int(optimum.reachable.sum()),
        }


def _same_length(*arrays: Array) -> list[Array]:
    cells = max(array.shape[1] for array in arrays)
    return [np.broadcast_to(array, (len(array), cells)) for array in arrays]
