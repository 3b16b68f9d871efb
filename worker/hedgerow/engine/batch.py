"""Deferred arithmetic. Predictions and updates are written on a tape, in order, and run in one compiled call."""

import hashlib
import math
import struct
from collections import Counter
from collections.abc import Callable
from functools import lru_cache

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

_LARGEST_RESULTS = 1_000_000  # In doubles. A batch runs early once it owes this many.

# A prediction on the tape: the round, what to publish about it, the experts, and where its result begins and ends.
_Owed = tuple[Round, Forecasts, int, bool, bool, bool, tuple[str, ...], int, int]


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

    def predict(self, learner: Learner, round_: Round, timed: bool, complete: bool, quiet: bool) -> None:
        forecasts, experts = round_.forecasts, learner.experts
        if newcomers := _newcomers(forecasts, experts):
            # Predicting is pure, so newcomers join only a copy of the state.
            self._catch_up(learner)
            experts, slot = experts + newcomers, len(self._states)
            self._states.append(self._method.welcome(learner.state, newcomers))
        else:
            slot = self._slot(learner)
        width, numbers = self._shape.flatten(forecasts, experts)
        draw = _draw(self._policy.seed, round_) if self._method.rule.random else 0.0
        self._tape.append(_packer(width * len(experts))(PREDICT, slot, width, draw, 0, *numbers))
        start = self._size
        round_.memo = memo_at = start + 2 + len(experts)
        self._size = end = memo_at + self._method.memo_size(width)
        self._owed.append((round_, forecasts, round_.revisions, timed, complete, quiet, experts, start, end))
        if end > _LARGEST_RESULTS:
            self.run()

    def learn(self, learner: Learner, round_: Round, outcome: float) -> None:
        forecasts = round_.forecasts
        if newcomers := _newcomers(forecasts, learner.experts):
            self._welcome(learner, newcomers, forecasts)
        slot = self._taught[learner] = self._slot(learner)
        width, numbers = self._shape.flatten(forecasts, learner.experts)
        pack, memo = _packer(width * len(learner.experts)), round_.memo
        if isinstance(memo, int):
            self._tape.append(pack(LEARN, slot, width, outcome, memo, *numbers))
        else:
            self._tape.append(pack(LEARN, slot, width, outcome, -1, *numbers) + memo)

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
        for round_, forecasts, revision, timed, complete, quiet, experts, start, end in self._owed:
            memo_at = start + 2 + len(experts)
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

    def _slot(self, learner: Learner) -> int:
        slot = self._slots.get(learner)
        if slot is None:
            slot = self._slots[learner] = len(self._states)
            self._states.append(learner.state)
        return slot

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
    if tuple(forecasts) == experts:
        return ()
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
