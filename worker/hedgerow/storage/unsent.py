"""The committed changes that Redis has yet to get. Many changes to one piece of state become one write.

This belongs to the mirror. It has a file of its own so that it is compiled, since every change passes through it.
"""

from typing import final

from hedgerow.engine import Commit, Stored
from hedgerow.engine.records import Key


@final
class Unsent:
    def __init__(self) -> None:
        self.written: dict[Stored, bool] = {}  # True marks a piece of which Redis has no copy.
        self.erased: list[Key] = []

    def size(self) -> int:
        return len(self.written) + len(self.erased)

    def add(self, commit: Commit) -> None:
        for piece in commit.erased:
            if not self.written.pop(piece, False):
                self.erased.append(piece.key())
        for piece in commit.created:
            self.written[piece] = True
        for piece in commit.updated:
            self.written.setdefault(piece, False)
