"""The same call with more seeds runs only the new ones, and ends with the bits of one run."""

import os
import shutil

import numpy as np
import pytest
import xarray as xr

import fastq
from fastq.run.chunks import LEAST_STRIDE
from tests.helpers import assert_same_bits, contents
from tests.test_store import STUDY, agents_in, assert_same_result, counting, interrupt, small_pieces

ALPHAS = np.random.default_rng(0).uniform(0.01, 0.9, 6000)
LABELS = np.random.default_rng(1).permutation(10**5)[:6000]
KINDS = {
    "one cell": lambda count: {"seeds": count, "sweep": {}},
    "sweep": lambda count: {"seeds": count, "sweep": {"gamma": [0.5, 0.7, 0.9], "surge_on": ["all", "drug"]}},
    "cohort": lambda count: {
        "seeds": LABELS[:count],
        "sweep": {"gamma": [0.5, 0.9], "alpha": xr.DataArray(ALPHAS[:count], dims="seed")},
    },
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.zarr"


@pytest.fixture
def small():
    with small_pieces():
        yield


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kept", [{"reduce": []}, {}, {"record": []}], ids=["recorded", "both", "reduced"])
def test_growth_step_by_step(path, small, kind, kept):
    had = 0
    for count in (3, 700, 768, 1501):
        study = STUDY | kept | KINDS[kind](count)
        with counting() as regions:
            grown = fastq.simulate(**study, store=path)
        once = fastq.simulate(**study)
        assert_same_result(grown, once)
        # A reduction goes on from its last whole stride, which is at most 320 seeds here.
        assert had - min(region[-1].start for region in regions) <= (319 if study["reduce"] else 0)
        had = count
    assert_same_result(xr.open_zarr(path), once)


def test_growth_in_chunks_of_their_real_size(path):
    study = STUDY | {"sweep": {"alpha": np.linspace(0.1, 0.9, 100)}, "record": ["found_natural"]}
    study["config"] = study["config"].replace(num_trials=100)
    fastq.simulate(**study | {"seeds": 2100}, store=path)
    with counting() as regions:
        grown = fastq.simulate(**study | {"seeds": 2400}, store=path)
    assert agents_in(regions) < 100 * (300 + LEAST_STRIDE)
    assert_same_bits(grown, fastq.simulate(**study | {"seeds": 2400}))


def test_a_store_that_outgrows_its_files_is_cut_anew(path, small, tmp_path):
    study = STUDY | {"sweep": {}, "record": ["found_natural"]}
    fastq.simulate(**study | {"seeds": 700}, store=path)
    with counting() as regions:
        grown = fastq.simulate(**study | {"seeds": 25_000}, store=path)
    assert min(region[-1].start for region in regions) == 640
    assert_same_bits(grown, fastq.simulate(**study | {"seeds": 25_000}, store=tmp_path / "once.zarr"))
    assert len(contents(path)) == len(contents(tmp_path / "once.zarr"))


def test_new_agents_that_need_float64_do_not_join_float32_unasked(path):
    alphas = xr.DataArray([0.1, 0.2, 1e-6], dims="seed")
    fastq.simulate(**STUDY | {"seeds": 2, "sweep": {"alpha": alphas[:2]}}, store=path)
    more = STUDY | {"seeds": 3, "sweep": {"alpha": alphas}}
    with pytest.raises(FileExistsError, match="gets float64; choose another path, or set dtype='float32'"):
        fastq.simulate(**more, store=path)
    more["config"] = more["config"].replace(dtype="float32")
    assert_same_bits(fastq.simulate(**more, store=path), fastq.simulate(**more))


def test_an_unfinished_store_grows(path, small):
    interrupt(path, most=5500)
    with counting() as regions:
        grown = fastq.simulate(**STUDY | {"seeds": 2500}, store=path)
    assert agents_in(regions) < 10_000 - 4000
    assert_same_bits(grown, fastq.simulate(**STUDY | {"seeds": 2500}))


def test_an_interrupted_growth_loses_nothing(path, small):
    first, more = fastq.simulate(**STUDY, store=path).load(), STUDY | {"seeds": 4000}
    interrupt(path, most=3000, study=more)
    with counting() as regions:
        assert_same_result(fastq.open(path), first)
        assert_same_result(fastq.simulate(**STUDY, store=path), first)
        with pytest.raises(FileExistsError, match="is growing to 4,000 seeds"):
            fastq.simulate(**STUDY | {"seeds": 3000}, store=path)
        grown = fastq.simulate(**more, store=path)
    assert agents_in(regions) < 8000 - 1500
    assert_same_result(grown, fastq.simulate(**more))


def test_a_kill_at_any_of_the_last_renames_loses_nothing(path, small, tmp_path):
    study = STUDY | {"sweep": {}, "reduce": ["regret"]}
    fastq.simulate(**study | {"seeds": 700}, store=path)
    once, replace = fastq.simulate(**study | {"seeds": 1000}), os.replace
    moments = []

    def copy_first(source, target):
        if "unfinished" not in str(target):
            moments.append(shutil.copytree(path, tmp_path / f"{len(moments)}.zarr"))
        replace(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", copy_first)
        fastq.simulate(**study | {"seeds": 1000}, store=path)
    assert len(moments) > 15
    for killed in moments[::2]:
        with pytest.raises(ValueError, match="unfinished"):
            fastq.open(killed)
        with counting() as regions:
            assert_same_bits(fastq.simulate(**study | {"seeds": 1000}, store=killed), once)
        assert regions == []


def test_a_cohort_whose_first_agents_changed_is_refused(path):
    fastq.simulate(**STUDY | KINDS["cohort"](5), store=path)
    other = STUDY | KINDS["cohort"](9)
    other["sweep"]["alpha"] = other["sweep"]["alpha"] / 2
    with pytest.raises(FileExistsError, match=r"sweep\.alpha"):
        fastq.simulate(**other, store=path)
