"""When and how an event came."""

from typing import Final, final

from mypy_extensions import mypyc_attr

FROM_PARTS: Final = -2  # The origin of what a derived stream makes of its parts. It says nothing of its own events.

# The year 2200. A later timestamp is in the wrong unit, and must not make a value impossible to correct.
_LATEST_MS: Final = 7_258_118_400_000


@final
@mypyc_attr(acyclic=True)
class Arrival:
    def __init__(
        self,
        timestamp: int,
        origin: int | None = None,
        replayed_at: int = 0,
        is_quiet: bool = False,
        is_undated: bool = False,
        is_from_table: bool = False,
    ) -> None:
        self.timestamp = timestamp  # When it happened, in milliseconds.
        # The partition that it was sent to, or `ANYWHERE`. None promises that events come in their true order.
        self.origin = origin
        self.replayed_at = replayed_at  # For replayed history, when it was sent. Otherwise 0.
        self.is_quiet = is_quiet  # Its round is to be predicted at once and scored, but not published.
        self.is_undated = is_undated  # The timestamp is made up, so the event counts as newer than all before it.
        self.is_from_table = is_from_table  # It is a row of a file or a frame, which may well be read again.

    def true_timestamp(self) -> int | None:
        """The timestamp, if it can say which of two values is newer."""
        return None if self.is_undated or self.timestamp > _LATEST_MS else self.timestamp

    def first_value_timestamp(self) -> int:
        """What a later value must be newer than, if this is a target's first. A made-up timestamp serves for that."""
        return self.timestamp if self.timestamp <= _LATEST_MS else 0

    def expiry_clock(self, now_ms: int) -> int:
        """Its time, as `expire` counts. A timestamp in the future must make nothing expire."""
        return self.replayed_at or min(self.timestamp, now_ms or self.timestamp)
