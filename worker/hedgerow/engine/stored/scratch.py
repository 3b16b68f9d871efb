"""Lets state that is large and seldom read leave memory.

Kept rounds are most of a stream's state, and only a correction reads them. So once a page of them is full and stored,
its bytes are *spilled* to scratch space, and a small handle stays behind. Nothing durable lies there: a restore spills
it all again.
"""

from typing import Protocol, final

from mypy_extensions import i64, mypyc_attr


class Scratch(Protocol):
    """Somewhere to put bytes. The engine lets the errors of `put` and `get` pass."""

    def put(self, data: bytes) -> int:
        """Returns where they lie."""

    def get(self, place: int, size: int) -> bytes: ...

    def free(self, place: int, size: int) -> None:
        """Any thread may call this, at any time."""


@final
@mypyc_attr(acyclic=True)
class Spilled:
    """Bytes that lie in scratch space for as long as this handle lives. Make one with `spill`."""

    def __init__(self, scratch: Scratch, place: i64, size: i64) -> None:
        self._scratch = scratch
        self._place = place
        self.size = size

    def __del__(self) -> None:
        self._scratch.free(self._place, self.size)

    def read(self) -> bytes:
        return self._scratch.get(self._place, self.size)


def spill(data: bytes, scratch: Scratch) -> Spilled:
    return Spilled(scratch, scratch.put(data), len(data))
