"""The model in plain Python, one agent and one update at a time, to read beside the paper.

It shares no code with fastq's engine, and reads only the fields of a Config.
"""

import math
import statistics
from collections import Counter, defaultdict, namedtuple
from itertools import pairwise
from types import SimpleNamespace

import numpy as np

Outcome = namedtuple("Outcome", "probability after reward drug natural terminal")
CHOICE, OUTCOME, START = range(3)
TRACE = ("state", "action", "reward", "rpe", "drug", "natural", "terminal", "next_state")
PADDING = (-1, -1, np.nan, np.nan, False, False, False, -1)


def splitmix64(number):
    z = (number + 1) * 0x9E3779B97F4A7C15 % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def uniform(seed, trial, step, purpose):
    key, moment = splitmix64(seed), splitmix64(~(trial << 32 | step << 2 | purpose))
    x = (key ^ moment) * 0x7FEB352D % 2**32
    x = ((x ^ x >> 16) + (key >> 32)) * (moment >> 32 | 1) % 2**32
    return ((x >> 9) + 0.5) / 2**23


def sample(probabilities, draw):
    for index, probability in enumerate(probabilities):
        draw -= probability
        if draw < 0:
            return index
    raise AssertionError("the probabilities do not sum to 1")


def offered(q, outcomes):
    """Q, with -inf for the actions that cannot be taken."""
    return [offered_in(*each) for each in zip(q, outcomes, strict=True)]


def offered_in(row, actions):
    return [value if options else -math.inf for value, options in zip(row, actions, strict=True)]


def greedy(q, c):
    best = [a for a, value in enumerate(q) if value == max(q)]
    best = best[:1] if c.tie_break == "first" else best
    return [(a in best) / len(best) for a in range(len(q))]


def policy(q, c):
    if c.exploration_strategy == "greedy":
        return greedy(q, c)
    if c.exploration_strategy == "epsilon_greedy":
        each = c.epsilon / sum(map(math.isfinite, q))
        return [
            each * math.isfinite(value) + (1 - c.epsilon) * p
            for value, p in zip(q, greedy(q, c), strict=True)
        ]
    weights = [math.exp((value - max(q)) / c.temperature) for value in q]  # equation 6
    return [weight / sum(weights) for weight in weights]


def settings(config, trial):
    """The fields in force in a trial, before any decay."""
    c = SimpleNamespace(**dict(config), natural_reward=config.drug_reward * config.natural_reward_boost)
    if config.world:
        c.drug_reward = c.natural_reward = None
        vars(c).update(config.world.parameters | dict(config.world_values))
    for phase in sorted(config.phases, key=lambda phase: phase.start):
        if phase.start <= trial < (phase.end or math.inf):
            if phase.world:
                c.drug_reward = c.natural_reward = None
                vars(c).update(phase.world.parameters.items() - config.world.parameters.items())
            vars(c).update({field: value for field, value in phase if value is not None})
    return c


def chain(c, trial):
    def outcome(state, move):
        after = min(max(state + move, 0), c.num_states - 1)
        payer = after if c.reward_on == "arrival" else state
        drug, natural = payer in c.reward_states, c.if_natural and payer in c.natural_reward_states
        reward = drug * c.drug_reward + (natural and trial >= c.natural_onset) * c.natural_reward
        return Outcome(1.0, after, reward, drug, natural, False)

    return [[[outcome(state, move)] for move in (1, -1, 0)[: c.num_actions]] for state in range(c.num_states)]


