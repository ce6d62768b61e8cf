"""The manual's four experiments: their requests, and the same work in NumPy."""

import re
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import xarray as xr

import fastq
from bench.peers import numpy_experiments

PAGE = Path(__file__).parent.parent / "docs" / "experiments.md"
SCRIPTS = dict(
    zip(
        ("seeking", "demand", "reversal", "two_step"),
        re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL),
        strict=True,
    )
)


def run_script(name: str) -> tuple[dict[str, Any], partial[xr.Dataset]]:
    """The script's names, and its call of `simulate`. It saves its figure in the working folder."""
    with mock.patch.object(fastq, "simulate", wraps=fastq.simulate) as spy:
        exec(SCRIPTS[name], names := {"__name__": "__main__"})
    return names, partial(fastq.simulate, *spy.call_args.args, **spy.call_args.kwargs)


def numpy_loop(name: str, result: xr.Dataset) -> Any:
    """A function of the number of seeds."""
    if name != "two_step":
        return getattr(numpy_experiments, name)
    chances = [[result[f"p_{side}_{action}"] for action in (0, 1)] for side in ("left", "right")]
    return partial(numpy_experiments.two_step, chances=np.array(chances))


def standard_errors(result: xr.Dataset, peer: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """How far each mean over seeds lies from the peer's."""
    found = {}
    for name, values in peer.items():
        ours, theirs = result[name].astype(float), xr.DataArray(values.astype(float), dims=result[name].dims)
        error = np.sqrt(sum(each.var("seed") / each.count("seed") for each in (ours, theirs)))
        found[name] = abs((ours.mean("seed") - theirs.mean("seed")) / error).values
    return found
