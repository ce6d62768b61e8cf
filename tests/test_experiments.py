"""The experiment that runs is the one that was meant."""

import json

import numpy as np
import pytest
import xarray as xr

import fastq
from fastq import Config, Phase, World, worlds
from fastq.cli.study import read_study
from tests.helpers import ROOT, assert_same_bits

RECORD = ["q_final", "doses", "reward"]
CHOICE = Config(world=worlds.choice(0.5, 1), exploration_strategy="boltzmann", num_trials=30)
TREATMENT = Phase(name="treatment", start=10, addicted=False, drug_reward=0)
RELAPSE = Phase(name="relapse", start=20, addicted=True, drug_reward=0.5)
CHEAP, DEAR = worlds.choice(0.5, 1).replace(name="cheap"), worlds.choice(2, 3).replace(name="dear")


def run(config, seeds=20, **sweep):
    return fastq.simulate(config, seeds=seeds, sweep=sweep, record=RECORD)


def test_shares_count_transitions():
    study = read_study(ROOT / "docs" / "studies" / "levers.toml", [])
    record = ["drug_share", "natural_share", "q_final"]
    result = fastq.simulate(**study | {"seeds": 200, "record": record})
    q = result.q_final.squeeze("state", drop=True)
    takes_drug = q.sel(action="drug", drop=True) > q.sel(action="food", drop=True)
    assert takes_drug.any() and not takes_drug.all()
    np.testing.assert_allclose(result.drug_share, takes_drug)
    np.testing.assert_allclose(result.natural_share, 0.75 * ~takes_drug)  # the food comes 3 times in 4


@pytest.mark.parametrize(
    ("config", "share"),
    [
        (Config(world=worlds.choice(), alpha=0, tie_break="first"), 1),
        (Config(world=worlds.choice(), alpha=0), 0.5),
        (Config(world=worlds.corridor(4)), 0.25),
        (Config(world=worlds.corridor(4).replace(drug_states=[0, 1, 2])), 0.75),
        # Always forward: from state s, 9 - s steps come before state 9, and only state 0 starts on a drug.
        (Config(alpha=0, tie_break="first"), (100 - 4.5 + 0.1) / 100),
    ],
)
def test_drug_shares_worked_out_by_hand(config, share):
    assert fastq.simulate(config, seeds=1, record="drug_share").drug_share.item() == pytest.approx(share)


def test_a_world_is_walked_however_it_is_given(tmp_path):
    walked = run(CHOICE.replace(protocol="walk"))
    plain = Config(exploration_strategy="boltzmann", num_trials=30)
    swept = run(plain, world=[CHOICE.world])
    (tmp_path / "study.toml").write_text("[config.world]\ntransitions = [{state=0, action=0, terminal=true}]")
    for config in (
        CHOICE,
        plain.replace(world=CHOICE.world),
        plain.replace(alpha=0.2).replace(world=CHOICE.world),
        Config.published(world=CHOICE.world),
        fastq.request_of(swept)["config"],
        read_study(tmp_path / "study.toml", [])["config"],
    ):
        assert config.protocol == "walk"
    assert_same_bits(swept.isel(world=0), walked)
    assert CHOICE.replace(world=None).protocol == "sweep"
    assert Config(protocol="sweep").replace(world=CHOICE.world).replace(alpha=0.2).protocol == "sweep"


def test_a_surge_of_0_is_no_addiction():
    dose = {"state": 0, "action": "drug", "drug": True, "terminal": True}
    shocking = World(
        transitions=[
            dose | {"probability": 0.7, "reward": 1},
            dose | {"probability": 0.3, "reward": -100},
            {"state": 0, "action": "food", "reward": 0.5, "terminal": True},
        ]
    )
    config = CHOICE.replace(world=shocking, dtype="float64")
    sober = run(config.replace(addicted=False))
    assert sober.q_final.min() < -5
    assert_same_bits(run(config.replace(initial_dopamine_surge=0)), sober)
    assert_same_bits(run(config, initial_dopamine_surge=[0, 1]).sel(initial_dopamine_surge=0), sober)
    assert_same_bits(run(config.replace(phases=Phase(start=0, initial_dopamine_surge=0))), sober)
    assert run(config.replace(dopamine_decay_rate=0)).q_final.min() >= 0  # a decayed surge keeps its floor


def test_a_phase_that_ends_gives_each_cell_its_own_value_back():
    config = CHOICE.replace(phases=[TREATMENT], treatment_end=20)
    result = run(config, addicted=[False, True], treatment_end=[15, 20])
    for addicted in (False, True):
        for end in (15, 20):
            back = Phase(name="back", start=end, addicted=addicted, drug_reward=0.5)
            alone = run(CHOICE.replace(addicted=addicted, phases=[TREATMENT, back]))
            assert_same_bits(result.sel(addicted=addicted, treatment_end=end), alone)


def test_an_end_uncovers_the_phase_beneath_and_may_lie_past_the_last_trial():
    phases = [Phase(start=4, end=6, drug_reward=3), Phase(start=2, end=8, drug_reward=2)]
    config = Config(
        world=worlds.corridor(1), num_trials=10, phases=[*phases, Phase(start=9, end=99, drug_reward=5)]
    )
    assert run(config, 1).reward[0].values.tolist() == [1, 1, 2, 2, 3, 3, 2, 2, 1, 5]
    with pytest.raises(ValueError, match="phase1_end: must come after"):
        run(config, phase1_start=[1, 6])


