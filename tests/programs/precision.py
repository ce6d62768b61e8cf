"""Compare an unset dtype with float64 on random requests: python -m tests.programs.precision KIND COUNT SEED

KIND is "wide", for the documented ranges, or "edge", for requests just inside those given float32.
Half of the requests are of the ready-made tasks.
"""

import sys
from typing import NamedTuple

import numpy as np

import fastq
from fastq import Blocks, Config, Draw, Drift, Phase, World, worlds
from fastq.models import TD, ActorCritic, Planner, QLambda
from fastq.request.request import Request
from tests.own_models import Delta, Sticky

FLOOR = 1e-5  # for a mean that is 0 up to rounding, as a share of the values that it comes from
FEWEST = 10  # agents that make a mean with a standard error
ERRORS = ("rpe", "mean_rpe", "rpe_roughness", "regret")
STRATEGIES = ["epsilon_greedy", "boltzmann", "greedy"]


class Case(NamedTuple):
    config: Config
    sweep: dict
    seeds: int


def bandit(chance=0.3, prize=1.0, miss=0.0):
    return World(
        transitions=[
            {"state": 0, "action": arm, "probability": p, "reward": reward, "terminal": True, flag: wins}
            for arm, (flag, odds) in enumerate([("drug", chance), ("natural", 0.6)])
            for p, reward, wins in [(odds, prize, True), (1 - odds, miss, False)]
        ]
    )


def maze(prize=1.0, cost=0.0):
    """Three by three, with a goal in the far corner."""
    moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    transitions = []
    for state in range(8):
        for action, move in enumerate(moves):
            row, column = np.clip(np.add(divmod(state, 3), move), 0, 2)
            won = bool(row == column == 2)
            step = {"state": state, "action": action, "next_state": int(3 * row + column)}
            transitions.append(step | {"reward": prize if won else cost, "terminal": won, "natural": won})
    return World(transitions=transitions, start=0)


def draw(seed, wildness, **choices):
    """A case whose numbers leave the defaults, at 0, for the ends of their ranges, at 1."""
    return draw_task(seed, wildness) if seed % 2 and not choices else draw_numbers(seed, wildness, **choices)


