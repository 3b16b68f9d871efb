"""Targets. Inside the engine a target is an integer: the user's own, or microseconds since 1970 for a time."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Final
from zoneinfo import ZoneInfo

from hedgerow.events.types import RejectedError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAST_MS: Final = 253_402_300_799_999  # The end of the year 9999.
_ENDINGS: Final = [
    "Z",
    *[f".{ms:03}".rstrip("0") + "Z" for ms in range(1, 1000)],
]  # Of a timestamp, by its milliseconds.
# Python's parser is looser than the standard: it reads "2026010518" as a date, and any character as the "T".
_ISO_8601 = re.compile(
    r"\d{4}(-\d\d-\d\d|\d{4}|-?W\d\d(-?\d)?)([T ]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)? ?(Z|[-+]\d\d(:?\d\d){0,2})?)?",
    re.ASCII | re.IGNORECASE,
)


@lru_cache(maxsize=16_384)
def parse_time(text: str, timezone: str) -> tuple[int, int]:
    """The target, and the last millisecond at which a forecast of it is not hindsight."""
    try:
        if not _ISO_8601.fullmatch(text):
            raise ValueError(text)
        with suppress(ValueError):
            day = date.fromisoformat(text)
            last = datetime.combine(day, time.max, ZoneInfo(timezone)).replace(fold=1)
            return _microseconds(_start_of(day, timezone)), _microseconds(last) // 1000
        moment = datetime.fromisoformat(text.upper())
        target = _microseconds(moment if moment.tzinfo else _localise(moment, timezone))
    except (ValueError, OverflowError):
        message = f'target {text!r} is not an ISO 8601 time: write it like "2026-01-05T18:00:00Z", or send an integer'
        raise RejectedError("invalid_value", message) from None
    return target, target // 1000


@lru_cache(maxsize=16_384)
def spell_time(target: int) -> str:
    text = (_EPOCH + target * _MICROSECOND).replace(tzinfo=None).isoformat()
    return f"{text.rstrip('0') if '.' in text else text}Z"


def spell_timestamp(timestamp_ms: int) -> str:
    """An event's timestamp in UTC, as far as a date can show it."""
    timestamp_ms = min(max(timestamp_ms, 0), _LAST_MS)
    return _spell_second(timestamp_ms // 1000) + _ENDINGS[timestamp_ms % 1000]


@lru_cache(maxsize=16_384)
def _spell_second(second: int) -> str:
    """Events seldom share a millisecond, and often share a second."""
    return (_EPOCH + timedelta(seconds=second)).replace(tzinfo=None).isoformat()


def spell_date(target: int, timezone: str) -> str:
    """The day that starts at this time."""
    return (_EPOCH + target * _MICROSECOND).astimezone(ZoneInfo(timezone)).date().isoformat()


def spell(target: int, timed: bool) -> str | int:
    return spell_time(target) if timed else target


def _microseconds(moment: datetime) -> int:
    return (moment.astimezone(UTC) - _EPOCH) // _MICROSECOND


def _start_of(day: date, timezone: str) -> datetime:
    """Where the clocks change at midnight, the day still has one first instant."""
    start = datetime.combine(day, time.min, ZoneInfo(timezone))
    if start.astimezone(UTC).astimezone(start.tzinfo).date() != day:
        raise RejectedError("invalid_value", f"{timezone} skipped the day {day}: check the target and the timezone")
    return start


def _localise(moment: datetime, timezone: str) -> datetime:
    local = moment.replace(tzinfo=ZoneInfo(timezone))
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        message = f"{moment.isoformat()} happens twice or never in {timezone}: add its UTC offset to the target"
        raise RejectedError("invalid_value", message)
    return local
