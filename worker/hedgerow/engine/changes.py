"""What an engine has changed since its state was last stored."""

from abc import abstractmethod
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine.records import Appendix, Key, Record

SMALL_RECORD_BYTES: Final = 100
_UNCHANGED: Final = -1


@mypyc_attr(acyclic=True)
class Stored:
    """A piece of state that is stored as one record."""

    def __init__(self, stream: str) -> None:
        self.stream = stream
        self.was_stored = False  # Whether a commit, or a restore, has had its record.
        self.place_in_changes: i64 = _UNCHANGED
        self.unchanged_bytes: i64 = 0  # Where it has only been appended to, its size before.

    @abstractmethod
    def key(self) -> Key:
        """That of its record."""

    @abstractmethod
    def record(self) -> Record:
        """A copy of it as it is now."""

    def change(self) -> Record | Appendix:
        """What the changelog needs of it."""
        return self.record()

    def estimated_bytes(self) -> i64:
        """Of its record, which is too dear to encode at each change. A piece that can be large must say so."""
        return SMALL_RECORD_BYTES


@final
class Commit:
    """The changes that are stored together. Erasures apply first, since something new may have an erased key."""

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
    """What is created and erased between two commits leaves no trace."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self._written: list[Stored | None] = []
        self._erased: list[Stored] = []
        self._sizes: list[int] = []  # Of the first of those written.
        self._total_size: i64 = 0

    def write(self, piece: Stored) -> None:
        self.append_to(piece, 0)

    def append_to(self, piece: Stored, unchanged_bytes: i64) -> None:
        if piece.place_in_changes == _UNCHANGED:
            piece.unchanged_bytes = unchanged_bytes if piece.was_stored else 0
            piece.place_in_changes = len(self._written)
            self._written.append(piece)
            self.count += 1
        else:
            piece.unchanged_bytes = min(piece.unchanged_bytes, unchanged_bytes)

    def erase(self, piece: Stored) -> None:
        if piece.place_in_changes != _UNCHANGED:
            self._written[piece.place_in_changes] = None
            if piece.place_in_changes < len(self._sizes):
                self._total_size -= self._sizes[piece.place_in_changes]
            piece.place_in_changes = _UNCHANGED
            self.count -= 1
        if piece.was_stored:
            self._erased.append(piece)
            piece.was_stored = False
            self.count += 1

    def note_effort(self, size: i64) -> None:
        """Count a replay of so many bytes as if it had written them, so that a commit comes as soon."""
        self._total_size += size

    def estimated_bytes(self) -> i64:
        """Each piece is sized once, at the first call after it was written."""
        for place in range(len(self._sizes), len(self._written)):
            piece = self._written[place]
            size = 0 if piece is None else piece.estimated_bytes()
            self._sizes.append(size)
            self._total_size += size
        return self._total_size + SMALL_RECORD_BYTES * len(self._erased)

    def take(self) -> Commit:
        """Hand them over to be stored, and start again with none."""
        commit = Commit()
        commit.erased = self._erased
        for piece in self._written:
            if piece is not None:
                (commit.updated if piece.was_stored else commit.created).append(piece)
                piece.was_stored = True
                piece.place_in_changes = _UNCHANGED
        self.count = 0
        self._written = []
        self._erased = []
        self._sizes = []
        self._total_size = 0
        return commit
