"""Which steps a block of agents takes in a trial: a sweep over the states, or a walk through them."""

from functools import partial

from fastq.compiler.code import Variable
from fastq.compiler.kept import KeptRows
from fastq.compiler.lanes import Value, invert
from fastq.compiler.rows import Rows
from fastq.engine.draws import START
from fastq.engine.trial import Trial


class Sweep:
    """One step from each state in turn. All lanes are in the same state, so rows load whole."""

    def __init__(self, trial: Trial, states: Value) -> None:
        self.trial, self.states = trial, states
        task = trial.spec.task
        self.is_unrolled = task.records is not None
        self.gathers = not self.is_unrolled and (task.outcomes > 1 or task.numbers_actions)
        # Where either order will do, the longer chain of work is best begun first.
        self.chooses_first = trial.spec.rules.keeps_to_its_state and not self.gathers

    def emit(self) -> None:
        self._visit(None, 0)
        if self.is_unrolled:
            for state in range(self.states - 1):
                self._visit(state, state + 1)
        else:
            with self.trial.block.code.loop(self.states - 1) as state:
                self._visit(state, state + 1)
        self._visit(self.states - 1, None)

    def _visit(self, state: Value | None, following: Value | None) -> None:
        """Learn in one state, and choose in the next. The two rarely wait for each other, and so overlap."""
        trial = self.trial
        with trial.block.passes() if self.gathers else trial.block.vectors() as rows:
            action = trial.chosen(rows)
            if following is not None and self.chooses_first:
                trial.choose_early(rows, following, step=following)
            if state is not None:
                trial.take(rows, state, action, step=state)
            if following is not None and not self.chooses_first:
                trial.choose_early(rows, following, step=following)
        if state is not None:
            trial.recorder.end_step(trial.number, state)


class Walk:
    """Move until a terminal transition or the last step. Lanes whose trial has ended stand idle."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.block, self.layout, self.task = trial, trial.block, trial.layout, trial.spec.task
        self.is_one_step = self.task.ends == "always" and not trial.recorder.traces
        self.steps = 1 if self.is_one_step else self.block.job["steps in a trial"]
        self.idles = self.task.ends != "never" and not self.is_one_step
        # Storing what was learnt, lane by lane, leaves the vector units free to choose the next action.
        chooses_ahead = trial.spec.rules.chooses_ahead
        self.chooses_last = self.layout.gathers and not self.is_one_step and not chooses_ahead
        self.begins_chosen = self.chooses_last or chooses_ahead

    def emit(self) -> None:
        code, recorder = self.block.code, self.trial.recorder
        if self.task.states != 1 or self.begins_chosen or self.idles:
            self._start()
        only = self.layout.moving if self.idles and not recorder.traces else None  # a trace has idle steps
        with code.loop(self.steps) as step:
            moved = Variable(code, "bool", False)
            with self.block.passes(only, short=not self.layout.gathers) as vector:
                moved.set(True)
                self._step(vector, step)
            recorder.end_step(self.trial.number, step)
            code.break_if(~moved.get())

    def _start(self) -> None:
        trial, layout = self.trial, self.layout
        with self.block.vectors() as vector:
            rows = KeptRows(vector, layout.kept, None)
            start = self.task.start(trial.numbers.tables, partial(trial.draw, rows, 0, START))
            rows[layout.state], rows[layout.moving] = start, True
            rows.head_for(start)
            rows.arrive()
            if self.begins_chosen:
                trial.choose_early(rows, start, step=0)

    def _step(self, vector: Rows, step: Value) -> None:
        trial, layout = self.trial, self.layout
        state = 0 if self.task.states == 1 else vector[layout.state]
        moving = vector[layout.moving] if self.idles else True
        rows = KeptRows(vector, layout.kept, state)
        action = trial.chosen(rows) if self.begins_chosen else trial.choose(rows, state, step, moving)
        move = trial.take(rows, state, action, step, moving)
        goes_on = moving & invert(move.terminal)
        if self.task.states != 1 and not self.is_one_step:
            rows.arrive()
            rows[layout.state] = move.next_state
        if self.idles:
            rows[layout.moving] = goes_on
        if self.chooses_last:
            trial.choose_early(rows, move.next_state, step + 1, goes_on & (step + 1 < self.steps))
