"""`compare`: check what is asked, run it, and write the report."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

import xarray as xr
from pydantic import TypeAdapter

from fastq.checks import allowing, checked, unknown, whole
from fastq.claims.running import Place
from fastq.reports import folder
from fastq.run.simulate import check_place
from fastq.storage import files
from fastq.theories.cells import Design
from fastq.theories.comparison import Comparison
from fastq.theories.experiments import EXPERIMENTS
from fastq.theories.theory import PUBLISHED, Theory

SEEDS: TypeAdapter[int] = TypeAdapter(Annotated[int, whole(20, 10_000)])
SPREAD: TypeAdapter[float] = TypeAdapter(Annotated[float, allowing("a factor from 1 to 100", 1, 100)])


def compare(
    theories: Any = PUBLISHED,
    *,
    experiments: str | Sequence[str] = tuple(EXPERIMENTS),
    seeds: int = 100,
    spread: float = 2.0,
    out: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    progress: bool | None = None,
) -> xr.Dataset:
    """Put each theory to each experiment, and return a Dataset over `experiment` and `theory`.

    Parameters
    ----------
    theories
        One or several, each a `Theory` or a model. `[*PUBLISHED, MyModel()]` adds a column.
    seeds
        The agents in each condition at the published parameters.
    spread
        The neighbourhood has each parameter within this factor of its value. 1 leaves it out.
    out
        A folder for the report and its tables.
    progress
        By default, a bar shows in a terminal or notebook.
    """
    given = theories if isinstance(theories, list | tuple) else [theories]
    columns = [each if isinstance(each, Theory) else Theory(each) for each in given]
    names = list(dict.fromkeys([experiments] if isinstance(experiments, str) else experiments))
    _check_names(columns, names)
    intervals = len(columns) * sum(
        len(EXPERIMENTS[name].tests) * len(EXPERIMENTS[name].costs) for name in names
    )
    design = Design(checked(SEEDS, "seeds", seeds), intervals, checked(SPREAD, "spread", spread))
    check_place(*(place := Place(device=device)))
    if out is not None:
        from fastq.theories import report  # matplotlib is slow to import

        files.claim_folder(path := files.local_path("out", out), report.FILES)

    comparison = Comparison.run(columns, names, design, place, progress)
    if out is not None:
        folder.write(path, report.texts(comparison))
    return comparison.dataset()


def _check_names(theories: list[Theory], experiments: list[str]) -> None:
    if not (theories and experiments):
        raise ValueError("there must be at least one theory, and one experiment")
    mentioned = [name for each in theories for name in (*each.instead, *each.reported)]
    for name in [*experiments, *mentioned]:
        if name not in EXPERIMENTS:
            raise unknown("experiment", name, EXPERIMENTS)
    names = [each.name for each in theories]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two theories are called {name!r}; name one with Theory(model, name=...)")
