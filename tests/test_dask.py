import psutil
import pytest
from distributed import Client

import fastq
from fastq.run.reduction import Tally
from tests.helpers import ROOT, assert_same_bits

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


def test_same_bits_in_memory(client, on_threads):
    assert_same_bits(fastq.simulate(**STUDY, client=client), on_threads)


def test_same_bits_in_a_store_when_a_worker_is_killed_halfway(client, on_threads, tmp_path, monkeypatch):
    add, victim = Tally.add, psutil.Process(client.cluster.workers[0].pid)

    def kill_halfway(tally, chunks, *rest):
        if tally.done == len(chunks) // 2:
            victim.kill()
        return add(tally, chunks, *rest)

    monkeypatch.setattr(Tally, "add", kill_halfway)
    assert_same_bits(fastq.simulate(**STUDY, client=client, store=tmp_path / "a.zarr"), on_threads)
    victim.wait(10)


def test_a_workers_error_reaches_the_caller(client):
    with pytest.raises(OverflowError):
        fastq.simulate(fastq.Config(drug_reward=3e38), record=["q_final"], client=client)


def test_the_command_line_names_a_scheduler(client, cli):
    study = ROOT / "docs" / "studies" / "strategies.toml"
    assert (
        cli("run", study, "--seeds", 50, "--out", "a.zarr", "--scheduler", client.scheduler.address)[0] == 0
    )
    result = fastq.open("a.zarr")
    assert_same_bits(result, fastq.simulate(**fastq.request_of(result)))
