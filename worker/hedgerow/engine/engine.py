"""The life of a round, from its first advice to its outcome.

    advice ──> open ──> unpublished ──> published ──> settled and kept ──> forgotten
                            ^               │
                            └───── news ────┘

A round is published once it is complete, once it has waited long enough, or just before any of its stream's outcomes
is learned. Its outcome scores the prediction that was published last. At a limit, or under `expire`, a round is
dropped unscored. While it is kept, its outcome can be corrected or withdrawn.

The two input topics race, so an outcome may overtake advice that was stamped before it. One whose round is incomplete
is *held*, and the stream's later outcomes queue behind it. One with no round is *unmatched*: it is remembered, and
held if such advice arrives.
"""

from collections.abc import Callable, Iterator
from typing import Any, Final, Literal, final

from hedgerow.engine import checks, keeping, learning, overflow, refresh, refusals, revising
from hedgerow.engine.activity import Activity
from hedgerow.engine.changes import Changes, Commit, Stored
from hedgerow.engine.forecasts import Forecasts, Submission
from hedgerow.engine.journal import SOUND
from hedgerow.engine.kept import KeptRound
from hedgerow.engine.plans import Moment, Plan, Plans
from hedgerow.engine.publication import publication_of
from hedgerow.engine.publishing import PredictionList, Publisher, set_aside
from hedgerow.engine.records import NO_STREAM, Key, Record
from hedgerow.engine.replaying import relearn
from hedgerow.engine.report import LearnerReport, report_on
from hedgerow.engine.rounds import Round
from hedgerow.engine.settled import fingerprint
from hedgerow.engine.shapes import Value
from hedgerow.engine.state import Horizon, ImportPart, PendingOutcome, Stream
from hedgerow.engine.status import StreamStatus
from hedgerow.engine.tally import Dropped, Tally
from hedgerow.engine.timers import Timers
from hedgerow.events import limits
from hedgerow.events.types import Advice, Outcome, Prediction
from hedgerow.rules.base.panel import Panel

ANYWHERE: Final = -1  # The origin of an event whose stream's next one may be sent to any partition.
SCATTERED_FOR_MS: Final = 3_600_000
LAST_STAMP: Final = 2**63 - 1  # That a record can hold.
UNMATCHED_FOR_MS: Final = 60_000  # Once the inputs are this far past, only the newest unmatched outcomes are kept.
REPLAY_AFTER_MS: Final = 1000  # Of quiet, so that a batch of corrections that trickles in still costs one replay.
EARLY_MS: Final = 1_800_000  # An outcome that is stamped this long before its target is suspect.

