"""Rebuilds a partition's committed state: Redis's copy, then the changelog up to the checkpoint that the offsets name.

For each partition a worker asks a `Restorer` three things, in this order:

1. `checkpoint`: which state was committed last. The group's offsets say, or the changelog if they have expired.
2. `resume`: where to read the inputs from, given that topics may have been replaced or truncated since.
3. `state`: that state's records. Redis's copy saves reading the whole changelog, and stands in for one that is gone.

Where something that was committed is gone for good, the restore raises `HedgerowError`, unless the operator accepts
the loss. The steps are generators that yield while they wait, so that the worker keeps answering its group.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self, TypeVar, cast

import structlog
from msgspec.structs import replace

from hedgerow.engine.records import FORMAT, Key, Record
from hedgerow.errors import HedgerowError, UnsoundError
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
from hedgerow.storage.changelog import Checkpoint, Segment, apply_segments, decode_checkpoint, decode_segment
from hedgerow.storage.formats import State
from hedgerow.storage.mirror import Seen
from hedgerow.storage.redis_copy import Position, decode_position, read_partition

Result = TypeVar("Result")
Steps = Generator[None, None, Result]
# From an offset to the changelog's end, each segment with its offset. None stands for a wait.
SegmentReader = Callable[[int], Iterator[tuple[int, Segment | None]]]

log = structlog.get_logger()


@dataclass
class Restored:
    """A partition's committed state, and what must be written to bring Redis and the changelog level with it."""

    checkpoint: Checkpoint
    seen: Seen  # What Redis held.
    records: dict[Key, Record] = field(default_factory=dict)
    offset: int = 0  # In the changelog, just past the checkpoint.
    newer_than_redis: set[Key] = field(default_factory=set)
    redis_is_current: bool = False  # Even with the same records, its position may be older.
    is_older_than_redis: bool = False  # Kafka has lost commits that Redis had heard of.
    unlogged: bool = False  # Whether the changelog lacks these records.


@dataclass
class RedisCopy:
    """A partition as Redis holds it. A copy that is absent, damaged or written to while read has no `position`."""

    raw_position: bytes | None = None
    position: Position | None = None
    state: State = field(default_factory=State)

    @classmethod
    def read(cls, store: Store, partition: int) -> Self:
        try:
            raw, state = read_partition(store, partition)
        except UnsoundError as error:
            log.warning(
                "Redis's copy is damaged, so state is read from the changelog", partition=partition, cause=str(error)
            )
            return cls()
        if state is None:
            return cls(raw)
        return cls(raw, decode_position(raw), state)

    @property
    def has_current_format(self) -> bool:
        return self.position is not None and self.position.format == FORMAT

    def is_at(self, checkpoint: Checkpoint) -> bool:
        return self.position is not None and self.position.is_at(checkpoint)


def rebuild(checkpoint: Checkpoint, copy: RedisCopy, segments: SegmentReader, end: int) -> Steps[Restored | None]:
    """Build the state at the checkpoint, from Redis's copy if possible, or else from the changelog's base.

    `end` is the changelog's end offset. Returns None if the changelog lacks segments that both ways need.
    """
    nothing = Restored(checkpoint, Seen(copy.raw_position, ours=False), offset=checkpoint.base_offset)
    starts = [(nothing, State(), checkpoint.base - 1)]
    position = copy.position
    if position and position.log == checkpoint.log and position.offset <= end and _builds_on(checkpoint, position):
        # A copy in an earlier format is the last resort, and is replaced.
        on_copy = Restored(checkpoint, Seen(copy.raw_position, copy.has_current_format), offset=position.offset)
        on_copy.redis_is_current = copy.has_current_format and copy.is_at(checkpoint)
        starts.insert(0 if copy.has_current_format else 1, (on_copy, copy.state.copy(), position.segment))
    for restored, state, after in starts:
        if (yield from _replay(restored, state, after, segments)):
            restored.records = state.records()
            return restored
    return None


def _builds_on(checkpoint: Checkpoint, position: Position) -> bool:
    return checkpoint.base - 1 <= position.segment <= checkpoint.segment


def _replay(restored: Restored, state: State, after: int, read: SegmentReader) -> Steps[bool]:
    """Apply the segments after the given one. Returns whether all were there."""
    parts: list[Segment] = []
    segments = read(restored.offset)
    while after < restored.checkpoint.segment:
        if (found := next(segments, None)) is None:
            return False
        offset, segment = found
        if segment is not None and segment.number > after:
            if segment.number != after + 1:
                return False
            after = segment.number
            restored.offset = offset + 1
            parts.append(segment)
            if segment.checkpoint:
                touched = apply_segments(state, parts)
                if restored.seen.ours:
                    restored.newer_than_redis.update(touched)
                parts = []
        yield
    return True