def draw_task(seed, wildness):
    """Fast learners on chances near 0 and 1, where runs of one outcome make ties."""
    rng = np.random.default_rng(seed)

    def toward(usual, far):
        return float(usual + (far - usual) * wildness)

    def chances(count):
        end = rng.integers(2)
        ends = [abs(end - rng.choice([0, 0.005, 0.01, 0.05, 0.1, 0.3, 0.8])) for _ in range(count)]
        return [toward(rng.uniform(0.3, 0.7), each) for each in ends]

    alpha, beta = toward(0.1, rng.choice([0.3, 0.5, 0.7, 0.9, 0.99, 1])), rng.choice([1.0, 5.0])
    policy = {"exploration_strategy": rng.choice(STRATEGIES), "tie_break": rng.choice(["random", "first"])}
    model, rate = [
        *[(TD(alpha=alpha, addicted=rng.random() < 0.3, **policy), "alpha")] * 3,
        (QLambda(alpha=alpha, beta=beta), "alpha"),
        (Planner(alpha_model=alpha, weight=rng.choice([0.5, 1]), beta=beta), "alpha_model"),
        (ActorCritic(alpha=alpha), "alpha"),
        (Delta(kept=1 - alpha), None),
    ][rng.integers(7)]
    loss, (delivery, shocks) = rng.choice([0, 0, -1, 0.9]), chances(2)
    box = worlds.seek_take(delivery=delivery, shock=rng.choice([0, 3]), shock_chance=1 - shocks)
    arms = worlds.bandit(chances(rng.choice([2, 3])), loss_reward=loss)
    world, chance = [
        *[(arms, "p_0")] * 2,
        (worlds.two_step(chances(4)), "p_left_0"),
        (box, "delivery"),
        (worlds.iowa(), None),
    ][rng.integers(5)]
    trials, sweep, phases = int(rng.choice([30, 100, 300])), {}, []
    if rate and rng.random() < 0.25:
        sweep[rate] = Draw("uniform", low=0.05, high=alpha)
    later, kind = chances(1)[0], rng.integers(6) if chance else None
    if kind == 0:
        sweep[chance] = Drift(toward(0.002, 0.05), low=0, high=1)
    elif kind == 1:
        sweep[chance] = Blocks([0.5, later], every=trials // 2)
    elif kind == 2:
        phases = [Phase(start=trials // 3, **{chance: later})]
    elif kind == 3 and world is arms:
        phases = [Phase(start=trials // 3, win_reward=loss)]
    steps = {"steps_per_trial": 20} if world is box else {}
    config = Config(model=model, world=world, num_trials=trials, phases=phases, **steps)
    return Case(config, sweep, 2000 if world is box else 10_000)


def draw_numbers(seed, wildness, models=(TD,) * 8 + (Sticky, QLambda, ActorCritic, Planner), places=range(8)):
    rng = np.random.default_rng(seed)

    def scaled(usual, low, high):
        far, moves = np.exp(rng.uniform(np.log(low), np.log(high))), rng.random() < 0.5
        return float(usual * (far / usual) ** (wildness * moves))

    def rate(usual):
        low, high, kind = scaled(usual, 1e-7, 1), 1 - scaled(1 - usual, 1e-8, 1), rng.random()
        return float(rng.integers(2)) if kind < 0.06 else low if kind < 0.53 else high

    def signed():
        return scaled(1, 1e-6, 1e6) * (-1 if rng.random() < 0.2 else 1)

    model, place = models[rng.integers(len(models))], rng.choice(places)
    fields = {"alpha": rate(0.1), "num_trials": round(scaled(100, 2, 5000))}
    fields |= {"rollout_steps": round(scaled(100, 1, 1e4))}
    if model is TD:
        fields |= {
            "exploration_strategy": rng.choice(STRATEGIES),
            "tie_break": rng.choice(["random", "first"]),
            "learner": rng.choice(["q_learning", "expected_sarsa"], p=[0.9, 0.1]),
            "alpha_negative": [None, rate(0.1)][rng.random() < 0.2],
            "epsilon": rate(0.1),
            "epsilon_decay": [1, rate(0.99)][rng.random() < 0.2],
            "temperature": scaled(1, 1e-6, 1e6),
            "temperature_decay": [1, rate(0.99)][rng.random() < 0.2],
            "initial_q": signed() * (rng.random() < 0.3),
            "addicted": rng.random() < 0.6,
            "initial_dopamine_surge": scaled(1, 1e-6, 1e6),
            "dopamine_decay_rate": rate(0.99),
        }
    elif model is ActorCritic:
        fields |= {"alpha_actor": rate(0.1)}
    else:
        fields |= {"beta": scaled(2, 1e-4, 1e4)}
    if model is not Sticky:
        fields |= {"gamma": rate(0.9)}
    first, second, chance = signed(), signed(), min(max(rate(0.3), 1e-9), 1 - 1e-9)
    chain = {"if_natural": True, "drug_reward": first, "natural_reward_boost": 2 * second}
    walk = {"protocol": "walk", "steps_per_trial": round(scaled(30, 1, 300))}
    fields |= [
        lambda: chain,
        lambda: chain | {"if_natural": False, "num_states": 20},
        lambda: chain | walk,
        lambda: {"world": worlds.choice(first * (0.8 if chance < 0.4 else 1), second)},
        lambda: {"world": bandit(chance, first, second * (chance < 0.3))},
        lambda: {"world": worlds.corridor(5, first)},
        lambda: {"world": worlds.random_walk()},
        lambda: {"world": maze(first, -0.04 * abs(second) * (chance < 0.3))} | walk,
    ][place]()
    later = {"alpha": rate(0.1)} if place > 5 or rng.random() < 0.5 else {"drug_reward": signed()}
    phases = [Phase(start=fields["num_trials"] // 2, **later)] * (rng.random() < 0.2)
    return Case(Config(model=model, phases=phases, **fields), {}, 400)


def wide(seed, **choices):
    return draw(seed, np.random.default_rng([seed, 1]).choice([0.1, 0.3, 1]), **choices)


def edge(seed, **choices):
    """The wildest case of its seed that is still given float32, if there is one."""
    low, high = 0.0, 1.0
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if is_single(draw(seed, middle, **choices)) else (low, middle)
    return draw(seed, low, **choices)


def is_single(case):
    return Request(case.config, case.seeds, sweep=case.sweep).dtype == "float32"


def misses(case):
    """For each variable with a mean beyond 4 standard errors and 0.1% of float64's, by what factor.

    That is with the floor, and then without it.
    """
    config, sweep, seeds = case
    record = [*Request(config).record, "reward"]
    unset, double = (
        fastq.simulate(each, seeds=seeds, sweep=sweep, record=record, threads=1).transpose("seed", ...)
        for each in (config, config.replace(dtype="float64"))
    )
    values = abs(double["q" if "q" in double else "v"].values).max()
    found = {}, {}
    for name in record:
        (mean, variance, count), (right, right_variance, right_count) = map(
            moments, (unset[name].values, double[name].values)
        )
        error = np.sqrt((variance + right_variance) / np.maximum(count + right_count, 1))
        size = max(values, abs(right).max()) if name in ERRORS else abs(right).max()
        gaps = np.where(np.minimum(count, right_count) >= FEWEST, abs(mean - right), 0)
        for own, floor in zip(found, (FLOOR * size, 0), strict=True):
            allowed = np.maximum(np.maximum(4 * error, 1e-3 * abs(right)), floor + 1e-300)
            if (gaps > allowed).any():
                own[name] = {
                    "factor": float((gaps / allowed).max()),
                    "gap": float(gaps[gaps > allowed].max()),
                }
    return found


def moments(values):
    there = ~np.isnan(values := values.astype(float))
    count = there.sum(axis=0)
    mean = np.where(there, values, 0).sum(axis=0) / np.maximum(count, 1)
    return mean, (np.where(there, values - mean, 0) ** 2).sum(axis=0) / np.maximum(count - 1, 1), count


if __name__ == "__main__":
    kind, count, first = sys.argv[1], *map(int, sys.argv[2:])
    singles = failures = strict_failures = 0
    for seed in range(first, first + count):
        case = {"wide": wide, "edge": edge}[kind](seed)
        if is_single(case):  # the others are float64 itself
            found, strict = misses(case)
            singles, failures = singles + 1, failures + bool(found)
            if strict:
                strict_failures += 1
                print(seed, "MISS" if found else "under the floor", found or strict, case, flush=True)
    print(f"{count} requests, {singles} in float32, {failures} with a miss, {strict_failures} with no floor")
