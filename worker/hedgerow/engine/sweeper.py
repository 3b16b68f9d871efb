"""Expiry in streams that get no events. It only does sooner what the stream's next event would do."""

from collections.abc import Callable
from typing import Final, final

from hedgerow.engine.activity import SEARCHES
from hedgerow.engine.engine import Engine

LONGEST_PAUSE_MS: Final = 3_600_000


@final
class Sweeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        lengths = [plan.expire_ms for plan in engine.plans.all if plan.expire_ms]
        self._pause_ms = min(min(lengths) // SEARCHES, LONGEST_PAUSE_MS) if lengths else None
        self._due_ms = 0
        self._unswept: list[str] = []

    def sweep(self, caught_up_ms: int, enough: Callable[[], bool]) -> None:
        """Every event that was visible at `caught_up_ms` has been taken. Once `enough` says so, the rest waits."""
        if self._pause_ms is None:
            return
        engine = self._engine
        if not self._unswept and caught_up_ms >= self._due_ms:
            self._due_ms = caught_up_ms + self._pause_ms
            self._unswept = engine.stream_names()
        while self._unswept and not enough():
            stream = engine.streams.get(self._unswept.pop())
            if stream is not None and stream.plan.expire_ms:
                activity = engine.activity_of(stream, caught_up_ms)
                # Its clock runs on from its last event, so a backfill with old stamps does not expire as it arrives.
                engine.expire(stream, activity, activity.clock + caught_up_ms - activity.arrived_at)
