"""State as Redis holds it: how it is encoded, and how it is read."""

import msgspec
from msgspec import Struct

from hedgerow.engine.records import HEAD, LEARNER, Head, Learner, Record
from hedgerow.events.envelope import home_of
from hedgerow.ports import Store
from hedgerow.storage.changelog import check_format

encode_field = msgspec.json.Encoder().encode
encode_record = msgspec.msgpack.Encoder().encode
decode_record = msgspec.msgpack.Decoder(Record).decode


class Position(Struct, frozen=True):
    """A hash holds the state at this segment. Some of its records may be newer, but all are committed."""

    format: int
    log: str
    segment: int
    offset: int  # The later segments lie at or after this.
    write: str  # Different after every write, so that two writers cannot interleave.

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


def decode_position(raw: bytes | None) -> Position | None:
    try:
        position = msgspec.json.decode(raw or b"", type=Position)
    except msgspec.DecodeError:
        return None
    check_format(position.format)
    return position


def read_partition(store: Store, partition: int) -> tuple[bytes | None, list[Record] | None]:
    """A partition's position and records. There are no records if it is absent, or was written to meanwhile."""
    position = store.position(partition)
    if decode_position(position) is None:
        return position, None
    records: list[Record] = []
    for chunk in store.scan(partition):
        records += map(decode_record, chunk)
    return position, records if store.position(partition) == position else None


def read_head(store: Store, stream: str) -> tuple[int, Head] | None:
    """A stream's partition and head, or None if it is unknown."""
    if not (partitions := store.partitions()):
        return None
    try:
        partition = home_of(stream, partitions)
    except UnicodeEncodeError:  # A name from a command line need not be text.
        return None
    if decode_position(store.position(partition)) is None:
        return None
    [raw] = store.get(partition, [encode_field((HEAD, stream))])
    return None if raw is None else (partition, msgspec.msgpack.decode(raw, type=Head))


def read_learners(store: Store, stream: str) -> list[Learner] | None:
    """A stream's learners, or None if it is unknown."""
    if (found := read_head(store, stream)) is None:
        return None
    partition, head = found
    fields = [encode_field((LEARNER, stream, horizon)) for horizon in head.horizons]
    return [msgspec.msgpack.decode(raw, type=Learner) for raw in store.get(partition, fields) if raw]
