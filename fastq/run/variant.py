"""`Variant`: the cells of a grid that share their kernels, and the jobs that those kernels are given."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array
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
from fastq.models.running import Interpreter
from fastq.request.grid import Grid
from fastq.request.payoffs import FEW_EDGES, Layer
from fastq.request.schedule import CHANCES, REWARDS, Schedule, varying_fields
from fastq.run.judging import Judge
from fastq.run.numbers import Numbers, depends_on
from fastq.run.tables import Tables, padded
from fastq.worlds.world import World

MOST_UNROLLED = 1200  # operations in a trial; past this, the compile would cost more than it gains
MOST_LANES = 256  # in a block, on any device


class Cohort(NamedTuple):
    """The agents of one call."""

    labels: Array
    cells: Array  # each agent's; empty if nothing is swept
    swept: dict[str, Array]  # each field that differs between agents, as [cell, trial]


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
        grid: Grid,
        wanted: tuple[str, ...],
        device: type[Device],
        sharing: Sharing,
    ) -> None:
        self.config, self.rules, self.tables, self.real = config, rules, tables, tables.dtype
        self.steps, varying = grid.steps_of(config), varying_fields(config, grid.by_agent)
        self.common = {
            name: grid.numbers[name].reshape(1, -1) for name in grid.numbers if name not in grid.by_agent
        }
        self.assessments = tuple(name for name in wanted if name in ASSESSMENTS)
        outputs = (
            *(name for name in wanted if name not in ASSESSMENTS),
            *[POLICY] * (bool(self.assessments) and POLICY not in wanted),
        )
        (states, actions), agents = tables.payoffs.shape, math.prod(grid.shape)
        size = sum(
            math.prod(each.shape(states, actions)) for each in declared(type(config.model), Memory).values()
        )
        target, shape = device.arrange(config.protocol, self.real, size, agents)
        self.training = Training(
            target=target,
            shape=shape,
            rules=rules,
            task=self._told(sharing, target.processor),
            walks=config.protocol == "walk",
            varying=tuple(place for place, each in enumerate(rules.numbers) if depends_on(each, varying)),
            rewards_vary=REWARDS in varying,
            chances_vary=CHANCES in varying,
            outputs=outputs,
        )
        self.layout = Layout(self.training, states)
        self.numbers = Numbers(config, self.training, tables, self.common, grid.by_trial)
        own_problems = bool(varying & {"gamma", REWARDS, CHANCES})
        self.evaluation_rows = rows_needed(states, actions)
        self.evaluation = Evaluation(
            *device.arrange("evaluate", self.real, self.evaluation_rows, agents),
            self.assessments,
            own_problems,
            CHANCES in varying,
        )

    def _told(self, sharing: Sharing, processor: str) -> Task:
        """The more a kernel knows of its world the faster it is, and the fewer worlds it serves."""
        task, rules, (states, actions) = self.tables.task, self.rules, self.tables.payoffs.shape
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
            starts=task.starts if self.config.protocol == "walk" or not task.starts_anywhere else 1,
        )

    def training_job(self, cohort: Cohort) -> dict[str, Any]:
        job = {"labels": padded(cohort.labels, by=MOST_LANES), "trials": self.config.num_trials}
        job |= {"steps in a trial": self.steps, **self.tables.training, **self.numbers.shared}
        if self.training.has_own_numbers:
            job |= self.numbers.own(cohort.swept | self.common, padded(cohort.cells, by=MOST_LANES))
        return job

    def interpreter(self, cohort: Cohort) -> Interpreter:
        """For `device="python"`."""
        schedule, payoffs = Schedule(self.config, cohort.swept | self.common), self.tables.payoffs
        arrays = {name: schedule.parameter(name) for name in declared(type(self.config.model), Parameter)}

        def entry(array: Array, cell: int, stretch: Any) -> Any:
            return array[min(cell, len(array) - 1), stretch if array.shape[1] > 1 else 0]

        def in_trial(agent: int, trial: int) -> dict[str, Any]:
            cell = cohort.cells[agent] if cohort.swept else 0
            stretch = (
                np.searchsorted(entry(schedule.ends, cell, slice(None)), trial, "right")
                if schedule.shape[1] > 1
                else 0
            )
            world = payoffs.worlds[entry(schedule.world, cell, stretch)]
            return {name: entry(array, cell, stretch) for name, array in arrays.items()} | {
                "available": world.available
            }

        return Interpreter(
            self.config.model,
            payoffs.shape,
            self.rules.is_restricted,
            self.layout.memories,
            self.real,
            in_trial,
        )

    def evaluation_job(self, cohort: Cohort, judge_of: Callable[[World, Layer], Judge]) -> dict[str, Any]:
        last = Schedule(self.config, cohort.swept | self.common, np.array([self.config.num_trials - 1]))
        world, payoffs = last.world[0, 0], self.tables.payoffs
        judge = judge_of(payoffs.worlds[world], payoffs.layer_of(world))
        return judge.job(last, self.evaluation, padded(cohort.cells, by=MOST_LANES))
