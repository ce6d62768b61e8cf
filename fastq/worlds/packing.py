"""Long arrays as text, for study files and results' attributes."""

import base64
import zlib
from collections.abc import Mapping

import numpy as np

from fastq.arrays import Array

SAMPLE_BYTES = 2**16


def pack(array: Array) -> dict[str, str]:
    raw = array.view(np.uint8).data
    # Random numbers would take long to compress, and come out no smaller.
    level = int(len(zlib.compress(raw[:SAMPLE_BYTES], 1)) < SAMPLE_BYTES / 2)
    return {"dtype": array.dtype.str, "zlib_base64": base64.b64encode(zlib.compress(raw, level)).decode()}


def unpack(packed: Mapping[str, str], length: int) -> Array:
    dtype, stream = np.dtype(packed["dtype"]), zlib.decompressobj()
    try:
        raw = stream.decompress(base64.b64decode(packed["zlib_base64"]), length * dtype.itemsize + 1)
    except zlib.error as error:
        raise ValueError(error) from None
    if not stream.eof or len(raw) != length * dtype.itemsize:
        raise ValueError(f"it does not hold {length:,} values")
    return np.frombuffer(raw, dtype).copy()
