"""When a stream and its experts last had an event. Only a stream whose policy has `expire` keeps this.

Its clock is the highest stamp that it has had. So what expires between two events depends on their stamps, and not on
when a worker got to them.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.changes import SMALL_RECORD_BYTES, Stored
from hedgerow.engine.records import ActivityRecord, Key, Record
from hedgerow.events import limits

SEARCHES: Final = 128  # For rounds and experts that have expired, in each length of `expire`.
_EXPERT_BYTES: Final = 25


@final
@mypyc_attr(acyclic=True)
class Activity(Stored):
    def __init__(self, stream: str, expire_ms: int, clock: int, arrived_at: int) -> None:
        super().__init__(stream)
        self.expire_ms = expire_ms
        self.clock = clock
        self.arrived_at = arrived_at  # Of its last event, by the worker's clock.
        self.since = clock  # All that the stream holds counts as heard at this stamp, if not later.
        self.experts: dict[str, int] = {}  # When each was last heard, earliest first.

    def hear(self, stamp: int, now_ms: int, experts: list[str]) -> None:
        self.clock = max(self.clock, stamp)
        self.arrived_at = now_ms
        for name in experts:
            self.experts.pop(name, None)
            self.experts[name] = self.clock
        while len(self.experts) > limits.TIMED_EXPERTS:
            self.since = max(self.since, self.experts.pop(next(iter(self.experts))))

    def has_lapsed(self, clock: int) -> bool:
        return clock - self.clock > self.expire_ms

    def advance(self, clock: int) -> bool:
        """Returns whether `since` has moved, so that all that was last heard before it has expired."""
        stride = self.expire_ms // SEARCHES or 1
        cutoff = (clock - self.expire_ms) // stride * stride
        if cutoff <= self.since:
            return False
        self.since = cutoff
        self.experts = {name: heard for name, heard in self.experts.items() if heard >= cutoff}
        return True

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + _EXPERT_BYTES * len(self.experts)

    def key(self) -> Key:
        return records.ACTIVITY, self.stream

    def record(self) -> Record:
        return ActivityRecord(self.stream, self.expire_ms, self.clock, self.arrived_at, self.since, dict(self.experts))
