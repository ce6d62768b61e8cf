import numpy as np
import pytest
import scipy.stats
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import fastq
from fastq import stats
from fastq.stats import reading

REPEATS = 10_000


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def seeded(values, **attrs):
    values = np.asarray(values)
    dims = [*"abc"[: values.ndim - 1], "seed"]
    return xr.DataArray(values, {"seed": np.arange(values.shape[-1])}, dims, attrs=attrs)


def named(estimates):
    return estimates.to_dataset("statistic")


def covers(estimates, truth):
    return (named(estimates).low <= truth) & (truth <= named(estimates).high)


@pytest.mark.parametrize("seeds", [100, 1000])
@pytest.mark.parametrize("p", [0.01, 0.5, 0.998])
def test_exact_coverage_of_proportions(p, seeds):
    counts = np.arange(seeds + 1)
    covered = covers(stats.summarize(seeded(np.arange(seeds) < counts[:, None])), p)
    assert scipy.stats.binom.pmf(counts, seeds, p)[covered].sum() >= 0.95


@pytest.mark.parametrize(
    "law", [scipy.stats.lognorm(1), scipy.stats.expon(), scipy.stats.norm()], ids=lambda law: law.dist.name
)
def test_coverage_of_means(law, rng):
    assert 0.93 <= covers(stats.summarize(seeded(law.rvs((REPEATS, 100), rng))), law.mean()).mean() <= 0.97


def paired_samples(kind, shift, seeds, rng):
    """Correlated pairs whose means differ by `shift`."""
    shape = REPEATS, seeds
    if kind == "binary":
        common = rng.random(shape)
        return (np.where(rng.random(shape) < 0.7, common, rng.random(shape)) < p for p in (0.1 + shift, 0.1))
    common = rng.normal(size=shape)
    noise = rng.normal(size=shape) if kind == "normal" else rng.lognormal(size=shape) - np.exp(0.5)
    return common + noise + shift, common


@pytest.mark.parametrize(
    ("kind", "seeds"), [("binary", 100), ("binary", 20), ("normal", 100), ("normal", 5), ("skewed", 100)]
)
def test_paired_coverage_and_false_alarms(kind, seeds, rng):
    assert covers(stats.compare(*map(seeded, paired_samples(kind, 0.05, seeds, rng))), 0.05).mean() >= 0.93
    null = named(stats.compare(*map(seeded, paired_samples(kind, 0, seeds, rng))))
    assert (null.p_value < 0.05).mean() <= 0.07


def test_p_values_agree_with_intervals(rng):
    found = stats.compare(*map(seeded, paired_samples("skewed", 0.5, 30, rng)))
    np.testing.assert_array_equal(named(found).p_value < 0.05, ~covers(found, 0))
    assert 0.1 < (named(found).p_value < 0.05).mean() < 0.9


@given(
    values=st.lists(st.integers(-1000, 1000), min_size=2, max_size=50, unique=True), gaps=st.integers(0, 3)
)
def test_summary_agrees_with_scipy(values, gaps):
    x = np.array(values) + 0.25
    found = named(stats.summarize(seeded([np.nan] * gaps + list(x))))
    expected = {
        "mean": x.mean(),
        "sd": x.std(ddof=1),
        "median": np.median(x),
        "iqm": scipy.stats.trim_mean(x, 0.25),
        "n": len(x),
    }
    assert {name: found[name].item() for name in expected} == pytest.approx(expected)
    student = scipy.stats.ttest_1samp(x, 0).confidence_interval()
    assert found.low <= student.low + 1e-9
    assert found.high >= student.high - 1e-9


def test_without_skew_the_method_is_students(rng):
    half, b = rng.normal(size=20), rng.normal(size=40)
    a = b + np.r_[half, -half] + 0.3
    found, expected = named(stats.compare(seeded(a), seeded(b))), scipy.stats.ttest_rel(a, b)
    assert [found.low, found.high, found.p_value] == pytest.approx(
        [*expected.confidence_interval(), expected.pvalue]
    )
    assert found.effect_size == pytest.approx(expected.statistic / np.sqrt(40))
    assert found.p_improvement == pytest.approx((a > b).mean())


@pytest.mark.parametrize("successes", [0, 7, 100])
@pytest.mark.parametrize("dtype", [bool, float])
def test_proportions_agree_with_scipy(successes, dtype):
    found = named(stats.summarize(seeded((np.arange(100) < successes).astype(dtype))))
    assert [found.low, found.high] == pytest.approx(
        list(scipy.stats.binomtest(successes, 100).proportion_ci())
    )


def test_paired_proportions_use_mcnemars_test():
    a, b = seeded([True] * 12 + [False] * 8), seeded([False] * 9 + [True] * 5 + [False] * 6)
    assert named(stats.compare(a, b)).p_value == pytest.approx(scipy.stats.binomtest(9, 11).pvalue)
    assert named(stats.compare(a, a)).p_value == 1


