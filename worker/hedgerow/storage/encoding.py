"""Records as bytes: a commit's for the changelog, and single records for Redis.

This is the framing around records, which has been the same since format 2. To read, use `storage.formats`.
"""

from collections.abc import Callable, Iterable
from typing import Any, Final, final

import msgspec
from xxhash import xxh3_64_digest

from hedgerow.engine import Commit, Stored
from hedgerow.engine.records import Appendix, Key

_CHECKSUM_BYTES: Final = 8
_LENGTH_BYTES: Final = 4
_BATCH: Final = 32  # Records.

encode_field: Final[Callable[[Key], bytes]] = msgspec.json.Encoder().encode
pack: Final[Callable[[object], bytes]] = msgspec.msgpack.Encoder().encode
_as_it_is: Final[Callable[[bytes], object]] = msgspec.Raw
_checksum: Final[Callable[[bytes], bytes]] = xxh3_64_digest


@final
class CommitWriter:
    """Encodes what one commit does, and cuts it into slices.

    The bytes are batches, each its length and then a MessagePack pair: the keys that it erases, and the records that
    it writes. They are applied in order, so a commit may write a record more than once.
    """

    def __init__(self) -> None:
        self.size = 0  # In bytes.
        self.records = 0
        self._parts: list[bytes] = []

    def add(self, changes: Commit) -> list[bytes | None]:
        """Returns the encoded record of each written piece, which Redis can use too.

        A piece has None instead where only an appendix to its record was written.
        """
        for start in range(0, len(changes.erased), _BATCH):
            self._add([piece.key() for piece in changes.erased[start : start + _BATCH]], [])
        records: list[bytes | None] = []
        written = changes.written
        for start in range(0, len(written), _BATCH):
            batch: list[object] = []
            for piece in written[start : start + _BATCH]:
                change = piece.to_changelog()
                encoded = pack(change)
                batch.append(_as_it_is(encoded))
                records.append(None if type(change) is Appendix else encoded)
            self._add([], batch)
        self.records += changes.size()
        return records

    def copy(self, piece: Stored) -> None:
        self._add([], [piece.to_record()])

    def finish(self, slice_bytes: int) -> list[bytes]:
        """Return the slices. There is always at least one, since the last carries the checkpoint."""
        slices: list[bytes] = []
        run: list[bytes] = []
        run_bytes = 0
        self._parts.reverse()
        while self._parts:  # Each is freed as it goes, or the whole commit would be in memory twice.
            part = self._parts.pop()
            start = 0
            while run_bytes + len(part) - start > slice_bytes:
                end = start + slice_bytes - run_bytes
                slices.append(b"".join([*run, part[start:end]]))
                run, run_bytes, start = [], 0, end
            run.append(part[start:])
            run_bytes += len(part) - start
        return [*slices, b"".join(run)]

    def _add(self, erased: list[Key], written: list[object]) -> None:
        batch = pack((erased, written))
        self._parts.append(len(batch).to_bytes(_LENGTH_BYTES, "little"))
        self._parts.append(batch)
        self.size += _LENGTH_BYTES + len(batch)


def hash_entries(pieces: Iterable[Stored]) -> list[bytes]:
    """Encode records for Redis, as a flat list: a field, its value, the next field, and so on."""
    entries: list[bytes] = []
    for piece in pieces:
        add_hash_entry(entries, piece, None)
    return entries


def add_hash_entry(entries: list[bytes], piece: Stored, encoded: bytes | None) -> None:
    """Pass the piece's record if it is encoded already. The value starts with a checksum, since Redis keeps none."""
    body = pack(piece.to_record()) if encoded is None else encoded
    entries.append(encode_field(piece.key()))
    entries.append(_checksum(body) + body)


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
