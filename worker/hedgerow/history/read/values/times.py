"""Reading the columns of times: targets, cutoffs, a hub's reference dates, and the dates of releases.

The first target decides whether they are all the user's own integers. If not, each column is split into days and clocks
(`time_parts`), those are parsed (`spellings`), and the result is placed in its zone (`zones`). That is the zone in the
cell, or else the one in the column's name, or else the timezone of the stream's policy.
"""

import re
import statistics
from dataclasses import dataclass, field, replace
from datetime import UTC, date, tzinfo

import numpy as np

from hedgerow.history.read.arrays import Ints, Mask
from hedgerow.history.read.layout.columns import ColumnLayout, is_index
from hedgerow.history.read.options import HistoryError, ReadOptions, listed
from hedgerow.history.read.sources.cells import Cells, Distinct, text
from hedgerow.history.read.values import spellings, zones
from hedgerow.history.read.values.spellings import COMPACT, DAY_US, EXCEL_SERIAL, INTEGER, TimeOfDay, parse_day
from hedgerow.history.read.values.time_parts import days_and_clocks, deduplicate, rows_with_text

NONE = np.iinfo(np.int64).min
FROM_POLICY = "the policy's `timezone`"
TIME_ROLES = ("target", "cutoff", "reference", "as_of")

_WRONG = NONE + 1
_SAMPLE_ROWS = 200
# The microseconds in a unit of Unix time, by its number of digits: seconds, milliseconds, and so on, from 1973 to 2286.
_UNIX_UNITS = {9: 1e6, 10: 1e6, 12: 1e3, 13: 1e3, 15: 1.0, 16: 1.0, 18: 1e-3, 19: 1e-3}
_EPOCH = date(1970, 1, 1).toordinal()
_NOT_AN_INTEGER = "is not a 64-bit integer, as the first target is: use integers or times throughout"
_NOT_A_TIME = 'is not a time or an integer: write it like "2026-01-05 18:00"'
_IF_SERIAL = ". If these count Excel's days, say that they are times with a duration, such as --step 1h"
_WHICH_ZONE = "has an unknown or ambiguous zone: set a `timezone` that uses it, as in --set timezone=America/Chicago"
_RANGE_OR_OFFSET = 'could be a range or have a UTC offset: write "08:00 - 09:00" for one, or "08:00:00-09:00"'


@dataclass
class Times:
    """One column of times, with an entry for each row."""

    values: Ints
    """Integers, or microseconds since 1970. NONE where a cell is empty."""
    wall: Ints
    """What each cell's clock shows, in microseconds, whatever its zone."""
    timed: bool = True
    dates: bool = False
    """Whether every cell is a date with no clock."""
    zones: list[tzinfo] = field(default_factory=lambda: [UTC])
    zone_of: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    """Each row's position among the zones."""
    other: Ints | None = None
    """The values under the offset after a change of the clocks, if any differs: see `zones.instants`."""
    assumed: str = ""
    """The zone of the clocks that name none, and where it comes from, in words. Empty if there are no such clocks."""

    @property
    def empty(self) -> Mask:
        return np.asarray(self.values == NONE)

    def at(self, wall: Ints) -> "Times":
        """The times that these other wall times are, in the same zones."""
        before, after = zones.instants(wall, self.zones, self.zone_of)
        return replace(self, values=before, wall=wall, other=after if (after != before).any() else None)


def read_times(cells: Cells, layout: ColumnLayout, options: ReadOptions, homes: Distinct) -> dict[str, Times]:
    """Read each role that holds times. `homes` has the timezone of each row's stream."""
    roles = {role: layout.roles[role] for role in TIME_ROLES if role in layout.roles}
    first = cells.cell(cells.rows[0], layout.time_column)
    is_split = len(layout.roles.get("target", ())) > 1 or "period" in layout.roles
    durations = [str(given).strip() for given in (options.delay, options.step, options.lag) if given is not None]
    said_to_be_times = is_split or not all(map(INTEGER.fullmatch, durations))
    said_to_be_times |= layout.is_hub and bool(EXCEL_SERIAL.fullmatch(first))  # A hub's targets are dates.
    could_be_time = COMPACT.fullmatch(first.partition(".")[0]) or EXCEL_SERIAL.fullmatch(first) or _unix_unit(first)
    if INTEGER.fullmatch(first) and not (is_split or (said_to_be_times and could_be_time)):
        if is_index(cells.header[layout.time_column]) and "target" not in options.columns:
            raise HistoryError("there is no column 'target', nor an index of times. Name one with --target-column")
        return {role: _integers(cells, columns[0]) for role, columns in roles.items()}
    unix = {role: times for role, columns in roles.items() if (times := _unix_times(cells, columns, said_to_be_times))}
    parts = {role: days_and_clocks(cells, roles[role], said_to_be_times) for role in roles if role not in unix}
    day_first = options.day_first
    if day_first is None:
        day_first = _settle_order(cells, {roles[role][0]: days for role, (days, _) in parts.items()})
    periods = layout.roles.get("period", [])
    return {
        role: unix.get(role) or _times(cells, roles[role], *parts[role], day_first, homes, periods * (role == "target"))
        for role in roles
    }


