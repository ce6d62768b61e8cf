"""`Variant`: the cells of a grid that share their kernels, and the jobs that those kernels are given."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.compiler.graph import depends_on
from fastq.config import Config
from fastq.engine.device import Device, Work
from fastq.engine.evaluation import ASSESSMENTS, Evaluation, rows_needed
from fastq.engine.layout import Layout
from fastq.engine.recording import POLICY
from fastq.engine.rules import Rules
from fastq.engine.tasks import FEW_ACTIONS, Task
from fastq.engine.training import Training
from fastq.models.declarations import Memory, Parameter
from fastq.models.model import declared
from fastq.models.running import Interpreter
from fastq.request.grid import Grid
from fastq.request.payoffs import FEW_EDGES, Layer
from fastq.request.schedule import CHANCES, REWARDS, Schedule, varying_fields
from fastq.run.judging import Judge
from fastq.run.numbers import Numbers
from fastq.run.tables import Tables, padded
from fastq.worlds.world import World

MOST_UNROLLED = 1200  # operations in a trial; past this, the compile would cost more than it gains
FEW_STATES = 16  # among which a sweep with many actions selects
MOST_LANES = 256  # in a block, on any device
MANY_NUMBERS = 128  # for an agent to remember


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
            name: grid.numbers[name].reshape(1, -1) for name in grid.numbers.keys() - grid.by_agent
        }
        (states, actions), agents = tables.payoffs.shape, math.prod(grid.shape)

        self.assessments = tuple(name for name in wanted if name in ASSESSMENTS)
        outputs = [name for name in wanted if name not in ASSESSMENTS]
        outputs += [POLICY] if self.assessments and POLICY not in wanted else []
        memories = declared(type(config.model), Memory).values()
        remembered = sum(math.prod(each.shape(states, actions)) for each in memories)
        walks = config.protocol == "walk"
        work = _work(tables.task, rules, walks, remembered)
        target, shape = device.arrange(work, self.real, remembered, agents)
        self.training = Training(
            target=target,
            shape=shape,
            rules=rules,
            task=as_told(tables.task, rules, walks, sharing, target.processor),
            walks=walks,
            varying=tuple(place for place, each in enumerate(rules.numbers) if depends_on(each, varying)),
            rewards_vary=REWARDS in varying,
            chances_vary=CHANCES in varying,
            outputs=tuple(outputs),
        )
        self.layout = Layout(self.training, states)
        self.numbers = Numbers(config, self.training, tables, self.common, grid.by_trial)

        self.evaluation_rows = rows_needed(states, actions)
        self.evaluation = Evaluation(
            *device.arrange("evaluate", self.real, self.evaluation_rows, agents),
            outputs=self.assessments,
            own_problems=bool(varying & {"gamma", REWARDS, CHANCES}),
            own_chances=CHANCES in varying,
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
        arrays = {name: np.broadcast_to(each, schedule.shape) for name, each in arrays.items()}
        ends, worlds = (np.broadcast_to(each, schedule.shape) for each in (schedule.ends, schedule.world))

        def in_trial(agent: int, trial: int) -> dict[str, Any]:
            cell = cohort.cells[agent] if cohort.swept else 0
            now = cell, np.searchsorted(ends[cell], trial, "right")
            values = {name: array[now] for name, array in arrays.items()}
            return values | {"available": payoffs.worlds[worlds[now]].available}

        model, memories = self.config.model, self.layout.memories
        return Interpreter(model, payoffs.shape, self.rules.is_restricted, memories, self.real, in_trial)

    def evaluation_job(self, cohort: Cohort, judge_of: Callable[[World, Layer], Judge]) -> dict[str, Any]:
        last = Schedule(self.config, cohort.swept | self.common, np.array([self.config.num_trials - 1]))
        world, payoffs = last.world[0, 0], self.tables.payoffs
        judge = judge_of(payoffs.worlds[world], payoffs.layer_of(world))
        return judge.job(last, self.evaluation, padded(cohort.cells, by=MOST_LANES))


def _work(task: Task, rules: Rules, walks: bool, remembered: int) -> Work:
    if rules.spans_states and remembered > MANY_NUMBERS:
        return "dense"
    if not walks:
        return "sweep"
    return "roam" if not task.is_small and task.actions <= FEW_ACTIONS else "walk"


def as_told(task: Task, rules: Rules, walks: bool, sharing: Sharing, processor: str) -> Task:
    """The more a kernel knows of its world the faster it is, and the fewer worlds it serves."""
    states, least = task.states or 0, FEW_EDGES * sharing.structures
    can_unroll = bool(task.records) and not sharing.structures
    if walks:
        is_small = processor != "cuda" and task.is_small and not sharing.sizes
        knows_size, unrolls = states == 1 or is_small, can_unroll and states == 1
    else:
        knows_size = can_unroll and states * rules.operations <= MOST_UNROLLED
        unrolls = knows_size and (states == 1 or not rules.spans_states)
        # With many actions the next state is a number, and among few it is cheaper to select than gather.
        selects = task.outcomes == 1 and task.actions >= 2 * FEW_ACTIONS and states <= FEW_STATES
        knows_size |= selects and processor != "cuda" and not sharing.sizes
    looks_up = walks or task.outcomes > 1
    return task._replace(
        states=states if knows_size or rules.spans_states else None,
        records=task.records if unrolls else None,
        kinds=max(task.kinds, least),
        edges=max(task.edges, least) if task.edges and looks_up else None,
        has_drug=task.has_drug or sharing.structures,
        starts=1 if task.starts_anywhere and not walks else task.starts,
    )
