"""Running one chunk: from a region of the sweep to the kernels' arrays."""

import math
from collections.abc import Mapping
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from fastq.config import Config
from fastq.engine import rules
from fastq.engine.device import Device
from fastq.engine.layout import (
    OVERFLOW,
    STOP,
    Array,
    Assessments,
    Cohort,
    Evaluation,
    Outcomes,
    Series,
    Trace,
    Training,
)
from fastq.engine.moments import pool
from fastq.engine.protocols import PROTOCOLS
from fastq.engine.training import lay_out
from fastq.request.request import Request
from fastq.request.seeds import as_array
from fastq.run.chunks import Region, shape_of
from fastq.run.schedule import Schedule, schedule
from fastq.run.tables import Tables, tables_for
from fastq.worlds.optima import Optima, Optimum


def empty_output(agents: tuple[int, ...], each: tuple[int, ...], dtype: str) -> Array:
    """Room for a variable [*agents, *each], in the order in memory that the kernels write."""
    return np.empty(agents + each, dtype)


class Runner:
    """Runs chunks of one request, from any number of threads."""

    def __init__(self, request: Request, device: type[Device]) -> None:
        self.request, self.device = request, device
        self.tables = [tables_for(variant) for variant in request.grid.variants]
        self.signals = signals = np.zeros(2, np.int32)
        self.optima = {
            each: Optima(each.world, each.backups.kind, each.dtype, stopped=lambda: signals[STOP])
            for each in self.tables
        }
        self.evaluates = any(name in Assessments._fields for name in request.wanted)

    def stop(self) -> None:
        """Make running chunks give up at their next trial."""
        self.signals[STOP] = 1

    def compile(self) -> None:
        """Run each variant on no agents, so that Ctrl-C never waits for a thread that is compiling."""
        device, nobody = self.device(self.signals), np.empty(0, np.int32)
        swept = {name: values.flat[:1] for name, values in self.request.grid.numbers.items()}
        for code in range(len(self.tables)):
            self._run_variant(
                device, code, nobody.astype(np.int64), nobody, nobody, swept, self._outputs(device, 0, {})
            )

    def run(self, region: Region, targets: Mapping[str, Array]) -> dict[str, Array]:
        """Fill the recorded variables' `targets`, and return the reduced ones' moments by cell."""
        request, shape, device = self.request, shape_of(region), self.device(self.signals)
        agents = math.prod(shape)
        targets = {name: target.reshape(agents, -1) for name, target in targets.items()}
        outputs = self._outputs(device, agents, targets)

        labels = np.tile(as_array(request.seeds[region[-1]]), agents // shape[-1])
        parts = {name: _part(values, region) for name, values in request.grid.numbers.items()}
        varying = np.broadcast_shapes(*(part.shape for part in parts.values()))
        swept = {name: np.broadcast_to(part, varying).ravel() for name, part in parts.items()}
        cells = np.broadcast_to(
            np.arange(math.prod(varying), dtype=np.int32).reshape(varying), shape
        ).flatten()
        codes = _part(request.grid.codes, region)
        if codes.size == 1:
            self._run_variant(
                device, codes.item(), labels, np.arange(agents, dtype=np.int32), cells, swept, outputs
            )
        else:
            for code in np.unique(codes):
                rows = np.flatnonzero(np.broadcast_to(codes == code, shape)).astype(np.int32)
                used, renumbered = np.unique(cells[rows], return_inverse=True)
                own = {name: values[used] for name, values in swept.items()}
                self._run_variant(device, code, labels[rows], rows, renumbered.astype(np.int32), own, outputs)

        pieces = {name: device.moments(outputs[name], shape[-1]) for name in request.reduce}
        for name, target in targets.items():
            device.collect(outputs[name], target)
        device.finish()
        if self.signals[OVERFLOW]:
            remedy = "dtype='float64' or smaller" if request.config.dtype == "float32" else "smaller"
            raise OverflowError(
                f"values overflow {request.config.dtype}; use {remedy} rewards, surge and initial_q"
            )
        if self.signals[STOP]:
            raise CancelledError
        return {name: pool(moments) for name, moments in pieces.items()}

    def _outputs(self, device: Device, agents: int, targets: Mapping[str, Array]) -> dict[str, Any]:
        request, outputs = self.request, {}
        for name in (*Series._fields, *Trace._fields, *Outcomes._fields, *Assessments._fields):
            columns = math.prod(request.shape_of(name)) if name in request.wanted else 0
            if name == "q_final" and self.evaluates:
                columns = max(math.prod(tables.world.shape) for tables in self.tables)
            outputs[name] = device.output((agents, columns), request.dtype_of(name), targets.get(name))
        return outputs

    def _run_variant(
        self,
        device: Device,
        code: int,
        labels: Array,
        rows: Array,
        cells: Array,
        swept: Mapping[str, Array],
        outputs: Mapping[str, Any],
    ) -> None:
        config, tables, wanted = self.request.grid.variants[code], self.tables[code], self.request.wanted
        plan = schedule(config, tables.kinds, swept, max(map(len, swept.values()), default=1))
        states, actions = tables.world.shape
        shared = {"dtype": config.dtype, "actions": actions, "random_ties": config.tie_break == "random"}
        walks, keeps_rpe = config.protocol == "walk", "rpe" in wanted
        job = Training(
            trials=config.num_trials,
            steps=config.steps,
            anneals=plan.anneals,
            layout=lay_out(states, actions, len(plan.final_rewards), walks, keeps_rpe),
            world=tables.transitions,
            goals=tables.goals,
            cohort=Cohort(labels, rows, cells, plan.starts, plan.parameters),
            series=_group(Series, outputs),
            trace=_group(Trace, outputs),
            outcomes=_group(Outcomes, outputs),
            signals=self.signals,
        )
        device.train(
            job,
            **shared,
            protocol=PROTOCOLS[config.protocol],
            policy=rules.POLICIES[config.exploration_strategy],
            learner=rules.LEARNERS[config.learner],
            random_world=tables.transitions.outcomes > 1,
            asymmetric=config.alpha_negative is not None
            or any(each.alpha_negative is not None for each in config.phases),
            keeps_rpe=keeps_rpe,
            keeps_steps=any(name in wanted for name in ("reward", *Trace._fields)),
        )
        if self.evaluates:
            device.evaluate(self._evaluation(config, tables, plan, job.cohort, outputs), **shared)

    def _evaluation(
        self, config: Config, tables: Tables, plan: Schedule, cohort: Cohort, outputs: Mapping[str, Any]
    ) -> Evaluation:
        problems, gammas, optimum = cohort.cells, np.empty(0), Optimum(*np.empty((3, 0, 0), config.dtype))
        if {"regret", "optimal_share"}.intersection(self.request.wanted):
            # Cells that share gamma and the rewards share their optimum.
            columns = np.column_stack(np.broadcast_arrays(plan.final_gamma, *plan.final_rewards))
            as_bytes = columns.view(f"V{columns[0].nbytes}")  # several times faster than `axis=0`
            _, firsts, problem = np.unique(as_bytes, return_index=True, return_inverse=True)
            problems = np.broadcast_to(problem.ravel(), len(plan.starts))[cohort.cells].astype(np.int32)
            gammas = columns[firsts, 0]
            optimum = self.optima[tables].solve(gammas, columns[firsts, 1:])
        return Evaluation(
            steps=config.rollout_steps,
            open_states=tables.world.shape[0] - config.rollout_stops_at_end,
            arrivals=tables.arrivals,
            marks=tables.marks,
            q_final=outputs["q_final"],
            rows=cohort.rows,
            problems=problems,
            gammas=gammas.astype(config.dtype),
            **optimum._asdict(),
            out=_group(Assessments, outputs),
            signals=self.signals,
        )


def _group(kind: Any, outputs: Mapping[str, Any]) -> Any:
    return kind(*(outputs[name] for name in kind._fields))


def _part(array: Array, region: Region) -> Array:
    """The region of an array that has length 1 along the dimensions it does not vary on."""
    return array[
        tuple(part if length > 1 else slice(None) for part, length in zip(region, array.shape, strict=True))
    ]
