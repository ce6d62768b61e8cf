"""A job takes the cores and memory of its container or allocation, not the host's."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import fastq
from fastq.engine.cpu import Cpu
from fastq.run import limits, workers

MEGABYTE = 2**20
CGROUPS = {
    "container": (
        "0::/",
        {
            "cpu.max": "250000 100000",
            "memory.max": 500 * MEGABYTE,
            "memory.current": 450 * MEGABYTE,
            "memory.stat": f"anon 1\nactive_file {20 * MEGABYTE}\ninactive_file {30 * MEGABYTE}",
        },
    ),
    "step of a job": (
        "0::/slurm/job_7/step_0",
        {
            "slurm/job_7/step_0/cpu.max": "max 100000",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_7/cpu.max": "300000 100000",
            "slurm/job_7/memory.max": 300 * MEGABYTE,
            "slurm/job_7/memory.current": 200 * MEGABYTE,
        },
    ),
    "container under cgroups 1": (
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
        {
            "cpu/cpu.cfs_quota_us": 150000,
            "cpu/cpu.cfs_period_us": 50000,
            "memory/memory.limit_in_bytes": 200 * MEGABYTE,
            "memory/memory.usage_in_bytes": 150 * MEGABYTE,
            "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {50 * MEGABYTE}",
        },
    ),
}


@pytest.fixture(autouse=True)
def large_host(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(Cpu, "threads", 64)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def threads_used(monkeypatch):
    def run(**study):
        counts = []
        monkeypatch.setattr(
            workers, "ThreadPoolExecutor", lambda count, **_: counts.append(count) or ThreadPoolExecutor(1)
        )
        fastq.simulate(**{"seeds": 5000, "record": ["q_final"]} | study)
        return counts[0]

    return run


@pytest.mark.parametrize("kind", CGROUPS)
def test_a_control_groups_limits(tmp_path, threads_used, kind):
    membership, files = CGROUPS[kind]
    for name, content in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert (threads_used(), threads_used(threads=5)) == (3, 5)
    assert threads_used(record=[], reduce=["q", "rpe"]) == 1  # a second one's chunk would not fit
    with pytest.raises(MemoryError, match=r"104\.9 MB of memory is free"):
        fastq.simulate(seeds=10_000)


def test_slurms_limits_without_control_groups(monkeypatch, threads_used):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert threads_used() == 4
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "50")
    with pytest.raises(MemoryError):
        fastq.simulate(seeds=10_000)
