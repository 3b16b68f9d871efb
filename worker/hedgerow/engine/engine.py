"""The engine: events in, predictions and changed records out."""

from collections.abc import Iterator
from functools import partial

from hedgerow.engine import settled
from hedgerow.engine.batch import Publish
from hedgerow.engine.changes import Changes
from hedgerow.engine.outcomes import Outcomes
from hedgerow.engine.plans import Plan, Plans
from hedgerow.engine.records import Head, Round, place_of
from hedgerow.engine.report import LearnerReport, report
from hedgerow.engine.rounds import Rounds, is_news
from hedgerow.engine.stream import Stream
from hedgerow.engine.tally import Tally
from hedgerow.events import limits
from hedgerow.events.targets import parse_time, spell
from hedgerow.events.types import Advice, Outcome, Prediction, RejectedError

ANYWHERE = -1  # The origin of an event whose stream's next one may be sent to any partition.
SCATTERED_FOR_MS = 3_600_000


class Engine:
    """Combines the forecasts of any number of streams.

    An event's `stamp` is when it happened, in milliseconds. Its `origin` is the partition that it was sent to; None
    says that the caller delivers events in their true order, so that no outcome need wait for advice. The engine keeps
    the `forecasts` that it is given. An event that cannot be used raises `RejectedError`.
    """

    def __init__(self, plans: Plans, publish: Publish | None = None) -> None:
        """`publish` is handed predictions as they are made, to encode them: their `weights` may be a struct.

        Without it, they wait for `take_predictions`.
        """
        self.plans = plans
        self.now_ms = 0  # The caller keeps it current. Timers start from it.
        self.streams: dict[str, Stream] = {}
        self.changes = Changes()
        self.tally = Tally()
        self._published: list[Prediction] = []
        keep = partial(list.extend, self._published)  # A deep copy would share a bound method, and so the list.
        self.rounds = Rounds(plans, self.changes, self.tally, publish or keep, bool(publish))
        self.outcomes = Outcomes(self.rounds, self.changes, self.tally)

    def advise(self, advice: Advice, stamp: int, origin: int | None = None, quiet: bool = False) -> None:
        """Take advice. If `quiet`, its round is predicted at once, to be scored but not published."""
        stream = self.streams.get(advice.stream)
        plan = self.plans.match(advice.stream) if stream is None else stream.plan
        target, deadline = advice.target, None
        if isinstance(target, str):
            target, deadline = parse_time(target, plan.timezone)
            deadline += plan.deadline_ms
        forecasts, timed = advice.forecasts, deadline is not None
        if plan.excluded:
            forecasts = {expert: forecasts[expert] for expert in forecasts if expert not in plan.excluded}
        forecasts, passes = plan.shape.read(forecasts)
        if stream is None or timed is not stream.head.timed or origin != stream.head.origin:
            stream = self._meet(advice.stream, plan, timed, stamp, origin)
        stream.lane = None
        if stream.held:
            self.outcomes.release(stream, before_stamp=stamp)
        if stream.held or stream.unmatched:
            _refuse_after_outcome(stream, target, stamp)

        name, label = stream.head.stream, advice.horizon
        horizon = "" if label is None else str(label)
        round_ = stream.rounds.get(place_of(target, horizon))
        if round_ is None and target <= stream.newest_settled:
            _refuse_settled(stream, target)
        if round_ is None and (forecasts or passes):
            stream.serial += 1
            round_ = Round(name, target, horizon, label, stream.serial, stamp, forecasts, passes)
            self.rounds.open(stream, round_)
            if target in stream.unmatched:
                self.outcomes.hold(stream, stream.unmatched.pop(target), self.now_ms)
        elif round_ is not None and (
            is_news(round_, forecasts, passes) or (advice.complete and not self.rounds.is_complete(stream, round_))
        ):
            if round_.deadline is not None and stamp > round_.deadline:
                raise _past_deadline(round_.deadline, stamp)
            self.rounds.amend(stream, round_, forecasts, passes)
        else:
            self.tally.fates["repeated_advice"] += 1
            return

        if round_.deadline is None and deadline is not None and stamp <= deadline:
            round_.deadline = deadline
        if advice.complete:
            round_.declared = True
        quiet = quiet and not round_.revisions  # Readers have seen this round, so they must see what is scored.
        if (complete := self.rounds.is_complete(stream, round_)) or quiet:
            self.rounds.publish(stream, round_, complete, quiet)
            if stream.held:
                self.outcomes.release(stream)
        elif not round_.unpublished:
            self.rounds.postpone(stream, round_, self.now_ms)

    def settle(self, outcome: Outcome, stamp: int, origin: int | None = None) -> None:
        """Take an outcome."""
        stream = self.streams.get(outcome.stream)
        plan = self.plans.match(outcome.stream) if stream is None else stream.plan
        target, timed = outcome.target, False
        if isinstance(target, str):
            target, timed = parse_time(target, plan.timezone)[0], True
        if outcome.value is None:
            self.tally.fates["missing_outcome"] += 1
            return
        value = plan.shape.outcome(outcome.value)
        if stream is None or timed is not stream.head.timed or origin != stream.head.origin:
            stream = self._meet(outcome.stream, plan, timed, stamp, origin)
        stream.lane = None
        self.outcomes.receive(stream, target, value, stamp, self.now_ms, origin is None)

    def tick(self, caught_up_ms: int) -> None:
        """Fire the timers, given that every event that was visible at `caught_up_ms` has been taken."""
        self.outcomes.caught_up_ms = caught_up_ms
        for round_ in self.rounds.timers.due(caught_up_ms):
            self.rounds.publish_waiting(self.streams[round_.stream], round_)
        for pending in self.outcomes.timers.due(caught_up_ms):
            self.outcomes.release_through(self.streams[pending.stream], pending)

    def has_timers_due(self, now_ms: int) -> bool:
        return self.rounds.timers.any_due(now_ms) or self.outcomes.timers.any_due(now_ms)

    def finish(self) -> None:
        """Stop waiting for anything: the input has ended."""
        self.tick(2**63)

    def take_predictions(self) -> list[Prediction]:
        self.rounds.compute()
        predictions = self._published.copy()
        self._published.clear()
        return predictions

    def take_changes(self) -> Changes:
        """The records that changed since the last call. They are live, so encode them before the next event."""
        self.rounds.compute()
        return self.changes.take()

    def reports(self) -> Iterator[LearnerReport]:
        self.rounds.compute()
        return (report(learner) for stream in self.streams.values() for learner in stream.learners.values())

    def _meet(self, name: str, plan: Plan, timed: bool, stamp: int, origin: int | None) -> Stream:
        """Create a stream, or note that its events have begun to come from somewhere else."""
        stream = self.streams.get(name)
        if stream is None:
            if len(self.streams) >= limits.STREAMS:
                message = f"a partition may have at most {limits.STREAMS} streams: delete some, or use more partitions"
                raise RejectedError("limit", message)
            stream = self.streams[name] = Stream(Head(name, timed), plan)
        elif timed != stream.head.timed:
            kind = "times" if stream.head.timed else "integers"
            raise RejectedError("invalid_value", f"this stream's targets are {kind}, and a stream cannot mix the two")
        elif origin is None:
            return stream
        if origin == ANYWHERE or stream.head.origin is not None:
            stream.head.scattered_until = max(stream.head.scattered_until or stamp, stamp + SCATTERED_FOR_MS)
        stream.head.origin = None if origin == ANYWHERE else origin
        self.changes.write(stream.head)
        return stream


def _refuse_after_outcome(stream: Stream, target: int, stamp: int) -> None:
    pending = stream.held.get(target) or stream.unmatched.get(target)
    if pending is not None and stamp > pending.stamp:
        raise _already_settled(stream, target)


def _refuse_settled(stream: Stream, target: int) -> None:
    if settled.recall(stream, target) is not None:
        raise _already_settled(stream, target)
    if settled.forgotten(stream, target):
        message = f"target {spell(target, stream.head.timed)} is older than the settled targets that the stream keeps"
        raise RejectedError("late_advice", f"{message}, so it may have been scored already: send history oldest first")


def _already_settled(stream: Stream, target: int) -> RejectedError:
    message = f"target {spell(target, stream.head.timed)} already has its outcome: send advice before the outcome"
    return RejectedError("late_advice", message)


def _past_deadline(deadline: int, stamp: int) -> RejectedError:
    message = f"it is stamped {(stamp - deadline) / 1000:g} s after the round's deadline"
    return RejectedError("late_advice", f"{message}: send it earlier, or raise the policy's `deadline`")
