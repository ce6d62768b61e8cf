"""A summary describes what it seems to: no mean of codes, and no mean of finders without their share."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastq
from fastq import Config, plot, stats
from tests.helpers import summary_table

FINDERS = {"config": Config.published(if_natural=True, natural_onset=0), "sweep": {"alpha": [0.1, 0.3]}}


@pytest.fixture(scope="module")
def traces():
    sweep = {"alpha": [0.1, 0.3]}
    return fastq.simulate(Config(num_trials=3), seeds=8, sweep=sweep, record=["step_action", "step_state"])


@pytest.fixture(scope="module")
def times():
    return fastq.simulate(**FINDERS, record=["found_trial"])


@pytest.fixture(scope="module")
def reduced():
    return fastq.simulate(**FINDERS, record=[], reduce=["found_trial"])


def share_of(times):
    share = np.isfinite(times.found_trial.values).mean(axis=-1)
    assert 0.05 < share.min() < 0.2
    return share


def percents(times):
    return [f"{share:.0%} found" for share in share_of(times)]


@pytest.mark.parametrize("name", ["step_action", "step_state"])
def test_codes_are_not_reduced(name):
    with pytest.raises(ValueError, match=f"{name} .*choices"):
        fastq.simulate(reduce=[name])


@pytest.mark.parametrize("name", ["step_action", "step_state"])
@pytest.mark.parametrize(
    "use",
    [
        stats.summarize,
        lambda codes: stats.summarize(codes.where(codes >= 0)),
        lambda codes: stats.summarize(codes.isel(step=0, trial=0, drop=True).rename("first")),
        lambda codes: stats.compare(*codes),
        lambda codes: stats.seeds_needed(codes, 0.1),
        lambda codes: plot.curves(codes.isel(step=0)),
        lambda codes: plot.curves(codes.to_dataset().isel(step=0), codes.name),
        lambda codes: plot.outcome(codes.isel(step=0, trial=0)),
        lambda codes: plot.distribution(codes.isel(step=0, trial=0)),
        lambda codes: plot.heatmaps(codes.rename(step="state")),
    ],
)
def test_codes_are_not_summarised_or_drawn(traces, name, use):
    with pytest.raises(ValueError, match="choices"):
        use(traces[name])


def test_questions_about_codes_are_summarised(traces):
    stays = traces.step_action == 1
    for answers in (stays, stays.sum("step"), stays.where(traces.step_action >= 0)):
        expected = answers.values.mean(axis=1)
        np.testing.assert_allclose(stats.summarize(answers).sel(statistic="mean"), expected)
    share = stays.isel(step=0, alpha=0).mean("seed")
    np.testing.assert_array_equal(plot.curves(share).lines[0].get_ydata(), share)


def test_codes_that_format_1_reduced_are_not_drawn_shown_or_run_again(traces):
    attrs = {"long_name": "Action, mean over seeds", "units": "index"}
    old = traces.assign(step_action_mean=traces.step_action.mean("seed").assign_attrs(attrs))
    old.attrs["request"] = json.dumps(json.loads(old.request) | {"reduce": ["step_action"]})
    with pytest.raises(ValueError, match="choices"):
        plot.curves(old.drop_vars("step_action").isel(step=0), "step_action")
    assert summary_table(old.isel(step=0)).empty
    xr.testing.assert_equal(fastq.simulate(**fastq.request_of(old)), traces)


def test_summarize_and_reduce_give_the_share_that_found_it(times, reduced):
    np.testing.assert_array_equal(stats.summarize(times.found_trial).sel(statistic="found"), share_of(times))
    np.testing.assert_allclose(reduced.found_natural_mean, share_of(times), rtol=1e-12)
    assert "found" not in stats.summarize(times.found_trial < 20).statistic


def test_show_gives_the_share_that_found_it(cli, times, reduced):
    for name, result in (("a", times), ("b", reduced)):
        result.to_netcdf(f"{name}.nc")
        assert f"{share_of(times)[0]:.4g}" in cli("show", f"{name}.nc", "--csv", f"{name}.csv")[1]
        table = pd.read_csv(f"{name}.csv").query("variable == 'found_trial'")
        np.testing.assert_allclose(table["found"], share_of(times))


def test_plots_give_the_share_that_found_it(times, reduced):
    summary = stats.summarize(times.found_trial)
    for ax in (
        plot.outcome(times, "found_trial"),
        plot.outcome(times.found_trial),
        plot.outcome(reduced, "found_trial"),
        plot.outcome(summary, "median"),
    ):
        assert [text.get_text() for text in ax.texts] == percents(times)
    for texts in (plot.forest(summary).get_yticklabels(), plot.distribution(times.found_trial).legend_.texts):
        assert [text.get_text().split(", ")[1] for text in texts] == percents(times)


def test_maps_and_crowded_lines_give_the_share_too(times):
    grid = times.found_trial.expand_dims(gamma=[0.5, 0.9])
    assert [f"{text.get_text()} found" for text in plot.outcome(grid).texts] == percents(times) * 2
    crowded = plot.outcome(times.found_trial[0].expand_dims(gamma=np.linspace(0, 1, 20)))
    np.testing.assert_allclose(crowded.figure.axes[1].lines[0].get_ydata(), share_of(times)[0])


def test_a_reduced_time_that_format_1_kept_without_its_share(times, reduced):
    old = reduced[["found_trial_mean", "found_trial_sd"]]
    with pytest.raises(ValueError, match="how many"):
        plot.outcome(old, "found_trial")
    assert summary_table(old)["found"].tolist() == ["not kept"] * 2
    recorded = old.assign(found_natural=times.found_trial.notnull())
    assert [text.get_text() for text in plot.outcome(recorded, "found_trial").texts] == percents(times)


def test_format_1_is_whole_without_that_share(cli, reduced):
    old = reduced[["found_trial_mean", "found_trial_sd"]]
    old.attrs = old.attrs | {"request": json.dumps(json.loads(old.request) | {"reduce": ["found_trial"]})}
    old.to_netcdf("a.nc")
    assert "Finished: 2,000 agents" in cli("show", "a.nc")[1]


def test_survival_is_only_of_times(times):
    with pytest.raises(ValueError, match="trial of an event"):
        plot.survival(times.assign(found=times.found_trial.notnull()), "found")


def test_show_summarises_variables_of_ones_own(times):
    table = summary_table(times.assign(early=times.found_trial < 20)).query("variable == 'early'")
    np.testing.assert_allclose(table["mean"], (times.found_trial.values < 20).mean(axis=-1))
