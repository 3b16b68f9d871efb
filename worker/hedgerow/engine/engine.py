"""The life of a round, from its first advice to its outcome. The worker, the backtest and the API all take this path.

    advice ──> open ──> unpublished ──> published ──> settled and kept ──> history
                            ^               │
                            └─ more advice ─┘

1. Advice opens a round, or adds to one.
2. The round is published as soon as it is complete. Otherwise it waits for the policy's `wait`, or until any of its
   stream's outcomes is about to be learned. More advice leads to a new revision, until the round freezes at
   its gate or its deadline.
3. Advice and outcomes travel in two topics, so an outcome may overtake advice that was sent before it. If its rounds
   are incomplete, the outcome is *held* for a moment, and the stream's later outcomes queue behind it. If it has no
   round, it is *unmatched*, and is held should such advice still arrive.
4. The outcome settles the target's round at every horizon. It scores the prediction that was published last, and the
   learner learns from it.
5. While the round is kept, its outcome can be corrected or withdrawn.
6. A round that gets no outcome is dropped in the end, at a limit or under `expire`.
7. Once nothing can change it, the round goes to the history.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Final, Literal, final

from hedgerow.engine import late, refresh, rejections
from hedgerow.engine.arrival import Arrival
from hedgerow.engine.derived.post import Post
from hedgerow.engine.journal import corrections
from hedgerow.engine.journal.page import JournalPage
from hedgerow.engine.model import leads
from hedgerow.engine.model.checksums import is_checksum_of
from hedgerow.engine.model.ensemble import Ensemble
from hedgerow.engine.model.forecasts import Forecasts, Submission
from hedgerow.engine.model.outcome import ReceivedOutcome
from hedgerow.engine.model.round import Round, horizon_of
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.track import Track
from hedgerow.engine.policy.plan import Lead, Moment, Plan
from hedgerow.engine.publisher import Publisher
from hedgerow.engine.tally import Dropped, Tally
from hedgerow.engine.timers import Timers
from hedgerow.events import limits
from hedgerow.events.types import RejectedError
from hedgerow.rules.base.panel import Panel

_UNMATCHED_FOR_MS: Final = 60_000  # Once the inputs are this far past an unmatched outcome, it may stop waiting.
RELEARN_AFTER_MS: Final = 1000  # Since the last correction, so that a batch that trickles in is relearned once.
_LONG_WAIT_MS: Final = 60_000  # Under a longer `wait`, an expert counts as missing before the round is published.
_SEASONED: Final = 20  # The rounds after which a learner can stand in for another.
_EARLY_MS: Final = 1_800_000  # An outcome that was sent this long before its target is suspect.

# What became of an outcome. One that is held counts as *learned*, since it soon will be. One is *presumed* a repeat
# where its target lies in a span that has gaps.
Verdict = Literal["learned", "corrected", "repeated", "presumed", "unmatched", "too_late"]


@final
class Lifecycle:
    """Moves rounds and outcomes from one stage to the next. It owns the timers, and the model owns all the rest."""

    def __init__(self, publisher: Publisher) -> None:
        self.publisher = publisher
        self.tally = Tally()
        self.post = Post()  # For the totals and periods that a stream is a part of.
        self.now_ms = 0  # The caller's clock, from which timers start. 0 where there is none.
        self._caught_up_ms = 0  # Every event that was visible at this time has been taken.
        self._round_timers: Timers[Round] = Timers()
        self._gate_timers: Timers[Round] = Timers()
        self._outcome_timers: Timers[ReceivedOutcome] = Timers()
        self._relearn_timers: Timers[Track] = Timers()
        self._late = late.LateOutcomes()
        self._panel = Panel()  # Scratch space for the rules.

    # 1. Advice opens a round, or adds to one.

    def advise(
        self,
        stream: Stream,
        moment: Moment,
        label: str | int | None,
        submission: Submission,
        is_last: bool,
        arrival: Arrival,
    ) -> None:
        """Take advice whose forecasts are valid. `is_last` says that the round will get no more."""
        horizon = horizon_of(label)
        track = stream.track(horizon)
        round_ = None if track is None else track.round_at(moment.target)
        used = submission
        excluded = None
        left_out = stream.excluded if round_ is None else round_.left_out(stream.excluded)
        if len(left_out):
            used, excluded = submission.split(left_out)
        check_unsettled(stream, moment.target, track, round_, arrival.timestamp)
        has_new_parts = submission.parts is not None and (round_ is None or round_.parts != submission.parts)
        is_news = _is_news(track, round_, used, is_last) or has_new_parts
        if excluded is not None and round_ is not None and not round_.is_news_from_excluded(excluded):
            excluded = None
        if is_news or excluded is not None:
            deadline = None if round_ is None or (is_news and round_.has_only_excluded()) else round_.deadline
            check_in_time(stream.plan, horizon, moment.target, stream.timed, deadline, arrival.timestamp)

        # The advice has passed every check. Only now does anything change.
        stream.note_origin(arrival.origin, arrival.timestamp)
        if stream.targets.held and self._release_ready(stream, arrival.timestamp):
            self.advise(stream, moment, label, submission, is_last, arrival)  # The stream has changed, so look again.
            return
        if stream.plan.expire_ms:
            self.hear(stream, arrival, submission.experts[: submission.rows], round_)
        if not is_news and excluded is None:
            self.tally.fates["repeated_advice"] += 1
            return

        needs_prediction = is_news
        if track is None or round_ is None:
            track = track or self._add_track(stream, horizon)
            round_ = self._open(stream, track, moment.target, label, used, arrival.timestamp)
        elif is_news:
            if round_.has_only_excluded():
                round_.begin_again(arrival.timestamp)
            was_complete = round_.memo is not None and track.is_complete(round_)
            needs_prediction = not was_complete or round_.forecasts.would_change(used)  # Further nulls change nothing.
            round_.add(used)
        if excluded is not None:
            round_.add_excluded(excluded)
        if has_new_parts:
            round_.set_parts(submission.parts)
        if is_news or round_.has_only_excluded():
            round_.note_terms(moment.deadline, arrival.timestamp, is_last and is_news)
        if needs_prediction or has_new_parts:
            self._publish_or_postpone(stream, track, round_, arrival.is_quiet)

    def _open(
        self, stream: Stream, track: Track, target: int, label: str | int | None, submission: Submission, timestamp: int
    ) -> Round:
        forecasts = Forecasts(track.current().expected, submission.width, submission.classes)
        forecasts.match(submission)
        forecasts.merge(submission)
        round_ = Round(stream.stream, track.horizon, target, forecasts)
        round_.label = label
        round_.serial = stream.next_serial()
        round_.opened_at = round_.advised_at = timestamp
        self.drop_rounds_beyond(stream, stream.plan.open_rounds - 1)
        stream.open(track, round_)

        outcome = stream.targets.waiting(target)
        if outcome is not None and not outcome.is_held:  # It overtook this advice.
            if outcome.leaves_vacant(timestamp):
                self.remove_waiting(stream, outcome)
            else:
                stream.targets.remove_waiting(outcome)
                self._hold(stream, outcome)
        return round_

    def _add_track(self, stream: Stream, horizon: str) -> Track:
        if len(stream.tracks) >= limits.HORIZONS:
            self._drop_a_track(stream)
        elder = None if horizon else _most_experienced(stream)
        track = stream.add_track(horizon)
        if elder is not None:  # As after a replay of a history that has horizons, when live advice has none.
            track.take_after(elder.current())
        return track

    def hear(self, stream: Stream, arrival: Arrival, experts: list[str], round_: Round | None) -> None:
        """Note that these have had an event, so that they do not expire."""
        clock = arrival.expiry_clock(self.now_ms)
        activity = stream.start_expiry(clock, self.now_ms)
        activity.hear(clock, self.now_ms, experts)
        if round_ is not None:
            round_.hear(activity.clock)

    # 2. The round is published, perhaps after a wait for more advice.

    def _publish_or_postpone(self, stream: Stream, track: Track, round_: Round, is_quiet: bool) -> None:
        is_quiet = is_quiet and not round_.revisions  # If readers have seen the round, they must see what is scored.
        is_complete = track.is_complete(round_)
        if is_complete or is_quiet:
            self._publish(stream, track, round_, is_complete, is_quiet)
            if stream.targets.held:
                self._release_ready(stream, None)
            return
        if not round_.is_unpublished:
            self._postpone(stream, round_)
        if stream.plan.wait_ms > _LONG_WAIT_MS:
            stream.note_lack(round_, track.missing(round_))

    def _postpone(self, stream: Stream, round_: Round) -> None:
        """Have the round published once the policy's `wait` is over, or at its gate if that comes first."""
        stream.add_unpublished(round_)
        gate = _gate_of(stream, round_)
        if gate is not None and gate < self.now_ms + stream.plan.wait_ms:
            self._gate_timers.start_at(round_, gate)
        else:
            self._round_timers.start(round_, stream.plan.wait_ms, self.now_ms)

    def _cancel_wait(self, stream: Stream, round_: Round) -> None:
        self._round_timers.cancel(round_, stream.plan.wait_ms)
        gate = _gate_of(stream, round_)
        if gate is not None:
            self._gate_timers.cancel_at(round_, gate)

    def predict_again(self, stream: Stream, round_: Round) -> None:
        """Publish a new prediction now, since the round's forecasts have changed with no advice."""
        track = stream.tracks[round_.horizon]
        was_quiet = round_.publication is not None and not round_.revisions and not round_.is_unpublished
        self._publish(stream, track, round_, track.is_complete(round_), is_quiet=was_quiet or round_.is_void)

    def publish_again(self, stream: Stream, round_: Round) -> None:
        """Publish the round's last prediction once more. Predicting it anew would change what is learned."""
        if len(stream.tracks) > 1:
            round_.set_turn(stream.next_serial())
        round_.count_revision()
        self.publisher.publish(stream, round_)
        if stream.wholes:
            self.post.tell_prediction(stream, round_, is_quiet=False)

    def _publish_all(self, stream: Stream) -> None:
        if stream.unpublished:
            for round_ in list(stream.unpublished):
                self._publish_postponed(stream, round_)

    def _publish_postponed(self, stream: Stream, round_: Round) -> None:
        track = stream.tracks[round_.horizon]
        self._publish(stream, track, round_, track.is_complete(round_), is_quiet=False)

    def _publish(self, stream: Stream, track: Track, round_: Round, is_complete: bool, is_quiet: bool) -> None:
        if round_.is_unpublished:
            stream.remove_unpublished(round_)
            self._cancel_wait(stream, round_)
        missing = track.missing(round_)
        stream.note_lack(round_, missing)
        if not round_.forecasts.awake:
            return
        stand_in = None if track.horizon else self._learner_for_lead(stream, track, round_)
        track.predict(round_, self._panel, is_complete, missing, self.now_ms > 0, stand_in)
        if len(stream.tracks) > 1:
            round_.set_turn(stream.next_serial())
        if track.is_lead:
            return  # Its rounds are copies, which only teach it.
        if stream.wholes:
            self.post.tell_prediction(stream, round_, is_quiet)
        if is_quiet:
            return
        round_.count_revision()
        self.publisher.publish(stream, round_)
        set_aside = round_.set_aside()
        if set_aside is not None:
            self.tally.set_aside.update(set_aside)

    def _learner_for_lead(self, stream: Stream, track: Track, round_: Round) -> Ensemble | None:
        """Where a curve rolls, the learner that predicts what readers see at this round's lead. See `model.leads`."""
        lead = stream.targets.lead_of(round_.target)
        round_.set_lead(lead, stream.timed)
        if track.revised is None or not lead:
            return None
        band = leads.band_of(lead, stream.timed)
        if not track.is_rolling(band):
            return None
        horizon = leads.horizon_of_band(band, stream.timed)
        if horizon not in stream.tracks and len(stream.tracks) >= limits.HORIZONS:
            return None  # It must not push another track out.
        lead_track = stream.tracks.get(horizon) or stream.add_track(horizon)
        self._copy_round(stream, lead_track, round_)
        ensemble = lead_track.current()
        return ensemble if ensemble.learner.ledger.rounds >= _SEASONED else None

    def _copy_round(self, stream: Stream, lead_track: Track, round_: Round) -> None:
        """Give a lead's track a copy of the round to learn from. It takes further advice until the lead changes."""
        copy = lead_track.round_at(round_.target)
        if copy is None and stream.open_rounds < stream.plan.open_rounds:
            submission = refresh.resubmit(round_.forecasts)
            copy = self._open(stream, lead_track, round_.target, lead_track.horizon, submission, round_.opened_at)
            copy.note_terms(round_.deadline, round_.opened_at, is_last=True)
            copy.set_lead(round_.lead, stream.timed)
        elif copy is not None and copy.lead == round_.lead:
            copy.absorb(refresh.resubmit(round_.forecasts))
        else:
            return
        copy.set_parts(round_.parts)
        self._publish(stream, lead_track, copy, True, is_quiet=True)

    # 3. An outcome comes, and may have to wait for advice that it overtook.

    def take_outcome(self, stream: Stream, target: int, value: Value | None, arrival: Arrival) -> Verdict:
        """Take an outcome whose value is valid. None withdraws the outcome that the target has."""
        outcome = ReceivedOutcome(stream.stream, target, value, arrival.timestamp, self.now_ms)
        outcome.valued_at = arrival.first_value_timestamp()
        standing = corrections.judge(stream, outcome, arrival)
        if standing == "unkept":
            raise self._refuse_unkept(stream, target, arrival)

        stream.note_origin(arrival.origin, arrival.timestamp)
        if stream.plan.expire_ms:
            self.hear(stream, arrival, [], None)
        if standing != "first":
            return self._take_another(stream, outcome, standing, arrival)
        self._note_oddities(stream, outcome)
        stream.note_outcome(target)

        rounds = stream.rounds_at(target)
        is_in_order = arrival.origin is None  # As in a backtest: no advice can still be on its way.
        if not rounds:
            return self._take_unmatched(stream, outcome, arrival)
        if is_in_order and stream.targets.held:
            self.release_all(stream)
            rounds = stream.rounds_at(target)  # Those outcomes may have refreshed this target.
        if is_in_order or (not stream.targets.held and _are_complete(stream, rounds)):
            self._learn(stream, rounds, outcome)
        else:
            self._hold(stream, outcome)
        return "learned"

    def _note_oddities(self, stream: Stream, outcome: ReceivedOutcome) -> None:
        if stream.timed and outcome.target // 1000 - _EARLY_MS > outcome.timestamp:
            self.tally.troubles["early_outcome", stream.stream] += 1
        elif not stream.timed and stream.targets.is_far_ahead(outcome.target):
            self.tally.troubles["far_outcome", stream.stream] += 1

    def _take_unmatched(self, stream: Stream, outcome: ReceivedOutcome, arrival: Arrival) -> Verdict:
        targets = stream.targets
        known = targets.find_quickly(outcome.target)
        if known.stage == "forgotten":
            return self._take_forgotten(stream, outcome, known.is_presumed, arrival)
        self.tally.fates["unmatched_outcome"] += 1
        if targets.is_before_all(outcome.target):
            self.tally.troubles["stale_outcome", stream.stream] += 1
        self._publish_all(stream)
        if stream.wholes:
            self.post.tell_outcome(stream, outcome)
        if arrival.origin is None:
            targets.remember(stream, outcome, 0, stream.timed)
        else:
            stream.add_waiting(outcome, is_held=False)
            self._give_up_on_unmatched(stream)
        return "unmatched"

    def _give_up_on_unmatched(self, stream: Stream) -> None:
        """Settle the oldest unmatched outcomes with no round, once they are many and their advice is overdue."""
        targets = stream.targets
        while len(targets.unmatched) > limits.SETTLED_TARGETS:
            oldest = next(iter(targets.unmatched.values()))
            if oldest.arrived_at > self._caught_up_ms - _UNMATCHED_FOR_MS:
                if len(targets.unmatched) <= limits.UNSCORED_OUTCOMES:
                    return
                self.count_drops(stream, "outcome", 1)
            self.remove_waiting(stream, oldest)
            targets.remember(stream, oldest, 0, stream.timed)

    def _hold(self, stream: Stream, outcome: ReceivedOutcome) -> None:
        if len(stream.targets.held) >= limits.UNSCORED_OUTCOMES:
            self.count_drops(stream, "outcome", 1)
            self._release_first(stream)
        stream.add_waiting(outcome, is_held=True)
        self._outcome_timers.start(outcome, stream.plan.hold_ms, self.now_ms)

    def remove_waiting(self, stream: Stream, outcome: ReceivedOutcome) -> None:
        """End an outcome's wait. It is lost unless the caller learns it."""
        stream.targets.remove_waiting(outcome)
        self._outcome_timers.cancel(outcome, stream.plan.hold_ms)
        outcome.erase()

    def _release_ready(self, stream: Stream, advice_timestamp: int | None) -> bool:
        """Learn the held outcomes that need wait no longer. Returns whether there were any."""
        targets = stream.targets
        before = len(targets.held)
        while targets.held and _may_go(stream, next(iter(targets.held.values())), advice_timestamp):
            self._release_first(stream)
        return len(targets.held) < before

    def release_all(self, stream: Stream) -> None:
        while stream.targets.held:
            self._release_first(stream)

    def _release_first(self, stream: Stream) -> None:
        outcome = next(iter(stream.targets.held.values()))
        self.remove_waiting(stream, outcome)
        self._learn(stream, stream.rounds_at(outcome.target), outcome)

    # 4. The outcome settles its rounds, and their learners learn.

    def _learn(self, stream: Stream, rounds: list[Round], outcome: ReceivedOutcome) -> None:
        self._publish_all(stream)  # No prediction may use an outcome that came after its advice.
        if stream.wholes:
            self.post.tell_outcome(stream, outcome)
        ordinal = stream.targets.retention.settled
        stream.targets.remember(stream, outcome, len(rounds), stream.timed)
        is_doubted = False
        for round_ in rounds:
            self._settle_round(stream, round_, outcome, ordinal)
            is_doubted |= round_.is_doubted
        if rounds:
            stream.pass_over(outcome.target)
        if is_doubted:
            self.tally.fates["doubted_outcome"] += 1
            self.publisher.doubt(stream, outcome.target)
        if stream.plan.leads and any(round_.forecasts.reported for round_ in rounds):  # Excluded experts do not count.
            for lead in stream.plan.leads:
                self._refresh(stream, lead, outcome)

    def _settle_round(self, stream: Stream, round_: Round, outcome: ReceivedOutcome, ordinal: int) -> None:
        track = stream.tracks[round_.horizon]
        track.current()  # Relearning remakes the memos of open rounds, so it must come before this one closes.
        stream.close(track, round_)
        value = outcome.value
        round_.settle(outcome, ordinal)
        if value is not None and round_.memo is not None and not round_.forecasts.can_score(value):
            self.tally.dropped["round"] += 1
        if not track.horizon:
            track.count_revisions(round_, stream.timed)
        dismissed = track.learn(round_, outcome.timestamp, self._panel)
        if stream.plan.keeps_rounds:
            self.let_go(stream, track)
        else:
            self._archive_round(stream, round_)
        if dismissed:
            self.count_drops(stream, "expert", dismissed)

    def _refresh(self, stream: Stream, lead: Lead, outcome: ReceivedOutcome) -> None:
        """Predict the target that lies one lead after this outcome's again, in a round at the lead's own horizon."""
        sources = refresh.rounds_to_refresh(stream, lead, outcome.target, outcome.timestamp)
        if not sources or stream.open_rounds >= stream.plan.open_rounds:  # It must not push another round out.
            return
        newest = sources[0]
        track = stream.tracks.get(lead.horizon) or self._add_track(stream, lead.horizon)
        submission = refresh.resubmit(newest.forecasts)
        round_ = self._open(stream, track, newest.target, lead.horizon, submission, outcome.timestamp)
        round_.set_parts(newest.parts)
        refresh.fill_gaps(round_, sources)
        if stream.excluded:
            round_.rearrange(stream.excluded, outcome.timestamp)
        # After a withdrawal the round is void. It is made all the same, since a value may yet follow.
        round_.note_refresh(outcome.target, newest.deadline, is_void=outcome.value is None)
        is_quiet = round_.is_void or not newest.revisions  # Replayed history stays quiet.
        self._publish(stream, track, round_, True, is_quiet)

    # 5. While the round is kept, its outcome can be corrected or withdrawn.

    def _take_another(
        self, stream: Stream, outcome: ReceivedOutcome, standing: corrections.Standing, arrival: Arrival
    ) -> Verdict:
        """Take an outcome for a target that has had one."""
        if standing != "correction":
            self.tally.fates["repeated_outcome"] += 1
            self._late.note_repeat(stream)
            if standing == "renewal":
                corrections.renew(stream, outcome)
            elif standing == "superseded" and not arrival.is_from_table:
                self.tally.troubles["superseded_outcome", stream.stream] += 1
            return "repeated"
        # With more held outcomes than are kept, releasing them could push this very target out of `keep`.
        if stream.plan.leads and len(stream.targets.held) <= stream.plan.keep.targets:
            self.release_all(stream)  # They came first, so the rounds that they refresh must not use this correction.
        self._publish_all(stream)
        if stream.wholes:
            self.post.tell_outcome(stream, outcome)
        for track in corrections.correct(stream, outcome):
            self._relearn_timers.cancel(track, RELEARN_AFTER_MS)
            self._relearn_timers.start(track, RELEARN_AFTER_MS, self.now_ms)
        self.tally.fates["withdrawn" if outcome.value is None else "corrected"] += 1
        return "corrected"

    def _refuse_unkept(self, stream: Stream, target: int, arrival: Arrival) -> RejectedError:
        """Report a correction of a target that is remembered and not kept, and return its rejection."""
        if not arrival.is_quiet:  # A replay goes on to revise a quiet outcome.
            late.report(stream, target, 1, self.tally, self.now_ms)
        fingerprint = stream.targets.find(target).fingerprint or 0.0
        reach = stream.targets.reach_of(target, stream.timed)
        return rejections.not_kept(target, stream.timed, stream.plan, fingerprint, reach)

    def _take_forgotten(self, stream: Stream, outcome: ReceivedOutcome, is_presumed: bool, arrival: Arrival) -> Verdict:
        """Nothing can be learned from it. The only question is whether the user must hear of it."""
        checksum = stream.targets.checksums.find(outcome.target)
        if arrival.is_quiet:
            pass  # The history's last word on the target follows.
        elif checksum is None:
            self._late.note_unchecked(stream, outcome, self.now_ms)
        elif is_checksum_of(checksum, outcome.value):
            self._late.note_repeat(stream)
        else:
            late.report(stream, outcome.target, 1, self.tally, self.now_ms)
            return "too_late"
        self.tally.fates["repeated_outcome"] += 1
        return "presumed" if is_presumed and checksum is None else "repeated"

    # 6. A round that gets no outcome is dropped.

    def drop_rounds_beyond(self, stream: Stream, most: int) -> None:
        """Drop the open rounds whose targets are furthest past, until only so many are left."""
        while stream.open_rounds > most:
            self.drop_round(stream, stream.lowest_round())
            self.count_drops(stream, "round", 1)

    def drop_round(self, stream: Stream, round_: Round) -> None:
        """Close a round unscored. Advice that it has had is published first."""
        if round_.is_unpublished:
            self._publish_postponed(stream, round_)
        stream.close(stream.tracks[round_.horizon], round_)
        stream.changing_drops().note_round(round_.target, round_.revisions)
        self._archive_round(stream, round_)

    def drop_track(self, stream: Stream, track: Track) -> None:
        for round_ in list(track.rounds.values()):
            self.drop_round(stream, round_)
        self._relearn_timers.cancel(track, RELEARN_AFTER_MS)
        self._archive(stream, track.journal.clear(track))
        stream.remove_track(track)

    def _drop_a_track(self, stream: Stream) -> None:
        """Drop the track that has gone longest without an outcome, and if possible one with no open round."""
        track = min(stream.tracks.values(), key=_claim_to_stay)
        if track.rounds:
            self.tally.dropped["round"] += len(track.rounds)
        self.count_drops(stream, "horizon", 1)
        self.drop_track(stream, track)

    def count_drops(self, stream: Stream, what: Dropped, count: int) -> None:
        stream.changing_drops().count(what, count, self.now_ms)
        self.tally.dropped[what] += count
        self.tally.troubles[what, stream.stream] += count

    # 7. In the end a round leaves its stream, and goes to the history.

    def let_go(self, stream: Stream, track: Track) -> None:
        """Archive the track's rounds that are no longer needed for a correction."""
        pages = track.let_go(stream.targets.retention.kept_from)
        self._archive(stream, pages)
        for page in pages:
            page.empty()  # The commit and Redis still need its key, and may be slow to let go of it.

    def _archive(self, stream: Stream, pages: list[JournalPage]) -> None:
        for page in pages:
            if page.count and self.publisher.wants_history() and not page.horizon.startswith(leads.LEAD):
                self.publisher.archive(page.to_history(stream.timed))

    def _archive_round(self, stream: Stream, round_: Round) -> None:
        if self.publisher.wants_history():
            self._archive(stream, [JournalPage.holding(round_, stream.plan.method.description)])

    # Every wait ends: by its timer, or on demand.

    def tick(self, streams: dict[str, Stream], caught_up_ms: int, enough: Callable[[], bool]) -> None:
        """Fire the timers that were due by `caught_up_ms`. Once `enough` says so, the rest stay due."""
        self._caught_up_ms = caught_up_ms
        for round_ in self._gate_timers.due(caught_up_ms) + self._round_timers.due(caught_up_ms):
            if enough():
                return
            self._publish_postponed(streams[round_.stream], round_)
        for outcome in self._outcome_timers.due(caught_up_ms):
            if enough():
                return
            stream = streams[outcome.stream]
            while outcome.target in stream.targets.held:
                self._release_first(stream)
        self._late.end_due_runs(caught_up_ms, self.tally, self.now_ms)
        self.relearn_due(caught_up_ms, enough)

    def relearn_due(self, now_ms: int, enough: Callable[[], bool]) -> None:
        """Learn the corrections that no event has needed yet, so that the stored weights catch up."""
        for track in self._relearn_timers.due(now_ms):
            if enough():
                return
            self._relearn_timers.cancel(track, RELEARN_AFTER_MS)
            track.current()

    def has_timers_due(self, now_ms: int) -> bool:
        is_round_due = self._round_timers.any_due(now_ms) or self._gate_timers.any_due(now_ms)
        is_outcome_due = self._outcome_timers.any_due(now_ms) or self._late.is_any_due(now_ms)
        return is_round_due or is_outcome_due or self._relearn_timers.any_due(now_ms)

    def stop_waiting(self, stream: Stream) -> None:
        """Learn the stream's held outcomes, and publish its postponed rounds, now."""
        self.release_all(stream)
        self._publish_all(stream)
        self._late.end_run(stream, self.tally, self.now_ms)

    def start_timers(self, stream: Stream) -> None:
        """Take over a stream that was loaded. Its waits start again."""
        for round_ in sorted([each for each in stream.rounds() if each.is_unpublished], key=attrgetter("serial")):
            self._postpone(stream, round_)
        for outcome in stream.targets.held.values():
            self._outcome_timers.start(outcome, stream.plan.hold_ms, self.now_ms)
        for track in stream.tracks.values():
            if track.journal.is_stale():
                self._relearn_timers.start(track, RELEARN_AFTER_MS, self.now_ms)

    def abandon(self, stream: Stream) -> None:
        """Let go of a stream that is being removed: cancel its timers, and archive all its rounds."""
        self._late.end_run(stream, self.tally, self.now_ms)
        for round_ in stream.unpublished:
            self._cancel_wait(stream, round_)
        for outcome in stream.targets.held.values():
            self._outcome_timers.cancel(outcome, stream.plan.hold_ms)
        for track in stream.tracks.values():
            self._relearn_timers.cancel(track, RELEARN_AFTER_MS)
            self._archive(stream, track.journal.pages)
            for round_ in track.rounds.values():
                self._archive_round(stream, round_)