def task(c, trial):
    """outcomes[state][action], and the start distribution. Worlds here have numbered states."""
    if not c.world:
        return chain(c, trial), [1 / c.num_states] * c.num_states
    outcomes = [[[] for _ in c.world.actions] for _ in c.world.states]
    for t in c.world.transitions:
        override = c.drug_reward if t.drug else c.natural_reward if t.natural else None
        reward = eval(str(t.reward), {}, vars(c)) if override is None else override
        chance = math.nan if t.probability == "rest" else eval(str(t.probability), {}, vars(c))
        outcomes[t.state][t.action].append(
            Outcome(chance, t.next_state, reward, t.drug, t.natural, t.terminal)
        )
    for options in (options for row in outcomes for options in row):
        rest = 1 - np.nansum([each.probability for each in options])
        options[:] = [
            each._replace(probability=rest) if math.isnan(each.probability) else each for each in options
        ]
    return outcomes, [c.world.start.get(state, 0) for state in c.world.states]


def run_trial(q, c, surge, seed, trial):
    """Yield each update, in the order of TRACE."""
    outcomes, start = task(c, trial)
    walks = c.protocol == "walk"
    state, planned = sample(start, uniform(seed, trial, 0, START)), None
    for step in range(c.steps_per_trial if walks else len(q)):
        state = state if walks else step
        action = (
            sample(policy(offered_in(q[state], outcomes[state]), c), uniform(seed, trial, step, CHOICE))
            if planned is None
            else planned
        )
        options = outcomes[state][action]
        outcome = options[sample([each.probability for each in options], uniform(seed, trial, step, OUTCOME))]

        following = offered_in(q[outcome.after], outcomes[outcome.after])
        if outcome.terminal:
            future = 0
        elif c.learner == "q_learning":
            future = max(following)
        elif c.learner == "expected_sarsa":
            future = sum(p * value for p, value in zip(policy(following, c), following, strict=True) if p)
        else:
            planned = sample(policy(following, c), uniform(seed, trial, step + 1, CHOICE))
            future = following[planned]

        delta = outcome.reward + c.gamma * future - q[state][action]  # equation 3
        if c.addicted and c.initial_dopamine_surge > 0 and (outcome.drug or c.surge_on == "all"):
            delta = max(delta + surge, surge)  # equation 5
        alpha = c.alpha_negative if delta < 0 and c.alpha_negative is not None else c.alpha
        q[state][action] += alpha * delta  # equation 4

        yield (
            state,
            action,
            outcome.reward,
            delta,
            outcome.drug,
            outcome.natural,
            outcome.terminal,
            outcome.after,
        )
        if walks and outcome.terminal:
            return
        state = outcome.after


def found_natural(q, c, outcomes, start):
    """For some natural state, the policy comes to a way in, and only ever takes the likeliest."""
    reached = [state for state, chance in enumerate(start) if chance]
    for state in reached:  # which grows
        for options, p in zip(outcomes[state], greedy(offered_in(q[state], outcomes[state]), c), strict=True):
            reached += {o.after for o in options if p and o.probability and not o.terminal} - {*reached}

    def chance(goal, options):
        return sum(o.probability for o in options if o.after == goal and (o.natural or not c.world))

    def found(goal):
        rows = [[chance(goal, options) for options in actions] for actions in outcomes]
        taken = [
            [x for x, p in zip(row, greedy(offered_in(q[s], outcomes[s]), c), strict=True) if p]
            for s, row in enumerate(rows)
        ]
        return any(max(rows[state]) for state in reached) and all(
            math.isclose(min(own), max(row)) for own, row in zip(taken, rows, strict=True)
        )

    return any(map(found, marked(c, outcomes, "natural")))


def marked(c, outcomes, flag):
    if not c.world:
        return set(c.reward_states if flag == "drug" else c.natural_reward_states * c.if_natural)
    return {o.after for actions in outcomes for options in actions for o in options if getattr(o, flag)}


