"""What a stream has dropped, at a limit, under `expire`, or as too late for `keep`. Most have none of this."""

from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.engine.records import DropsRecord, LateRecord, Reach


@final
@mypyc_attr(acyclic=True)
class Drops:
    """Part of a stream's head."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}  # By the kind of thing that was dropped at a limit.
        self.last_at = 0  # When the last one was counted.
        self.highest: int | None = None  # The highest target of a dropped round.
        self.revisions = 0  # The most revisions that a dropped round had.
        self.late: LateRecord | None = None

    def count(self, what: str, count: int, now_ms: int) -> None:
        self.counts[what] = self.counts.get(what, 0) + count
        self.last_at = now_ms

    def count_late(self, count: int, reach: Reach, now_ms: int) -> None:
        late = self.late or LateRecord(0, reach, now_ms)
        self.late = LateRecord(late.count + count, reach.further(late.reach), now_ms)

    def note_round(self, target: int, revisions: int) -> None:
        if self.highest is None or target > self.highest:
            self.highest = target
        self.revisions = max(self.revisions, revisions)

    def may_include(self, target: int) -> bool:
        return self.highest is not None and target <= self.highest

    def to_record(self) -> DropsRecord:
        return DropsRecord(dict(self.counts), self.last_at, self.highest, self.revisions, self.late)

    @staticmethod
    def from_record(record: DropsRecord) -> "Drops":
        drops = Drops()
        drops.counts = dict(record.counts)
        drops.last_at = record.last_at
        drops.highest = record.highest
        drops.revisions = record.revisions
        drops.late = record.late
        return drops
