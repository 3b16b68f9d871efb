"""What a backtest found, and the gathering of it from an engine."""

from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hedgerow.engine.engine import Engine
from hedgerow.engine.plans import Plans
from hedgerow.engine.report import LearnerReport
from hedgerow.engine.tally import Tally
from hedgerow.events import limits
from hedgerow.events.targets import parse_time, spell
from hedgerow.events.types import Advice, Outcome, Prediction, Reason, RejectedError
from hedgerow.history.events import label
from hedgerow.history.read.cells import Ints
from hedgerow.history.read.model import History
from hedgerow.history.read.numbers import Floats
from hedgerow.history.read.options import HistoryError, count, quote

EXAMPLES = 5  # Of rejected events, kept to be shown.


@dataclass
class Run:
    """What one set of policies made of a history."""

    plans: Plans
    values: Floats
    """Each round's last prediction, with a column for each component. NaN where there is none."""
    bounds: dict[float, Floats]
    """Each round's interval, by coverage."""
    taken: NDArray[np.bool_]
    """Which of the history's forecasts the engine took."""
    outcomes: Floats
    """Each round's outcome, where the engine took it and did not drop the round."""
    weights: Floats
    """Of each of the history's forecasts in its round's last prediction, or NaN. Empty unless they were asked for."""
    bias: Floats
    """Of each round's last prediction. It comes with the weights."""
    set_aside: dict[int, list[str]] = field(default_factory=dict)
    """By round, the experts whose forecasts were judged absurd."""
    learners: list[LearnerReport] = field(default_factory=list)
    trail: list[tuple[int, LearnerReport]] = field(default_factory=list)
    """Learners as they were along the way, once scored, each with its position among the history's."""
    rejected: Counter[Reason] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)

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
        if dropped := self.tally.dropped["round"]:
            cause = f"a stream keeps at most {limits.OPEN_ROUNDS:,} open, or no forecast named the outcome's class"
            lines.append(f"Dropped {count(dropped, 'round')} unscored: {cause}.")
        if dropped := self.tally.dropped["expert"]:
            lines.append(f"Dropped {count(dropped, 'expert')}: a learner keeps at most {limits.EXPERTS:,}.")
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


