"""Optima, against a linear programme, exact fractions and cases worked by hand."""

import subprocess
import sys
from concurrent.futures import CancelledError, ThreadPoolExecutor
from fractions import Fraction
from itertools import count

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import fastq
from fastq import Config, World, worlds
from fastq.arrays import distinct_columns
from fastq.worlds import assessment
from fastq.worlds.optima import Optima
from fastq.worlds.planning import Planner

FIRST = {"alpha": 0, "tie_break": "first", "num_trials": 1, "protocol": "sweep"}


def step(state, action, after=None, reward=0, probability=1):
    ending = {"terminal": True} if after is None else {"next_state": after}
    return {"state": state, "action": action, "reward": reward, "probability": probability} | ending


def judge(**fields):
    """The regret and optimal share of an agent that always takes the first action."""
    result = fastq.simulate(Config(**FIRST | fields), seeds=1, record=["regret", "optimal_share"])
    return result.regret.item(), result.optimal_share.item()


def optima_of(world, **options):
    return Optima(world, np.arange(len(world.edges.pair)), **options)


def solve(world, gamma):
    return [each[0] for each in optima_of(world).solve(np.array([gamma]), world.edges.reward[None])]


@pytest.fixture(params=["elimination", "scipy"])
def either_solver(request, monkeypatch):
    if request.param == "scipy":
        monkeypatch.setattr(assessment, "MOST_SMALL_EDGES", 0)
        monkeypatch.setattr(assessment, "BEARABLE_STEPS", 0)


def awkward_world(rng, gamma):
    """Random, with ties, tiny gaps, loops that pay nothing, and a trap. No loop gains if γ = 1."""
    states, transitions = int(rng.integers(2, 12)), []
    for state in range(states):
        for action in range(3):
            if action and rng.random() < 0.4:  # the last action again, or very nearly
                less = rng.choice([0, 1e-9])
                outcomes = [(after, reward - less, chance) for after, reward, chance in outcomes]  # noqa: F821
            else:
                chances = rng.permutation([[1, 0, 0], [0.5, 0.5, 0], [0.125, 0.25, 0.625]])[0]
                afters = [rng.choice([None, states, *range(states), *range(states)]) for _ in chances]
                rewards = [rng.choice([0, 0, -1, -2.5, 3 * (gamma < 1 or to is None)]) for to in afters]
                outcomes = list(zip(afters, rewards, chances, strict=True))
            transitions += [step(state, action, *outcome) for outcome in outcomes]
        transitions.append(step(state, 3, None, -50))
    trap = [step(states, action, states, -1) for action in range(3)] + [step(states, 3, None, -200)]
    return World(transitions=transitions + trap)


def dense(world, number=float):
    states, actions = world.shape
    moves, rewards = np.zeros((states, actions, states), object), np.zeros((states, actions), object)
    for t in world.transitions:
        rewards[t.state, t.action] += number(t.probability) * number(t.reward)
        if not t.terminal:
            moves[t.state, t.action, t.next_state] += number(t.probability)
    return moves, rewards


