"""What a reader of a paper's figure relies on: its bands, marks, colours, arrows and legends."""

import itertools
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from matplotlib.patches import Circle, FancyArrowPatch

import fastq
from fastq import Config, Phase, plot, stats
from fastq.stats import reading
from fastq.storage.lazy import lazy
from tests.small_worlds import TASKS

SHOCK = Phase(name="shock", start=10, end=20, drug_reward=-1)
CONFIG = Config(num_trials=25, phases=[SHOCK])


def run(config=CONFIG, seeds=12, **more):
    return fastq.simulate(config, seeds=seeds, record=["doses", "choices"], reduce=["reward", "rpe"], **more)


@pytest.fixture(scope="module")
def result():
    return run()


def by_trial(values):
    return xr.DataArray(values, dims=("seed", "trial"), coords={"trial": range(values.shape[1])}, name="x")


def band_of(ax, number=0):
    corners = np.vstack([path.vertices for path in ax.collections[number].get_paths()])
    return pd.Series(corners[:, 1]).groupby(corners[:, 0]).agg(["min", "max"]).values.T


def marks_of(ax):
    return [text.get_text() for text in ax.texts], [line.get_xdata()[0] for line in ax.lines[1:]]


def key_of(ax):
    return " ".join(text.get_text() for text in [ax.legend_.get_title(), *ax.legend_.texts])


