"""Each theory in each experiment."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from fastq.claims.running import Place, Runs
from fastq.models import TD
from fastq.run.simulate import progress_bar
from fastq.stats.audited import SUPPORTED, UNCLEAR
from fastq.theories.cells import UNTESTED, Cell, Design, examine
from fastq.theories.cohort import ARMS, EXPOSURES
from fastq.theories.experiments import EXPERIMENTS
from fastq.theories.theory import Theory

PLAIN = Theory(TD(addicted=False))  # Q-learning, to which a drug is like any reward


@dataclass(frozen=True)
class Comparison:
    theories: dict[str, Theory]
    design: Design
    cells: dict[str, dict[str, Cell]]  # by experiment, and then by theory
    passed_by_plain: tuple[str, ...] = ()  # the experiments in which PLAIN is supported

    @classmethod
    def run(
        cls, theories: list[Theory], names: list[str], design: Design, place: Place, progress: bool | None
    ) -> Self:
        # Added theories go first, so that a mistake in one shows at once.
        pairs = [(theory, name) for name in names for theory in reversed(theories)]
        runs, found = Runs(place), {}
        with progress_bar(progress, len(pairs) * design.seeds) as advance:

            def fill_in(pair: tuple[Theory, str]) -> None:
                theory, name = pair
                found[name, theory.name] = examine(theory, name, design, runs)
                advance(design.seeds)

            runs.map(fill_in, pairs)
        cells = {name: {each.name: found[name, each.name] for each in theories} for name in names}
        passed_by_plain = tuple(
            name
            for name in names
            if not EXPERIMENTS[name].needs_a_drug_effect
            and examine(PLAIN, name, design._replace(spread=1), runs).verdict in SUPPORTED
        )
        return cls({each.name: each for each in theories}, design, cells, passed_by_plain)

    def differs(self, experiment: str, theory: str) -> bool:
        """Whether the verdict is not the one that the literature reports."""
        is_supported = self.cells[experiment][theory].verdict in SUPPORTED
        return bool(self.theories[theory].reported.get(experiment, is_supported) != is_supported)

    def rivals(self, theory: str) -> dict[str, Any]:
        """Whether its parameters pass both punishment, wherever the cost falls, and saccharin.

        Of its nearby sets: how many do, and how many others have no verdict against them.
        """
        punished, sweet = self.cells["punishment"][theory].by_cost, self.cells["saccharin"][theory]

        def count(verdicts: tuple[str, ...]) -> int:
            runs = [each.neighbours.isin(verdicts) for each in punished if each.neighbours is not None]
            if not runs or sweet.neighbours is None:
                return 0
            return (np.any(runs, axis=0) & sweet.neighbours.isin(verdicts)).sum().item()

        return {
            "passes_both": sweet.verdict in SUPPORTED and any(each.verdict in SUPPORTED for each in punished),
            "sets_passing_both": count(SUPPORTED),
            "sets_undecided": count((*SUPPORTED, UNCLEAR)) - count(SUPPORTED),
        }

    def dataset(self) -> xr.Dataset:
        def of_cell(experiment: str, theory: str) -> xr.Dataset:
            cell = self.cells[experiment][theory]
            own: dict[str, object] = {"verdict": cell.verdict, "reason": cell.reason, "cost": cell.cost}
            own |= {"remark": cell.remark, "differs": self.differs(experiment, theory), "share": cell.share()}
            own |= {"share_unclear": cell.share((UNCLEAR,)), "share_untestable": cell.share((UNTESTED,))}
            return xr.Dataset(own | {"score": cell.published.get("score", no_score)})

        no_score = xr.DataArray(math.nan).expand_dims(arm=list(ARMS), exposure=list(EXPOSURES))
        rows = [[of_cell(experiment, theory) for theory in self.theories] for experiment in self.cells]
        result = xr.combine_nested(rows, ["experiment", "theory"], data_vars="all", join="exact")
        result = result.assign_coords(experiment=list(self.cells), theory=list(self.theories))
        result["plain_passes"] = "experiment", [name in self.passed_by_plain for name in self.cells]
        if {"punishment", "saccharin"} <= self.cells.keys():
            result.update(xr.concat([xr.Dataset(self.rivals(name)) for name in self.theories], "theory"))
        return result.transpose("experiment", "theory", "arm", "exposure").assign_attrs(
            seeds=self.design.seeds, spread=self.design.spread
        )
