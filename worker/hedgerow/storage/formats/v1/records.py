"""The records of format 1. Each is a MessagePack array that starts with its tag. Redis held them with no checksum."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from hedgerow.events.types import Integer, Name, Number

HEAD, LEARNER, ROUND, PAGE, OUTCOME = range(5)

Key = tuple[int | str, ...]
Count = Annotated[int, Meta(ge=0, lt=2**53)]


class _Record(Struct, array_like=True):
    stream: str  # Empty in the records that hold an unfinished import.


class Head(_Record, tag=HEAD):
    timed: bool
    horizons: tuple[str, ...] = ()
    floor: Integer | None = None  # Any target up to this one may have been settled.
    origin: Integer | None = None
    scattered_until: Integer | None = None
    highest_dropped: Integer | None = None
    dropped_revisions: Count = 0

    @property
    def key(self) -> Key:
        return HEAD, self.stream


class Learner(_Record, tag=LEARNER):
    horizon: str
    signature: str  # The settings that made `state`, as JSON.
    state: bytes
    experts: tuple[Name, ...]
    expected: frozenset[Name]
    missed: dict[Name, Count] | None
    scored_at: Integer | None

    @property
    def key(self) -> Key:
        return LEARNER, self.stream, self.horizon


class Round(_Record, tag=ROUND):
    target: Integer
    horizon: str
    label: Name | Integer | None
    serial: Count
    stamp: Integer
    forecasts: dict[Name, Number | list[Number] | dict[Name, Number]]
    passes: set[Name] | None
    deadline: Integer | None
    declared: bool
    unpublished: bool
    revisions: Count
    memo: bytes | int
    experts: tuple[Name, ...]  # With `row`, in place of `forecasts` where each is one number.
    row: bytes

    @property
    def key(self) -> Key:
        return ROUND, self.stream, self.target, self.horizon


class Page(_Record, tag=PAGE):
    number: Count
    entries: bytes

    @property
    def key(self) -> Key:
        return PAGE, self.stream, self.number


class Outcome(_Record, tag=OUTCOME):
    """An outcome that waits for its round. With no stream, `target` and `value` are a part of an import."""

    target: Integer
    value: Number | str
    stamp: Integer
    serial: Count
    arrived_at: Integer
    held: bool
    overtook: bool

    @property
    def key(self) -> Key:
        return OUTCOME, self.stream, self.target


Record = Head | Learner | Round | Page | Outcome

_record = msgspec.msgpack.Decoder(Record).decode
_records = msgspec.msgpack.Decoder(list[Record]).decode
_commit = msgspec.msgpack.Decoder(tuple[list[Record], list[Key], list[Record]]).decode


class Decoder:
    def records(self, data: bytes) -> list[Record]:
        return _records(data)

    def hash_entry(self, field: bytes, value: bytes) -> Record:
        record: Record = _record(value)
        return record

    def apply_commit(self, records: dict[Key, Record], data: bytes) -> list[Key]:
        written, erased, copied = _commit(data)
        for key in erased:
            records.pop(key, None)
        changed = {record.key: record for record in written + copied}
        records.update(changed)
        return [*erased, *changed]
