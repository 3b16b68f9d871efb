"""Rebuilds a partition's committed state: Redis's copy, then the changelog up to the checkpoint that the offsets name.

The steps are generators that yield while they wait, so that the worker keeps answering its group.
"""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import structlog
from msgspec.structs import replace

from hedgerow.engine.records import FORMAT, Changes, Key, Record
from hedgerow.errors import HedgerowError
from hedgerow.runtime.changelog import Checkpoint, Segment, decode_changes, decode_checkpoint, decode_segment
from hedgerow.runtime.mirror import Seen
from hedgerow.runtime.ports import INPUTS, Broker, Committed, Layout, Source, Store, Topic, UnavailableError
from hedgerow.runtime.stored import decode_position, read_partition

Result = TypeVar("Result")
Steps = Generator[None, None, Result]

log = structlog.get_logger()


@dataclass
class Restored:
    checkpoint: Checkpoint
    seen: Seen
    records: dict[Key, Record] = field(default_factory=dict)
    offset: int = 0  # In the changelog, just past the checkpoint.
    newer_than_redis: Changes = field(default_factory=dict)
    unlogged: bool = False  # Whether the changelog lacks these records.


class Restorer:
    """Serves one assignment."""

    def __init__(self, broker: Broker, store: Store, partitions: list[int], accept_loss: bool) -> None:
        self._broker, self._store, self._accept_loss = broker, store, accept_loss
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
                checkpoint = (segment and segment.checkpoint) or checkpoint
                yield
        witness = checkpoint or decode_checkpoint(self._broker.any_metadata() or "")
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
        )

    def resume(self, partition: int, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint with the offsets to read from, given what has become of the inputs since."""
        offsets = list(checkpoint.offsets)
        for topic in INPUTS:
            (first, end), name = self._bounds[topic, partition], self.layout.names[topic]
            if checkpoint.inputs[topic] != self.layout.ids[topic]:
                log.warning("the topic is a new one, and is read from its start", topic=name, partition=partition)
                offsets[topic] = first
            elif not first <= offsets[topic] <= end:
                self._lose(
                    f"{name} partition {partition} holds offsets {first} to {end}, and {offsets[topic]} is the next "
                    "to read: retention or truncation removed input",
                    "to carry on with the input that is left",
                )
                offsets[topic] = min(max(offsets[topic], first), end)
        return replace(checkpoint, offsets=tuple(offsets), inputs=tuple(self.layout.ids[topic] for topic in INPUTS))

    def has_log_of(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.log == self.layout.ids[Topic.CHANGELOG]

    def state(self, partition: int, checkpoint: Checkpoint) -> Steps[Restored]:
        raw, records = self._read_redis(partition)
        position, end = decode_position(raw), self._bounds[Topic.CHANGELOG, partition][1]
        restored = Restored(checkpoint, Seen(raw, ours=False), offset=checkpoint.base_offset)
        if position and position.log != checkpoint.log and position.segment and not checkpoint.segment:
            log.warning(
                "Redis holds the state of a changelog that is gone: learning starts afresh", partition=partition
            )
        if position is None or records is None or position.log != checkpoint.log:
            position, records = None, []
        if self.has_log_of(checkpoint):
            after = checkpoint.base - 1
            if position and after <= position.segment <= checkpoint.segment and position.offset <= end:
                restored.records = {record.key: record for record in records}
                restored.seen, restored.offset, after = Seen(raw, ours=True), position.offset, position.segment
            if (yield from self._replay(partition, restored, after)):
                return restored
        if position is None or position.segment != checkpoint.segment:
            self._lose(
                f"{self.layout.names[Topic.CHANGELOG]} partition {partition} no longer holds the committed state, "
                "and Redis has no current copy: the topic was deleted or truncated",
                "to start these streams afresh",
            )
            records = []
        log.warning("the changelog lacks the committed state, and is written anew", partition=partition)
        rebased = replace(
            checkpoint, log=self.layout.ids[Topic.CHANGELOG], base=checkpoint.segment + 1, base_offset=end, log_bytes=0
        )
        return Restored(rebased, Seen(raw, ours=False), {record.key: record for record in records}, end, unlogged=True)

    def _replay(self, partition: int, restored: Restored, after: int) -> Steps[bool]:
        """Apply the segments after the given one. Returns whether all were there."""
        parts: list[bytes] = []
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
        return None, None

    def _lose(self, cause: str, effect: str) -> None:
        if not self._accept_loss:
            raise HedgerowError(f"{cause}. Run `hedgerow run --accept-loss` once, {effect}")
        log.warning("accepting a loss", cause=cause)


def _apply(restored: Restored, changes: Changes) -> None:
    for key, record in changes.items():
        if record is None:
            restored.records.pop(key, None)
        else:
            restored.records[key] = record
    if restored.seen.ours:
        restored.newer_than_redis.update(changes)


def _named_by_offsets(committed: Mapping[Source, Committed], partition: int, layout: Layout) -> Checkpoint | None:
    found = None
    for topic in INPUTS:
        if (entry := committed.get((topic, partition))) is None:
            continue
        checkpoint = decode_checkpoint(entry.metadata)
        if checkpoint is None or checkpoint.offsets[topic] != entry.offset or checkpoint != (found or checkpoint):
            raise HedgerowError(
                f"the group's offset for {layout.names[topic]} partition {partition} was not committed with the state, "
                "so events would be skipped or learned twice. Stop the workers and delete the consumer group "
                "(`kafka-consumer-groups.sh --delete --group NAME`): they then resume from their last checkpoint"
            )
        found = checkpoint
    return found