def later(**fields):
    return Phase(name="relapse", start=20, **fields)


UNDONE = {
    "a control group": (CHOICE, [TREATMENT, RELAPSE], {"addicted": [False, True]}),
    "a control with no surge": (
        CHOICE,
        [TREATMENT, later(addicted=True, initial_dopamine_surge=1)],
        {"initial_dopamine_surge": [0, 1]},
    ),
    "a cohort": (
        CHOICE,
        [Phase(start=10, alpha=0), later(alpha=0.1)],
        {"alpha": xr.DataArray(np.linspace(0.1, 0.3, 20), dims="seed")},
    ),
    "the whole run": (CHOICE, [Phase(name="relapse", start=0, alpha=0.5)], {"alpha": [0.1, 0.2]}),
    "a change that is only swept": (
        CHOICE,
        [Phase(name="drugged", start=10), later(alpha=0.1)],
        {"alpha": [0.1, 0.2], "drugged_alpha": [0, 0.5]},
    ),
    "worlds' rewards": (CHOICE, [TREATMENT, RELAPSE], {"world": [CHEAP, DEAR]}),
    "worlds": (
        CHOICE,
        [Phase(start=10, world=worlds.choice(0, 1)), later(world=CHEAP)],
        {"world": [CHEAP, DEAR]},
    ),
    "a boost": (
        Config(if_natural=True, num_trials=30),
        [Phase(start=10, natural_reward=0), later(natural_reward=2)],
        {"natural_reward_boost": [2, 3]},
    ),
}


@pytest.mark.parametrize("name", UNDONE)
def test_a_phase_that_undoes_a_sweep_is_refused(name):
    config, phases, sweep = UNDONE[name]
    with pytest.raises(ValueError, match=r"'relapse' gives every cell.*an end.*sweep relapse_"):
        run(config.replace(phases=phases), **sweep)


def test_a_common_test_after_different_trainings_is_allowed():
    result = run(CHOICE.replace(phases=[TREATMENT]), addicted=[False, True], world=[CHEAP, DEAR])
    late = result.isel(trial=slice(10, None))
    assert (late.reward.where(late.doses == 1, 0) == 0).all()


def test_a_phases_value_that_is_swept_too_is_followed_and_its_selection_runs_again():
    config = CHOICE.replace(phases=[TREATMENT, RELAPSE])
    chosen = run(config, addicted=[False, True], relapse_addicted=[False, True]).sel(relapse_addicted=True)
    assert_same_bits(chosen.sel(addicted=False), run(config.replace(addicted=False)))
    assert_same_bits(fastq.simulate(**fastq.request_of(chosen)), chosen)


def test_a_phases_world_brings_its_start():
    corridor = worlds.corridor(5)
    near = Phase(name="near", start=2, end=4, world=corridor.replace(start=3))
    config = Config(world=corridor, num_trials=5, phases=[near])
    result = fastq.simulate(config, seeds=1, sweep={"near_end": [3, 5]}, record=["steps", "drug_share"])
    assert result.steps.squeeze().values.tolist() == [[5, 5, 2, 5, 5], [5, 5, 2, 2, 2]]
    np.testing.assert_allclose(result.drug_share.squeeze(), [1 / 5, 1 / 2])


def test_replace_sets_the_fields_of_the_phases_that_it_is_given():
    config = CHOICE.replace(phases=[TREATMENT, RELAPSE])
    for before in (config, CHOICE):
        assert before.replace(phases=[RELAPSE], relapse_start=5).phases[0].start == 5
    with pytest.raises(ValueError, match="relapse_start"):
        config.replace(phases=[TREATMENT], relapse_start=5)


def in_format_1(result, **config):
    """The result, with the request that format 1 would have recorded for these other fields."""
    request = json.loads(result.attrs["request"])
    request["config"] |= config
    return result.assign_attrs(fastq_format=1, request=json.dumps(request))


def test_format_1_results_whose_phases_undid_a_sweep_are_read_and_run_again():
    config = CHOICE.replace(phases=[TREATMENT, RELAPSE])
    saved = in_format_1(run(CHOICE, addicted=[False, True]), phases=config.to_dict()["phases"])
    assert fastq.plot.curves(saved, "doses").lines
    again = fastq.simulate(**fastq.request_of(saved))
    assert_same_bits(again.sel(addicted=False), run(config.replace(addicted=False)))


@pytest.mark.parametrize("sweep", [{}, {"initial_dopamine_surge": [0, 1, 2]}])
def test_a_surge_of_0_in_format_1_runs_again_with_its_floor(sweep):
    saved = run(Config(world=worlds.corridor(1, -1), initial_dopamine_surge=0, num_trials=5), **sweep)
    again = fastq.simulate(**fastq.request_of(in_format_1(saved)))
    zero = dict.fromkeys(sweep, 0)
    assert (saved.sel(zero).q_final < 0).all()
    assert (again.sel(zero).q_final == 0).all()
