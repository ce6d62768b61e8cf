"""A drawing of a world."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch, Patch

from fastq.config import Config
from fastq.plot.common import COLOURS, GREY, as_label, as_text, axes_or_new, legend
from fastq.storage.origin import Origin
from fastq.worlds.world import World

MOST_STATES, RADIUS = 40, 0.25
FILLS = {"drug": "#F3B98B", "natural": "#9ADBC7"}


def chain(source: xr.Dataset | Config | World, ax: Axes | None = None) -> Axes:
    """The states in a row, with an arrow for each transition and the rewards beneath."""
    if isinstance(source, xr.Dataset):
        source = Origin.of(source).setting("worlds", lambda config: config.task)
    world = source.task if isinstance(source, Config) else source
    edges, (states, actions) = world.edges, world.shape
    if states > MOST_STATES:
        raise ValueError(f"a drawing has room for {MOST_STATES} states, and this world has {states}")
    ax = axes_or_new(ax, (max(0.9 * states, 6), 2.8))
    marked = {flag: world.marked_states(flag) for flag in FILLS}
    sources, reach = edges.cell // actions, 0.75
    for state, label in enumerate(world.state_labels):
        flags = [flag for flag in FILLS if marked[flag][state]]
        ax.add_patch(Circle((state, 0), RADIUS, fc=FILLS[flags[0]] if flags else "white", ec=GREY))
        ax.text(state, 0, as_text(label), ha="center", va="center", fontsize=11 if len(str(label)) < 4 else 7)
        rewards = [np.unique(edges.reward[side == state]) for side in (edges.next_state, sources)]
        pays = [f"r = {each[0]:g}" for each in rewards if len(each) == 1 and each[0]]
        ax.text(state, -RADIUS - 0.1, "\n".join(flags + pays[:1]), ha="center", va="top", fontsize="small")

    loops = np.zeros(states)
    for state, action, after in sorted(
        set(zip(sources, edges.cell % actions, edges.next_state, strict=True))
    ):
        if state == after:
            spread, loops[state] = 0.1 + 0.07 * loops[state], loops[state] + 1
            height = np.sqrt(max(RADIUS**2 - spread**2, 0))
            ends, bend = ((state - spread, height), (state + spread, height)), -2.2
        else:
            side = np.sign(after - state)
            ends = (state + side * 0.21, side * 0.13), (after - side * 0.21, side * 0.13)
            bend = -0.3 - 0.08 * (action // 2)
            reach = max(reach, 0.3 - bend * abs(after - state) / 2)
        ax.add_patch(
            FancyArrowPatch(
                *ends,
                connectionstyle=f"arc3,rad={bend}",
                arrowstyle="-|>",
                mutation_scale=9,
                shrinkA=0,
                shrinkB=0,
                color=COLOURS[action % len(COLOURS)],
            )
        )
    lines = [
        Line2D([], [], color=COLOURS[i % len(COLOURS)], label=as_label(as_text(a)))
        for i, a in enumerate(world.action_labels)
    ]
    fills = [
        Patch(fc=fill, ec=GREY, label=f"{flag} state") for flag, fill in FILLS.items() if marked[flag].any()
    ]
    legend(ax, handles=[*lines, *fills], ncols=6, loc="upper center", bbox_to_anchor=(0.5, 0))
    ax.set(xlim=(-0.5, states - 0.5), ylim=(-reach, reach + 0.05), aspect="equal")
    ax.set_axis_off()
    return ax
