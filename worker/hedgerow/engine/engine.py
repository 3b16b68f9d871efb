"""The life of a round, from its first advice to its outcome.

    advice ──> open ──> unpublished ──> published ──> settled
                            ^               │
                            └───── news ────┘

A round is published once it is complete, once it has waited long enough, or just before any of its stream's outcomes
is learned. Its outcome scores the prediction that was published last. At a limit, a round is dropped unscored.

The two input topics race, so an outcome may overtake advice that was stamped before it. One whose round is incomplete
is *held*, and the stream's later outcomes queue behind it. One with no round is *unmatched*: it is remembered, and
held if such advice arrives.
"""

from collections.abc import Callable, Iterator
from typing import Any, Final, final

from mypy_extensions import i64

from hedgerow.engine import refusals
from hedgerow.engine.changes import Changes, Commit, Stored
from hedgerow.engine.draws import draw
from hedgerow.engine.forecasts import Forecasts, Submission
from hedgerow.engine.plans import Moment, Plan, Plans
from hedgerow.engine.publishing import PredictionList, Publisher, set_aside
from hedgerow.engine.records import NO_STREAM
from hedgerow.engine.report import LearnerReport, report_on
from hedgerow.engine.roster import NOBODY, roster_of
from hedgerow.engine.settled import fingerprint
from hedgerow.engine.shapes import Value
from hedgerow.engine.state import Horizon, ImportPart, PendingOutcome, Round, Stream
from hedgerow.engine.status import StreamStatus
from hedgerow.engine.tally import Tally
from hedgerow.engine.timers import Timers
from hedgerow.events import limits
from hedgerow.events.types import Advice, Outcome, Prediction
from hedgerow.rules.panel import Panel

ANYWHERE: Final = -1  # The origin of an event whose stream's next one may be sent to any partition.
SCATTERED_FOR_MS: Final = 3_600_000
UNMATCHED_FOR_MS: Final = 60_000  # Once the inputs are this far past, only the newest unmatched outcomes are kept.


