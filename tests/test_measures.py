"""Measures: against the same sums over a recorded history, and against plain loops."""

import json
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import xarray as xr

import fastq
from fastq import Config, MeasureError, World
from fastq.request.fingerprints import Fingerprint
from fastq.run import chunks
from tests.helpers import assert_same_bits, python

CONFIG = Config(num_trials=12, epsilon=0.5)
SWEEP = {"alpha": [0.1, 0.3, 0.5, 0.7, 0.9]}
run = partial(fastq.simulate, CONFIG, seeds=150, sweep=SWEEP)


def two_step(common=0.7, states=("first", "left", "right"), name="two_step"):
    transitions = [
        {"state": "first", "action": action, "next_state": after, "probability": chance}
        for action, ways in enumerate([("left", "right"), ("right", "left")])
        for after, chance in zip(ways, (common, 1 - common), strict=True)
    ]
    transitions += [
        {
            "state": state,
            "action": action,
            "probability": chance,
            "reward": pay,
            "terminal": True,
            "drug": pay > 0,
        }
        for state, odds in (("left", (0.2, 0.6)), ("right", (0.7, 0.4)))
        for action, p in enumerate(odds)
        for pay, chance in ((1, p), (0, 1 - p))
    ]
    return World(transitions=transitions, states=states, start="first", name=name)


def blocks(doses):
    return doses.coarsen(trial=4).mean().rename(trial="block")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setitem(chunks.LIMITS, "cpu", chunks.Limits(2**12, 2**14, 2**25, 64))


@pytest.fixture(scope="module")
def doses():
    return run(record=["doses"]).doses


def test_a_measure_is_the_same_sum_over_the_history(doses):
    measures = {
        "blocks": blocks,
        "scaled": lambda total, alpha, gamma, k=2: k * total * alpha * gamma,
        "total": lambda doses: doses.sum("trial"),
        "often": lambda total: (total > 35).assign_attrs(long_name="Often"),
    }
    result = run(measures=measures)
    assert set(result) == set(measures)
    xr.testing.assert_equal(result.blocks, blocks(doses))
    xr.testing.assert_allclose(result.scaled, 2 * doses.sum("trial") * doses.alpha * 0.9)
    xr.testing.assert_equal(result.often, doses.sum("trial") > 35)
    assert (result.often.long_name, result.total.long_name) == ("Often", "total")
    assert_same_bits(fastq.simulate(**fastq.request_of(result)), result)
    part = result[["scaled"]].sel(alpha=0.3)
    assert_same_bits(fastq.simulate(**fastq.request_of(part)), part)
    assert set(run(measures=measures, record="doses", reduce="often")) == {
        *("doses", "blocks", "scaled", "often_mean", "often_sd")
    }


def test_reduce_leaves_nan_out(doses):
    def some(doses):
        return blocks(doses).where(lambda mean: mean > 2.5)

    result = run(measures={"some": some}, reduce=["some"])
    assert some(doses).isnull().any()
    xr.testing.assert_allclose(result.some_mean, some(doses).mean("seed"))
    xr.testing.assert_allclose(result.some_sd, some(doses).std("seed", ddof=1))


def test_cohorts_of_mixed_variants():
    rng = np.random.default_rng(0)
    sweep = {
        "alpha": xr.DataArray(rng.uniform(size=150), dims="seed"),
        "num_states": xr.DataArray(rng.integers(10, 12, size=150), dims="seed"),
    }
    found = run(sweep=sweep, measures={"x": lambda doses, alpha, num_states: doses * alpha / num_states})
    whole = run(sweep=sweep, record="doses")
    xr.testing.assert_allclose(found.x, whole.doses * whole.alpha / whole.num_states)


def test_in_python(doses):
    result = run(seeds=3, sweep={"alpha": [0.3]}, measures={"blocks": blocks}, device="python")
    xr.testing.assert_equal(result.blocks, blocks(doses.sel(alpha=[0.3], seed=range(3))))


def overwrite(doses):
    doses *= 0
    return doses


def overwrite_values(doses):
    doses.values[:] = 0
    return doses


