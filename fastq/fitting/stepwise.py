"""What a model holds at each step, for a few subjects at a time.

A kernel's output has room for its longest session. So subjects of like length go together, and the work
follows the number of steps, however unequal the sessions are.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from fastq.arrays import Array
from fastq.fitting.choices import Choices
from fastq.fitting.replayer import Replayer
from fastq.fitting.running import in_parts
from fastq.models.declarations import Memory
from fastq.models.model import Model, declared

NUMBERS_AT_ONCE = 2**19


def by_length(lengths: Array) -> list[Array]:
    """Their positions, in sets in which none is twice as long as another."""
    doublings = np.log2(lengths.max() / lengths).astype(int)
    return [np.flatnonzero(doublings == each) for each in np.unique(doublings)]


def of_like_length(counts: Array, numbers_a_step: int) -> Iterator[Array]:
    """Parts of the subjects, whose outputs stay in the cache."""
    for subjects in by_length(counts):
        yield from in_parts(subjects, max(NUMBERS_AT_ONCE // (counts[subjects].max() * numbers_a_step), 1))


def replay(
    replayer: Replayer, subjects: Array, values: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]
) -> tuple[Array, dict[str, Array]]:
    """These subjects' places in `Choices.steps`, and each variable there, as [step, *shape, candidate].

    `values` are [subject, candidate], for all subjects.
    """
    counts = replayer.choices.counts[subjects]
    longest = counts.max()
    sizes = {name: longest * math.prod(shape) for name, shape in shapes.items()}
    outputs = replayer.run(subjects, {name: each[subjects] for name, each in values.items()}, sizes)
    owner, step = np.nonzero(np.arange(longest) < counts[:, None])
    return replayer.choices.starts[subjects][owner] + step, {
        name: outputs[name].reshape(longest, *shape, len(subjects), -1)[step, ..., owner, :]
        for name, shape in shapes.items()
    }


def along_the_path(model: Model, choices: Choices, values: Mapping[str, Array]) -> dict[str, Array]:
    """Each step's `log_chance` and `rpe`, and each memory at the step's own state and action.

    `values` has one number for each subject.
    """
    memories = {
        name: each for name, each in declared(type(model), Memory).items() if each.recorded and name[0] != "_"
    }
    shapes = {"log_chance": (), "rpe": ()} | {
        name: each.shape(*choices.available.shape) for name, each in memories.items()
    }
    replayer = Replayer(model, choices, values, record=shapes)
    candidates = {name: each[:, None] for name, each in values.items()}
    columns = {name: np.empty(choices.starts[-1]) for name in shapes}
    for subjects in of_like_length(choices.counts, sum(map(math.prod, shapes.values()))):
        steps, found = replay(replayer, subjects, candidates, shapes)
        for name, column in columns.items():
            own = [choices.steps[dim][steps] for dim in memories[name].dims] if name in memories else []
            column[steps] = found[name][np.arange(len(steps)), *own, 0]
    return columns
