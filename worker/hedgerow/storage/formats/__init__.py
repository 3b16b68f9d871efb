"""Reads what any release stored, and gives it back as today's records. No other module knows of an older format.

Each older format has a folder, with two things in it: its own record types, and `upgrade`, which turns them into the
next format's. `upgrade` returns plain arrays, laid out as the next format stores them, and this module decodes those
with the next format's types. So the folders form a chain, and none imports another, the engine or the rules. A
folder never changes once it is written, whatever is renamed in live code.

Records are upgraded together, a whole stream at least, since one may explain another: a learner's settings say what the
numbers in an open round mean. Until then they wait in a `State`, in the format in which they were read. Heads are the
exception: `status` and `doctor` read them alone, so `upgrade` must convert a head without the rest of its stream.

To add a format, copy `engine/records.py` into a new folder, write its `upgrade`, list it in `_OLDER`, and raise
`FORMAT`. Redis, the changelog, imports in the inbox, exports, combiners' files and look-ups all read through here.
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, Self

import msgspec

from hedgerow.engine.records import FORMAT, Appendix, HistoryRecord, Key, Record
from hedgerow.errors import HedgerowError, UnsoundError
from hedgerow.storage.encoding import Decoder, pack
from hedgerow.storage.formats import v1, v2


class _Decoder(Protocol):
    """Decodes one format's bytes into that format's records, each with a `key`. Bad bytes raise `ValueError`."""

    def records(self, data: bytes) -> list[Any]:
        """Decode a MessagePack array of records."""

    def hash_entry(self, field: bytes, value: bytes) -> Any:
        """Decode one record as Redis holds it."""

    def apply_commit(self, records: dict[Key, Any], data: bytes) -> list[Key]:
        """Do to the records what a commit in the changelog did, and return the keys that it touched."""


class _OlderFormat(NamedTuple):
    decoder: _Decoder
    upgrade: Callable[[list[Any]], Sequence[object]]
    lists_open_rounds: bool = True


_CURRENT = Decoder(Record, Appendix)
_OLDER = {
    1: _OlderFormat(v1.Decoder(), v1.upgrade, lists_open_rounds=False),
    2: _OlderFormat(Decoder(v2.Record, v2.Appendix), v2.upgrade),
}


def check_format(version: int) -> None:
    """Raise `HedgerowError` unless this release can read the format."""
    if not 1 <= version <= FORMAT:
        raise HedgerowError(f"the state has format {version}, and this release reads up to {FORMAT}: upgrade Hedgerow")


def lists_open_rounds(version: int) -> bool:
    """Whether a stream's head leads to its open rounds, as a look-up needs. If not, only a worker can list them."""
    return version == FORMAT or _OLDER[version].lists_open_rounds


def decode_stream(data: bytes, version: int) -> list[Record]:
    """Decode one stream's records, from an export, an import or a combiner. Raises `UnsoundError`."""
    with _as_unsound():
        return _upgraded(_decoder(version).records(data), version, FORMAT)


def decode_history(data: bytes, version: int) -> list[HistoryRecord]:
    """Decode one commit's records in the history topic. Raises `UnsoundError`.

    The topic began with format 3, and is never rewritten. So a later format must still read each earlier one here.
    """
    check_format(version)
    with _as_unsound("a record in the history topic cannot be read: "):
        return msgspec.msgpack.decode(data, type=list[HistoryRecord])


class State:
    """Gathers the records of some streams from Redis and the changelog, in whichever format those have."""

    def __init__(self, version: int = FORMAT) -> None:
        self._version = version
        self._records: dict[Key, Any] = {}

    def add_hash_entries(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """Add fields and values from Redis, in this state's format. Raises `UnsoundError` if one is damaged."""
        decode = _decoder(self._version).hash_entry
        with _as_unsound("a record in Redis cannot be read: "):
            for field, value in entries:
                record = decode(field, value)
                self._records[record.key] = record

    def apply_commit(self, data: bytes, version: int) -> list[Key]:
        """Do what one commit in the changelog did, and return the keys that it touched.

        The worker that wrote the first commit of a newer format had upgraded all that came before, so this does too.
        """
        self._upgrade_to(version)
        return _decoder(version).apply_commit(self._records, data)

    def records(self) -> dict[Key, Record]:
        """Return the records in today's format. Raises `UnsoundError` if they cannot be upgraded."""
        self._upgrade_to(FORMAT)
        return self._records

    def copy(self) -> Self:
        twin = type(self)(self._version)
        twin._records = dict(self._records)
        return twin

    def _upgrade_to(self, version: int) -> None:
        if version == self._version:
            return
        if version < self._version and self._records:
            raise UnsoundError(f"a commit of format {version} follows state of format {self._version}")
        with _as_unsound():
            upgraded = _upgraded(list(self._records.values()), self._version, version)
        self._records = {record.key: record for record in upgraded}
        self._version = version


def _decoder(version: int) -> _Decoder:
    return _CURRENT if version == FORMAT else _OLDER[version].decoder


def _upgraded(records: list[Any], version: int, wanted: int) -> list[Any]:
    for step in range(version, wanted):
        records = _decoder(step + 1).records(pack(_OLDER[step].upgrade(records)))
    return records


@contextmanager
def _as_unsound(preface: str = "") -> Iterator[None]:
    """Give one name to the many ways in which damaged bytes fail."""
    try:
        yield
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError, struct.error) as error:
        raise UnsoundError(preface + str(error)[:300]) from None
