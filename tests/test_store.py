import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import filelock
import numpy as np
import pytest
import xarray as xr
import zarr

import fastq
from fastq import Config, Phase, worlds
from fastq.request.variables import VARIABLES
from fastq.run.reduction import Tally
from fastq.storage import results, store
from tests.helpers import ROOT, assert_same_bits, contents, python

STUDY = {
    "config": Config(if_natural=True),
    "seeds": 9000,
    "sweep": {"alpha": np.arange(0.1, 0.5, 0.1)},
    "record": ["q_final", "found_natural"],
    "reduce": ["mean_rpe", "regret"],
}
AWKWARD = {
    "chain": {
        "config": Config(num_trials=4, if_natural=True, phases=[Phase(start=2, addicted=False)]),
        "seeds": [2**62, 0, 7],
        "sweep": {
            "alpha": np.arange(0.1, 0.35, 0.1),
            "addicted": [True, False],
            "reward_states": [[0], [0, 9]],
        },
        "record": VARIABLES,
        "reduce": ["rpe", "found_natural"],
    },
    "world and cohort": {
        "config": Config(world=worlds.choice(), num_trials=3),
        "seeds": range(5, 9000, 3),
        "sweep": {
            "gamma": xr.DataArray(np.linspace(0, 1, 2999), dims="seed"),
            "surge_on": xr.DataArray(["all", "drug"], {"group": ["=a", "ü"]}),
        },
        "record": ["visits"],
    },
    "only reduced": {"seeds": 10, "record": [], "reduce": ["found_natural"]},
}
posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and resource limits")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.zarr"


@pytest.fixture(scope="module")
def unbroken():
    return fastq.simulate(**STUDY)


def interrupt(path, error=KeyboardInterrupt, match=None):
    """Leave a store that ends partway through a cell's seeds."""
    add = Tally.add

    def failing(tally, *arguments):
        if tally.done == 6:
            raise error
        return add(tally, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tally, "add", failing)
        patch.setattr(store, "CHECKPOINT_SECONDS", -1)
        with pytest.raises(error if isinstance(error, type) else type(error), match=match):
            fastq.simulate(**STUDY, store=path)


def assert_same_result(saved, result):
    assert_same_bits(saved, result)
    assert saved.attrs == result.attrs
    assert {name: saved[name].values.tolist() for name in saved.coords} == {
        name: result[name].values.tolist() for name in result.coords
    }
    assert all(saved[name].attrs == result[name].attrs for name in result)


@pytest.mark.parametrize("name", AWKWARD)
def test_every_way_of_saving_round_trips(name, path, tmp_path):
    result = fastq.simulate(**AWKWARD[name])
    stored = fastq.simulate(**AWKWARD[name], store=path)
    result.to_netcdf(tmp_path / "a.nc")
    result.to_zarr(tmp_path / "a.zarr", consolidated=False)
    fastq.open(path).to_netcdf(tmp_path / "b.nc")
    for saved in (
        stored,
        xr.open_zarr(path),
        *(fastq.open(tmp_path / file) for file in ("a.nc", "a.zarr", "b.nc")),
    ):
        with saved:
            assert_same_result(saved, result)
            if name == "chain":
                assert saved.sel(alpha=0.3, reward_states="[0, 9]", addicted=False, action="stay").q.ndim == 3
    assert_same_result(fastq.simulate(**fastq.request_of(stored)), result)


def test_a_store_is_lazy_compressed_and_not_run_twice(path, monkeypatch):
    result = fastq.simulate(seeds=2000, record=["q", "rpe"], store=path)
    assert not result.q.variable._in_memory
    before = contents(path)
    assert sum(len(data) for data in before.values() if data) < result.nbytes / 2
    monkeypatch.setattr(Tally, "add", None)
    assert_same_bits(fastq.simulate(seeds=2000, record=["rpe", "q"], store=path), result)
    assert contents(path) == before


def test_an_interrupted_store_resumes_where_it_stopped(path, unbroken, monkeypatch):
    interrupt(path)
    with pytest.raises(ValueError, match="unfinished"):
        fastq.open(path)
    with pytest.raises((FileNotFoundError, zarr.errors.GroupNotFoundError)):
        xr.open_zarr(path, consolidated=False)
    add, added = Tally.add, []
    monkeypatch.setattr(Tally, "add", lambda tally, *rest: added.append(tally.done) or add(tally, *rest))
    assert_same_bits(fastq.simulate(**STUDY, store=path, threads=3), unbroken)
    assert added[0] == 6


@pytest.mark.parametrize("renames", [1, 5])
def test_a_store_resumes_from_its_last_renames(path, unbroken, renames):
    rename, left = type(path).rename, iter(range(renames))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(type(path), "rename", lambda source, target: (next(left), rename(source, target)))
        fastq.simulate(**STUDY, store=path)
    assert results.is_unfinished(path)
    assert_same_bits(fastq.simulate(**STUDY, store=path), unbroken)


