"""`turning_point`: the value of one parameter at which a claim turns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.checks import check_confidence
from fastq.claims.auditing import plan_for, verdicts_of
from fastq.claims.claim import Claim
from fastq.claims.gathering import gather
from fastq.claims.running import Place
from fastq.config import Config
from fastq.stats.audited import REVERSED, SUPPORTED

SCAN, STEPS = 33, 8  # values in the first look, and steps across a gap in each later one
WIDE_RATIO = 100  # a range that spans this factor is first looked at on a log scale
FINEST, MOST_ROUNDS = 0.02, 8  # the search ends when each gap is this share of the interval
WHOLE_FIELDS = (
    "natural_onset",
    "num_trials",
    "steps_per_trial",
    "rollout_steps",
    "num_states",
    "start",
    "end",
)


def turning_point(
    config: Config,
    claim: Claim,
    over: Mapping[str, Sequence[float]],
    *,
    seeds: int | Iterable[int] = 1000,
    measures: Mapping[str, Callable[..., xr.DataArray]] | None = None,
    confidence: float = 0.95,
    client: Any = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: bool | None = None,
) -> xr.Dataset:
    """Where the claim's effect crosses its bar, for one field and its range, as in `{"alpha": (0, 1)}`.

    The interval runs from the last value that is surely on one side of the bar, to the first from which
    all are surely on the other. It misses the true point only if the effect's own interval does there.

    Returns
    -------
    A Dataset with the `point`, its interval from `low` to `high`, and whether the claim `holds_below` it.
    Along the field are the `effect`, `effect_low`, `effect_high` and `verdict` of each value tried.
    """
    check_confidence(confidence)
    name, values, is_whole = _first_values(config, over)
    place = Place(client, threads, device)
    seeds = list(seeds) if isinstance(seeds, Iterable) and not hasattr(seeds, "__len__") else seeds

    def tried(values: Array, *levels: float) -> list[xr.Dataset]:
        nonlocal config
        plan = plan_for(config, [claim], {name: values}, seeds, measures or {}, place)
        config = config.model_copy(update={"dtype": plan.dtype})  # later rounds keep the first one's
        findings = gather(plan, place, progress)
        return [verdicts_of(plan, findings, level).squeeze("claim") for level in levels]

    curve, scan = tried(values, confidence, 1 - (1 - confidence) / len(values))
    holds_below, first, last = _the_one_turn(claim, name, scan)
    for _ in range(MOST_ROUNDS):
        gaps = _gaps(curve.sel({name: slice(first, last)}), name, holds_below)
        width = gaps[-1, 1] - gaps[0, 0]
        wide = gaps[gaps[:, 1] - gaps[:, 0] > FINEST * width]
        finer = np.linspace(wide[:, 0], wide[:, 1], STEPS + 1)
        values = np.setdiff1d(_rounded(finer, is_whole), curve[name])
        if not values.size:
            break
        curve = xr.concat([curve, *tried(values, confidence)], name, coords="minimal", compat="override")
        curve = curve.drop_duplicates(name).sortby(name)

    (low, _), crossing, (_, high) = _gaps(curve.sel({name: slice(first, last)}), name, holds_below)
    before, after = curve.effect.sel({name: crossing}).values - claim.bar
    # A whole number turns at its first value on the far side.
    share = 1 if is_whole or before == after else np.clip(before / (before - after), 0, 1)
    found = {"point": crossing[0] + share * (crossing[1] - crossing[0]), "low": low, "high": high}
    curve = curve[["effect", "low", "high", "verdict"]].rename(low="effect_low", high="effect_high")
    attrs = {"parameter": name, "seeds": scan.attrs["seeds"], "confidence": confidence}
    return curve.assign(found | {"holds_below": holds_below}).drop_attrs(deep=False).assign_attrs(attrs)


def _first_values(config: Config, over: Any) -> tuple[str, Array, bool]:
    is_one = isinstance(over, Mapping) and len(over) == 1
    name, ends = next(iter(over.items())) if is_one else ("", [])
    ends = (ends[0], ends[-1]) if isinstance(ends, range) and ends else ends
    is_range = np.shape(ends) == (2,) and all(isinstance(end, Real) for end in ends)
    if not (is_range and -np.inf < ends[0] < ends[1] < np.inf):
        raise ValueError(
            f"over: must be one field and its range, as in {{'alpha': (0, 1)}}, not {over!r:.60}"
        )
    _, field = config.phase_fields().get(name, (None, name))
    is_whole = field in WHOLE_FIELDS
    spaced: Any = np.geomspace if 0 < ends[0] <= ends[1] / WIDE_RATIO else np.linspace
    return name, _rounded(spaced(ends[0], ends[1], SCAN), is_whole), is_whole


def _rounded(values: Array, is_whole: bool) -> Array:
    return np.unique(np.rint(values).astype(int) if is_whole else values)


def _sides(curve: xr.Dataset) -> Array:
    """1 where the claim is supported, -1 where it is reversed, and 0 where it is unclear."""
    return 1 * np.isin(curve.verdict, SUPPORTED) - (curve.verdict.values == REVERSED)


def _the_one_turn(claim: Claim, name: str, scan: xr.Dataset) -> tuple[bool, float, float]:
    """Whether the claim holds below it, and the first and last values whose verdict is clear."""
    clear = _sides(scan) != 0
    values, sides = scan[name].values[clear], _sides(scan)[clear]
    turns = np.flatnonzero(np.diff(sides))
    if len(turns) > 1:
        ranges = ", ".join(f"{values[each]:g} to {values[each + 1]:g}" for each in turns)
        raise ValueError(
            f"{claim.text!r} turns {len(turns)} times, at {name} from {ranges}; search each by itself"
        )
    if not len(turns):
        counts = ", ".join(
            f"{count} {each}" for each, count in scan.verdict.to_series().value_counts().items()
        )
        raise ValueError(
            f"{claim.text!r} is not seen to turn: the verdicts at {scan.sizes[name]} values of {name} are "
            f"{counts}. Try another range or more seeds; for an effect that only fades, set a bar with above="
        )
    return bool(sides[0] > 0), values[0], values[-1]


def _gaps(curve: xr.Dataset, name: str, holds_below: bool) -> Array:
    """The neighbouring values that hold the interval's lower end, the crossing, and the upper end."""
    sides = _sides(curve) * (1 if holds_below else -1)
    beyond = (curve.effect.values - curve.bar.item()) * np.sign(curve.effect.values[0] - curve.bar.item())
    begins, ends = np.flatnonzero(sides != 1)[0], np.flatnonzero(sides != -1)[-1] + 1
    # Noise may cross the bar several times. This is the place that leaves the least on its wrong side.
    crossing = np.clip(np.argmax(np.nancumsum(beyond)) + 1, begins, ends)
    return np.array([curve[name].values[[place - 1, place]] for place in (begins, crossing, ends)])