def assess(q, c, outcomes, start):
    """What the final policy does, by dense linear algebra."""
    states = len(q)
    moves, rewards = np.zeros((states, len(q[0]), states)), np.zeros((states, len(q[0])))
    for s, a in np.ndindex(rewards.shape):
        for o in outcomes[s][a]:
            moves[s, a, o.after] += o.probability * (not o.terminal)
            rewards[s, a] += o.probability * o.reward
    pi = np.array([greedy(row, c) for row in offered(q, outcomes)])
    step = np.einsum("sa,sat->st", pi, moves)
    stopping = step * (np.arange(states) < states - c.rollout_stops_at_end)
    visits = sum(start @ np.linalg.matrix_power(stopping, n) for n in range(c.rollout_steps))

    best, absent = np.zeros(states), np.array(offered(np.zeros(rewards.shape), outcomes))
    for _ in range(1000):
        best = (optimal_q := rewards + c.gamma * moves @ best + absent).max(axis=1)
    own = best  # follow the policy for a rollout, and act optimally afterwards
    for _ in range(c.rollout_steps):
        own = (pi * rewards).sum(axis=1) + c.gamma * step @ own
    optimal = (np.isclose(optimal_q, best[:, None], rtol=1e-9, atol=0) | (pi == 0)).all(axis=1)
    reachable = start @ np.linalg.matrix_power(np.eye(states) + moves.sum(axis=1), states) > 0

    def share(flag):
        if not c.world:
            return visits[list(marked(c, outcomes, flag))].sum() / visits.sum()
        flagged = [
            [sum(o.probability for o in options if getattr(o, flag)) for options in row] for row in outcomes
        ]
        return visits @ (pi * flagged).sum(axis=1) / visits.sum()

    return {
        "final_policy": pi,
        "visits": visits,
        "drug_share": share("drug"),
        "natural_share": share("natural"),
        "optimal_share": optimal[reachable].mean(),
        "regret": start @ (best - own),
    }


def simulate(config, seed):
    """Every variable of one agent."""
    outcomes, _ = task(settings(config, 0), 0)
    q = [[config.initial_q] * len(outcomes[0]) for _ in outcomes]
    longest = config.steps
    history, found = defaultdict(list), []
    surge_left = epsilon_left = temperature_left = 1
    for trial in range(config.num_trials):
        c = settings(config, trial)
        outcomes, start = task(c, trial)
        c.epsilon, c.temperature = c.epsilon * epsilon_left, c.temperature * temperature_left
        surge = c.initial_dopamine_surge * surge_left
        updates = list(run_trial(q, c, surge, seed, trial))
        surge_left *= c.dopamine_decay_rate
        epsilon_left *= c.epsilon_decay
        temperature_left *= c.temperature_decay

        pairs = Counter(update[:2] for update in updates)
        rpe = np.full(np.shape(q), np.nan)
        for pair in pairs:
            rpe[pair] = statistics.fmean(update[3] for update in updates if update[:2] == pair)
        padded = updates + [PADDING] * (longest - len(updates))
        row = {f"step_{part}": [update[place] for update in padded] for place, part in enumerate(TRACE)}
        row |= {
            "q": np.nan_to_num(offered(q, outcomes), neginf=np.nan),
            "rpe": rpe,
            "surge": surge,
            "steps": len(updates),
            "choices": np.bincount([update[1] for update in updates], minlength=len(q[0])),
            "doses": sum(update[4] for update in updates),
            "natural_rewards": sum(update[5] for update in updates),
            "choices_by_state": [
                [pairs[state, action] for action in range(len(row))] for state, row in enumerate(q)
            ],
            "reward": sum(update[2] for update in updates),
        }
        for name, value in (row | {"mean_rpe": statistics.fmean(update[3] for update in updates)}).items():
            history[name].append(value)
        found.append(found_natural(q, c, outcomes, start))

    changes = [later - earlier for earlier, later in pairwise(history["mean_rpe"])]
    return {
        **history,
        **assess(q, c, *task(c, trial)),
        "q_final": history["q"][-1],
        "surge_final": surge,
        "found_natural": found[-1],
        "found_trial": next((t for t in range(len(found)) if all(found[t:])), np.nan),
        "rpe_roughness": statistics.pstdev(changes) if changes else np.nan,
        "peak_rpe_trial": np.argmax(history["mean_rpe"]),
    }
