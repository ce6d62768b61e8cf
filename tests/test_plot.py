import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import fastq
from fastq import Config, Phase, World, plot, stats
from tests.helpers import DEFAULT_RECORD

CONFIG = Config(if_natural=True, num_trials=30, phases=[Phase(name="relapse", start=20, drug_reward=3)])


@pytest.fixture(scope="module", params=[1, 40])
def result(request):
    return fastq.simulate(
        CONFIG,
        seeds=request.param,
        sweep={"alpha": [0.1, 0.5], "addicted": [True, False]},
        record=DEFAULT_RECORD,
        reduce=["mean_rpe"],
    )


def test_heatmaps_show_the_mean_on_one_scale(result):
    axes = plot.heatmaps(result)
    assert axes.shape == (3, 4)
    np.testing.assert_allclose(
        axes[1, 2].images[0].get_array(), result.q[1, 0, :, :, :, 1].mean("seed").T, rtol=1e-5
    )
    assert axes[0, 2].get_title() == "alpha = 0.5\naddicted"
    assert len({ax.images[0].get_clim() for ax in axes.flat}) == 1


def test_a_memory_by_action_is_mapped_by_action():
    result = fastq.simulate(Config(model="PVLDelta", world="iowa", num_trials=7), seeds=5, record="q")
    ((ax,),) = plot.heatmaps(result)
    np.testing.assert_allclose(ax.images[0].get_array(), result.q.mean("seed").T, rtol=1e-5)
    assert ax.get_ylabel() == "Action"


def test_signed_heatmaps_centre_on_zero():
    result = fastq.simulate(Config(initial_q=3), seeds=2)
    low, high = plot.heatmaps(result, "rpe")[0, 0].images[0].get_clim()
    assert low == -high < 0


@pytest.mark.parametrize("dropped", ["mean_rpe", "mean_rpe_mean"])
def test_curves_show_means_bands_and_phases(result, dropped):
    ax = plot.curves(result.drop_vars(dropped), ax=plt.gca())
    np.testing.assert_allclose(ax.lines[3].get_ydata(), result.mean_rpe[1, 1].mean("seed"), rtol=1e-5)
    assert len(ax.collections) == 4 or result.sizes["seed"] == 1
    assert (ax.lines[-1].get_xdata()[0], ax.texts[0].get_text()) == (19.5, "relapse")


def test_a_swept_phase_is_marked_where_it_is_selected():
    result = fastq.simulate(CONFIG, seeds=2, sweep={"relapse_start": [5, 9]}, record=["mean_rpe"])
    assert [line.get_xdata()[0] for line in plot.curves(result.sel(relapse_start=9)).lines[1:]] == [8.5]


def test_visits(result):
    heights = [bar.get_height() for bar in plot.visits(result.isel(seed=0)).containers[1]]
    np.testing.assert_allclose(heights, result.visits[0, 1, 0])


@pytest.mark.parametrize("name", ["regret", "found_natural", "peak_rpe_trial"])
def test_distributions_hold_every_seed(result, name):
    assert [
        patch.get_data().values.sum() for patch in plot.distribution(result, name).patches
    ] == pytest.approx([1] * 8)


def test_forest(result):
    comparison = stats.compare(result.regret.sel(addicted=True), result.regret.sel(addicted=False))
    ax = plot.forest(comparison)
    np.testing.assert_array_equal(ax.lines[-1].get_xdata(), comparison.sel(statistic="difference"))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["alpha = 0.1", "alpha = 0.5"]


def test_outcome_over_one_or_two_parameters(result):
    np.testing.assert_allclose(
        plot.outcome(result, "regret").lines[1].get_ydata(), result.regret[:, 1].mean("seed"), rtol=1e-5
    )
    grid = fastq.simulate(seeds=3, sweep={"alpha": [0.5, 0.1], "gamma": [0.5, 0.7, 0.9]}, record=["regret"])
    shown = plot.outcome(grid, "regret").images[0].get_array()
    np.testing.assert_allclose(shown, grid.regret.sortby("alpha").mean("seed").T, rtol=1e-5)


def test_a_design_is_labelled_with_its_values():
    design = {name: xr.DataArray([0.1, 0.5], dims="sample") for name in ("alpha", "gamma")}
    result = fastq.simulate(seeds=3, sweep=design, record=["mean_rpe", "regret"])
    assert plot.curves(result).lines[1].get_label() == "alpha = 0.5, gamma = 0.5"
    assert plot.outcome(result, "regret").get_xticklabels()[0].get_text() == "alpha = 0.1\ngamma = 0.1"


