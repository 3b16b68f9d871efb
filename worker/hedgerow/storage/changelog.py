"""A partition's write-ahead log.

A commit's changes are encoded together and written as numbered segments, the last of which carries a checkpoint.
When the log has grown to several times the state, a *rotation* copies every record into the commits that follow, a
few at a time. The segments from before it then get tombstones, and Kafka's compaction removes them.
A rotation also rewrites a log that an earlier release began. The segment at which the last whole rotation began is the
*base*: a restore needs nothing from before it.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hedgerow.engine import Commit, EngineState, Stored
from hedgerow.engine.records import FORMAT, Key
from hedgerow.errors import HedgerowError
from hedgerow.events.progress import Progress
from hedgerow.ports import Output, Topic
from hedgerow.storage.encoding import CommitWriter, pack
from hedgerow.storage.formats import State, check_format

SEGMENT_BYTES = 500_000
ROTATE_AT_TIMES_STATE = 6
ROTATE_AFTER_BYTES = 4_000_000
ROTATE_AFTER_SEGMENTS = 20_000
LEAST_COPIES = 100  # In a commit, during a rotation.
LEAST_MIGRATED = 5000  # The same, where it rewrites an earlier format.
MOST_TOMBSTONES = 1000  # In a commit.


class Unfinished(Struct, frozen=True):
    """The next event of this input is a curve or an exclusion, and the state holds a part of it."""

    topic: Topic
    progress: Progress


class BatchProgress(Struct, frozen=True):
    """A batch of events is being served by the rank of their streams, and the state holds some of them.

    See `service.intake`. Each tuple has an offset for each input.
    """

    ends: tuple[int, ...]  # The batch lies below these.
    rank: int  # All its events of a lower rank are done.
    reached: tuple[int, ...]  # So are those of this rank, below these.

    def covers(self, rank: int, topic: Topic, offset: int) -> bool:
        """Whether one of the batch's events is done."""
        return rank < self.rank or (rank == self.rank and offset < self.reached[topic])

    def is_passed_by(self, offsets: tuple[int, ...]) -> bool:
        return all(offset >= end for offset, end in zip(offsets, self.ends, strict=True))


class Checkpoint(Struct, frozen=True):
    """Names one committed state. A commit stores it in its last segment, and as the metadata of its offsets."""

    format: int
    log: str  # The changelog topic's id.
    partitions: int
    inputs: tuple[str, ...]  # The input topics' ids.
    offsets: tuple[int, ...]  # The next offset to read in each input.
    segment: int = 0  # The number of the last segment.
    base: int = 1  # The segments from this one on hold the whole state.
    base_offset: int = 0  # The base segment lies at or after this offset.
    swept: int = 0  # The segments up to this one have tombstones.
    log_bytes: int = 0  # Written since the base.
    state_bytes: int = 0  # What the last rotation copied.
    deployment: str = ""  # The deployment's name, so that two never share a changelog.
    base_format: int = 1  # The base segment's format. The first release did not write this field.
    policies: str = ""  # The digest of the policies that the state follows.
    unfinished: Unfinished | None = None
    batch: BatchProgress | None = None

    def next_of(self, topic: Topic) -> tuple[str, int]:
        """Identify the input's next event, by its topic's id and its offset."""
        return self.inputs[topic], self.offsets[topic]

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class Segment(Struct, array_like=True):
    """One record of the changelog topic. Its number is its key."""

    format: int
    number: int
    data: bytes  # A slice of the commit's encoded changes.
    checkpoint: Checkpoint | None  # Only in the last segment of a commit.


class _Rotation(Struct):
    base: int
    base_offset: int
    streams: list[str]  # Not yet begun.
    pieces: list[Stored] = []  # What is left of the stream that has been begun.
    log_bytes: int = 0
    state_bytes: int = 0


