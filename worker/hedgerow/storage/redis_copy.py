"""State as Redis holds it: how it is encoded, and how it is read."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from hedgerow.engine.records import FORMAT, HEAD, LEARNER, HeadRecord, Key, LearnerRecord, Record
from hedgerow.events.envelope import home_of
from hedgerow.ports import Store
from hedgerow.storage.encoding import encode_field
from hedgerow.storage.formats import State, check_format


class Position(Struct, frozen=True):
    """A hash holds the state at this segment. Some of its records may be newer, but all are committed."""

    format: int
    log: str
    segment: int
    offset: int  # The later segments lie at or after this.
    write: str  # Different after every write, so that two writers cannot interleave.
    checksum: str = ""  # The first release wrote none.

    def encode(self) -> bytes:
        checksum = xxh3_64_hexdigest(msgspec.json.encode(replace(self, checksum="")))
        return msgspec.json.encode(replace(self, checksum=checksum))


def decode_position(raw: bytes | None) -> Position | None:
    """None where it is absent or damaged."""
    try:
        position = msgspec.json.decode(raw or b"", type=Position)
    except ValueError:
        return None
    if (position.checksum or position.format == FORMAT) and position.encode() != raw:
        return None
    check_format(position.format)
    return position


def read_partition(store: Store, partition: int) -> tuple[bytes | None, State | None]:
    """A partition's position and records. There are no records if it is absent, or was written to meanwhile.

    Raises `UnsoundError` if one is damaged.
    """
    raw = store.position(partition)
    if (position := decode_position(raw)) is None:
        return raw, None
    state = State(position.format)
    for chunk in store.scan(partition):
        state.add_hash_entries(chunk.items())
    return raw, state if store.position(partition) == raw else None


def read_head(store: Store, stream: str) -> HeadRecord | None:
    """None if the stream is unknown."""
    return next((each for each in _read(store, stream, [(HEAD, stream)]) if isinstance(each, HeadRecord)), None)


def read_learners(store: Store, stream: str) -> list[LearnerRecord] | None:
    """A stream's learners, or None if it is unknown."""
    if (head := read_head(store, stream)) is None:
        return None
    found = _read(store, stream, [(LEARNER, stream, horizon) for horizon in head.horizons])
    return [each for each in found if isinstance(each, LearnerRecord)]


def _read(store: Store, stream: str, keys: list[Key]) -> list[Record]:
    """Those of a stream's records that Redis has."""
    if not (partitions := store.partitions()):
        return []
    try:
        partition = home_of(stream, partitions)
    except UnicodeEncodeError:  # A name from a command line need not be text.
        return []
    if (position := decode_position(store.position(partition))) is None:
        return []
    fields = list(map(encode_field, keys))
    entries = zip(fields, store.get(partition, fields), strict=True)
    state = State(position.format)
    state.add_hash_entries((field, value) for field, value in entries if value)
    return list(state.records().values())
