"""Splitting a time's cells into days and clocks, still as text.

A history has few distinct days and few distinct clocks, so each is parsed only once. A time may be in one column, or
spread over several from the year down: a date and an hour, a year and a quarter, or a year, month, day and hour.
"""

import re

import numpy as np

from hedgerow.history.read.arrays import Ints, Mask
from hedgerow.history.read.layout.wording import words_in
from hedgerow.history.read.options import HistoryError, quote
from hedgerow.history.read.sources.cells import Cells, Distinct, text
from hedgerow.history.read.values import spellings

# What a column counts, by a word of its name. The shortest unit wins, so "day_of_year" counts days.
_UNITS = {
    "minute": {"minute", "minutes", "min", "mins", "mi", "minuto"},
    "hour": {"hour", "hours", "hr", "hh", "he", "time", "stunde", "heure", "hora"},
    "day": {"day", "dd", "doy", "dayofyear", "yday", "jday", "tag", "jour", "dia", "día"},
    "week": {"week", "wk", "w", "isoweek", "weekofyear", "kw", "woche", "semaine", "semana"},
    "month": {"month", "mon", "mo", "mm", "m", "monat", "mois", "mes"},
    "quarter": {"quarter", "qtr", "q", "quartal", "trimestre"},
    "half": {"half", "semester", "semestre", "halbjahr"},
    "year": {"year", "yr", "yy", "yyyy", "jahr", "année", "annee", "año"},
}
_LETTERS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "half": "H"}  # As in "2026 Q1".
_YEAR_AND_MONTH = re.compile(r"(\d{4})[-/]?(\d\d)")
_IN_ORDER = "give a time's columns from the year down, such as year, month, day and hour"


def days_and_clocks(cells: Cells, columns: list[int], numbers_are_times: bool) -> tuple[Distinct, Distinct]:
    """Each row's day and clock. Either is empty where the row has none."""
    size = _count_day_columns(cells, columns)
    if size == 1:
        days, clocks = _split_column(cells, columns[0], numbers_are_times)
    else:
        days, clocks = _join_days(cells, columns[:size]), ([""], np.zeros(len(cells.rows), np.int64))
    if columns[size:]:
        clocks = _join_clocks(cells, columns[size:], needed=rows_with_text(days))
    return days, clocks


def rows_with_text(column: Distinct) -> Mask:
    texts, codes = column
    filled = np.array(list(map(bool, texts)))
    return np.full(len(codes), filled[0]) if filled.all() or not filled.any() else filled[codes]


def deduplicate(texts: list[str], codes: Ints) -> Distinct:
    """The same text for each row, with none listed twice."""
    positions: dict[str, int] = {}
    moved = np.array([positions.setdefault(one, len(positions)) for one in texts])
    return list(positions), moved[codes]


def _unit(name: str) -> str | None:
    words = words_in(name)
    return next((unit for unit, names in _UNITS.items() if words & names), None)


def _count_day_columns(cells: Cells, columns: list[int]) -> int:
    """How many of the columns make the day. The rest make the clock."""
    if len(columns) == 1:
        return 1
    first = cells.cell(cells.rows[0], columns[0]).removesuffix(".0")
    units = [_unit(cells.header[column]) for column in columns]
    expected: list[str | None]  # What each column after the first may count.
    if _YEAR_AND_MONTH.fullmatch(first):
        size, expected = 2, ["day", "hour", "minute"]
    elif not re.fullmatch(r"\d{4}|\d\d" if units[0] == "year" else r"\d{4}", first):
        size, expected = 1, [units[1], "minute"]
    elif units[1] == "day":
        size, expected = 2, ["day", "hour", "minute"]
    elif units[1] in ("week", "quarter", "half"):
        size, expected = 2, [units[1]]
    else:
        size, expected = min(len(columns), 3), ["month", "day", "hour"]
    for at, unit in enumerate(units[1:]):
        # A column of minutes must say so, since it could as well count the hour's intervals.
        if at >= len(expected) or (unit != expected[at] and (unit or expected[at] == "minute")):
            name, before = cells.header[columns[at + 1]], cells.header[columns[at]]
            raise HistoryError(f"the column {quote(name)} cannot follow {quote(before)}: {_IN_ORDER}")
    return size


