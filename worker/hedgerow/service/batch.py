"""A stretch of a backlog, sorted so that each stream's events lie close together. See `intake` for why.

A hash of its name gives each stream a *rank*. The events of one rank share a bucket, in the order in which they came.
They are packed into bytes there: as objects, they would lie all over memory, and each would be a cache miss.
"""

import zlib
from typing import Final, final

from librt.strings import BytesWriter, read_i32_le, read_i64_le, write_i32_le, write_i64_le
from mypy_extensions import i32, i64, mypyc_attr

from hedgerow.ports import Topic
from hedgerow.service.merge import Incoming
from hedgerow.storage.changelog import BatchProgress

_RANKS: Final = 1024
_HEADER_BYTES: Final = 26  # The offset, the timestamp, the sizes of the key and the value, and two flags.
_NO_KEY: Final = -1
_DECODED_TIMES_BYTES: Final = 8  # About how much larger an event is once it is decoded.

# Looking up an enum's member is slow.
_ADVICE: Final = Topic.ADVICE
_OUTCOMES: Final = Topic.OUTCOMES


def rank_of(stream: str) -> int:
    """A stream's place in any batch. Checkpoints store it, so it must never change."""
    return zlib.crc32(stream.encode()) % _RANKS


@final
@mypyc_attr(acyclic=True)
class Bucket:
    def __init__(self) -> None:
        self.packed = BytesWriter()
        self.decoded: list[object] = []  # The events that had to be decoded to find their streams, as Avro must.
        self.bytes: i64 = 0


@final
class Batch:
    """First `add` to it, and then `take` from it."""

    def __init__(self, starts: tuple[int, ...]) -> None:
        self.starts = starts  # The inputs' offsets before its events.
        self.ends = starts  # And after them.
        self.events: i64 = 0  # How many are left.
        self.bytes: i64 = 0  # About how much memory they take.
        self.buckets: dict[str, Bucket] = {}  # By stream.
        self._by_rank: dict[int, Bucket] = {}
        # The bucket that is being served.
        self._rank = -1
        self._packed = b""
        self._position: i64 = 0
        self._decoded: list[object] = []  # The next is last.
        self._advice_reached = 0
        self._outcomes_reached = 0

    def admit(self, stream: str) -> Bucket:
        """Give a stream its bucket."""
        rank = rank_of(stream)
        if rank not in self._by_rank:
            self._by_rank[rank] = Bucket()
        bucket = self.buckets[stream] = self._by_rank[rank]
        return bucket

    def add(self, bucket: Bucket, incoming: Incoming) -> None:
        key = b"" if incoming.key is None else incoming.key
        value = b"" if incoming.value is None else incoming.value
        packed = bucket.packed
        write_i64_le(packed, incoming.offset)
        write_i64_le(packed, incoming.timestamp)
        write_i32_le(packed, _NO_KEY if incoming.key is None else len(key))
        write_i32_le(packed, len(value))
        packed.append(1 if incoming.topic is _ADVICE else 0)
        packed.append(0 if incoming.event is None else 1)
        packed.write(key)
        packed.write(value)
        size: i64 = _HEADER_BYTES + len(key) + len(value)
        if incoming.event is not None:
            bucket.decoded.append(incoming.event)
            size *= _DECODED_TIMES_BYTES
        bucket.bytes += size
        self.bytes += size
        self.events += 1

    def take(self) -> Incoming | None:
        if not self.events:
            return None
        if self.is_between_ranks():
            self._open_next_bucket()
        packed = self._packed
        start = self._position
        offset = read_i64_le(packed, start)
        timestamp = read_i64_le(packed, start + 8)
        key_size: i32 = read_i32_le(packed, start + 16)
        key_start = start + _HEADER_BYTES
        value_start = key_start + i64(max(key_size, 0))
        self._position = value_start + i64(read_i32_le(packed, start + 20))
        key = None if key_size == _NO_KEY else packed[key_start:value_start]
        is_advice = packed[start + 24] == 1
        incoming = Incoming(
            _ADVICE if is_advice else _OUTCOMES, key, packed[value_start : self._position], offset, timestamp
        )
        if packed[start + 25]:
            incoming.event = self._decoded.pop()
        if is_advice:
            self._advice_reached = offset + 1
        else:
            self._outcomes_reached = offset + 1
        self.events -= 1
        return incoming

    def is_between_ranks(self) -> bool:
        return self._position == len(self._packed)

    def progress(self) -> BatchProgress:
        return BatchProgress(self.ends, self._rank, (self._advice_reached, self._outcomes_reached, 0))

    def _open_next_bucket(self) -> None:
        if self.buckets:
            self.buckets = {}  # Or no bucket would be freed before the batch is.
            self._by_rank = {rank: self._by_rank[rank] for rank in sorted(self._by_rank, reverse=True)}
        self._rank, bucket = self._by_rank.popitem()
        self._packed = bucket.packed.getvalue()
        self._position = 0
        self._decoded = bucket.decoded[::-1]
        self._advice_reached = 0
        self._outcomes_reached = 0
        self.bytes -= bucket.bytes
