"""Running one chunk: from a region of the grid to the kernels and back."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from functools import cache, partial
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.compiler.errors import ModelError
from fastq.engine.blocks import OVERFLOW, Fault
from fastq.engine.cpu import Cpu, empty_columns
from fastq.engine.device import Device
from fastq.engine.moments import Measuring, pool, segments_of
from fastq.engine.recording import POLICY
from fastq.request.measures import Form
from fastq.request.request import Request
from fastq.run.cohorts import runs_in
from fastq.run.judging import Judge
from fastq.run.measuring import Measurer
from fastq.run.tables import padded, tables_for
from fastq.run.variant import MOST_LANES, Cohort, Sharing, Variant
from fastq.storage.tiling import Region, shape_of

FEW_WORLDS = 4  # a request with more has one kernel for them all
WORTH_A_KERNEL = 2**29  # updates in a variant; with fewer, a compile costs more than it gains


def empty_output(agents: tuple[int, ...], each: tuple[int, ...], dtype: str) -> Array:
    """Room for a variable [*agents, *each], with the agents innermost in memory, as the kernels write."""
    return empty_columns(math.prod(each), math.prod(agents), dtype).T.reshape(agents + each)


class Runner:
    """Runs chunks of one request, from any number of threads."""

    def __init__(self, request: Request, device: type[Device]) -> None:
        self.request, self.device = request, device
        self.stopped = stopped = np.zeros(1, np.int32)
        configs = request.grid.variants
        tables = [tables_for(config, request.dtype) for config in configs]
        tasks = {each.task for each in tables}
        updates = request.agents * request.updates_an_agent // len(configs)
        most_unrolled = FEW_WORLDS if updates >= WORTH_A_KERNEL else 1
        sharing = Sharing(len(tasks) > most_unrolled, len({task.states for task in tasks}) > FEW_WORLDS)
        self.variants = [
            Variant(*each, request.grid, request.wanted, device, sharing)
            for each in zip(configs, request.rules, tables, strict=True)
        ]
        self._judge_of = cache(partial(Judge, real=request.dtype, stopped=lambda: stopped[0]))
        self.measurer = Measurer(request) if request.measures else None

    def stop(self) -> None:
        """Make running chunks give up at their next trial."""
        self.stopped[0] = 1

    def compile(self, announce: Callable[[str], object] = str) -> None:
        """Run each kernel on no agents, so that Ctrl-C never waits for a thread that is compiling."""
        device, request = self.device(), self.request
        outputs = {name: device.output(1, 1, request.dtype_of(name)) for name in request.wanted}
        nobody = Cohort(np.empty(0, np.int64), np.empty(0, np.int32), {})
        distinct = {
            (repr(each.training), each.tables.training["records"].dtype): each for each in self.variants
        }
        for number, variant in enumerate(distinct.values(), start=1):
            announce(f"compiling kernel {number} of {len(distinct)}, for {variant.config.model!r}")
            self._run_variant(device, variant, nobody, outputs)
        for name in request.reduce:
            if name in outputs:
                self._moments(device, outputs[name], 0, 1)
            else:
                self._moments(Cpu(), empty_columns(1, 1, _summed_as(request.dtype_of(name))), 0, 1)

    def run(self, region: Region, targets: Mapping[str, Array]) -> dict[str, Array]:
        """Fill the recorded variables' `targets`, and return the reduced ones' moments by cell."""
        request, shape, device = self.request, shape_of(region), self.device()
        cells, seeds = math.prod(shape[:-1]), shape[-1]
        outputs, needed = self._train(device, region, targets)
        moments = {
            name: self._moments(device, outputs[name], cells, seeds)
            for name in request.reduce
            if name in outputs
        }
        for name, values in (self.measurer.measure(region, needed) if self.measurer else {}).items():
            if name in targets:
                targets[name][...] = values
            if name in request.reduce:
                summed = empty_output(shape, request.shape_of(name), _summed_as(values.dtype.name))
                summed[...] = values
                moments[name] = self._moments(Cpu(), _columns(summed, shape), cells, seeds)
        return moments

    def try_measures(self, sample: Region) -> dict[str, Form]:
        assert self.measurer
        return self.measurer.forms(sample, self._train(self.device(), sample, {})[1])

    def _train(
        self, device: Device, region: Region, targets: Mapping[str, Array]
    ) -> tuple[dict[str, Any], dict[str, Array]]:
        """The kernels' outputs as [column, agent], and those that measures need as [*agents, *each]."""
        request, shape = self.request, shape_of(region)
        agents = math.prod(shape)
        in_place = {name: _columns(targets[name], shape) for name in request.wanted if name in targets}
        runs, order = runs_in(request, region)
        outputs = {}
        for name in request.wanted:
            target = in_place.get(name) if order is None else None
            outputs[name] = device.output(
                math.prod(request.shape_of(name)), agents, request.dtype_of(name), target
            )
        for variant, place, cohort in runs:
            own = {name: each[:, place] for name, each in outputs.items()}
            self._run_variant(device, self.variants[variant], cohort, own)

        needed = {}
        for name, output in outputs.items():
            if order is not None:  # back into the order of the result
                outputs[name] = found = in_place.get(
                    name, empty_columns(output.shape[0], agents, output.dtype)
                )
                found[:, order] = device.fetch(output)
            elif name in in_place or name in request.needs:
                found = device.fetch(output)
                if name in in_place and found is not in_place[name]:
                    in_place[name][...] = found
            if name in request.needs:
                needed[name] = found.T.reshape(shape + request.shape_of(name))
        return outputs, needed

    def _run_variant(
        self, device: Device, variant: Variant, cohort: Cohort, outputs: Mapping[str, Any]
    ) -> None:
        agents, job = len(cohort.labels), variant.training_job(cohort)
        if variant.assessments and POLICY not in outputs:
            pairs = variant.tables.payoffs.pairs if agents else 0
            outputs = {**outputs, POLICY: device.output(pairs, max(agents, 1), variant.real)}
        if interpreter := None if self.request.traced else variant.interpreter(cohort):
            job |= interpreter.job
        job |= _with_strides(device, outputs, variant.training.outputs)
        self._launch(device, variant, cohort, variant.training, variant.layout.rows, job)
        if interpreter and (error := interpreter.error):
            seed = cohort.labels[interpreter.agent_number]
            raise (_met_by(error, seed, interpreter.trial) if isinstance(error, ModelError) else error)
        if variant.assessments:
            job = variant.evaluation_job(cohort, self._judge_of)
            job |= _with_strides(device, outputs, (*variant.assessments, POLICY))
            self._launch(device, variant, cohort, variant.evaluation, variant.evaluation_rows, job)

    def _launch(
        self, device: Device, variant: Variant, cohort: Cohort, spec: Any, rows: int, job: dict[str, Any]
    ) -> None:
        failed = device.send(np.zeros(1, np.int64))
        device.run(spec, rows, job | {"stop": self.stopped, "fault": failed}, len(cohort.labels))
        if self.stopped[0]:
            raise CancelledError
        if not (packed := int(device.fetch(failed)[0])):
            return
        fault = Fault.unpack(packed)
        if fault.check == OVERFLOW:
            remedy = "dtype='float64' or smaller" if variant.real == "float32" else "smaller"
            raise OverflowError(f"values overflow {variant.real}; use {remedy} rewards and parameters")
        line, problem = variant.rules.checks[fault.check][1]
        seed = cohort.labels[min(fault.agent, len(cohort.labels) - 1)]  # a spare lane copies the last agent
        raise _met_by(ModelError(problem, line), seed, fault.trial)

    def _moments(self, device: Device, output: Any, cells: int, seeds: int) -> Array:
        """[count, mean or squares, cell, column]"""
        values = device.send(output)
        starts, lengths = segments_of(output.shape[0], device.stride(values), cells, seeds)
        moments = device.output(3, starts.size + MOST_LANES, "float64")
        job = {"values": values, "starts": padded(starts), "lengths": padded(lengths)}
        job |= _with_strides(device, {"moments": moments}, ["moments"])
        device.run(Measuring(*device.arrange("measure", "float64")), 0, job, starts.size)
        return pool(device.fetch(moments)[:, : starts.size].reshape(3, *starts.shape))


def _summed_as(dtype: str) -> str:
    """So that two kernels find the moments of any measure."""
    return "float32" if np.can_cast(dtype, "float32") else "float64"


def _met_by(error: ModelError, seed: Any, trial: int) -> ModelError:
    error.problem += f" (seed {seed}, trial {trial})"
    error.args = error.problem, error.line
    return error


def _with_strides(device: Device, outputs: Mapping[str, Any], names: Any) -> dict[str, Any]:
    return {
        key: value
        for name in names
        for key, value in ((f"{name} out", outputs[name]), (f"{name} stride", device.stride(outputs[name])))
    }


def _columns(target: Array, shape: tuple[int, ...]) -> Array:
    """An output's own memory as [column, agent]."""
    columns = target.reshape(math.prod(shape), -1).T
    assert np.may_share_memory(columns, target)
    assert columns.shape[1] == 1 or columns.strides[1] == target.itemsize
    return columns
