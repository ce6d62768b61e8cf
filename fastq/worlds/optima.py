"""What an agent's final policy is judged against: `Optima`, the evaluation's one way into planning."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np

from fastq.arrays import Array
from fastq.worlds.planning import Planner
from fastq.worlds.world import World

FEW_PROBLEMS = 256  # more than this are remembered together, and not one by one
REMEMBERED_BYTES, FUTURE_BYTES, LEAST_REMEMBERED = 2**26, 2048, 4


class Optimum(NamedTuple):
    """Each array is 0 in states that cannot be reached, and all NaN for a problem with no optimum.

    gaps
        [problem, state * actions + action]: V* - Q*, for `regret`. With γ = 1 it is infinite
        for an action that risks an endless loss. So is a gap that overflows the dtype.
    misses
        Likewise, for `optimal_share`: 0 if the action is optimal, 1 if it is not, by however little,
        and NaN if that cannot be told.
    forfeits
        [problem, state]: with γ = 1, putting off a reward has no gap, so this is what is lost by
        putting it off for ever, max(V*, 0). A policy does so in a state from which it can reach
        neither a terminal transition nor a state that forfeits 0. With γ < 1, it is 0.
    """

    gaps: Array
    misses: Array
    forfeits: Array


class Optima:
    """A world's optima, over the states that can be reached from its start.

    Make one for a run, and share it among threads: a problem that is asked for again is not solved
    again. `kinds[edge]` numbers the rewards of `world.edges`, and `probability` replaces theirs.
    Once `stopped()` is true, a solve raises `CancelledError`.
    """

    def __init__(
        self,
        world: World,
        kinds: Array,
        dtype: str = "float64",
        stopped: Callable[[], object] = bool,
        probability: Array | None = None,
    ) -> None:
        self.world, self.kinds, self.dtype, self.stopped = world, kinds, dtype, stopped
        self.probability = probability
        self._known: dict[bytes, Future[Optimum]] = {}
        self._remembered_problems, self._lock = 0, Lock()

    @cached_property
    def reachable(self) -> Array:
        """A mask of the states that count."""
        return self.world.backups(self.kinds, self.probability).reachable(self.world.start_probabilities > 0)

    def solve(self, gammas: Array, rewards: Array) -> Optimum:
        """The optimum for each of `gammas[problem]` and `rewards[problem, kind]`. Do not write to it."""
        problems = np.column_stack([gammas, rewards]).astype(float, copy=False)
        groups = problems[:, None] if len(problems) <= FEW_PROBLEMS else problems[None]
        futures, own = self._claim(groups)
        try:
            if own:
                solved = self._solve(np.concatenate(groups[own]) if len(groups) > 1 else problems)
                for number, *parts in zip(own, *(np.split(each, len(own)) for each in solved), strict=True):
                    futures[number].set_result(Optimum(*parts))
        except BaseException as error:
            with self._lock:
                self._known.clear()
                self._remembered_problems = 0
            for number in own:
                if not futures[number].done():
                    futures[number].set_exception(error)
            raise
        found = [future.result() for future in futures]
        return found[0] if len(found) == 1 else Optimum(*map(np.concatenate, zip(*found, strict=True)))

    def _claim(self, groups: Array) -> tuple[list[Future[Optimum]], list[int]]:
        """Each group's future, and the numbers of those that this thread must fulfil."""
        (states, actions), futures, own = self.world.shape, [], []
        key_bytes = groups[0, 0].nbytes
        problem_bytes = key_bytes + states * (2 * actions + 1) * np.dtype(self.dtype).itemsize
        with self._lock:
            for number, group in enumerate(groups):
                if (key := group.tobytes()) not in self._known:
                    self._remembered_problems += len(group)
                    self._known[key] = Future()
                    own.append(number)
                futures.append(self._known.pop(key))
                self._known[key] = futures[-1]  # the latest is last
            while (
                self._remembered_problems * problem_bytes + len(self._known) * FUTURE_BYTES > REMEMBERED_BYTES
                and len(self._known) > LEAST_REMEMBERED
            ):
                del self._known[oldest := next(iter(self._known))]
                self._remembered_problems -= len(oldest) // key_bytes
        return futures, own

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.world.backups(self.kinds, self.probability).within(self.reachable), self._check)

    def _check(self) -> None:
        if self.stopped():
            raise CancelledError

    def _solve(self, problems: Array) -> Optimum:
        (states, actions), count, gammas = self.world.shape, len(problems), problems[:, 0].copy()
        gaps, misses = np.zeros((2, count, states, actions), self.dtype)
        forfeits = np.zeros((count, states), self.dtype)
        met = slice(None) if self.reachable.all() else self.reachable
        starts, most = self.world.start_probabilities[met] > 0, np.finfo(self.dtype).max
        for block, found in self._planner.solve(gammas, problems[:, 1:].T):
            with np.errstate(over="ignore"):  # the kernel reports what overflows
                gaps[block, met] = found.gaps.transpose(2, 0, 1)
            misses[block, met] = found.misses.transpose(2, 0, 1)
            if (undiscounted := gammas[block] == 1).any():
                forfeits[block, met] = np.where(undiscounted, found.values.clip(0, most), 0).T
            if not np.isfinite(found.values).all():
                solved = (found.values < np.inf).all(axis=0) & (found.values[starts] > -np.inf).all(axis=0)
                for array in (gaps, misses, forfeits):
                    array[block][~solved] = np.nan
        return Optimum(gaps.reshape(count, -1), misses.reshape(count, -1), forfeits)
