"""When an outcome is learned from. The two topics race, so it may have overtaken advice stamped before it.

An outcome with an incomplete round is *held*, and the stream's later outcomes queue behind it. One with no round is
*unmatched*: it is remembered, and held if such advice arrives.
"""

from hedgerow.engine import settled
from hedgerow.engine.changes import Changes
from hedgerow.engine.records import Pending, Round, place_of
from hedgerow.engine.rounds import Rounds
from hedgerow.engine.shapes import Value
from hedgerow.engine.stream import Stream
from hedgerow.engine.tally import Tally
from hedgerow.engine.timers import Timers
from hedgerow.events import limits
from hedgerow.events.targets import spell
from hedgerow.events.types import RejectedError

UNMATCHED_FOR_MS = 60_000  # A stream forgets all but its newest unmatched outcomes once the inputs are this far past.


class Outcomes:
    def __init__(self, rounds: Rounds, changes: Changes, tally: Tally) -> None:
        self.timers: Timers[Pending] = Timers()
        self.caught_up_ms = 0
        self._rounds, self._changes, self._tally = rounds, changes, tally

    def receive(self, stream: Stream, target: int, value: Value, stamp: int, now_ms: int, ordered: bool) -> None:
        if (target <= stream.newest_settled or stream.held or stream.unmatched) and _repeats(stream, target, value):
            self._tally.fates["repeated_outcome"] += 1
            return
        rounds = _open_rounds(stream, target)
        if not rounds:
            self._receive_unmatched(stream, target, value, stamp, now_ms, ordered)
            return
        if isinstance(value, str):
            _check_class(stream, rounds, value)
        if ordered:
            self.release(stream, everything=True)
        if ordered or (not stream.held and self._are_complete(stream, rounds)):
            self._learn(stream, rounds, target, value, stamp, now_ms)
        else:
            self.hold(stream, Pending(stream.head.stream, target, value, stamp, 0, now_ms), now_ms)

    def hold(self, stream: Stream, pending: Pending, now_ms: int) -> None:
        if len(stream.held) >= limits.UNSCORED_OUTCOMES:
            self._release_first(stream)
        stream.serial += 1
        pending.held, pending.serial = True, stream.serial
        stream.held[pending.target] = pending
        self._changes.write(pending)
        self.timers.start(pending, stream.plan.hold_ms, now_ms)

    def release(self, stream: Stream, before_stamp: int | None = None, everything: bool = False) -> None:
        """Learn from the held outcomes that need wait no longer, given advice with this stamp."""
        while stream.held and (everything or self._is_ready(stream, next(iter(stream.held.values())), before_stamp)):
            self._release_first(stream)

    def release_through(self, stream: Stream, pending: Pending) -> None:
        while pending.target in stream.held:
            self._release_first(stream)

    def _is_ready(self, stream: Stream, pending: Pending, before_stamp: int | None) -> bool:
        until = stream.head.scattered_until
        if until is None or pending.stamp > until:
            # One partition keeps its order, so later advice proves that no earlier advice is on its way.
            if before_stamp is not None:
                return pending.stamp < before_stamp
            if pending.overtook:
                return False  # That proof will come, and an unexpected expert may report before it.
        return self._are_complete(stream, _open_rounds(stream, pending.target))

    def _are_complete(self, stream: Stream, rounds: list[Round]) -> bool:
        return all(self._rounds.is_complete(stream, round_) for round_ in rounds)

    def _release_first(self, stream: Stream) -> None:
        pending = stream.held.pop(next(iter(stream.held)))
        if not stream.held:
            stream.held.clear()  # Frees its table.
        self.timers.cancel(pending, stream.plan.hold_ms)
        self._changes.erase(pending)
        rounds = _open_rounds(stream, pending.target)
        self._learn(stream, rounds, pending.target, pending.value, pending.stamp, pending.arrived_at)

    def _learn(self, stream: Stream, rounds: list[Round], target: int, value: Value, stamp: int, now_ms: int) -> None:
        if stream.unpublished:
            self._rounds.publish_all(stream)
        for round_ in rounds:
            self._rounds.score(stream, round_, value, stamp)
        settled.remember(stream, target, value, stamp if stamp > now_ms else now_ms, self._changes)

    def _receive_unmatched(
        self, stream: Stream, target: int, value: Value, stamp: int, now_ms: int, ordered: bool
    ) -> None:
        self._tally.fates["unmatched_outcome"] += 1
        if settled.forgotten(stream, target):
            return
        self._rounds.publish_all(stream)
        if ordered:
            settled.remember(stream, target, value, max(stamp, now_ms), self._changes)
            return
        stream.serial += 1
        pending = Pending(stream.head.stream, target, value, stamp, stream.serial, now_ms, overtook=True)
        stream.unmatched[target] = pending
        self._changes.write(pending)
        while len(stream.unmatched) > limits.SETTLED_TARGETS:
            oldest = next(iter(stream.unmatched.values()))
            recent = oldest.arrived_at > self.caught_up_ms - UNMATCHED_FOR_MS
            if recent and len(stream.unmatched) <= limits.UNSCORED_OUTCOMES:
                break
            del stream.unmatched[oldest.target]
            self._changes.erase(oldest)
            settled.remember(stream, oldest.target, oldest.value, max(stamp, now_ms), self._changes)


def _open_rounds(stream: Stream, target: int) -> list[Round]:
    return [round_ for horizon in stream.learners if (round_ := stream.rounds.get(place_of(target, horizon)))]


def _repeats(stream: Stream, target: int, value: Value) -> bool:
    """Whether the stream already has this outcome. Raises if it has another one for the target."""
    pending = stream.held.get(target) or stream.unmatched.get(target)
    if pending is not None:
        known: float | None = settled.fingerprint(pending.value)
    else:
        known = settled.recall(stream, target) if target <= stream.newest_settled else None
    if known is not None and known != settled.fingerprint(value):
        other = "another outcome" if isinstance(value, str) else f"the outcome {known}"
        message = f"target {spell(target, stream.head.timed)} already has {other}, and an outcome cannot be revised"
        raise RejectedError("conflicting_outcome", message)
    return known is not None


def _check_class(stream: Stream, rounds: list[Round], value: str) -> None:
    advice = [round_.forecasts for round_ in rounds if round_.forecasts]
    if advice and all(stream.plan.shape.argument(forecasts, value) is None for forecasts in advice):
        message = f"no forecast names the class {value!r}: check its spelling, or list it with probability 0"
        raise RejectedError("invalid_value", message)
