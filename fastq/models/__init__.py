"""Models: the interface, and the built-in ones. Each of those is a short file to copy and change."""

from fastq.models.actor_critic import ActorCritic
from fastq.models.model import Model
from fastq.models.planner import Planner
from fastq.models.q_lambda import QLambda
from fastq.models.td import TD

BUILT_IN: dict[str, type[Model]] = {model.__name__: model for model in (TD, QLambda, ActorCritic, Planner)}

__all__ = ["TD", "ActorCritic", "Planner", "QLambda"]
