"""Reads a deployment's committed state, while its workers run or after its topics were damaged.

Redis's copy of a partition lags, and may be halfway through a write. The commits that the changelog has after that copy
make it the last committed state. Where they are gone, the copy is complete only if it stands at the last checkpoint.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import DecodeError

from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import Config
from hedgerow.engine.records import Key, Record
from hedgerow.errors import HedgerowError
from hedgerow.operations.cluster import Span, Survey
from hedgerow.ports import Topic, UnavailableError
from hedgerow.storage.changelog import Checkpoint, Segment, decode_changes, decode_segment
from hedgerow.storage.mirror import is_whole
from hedgerow.storage.redis_copy import Position, decode_position, read_partition

_TRIES = 3


@dataclass
class Snapshot:
    """One partition."""

    records: dict[Key, Record] = field(default_factory=dict)
    doubt: str | None = None  # Why it may not be the whole of the last committed state.


class Snapshots:
    def __init__(self, config: Config) -> None:
        self._store, self._survey, self._log = RedisStore(config), None, None
        self._name = config.name
        self._checkpoints: dict[int, Checkpoint] = {}
        self._outages: list[str] = []
        try:
            self._store.check()
            counted = self._store.partitions()
        except UnavailableError as error:
            counted, self._outages = None, [str(error)]
        self._has_redis = not self._outages
        try:
            survey = Survey(config)
            self._checkpoints, described = survey.checkpoints(), survey.descriptions().get(Topic.CHANGELOG)
            self._survey, self._log = survey, described and str(described.topic_id)
        except UnavailableError as error:
            self._outages.append(str(error))
        logged = self._survey.counts.get(Topic.CHANGELOG) if self._survey else None
        # The topics may have grown since, so their count comes last.
        self.partitions = next((each.partitions for each in self._checkpoints.values()), counted or logged or 0)
        if not self.partitions:
            raise HedgerowError("; ".join([f"found no state of a deployment named {config.name!r}", *self._outages]))

    def take(self, partition: int) -> Snapshot:
        for _ in range(_TRIES):  # Compaction may remove segments while they are being read.
            if not (snapshot := self._take(partition)).doubt:
                break
        return snapshot

    def _take(self, partition: int) -> Snapshot:
        position, snapshot = self._copy(partition)
        checkpoint = self._checkpoints.get(partition)
        if logged := self._roll_forward(partition, position, snapshot, checkpoint):
            return logged
        if position is None:
            snapshot.doubt = "neither Redis nor the changelog has its state"
        elif not is_whole(position):
            snapshot = Snapshot(doubt="it is left out, since Redis's copy is halfway between two commits")
        elif checkpoint is None:
            snapshot.doubt = "Kafka has no checkpoint to show that Redis's copy is current"
        elif (position.log, position.segment) != (checkpoint.log, checkpoint.segment):
            snapshot.doubt = "Redis's copy is not at the last commit, and the changelog no longer has the difference"
        if snapshot.doubt:
            snapshot.doubt = "; ".join([snapshot.doubt, *self._outages])
        return snapshot

    def _copy(self, partition: int) -> tuple[Position | None, Snapshot]:
        """Under heavy load no scan may fit between two writes. Then the changelog serves alone."""
        with suppress(UnavailableError, DecodeError):
            for _ in range(_TRIES if self._has_redis else 0):
                raw, records = read_partition(self._store, partition)
                if records is not None:
                    return decode_position(raw), Snapshot({record.key: record for record in records})
        return None, Snapshot()

    def _roll_forward(
        self, partition: int, position: Position | None, copy: Snapshot, known: Checkpoint | None
    ) -> Snapshot | None:
        """The state at the changelog's end, unless the changelog lacks what that takes."""
        if self._survey is None or (span := self._survey.spans(Topic.CHANGELOG).get(partition)) is None:
            return None
        usable = position is not None and position.log == self._log and position.offset <= span.end
        start = max(span.first, position.offset) if position and usable else span.first
        segments = {segment.number: segment for segment in self._segments(partition, Span(start, span.end))}
        last = next((each.checkpoint for each in reversed(segments.values()) if each.checkpoint), None)
        if last is None:
            # With nothing new, a copy is current if it saw the whole log, and no copy is right if nothing ever was.
            if position and usable:
                return copy if span.first <= position.offset and _reaches(position.segment, known) else None
            return Snapshot() if position is None and known is None and span.first == 0 else None
        if last.deployment != self._name:
            raise HedgerowError(f"the changelog is that of deployment {last.deployment!r}: mend [topics] or --name")
        records, after = {}, last.base - 1
        if position and usable and after <= position.segment <= last.segment:
            records, after = dict(copy.records), position.segment
        needed = range(after + 1, last.segment + 1)
        if not _reaches(last.segment, known) or any(number not in segments for number in needed):
            return None
        for key, record in _changes(segments.pop(number) for number in needed):
            if record is None:
                records.pop(key, None)
            else:
                records[key] = record
        return Snapshot(records)

    def _segments(self, partition: int, span: Span) -> Iterator[Segment]:
        for message in self._survey.read(Topic.CHANGELOG, {partition: span}) if self._survey else ():
            if value := message.value():
                yield decode_segment(value)


def _reaches(segment: int, known: Checkpoint | None) -> bool:
    return known is None or segment >= known.segment


def _changes(segments: Iterator[Segment]) -> Iterator[tuple[Key, Record | None]]:
    parts = []
    for segment in segments:
        parts.append(segment.data)
        if segment.checkpoint:
            yield from decode_changes(parts)
            parts = []
