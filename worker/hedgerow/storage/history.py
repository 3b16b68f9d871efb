"""The history topic: the rounds that have left their streams for good.

All that leaves one partition in one commit is encoded together, and written in that commit's transaction. So a round
is either in the committed state or in the topic, and no crash can lose or repeat it. The bytes are cut into slices that
the topic takes, however large a round is. A commit's slices share a key that no other commit has, so they stay in order
in one partition, and the topic may have any number of partitions.

A message's timestamp is that of its commit, and never of its rounds. So retention spares a backfill of old data.
"""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from hedgerow.engine.records import FORMAT, HistoryRecord
from hedgerow.errors import UnsoundError
from hedgerow.ports import Message, Output, Topic
from hedgerow.storage.changelog import SEGMENT_BYTES
from hedgerow.storage.encoding import pack
from hedgerow.storage.formats import decode_history


class Slice(Struct, array_like=True):
    """One message of the topic. Its layout is the same in every format."""

    format: int
    number: int  # Among its commit's slices.
    is_last: bool
    data: bytes


_decode_slice = msgspec.msgpack.Decoder(Slice).decode


def history_outputs(records: list[HistoryRecord], partition: int, segment: int, largest_bytes: int) -> list[Output]:
    """The messages for the commit that ends in this segment of a partition's changelog."""
    if not records:
        return []
    data = pack(records)
    key = f"{partition}/{segment}".encode()
    size = min(largest_bytes, SEGMENT_BYTES)
    starts = range(0, len(data), size)
    slices = [Slice(FORMAT, start // size, start == starts[-1], data[start : start + size]) for start in starts]
    return [Output(Topic.HISTORY, None, key, pack(each)) for each in slices]


def read_history(messages: Iterable[Message]) -> Iterator[tuple[int, HistoryRecord]]:
    """Yield each record in the topic's messages, after the timestamp of its commit.

    Raises `UnsoundError` at a message that no worker wrote, and `HedgerowError` at one that a later release did.
    """
    unfinished: dict[bytes | None, list[bytes]] = {}
    for message in messages:
        try:
            piece = _decode_slice(message.value() or b"")
        except ValueError:
            raise UnsoundError(f"no worker wrote the history topic's message at offset {message.offset()}") from None
        earlier = unfinished.pop(message.key(), [])
        parts = [*earlier, piece.data] if piece.number else [piece.data]
        if len(parts) != piece.number + 1:
            continue  # Retention has removed the start of this commit.
        if not piece.is_last:
            unfinished[message.key()] = parts
            continue
        _, timestamp = message.timestamp()
        for record in decode_history(b"".join(parts), piece.format):
            yield timestamp, record
