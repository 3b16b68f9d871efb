"""Reading targets and cutoffs. Cells are split into a day and a clock, since a history has few of either."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, date, tzinfo

import numpy as np

from hedgerow.history.read.arrays import Ints, Mask
from hedgerow.history.read.layout.columns import ColumnLayout, is_index
from hedgerow.history.read.options import HistoryError, ReadOptions
from hedgerow.history.read.sources.cells import Cells, Distinct, text
from hedgerow.history.read.values import spellings, zones
from hedgerow.history.read.values.spellings import COMPACT, DAY_US, EXCEL_SERIAL, INTEGER, TimeOfDay, parse_day

NONE = np.iinfo(np.int64).min
TIME_ROLES = ("target", "cutoff", "reference", "as_of")

_WRONG = NONE + 1
_EPOCH = date(1970, 1, 1).toordinal()
_NOT_AN_INTEGER = "is not a 64-bit integer, as the first target is: use integers or times throughout"
_NOT_A_TIME = 'is not a time or an integer: write it like "2026-01-05 18:00"'
_IF_SERIAL = ". If these count Excel's days, say that they are times with a duration, such as --step 1h"
_WHICH_ZONE = "has an unknown or ambiguous zone: set a `timezone` that uses it, as in --set timezone=America/Chicago"
_RANGE_OR_OFFSET = 'could be a range or have a UTC offset: write "08:00 - 09:00" for one, or "08:00:00-09:00"'


@dataclass
class Times:
    values: Ints
    """Integers, or microseconds since 1970. NONE where a cell is empty."""
    wall: Ints
    """What each cell's clock shows, in microseconds, whatever its zone."""
    timed: bool = True
    dates: bool = False
    """Whether every cell is a date with no clock."""
    zones: list[tzinfo] = field(default_factory=lambda: [UTC])
    zone_of: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    other: Ints | None = None
    """The values after the clocks' change, if any differs: see `zones.instants`."""

    @property
    def empty(self) -> Mask:
        return np.asarray(self.values == NONE)

    def at(self, wall: Ints) -> "Times":
        """Other clocks in the same zones."""
        before, after = zones.instants(wall, self.zones, self.zone_of)
        return replace(self, values=before, wall=wall, other=after if (after != before).any() else None)


def read_times(cells: Cells, layout: ColumnLayout, options: ReadOptions, homes: Distinct) -> dict[str, Times]:
    """By role. All are integers if the first target is one. `homes` has the timezone of each row's stream."""
    roles = {role: layout.roles[role] for role in TIME_ROLES if role in layout.roles}
    first = cells.cell(cells.rows[0], layout.time_column)
    is_split = len(layout.roles.get("target", ())) > 1 or "period" in layout.roles
    durations = [str(given).strip() for given in (options.delay, options.step, options.lag) if given is not None]
    said_to_be_times = is_split or not all(map(INTEGER.fullmatch, durations))
    could_be_time = COMPACT.fullmatch(first.partition(".")[0]) or EXCEL_SERIAL.fullmatch(first)
    if INTEGER.fullmatch(first) and not (is_split or (said_to_be_times and could_be_time)):
        if is_index(cells.header[layout.time_column]) and "target" not in options.columns:
            raise HistoryError("there is no column 'target', nor an index of times. Name one with --target-column")
        return {role: _integers(cells, columns[0]) for role, columns in roles.items()}
    parts = {role: _days_and_clocks(cells, columns, said_to_be_times) for role, columns in roles.items()}
    day_first = options.day_first
    if day_first is None:
        day_first = _settle_order(cells, {roles[role][0]: days for role, (days, _) in parts.items()})
    return {role: _times(cells, roles[role], *parts[role], day_first, homes) for role in roles}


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