# What became of an outcome. It is *presumed* a repeat where its target lies in a span that is not exact.
Verdict = Literal["learned", "corrected", "repeated", "presumed", "unmatched"]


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
        self.replayed_at = 0  # While the events are replayed history, when they were sent. `expire` counts from it.
        self.streams: dict[str, Stream] = {}
        self.import_parts: list[ImportPart] = []
        self.changes = Changes()
        self.tally = Tally()
        self.round_timers: Timers[Round] = Timers()
        self.outcome_timers: Timers[PendingOutcome] = Timers()
        self.replay_timers: Timers[Horizon] = Timers()
        self._caught_up_ms = 0
        self._predictions = PredictionList()
        self._publisher = publisher or self._predictions
        self._submission = Submission()
        self._panel = Panel()
        self._found: Stream | None = None
        self._found_as = ""

    def publish_to(self, publisher: Publisher | None) -> None:
        """Send later predictions elsewhere. With None they wait for `take_predictions`."""
        self._publisher = publisher or self._predictions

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
        if not submission.rows and name not in self.streams:
            self.tally.fates["repeated_advice"] += 1
            return
        stream = self._meet(name, moment, stamp)
        target = moment.target
        horizon = stream.horizon(horizon_of(label))
        round_ = None if horizon is None else horizon.round_at(target)
        if stream.held or stream.unmatched:
            pending = stream.pending(target)
            if pending is not None and stamp > pending.stamp and not pending.leaves_vacant(stamp):
                raise refusals.already_settled(stream, target, horizon is not None)
        if horizon is None or round_ is None:
            checks.refuse_settled(stream, target, horizon is not None)
            is_news = submission.rows > 0
        else:
            completes = complete and not self._is_complete(stream, horizon, round_)
            is_news = checks.is_news(round_, submission, completes, stamp)

        self._accept(stream, stamp, origin)
        if stream.held and self._release_ready(stream, stamp):
            self.submit(name, moment, label, submission, complete, stamp, origin, quiet)  # The stream has changed.
            return
        if stream.plan.expire_ms:
            self._hear(stream, stamp, submission.experts[: submission.rows], round_)
        if not is_news:
            self.tally.fates["repeated_advice"] += 1
            return
        stands = False
        if horizon is None or round_ is None:
            horizon = horizon or self._add_horizon(stream, horizon_of(label))
            round_ = self._open(stream, horizon, target, label, submission, stamp)
        else:
            stands = self._amend(stream, horizon, round_, submission)

        if round_.deadline is None and moment.deadline is not None and stamp <= moment.deadline:
            round_.deadline = moment.deadline
        if complete:
            round_.declared = True
        if stands:
            return
        quiet = quiet and not round_.revisions  # Readers have seen this round, so they must see what is scored.
        is_complete = self._is_complete(stream, horizon, round_)
        if is_complete or quiet:
            self._publish(stream, horizon, round_, is_complete, quiet)
            if stream.held:
                self._release_ready(stream, None)
        elif not round_.unpublished:
            self.postpone(stream, round_)

    def settle(self, outcome: Outcome, stamp: int, origin: int | None = None) -> Verdict | None:
        """Take an outcome. One with no value has no verdict, unless it is a withdrawal."""
        name: str = outcome.stream
        plan = self.plan_of(name)
        moment = plan.read_target(outcome.target)
        value = outcome.value
        if outcome.withdraw:
            return self.resolve(name, moment, None, stamp, origin)
        if value is None:
            self.tally.fates["missing_outcome"] += 1
            return None
        return self.resolve(name, moment, plan.shape.outcome(value), stamp, origin)

    def resolve(self, name: str, moment: Moment, value: Value | None, stamp: int, origin: int | None = None) -> Verdict:
        """Take an outcome that the stream's shape has checked. None withdraws the one that the target has."""
        target = moment.target
        if value is None and not self._has_history(name, stamp):
            raise refusals.nothing_to_withdraw(target, moment.timed, self.plan_of(name).keep)
        stream = self._meet(name, moment, stamp)
        outcome = PendingOutcome(stream.stream, target, value, stamp, self.now_ms)
        rounds = stream.rounds_at(target)
        standing = revising.standing_of(stream, outcome, is_open=bool(rounds))
        if standing == "revision":
            revising.refuse_what_was_invalid(stream, target, value)
        if isinstance(value, str) and standing in ("first", "revision"):
            checks.refuse_unknown_class(revising.forecasts_at(stream, target), value)

        self._accept(stream, stamp, origin)
        if stream.plan.expire_ms:
            self._hear(stream, stamp, [], None)
        if standing != "first":
            return self._take_another(stream, outcome, standing)
        if stream.timed and target // 1000 - EARLY_MS > stamp:
            self.tally.troubles["early_outcome", name] += 1
        elif not stream.timed and stream.settled.is_far_ahead(target):
            self.tally.troubles["far_outcome", name] += 1
        if not rounds:
            return self._keep_unmatched(stream, outcome, in_order=origin is None)
        if origin is None and stream.held:
            self.release_all(stream)
            rounds = stream.rounds_at(target)  # Those outcomes may have refreshed the target.
        if origin is None or (not stream.held and self._are_complete(stream, rounds)):
            self._learn(stream, rounds, outcome)
        else:
            self._hold(stream, outcome)
        return "learned"

    def check_advice(self, name: str, moment: Moment, label: str | int | None, submission: Submission) -> None:
        """Raise what `submit` would for invalid advice, and change nothing. Advice that is only late passes."""
        stream = self._check_target(name, moment)
        horizon = self._horizon(name, label)
        round_ = None if stream is None or horizon is None else horizon.round_at(moment.target)
        if round_ is not None:
            round_.forecasts.match(submission)

    def check_outcome(self, name: str, moment: Moment, value: Value | None) -> None:
        """Likewise for `resolve`."""
        stream = self._check_target(name, moment)
        if stream is not None and isinstance(value, str):
            checks.refuse_unknown_class(revising.forecasts_at(stream, moment.target), value)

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
        for horizon in self.replay_timers.due(caught_up_ms):
            if enough is not None and enough():
                return
            self.relearn(horizon)

    def relearn(self, horizon: Horizon) -> None:
        """If corrections wait for a replay, do it now."""
        if horizon.journal.stale_from != SOUND:
            self._cancel_replay(horizon)
            relearn(horizon, self.streams[horizon.stream].plan.excluded, self.changes)

    def relearn_all(self, stream: Stream) -> None:
        for horizon in stream.horizons.values():
            self.relearn(horizon)

    def finish(self) -> None:
        """Stop waiting for anything: the input has ended."""
        self.tick(2**63)

    # What callers ask.

    def holds(self, name: str) -> bool:
        return self._find(name) is not None

    def stream_count(self) -> int:
        return len(self.streams)

    def is_open(self, name: str, label: str | int | None, target: int) -> bool:
        horizon = self._horizon(name, label)
        return horizon is not None and target in horizon.rounds

    def stream_names(self) -> list[str]:
        return list(self.streams)

    def status(self, name: str) -> StreamStatus | None:
        stream = self.streams.get(name)
        return None if stream is None else StreamStatus(stream)

    def plan_of(self, name: str) -> Plan:
        stream = self._find(name)
        return self.plans.match(name) if stream is None else stream.plan

    def has_timers_due(self, now_ms: int) -> bool:
        is_waiting = self.round_timers.any_due(now_ms) or self.outcome_timers.any_due(now_ms)
        return is_waiting or self.replay_timers.any_due(now_ms)

    def take_predictions(self) -> list[Prediction]:
        return self._predictions.take()

    def take_tally(self) -> Tally:
        """Hand over the counts, and start again from zero."""
        tally = self.tally
        self.tally = Tally()
        return tally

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

    def read(self, keys: list[Key]) -> list[Record]:
        """The records that a store would have under these keys, which are all of one stream."""
        stream = self.streams.get(str(keys[0][1])) if keys else None
        if stream is None:
            return []
        self.relearn_all(stream)
        pieces = [stream.piece(key) for key in keys]
        return [piece.record() for piece in pieces if piece is not None]

    def report(self, name: str, label: str | int | None) -> LearnerReport | None:
        horizon = self._horizon(name, label)
        return None if horizon is None else self._report_on(horizon)

    def take_changed_reports(self) -> list[LearnerReport]:
        """In place of `take_changes`, for a caller that stores nothing: those of the learners that have changed."""
        for horizon in self.replay_timers.due(LAST_STAMP):
            self.relearn(horizon)
        return [report_on(piece) for piece in self.changes.take().written if isinstance(piece, Horizon)]

    def reports(self) -> Iterator[LearnerReport]:
        for stream in self.streams.values():
            for horizon in stream.horizons.values():
                yield self._report_on(horizon)

    def _report_on(self, horizon: Horizon) -> LearnerReport:
        self.relearn(horizon)
        return report_on(horizon)

    # 1. A round opens, and gathers advice.

    def _find(self, name: str) -> Stream | None:
        """Each event's stream is asked for several times."""
        if self._found is None or name is not self._found_as:
            self._found = self.streams.get(name)
            self._found_as = name
        return self._found

    def _find_at(self, name: str, stamp: int) -> Stream | None:
        """The stream as an event with this stamp finds it, less what has expired."""
        stream = self._find(name)
        if stream is None or stream.activity is None:
            return stream
        self.expire(stream, stream.activity, self._clock(stamp))
        return self.streams.get(name)

    def _horizon(self, name: str, label: str | int | None) -> Horizon | None:
        stream = self._find(name)
        return None if stream is None else stream.horizon(horizon_of(label))

    def _check_target(self, name: str, moment: Moment) -> Stream | None:
        stream = self._find(name)
        if stream is not None:
            checks.refuse_other_kind(stream, moment)
        elif len(self.streams) >= limits.STREAMS:
            raise refusals.too_many_streams()
        return stream

    def _meet(self, name: str, moment: Moment, stamp: int) -> Stream:
        """Find or create an event's stream. A new one has nothing for which it would reject the event."""
        stream = self._find_at(name, stamp)
        if stream is None:
            if len(self.streams) >= limits.STREAMS:
                raise refusals.too_many_streams()
            stream = self.streams[name] = Stream(name, self.plans.match(name), moment.timed)
            self.changes.write(stream)
        if moment.timed != stream.timed:
            checks.refuse_other_kind(stream, moment)
            stream.timed = moment.timed
            self.changes.write(stream)
        return stream

    def _accept(self, stream: Stream, stamp: int, origin: int | None) -> None:
        """Note where an event came from. It has passed every check, and has changed nothing before this."""
        if origin is not None and (stream.origin is None or origin != stream.origin):
            if origin == ANYWHERE or stream.origin is not None:
                until = min(stamp + SCATTERED_FOR_MS, LAST_STAMP)
                stream.scattered_until = max(stream.scattered_until or stamp, until)
            stream.origin = None if origin == ANYWHERE else origin
            self.changes.write(stream)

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
        self.relearn(horizon)
        forecasts = Forecasts(horizon.expected, submission.width, submission.classes)
        forecasts.match(submission)
        forecasts.merge(submission)
        round_ = Round(stream.stream, horizon.name, target, forecasts)
        round_.label = label
        round_.serial = stream.next_serial()
        round_.stamp = stamp
        if stream.open_rounds >= stream.plan.open_rounds:
            self.keep_rounds(stream, stream.plan.open_rounds - 1)
        if stream.drops is not None:
            round_.revisions = stream.drops.first_revision(target)
            stream.drops.enqueue(target, round_.serial, horizon.name, stream.open_rounds + 1)
        if stream.activity is not None:
            round_.heard_at = stream.activity.clock
        stream.add_round(horizon, round_)
        stream.extend_index(self.changes)
        self.changes.write(stream)
        self.changes.write(round_)
        if stream.unmatched and target in stream.unmatched:
            pending = stream.unmatched[target]
            stream.remove_pending(pending)
            if pending.leaves_vacant(stamp):
                self.changes.erase(pending)
            else:
                self._hold(stream, pending)
        return round_

    def _amend(self, stream: Stream, horizon: Horizon, round_: Round, submission: Submission) -> bool:
        """Add matched advice to an open round. Returns whether its prediction stands, since the news is only nulls."""
        forecasts = round_.forecasts
        was_complete = round_.memo is not None and self._is_complete(stream, horizon, round_)
        stands = was_complete and not forecasts.would_change(submission)
        forecasts.merge(submission)
        self.changes.write(round_)
        return stands

    # 2. It waits for more, and is published.

    def _is_complete(self, stream: Stream, horizon: Horizon, round_: Round) -> bool:
        self.relearn(horizon)  # A withdrawal changes who is expected.
        return stream.is_complete(horizon, round_)

    def _are_complete(self, stream: Stream, rounds: list[Round]) -> bool:
        return all(self._is_complete(stream, stream.horizons[round_.horizon], round_) for round_ in rounds)

    def postpone(self, stream: Stream, round_: Round) -> None:
        round_.unpublished = True
        round_.memo = None
        stream.add_unpublished(round_)
        self.round_timers.start(round_, stream.plan.wait_ms, self.now_ms)

    def publish_all(self, stream: Stream) -> None:
        if stream.unpublished:
            for round_ in list(stream.unpublished):
                self._publish_waiting(stream, round_)

    def _publish_waiting(self, stream: Stream, round_: Round) -> None:
        horizon = stream.horizons[round_.horizon]
        self.changes.write(round_)
        self._publish(stream, horizon, round_, self._is_complete(stream, horizon, round_), quiet=False)

    def _publish(self, stream: Stream, horizon: Horizon, round_: Round, complete: bool, quiet: bool) -> None:
        if round_.unpublished:
            self._stop_waiting(stream, round_)
        forecasts = round_.forecasts
        if not forecasts.awake:
            return
        self.relearn(horizon)
        panel = self._panel
        memo, experts = learning.predict(horizon, round_, panel)
        round_.memo = memo
        round_.predicted_at = horizon.journal.position
        round_.publication = publication_of(memo, forecasts, experts, panel, complete)
        if len(stream.horizons) > 1:
            round_.turn = stream.next_serial()
        if quiet:
            return
        self._publisher.publish(stream, round_, memo, experts, panel, complete)
        round_.revisions += 1
        absurd = set_aside(experts, panel)
        if absurd is not None:
            self.tally.set_aside.update(absurd)

    def _stop_waiting(self, stream: Stream, round_: Round) -> None:
        round_.unpublished = False
        stream.remove_unpublished(round_)
        self.round_timers.cancel(round_, stream.plan.wait_ms)

    # 3. Its outcome may have to wait for advice that it overtook.

    def _keep_unmatched(self, stream: Stream, pending: PendingOutcome, in_order: bool) -> Verdict:
        target = pending.target
        self.tally.fates["unmatched_outcome"] += 1
        span = stream.settled.span_of(target)
        if span is not None or stream.settled.is_before_all(target):
            self.tally.troubles["stale_outcome", stream.stream] += 1
        if span is not None:
            return "repeated" if span.is_exact() else "presumed"
        self.publish_all(stream)
        if in_order:
            self._remember(stream, pending, has_round=False)
            return "unmatched"
        pending.serial = stream.next_serial()
        pending.overtook = True
        stream.add_pending(pending)
        self.changes.write(pending)
        while len(stream.unmatched) > limits.SETTLED_TARGETS:
            oldest = next(iter(stream.unmatched.values()))
            is_recent = oldest.arrived_at > self._caught_up_ms - UNMATCHED_FOR_MS
            if is_recent and len(stream.unmatched) <= limits.UNSCORED_OUTCOMES:
                break
            if is_recent:
                self._count_drops(stream, "outcome", 1)
            stream.remove_pending(oldest)
            self.changes.erase(oldest)
            self._remember(stream, oldest, has_round=False)
        return "unmatched"

    def _hold(self, stream: Stream, pending: PendingOutcome) -> None:
        if len(stream.held) >= limits.UNSCORED_OUTCOMES:
            self._count_drops(stream, "outcome", 1)
            self._release_first(stream)
        pending.held = True
        pending.serial = stream.next_serial()
        stream.add_pending(pending)
        self.changes.write(pending)
        self.outcome_timers.start(pending, stream.plan.hold_ms, self.now_ms)

    def release_all(self, stream: Stream) -> None:
        while stream.held:
            self._release_first(stream)

    def _release_ready(self, stream: Stream, advice_stamp: int | None) -> bool:
        """Returns whether any outcome was ready."""
        before = len(stream.held)
        while stream.held and self._may_go(stream, next(iter(stream.held.values())), advice_stamp):
            self._release_first(stream)
        return len(stream.held) < before

    def _may_go(self, stream: Stream, pending: PendingOutcome, advice_stamp: int | None) -> bool:
        """Whether a held outcome need wait no longer, perhaps because advice with this stamp has come."""
        if stream.scattered_until is None or pending.stamp > stream.scattered_until:
            # One partition keeps its order, so later advice proves that no earlier advice is on its way.
            if advice_stamp is not None:
                return pending.stamp < advice_stamp
            if pending.overtook:
                return False  # That proof will come, and an unexpected expert may report before it.
        return self._are_complete(stream, stream.rounds_at(pending.target))

    def _release_first(self, stream: Stream) -> None:
        pending = next(iter(stream.held.values()))
        stream.remove_pending(pending)
        self.outcome_timers.cancel(pending, stream.plan.hold_ms)
        self.changes.erase(pending)
        self._learn(stream, stream.rounds_at(pending.target), pending)

    # 4. It is settled, and its learner learns.

    def _learn(self, stream: Stream, rounds: list[Round], outcome: PendingOutcome) -> None:
        self.publish_all(stream)  # No prediction may use an outcome that came after its advice.
        ordinal = stream.settled.with_rounds
        self._remember(stream, outcome, has_round=bool(rounds))
        is_doubted = False
        for round_ in rounds:
            is_doubted |= self._score(stream, round_, outcome, ordinal)
        if is_doubted:
            self.tally.fates["doubted_outcome"] += 1
            self._publisher.doubt(stream, outcome.target)
        for lead in stream.plan.leads:
            sources = refresh.rounds_to_refresh(stream, lead, outcome.target, outcome.stamp)
            self._refresh(stream, lead.horizon, sources, outcome)

    def _remember(self, stream: Stream, outcome: PendingOutcome, has_round: bool) -> None:
        stream.settled.remember(stream, outcome.target, fingerprint(outcome.value, has_round), self.changes)
        stream.settled.with_rounds += int(has_round)
        stream.settled.keep_at_most(stream.plan.keep)
        self.changes.write(stream)

    def _refresh(self, stream: Stream, name: str, sources: list[Round], outcome: PendingOutcome) -> None:
        """Predict these rounds' target again, in a round of this horizon."""
        if not sources or stream.open_rounds >= stream.plan.open_rounds:  # It must not push another round out.
            return
        newest = sources[0]
        horizon = stream.horizons.get(name) or self._add_horizon(stream, name)
        round_ = self._open(stream, horizon, newest.target, name, refresh.resubmit(newest.forecasts), outcome.stamp)
        for older in sources[1:]:
            refresh.fill_gaps(round_.forecasts, older.forecasts)
        round_.deadline = newest.deadline
        round_.declared = True
        round_.refreshed_by = outcome.target
        round_.is_void = outcome.value is None  # It is made all the same, since a value may yet follow.
        is_quiet = round_.is_void or not newest.revisions  # Replayed history stays quiet.
        self._publish(stream, horizon, round_, True, is_quiet)

    def _score(self, stream: Stream, round_: Round, outcome: PendingOutcome, ordinal: int) -> bool:
        """Returns whether the rule doubted the outcome."""
        horizon = stream.horizons[round_.horizon]
        self.relearn(horizon)
        stream.remove_round(horizon, round_, self.changes)
        self.changes.write(horizon)
        horizon.scored_at = outcome.stamp
        if stream.plan.keep:
            keeping.make_room(horizon, self.changes)
        is_doubted = outcome.value is not None and self._teach(stream, horizon, round_, outcome.value)
        if stream.plan.keep:
            kept = KeptRound(round_, outcome.value, ordinal, outcome.valued_at)
            kept.is_corrected = outcome.is_corrected
            kept.is_doubted = is_doubted
            keeping.keep(horizon, kept, stream.settled.kept_from, self.changes)
        return is_doubted

    def _teach(self, stream: Stream, horizon: Horizon, round_: Round, value: Value) -> bool:
        if round_.memo is not None and not round_.forecasts.can_score(value):
            self.tally.dropped["round"] += 1
        experts = horizon.experts
        is_doubted = learning.learn(horizon, round_, value, self._panel)
        if horizon.experts is not experts:
            dismissed = len([name for name in experts.names if horizon.experts.find(name) < 0])
            if dismissed:
                self._count_drops(stream, "expert", dismissed)
        return is_doubted

    # 5. While it is kept, its outcome can be corrected or withdrawn.

    def _has_history(self, name: str, stamp: int) -> bool:
        stream = self._find_at(name, stamp)
        return stream is not None and not stream.is_untouched()

    def _take_another(self, stream: Stream, outcome: PendingOutcome, standing: revising.Standing) -> Verdict:
        """Take an outcome for a target that has had one."""
        if standing != "revision":
            self.tally.fates["repeated_outcome"] += 1
            if standing == "superseded":
                self.tally.troubles["superseded_outcome", stream.stream] += 1
            return "repeated"
        if stream.plan.leads and len(stream.held) <= stream.plan.keep:
            self.release_all(stream)  # They came first, so the rounds that they refresh must not use this one.
        self.publish_all(stream)
        for horizon in revising.revise(stream, outcome, self.changes):
            self.replay_timers.restart(horizon, REPLAY_AFTER_MS, self.now_ms)
        self.tally.fates["withdrawn" if outcome.value is None else "corrected"] += 1
        return "corrected"

    # 6. An open round may be dropped at a limit.

    def keep_rounds(self, stream: Stream, most: int) -> None:
        while stream.open_rounds > most:
            self._drop(stream, overflow.furthest_past(stream))
            self._count_drops(stream, "round", 1)

    def _drop(self, stream: Stream, round_: Round) -> None:
        if round_.unpublished:
            self._publish_waiting(stream, round_)
        stream.remove_round(stream.horizons[round_.horizon], round_, self.changes)
        stream.ensure_drops().note_round(round_.target, round_.revisions)

    def _drop_a_horizon(self, stream: Stream) -> None:
        horizon = overflow.longest_unscored(stream)
        if horizon.rounds:
            self.tally.dropped["round"] += len(horizon.rounds)
        self._count_drops(stream, "horizon", 1)
        self._remove_horizon(stream, horizon)

    def _remove_horizon(self, stream: Stream, horizon: Horizon) -> None:
        for round_ in list(horizon.rounds.values()):
            self._drop(stream, round_)
        self._cancel_replay(horizon)
        horizon.journal.drop_pages(len(horizon.journal.pages), self.changes)
        stream.remove_horizon(horizon)
        self.changes.erase(horizon)
        self.changes.write(stream)

    def _count_drops(self, stream: Stream, what: Dropped, count: int) -> None:
        drops = stream.ensure_drops()
        drops.counts[what] = drops.counts.get(what, 0) + count
        drops.last_at = self.now_ms
        self.changes.write(stream)
        self.tally.dropped[what] += count
        self.tally.troubles[what, stream.stream] += count

    # 7. Or it expires, like its experts and its stream.

    def activity_of(self, stream: Stream, clock: int) -> Activity:
        """If the stream has none yet, `expire` counts from this clock."""
        if stream.activity is None:
            stream.activity = Activity(stream.stream, stream.plan.expire_ms, clock, self.now_ms)
            self.changes.write(stream.activity)
        return stream.activity

    def expire(self, stream: Stream, activity: Activity, clock: int) -> None:
        """Remove what has had no event for too long by this clock."""
        if activity.has_lapsed(clock):
            self.release_all(stream)
            self.publish_all(stream)
            self.forget(stream.stream)
            self.tally.expired["stream"] += 1
        elif activity.advance(clock):
            self.changes.write(activity)
            for round_ in stream.rounds():
                if round_.heard_at < activity.since and round_.target not in stream.held:
                    self._drop(stream, round_)
                    self.tally.expired["round"] += 1
            for horizon in list(stream.horizons.values()):
                self._expire_experts(stream, horizon, activity)

    def forget(self, name: str) -> None:
        """Remove a stream altogether."""
        self._found = None
        stream = self.streams.pop(name, None)
        if stream is None:
            return
        for piece in stream.pieces():
            self.changes.erase(piece)
        for round_ in stream.unpublished:
            self.round_timers.cancel(round_, stream.plan.wait_ms)
        for pending in stream.held.values():
            self.outcome_timers.cancel(pending, stream.plan.hold_ms)
        for horizon in stream.horizons.values():
            self._cancel_replay(horizon)

    def _cancel_replay(self, horizon: Horizon) -> None:
        if horizon.journal.stale_from != SOUND:
            self.replay_timers.cancel(horizon, REPLAY_AFTER_MS)

    def _expire_experts(self, stream: Stream, horizon: Horizon, activity: Activity) -> None:
        """One with a forecast in an open round stays until that closes."""
        self.relearn(horizon)
        leaving = {name for name in horizon.experts.names if name not in activity.experts}
        if not leaving:
            return
        for round_ in horizon.rounds.values():
            leaving.difference_update(round_.forecasts.reporters())
        self.tally.expired["expert"] += len(leaving)
        if len(leaving) == horizon.experts.size and not horizon.rounds:
            self._remove_horizon(stream, horizon)
        elif leaving:
            learning.retire(horizon, leaving)
            keeping.note_retirement(horizon, leaving, self.changes)
            self.changes.write(horizon)

    def _hear(self, stream: Stream, stamp: int, experts: list[str], round_: Round | None) -> None:
        activity = self.activity_of(stream, self._clock(stamp))
        activity.hear(self._clock(stamp), self.now_ms, experts)
        self.changes.write(activity)
        if round_ is not None:
            round_.heard_at = activity.clock
            self.changes.write(round_)

    def _clock(self, stamp: int) -> int:
        """The time of an event, for `expire`. A stamp in the future must remove nothing."""
        return self.replayed_at or min(stamp, self.now_ms or stamp)


def horizon_of(label: str | int | None) -> str:
    """1 and "1" are the same horizon."""
    return "" if label is None else str(label)