@pytest.mark.parametrize("longest_row", [reading.LONGEST_ROW, 16])
@pytest.mark.parametrize("block", [1, 4])
def test_bands_are_over_each_agents_own_blocks(block, longest_row, monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_ROW", longest_row)
    rng = np.random.default_rng(block)
    half = rng.normal(size=(20, 1)) + rng.normal(size=(20, 10))
    half[rng.random(half.shape) < 0.4] = np.nan
    values = np.vstack([half, -half]) + 3  # with no skew, the interval is Student's
    means = pd.DataFrame(values.T).groupby(np.arange(10) // block).mean().values.T
    mean, sem = np.nanmean(means, 0), scipy.stats.sem(means, nan_policy="omit")
    sd, count = np.nanstd(means, 0, ddof=1), (~np.isnan(means)).sum(0)
    for kind, says, expected in (
        ("ci", "90% CI", scipy.stats.t.interval(0.9, count - 1, mean, sem)),
        ("sem", "SEM", (mean - sem, mean + sem)),
        ("sd", "SD", (mean - sd, mean + sd)),
        ("spread", "middle 80%", np.nanquantile(means, [0.1, 0.9], 0)),
    ):
        ax = plot.curves(by_trial(values), block=block, band=kind, confidence=0.9)
        np.testing.assert_allclose(ax.lines[0].get_ydata(), mean)
        np.testing.assert_allclose(band_of(ax), expected)
        assert says in key_of(ax)


def test_a_last_short_block_is_kept_and_named(result):
    ax = plot.curves(result, "doses", block=10)
    assert ax.lines[0].get_xdata().tolist() == [4.5, 14.5, 22]
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(result.doses.values[:, 20:].mean())
    assert ax.get_xlabel() == "Trial, in blocks of 10 (the last has 5)"


def test_a_trial_with_no_value_is_a_gap_and_its_lone_neighbour_a_dot():
    (line,) = plot.curves(by_trial(np.array([[1, np.nan, 2, 3], [2, np.nan, 4, np.nan]]))).lines
    np.testing.assert_array_equal(line.get_ydata(), [1.5, np.nan, 3, 3])
    assert line.get_markevery().tolist() == [True, False, False, False]


def test_a_reduced_variable_has_only_the_bands_that_are_known(result):
    each = fastq.simulate(CONFIG, seeds=12, record=["reward"]).reward.values.astype(float)
    expected = scipy.stats.ttest_1samp(each, 0).confidence_interval()
    np.testing.assert_allclose(band_of(plot.curves(result, "reward", band="ci")), expected, atol=1e-5)
    blocks = plot.curves(result, "reward", block=5)
    np.testing.assert_allclose(blocks.lines[0].get_ydata(), each.reshape(12, 5, 5).mean((0, 2)), atol=1e-5)
    assert not blocks.collections
    for name, options, cause in (
        ("reward", {"block": 5, "band": "sd"}, "SD of a block"),
        ("reward", {"band": "spread"}, "quantiles"),
        ("rpe", {"band": "ci"}, "how many seeds"),
    ):
        with pytest.raises(ValueError, match=cause):
            plot.curves(result.isel(state=0, action=0), name, **options)


@pytest.mark.parametrize("options", [{}, {"block": 4}])
def test_a_store_is_not_held_whole(options, monkeypatch):
    monkeypatch.setattr(reading, "READ_VALUES", 2**15)
    values = np.random.default_rng(0).random((4000, 400))
    data = xr.DataArray(lazy(by_trial(values).variable, lambda picks: values[tuple(picks)].copy()))
    ax = plot.curves(data[:2], **options)
    tracemalloc.start()
    plot.curves(data, ax=ax, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4


@pytest.mark.parametrize(
    "options",
    [{"block": 0}, {"block": 2.5}, {"band": "cl"}, {"confidence": 95}, {"phases": {"a": (5, 2)}}],
    ids=str,
)
def test_bad_options_are_named(result, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        plot.curves(result, "doses", **options)


def test_a_variable_keeps_its_phases(result, tmp_path):
    run(store=tmp_path / "store.zarr")
    result.to_netcdf(tmp_path / "saved.nc")
    with fastq.open(tmp_path / "store.zarr") as store, fastq.open(tmp_path / "saved.nc") as saved:
        with xr.set_options(keep_attrs=True):
            derived = result.doses / 2, result.choices.sum("action"), result.doses.mean("seed")
        for data in (result.choices.sel(action="stay"), store.doses, saved.doses, *derived):
            ax = plot.curves(data)
            assert marks_of(ax) == (["shock"], [9.5, 19.5])
            assert (ax.patches[0].get_x(), ax.patches[0].get_width()) == (9.5, 10)


def test_phases_that_may_be_wrong_are_not_marked(result):
    later = CONFIG.replace(shock_start=15)
    for data in (
        xr.concat([result.doses, run(later, range(12, 20)).doses], "seed"),
        result.doses - run(later).doses,
        result.doses.assign_coords(trial=result.trial - 10),
    ):
        assert marks_of(plot.curves(data)) == ([], [])


def test_phases_can_be_given(result):
    bare = by_trial(result.doses.values)
    for phases in (result, result.doses, CONFIG, [SHOCK], {"shock": (10, 20)}):
        assert marks_of(plot.curves(bare, phases=phases)) == (["shock"], [9.5, 19.5])
    assert marks_of(plot.curves(result, "doses", phases=False)) == ([], [])
    swept = run(sweep={"shock_start": [5, 15]})
    chosen = swept.doses.sel(shock_start=15).drop_attrs()
    assert marks_of(plot.curves(chosen, phases=swept))[1] == [14.5, 19.5]


def test_marks_keep_to_the_trials_shown(result):
    ax = plot.curves(result.doses.sel(trial=slice(12, 17)))
    assert (marks_of(ax), ax.get_xlim()) == ((["shock"], []), (11.5, 17.5))


def test_two_calls_share_axes(result):
    ax = plot.curves(result, "doses", band="ci", label="all")
    plot.curves(result.doses[:6], ax=ax, band="sd", label="half")
    assert [text.get_text() for text in ax.legend_.texts] == [
        "all: Mean, and 95% CI",
        "half: Mean ± 1 SD over seeds",
    ]
    assert (len(ax.texts), len(ax.patches)) == (1, 1)
    assert ax.lines[0].get_color() != ax.lines[-1].get_color()


def grid(values):
    axes = {"x": [0, 1, 2, 3], "y": [0, 1, 2], "z": [1, 2]}
    x, y, z = (xr.DataArray(each, {name: each}) for name, each in axes.items())
    return values(x, y, z) + xr.DataArray([-0.2, 0, 0.2], dims="seed")


def test_maps_diverge_on_one_scale_and_draw_the_boundary():
    axes = plot.outcome(grid(lambda x, y, z: x + 0 * y - 1.25 * z))
    assert [ax.get_title() for ax in axes] == ["z = 1", "z = 2"]
    for ax, crossing in zip(axes, (1.25, 2.5), strict=True):
        assert ax.images[0].get_clim() == pytest.approx((-2.5, 2.5))
        line = ax.collections[0].get_paths()[0].vertices
        np.testing.assert_allclose(line[:, 0], crossing)
        assert (line[:, 1].min(), line[:, 1].max()) == (-0.5, 2.5)
    # The interval is ± 0.497, so only a lead of 0.25 is in doubt.
    assert (set(axes[0].lines[0].get_xdata()), len(axes[1].lines)) == ({1}, 0)


def test_a_difference_of_one_sign_still_diverges_around_zero():
    data = grid(lambda x, y, z: 1.0 + x + y + z).sel(z=1)
    ax = plot.outcome(stats.compare(2 * data, data))
    assert (ax.images[0].get_clim(), len(ax.collections)) == (pytest.approx((-7, 7)), 0)
    assert plot.outcome(data, centre=3).images[0].get_clim() == pytest.approx((-1, 7))


def test_any_parameter_can_be_the_facet():
    data = grid(lambda x, y, z: x * y + z)
    axes = plot.outcome(data, facet="x")
    np.testing.assert_allclose(axes[2].images[0].get_array(), data.sel(x=2).mean("seed").T)
    lines = plot.outcome(data.sel(z=1), facet="y")
    assert len({ax.get_ylim() for ax in lines}) == 1
    assert lines[0].get_ylim()[0] < 1 < 7 < lines[0].get_ylim()[1]
    with pytest.raises(ValueError, match="unknown facet"):
        plot.outcome(data, facet="w")


@pytest.mark.parametrize("name", TASKS)
def test_nothing_in_a_diagram_hides_anything_else(name):
    ax = plot.world(TASKS[name])
    ax.figure.canvas.draw()
    arrows = [each.get_path().vertices[:70] for each in ax.patches if isinstance(each, FancyArrowPatch)]
    assert len(arrows) == len(TASKS[name].transitions)
    for one, other in itertools.permutations(arrows, 2):
        gaps = np.linalg.norm(one[:, None] - other, axis=-1).min(axis=1)
        assert (gaps > 0.04).mean() > 0.7  # inches
    for circle, arrow in itertools.product([each for each in ax.patches if isinstance(each, Circle)], arrows):
        assert np.linalg.norm(arrow - circle.center, axis=-1).min() > 0.95 * circle.radius
    boxes = [each.get_window_extent() for each in (*ax.texts, ax.legend_)]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    for box in boxes:  # a label lies on its own arrow at most
        assert sum(box.count_contains(ax.transData.transform(arrow)) > 0 for arrow in arrows) <= 1


def test_a_diagram_gives_probabilities_rewards_flags_and_endings():
    ax = plot.world(TASKS["cage"])
    texts = {text.get_text() for text in ax.texts}
    assert {"left: r = 1, drug", "right: p = 0.6, r = 4, natural", "right: p = 0.4, r = 0"} < texts
    assert len(ax.collections[0].get_offsets()) == 3
    assert "press\np = 0.3, r = −3" in [text.get_text() for text in plot.world(TASKS["seek_take"]).texts]


def ink_under(legend):
    """The count of coloured pixels where the legend stood."""
    figure = legend.figure
    figure.canvas.draw()
    figure.set_layout_engine("none")
    box = legend.get_window_extent()
    assert all(figure.bbox.contains(*corner) for corner in box.corners())
    legend.set_visible(False)
    figure.canvas.draw()
    x0, y0, x1, y1 = box.extents.astype(int)
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1][y0:y1, x0:x1, :3]
    return (np.ptp(pixels, axis=-1) > 0).sum()


@pytest.mark.parametrize("layout", ["constrained", None])
@pytest.mark.parametrize("seed", range(2))
def test_legends_leave_the_data_clear(seed, layout):
    rng = np.random.default_rng(seed)
    walks = rng.normal(size=(2, 3, 8, 40)).cumsum(-1) * rng.uniform(0.3, 3, (2, 1, 1, 1))
    data = xr.DataArray(walks, {"group": ["a", "b", "c"]}, ("panel", "group", "seed", "trial"))
    _, (curves, others) = plt.subplots(2, 2, sharey="row", figsize=(9, 6), layout=layout)
    for ax, panel in zip(curves, data, strict=True):
        plot.curves(panel, ax=ax, phases={"shock": (10, 20)})
    plot.visits(abs(data[0, ..., :5]).rename(trial="state").rename("visits"), others[0])
    plot.outcome(data[1, ..., :9].rename(trial="alpha").assign_coords(alpha=range(9)), ax=others[1])
    assert [ink_under(ax.legend_) for ax in (*curves, *others)] == [0] * 4
