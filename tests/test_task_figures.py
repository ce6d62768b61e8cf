"""Figures of users' own tasks and cohorts, and at the size of a paper's panels."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr

import fastq
from fastq import Blocks, Config, Draw, Phase, World, plot, stats, worlds
from tests.test_figures import band_of, ink_under, key_of

PRESS = {"state": "lever", "action": "press", "next_state": "fed", "terminal": True}
CAGE = World(
    parameters={"cost": 0.1, "p": 1, "food": 2},
    transitions=[
        {"state": "home", "action": "go", "next_state": "lever", "reward": "-cost"},
        PRESS | {"probability": "p", "reward": "food"},
        PRESS | {"probability": "rest"},
        {"state": "home", "action": "press", "next_state": "fed", "terminal": True},
    ],
    unavailable={"lever": ["go"]},
    states=["home", "lever", "fed"],
    start="home",
)
CONFIG = Config(
    world=CAGE, num_trials=30, initial_q=1, phases=[Phase(name="calm", start=10, end=20, epsilon=0)]
)
SWEEP = {"food": [1, 3], "cost": Blocks([0.1, 0.4], every=5), "alpha": Draw("beta", a=2, b=8)}


@pytest.fixture(scope="module")
def result():
    return fastq.simulate(
        CONFIG, seeds=40, sweep=SWEEP, record=["q", "choices", "reward"], reduce=["choices"]
    )


def words(ax):
    return "\n".join(text.get_text() for text in ax.texts)


def intervals_of(ax, number=0):
    return np.array(ax.collections[number].get_segments())[..., 1].T


def test_three_panels_fit_across_a_page(result):
    with plt.rc_context({"font.size": 7}):
        figure, axes = plt.subplots(1, 3, figsize=(7, 2), layout="constrained")
        plot.curves(result, "choices", axes[0], block=5)
        plot.outcome(result.choices.mean("trial"), ax=axes[1])
        plot.world(CONFIG, axes[2])
    figure.canvas.draw()
    assert min(ax.bbox.width for ax in axes) > 1.7 * figure.dpi
    assert min(ax.bbox.height for ax in axes[:2]) > 1.3 * figure.dpi
    assert min(text.get_fontsize() for text in axes[2].texts) > 5
    boxes = [each.get_window_extent() for ax in axes for each in (ax.legend_, *ax.texts)]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert [ink_under(ax.legend_) for ax in axes[:2]] == [0, 0]


def test_a_world_too_large_for_its_panel_says_so():
    with pytest.warns(UserWarning, match="larger panel"):
        plot.world(worlds.iowa(), plt.figure(figsize=(1, 1)).add_subplot())


def test_counts_have_the_interval_of_their_mean(result):
    cell = result.sel(food=1, action="go")
    assert "95% CI" in key_of(plot.curves(cell, "choices"))
    assert "middle 80%" in key_of(plot.curves(cell, "reward"))
    mean, sem = cell.choices.values.mean(0), scipy.stats.sem(cell.choices.values)
    reach = scipy.stats.t.ppf(0.975, 39) * sem
    reduced = plot.curves(cell.drop_vars("choices"), "choices")
    np.testing.assert_allclose(band_of(reduced), [mean - reach, mean + reach], atol=1e-5)


def test_a_summary_keeps_the_phases_that_both_sides_had(result):
    a, b = result.reward.sel(food=1), result.reward.sel(food=3)
    for summary in (stats.compare(a, b), stats.summarize(a), stats.compare(a, b).sel(statistic="p_value")):
        assert words(plot.curves(summary)) == "calm"
    assert words(plot.curves(stats.compare(a, b.drop_attrs()))) == ""


def test_a_number_that_varies_is_written_as_its_formula(result):
    swept, chosen = words(plot.world(result)), words(plot.world(result.sel(food=3)))
    assert all(text in swept for text in ("r = −cost", "press: r = food"))
    assert all(text in chosen for text in ("r = −cost", "press: r = 3"))
    assert all(text in words(plot.world(CONFIG.replace(cost=0.3))) for text in ("r = −0.3", "press: r = 2"))


def test_an_outcome_that_is_impossible_only_by_default_is_drawn():
    extinction = plot.world(CONFIG.replace(calm_p=0))
    assert all(text in words(extinction) for text in ("p = p, r = 2", "p = 1 − p, r = 0"))
    assert "p = 0, r = 0" in words(plot.world(CAGE))
    assert len(plot.world(CONFIG).patches) == len(extinction.patches) - 1


@pytest.mark.parametrize("build", [worlds.bandit, worlds.seek_take, worlds.two_step, worlds.iowa])
def test_the_usual_tasks_have_an_arrow_a_transition_and_clear_labels(build):
    ax = plot.world(task := build())
    ax.figure.canvas.draw()
    assert len(ax.patches) == task.shape[0] + len(task.transitions)
    boxes = [each.get_window_extent() for each in (*ax.texts, ax.legend_)]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_an_unavailable_action_is_not_in_the_legend(result):
    q = result.q.sel(food=1, state=["home", "lever"])
    for ax in (plot.curves(q), plot.outcome(q.isel(trial=[0, 9]))):
        assert [text.get_text() for text in ax.legend_.texts] == ["home, go", "home, press", "lever, press"]


def test_heatmaps_grey_a_state_that_is_never_acted_in(result):
    cell = result.sel(food=3)
    shown = plot.heatmaps(cell)[1, 0].images[0].get_array()
    assert shown.mask.all(axis=1).tolist() == [False, False, True]
    learned = cell.assign(q=cell.q + cell.trial)
    assert not np.ma.is_masked(plot.heatmaps(learned)[1, 0].images[0].get_array())


@pytest.mark.parametrize(("dim", "label"), [("previous_reward", "Previous reward"), ("my_dim", "my_dim")])
def test_names_on_an_axis_are_legible(dim, label):
    names = ["PearceHall", "PearceHall(eta=0.9)", "SR", "Forget(addicted=False)"]
    data = xr.DataArray(np.eye(4), {dim: names}, (dim, "seed"))
    wide, narrow = (plot.outcome(data, ax=plt.figure(figsize=(x, 3)).add_subplot()) for x in (14, 3))
    assert [ax.get_xticklabels()[0].get_rotation() > 0 for ax in (wide, narrow)] == [False, True]
    assert narrow.get_xlabel() == label


def test_an_outcome_against_a_drawn_parameter():
    rng = np.random.default_rng(0)
    alpha, noise = np.tile(rng.random(50), 2), rng.normal(size=(2, 50))
    alpha[50:] += 1e-9  # each agent has a neighbour of opposite noise, so that there is no skew
    values = np.hstack([noise, -noise]) + np.outer([1, 2], alpha.argsort().argsort() // 20)
    data = xr.DataArray(values, {"beta": [1, 2], "alpha": ("seed", alpha)}, ("beta", "seed"))
    ax, bins = plot.outcome(data, against="alpha", bins=5), pd.qcut(alpha, 5, labels=False)
    for number, line in enumerate(ax.lines):
        groups = pd.Series(values[number]).groupby(bins)
        np.testing.assert_allclose(line.get_xdata(), pd.Series(alpha).groupby(bins).mean())
        np.testing.assert_allclose(line.get_ydata(), groups.mean(), atol=1e-12)
        expected = scipy.stats.t.interval(0.95, 19, groups.mean(), groups.sem())
        np.testing.assert_allclose(intervals_of(ax, number), expected)
    assert (key_of(ax), ax.get_xlabel()) == (" beta = 1 beta = 2", "alpha, in 5 bins of equal counts")
    assert plot.outcome(data.sel(beta=1)).get_xlabel().startswith("alpha, in 8 bins")
    for options in ({"against": "beta"}, {"bins": 1, "against": "alpha"}):
        with pytest.raises(ValueError, match=f"{next(iter(options))}:"):
            plot.outcome(data, **options)


@pytest.mark.parametrize(("bins", "places"), [(3, [0, 1, 2]), (2, [0, 1.5])])
def test_agents_with_the_same_value_share_a_bin(bins, places):
    dose = np.array([0, 1, 0, 0, 2, 0, 0])
    ax = plot.outcome(xr.DataArray(3.0 * dose, {"dose": ("seed", dose)}, "seed"), bins=bins)
    assert ax.lines[0].get_xydata().tolist() == [[x, 3 * x] for x in places]
    assert "equal" not in ax.get_xlabel()


def test_curves_run_along_a_measures_own_dimension(result):
    blocks = result.reward.groupby((result.trial // 10).rename("block")).mean()
    ax = plot.curves(blocks)
    expected = result.reward.values[1].reshape(40, 3, 10).mean((0, 2))
    np.testing.assert_allclose(ax.lines[1].get_xydata().T, [[0, 1, 2], expected], rtol=1e-5)
    assert (ax.get_xlabel(), words(ax), len(ax.lines)) == ("block", "", 2)
    named = plot.curves(stats.summarize(blocks.assign_coords(block=["pre", "mid", "post"])), along="block")
    assert [label.get_text() for label in named.get_xticklabels()] == ["pre", "mid", "post"]
    for data, options in ((blocks, {"block": 2}), (blocks.expand_dims(side=2, axis=-1), {})):
        with pytest.raises(ValueError, match="along:"):
            plot.curves(data, **options)


def test_lines_turn_a_map_into_a_line_for_each_value():
    values = np.random.default_rng(0).normal(size=(2, 3, 5))
    data = xr.DataArray(values, {"alpha": [0.1, 0.5], "beta": [1, 2, 3]}, ("alpha", "beta", "seed"))
    for lines, along, means in (("alpha", "beta", values.mean(2)), ("beta", "alpha", values.mean(2).T)):
        ax = plot.outcome(data, lines=lines)
        np.testing.assert_allclose([line.get_ydata() for line in ax.lines], means)
        assert [line.get_label() for line in ax.lines] == [f"{lines} = {x:g}" for x in data[lines].values]
        assert (ax.get_xlabel(), len(ax.images)) == (along, 0)
    with pytest.raises(ValueError, match="unknown parameter 'gamma'"):
        plot.outcome(data, lines="gamma")
