"""Reading targets and cutoffs. Cells are split into a day and a clock, since a history has few of either."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import numpy as np
from numpy.typing import NDArray

from hedgerow.events.targets import parse_time
from hedgerow.events.types import RejectedError
from hedgerow.history.read.cells import MISSING, Cells, Distinct, Ints, is_missing

NONE = np.iinfo(np.int64).min
DAY_US = 86_400_000_000

_EPOCH = date(1970, 1, 1).toordinal()
_MICROSECOND = timedelta(microseconds=1)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", re.IGNORECASE)
_MONTHS = "january february march april may june july august september october november december"
_CLOCK = re.compile(r"(\d\d?)(:[\d:.,]+)\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt)?\s*([-+][\d:]+)?", re.IGNORECASE)
_BARE_HOUR = r"^\s*(\d{4}-?\d\d-?\d\d[T ]\d\d)(Z|[-+][\d:]+)?\s*$"  # ISO 8601 lets a clock stop at the hour.
_FIRST, _LAST = np.array([datetime.min, datetime.max], "datetime64[us]").astype(np.int64)
_NOT_AN_INTEGER = "is not a 64-bit integer, as the first target is: use integers or times throughout"
_NOT_A_TIME = 'is not a time or an integer: write it like "2026-01-05 18:00"'


@dataclass
class Times:
    values: Ints
    """Integers, or microseconds since 1970. NONE where a cell is empty."""
    timed: bool
    local: NDArray[np.bool_]
    """Where the cell has no UTC offset."""
    dates: bool = False
    """Whether every cell is a date with no clock."""


def read_times(sheet: Cells, columns: Sequence[int], day_first: bool | None) -> list[Times]:
    """The columns are integers if the first target is one. They share one order of day and month."""
    first = sheet.cell(sheet.first("true") or 0, columns[0])
    if re.fullmatch(r"[-+]?\d+(\.0*)?", first):
        return [_integers(sheet, column) for column in columns]
    cells = {i: f"(c{i}::VARCHAR)" for i in columns}
    if re.match(r"\d{8}T\d{4}", first):  # ISO 8601's basic format, which has no colon to split at.
        cells = {i: rf"(regexp_replace({cell}, 'T(\d\d)(\d\d)', 'T\1:\2'))" for i, cell in cells.items()}
    elif re.fullmatch(_BARE_HOUR, first):
        cells = {i: rf"(regexp_replace({cell}, '{_BARE_HOUR}', '\1:00\2'))" for i, cell in cells.items()}
    colons = {i: f"nullif(strpos({cell}, ':'), 0)" for i, cell in cells.items()}
    days = {i: sheet.distinct(f"coalesce({cells[i]}[:{colons[i]} - 3], {cells[i]}, '')") for i in columns}
    clocks = {i: sheet.distinct(f"coalesce({cells[i]}[{colons[i]} - 2:], '')") for i in columns}
    if day_first is None:
        _refuse_year_first(sheet, columns[0], days[columns[0]])
        day_first = _settle_order(sheet, days)
    return [_times(sheet, i, days[i], clocks[i], day_first) for i in columns]


def localise(sheet: Cells, column: int, times: Times, rows: NDArray[np.bool_], timezone: str) -> None:
    """Take these rows' local times to be in the timezone."""
    rows = rows & times.local & (times.values != NONE)
    clocks, which = np.unique(times.values[rows], return_inverse=True)
    instants = []
    spellings = np.datetime_as_string(clocks.astype("datetime64[us]"), "D" if times.dates else "us")
    for clock, spelled in zip(clocks, spellings.tolist(), strict=True):
        try:
            instants.append(parse_time(spelled, timezone)[0])
        except RejectedError:
            problem = "is no day in {}" if times.dates else "happens twice or never in {}: add its UTC offset"
            sheet.refuse(rows & (times.values == clock), column, problem.format(timezone))
    times.values[rows] = np.array(instants, np.int64)[which]


def _integers(sheet: Cells, column: int) -> Times:
    number, cell = f"try_cast(c{column} AS BIGINT)", f"c{column}::VARCHAR"
    whole = rf"{number} > {NONE} AND regexp_full_match({cell}, '\s*[-+]?\d+(\.0*)?\s*')"  # A cast would round.
    wrong = f"CASE WHEN {number}::VARCHAR = {cell} THEN false WHEN {whole} THEN false ELSE NOT {is_missing(column)} END"
    if (row := sheet.first(wrong)) is not None:
        raise sheet.error(row, column, _NOT_AN_INTEGER)
    values = sheet.fetch(f"coalesce({number}, {NONE})::BIGINT")
    return Times(values, False, np.zeros(len(values), bool))