def describe_zones(cells: Cells, layout: ColumnLayout, times: dict[str, Times]) -> list[str]:
    """Sentences for the summary that name each zone that was assumed."""
    columns: dict[str, list[str]] = {}
    for role, one in times.items():
        if one.assumed:
            columns.setdefault(one.assumed, []).extend(cells.header[i] or "index" for i in layout.roles.get(role, ()))
    return [f"Times in {listed(names)} are taken to be in {zone}." for zone, names in columns.items() if names]


def _unix_unit(cell: str) -> float | None:
    """The microseconds in a unit of this number, if it has the size of a Unix time."""
    if not re.fullmatch(r"\d+(\.\d*)?([eE]\+?\d\d?)?", cell):
        return None
    return _UNIX_UNITS.get(len(f"{float(cell):.0f}"))


def _is_compact(cell: str) -> bool:
    """Whether these digits spell a day and a clock, as 2026021308 does. Unix times in 2027 start like the 1800s."""
    day, clock = spellings.split_time(cell, numbers_are_times=True)
    is_valid = parse_day(day, True) and spellings.parse_clock(clock, False)
    return bool(is_valid and COMPACT.fullmatch(cell.partition(".")[0])) and not cell.startswith("18")


def _unix_times(cells: Cells, columns: list[int], numbers_are_times: bool) -> Times | None:
    """The column as Unix times, if that is what most of its first cells are."""
    column = columns[0]
    if not numbers_are_times or len(columns) > 1:
        return None
    sample = {cell for (cell,) in cells.select(text(column), f"c{column} IS NOT NULL LIMIT {_SAMPLE_ROWS}")}
    sample = {cell for cell in sample if not cells.means_missing(cell)}
    units = [unit for cell in sample if (unit := _unix_unit(cell)) and not _is_compact(cell)]
    if 2 * len(units) <= len(sample):
        return None
    microseconds = f"try_cast({text(column)} AS DOUBLE) * {statistics.median_low(units)}::DOUBLE"
    otherwise = f"CASE WHEN {cells.is_missing(column)} THEN {NONE} ELSE {_WRONG} END"
    values = cells.fetch(
        f"(CASE WHEN {microseconds} BETWEEN 1e13 AND 1e16 THEN ({microseconds})::BIGINT ELSE {otherwise} END)::BIGINT"
    )
    cells.refuse(values == _WRONG, column, "is no Unix time in the unit of the others: use one unit throughout")
    return Times(values, np.where(values == NONE, 0, values), assumed="UTC, as Unix times")


def _integers(cells: Cells, column: int) -> Times:
    number = f"try_cast(c{column} AS BIGINT)"
    cell = f"c{column}::VARCHAR"
    whole = rf"{number} > {NONE} AND regexp_full_match({cell}, '\s*{INTEGER.pattern}\s*')"  # A cast would round.
    otherwise = f"CASE WHEN {whole} THEN {number} WHEN {cells.is_missing(column)} THEN {NONE} ELSE {_WRONG} END"
    values = cells.fetch(f"(CASE WHEN {number}::VARCHAR = {cell} THEN {number} ELSE {otherwise} END)::BIGINT")
    if (wrong := values == _WRONG).any():
        is_serial = EXCEL_SERIAL.fullmatch(cells.cell(cells.rows[wrong.argmax()], column))
        cells.refuse(wrong, column, _NOT_AN_INTEGER + (_IF_SERIAL if is_serial else ""))
    return Times(values, values, timed=False)


def _times(
    cells: Cells,
    columns: list[int],
    days: Distinct,
    clocks: Distinct,
    day_first: bool,
    homes: Distinct,
    periods: list[int],
) -> Times:
    """Parse the days and the clocks, and place them in their zones. `periods` is a column that will add the clocks."""
    day_texts, day_of = days
    clock_of = clocks[1]
    has_clock = rows_with_text(clocks)
    empty = ~rows_with_text(days)
    cells.refuse(
        empty & has_clock,
        columns[0],
        "has no date: give one in each row, or in a heading above each day and below the header",
    )
    dates = [parse_day(day, day_first) for day in day_texts]
    hint = _IF_SERIAL if any(map(EXCEL_SERIAL.fullmatch, day_texts)) else ""
    cells.refuse(np.array([day is None for day in dates])[day_of] & ~empty, columns[0], _NOT_A_TIME + hint)
    _refuse_two_centuries(cells, columns[0], days, dates)
    parsed = _clocks(cells, columns, clocks)
    wall = np.array([(day.toordinal() - _EPOCH) * DAY_US if day else 0 for day in dates])[day_of]
    wall += np.array([clock.since_midnight for clock in parsed])[clock_of]
    times = Times(wall, wall, dates=not has_clock.any())
    names = deduplicate([clock.zone for clock in parsed], clock_of)
    if (periods or not times.dates) and (~rows_with_text(names) & ~empty).any():
        in_header = zones.zone_in(" ".join(cells.header[i] for i in columns + periods))
        names = [name or in_header for name in names[0]], names[1]
        times.assumed = f"{in_header}, as the header says" if in_header else f"{', '.join(homes[0])}, {FROM_POLICY}"
    times.zones, times.zone_of = _zones(cells, columns[-1], wall, names, homes)
    times = times.at(wall)
    outside = (times.values < zones.FIRST_US) | (times.values > zones.LAST_US)
    cells.refuse(outside, columns[0], "is outside the years 1 to 9999 in UTC")
    if empty.any():
        times.values = np.where(empty, NONE, times.values)
        times.other = None if times.other is None else np.where(empty, NONE, times.other)
    return times


