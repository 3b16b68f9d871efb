"""The committed changes that Redis has yet to get. Many changes to one piece of state become one write.

This belongs to the mirror. It has a file of its own so that it is compiled, since every change passes through it.
"""

from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.engine import Commit, Stored
from hedgerow.engine.records import Key
from hedgerow.storage.encoding import add_hash_entry


@final
@mypyc_attr(acyclic=True)
class _Put:
    def __init__(self, is_new: bool, encoded: bytes | None) -> None:
        self.is_new = is_new  # Whether Redis has no copy of the piece.
        self.encoded = encoded  # Its latest record, if the changelog has encoded that.


@final
class Unsent:
    def __init__(self) -> None:
        self.erased: list[Key] = []
        self._puts: dict[Stored, _Put] = {}

    def size(self) -> int:
        return len(self._puts) + len(self.erased)

    def add(self, changes: Commit, records: list[bytes | None]) -> None:
        """`records` is what `CommitWriter.add` returned for these changes."""
        for piece in changes.erased:
            put = self._puts.pop(piece, None)
            if put is None or not put.is_new:
                self.erased.append(piece.key())
        created = len(changes.created)
        for index, piece in enumerate(changes.written):
            self.put(piece, index < created, records[index])

    def put(self, piece: Stored, is_new: bool, encoded: bytes | None) -> None:
        put = None if is_new else self._puts.get(piece)
        if put is None:
            self._puts[piece] = _Put(is_new, encoded)
        else:
            put.encoded = encoded

    def hash_entries(self) -> list[bytes]:
        """A field, its value, the next field, and so on."""
        entries: list[bytes] = []
        for piece, put in self._puts.items():
            add_hash_entry(entries, piece, put.encoded)
            put.encoded = None
        return entries
