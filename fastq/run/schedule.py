"""Each cell's parameters and rewards in each stretch of trials, as the kernel reads them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastq.config import Config, Phase
from fastq.engine.layout import PARAMETERS, Array
from fastq.engine.training import LARGEST_BETA

PHASE_FIELDS = [name for name in Phase.model_fields if name not in ("name", "start", "world")]

# The fields that can differ between the lanes of one vector.
LANE_FIELDS = {*PHASE_FIELDS, "start", "initial_q", "natural_reward_boost", "natural_onset"}


class RewardKinds(NamedTuple):
    """The sets of transitions that always pay alike."""

    rewards: Array  # [kind, 0 or the number of a phase with a world, from 1]
    drug: Array
    natural: Array


class Schedule(NamedTuple):
    starts: Array  # [cell, stretch]
    parameters: Array  # [parameter, cell * stretches + stretch], in the Config's dtype
    final_gamma: Array  # [cell], and [kind, cell], in float64
    final_rewards: Array
    anneals: bool


def schedule(config: Config, kinds: RewardKinds, swept: Mapping[str, Array], cells: int) -> Schedule:
    """`swept` has the value of each swept field in each cell."""

    def value_of(holder: Config | Phase, field: str) -> Any:
        name = f"{holder.name}_{field}" if isinstance(holder, Phase) else field
        return swept[name][:, None] if name in swept else getattr(holder, field, None)

    phase_starts = [value_of(phase, "start") for phase in config.phases]
    onset = value_of(config, "natural_onset") if config.if_natural else 0
    moments = [0, *phase_starts, *([onset] if np.any(onset) else [])]
    starts = np.sort(np.hstack([np.full((cells, 1), moment, np.int32) for moment in moments]), axis=1)

    # NaN stands for a value that is not set: the world's own reward, or alpha.
    values = {field: value_of(config, field) for field in PHASE_FIELDS}
    values["alpha_negative"] = np.nan if values["alpha_negative"] is None else values["alpha_negative"]
    if config.world:
        values |= {"drug_reward": np.nan, "natural_reward": np.nan}
    else:
        values["natural_reward"] = values["drug_reward"] * value_of(config, "natural_reward_boost")
    values["world"] = 0

    # Of the phases that have begun and that set a field, the one that began last wins.
    since: dict[str, Any] = dict.fromkeys(values, 0)
    for number, (phase, start) in enumerate(zip(config.phases, phase_starts, strict=True), start=1):
        changes = {"world": number, "drug_reward": np.nan, "natural_reward": np.nan} if phase.world else {}
        changes |= {field: value for field in PHASE_FIELDS if (value := value_of(phase, field)) is not None}
        for field, value in changes.items():
            applies = (since[field] <= start) & (start <= starts)
            values[field] = np.where(applies, value, values[field])
            since[field] = np.where(applies, start, since[field])
    if np.any(onset):
        values["natural_reward"] = np.where(starts >= onset, values["natural_reward"], 0)

    rewards = _rewards(
        kinds, *(np.atleast_2d(values[name]) for name in ("world", "drug_reward", "natural_reward"))
    )
    parameters = np.empty((len(PARAMETERS) + len(rewards), *starts.shape), config.dtype)
    with np.errstate(over="ignore"):  # the kernel reports what overflows
        columns = _columns(values | {"initial_q": value_of(config, "initial_q")})
        for row, name in enumerate(PARAMETERS):
            parameters[row] = columns[name]
        parameters[len(PARAMETERS) :] = rewards
    return Schedule(
        starts,
        parameters.reshape(len(parameters), -1),
        np.atleast_2d(values["gamma"])[:, -1],
        rewards[..., -1],
        anneals=bool(np.any(columns["epsilon_loss"]) or np.any(columns["temperature_loss"])),
    )


def _rewards(kinds: RewardKinds, world: Array, drug_reward: Array, natural_reward: Array) -> Array:
    """[kind, cell, stretch]. A transition with both flags counts its own reward as the drug's."""
    own, drug, natural = kinds.rewards[:, world], kinds.drug[:, None, None], kinds.natural[:, None, None]
    as_drug = np.where(np.isnan(drug_reward), own, drug_reward)
    as_natural = np.where(np.isnan(natural_reward), own * ~drug, natural_reward)
    return np.where(drug, as_drug, 0) + np.where(natural, as_natural, 0) + own * ~(drug | natural)


def _columns(values: dict[str, Any]) -> dict[str, Any]:
    return values | {
        "alpha_negative": np.where(
            np.isnan(values["alpha_negative"]), values["alpha"], values["alpha_negative"]
        ),
        "initial_surge": values["initial_dopamine_surge"],
        "surge_loss": 1 - values["dopamine_decay_rate"],
        "initial_epsilon": values["epsilon"],
        "epsilon_loss": 1 - values["epsilon_decay"],
        "initial_beta": np.minimum(np.divide(1 / math.log(2), values["temperature"]), LARGEST_BETA),
        "temperature_loss": 1 - values["temperature_decay"],
    }
