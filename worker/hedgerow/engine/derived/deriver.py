"""What happens when news of a part reaches a derived stream.

1. The news goes to the partition that owns the derived stream. That may be this engine.
2. Its number is put in a tray of its target's gathering. Once a tray has enough, it is *due*.
3. A due tray becomes advice from the expert `parts`, or an outcome. A round's first prediction is made at once. All
   else waits for the policy's `wait`, so that a new curve from each of many parts makes one revision, and so that the
   stream's own outcome can come before its parts' is learned. The wait changes nothing that is learned, since it ends
   before anything else happens to the stream. It also ends at a round's gate.
4. The stream's own events pass through here too. Its own outcome beats its parts', and may have to queue.
"""

from collections.abc import Callable
from typing import Any, Final, final

from mypy_extensions import i64

from hedgerow.engine import rejections
from hedgerow.engine.arrival import FROM_PARTS, Arrival
from hedgerow.engine.derived.assembly import Assembly
from hedgerow.engine.derived.gathering import Gathering, Tray
from hedgerow.engine.derived.recipes import Recipe
from hedgerow.engine.engine import Lifecycle, Verdict, check_in_time, check_unsettled
from hedgerow.engine.journal import corrections
from hedgerow.engine.model.forecasts import Submission
from hedgerow.engine.model.outcome import ReceivedOutcome
from hedgerow.engine.model.round import PARTS, horizon_of
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.streams import Streams
from hedgerow.engine.policy.plan import REFRESH, Moment
from hedgerow.engine.records import PartNews, Parts, QueuedRecord
from hedgerow.engine.tally import Trouble
from hedgerow.engine.timers import Timers
from hedgerow.events import limits
from hedgerow.events.types import RejectedError

_FOR_EVER: Final = 2**63
_RESERVED: Final = frozenset([PARTS])  # No event speaks for it, though an exported history has it as an expert.


def _all_here(name: str) -> int | None:
    return None


