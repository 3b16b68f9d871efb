"""The chance that tomorrow's mean PM2.5 passes a limit: day-ahead curves, and a period that averages them.

The bundled PM2.5 forecasts look an hour ahead. So three simple day-ahead models are made here, from the readings.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import Any
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from hedgerow.config import Config
from hedgerow.engine import Explanation, Read, explain
from hedgerow.engine.policy import Period, policy_for
from hedgerow.events.types import Advice, AdviceCurve, Outcome

HOURLY = "air/pm25"
DAILY = "air/pm25/daily"
HORIZON = "day-ahead"
LIMIT = 75.0  # China's limit on a day's mean, in µg/m³.
ZONE = ZoneInfo("Asia/Shanghai")

_MODELS = {"latest-reading": 1, "last-day": 24, "last-week": 168}  # Each is the mean of so many readings.
_SHOWN_DAYS = 5


def with_daily_mean(config: Config) -> Config:
    policy = replace(policy_for(config.policies, DAILY), streams=DAILY, timezone=ZONE.key, thresholds=(LIMIT,))
    period = Period(streams=HOURLY, name="daily", over="1d", step="1h", by="mean")
    return replace(config, policies=(policy, *config.policies), periods=(period, *config.periods))


def with_curves(events: Sequence[tuple[int, Advice | Outcome]]) -> Iterator[tuple[int, Advice | Outcome | AdviceCurve]]:
    """The events, and a curve for the next day at 23:00 each evening. It has seen only the readings before then."""
    readings: list[float] = []
    day = next(_local(stamp).date() for stamp, event in events if event.stream == HOURLY)
    for stamp, event in events:
        evening = datetime(day.year, day.month, day.day, 23, tzinfo=ZONE)
        if _local(stamp) > evening:
            targets: list[str | int] = [(evening + timedelta(hours=hour)).isoformat() for hour in range(1, 25)]
            curves: dict[str, list[Any]] = {name: [fmean(readings[-count:])] * 24 for name, count in _MODELS.items()}
            yield stamp, AdviceCurve(HOURLY, targets, curves, horizon=HORIZON, complete=True)
            day += timedelta(days=1)
        if isinstance(event, Outcome) and event.stream == HOURLY and isinstance(event.value, float):
            readings.append(event.value)
        yield stamp, event


def last_days(read: Read, last_stamp: int) -> list[Explanation]:
    """The latest is the day that the data ends in, which has no outcome yet."""
    last = _local(last_stamp).date()
    days = [last - timedelta(days=back) for back in reversed(range(_SHOWN_DAYS))]
    return [explain(read, DAILY, day.isoformat(), HORIZON) for day in days]


def _local(stamp: int) -> datetime:
    return datetime.fromtimestamp(stamp / 1000, UTC).astimezone(ZONE)
