"""Pooling the chunks' moments into means and standard deviations over seeds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastq.arrays import Array
from fastq.engine.moments import mean_and_sd, pool
from fastq.run.chunks import Chunks, shape_of


@dataclass
class Tally:
    """How far a run has come. Chunks are taken in order, so no bit depends on the workers."""

    done: int = 0
    running: dict[str, Array] = field(default_factory=dict)  # for the cells that still lack seeds

    def add(self, chunks: Chunks, moments: Mapping[str, Array], arrays: Mapping[str, Any]) -> "Tally":
        *cells, seeds = chunks.region(self.done)
        running = {
            name: pool(np.stack([self.running[name], new], axis=1)) if seeds.start else new
            for name, new in moments.items()
        }
        if seeds.stop < chunks.whole[-1]:
            return Tally(self.done + 1, running)
        for name, total in running.items():
            for suffix, values in zip(("mean", "sd"), mean_and_sd(total), strict=True):
                target = arrays[f"{name}_{suffix}"]
                target[*cells, ...] = values.reshape(shape_of(tuple(cells)) + target.shape[len(cells) :])
        return Tally(self.done + 1)