def _times(sheet: Cells, column: int, days: Distinct, clocks: Distinct, day_first: bool) -> Times:
    (day_texts, day_of), (clock_texts, clock_of) = days, clocks
    dates, read_clocks = [_day(day, day_first) for day in day_texts], list(map(_clock, clock_texts))
    no_day = np.array([day.strip().lower() in MISSING for day in day_texts])[day_of]
    empty = no_day & np.array([not clock for clock in clock_texts])[clock_of]
    wrong = np.array([day is None for day in dates])[day_of] | np.array([c is None for c in read_clocks])[clock_of]
    sheet.refuse(wrong & ~empty, column, _NOT_A_TIME)
    _refuse_two_centuries(sheet, column, days, dates)
    midnights = np.array([(day.toordinal() - _EPOCH) * DAY_US if day else 0 for day in dates])
    since, local = np.array([clock or (0, True) for clock in read_clocks], np.int64).T
    values = np.where(empty, NONE, midnights[day_of] + since[clock_of])
    sheet.refuse(~empty & ((values < _FIRST) | (values > _LAST)), column, "is outside the years 1 to 9999 in UTC")
    return Times(values, True, local.astype(bool)[clock_of], clock_texts == [""])


def _refuse_two_centuries(sheet: Cells, column: int, days: Distinct, dates: list[date | None]) -> None:
    """68 reads as 2068 and 69 as 1969, so a history that runs through both would learn from its end first."""
    years = np.array([day.year if day else 0 for day in dates])
    if 1969 in years and 2068 in years:
        short = np.array(["2068" not in day for day in days[0]]) & (years == 2068)
        sheet.refuse(short[days[1]], column, "could be in 1968 or 2068: write years in full")


def _refuse_year_first(sheet: Cells, column: int, days: Distinct) -> None:
    """24-03-05 may be in March 2024. That is the likelier reading where the last field varies more than the first."""
    found = [re.fullmatch(r"(\d\d)\D(0\d|1[012])\D([012]\d|3[01])", day.strip()) for day in days[0]]
    fields = [match.groups() for match in found if match]
    if len(fields) == len(found) and len({last for *_, last in fields}) > len({first for first, *_ in fields}):
        problem = "could start with its year: write years in full, or choose --day-first or --month-first"
        sheet.refuse(days[1] >= 0, column, problem)


def _settle_order(sheet: Cells, days: dict[int, Distinct]) -> bool:
    """Whether the day comes first, going by the first date that can be read in only one way."""
    doubtful = None
    for column, (texts, day_of) in days.items():
        readings = [(_day(day, True), _day(day, False)) for day in texts]
        telling = np.array([(first is None) != (second is None) for first, second in readings])[day_of]
        if telling.any():
            return readings[day_of[telling.argmax()]][0] is not None
        if doubtful is None and any(differ := [first != second for first, second in readings]):
            doubtful = np.array(differ)[day_of], column
    if doubtful:
        sheet.refuse(*doubtful, "could be day-first or month-first: choose with --day-first or --month-first")
    return True


def _day(spelled: str, day_first: bool) -> date | None:
    spelled = spelled.strip().removesuffix("T").removesuffix("t")
    if re.search(r"\d[-+]$|^\d{9}", spelled):
        return None  # What follows is an offset and no clock, or the digits hold more than a date.
    with suppress(ValueError):
        return date.fromisoformat(spelled)
    spelled = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\s+at?$", "", _WEEKDAY.sub("", spelled))
    parts = re.findall(r"\d+|[^\W\d]+", spelled.lower())
    names = list(enumerate(_MONTHS.split(), 1))
    months = [str(number) for part in parts for number, name in names if len(part) > 2 and name.startswith(part)]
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
        fields.append("1")  # A month stands for its first day.
    with suppress(ValueError, OverflowError):
        year, month, day = fields
        return date(datetime.strptime(year, "%y" if len(year) == 2 else "%Y").year, int(month), int(day))
    return None


def _clock(spelled: str) -> tuple[int, bool] | None:
    """Microseconds after the day's midnight in UTC, and whether the clock has no offset."""
    if not spelled:
        return 0, True
    if not (match := _CLOCK.fullmatch(spelled.strip().lstrip("Tt_"))):
        return None
    hour, (rest, half, utc, offset) = int(match[1]), match.groups()[1:]
    rest = re.sub(r"^(:\d\d)(?=\d)", r"\1:", rest)
    if half:
        hour = hour % 12 + 12 * (half.lower() == "p") if 0 < hour <= 12 else 99
    try:
        ends_day = hour == 24 and not rest.strip(":.0")
        clock = time.fromisoformat(f"{0 if ends_day else hour:02}{rest}{offset or ''}")
    except ValueError:
        return None
    since = timedelta(hours=hour, minutes=clock.minute, seconds=clock.second, microseconds=clock.microsecond)
    return (since - (clock.utcoffset() or timedelta())) // _MICROSECOND, not (utc or offset)
