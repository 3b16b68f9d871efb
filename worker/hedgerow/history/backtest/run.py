"""What an engine did with a history: its predictions, their weights, and whatever it could not use."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import LearnerReport, Tally
from hedgerow.engine.policy import Plan, Plans
from hedgerow.events import limits
from hedgerow.history.keeping import Unkept
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History, Outcomes
from hedgerow.history.read.options import count, quote


@dataclass(kw_only=True)
class Predictions:
    """A table with a row for each round, and the learners that filled it. NaN marks a cell with nothing in it."""

    values: Floats
    """Each round's last prediction, with a column for each component: a class, a quantile, or the one number."""
    bounds: dict[float, Floats]
    """Each round's interval, by coverage."""
    chances: dict[str, Floats]
    """Each round's probability of an outcome above a threshold, by threshold."""
    learners: list[LearnerReport]
    """The learners as the history leaves them."""
    parts: dict[int, dict[str, float]] = field(default_factory=dict)
    """By row, a total's parts, which add up to its value."""


@dataclass
class Refreshed(Predictions):
    """The further predictions that `refresh` made, in the order in which it made them."""

    rounds: Ints
    """The history's round that each row predicts again, or -1 if the engine had that round before the history."""
    earlier: list[tuple[str, int]]
    """The stream and the target of each row whose round is -1."""
    horizons: NDArray[np.object_]


@dataclass
class Run(Predictions):
    """What one set of policies made of a history. Its rows are the history's rounds."""

    plans: Plans
    refreshed: Refreshed
    taken: NDArray[np.bool_]
    """Which of the history's forecasts the engine took."""
    outcomes: Floats
    """Each round's last outcome that the policy allows, unless the engine dropped the round."""
    releases: Outcomes
    """The outcomes and revisions that the policy allows."""
    unkept: Unkept
    unmatched: int
    """How many targets had an outcome and no round."""
    weights: Floats
    """The weights of each round's last prediction, laid out like the history's forecasts. Empty unless asked for."""
    weighted: Ints
    """The expert of each weight. -1 marks a place that is not used."""
    bias: Floats
    """The bias in each round's last prediction. Empty unless the weights were asked for."""
    set_aside: dict[int, list[str]]
    """By round, the experts whose forecasts were judged absurd."""
    doubted: dict[str, list[int]]
    """By stream, the targets whose outcome a learner took for a false reading when it first came."""
    trail: list[tuple[int, LearnerReport]]
    """Learners as they were along the way, once scored, each with its position among the history's."""
    rejected: Counter[str]
    examples: list[str]
    tally: Tally
    part_troubles: list[str] = field(default_factory=list)
    """What kept totals and periods from using their parts, in words."""

    @property
    def rule(self) -> str:
        return ", ".join(dict.fromkeys(learner.rule for learner in self.learners))

    def scored(self, rounds: slice | Ints) -> NDArray[np.bool_]:
        """Which of these rounds have both a prediction and an outcome."""
        return np.asarray(~np.isnan(self.outcomes[rounds]) & ~np.isnan(self.values[rounds]).all(axis=1))

    def scoring_only(self, rounds: NDArray[np.bool_]) -> "Run":
        """The same run, with every other round left unscored."""
        return replace(self, outcomes=np.where(rounds, self.outcomes, np.nan))

    def followers(self, history: History, rounds: Ints) -> Iterator[tuple[Plan, NDArray[np.bool_]]]:
        """Each plan in use, and which of these rounds are of a stream that follows it."""
        plans = [self.plans.match(stream) for stream in history.streams]
        streams = history.stream_of[history.rounds.learner[rounds]]
        for plan in dict.fromkeys(plans):
            yield plan, np.array([each is plan for each in plans])[streams]

    def warnings(self) -> list[str]:
        """What was not used, in words: events, rounds, experts and settings."""
        lines = self.examples.copy()
        if rejected := self.rejected.total():
            lines.insert(0, f"The engine rejected {count(rejected, 'event')}, as a worker would. For example:")
        lines += self.unkept.warnings() + self.part_troubles
        if dropped := self.tally.dropped["round"]:
            cause = "a stream was at its policy's `open_rounds`, or no forecast named the outcome's class"
            lines.append(f"Dropped {count(dropped, 'round')} unscored: {cause}.")
        if dropped := self.tally.dropped["expert"]:
            lines.append(f"Dropped {count(dropped, 'expert')}: a learner keeps at most {limits.EXPERTS:,}.")
        if dropped := self.tally.dropped["horizon"]:
            lines.append(f"Dropped {count(dropped, 'learner')}: a stream keeps at most {limits.HORIZONS:,} horizons.")
        if expired := ", ".join(count(number, what) for what, number in self.tally.expired.items() if number):
            lines.append(f"The policy's `expire` removed {expired}.")
        return lines + list(dict.fromkeys(_idle_priors(self.plans)))


def _idle_priors(plans: Plans) -> Iterator[str]:
    """An expert who is not named gets the mean prior, so a prior in which all weights are equal favours nobody."""
    for prior in (plan.policy.prior for plan in plans.all):
        if len(set(prior.values())) == 1:
            cause = f"it names {quote(next(iter(prior)))} alone" if len(prior) == 1 else "its weights are all equal"
            yield (
                f"The `prior` changes nothing: {cause}, and an expert that is not named gets the mean of those that "
                "are. Name the other experts too, with other weights."
            )


class Coverage(NamedTuple):
    rounds: int
    share: float
    width: float


def coverage_of(bounds: Floats, outcomes: Floats) -> Coverage | None:
    """How often these intervals held their outcomes, and their mean width."""
    judged = ~np.isnan(outcomes + bounds[:, 0])
    if not judged.any():
        return None
    held = (bounds[:, 0] <= outcomes) & (outcomes <= bounds[:, 1])
    return Coverage(int(judged.sum()), float(held[judged].mean()), float(np.diff(bounds[judged]).mean()))
