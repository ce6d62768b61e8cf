"""A result is whole or says that it is not, and the same call mends it."""

import shutil

import numpy as np
import pytest
import xarray as xr

import fastq
from fastq.storage.files import MANIFEST, UNFINISHED
from tests.helpers import ROOT, assert_same_bits, contents
from tests.test_store import STUDY, agents_in, assert_same_result, counting, interrupt, small_pieces

FIRST = STUDY | {"seeds": 1500}


def change_a_byte(data, rng):
    place = rng.integers(len(data))
    return data[:place] + bytes([data[place] ^ rng.integers(1, 256)]) + data[place + 1 :]


def zero_a_part(data, rng):
    start, stop = sorted(rng.choice(len(data) + 1, 2, replace=False))
    return data[:start] + bytes(int(stop - start)) + data[stop:]


HARMS = {
    "deleted": None,
    "emptied": lambda data, rng: b"",
    "cut": lambda data, rng: data[: rng.integers(len(data))],
    "zeroed": lambda data, rng: bytes(len(data)),
    "partly zeroed": zero_a_part,
    "changed": change_a_byte,
}


def harm(file, how, rng):
    file.write_bytes(HARMS[how](file.read_bytes(), rng)) if HARMS[how] else file.unlink()


def files_in(path):
    return sorted(file for file in path.rglob("*") if file.is_file() and file.stat().st_size)


@pytest.fixture(scope="module", autouse=True)
def small():
    with small_pieces():
        yield


@pytest.fixture(scope="module")
def unbroken(small):
    return fastq.simulate(**STUDY)


