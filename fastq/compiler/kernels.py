"""Emitted code as Numba functions, in a cache on disk that cannot go stale."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import llvmlite.binding as llvm
import numba
import numba.extending
import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock

from fastq.compiler.code import Code, Target
from fastq.compiler.lanes import ELEMENTS, Lanes
from fastq.compiler.memory import LINE, Pointer

MOST_CACHED_BYTES, MOST_IDLE_SECONDS = 2**28, 30 * 86400
DEEPEST_EXPRESSION = 100_000  # Python frames
PREFIX = "fastq_kernel_"
Arguments = tuple[tuple[str, str | None], ...]  # each name, with the type of an array or None for a number


class Spec(Protocol):
    """What a kernel is compiled for. Its `repr` must say all of that, the same in every process."""

    @property
    def target(self) -> Target: ...

    def emit(self, code: Code, memory: Pointer, job: Mapping[str, Any], begin: Lanes, end: Lanes) -> None:
        """Emit the work for agents `begin` to `end`."""


class Processor(NamedTuple):
    name: str
    register_bytes: int


@cache
def host() -> Processor:
    features = numba.config.CPU_FEATURES
    features = (llvm.get_host_cpu_features().flatten() if features is None else features).split(",")
    if {"+avx512f", "+avx512dq"} <= set(features):
        return Processor("avx512", 64)
    return Processor("avx2" if "+avx2" in features else "other", 32)


def arguments_of(job: Mapping[str, Any]) -> Arguments:
    return tuple(
        (name, getattr(value, "dtype", None) and _stored(value.dtype)) for name, value in job.items()
    )


@cache
def _stored(dtype: np.dtype[Any]) -> str:
    return "int8" if dtype.kind == "b" else dtype.name


def body_of(spec: Spec, arguments: Arguments, intrinsic: Any) -> Any:
    """A Numba intrinsic of working memory, the job's numbers and addresses, and a range of agents."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
        pointers = [context.make_array(signature.args[i])(context, builder, given[i]).data for i in range(2)]
        values = [*pointers, *given[2:]]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        function = ir.Function(builder.module, kind, builder.module.get_unique_name("traced"))
        function.linkage = "internal"
        memory, slots, begin, end = function.args
        memory.add_attribute("noalias")
        if spec.target.processor == "cuda":
            function.attributes.add("alwaysinline")
        else:
            # Unless the stack is aligned, each spilled vector straddles two cache lines.
            function.attributes.add("noinline")
            function.attributes.alignstack = LINE
        code = Code(function, spec.target)
        job = {}
        for place, (name, dtype) in enumerate(arguments):
            job[name] = Pointer(code, slots, "int64")[place]
            if dtype:
                address = code.builder.inttoptr(job[name].value, ELEMENTS["int8"].as_pointer())
                job[name] = Pointer(code, address, dtype)
        with _deep_recursion():
            spec.emit(
                code,
                Pointer(code, memory, code.real),
                job,
                Lanes(code, begin, "int64"),
                Lanes(code, end, "int64"),
            )
        code.leave()
        builder.call(function, values)
        return context.get_dummy_value()

    return intrinsic(
        lambda _, memory, job, begin, end: (numba.none(memory, job, numba.int64, numba.int64), lower)
    )


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, DEEPEST_EXPRESSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


_kernels: dict[str, Any] = {}


def cpu_kernel(spec: Spec, arguments: Arguments) -> Any:
    def build() -> Any:
        return with_globals(_run, body=body_of(spec, arguments, numba.extending.intrinsic))

    jit = partial(numba.njit, nogil=True, no_cfunc_wrapper=True, _nrt=False)
    return compiled(
        f"{spec!r} {arguments}", build, jit, f"void({spec.target.real}[::1], int64[::1], int64, int64)"
    )


def _run(memory: Any, job: Any, begin: int, end: int) -> None:
    body(memory, job, begin, end)  # type: ignore[name-defined]  # noqa: F821


def with_globals(function: Any, **names: Any) -> Any:
    """A copy that sees these names. Numba would pickle a closure's contents into its key for the cache."""
    return type(function)(function.__code__, function.__globals__ | names)


def compiled(key: str, build: Callable[[], Any], jit: Callable[..., Any], signature: str) -> Any:
    """The function that `build` returns, compiled, unless one with this key already is.

    Each kernel has cache files of its own name. Numba notices edits only to the file that defines a
    function, and shares one unlocked index among its variants.
    """
    if key not in _kernels:
        with global_compiler_lock:
            if key not in _kernels:
                function = build()
                function.__qualname__ = (
                    PREFIX + hashlib.sha256(_build_identity() + key.encode()).hexdigest()[:24]
                )
                _kernels[key] = _compile(function, jit, signature)
    return _kernels[key]


def _compile(function: Any, jit: Callable[..., Any], signature: str) -> Any:
    # A cache that cannot be read, written or found costs a compile, and never the run.
    with suppress(RuntimeError, OSError):
        kernel = jit(cache=True)(function)
        folder = Path(kernel.stats.cache_path)
        files = list(folder.glob(f"*{function.__qualname__}*"))
        try:
            kernel.compile(signature)
        except Exception:
            if not files:
                raise
            for file in files:
                file.unlink(missing_ok=True)
            kernel.compile(signature)
        with suppress(OSError):
            for file in files:
                os.utime(file)
            if not files:
                _prune(folder)
        return kernel
    kernel = jit()(function)
    kernel.compile(signature)
    return kernel


@cache
def _prune(folder: Path) -> None:
    """Drop the kernels that have lain unused the longest, once in a process that adds any."""
    files = sorted(
        ((file.stat(), file) for file in folder.glob(f"*{PREFIX}*")), key=lambda each: -each[0].st_mtime
    )
    size = 0
    for status, file in files:
        size += status.st_size
        if size > MOST_CACHED_BYTES or status.st_mtime < time.time() - MOST_IDLE_SECONDS:
            file.unlink(missing_ok=True)


@cache
def _build_identity() -> bytes:
    package = Path(__file__).parent.parent
    sources = sorted(path for folder in ("compiler", "engine") for path in (package / folder).glob("*.py"))
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    settings = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    return b"".join(path.read_bytes() for path in sources) + repr((processor, settings)).encode()
