"""A store's small files, which make it a Zarr group: attributes, labels and what each array is."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.buffer.cpu import Buffer
from zarr.codecs import BloscCodec, Crc32cCodec, TransposeCodec, ZstdCodec
from zarr.storage import MemoryStore

from fastq.arrays import Array
from fastq.request.request import Request
from fastq.request.seeds import Seeds, as_array
from fastq.storage.files import GROUP, MANIFEST
from fastq.storage.layout import Layout
from fastq.storage.shards import LEVEL, Shards

SEEDS_A_FILE = 2**21
FLAT_KEYS: Any = {"name": "default", "separator": "."}


class Header:
    """Made in memory, and before the run, so that labels which cannot be saved waste no work."""

    def __init__(self, request: Request, attrs: Mapping[str, Any], layout: Layout) -> None:
        self.buffers: dict[str, Any] = {}
        self.store = MemoryStore(self.buffers)
        coords = request.coords
        if coords.pop("seed", None) is not None:
            self._add_seeds(request.seeds)
        xr.Dataset(coords=coords, attrs=attrs).to_zarr(
            self.store, mode="a", zarr_format=3, consolidated=False
        )
        self.scalars: dict[str, Any] = {}
        for name, shards in layout.variables.items():
            variable = request.arrays[name]
            array = zarr.create_array(
                self.store,
                name=name,
                shape=shards.shape,
                dtype=shards.dtype,
                dimension_names=list(map(str, variable.dims)),
                attributes=variable.attrs,
                fill_value=np.nan if variable.dtype.kind == "f" else 0,
                **(_encoding(shards) if shards.shape else {"compressors": Crc32cCodec()}),
            )
            if not shards.shape:
                self.scalars[name] = array

    def files(self, scalars: Mapping[str, Array]) -> dict[str, bytes]:
        """Each file's path and content, given the values of the arrays that have no dimensions."""
        for name, value in scalars.items():
            self.scalars[name][()] = value
        files = {path: buffer.to_bytes() for path, buffer in sorted(self.buffers.items())}
        group = json.loads(files.pop(GROUP))
        # Plain xarray warns without this list. It also shows a store that has lost its manifest for one.
        members = {MANIFEST: {"zarr_format": 3, "node_type": "group", "attributes": {}}} | {
            path.removesuffix(f"/{GROUP}"): json.loads(content)
            for path, content in files.items()
            if path.endswith(GROUP)
        }
        group["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": members}
        return files | {GROUP: json.dumps(group, indent=1).encode()}

    def _add_seeds(self, seeds: Seeds) -> None:
        labels = zarr.create_array(
            self.store,
            name="seed",
            shape=(len(seeds),),
            dtype=np.int64,
            chunks=(min(len(seeds), SEEDS_A_FILE),),
            dimension_names=["seed"],
            compressors=[BloscCodec(cname="lz4", shuffle="shuffle"), Crc32cCodec()],
            chunk_key_encoding=FLAT_KEYS,
        )
        for first in range(0, len(seeds), SEEDS_A_FILE):
            labels[first : first + SEEDS_A_FILE] = as_array(seeds[first : first + SEEDS_A_FILE])


def _encoding(shards: Shards) -> dict[str, Any]:
    return {
        "chunks": shards.block,
        "shards": tuple(map(math.prod, zip(shards.block, shards.blocks_a_file, strict=True))),
        "filters": TransposeCodec(order=shards.order),
        "compressors": [ZstdCodec(level=LEVEL), Crc32cCodec()],
        "chunk_key_encoding": FLAT_KEYS,
    }


def in_memory(files: Mapping[str, bytes]) -> MemoryStore:
    return MemoryStore({path: Buffer.from_bytes(content) for path, content in files.items()}, read_only=True)
