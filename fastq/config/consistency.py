"""Checks of a Config's fields against each other."""

from typing import TYPE_CHECKING

import numpy as np

from fastq.config.fields import check_names, check_value
from fastq.config.phase import Phase
from fastq.models import TD
from fastq.models.model import settings
from fastq.worlds.world import World

if TYPE_CHECKING:
    from fastq.config.config import Config


def check_range(config: "Config", dtype: str) -> None:
    own = settings(config.model) | config.task.parameters | {"drug_reward": config.drug_reward}
    if config.if_natural:
        own["natural_reward_boost"] = config.drug_reward * config.natural_reward_boost
    for values in (own, *(phase.values for phase in config.phases)):
        for name, value in values.items():
            if isinstance(value, float) and abs(value) > float(np.finfo(dtype).max):
                raise ValueError(f"{name}: {value} overflows {dtype}")


def check_chain(config: "Config") -> None:
    _check_states(config, "reward_states")
    if config.if_natural:
        _check_states(config, "natural_reward_states")
        _check_trial(config, "natural_onset", config.natural_onset)
        if not np.isfinite(config.drug_reward * config.natural_reward_boost):
            raise ValueError("natural_reward_boost: the natural reward overflows float64")


def _check_states(config: "Config", name: str) -> None:
    if outside := [state for state in getattr(config, name) if state >= config.num_states]:
        allowed = f"num_states={config.num_states} allows 0 to {config.num_states - 1}"
        raise ValueError(f"{name}: state {outside[0]} is not on the chain; {allowed}")


def _check_trial(config: "Config", name: str, trial: int) -> None:
    if trial >= config.num_trials:
        allowed = f"num_trials={config.num_trials} allows 0 to {config.num_trials - 1}"
        raise ValueError(f"{name}: trial {trial} is never reached, so it would do nothing; {allowed}")


def checked_phase(config: "Config", number: int, phase: Phase) -> Phase:
    """With its parameters as the model or the world would hold them."""
    _check_trial(config, f"{phase.name}_start", phase.start)
    if phase.end is not None and phase.end <= phase.start:
        raise ValueError(f"{phase.name}_end: must come after the start, {phase.start}, and is {phase.end}")
    check_names(type(config), type(config.model), phase.world.parameters if phase.world else ())
    try:
        if world := config.world_in(phase):
            _check_world(world, config.world)
    except ValueError as error:
        place = f"{phase.name}_world" if phase.world else phase.name
        raise ValueError(f"{place}: {error}") from None
    for flag in ("drug", "natural"):
        if f"{flag}_reward" in phase.values:
            _check_is_flagged(config, phase, flag)
    try:
        known, given = config.declarations, phase.model_extra or {}
        values = {name: check_value(known, Phase, name, value) for name, value in given.items()}
    except ValueError as error:
        hint = ""
        if "unknown" in str(error) and config.model == TD():
            hint = " (for another model's parameter, give the Config that model=, even if it is swept)"
        raise ValueError(f"phases[{number}]: {error}{hint}") from None
    return phase.model_copy(update=values)


def _check_is_flagged(config: "Config", phase: Phase, flag: str) -> None:
    if not any(getattr(world.edges, flag).any() for world in config.worlds):
        hint = "; set if_natural=True" if flag == "natural" and not config.world else ""
        raise ValueError(f"{phase.name}_{flag}_reward: would do nothing, as no transition is {flag}{hint}")


def _check_world(world: World, usual: World | None) -> None:
    """Memories carry over, so the states and actions must."""
    if usual is None:
        raise ValueError("needs a world= in the Config too; for the chain, that is fastq.worlds.chain()")
    for kind in ("state", "action"):
        own, others = getattr(world, f"{kind}_labels"), getattr(usual, f"{kind}_labels")
        if unshared := [name for name in (*own, *others) if (name in own) != (name in others)]:
            name = unshared[0]
            has, lacks = ("it", "the Config's world") if name in own else ("the Config's world", "it")
            raise ValueError(
                f"{has} has the {kind} {name!r}, and {lacks} does not; give both the same {kind}s. "
                "A state need not be entered, and an action can be unavailable"
            )
        if own != others:
            raise ValueError(f"its {kind}s are in another order; give it {kind}s={list(others)!r:.200}")
