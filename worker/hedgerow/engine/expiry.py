"""Under a policy's `expire`, a stream, an expert or an open round that has had no event for too long is removed.

That is checked just before each of the stream's events, by the event's timestamp. A stream that gets no events is
swept now and then, as if an event had come: its clock runs on from its last event at the pace of the worker's.
"""

from collections.abc import Callable
from typing import Final, final

from hedgerow.engine.engine import Lifecycle
from hedgerow.engine.model.activity import SEARCHES, Activity
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.streams import Streams
from hedgerow.engine.model.track import Track

_LONGEST_PAUSE_MS: Final = 3_600_000  # Between two sweeps.


@final
class Expiry:
    def __init__(self, streams: Streams, life: Lifecycle) -> None:
        self._streams = streams
        self._life = life
        lengths = [plan.expire_ms for plan in streams.plans.all if plan.expire_ms]
        self._pause_ms = min(min(lengths) // SEARCHES, _LONGEST_PAUSE_MS) if lengths else None
        self._next_sweep_ms = 0
        self._unswept: list[str] = []

    def expire(self, stream: Stream, activity: Activity, clock: int) -> None:
        """Remove what has had no event for too long by this clock. That may be the whole stream."""
        life = self._life
        if activity.has_lapsed(clock):
            life.stop_waiting(stream)
            life.abandon(stream)
            self._streams.remove(stream)
            life.tally.expired["stream"] += 1
        elif activity.advance(clock):
            for round_ in stream.rounds():
                if round_.heard_at < activity.since and round_.target not in stream.targets.held:
                    life.drop_round(stream, round_)
                    life.tally.expired["round"] += 1
            for track in list(stream.tracks.values()):
                self._expire_experts(stream, track, activity)

    def sweep(self, caught_up_ms: int, enough: Callable[[], bool]) -> None:
        """Go through all the streams, if it is time to. Once `enough` says so, the rest wait for the next call."""
        if self._pause_ms is None:
            return
        if not self._unswept and caught_up_ms >= self._next_sweep_ms:
            self._next_sweep_ms = caught_up_ms + self._pause_ms
            self._unswept = list(self._streams.by_name)
        while self._unswept and not enough():
            stream = self._streams.get(self._unswept.pop())
            if stream is not None and stream.plan.expire_ms:
                activity = stream.start_expiry(caught_up_ms, self._life.now_ms)
                # Its clock runs on from its last event, so a backfill with old timestamps does not expire on arrival.
                self.expire(stream, activity, activity.clock + caught_up_ms - activity.arrived_at)

    def _expire_experts(self, stream: Stream, track: Track, activity: Activity) -> None:
        """An expert who has reported in an open round stays until that round closes."""
        experts = track.current().experts
        leaving = {name for name in experts.names if name not in activity.experts}
        if not leaving:
            return
        for round_ in track.rounds.values():
            leaving.difference_update(round_.forecasts.reporters())
        self._life.tally.expired["expert"] += len(leaving)
        if len(leaving) == experts.size and not track.rounds:
            self._life.drop_track(stream, track)
        elif leaving:
            track.retire(leaving)