def _days_and_clocks(cells: Cells, columns: list[int], numbers_are_times: bool) -> tuple[Distinct, Distinct]:
    cell = f"coalesce(c{columns[0]}::VARCHAR, '')"
    # Where most times differ, DuckDB cuts those whose day has ten characters, which leaves few texts to split here.
    most_differ = cells.select(f"approx_count_distinct(c{columns[0]})")[0][0] > 200 + len(cells.rows) / 50
    usual = f"strpos({cell}, ':') = 14 AND 11 IN (strpos({cell}, 'T'), strpos({cell}, ' '))"
    heads, head_of = cells.distinct(f"if({usual}, substr({cell}, 1, 10), {cell})" if most_differ else cell)
    split = [("", "") if cells.means_missing(head) else spellings.split_time(head, numbers_are_times) for head in heads]
    days = _merged([day for day, _ in split], head_of)
    if len(columns) > 1:
        return days, _clock_column(cells, columns[1], np.array([bool(day) for day in days[0]])[days[1]])
    if not most_differ:
        return days, _merged([clock for _, clock in split], head_of)
    tails, tail_of = cells.distinct(f"if({usual}, substr({cell}, 11), '')")
    has_tail = np.array([bool(tail) for tail in tails])[tail_of]
    return days, _merged(tails + [clock for _, clock in split], np.where(has_tail, tail_of, len(tails) + head_of))


def _clock_column(cells: Cells, column: int, needed: Mask) -> Distinct:
    """Whole numbers are hours, or where some have three digits, hours and minutes that lost their leading zeros."""
    texts, codes = cells.distinct(text(column))
    clocks = ["" if cells.means_missing(cell) else re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in texts]
    cells.refuse(needed & np.array([not clock for clock in clocks])[codes], column, "is no time of day: fill it in")
    digits = max((len(clock) for clock in clocks if clock.isdecimal()), default=0)
    padded = [clock.zfill(digits + digits % 2) if clock.isdecimal() else clock for clock in clocks]
    return [spellings.split_time(clock)[1] or clock if ":" in clock else clock for clock in padded], codes


def _merged(texts: list[str], codes: Ints) -> Distinct:
    """The same texts for each row, with none listed twice."""
    positions: dict[str, int] = {}
    moved = np.array([positions.setdefault(one, len(positions)) for one in texts])
    return list(positions), moved[codes]


def _times(
    cells: Cells, columns: list[int], days: Distinct, clocks: Distinct, day_first: bool, homes: Distinct
) -> Times:
    day_texts, day_of = days
    clock_texts, clock_of = clocks
    has_clock = np.array([bool(clock) for clock in clock_texts])[clock_of]
    empty = np.array([not day for day in day_texts])[day_of] & ~has_clock
    dates = [parse_day(day, day_first) for day in day_texts]
    hint = _IF_SERIAL if any(map(EXCEL_SERIAL.fullmatch, day_texts)) else ""
    cells.refuse(np.array([day is None for day in dates])[day_of] & ~empty, columns[0], _NOT_A_TIME + hint)
    _refuse_two_centuries(cells, columns[0], days, dates)
    parsed = _clocks(cells, columns, clocks)
    wall = np.array([(day.toordinal() - _EPOCH) * DAY_US if day else 0 for day in dates])[day_of]
    wall += np.array([clock.since_midnight for clock in parsed])[clock_of]
    times = Times(wall, wall, dates=not has_clock.any())
    usual_zone = "" if times.dates else zones.zone_in(cells.header[columns[-1]])
    names = _merged([clock.zone or usual_zone for clock in parsed], clock_of)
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
    """68 reads as 2068 and 69 as 1969, so a history that runs through both would learn from its end first."""
    years = np.array([day.year if day else 0 for day in dates])
    if 1969 in years and 2068 in years:
        short = np.array(["2068" not in day for day in days[0]]) & (years == 2068)
        cells.refuse(short[days[1]], column, "could be in 1968 or 2068: write years in full")


def _refuse_year_first(cells: Cells, column: int, days: Distinct) -> None:
    """24-03-05 may be in March 2024. That is the likelier meaning where the last field varies more than the first."""
    found = [re.fullmatch(r"(\d\d)\D(0\d|1[012])\D([012]\d|3[01])", day.strip()) for day in days[0]]
    fields = [match.groups() for match in found if match]
    if len(fields) == len(found) and len({last for *_, last in fields}) > len({first for first, *_ in fields}):
        problem = "could start with its year: write years in full, or choose --day-first or --month-first"
        cells.refuse(days[1] >= 0, column, problem)


def _settle_order(cells: Cells, days: dict[int, Distinct]) -> bool:
    """Whether the day comes first, going by the first date that can be read in only one way."""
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
