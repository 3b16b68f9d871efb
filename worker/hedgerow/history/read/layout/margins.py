"""Dropping the rows that hold no data.

At either end of a table those are units, totals and footers. Between its rows they are empty rows, comments, repeated
headers, and headings. Any other row that cannot be read is left for a later step to refuse.
"""

import re
from itertools import takewhile

from hedgerow.history.read.layout.columns import ColumnLayout
from hedgerow.history.read.layout.wording import fold
from hedgerow.history.read.options import NothingToReadError, count, quote
from hedgerow.history.read.sources.cells import Cells, literal, text
from hedgerow.history.read.values.spellings import parse_day, split_time

MARGIN_ROWS = 30  # Units and footers are looked for in this many at each end.

_NUMBER = re.compile(r"\s*[-+\u2212]?[.,]?\d[-+\d\s.,'eE]*")
_LABEL = re.compile(r"((grand )?totals?|sum|summe|gesamt|mean|average|min|max|sources?|notes?|copyright)\b|©", re.I)


def keep_data(cells: Cells, layout: ColumnLayout) -> None:
    """Drop the rows that hold no data. Raises if none is left, or if a cell has no header above it."""
    if not len(cells.rows):
        raise NothingToReadError("the history has a header and no rows")
    _trim(cells, layout)
    lacks_time = _lacks_a_whole_time(cells, layout)
    if cells.first(f"NOT coalesce({_is_usual(layout)}, false) OR {lacks_time}") is not None:  # Few tables have one.
        _skip_between(cells, layout)
        _skip_headings(cells, layout, lacks_time)
    if not len(cells.rows):
        raise NothingToReadError("the history has a header and no rows")
    for i in layout.unnamed:
        if (row := cells.first(f"c{i} IS NOT NULL AND {text(i)} != ''")) is not None:
            raise cells.error(row, i, "has no header above it: name its column, or quote the cell that it is part of")


def _values(layout: ColumnLayout) -> list[int]:
    return layout.forecast_columns + layout.roles.get("outcome", [])


def _trim(cells: Cells, layout: ColumnLayout) -> None:
    """A row at either end is no data if it has no time, and either no number or a label such as "Total"."""

    def filled(row: int) -> list[str]:
        [values] = cells.select(", ".join(f"c{i}::VARCHAR" for i in _values(layout)), f"row = {row}")
        return [value for value in values if value and not cells.means_missing(value)]

    def is_margin(end: tuple[int, str, str]) -> bool:
        row, first, time = end
        day = split_time(time)[0]
        if parse_day(day, True) or parse_day(day, False):
            return False
        if _NUMBER.fullmatch(time):
            return first != time and not filled(row)  # Such as "Source: the grid, 2026".
        if time and fold(time) == fold(cells.header[layout.time_column]):
            return False  # A repeated header is yet to be compared with the first.
        return bool(_LABEL.match(first)) or not any(map(_NUMBER.fullmatch, filled(row)))

    columns = f"row, {text(0)}, {text(layout.time_column)}"
    above = list(takewhile(is_margin, cells.select(columns, f"row <= {cells.rows[:MARGIN_ROWS][-1]}")))
    below = list(takewhile(is_margin, cells.select(columns, f"row >= {cells.rows[-MARGIN_ROWS:][0]}")[::-1]))
    if (above or below) and len(above) + len(below) < len(cells.rows):
        cells.keep(cells.rows[len(above)], cells.rows[-1 - len(below)])
        if footer := [first for _, first, _ in below if first]:
            cells.notes.append(f"The rows from {quote(footer[-1])} on hold no data, and are passed over.")


def _is_usual(layout: ColumnLayout) -> str:
    """SQL for a row whose time starts with a digit."""
    return f"ascii(c{layout.time_column}::VARCHAR) BETWEEN 48 AND 57"


