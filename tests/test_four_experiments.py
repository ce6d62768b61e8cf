"""docs/experiments.md: each script is short, agrees with a NumPy loop, and has its study file."""

import numpy as np
import pytest
import xarray as xr

import fastq
from bench.experiments import SCRIPTS, numpy_loop, run_script, standard_errors
from tests.helpers import ROOT


def is_shown(name, names):
    """What the page says of the experiment."""
    result = names["result"]
    if name == "seeking":
        control, addicted = result.compulsive.mean("seed")
        return control < 0.05 and addicted > 0.8
    if name == "demand":
        short, long = result.demand.mean("seed").sel(test_price=[0, 2]).values
        return short[1] / short[0] < 0.5 < 0.8 < long[1] / long[0]
    if name == "reversal":
        return (names["left"].mean("seed").sel(trial=[49, 99]) > 0.5).values.tolist() == [[True, False]] * 2
    common, rare = names["common"].mean("seed"), names["rare"].mean("seed")
    return min(common[0], rare[0]) > 0.2 and common[1] > 0.05 and rare[1] < -0.02


@pytest.mark.parametrize("name", SCRIPTS)
def test_experiment(name, cli, tmp_path):
    assert len(SCRIPTS[name].splitlines()) <= 25
    names, run = run_script(name)
    result = names["result"]
    assert (tmp_path / f"{name}.png").exists()
    assert is_shown(name, names)
    for errors in standard_errors(result, numpy_loop(name, result)(result.sizes["seed"])).values():
        assert np.max(errors) < 4

    assert cli("run", ROOT / "docs" / "studies" / f"{name}.toml", "--out", "study.nc")[0] == 0
    study = fastq.open("study.nc").load()
    xr.testing.assert_equal(study, run(record=list(study), measures=None))