MISTAKES = {
    "agents beside it": [
        lambda doses: doses - doses.mean("seed"),
        lambda doses: doses / doses.max(),
        lambda doses: doses > doses.median("seed"),
        lambda doses: doses.cumsum("alpha"),
        lambda doses: doses.shift(seed=1),
        lambda doses: doses - doses.isel(alpha=0),
        lambda doses: doses * np.random.default_rng().random(),
        # Only the later chunks show this one.
        lambda doses: doses - doses.where(doses.seed > 100, 0).mean("seed"),
    ],
    "treat each agent alone": [
        lambda doses: doses - doses.sel(alpha=0.1),
        lambda doses: doses - doses.sel(alpha=0.3),
        lambda doses: doses.groupby(doses.seed % 2).mean(),
    ],
    "keep the dimension 'seed'": [lambda doses: doses.mean("seed")],
    "keep the dimension 'alpha'": [lambda doses: doses.sel(alpha=0.1)],
    "every label of 'seed'": [lambda doses: doses.sortby("seed", ascending=False)],
    "not a ndarray": [lambda doses: doses.values],
    "for some agents": [lambda doses: doses * 1.0 if doses.seed[-1] > 100 else doses],
    "labels along 'trial' differ between": [
        lambda doses: doses.assign_coords(trial=doses.trial + int(doses.seed[-1] > 100))
    ],
    "rename": [lambda doses: doses.isel(trial=slice(3))],
    "cannot be called 'doses'": [lambda doses: doses.rename(trial="doses")],
    "not <U": [lambda doses: doses.astype(str)],
    "did you mean 'doses'": [lambda dose: dose],
    "needs itself": [lambda x: x],
    "name the variables": [lambda: 1],
    "must be a function": ["doses"],
    r"test_measures.py, line \d+ \(.*'trail'": [lambda doses: doses.mean("trail")],
    "changed in place": [overwrite, overwrite_values],
}


@pytest.mark.parametrize(("message", "function"), [(key, each) for key in MISTAKES for each in MISTAKES[key]])
def test_mistakes(message, function):
    with pytest.raises(MeasureError, match=message):
        run(record=["doses"], measures={"x": function})


@pytest.mark.parametrize("name", ["q", "Q", "seed", "alpha", "late doses", "../x", "", 3, "doses_mean"])
def test_unusable_names(name):
    with pytest.raises(MeasureError, match="name"):
        run(reduce=["doses"], measures={name: blocks})


def test_a_store_grows_and_knows_its_measures(tmp_path, cli):
    def study(last):
        measures = {
            "late": lambda doses: doses.isel(trial=slice(-last, None)).mean("trial"),
            "blocks": blocks,
        }
        return {"measures": measures, "record": ["late", "blocks"], "reduce": ["blocks"]}

    store = tmp_path / "a.zarr"
    run(seeds=70, store=store, **study(3))
    grown = run(store=store, **study(3))
    xr.testing.assert_identical(grown.load(), run(**study(3)))
    with pytest.raises(FileExistsError, match="measure 'late' had other code"):
        run(store=store, **study(4))
    assert json.loads(grown.attrs["measures"])["late"]["source"].startswith("lambda doses: doses.isel(")
    status, shown, _ = cli("show", store, "--csv", "summary.csv")
    assert status == 0 and "late" in shown and "block" in (tmp_path / "summary.csv").read_text()
    assert cli("show", store, "--study", "again.toml")[0] == 0
    assert "my_file.py is no file" in cli("run", "again.toml", "--dry-run")[2]
    program = "import fastq, sys\ntry: fastq.simulate(**fastq.request_of(fastq.open(sys.argv[1])))\n"
    assert "pass its function again" in python("-c", program + "except ValueError as e: print(e)", store)


SCRIPT = """
import functools, numpy as np
LAST, WEIGHTS, KINDS = 3, np.arange(4), {"a", "b", "c"}
class Scale:
    size = 5
    def __call__(self, x): return x * self.size
@functools.cache
def helper(n): return n and 7 * helper(n - 1)
def make(shift):
    return lambda doses, k=2: Scale()(np.tanh(doses[-LAST:])) + shift + helper(k) + 0.5 * WEIGHTS[len(KINDS)]
measure = make(1)
"""


def digest_of(*cells):
    scope = {"__name__": "__main__"}
    for cell in cells:
        exec(cell, scope)
    return Fingerprint(scope["measure"]).digest


