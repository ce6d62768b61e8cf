"""Seed labels: a `range` where possible, so that a billion of them take no memory."""

from collections.abc import Iterator, Set
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from fastq.arrays import Array

Seeds: TypeAlias = range | Array
MAX_AGENTS = 10**11
LABELS = range(2**63)


def check_seeds(seeds: Any) -> Seeds:
    if isinstance(seeds, Real):
        if not (_is_whole(seeds) and 1 <= int(float(seeds)) <= MAX_AGENTS):
            raise ValueError(
                f"seeds: must be a whole number from 1 to {MAX_AGENTS:,} or a list of labels, not {seeds}"
            )
        return range(int(float(seeds)))
    if not isinstance(seeds, range):
        seeds = list(seeds) if isinstance(seeds, list | tuple | Iterator | Set) else np.asarray(seeds)
        if np.ndim(seeds) != 1:
            raise ValueError(
                f"seeds: must be a flat list of labels or a plain number of seeds, "
                f"not {np.asarray(seeds).tolist()!r}"
            )
    if not len(seeds[:1]):
        raise ValueError(f"seeds: needs at least one label, not {seeds!r}")
    if isinstance(seeds, range):
        _check_labels([seeds[0], seeds[-1]])
        if seeds[MAX_AGENTS:]:
            raise ValueError(f"seeds: at most {MAX_AGENTS:,} are allowed, not {seeds!r}")
        return seeds
    if isinstance(seeds, np.ndarray) and seeds.dtype.kind in "iu":
        _check_labels([seeds.min(), seeds.max()])
    else:
        _check_labels([min(seeds), max(seeds)] if set(map(type, seeds)) == {int} else seeds)
    labels = np.array(seeds, np.int64)
    ordered = np.sort(labels)
    if (repeats := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise ValueError(f"seeds: {repeats[0]} is repeated, and would give the same agent twice")
    return range(labels[0], int(labels[-1]) + 1) if (np.diff(labels) == 1).all() else labels


def as_array(seeds: Seeds) -> Array:
    if not isinstance(seeds, range):
        return seeds
    if seeds.step == 1 and seeds.stop in LABELS:
        return np.arange(seeds.start, seeds.stop)
    return np.arange(len(seeds)) * seeds.step + seeds.start  # the stop may be past the largest int64


def are_same(a: Seeds, b: Seeds) -> bool:
    if isinstance(a, range) and isinstance(b, range):
        return a == b
    return len(a) == len(b) and np.array_equal(as_array(a), as_array(b))


def _is_whole(number: Any) -> bool:
    return not isinstance(number, bool) and (
        isinstance(number, Integral) or (isinstance(number, Real) and float(number).is_integer())
    )


def _check_labels(labels: Any) -> None:
    for label in labels:
        if not (_is_whole(label) and int(label) in LABELS):
            raise ValueError(f"seeds: a label must be a whole number from 0 to 2**63 - 1, not {label}")
