"""The arrays that kernels are given, and the rows of an agent's working memory."""

from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# What can differ from agent to agent and from phase to phase. A `loss` is 1 - decay rate.
PARAMETERS = (
    "alpha",
    "alpha_negative",
    "gamma",
    "initial_q",
    "addicted",
    "initial_surge",
    "surge_loss",
    "initial_epsilon",
    "epsilon_loss",
    "initial_beta",
    "temperature_loss",
)
INTEGER_ROWS = (
    *("key_low", "key_high", "output_row", "cell"),
    *("home", "state", "action"),
    *("peak_trial", "found_since"),
)
NAMED_ROWS = (
    *INTEGER_ROWS,
    *("surge", "epsilon", "beta", "surge_left", "epsilon_left", "temperature_left"),
    *("draw", "taken", "steps", "rpe_sum", "reward_sum", "overflow"),
    *("last_rpe", "peak_rpe", "change_mean", "change_squares", "change_carry"),
    *PARAMETERS,
)
FIRST_PARAMETER = NAMED_ROWS.index(PARAMETERS[0])
REWARDS = len(NAMED_ROWS)  # what each kind of transition pays follows the parameters
STAGED_TRIALS = 8  # `mean_rpe` is written out this many trials at a time


class Layout(NamedTuple):
    """The first row of each table in training, and the number of rows in all."""

    staged: int
    values: int  # a sweep's cache of each state's value, then 0 for the end of a trial
    q: int
    rpe: int
    counts: int
    rows: int


class Transitions(NamedTuple):
    """A world. Edge (state * actions + action) * outcomes + k is that action's outcome k."""

    states: int
    outcomes: int  # a power of two, as is the length of `start`
    edges: Array  # four for each: next state (`states` if terminal), kind of reward, whether it surges, 0
    thresholds: Array  # cumulative probability of each edge among its action's
    start: Array  # cumulative probability of each state


class Goals(NamedTuple):
    """For each natural state, the states from which it can be entered: a list of checks."""

    bounds: Array  # goal g owns checks bounds[g] to bounds[g + 1]
    states: Array
    misses: Array  # [check, action]: 1 where the action is not the way in


class Cohort(NamedTuple):
    """The agents of one call. Those with the same parameters share a cell."""

    labels: Array
    rows: Array  # of the outputs
    cells: Array
    starts: Array  # [cell, phase]: the first trial, ascending from 0
    parameters: Array  # [PARAMETERS then rewards, cell * phases + phase]


class Series(NamedTuple):
    """Outputs of training, each [agent, everything else], and empty if not wanted."""

    q: Array
    rpe: Array
    q_final: Array
    mean_rpe: Array
    reward: Array
    steps: Array


class Trace(NamedTuple):
    step_state: Array
    step_action: Array
    step_reward: Array
    step_rpe: Array


class Outcomes(NamedTuple):
    found_natural: Array
    found_trial: Array
    rpe_roughness: Array
    peak_rpe_trial: Array


class Training(NamedTuple):
    trials: int
    steps: int  # the most in a trial
    anneals: bool  # whether any agent's epsilon or temperature decays
    layout: Layout
    world: Transitions
    goals: Goals
    cohort: Cohort
    series: Series
    trace: Trace
    outcomes: Outcomes
    signals: Array


# Entries of `signals`: the caller sets the first, and the kernel the second.
STOP, OVERFLOW = 0, 1


class Arrivals(NamedTuple):
    """A world's edges, sorted by the state that they enter. Those that end a trial are last."""

    bounds: Array  # state s is entered by edges bounds[s] to bounds[s + 1]
    sources: Array  # [edge]: state, and state * actions + action
    probability: Array
    start: Array


class Assessments(NamedTuple):
    """Outputs of evaluation, laid out as `Series`."""

    visits: Array
    drug_share: Array
    natural_share: Array
    optimal_share: Array
    regret: Array


class Evaluation(NamedTuple):
    steps: int
    open_states: int  # a rollout ends on entering any later state
    arrivals: Arrivals
    marks: Array  # [drug, natural or reachable, state], 0 or 1
    q_final: Array
    rows: Array
    problems: Array  # for each agent, its row of `gammas` and of the next three
    gammas: Array
    gaps: Array  # these three are a `fastq.worlds.optima.Optimum`
    misses: Array
    forfeits: Array
    out: Assessments
    signals: Array