@pytest.mark.parametrize(
    "edit",
    ["= 3|= 4", "(4)|(5)", '"c"|"d"', "= 5|= 6", "7 *|8 *", "k=2|k=3", "tanh|sinh", "0.5|0.6", "(1)|(2)"],
)
def test_any_change_changes_the_fingerprint(edit):
    assert digest_of(SCRIPT.replace(*edit.split("|"))) != digest_of(SCRIPT)


def test_the_fingerprint_is_the_same_elsewhere():
    imports, rest = SCRIPT.strip().split("\n", 1)
    assert digest_of(imports, "\n\n" + rest) == digest_of(SCRIPT)
    show = "from fastq.request.fingerprints import Fingerprint; print(Fingerprint(measure).digest)"
    assert python("-c", SCRIPT + show).strip() == digest_of(SCRIPT)


def test_the_fingerprint_follows_a_module_to_what_is_used():
    def with_helpers(source):
        return digest_of(
            f"import types; helpers = types.ModuleType('helpers'); exec({source!r}, vars(helpers))",
            "apply = lambda module, x: module.scale(x)\nmeasure = lambda doses, m=helpers: apply(m, doses)",
        )

    source = "K, UNUSED = 2, 5\ndef scale(x): return K * x"
    assert (
        with_helpers(source.replace("5", "6"))
        == with_helpers(source)
        != with_helpers(source.replace("2", "3"))
    )


def share(events):
    return np.mean(events) if events else np.nan


@pytest.mark.parametrize("trials", [1, 4, 300])
def test_ready_made_measures_against_a_loop(trials):
    worlds = [two_step(), two_step(0.2, ("right", "first", "left"), "reversed")]
    config = Config(world=worlds[0], steps_per_trial=2, num_trials=trials, epsilon=0.4)
    names = ["win_stay", "lose_shift", "two_step_stay"]
    result = fastq.simulate(config, seeds=9, sweep={"world": worlds}, record=[*names, "step_*", "reward"])
    for world, usual in zip(worlds, [("left", "right"), ("right", "left")], strict=True):
        for seed in range(9):
            own = result.sel(world=world.name, seed=seed)
            rows = zip(own.step_action.values, own.step_state.values, own.step_reward.values, strict=True)
            pairs = [
                (sum(pay) > 0, world.states[states[1]] == usual[acts[0]], acts[0] == later[0])
                for (acts, states, pay), (later, _, _) in pairwise(rows)
            ]
            np.testing.assert_equal(own.win_stay.item(), share([stay for won, _, stay in pairs if won]))
            np.testing.assert_equal(own.lose_shift.item(), share([not s for won, _, s in pairs if not won]))
            for paid, way in np.ndindex(2, 2):
                labels = {"previous_reward": ["unrewarded", "rewarded"][paid]}
                found = own.two_step_stay.sel(labels).sel(previous_transition=["rare", "common"][way])
                np.testing.assert_equal(found.item(), share([p[2] for p in pairs if p[:2] == (paid, way)]))
    xr.testing.assert_equal(fastq.measures.win_stay(result.step_action, result.reward), result.win_stay)


@pytest.mark.parametrize(
    ("config", "name", "message"),
    [
        (Config(), "win_stay", "protocol='walk'"),
        (Config(protocol="walk"), "lose_shift", "start in different states"),
        (Config(world=two_step(0.5)), "two_step_stay", "likeliest"),
        (Config(world=two_step(), steps_per_trial=1), "two_step_stay", "two steps"),
    ],
)
def test_tasks_in_which_they_mean_nothing(config, name, message):
    with pytest.raises(MeasureError, match=message):
        fastq.simulate(config, record=name)


def test_from_a_study_file(cli, tmp_path):
    config = Config(world=two_step(), steps_per_trial=2, num_trials=30)
    expected = fastq.simulate(config, seeds=20, record="win_stay", reduce="two_step_stay")
    expected.to_netcdf("first.nc")
    assert cli("show", "first.nc", "--study", "study.toml")[0] == 0
    for out in ("again.zarr", "again.nc", "again.nc"):
        assert cli("run", "study.toml", "--out", out)[0] == 0
        with fastq.open(out) as again:
            xr.testing.assert_equal(again, expected)
    assert cli("run", "study.toml", "--dry-run", "--set", "record=lose_shift")[0] == 0
