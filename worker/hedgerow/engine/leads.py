"""The leads of a policy's `refresh`: how long before its target an open round is predicted again."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Final, final
from zoneinfo import ZoneInfo

from hedgerow.engine.policy import duration_ms

REFRESH: Final = "refresh-"  # Starts the name of a lead's horizon.

_DAY: Final = 86_400_000_000
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)


@final
class Lead:
    """A duration serves streams whose targets are times, and a number those whose targets are integers."""

    def __init__(self, lead: str | int, timezone: str) -> None:
        self.horizon = f"{REFRESH}{lead}"
        self.timed = isinstance(lead, str)
        self.length: int = 1000 * duration_ms(lead) if isinstance(lead, str) else lead
        self._zone = ZoneInfo(timezone) if self.timed and self.length % _DAY == 0 else None

    def targets_after(self, target: int) -> Iterator[int]:
        """Those that lie one lead later. The second counts only where the first has no round."""
        yield target + self.length
        by_calendar = self._days_after(target)
        if by_calendar is not None and by_calendar != target + self.length:
            yield by_calendar

    def _days_after(self, target: int) -> int | None:
        """For a lead of whole days, the same local time on that day. It differs where the clocks change."""
        if self._zone is None:
            return None
        try:
            local = (_EPOCH + timedelta(microseconds=target)).astimezone(self._zone)
            return (local + timedelta(microseconds=self.length) - _EPOCH) // timedelta(microseconds=1)
        except OverflowError:
            return None
