"""How much one commit may hold, so that it ends within its timeout and memory stays bounded.

`CommitLimit` is a worker's budget of bytes, which its partitions share. It aims at commits of two seconds: it shrinks
after a slower or failed one, and at most doubles after a quicker one. `Uncommitted` is what one partition has used.
"""

from typing import Final, final

from mypy_extensions import i64

from hedgerow.engine import EngineState

FIRST_BYTES = 8_000_000
LEAST_BYTES = 50_000
MOST_BYTES = 64_000_000
TARGET_S: Final = 2.0  # A fifth of a transaction's timeout.
HOLD_MS: Final = 60_000  # A broker's quota lets short bursts through, which must not pass for its end.


@final
class CommitLimit:
    """Follows the rate at which Kafka takes a worker's commits. It outlives the restore after one that failed."""

    def __init__(self) -> None:
        self.bytes: int = FIRST_BYTES
        self._held_until_ms = 0

    def note_commit(self, size: int, took_s: float, failed: bool, now_ms: int) -> None:
        """Adjust the limit after a commit of `size` bytes."""
        scale = min(TARGET_S / max(took_s, 0.001), 0.5 if failed else 2.0)
        if scale >= 1:
            if now_ms >= self._held_until_ms:
                self.bytes = min(max(self.bytes, int(scale * size)), MOST_BYTES)
        elif size > LEAST_BYTES:  # A smaller one was not slow for its size.
            if 2 * size >= self.bytes:
                self._held_until_ms = now_ms + HOLD_MS
            self.bytes = max(int(scale * min(size, self.bytes)), LEAST_BYTES)


@final
class Uncommitted:
    """About how many bytes one partition has for the next commit."""

    def __init__(self) -> None:
        self.output_bytes: i64 = 0  # Of all that is encoded: predictions, changes, history, dead letters and so on.
        self.allowed_bytes: i64 = 0  # What the other partitions leave of the limit.
        self.state: EngineState | None = None  # The engine's, once there is one.

    def size(self) -> i64:
        return self.output_bytes + (0 if self.state is None else self.state.changed_bytes())

    def is_full(self) -> bool:
        return self.size() >= self.allowed_bytes
