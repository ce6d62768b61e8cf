"""What a step led to, for a trace that does not say. Only what is certain is told."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fastq.arrays import Array
from fastq.config import REWARD_FIELDS
from fastq.request.variables import WHOLE_TRACE
from fastq.storage.origin import Origin
from fastq.worlds.edges import Edges
from fastq.worlds.transitions import FLAGS

OUTCOMES = ("next_state", *FLAGS)
UNKNOWN = -2  # in place of the state that followed


class Possible:
    """Every transition that some agents may have taken, in any phase."""

    def __init__(self, origin: Origin) -> None:
        self.labels = origin.setting("world", lambda each: (each.task.state_labels, each.task.action_labels))
        configs = list(origin.configs())
        phases = [phase for config in configs for phase in config.phases]
        self.worlds = {world for config in configs for world in config.worlds}
        self.walks = all(config.protocol == "walk" for config in configs)
        self.pays_as_listed = not (
            any(config.world is None for config in configs)
            or any(world.parameters for world in self.worlds)
            or any(field in phase.values for phase in phases for field in REWARD_FIELDS)
        )

    @cached_property
    def _edges(self) -> dict[str, Array]:
        names = ("pair", "reward", *OUTCOMES)
        edges: list[Edges] = [world.edges for world in self.worlds]
        columns = {name: np.concatenate([getattr(each, name) for each in edges]) for name in names}
        order = np.argsort(columns["pair"], kind="stable")
        return {name: column[order] for name, column in columns.items()}

    def infer(self, missing: list[str], steps: Mapping[str, Array], following: Array) -> dict[str, Array]:
        """The missing columns, on which all the transitions that fit a step must agree."""
        edges, pairs = self._edges, steps["state"] * len(self.labels[1]) + steps["action"]
        bounds = np.searchsorted(edges["pair"], np.arange(pairs.max(initial=0) + 2))
        firsts, ends = bounds[pairs], bounds[pairs + 1]
        chosen, doubtful = np.full(len(pairs), -1), False
        for offset in range((ends - firsts).max(initial=0)):
            edge = np.minimum(firsts + offset, ends - 1)
            fits = self._fits(edge, steps, following)
            chosen = np.where(fits & (chosen < 0), edge, chosen)
            doubtful |= any((fits & (edges[name][edge] != edges[name][chosen])).any() for name in missing)
        if (chosen < 0).any():
            raise ValueError("the result has a step that its world does not allow, so it has been changed")
        if doubtful:
            names = ", ".join(f"step_{name}" for name in missing)
            raise ValueError(
                f"the table of trials needs {names}, as this world leaves them to chance; "
                f"run with record=[{WHOLE_TRACE!r}], which names all the step_* variables"
            )
        return {name: edges[name][chosen] for name in missing}

    def _fits(self, edge: Array, steps: Mapping[str, Array], following: Array) -> Array:
        edges, fits = self._edges, np.ones(len(edge), bool)
        for name in steps.keys() & OUTCOMES:
            fits &= edges[name][edge] == steps[name]
        if self.pays_as_listed:
            fits &= edges["reward"][edge].astype(np.float32) == steps["reward"].astype(np.float32)
        if self.walks:
            leads_to = np.where(edges["terminal"][edge], -1, edges["next_state"][edge])
            fits &= (following == UNKNOWN) | (following == leads_to)
        return fits
