"""What is kept of the prediction errors, beyond their mean in each trial."""

import math
from dataclasses import dataclass

from fastq.compiler.lanes import Lanes, Value, fma, intrinsic, where
from fastq.compiler.rows import Rows
from fastq.engine.layout import Layout


@dataclass
class RpeByPair:
    """A trial's mean error for each state and action, and NaN for those not taken."""

    layout: Layout
    walks: bool

    def clear(self, rows: Rows) -> None:
        if self.walks:
            rows.fill(self.layout.rpe, math.nan)
            rows.fill(self.layout.counts, 0)

    def add(self, rows: Rows, state: Value, action: Value, delta: Value, active: Value) -> None:
        means, counts = self.layout.rpe, self.layout.counts
        if not self.walks:  # a sweep comes to each state once
            for each in range(means.shape[1]):
                rows[means, state, each] = where(action == each, delta, math.nan)
            return
        count, mean = rows[counts, state, action], rows[means, state, action]
        mean = where(active, where(count > 0, mean + (delta - mean) / (count + 1), delta), mean)
        rows[counts, state, action] = where(active, count + 1, count)
        rows[means, state, action] = mean


@dataclass
class RpeCourse:
    """The trial in which the mean error peaks, and the spread of its changes from trial to trial."""

    layout: Layout

    def clear(self, rows: Rows) -> None:
        for table in (self.layout.change_mean, self.layout.change_squares, self.layout.change_carry):
            rows[table] = 0

    def add(self, rows: Rows, trial: Lanes, rpe: Value) -> None:
        layout = self.layout
        higher = (rpe > rows[layout.peak_rpe]) | (trial == 0)
        rows[layout.peak_rpe] = where(higher, rpe, rows[layout.peak_rpe])
        rows[layout.peak_trial] = where(higher, trial, rows[layout.peak_trial])
        with rows.code.when(trial > 0):
            self._add_change(rows, trial, rpe - rows[layout.last_rpe])
        rows[layout.last_rpe] = rpe

    def _add_change(self, rows: Rows, count: Lanes, change: Value) -> None:
        """Welford's method, with Kahan's sum: over many trials, float32 would drop the late, small terms."""
        layout = self.layout
        surprise = change - rows[layout.change_mean]
        rows[layout.change_mean] += surprise / count
        term = fma(surprise, change - rows[layout.change_mean], rows[layout.change_carry])
        squares = rows[layout.change_squares] + term
        rows[layout.change_carry] = term - (squares - rows[layout.change_squares])
        rows[layout.change_squares] = squares

    def roughness(self, rows: Rows, trials: Value) -> Value:
        return intrinsic("sqrt", rows[self.layout.change_squares] / (trials - 1))