@pytest.mark.parametrize(
    "values", [seeded([0.1] * 10), seeded([2.5]), seeded([0.0] * 10, units="reward"), seeded([np.nan])]
)
def test_no_spread_claims_no_certainty(values):
    found = named(stats.summarize(values))
    np.testing.assert_array_equal([found["mean"], found.low, found.high], [values[0], np.nan, np.nan])
    compared = named(stats.compare(values + 5, values))
    assert compared.low.isnull()
    assert not compared.p_value < 2.0**-9


def test_one_success_is_far_from_certain():
    assert named(stats.summarize(seeded([True]))).low == pytest.approx(0.025)


def test_pieces_and_dimension_order_do_not_matter(rng, monkeypatch):
    values = seeded(rng.normal(size=(3, 4, 5, 20))).assign_coords(b=list("wxyz"))
    whole = stats.summarize(values)
    np.testing.assert_allclose(whole.sel(statistic="mean"), values.mean("seed"))
    monkeypatch.setattr(reading, "READ_VALUES", 250)
    monkeypatch.setattr(reading, "WORK_VALUES", 50)
    xr.testing.assert_allclose(
        stats.summarize(values.transpose("c", "seed", ...)).transpose(*whole.dims), whole
    )


@pytest.mark.parametrize("most", [300, 700, 3000])
def test_a_lazy_result_gives_the_same_statistics(most, tmp_path, monkeypatch):
    arguments = {
        "config": fastq.Config(num_trials=4),
        "seeds": 53,
        "sweep": {"alpha": [0.1, 0.2]},
        "record": ["q"],
    }
    whole, lazy = fastq.simulate(**arguments).q, fastq.simulate(**arguments, store=tmp_path / "a.zarr").q
    expected = stats.summarize(whole), stats.compare(whole, whole[0])
    monkeypatch.setattr(reading, "READ_VALUES", most)
    xr.testing.assert_allclose(stats.summarize(lazy), expected[0])
    xr.testing.assert_allclose(stats.compare(lazy[:, :, :1], lazy[0, :, :1]), expected[1][:, :1])


def test_censored_times_are_not_compared_among_finders_alone():
    sweep = {"natural_onset": [0, 10]}
    times = fastq.simulate(fastq.Config(if_natural=True), sweep=sweep, record=["found_trial"]).found_trial
    with pytest.raises(ValueError, match="censored"):
        stats.compare(*times)
    assert named(stats.compare(*times.fillna(100))).high < 0


def test_compare_pairs_by_label_and_broadcasts(rng):
    a, b = seeded(rng.normal(size=(2, 30))), seeded(rng.normal(size=30))
    xr.testing.assert_allclose(stats.compare(a, b[::-1])[1], stats.compare(a[1], b))
    with pytest.raises(ValueError, match="same seed labels"):
        stats.compare(a, b[:20])


def test_adjust():
    p = xr.DataArray([[0.01, 0.04], [0.03, np.nan], [0.005, 0.9]])
    np.testing.assert_allclose(stats.adjust(p), [[0.04, 0.09], [0.09, np.nan], [0.025, 0.9]])
    given = p.values[p.notnull()]
    np.testing.assert_allclose(
        stats.adjust(p, "fdr").values[p.notnull()], scipy.stats.false_discovery_control(given)
    )


def test_agreement():
    q = xr.DataArray([[1, 0], [1, 0], [0, 1], [2, 2]], dims=["seed", "action"])
    assert stats.agreement(q) == pytest.approx((1 + 3 * 0.5) / 6)
    assert stats.agreement(q, "first") == pytest.approx(3 / 6)


def test_survival_is_kaplan_meier(rng):
    times = rng.geometric(0.05, 200) - 1.0
    found = stats.survival(seeded(np.where(times < 30, times, np.nan)), 30)
    censored = scipy.stats.CensoredData.right_censored(np.minimum(times, 30), times >= 30)
    np.testing.assert_allclose(named(found)["mean"], scipy.stats.ecdf(censored).sf.evaluate(np.arange(30)))


@pytest.mark.parametrize(
    "law", [scipy.stats.bernoulli(0.5), scipy.stats.bernoulli(0.02), scipy.stats.norm(3, 0.4)]
)
def test_seeds_needed_reach_the_precision(law, rng):
    needed = int(stats.seeds_needed(seeded(law.rvs(5000, rng)), 0.01))
    found = named(stats.summarize(seeded(law.rvs((100, needed), rng))))
    assert 0.008 < ((found.high - found.low) / 2).mean() < 0.0103


def test_bad_input():
    with pytest.raises(ValueError, match="'seed' dimension"):
        stats.summarize(xr.DataArray([1, 2]))
    with pytest.raises(ValueError, match=r"such as 0\.95"):
        stats.summarize(seeded([1, 2]), 95)