def test_heatmaps_keep_trials_in_their_place(result):
    assert plot.heatmaps(result.q.mean("action").sel(trial=[0, 10, 20]))[0, 0].get_xlim() == (-5, 25)
    with pytest.raises(ValueError, match="evenly spaced"):
        plot.heatmaps(result.sel(trial=[0, 1, 20]))


def test_survival_ends_at_the_share_that_never_finds(result):
    assert plot.survival(result).lines[0].get_ydata()[-1] == pytest.approx(
        1 - result.found_natural[0, 0].mean()
    )


def test_the_chain_has_a_circle_a_state_and_an_arrow_a_transition(result):
    assert len(plot.chain(result).patches) == 10 + 30


def test_plots_draw_any_world_and_its_names():
    names = [r"$\nonsense$", "b"]
    world = World.from_arrays(np.full((2, 3, 2), 0.5), [0, 1], states=names, natural=[False, True])
    result = fastq.simulate(Config(world=world), seeds=3)
    for ax in (
        plot.chain(result),
        plot.heatmaps(result)[0, 0],
        plot.curves(result, "q"),
        plot.visits(result),
    ):
        ax.figure.canvas.draw()
    assert "b" in [label.get_text() for label in ax.get_xticklabels()]


def test_errors_say_what_to_do(result):
    with pytest.raises(ValueError, match="record="):
        plot.curves(result, "reward")
    with pytest.raises(ValueError, match=r"\.sel\(\)"):
        plot.curves(result, "q")


def test_outcome_draws_the_statistic_that_is_named(result):
    comparison = stats.compare(result.regret.sel(addicted=True), result.regret.sel(addicted=False))
    for name in ("difference", "p_improvement", None):
        (line,) = plot.outcome(comparison, name).lines
        np.testing.assert_array_equal(line.get_ydata(), comparison.sel(statistic=name or "difference"))
    assert not plot.outcome(comparison, "p_value").collections  # the interval is the difference's
    with pytest.raises(ValueError, match="unknown statistic 'mean'"):
        plot.outcome(comparison, "mean")


@pytest.mark.parametrize("draw", [plot.outcome, plot.curves, plot.distribution, plot.heatmaps])
def test_an_array_is_not_drawn_under_another_name(result, draw):
    with pytest.raises(ValueError, match="is regret, not difference"):
        draw(result.regret, "difference")


@pytest.mark.parametrize("scale", [1, 100])
def test_a_difference_of_shares_is_in_view(result, scale):
    lead = ((result.natural_share - result.drug_share) * scale).assign_attrs(units="1")
    means = lead.mean("seed").values
    assert means.min() < -0.04  # below the axis of a share
    low, high = plot.outcome(lead).get_ylim()
    assert low < means.min() <= means.max() < high
    low, high = plot.outcome(lead.assign_coords(addicted=[1, 0])).images[0].get_clim()
    assert low - 1e-4 < means.min() <= means.max() < high + 1e-4


def test_curves_of_booleans_show_their_share(result):
    surprised = result.mean_rpe[0, 0] > 0.5
    np.testing.assert_allclose(plot.curves(surprised).lines[0].get_ydata(), surprised.values.mean(axis=0))
    ax = plot.outcome((result.regret > 1).assign_attrs(result.regret.attrs))
    assert (ax.get_ylabel(), ax.yaxis.get_major_formatter()(0.5)) == ("Regret, condition met", "50%")


@pytest.mark.parametrize("value", [0.1, np.float32(0.1), 1e20, 0.0])
def test_data_constant_up_to_rounding_make_one_bar(value):
    values = xr.DataArray([value, np.nextafter(value, value * 2)], {"seed": [0, 1]})
    assert plot.distribution(values).patches[0].get_data().values.max() == 1


def test_a_label_may_start_with_an_underscore(result):
    named = result.mean_rpe[0].rename(addicted="group").assign_coords(group=["_a", "b"])
    for ax in (plot.curves(named), plot.distribution(named.isel(trial=0))):
        assert [text.get_text() for text in ax.legend_.texts] == ["_a", "b"]
    world = World(transitions=[{"state": "s", "action": "_go", "terminal": True}])
    assert plot.chain(world).legend_.texts[0].get_text() == "_go"


def test_visits_to_many_states_are_a_line():
    visits = xr.DataArray(np.arange(600.0).reshape(2, 300), dims=("seed", "state"))
    ax = plot.visits(visits)
    assert not ax.patches
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), np.arange(150, 450))
