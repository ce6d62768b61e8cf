"""The experiments' worlds. Parameters set the arm and the cost, so that one kernel serves for all of them.

Their names start with `task_`, to keep clear of any model's.
"""

from itertools import product
from typing import Any

from fastq import World, worlds

PARAMETERS = {
    "task_drug": 1.0,  # the chance that the reinforcer is a drug
    "task_natural": 0.0,  # or a natural reward; what is left is a vehicle, which is neither
    "task_reward": 1.0,
    "task_cost": 0.0,
    "task_cost_chance": 1.0,
}
# Where a cost can fall, against the reinforcer: whether the first of a press's two steps has each of them.
COSTS = {
    "before": {"task_pays_first": 0.0, "task_costs_first": 1.0},
    "with": {"task_pays_first": 1.0, "task_costs_first": 1.0},
    "after": {"task_pays_first": 1.0, "task_costs_first": 0.0},
}
ALWAYS, NEVER = "1", ""
Transitions = list[dict[str, Any]]


def step(
    state: str,
    action: str,
    then: str | None,
    *,
    pays: str = NEVER,
    size: str = "task_reward",
    costs: str = NEVER,
) -> Transitions:
    """An action's outcomes. With no `then`, the trial ends.

    `pays` and `costs` are formulas: 1 if the step gives the reinforcer or risks the cost, and 0 if not.
    """
    reinforcers: list[tuple[str, str, dict[str, bool]]] = [("1", "0", {})]  # chance, reward and flags
    if pays:
        reinforcers = [
            (f"({pays}) * task_drug", size, {"drug": True}),
            (f"({pays}) * task_natural", size, {"natural": True}),
            (f"1 - ({pays}) * (task_drug + task_natural)", "0", {}),
        ]
    charges = [("1", "0")]  # chance and size
    if costs:
        charges = [(f"({costs}) * task_cost_chance", "task_cost"), (f"1 - ({costs}) * task_cost_chance", "0")]
    move = {"state": state, "action": action} | ({"next_state": then} if then else {"terminal": True})
    return [
        move | flags | {"probability": f"({chance}) * ({risk})", "reward": f"{gain} - {loss}"}
        for (chance, gain, flags), (risk, loss) in product(reinforcers, charges)
    ]


def natural_step(state: str, action: str, then: str, reward: float) -> Transitions:
    """A natural reward in either arm."""
    return [{"state": state, "action": action, "next_state": then, "reward": reward, "natural": True}]


def _world(transitions: Transitions, start: str, **parameters: float) -> World:
    """What has no transition is unavailable."""
    offered = {(each["state"], each["action"]) for each in transitions}
    states, actions = (list(dict.fromkeys(each[key] for each in transitions)) for key in ("state", "action"))
    lacking = {state: [each for each in actions if (state, each) not in offered] for state in states}
    formulas = " ".join(f"{each.get('probability')} {each.get('reward')}" for each in transitions)
    return World(
        parameters={name: value for name, value in (PARAMETERS | parameters).items() if name in formulas},
        transitions=transitions,
        unavailable={state: each for state, each in lacking.items() if each},
        start=start,
    )


def seeking(cost: str) -> World:
    """Wait, or press. A press takes two steps, which share the cost and the reinforcer as `COSTS` says."""
    return _world(
        step("box", "wait", "box")
        + step("box", "press", "pause", pays="task_pays_first", costs="task_costs_first")
        + step("pause", "wait", "box", pays="1 - task_pays_first", costs="1 - task_costs_first"),
        start="box",
        **COSTS[cost],
    )


def two_levers(saccharin: float | None = None) -> World:
    """Each lever gives its share of the reinforcer, unless the right one gives `saccharin`."""
    if saccharin:
        right = natural_step("box", "right", "pause", saccharin)
    else:
        right = step("box", "right", "pause", pays=ALWAYS, size="task_right * task_reward")
    return _world(
        step("box", "wait", "box")
        + step("box", "left", "pause", pays=ALWAYS, size="task_left * task_reward")
        + right
        + step("pause", "wait", "box"),
        start="box",
        task_left=1,
        task_right=1,
    )


def cues() -> World:
    """After an interval, the cue or another one, and then the reinforcer."""
    interval = {"state": "interval", "action": "wait"}
    return _world(
        [
            interval | {"next_state": "cue", "probability": "task_cue"},
            interval | {"next_state": "other_cue", "probability": "rest"},
            *step("cue", "wait", None, pays=ALWAYS),
            *step("other_cue", "wait", None, pays=ALWAYS),
        ],
        start="interval",
        task_cue=1,
    )


def two_boxes(natural: float) -> World:
    """The box of exposure, and a new one whose lever gives a natural reward and then its cost."""
    return _world(
        step("box", "wait", "box")
        + step("box", "press", "pause", pays=ALWAYS)
        + step("pause", "wait", "box")
        + step("new_box", "wait", "new_box")
        + natural_step("new_box", "press", "new_pause", natural)
        + step("new_pause", "wait", "new_box", costs=ALWAYS),
        start="box",
    )


def self_administration() -> World:
    """The ready-made task, with the arm's reinforcer."""
    transitions = []
    for each in worlds.self_administration().transitions:
        names = str(each.state), str(each.action), str(each.next_state)
        is_press = each.action != "nothing"
        transitions += step(*names, pays=ALWAYS if each.drug else NEVER, costs=ALWAYS if is_press else NEVER)
    return _world(transitions, start="ready")
