"""An audit in words: each claim's test, and a paragraph of methods."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from fastq.claims.gathering import Finding
from fastq.claims.plan import Plan, Test
from fastq.claims.verdicts import RELIABLE
from fastq.config import Config, Phase
from fastq.config.config import CHAIN_FIELDS
from fastq.models import naming
from fastq.models.model import settings
from fastq.request.axes import label_of, labels_of
from fastq.request.recipes import Recipe
from fastq.stats import sobol
from fastq.stats.audited import in_words
from fastq.version import __version__

MOST_LISTED = 12


def test_in_words(plan: Plan, test: Test) -> str:
    """What is compared with what."""
    claim, what = test.claim, test.variable
    if callable(claim.measure):
        measure = plan.measures[test.variable]
        name = getattr(claim.measure, "__name__", f"a function of {_listed(measure.needs)}")
        what = " ".join(measure.source.split()) if measure.source.startswith("lambda") else name
    first, *second = (_fields({name: side[name] for name in claim.between}) for side in claim.sides)
    compared = "".join(f", with {first} minus with {each}" for each in second)
    return (claim.note or what) + compared + (f", given {_fields(claim.given)}" if claim.given else "")


def caption(plan: Plan, confidence: float, each_interval: float) -> str:
    """What a table of the verdicts must say of itself."""
    sentences = [f"Each setting ran {len(plan.seeds):,} seeds", _level(plan, confidence, each_interval)]
    if plan.reference and plan.reference.keys() == plan.sizes.keys():
        sentences.append(
            f"Effects and verdicts are those of the reference setting, {_fields(plan.reference, ', ')}"
        )
        if others := [name for name in plan.reference if name not in plan.own_values]:
            sentences.append(
                f"That has the first choice of {_listed(others)}, as the config's own is not among them"
            )
    return " ".join(f"{each}." for each in sentences)


def methods(plan: Plan, findings: list[Finding], confidence: float, each_interval: float) -> str:
    sentences = [
        *_design(plan),
        *_tests(plan, findings),
        *_statistics(plan, findings, confidence, each_interval),
    ]
    return " ".join(f"{each}." for each in sentences)


def _design(plan: Plan) -> Iterator[str]:
    claims = _counted(len(plan.tests), "claim")
    yield f"We tested {claims} by simulation, with fastq {__version__} in {plan.dtype}"
    set_by_all = set.intersection(*(set(test.claim.sides[0]) for test in plan.tests))
    varied = {*plan.choices, *set_by_all}
    yield from _held_fixed(plan.config, varied)
    models = [side["model"] for test in plan.tests for side in test.claim.sides if "model" in side]
    models += list(plan.grid.axes["model"].values.flat) if "model" in plan.choices else []
    for model in dict.fromkeys(map(naming.as_model, models)):
        values = {
            name: each for name, each in settings(model).items() if each is not None and name not in varied
        }
        yield f"{_value(model)} had {_fields(values, ', ') or 'no other parameters'}"
    if plan.choices:
        yield f"We varied {_listed(_choices(plan))}, which made {_counted(plan.settings, 'setting')}"
    blank = xr.DataArray(np.broadcast_to(0, [*plan.sizes.values()]), dims=[*plan.sizes])
    if design := sobol.find_design(blank.assign_coords(plan.labels), blank.dims):
        points = plan.sizes[str(design.dim)] // design.block
        yield f"The samples were Saltelli's design for Sobol indices, on {points:,} pairs of points"
    yield f"Every condition ran the same {len(plan.seeds):,} seeds"


def _tests(plan: Plan, findings: list[Finding]) -> Iterator[str]:
    for test, finding in zip(plan.tests, findings, strict=True):
        claim, fewest = test.claim, finding.evidence.effects.n.min()
        yield (
            f"For “{claim.text}”, the effect was the mean over seeds of [{test_in_words(plan, test)}], "
            f"and the claim that it is {claim.direction} {claim.bar:g}"
        )
        if fewest < finding.scores:
            yield f"Seeds with no score were left out of it, which left as few as {fewest:,} in a setting"


def _held_fixed(config: Config, varied: set[str]) -> Iterator[str]:
    def kept(values: Mapping[str, Any], prefix: str = "") -> str:
        given = {name: each for name, each in values.items() if each is not None}
        return _fields({name: each for name, each in given.items() if prefix + name not in varied}, ", ")

    def described(kind: str, name: str, values: str) -> str:
        return f"each {kind}" if kind in varied else f"the {kind} {name}" + (f" ({values})" if values else "")

    of_model, of_world = settings(config.model), config.task.parameters
    model = described("model", type(config.model).__name__, kept(of_model))
    world = described("world", config.task.name, kept(of_world))
    yield f"Except where a claim says otherwise, agents followed {model}, in {world}"
    said = {"model", "world", "phases", "dtype", *of_model, *of_world}
    others = config.to_dict()
    if "world" in varied:  # the chain is gone, and agents walk unless they are told to sweep
        said |= {*CHAIN_FIELDS}
        if "protocol" not in config.model_fields_set:
            others["protocol"] = "walk"
    yield f"The other fields were {kept({name: each for name, each in others.items() if name not in said})}"
    for phase in () if "phases" in varied else config.phases:
        fields = {"start": phase.start, "end": phase.end, "world": phase.world, **config.values_in(phase)}
        fields["unavailable"] = phase.unavailable and json.dumps(phase.unavailable)
        yield f"They met {described('phase', str(phase.name), kept(fields, f'{phase.name}_'))}"


def _choices(plan: Plan) -> Iterator[str]:
    for name, given in plan.choices.items():
        axis = plan.grid.axes[name]
        values = labels_of(axis.values).ravel()
        if isinstance(given, Recipe):
            words = _value(given)
        elif values.size > MOST_LISTED and values.dtype.kind in "iuf":
            words = f"{values.size:,} values from {values.min():.4g} to {values.max():.4g}"
        else:
            words = ", ".join(map(in_words, dict.fromkeys(values.tolist())))
        along = "" if axis.dims == (name,) else f", by {_listed(map(str, axis.dims))}"
        yield f"{name} ({words}{along})"


def _statistics(
    plan: Plan, findings: list[Finding], confidence: float, each_interval: float
) -> Iterator[str]:
    evidence = [each.evidence for each in findings]
    if any(each.paired for each in evidence):
        yield "Differences were paired by seed"
    used = {
        "Clopper and Pearson's for shares": [each.binary & (not each.paired) for each in evidence],
        "Bonett and Price's for differences of shares": [each.binary & each.paired for each in evidence],
        "the union of Student's t and Hall's skewness-corrected t for means": [
            ~each.binary for each in evidence
        ],
    }
    yield f"Intervals are {_listed(words for words, rows in used.items() if any(map(np.any, rows)))}"
    yield _level(plan, confidence, each_interval)
    yield (
        "A claim holds on average if its interval lies wholly on the claimed side of its bar, is reversed "
        "if it lies on the other, and is otherwise unclear. It holds if, besides, the Clopper–Pearson "
        f"interval of the share of seeds that show it lies above {RELIABLE:.0%}"
    )
    if any((~each.binary & (each.effects.squares == 0)).any() for each in evidence):
        yield "Where all seeds gave the same effect, a sign test decided"


def _level(plan: Plan, confidence: float, each_interval: float) -> str:
    level = f"Each interval has a confidence of {_percent(each_interval)}"
    count = len(plan.tests) * plan.settings
    if count == 1:
        return level
    if each_interval > confidence:
        return f"{level}, so that all {count:,} together have at least {_percent(confidence)} (Bonferroni)"
    return f"{level}, with no allowance for their number"


def _percent(level: float) -> str:
    """With the digits that tell it from 100%."""
    places = 1 - math.floor(math.log10(100 - 100 * level))
    return f"{round(100 * level, max(places, 1)):.12g}%"


def _fields(values: Mapping[str, Any], joined: str = " and ") -> str:
    return joined.join(f"{name}={_value(each)}" for name, each in values.items())


def _value(value: Any) -> str:
    if isinstance(value, Recipe | Phase):
        (kind, first), *others = ((name, each) for name, each in value if each is not None)
        return f"{kind} {_value(first)} with {_fields(dict(others), ', ')}"
    if isinstance(value, list | tuple) and any(isinstance(each, Phase) for each in value):
        return f"[{'; '.join(map(_value, value))}]"
    if isinstance(value, type):  # a model's class
        value = value()
    elif isinstance(value, list):
        value = tuple(value)
    return in_words(label_of(value).tolist()[0])


def _listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def _counted(count: int, noun: str) -> str:
    return f"one {noun}" if count == 1 else f"{count:,} {noun}s"