def run_to_end(steps: Steps[Result]) -> Result:
    """Run all the steps and return their result, for a caller that has no group to answer meanwhile."""
    while True:
        try:
            next(steps)
        except StopIteration as finished:
            return cast(Result, finished.value)


def check_owner(checkpoint: Checkpoint, deployment: str, changelog: str) -> None:
    """Raise `HedgerowError` if the checkpoint, which was found in this changelog topic, belongs to another name."""
    if checkpoint.deployment != deployment:
        raise HedgerowError(
            f"{changelog} is the changelog of another deployment: mend [topics], or run "
            f"`hedgerow run --name {checkpoint.deployment}`"
        )


class Restorer:
    """Restores the partitions of one assignment. A loss is accepted in those of `may_lose`, and raises in others."""

    def __init__(self, broker: Broker, store: Store, partitions: list[int], may_lose: set[int]) -> None:
        self._broker, self._store, self._may_lose = broker, store, may_lose
        self.layout: Layout = broker.layout()
        # The offsets come first: once they are stable, everything that they name lies within the bounds.
        self._committed = broker.committed([(topic, partition) for partition in partitions for topic in INPUTS])
        self._bounds = broker.bounds([(topic, p) for p in partitions for topic in (*INPUTS, Topic.CHANGELOG)])
        self._checkpoints = checkpoints_in(self._committed)
        self._redis_answers = True

    def checkpoint(self, partition: int) -> Steps[Checkpoint]:
        """Find the partition's last committed checkpoint, or make its first."""
        _check_offsets(self._committed, partition, self.layout)
        checkpoint = self._checkpoints.get(partition)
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
            base_format=FORMAT,
        )

    @cached_property
    def _any_checkpoint(self) -> Checkpoint | None:
        return decode_checkpoint(self._broker.any_metadata() or "")

    def resume(self, partition: int, checkpoint: Checkpoint) -> Checkpoint:
        """Return the checkpoint with the offsets to read from, given what has become of the inputs since."""
        offsets = list(checkpoint.offsets)
        for topic in INPUTS:
            (first, end), name = self._bounds[topic, partition], self.layout.names[topic]
            if checkpoint.inputs[topic] != self.layout.ids[topic]:
                offsets[topic] = self._left_off(topic, partition)
            if not first <= offsets[topic] <= end:
                self._accept_or_refuse_loss(
                    partition,
                    f"{name} partition {partition} holds offsets {first} to {end}, and {offsets[topic]} is the next "
                    "to read: retention or truncation removed input",
                    "to carry on with the input that is left",
                )
                offsets[topic] = min(max(offsets[topic], first), end)
        resumed = replace(checkpoint, offsets=tuple(offsets), inputs=tuple(self.layout.ids[topic] for topic in INPUTS))
        if batch := checkpoint.batch:
            ends = tuple(min(batch.ends[topic], self._end_of_same(topic, partition, checkpoint)) for topic in INPUTS)
            resumed = replace(resumed, batch=replace(batch, ends=ends))  # New events must not pass for lost ones.
        if checkpoint.unfinished and resumed.next_of(topic := checkpoint.unfinished.topic) != checkpoint.next_of(topic):
            return replace(resumed, unfinished=None)  # The curve is gone, and another event must not be cut short.
        return resumed

    def _end_of_same(self, topic: Topic, partition: int, checkpoint: Checkpoint) -> int:
        """Where an input ends, or 0 if it is no longer the checkpoint's."""
        return self._bounds[topic, partition][1] if checkpoint.inputs[topic] == self.layout.ids[topic] else 0

    def _left_off(self, topic: Topic, partition: int) -> int:
        """Find where to read an input that is not the checkpoint's.

        A new topic is read from its start. One that was read before, until a slip in [topics], goes on where it was.
        """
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
        """Read the checkpoint's records. Raises `AbortedError` if another worker has taken the partition meanwhile."""
        copy = self._read_redis(partition)
        self._check_still_owner(partition)  # Or Redis might hold a later owner's records.
        is_older = _is_older_than_redis(partition, checkpoint, copy.position)
        if copy.position and copy.position.log != checkpoint.log:
            copy = RedisCopy(copy.raw_position)
        restored = yield from self._state(partition, checkpoint, copy)
        restored.is_older_than_redis = is_older
        return restored

    def _state(self, partition: int, checkpoint: Checkpoint, copy: RedisCopy) -> Steps[Restored]:
        first, end = self._bounds[Topic.CHANGELOG, partition]
        if not self.has_log_of(checkpoint):
            yield from self._check_vacant(partition)
        elif restored := (yield from rebuild(checkpoint, copy, partial(self._segments, partition), end)):
            truncated = checkpoint.segment and first > checkpoint.base_offset
            return self._logged_anew(partition, checkpoint, copy, restored.records) if truncated else restored
        is_usable = copy.is_at(checkpoint) or (copy.position and copy.position.is_whole)
        records = copy.state.records() if is_usable else {}
        if not copy.is_at(checkpoint):
            self._accept_or_refuse_loss(
                partition,
                f"{self.layout.names[Topic.CHANGELOG]} partition {partition} does not hold the committed state, and "
                "Redis has no current copy. If [topics] names the wrong changelog, mend that. Else the topic was "
                "deleted or truncated",
                "to carry on from the older copy in Redis" if records else "to start these streams afresh",
            )
        return self._logged_anew(partition, checkpoint, copy, records)

    def _logged_anew(
        self, partition: int, checkpoint: Checkpoint, copy: RedisCopy, records: dict[Key, Record]
    ) -> Restored:
        """Take records that the changelog lacks. The next commit writes them all, and is the new base."""
        name, end = self.layout.names[Topic.CHANGELOG], self._bounds[Topic.CHANGELOG, partition][1]
        log.warning("the changelog lacks the committed state, and is written anew", topic=name, partition=partition)
        rebased = replace(
            checkpoint,
            log=self.layout.ids[Topic.CHANGELOG],
            base=checkpoint.segment + 1,
            base_offset=end,
            log_bytes=0,
            base_format=FORMAT,
        )
        return Restored(rebased, Seen(copy.raw_position, ours=False), records, end, unlogged=True)

    def _check_vacant(self, partition: int) -> Steps[None]:
        """Before a first write to a changelog, make sure that it holds nobody else's records."""
        for _, segment in self._segments(partition, 0):
            if segment and self._own(segment.checkpoint):
                return
            yield

    def _own(self, checkpoint: Checkpoint | None) -> Checkpoint | None:
        if checkpoint:
            check_owner(checkpoint, self.layout.deployment, self.layout.names[Topic.CHANGELOG])
        return checkpoint

    def _check_still_owner(self, partition: int) -> None:
        """Raise if the offsets have moved: this worker stalled and was replaced, so its checkpoint is out of date."""
        sources = [(topic, partition) for topic in INPUTS]
        now = self._broker.committed(sources)
        if any(now.get(source) != self._committed.get(source) for source in sources):
            raise AbortedError(f"another worker has committed in partition {partition}")

    def _segments(self, partition: int, offset: int) -> Iterator[tuple[int, Segment | None]]:
        """Read the changelog to its true end, and so wait for any open transaction, which hides what follows it."""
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

    def _read_redis(self, partition: int) -> RedisCopy:
        try:
            if self._redis_answers:
                return RedisCopy.read(self._store, partition)
        except UnavailableError as error:
            # The mirror warns if this lasts.
            log.info("Redis is unavailable, so state is read from the changelog", error=str(error))
            self._redis_answers = False
        return RedisCopy()

    def _accept_or_refuse_loss(self, partition: int, cause: str, effect: str) -> None:
        self._check_still_owner(partition)
        if partition not in self._may_lose:
            raise HedgerowError(f"{cause}. Run `hedgerow run --accept-loss` once, {effect}")
        log.warning("accepting a loss", cause=cause)