def _clocks(cells: Cells, columns: list[int], clocks: Distinct) -> list[TimeOfDay]:
    texts, codes = clocks
    ranges = spellings.dashes_are_ranges(texts)
    if ranges is None and len(columns) > 1:
        ranges = True  # A clock with no date seldom has an offset.
    if ranges is None:
        cells.refuse(np.array(list(map(spellings.is_dashed, texts)))[codes], columns[-1], _RANGE_OR_OFFSET)
    parsed = [spellings.parse_clock(clock, bool(ranges)) for clock in texts]
    no_clock = 'is no time of day: write it like "18:00", or if it counts the periods of a day, use --period-column'
    problem = no_clock if len(columns) > 1 else _NOT_A_TIME
    cells.refuse(np.array([clock is None for clock in parsed])[codes], columns[-1], problem)
    return [clock or TimeOfDay(0) for clock in parsed]


def _zones(cells: Cells, column: int, wall: Ints, names: Distinct, homes: Distinct) -> tuple[list[tzinfo], Ints]:
    """The zones, and which of them each row is in."""
    pair_of = names[1] * len(homes[0]) + homes[1]
    found: dict[tzinfo, int] = {}
    codes = np.zeros(len(names[0]) * len(homes[0]), np.int64)
    for pair in np.flatnonzero(np.bincount(pair_of)).tolist():
        name, home = divmod(pair, len(homes[0]))
        row = int((pair_of == pair).argmax())
        zone = zones.find_zone(names[0][name], homes[0][home], int(wall[row]))
        if zone is None:
            raise cells.error(cells.rows[row], column, _WHICH_ZONE)
        codes[pair] = found.setdefault(zone, len(found))
    return list(found), codes[pair_of] if len(found) > 1 else np.zeros(len(wall), np.int64)


def _refuse_two_centuries(cells: Cells, column: int, days: Distinct, dates: list[date | None]) -> None:
    """Refuse the years 68 and 69 together. They read as 2068 and 1969, so the history would start in its middle."""
    years = np.array([day.year if day else 0 for day in dates])
    if 1969 in years and 2068 in years:
        short = np.array(["2068" not in day for day in days[0]]) & (years == 2068)
        cells.refuse(short[days[1]], column, "could be in 1968 or 2068: write years in full")


def _refuse_year_first(cells: Cells, column: int, days: Distinct) -> None:
    """Refuse dates such as 24-03-05 if their last field varies more than the first, which may then be the year."""
    if days[0][0][:4].isdecimal():
        return
    found = [re.fullmatch(r"(\d\d)\D(0\d|1[012])\D([012]\d|3[01])", day.strip()) for day in days[0]]
    fields = [match.groups() for match in found if match]
    if len(fields) == len(found) and len({last for *_, last in fields}) > len({first for first, *_ in fields}):
        problem = "could start with its year: write years in full, or choose --day-first or --month-first"
        cells.refuse(days[1] >= 0, column, problem)


def _settle_order(cells: Cells, days: dict[int, Distinct]) -> bool:
    """Whether the day comes first, going by the first date that can be read in only one way."""
    if days:
        _refuse_year_first(cells, *next(iter(days.items())))
    doubtful = None
    for column, (texts, day_of) in days.items():
        if all(day[:4].isdecimal() for day in texts):
            continue  # The year comes first.
        meanings = [(parse_day(day, True), parse_day(day, False)) for day in texts]
        telling = np.array([(first is None) != (second is None) for first, second in meanings])[day_of]
        if telling.any():
            return meanings[day_of[telling.argmax()]][0] is not None
        if doubtful is None and any(differ := [first != second for first, second in meanings]):
            doubtful = np.array(differ)[day_of], column
    if doubtful:
        cells.refuse(*doubtful, "could be day-first or month-first: choose with --day-first or --month-first")
    return True