@final
class Engine:
    """Combines the forecasts of any number of streams.

    An event's `stamp` is when it happened, in milliseconds. Its `origin` is the partition that it was sent to; None
    says that the caller delivers events in their true order, so that no outcome need wait for advice. An event that
    cannot be used raises `RejectedError`.
    """

    def __init__(self, plans: Plans, publisher: Publisher | None = None) -> None:
        """Without a publisher, predictions wait for `take_predictions`."""
        self.plans = plans
        self.now_ms = 0  # The caller keeps it current. Timers start from it.
        self.streams: dict[str, Stream] = {}
        self.import_parts: list[ImportPart] = []
        self.changes = Changes()
        self.tally = Tally()
        self.round_timers: Timers[Round] = Timers()
        self.outcome_timers: Timers[PendingOutcome] = Timers()
        self._caught_up_ms = 0
        self._predictions = PredictionList()
        self._publisher = publisher or self._predictions
        self._submission = Submission()
        self._panel = Panel()

    # What callers send.

    def advise(self, advice: Advice, stamp: int, origin: int | None = None, quiet: bool = False) -> None:
        """Take advice. If `quiet`, its round is predicted at once, to be scored but not published."""
        name: str = advice.stream
        plan = self.plan_of(name)
        moment = plan.read_target(advice.target)
        forecasts: dict[str, Any] = advice.forecasts
        if plan.excluded:
            forecasts = {expert: each for expert, each in forecasts.items() if expert not in plan.excluded}
        plan.shape.read(forecasts, self._submission)
        self.submit(name, moment, advice.horizon, self._submission, advice.complete, stamp, origin, quiet)

    def submit(
        self,
        name: str,
        moment: Moment,
        label: str | int | None,
        submission: Submission,
        complete: bool,
        stamp: int,
        origin: int | None = None,
        quiet: bool = False,
    ) -> None:
        """Take advice whose forecasts the stream's shape has checked."""
        stream = self._meet(name, moment, stamp, origin)
        target = moment.target
        if stream.held:
            self._release_ready(stream, stamp)
        if stream.held or stream.unmatched:
            pending = stream.pending(target)
            if pending is not None and stamp > pending.stamp:
                raise refusals.already_settled(stream, target)

        horizon = stream.horizons.get(horizon_of(label))
        round_ = None if horizon is None else horizon.rounds.get(target)
        if horizon is None or round_ is None:
            _refuse_settled(stream, target)
            if not submission.rows:
                self.tally.fates["repeated_advice"] += 1
                return
            horizon = horizon or self._add_horizon(stream, horizon_of(label))
            round_ = self._open(stream, horizon, target, label, submission, stamp)
        elif not self._amend(stream, horizon, round_, submission, complete, stamp):
            self.tally.fates["repeated_advice"] += 1
            return

        if round_.deadline is None and moment.deadline is not None and stamp <= moment.deadline:
            round_.deadline = moment.deadline
        if complete:
            round_.declared = True
        quiet = quiet and not round_.revisions  # Readers have seen this round, so they must see what is scored.
        is_complete = _is_complete(stream, horizon, round_)
        if is_complete or quiet:
            self._publish(stream, horizon, round_, is_complete, quiet)
            if stream.held:
                self._release_ready(stream, None)
        elif not round_.unpublished:
            self.postpone(stream, round_)

    def settle(self, outcome: Outcome, stamp: int, origin: int | None = None) -> None:
        """Take an outcome."""
        name: str = outcome.stream
        plan = self.plan_of(name)
        moment = plan.read_target(outcome.target)
        value = outcome.value
        if value is None:
            self.tally.fates["missing_outcome"] += 1
        else:
            self.resolve(name, moment, plan.shape.outcome(value), stamp, origin)

    def resolve(self, name: str, moment: Moment, value: Value, stamp: int, origin: int | None = None) -> None:
        """Take an outcome that the stream's shape has checked."""
        stream = self._meet(name, moment, stamp, origin)
        target = moment.target
        if _repeats(stream, target, value):
            self.tally.fates["repeated_outcome"] += 1
            return
        rounds = _rounds_at(stream, target)
        if not rounds:
            self._keep_unmatched(stream, target, value, stamp, in_order=origin is None)
            return
        if isinstance(value, str):
            _refuse_unknown_class(rounds, value)
        if origin is None:
            self.release_all(stream)
        if origin is None or (not stream.held and _are_complete(stream, rounds)):
            self._learn(stream, rounds, target, value, stamp, self.now_ms)
        else:
            self._hold(stream, PendingOutcome(stream.stream, target, value, stamp, self.now_ms))

    def tick(self, caught_up_ms: int, enough: Callable[[], bool] | None = None) -> None:
        """Fire the timers, given that every event that was visible at `caught_up_ms` has been taken.

        Once `enough` says so, the rest stay due.
        """
        self._caught_up_ms = caught_up_ms
        for round_ in self.round_timers.due(caught_up_ms):
            if enough is not None and enough():
                return
            self._publish_waiting(self.streams[round_.stream], round_)
        for pending in self.outcome_timers.due(caught_up_ms):
            if enough is not None and enough():
                return
            stream = self.streams[pending.stream]
            while pending.target in stream.held:
                self._release_first(stream)

    def finish(self) -> None:
        """Stop waiting for anything: the input has ended."""
        self.tick(2**63)

    # What callers ask.

    def holds(self, name: str) -> bool:
        return name in self.streams

    def stream_count(self) -> int:
        return len(self.streams)

    def is_open(self, name: str, label: str | int | None, target: int) -> bool:
        stream = self.streams.get(name)
        horizon = None if stream is None else stream.horizons.get(horizon_of(label))
        return horizon is not None and target in horizon.rounds

    def stream_names(self) -> list[str]:
        return list(self.streams)

    def status(self, name: str) -> StreamStatus | None:
        stream = self.streams.get(name)
        return None if stream is None else StreamStatus(stream)

    def plan_of(self, name: str) -> Plan:
        stream = self.streams.get(name)
        return self.plans.match(name) if stream is None else stream.plan

    def has_timers_due(self, now_ms: int) -> bool:
        return self.round_timers.any_due(now_ms) or self.outcome_timers.any_due(now_ms)

    def take_predictions(self) -> list[Prediction]:
        return self._predictions.take()

    def change_count(self) -> int:
        return self.changes.count

    def take_changes(self) -> Commit:
        """What changed since the last call. Its pieces are live, so take their records before the next event."""
        return self.changes.take()

    def owners(self) -> list[str]:
        """The names under which `pieces_of` gives all of the state."""
        return [NO_STREAM, *self.streams]

    def pieces_of(self, name: str) -> list[Stored]:
        if name == NO_STREAM:
            return [*self.import_parts]
        stream = self.streams.get(name)
        return [] if stream is None else stream.pieces()

    def pieces(self) -> list[Stored]:
        return [piece for name in self.owners() for piece in self.pieces_of(name)]

    def report(self, name: str, label: str | int | None) -> LearnerReport | None:
        stream = self.streams.get(name)
        horizon = None if stream is None else stream.horizons.get(horizon_of(label))
        return None if horizon is None else report_on(horizon)

    def take_changed_reports(self) -> list[LearnerReport]:
        """In place of `take_changes`, for a caller that stores nothing: those of the learners that have changed."""
        return [report_on(piece) for piece in self.changes.take().written if isinstance(piece, Horizon)]

    def reports(self) -> Iterator[LearnerReport]:
        for stream in self.streams.values():
            for horizon in stream.horizons.values():
                yield report_on(horizon)

    # 1. A round opens, and gathers advice.

    def _meet(self, name: str, moment: Moment, stamp: int, origin: int | None) -> Stream:
        """Find or create an event's stream, and note where its events come from."""
        stream = self.streams.get(name)
        if stream is None:
            if len(self.streams) >= limits.STREAMS:
                raise refusals.too_many_streams()
            stream = self.streams[name] = Stream(name, self.plans.match(name), moment.timed)
            self.changes.write(stream)
        if moment.timed != stream.timed:
            raise refusals.mixed_targets(stream)
        if origin is not None and (stream.origin is None or origin != stream.origin):
            if origin == ANYWHERE or stream.origin is not None:
                stream.scattered_until = max(stream.scattered_until or stamp, stamp + SCATTERED_FOR_MS)
            stream.origin = None if origin == ANYWHERE else origin
            self.changes.write(stream)
        return stream

    def _add_horizon(self, stream: Stream, name: str) -> Horizon:
        if len(stream.horizons) >= limits.HORIZONS:
            self._drop_a_horizon(stream)
        horizon = stream.horizons[name] = Horizon(stream.stream, name, stream.plan.method.start())
        self.changes.write(horizon)
        self.changes.write(stream)
        return horizon

    def _open(
        self, stream: Stream, horizon: Horizon, target: int, label: str | int | None, submission: Submission, stamp: int
    ) -> Round:
        forecasts = Forecasts(horizon.expected, submission.width, submission.classes)
        forecasts.match(submission)
        forecasts.merge(submission)
        round_ = Round(stream.stream, horizon.name, target, forecasts)
        round_.label = label
        round_.serial = stream.next_serial()
        round_.stamp = stamp
        if stream.open_rounds >= limits.OPEN_ROUNDS:
            self._drop(stream, _oldest_round(stream))
        if stream.highest_dropped is not None and target <= stream.highest_dropped:
            round_.revisions = stream.dropped_revisions  # It may have been open before, and no revision may repeat.
        horizon.rounds[target] = round_
        stream.open_rounds += 1
        self.changes.write(round_)
        if stream.unmatched and target in stream.unmatched:
            self._hold(stream, stream.unmatched.pop(target))
        return round_

    def _amend(
        self, stream: Stream, horizon: Horizon, round_: Round, submission: Submission, complete: bool, stamp: int
    ) -> bool:
        """Add advice to an open round. Returns whether it was news."""
        is_news = round_.forecasts.match(submission) or (complete and not _is_complete(stream, horizon, round_))
        if not is_news:
            return False
        if round_.deadline is not None and stamp > round_.deadline:
            raise refusals.past_deadline(round_.deadline, stamp)
        round_.forecasts.merge(submission)
        self.changes.write(round_)
        return True

    # 2. It waits for more, and is published.

    def postpone(self, stream: Stream, round_: Round) -> None:
        round_.unpublished = True
        round_.memo = None
        stream.unpublished[round_] = None
        self.round_timers.start(round_, stream.plan.wait_ms, self.now_ms)

    def publish_all(self, stream: Stream) -> None:
        if stream.unpublished:
            for round_ in list(stream.unpublished):
                self._publish_waiting(stream, round_)

    def _publish_waiting(self, stream: Stream, round_: Round) -> None:
        horizon = stream.horizons[round_.horizon]
        self.changes.write(round_)
        self._publish(stream, horizon, round_, _is_complete(stream, horizon, round_), quiet=False)

    def _publish(self, stream: Stream, horizon: Horizon, round_: Round, complete: bool, quiet: bool) -> None:
        if round_.unpublished:
            self._stop_waiting(stream, round_)
        forecasts = round_.forecasts
        if not forecasts.awake:
            return
        panel = self._panel
        learner = horizon.learner
        experts = horizon.experts
        if not forecasts.seat(experts, panel):
            # Only an outcome changes a learner, so until then newcomers join a copy of it.
            newcomers = forecasts.newcomers(experts)
            learner = learner.copy()
            learner.welcome(newcomers)
            experts = experts.followed_by(newcomers)
            forecasts.seat(experts, panel)
        if stream.plan.method.is_random:
            panel.draw = draw(stream.plan.policy.seed, stream.stream, horizon.name, round_.target)
        memo = round_.memo = learner.predict(panel)
        if quiet:
            return
        self._publisher.publish(stream, round_, memo, experts, panel, complete)
        round_.revisions += 1
        absurd = set_aside(experts, panel)
        if absurd is not None:
            self.tally.set_aside.update(absurd)

    def _stop_waiting(self, stream: Stream, round_: Round) -> None:
        round_.unpublished = False
        del stream.unpublished[round_]
        if not stream.unpublished:
            stream.unpublished.clear()  # Frees its table.
        self.round_timers.cancel(round_, stream.plan.wait_ms)

    # 3. Its outcome may have to wait for advice that it overtook.

    def _keep_unmatched(self, stream: Stream, target: int, value: Value, stamp: int, in_order: bool) -> None:
        self.tally.fates["unmatched_outcome"] += 1
        if stream.settled.has_forgotten(target):
            return
        self.publish_all(stream)
        if in_order:
            self._remember(stream, target, value, max(stamp, self.now_ms))
            return
        pending = stream.unmatched[target] = PendingOutcome(stream.stream, target, value, stamp, self.now_ms)
        pending.serial = stream.next_serial()
        pending.overtook = True
        self.changes.write(pending)
        while len(stream.unmatched) > limits.SETTLED_TARGETS:
            oldest = next(iter(stream.unmatched.values()))
            is_recent = oldest.arrived_at > self._caught_up_ms - UNMATCHED_FOR_MS
            if is_recent and len(stream.unmatched) <= limits.UNSCORED_OUTCOMES:
                break
            del stream.unmatched[oldest.target]
            self.changes.erase(oldest)
            self._remember(stream, oldest.target, oldest.value, max(stamp, self.now_ms))

    def _hold(self, stream: Stream, pending: PendingOutcome) -> None:
        if len(stream.held) >= limits.UNSCORED_OUTCOMES:
            self._release_first(stream)
        pending.held = True
        pending.serial = stream.next_serial()
        stream.held[pending.target] = pending
        self.changes.write(pending)
        self.outcome_timers.start(pending, stream.plan.hold_ms, self.now_ms)

    def release_all(self, stream: Stream) -> None:
        while stream.held:
            self._release_first(stream)

    def _release_ready(self, stream: Stream, advice_stamp: int | None) -> None:
        while stream.held and _may_go(stream, next(iter(stream.held.values())), advice_stamp):
            self._release_first(stream)

    def _release_first(self, stream: Stream) -> None:
        pending = stream.held.pop(next(iter(stream.held)))
        if not stream.held:
            stream.held.clear()  # Frees its table.
        self.outcome_timers.cancel(pending, stream.plan.hold_ms)
        self.changes.erase(pending)
        rounds = _rounds_at(stream, pending.target)
        self._learn(stream, rounds, pending.target, pending.value, pending.stamp, pending.arrived_at)

    # 4. It is settled, and its learner learns.

    def _learn(self, stream: Stream, rounds: list[Round], target: int, value: Value, stamp: int, now_ms: int) -> None:
        self.publish_all(stream)  # No prediction may use an outcome that came after its advice.
        is_doubted = False
        for round_ in rounds:
            is_doubted |= self._score(stream, round_, value, stamp)
        if is_doubted:
            self.tally.fates["doubted_outcome"] += 1
            self._publisher.doubt(stream, target)
        self._remember(stream, target, value, max(stamp, now_ms))

    def _score(self, stream: Stream, round_: Round, value: Value, stamp: int) -> bool:
        """Returns whether the rule doubted the outcome."""
        horizon = stream.horizons[round_.horizon]
        forecasts = round_.forecasts
        self._close(stream, horizon, round_)
        self.changes.write(horizon)
        horizon.scored_at = stamp
        horizon.note_who_reported(forecasts)
        if round_.memo is None:
            return False
        if isinstance(value, str) and forecasts.classes.find(value) < 0:
            self.tally.dropped["round"] += 1
            return False
        if not forecasts.seat(horizon.experts, self._panel):
            self._welcome(horizon, forecasts)
            forecasts.seat(horizon.experts, self._panel)
        outcome = float(forecasts.classes.find(value)) if isinstance(value, str) else value
        return horizon.learner.learn(self._panel, round_.memo, outcome)

    def _welcome(self, horizon: Horizon, forecasts: Forecasts) -> None:
        newcomers = forecasts.newcomers(horizon.experts)
        excess = horizon.experts.size + len(newcomers) - limits.EXPERTS
        if excess > 0:
            self._drop_experts(horizon, forecasts, excess)
        horizon.learner.welcome(newcomers)
        horizon.experts = horizon.experts.followed_by(newcomers)

    def _remember(self, stream: Stream, target: int, value: Value, now_ms: int) -> None:
        present = 1000 * now_ms if stream.timed else None
        stream.settled.remember(stream, target, value, present, self.changes)

    def _close(self, stream: Stream, horizon: Horizon, round_: Round) -> None:
        del horizon.rounds[round_.target]
        stream.open_rounds -= 1
        self.changes.erase(round_)

    # 5. Or it is dropped at a limit.

    def _drop(self, stream: Stream, round_: Round) -> None:
        if round_.unpublished:
            self._publish_waiting(stream, round_)
        self._close(stream, stream.horizons[round_.horizon], round_)
        if stream.highest_dropped is None or round_.target > stream.highest_dropped:
            stream.highest_dropped = round_.target
        stream.dropped_revisions = max(stream.dropped_revisions, round_.revisions)
        self.changes.write(stream)
        self.tally.dropped["round"] += 1

    def _drop_a_horizon(self, stream: Stream) -> None:
        """The one that has gone longest without an outcome, among those with no open round if there are any."""
        horizon = min(stream.horizons.values(), key=_claim_to_stay)
        for round_ in list(horizon.rounds.values()):
            self._drop(stream, round_)
        del stream.horizons[horizon.name]
        self.changes.erase(horizon)
        self.tally.dropped["horizon"] += 1

    def _drop_experts(self, horizon: Horizon, forecasts: Forecasts, count: i64) -> None:
        """Those who have been silent longest, and none who is awake in this round."""
        names = horizon.experts.names
        awake = set(forecasts.newcomers(NOBODY))
        last_awake = horizon.learner.ledger.last_awake
        by_silence = sorted([(name in awake, last_awake[row], row) for row, name in enumerate(names)])
        kept = sorted([row for _, _, row in by_silence[count:]])
        horizon.learner.retain(kept)
        horizon.experts = roster_of(tuple([names[row] for row in kept]))
        self.tally.dropped["expert"] += count


