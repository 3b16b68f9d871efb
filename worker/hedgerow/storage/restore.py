"""Rebuilds a partition's committed state: Redis's copy, then the changelog up to the checkpoint that the offsets name.

The steps are generators that yield while they wait, so that the worker keeps answering its group.
"""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import msgspec
import structlog
from msgspec.structs import replace

from hedgerow.engine.records import FORMAT, Key, Record
from hedgerow.errors import HedgerowError
from hedgerow.ports import (
    INPUTS,
    AbortedError,
    Broker,
    Committed,
    Layout,
    Source,
    Store,
    Topic,
    UnavailableError,
)
from hedgerow.storage.changelog import Checkpoint, Segment, decode_changes, decode_checkpoint, decode_segment
from hedgerow.storage.mirror import Seen, is_whole
from hedgerow.storage.redis_copy import decode_position, read_partition

Result = TypeVar("Result")
Steps = Generator[None, None, Result]

log = structlog.get_logger()


@dataclass
class Restored:
    checkpoint: Checkpoint
    seen: Seen
    records: dict[Key, Record] = field(default_factory=dict)
    offset: int = 0  # In the changelog, just past the checkpoint.
    newer_than_redis: dict[Key, Record | None] = field(default_factory=dict)  # None deletes.
    redis_is_current: bool = False  # Even with the same records, its position may be older.
    unlogged: bool = False  # Whether the changelog lacks these records.