@pytest.fixture(scope="module")
def originals(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    fastq.simulate(**STUDY, store=folder / "finished")
    interrupt(folder / "unfinished", most=5500)
    fastq.simulate(**FIRST, store=folder / "growing")
    interrupt(folder / "growing", most=1500)
    return folder


@pytest.fixture
def finished(originals, tmp_path):
    return shutil.copytree(originals / "finished", tmp_path / "a.zarr")


def assert_right_or_named(path, expected, harmed):
    def names_one(error):
        return any(file.relative_to(path).as_posix() in str(error) for file in harmed)

    try:
        saved = fastq.open(path)
    except (OSError, ValueError) as error:
        assert names_one(error) or "is unfinished" in str(error)
        return
    assert saved.coords.equals(expected.coords) or saved.sizes["seed"] == FIRST["seeds"]
    for name in saved:
        try:
            values = saved[name].values
        except OSError as error:
            assert names_one(error)
        else:
            np.testing.assert_array_equal(values, expected[name])


@pytest.mark.parametrize("state", ["finished", "unfinished", "growing"])
@pytest.mark.parametrize("how", HARMS)
def test_random_damage_is_named_and_mended(originals, unbroken, tmp_path, state, how):
    expected = fastq.simulate(**FIRST) if state == "growing" else unbroken
    rng = np.random.default_rng([len(state), *how.encode()])
    for count in (1, 1, 4):
        path = shutil.copytree(originals / state, tmp_path / f"{rng.integers(10**9)}.zarr")
        # By folder first, so that the few small files are hit as often as the many shards.
        harmed = set()
        for _ in range(count):
            folder = rng.choice(sorted({file.parent for file in files_in(path)}))
            harmed.add(rng.choice([file for file in files_in(path) if file.parent == folder]))
        for file in sorted(harmed):
            harm(file, how, rng)
        assert_right_or_named(path, expected, harmed)
        if {path / "zarr.json", path / MANIFEST / "zarr.json"} <= harmed:
            continue  # the request is lost, which has a test of its own
        assert_same_result(fastq.simulate(**STUDY, store=path), unbroken)
        if state == "finished":
            assert [file.read_bytes() for file in files_in(path)] == [
                file.read_bytes() for file in files_in(originals / state)
            ]


def test_a_lost_file_is_named_and_only_its_agents_run_again(finished, unbroken, cli):
    (finished / "found_natural" / "c.0.1").unlink()
    with pytest.raises(OSError, match=r"found_natural/c\.0\.1 is missing"):
        fastq.open(finished)
    status, output, errors = cli("show", finished)
    assert (status, "Finished" in output, "c.0.1 is missing" in errors) == (1, False, True)
    with counting() as regions:
        assert_same_bits(fastq.simulate(**STUDY, store=finished), unbroken)
    assert agents_in(regions) == 2 * 512  # the cells and seeds of that file


@pytest.mark.parametrize("how", HARMS)
def test_a_power_cut_that_harms_every_file_of_a_killed_run(originals, unbroken, tmp_path, how):
    path = shutil.copytree(originals / "unfinished", tmp_path / "a.zarr")
    assert (path / UNFINISHED / "checkpoint").exists()
    for file in files_in(path):
        harm(file, how, np.random.default_rng(0))
    assert_same_bits(fastq.simulate(**STUDY, store=path), unbroken)


@pytest.mark.parametrize("lost", ["zarr.json", MANIFEST])
def test_either_copy_of_the_request_is_enough(finished, unbroken, lost):
    shutil.move(finished / lost, finished.with_name("elsewhere"))
    with pytest.raises(OSError, match=f"{lost}.* is missing"):
        fastq.open(finished)
    with pytest.raises(FileExistsError, match="different request"):
        fastq.simulate(**STUDY | {"reduce": []}, store=finished)
    assert_same_result(fastq.simulate(**STUDY, store=finished), unbroken)


def test_a_store_that_lost_its_request_says_so(finished):
    for file in (finished / "zarr.json", finished / MANIFEST / "zarr.json"):
        file.write_bytes(b"")
    before = contents(finished)
    with pytest.raises(OSError, match="its request is lost"):
        fastq.simulate(**STUDY, store=finished)
    assert contents(finished) == before


def test_a_whole_file_from_another_place_or_run_is_not_taken(finished, unbroken, tmp_path):
    fastq.simulate(**STUDY | {"config": STUDY["config"].replace(gamma=0.5)}, store=tmp_path / "other.zarr")
    for source in (finished / "q_final" / "c.0.1.0.0", tmp_path / "other.zarr" / "q_final" / "c.0.0.0.0"):
        shutil.copy(source, finished / "q_final" / "c.0.0.0.0")
        with pytest.raises(OSError, match="is not the file that was written"):
            fastq.open(finished)
        assert_same_bits(fastq.simulate(**STUDY, store=finished), unbroken)


def test_a_changed_byte_stops_plain_xarray_too(finished):
    data = bytearray((file := finished / "q_final" / "c.0.0.0.0").read_bytes())
    data[100] ^= 1
    file.write_bytes(data)
    with pytest.raises(ValueError, match="checksum"):
        xr.open_zarr(finished).q_final.load()


@pytest.mark.parametrize("name", ["a.zarr", "format1.zarr", "format1.nc"])
def test_a_result_that_is_renamed_or_replaced_under_a_reader(finished, tmp_path, name):
    shutil.unpack_archive(ROOT / "tests" / "format1.zip", tmp_path)
    with fastq.open(path := tmp_path / name) as saved:
        path.rename(tmp_path / "renamed")
        with pytest.raises(OSError, match="moved"):
            saved.q_final.load()
        assert saved.alpha.values.all()
        other = STUDY | {"config": STUDY["config"].replace(gamma=0.5)}
        fastq.simulate(**other).to_netcdf(path) if name.endswith("nc") else fastq.simulate(
            **other, store=path
        )
        with pytest.raises(OSError, match="changed since it was opened"):
            saved.q_final.load()


@pytest.mark.parametrize(
    ("file", "how", "message"),
    [
        ("regret/zarr.json", "deleted", "regret/zarr.json is missing"),
        ("visits/c.0.0.0.0", "deleted", "visits/c.0.0.0.0 is missing"),
        ("regret/c.0.0.0", "zeroed", "regret cannot be read"),
    ],
)
def test_damage_that_format_1_can_show(tmp_path, file, how, message):
    shutil.unpack_archive(ROOT / "tests" / "format1.zip", tmp_path)
    harm(tmp_path / "format1.zarr" / file, how, None)
    with pytest.raises(OSError, match=message):
        fastq.open(tmp_path / "format1.zarr").load()
