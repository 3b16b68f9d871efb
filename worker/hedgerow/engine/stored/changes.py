"""Keeps track of what has changed since the state was last stored.

The state is made of small pieces, each stored as one record, so that an event rewrites only what it touches. A piece
calls `changed` in each method that alters it, and so no caller can forget to. That puts the piece on its engine's list
of `Changes`. Nothing is encoded until the commit, so a piece that changes a thousand times is written once.
"""

from abc import abstractmethod
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i32, i64, mypyc_attr

from hedgerow.engine.records import Appendix, Key, Record
from hedgerow.engine.stored.scratch import Scratch

SMALL_RECORD_BYTES: Final = 100
_UNLISTED: Final = -1


@mypyc_attr(acyclic=True)
class Stored:
    """A piece of state that is stored as one record.

    A new piece is *detached*: it belongs to no engine, and its changes go nowhere. That suits the copies that look-ups
    and checks make. It joins an engine through `attach` or its owner's `adopt`, and leaves through `erase`.
    """

    def __init__(self, stream: str) -> None:
        self.stream = stream  # The name of the stream that it is part of.
        self.was_stored = False  # Whether the store has a record of it, however old.
        self.place_in_changes: i32 = _UNLISTED
        self._changes: Changes | None = None

    def attach(self, changes: "Changes", was_stored: bool) -> None:
        """Report to this list from now on. A piece that the store lacks goes on the list at once."""
        self._changes = changes
        self.was_stored = was_stored
        if not was_stored:
            self.changed()

    def adopt(self, part: "Stored") -> None:
        """Have a new piece stored along with this one."""
        if self._changes is not None:
            part.attach(self._changes, False)

    def changed(self) -> None:
        """Have the next commit write this piece."""
        if self.place_in_changes == _UNLISTED and self._changes is not None:
            self._changes.add(self)

    def is_changed(self) -> bool:
        return self.place_in_changes != _UNLISTED

    def erase(self) -> None:
        """Have the next commit delete its record. The piece is then detached, so nothing can write it again."""
        if self._changes is not None:
            self._changes.remove(self)
            self._changes = None

    def note_effort(self, size: i64) -> None:
        """Count work on so many bytes towards the commit's size, so that slow work does not delay the commit."""
        if self._changes is not None:
            self._changes.add_bytes(size)

    @abstractmethod
    def key(self) -> Key:
        """The key of its record."""

    @abstractmethod
    def to_record(self) -> Record:
        """A copy of the piece as it is now."""

    def to_changelog(self) -> Record | Appendix:
        """What the changelog needs, given that it has the piece as it was at the last commit."""
        return self.to_record()

    def estimated_bytes(self) -> i64:
        """Roughly the size of its record. A piece that can be large must override this."""
        return SMALL_RECORD_BYTES

    def spill(self, scratch: Scratch) -> None:
        """Move what is large and seldom read out of memory. If `scratch` raises, nothing is lost."""


@final
class Commit:
    """The changes that are stored together. Erase first, since a new piece may have the key of an erased one."""

    def __init__(self) -> None:
        self.created: list[Stored] = []
        self.updated: list[Stored] = []
        self.erased: list[Stored] = []

    @property
    def written(self) -> list[Stored]:
        return self.created + self.updated

    def size(self) -> int:
        return len(self.created) + len(self.updated) + len(self.erased)


@final
class Changes:
    """The pieces that the next commit must write or erase. One that comes and goes between commits leaves no trace."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self._written: list[Stored | None] = []  # None where a piece has been erased since.
        self._erased: list[Stored] = []
        self._sizes = vec[i64]()  # The sizes of the written pieces, as far as `estimated_bytes` has got.
        self._total_size: i64 = 0

    def add(self, piece: Stored) -> None:
        piece.place_in_changes = len(self._written)
        self._written.append(piece)
        self.count += 1

    def remove(self, piece: Stored) -> None:
        if piece.is_changed():
            self._written[piece.place_in_changes] = None
            if i64(piece.place_in_changes) < len(self._sizes):
                self._total_size -= self._sizes[i64(piece.place_in_changes)]
            piece.place_in_changes = _UNLISTED
            self.count -= 1
        if piece.was_stored:
            self._erased.append(piece)
            piece.was_stored = False
            self.count += 1

    def add_bytes(self, size: i64) -> None:
        self._total_size += size

    def estimated_bytes(self) -> i64:
        """Roughly the size of the next commit. It is cheap to ask often, since each piece is sized only once."""
        for place in range(len(self._sizes), len(self._written)):
            piece = self._written[place]
            size: i64 = 0 if piece is None else piece.estimated_bytes()
            self._sizes = append(self._sizes, size)
            self._total_size += size
        return self._total_size + SMALL_RECORD_BYTES * len(self._erased)

    def take(self) -> Commit:
        """Hand the changes over to be stored, and start again with none."""
        commit = Commit()
        commit.erased = self._erased
        for piece in self._written:
            if piece is not None:
                (commit.updated if piece.was_stored else commit.created).append(piece)
                piece.was_stored = True
                piece.place_in_changes = _UNLISTED
        self.count = 0
        self._written = []
        self._erased = []
        self._sizes = vec[i64]()
        self._total_size = 0
        return commit


def require(condition: bool, problem: str) -> None:
    """Check something about a record that was read. It may be damaged, or come from anyone's file."""
    if not condition:
        raise ValueError(problem)
