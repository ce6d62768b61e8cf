"""Statistics stay exact, and memory flat, when the seeds are too many to hold."""

import tracemalloc

import numpy as np
import pytest
import scipy.stats
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fastq import stats
from fastq.stats import intervals, ranks, reading
from tests.helpers import summary_table


def in_short_runs(function, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"LONGEST_ROW": 2, "LONG_ROWS": 2, "WORK_VALUES": 7}.items():
            patch.setattr(reading, name, value)
        patch.setattr(ranks, "DIGIT_BITS", 8)
        return function(*arguments)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "float32", "float64"])
@given(data=st.data())
def test_the_middles_of_runs_are_exact(dtype, data):
    width = 8 * np.dtype(dtype).itemsize
    elements = (
        st.floats(-(2**20), 2**20, width=width) | st.just(np.nan)
        if "float" in dtype
        else st.integers(-100 * dtype.startswith("int"), 1 if dtype == "bool" else 100)
    )
    values = data.draw(arrays(dtype, (3, data.draw(st.integers(3, 30))), elements=elements))
    found = in_short_runs(stats.summarize, xr.DataArray(values, dims=["cell", "seed"]))
    for row, summary in zip(values.astype(float), found, strict=True):
        x = row[~np.isnan(row)]
        median, iqm, n = summary.sel(statistic=["median", "iqm", "n"]).values
        assert n == len(x)
        np.testing.assert_array_equal(median, np.median(x) if n else np.nan)
        np.testing.assert_allclose(iqm, scipy.stats.trim_mean(x, 0.25) if n else np.nan, 1e-12, 1e-9)


def test_every_statistic_is_the_same_in_runs():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((3, 90, 2)) < 0.3, np.nan, rng.lognormal(size=(3, 90, 2)) + 1000)
    values[0, :40], values[1, :, 0] = np.nan, 0.1
    a = xr.DataArray(values, {"seed": np.arange(90)}, ["cell", "seed", "column"])
    for function, *arguments in (
        (stats.summarize, a),
        (stats.summarize, a > 1001),
        (stats.compare, a, a[2, ::-1]),
        (stats.compare, a > 1001, a[2] > 1002),
        (stats.survival, a - 1000, 5),
        (stats.seeds_needed, a, 0.1),
    ):
        xr.testing.assert_allclose(in_short_runs(function, *arguments), function(*arguments), 1e-9, 1e-12)


def test_labels_without_an_index_are_still_paired():
    a = xr.DataArray([1.0, 5.0, 2.0], {"seed": [0, 1, 2]}).drop_indexes("seed")
    assert stats.compare(a, a[::-1]).sel(statistic="p_improvement") == 0.5
    assert np.isnan(stats.compare(a, a[::-1]).sel(statistic="effect_size"))
    with pytest.raises(ValueError, match="same seed labels"):
        stats.compare(a, a.assign_coords(seed=[3, 4, 5]))


def test_memory_does_not_grow_with_the_seeds(tmp_path, monkeypatch):
    seeds = 2**21
    values = np.random.default_rng(0).normal(size=seeds).astype(np.float32)
    saved = xr.Dataset({"x": ("seed", values)}, {"seed": np.arange(seeds)})
    saved.to_netcdf(tmp_path / "a.nc")
    for name in ("LONGEST_ROW", "WORK_VALUES"):
        monkeypatch.setattr(reading, name, 2**13)
    with xr.open_dataset(tmp_path / "a.nc", cache=False, create_default_indexes=False) as lazy:
        summary_table(lazy.isel(seed=slice(9)))  # for its imports
        tracemalloc.start()
        table = summary_table(lazy)
        stats.compare(lazy.x, lazy.x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < values.nbytes * 0.75
    assert table["median"].item() == np.median(values.astype(float))


@pytest.mark.parametrize("seeds", [10**9, 10**11])
def test_intervals_of_rare_outcomes_meet_poissons(seeds):
    counts = np.arange(1.0, 2000)
    expected = scipy.stats.gamma.ppf(0.025, counts), scipy.stats.gamma.ppf(0.975, counts + 1)
    np.testing.assert_allclose(
        np.multiply(intervals.for_proportion(counts, seeds, 0.95), seeds), expected, 1e-6
    )
    common = 1 - np.array(intervals.for_proportion(seeds - counts, seeds, 0.95))
    np.testing.assert_allclose(common[::-1] * seeds, expected, 1e-6, 2e-16 * seeds)


@pytest.mark.parametrize("seeds", [10**9, 10**11])
def test_mcnemars_test_meets_the_normal_limit(seeds):
    lead = np.rint(np.array([0.05, 0.5, 1, 2]) * seeds**0.5)
    expected = 2 * scipy.stats.norm.sf((2 * lead - 1) / seeds**0.5)
    np.testing.assert_allclose(intervals.sign_test(seeds / 2 + lead, seeds / 2 - lead), expected, 1e-6)
