"""Deferred arithmetic. Predictions and updates are written on a tape, in order, and run in one compiled call."""

import hashlib
import math
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import itemgetter

import msgspec

from hedgerow.engine import limits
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
_LARGEST_RESULTS = 15_000  # In doubles.
_MOST_LEARNERS = 500

# A prediction on the tape: the round, what to publish about it, the experts, and where its result and memo lie.
_Owed = tuple[Round, Forecasts, int, bool, bool, bool, tuple[str, ...], int, int, int]


class Batch:
    """The work owed to the streams of one policy."""

    def __init__(self, plan: Plan, published: list[Prediction], tally: Tally) -> None:
        self._method, self._shape, self._policy = plan.method, plan.shape, plan.policy
        self._published, self._tally = published, tally
        self._tape: list[bytes] = []
        self._states: list[bytes] = []
        self._slots: dict[Learner, int] = {}
        self._taught: dict[Learner, int] = {}
        self._owed: list[_Owed] = []
        self._size = 0
        self._scalar, self._random = plan.policy.shape in ("number", "vote"), plan.method.rule.random
        self._experts: tuple[str, ...] = ()  # Whom `_pick` and `_pack` are for.
        self._pick: Callable[[Forecasts], Iterable[float]] = dict.values
        self._pack, self._memo_size = _packer(0), plan.method.memo_size(1)

    def predict(self, learner: Learner, round_: Round, timed: bool, complete: bool, quiet: bool) -> None:
        forecasts, experts = round_.forecasts, learner.experts
        width, numbers = self._full_row(forecasts, experts)
        if not width and (newcomers := _newcomers(forecasts, experts)):
            # Predicting is pure, so newcomers join only a copy of the state.
            self._catch_up(learner)
            experts, slot = experts + newcomers, len(self._states)
            self._states.append(self._method.welcome(learner.state, newcomers))
        elif (slot := self._slots.setdefault(learner, len(self._states))) == len(self._states):
            self._states.append(learner.state)
        if width:
            pack, memo_size = self._pack, self._memo_size
        else:
            width, numbers = self._shape.flatten(forecasts, experts)
            pack, memo_size = _packer(width * len(experts)), self._method.memo_size(width)
        draw = _draw(self._policy.seed, round_) if self._random else 0.0
        self._tape.append(pack(PREDICT, slot, width, draw, 0, *numbers))
        start = self._size
        round_.memo = memo_at = start + 2 + len(experts)
        self._size = end = memo_at + memo_size
        self._owed.append((round_, forecasts, round_.revisions, timed, complete, quiet, experts, start, memo_at, end))
        if end > _LARGEST_RESULTS:
            self.run()

    def learn(self, learner: Learner, round_: Round, outcome: float) -> None:
        forecasts = round_.forecasts
        width, numbers = self._full_row(forecasts, learner.experts)
        pack = self._pack
        if not width:
            if newcomers := _newcomers(forecasts, learner.experts):
                self._welcome(learner, newcomers, forecasts)
            width, numbers = self._shape.flatten(forecasts, learner.experts)
            pack = _packer(width * len(learner.experts))
        slot = self._taught[learner] = self._slots.setdefault(learner, len(self._states))
        if slot == len(self._states):
            self._states.append(learner.state)
        if isinstance(memo := round_.memo, int):
            self._tape.append(pack(LEARN, slot, width, outcome, memo, *numbers))
        else:
            self._tape.append(pack(LEARN, slot, width, outcome, -1, *numbers) + memo)
        if slot > _MOST_LEARNERS:
            self.run()

    def run(self) -> None:
        if not self._tape:
            return
        states, starts, results = self._method.run(b"".join(self._tape), self._states, self._size)
        for learner, slot in self._taught.items():
            learner.state = states[starts[slot] : starts[slot + 1]]
        self._publish(results.tolist(), results.tobytes())
        for used in (self._tape, self._states, self._slots, self._taught, self._owed):
            used.clear()
        self._size = 0

    def _publish(self, numbers: list[float], raw: bytes) -> None:
        value_of, publish, coverages = self._shape.value, self._published.append, self._policy.intervals
        for round_, forecasts, revision, timed, complete, quiet, experts, start, memo_at, end in self._owed:
            round_.memo = raw[8 * memo_at : 8 * end]
            if quiet:
                continue
            prediction = Prediction(
                round_.stream,
                spell_time(round_.target) if timed else round_.target,
                revision,
                value_of(forecasts, numbers, memo_at + 1),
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
            publish(prediction)

    def _full_row(self, forecasts: Forecasts, experts: tuple[str, ...]) -> tuple[int, Iterable[float]]:
        """A short cut for the usual round, with one number from each known expert. For any other, the width is 0."""
        if len(forecasts) == len(experts) > 1 and self._scalar:
            if experts is not self._experts:
                self._experts, self._pick, self._pack = experts, itemgetter(*experts), _packer(len(experts))
            try:
                return 1, self._pick(forecasts)
            except KeyError:
                pass
        return 0, ()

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
def _packer(numbers: int) -> Callable[..., bytes]:
    return struct.Struct(f"{STEP_HEAD + numbers}d").pack


def _draw(seed: int | None, round_: Round) -> float:
    name = msgspec.json.encode([seed or 0, round_.stream, round_.horizon, round_.target])
    return (int.from_bytes(hashlib.blake2b(name, digest_size=8).digest()) >> 11) / 2**53
