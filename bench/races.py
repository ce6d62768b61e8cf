"""fastq against its peers, after checking that all compute the same thing."""

from functools import partial

import gymnasium
import jax
import numpy as np

import fastq
from bench.measure import race, table
from bench.peers import cpp_peer, jax_peer, numba_peer, walkers
from bench.peers.workload import UPDATES_PER_AGENT, Trained

STRATEGIES = {"epsilon_greedy": "ε-greedy", "boltzmann": "Boltzmann"}
AGENTS = 2**19


def workload(strategy: str) -> fastq.Config:
    return fastq.Config(exploration_strategy=strategy, if_natural=True, tie_break="first")


def run_fastq(strategy: str, agents: int) -> Trained:
    result = fastq.simulate(workload(strategy), seeds=agents, record=["q_final", "mean_rpe"])
    return result.q_final.values, result.mean_rpe.values


def check_agreement(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    """The peers have other random numbers, so means over agents are compared."""
    ours, theirs = ours.astype(float), theirs.astype(float)
    error = np.maximum(ours.std(axis=0), theirs.std(axis=0)) * np.sqrt(1 / len(ours) + 1 / len(theirs))
    if (abs(ours.mean(axis=0) - theirs.mean(axis=0)) > 6 * error + 1e-5).any():
        raise AssertionError(f"{name} and fastq disagree by more than 6 standard errors")


def headline() -> str:
    """The paper's chain against the peers

    The natural reward on, ties to the first action, float32, 2^19 agents (2^16 for the two slow peers),
    through `simulate` with `record=["q_final", "mean_rpe"]`. Best of 8 runs, taken in turn. Every mean
    of each peer is first checked to lie within 6 standard errors of fastq's. The C++ peer gets
    `-mprefer-vector-width=512` and `-funroll-loops` where they help it.
    """
    runners = {
        "fastq": (run_fastq, AGENTS),
        "C++, vectorised across agents": (cpp_peer.run, AGENTS),
        "JAX, tuned": (jax_peer.run_tuned, AGENTS),
        "Numba, prange over agents": (numba_peer.run, AGENTS // 8),
        "JAX, vmap over scan": (jax_peer.run_vmap, AGENTS // 8),
    }
    rows = {name: {"": name} for name in runners}
    for strategy, title in STRATEGIES.items():
        ours = run_fastq(strategy, AGENTS // 8)
        for name, (run, _) in list(runners.items())[1:]:
            for mine, theirs in zip(ours, run(strategy, AGENTS // 8), strict=True):
                check_agreement(name, mine, theirs)
        times = race({name: partial(run, strategy, agents) for name, (run, agents) in runners.items()}, 4)
        rates = {name: agents * UPDATES_PER_AGENT / times[name] for name, (_, agents) in runners.items()}
        for name, rate in rates.items():
            rows[name] |= {
                f"{title}, M updates/s": f"{rate / 1e6:,.0f}",
                f"{title}, fastq's lead": f"{rates['fastq'] / rate:.2f}×",
            }
    return table(list(rows.values()))


def walks() -> str:
    """Walks against the peers

    Table 1's ε-greedy agent in float32, with `record=["q_final"]`, in M updates/s. Steps after a trial's end
    do not count. Best of 4 runs. The peers' mean Q over the table is first checked against fastq's.
    """
    tasks = {
        "Chain": (fastq.worlds.chain(natural_states=[5]), 100, 8192),
        "FrozenLake 8x8": (fastq.World.from_gymnasium(gymnasium.make("FrozenLake8x8-v1")), 300, 4096),
        "Taxi": (fastq.World.from_gymnasium(gymnasium.make("Taxi-v4")), 500, 2048),
    }
    rows = []
    for name, (world, trials, agents) in tasks.items():
        config = fastq.Config(
            world=world, protocol="walk", tie_break="first", num_trials=trials, dtype="float32"
        )
        task, steps = walkers.tabulate(world), config.steps_per_trial
        runners = {
            "fastq": lambda c=config, n=agents: fastq.simulate(c, seeds=n, record=["q_final"]).q_final.values,
            "Numba, prange": partial(walkers.run_numba, task, agents, trials, steps),
            "JAX, vmap over scan": partial(walkers.run_jax, task, agents, trials, steps),
        }
        ours, *others = (run().mean(axis=(1, 2)) for run in runners.values())
        for peer, theirs in zip(list(runners)[1:], others, strict=True):
            check_agreement(peer, ours, theirs)
        updates = fastq.simulate(config, seeds=agents, record=["steps"]).steps.sum().item()
        times = race(runners, 2)
        leads = {
            peer: f" (fastq {time / times['fastq']:.1f}×)" * (peer != "fastq") for peer, time in times.items()
        }
        row = {"": f"{name}, {trials} trials, {agents:,} agents"}
        rows.append(row | {peer: f"{updates / time / 1e6:,.0f}{leads[peer]}" for peer, time in times.items()})
    return table(rows)


def gpu() -> str:
    """The paper's chain on a GPU

    2^22 agents with `record=["q_final"]`, transfers to the host included. Best of 10 runs.
    """
    card = jax.devices("gpu")[0]
    agents, rows = 2**22, []
    for strategy, title in STRATEGIES.items():
        ours = partial(fastq.simulate, workload(strategy), seeds=agents, record=["q_final"], device="cuda")
        runners = {
            "fastq": lambda ours=ours: ours().q_final.values,
            "JAX, tuned": partial(jax_peer.q_final_tuned, strategy, agents),
            "JAX, vmap over scan": partial(jax_peer.q_final_vmap, strategy, agents),
        }
        mine = runners["fastq"]()
        for name, run in list(runners.items())[1:]:
            check_agreement(name, mine, run())
        times = race(runners)
        rates = {name: f"{agents * UPDATES_PER_AGENT / time / 1e6:,.0f}" for name, time in times.items()}
        lead = min(list(times.values())[1:]) / times["fastq"]
        rows.append({f"{card.device_kind}, M updates/s": title} | rates | {"fastq's lead": f"{lead:.2f}×"})
    return table(rows)
