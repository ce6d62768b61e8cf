"""Compiling with a disk cache that cannot go stale."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba


@cache
def _build_identity() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    processor = llvm.get_host_cpu_name() + llvm.get_host_cpu_features().flatten()
    return sources + f"{processor}{numba.config.CPU_NAME}{numba.config.CPU_FEATURES}".encode()


def name_for_cache(function: Callable[..., Any], variant: str) -> Callable[..., Any]:
    """Give the function cache files of its own for each variant, engine source and processor.

    Numba notices edits only to the file that defines a function. It also shares one unlocked
    index among a function's variants, which processes that compile at once could scramble.
    """
    digest = hashlib.sha256(_build_identity() + variant.encode()).hexdigest()[:20]
    function.__qualname__ = f"{function.__name__}_{digest}"
    return function


def compile_cached(function: Callable[..., Any], variant: str = "") -> Any:
    """`numba.njit` for the engine. Its kernels allocate nothing, and so count no references."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(cache=True, _nrt=False, **options)(name_for_cache(function, variant))
