"""Periods on the local calendar, and their steps. All times are in microseconds since 1970."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Final, final
from zoneinfo import ZoneInfo

from hedgerow.engine.policy.derivations import HOUR_MS, Period
from hedgerow.engine.policy.policy import duration_ms

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_HOUR_US: Final = 1000 * HOUR_MS
_REMEMBERED_STEPS: Final = 100_000


@final
class Window:
    """One period, such as one day."""

    def __init__(self, start: int, end: int, steps: list[int]) -> None:
        self.start = start
        self.end = end  # The start of the next.
        self.places = {step: place for place, step in enumerate(steps)}
        self.offsets = tuple([step - start for step in steps])


@final
class Calendar:
    """The periods of one `[[period]]` table in one timezone. A week starts on Monday."""

    def __init__(self, period: Period, timezone: str) -> None:
        self.signature = f"{period.unit}/{duration_ms(period.step)}/{timezone}"
        self.timezone = timezone
        self._unit: str = period.unit
        self._step_us: int = 1000 * duration_ms(period.step)
        self._zone = ZoneInfo(timezone)
        self._windows: dict[int, Window] = {}  # By step. Many streams share a few.

    def window_at(self, step: int) -> Window | None:
        """The period of which this time is a step. None if it falls between steps."""
        if step not in self._windows:
            try:
                window = self._around(step)
            except (OverflowError, ValueError):  # In the year 1 or 9999.
                return None
            if len(self._windows) >= _REMEMBERED_STEPS:
                self._windows.clear()
            for each in window.places:
                self._windows[each] = window
        return self._windows.get(step)

    def _around(self, instant: int) -> Window:
        local = (_EPOCH + timedelta(microseconds=instant)).astimezone(self._zone)
        if self._unit == "hour":
            start = _microseconds(local.replace(minute=0, second=0, microsecond=0))
            return Window(start, start + _HOUR_US, list(range(start, start + _HOUR_US, self._step_us)))
        first, following = self._days_around(local.date())
        midnight = datetime.combine(first, time.min, self._zone)
        start = _microseconds(midnight)
        end = _microseconds(datetime.combine(following, time.min, self._zone))
        if _HOUR_US % self._step_us == 0:  # So an hour that happens twice has its steps twice.
            return Window(start, end, list(range(start, end, self._step_us)))
        # Longer steps keep their time of day when the clocks change.
        step = timedelta(microseconds=self._step_us)
        steps = {_microseconds(midnight + count * step) for count in range((following - first) // step)}
        return Window(start, end, sorted([each for each in steps if each < end]))

    def _days_around(self, day: date) -> tuple[date, date]:
        """The first day of this day's period, and that of the next period."""
        if self._unit == "day":
            return day, day + timedelta(days=1)
        if self._unit == "week":
            monday = day - timedelta(days=day.weekday())
            return monday, monday + timedelta(days=7)
        first = day.replace(day=1)
        return first, (first + timedelta(days=31)).replace(day=1)


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)