@final
class Deriver:
    """Stands between the engine and `Lifecycle`. Where the plans have no totals or periods, events pass it by."""

    def __init__(self, streams: Streams, life: Lifecycle) -> None:
        self.other_home: Callable[[str], int | None] = _all_here  # The partition of a stream that is not ours.
        self.outgoing: dict[int, list[PartNews]] = {}  # By partition.
        self._streams = streams
        self._life = life
        self._due_timers: Timers[str] = Timers()  # This and the next go by the stream's name.
        self._queue_timers: Timers[str] = Timers()
        self._gate_timers: Timers[tuple[str, int]] = Timers()  # A stream's name, and a gate.
        self._submission = Submission()
        self._last_timestamp = 0
        self._was_outcome = False

    # 1. News goes to its stream.

    def deliver(self) -> None:
        """Empty the post. A derived stream may be a part too, so that can fill it again."""
        post = self._life.post
        while post.news:
            for news in post.take():
                home = self.other_home(news.stream)
                if home is None:
                    self.receive(news)
                else:
                    self.outgoing.setdefault(home, []).append(news)

    def receive(self, news: PartNews) -> None:
        """Take news for a stream of this engine. It has no sender to refuse, so what cannot be used is counted."""
        try:
            self._receive(news)
        except RejectedError as error:
            self._count(error, news.stream)

    def _receive(self, news: PartNews) -> None:
        name: str = news.stream
        timed: bool = news.timed
        target: int = news.target
        stream = self._streams.get(name)
        recipe = self._streams.recipe_of(name) if stream is None else stream.recipe
        if recipe is None or not self._streams.plan_of(name).has_numbers:
            raise rejections.unfit_part()
        if news.part not in recipe.places or (news.value is None and not news.is_outcome):
            raise rejections.unfit_part()
        place = recipe.places[news.part]
        parts = len(recipe.parts)
        if recipe.calendar is not None:
            window = recipe.window_at(target, timed)
            if window is None:
                raise rejections.unfit_part()
            place = window.places[target]
            parts = len(window.places)
            target = window.start

        stream = stream or self._streams.create(name, timed)
        if timed != stream.timed:
            if not stream.is_untouched():
                raise rejections.unfit_part()
            stream.set_timed(timed)
        if stream.plan.expire_ms:
            self._life.hear(stream, self._arrival(news.timestamp), [], None)
        gathering = self._gathering(stream, recipe, target, parts)
        stream.changed()  # Its head lists the parts that are missing.
        if news.is_outcome:
            self._put_outcome(stream, recipe, gathering, place, news)
        else:
            self._put_prediction(stream, recipe, gathering, place, news)

    # 2. It is put in a tray.

    def _gathering(self, stream: Stream, recipe: Recipe, target: int, parts: int) -> Gathering:
        assembly = stream.assemble(recipe)
        gathering = assembly.gatherings.get(target)
        if gathering is not None and len(gathering.outcomes.values) == parts:
            return gathering
        if gathering is not None or stream.targets.find_quickly(target).is_settled():
            raise rejections.after_outcome(target, stream.timed, has_track=True)  # The other parts are forgotten.
        if len(assembly.gatherings) >= stream.plan.open_rounds + _kept_gatherings(stream):
            assembly.drop(next(iter(assembly.gatherings.values())))
            self._life.count_drops(stream, "round", 1)
        return assembly.begin(target, parts)

    def _put_prediction(self, stream: Stream, recipe: Recipe, gathering: Gathering, place: i64, news: PartNews) -> None:
        assembly = stream.assemble(recipe)
        horizon = horizon_of(news.label)
        tray = gathering.predictions.get(horizon)
        if tray is not None and tray.holds(place, news.value) and (news.is_quiet or not tray.is_quiet):
            return
        if tray is None and len(gathering.predictions) >= limits.HORIZONS:
            raise rejections.unfit_part()
        track = stream.track(horizon)
        round_ = None if track is None else track.round_at(gathering.target)
        deadline = None if round_ is None else round_.deadline
        check_unsettled(stream, gathering.target, track, round_, news.timestamp)
        check_in_time(stream.plan, horizon, gathering.target, stream.timed, deadline, news.timestamp)

        tray = gathering.tray_at(news.label)
        if tray.present + int(not tray.has(place)) == len(tray.values):
            self._make_way(stream, assembly, max(tray.timestamp, news.timestamp), is_outcome=False)
        assembly.unteach(gathering)
        gathering.put(tray, place, news.value, news.timestamp)
        gathering.note_terms(tray, news.deadline, news.is_quiet)
        if tray.is_full():
            self._make_due(stream, assembly, gathering, tray)
            if not tray.was_used:
                self._use_due(stream, assembly)
                self._release_ready(stream, assembly)

    def _put_outcome(self, stream: Stream, recipe: Recipe, gathering: Gathering, place: i64, news: PartNews) -> None:
        assembly = stream.assemble(recipe)
        tray = gathering.outcomes
        if tray.holds(place, news.value):
            return
        if tray.is_due() and news.value is None:  # Had the wait been over, the target would be settled by now.
            self._use_due(stream, assembly)
        assembly.unteach(gathering)
        gathering.put(tray, place, news.value, news.timestamp)
        latest = assembly.latest_period
        if recipe.calendar is not None and (latest is None or gathering.target > latest):
            assembly.set_latest_period(gathering.target)
            ended = None if latest is None else assembly.gatherings.get(latest)
            if ended is not None and not ended.outcomes.was_used and _has_outcome(recipe, assembly, ended):
                self._make_way(stream, assembly, news.timestamp, is_outcome=True)
                self._make_due(stream, assembly, ended, ended.outcomes)
        if tray.was_used or _has_outcome(recipe, assembly, gathering):
            self._make_way(stream, assembly, tray.timestamp, is_outcome=True)
            self._make_due(stream, assembly, gathering, tray)

    def _make_way(self, stream: Stream, assembly: Assembly, timestamp: int, is_outcome: bool) -> None:
        """All the parts have got as far as this timestamp. Finish what came before it."""
        if assembly.has_outcomes_due() != is_outcome:
            self._use_due(stream, assembly)
        assembly.is_stalled = False
        queue = assembly.queue
        if queue.events:
            while queue.events and queue.events[0].timestamp < timestamp:
                self._release_first(stream, assembly)
            self._restart_patience(assembly)

    def _make_due(self, stream: Stream, assembly: Assembly, gathering: Gathering, tray: Tray) -> None:
        if not assembly.due:
            self._due_timers.start(stream.stream, stream.plan.wait_ms, self._life.now_ms)
        assembly.add_due(gathering, tray)
        self._watch_gate(stream, gathering, tray)

    def _watch_gate(self, stream: Stream, gathering: Gathering, tray: Tray) -> None:
        """A round's last revision must be out when its gate closes, however long the `wait`."""
        if stream.plan.has_gate and stream.timed and tray is not gathering.outcomes:
            gate = stream.plan.gate_at(horizon_of(tray.label), gathering.target)
            if gate is not None and self._life.now_ms and gate < self._life.now_ms + stream.plan.wait_ms:
                self._gate_timers.start_at((stream.stream, gate), gate)

    # 3. A due tray becomes advice, or an outcome.

    def _use_due(self, stream: Stream, assembly: Assembly) -> None:
        recipe = stream.recipe
        if not assembly.due or recipe is None:
            return
        self._due_timers.cancel(stream.stream, stream.plan.wait_ms)
        for gathering, tray in assembly.take_due():
            try:
                if tray is gathering.outcomes:
                    self._use_outcomes(stream, recipe, gathering)
                elif tray.is_full():
                    self._use_predictions(stream, recipe, gathering, tray)
            except RejectedError as error:
                self._count(error, stream.stream)

    def _use_predictions(self, stream: Stream, recipe: Recipe, gathering: Gathering, tray: Tray) -> None:
        values = tray.numbers()
        window = recipe.window_at(gathering.target, stream.timed)
        if window is None:
            parts = Parts(tuple(values), True, recipe.parts, stream.assemble(recipe).shares.of(values))
        else:
            parts = Parts(tuple(values), recipe.by != "max", (), (), window.offsets)
        deadline = None
        if stream.timed:  # It is no hindsight while its parts are not. Theirs may be dates, which last all day.
            deadline = _deadline(stream, recipe, gathering.target)
            deadline = max(deadline, tray.deadline or deadline)
        stream.plan.shape.read({PARTS: _within_limits(recipe.combine(values))}, self._submission)
        self._submission.parts = parts
        gathering.set_used(tray)
        arrival = self._arrival(tray.timestamp)
        arrival.is_quiet = tray.is_quiet
        is_last = arrival.origin is None
        self._life.advise(stream, Moment(gathering.target, deadline), tray.label, self._submission, is_last, arrival)

    def _use_outcomes(self, stream: Stream, recipe: Recipe, gathering: Gathering) -> None:
        tray = gathering.outcomes
        stream.assemble(recipe).teach(gathering)
        value = _outcome_of(stream, recipe, gathering)
        if value is None and not tray.was_used:
            return
        gathering.set_used(tray)
        if not gathering.has_own_outcome:
            self._settle(stream, recipe, gathering, value, self._arrival_of_outcome(tray.timestamp))
            self._life.publisher.derive_outcome(stream, gathering.target, value)

    def _settle(
        self, stream: Stream, recipe: Recipe, gathering: Gathering, value: Value | None, arrival: Arrival
    ) -> Verdict:
        verdict = self._life.take_outcome(stream, gathering.target, value, arrival)
        if not gathering.is_settled():
            stream.changed()
            assembly = stream.assemble(recipe)
            assembly.settle(gathering, _kept_gatherings(stream), lambda target: bool(stream.rounds_at(target)))
            if verdict == "learned" and recipe.calendar is not None:
                gathering.forget_predictions()  # Only a total's shares would need them.
        return verdict

    def _arrival(self, timestamp: int) -> Arrival:
        """A caller with no clock gives events in their true order."""
        return Arrival(timestamp, FROM_PARTS if self._life.now_ms else None)

    def _arrival_of_outcome(self, timestamp: int) -> Arrival:
        """Each part has settled which of its values is the newest, so what they make together is the newest too."""
        arrival = self._arrival(timestamp)
        arrival.is_undated = True
        arrival.is_from_table = True
        return arrival

    def _count(self, error: RejectedError, name: str) -> None:
        is_late = error.reason in ("late_advice", "conflicting_outcome")
        trouble: Trouble = "late_part" if is_late else "unfit_part"
        self._life.tally.troubles[trouble, name] += 1

    # 4. Events, of any stream. A derived stream's own are checked, and raise `RejectedError`, as the others do.

    def advise(
        self,
        stream: Stream,
        moment: Moment,
        label: str | int | None,
        submission: Submission,
        is_last: bool,
        arrival: Arrival,
    ) -> None:
        """Like `Lifecycle.advise`."""
        self._note_event(arrival.timestamp, is_outcome=False)
        if stream.recipe is not None:
            submission, _ = submission.split(_RESERVED)
            if moment.deadline is not None:
                moment = Moment(moment.target, max(moment.deadline, _deadline(stream, stream.recipe, moment.target)))
        assembly = stream.assembly
        if assembly is not None and assembly.queue.events:
            self._queue_advice(stream, assembly, moment, label, submission, is_last, arrival)
        else:
            if assembly is not None:
                self._use_due(stream, assembly)
            self._life.advise(stream, moment, label, submission, is_last, arrival)
        self.deliver()

    def _queue_advice(
        self,
        stream: Stream,
        assembly: Assembly,
        moment: Moment,
        label: str | int | None,
        submission: Submission,
        is_last: bool,
        arrival: Arrival,
    ) -> None:
        """Make the checks that `Lifecycle` will, while the advice can still be refused, and have it wait its turn."""
        if moment.target in assembly.queue.outcomes:
            raise rejections.after_outcome(moment.target, stream.timed, has_track=True)
        track = stream.track(horizon_of(label))
        round_ = None if track is None else track.round_at(moment.target)
        check_unsettled(stream, moment.target, track, round_, arrival.timestamp)
        deadline = None if round_ is None else round_.deadline
        check_in_time(stream.plan, horizon_of(label), moment.target, stream.timed, deadline, arrival.timestamp)
        record = _queued(assembly, moment.target, arrival)
        record.forecasts = {
            submission.experts[row]: submission.numbers[row] if submission.is_awake(row) else None
            for row in range(submission.rows)
        }
        record.label = label
        record.deadline = moment.deadline
        record.is_last = is_last
        self._enqueue(stream, assembly, record)

    def take_outcome(self, stream: Stream, target: int, value: Value | None, arrival: Arrival) -> Verdict:
        """Like `Lifecycle.settle`. For an outcome that must queue, the verdict is the one that it can expect."""
        self._note_event(arrival.timestamp, is_outcome=True)
        if stream.recipe is None:
            verdict = self._life.take_outcome(stream, target, value, arrival)
        else:
            verdict = self._settle_or_queue(stream, stream.assemble(stream.recipe), target, value, arrival)
        self.deliver()
        return verdict

    def _settle_or_queue(
        self, stream: Stream, assembly: Assembly, target: int, value: Value | None, arrival: Arrival
    ) -> Verdict:
        must_wait = bool(assembly.queue.events) or (self._life.now_ms > 0 and _is_ahead(stream, assembly, target))
        if not must_wait or isinstance(value, str):
            return self._settle_own(stream, assembly, target, value, arrival)
        verdict: Verdict = "corrected"
        if target not in assembly.queue.outcomes:
            outcome = ReceivedOutcome(stream.stream, target, value, arrival.timestamp, 0)
            standing = corrections.judge(stream, outcome, _overruling(stream, target, arrival))
            if standing == "unkept":  # It is refused, so it need not wait.
                return self._life.take_outcome(stream, target, value, arrival)
            verdict = "learned" if standing == "first" else "corrected" if standing == "correction" else "repeated"
        record = _queued(assembly, target, arrival)
        record.value = value
        self._enqueue(stream, assembly, record)
        return verdict

    def _settle_own(
        self, stream: Stream, assembly: Assembly, target: int, value: Value | None, arrival: Arrival
    ) -> Verdict:
        """Take the stream's own outcome, and note in the target's gathering that its parts' no longer counts."""
        recipe = stream.recipe
        if recipe is None:  # It was queued under another configuration.
            return self._life.take_outcome(stream, target, value, arrival)
        gathering = assembly.gatherings.get(target)
        if gathering is None and value is not None and not stream.targets.find_quickly(target).is_settled():
            parts = recipe.count_parts(target, stream.timed)
            gathering = self._gathering(stream, recipe, target, parts) if parts else None
        if gathering is None:
            self._use_due(stream, assembly)
            return self._life.take_outcome(stream, target, value, arrival)
        if value is not None and not gathering.is_settled():
            gathering.set_own_outcome(True)  # So the parts' outcome, if it is due, is not learned only to be corrected.
        self._use_due(stream, assembly)
        in_force = value
        if value is None and gathering.outcomes.was_used:  # A withdrawal leaves the outcome to the parts.
            in_force = _outcome_of(stream, recipe, gathering)
        verdict = self._settle(stream, recipe, gathering, in_force, _overruling(stream, target, arrival))
        is_superseded = verdict == "repeated" and not stream.targets.find(target).has_value(in_force)
        if not is_superseded:
            gathering.set_own_outcome(value is not None)
        return verdict

    # The queue.

    def _enqueue(self, stream: Stream, assembly: Assembly, record: QueuedRecord) -> None:
        assembly.enqueue(record)
        if len(assembly.queue.events) == 1:
            self._restart_patience(assembly)
        elif len(assembly.queue.events) > limits.QUEUED_EVENTS:
            self._life.tally.troubles["stalled_parts", stream.stream] += 1
            self._release_first(stream, assembly)

    def _restart_patience(self, assembly: Assembly) -> None:
        self._queue_timers.cancel(assembly.stream, limits.PARTS_PATIENCE_MS)
        if assembly.queue.events:
            self._queue_timers.start(assembly.stream, limits.PARTS_PATIENCE_MS, self._life.now_ms)

    def _release_ready(self, stream: Stream, assembly: Assembly) -> None:
        events = assembly.queue.events
        while events and not (events[0].is_outcome and _is_ahead(stream, assembly, events[0].target)):
            self._release_first(stream, assembly)

    def _release_first(self, stream: Stream, assembly: Assembly) -> None:
        event = assembly.queue.pop()
        record = event.record
        forecasts: dict[str, Any] | None = record.forecasts
        try:
            if forecasts is not None:
                submission = Submission()
                stream.plan.shape.read(forecasts, submission)
                moment = Moment(event.target, record.deadline)
                self._use_due(stream, assembly)
                self._life.advise(stream, moment, record.label, submission, record.is_last, event.arrival())
            else:
                value = None if record.value is None else stream.plan.shape.outcome(record.value)
                self._settle_own(stream, assembly, event.target, value, event.arrival())
        except RejectedError as error:
            self._count(error, stream.stream)

    # Every wait ends: by its timer, or on demand.

    def _note_event(self, timestamp: int, is_outcome: bool) -> None:
        """With no clock, the waits end whenever time moves on."""
        if not self._life.now_ms and (timestamp != self._last_timestamp or is_outcome != self._was_outcome):
            self._last_timestamp = timestamp
            self._was_outcome = is_outcome
            self.finish()

    def finish(self) -> None:
        """Use every due tray now."""
        self._fire_due_timers(_FOR_EVER, lambda: False)

    def tick(self, caught_up_ms: int, enough: Callable[[], bool]) -> None:
        """Fire the timers that were due by `caught_up_ms`. Once `enough` says so, the rest stay due."""
        self._fire_due_timers(caught_up_ms, enough)
        self._fire_gate_timers(caught_up_ms, enough)
        for name in self._queue_timers.due(caught_up_ms):
            stream = self._streams.get(name)
            assembly = None if stream is None else stream.assembly
            while stream is not None and assembly is not None and assembly.queue.events:
                if enough():
                    return
                if not assembly.is_stalled:
                    assembly.is_stalled = True
                    self._life.tally.troubles["stalled_parts", name] += 1
                self._release_first(stream, assembly)
            self._queue_timers.cancel(name, limits.PARTS_PATIENCE_MS)
            self.deliver()

    def _fire_due_timers(self, caught_up_ms: int, enough: Callable[[], bool]) -> None:
        self.deliver()
        while self._due_timers.any_due(caught_up_ms):  # One total's revision may make another's due.
            for name in self._due_timers.due(caught_up_ms):
                if enough():
                    return
                self._due_timers.cancel(name, self._streams.plan_of(name).wait_ms)
                stream = self._streams.get(name)  # It may have been deleted.
                if stream is not None and stream.assembly is not None:
                    self._use_due(stream, stream.assembly)
                    self.deliver()

    def _fire_gate_timers(self, caught_up_ms: int, enough: Callable[[], bool]) -> None:
        while self._gate_timers.any_due(caught_up_ms):
            for name, gate in self._gate_timers.due(caught_up_ms):
                if enough():
                    return
                self._gate_timers.cancel_at((name, gate), gate)
                stream = self._streams.get(name)
                if stream is not None and stream.assembly is not None and not stream.assembly.has_outcomes_due():
                    self._use_due(stream, stream.assembly)
                    self.deliver()

    def has_timers_due(self, now_ms: int) -> bool:
        is_tray_due = self._due_timers.any_due(now_ms) or self._gate_timers.any_due(now_ms)
        return is_tray_due or self._queue_timers.any_due(now_ms)

    def stop_waiting(self, stream: Stream) -> None:
        """Take the stream's queued events, and use its due trays, now."""
        assembly = stream.assembly
        if assembly is not None:
            while assembly.queue.events:
                self._release_first(stream, assembly)
            self._use_due(stream, assembly)

    def take_over(self, stream: Stream) -> list[str]:
        """Start a loaded stream's waits again. Returns what any change of its recipe did, in words."""
        assembly = stream.assembly
        if assembly is None:
            return []
        if stream.recipe is None:
            self.stop_waiting(stream)
            stream.disassemble()
            return ["the stream is no longer a total or a period: it goes on as a plain one"]
        has_changed = assembly.follow(stream.recipe)
        if has_changed:
            stream.changed()
        self._restart_patience(assembly)
        self._due_timers.cancel(stream.stream, stream.plan.wait_ms)
        if assembly.due:
            self._due_timers.start(stream.stream, stream.plan.wait_ms, self._life.now_ms)
        for gathering, tray in assembly.due:
            self._watch_gate(stream, gathering, tray)
        return ["the parts changed: corrections of earlier targets no longer reach the stream"] if has_changed else []


