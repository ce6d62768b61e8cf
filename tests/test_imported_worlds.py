"""A world that comes from elsewhere is the one that was given, and stays so when it is saved."""

import copy
import pickle
import tomllib
import tracemalloc
from decimal import Decimal
from fractions import Fraction
from itertools import permutations
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import tomli_w
import xarray as xr
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from scipy import sparse

import fastq
from fastq import Config, Transition, World
from tests.helpers import assert_same_bits


def lake():
    return gymnasium.make("FrozenLake-v1")


def assert_same_task(one, other):
    np.testing.assert_equal(one.edges, other.edges)
    np.testing.assert_array_equal(one.start_probabilities, other.start_probabilities)


class Mirrored(gymnasium.ActionWrapper):
    def action(self, action):
        return 3 - action


class Copying(Mirrored):
    def __init__(self, env):
        super().__init__(env)
        self.P = copy.deepcopy(env.unwrapped.P)


class Impatient(wrappers.TimeLimit):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


class Thawing(FrozenLakeEnv):
    def step(self, action):
        return super().step(0)


class Elsewhere(gymnasium.Wrapper):
    def reset(self, **options):
        super().reset(**options)
        self.unwrapped.s = 4
        return 4, {}


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: wrappers.TransformReward(lake(), lambda r: 10 * r - 1), "TransformReward"),
        (lambda: wrappers.StickyAction(lake(), 0.25), "StickyAction"),
        (lambda: wrappers.RecordEpisodeStatistics(Mirrored(lake())), "Mirrored"),
        (lambda: wrappers.TransformObservation(lake(), lambda s: s // 4, None), "TransformObservation"),
        (lambda: Copying(lake()), "Copying"),
        (lambda: Impatient(lake(), 10), "Impatient"),
        (Thawing, "Thawing"),
        (lambda: Elsewhere(lake()), "Elsewhere"),
    ],
)
def test_what_changes_an_environment_is_refused_by_name(make, name):
    with pytest.raises(ValueError, match=f"^{name} changes"):
        World.from_gymnasium(make())


def test_wrappers_that_change_nothing_are_passed_over():
    watched = wrappers.Autoreset(wrappers.RecordEpisodeStatistics(gymnasium.Wrapper(lake())))
    assert World.from_gymnasium(watched) == World.from_gymnasium(lake())
    assert World.from_gymnasium(Elsewhere(lake()), start=4) == World.from_gymnasium(lake(), start=4)


def test_other_homes_and_forms_of_the_table():
    task, expected = lake().unwrapped, World.from_gymnasium(lake())
    as_lists = [list(actions.values()) for actions in task.P.values()]
    on_a_wrapper = gymnasium.Wrapper(gymnasium.make("CartPole-v1"))
    on_a_wrapper.P, on_a_wrapper.isd = task.P, task.initial_state_distrib
    for env in (
        SimpleNamespace(P=task.P, isd=task.initial_state_distrib),
        SimpleNamespace(P=dict(reversed(task.P.items())), isd=task.initial_state_distrib),
        SimpleNamespace(P=as_lists, initial_state_distrib={0: 1}),
        on_a_wrapper,
    ):
        assert_same_task(World.from_gymnasium(env), expected)
    assert_same_task(World.from_gymnasium(as_lists, start=0), expected)
    with pytest.raises(ValueError, match="give start="):
        World.from_gymnasium(SimpleNamespace(P=task.P))
    with pytest.raises(ValueError, match="must list"):
        World.from_gymnasium(SimpleNamespace(P=np.ones((1, 1, 1)), isd=[1]))


def test_a_wrappers_own_table_wins():
    env = Mirrored(lake())
    env.P = {state: {a: actions[3 - a] for a in actions} for state, actions in env.unwrapped.P.items()}
    np.testing.assert_allclose(
        World.from_gymnasium(env).optimal_q(0.9), World.from_gymnasium(lake()).optimal_q(0.9)[:, ::-1]
    )


DIMS = ("state", "action", "next_state")
NAMES = {"state": list("abc"), "action": list("xyz"), "next_state": list("abc")}
CHANCES = xr.DataArray(np.random.default_rng(0).dirichlet(np.ones(3), (3, 3)), NAMES, DIMS)
REWARDS = CHANCES.copy(data=np.arange(27.0).reshape(3, 3, 3))


