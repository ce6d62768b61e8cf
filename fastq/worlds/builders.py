"""Ready-made worlds."""

from collections.abc import Sequence
from typing import Literal

from fastq.worlds.world import MAX_STATES, Transition, World

CHAIN_MOVES = {"forward": 1, "backward": -1, "stay": 0}


def chain(
    num_states: int = 10,
    num_actions: int = 3,
    *,
    drug_states: Sequence[int] = (0, 9),
    natural_states: Sequence[int] = (),
    drug_reward: float = 1.0,
    natural_reward: float = 2.0,
    reward_on: Literal["arrival", "departure"] = "arrival",
) -> World:
    """The paper's chain. A move off either end stays in place."""
    if reward_on not in ("arrival", "departure"):
        raise ValueError(f"reward_on: must be 'arrival' or 'departure', not {reward_on!r}")
    if not (1 <= num_states <= MAX_STATES and 1 <= num_actions <= len(CHAIN_MOVES)):
        raise ValueError(
            f"a chain has 1 to {MAX_STATES:,} states and 1 to 3 actions, not {num_states} and {num_actions}"
        )
    transitions, drugs, naturals = [], set(drug_states), set(natural_states)
    for state in range(num_states):
        for action, move in list(CHAIN_MOVES.items())[:num_actions]:
            after = min(max(state + move, 0), num_states - 1)
            payer = after if reward_on == "arrival" else state
            drug, natural = payer in drugs, payer in naturals
            reward = drug * drug_reward + natural * natural_reward
            step = {"state": state, "action": action, "next_state": after}
            transitions.append(step | {"reward": reward, "drug": drug, "natural": natural})
    return World(
        transitions=transitions, drug_states=drug_states, natural_states=natural_states, name="chain"
    )


def choice(drug_reward: float = 0.8, natural_reward: float = 1.0) -> World:
    """One choice a trial, between a drug and a natural alternative."""
    transitions = [
        Transition(state="choice", action="drug", reward=drug_reward, drug=True, terminal=True),
        Transition(state="choice", action="alternative", reward=natural_reward, natural=True, terminal=True),
    ]
    return World(transitions=transitions, start="choice", name="choice")


def corridor(num_states: int = 5, reward: float = 1.0, *, drug: bool = True) -> World:
    """Redish's task: one action leads through a row of states to a drug or a natural reward."""
    steps = [
        {"state": state, "action": "forward", "next_state": state + 1} for state in range(num_states - 1)
    ]
    dose = Transition(
        state=num_states - 1, action="forward", terminal=True, reward=reward, drug=drug, natural=not drug
    )
    return World(transitions=[*steps, dose], start=0, name="drug" if drug else "natural")


def random_walk(num_states: int = 5) -> World:
    """Sutton and Barto's example 6.2: drift from the middle, and earn 1 by leaving on the right."""
    transitions = [
        {
            "state": state,
            "action": "drift",
            "next_state": min(max(after, 0), num_states - 1),
            "probability": 0.5,
            "reward": float(after == num_states),
            "terminal": after in (-1, num_states),
        }
        for state in range(num_states)
        for after in (state - 1, state + 1)
    ]
    return World(transitions=transitions, start=num_states // 2, name="random_walk")