def _deadline(stream: Stream, recipe: Recipe, target: int) -> int:
    """A period, like a date, may be predicted until it ends."""
    window = recipe.window_at(target, stream.timed)
    return (target if window is None else window.end - 1) // 1000 + stream.plan.deadline_ms


def _has_outcome(recipe: Recipe, assembly: Assembly, gathering: Gathering) -> bool:
    """Whether the parts' outcomes make one. Three quarters of a period do only once it is over."""
    tray = gathering.outcomes
    is_over = tray.has(len(tray.values) - 1) or gathering.target != assembly.latest_period
    return is_over and recipe.can_do_with(tray.present, len(tray.values))


def _outcome_of(stream: Stream, recipe: Recipe, gathering: Gathering) -> Value | None:
    """What the parts' outcomes make, if they are enough. Raises `RejectedError` if the stream's policy refuses it."""
    tray = gathering.outcomes
    if not recipe.can_do_with(tray.present, len(tray.values)):
        return None
    return stream.plan.shape.outcome(_within_limits(recipe.combine(tray.numbers())))


def _within_limits(number: float) -> float:
    if abs(number) > limits.LARGEST_NUMBER:
        raise rejections.unfit_part()
    return number


def _kept_gatherings(stream: Stream) -> int:
    """How many settled targets keep their gatherings: at least all that can be corrected."""
    retention = stream.targets.retention
    kept = max(retention.settled - retention.kept_from, retention.keep.targets)
    return max(kept + len(stream.targets.held), limits.SETTLED_TARGETS)


