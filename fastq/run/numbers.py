"""The numbers that a training kernel is given, as `engine.numbers` reads them.

They are worked out in float64, and rounded once.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.compiler import graph
from fastq.config import Config
from fastq.engine.spec import TrainingSpec
from fastq.request.schedule import CHANCES, REWARDS, Schedule, varying_fields
from fastq.run.tables import Tables, padded


class Numbers:
    def __init__(
        self,
        config: Config,
        spec: TrainingSpec,
        tables: Tables,
        common: Mapping[str, Array],
        by_trial: list[str],
    ) -> None:
        """`common` has the fields that are given by trial to all agents alike."""
        self.config, self.spec, self.tables, self.common = config, spec, tables, common
        self.real, self.with_misses = tables.dtype, bool({"found_natural", "found_trial"} & {*spec.outputs})
        changing = varying_fields(config, by_trial)
        self.own_by_trial = (
            (spec.rewards_vary and REWARDS in changing)
            or (spec.chances_vary and CHANCES in changing)
            or any(graph.depends_on(spec.rules.numbers[place], changing) for place in spec.varying)
        )

    @cached_property
    def shared(self) -> dict[str, Any]:
        spec, tables, schedule = self.spec, self.tables, Schedule(self.config, self.common)
        count, stretches = len(spec.rules.numbers), schedule.shape[1]
        numbers = np.zeros((stretches, count + spec.task.kinds), self.real)
        with np.errstate(all="ignore"):  # the kernel reports what is not finite
            for place, values in enumerate(graph.evaluate(spec.rules.numbers, schedule.parameter)):
                numbers[:, place] = values[0]
            if not spec.rewards_vary:
                numbers[:, count:][:, : tables.payoffs.kinds] = schedule.rewards()[:, 0].T
        row = layer = schedule.world[0] * tables.payoffs.is_layered
        chances = {}
        if not tables.payoffs.of_chances:
            chances["thresholds"] = tables.fixed_thresholds
            if self.with_misses:
                chances["misses"] = tables.fixed_misses
        elif not spec.chances_vary:
            chances = tables.chance_tables(schedule, self.with_misses)
            row = np.arange(chances["thresholds"].shape[1])
        places = np.column_stack(np.broadcast_arrays(schedule.ends[0], schedule.world[0], layer, row))
        job = {"shared": padded(numbers), "stretches": places.astype(np.int32)} | _in_rows(chances)
        return job | (tables.goals.job if self.with_misses else {})

    def own(self, swept: Mapping[str, Array], cells: Array) -> dict[str, Any]:
        """For agents in these cells. Each cell has a column for each of its stretches."""
        spec = self.spec
        if not self.own_by_trial:  # what is given by trial bears only on shared numbers
            swept = {name: each[:, :1] for name, each in swept.items()}
        schedule, varying = Schedule(self.config, swept), [spec.rules.numbers[each] for each in spec.varying]
        own = np.zeros((len(varying) + spec.task.kinds * spec.rewards_vary, *schedule.shape), self.real)
        with np.errstate(all="ignore"):
            for row, values in enumerate(graph.evaluate(varying, schedule.parameter)):
                own[row] = values
            if spec.rewards_vary:
                own[len(varying) :][: self.tables.payoffs.kinds] = schedule.rewards()
        chances = self.tables.chance_tables(schedule, self.with_misses) if spec.chances_vary else {}
        for name, table in chances.items():
            chances[name] = np.broadcast_to(table, (*schedule.shape, table.shape[-1]))
        return _in_rows(chances) | {
            "own": own,
            "own stride": schedule.cells * schedule.shape[1],
            "own_ends": np.ascontiguousarray(np.broadcast_to(schedule.ends, schedule.shape)),
            "columns": cells * schedule.shape[1],
        }


def _in_rows(tables: Mapping[str, Array]) -> dict[str, Any]:
    strides = {f"{name} stride": table.shape[-1] for name, table in tables.items()}
    return {name: padded(table) for name, table in tables.items()} | strides
