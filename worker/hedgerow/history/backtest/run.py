"""What a backtest found."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.plans import Plans
from hedgerow.engine.report import LearnerReport
from hedgerow.engine.tally import Tally
from hedgerow.events import limits
from hedgerow.history.keeping import Unkept
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import Outcomes
from hedgerow.history.read.options import count


@dataclass
class Refreshed:
    """The predictions that `refresh` made, in the order in which it did. The fields are those of `Run`."""

    rounds: Ints
    """The history's round that each predicts again, or -1 where the engine had it before the history."""
    earlier: list[tuple[str, int]]
    """The stream and the target of each of the latter."""
    horizons: NDArray[np.object_]
    values: Floats
    bounds: dict[float, Floats]
    chances: dict[str, Floats]
    learners: list[LearnerReport]


@dataclass
class Run:
    """What one set of policies made of a history."""

    plans: Plans
    values: Floats
    """Each round's last prediction, with a column for each component. NaN where there is none."""
    bounds: dict[float, Floats]
    """Each round's interval, by coverage."""
    chances: dict[str, Floats]
    """Each round's probability of an outcome above a threshold, by threshold."""
    refreshed: Refreshed
    taken: NDArray[np.bool_]
    """Which of the history's forecasts the engine took."""
    outcomes: Floats
    """Each round's last outcome that the policy allows, unless the engine dropped the round."""
    releases: Outcomes
    """Those that the policy allows."""
    unkept: Unkept
    unmatched: int
    """How many targets had an outcome and no round."""
    weights: Floats
    """Of each round's last prediction, in the places of the round's forecasts. Empty unless they were asked for."""
    weighted: Ints
    """The expert of each weight. -1 marks a place that is not used."""
    bias: Floats
    """Of each round's last prediction. It comes with the weights."""
    set_aside: dict[int, list[str]]
    """By round, the experts whose forecasts were judged absurd."""
    doubted: dict[str, list[int]]
    """By stream, the targets whose outcome a learner took for a false reading when it first came."""
    learners: list[LearnerReport]
    trail: list[tuple[int, LearnerReport]]
    """Learners as they were along the way, once scored, each with its position among the history's."""
    rejected: Counter[str]
    examples: list[str]
    tally: Tally

    @property
    def rule(self) -> str:
        return ", ".join(dict.fromkeys(learner.rule for learner in self.learners))

    def scored(self, rounds: slice) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.outcomes[rounds]) & ~np.isnan(self.values[rounds]).all(axis=1))

    def warnings(self) -> list[str]:
        """What was not used, in words."""
        lines = self.examples.copy()
        if rejected := self.rejected.total():
            lines.insert(0, f"The engine rejected {count(rejected, 'event')}, as a worker would. For example:")
        lines += self.unkept.warnings()
        if dropped := self.tally.dropped["round"]:
            cause = "a stream was at its policy's `open_rounds`, or no forecast named the outcome's class"
            lines.append(f"Dropped {count(dropped, 'round')} unscored: {cause}.")
        if dropped := self.tally.dropped["expert"]:
            lines.append(f"Dropped {count(dropped, 'expert')}: a learner keeps at most {limits.EXPERTS:,}.")
        if dropped := self.tally.dropped["horizon"]:
            lines.append(f"Dropped {count(dropped, 'learner')}: a stream keeps at most {limits.HORIZONS:,} horizons.")
        if expired := ", ".join(count(number, what) for what, number in self.tally.expired.items() if number):
            lines.append(f"The policy's `expire` removed {expired}.")
        return lines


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
