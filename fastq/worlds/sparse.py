"""A policy's values in a large world, by SciPy's solvers. `elimination` states the equations."""

import atexit
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array, diags_array, linalg

from fastq.arrays import Array

SLIGHT_LEAK = 1e-6
KRYLOV_STEPS, KRYLOV_ROUNDS, FACTOR_ROUNDS = 100, 6, 40
SPREADING_STEPS = 30
POLL_SECONDS, EXIT_SECONDS = 0.05, 0.7
UNDERFLOW = 1e-300


class SparseValues:
    """Solves one problem's policies in turn. Values that cannot be found to `precision` are NaN."""

    def __init__(self, precision: float, check: Callable[[], None]) -> None:
        self.precision, self.check = precision, check
        # A world that mixes fast has dense factors but suits a Krylov method, and the other way round.
        self.mixes = True

    def prepare(self, source: Array, target: Array, moves: Array, leak: Array) -> None:
        self.moves = csr_array((moves, (source, target)), shape=(len(leak), len(leak)))
        self.leak, self.factors = leak, None
        # A set of states that is never left makes the matrix singular as γ nears 1. So one of
        # its states is pinned, and is valued by what a round trip from it pays and leaks.
        self.pins = _one_of_each_closed_set(self.moves) if leak.min() < SLIGHT_LEAK else np.empty(0, int)
        free = ~np.isin(source, self.pins) if len(self.pins) else slice(None)
        self.source, self.target, self.weights = source[free], target[free], moves[free]
        self.free_leak = self._pinned(leak, 1)
        self.diagonal = self.free_leak + np.bincount(self.source, self.weights, len(leak))
        others = self.moves
        if len(self.pins):
            others = csr_array((self.weights, (self.source, self.target)), shape=others.shape)
        self.matrix = diags_array(self.diagonal, format="csr") - others

    def solve(self, rewards: Array, gross: Array) -> tuple[Array, Array]:
        """The values of the rewards, and of their `gross` sizes."""
        if len(self.pins):
            leaks = self._pinned(self.leak, 0)
            on_the_way = self._pair(self._pinned(rewards, 0), self._pinned(gross, 0))
            trip_leak = (self.leak + self.moves @ self._refine(leaks, None))[self.pins]
            rewards, gross = (
                self._pinned(first, (first + self.moves @ later)[self.pins] / trip_leak)
                for first, later in zip((rewards, gross), on_the_way, strict=True)
            )
        return self._pair(rewards, gross)

    def _pinned(self, values: Array, pinned: Array | float) -> Array:
        values = values.copy()
        values[self.pins] = pinned
        return values

    def _pair(self, rewards: Array, gross: Array) -> tuple[Array, Array]:
        if np.array_equal(rewards, gross):
            values = self._refine(rewards, None)
            return values, values
        sizes = self._refine(gross, None, 0.01)
        return self._refine(rewards, sizes), sizes

    def _refine(self, rewards: Array, sizes: Array | None, precision: float | None = None) -> Array:
        """Correct the values until each is right in proportion to its size, which by default is itself."""
        krylov = self.mixes and self.matrix.nnz > 2 * len(rewards)
        values, residual = np.zeros(len(rewards)), rewards
        for _ in range(KRYLOV_ROUNDS if krylov else FACTOR_ROUNDS):
            self.check()
            correction = self._by_krylov(residual) if krylov else self._by_factors(residual)
            if correction is None:
                break
            values += correction
            # Differences of values lose nothing to cancellation, unlike the matrix's rows.
            rises = self.weights * (values[self.target] - values[self.source])
            residual = rewards - self.free_leak * values + np.bincount(self.source, rises, len(values))
            allowed = (precision or self.precision) * (values if sizes is None else sizes) + UNDERFLOW
            if (np.maximum(abs(correction), abs(residual) / self.diagonal) <= allowed).all():
                return values
        if not krylov:
            return np.full(len(rewards), np.nan)
        self.mixes = False
        return self._refine(rewards, sizes, precision)

    def _by_krylov(self, residual: Array) -> Array | None:
        size = abs(residual).max() or 1  # SciPy's test for a breakdown is absolute
        residual, guess = residual / size, np.zeros(len(residual))
        # A residual that is mostly zeros would break the method down, so it is spread out first.
        for _ in range(SPREADING_STEPS if np.count_nonzero(residual) < len(residual) / 2 else 0):
            guess += (residual - self.matrix @ guess) / self.diagonal
        correction, failed = linalg.bicgstab(
            self.matrix,
            residual,
            guess,
            rtol=1e-8,
            maxiter=KRYLOV_STEPS,
            callback=lambda _: self.check(),
        )
        return None if failed > 0 else correction * size

    def _by_factors(self, residual: Array) -> Array | None:
        self.factors = self.factors or self._factorise()
        return self.factors and self.factors.solve(residual)

    def _factorise(self) -> Any:
        """On a thread that can be left behind, since SuperLU cannot be interrupted."""
        factors, matrix = Future[Any](), self.matrix.tocsc()

        def work() -> None:
            try:
                # Pivots on the diagonal keep small values apart from the rounding of large ones.
                factors.set_result(linalg.splu(matrix, diag_pivot_thresh=0, options={"SymmetricMode": True}))
            except RuntimeError:  # singular, up to rounding
                factors.set_result(None)
            except Exception as error:
                factors.set_exception(error)

        thread = Thread(target=work, daemon=True, name="fastq-factors")
        thread.start()
        atexit.register(thread.join, EXIT_SECONDS)  # SuperLU complains if Python ends under it
        while not wait([factors], POLL_SECONDS).done:
            self.check()
        atexit.unregister(thread.join)
        return factors.result()


def _one_of_each_closed_set(moves: csr_array) -> Array:
    _, sets = csgraph.connected_components(moves, connection="strong")
    source, target = moves.nonzero()
    closed = np.flatnonzero(~np.isin(sets, sets[source[sets[source] != sets[target]]]))
    # A state that is often visited has short round trips.
    visits = np.ones(len(sets))
    for _ in range(20):
        visits += visits @ moves
    closed = closed[np.argsort(-visits[closed], kind="stable")]
    return closed[np.unique(sets[closed], return_index=True)[1]]
