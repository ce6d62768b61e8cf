"""The configurations on which the engine must match the reference, and the GPU the CPU."""

import numpy as np

from fastq import Config, Phase, World, models
from tests.own_models import Everything, Sticky

STRATEGIES = ("greedy", "epsilon_greedy", "boltzmann")
LEARNERS = [
    ("sweep", "q_learning"),
    ("sweep", "expected_sarsa"),
    ("walk", "q_learning"),
    ("walk", "sarsa"),
    ("walk", "expected_sarsa"),
]


def random_world(seed, actions, most_outcomes, reward_seed=0, states=None):
    rng, rewards = np.random.default_rng(seed), np.random.default_rng([seed, reward_seed])
    drawn = int(rng.integers(2, 9))
    states = states or drawn
    transitions = []
    for state, action in np.ndindex(states, actions):
        first = state == action == 0
        count = most_outcomes if first else rng.integers(1, most_outcomes + 1)
        for probability in rng.dirichlet(np.ones(count)):
            kind = {(0, 0): "drug", (1, 0): "natural"}.get((state, action)) or rng.choice(
                ["drug", "natural", *[""] * 8]
            )
            transitions.append(
                {
                    "state": state,
                    "action": action,
                    "next_state": rng.integers(states),
                    "probability": probability,
                }
                | {"reward": rewards.normal(), "drug": kind == "drug", "natural": kind == "natural"}
                | {"terminal": rng.random() < 0.15}
            )
    start = dict(zip(rng.permutation(states)[:2].tolist(), (0.3, 0.7), strict=True))
    return World(transitions=transitions, states=range(states), actions=range(actions), start=start)


def random_config(seed, protocol, learner, strategy, actions=5, most_outcomes=3, states=None):
    """Phases are listed out of order, and touch every kind of field."""
    u = np.random.default_rng(seed).uniform
    return Config(
        world=random_world(seed, actions, most_outcomes, 0, states),
        protocol=protocol,
        learner=learner,
        exploration_strategy=strategy,
        alpha=u(0.05, 0.9),
        gamma=u(0, 0.95),
        epsilon=u(),
        epsilon_decay=u(0.9, 1),
        temperature=u(0.1, 3),
        temperature_decay=u(0.9, 1),
        initial_q=u(-1, 1),
        initial_dopamine_surge=u(0, 2),
        dopamine_decay_rate=u(0.5, 1),
        surge_on="all" if u() < 0.2 else "drug",
        num_trials=21,
        steps_per_trial=int(u(1, 15)),
        rollout_steps=int(u(1, 30)),
        phases=[
            Phase(
                start=14,
                world=random_world(seed, actions, most_outcomes, 1, states),
                natural_reward=u(),
                addicted=True,
            ),
            Phase(
                start=6,
                drug_reward=-u(),
                addicted=False,
                alpha_negative=u(),
                epsilon=u(),
                temperature=u(0.1, 1),
            ),
            Phase(
                start=10,
                alpha=u(),
                gamma=u(0, 0.95),
                initial_dopamine_surge=u(),
                dopamine_decay_rate=u(0.8, 1),
            ),
        ],
        dtype="float64",
    )


def parametric_world(seed, states, actions, name="world"):
    """With formulas, zero chances at the ends of their ranges, and unavailable actions."""
    rng = np.random.default_rng([seed, len(name)])
    unavailable = {
        state: rng.permutation(actions)[: rng.integers(actions)].tolist() for state in range(states)
    }
    transitions = [
        {"state": state, "action": action, "next_state": int(rng.integers(states)), "probability": chance}
        | {"reward": [rng.normal(), "pay", "p * pay - cost"][rng.integers(3)], "terminal": rng.random() < 0.2}
        | {["drug", "natural"][rng.integers(2)]: rng.random() < 0.4}
        for state in range(states)
        for action in range(actions)
        if action not in unavailable[state]
        for chance in [[1], [0.3, 0.7], ["p", "rest"], ["rest", "p / 2", "(1 - r) / 2"]][
            rng.integers(4) if state else 3
        ]
    ]
    transitions[0]["reward"] = "p * pay - cost"
    return World(
        transitions=transitions,
        parameters={"p": 0.6, "r": 0.3, "pay": -1.5, "cost": 0.2},
        unavailable=unavailable,
        states=range(states),
        actions=range(actions),
        start={0: 0.5, states - 1: 0.5} if states > 1 else {0: 1},
        name=name,
    )


def chain(**fields):
    return Config(**{"if_natural": True, "num_trials": 30, "dtype": "float64"} | fields)


CHAINS = {
    **{
        f"{strategy}, {ties} ties": chain(exploration_strategy=strategy, tie_break=ties)
        for strategy in STRATEGIES
        for ties in ("first", "random")
    },
    "published": Config.published(if_natural=True, dtype="float64"),
    "read literally": chain(surge_on="all", reward_on="departure"),
    "not addicted": chain(addicted=False, initial_q=3.0, natural_onset=11),
    "drug and natural at once": chain(
        num_states=4, reward_states=[1], natural_reward_states=[1, 3], drug_reward=-0.7
    ),
    "one state": chain(num_states=1, reward_states=[0], if_natural=False, num_trials=1),
    "long": chain(num_states=37, rollout_stops_at_end=True, dopamine_decay_rate=0, initial_q=-1.0),
    "extinction": chain(
        phases=[Phase(start=9, drug_reward=0), Phase(start=20, natural_reward=5)], natural_onset=4
    ),
    "one action": chain(num_actions=1),
    "two actions": chain(num_actions=2),
    "walk": chain(protocol="walk", steps_per_trial=17),
    "expected SARSA": chain(
        learner="expected_sarsa", exploration_strategy="boltzmann", temperature_decay=0.97
    ),
}
WORLDS = {
    f"{protocol}, {learner}, {strategy}": (protocol, learner, strategy)
    for protocol, learner in LEARNERS
    for strategy in STRATEGIES[1:]
}
MODELS = {
    type(model).__name__: Config(
        model=model, world=random_world(4, 3, 2), num_trials=12, steps_per_trial=9, dtype="float64"
    )
    for model in (Sticky(), Everything(), models.QLambda(surge=0.5), models.ActorCritic(), models.Planner())
}
