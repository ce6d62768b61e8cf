from collections.abc import Mapping
from typing import Any

__version__ = "0.4.0"

# The layout of saved results. Results in every earlier one still open.
FORMAT = 2

# Goes up whenever a seed's result changes, so that no store mixes two engines' agents.
STREAMS = 2


def check_format(path: object, attrs: Mapping[Any, Any]) -> None:
    if (found := attrs.get("fastq_format")) is None:
        raise ValueError(f"{path} is not a fastq result")
    if found not in range(1, FORMAT + 1):
        raise ValueError(f"{path} has format {found}, and this fastq reads up to {FORMAT}; upgrade fastq")
