"""A derived stream's own events, while they wait for its parts to catch up.

A total's own advice and outcomes come straight to its partition. Its parts' news comes through the inbox, from
workers that may be far behind, or restarting. An outcome that was learned at once would close its round before the
parts' sum had come, and would inform predictions that were made before it. So when a prediction of the parts is plainly
still on its way, an outcome waits here, and the stream's later events wait behind it.
"""

from collections import deque
from typing import final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine.arrival import Arrival
from hedgerow.engine.model.round import NAME_BYTES
from hedgerow.engine.records import Key, QueuedRecord, Record
from hedgerow.engine.stored.changes import SMALL_RECORD_BYTES, Stored


@final
@mypyc_attr(acyclic=True)
class QueuedEvent(Stored):
    """Advice or an outcome that has passed the checks which can be made before its turn. It never changes."""

    def __init__(self, record: QueuedRecord) -> None:
        super().__init__(record.stream)
        self.record = record
        self.timestamp: int = record.timestamp
        self.target: int = record.target
        self.is_outcome: bool = record.forecasts is None

    def arrival(self) -> Arrival:
        record = self.record
        return Arrival(record.timestamp, record.origin, record.replayed_at, record.is_quiet)

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + 2 * NAME_BYTES * len(self.record.forecasts or ())

    def key(self) -> Key:
        return self.record.key

    def to_record(self) -> Record:
        return self.record


@final
@mypyc_attr(acyclic=True)
class Queue:
    def __init__(self) -> None:
        self.events: deque[QueuedEvent] = deque()
        self.outcomes: dict[int, int] = {}  # How many of them are outcomes, by target.

    def next_serial(self) -> int:
        return int(self.events[-1].record.serial) + 1 if self.events else 0

    def add(self, event: QueuedEvent) -> None:
        self.events.append(event)
        if event.is_outcome:
            self.outcomes[event.target] = self.outcomes.get(event.target, 0) + 1

    def pop(self) -> QueuedEvent:
        """Remove the oldest event, and return it."""
        event = self.events.popleft()
        event.erase()
        if event.is_outcome:
            self.outcomes[event.target] -= 1
            if not self.outcomes[event.target]:
                del self.outcomes[event.target]
        return event
