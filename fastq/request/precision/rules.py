"""What float32 needs. Each rule rests on the config and the sweep alone, and never on `seeds` or `record`."""

from collections.abc import Sequence

from fastq.engine.rules import Rules
from fastq.models.rounding import SETTLED, VISIBLE, Extent
from fastq.request.grid import Grid
from fastq.request.precision.magnitudes import constants, may_overflow, size_of
from fastq.request.precision.rates import fastest_rate
from fastq.request.precision.survey import Survey, Values
from fastq.request.ranges import Ranges

MAX_TERMS = 200  # in a trial's or a rollout's total, to keep it within 1e-5
MAX_UPDATES = 40_000  # of one memory, to keep it within 0.1%
MAX_TRIALS = 1000
SMALLEST, LARGEST = 1e-10, 1e6  # far from underflow and overflow, even when summed and squared
# A number whose part in the model is unknown might be a learning rate, a discount or a first value.
PLAIN_SMALLEST, PLAIN_LARGEST, PLAIN_GAP, PLAIN_STATES = 0.01, 100, 5e-4, 16


def enough_precision(grid: Grid, rules: Sequence[Rules], ranges: Sequence[Ranges]) -> str:
    """Each variant has its `rules` and `ranges`. A model that is not traced cannot be judged."""
    swept = {name: Values(values) for name, values in grid.numbers.items()}
    for config, own_rules, own_ranges in zip(grid.variants, rules, ranges, strict=True):
        survey = Survey(config, swept, own_ranges)
        if not (own_rules.programs and _suits_any_model(survey) and _suits_its_model(survey, own_rules)):
            return "float64"
    return "float32"


def _suits_any_model(survey: Survey) -> bool:
    config, extent = survey.config, survey.extent
    has_short_totals = max(config.rollout_steps, config.steps) <= MAX_TERMS
    has_few_updates = extent.updates <= MAX_UPDATES and extent.trials <= MAX_TRIALS
    spans = extent.rewards, *extent.parameters.values()
    is_moderate = all(span.least >= SMALLEST and span.most <= LARGEST for span in spans)
    # Chances must be told from 0, and rewards from each other.
    reward_gap = min(extent.reward_gap, survey.given("natural_reward_boost").from_one)
    is_coarse = survey.least_chance >= VISIBLE and reward_gap >= VISIBLE / 10
    return has_short_totals and has_few_updates and is_moderate and is_coarse


def _suits_its_model(survey: Survey, rules: Rules) -> bool:
    model, extent = survey.config.model, survey.extent
    # A subclass may have changed the rules that its parent spoke for.
    if "suits_float32" not in vars(type(model)) and (
        not _is_plain(survey, rules) or _may_tie(extent, rules) or may_overflow(rules, extent)
    ):
        return False
    return model.suits_float32(extent)


def _is_plain(survey: Survey, rules: Rules) -> bool:
    """Whether the numbers are harmless in any usual part."""
    numbers = [Values(each) for each in constants(rules)]
    numbers += [each for values in survey.parameters.values() for each in values]
    spans = [survey.extent.rewards, *(each.span for each in numbers)]
    return (
        survey.extent.states <= PLAIN_STATES
        and all(span.least >= PLAIN_SMALLEST and span.most <= PLAIN_LARGEST for span in spans)
        and all(each.from_one >= PLAIN_GAP for each in numbers)
    )


def _may_tie(extent: Extent, rules: Rules) -> bool:
    """Whether any model's values can stop moving in float32 while their order still matters."""
    starts = [size_of(node, extent) for name, node in rules.initial.items() if rules.memories[name]]
    errors_rise = extent.loses or any(start and start >= extent.best_reward for start in starts)
    if errors_rise and not extent.noisy:
        return True
    if not (errors_rise or extent.has_rivals):
        return False
    rate = fastest_rate(rules, extent.parameters)
    return extent.shrinkage(rate) > SETTLED and not extent.noise_parts_values(rate)