class Restorer:
    """Serves one assignment."""

    def __init__(self, broker: Broker, store: Store, partitions: list[int], may_lose: set[int]) -> None:
        self._broker, self._store, self._may_lose = broker, store, may_lose
        self.layout: Layout = broker.layout()
        # The offsets come first: once they are stable, everything that they name lies within the bounds.
        self._committed = broker.committed([(topic, partition) for partition in partitions for topic in INPUTS])
        self._bounds = broker.bounds([(topic, p) for p in partitions for topic in (*INPUTS, Topic.CHANGELOG)])
        self._redis_answers = True

    def checkpoint(self, partition: int) -> Steps[Checkpoint]:
        """The last one committed."""
        checkpoint = _named_by_offsets(self._committed, partition, self.layout)
        if checkpoint is None:
            for _, segment in self._segments(partition, 0):
                checkpoint = (segment and self._own(segment.checkpoint)) or checkpoint
                yield
        witness = checkpoint or self._any_checkpoint
        if witness and witness.partitions != self.layout.partitions:
            raise HedgerowError(
                f"the topics have grown from {witness.partitions} to {self.layout.partitions} partitions, which moves "
                "streams away from their state: run `hedgerow export`, then `hedgerow import` under a new --name"
            )
        return checkpoint or Checkpoint(
            FORMAT,
            self.layout.ids[Topic.CHANGELOG],
            self.layout.partitions,
            inputs=tuple(self.layout.ids[topic] for topic in INPUTS),
            offsets=tuple(self._bounds[topic, partition][0] for topic in INPUTS),
            deployment=self.layout.deployment,
        )

    @cached_property
    def _any_checkpoint(self) -> Checkpoint | None:
        return decode_checkpoint(self._broker.any_metadata() or "")

    def resume(self, partition: int, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint with the offsets to read from, given what has become of the inputs since."""
        offsets = list(checkpoint.offsets)
        for topic in INPUTS:
            (first, end), name = self._bounds[topic, partition], self.layout.names[topic]
            if checkpoint.inputs[topic] != self.layout.ids[topic]:
                offsets[topic] = self._left_off(topic, partition)
            if not first <= offsets[topic] <= end:
                self._lose(
                    partition,
                    f"{name} partition {partition} holds offsets {first} to {end}, and {offsets[topic]} is the next "
                    "to read: retention or truncation removed input",
                    "to carry on with the input that is left",
                )
                offsets[topic] = min(max(offsets[topic], first), end)
        return replace(checkpoint, offsets=tuple(offsets), inputs=tuple(self.layout.ids[topic] for topic in INPUTS))

    def _left_off(self, topic: Topic, partition: int) -> int:
        """Where to read a topic other than the checkpoint's. It is no new one if a slip in [topics] was mended."""
        if entry := self._committed.get((topic, partition)):
            earlier = decode_checkpoint(entry.metadata)
            if earlier and earlier.inputs[topic] == self.layout.ids[topic]:
                return entry.offset
        name = self.layout.names[topic]
        log.warning("the topic is a new one, and is read from its start", topic=name, partition=partition)
        return self._bounds[topic, partition][0]

    def has_offsets(self, partition: int) -> bool:
        return all((topic, partition) in self._committed for topic in INPUTS)

    def has_log_of(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.log == self.layout.ids[Topic.CHANGELOG]

    def state(self, partition: int, checkpoint: Checkpoint) -> Steps[Restored]:
        raw, records = self._read_redis(partition)
        self._confirm(partition)  # Or Redis might hold a later owner's records.
        position, (first, end) = decode_position(raw), self._bounds[Topic.CHANGELOG, partition]
        if position and position.log != checkpoint.log and position.segment and not checkpoint.segment:
            log.warning(
                "Redis holds the state of a changelog that is gone: learning starts afresh", partition=partition
            )
        if position is None or records is None or position.log != checkpoint.log:
            position, records = None, []
        copy = {record.key: record for record in records}
        if self.has_log_of(checkpoint):
            starts = [(Restored(checkpoint, Seen(raw, ours=False), offset=checkpoint.base_offset), checkpoint.base - 1)]
            if position and checkpoint.base - 1 <= position.segment <= checkpoint.segment and position.offset <= end:
                from_redis = Restored(checkpoint, Seen(raw, ours=True), dict(copy), position.offset)
                from_redis.redis_is_current = position.segment == checkpoint.segment
                starts.insert(0, (from_redis, position.segment))
            for restored, after in starts:
                if (yield from self._replay(partition, restored, after)):
                    truncated = checkpoint.segment and first > checkpoint.base_offset
                    return self._logged_anew(partition, checkpoint, raw, restored.records) if truncated else restored
        else:
            yield from self._check_vacant(partition)
        if position is None or position.segment != checkpoint.segment:
            copy = copy if position and is_whole(position) else {}
            self._lose(
                partition,
                f"{self.layout.names[Topic.CHANGELOG]} partition {partition} does not hold the committed state, and "
                "Redis has no current copy. If [topics] names the wrong changelog, mend that. Else the topic was "
                "deleted or truncated",
                "to carry on from the older copy in Redis" if copy else "to start these streams afresh",
            )
        return self._logged_anew(partition, checkpoint, raw, copy)

    def _logged_anew(
        self, partition: int, checkpoint: Checkpoint, raw: bytes | None, records: dict[Key, Record]
    ) -> Restored:
        name, end = self.layout.names[Topic.CHANGELOG], self._bounds[Topic.CHANGELOG, partition][1]
        log.warning("the changelog lacks the committed state, and is written anew", topic=name, partition=partition)
        rebased = replace(
            checkpoint, log=self.layout.ids[Topic.CHANGELOG], base=checkpoint.segment + 1, base_offset=end, log_bytes=0
        )
        return Restored(rebased, Seen(raw, ours=False), records, end, unlogged=True)

    def _check_vacant(self, partition: int) -> Steps[None]:
        """Before a first write to a changelog, make sure that it holds nobody else's records."""
        for _, segment in self._segments(partition, 0):
            if segment and self._own(segment.checkpoint):
                return
            yield

    def _own(self, checkpoint: Checkpoint | None) -> Checkpoint | None:
        if checkpoint and checkpoint.deployment != self.layout.deployment:
            raise HedgerowError(
                f"{self.layout.names[Topic.CHANGELOG]} is the changelog of another deployment: mend [topics], or run "
                f"`hedgerow run --name {checkpoint.deployment}`"
            )
        return checkpoint

    def _confirm(self, partition: int) -> None:
        """A worker that stalled may have been replaced. Then what it finds says nothing about the checkpoint."""
        sources = [(topic, partition) for topic in INPUTS]
        now = self._broker.committed(sources)
        if any(now.get(source) != self._committed.get(source) for source in sources):
            raise AbortedError(f"another worker has committed in partition {partition}")

    def _replay(self, partition: int, restored: Restored, after: int) -> Steps[bool]:
        """Apply the segments after the given one. Returns whether all were there."""
        parts: list[memoryview] = []
        segments = self._segments(partition, restored.offset)
        while after < restored.checkpoint.segment:
            if (found := next(segments, None)) is None:
                return False
            offset, segment = found
            if segment is not None and segment.number > after:
                if segment.number != after + 1:
                    return False
                after, restored.offset = segment.number, offset + 1
                parts.append(segment.data)
                if segment.checkpoint:
                    _apply(restored, dict(decode_changes(parts)))
                    parts = []
            yield
        return True

    def _segments(self, partition: int, offset: int) -> Iterator[tuple[int, Segment | None]]:
        """Up to the log's true end. A reader's end-of-partition will not do: an open transaction hides what follows."""
        first, end = self._bounds[Topic.CHANGELOG, partition]
        if max(first, offset) >= end:
            return
        for fetch in self._broker.read_changelog(partition, max(first, offset)):
            for message in fetch.messages:
                if value := message.value():
                    yield message.offset(), decode_segment(value)
            if fetch.reached >= end:
                return
            yield fetch.reached, None

    def _read_redis(self, partition: int) -> tuple[bytes | None, list[Record] | None]:
        try:
            if self._redis_answers:
                return read_partition(self._store, partition)
        except UnavailableError as error:
            log.warning("Redis is unavailable, so state is read from the changelog", error=str(error))
            self._redis_answers = False
        except msgspec.DecodeError:
            log.warning("Redis's copy is damaged, so state is read from the changelog", partition=partition)
        return None, None

    def _lose(self, partition: int, cause: str, effect: str) -> None:
        self._confirm(partition)
        if partition not in self._may_lose:
            raise HedgerowError(f"{cause}. Run `hedgerow run --accept-loss` once, {effect}")
        log.warning("accepting a loss", cause=cause)


def _apply(restored: Restored, changes: dict[Key, Record | None]) -> None:
    for key, record in changes.items():
        if record is None:
            restored.records.pop(key, None)
        else:
            restored.records[key] = record
    if restored.seen.ours:
        restored.newer_than_redis.update(changes)


def _named_by_offsets(committed: Mapping[Source, Committed], partition: int, layout: Layout) -> Checkpoint | None:
    """The newest. They differ only where [topics] has named another input for a while."""
    found: list[Checkpoint] = []
    for topic in INPUTS:
        if (entry := committed.get((topic, partition))) is None:
            continue
        checkpoint = decode_checkpoint(entry.metadata)
        if checkpoint is None or checkpoint.offsets[topic] != entry.offset:
            raise HedgerowError(
                f"the group's offset for {layout.names[topic]} partition {partition} was not committed with the state, "
                "so events would be skipped or learned twice. Stop the workers and delete the consumer group "
                f"(`kafka-consumer-groups.sh --bootstrap-server HOST:PORT --delete --group {layout.deployment}`): "
                "they then resume from their last checkpoint"
            )
        found.append(checkpoint)
    return max(found, key=lambda each: each.segment, default=None)