def _is_ahead(stream: Stream, assembly: Assembly, target: int) -> bool:
    """Whether the stream's own outcome has plainly come before a prediction that its parts have yet to make."""
    if assembly.is_stalled:
        return False
    has_round = False
    for track in stream.tracks.values():
        if track.rounds and not track.is_lead and not track.horizon.startswith(REFRESH):
            round_ = track.rounds.get(target)
            has_round |= round_ is not None
            if next(reversed(track.rounds.values())).parts is None or (round_ is not None and round_.parts is None):
                return True
    return not has_round and stream.targets.is_beyond(target) and stream.targets.waiting(target) is None


def _overruling(stream: Stream, target: int, arrival: Arrival) -> Arrival:
    """The stream's own outcome beats one that came from its parts, whichever was sent later."""
    gathering = None if stream.assembly is None else stream.assembly.gatherings.get(target)
    if gathering is None or gathering.has_own_outcome or not gathering.is_settled():
        return arrival
    if not stream.targets.find(target).is_newer_than(arrival.timestamp):
        return arrival
    return Arrival(arrival.timestamp, arrival.origin, arrival.replayed_at, is_undated=True)


def _queued(assembly: Assembly, target: int, arrival: Arrival) -> QueuedRecord:
    serial = assembly.queue.next_serial()
    return QueuedRecord(
        assembly.stream, serial, target, arrival.timestamp, arrival.origin, arrival.replayed_at, arrival.is_quiet
    )