def linear_programme(world, gamma):
    """Q* from the least V with V >= r + γPV. With γ = 1, V >= 0 where an agent can idle for ever."""
    moves, rewards = (each.astype(float) for each in dense(world))
    states = len(moves)
    idles = np.full(states, gamma == 1)
    for _ in range(states):
        idles &= ((rewards == 0) & (moves @ idles == 1)).any(axis=1)
    found = linprog(
        np.ones(states),
        (gamma * moves - np.eye(states)[:, None]).reshape(-1, states),
        -rewards.ravel(),
        bounds=[(0 if idle else None, None) for idle in idles],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    return rewards + gamma * moves @ found.x


def exact_gaps(world, gamma):
    """By policy iteration in fractions, with no rounding at all."""
    (moves, rewards), gamma = dense(world, Fraction), Fraction(gamma)
    states = np.arange(len(moves))
    policy = np.zeros_like(states)
    while True:
        rows = np.column_stack(
            [np.eye(len(moves), dtype=int) - gamma * moves[states, policy], rewards[states, policy]]
        )
        for state in states:
            rows[state] /= rows[state, state]
            rows -= np.outer(rows[:, state] * (states != state), rows[state])
        gaps = rows[:, -1:] - rewards - gamma * moves @ rows[:, -1]
        if gaps.min() >= 0:
            return gaps.astype(float)
        policy = gaps.argmin(axis=1)


@pytest.mark.parametrize("gamma", [0, 1e-3, 0.5, 0.9, 0.999, 1])
def test_random_worlds_agree_with_a_linear_programme(gamma, either_solver):
    rng = np.random.default_rng(1)
    for _ in range(25):
        world = awkward_world(rng, gamma)
        q = linear_programme(world, gamma)
        np.testing.assert_allclose(world.optimal_q(gamma), q, rtol=1e-9, atol=1e-9)
        gaps, _, _ = solve(world, gamma)
        np.testing.assert_allclose(gaps, (q.max(axis=1, keepdims=True) - q).ravel(), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("gamma", "least"), [(0, 1e-14), (0.5, 1e-12), (0.99, 1e-10), (1 - 1e-9, 1e-3)])
def test_ties_and_tiny_gaps_agree_with_exact_fractions(gamma, least, either_solver):
    """`least` is above the rounding error of values, which reach 3 / (1 - γ)."""
    rng = np.random.default_rng(2)
    for _ in range(12):
        world = awkward_world(rng, gamma)
        exact, (gaps, misses, _) = exact_gaps(world, gamma).ravel(), solve(world, gamma)
        assert (misses[exact == 0] == 0).all()
        assert (misses[exact > least] == 1).all()
        np.testing.assert_allclose(gaps, exact, rtol=1e-8, atol=least)


def test_a_gap_too_small_for_float32_still_counts():
    assert judge(num_states=100, reward_states=[0], gamma=0.1)[1] == 0
    assert judge(num_states=5000, reward_states=[0], gamma=0.9)[1] == 0


def test_a_gap_too_small_for_float64_cannot_be_told():
    regret, share = judge(num_states=10_000, reward_states=[0], gamma=0.9, dtype="float64")
    assert np.isnan(share)
    # Walking away earns nothing, and an optimal agent at s earns 10 × 0.9^(s - 1).
    assert regret == pytest.approx((10 + 100) / 10_000)


@pytest.mark.parametrize("after", [None, "box"])
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_a_fair_gamble_ties_with_nothing(after, gamma):
    gamble = [step("box", "gamble", after, 7, 0.3), step("box", "gamble", after, -3, 0.7)]
    sure = [step("box", "sure", after)]
    for transitions in (gamble + sure, sure + gamble):
        assert judge(world=World(transitions=transitions), gamma=gamma) == (0, 1)


def test_waiting_for_ever_forfeits_the_reward():
    wait, go = step("box", "wait", "box"), step("box", "go", None, 1)
    assert judge(world=World(transitions=[wait, go]), gamma=1) == (1, 0)
    assert judge(world=World(transitions=[go, wait]), gamma=1) == (0, 1)
    assert judge(world=World(transitions=[wait, go]), gamma=1, tie_break="random") == (0, 1)
    assert judge(world=World(transitions=[wait, go]), gamma=1 - 1e-16)[1] == 0


def test_pacing_for_ever_forfeits_the_reward_but_a_slow_walk_does_not():
    pacing = [step(0, "pace", 1), step(1, "pace", 0), step(0, "go", 2, 3), step(1, "go", 0)]
    rest = [step(2, action, 2) for action in ("pace", "go")]
    assert judge(world=World(transitions=pacing + rest, start=1), gamma=1) == (3, pytest.approx(1 / 3))
    assert judge(world=worlds.random_walk(250), gamma=1) == (0, 1)


def test_states_that_all_lead_to_each_other(either_solver):
    world = World.from_arrays(np.full((10, 1, 10), 0.1), 1)
    for gamma in (0.999999, 1 - 1e-15):
        np.testing.assert_allclose(world.optimal_q(gamma), 1 / (1 - gamma), rtol=1e-13)


@pytest.mark.parametrize("states", [250, 20_000])
def test_a_long_random_walk(states):
    expected = np.arange(1, states + 1) / (states + 1)
    np.testing.assert_allclose(worlds.random_walk(states).optimal_q(1).squeeze(), expected, rtol=1e-11)


@pytest.mark.parametrize("gamma", [1 - 1e-8, 1 - 1e-10])
def test_regret_as_gamma_nears_1(gamma):
    """Walking right from s to the drug at 0 or 9 misses the doses of the steps that it takes too many."""
    too_many = [max(8 - state, 0) - max(min(state - 1, 8 - state), 0) for state in range(10)]
    assert judge(gamma=gamma)[0] == pytest.approx(np.mean(too_many), rel=1e-5)


def test_gaps_that_rounding_hides_are_not_called_ties():
    assert np.isnan(judge(gamma=1 - 1e-15)).all()
    with pytest.raises(ValueError, match="undecided"):
        worlds.chain().optimal_q(1 - 1e-15)


def test_what_cannot_be_reached_does_not_count(either_solver):
    box = [step("box", "poor", None, 1), step("box", "rich", None, 3)]
    world = World(transitions=[*box, *(step("far", a, "far", 1e30) for a in ("poor", "rich"))], start="box")
    assert judge(world=world, gamma=1) == (2, 0)
    assert world.optimal_q(1).values.tolist() == [[1, 3], [np.inf, np.inf]]


def test_an_endless_loss_can_be_avoided(either_solver):
    trap = [step("trap", action, "trap", -1) for action in ("fall", "leave")]
    fall, leave = step("box", "fall", "trap", 5), step("box", "leave", None, 1)
    assert judge(world=World(transitions=[leave, fall, *trap], start="box"), gamma=1) == (0, 1)
    assert judge(world=World(transitions=[fall, leave, *trap], start="box"), gamma=1) == (np.inf, 0.5)
    assert np.isnan(judge(world=World(transitions=[fall, leave, *trap]), gamma=1)).all()


def test_rewards_that_alternate_for_ever_have_no_sum(either_solver):
    with pytest.raises(ValueError, match="undecided"):
        World(transitions=[step(0, 0, 1, 1), step(1, 0, 0, -1)]).optimal_q(1)


def test_a_long_chain_with_a_reward_at_each_end():
    world, gamma = worlds.chain(10_000, drug_states=[0], natural_states=[9999]), 0.9999
    away = np.maximum(np.arange(10_000) - 1, 0)
    expected = np.maximum(gamma**away, 2 * gamma ** away[::-1]) / (1 - gamma)
    np.testing.assert_allclose(world.optimal_q(gamma).max("action"), expected, rtol=1e-11)


@pytest.mark.parametrize("gamma", [0.9, 1 - 1e-8])
def test_a_large_world_that_mixes_fast(gamma):
    """Rewards are made to fit values that are chosen first, with action 0 the best."""
    rng, states = np.random.default_rng(3), 2000
    moves = np.zeros((states, 2, states))
    for _ in range(4):
        moves[np.arange(states)[:, None], [0, 1], rng.integers(states, size=(states, 2))] += 0.25
    values, gaps = rng.normal(size=states), rng.random((states, 2)) * [0, 1]
    world = World.from_arrays(moves, values[:, None] - gaps - gamma * moves @ values)
    np.testing.assert_allclose(solve(world, gamma)[0], gaps.ravel(), atol=1e-6)


@pytest.mark.parametrize(("gamma", "cost"), [(0.5, 0), (1, 1)])
def test_mirrored_paths_across_a_slippery_grid_tie(gamma, cost):
    side, headings = 90, [(0, 1), (1, 0), (0, -1), (-1, 0)]

    def move(row, column, action, slip, chance):
        down, right = headings[(action + slip) % 4]
        after = min(max(row + down, 0), side - 1) * side + min(max(column + right, 0), side - 1)
        is_goal = after == side**2 - 1
        return step(row * side + column, action, None if is_goal else after, is_goal - cost, chance)

    slips = {-1: 0.1, 0: 0.8, 1: 0.1}.items()
    world = World(transitions=[move(*pair, *slip) for pair in np.ndindex(side, side, 4) for slip in slips])
    diagonal = solve(world, gamma)[1].reshape(side**2, 4)[:: side + 1]
    assert (diagonal == [0, 0, 1, 1]).all()


def test_a_long_walk_against_the_wind():
    """The only way out is upwind, which takes some 10^60 steps."""
    moves = [
        step(state, 0, after if after < 15_000 else None, after == 15_000, chance)
        for state in range(15_000)
        for after, chance in ((max(state - 1, 0), 0.5025), (state + 1, 0.4975))
    ]
    np.testing.assert_allclose(World(transitions=moves).optimal_q(1), 1, rtol=1e-11)


@pytest.mark.parametrize("quick_steps", [assessment.QUICK_STEPS, 12])
def test_a_problem_has_the_same_bits_in_any_cohort(quick_steps, monkeypatch):
    monkeypatch.setattr(assessment, "QUICK_STEPS", quick_steps)
    rng = np.random.default_rng(4)
    for world in (worlds.chain(natural_states=[5]), awkward_world(rng, 1)):
        own, kinds = np.unique(world.edges.reward, return_inverse=True)
        gammas, rewards = rng.uniform(0, 1.05, 300).clip(max=1), own * rng.uniform(0.5, 2, (300, len(own)))
        together = Optima(world, kinds).solve(gammas, rewards)
        for problem in range(0, 300, 7):
            alone = Optima(world, kinds).solve(gammas[[problem]], rewards[[problem]])
            for one, many in zip(alone, together, strict=True):
                np.testing.assert_array_equal(one[0], many[problem])


@pytest.fixture
def solved(monkeypatch):
    """The γ of each problem that is solved."""
    gammas, solve = [], Planner.solve
    monkeypatch.setattr(Planner, "solve", lambda *given: gammas.extend(given[1]) or solve(*given))
    return gammas


def test_a_run_solves_each_problem_once(solved):
    sweep = {"alpha": [0.1, 0.2], "gamma": [0.5, 0.9]}
    fastq.simulate(seeds=10_000, sweep=sweep, record=["regret"], threads=4)
    assert sorted(solved) == [0.5, 0.9]
    own = xr.DataArray(np.linspace(0, 0.4, 5000), dims="seed")
    fastq.simulate(seeds=5000, sweep=sweep | {"gamma": own}, record=["regret"], threads=4)
    assert len(solved) <= 2 + 5000 + 1  # the first is also solved alone, to compile


def test_threads_share_a_solve(solved):
    world = worlds.chain(500)
    optima = optima_of(world)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: optima.solve(np.array([0.9]), world.edges.reward[None]), range(8)))
    assert solved == [0.9]


def test_a_solve_can_be_stopped_and_asked_for_again():
    world, asked = worlds.chain(10_000), count()
    optima = optima_of(world, stopped=lambda: next(asked) == 100)
    with pytest.raises(CancelledError):
        optima.solve(np.array([0.9999]), world.edges.reward[None])
    assert optima.solve(np.array([0.9999]), world.edges.reward[None]).misses[0, -3:].tolist() == [1, 0, 1]


def test_a_small_world_needs_no_scipy():
    code = """
import sys, numpy as np, fastq.worlds.optima as optima, fastq.worlds as worlds
optima.Optima(worlds.chain(), np.zeros(30, int)).solve(np.ones(1) / 2, np.ones((1, 1)))
assert "scipy.sparse" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


@given(st.lists(st.tuples(*[st.sampled_from([0, 0.5, -1])] * 3), min_size=1, max_size=20))
def test_distinct_columns_are_numbered_by_first_use(columns):
    firsts, kinds = distinct_columns(np.array(columns).T, len(columns))
    distinct = list(dict.fromkeys(columns))
    assert firsts.tolist() == [columns.index(each) for each in distinct]
    assert kinds.tolist() == [distinct.index(each) for each in columns]
