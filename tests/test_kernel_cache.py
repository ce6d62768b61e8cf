"""Kernels compile once, never go stale, and survive a cache in any state."""

import os
import time

import pytest

import fastq
from fastq import Config, worlds
from fastq.compiler import kernels
from fastq.run import workers
from tests.helpers import python
from tests.own_models import Sticky

RUN = """
import fastq
from fastq.compiler import kernels
print(fastq.simulate(seeds=3, record="q_final").q_final.sum().item())
print(sum(len(kernel.stats.cache_hits) for kernel in kernels._kernels.values()))
"""
NOWHERE_TO_WRITE = """
import os
def refuse(*args, **keywords):
    raise PermissionError
os.makedirs = refuse
"""


def kernels_compiled_by(work):
    before = len(kernels._kernels)
    work()
    return len(kernels._kernels) - before


def test_new_values_need_no_new_kernel():
    def run(**fields):
        return lambda: fastq.simulate(
            Config(model=Sticky, dtype="float32", **fields), seeds=2, record="q_final"
        )

    run()()
    assert kernels_compiled_by(run(alpha=0.7, stickiness=0, drug_reward=-3, num_trials=17)) == 0


@pytest.mark.parametrize(
    "sweep",
    [
        {"reward_states": [[state] for state in range(10)]},
        {"world": [worlds.corridor(length).replace(name=str(length)) for length in range(2, 14)]},
    ],
)
def test_many_structures_share_a_kernel(sweep):
    config = Config(world=worlds.corridor()) if "world" in sweep else Config()
    assert kernels_compiled_by(lambda: fastq.simulate(config, seeds=10, sweep=sweep, record="mean_rpe")) <= 3


def scaled(reward):
    return 2 * reward


def test_a_changed_helper_meets_no_stale_kernel(monkeypatch):
    class Scaling(Sticky):
        def learn(self, step):
            return scaled(1.0 + step.terminal)

    def error():
        return fastq.simulate(Config(model=Scaling), seeds=1, record="mean_rpe").mean_rpe.mean().item()

    assert error() == 2
    monkeypatch.setitem(globals(), "scaled", lambda reward: 3 * reward)
    assert error() == 3


def test_a_cache_that_is_whole_cut_or_out_of_reach(tmp_path):
    def run(before=""):
        return python("-c", before + RUN, NUMBA_CACHE_DIR=str(tmp_path)).split()

    total, hits = run()
    assert (hits, run()) == ("0", [total, "1"])
    for ending, share in (("nbc", 0.5), ("nbi", 0)):
        (file,) = tmp_path.rglob(f"*{kernels.PREFIX}*.{ending}")
        os.truncate(file, int(share * file.stat().st_size))
        assert run() == [total, "0"]
    assert run() == [total, "1"]
    assert run(NOWHERE_TO_WRITE) == [total, "0"]


def test_the_cache_is_pruned_by_age_and_size(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "MOST_CACHED_BYTES", 250)
    for name, size, days in [("a", 100, 0), ("b", 100, 1), ("c", 100, 2), ("idle", 0, 31)]:
        file = tmp_path / f"{kernels.PREFIX}{name}"
        file.write_bytes(bytes(size))
        os.utime(file, (time.time() - days * 86400,) * 2)
    (tmp_path / "another's").write_bytes(bytes(1000))
    kernels._prune(tmp_path)
    assert sorted(file.name.removeprefix(kernels.PREFIX) for file in tmp_path.iterdir()) == [
        "a",
        "another's",
        "b",
    ]


def test_a_long_wait_says_what_it_is(monkeypatch, capsys):
    class Novel(Sticky):
        def learn(self, step):
            return step.reward + unique

    unique = 1 + time.time() % 1  # so that no cache has this kernel
    monkeypatch.setattr(workers, "NOTICE_SECONDS", 0.001)
    fastq.simulate(Config(model=Novel), seeds=1, record="mean_rpe", progress=True)
    assert "compiling kernel 1 of 1, for Novel()" in capsys.readouterr().err
