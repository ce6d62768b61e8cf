import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import filelock
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import example, given
from hypothesis import strategies as st

import fastq
from fastq import Config, Phase, worlds
from fastq.request.request import Request
from fastq.run import chunks, streaming
from fastq.run.runner import Runner
from fastq.storage import files, layout, lazy, matching
from fastq.storage.tiling import size_of
from tests.helpers import ROOT, VARIABLES, assert_same_bits, contents, python

STUDY = {
    "config": Config(if_natural=True, num_trials=20),
    "seeds": 2000,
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


@contextmanager
def small_pieces():
    """Give a small result the many chunks, shards, bands and blocks of a large one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(chunks.LIMITS, "cpu", chunks.Limits(2**14, 2**17, 2**25, 64))
        patch.setattr(chunks, "LEAST_STRIDE", 128)
        patch.setattr(layout, "LEAST_SHARDS", 8)
        patch.setattr(layout, "BLOCK_BYTES", 2**13)
        patch.setattr(streaming, "CHECKPOINT_SECONDS", -1)
        yield


@pytest.fixture
def small():
    with small_pieces():
        yield


@pytest.fixture
def unbroken(small):
    return fastq.simulate(**STUDY)


@contextmanager
def counting(most=None, error=KeyboardInterrupt):
    """The regions that are run. The run fails once they hold `most` agents."""
    run, regions = Runner.run, []

    def counted(runner, region, *rest):
        if most is not None and agents_in(regions) >= most:
            raise error
        regions.append(region)
        return run(runner, region, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Runner, "run", counted)
        yield regions


def agents_in(regions):
    return sum(map(size_of, regions))


def interrupt(path, error=KeyboardInterrupt, match=None, most=2500, study=STUDY):
    """Leave a store that ends partway through a cell's seeds."""
    expected = error if isinstance(error, type) else type(error)
    with small_pieces(), counting(most, error), pytest.raises(expected, match=match):
        fastq.simulate(**study, store=path, threads=1)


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


def test_a_store_is_lazy_compressed_and_not_run_twice(path):
    result = fastq.simulate(seeds=2000, record=["q", "rpe"], store=path)
    assert not result.q.variable._in_memory
    before = contents(path)
    assert sum(len(data) for data in before.values() if data) < result.nbytes / 2
    with counting() as regions:
        assert_same_bits(fastq.simulate(seeds=2000, record=["rpe", "q"], store=path), result)
    assert (regions, contents(path)) == ([], before)


def test_ten_million_seeds_are_a_few_thousand_files():
    request = Request(seeds=10**7)
    plan = layout.Layout.plan(request, chunks.Chunks.plan(request, "cpu"), 0, "", [])
    assert sum(len(array.files) for array in plan.arrays) < 7000


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "a.zarr"
    with small_pieces():
        return fastq.simulate(**STUDY, store=path), fastq.simulate(**STUDY), path


def picks(length):
    place = st.integers(-length, length - 1)
    return place | st.slices(length) | st.lists(place, max_size=4).map(lambda each: np.array(each, int))


@given(st.fixed_dictionaries({}, optional={"alpha": picks(4), "seed": picks(2000), "state": picks(10)}))
@example(selection={"alpha": slice(0, 0, -1)})
def test_any_selection_reads_as_it_does_in_memory(stored, selection):
    saved, result, _ = stored
    assert_same_bits(saved.isel(selection), result.isel(selection))


def test_a_saved_result_can_be_changed_in_memory(stored):
    _, result, path = stored
    saved = fastq.open(path)
    saved.q_final[0] = 7
    assert (saved.q_final[0] == 7).all() and saved.q_final[1:].equals(result.q_final[1:])
    assert_same_bits(fastq.open(path), result)


def test_shards_read_in_plain_xarray_and_in_other_processes(stored):
    saved, result, path = stored
    assert_same_result(xr.open_zarr(path), result)
    assert_same_bits(pickle.loads(pickle.dumps(saved)), result)
    points = {
        "seed": xr.DataArray([1999, 0, 700], dims="point"),
        "alpha": xr.DataArray([0, 3, 1], dims="point"),
    }
    assert_same_bits(saved.isel(points), result.isel(points))
    xr.open_zarr(path).load().to_zarr(path.with_name("copy.zarr"), consolidated=False)
    assert_same_bits(fastq.open(path.with_name("copy.zarr")), result)


@pytest.mark.parametrize("name", ["a.zarr", "a.nc"])
def test_a_saved_float32_mean_is_as_good_as_float64s(tmp_path, name):
    study = {"config": Config(num_trials=10, dtype="float32"), "seeds": 300_000, "record": ["q_final"]}
    if name == "a.nc":
        fastq.simulate(**study).isel(state=[0]).to_netcdf(tmp_path / name)
    else:
        fastq.simulate(**study, store=tmp_path / name)
    with fastq.open(tmp_path / name) as saved:
        q = saved.q_final.isel(state=0)
        exact = q.astype(float)
        error = exact.std("seed") / study["seeds"] ** 0.5
        assert (abs(q.mean("seed") - exact.mean("seed")) < 0.01 * error).all()
        assert (abs(q.std("seed") - exact.std("seed")) < 0.01 * error).all()


def test_seeds_in_a_range_are_never_all_loaded(path, tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "LABELS_A_READ", 7)
    result = fastq.simulate(seeds=range(5, 200, 3), record=["found_natural"], store=path)
    result.to_netcdf(tmp_path / "a.nc")
    result.isel(seed=[*range(60), 61, 60]).to_netcdf(tmp_path / "swapped.nc")
    with fastq.open(tmp_path / "a.nc") as saved, fastq.open(tmp_path / "swapped.nc") as swapped:
        assert result.indexes["seed"]._range == saved.indexes["seed"]._range == range(5, 200, 3)
        assert swapped.seed.values[-2:].tolist() == [188, 185]


def test_an_interrupted_store_resumes_where_it_stopped(path, unbroken):
    interrupt(path)
    with pytest.raises(OSError, match="unfinished"):
        fastq.open(path)
    with pytest.raises((FileNotFoundError, zarr.errors.GroupNotFoundError)):
        xr.open_zarr(path, consolidated=False)
    with counting() as regions:
        assert_same_bits(fastq.simulate(**STUDY, store=path, threads=3), unbroken)
    assert 8000 - 3000 < agents_in(regions) < 8000 - 1500
    assert not (path / files.UNFINISHED).exists()


def test_a_replace_that_windows_refuses_for_a_moment_is_tried_again(path, unbroken, monkeypatch):
    replace, refused = os.replace, set()

    def refuse_once(source, target):
        if source not in refused:
            refused.add(source)
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refuse_once)
    monkeypatch.setattr(files, "RETRY_SECONDS", [0])
    assert_same_bits(fastq.simulate(**STUDY, store=path), unbroken)
    assert len(refused) > 20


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
        "seeds is 2000 there and 1999 here": {"seeds": 1999},
        "seeds is 2000 there and {": {"seeds": range(1, 3000)},
        "sweep.alpha": {"sweep": {"alpha": [0.1]}},
        "reduce": {"reduce": []},
    }
    for message, change in others.items():
        with pytest.raises(FileExistsError, match=message):
            fastq.simulate(**STUDY | change, store=path)
    monkeypatch.setattr(matching, "STREAMS", -1)
    with pytest.raises(FileExistsError, match="random streams"):
        fastq.simulate(**STUDY, store=path)
    assert contents(path) == before


