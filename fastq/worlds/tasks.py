"""The field's usual tasks. Their numbers are parameters, to be set, swept or given by trial."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastq.checks import unknown
from fastq.worlds.world import World


def _gamble(state: str, action: Any, chance: str, win: Any, loss: Any, flag: str = "natural") -> list[Any]:
    step = {"state": state, "action": action, "terminal": True}
    return [
        step | {"probability": chance, "reward": win, flag: True},
        step | {"probability": "rest", "reward": loss},
    ]


def bandit(
    chances: Sequence[float] | Mapping[str, float] = (0.8, 0.2),
    *,
    win_reward: float = 1.0,
    loss_reward: float = 0.0,
    drug_arms: Sequence[int | str] = (),
) -> World:
    """One pull a trial. Arm 0 pays `win_reward` with the chance `p_0`, and otherwise `loss_reward`.

    A dict of chances names the arms.
    """
    arms: dict[Any, float] = dict(chances if isinstance(chances, Mapping) else enumerate(chances))
    for arm in arms:
        if not f"p_{arm}".isidentifier():
            raise ValueError(f"bandit: an arm's name must be one word, not {arm!r}")
    if others := {*drug_arms} - arms.keys():
        raise unknown("arm", others.pop(), map(str, arms))
    flags = {arm: "drug" if arm in drug_arms else "natural" for arm in arms}
    return World(
        parameters={f"p_{arm}": chance for arm, chance in arms.items()}
        | {"win_reward": win_reward, "loss_reward": loss_reward},
        transitions=[
            each
            for arm in arms
            for each in _gamble("choice", arm, f"p_{arm}", "win_reward", "loss_reward", flags[arm])
        ],
        name="bandit",
    )


def seek_take(
    *,
    dose: float = 1.0,
    price: float = 0.0,
    shock: float = 0.0,
    shock_chance: float = 0.0,
    timeout: float = 2.0,
    delivery: float = 1.0,
    alternative: float = 0.1,
) -> World:
    """A seeking lever that brings out a taking lever. A trial is a session of `steps_per_trial` steps.

    Seeking costs `price`. With `shock_chance`, it also costs `shock` and skips the taking. Taking gives the
    drug with the chance `delivery`. Either is followed by a time-out, of `timeout` steps on average.
    Waiting in the box pays `alternative`.
    """
    seek = {"state": "box", "action": "seek"}
    take = {"state": "lever", "action": "take", "next_state": "timeout"}
    wait = {"state": "timeout", "action": "wait"}
    return World(
        parameters={"dose": dose, "price": price, "shock": shock, "shock_chance": shock_chance}
        | {"timeout": timeout, "delivery": delivery, "alternative": alternative},
        transitions=[
            seek | {"next_state": "lever", "probability": "rest", "reward": "-price"},
            seek | {"next_state": "timeout", "probability": "shock_chance", "reward": "-price - shock"},
            take | {"probability": "delivery", "reward": "dose", "drug": True},
            take | {"probability": "rest"},
            {"state": "box", "action": "wait", "next_state": "box", "reward": "alternative", "natural": True},
            wait | {"next_state": "box", "probability": "1 / timeout"},
            wait | {"next_state": "timeout", "probability": "rest"},
        ],
        unavailable={"box": ["take"], "lever": ["seek", "wait"], "timeout": ["seek", "take"]},
        start="box",
        name="seek_take",
    )


def two_step(chances: Sequence[float] = (0.7, 0.3, 0.4, 0.6), *, common: float = 0.7) -> World:
    """Daw and colleagues' task. Action 0 commonly leads left, and 1 right, where each action may pay 1.

    `chances` are `p_left_0`, `p_left_1`, `p_right_0` and `p_right_1`.
    """
    sides = ("left", "right")
    arms = {f"p_{side}_{action}": (side, action) for side in sides for action in (0, 1)}
    if len(chances) != len(arms):
        raise ValueError(f"two_step: needs a chance for each of {', '.join(arms)}, not {len(chances)}")
    first = [
        {"state": "first", "action": 0, "next_state": "left", "probability": "common"},
        {"state": "first", "action": 0, "next_state": "right", "probability": "rest"},
        {"state": "first", "action": 1, "next_state": "right", "probability": "common"},
        {"state": "first", "action": 1, "next_state": "left", "probability": "rest"},
    ]
    return World(
        parameters=dict(zip(arms, chances, strict=True)) | {"common": common},
        transitions=[*first, *(each for name, arm in arms.items() for each in _gamble(*arm, name, 1, 0))],
        start="first",
        name="two_step",
    )


def iowa(*, reward_scale: float = 0.01) -> World:
    """The Iowa Gambling Task, with each card drawn independently.

    A reward is its net dollars times `reward_scale`. Over ten cards, decks A and B lose 250 dollars,
    and C and D win 250.
    """
    decks = {  # each card's gain, and the losses on ten cards
        "A": (100, [150, 200, 250, 300, 350]),
        "B": (100, [1250]),
        "C": (50, [25, 50, 50, 50, 75]),
        "D": (50, [250]),
    }
    cards = [
        {"state": "table", "action": deck, "terminal": True, "reward": f"{gain - loss} * reward_scale"}
        | {"probability": losses.count(loss) / 10 if loss else "rest"}
        for deck, (gain, losses) in decks.items()
        for loss in dict.fromkeys([0, *losses])
    ]
    return World(parameters={"reward_scale": reward_scale}, transitions=cards, name="iowa")


def self_administration(*, dose: float = 0.0, price: float = 1.0, timeout: int = 4) -> World:
    """Keramati and colleagues' task. A trial is a session of `steps_per_trial` steps.

    When `ready`, the `active` lever gives the drug, which pays `dose`, and starts a time-out of `timeout`
    steps. Every press costs `price`, on the `inactive` lever and in the time-out too.
    """
    states = ["ready", *(f"timeout_{number}" for number in range(1, timeout + 1))]
    following = dict(zip(states, [*states[1:], "ready"], strict=True))
    steps = {
        (state, action): {"next_state": "ready" if state == "ready" else following[state], "reward": cost}
        for state in states
        for action, cost in {"nothing": 0, "inactive": "-price", "active": "-price"}.items()
    }
    steps["ready", "active"] = {"next_state": following["ready"], "reward": "dose - price", "drug": True}
    return World(
        parameters={"dose": dose, "price": price},
        transitions=[{"state": state, "action": action} | step for (state, action), step in steps.items()],
        start="ready",
        name="self_administration",
    )
