"""What a store should hold, kept as the attributes of a group inside it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from fastq.storage.files import GROUP, MANIFEST, Damaged, write_bytes
from fastq.storage.layout import Layout
from fastq.storage.shards import checksum
from fastq.version import check_format

PATH = f"{MANIFEST}/{GROUP}"


@dataclass(frozen=True)
class Manifest:
    attrs: dict[str, Any]
    layout: Layout
    seeds: tuple[int, int, int] | None  # if the labels are a range, which then need not be read
    header: dict[str, str] = field(default_factory=dict)  # its files' checksums, once they are written

    @classmethod
    def load(cls, root: Path) -> Self | None:
        """None if it is missing or damaged."""
        try:
            content = (root / PATH).read_bytes()
            text = json.loads(content)["attributes"]["manifest"]
            if content != _as_group(text):
                return None
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        check_format(root, json.loads(text)["attrs"])
        return ADAPTER.validate_json(text)

    def save(self, root: Path) -> None:
        # The one file that is forced to the disk: all the others can be made again from it.
        write_bytes(root / PATH, _as_group(ADAPTER.dump_json(self).decode()), durable=True)

    def read_header(self, root: Path) -> dict[str, bytes]:
        """The header's files, once they have been checked and each shard has been found in its place."""
        files = {}
        for path, expected in self.header.items():
            if not (root / path).is_file():
                raise Damaged.file(root, path, "is missing")
            files[path] = (root / path).read_bytes()
            if checksum(files[path]).hex() != expected:
                raise Damaged.file(root, path, "fails its checksum")
        for array in self.layout.variables.values():
            for region in array.files:
                array.check([root], region, thorough=False)
        return files


ADAPTER: TypeAdapter[Any] = TypeAdapter(Manifest)


def _as_group(text: str) -> bytes:
    attributes = {"crc32c": checksum(text.encode()).hex(), "manifest": text}
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()