def _is_older_than_redis(partition: int, checkpoint: Checkpoint, position: Position | None) -> bool:
    """Whether Kafka has lost commits, which this logs. Redis gets only what was committed, so it cannot be ahead."""
    if position is None:
        return False
    if position.log != checkpoint.log and position.segment and not checkpoint.segment:
        log.warning("Redis holds the state of a changelog that is gone: learning starts afresh", partition=partition)
        return True
    if position.log == checkpoint.log and position.segment > checkpoint.segment:
        log.warning(
            "Kafka is older than Redis, whose newer state is replaced",
            partition=partition,
            lost_segments=position.segment - checkpoint.segment,
            cause="Kafka lost acknowledged writes, as in a restore from a backup or an unclean leader election",
            mend="send again the events that Kafka lost. Revisions that were published since may repeat",
        )
        return True
    return False


def checkpoints_in(committed: Mapping[Source, Committed]) -> dict[int, Checkpoint]:
    """Find each partition's newest checkpoint. Its offsets name different ones only after [topics] has changed."""
    named = ((partition, decode_checkpoint(entry.metadata)) for (_, partition), entry in committed.items())
    found = [(partition, checkpoint) for partition, checkpoint in named if checkpoint]
    return dict(sorted(found, key=lambda pair: pair[1].segment))


def _check_offsets(committed: Mapping[Source, Committed], partition: int, layout: Layout) -> None:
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