def test_a_full_disk_leaves_a_store_that_resumes(path, unbroken):
    interrupt(path, OSError(errno.ENOSPC, "No space left on device"), match="disk is full.*resume")
    assert_same_bits(fastq.simulate(**STUDY, store=path), unbroken)


def test_a_result_too_large_for_the_disk_is_refused(path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**11))
    with pytest.raises(OSError, match=r"needs 245\.9 GB"):
        fastq.simulate(seeds=10**7, store=path)
    assert not path.exists()


@pytest.mark.parametrize("finished", [False, True])
def test_another_request_or_engine_is_refused(path, finished, monkeypatch):
    fastq.simulate(**STUDY, store=path) if finished else interrupt(path)
    before = contents(path)
    others = {
        "config.gamma is 0.9 there and 0.8 here": {"config": STUDY["config"].replace(gamma=0.8)},
        "seeds is 9000 there and 9001 here": {"seeds": 9001},
        "sweep.alpha": {"sweep": {"alpha": [0.1]}},
        "reduce": {"reduce": []},
    }
    for message, change in others.items():
        with pytest.raises(FileExistsError, match=message):
            fastq.simulate(**STUDY | change, store=path)
    monkeypatch.setattr(results, "STREAMS", -1)
    with pytest.raises(FileExistsError, match="random streams"):
        fastq.simulate(**STUDY, store=path)
    assert contents(path) == before


def test_a_store_ends_on_the_device_that_began_it(path):
    interrupt(path)
    with pytest.raises(FileExistsError, match="device='cpu'"):
        store.Store(path).check(fastq.request.request.Request(**STUDY), "cuda")


def test_a_request_that_overflows_can_be_mended(path):
    config = Config(drug_reward=1e38)
    with pytest.raises(OverflowError):
        fastq.simulate(config, seeds=5, record=["q_final"], store=path)
    assert (
        fastq.simulate(config.replace(drug_reward=1), seeds=5, record=["q_final"], store=path).seed.size == 5
    )


def test_a_second_writer_is_refused(path):
    interrupt(path)
    with filelock.FileLock(path / results.UNFINISHED / "lock"):
        before = contents(path)
        with pytest.raises(FileExistsError, match="another run"):
            fastq.simulate(**STUDY, store=path)
        assert contents(path) == before


@pytest.mark.parametrize("kind", ["file", "folder", "zarr", "part"])
def test_a_path_that_holds_something_else_is_left_alone(path, tmp_path, kind, unbroken):
    if kind in ("zarr", "part"):
        other = unbroken.isel(seed=[3]) if kind == "part" else xr.Dataset({"x": 1})
        other.to_zarr(path, consolidated=False)
    else:
        notes = path / "notes.txt" if kind == "folder" else path
        notes.parent.mkdir(exist_ok=True)
        notes.write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError):
        fastq.simulate(**STUDY, store=path)
    assert contents(tmp_path) == before


def test_a_later_format_asks_for_an_upgrade(tmp_path, unbroken):
    unbroken.assign_attrs(fastq_format=99).to_netcdf(tmp_path / "later.nc")
    with pytest.raises(ValueError, match="upgrade"):
        fastq.open(tmp_path / "later.nc")


@pytest.mark.parametrize("name", ["format1.zarr", "format1.nc"])
def test_released_results_open_whole_and_replay(name, tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "format1.zip", tmp_path)
    with fastq.open(tmp_path / name) as saved:
        assert json.loads(saved.attrs["versions"])["streams"] == results.STREAMS
        assert_same_bits(saved, fastq.simulate(**fastq.request_of(saved)))


@posix_only
def test_twenty_kills(path):
    assert python("-m", "tests.programs.kills", path).split() == ["20", "kills,", "same", "bits"]


@posix_only
def test_a_store_larger_than_memory(path):
    cap, size = map(float, python("-m", "tests.programs.capped", path).split())
    assert size > 3 * cap
    shutil.rmtree(path)


@posix_only
def test_ctrl_c_stops_a_chunk_that_would_take_minutes():
    code = (
        "import fastq; fastq.simulate(seeds=1, record=['q_final']); print(flush=True);"
        "fastq.simulate(fastq.Config(num_trials=10**7, num_states=1000), record=['q_final'])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        try:
            run.stdout.readline()
            time.sleep(0.5)
            run.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in run.communicate(timeout=20)[1]
        finally:
            run.kill()


def test_progress_shows_only_where_it_is_watched(capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(fastq.simulation, "QUIET_SECONDS", 0)
    fastq.simulate(seeds=10)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    fastq.simulate(seeds=10)
    assert "agents/s" in capsys.readouterr().err
    monkeypatch.setattr(fastq.simulation, "QUIET_SECONDS", 600)
    fastq.simulate(seeds=10)
    assert capsys.readouterr().err == ""
