"""Compare CUDA with the CPU. Run as a program, its inputs are small enough for the simulator."""

import sys

import numpy as np
import pytest
import xarray as xr

import fastq
from fastq.request.variables import variables_of
from tests.cases import MODELS, random_config
from tests.helpers import assert_same_bits
from tests.own_models import Overreaching


def assert_devices_agree(config, store=None, **arguments):
    record = list(variables_of([type(config.model)]))
    arguments |= {"record": record, "reduce": ["mean_rpe", "found_natural", "found_trial"]}
    here, there = (
        fastq.simulate(config, **arguments),
        fastq.simulate(config, **arguments, device="cuda", store=store),
    )
    assert_same_bits(here[record], there[record])
    for name in set(here) - set(record):
        np.testing.assert_allclose(there[name], here[name], rtol=1e-12, atol=1e-14)


if __name__ == "__main__":
    sys.setswitchinterval(1e-5)  # the simulator spins while its threads compile
    chain = fastq.Config(if_natural=True, num_trials=9)
    cohort = {
        "gamma": xr.DataArray(np.linspace(0, 0.9, 35), dims="seed"),
        "surge_on": ["all", "drug"],
        "natural_onset": [0, 4],
    }
    assert_devices_agree(chain, seeds=35, sweep=cohort, store=f"{sys.argv[1]}/a.zarr")
    assert_devices_agree(chain.replace(num_states=50), seeds=70)  # too large for shared memory
    assert_devices_agree(random_config(3, "walk", "sarsa", "boltzmann"), seeds=5)
    assert_devices_agree(
        MODELS["Everything"],
        seeds=5,
        sweep={"tie_break": xr.DataArray(["first", "random"] * 2 + ["first"], dims="seed")},
    )
    box = fastq.Config(world=fastq.worlds.seek_take(shock=1), num_trials=4, steps_per_trial=9)
    assert_devices_agree(
        box, seeds=3, sweep={"shock_chance": [0, 0.5], "price": fastq.Blocks([0, 1], every=2)}
    )
    measured = {"seeds": 9, "measures": {"x": lambda q, doses: q.max("action") * doses}, "record": ["x", "q"]}
    for sweep in ({}, {"surge_on": xr.DataArray(["all", "drug"] * 4 + ["all"], dims="seed")}):
        here, there = (
            fastq.simulate(chain, sweep=sweep, reduce="x", device=each, **measured)
            for each in ("cpu", "cuda")
        )
        assert_same_bits(here, there)
    with pytest.raises(fastq.ModelError, match="out of range"):
        fastq.simulate(fastq.Config(model=Overreaching()), seeds=2, device="cuda")
    with pytest.raises(OverflowError):
        fastq.simulate(chain.replace(drug_reward=1e38, dtype="float32"), seeds=2, device="cuda")
    print("agreed")
