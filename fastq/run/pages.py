"""Claiming a result's memory before the kernels write to it.

The system clears each page at the first write. Every chunk writes to every column, so threads would
otherwise clear the same huge pages together.
"""

import mmap
from collections.abc import Iterable
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread

import numpy as np

from fastq.arrays import Array

LEAST_BYTES, PART_BYTES = 2**23, 2**26


class NewPages:
    """One thread starts at once, as it alone can keep the memory busy while Python gets the rest ready."""

    def __init__(self, arrays: Iterable[Array]) -> None:
        self.parts: Queue[Array] = Queue()
        for array in arrays:
            if array.nbytes >= LEAST_BYTES:
                start, end = np.lib.array_utils.byte_bounds(array)
                pages = np.lib.stride_tricks.as_strided(
                    array, [(end - start) // mmap.PAGESIZE], [mmap.PAGESIZE]
                )
                for part in np.array_split(pages, -(-array.nbytes // PART_BYTES)):
                    self.parts.put(part)
        if not self.parts.empty():
            Thread(target=self.claim, name="fastq", daemon=True).start()

    def claim(self) -> None:
        """Help with the pages that are left, and wait for those that other threads have taken."""
        with suppress(Empty):
            while True:
                self.parts.get_nowait().fill(0)
                self.parts.task_done()
        self.parts.join()
