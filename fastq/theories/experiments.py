"""The seven experiments: what rats do, and what a model must do to match them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import xarray as xr

from fastq.theories import preferences, protocols
from fastq.theories.apparatus import COSTS
from fastq.theories.protocols import DRUG, NATURAL, Outcome


class Test(NamedTuple):
    """An effect, from the scores by arm and exposure. It is 0 where there is none."""

    words: str
    effect: Callable[[xr.DataArray], xr.DataArray]


def growth(scores: xr.DataArray, arm: str) -> xr.DataArray:
    return scores.sel(arm=arm, exposure="long") - scores.sel(arm=arm, exposure="short")


PRESENT = Test("Drug, after long exposure", lambda scores: scores.sel(DRUG))
PREFERRED = Test("Drug, after long exposure, less a half", lambda scores: scores.sel(DRUG) - 0.5)
SPECIFIC = Test(
    "Drug less natural, after long exposure", lambda scores: scores.sel(DRUG) - scores.sel(NATURAL)
)
GROWS = Test("Long less short exposure, with the drug", lambda scores: growth(scores, "drug"))
GROWS_MORE = Test(
    "That change, less the natural arm's", lambda scores: growth(scores, "drug") - growth(scores, "natural")
)


@dataclass(frozen=True, kw_only=True)
class Experiment:
    title: str
    in_rats: str
    protocol: str
    score: str
    run: Callable[..., Outcome]
    costs: tuple[str, ...] = ("",)  # if there is a cost, where it can fall; `run` then takes that too
    tests: tuple[Test, ...]
    margin: float  # that each effect must exceed; a smaller one would not be the phenomenon
    course: tuple[str, str] | None = None  # the labels of its figure's axes

    @property
    def deciding_exposures(self) -> tuple[str, ...]:
        """Those that its tests and controls read. The others are run only for the report."""
        return ("short", "long") if GROWS in self.tests or GROWS_MORE in self.tests else ("long",)

    @property
    def needs_a_drug_effect(self) -> bool:
        """Whether a test compares the arms, which are the same to a model that takes a drug as any reward."""
        return SPECIFIC in self.tests or GROWS_MORE in self.tests


PUNISHMENT = Experiment(
    title="Resistance to punishment",
    in_rats="After long exposure only, seeking goes on despite a shock, in a minority of rats "
    "(Vanderschuren and Everitt 2004; Deroche-Gamonet et al. 2004).",
    protocol="The agent can wait, or press for the reinforcer. After exposure it has a free hour, and then "
    "an hour a day with a shock on half of its presses. The shock rises by √2 a day, from a quarter of the "
    "natural reward to 4,096 times it.",
    score="Punished over baseline seeking, at most 1, averaged over the shocks",
    run=protocols.punishment,
    costs=tuple(COSTS),
    tests=(GROWS, GROWS_MORE),
    margin=0.02,  # about a fifth more shock
    course=("Shock, in natural rewards", "Punished over baseline seeking"),
)
DOSE_REDUCTION = Experiment(
    title="Dose reduction",
    in_rats="They learn that one lever's dose has shrunk, and shift away from it (Marks et al. 2010).",
    protocol="Two levers give the same reinforcer. After exposure, one pays a quarter as much, for 20 daily "
    "hours; a surge stays as it was. Each agent is run with either lever reduced. Where the drug pays "
    "more than the natural reward, a control has a natural reward as large.",
    score="Share of the last 10 days whose first press is on the unchanged lever",
    run=preferences.dose_reduction,
    tests=(PREFERRED,),
    margin=0.05,
    course=("Day after the reduction", "First press on the unchanged lever"),
)
SACCHARIN = Experiment(
    title="Drug against saccharin",
    in_rats="94% prefer saccharin to cocaine (Lenoir et al. 2007).",
    protocol="After exposure, a second lever gives a larger natural reward. For 12 daily hours the agent has "
    "each lever in turn, and must try the new one. For 20 more, it has both.",
    score="Share of the last 10 days whose first press is for the larger reward",
    run=preferences.saccharin,
    tests=(PREFERRED,),
    margin=0.05,
    course=("Day of choice", "First press for saccharin"),
)
BLOCKING = Experiment(
    title="Blocking",
    in_rats="A cue that already predicts cocaine blocks learning about another (Panlilio et al. 2007).",
    protocol="In each trial, an interval leads to a cue and then to the reinforcer. After exposure come 150 "
    "trials with a compound, at twice the learning rate; the added cue's weight is half of the change in "
    "value. A control has had the same exposure with another cue.",
    score="Share of the control's weight that is blocked; above 1, the added cue inhibits",
    run=protocols.blocking,
    tests=(PRESENT,),
    margin=0.5,
)
DEMAND = Experiment(
    title="Demand",
    in_rats="Demand for cocaine becomes less elastic with experience (Christensen et al. 2008).",
    protocol="As for punishment, but every press pays a price. To these models a price and a shock are both "
    "negative rewards, so the two experiments are not independent.",
    score="log₂ of the price that halves intake, in natural rewards; 12 if none does",
    run=protocols.demand,
    costs=tuple(COSTS),
    tests=(GROWS, GROWS_MORE),
    margin=0.25,  # about a fifth more price
    course=("Price, in natural rewards", "Intake, over that when free"),
)
ESCALATION = Experiment(
    title="Escalation",
    in_rats="First-hour intake rises with 6 hours' access a day, and not with 1 (Ahmed and Koob 1998).",
    protocol="Keramati and colleagues' task, with 900 steps an hour for every model: an active lever with a "
    "time-out of four steps, and an inactive one. After an hour of training come 20 days of 1 hour (short) "
    "or of 6 (long).",
    score="Fitted rise in first-hour intake over the 20 days, as a share of its mean",
    run=protocols.escalation,
    tests=(PRESENT, GROWS, SPECIFIC),
    margin=protocols.LEAST_RISE,
    course=("Day", "Intake in the first hour"),
)
BLUNTING = Experiment(
    title="Blunted natural reward",
    in_rats="Reward thresholds rise with long access to cocaine (Ahmed et al. 2002).",
    protocol="After exposure, the agent has four daily hours in a new box. There a press gives the natural "
    "reward, takes a step longer than waiting, and costs 0, ¼, ½ and then ¾ of it. Naive agents have had as "
    "long with a lever that gave nothing.",
    score="Share of the available rewards earned: a naive agent's, less its own",
    run=protocols.blunting,
    tests=(PRESENT, SPECIFIC),
    margin=0.05,
    course=("Cost, in natural rewards", "Share of the rewards earned"),
)
EXPERIMENTS = {
    "punishment": PUNISHMENT,
    "dose_reduction": DOSE_REDUCTION,
    "saccharin": SACCHARIN,
    "blocking": BLOCKING,
    "demand": DEMAND,
    "escalation": ESCALATION,
    "blunting": BLUNTING,
}
