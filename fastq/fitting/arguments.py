"""Checks of the arguments that several of this package's functions take."""

from typing import Any

import numpy as np


def check_count(name: str, count: Any, least: int, most: int = 10**6) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not least <= count <= most:
        raise ValueError(f"{name}: must be a whole number from {least} to {most:,}, not {count!r}")


def check_seed(seed: Any) -> None:
    """A result keeps it as an attribute, which a file holds in 64 bits."""
    check_count("seed", seed, 0, 2**63 - 1)