def test_a_store_ends_on_the_device_that_began_it(path):
    interrupt(path)
    cluster = SimpleNamespace(nthreads=dict)  # its GPUs need not be here
    with pytest.raises(FileExistsError, match="device='cpu'"):
        fastq.simulate(**STUDY, store=path, device="cuda", client=cluster)


def test_a_request_that_overflows_can_be_mended(path):
    config = Config(drug_reward=1e38, dtype="float32")
    with pytest.raises(OverflowError):
        fastq.simulate(config, seeds=5, record=["q_final"], store=path)
    assert (
        fastq.simulate(config.replace(drug_reward=1), seeds=5, record=["q_final"], store=path).seed.size == 5
    )


def test_a_second_writer_is_refused(path):
    interrupt(path)
    with filelock.FileLock(path / files.UNFINISHED / "lock"):
        before = contents(path)
        with pytest.raises(FileExistsError, match="another run"):
            fastq.simulate(**STUDY, store=path)
        assert contents(path) == before


@posix_only
@pytest.mark.filterwarnings("ignore:flock")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_killed_run_says_how_to_go_on(path, unbroken, monkeypatch, code):
    def no_flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", no_flock)
    interrupt(path)
    for name in ("lock", "soft-lock"):
        (path / files.UNFINISHED / name).write_text("4711\nanother-node\n")
    with pytest.raises(FileExistsError, match="if that run was killed, delete") as refusal:
        fastq.simulate(**STUDY, store=path)
    Path(str(refusal.value).split("delete ")[1].split(" and run")[0]).unlink()
    assert_same_bits(fastq.simulate(**STUDY, store=path), unbroken)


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


