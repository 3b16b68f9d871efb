"""What a stream has dropped at its limits. Most streams never reach one, and have none of this."""

from heapq import heappush
from typing import final

from mypy_extensions import mypyc_attr


@final
@mypyc_attr(acyclic=True)
class Drops:
    def __init__(self) -> None:
        self.counts: dict[str, int] = {}  # By what was dropped.
        self.last_at = 0  # When the last one was counted.
        self.highest: int | None = None  # No round with a higher target was dropped or has expired,
        self.revisions = 0  # and none of those had more revisions than this.
        # A heap of the open rounds' targets, serials and horizons. Rounds that have closed since are still in it.
        self.queue: list[tuple[int, int, str]] | None = None

    def note_round(self, target: int, revisions: int) -> None:
        if self.highest is None or target > self.highest:
            self.highest = target
        self.revisions = max(self.revisions, revisions)

    def first_revision(self, target: int) -> int:
        """The round may have been open before, and no revision may repeat."""
        return self.revisions if self.highest is not None and target <= self.highest else 0

    def enqueue(self, target: int, serial: int, horizon: str, open_rounds: int) -> None:
        if self.queue is None:
            return
        heappush(self.queue, (target, serial, horizon))
        if len(self.queue) > 2 * open_rounds:
            self.queue = None  # Most of it has closed. The next drop builds it anew.
