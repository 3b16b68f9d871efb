"""When a stream and its experts last had an event. Only a stream whose policy has `expire` keeps this.

The stream's *clock* is the highest timestamp that it has had. So what expires between two events depends on their
timestamps, and not on when a worker got to them.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.records import ActivityRecord, Key
from hedgerow.engine.stored.changes import SMALL_RECORD_BYTES, Stored
from hedgerow.events import limits

SEARCHES: Final = 128  # How often, in one length of `expire`, a stream is searched for what has expired.
_EXPERT_BYTES: Final = 25


@final
@mypyc_attr(acyclic=True)
class Activity(Stored):
    def __init__(self, stream: str, expire_ms: int, clock: int, arrived_at: int) -> None:
        super().__init__(stream)
        self.expire_ms = expire_ms
        self.clock = clock
        self.arrived_at = arrived_at  # When the last event came, by the worker's clock.
        self.since = clock  # Whatever was last heard before this has expired. All the rest counts as heard since.
        self.experts: dict[str, int] = {}  # When each was last heard, earliest first.

    def hear(self, timestamp: int, now_ms: int, experts: list[str]) -> None:
        self.clock = max(self.clock, timestamp)
        self.arrived_at = now_ms
        for name in experts:
            self.experts.pop(name, None)
            self.experts[name] = self.clock
        while len(self.experts) > limits.TIMED_EXPERTS:
            self.since = max(self.since, self.experts.pop(next(iter(self.experts))))
        self.changed()

    def has_lapsed(self, clock: int) -> bool:
        """Whether the whole stream has expired by this clock."""
        return clock - self.clock > self.expire_ms

    def advance(self, clock: int) -> bool:
        """Move `since` up, in strides. Returns whether it moved, so that something may have expired."""
        stride = self.expire_ms // SEARCHES or 1
        cutoff = (clock - self.expire_ms) // stride * stride
        if cutoff <= self.since:
            return False
        self.since = cutoff
        self.experts = {name: heard for name, heard in self.experts.items() if heard >= cutoff}
        self.changed()
        return True

    def lengthen(self, expire_ms: int) -> None:
        self.expire_ms = expire_ms
        self.changed()

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + _EXPERT_BYTES * len(self.experts)

    def key(self) -> Key:
        return records.ACTIVITY, self.stream

    def to_record(self) -> ActivityRecord:
        return ActivityRecord(self.stream, self.expire_ms, self.clock, self.arrived_at, self.since, dict(self.experts))

    @staticmethod
    def from_record(record: ActivityRecord, stream: str) -> "Activity":
        activity = Activity(stream, record.expire_ms, record.clock, record.arrived_at)
        activity.since = record.since
        activity.experts = dict(record.experts)
        return activity