@pytest.mark.parametrize("ending", ["zarr", "nc"])
@pytest.mark.parametrize("number", [1, 2])
def test_released_results_open_whole_and_replay(number, ending, tmp_path):
    shutil.unpack_archive(ROOT / "tests" / f"format{number}.zip", tmp_path)
    with fastq.open(tmp_path / f"format{number}.{ending}") as saved:
        assert saved.attrs["fastq_format"] == number
        again = fastq.simulate(**fastq.request_of(saved))
        assert_same_bits(saved, again)


def test_a_result_of_other_streams_opens_whole(path, unbroken, monkeypatch):
    fastq.simulate(**STUDY, store=path)
    monkeypatch.setattr(matching, "STREAMS", matching.STREAMS + 1)
    assert_same_bits(fastq.open(path), unbroken)


def test_a_store_left_unfinished_in_format_1_gives_its_request(cli, tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "format1.zip", tmp_path)
    study = fastq.request_of(fastq.open("format1.zarr"))
    (work := tmp_path / "begun.zarr" / files.UNFINISHED).mkdir(parents=True)
    (tmp_path / "format1.zarr").rename(work / "group")
    before = contents(work)
    with pytest.raises(FileExistsError, match="begun in format 1"):
        fastq.simulate(**study, store="begun.zarr")
    assert "begun in format 1" in cli("show", "begun.zarr", "--study", "again.toml")[2]
    assert cli("run", "again.toml", "--out", "again.zarr")[0] == 0
    assert contents(work) == before


@posix_only
def test_twenty_kills(path):
    assert python("-m", "tests.programs.kills", path).split() == ["20", "kills,", "same", "bits"]


@posix_only
def test_a_store_larger_than_memory(path):
    cap, size = map(float, python("-m", "tests.programs.capped", path).split())
    assert size > 3 * cap
    shutil.rmtree(path)


def test_ctrl_c_is_not_lost_in_the_compilers_callbacks(monkeypatch):
    def compile_(*_):
        with suppress(KeyboardInterrupt):  # as ctypes does
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Runner, "compile", compile_)
    usual = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        fastq.simulate(seeds=1, record=["q_final"])
    assert signal.getsignal(signal.SIGINT) is usual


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
    simulating = import_module("fastq.run.simulate")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(simulating, "QUIET_SECONDS", 0)
    fastq.simulate(seeds=10)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    fastq.simulate(seeds=10)
    assert "agents/s" in capsys.readouterr().err
    monkeypatch.setattr(simulating, "QUIET_SECONDS", 600)
    fastq.simulate(seeds=10)
    assert capsys.readouterr().err == ""
