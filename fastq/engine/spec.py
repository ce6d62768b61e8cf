"""What a training kernel is compiled for. No parameter's value is part of it."""

from dataclasses import dataclass

from fastq.compiler.code import Target
from fastq.engine.blocks import Shape
from fastq.engine.rules import Rules
from fastq.engine.tasks import Task


@dataclass(frozen=True)
class TrainingSpec:
    target: Target
    shape: Shape
    rules: Rules
    task: Task
    walks: bool
    varying: tuple[int, ...]  # which of the rules' numbers differ between agents
    rewards_vary: bool
    chances_vary: bool
    outputs: tuple[str, ...]

    @property
    def has_own_numbers(self) -> bool:
        return bool(self.varying) or self.rewards_vary or self.chances_vary
