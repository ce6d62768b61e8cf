"""The four experiments of docs/experiments.md, as a researcher would write them in NumPy.

Each runs all its agents at once, with NumPy's own random numbers, and returns arrays [*cells, agent, ...].
"""

import numpy as np

BOX, LEVER, TIMEOUT = range(3)


def _box(rng, alpha, surge, sessions, costs):
    """Seeks and doses in each session. `costs(session)` gives the price, chance of a shock, and delivery."""
    agents = np.arange(n := len(alpha))
    q = np.zeros((n, 4))  # seek and wait in the box, take at the lever, wait in the time-out
    seeks, doses = np.zeros((2, n, sessions), int)
    for session in range(sessions):
        (price, shock_chance, delivery), state = costs(session), np.full(n, BOX)
        floor = surge * 0.99**session
        for _ in range(50):
            choice, luck = rng.random((2, n))
            waits = choice < 0.1 + 0.8 * ((q[:, 1] > q[:, 0]) + 0.5 * (q[:, 1] == q[:, 0]))
            pair = np.where(state == BOX, waits, state + 1)
            seek, shocked, dose = pair == 0, luck < shock_chance, (pair == 2) & (luck < delivery)
            reward = np.where(seek, -price - 3.0 * shocked, 0.1 * (pair == 1) + dose)
            back = (pair == 1) | ((pair == 3) & (luck < 0.5))
            state = np.where(back, BOX, np.where(seek & ~shocked, LEVER, TIMEOUT))
            future = np.where(back, np.maximum(q[:, 0], q[:, 1]), q[agents, state + 1])
            delta = reward + 0.9 * future - q[agents, pair]
            q[agents, pair] += alpha * np.where(dose & (floor > 0), np.maximum(delta + floor, floor), delta)
            seeks[:, session] += seek
            doses[:, session] += dose
    return seeks, doses


def seeking(seeds):
    rng = np.random.default_rng(0)
    alpha, surge = rng.uniform(0.1, 0.3, 2 * seeds), rng.uniform(0.05, 0.5, 2 * seeds)
    surge[:seeds] = 0
    seeks, _ = _box(rng, alpha, surge, 60, lambda session: (0, 0.5 * (20 <= session < 40), session < 40))
    seeks = seeks.reshape(2, seeds, -1)
    return {"seeking": seeks, "compulsive": seeks[..., 35:40].sum(-1) > seeks[..., 15:20].sum(-1) / 2}


def demand(seeds):
    start, price, _ = (
        each.ravel() for each in np.meshgrid([5, 20], [0, 1, 2, 3, 5], range(seeds), indexing="ij")
    )
    alpha, surge = np.full(len(start), 0.1), np.full(len(start), 0.2)
    _, doses = _box(
        np.random.default_rng(0), alpha, surge, 40, lambda session: (price * (session >= start), 0, 1)
    )
    tested = np.take_along_axis(doses, start[:, None] + np.arange(10, 20), axis=1)
    return {"demand": tested.mean(axis=1).reshape(2, 5, seeds)}


def _pick(rng, values, beta):
    """Softmax between two actions."""
    return (rng.random(len(values)) * (1 + np.exp(beta * (values[:, 0] - values[:, 1]))) < 1).astype(int)


def _stays(actions, given):
    return ((actions[1:] == actions[:-1]) & given[:-1]).sum(axis=0) / given[:-1].sum(axis=0)


def reversal(seeds):
    rng, agents, alpha = np.random.default_rng(0), np.arange(2 * seeds), np.repeat([0.1, 0.5], seeds)
    q, (actions, wins) = np.zeros((2 * seeds, 2)), np.zeros((2, 200, 2 * seeds), bool)
    for trial in range(200):
        actions[trial] = action = _pick(rng, q, 5)
        wins[trial] = rng.random(2 * seeds) < np.where(action == trial // 50 % 2, 0.8, 0.2)
        q[agents, action] += alpha * (wins[trial] - q[agents, action])
    return {
        "choices": np.stack([~actions.T, actions.T], axis=-1).reshape(2, seeds, 200, 2),
        "win_stay": _stays(actions, wins).reshape(2, seeds),
        "lose_shift": 1 - _stays(actions, ~wins).reshape(2, seeds),
    }


class _QLambda:
    def __init__(self, n):
        self.q, self.agents = np.zeros((n, 3, 2)), np.arange(n)

    def values(self, state):
        return self.q[self.agents, state]

    def first_step(self, action, state):
        self.first = action
        self.q[self.agents, 0, action] += 0.5 * (
            0.9 * self.values(state).max(axis=1) - self.q[self.agents, 0, action]
        )

    def second_step(self, state, action, reward):
        value = self.q[self.agents, state, action]
        kept = value == self.values(state).max(axis=1)
        self.q[self.agents, 0, self.first] += 0.5 * 0.9 * kept * (reward - value)
        self.q[self.agents, state, action] += 0.5 * (reward - value)


class _Planner:
    def __init__(self, n):
        self.agents, (self.leads, self.rewards) = np.arange(n), np.zeros((2, n, 2, 2))

    def values(self, state):
        if np.ndim(state):
            return self.rewards[self.agents, state - 1]
        return 0.9 * np.einsum("nas,ns->na", self.leads, self.rewards.max(axis=2))

    def first_step(self, action, state):
        self.leads[self.agents, action] += 0.3 * (np.eye(2)[state - 1] - self.leads[self.agents, action])

    def second_step(self, state, action, reward):
        self.rewards[self.agents, state - 1, action] += 0.3 * (
            reward - self.rewards[self.agents, state - 1, action]
        )


def two_step(seeds, chances):
    """`chances` is [second state, action, walk, trial]."""
    rng, walk, found = np.random.default_rng(0), np.repeat(np.arange(chances.shape[2]), seeds), []
    for model in (_QLambda(len(walk)), _Planner(len(walk))):
        actions, wins, common = np.zeros((3, 200, len(walk)), bool)
        for trial in range(200):
            actions[trial] = first = _pick(rng, model.values(0), 5)
            common[trial] = rng.random(len(walk)) < 0.7
            state = 1 + (first == common[trial])
            model.first_step(first, state)
            second = _pick(rng, model.values(state), 5)
            wins[trial] = rng.random(len(walk)) < chances[state - 1, second, walk, trial]
            model.second_step(state, second, wins[trial])
        found.append([[_stays(actions, paid & way) for way in (common, ~common)] for paid in (wins, ~wins)])
    return {"two_step_stay": np.moveaxis(found, 3, 1).reshape(2, -1, seeds, 2, 2)}