def by_position(reward, **fields):
    return World.from_arrays(CHANCES.values, reward, states="abc", actions="xyz", **fields)


@pytest.mark.parametrize("dims", permutations(DIMS))
def test_dimensions_are_read_by_name(dims):
    world = World.from_arrays(CHANCES.transpose(*dims), REWARDS.transpose(*dims[::-1]))
    assert world == by_position(REWARDS.values)


def test_labels_are_matched():
    shuffled = CHANCES.sel(next_state=list("cab"))
    start = pd.Series({"c": 0.75, "b": 0, "a": 0.25})
    world = World.from_arrays(shuffled, REWARDS.sel(state=list("bca"), action=list("zyx")), start=start)
    assert world == by_position(REWARDS.values, start=[0.25, 0, 0.75])
    table = REWARDS.isel(next_state=0, drop=True)
    assert World.from_arrays(CHANCES, table.to_pandas().T.iloc[::-1]) == by_position(table.values)
    assert by_position(xr.DataArray([1, 2, 3], dims="state")) == by_position([[1] * 3, [2] * 3, [3] * 3])
    assert World.from_arrays(CHANCES, 0, states="cba").transitions[0].probability == CHANCES[2, 0, 2]


@pytest.mark.parametrize(
    ("probability", "reward", "message"),
    [
        (CHANCES.rename(state="from", next_state="to"), 0, "name them"),
        (CHANCES, REWARDS.assign_coords(action=list("xyw")), "reward: unknown action 'z'"),
        (np.full((2, 3, 3), 1 / 3), 0, "from_mdptoolbox"),
        ([sparse.eye_array(3)] * 3, 0, "from_mdptoolbox"),
        (CHANCES, [[1, 2], [3]], "reward must be an array"),
        (CHANCES, np.nan, "state 'a', action 'x': reward must be finite"),
    ],
)
def test_arrays_that_do_not_fit(probability, reward, message):
    with pytest.raises(ValueError, match=message):
        World.from_arrays(probability, reward)


def as_objects(matrices):
    return np.fromiter(matrices, object)


FOREST = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
FOREST_REWARDS = np.array([[0, 0], [0, 1], [4, 2]])
FORMS = [
    np.array,
    as_objects,
    lambda matrices: [sparse.csr_matrix(each) for each in matrices],
    lambda matrices: as_objects(map(sparse.coo_array, matrices)),
]


@pytest.mark.parametrize("form", FORMS)
def test_the_toolboxs_forest(form):
    by_transition = form(FOREST_REWARDS.T[..., None].repeat(3, axis=-1))
    for reward in (FOREST_REWARDS, sparse.csr_matrix(FOREST_REWARDS), by_transition):
        values = World.from_mdptoolbox(form(FOREST), reward).optimal_q(0.9).max("action")
        np.testing.assert_allclose(values, [26.244, 29.484, 33.484], rtol=1e-12)


def test_the_toolboxs_vector_of_rewards_is_by_the_state_left():
    world = World.from_mdptoolbox(CHANCES.values.swapaxes(0, 1), [1, 2, 3], states="abc", actions="xyz")
    assert world == by_position([[1] * 3, [2] * 3, [3] * 3])


def grid_world():
    moves = [
        {"state": (1, x), "action": (0, dx), "next_state": np.array([1, (x + dx) % 4]), "reward": x}
        for x in np.arange(4)
        for dx in (1, -1)
    ]
    return World(transitions=moves, start={(1, 3): 1}, drug_states=[(1.0, 2.0)])


def test_tuples_name_states_through_results_stores_and_studies(tmp_path, cli):
    world = grid_world()
    assert (
        world.state_numbers([(1, 3)])
        == [3]
        == np.flatnonzero(world.replace(start=(1, 3)).start_probabilities)
    )
    config, options = Config(world=world, protocol="sweep", num_trials=3), {"seeds": 2, "record": ["q_final"]}
    result = fastq.simulate(config, **options)
    assert result.state.values.tolist() == ["(1, 0)", "(1, 1)", "(1, 2)", "(1, 3)"]
    assert result.action.values.tolist() == ["(0, 1)", "(0, -1)"]
    result.to_netcdf(tmp_path / "saved.nc")
    fastq.simulate(config, **options, store=tmp_path / "saved.zarr")
    for name in ("saved.nc", "saved.zarr"):
        with fastq.open(tmp_path / name) as saved:
            assert_same_bits(saved.load(), result)
            assert fastq.request_of(saved)["config"].world == world
    assert Config(**tomllib.loads(tomli_w.dumps(config.to_dict()))).world == world
    written = tomllib.loads(
        "start = [1, 3]\ntransitions = [{state = [1, 3], action = 0, next_state = [1, 3]}]"
    )
    assert World(**written).state_labels == ("(1, 3)",)


