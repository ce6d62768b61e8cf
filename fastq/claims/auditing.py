"""`audit`: a verdict on each claim, under each combination of the choices."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from fastq.checks import check_confidence
from fastq.claims import wording
from fastq.claims.claim import Claim
from fastq.claims.gathering import Finding, gather
from fastq.claims.plan import Plan
from fastq.claims.running import Place
from fastq.claims.verdicts import COLUMNS
from fastq.config import Config
from fastq.request.seeds import check_seeds
from fastq.run.simulate import check_place
from fastq.storage import files
from fastq.version import __version__

MOST_VERDICTS = 10**6
OF_A_CLAIM = ("claim", "test", "direction", "bar", "is_share", "scores", "idle")  # the coordinates along it


def audit(
    config: Config,
    claims: Claim | Iterable[Claim],
    choices: Mapping[str, Any] | None = None,
    *,
    seeds: int | Iterable[int] = 1000,
    measures: Mapping[str, Callable[..., xr.DataArray]] | None = None,
    confidence: float = 0.95,
    simultaneous: bool = True,
    out: str | os.PathLike[str] | None = None,
    client: Any = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: bool | None = None,
) -> xr.Dataset:
    """Test each claim in each setting. Memory does not grow with the seeds.

    Parameters
    ----------
    choices
        Anything that `simulate` takes as `sweep`. Each of its cells is a setting.
    measures
        Variables of your own, which claims may name.
    confidence, simultaneous
        The chance that all the intervals hold together, by Bonferroni's rule; or, if not
        `simultaneous`, that each one does.
    out
        A folder for the report and its tables.
    seeds, client, threads, device, progress
        As for `simulate`.

    Returns
    -------
    A Dataset over `claim` and the choices, with `effect`, its interval from `low` to `high`, the `chance`
    that one run shows the claim, and the `verdict`.
    """
    place = Place(client, threads, device)
    plan = plan_for(config, claims, {} if choices is None else choices, seeds, measures or {}, place)
    check_confidence(confidence)
    if (count := len(plan.tests) * plan.settings) > MOST_VERDICTS:
        raise ValueError(f"choices: would make {count:,} verdicts; the limit is {MOST_VERDICTS:,}")
    if taken := {*COLUMNS, *OF_A_CLAIM} & {*plan.choices, *plan.sizes}:
        raise ValueError(
            f"choices: the name {min(taken)!r} is taken by a column of the verdicts; choose another"
        )
    for name in plan.choices:
        if not any(name in condition.choices for condition in plan.conditions):
            warnings.warn(f"choices: {name} plays no part in any of the claims", stacklevel=2)
    if out is not None:
        from fastq.claims import report  # matplotlib is slow to import

        files.claim_folder(folder := files.local_path("out", out), report.FILES)

    each_interval = 1 - (1 - confidence) / (count if simultaneous else 1)
    findings = gather(plan, place, progress)
    verdicts = verdicts_of(plan, findings, each_interval)
    verdicts.attrs["caption"] = wording.caption(plan, confidence, each_interval)
    verdicts.attrs["methods"] = wording.methods(plan, findings, confidence, each_interval)
    if out is not None:
        report.write(folder, verdicts)
    return verdicts


def plan_for(config: Config, claims: Any, choices: Any, seeds: Any, measures: Any, place: Place) -> Plan:
    if not isinstance(config, Config):
        raise TypeError(f"config must be a fastq.Config, not {type(config).__name__}")
    claims = [claims] if isinstance(claims, Claim | str) or not isinstance(claims, Iterable) else list(claims)
    if not claims or not all(isinstance(each, Claim) for each in claims):
        raise ValueError(f"claims: must be one fastq.Claim or more, not {claims!r:.60}")
    texts = [claim.text for claim in claims]
    if repeated := [text for text in texts if texts.count(text) > 1]:
        raise ValueError(f"claims: {repeated[0]!r} is repeated; give each its own text")
    for name, given in {"choices": choices, "measures": measures}.items():
        if not isinstance(given, Mapping):
            raise ValueError(f"{name}: must be a dict, by name, not {given!r:.60}")
    if len(seeds := check_seeds(seeds)) < 2:
        raise ValueError("seeds: a verdict needs at least 2")
    check_place(*place)
    return Plan(config, claims, choices, seeds, measures, traced=place.traced)


def verdicts_of(plan: Plan, findings: list[Finding], confidence: float) -> xr.Dataset:
    sizes, claims = plan.sizes, [test.claim for test in plan.tests]
    judged = [
        each.evidence.judge(confidence, below=claim.below is not None)
        for claim, each in zip(claims, findings, strict=True)
    ]

    def spread(values: Any, dims: tuple[str, ...]) -> Any:
        """Over the choices that play no part, too."""
        shape = [size if dim in dims else 1 for dim, size in sizes.items()]
        return np.broadcast_to(values.reshape(shape), list(sizes.values()))

    variables = {
        name: xr.Variable(
            ("claim", *sizes),
            np.stack([spread(own[name], each.dims) for own, each in zip(judged, findings, strict=True)]),
            {"long_name": meaning},
        )
        for name, meaning in COLUMNS.items()
    }
    rows = [
        (
            test.claim.text,
            wording.test_in_words(plan, test),
            test.claim.direction,
            test.claim.bar,
            finding.is_share,
            finding.scores,
            " ".join(dim for dim in sizes if dim not in finding.dims),
        )
        for test, finding in zip(plan.tests, findings, strict=True)
    ]
    coords = {name: ("claim", [row[place] for row in rows]) for place, name in enumerate(OF_A_CLAIM)}
    attrs = {
        "seeds": len(plan.seeds),
        "each_interval": confidence,
        "reference": json.dumps(plan.reference),
        "fastq_version": __version__,
    }
    return xr.Dataset(variables, coords | plan.labels, attrs)
