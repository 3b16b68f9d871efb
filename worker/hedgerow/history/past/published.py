"""What was published, laid out as a history and a run. The backtest's code can then score it and draw it."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable
from glob import escape

import numpy as np
from msgspec.structs import replace

from hedgerow.engine import Numbers, PastRound, Tally
from hedgerow.engine.policy import Plans, Policy
from hedgerow.events.types import Prediction
from hedgerow.history.backtest.run import Refreshed, Run
from hedgerow.history.keeping import Unkept
from hedgerow.history.past.collection import Collection, Learner
from hedgerow.history.past.table import outcome_number
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import Advices, History, Rounds
from hedgerow.history.read.outcomes import NO_OUTCOMES

COMBINED = "without overrides"  # The baseline of the values that the rule gave.
_EXCLUDED = (
    " (excluded)"  # An expert is scored apart, under this longer name, over the rounds in which it was excluded.
)


class PublishedRounds:
    """Gathers published rounds, learner by learner, into flat arrays. Call `finish` once, if it has any."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._kind = collection.contents.kind
        self._components = collection.contents.sorted_components()
        self._learners: list[Learner] = []
        self._experts: dict[str, int] = {}  # Numbered as they are met.
        # Of each round.
        self._learner, self._target, self._start = array("q"), array("q"), array("q", [0])
        self._outcome, self._bias, self._values, self._combined = (array("d") for _ in range(4))
        self._bounds: dict[str, tuple[array[int], array[float]]] = {}  # By coverage: some rounds, and their two ends.
        self._set_aside: dict[int, list[str]] = {}
        # Of each forecast.
        self._expert, self._forecast, self._weight = array("i"), array("d"), array("d")

    def __len__(self) -> int:
        return len(self._target)

    @property
    def numbers(self) -> int:
        """How many its forecasts hold."""
        return len(self._forecast)

    def add(self, learner: Learner, rounds: Iterable[PastRound]) -> None:
        """Add a learner's rounds, which come by target. Those that were never published are passed over."""
        before = len(self)
        for round_ in rounds:
            if round_.is_published and round_.prediction is not None:
                self._add_round(round_, round_.prediction)
        if len(self) > before:
            self._learners.append(learner)

    def finish(self) -> tuple[History, Run]:
        history = self._history()
        width = len(self._components) or 1
        values = np.frombuffer(self._values).reshape(-1, width)
        weights = np.frombuffer(self._weight)
        run = Run(
            Plans(self._policies(history.streams)),
            values=np.nan_to_num(values) if self._kind == "classes" else values,
            bounds={float(coverage): self._bounds_at(coverage) for coverage in sorted(self._bounds)},
            chances={},
            learners=[],
            refreshed=Refreshed(
                np.zeros(0, np.int64), [], np.zeros(0, object), values=values[:0], bounds={}, chances={}, learners=[]
            ),
            taken=np.ones(len(weights), bool),
            outcomes=history.rounds.outcome,
            releases=NO_OUTCOMES,
            unkept=Unkept(np.zeros(0, bool)),
            unmatched=0,
            weights=weights,
            weighted=np.where(np.isnan(weights), -1, history.advice.expert),
            bias=np.frombuffer(self._bias),
            set_aside=self._set_aside,
            doubted={},
            trail=[],
            rejected=Counter(),
            examples=[],
            tally=Tally(),
        )
        return history, run

    def _add_round(self, round_: PastRound, prediction: Prediction) -> None:
        forecasts = {name: each for name, each in round_.forecasts.items() if each is not None}
        # A prediction stands when all its experts are excluded afterwards, and is then compared with them.
        mark = _EXCLUDED if forecasts else ""
        forecasts |= {name + mark: each for name, each in round_.excluded.items() if each is not None}
        if not forecasts:
            return
        for coverage, ends in (prediction.intervals or {}).items():
            rounds, bounds = self._bounds.setdefault(coverage, (array("q"), array("d")))
            rounds.append(len(self))
            bounds.extend(ends)
        if prediction.set_aside:
            self._set_aside[len(self)] = prediction.set_aside
        self._learner.append(len(self._learners))
        self._target.append(round_.target)
        self._outcome.append(self._outcome_of(round_, prediction.value))
        self._bias.append(prediction.bias)
        self._values.extend(self._row(prediction.value))
        self._combined.extend(self._row(prediction.override.combined if prediction.override else prediction.value))
        for name, forecast in forecasts.items():
            self._expert.append(self._experts.setdefault(name, len(self._experts)))
            self._forecast.extend(self._row(forecast))
            self._weight.append(prediction.weights.get(name, math.nan))
        self._start.append(len(self._expert))

    def _row(self, value: Numbers) -> list[float]:
        return [value.get(name, math.nan) for name in self._components] if isinstance(value, dict) else [value]

    def _outcome_of(self, round_: PastRound, predicted: Numbers) -> float:
        """NaN leaves a round unscored: it has no outcome, or its prediction lacks the class or a level that counts."""
        if isinstance(predicted, dict):
            if self._kind == "classes":
                return self._components.index(str(round_.outcome)) if round_.outcome in predicted else math.nan
            if any(str(level) not in predicted for level in self._collection.streams[round_.stream].policy.quantiles):
                return math.nan
        number = outcome_number(round_)
        return math.nan if number is None else number

    def _history(self) -> History:
        experts = sorted(self._experts)
        places = {name: place for place, name in enumerate(experts)}
        renumbered = np.array([places[name] for name in self._experts], np.int32)
        streams = sorted({stream for stream, _ in self._learners})
        width = len(self._components) or 1
        targets = _integers(self._target)
        every = np.arange(len(self))
        expert = renumbered[np.frombuffer(self._expert, np.int32)]
        return History(
            kind=self._kind,
            header=[],
            columns={},
            components={name: name for name in self._components},
            timed=self._collection.contents.timed,
            dates=False,
            streams=streams,
            timezones=[self._collection.streams[name].timezone for name in streams],
            experts=experts,
            learners=[(stream, horizon or None) for stream, horizon in self._learners],
            rounds=Rounds(_integers(self._learner), targets, np.frombuffer(self._outcome), every),
            advice=Advices(
                every, targets, _integers(self._start), expert, np.frombuffer(self._forecast).reshape(-1, width)
            ),
            outcomes=NO_OUTCOMES,
            notes=[],
            baselines={COMBINED: np.frombuffer(self._combined)[:, None]} if self._kind == "numbers" else {},
        )

    def _bounds_at(self, coverage: str) -> Floats:
        rounds, ends = self._bounds[coverage]
        bounds = np.full((len(self), 2), np.nan)
        bounds[_integers(rounds)] = np.frombuffer(ends).reshape(-1, 2)
        return bounds

    def _policies(self, streams: list[str]) -> list[Policy]:
        """Policies that give each stream the loss that it was stored under, so that no configuration is needed."""
        excluded = tuple(name for name in self._experts if name.endswith(_EXCLUDED))
        own = {name: replace(self._collection.streams[name].policy, exclude=excluded) for name in streams}
        [(commonest, _)] = Counter(map(repr, own.values())).most_common(1)
        others = [replace(policy, streams=escape(name)) for name, policy in own.items() if repr(policy) != commonest]
        return [*others, next(policy for policy in own.values() if repr(policy) == commonest)]


def _integers(numbers: "array[int]") -> Ints:
    return np.frombuffer(numbers, np.int64)