def test_tuples_name_the_states_of_arrays():
    world = World.from_arrays(np.eye(2)[:, None], 0, states=[(0, 1), (1, 0)], start=(0, 1))
    assert world.start_probabilities.tolist() == [1, 0]


def outcomes(*chances, **fields):
    rows = [{"state": 0, "action": 0, "probability": chance, "terminal": True} | fields for chance in chances]
    return World(transitions=rows)


@pytest.mark.parametrize(
    "chances",
    [
        (0.9, 0.1, 1 - 0.9 - 0.1),
        (0.333333,) * 3,
        (0.33333,) * 3,
        (0.142857,) * 7,
        np.full(1000, 1 / np.full(1000, 0.1, np.float32).cumsum()[-1] / 10),
        (Fraction(1, 3), Fraction(2, 3)),
        (Decimal("0.1"), np.array(0.9)),
    ],
)
def test_probabilities_as_programs_compute_them(chances):
    expected = [float(chance) for chance in chances if chance > 0]
    np.testing.assert_allclose(outcomes(*chances).edges.probability, np.divide(expected, sum(expected)))


@pytest.mark.parametrize("chances", [(0.99999,), (0.333,) * 3, (0.6, 0.401, -0.001), (1, np.nan)])
def test_slips_are_not_taken_for_rounding(chances):
    with pytest.raises(ValueError, match="state 0, action 0: probabilit"):
        outcomes(*chances)


def test_other_numbers_as_programs_compute_them():
    rows = [
        {"state": np.float32(0.3), "action": 1.0, "next_state": 0.1 + 0.2, "drug": np.float64(1)},
        {"state": 0.3, "action": 1, "next_state": 0.3, "probability": 0, "reward": -np.inf},
    ]
    world = World(transitions=rows, start={0.3: 1 + 2e-16 * 2})
    assert (world.state_labels, world.action_labels) == (("0.3",), (1,))
    assert (world.edges.reward.tolist(), world.edges.drug.tolist()) == ([0], [True])
    assert World.from_arrays(np.eye(2)[:, None], 0, start=[1, -1e-17]).start_probabilities.tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"transitions\[0\]: .*true or false"):
        outcomes(1, drug=0.5)


def test_transitions_act_as_a_tuple():
    rows = [
        {"state": "a", "action": 0, "next_state": "b", "reward": 2},
        {"state": "b", "action": 0, "terminal": 1},
    ]
    world, expected = World(transitions=rows), tuple(Transition(**row) for row in rows)
    assert world.transitions == expected == tuple(world.transitions)
    assert (world.transitions[-1], world.transitions[:1]) == (expected[1], expected[:1])
    assert world.replace(transitions=world.transitions + ()) == world == pickle.loads(pickle.dumps(world))  # noqa: RUF005
    assert World(**world.model_dump()) == world != World(transitions=rows[::-1])


def large_world(states=300):
    rng = np.random.default_rng(0)
    return World.from_arrays(rng.dirichlet(np.ones(states), (states, 2)), rng.normal(size=(states, 2)))


def test_a_large_world_takes_little_memory():
    tracemalloc.start()
    world = large_world()
    text = hash(world) and Config(world=world).model_dump_json()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 150 * len(world.transitions)
    assert len(text) < 15 * len(world.transitions)


def test_a_large_world_survives_a_study_file():
    world = large_world(80)
    study = tomllib.loads(tomli_w.dumps(Config(world=world).to_dict()))
    assert Config(**study).world == world == world.replace(transitions=list(world.transitions))
    column = study["world"]["transitions"]["columns"]["probability"]
    column["zlib_base64"] = column["zlib_base64"][:400] + "AAAA" + column["zlib_base64"][404:]
    with pytest.raises(ValueError, match="damaged"):
        Config(**study)
