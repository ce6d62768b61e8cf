"""Pooling the chunks' moments into means and standard deviations over seeds."""

from collections.abc import Mapping

import numpy as np

from fastq.arrays import Array
from fastq.engine.moments import mean_and_sd, pool
from fastq.storage.tiling import Region, relative, shape_of

Moments = dict[str, Array]  # of each reduced variable


class Tally:
    """The moments of some cells. Each takes its chunks in order of seed, so no bit depends on the workers."""

    def __init__(self, cells: Region, running: Mapping[str, Array] | None = None) -> None:
        self.cells = cells
        self.running = {name: values.copy() for name, values in (running or {}).items()}

    def add(self, chunk: Region, moments: Moments) -> None:
        for name, new in moments.items():
            if name not in self.running:
                self.running[name] = np.empty((len(new), *shape_of(self.cells), new.shape[-1]))
            total = self.running[name][:, *relative(chunk[:-1], self.cells)]
            new = new.reshape(total.shape)
            total[...] = pool(np.stack([total, new], axis=1)) if chunk[-1].start else new

    def statistics(self) -> dict[str, Array]:
        """The result's variables, as [*cells, column]."""
        return {
            f"{name}_{suffix}": values
            for name, total in self.running.items()
            for suffix, values in zip(("mean", "sd"), mean_and_sd(total), strict=True)
        }