def horizon_of(label: str | int | None) -> str:
    """1 and "1" are the same horizon."""
    return "" if label is None else str(label)


def _rounds_at(stream: Stream, target: int) -> list[Round]:
    rounds: list[Round] = []
    for horizon in stream.horizons.values():
        round_ = horizon.rounds.get(target)
        if round_ is not None:
            rounds.append(round_)
    return rounds


def _oldest_round(stream: Stream) -> Round:
    firsts = [next(iter(horizon.rounds.values())) for horizon in stream.horizons.values() if horizon.rounds]
    return min(firsts, key=lambda round_: round_.serial)


def _claim_to_stay(horizon: Horizon) -> tuple[bool, bool, int]:
    return bool(horizon.rounds), bool(horizon.scored_at), horizon.scored_at or 0


def _is_complete(stream: Stream, horizon: Horizon, round_: Round) -> bool:
    expected = stream.plan.expected if stream.plan.expected.size else horizon.expected
    return round_.declared or (expected.size > 0 and round_.forecasts.has_heard_from(expected))


def _are_complete(stream: Stream, rounds: list[Round]) -> bool:
    return all(_is_complete(stream, stream.horizons[round_.horizon], round_) for round_ in rounds)


def _may_go(stream: Stream, pending: PendingOutcome, advice_stamp: int | None) -> bool:
    """Whether a held outcome need wait no longer, perhaps because advice with this stamp has come."""
    if stream.scattered_until is None or pending.stamp > stream.scattered_until:
        # One partition keeps its order, so later advice proves that no earlier advice is on its way.
        if advice_stamp is not None:
            return pending.stamp < advice_stamp
        if pending.overtook:
            return False  # That proof will come, and an unexpected expert may report before it.
    return _are_complete(stream, _rounds_at(stream, pending.target))


def _repeats(stream: Stream, target: int, value: Value) -> bool:
    """Whether the stream already has this outcome. Raises if it has another one for the target."""
    pending = stream.pending(target) if stream.held or stream.unmatched else None
    known = stream.settled.recall(target) if pending is None else fingerprint(pending.value)
    if known is not None and known != fingerprint(value):
        raise refusals.conflict(stream, target, value, known)
    return known is not None


def _refuse_settled(stream: Stream, target: int) -> None:
    if stream.settled.recall(target) is not None:
        raise refusals.already_settled(stream, target)
    if stream.settled.has_forgotten(target):
        raise refusals.forgotten(stream, target)


def _refuse_unknown_class(rounds: list[Round], name: str) -> None:
    advised = [round_.forecasts for round_ in rounds if round_.forecasts.awake]
    if advised and all(forecasts.classes.find(name) < 0 for forecasts in advised):
        raise refusals.unknown_class(name)