def _skip_between(cells: Cells, layout: ColumnLayout) -> None:
    """Drop empty rows, comments and repeated headers."""
    time = layout.time_column
    used = [*(column for columns in layout.roles.values() for column in columns), *layout.forecast_columns]
    empty = " AND ".join(map(cells.is_missing, used))
    header = f"{_is_name(cells, time)} AND {_is_name(cells, _values(layout)[-1])}"
    if cells.header[time] and "outcome" not in layout.roles:
        header = _is_name(cells, time)
    _refuse_other_headers(cells, header, used)
    cells.skip(
        f"CASE WHEN {_is_usual(layout)} THEN false ELSE ({empty}) OR ({_is_comment(cells, layout)}) OR ({header}) END"
    )


def _lacks_a_whole_time(cells: Cells, layout: ColumnLayout) -> str:
    """SQL for a row whose time is not like the others: with no clock where they have one, or with an empty part."""
    time, *further = [*layout.roles.get("target", [layout.time_column]), *layout.roles.get("period", [])]
    has_clock = f"contains(c{time}::VARCHAR, ':')"
    others_have = cells.first(f"row <= {cells.rows[:MARGIN_ROWS][-1]} AND {has_clock}") is not None
    is_whole = [has_clock if others_have else f"({_is_usual(layout)} OR {has_clock})"]
    is_whole += [f"c{column}::VARCHAR != ''" for column in further]
    return f"NOT coalesce({' AND '.join(is_whole)}, false)"


def _skip_headings(cells: Cells, layout: ColumnLayout, lacks_time: str) -> None:
    """Drop the rows that have no value and no whole time, such as the date above each day's hours."""
    no_value = " AND ".join(map(cells.is_missing, _values(layout)))
    is_unsplit = rf"regexp_matches({text(0)}, '[;|\t]|,.*,.*,')"  # A row of data that has another separator.
    is_heading = f"CASE WHEN {lacks_time} THEN {no_value} AND NOT {is_unsplit} ELSE false END"
    _date_by_headings(cells, layout, is_heading)
    if skipped := cells.skip(is_heading):
        cells.notes.append(f"Passed over: {count(skipped, 'row')} with no value and no whole time, such as a heading.")


def _date_by_headings(cells: Cells, layout: ColumnLayout, is_heading: str) -> None:
    """Give a row that has a clock and no day the day of the heading above it."""
    time = text(layout.time_column)
    clock_is_apart = len(layout.roles.get("target", ())) == 2 or "period" in layout.roles
    lacks_day = f"{time} = ''" if clock_is_apart else rf"regexp_matches({time}, '^\d\d?:\d\d')"
    if cells.first(lacks_day) is not None:
        day = f"last_value(CASE WHEN {is_heading} THEN nullif({time}, '') END IGNORE NULLS) OVER (ORDER BY row)"
        cells.replace_column(layout.time_column, f"if({lacks_day}, concat_ws(' ', {day}, {time}), {time})")
        cells.store()


def _is_comment(cells: Cells, layout: ColumnLayout) -> str:
    """SQL for a row that starts with #. A stream's name may too, so the row must hold no number and no outcome."""
    numbers = "".join(f", c{i}::VARCHAR" for i in layout.numbers)
    is_data = rf"regexp_matches(concat_ws('|', ''{numbers}), '\|\s*[-+\x{{2212}}]?[.,]?\d')"
    for outcome in layout.roles.get("outcome", ()):
        is_data += rf" OR (NOT {cells.is_missing(outcome)} AND regexp_matches({text(layout.time_column)}, '^[^#]*\d'))"
    return f"CASE WHEN starts_with({text(0)}, '#') THEN NOT ({is_data}) ELSE false END"


def _is_name(cells: Cells, column: int) -> str:
    """SQL for a cell that repeats its column's name."""
    return f"lower({text(column)}) = lower({literal(cells.header[column])})"


def _refuse_other_headers(cells: Cells, header: str, used: list[int]) -> None:
    """Refuse a second header that differs, since below it one expert's forecasts would be taken for another's."""
    if cells.first(header) is None:
        return
    for row, *names in cells.select(f"row, {', '.join(map(text, used))}", header):
        for column, name in zip(used, names, strict=True):
            if fold(name) != fold(cells.header[column]):
                problem = "is in a header that differs from the first: give the joined files the same columns, in order"
                raise cells.error(row, column, problem)
