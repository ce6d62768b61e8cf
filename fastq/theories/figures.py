"""The behaviour behind each score, so that a reader can see a floor or a ceiling."""

import math

from matplotlib.figure import Figure

from fastq.theories.cells import Cell
from fastq.theories.experiments import Experiment

COLOURS = {"drug": "#D55E00", "natural": "#0072B2", "naive": "#999999"}
WIDTHS = {"drug": 1.2, "natural": 2.6, "naive": 5}  # so that each shows under those before it
DASHES = {"short": (0, (2, 1.5)), "long": "solid"}
COLUMNS = 3  # so that it can still be read on a phone


def courses(experiment: Experiment, row: dict[str, Cell]) -> Figure | None:
    """A panel for each theory that ran."""
    drawn = {name: cell for name, cell in row.items() if "course" in cell.published}
    if not (experiment.course and drawn):
        return None
    columns, rows = min(len(drawn), COLUMNS), math.ceil(len(drawn) / COLUMNS)
    figure = Figure(figsize=(max(2.3 * columns, 5.5), 2 * rows + 1.3), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for ax in panels[len(drawn) :]:
        ax.remove()
    for ax, (name, cell) in zip(panels, drawn.items(), strict=False):
        course = cell.published.course.transpose("group", "exposure", ...)
        for arm in course.group.values:
            for exposure, dashes in DASHES.items():
                line = course.sel(group=arm, exposure=exposure)
                style = {"color": COLOURS[arm], "linewidth": WIDTHS[arm], "zorder": -[*COLOURS].index(arm)}
                ax.plot(line[line.dims[0]], line, linestyle=dashes, label=f"{arm}, {exposure}", **style)
        title = f"{name}\ncost {cell.cost} the reinforcer" if cell.cost else name
        ax.set_title(title, fontsize=10, parse_math=False)
        ax.set_xscale("log" if cell.cost else "linear")
        ax.tick_params(labelbottom=True)
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylim(bottom=-0.03 * panels[0].get_ylim()[1])
    figure.supxlabel(experiment.course[0], fontsize=10)
    figure.supylabel(experiment.course[1], fontsize=10)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels) // 2, frameon=False)
    return figure
