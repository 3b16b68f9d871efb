"""Deferred arithmetic. Predictions and updates are written on a tape, in order, and run in one compiled call."""

import math
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import itemgetter

from hedgerow.engine import limits
from hedgerow.engine.bulk import draw
from hedgerow.engine.events import Prediction
from hedgerow.engine.plans import Plan
from hedgerow.engine.records import Learner, Round
from hedgerow.engine.report import rounds_when_last_awake
from hedgerow.engine.shapes import Forecasts
from hedgerow.engine.stream import shared
from hedgerow.engine.tally import Tally
from hedgerow.engine.targets import spell_time
from hedgerow.rules.driver import LEARN, PREDICT, STEP_HEAD

# A batch runs early at these sizes, while what it refers to is still in the processor's cache.
_LARGEST_RESULTS = 8000  # In doubles.
_LONGEST_TAPE = 1000  # In pieces.

_PACKED: Forecasts = {}  # Shared by all packed rounds, and never written to.

Publish = Callable[[list[Prediction]], None]

# A prediction on the tape: the round, what to publish about it, the experts, and where its result and memo lie.
_Owed = tuple[Round, Forecasts, int, bool, bool, bool, tuple[str, ...], int, int, int]


class Batch:
    """The work owed to the streams of one policy."""

    def __init__(self, plan: Plan, publish: Publish, tally: Tally) -> None:
        self._method, self._shape, self._policy = plan.method, plan.shape, plan.policy
        self._publish, self._tally = publish, tally
        self._random, self._memo_size = plan.method.rule.random, plan.method.memo_size(1)
        self._tape: list[bytes] = []
        self._states: list[bytes] = []
        self._slots: dict[Learner, int] = {}
        self._taught: dict[Learner, int] = {}
        self._owed: list[_Owed] = []
        self._size = 0
        self._experts: tuple[str, ...] = ()  # Whom the next two are for. Most learners have the same.
        self._pick: Callable[[Forecasts], Iterable[float]] = dict.values
        self._pack = _doubles(0).pack

    def predict(self, learner: Learner, round_: Round, timed: bool, complete: bool, quiet: bool) -> None:
        forecasts, experts, width, memo_size = round_.forecasts, learner.experts, 1, self._memo_size
        if not round_.passes and (row := self._full_row(forecasts, experts)):
            round_.forecasts, round_.experts, round_.row = _PACKED, experts, row
        else:
            experts += _newcomers(forecasts, experts)
            width, row = self._row(forecasts, experts)
            memo_size = self._method.memo_size(width)
        if len(experts) > len(learner.experts):
            # Predicting is pure, so newcomers join only a copy of the state.
            self._catch_up(learner)
            slot = len(self._states)
            self._states.append(self._method.welcome(learner.state, experts[len(learner.experts) :]))
        elif (slot := self._slots.setdefault(learner, len(self._states))) == len(self._states):
            self._states.append(learner.state)
        luck = draw(self._policy.seed, round_.stream, round_.horizon, round_.target) if self._random else 0.0
        self._tape += _step(PREDICT, slot, width, luck, 0.0), row
        start = self._size
        round_.memo = memo_at = start + 2 + len(experts)
        self._size = end = memo_at + memo_size
        self._owed.append((round_, forecasts, round_.revisions, timed, complete, quiet, experts, start, memo_at, end))
        if end > _LARGEST_RESULTS:
            self.run()

    def learn(self, learner: Learner, round_: Round, outcome: float) -> None:
        width, row = 1, round_.row
        if not row or round_.experts != learner.experts:
            forecasts = round_.unpacked()
            if newcomers := _newcomers(forecasts, learner.experts):
                self._welcome(learner, newcomers, forecasts)
            width, row = self._row(forecasts, learner.experts)
        slot = self._taught[learner] = self._slots.setdefault(learner, len(self._states))
        if slot == len(self._states):
            self._states.append(learner.state)
        if isinstance(memo := round_.memo, int):
            self._tape += _step(LEARN, slot, width, outcome, memo), row
        else:
            self._tape += _step(LEARN, slot, width, outcome, -1.0), row, memo
        if len(self._tape) > _LONGEST_TAPE:
            self.run()

    def run(self) -> None:
        if not self._tape:
            return
        states, starts, results = self._method.run(b"".join(self._tape), self._states, self._size)
        for learner, slot in self._taught.items():
            learner.state = states[starts[slot] : starts[slot + 1]]
        predictions = self._predictions(results.tolist(), results.tobytes())
        for used in (self._tape, self._states, self._slots, self._taught, self._owed):
            used.clear()
        self._size = 0
        if predictions:
            self._publish(predictions)

    def _predictions(self, numbers: list[float], raw: bytes) -> list[Prediction]:
        plain, coverages, predictions = self._shape.is_one_number, self._policy.intervals, []
        for round_, forecasts, revision, timed, complete, quiet, experts, start, memo_at, end in self._owed:
            round_.memo = raw[8 * memo_at : 8 * end]
            if quiet:
                continue
            prediction = Prediction(
                round_.stream,
                spell_time(round_.target) if timed else round_.target,
                revision,
                numbers[memo_at + 1] if plain else self._shape.value(forecasts, numbers, memo_at + 1),
                dict(zip(experts, numbers[start + 2 : memo_at])),  # noqa: B905 - `strict` is slow to parse.
                numbers[start + 1],
                complete,
                round_.label,
            )
            if numbers[start] != len(experts):
                _leave_out(prediction, forecasts, self._tally.set_aside)
            if coverages:
                bounds = iter(numbers[memo_at + 2 : end])
                prediction.intervals = {str(coverage): (next(bounds), next(bounds)) for coverage in coverages}
            predictions.append(prediction)
        return predictions

    def _full_row(self, forecasts: Forecasts, experts: tuple[str, ...]) -> bytes | None:
        """A short cut for the usual round, with one number from each known expert."""
        if len(forecasts) == len(experts) > 1 and self._shape.is_one_number:
            if experts is not self._experts:
                self._experts, self._pick, self._pack = experts, itemgetter(*experts), _doubles(len(experts)).pack
            try:
                return self._pack(*self._pick(forecasts))
            except KeyError:
                pass
        return None

    def _row(self, forecasts: Forecasts, experts: tuple[str, ...]) -> tuple[int, bytes]:
        width, numbers = self._shape.flatten(forecasts, experts)
        return width, _doubles(width * len(experts)).pack(*numbers)

    def _catch_up(self, learner: Learner) -> None:
        """Make `learner.state` current."""
        if learner in self._taught:
            self.run()

    def _welcome(self, learner: Learner, newcomers: tuple[str, ...], awake: Forecasts) -> None:
        self._catch_up(learner)
        self._slots.pop(learner, None)
        experts, state = learner.experts, learner.state
        if (excess := len(experts) + len(newcomers) - limits.EXPERTS) > 0:
            last_awake = rounds_when_last_awake(state)
            by_silence = sorted(range(len(experts)), key=lambda row: (experts[row] in awake, last_awake[row]))
            kept = sorted(by_silence[excess:])
            experts, state = tuple(experts[row] for row in kept), self._method.retain(state, kept)
            self._tally.dropped["expert"] += excess
        learner.experts, learner.state = shared(experts + newcomers), self._method.welcome(state, newcomers)


def _newcomers(forecasts: Forecasts, experts: tuple[str, ...]) -> tuple[str, ...]:
    """Sorted, so that no sum depends on the order in which advice arrived."""
    return tuple(sorted(forecasts.keys() - experts))


def _leave_out(prediction: Prediction, awake: Forecasts, set_aside: Counter[str]) -> None:
    """Remove the experts with no weight: sleepers, and those whom the rule set aside."""
    for expert in [expert for expert, weight in prediction.weights.items() if math.isnan(weight)]:
        del prediction.weights[expert]
    if len(prediction.weights) < len(awake):
        prediction.set_aside = sorted(awake.keys() - prediction.weights.keys())
        set_aside.update(prediction.set_aside)


@lru_cache(maxsize=256)
def _doubles(count: int) -> struct.Struct:
    return struct.Struct(f"{count}d")


_step = _doubles(STEP_HEAD).pack
