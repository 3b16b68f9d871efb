"""Deferred arithmetic. Predictions and updates are written on a tape, in order, and run in one compiled call."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from hedgerow.engine import limits
from hedgerow.engine.events import Prediction
from hedgerow.engine.luck import draw
from hedgerow.engine.plans import Plan
from hedgerow.engine.records import Learner, Round
from hedgerow.engine.report import rounds_when_last_awake
from hedgerow.engine.roster import Roster, doubles, roster_of, shared
from hedgerow.engine.shapes import Forecasts
from hedgerow.engine.tally import Tally
from hedgerow.engine.targets import spell_time
from hedgerow.rules.driver import LEARN, PREDICT, STEP

# A batch runs early at these sizes, while what it refers to is still in the processor's cache.
_LARGEST_RESULTS_BYTES = 40_000
_MOST_STEPS = 200

_PACKED: Forecasts = {}  # Shared by all packed rounds, and never written to.

Publish = Callable[[list[Prediction]], None]

# A prediction on the tape: the round, what to publish about it, and where its results start and end.
_Owed = tuple[Round, Forecasts, int, bool, bool, bool, Roster, int, int]


class Batch:
    """The work owed to the streams of one policy."""

    def __init__(self, plan: Plan, publish: Publish, tally: Tally) -> None:
        self._method, self._shape, self._policy = plan.method, plan.shape, plan.policy
        self._publish, self._tally = publish, tally
        self._random, self._memo_bytes = plan.method.rule.random, 8 * plan.method.memo_size(1)
        self._tape: list[bytes] = []
        self._states: list[bytearray] = []  # One for each step.
        self._owed: list[_Owed] = []
        self._results_bytes = 0
        self._roster = roster_of(())  # The last one used.

    def predict(self, learner: Learner, round_: Round, timed: bool, complete: bool, quiet: bool) -> None:
        forecasts, roster, row = round_.forecasts, self._roster, None
        if learner.experts is not roster.experts:
            roster = self._roster = roster_of(learner.experts)
        if len(forecasts) == roster.size and self._shape.is_one_number and not round_.passes:
            try:  # noqa: SIM105 - `suppress` costs as much as the rest of this method.
                row = roster.pack(*roster.pick(forecasts))
            except KeyError:
                pass
        if row:
            state, width, memo_bytes = learner.state, 1, self._memo_bytes
            round_.forecasts, round_.experts, round_.row = _PACKED, roster.experts, row
        else:
            state, roster = self._with_newcomers(learner, forecasts)
            width, row = self._row(forecasts, roster.experts)
            memo_bytes = 8 * self._method.memo_size(width)
        luck = draw(self._policy.seed, round_.stream, round_.horizon, round_.target) if self._random else 0.0
        self._tape += _step(PREDICT, len(self._states), width, 0, luck), row
        self._states.append(state)
        start = self._results_bytes
        round_.memo = memo_at = start + roster.memo_at
        self._results_bytes = end = memo_at + memo_bytes
        self._owed.append((round_, forecasts, round_.revisions, timed, complete, quiet, roster, start, end))
        if end > _LARGEST_RESULTS_BYTES:
            self.run()

    def learn(self, learner: Learner, round_: Round, outcome: float) -> None:
        width, row = 1, round_.row
        if not row or (round_.experts is not learner.experts and round_.experts != learner.experts):
            forecasts = round_.unpacked()
            if newcomers := _newcomers(forecasts, learner.experts):
                self._welcome(learner, newcomers, forecasts)
            width, row = self._row(forecasts, learner.experts)
        step, memo = len(self._states), round_.memo
        if isinstance(memo, bytes):
            self._tape += _step(LEARN, step, width, -1, outcome), row, memo
        else:
            self._tape += _step(LEARN, step, width, memo // 8, outcome), row
        self._states.append(learner.state)
        if step > _MOST_STEPS:
            self.run()

    def run(self) -> None:
        if not self._tape:
            return
        results = self._method.run(b"".join(self._tape), self._states, self._results_bytes // 8)
        predictions = self._predictions(results.tobytes())
        self._tape, self._states, self._owed, self._results_bytes = [], [], [], 0
        if predictions:
            self._publish(predictions)

    def _predictions(self, results: bytes) -> list[Prediction]:
        plain, predictions = self._shape.is_one_number and not self._policy.intervals, []
        for round_, forecasts, revision, timed, complete, quiet, roster, start, end in self._owed:
            round_.memo = memo = results[start + roster.memo_at : end]
            if quiet:
                continue
            used, bias, value = roster.summary(results, start)
            weights = dict(zip(roster.experts, roster.weights(results, start)))  # noqa: B905 - `strict` is slow.
            target = spell_time(round_.target) if timed else round_.target
            prediction = Prediction(round_.stream, target, revision, value, weights, bias, complete, round_.label)
            if used != roster.size:
                _leave_out(prediction, forecasts, self._tally.set_aside)
            if not plain:
                self._elaborate(prediction, forecasts, memoryview(memo).cast("d")[1:])
            predictions.append(prediction)
        return predictions

    def _elaborate(self, prediction: Prediction, forecasts: Forecasts, numbers: Sequence[float]) -> None:
        """Give the prediction the forecasts' shape, and its intervals."""
        prediction.value, bounds = self._shape.value(forecasts, numbers), iter(numbers[1:])
        if coverages := self._policy.intervals:
            prediction.intervals = {str(coverage): (next(bounds), next(bounds)) for coverage in coverages}

    def _row(self, forecasts: Forecasts, experts: tuple[str, ...]) -> tuple[int, bytes]:
        width, numbers = self._shape.flatten(forecasts, experts)
        return width, doubles(width * len(experts)).pack(*numbers)

    def _with_newcomers(self, learner: Learner, forecasts: Forecasts) -> tuple[bytearray, Roster]:
        """Predicting is pure, so newcomers join only a copy of the state."""
        if not (newcomers := _newcomers(forecasts, learner.experts)):
            return learner.state, self._roster
        self._catch_up(learner)
        return self._method.welcome(learner.state, newcomers), roster_of(learner.experts + newcomers)

    def _catch_up(self, learner: Learner) -> None:
        """Make `learner.state` current. One with no experts has learned nothing."""
        if learner.experts:
            self.run()

    def _welcome(self, learner: Learner, newcomers: tuple[str, ...], awake: Forecasts) -> None:
        self._catch_up(learner)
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


_step = STEP.pack
