"""Users' own models and tasks."""

import contextlib
import io
import subprocess
import sys
import tempfile
from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import fastq
from bench import experiments as manual
from bench.measure import Rows, best, duration, fill_seconds, race, seconds
from bench.peers.workload import UPDATES_PER_AGENT
from bench.races import AGENTS, workload
from fastq import Config, Drift, worlds


class Plain(fastq.Model):
    alpha, gamma, beta = fastq.Parameter(0.1), fastq.Parameter(0.9), fastq.Parameter(1.0)
    q = fastq.Memory("state", "action")

    def choose(self, state):
        return fastq.softmax(self.beta * self.q[state])

    def learn(self, step):
        future = 0 if step.terminal else self.q[step.next_state].max()
        delta = step.reward + self.gamma * future - self.q[step.state, step.action]
        self.q[step.state, step.action] += self.alpha * delta
        return delta


class ByHand(Plain):
    def choose(self, state):
        weights = np.exp(self.beta * (self.q[state] - self.q[state].max()))
        return weights / weights.sum()


def models() -> Rows:
    """Other models

    The headline's Boltzmann workload, recording `mean_rpe`, with the model changed. Best of 6 runs.
    """
    cases = {
        "`TD`": (workload("boltzmann").model, AGENTS),
        "Q-learning from scratch, with `fastq.softmax`": (Plain, AGENTS),
        "The same, with its own softmax from `np.exp`": (ByHand, AGENTS),
        "`ActorCritic`": ("ActorCritic", AGENTS),
        "`QLambda`": ("QLambda", AGENTS // 4),
        "`Planner`": ("Planner", AGENTS // 64),
    }
    run = partial(fastq.simulate, record="mean_rpe")
    times = race(
        {name: partial(run, Config(model=m, if_natural=True), seeds=n) for name, (m, n) in cases.items()}, 3
    )
    rates = {name: agents * UPDATES_PER_AGENT / times[name] for name, (_, agents) in cases.items()}
    return [
        {"": name, "M updates/s": f"{rate / 1e6:,.0f}", "Share of TD's": f"{rate / rates['`TD`']:.0%}"}
        for name, rate in rates.items()
    ]


def compiling() -> Rows:
    """The wait for a new kernel

    A call for one seed with an empty cache, in a new process, best of 3. The first kernel of a process also
    waits for Numba to start. The default record has two kernels, of which one serves every model.
    Ratios are to the import in the last row.
    """

    def timed(setup: str, statement: str) -> float:
        code = f"import time\n{setup}\nt = time.perf_counter()\n{statement}\nprint(time.perf_counter() - t)"
        with tempfile.TemporaryDirectory() as cache:
            code = f"import os; os.environ['NUMBA_CACHE_DIR'] = {cache!r}\n{code}"
            return float(subprocess.check_output([sys.executable, "-c", code]))

    calls = {
        "ε-greedy": "Config(), record='q_final'",
        "Boltzmann": "Config(exploration_strategy='boltzmann'), record='q_final'",
        "A walk": "Config(protocol='walk'), record='q_final'",
        "`QLambda` in the two-step task": "Config(model='QLambda', world='two_step'), record='q_final'",
        "`Planner` on the chain": "Config(model='Planner'), record='q_final'",
        "The default record": "Config()",
    }
    imported, rows = min(timed("", "import numba, xarray") for _ in range(7)), []
    start = "from fastq import Config, simulate\n"
    setups = {"First": start, "Later": start + "simulate(Config(world='corridor'), seeds=1, record='steps')"}
    for name, call in calls.items():
        waits = {
            kind: min(timed(setup, f"simulate({call}, seeds=1)") for _ in range(3))
            for kind, setup in setups.items()
        }
        rows.append(
            {"": name} | {kind: f"{duration(wait)}, {wait / imported:.1f}×" for kind, wait in waits.items()}
        )
    return [*rows, {"": "`import numba, xarray`", "First": f"{duration(imported)}, 1.0×", "Later": ""}]


def experiments() -> Rows:
    """The four experiments

    The call of each [script](experiments.md), measures included, with seeds for 10^5 agents in all. The NumPy
    loop is vectorised across agents, on one core. Best of 4 calls, and one run of the loop.
    """
    plt.switch_backend("agg")
    rows = []
    for name in manual.SCRIPTS:
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            names, run = manual.run_script(name)
        some = next(iter(names["result"].values()))
        seeds = 10**5 // np.prod(some.shape[: some.dims.index("seed")])
        result, ours, found = run(seeds=seeds), best(partial(run, seeds=seeds), 4), {}
        theirs = seconds(lambda: found.update(manual.numpy_loop(name, result)(seeds)))  # noqa: B023
        errors = np.concatenate([each.ravel() for each in manual.standard_errors(result, found).values()])
        row = {
            "": name,
            "fastq": duration(ours),
            "NumPy": duration(theirs),
            "fastq's lead": f"{theirs / ours:.0f}×",
        }
        rows.append(
            row | {"Largest gap, in standard errors": f"{errors.max():.1f}, of {len(errors):,} means"}
        )
    return rows


def behaviour() -> Rows:
    """What behaviour and drift cost

    The time that each adds to Boltzmann agents with `record=["q_final"]` in float32. Best of 8 runs, or of 2
    for the last column. Beside the two counts is what NumPy takes to fill an array of their size.
    """
    usual = {"exploration_strategy": "boltzmann", "dtype": "float32"}
    box, bandit = (Config(world=world, **usual) for world in (worlds.seek_take(), worlds.bandit()))
    tasks = {
        "The seek-take box, 100 steps a trial": (box, "delivery", 2**14),
        "A walk on the chain, 100 steps a trial": (Config(protocol="walk", **usual), "alpha", 2**13),
        "A sweep of the chain, 10 steps a trial": (Config(**usual), "alpha", 2**18),
        "A bandit, 1 step a trial": (bandit, "p_0", 2**19),
    }
    rows = []
    for name, (config, field, seeds) in tasks.items():
        plain = partial(fastq.simulate, config, seeds=seeds, record=["q_final"])
        drift = partial(Drift, 0.02, low=0.05, high=1)
        runners = {
            "plain": plain,
            "counts": partial(plain, record=["q_final", "choices", "doses"]),
            "One drift for all": partial(plain, sweep={field: drift()}),
            "16 drifts": partial(plain, seeds=seeds // 16, sweep={field: drift(walks=16)}),
        }
        times = race(runners, 4)
        times["A drift for each agent"] = best(partial(plain, sweep={field: drift(walks="seed")}), 2)
        base, counts = times.pop("plain"), times.pop("counts")
        fill = fill_seconds(plain(record=["choices", "doses"]).nbytes)
        row = {"": name, "Time": duration(base)}
        row["`choices` and `doses`"] = f"{counts / base - 1:+,.0%} (fill {fill / base:+,.0%})"
        rows.append(row | {case: f"{time / base - 1:+,.0%}" for case, time in times.items()})
    return rows
