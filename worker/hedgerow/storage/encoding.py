"""Records as bytes: a commit's for the changelog, and single records for Redis.

This is the framing around records, which has been the same since format 2. To read, use `storage.formats`.
"""

from collections.abc import Callable, Iterable
from typing import Any, Final, final

import msgspec
from librt.strings import BytesWriter
from xxhash import xxh3_64_digest

from hedgerow.engine import Stored
from hedgerow.engine.records import Appendix, Key, Record

_CHECKSUM_BYTES: Final = 8
_LENGTH_BYTES: Final = 4
_BATCH: Final = 32  # Records.

encode_field: Final[Callable[[Key], bytes]] = msgspec.json.Encoder().encode
pack: Final[Callable[[object], bytes]] = msgspec.msgpack.Encoder().encode
_checksum: Final[Callable[[bytes], bytes]] = xxh3_64_digest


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
            self._add([], [piece.to_changelog() for piece in pieces[start : start + _BATCH]])

    def copy(self, piece: Stored) -> None:
        self._add([], [piece.to_record()])

    def finish(self) -> list[bytes]:
        """Return the slices. There is always at least one, since the last carries the checkpoint."""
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
    """Encode records for Redis, as a flat list: a field, its value, the next field, and so on.

    Each value starts with a checksum, since Redis, unlike Kafka, keeps none.
    """
    entries: list[bytes] = []
    for piece in pieces:
        body = pack(piece.to_record())
        entries.append(encode_field(piece.key()))
        entries.append(_checksum(body) + body)
    return entries


@final
class Decoder:
    """Reads what this module writes, given one format's record types. Bad bytes raise `ValueError`.

    `appendix` is the type of a change that adds to a stored record, with `added_to`, and does not replace it.
    """

    def __init__(self, record: Any, appendix: Any) -> None:
        generic_list: Any = list  # The types are known only at run time.
        generic_tuple: Any = tuple
        batch = generic_tuple[generic_list[Key], generic_list[record | appendix]]
        self._appendix = appendix
        self._record: Callable[[bytes], Any] = msgspec.msgpack.Decoder(record).decode
        self._records: Callable[[bytes], list[Any]] = msgspec.msgpack.Decoder(generic_list[record]).decode
        self._batch: Callable[[bytes], Any] = msgspec.msgpack.Decoder(batch).decode

    def records(self, data: bytes) -> list[Any]:
        return self._records(data)

    def hash_entry(self, field: bytes, value: bytes) -> Any:
        body = value[_CHECKSUM_BYTES:]
        if _checksum(body) != value[:_CHECKSUM_BYTES]:
            raise ValueError("it does not match its checksum")
        record = self._record(body)
        if encode_field(record.key) != field:
            raise ValueError("it lies under the wrong field")
        return record

    def apply_commit(self, records: dict[Key, Any], data: bytes) -> list[Key]:
        touched: list[Key] = []
        end = 0
        while end < len(data):
            start = end + _LENGTH_BYTES
            end = start + int.from_bytes(data[end:start], "little")
            erased, written = self._batch(data[start:end])
            for key in erased:
                touched.append(key)
                records.pop(key, None)
            for change in written:
                key = change.key
                touched.append(key)
                if not isinstance(change, self._appendix):
                    records[key] = change
                elif key in records:  # Otherwise a later commit copies or erases the record.
                    records[key] = change.added_to(records[key])
        return touched
