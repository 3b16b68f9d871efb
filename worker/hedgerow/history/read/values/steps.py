"""Lengths of time: parsing them, moving times by them, and finding the step between a stream's targets.

A length has a fixed part and a number of calendar months, since months differ in length.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from hedgerow.engine.policy import duration_ms
from hedgerow.errors import HedgerowError
from hedgerow.history.read.arrays import Ints, Mask, order_by
from hedgerow.history.read.options import Duration, HistoryError, quote
from hedgerow.history.read.values.names import Names
from hedgerow.history.read.values.spellings import DAY_US, HOUR_US, MINUTE_US
from hedgerow.history.read.values.times import NONE, Times

LONGEST = 2**58  # About 9,000 years.
MONTH_US = 31 * DAY_US  # At most.

_UNKNOWN = np.iinfo(np.int64).max


@dataclass
class TimeSpan:
    """One length of time, or one for each row."""

    length: int | Ints = 0
    """In microseconds, or in the unit of integer targets."""
    months: int | Ints = 0

    def times(self, factor: int | Ints) -> "TimeSpan":
        return TimeSpan(self.length * factor, self.months * factor)

    @property
    def longest(self) -> int:
        return int(np.max(self.length)) + int(np.max(self.months)) * MONTH_US


# The units that a policy's durations lack.
_UNITS = {"min": TimeSpan(MINUTE_US), "w": TimeSpan(7 * DAY_US), "mo": TimeSpan(months=1), "y": TimeSpan(months=12)}


def spell_duration(duration: Duration) -> str:
    return f"{duration.total_seconds():.12g}s" if isinstance(duration, timedelta) else str(duration).strip()


def parse_span(duration: Duration, option: str, timed: bool, may_be_zero: bool = False) -> TimeSpan:
    """Parse an option's duration, or its whole number if targets are integers. `option` names it in errors."""
    spelled = spell_duration(duration)
    match = re.fullmatch(r"(-?\d{1,18}) ?([a-z]*)", spelled)
    if not timed:
        if not match or match[2]:
            raise HistoryError(f"the targets are integers, so {option} must be a whole number, not {quote(spelled)}")
        span = TimeSpan(int(spelled))
    elif match and match[2] in _UNITS:
        span = _UNITS[match[2]].times(int(match[1]))
    else:
        span = TimeSpan(0 if spelled == "0" else 1000 * duration_ms(spelled))
    if not (0 if may_be_zero else 1) <= span.longest < (LONGEST if timed else 2**62):
        raise HistoryError(f"{option} must be {'zero or more' if may_be_zero else 'above zero'}, and below 9,000 years")
    return span


def horizon_leads(horizon: Names, step: TimeSpan, timed: bool) -> tuple[TimeSpan, Mask]:
    """Each row's lead, and which rows' horizons give one: a number of steps, or a duration such as 24h."""
    counts = np.zeros(len(horizon.names), np.int64)
    lengths = counts.copy()
    known = np.zeros(len(counts), bool)
    most = LONGEST // max(step.longest, 1)
    for i, name in enumerate(horizon.names):
        with suppress(HedgerowError):
            if re.fullmatch(r"[-+]?\d{1,9}", name) and abs(int(name)) <= most:
                counts[i] = int(name)
            else:
                lengths[i] = parse_span(name, "a horizon", timed).longest
            known[i] = True
    leads = step.times(counts[horizon.codes])
    return TimeSpan(leads.length + lengths[horizon.codes], leads.months), known[horizon.codes]


def earlier(times: Times, span: TimeSpan) -> Times:
    """Move times back. Months, and whole days before a date, follow the calendar. Other lengths are elapsed time."""
    if np.any(span.months) or (times.dates and not np.any(span.length % DAY_US)):
        return times.at(_months_before(times.wall, span.months) - span.length)
    values = np.maximum(times.values, NONE + 1 + np.maximum(span.length, 0)) - span.length
    wall = values if times.wall is times.values else times.wall - span.length
    return replace(times, values=values, wall=wall, dates=False)


def infer_step(stream: Ints, times: Times) -> TimeSpan:
    """For each row, the shortest gap between two of its stream's times. Zero where the stream has only one."""
    order = order_by(stream, times.values, among=~times.empty)
    sorted_stream = stream[order]

    def shortest(gaps: Ints) -> Ints:
        counted = (np.diff(sorted_stream) == 0) & (gaps > 0)
        least = np.full(stream.max() + 1, _UNKNOWN)
        np.minimum.at(least, sorted_stream[1:][counted], gaps[counted])
        return np.where(least == _UNKNOWN, 0, least)[stream]

    def everywhere(holds: Mask) -> Mask:
        return np.asarray(np.bincount(sorted_stream[1:][~holds], minlength=stream.max() + 1)[stream] == 0)

    length = shortest(np.diff(times.values[order]))
    if not times.timed:
        return TimeSpan(length)
    length = _whole_days(length)
    if length.max() < 28 * DAY_US:
        return TimeSpan(length)
    month, day, is_last = _calendar(times.wall[order])
    other_stream = np.diff(sorted_stream) != 0
    monthly = everywhere(other_stream | (np.diff(day) == 0) | is_last[1:] | is_last[:-1]) & (length >= 28 * DAY_US)
    return TimeSpan(np.where(monthly, 0, length), np.where(monthly, shortest(np.diff(month)), 0))


def count_steps(start: Times, end: Times, step: TimeSpan) -> Ints:
    """The number of steps from each start to its end, rounded up."""
    lead = np.where(start.empty, 0, end.values - start.values)
    daily = end.timed & (step.length % DAY_US == 0) & ~start.empty
    if 2 * (daily & (lead % DAY_US == 0)).sum() > daily.sum():
        lead = np.where(daily, _whole_days(lead), lead)
    steps = -(-lead // np.maximum(step.length, 1))
    if not np.any(step.months):
        return np.asarray(steps)
    first_month, first_day, starts_last = _calendar(start.wall)
    last_month, last_day, _ = _calendar(end.wall)
    months = last_month - first_month + ((last_day > first_day) & ~starts_last)
    return np.where(step.months, -(-months // np.maximum(step.months, 1)), steps)


def _whole_days(lengths: Ints) -> Ints:
    """Round lengths that are an hour off whole days, as they are across a change of the clocks."""
    days = (lengths + HOUR_US) // DAY_US * DAY_US
    return np.where((days > 0) & (np.abs(lengths - days) == HOUR_US), days, lengths)


def _calendar(wall: Ints) -> tuple[Ints, Ints, Mask]:
    """The months since 1970, the days since the month began, and whether the day is its last."""
    days = wall // DAY_US
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return months, days - _first_day(months), days + 1 == _first_day(months + 1)


def _first_day(months: Ints) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _months_before(wall: Ints, months: int | Ints) -> Ints:
    """Move wall times back by months. If all are on a month's last day, they stay on the last day."""
    if not np.any(months):
        return wall
    month, day, is_last = _calendar(wall)
    last_day = _first_day(month - months + 1) - 1
    days = last_day if is_last[wall != 0].all() else np.minimum(_first_day(month - months) + day, last_day)
    return np.asarray(days * DAY_US + wall % DAY_US)
