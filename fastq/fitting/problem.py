"""`Problem`: the likelihood as a function of x, for a search or a sampler."""

from itertools import compress

import numpy as np

from fastq.arrays import Array
from fastq.fitting.choices import Choices
from fastq.fitting.replayer import Replayer
from fastq.fitting.running import Crew, in_parts
from fastq.fitting.space import Scale, Space
from fastq.models.model import Model, settings

PROBES, MOST_PROBES = 32, 4096


class Problem:
    """Its `space` leaves out the `free` parameters that have no effect on any choice. Those are `held`.

    It `has_steps` if the likelihood is mostly flat in some other parameter, as ε-greedy's is in α.
    """

    def __init__(self, model: Model, choices: Choices, free: Space, crew: Crew) -> None:
        self.replayer, self.subjects = Replayer(model, choices, free.names), np.arange(len(choices.counts))
        self.free, self.space, self.held = free, free, dict[str, float]()
        self.faults: dict[int, Array] = {}  # for a subject, the first x at which the model has failed
        self.replayer.check_order(
            self.subjects[:8], free.named(free.scatter(np.random.default_rng(0), PROBES)[None])
        )
        by_new_value, by_nudge = np.sum(crew.map(self._probe, in_parts(self.subjects, 256)), axis=0)
        self.is_held, self.has_steps = by_new_value == 0, bool((by_nudge < by_new_value / 4).any())
        self.held = {scale.name: _own_value(model, scale) for scale in compress(free.scales, self.is_held)}
        self.space = Space(compress(free.scales, ~self.is_held))

    def replay(self, subjects: Array, x: Array) -> Array:
        """[subject, candidate], with NaN where the model fails."""
        held = {name: np.full((1, 1), value) for name, value in self.held.items()}
        return self.replayer.run(subjects, self.space.named(x) | held)["log_likelihood"][0]

    def log_likelihood(self, subjects: Array, x: Array) -> Array:
        """Values at which the model fails are ruled out, and noted."""
        found = self.replay(subjects, x)
        if (failed := np.isnan(found)).any():
            for row in np.flatnonzero(failed.any(axis=1)):
                self.faults.setdefault(subjects[row], x[row % len(x), :, failed[row].argmax()].copy())
            found[failed] = -np.inf
        return found

    def fault(self, subject: int, x: Array) -> Exception:
        values = {name: each.item() for name, each in self.space.named(x[:, None]).items()}
        return self.replayer.fault(subject, values | self.held)

    def _probe(self, subjects: Array) -> Array:
        """For each parameter, how often a new value changes these subjects' likelihood, and a nudge does."""
        rng = np.random.default_rng(0)
        x, others = self.space.scatter(rng, PROBES), self.space.scatter(rng, PROBES)
        base = self.replay(subjects, x[None])
        for subject in subjects[~np.isfinite(base).any(axis=1)]:
            self._check_possible(subject)
        if not np.isfinite(base).any():
            return np.ones((2, len(self.space)), int)

        def changes(place: int, to: Array) -> int:
            moved = x.copy()
            moved[place] = to[place]
            return int(
                (~np.isclose(self.replay(subjects, moved[None]), base, 1e-12, 0, equal_nan=True)).sum()
            )

        return np.array([[changes(place, to) for place in range(len(x))] for to in (others, x + 1e-3)], int)

    def _check_possible(self, subject: int) -> None:
        x = self.space.scatter(np.random.default_rng(0), MOST_PROBES)
        found = self.replay(np.array([subject]), x[None])[0]
        if np.isnan(found).all():
            raise self.fault(subject, x[:, 0])
        if not np.isfinite(found).any():
            label = self.replayer.choices.subjects["subject"].values[subject]
            raise ValueError(
                f"{self.replayer.model!r} gives no chance to some choice of subject {label}, whatever its "
                "free parameters; it must leave each action a chance, as softmax and epsilon_greedy do"
            )


def _own_value(model: Model, scale: Scale) -> float:
    value = settings(model)[scale.name]
    return float(np.clip(scale.value(np.zeros(())) if value is None else value, scale.low, scale.high))
