"""What a world's diagram says: its outcomes, with a formula for each number that does not stay put."""

from collections import defaultdict
from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastq.arrays import Array
from fastq.config import Config
from fastq.storage.origin import Origin
from fastq.worlds.edges import Edges
from fastq.worlds.formulas import REST, names_in
from fastq.worlds.world import World

FLAGS = ("drug", "natural")


class Arrow(NamedTuple):
    state: int
    action: int
    after: int
    reward: float | str
    flags: tuple[str, ...]
    terminal: bool
    probability: float | str


def task_of(source: xr.Dataset | Config | World) -> tuple[World, set[str]]:
    """The world, and those of its parameters that differ between agents or trials."""
    if isinstance(source, World):
        return source, set()
    if isinstance(source, Config):
        return source.task, _set_by_phases(source)
    if not isinstance(source, xr.Dataset):
        raise TypeError(f"needs a World, a Config or a whole result, not a {type(source).__name__}")
    origin = Origin.of(source)
    configs = list(origin.configs())
    values = configs[0].task.parameters
    varying = {name for name, value in values.items() if len(origin.values(name, value)) != 1}
    varying = varying.union(*map(_set_by_phases, configs))
    for name, (_, field) in configs[0].phase_fields().items():
        if field in values and origin.values(name, values[field]).tolist() != [values[field]]:
            varying.add(field)

    def but_for_those(config: Config) -> World:
        shared = varying & values.keys() & config.task.parameters.keys()
        return config.task.replace(**{name: values[name] for name in shared}) if shared else config.task

    return origin.setting("worlds", but_for_those), varying


def _set_by_phases(config: Config) -> set[str]:
    usual = config.task.parameters
    return {
        name for each in config.phases for name in usual if each.values.get(name, usual[name]) != usual[name]
    }


def final_states(task: World) -> Array:
    """The states that no walk acts in, since only terminal transitions enter them."""
    edges = task.edges
    final = np.setdiff1d(edges.next_state[edges.terminal], edges.next_state[~edges.terminal])
    return final[task.start_probabilities[final] == 0]


def arrows_of(task: World, varying: Set[str], *, all_possible: bool) -> list[Arrow]:
    """The outcomes that an agent can meet, or could with other parameters. Those that are alike are one."""
    edges, final = task.edges.select(task.available.ravel()[task.edges.pair]), final_states(task)
    texts = [
        text if code and text != REST and names_in(text) & varying else ""
        for code, text in enumerate(task.formulas.texts)
    ]
    states, actions = np.divmod(edges.pair, task.shape[1])
    marked = {flag: task.marked_states(flag) for flag in FLAGS}
    chances: dict[tuple[Any, ...], list[float | str]] = defaultdict(list)
    for edge in np.flatnonzero(~np.isin(states, final)).tolist():
        code = edges.probability_formula[edge]
        formula = _rest(edges, edge, texts) if code and task.formulas.texts[code] == REST else texts[code]
        if (chance := formula or float(edges.probability[edge])) or all_possible:
            after = int(edges.next_state[edge])
            flags = tuple(
                f for f in FLAGS if getattr(edges, f)[edge] or (after in final and marked[f][after])
            )
            reward = texts[edges.reward_formula[edge]] or float(edges.reward[edge])
            outcome = int(states[edge]), int(actions[edge]), after, reward, flags, bool(edges.terminal[edge])
            chances[outcome].append(chance)
    return [Arrow._make((*outcome, _total(terms))) for outcome, terms in chances.items()]


def _rest(edges: Edges, edge: int, texts: list[str]) -> str:
    """Empty where what the action's other outcomes leave is always the same."""
    others = np.setdiff1d(np.flatnonzero(edges.pair == edges.pair[edge]), [edge])
    terms = [texts[code] for code in edges.probability_formula[others]]
    if not any(terms):
        return ""
    return f"1 - {terms[0]}" if len(terms) == 1 and not set("+-") & set(terms[0]) else REST


def _total(terms: list[Any]) -> float | str:
    if not any(isinstance(term, str) for term in terms):
        return float(sum(terms))
    return " + ".join(term if isinstance(term, str) else f"{term:.3g}" for term in terms)


def describe(task: World, arrow: Arrow, *, by_state: bool = False, terse: bool = False) -> str:
    """A terse label leaves to the key what the colours already say."""
    facts = _chance(arrow.probability)
    if by_state:
        return "".join(facts)
    facts += [pay(arrow.reward)] if arrow.reward or (arrow.terminal and not (terse and facts)) else []
    flags = arrow.flags[1 if terse and arrow.terminal else 0 :]
    if terse:
        return (", " if arrow.terminal else "\n").join([*facts, *flags]).replace(" = ", "=")
    action = str(task.action_labels[arrow.action]) if task.shape[1] > 1 else ""
    if not arrow.terminal:
        has_formula = isinstance(arrow.reward, str) or isinstance(arrow.probability, str)
        return "\n".join(filter(None, [action, ("\n" if has_formula else ", ").join([*facts, *flags])]))
    entered = [f"to {task.state_labels[arrow.after]}"] if arrow.after != arrow.state else []
    return ": ".join(filter(None, [action, ", ".join([*facts, *flags, *entered])]))


def _chance(probability: float | str) -> list[str]:
    if isinstance(probability, str):
        return [f"p = {probability.replace('-', '−')}"]
    digits = 3 if probability < 0.999 else 9  # enough that a near certainty is not rounded to 1
    return [f"p = {probability:.{digits}g}"] if probability < 1 - 1e-9 else []


def pay(reward: float | str) -> str:
    text = reward.replace("-", "−") if isinstance(reward, str) else f"{'−' * (reward < 0)}{abs(reward):g}"
    return f"r = {text}"