def check_unsettled(stream: Stream, target: int, track: Track | None, round_: Round | None, timestamp: int) -> None:
    """Raise `RejectedError` for advice that was sent after its target's outcome."""
    if stream.targets.has_outcome_before(target, timestamp):
        raise rejections.after_outcome(target, stream.timed, track is not None)
    if round_ is None:
        known = stream.targets.find_quickly(target)
        if known.is_settled():
            raise rejections.after_outcome(target, stream.timed, track is not None, known.is_presumed)


def _is_news(track: Track | None, round_: Round | None, submission: Submission, is_last: bool) -> bool:
    """Whether advice tells its round anything new. Raises `RejectedError` if it does not fit the round."""
    if track is None or round_ is None:
        return submission.rows > 0
    completes = is_last and round_.forecasts.reported > 0 and not track.is_complete(round_)
    return round_.forecasts.match(submission) or completes


def check_in_time(plan: Plan, horizon: str, target: int, timed: bool, deadline: int | None, timestamp: int) -> None:
    """Raise `RejectedError` if a round is frozen by this timestamp, so that nothing may change its prediction."""
    gate = plan.gate_at(horizon, target) if plan.has_gate and timed else None
    if gate is not None and timestamp > gate:
        raise rejections.past_gate(gate, timestamp)
    if deadline is not None and timestamp > deadline:
        raise rejections.past_deadline(deadline, timestamp)


