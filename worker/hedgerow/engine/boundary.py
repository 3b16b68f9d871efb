"""`Engine`: all that other packages can do to the streams. It finds each event's stream, and `Lifecycle` goes on."""

from collections.abc import Callable
from typing import Final, final

from hedgerow.engine import clone, curves, rejections, steering
from hedgerow.engine.arrival import Arrival
from hedgerow.engine.derived.deriver import Deriver
from hedgerow.engine.engine import Lifecycle, Verdict, check_in_time
from hedgerow.engine.expiry import Expiry
from hedgerow.engine.lookup.view import StreamView
from hedgerow.engine.model.forecasts import Submission
from hedgerow.engine.model.round import horizon_of
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.streams import Streams
from hedgerow.engine.policy.plan import Moment, Plans
from hedgerow.engine.publisher import Publisher
from hedgerow.engine.records import Exclusion, PartNews, Record
from hedgerow.engine.stored.load import load_stream
from hedgerow.engine.stored.state import EngineState, never
from hedgerow.engine.tally import Tally
from hedgerow.events.progress import Progress
from hedgerow.events.types import Advice, Curve, Outcome

_NO_PROGRESS: Final = Progress()


@final
class Engine:
    """Combines the forecasts of any number of streams.

    No method blocks, does I/O or reads a clock, and none is safe to call from two threads at once. An event or a
    command that cannot be used raises `RejectedError`, and has then changed nothing. (Whatever had expired by its
    timestamp is gone all the same, and a correction that is too late is counted.)
    """

    def __init__(self, plans: Plans, publisher: Publisher) -> None:
        self._streams = Streams(plans)
        self._life = Lifecycle(publisher)
        self._expiry = Expiry(self._streams, self._life)
        self._deriver = Deriver(self._streams, self._life)
        self._derives = plans.recipes is not None
        self._submission = Submission()
        self.plans: Final = plans
        self.state: Final = EngineState(self._streams, self._life, self._deriver)  # For storing and loading.

    # Events.

    def advise(self, advice: Advice, arrival: Arrival) -> None:
        """Take forecasts for one round. Any prediction goes to the publisher, now or at a later `tick`."""
        name: str = advice.stream
        plan = self._streams.plan_of(name)
        moment = plan.read_target(advice.target)
        self._streams.read_forecasts(name, plan, advice.forecasts, self._submission)
        self.advise_checked(name, moment, advice.horizon, self._submission, advice.complete, arrival)

    def advise_checked(
        self,
        name: str,
        moment: Moment,
        label: str | int | None,
        submission: Submission,
        is_last: bool,
        arrival: Arrival,
    ) -> None:
        """Like `advise`, for forecasts that are already laid out and checked, as by `Columns`."""
        if not self.holds(name):  # Advice that comes to nothing must not leave an empty stream behind.
            if not submission.rows:
                self._life.tally.fates["repeated_advice"] += 1
                return
            plan = self._streams.plan_of(name)
            check_in_time(plan, horizon_of(label), moment.target, moment.timed, None, arrival.timestamp)
        stream = self._stream_for(name, moment, arrival)
        if self._derives:
            self._deriver.advise(stream, moment, label, submission, is_last, arrival)
        else:
            self._life.advise(stream, moment, label, submission, is_last, arrival)

    def take_outcome(self, outcome: Outcome, arrival: Arrival) -> Verdict | None:
        """Take an outcome, a correction or a withdrawal, and say what became of it. A mere null has no verdict."""
        name: str = outcome.stream
        plan = self._streams.plan_of(name)
        moment = plan.read_target(outcome.target)
        value = outcome.value
        if outcome.withdraw:
            return self.take_checked_outcome(name, moment, None, arrival)
        if value is None:
            self._life.tally.fates["missing_outcome"] += 1
            return None
        return self.take_checked_outcome(name, moment, plan.shape.outcome(value), arrival)

    def take_checked_outcome(self, name: str, moment: Moment, value: Value | None, arrival: Arrival) -> Verdict:
        """Like `take_outcome`, for a value that is already checked. None is a withdrawal."""
        if value is None:
            stream = self._unexpired(name, arrival)
            if stream is None or (stream.is_untouched() and stream.assembly is None):
                raise rejections.nothing_to_withdraw(moment.target, moment.timed, self._streams.plan_of(name))
        stream = self._stream_for(name, moment, arrival)
        if self._derives:
            return self._deriver.take_outcome(stream, moment.target, value, arrival)
        return self._life.take_outcome(stream, moment.target, value, arrival)

    def take_curve(
        self, curve: Curve, arrival: Arrival, progress: Progress | None = None, enough: Callable[[], bool] = never
    ) -> Progress:
        """Take a curve of advice or outcomes. One invalid entry rejects it all.

        Entries that are only late are left out, and the result says which. A caller that must pause in the midst of
        a curve says so through `enough`, and later passes the result back as `progress`.
        """
        entries = curves.entries_of(curve, self._streams)
        if progress is None or not progress.taken:
            entries.check()
        return entries.take(self, arrival, progress or _NO_PROGRESS, enough)

    # Totals and periods. An engine that has all the streams needs only `finish_deriving`.

    def share_streams(self, other_home: Callable[[str], int | None]) -> None:
        """Say which partition owns a stream, or None if this engine does. News for the others is kept for them."""
        self._deriver.other_home = other_home

    def take_news(self) -> dict[int, list[PartNews]]:
        """By partition, the news since the last call. Take it just before the changes, and commit it with them."""
        self._deriver.deliver()
        news = self._deriver.outgoing
        self._deriver.outgoing = {}
        return news

    def receive_news(self, news: list[PartNews]) -> None:
        """Take another engine's news. What cannot be used is counted in the tally."""
        for each in news:
            self._deriver.receive(each)
        self._deriver.deliver()

    def finish_deriving(self) -> None:
        """Bring the derived streams up to date with their parts now, and not after the policy's `wait`."""
        self._deriver.finish()

    # Time. A caller with no clock needs none of this but `stop_waiting`.

    def set_clock(self, now_ms: int) -> None:
        """Say what time it is. Timers start from the last time that was given."""
        self._life.now_ms = now_ms

    def tick(self, caught_up_ms: int, enough: Callable[[], bool] = never) -> None:
        """End the waits that are over, given that every event that was visible at `caught_up_ms` has been taken.

        Once `enough` says so, the rest is left for the next call.
        """
        self._life.tick(self._streams.by_name, caught_up_ms, enough)
        if self._derives:
            self._deriver.tick(caught_up_ms, enough)

    def sweep(self, caught_up_ms: int, enough: Callable[[], bool] = never) -> None:
        """Apply `expire` to the streams that get no events. The arguments are as for `tick`."""
        self._expiry.sweep(caught_up_ms, enough)

    def has_timers_due(self, now_ms: int) -> bool:
        """Whether `tick` would do anything, were the inputs read up to now."""
        return self._life.has_timers_due(now_ms) or self._deriver.has_timers_due(now_ms)

    def stop_waiting(self, name: str, restart_expiry: bool = False) -> None:
        """Publish and learn at once whatever waits in this stream.

        After an event that had no true timestamp, pass `restart_expiry`. `expire` then counts from the next that has.
        """
        stream = self._streams.get(name)
        if stream is not None:
            self._deriver.stop_waiting(stream)
            self._life.stop_waiting(stream)
            if self._derives:
                self._deriver.finish()
            if restart_expiry:
                self._streams.stop_expiry(stream)

    # Operators' commands.

    def override(
        self, name: str, target: str | int, label: str | int | None, value: Value | None, reason: str, arrival: Arrival
    ) -> None:
        """Publish this value for an open round, through any later advice. None publishes the combined value again."""
        stream = self._unexpired(name, arrival)
        moment = self._streams.plan_of(name).read_target(target)
        if stream is None or moment.timed != stream.timed:
            raise rejections.nothing_to_override(target, label)
        self._deriver.stop_waiting(stream)
        self._life.stop_waiting(stream)  # What waits came first, and may settle the round.
        steering.override(stream, moment.target, label, value, reason, arrival, self._life)
        self._deriver.deliver()

    def exclude(self, command: Exclusion, arrival: Arrival, enough: Callable[[], bool] = never) -> bool:
        """Take an expert out of the predictions of the streams that match, or put it back. Open rounds are revised.

        It also holds for streams that start later. Returns False if `enough` made it pause: call it again to go on.
        """
        self._deriver.finish()  # What is due came first.
        is_done = steering.exclude(command, arrival, self._streams, self._life, enough)
        self._deriver.deliver()
        return is_done

    def objection_to(self, command: Exclusion) -> str | None:
        """A sentence for the user, if the command would put back an expert whom a policy keeps out."""
        return None if command.is_excluded else steering.policy_objection(command, self._streams)

    def reset(self, name: str) -> None:
        """Forget what a stream's learners have learned. Its open rounds and its settled targets stay."""
        stream = self._streams.get(name)
        if stream is not None:
            self._deriver.stop_waiting(stream)
            clone.reset(stream, self._life)

    def clone(self, source: list[Record], name: str) -> None:
        """Start a stream from the weights in another's records. Raises `UnsoundError` if those are damaged."""
        clone.clone(load_stream(source, self.plans), name, self._streams, self._life)

    # Questions.

    def holds(self, name: str) -> bool:
        return self._streams.get(name) is not None

    def stands_alone(self, name: str) -> bool:
        """Whether a stream is neither a total or a period, nor a part of one. Its events then touch no other stream."""
        recipes = self.plans.recipes
        return recipes is None or (recipes.recipe_of(name) is None and not recipes.wholes_of(name))

    def view(self, name: str) -> StreamView | None:
        """A stream, to ask questions of. The view is good until the next event."""
        stream = self._streams.by_name.get(name)
        return None if stream is None else StreamView(stream)

    @property
    def tally(self) -> Tally:
        """What has become of the events since `take_tally` was last called."""
        return self._life.tally

    def take_tally(self) -> Tally:
        """Hand over the counts, and start again from zero."""
        tally = self._life.tally
        self._life.tally = Tally()
        return tally

    def publish_to(self, publisher: Publisher) -> Publisher:
        """Send later predictions elsewhere. Returns the publisher that had them."""
        before = self._life.publisher
        self._life.publisher = publisher
        return before

    def _stream_for(self, name: str, moment: Moment, arrival: Arrival) -> Stream:
        """Find or create an event's stream."""
        stream = self._unexpired(name, arrival) or self._streams.create(name, moment.timed)
        if moment.timed != stream.timed:
            if not stream.takes_targets(moment.timed):
                raise rejections.mixed_targets(stream.timed)
            stream.set_timed(moment.timed)
        return stream

    def _unexpired(self, name: str, arrival: Arrival) -> Stream | None:
        """The stream as this event finds it, less what has expired by then."""
        stream = self._streams.get(name)
        if stream is None or stream.activity is None:
            return stream
        self._expiry.expire(stream, stream.activity, arrival.expiry_clock(self._life.now_ms))
        return self._streams.get(name)
