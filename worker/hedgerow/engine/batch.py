"""Deferred arithmetic. Predictions and updates are written on a tape, in order, and run in one compiled call."""

from collections.abc import Callable
from itertools import chain, count, repeat
from operator import attrgetter

from hedgerow.engine.luck import draw
from hedgerow.engine.plans import Plan
from hedgerow.engine.records import PACKED, Learner, Round
from hedgerow.engine.report import rounds_when_last_awake
from hedgerow.engine.roster import Roster, doubles, roster_of, shared
from hedgerow.engine.shapes import Forecasts
from hedgerow.engine.sheet import Heading, Sheet
from hedgerow.engine.tally import Tally
from hedgerow.events import limits
from hedgerow.events.types import Prediction
from hedgerow.rules.driver import LEARN, PREDICT, STEP

# A batch runs early at these sizes, while what it refers to is still in the processor's cache.
_LARGEST_RESULTS = 5000  # In doubles. Predictions add to them.
_MOST_STEPS = 250  # Updates add only to these.

_step = STEP.pack

Publish = Callable[[list[Prediction]], None]


class Batch:
    """The work owed to the streams of one policy."""

    def __init__(self, plan: Plan, publish: Publish, to_encode: bool, tally: Tally) -> None:
        self._plan, self._method, self._shape = plan, plan.method, plan.shape
        self._publish, self._to_encode, self._tally = publish, to_encode, tally
        self._tape: list[bytes] = []
        self._states: list[bytearray] = []  # One for each step.
        self._sheets: list[Sheet] = []
        self._size = 0  # Of the results.

    def predict(self, learner: Learner, round_: Round, timed: bool, complete: bool, quiet: bool) -> None:
        forecasts, state, roster = round_.forecasts, learner.state, roster_of(learner.experts)
        if not roster.names.issuperset(forecasts):
            # Predicting is pure, so newcomers join only a copy of the state.
            self._catch_up(learner)
            newcomers = _newcomers(forecasts, learner.experts)
            state, roster = self._method.welcome(learner.state, newcomers), roster_of(learner.experts + newcomers)
        if len(forecasts) == roster.size and self._shape.is_one_number and not round_.passes:
            width, row = 1, roster.pack(*roster.pick(forecasts))
            round_.forecasts, round_.experts, round_.row = PACKED, roster.experts, row
        else:
            width, row = self._row(forecasts, roster.experts)
        sheet = self._sheet((roster, self._method.memo_size(width), timed, round_.revisions, complete, quiet))
        sheet.rounds.append(round_)
        sheet.forecasts.append(round_.forecasts)
        self._tape += _step(PREDICT, len(self._states), width, 0, self._luck(round_)), row
        self._states.append(state)
        round_.memo = self._size + sheet.memo_at
        self._size += sheet.stride
        if self._size > _LARGEST_RESULTS:
            self.run()

    def predict_new(self, roster: Roster, timed: bool, rounds: list[Round], states: list[bytearray]) -> None:
        """The first predictions of complete rounds, each packed for its learner's whole roster. None draws."""
        sheet = self._sheet((roster, self._method.memo_size(1), timed, 0, True, False))
        sheet.rounds += rounds
        sheet.forecasts += [PACKED] * len(rounds)
        steps = map(_step, repeat(PREDICT), count(len(self._states)), repeat(1), repeat(0), repeat(0.0))
        self._tape += chain.from_iterable(zip(steps, map(attrgetter("row"), rounds), strict=False))
        self._states += states
        for round_, memo_at in zip(rounds, count(self._size + sheet.memo_at, sheet.stride)):
            round_.memo = memo_at
        self._size += sheet.stride * len(rounds)
        if self._size > _LARGEST_RESULTS:
            self.run()

    def learn(self, learner: Learner, round_: Round, outcome: float) -> None:
        width, row = 1, round_.row
        if round_.experts is not learner.experts or not row:
            width, row = self._row_to_learn(learner, round_)
        step, memo = len(self._states), round_.memo
        if isinstance(memo, bytes):
            self._tape += _step(LEARN, step, width, -1, outcome), row, memo
        else:
            self._tape += _step(LEARN, step, width, memo, outcome), row
        self._states.append(learner.state)
        if step > _MOST_STEPS:
            self.run()

    def run(self) -> None:
        if not self._tape:
            return
        results, predictions = self._method.run(b"".join(self._tape), self._states, self._size), []
        for sheet in self._sheets:
            predictions += sheet.read(results.data, self._plan, self._tally.set_aside, self._to_encode)
        self._tape, self._states, self._sheets, self._size = [], [], [], 0
        if predictions:
            self._publish(predictions)

    def _sheet(self, heading: tuple[Roster, int, bool, int, bool, bool]) -> Sheet:
        if not self._sheets or self._sheets[-1].heading != heading:
            self._sheets.append(Sheet(Heading._make(heading), self._size))
        return self._sheets[-1]

    def _luck(self, round_: Round) -> float:
        if not self._method.rule.random:
            return 0.0
        return draw(self._plan.policy.seed, round_.stream, round_.horizon, round_.target)

    def _row(self, forecasts: Forecasts, experts: tuple[str, ...]) -> tuple[int, bytes]:
        width, numbers = self._shape.flatten(forecasts, experts)
        return width, doubles(width * len(experts)).pack(*numbers)

    def _row_to_learn(self, learner: Learner, round_: Round) -> tuple[int, bytes]:
        if round_.row and round_.experts == learner.experts:
            return 1, round_.row
        forecasts = round_.unpacked()
        if newcomers := _newcomers(forecasts, learner.experts):
            self._welcome(learner, newcomers, forecasts)
        return self._row(forecasts, learner.experts)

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
