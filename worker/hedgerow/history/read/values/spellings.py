"""Parsing the text of one day or one clock, in the many ways in which people write them.

`split_time` cuts a cell in two, and `parse_day` and `parse_clock` read the halves. They return None for what they
cannot read. An interval, a month, a quarter or a week stands for its start.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

MINUTE_US = 60_000_000
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US


class TimeOfDay(NamedTuple):
    since_midnight: int
    """In microseconds."""
    zone: str = ""
    """A name in capitals, or an offset such as "+01:00". Empty for local time."""


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


def _first_of(months: int) -> Callable[[int, int], date]:
    return lambda year, number: date(year, months * (number - 1) + 1, 1)


def _monday(year: int, week: int) -> date:
    return date.fromisocalendar(year, week, 1)


def _day_of(year: int, number: int) -> date:
    day = date(year, 1, 1) + timedelta(days=number - 1)
    if day.year != year:
        raise ValueError(f"{year} has no day {number}")
    return day


# The parts of a year: the words for each, and its first day from the year and its number.
_PARTS_OF_A_YEAR = {
    ("m",): _first_of(1),
    ("q", "qtr", "quarter", "t"): _first_of(3),
    ("h",): _first_of(6),
    ("w", "wk", "week", "kw", "cw"): _monday,
    ("d",): _day_of,
}
_PART_SPELLINGS = [
    _pattern(r"(?P<year>\d{4}) \W* (?P<word>[a-z]+) \W* (?P<number>\d{1,3})"),  # 2025Q3, 2026-W07
    _pattern(r"(?P<word>[a-z]+) \W* (?P<number>\d\d?) \W+ (?P<year>\d{4}|\d\d)"),  # Q3 2025, Week 7, 2026
    _pattern(r"(?P<number>\d) (?P<word>[qth]) \W* (?P<year>\d{4}|\d\d)"),  # 3Q25
]
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = _pattern(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_EXCEL_EPOCH = datetime(1899, 12, 30)

EXCEL_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
COMPACT = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[012])(\d\d){0,4}")
INTEGER = re.compile(r"[-+]?\d+(\.0*)?")

_CLOCK_STARTS = [
    _pattern(r"^(\d{1,4}[-./]\d\d?[-./]\d{1,4}) (?=[T_\s]+\d)"),  # After a day in digits, an hour is enough.
    _pattern(r"^(\d{8}) (?=[T_\s]?\d\d)"),
    _pattern(r"^(|.*?) (?=(?:^|[\sT_]) \d\d? (?::\d\d | h(?:\d\d)?\b | \s*[ap]\.?m\b))"),
]
_CLOCK = _pattern(
    r"""[T_\s]* (?P<hour>\d\d?) (?: [:h]?(?P<minute>\d\d) (?: :?(?P<second>\d\d) (?:[.,](?P<fraction>\d+))? )? | h )?
    \s* (?: (?P<half>[ap])\.?m\b\.? | uhr )?
    \s* \(? (?: (?:(?:utc|gmt)\s*|(?=\+|-\d\d)) (?P<sign>[-+]) (?P<hours>\d\d?) (?: :?(?P<minutes>\d\d) )?
                (?: \s+\(?[a-z]{3,4} | \[[\w/]+ )?
              | dst | x | \*  # These mark the hour that is repeated, which the order of the rows shows too.
              | \[? (?P<zone>[a-z]{1,4} | [a-z]{2,}(?:/[a-z_-]+){1,2}) )? [\])]?"""
)
_UNTIL = r"[\u2013\u2014~] | -- | \.\. | \s(?:-|to|bis|until|au)\s"
_CLOCK_UNTIL = _pattern(rf"\s* (?: {_UNTIL} | [-/,] ) \s*")
_DAY_UNTIL = rf"{_UNTIL} | [/,]\s*(?=P|\d{{4}}-|\d{{8}}) | -(?=\d\d?[./]\d\d?[./]|\d{{8}}|\d{{4}}-\d\d-)"
_DAY_INTERVAL = _pattern(rf"(.{{6,}}?) \s* (?:{_DAY_UNTIL}) \s* (.{{6,}}|P\w+)")
_DASHED = _pattern(r"([T_\s]*) (\d\d:\d\d|\d{4}|\d\d) \s*- (\d\d:\d\d|\d{4}|\d\d) (\s+\(?[a-z][a-z/_]{2,}\)?)?")


def split_time(cell: str, numbers_are_times: bool = False) -> tuple[str, str]:
    """A cell's day and its clock, either of which may be empty."""
    cell = cell.strip().lstrip("[(")
    if INTEGER.fullmatch(cell):
        cell = cell.partition(".")[0]
        if not numbers_are_times:
            return cell, ""
    if numbers_are_times and EXCEL_SERIAL.fullmatch(cell):
        moment = _EXCEL_EPOCH + timedelta(seconds=round(float(cell.replace(",", ".")) * 86_400))
        cell = str(moment) if re.search(r"\D", cell) else str(moment.date())
    end = next((match.end() for pattern in _CLOCK_STARTS if (match := pattern.match(cell))), len(cell))
    if interval := _DAY_INTERVAL.fullmatch(cell[:end].rstrip("])")):
        return interval[1], ""  # Any clock is that of the end.
    return cell[:end], cell[end:]


def parse_day(spelled: str, day_first: bool) -> date | None:
    """`day_first` says how to read a date such as 01/02/2026."""
    spelled = spelled.strip()
    with suppress(ValueError):
        if len(spelled) <= 10 and not (spelled.isdecimal() and len(spelled) > 8):
            return date.fromisoformat(spelled)
    with suppress(ValueError, OverflowError):
        return _part_of_a_year(spelled) or _calendar_day(spelled, day_first)
    return None


def _part_of_a_year(spelled: str) -> date | None:
    for match in filter(None, (pattern.fullmatch(spelled) for pattern in _PART_SPELLINGS)):
        for words, first_day in _PARTS_OF_A_YEAR.items():
            if match["word"].lower() in words:
                return first_day(full_year(match["year"]), int(match["number"]))
    return None


def _calendar_day(spelled: str, day_first: bool) -> date | None:
    if len(spelled) == 6 and COMPACT.fullmatch(spelled):
        spelled = f"{spelled[:4]}-{spelled[4:]}"
    spelled = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\s+at?$", "", _WEEKDAY.sub("", spelled))
    parts = re.findall(r"\d+|[^\W\d]+", spelled.lower())
    words = [part for part in parts if len(part) > 2]
    months = [str(number) for word in words for number, name in enumerate(_MONTHS.split(), 1) if name.startswith(word)]
    digits = [part for part in parts if part.isdecimal()]
    if len(months) + len(digits) != len(parts) or len(months) > 1 or not digits:
        return None
    if len(digits[0]) == 4:
        fields = [digits[0], *months, *digits[1:]]
    elif months or not day_first:
        fields = [digits[-1], *months, *digits[:-1]]
    else:
        fields = digits[::-1]
    if len(fields) == 2 and len(fields[0]) == 4 and (months or re.fullmatch(r"\d{4}-\d\d|\d\d?/\d{4}", spelled)):
        fields.append("1")
    year, month, day = fields
    return date(full_year(year), int(month), int(day))


def full_year(digits: str) -> int:
    """A year of two digits is one from 1969 to 2068."""
    return datetime.strptime(digits, "%y" if len(digits) == 2 else "%Y").year


def parse_clock(spelled: str, dashes_are_ranges: bool) -> TimeOfDay | None:
    """A clock, or the start of a range of them. No text at all is midnight."""
    if not spelled.strip():
        return TimeOfDay(0)
    if not (dashes_are_ranges and _DASHED.fullmatch(spelled)) and (clock := _one_clock(spelled)):
        return clock
    for until in _CLOCK_UNTIL.finditer(spelled):
        if clock := _start_of_range(spelled[: until.start()], spelled[until.end() :]):
            return clock
    return None


def _one_clock(spelled: str) -> TimeOfDay | None:
    if not (match := _CLOCK.fullmatch(spelled.strip())):
        return None
    hour, minute, second, hours, minutes = (
        int(digits or 0) for digits in match.group("hour", "minute", "second", "hours", "minutes")
    )
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p") if 0 < hour <= 12 else 99
    fraction = int((match["fraction"] or "").ljust(6, "0")[:6])
    since = hour * HOUR_US + minute * MINUTE_US + second * 1_000_000 + fraction
    if since > DAY_US or max(minute, second, minutes) > 59 or hours > (12 if match["sign"] == "-" else 14):
        return None
    return TimeOfDay(
        since, f"{match['sign']}{hours:02}:{minutes:02}" if match["sign"] else (match["zone"] or "").upper()
    )


def _start_of_range(start: str, end: str) -> TimeOfDay | None:
    """A zone that is written once, after the end, holds for the start too."""
    last_clock = split_time(end)[1]
    first = _one_clock(start)
    last = _one_clock(last_clock or "0")
    if not (first and last and re.search(r"\d", end)):
        return None
    if "m" in last_clock.lower().replace(last.zone.lower(), "") and "m" not in start.lower():
        return None  # In "1:00 - 2:00 PM", the start's half of the day is a guess.
    return TimeOfDay(first.since_midnight, first.zone or last.zone)


def dashes_are_ranges(clocks: Iterable[str]) -> bool | None:
    """Whether a column's cells such as "08:00-09:00" are ranges, and not times with an offset. None if in doubt."""
    dashed = [match for clock in clocks if (match := _DASHED.fullmatch(clock)) and len(match[2]) == len(match[3])]
    pairs = {(_minutes(match[2]), _minutes(match[3])) for match in dashed}
    ends = {end for _, end in pairs}
    lengths = {end - start for start, end in pairs}
    if not pairs or len(ends) == 1 < len(pairs):
        return False  # An offset stays while the clock moves.
    if any(end > 12 * 60 or end % 30 or (start >= 23 * 60 and not end) for start, end in pairs):
        return True  # No offset is like that.
    if min(lengths) < 0:
        return False
    if len(pairs) > 1:
        follow_on = len(ends) == len(pairs) and any(start in ends for start, _ in pairs)
        return follow_on or len(lengths) == 1 or max(lengths) <= 120
    is_iso_8601 = dashed[0][1] == "T"
    return None if 0 < min(lengths) <= 60 and not is_iso_8601 else False


def is_dashed(clock: str) -> bool:
    return bool(_DASHED.fullmatch(clock))


def _minutes(clock: str) -> int:
    return 60 * int(clock[:2]) + int(clock[2:].lstrip(":") or 0)
