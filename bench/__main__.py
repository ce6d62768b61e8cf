"""Prints the benchmarks as Markdown. Run it while the machine does nothing else."""

import inspect
import os
import platform
import re
import secrets
from importlib.metadata import version
from pathlib import Path

import click
import cpuinfo
import numpy as np

from bench import own, races, scale, survey

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
SECTIONS = {
    section.__name__: section
    for section in (
        *(races.headline, races.walks, own.models, own.compiling, own.experiments, own.behaviour),
        *(survey.floor, survey.features, survey.shapes),
        *(scale.sweeps, scale.growth, scale.storage, scale.analysis, scale.startup, races.gpu),
    )
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--write", is_flag=True, help="Update docs/performance.md: the named sections, or all but gpu.")
@click.option("--seed", type=int, help="The seed of the random shapes.  [default: a new one]")
def main(names: tuple[str, ...], write: bool, seed: int | None) -> None:
    """Run the named sections, or else the headline against the peers."""
    seed = secrets.randbelow(10_000) if seed is None else seed
    names = names or (tuple(name for name in SECTIONS if name != "gpu") if write else ("headline",))
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "jax"))
    cpu = cpuinfo.get_cpu_info()
    vectors = next((name for name in ("avx512f", "avx2", "asimd") if name in cpu.get("flags", ())), "unknown")
    parts = [
        "# Performance\n\n"
        f"Written by `python -m bench --write --seed {seed}`, which needs g++ and the `bench` extra.\n"
        f"{cpu['brand_raw']}, {os.cpu_count()} cores at {cpu.get('hz_actual_friendly')} with {vectors}; "
        f"Python {platform.python_version()}, {libraries}."
    ]
    click.echo(parts[0])
    for name in dict.fromkeys(names):
        section = SECTIONS[name]
        draws = [np.random.default_rng(seed)] if inspect.signature(section).parameters else []
        parts.append(f"## {inspect.getdoc(section)}\n\n{section(*draws)}")
        click.echo(f"\n{parts[-1]}")
    if write:
        earlier = re.split(r"\n\n(?=## )", PAGE.read_text(encoding="utf-8").strip())
        by_title = {part.partition("\n")[0]: part for part in (*earlier, *parts)}
        PAGE.write_text("\n\n".join(by_title.values()) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
