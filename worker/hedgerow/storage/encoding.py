"""Records as bytes, in the format that this release writes and in those that earlier ones wrote."""

from collections.abc import Callable, Iterable
from typing import Any, Final

import msgspec
from xxhash import xxh3_64_digest

from hedgerow.engine.changes import Stored
from hedgerow.engine.records import FORMAT, Key, Record
from hedgerow.errors import HedgerowError, UnsoundError
from hedgerow.storage import format1

_CHECKSUM_BYTES: Final = 8

encode_field: Final[Callable[[Key], bytes]] = msgspec.json.Encoder().encode
pack: Final[Callable[[object], bytes]] = msgspec.msgpack.Encoder().encode
_checksum: Final[Callable[[bytes], bytes]] = xxh3_64_digest
_unpack: Final[Callable[[bytes], Record]] = msgspec.msgpack.Decoder(Record).decode
_unpack_list: Final[Callable[[bytes], list[Record]]] = msgspec.msgpack.Decoder(list[Record]).decode
_unpack_changes: Final[Callable[[bytes], Any]] = msgspec.msgpack.Decoder(
    tuple[list[Record], list[Key], list[Record]]
).decode


def check_format(version: int) -> None:
    if not 1 <= version <= FORMAT:
        raise HedgerowError(f"the state has format {version}, and this release reads up to {FORMAT}: upgrade Hedgerow")


def records_of(pieces: list[Stored]) -> list[Record]:
    return [piece.record() for piece in pieces]


def keys_of(pieces: list[Stored]) -> list[Key]:
    return [piece.key() for piece in pieces]


def hash_entries(pieces: Iterable[Stored]) -> list[bytes]:
    """As Redis holds them: a field, its value, the next field, and so on. Unlike Kafka, Redis keeps no checksums."""
    entries: list[bytes] = []
    for piece in pieces:
        body = pack(piece.record())
        entries.append(encode_field(piece.key()))
        entries.append(_checksum(body) + body)
    return entries


def decode_hash_entry(field: bytes, value: bytes, version: int) -> format1.AnyRecord:
    """Raises `UnsoundError` if either has been damaged."""
    body = value[_CHECKSUM_BYTES:]
    if version > 1 and _checksum(body) != value[:_CHECKSUM_BYTES]:
        raise UnsoundError("a record in Redis does not match its checksum")
    try:
        record = _unpack(body) if version > 1 else format1.decode_record(value)
    except (ValueError, RecursionError) as error:
        raise UnsoundError(f"a record in Redis cannot be read: {str(error)[:300]}") from None
    if version > 1 and encode_field(record.key) != field:
        raise UnsoundError("a record in Redis lies under the wrong field")
    return record


def decode_commit(data: bytes, version: int) -> dict[Key, format1.AnyRecord | None]:
    """What one commit did to each record. None deletes."""
    written, erased, copied = _unpack_changes(data) if version > 1 else format1.decode_commit(data)
    changes: dict[Key, format1.AnyRecord | None] = dict.fromkeys(erased)
    for record in written + copied:
        changes[record.key] = record
    return changes


def decode_stream(data: bytes, version: int) -> list[Record]:
    """One stream's records, from an export. Raises `UnsoundError`."""
    try:
        return _unpack_list(data) if version > 1 else format1.upgraded(format1.decode_stream(data))
    except (ValueError, RecursionError) as error:
        raise UnsoundError(str(error)[:300]) from None
