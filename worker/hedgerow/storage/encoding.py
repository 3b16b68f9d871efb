"""Records as bytes, in the format that this release writes and in those that earlier ones wrote."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, final

import msgspec
from librt.strings import BytesWriter
from xxhash import xxh3_64_digest

from hedgerow.engine.changes import Stored
from hedgerow.engine.records import FORMAT, Appendix, JournalRecord, Key, Record
from hedgerow.errors import HedgerowError, UnsoundError
from hedgerow.storage import format1

_CHECKSUM_BYTES: Final = 8
_LENGTH_BYTES: Final = 4
_BATCH: Final = 32  # Records.

encode_field: Final[Callable[[Key], bytes]] = msgspec.json.Encoder().encode
pack: Final[Callable[[object], bytes]] = msgspec.msgpack.Encoder().encode
_checksum: Final[Callable[[bytes], bytes]] = xxh3_64_digest
_unpack: Final[Callable[[bytes], Record]] = msgspec.msgpack.Decoder(Record).decode
_unpack_list: Final[Callable[[bytes], list[Record]]] = msgspec.msgpack.Decoder(list[Record]).decode
_unpack_batch: Final[Callable[[bytes], Any]] = msgspec.msgpack.Decoder(tuple[list[Key], list[Record | Appendix]]).decode


def check_format(version: int) -> None:
    if not 1 <= version <= FORMAT:
        raise HedgerowError(f"the state has format {version}, and this release reads up to {FORMAT}: upgrade Hedgerow")


@final
class CommitWriter:
    """Encodes what one commit does, and cuts it into slices.

    The bytes are batches, each its length and then a MessagePack pair: the keys that it erases, and the records that
    it writes. A batch is small, so that its records are made, encoded and freed in the processor's cache.
    """

    def __init__(self, slice_bytes: int) -> None:
        self.size = 0
        self._slice_bytes = slice_bytes
        self._slices: list[bytes] = []
        self._last = BytesWriter()

    def erase(self, pieces: list[Stored]) -> None:
        for start in range(0, len(pieces), _BATCH):
            self._add([piece.key() for piece in pieces[start : start + _BATCH]], [])

    def write(self, pieces: list[Stored]) -> None:
        for start in range(0, len(pieces), _BATCH):
            self._add([], [piece.change() for piece in pieces[start : start + _BATCH]])

    def copy(self, piece: Stored) -> None:
        self._add([], [piece.record()])

    def finish(self) -> list[bytes]:
        """The slices. There is always one, since the last carries the checkpoint."""
        self._slices.append(self._last.getvalue())
        return self._slices

    def _add(self, erased: list[Key], written: list[Record | Appendix]) -> None:
        batch = pack((erased, written))
        self._append(len(batch).to_bytes(_LENGTH_BYTES, "little"))
        self._append(batch)

    def _append(self, data: bytes) -> None:
        self.size += len(data)
        start = 0
        while len(self._last) + len(data) - start > self._slice_bytes:
            end = start + self._slice_bytes - len(self._last)
            self._last.write(data[start:end])
            self._slices.append(self._last.getvalue())
            self._last.truncate(0)
            start = end
        self._last.write(data[start:])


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


def apply_commit(records: dict[Key, format1.AnyRecord], data: bytes, version: int) -> list[Key]:
    """Do to the records what one commit did. Returns the keys that it touched."""
    touched: list[Key] = []
    for erased, written in _batches(data) if version > 1 else [format1.decode_commit(data)]:
        for key in erased:
            touched.append(key)
            records.pop(key, None)
        for change in written:
            key = change.key
            touched.append(key)
            if not isinstance(change, Appendix):
                records[key] = change
            elif isinstance(page := records.get(key), JournalRecord):  # Else a later commit copies or erases it.
                records[key] = change.added_to(page)
    return touched


def _batches(data: bytes) -> list[tuple[list[Key], Sequence[format1.AnyRecord | Appendix]]]:
    batches = []
    end = 0
    while end < len(data):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start], "little")
        batches.append(_unpack_batch(data[start:end]))
    return batches


def decode_stream(data: bytes, version: int) -> list[Record]:
    """One stream's records, from an export. Raises `UnsoundError`."""
    try:
        return _unpack_list(data) if version > 1 else format1.upgraded(format1.decode_stream(data))
    except (ValueError, RecursionError) as error:
        raise UnsoundError(str(error)[:300]) from None
