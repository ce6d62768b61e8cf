"""Where a diagram's states, arrows and labels go. Lengths are inches, and points are complex numbers."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastq.arrays import Array

LETTER, LINE = 0.068, 0.15  # the room that 8-point text takes
ENDING_ROW, STATE_ROW = 0.24, 1.3
APART = 0.07  # arrows any closer are hard to tell from each other
ALONG = np.linspace(0, 1, 80)


class Box(NamedTuple):
    centre: complex
    half: complex

    @classmethod
    def around(cls, text: str, centre: complex = 0) -> "Box":
        lines = text.split("\n")
        return cls(centre, complex(LETTER * max(map(len, lines)) + 0.06, LINE * len(lines)) / 2)

    def holds(self, points: Array, margin: Array | complex = 0) -> Array:
        gap, reach = points - self.centre, self.half + margin
        return (abs(gap.real) < reach.real) & (abs(gap.imag) < reach.imag)


def tree(
    roots: Sequence[int],
    moves: Sequence[tuple[int, int]],
    endings: Sequence[int],
    column: float,
    reach: float,
) -> tuple[dict[int, complex], list[complex]]:
    """The places of states, by their distance from a root, and of the endings that leave from `endings`."""
    children: dict[int, list[int]] = {}
    states: dict[int, complex] = {}
    ends = [0j] * len(endings)

    def place(state: int, x: float, top: float) -> float:
        own = [number for number, source in enumerate(endings) if source == state]
        bottom, rows = top, []
        if not children[state]:
            bottom -= max(STATE_ROW - ENDING_ROW * len(own), ENDING_ROW) / 2
        padding = top - bottom
        for child in children[state]:
            bottom = place(child, x + column, bottom)
            rows.append(states[child].imag)
        for number in own:
            ends[number] = complex(x + max(reach, 0.12 * len(own)), bottom - ENDING_ROW / 2)
            bottom -= ENDING_ROW
        rows = rows or [ends[number].imag for number in own] or [bottom]
        states[state] = complex(x, (rows[0] + rows[-1]) / 2)
        return bottom - padding

    top = 0.0
    for root in roots:
        if root not in children:
            queue, children[root] = [root], []
            for state in queue:
                for source, after in moves:
                    if source == state and after not in children:
                        children[after] = []
                        children[state].append(after)
                        queue.append(after)
            top = place(root, 0, top)
    return states, ends


@dataclass
class Sheet:
    """What is drawn so far. Each new arrow takes the course that least disturbs it."""

    states: dict[int, complex]
    radius: float
    careful: bool  # whether to search at all
    courses: list[Array] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)

    def ending(self, state: int, end: complex) -> Array:
        start = self.states[state]
        self.courses.append(self._curve(start, complex((start.real + end.real) / 2, end.imag), end, [start]))
        return self.courses[-1]

    def move(self, state: int, after: int, bend: float, text: str) -> tuple[Array, complex]:
        """An arrow that bends about `bend` to its left, and the place of its label."""
        return self._best(self._arcs(self.states[state], self.states[after], bend, text))

    def loop(self, state: int, turn: float, text: str) -> tuple[Array, complex]:
        """An arrow back to its own state, about `turn` radians from straight up."""
        return self._best(self._loops(self.states[state], turn, text))

    def _arcs(
        self, start: complex, end: complex, bend: float, text: str
    ) -> Iterator[tuple[float, Array, Box]]:
        left = 1j * (end - start) / abs(end - start)
        for step in sorted(range(-12, 13), key=abs):
            middle = (start + end) / 2 + 2 * left * (bend + 0.11 * step)
            course = self._curve(start, middle, end, [start, end])
            for share in (0.5, 0.65, 0.35, 0.78) if text else (0.5,):
                label = Box.around(text, course[int(share * len(course))])
                yield 0.3 * abs(step) + abs(share - 0.5), course, label if text else Box(start, 0)

    def _loops(self, centre: complex, turn: float, text: str) -> Iterator[tuple[float, Array, Box]]:
        half = Box.around(text).half
        for step, length in itertools.product(sorted(range(-12, 12), key=abs), (0.3, 0.55)):
            out = 1j * np.exp(1j * (turn + step * np.pi / 12))
            sweep = np.exp(0.3j * np.cos(np.pi * ALONG) * (1 + 0.5 * np.sin(np.pi * ALONG)))
            course = centre + out * sweep * (self.radius + length * np.sin(np.pi * ALONG))
            clear = complex(half.real * out.real, half.imag * out.imag) / max(abs(out.real), abs(out.imag))
            label = Box(centre + out * (self.radius + length + 0.04) + clear, half)
            yield 0.1 * abs(step) + length - 0.3, course, label if text else Box(centre, 0)

    def _curve(self, start: complex, middle: complex, end: complex, circles: list[complex]) -> Array:
        def at(t: Array) -> Array:
            return (1 - t) ** 2 * start + 2 * t * (1 - t) * middle + t**2 * end

        fine = np.linspace(0, 1, 1000)
        outside = fine[(abs(at(fine)[:, None] - circles) >= self.radius).all(axis=1)]
        return at(outside[0] + ALONG * (outside[-1] - outside[0]))

    def _best(self, options: Iterator[tuple[float, Array, Box]]) -> tuple[Array, complex]:
        least, course, label = next(options)
        if self.careful:
            drawn = np.concatenate([[], *self.courses])
            least += self._trouble(course, label, drawn)
            for cost, other, box in options:
                if cost < least and (cost := cost + self._trouble(other, box, drawn)) < least:
                    least, course, label = cost, other, box
        self.courses.append(course)
        self.boxes += [label] if label.half else []
        return course, label.centre

    def _trouble(self, course: Array, label: Box, drawn: Array) -> float:
        centres = np.array(list(self.states.values()))
        gaps = abs(course[::2, None] - drawn[::2]).min(axis=1, initial=np.inf)
        clashes: Any = int((abs(course[:, None] - centres) < self.radius - 0.01).any())
        clashes += sum(box.holds(course).any() for box in self.boxes)
        if label.half:
            clashes += sum(box.holds(np.array(label.centre), label.half) for box in self.boxes)
            clashes += label.holds(centres, self.radius * (1 + 1j)).sum() + label.holds(drawn).any()
        return float(10 * clashes + 10 * (gaps < APART).mean() + 2 * (gaps[-1] < APART))
