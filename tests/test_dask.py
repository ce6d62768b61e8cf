import inspect
import os
import time
from pathlib import Path

import psutil
import pytest
from distributed import Client

import fastq
from fastq.request.request import Request
from fastq.run.reduction import Tally
from fastq.run.workers import Cluster
from tests.helpers import ROOT, assert_same_bits
from tests.own_models import Sticky

STUDY = {
    "config": fastq.Config(if_natural=True),
    "seeds": 300_000,
    "sweep": {"tie_break": ["first", "random"]},
    "record": ["visits", "found_natural"],
    "reduce": ["mean_rpe"],
}


@pytest.fixture(scope="module")
def client():
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        yield client


@pytest.fixture(scope="module")
def on_threads():
    return fastq.simulate(**STUDY)


def test_measures_travel_with_their_helpers(client, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def last(values): return values.isel(trial=-1)")
    monkeypatch.syspath_prepend(tmp_path)
    helpers = __import__("only_here")
    study = STUDY | {"seeds": 20_000, "measures": {"late": lambda mean_rpe: helpers.last(mean_rpe)}}
    expected = fastq.simulate(**study)
    assert_same_bits(fastq.simulate(**study, client=client), expected)
    assert_same_bits(fastq.simulate(**study, client=client, store=tmp_path / "a.zarr"), expected)
    with pytest.raises(fastq.MeasureError, match="for some agents"):
        late = {"late": lambda mean_rpe: mean_rpe > 0 if mean_rpe.seed[-1] > 100 else mean_rpe}
        fastq.simulate(**study | {"measures": late}, client=client)


def test_same_bits_in_memory(client, on_threads):
    assert_same_bits(fastq.simulate(**STUDY, client=client), on_threads)


def test_same_bits_in_a_store_when_a_worker_is_killed(client, on_threads, tmp_path, monkeypatch):
    add, victim = Tally.add, psutil.Process(client.cluster.workers[0].pid)

    def kill_early(tally, chunk, moments):
        if (chunk[0].start, chunk[-1].start) == (0, 0):
            victim.kill()
        return add(tally, chunk, moments)

    monkeypatch.setattr(Tally, "add", kill_early)
    assert_same_bits(fastq.simulate(**STUDY, client=client, store=tmp_path / "a.zarr"), on_threads)
    victim.wait(10)


def test_a_workers_error_reaches_the_caller(client):
    with pytest.raises(OverflowError):
        fastq.simulate(fastq.Config(drug_reward=3e38, dtype="float32"), record=["q_final"], client=client)


def test_the_command_line_names_a_scheduler(client, cli):
    study = ROOT / "docs" / "studies" / "strategies.toml"
    assert (
        cli("run", study, "--seeds", 50, "--out", "a.zarr", "--scheduler", client.scheduler.address)[0] == 0
    )
    result = fastq.open("a.zarr")
    assert_same_bits(result, fastq.simulate(**fastq.request_of(result)))


def test_a_store_grows_on_a_cluster(client, on_threads, tmp_path):
    fastq.simulate(**STUDY | {"seeds": 250_001}, store=tmp_path / "a.zarr")
    assert_same_bits(fastq.simulate(**STUDY, client=client, store=tmp_path / "a.zarr"), on_threads)


def mount_own_disk(shared, own):
    """Make this process see another folder at a path, as a node does that has a disk of its own."""
    stat = os.stat

    def elsewhere(path, **options):
        return stat(str(path).replace(shared, own) if isinstance(path, str | Path) else path, **options)

    os.stat = elsewhere


@pytest.mark.parametrize("joins_late", [False, True])
def test_a_worker_with_a_disk_of_its_own_is_refused(client, tmp_path, monkeypatch, joins_late):
    workers = list(client.nthreads())
    client.run(
        mount_own_disk, str(tmp_path), f"{tmp_path}-own", workers=workers if joins_late else workers[:1]
    )
    if joins_late:
        monkeypatch.setattr(Cluster, "check", lambda *_: None)
    with pytest.raises(FileNotFoundError, match="file system that every worker shares"):
        fastq.simulate(**STUDY, client=client, store=tmp_path / "a.zarr")
    assert not any(tmp_path.iterdir())


async def _target(scheduler):
    """Asked on the scheduler's own loop, where its tasks hold still."""
    return scheduler.adaptive_target()


def test_an_adaptive_cluster_is_shown_enough_work_to_grow(client):
    client.wait_for_workers(2)
    jobs = (lambda _: time.sleep(0.1) for _ in range(1000))
    outcomes = Cluster(Request(seeds=1, record=["q_final"]), "cpu", client).map(jobs)
    for _ in range(4):
        next(outcomes)
    # The scheduler hears of the tasks, and of how long they take, a little after the client does.
    scheduler, deadline = client.cluster.scheduler, time.monotonic() + 20
    while (wanted := client.sync(_target, scheduler)) <= 4 and time.monotonic() < deadline:
        time.sleep(0.05)
    outcomes.close()
    assert wanted > 4


def test_a_model_from_a_notebook(client):
    names = {"__name__": "__main__"}
    exec("import fastq\n" + inspect.getsource(Sticky), names)
    request = {
        "config": fastq.Config(model=names["Sticky"]),
        "seeds": 50_000,
        "record": ["q_final", "mean_rpe"],
    }
    assert_same_bits(fastq.simulate(**request, client=client), fastq.simulate(**request))