def _split_column(cells: Cells, column: int, numbers_are_times: bool) -> tuple[Distinct, Distinct]:
    cell = f"coalesce(c{column}::VARCHAR, '')"
    # Where most times differ, DuckDB cuts those whose day has ten characters, which leaves few texts to split here.
    most_differ = cells.select(f"approx_count_distinct(c{column})")[0][0] > 200 + len(cells.rows) / 50
    usual = f"strpos({cell}, ':') = 14 AND 11 IN (strpos({cell}, 'T'), strpos({cell}, ' '))"
    heads, head_of = cells.distinct(f"if({usual}, substr({cell}, 1, 10), {cell})" if most_differ else cell)
    split = [("", "") if cells.means_missing(head) else spellings.split_time(head, numbers_are_times) for head in heads]
    days = deduplicate([day for day, _ in split], head_of)
    clocks = [clock for _, clock in split]
    if not most_differ:
        return days, deduplicate(clocks, head_of)
    tails, tail_of = cells.distinct(f"if({usual}, substr({cell}, 11), '')")
    return days, deduplicate(tails + clocks, np.where(rows_with_text((tails, tail_of)), tail_of, len(tails) + head_of))


def _parts(cells: Cells, columns: list[int]) -> tuple[list[list[str]], Ints]:
    """The distinct combinations of these columns' cells, and which of them each row has."""
    texts, codes = cells.distinct(f"concat_ws(chr(31), {', '.join(map(text, columns))})")

    def tidy(part: str) -> str:
        return "" if cells.means_missing(part) else re.sub(r"^(\d+)\.0$", r"\1", part)

    return [list(map(tidy, joined.split("\x1f"))) for joined in texts], codes


def _join_days(cells: Cells, columns: list[int]) -> Distinct:
    """Join the parts of each day, as in "2026-2-13" or "2026 Q1"."""
    letter = _LETTERS.get(_unit(cells.header[columns[1]]) or "", "")

    def join(parts: list[str]) -> str:
        first, *rest = parts
        if not any(parts):
            return ""
        if month := _YEAR_AND_MONTH.fullmatch(first):
            return "-".join([*month.groups(), *rest])
        year = spellings.full_year(first) if re.fullmatch(r"\d\d", first) else first
        if len(rest) > 1:
            return "-".join([str(year), *(part or "?" for part in rest)])
        return f"{year} {letter if rest[0].isdecimal() else ''}{rest[0]}"

    combinations, codes = _parts(cells, columns)
    days = list(map(join, combinations))
    is_wrong = np.array([bool(day) and not spellings.parse_day(day, True) for day in days])
    advice = "correct it" if letter or columns[2:] else "name the column for what it counts, such as month or quarter"
    cells.refuse(is_wrong[codes], columns[-1], f"makes no date with the columns before it: {advice}")
    return days, codes


def _join_clocks(cells: Cells, columns: list[int], needed: Mask) -> Distinct:
    """Whole numbers are hours, or where some have three digits, hours and minutes that lost their leading zeros."""
    combinations, codes = _parts(cells, columns)
    cells.refuse(needed & ~np.array(list(map(all, combinations)))[codes], columns[-1], "is no time of day: fill it in")
    if len(columns) > 1:
        return [f"{hour}h{minute:0>2}" if hour else "" for hour, minute, *_ in combinations], codes
    clocks = [re.sub(r"^he?[ _]?(?=\d)", "", clock, flags=re.IGNORECASE) for clock, *_ in combinations]  # "HE 01"
    digits = max((len(clock) for clock in clocks if clock.isdecimal()), default=0)
    padded = [clock.zfill(digits + digits % 2) if clock.isdecimal() else clock for clock in clocks]
    return [spellings.split_time(clock)[1] or clock if ":" in clock else clock for clock in padded], codes