class Changelog:
    """Turns one partition's commits into Kafka records. Throw it away after a commit that failed."""

    def __init__(self, partition: int, checkpoint: Checkpoint, offset: int) -> None:
        self.partition = partition
        self.checkpoint = checkpoint
        self.offset = offset  # The segments after the checkpoint lie at or after this.
        self._writer = CommitWriter()
        self._rotation: _Rotation | None = None

    @property
    def is_outdated(self) -> bool:
        """Whether some of the state is held only by segments in an earlier format."""
        return self.checkpoint.base_format < FORMAT

    def add(self, changes: Commit) -> list[bytes | None]:
        """Encode some of the next commit's changes. See `CommitWriter.add` for the result."""
        return self._writer.add(changes)

    @property
    def added_bytes(self) -> int:
        return self._writer.size

    def seal(self, state: EngineState, offsets: tuple[int, ...], largest_bytes: int, copy_bytes: int) -> list[Output]:
        """End a commit, all of whose changes have been added, and move the checkpoint past it. Returns its records.

        No segment holds over `largest_bytes` of data. A rotation that is under way may add about `copy_bytes`.
        """
        last = self.checkpoint
        writer, self._writer = self._writer, CommitWriter()
        changed_bytes = writer.size
        least = LEAST_MIGRATED if self.is_outdated else LEAST_COPIES
        self._copy(state, writer, max(writer.records // 4, least), copy_bytes)
        parts = writer.finish(min(SEGMENT_BYTES, largest_bytes))
        checkpoint = replace(last, format=FORMAT, offsets=offsets, segment=last.segment + len(parts))
        checkpoint = replace(checkpoint, log_bytes=last.log_bytes + writer.size)
        checkpoint = self._rebase(checkpoint, writer.size, writer.size - changed_bytes)
        self.checkpoint = checkpoint = replace(checkpoint, swept=min(checkpoint.base - 1, last.swept + MOST_TOMBSTONES))
        outputs = [self._output(number, None) for number in range(last.swept + 1, checkpoint.swept + 1)]
        for number in range(last.segment + 1, checkpoint.segment + 1):
            part = parts.pop(0)  # Or the whole commit would be in memory twice.
            segment = Segment(FORMAT, number, part, checkpoint if number == checkpoint.segment else None)
            outputs.append(self._output(number, pack(segment)))
        return outputs

    def _copy(self, state: EngineState, writer: CommitWriter, wanted: int, most_bytes: int) -> None:
        """Start a rotation if one is due, and copy `wanted` more records for it, within about `most_bytes`."""
        last = self.checkpoint
        large = last.log_bytes > max(ROTATE_AT_TIMES_STATE * last.state_bytes, ROTATE_AFTER_BYTES)
        long = last.segment - last.base > ROTATE_AFTER_SEGMENTS and last.log_bytes > 2 * last.state_bytes
        if self._rotation is None and (large or long or self.is_outdated):
            self._rotation = _Rotation(last.segment + 1, self.offset, state.owners())
        rotation = self._rotation
        most_bytes += writer.size
        while rotation and (rotation.pieces or rotation.streams) and wanted and writer.size <= most_bytes:
            if not rotation.pieces:
                rotation.pieces = state.pieces_of(rotation.streams.pop())
            elif (piece := rotation.pieces.pop()).was_stored:  # Else it was erased while it waited.
                writer.copy(piece)
                wanted -= 1

    def _rebase(self, checkpoint: Checkpoint, written: int, copied: int) -> Checkpoint:
        """Count a commit's bytes towards the rotation, and move the base once that has copied everything."""
        if (rotation := self._rotation) is None:
            return checkpoint
        rotation.log_bytes += written
        rotation.state_bytes += copied
        if rotation.streams or rotation.pieces:
            return checkpoint
        self._rotation = None
        moved = {name: getattr(rotation, name) for name in ("base", "base_offset", "log_bytes", "state_bytes")}
        return replace(checkpoint, base_format=FORMAT, **moved)

    def _output(self, number: int, value: bytes | None) -> Output:
        return Output(Topic.CHANGELOG, self.partition, b"%d" % number, value)


def decode_checkpoint(metadata: str) -> Checkpoint | None:
    """Decode an offset's metadata. Returns None where something other than a worker committed the offset."""
    try:
        check_format(msgspec.json.decode(metadata, type=_Versioned).format)
        return msgspec.json.decode(metadata, type=Checkpoint)
    except msgspec.DecodeError:
        return None


def decode_segment(value: bytes) -> Segment:
    """Decode a record of the changelog. Raises `HedgerowError` if no worker wrote it, or a later release did."""
    try:
        check_format(msgspec.msgpack.decode(value, type=_VersionedArray).format)
        return _segments.decode(value)
    except msgspec.DecodeError:
        raise HedgerowError("the changelog topic holds a record that no worker wrote: check [topics]") from None


def apply_segments(state: State, segments: list[Segment]) -> list[Key]:
    """Apply the segments of one commit, and return the keys that it touched."""
    return state.apply_commit(b"".join(segment.data for segment in segments), segments[-1].format)


class _Versioned(Struct):
    format: int


class _VersionedArray(_Versioned, array_like=True):
    pass


_segments = msgspec.msgpack.Decoder(Segment)