class Collector:
    def __init__(self, history: History, plans: Plans, weights: bool) -> None:
        rounds, size = history.rounds, len(history.rounds.target)
        coverages = sorted({coverage for plan in plans.all for coverage in plan.policy.intervals})
        self.run = Run(
            plans,
            values=np.full((size, history.advice.forecast.shape[1]), np.nan),
            bounds={coverage: np.full((size, 2), np.nan) for coverage in coverages},
            taken=np.ones(len(history.advice.expert), bool),
            outcomes=rounds.outcome.copy(),
            weights=np.full(len(history.advice.expert) if weights else 0, np.nan),
            bias=np.full(size if weights else 0, np.nan),
        )
        self._history = history
        self._learners = {(stream, label(horizon)): i for i, (stream, horizon) in enumerate(history.learners)}

    def keep(self, predictions: list[Prediction]) -> None:
        """Where a round is predicted again, the later prediction stands."""
        if not predictions:
            return
        learners = list(map(self._learners.__getitem__, map(attrgetter("stream", "horizon"), predictions)))
        targets = list(map(attrgetter("target"), predictions))
        rounds = self._find(learners, list(map(_raw, targets)) if isinstance(targets[0], str) else targets)
        values = list(map(attrgetter("value"), predictions))
        if names := self._history.components:
            self.run.values[rounds] = [[value.get(name, np.nan) for name in names] for value in values]
        else:
            self.run.values[rounds, 0] = values
        for coverage, bounds in self.run.bounds.items():
            key, absent_bounds = str(coverage), (np.nan, np.nan)
            bounds[rounds] = [(prediction.intervals or {}).get(key, absent_bounds) for prediction in predictions]
        for round_, prediction in zip(rounds.tolist(), predictions, strict=True):
            self.run.set_aside.pop(round_, None)
            if prediction.set_aside:
                self.run.set_aside[round_] = prediction.set_aside
            if len(self.run.bias):
                entries, _ = self._history.forecasts_of(slice(round_, round_ + 1))
                experts = [self._history.experts[i] for i in self._history.advice.expert[entries].tolist()]
                self.run.weights[entries] = [prediction.weights.get(name, np.nan) for name in experts]
                self.run.bias[round_] = prediction.bias

    def reject(self, event: Advice | Outcome, position: int, error: RejectedError) -> None:
        history, advice = self._history, self._history.advice
        if isinstance(event, Advice):
            target = int(history.rounds.target[advice.round[position]])
            entries = slice(*advice.start[position : position + 2])
            for name in event.forecasts:
                self.run.taken[entries] &= advice.expert[entries] != bisect_left(history.experts, name)
        else:
            target = int(history.outcomes.target[position - len(advice.round)])
            self.run.outcomes[self._rounds_at(event.stream, target)] = np.nan
        self.run.rejected[error.reason] += 1
        if len(self.run.examples) < EXAMPLES:
            self.run.examples.append(f"stream {quote(event.stream)}, target {spell(target, history.timed)}: {error}")

    def spare_dropped(self, engine: Engine, outcome: Outcome, position: int) -> None:
        """Before an outcome is settled: those of its rounds that the engine dropped are scored for nobody."""
        history = self._history
        target = int(history.outcomes.target[position - len(history.advice.round)])
        for round_ in self._rounds_at(outcome.stream, target).tolist():
            _, horizon = history.learners[history.rounds.learner[round_]]
            if not engine.is_open(outcome.stream, horizon, target):
                self.run.outcomes[round_] = np.nan

    def note(self, noted: LearnerReport) -> None:
        if noted.rounds:
            self.run.trail.append((self._position(noted), noted))

    def absorb(self, engine: Engine) -> None:
        """Finish all of an engine's learners."""
        self.run.learners.extend(engine.reports())
        self.run.tally.fates += engine.tally.fates
        self.run.tally.dropped += engine.tally.dropped
        self.run.tally.set_aside += engine.tally.set_aside

    def close(self) -> Run:
        if self.run.rejected and not self.run.taken.any():
            raise HistoryError("\n".join(["no forecast could be used.", *self.run.warnings()]))
        if self._history.kind == "classes":
            self._fill_classes()
        self.run.learners.sort(key=self._position)
        self.run.trail.sort(key=itemgetter(0))
        return self.run

    def _fill_classes(self) -> None:
        """A class that no forecast named has probability 0, and the engine drops a round whose outcome it is."""
        values, outcomes = self.run.values, self.run.outcomes
        unnamed = np.isnan(values)
        outcomes[unnamed[np.arange(len(values)), np.nan_to_num(outcomes).astype(np.int64)]] = np.nan
        values[unnamed & ~unnamed.all(axis=1, keepdims=True)] = 0

    def _position(self, learner: LearnerReport) -> int:
        return self._learners[learner.stream, label(learner.horizon)]

    @cached_property
    def _targets(self) -> Ints:
        return np.unique(self._history.rounds.target)

    @cached_property
    def _keys(self) -> Ints:
        """A number for each round, which rises with its learner and its target."""
        rounds = self._history.rounds
        return np.asarray(rounds.learner * len(self._targets) + np.searchsorted(self._targets, rounds.target))

    def _rounds_at(self, stream: str, target: int) -> Ints:
        """One for each horizon that has it."""
        rounds, every = self._history.rounds, self._history.learners
        learners = np.arange(*(bisect(every, stream, key=itemgetter(0)) for bisect in (bisect_left, bisect_right)))
        nearest = self._find(learners, [target] * len(learners)).clip(max=len(self._keys) - 1)
        return np.asarray(nearest[(rounds.learner[nearest] == learners) & (rounds.target[nearest] == target)])

    def _find(self, learners: ArrayLike, targets: list[int]) -> Ints:
        keys = np.asarray(learners) * len(self._targets) + np.searchsorted(self._targets, targets)
        return np.asarray(np.searchsorted(self._keys, keys))


def _raw(target: str | int) -> int:
    return parse_time(target, "UTC")[0] if isinstance(target, str) else target