def _gate_of(stream: Stream, round_: Round) -> int | None:
    return stream.plan.gate_at(round_.horizon, round_.target) if stream.plan.has_gate and stream.timed else None


def _may_go(stream: Stream, outcome: ReceivedOutcome, advice_timestamp: int | None) -> bool:
    """Whether a held outcome need wait no longer, perhaps because advice with this timestamp has just come."""
    if stream.has_one_partition_at(outcome.timestamp):
        if advice_timestamp is not None:
            return outcome.timestamp < advice_timestamp  # Later advice proves that no earlier advice is on its way.
        if outcome.overtook:
            return False  # That proof will come, and an expert who is not expected may report before it.
    return _are_complete(stream, stream.rounds_at(outcome.target))


def _are_complete(stream: Stream, rounds: list[Round]) -> bool:
    return all(stream.tracks[round_.horizon].is_complete(round_) for round_ in rounds)


def _most_experienced(stream: Stream) -> Track | None:
    """The track that has learned the most rounds, if any has learned enough to be worth starting from."""
    elder: Track | None = None
    most = _SEASONED - 1
    for track in stream.tracks.values():
        rounds = track.current().learner.ledger.rounds
        if rounds > most and track.current().experts.size:
            elder, most = track, rounds
    return elder


def _claim_to_stay(track: Track) -> tuple[bool, bool, int]:
    return bool(track.rounds), bool(track.scored_at), track.scored_at or 0
