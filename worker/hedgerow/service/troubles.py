"""Logs the engines' troubles: each kind at once, and then at most once a minute with all that has gathered."""

from collections import Counter, defaultdict

import structlog

from hedgerow.engine import TROUBLES, Tally, Trouble
from hedgerow.observer import Work

PAUSE_MS = 60_000
NAMED_STREAMS = 10

log = structlog.get_logger()


class TroubleLog:
    def __init__(self) -> None:
        self._unlogged: defaultdict[Trouble, Counter[str]] = defaultdict(Counter)  # By stream.
        self._reaches = Tally()  # Only for the `keep` that the unlogged streams needed.
        self._quiet_until_ms: dict[Trouble, int] = {}

    def add(self, work: list[Work]) -> None:
        """Gather the troubles of a commit that has succeeded."""
        for each in work:
            for (trouble, stream), count in each.tally.troubles.items():
                self._unlogged[trouble][stream] += count
            for stream, reach in each.tally.reaches.items():
                self._reaches.note_reach(stream, reach)

    def write_due(self, now_ms: int) -> None:
        """Log each kind of trouble that has gathered, unless it was logged within the last minute."""
        for trouble in list(self._unlogged):
            if now_ms >= self._quiet_until_ms.get(trouble, 0):
                self._quiet_until_ms[trouble] = now_ms + PAUSE_MS
                self._write(trouble)

    def write_all(self) -> None:
        """Log all that has gathered, as when the worker stops."""
        for trouble in list(self._unlogged):
            self._write(trouble)

    def _write(self, trouble: Trouble) -> None:
        streams = self._unlogged.pop(trouble)
        event, cause = TROUBLES[trouble][0], self._reaches.cause_of(trouble, streams)
        if not self._unlogged:
            self._reaches = Tally()
        worst = dict(streams.most_common(NAMED_STREAMS))
        log.warning(event, cause=cause, count=streams.total(), streams=len(streams), worst=worst)
