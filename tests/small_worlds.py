"""Small worlds of the kinds that papers draw."""

from fastq import Config, World, worlds


def go(state, action, after=None, p=1.0, r=0.0, **flags):
    place = {"terminal": True} if after is None else {"next_state": after}
    return {"state": state, "action": action, "probability": p, "reward": r, **place, **flags}


def gamble(state, action, p, win=1.0, miss=0.0, **flags):
    return [go(state, action, p=p, r=win, **flags), go(state, action, p=1 - p, r=miss)]


TASKS = {
    "chain": Config(if_natural=True).task,
    "bandit": World(transitions=[row for arm in range(4) for row in gamble("choice", arm, (arm + 1) / 5)]),
    "iowa": World(
        transitions=[
            go("table", deck, p=p, r=r)
            for deck, outcomes in {
                "A": {100: 0.5, -50: 0.1, -100: 0.1, -150: 0.1, -200: 0.1, -250: 0.1},
                "B": {100: 0.9, -1150: 0.1},
                "C": {50: 0.5, 25: 0.1, 0: 0.3, -25: 0.1},
                "D": {50: 0.9, -200: 0.1},
            }.items()
            for r, p in outcomes.items()
        ]
    ),
    "two_step": World(
        transitions=[
            *(go("first", "left", after, p) for after, p in (("pink", 0.7), ("blue", 0.3))),
            *(go("first", "right", after, p) for after, p in (("pink", 0.3), ("blue", 0.7))),
            *gamble("pink", "left", 0.25),
            *gamble("pink", "right", 0.75),
            *gamble("blue", "left", 0.4),
            *gamble("blue", "right", 0.6),
        ],
        start="first",
    ),
    "seek_take": World(
        transitions=[
            go("seeking", "press", "taking", 0.6, -0.1),
            go("seeking", "press", "time out", 0.3, -3),
            go("seeking", "press", "seeking", 0.1, -0.1),
            go("seeking", "rest", r=0.2, natural=True),
            go("taking", "press", "time out", r=1, drug=True),
            go("taking", "rest", "taking"),
            go("time out", "press", "time out", r=-0.1),
            go("time out", "rest", "seeking", 0.5),
            go("time out", "rest", p=0.5),
        ],
        start="seeking",
    ),
    "cage": World(
        transitions=[
            go("cage", "left", "lever"),
            go("cage", "right", "wheel"),
            go("lever", "left", r=1, drug=True),
            go("lever", "right", "cage"),
            go("wheel", "left", "cage"),
            *gamble("wheel", "right", 0.6, 4, natural=True),
        ],
        start="cage",
    ),
    "corridor": worlds.corridor(),
    "random_walk": worlds.random_walk(),
}
