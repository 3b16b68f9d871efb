"""Turning a sheet's cells into values, row by row as the file has them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.policy import Policy
from hedgerow.events import limits
from hedgerow.history.read.cells import MISSING, Cells, Ints, is_missing, text
from hedgerow.history.read.layout import Layout, fold
from hedgerow.history.read.numbers import Floats, read_numbers
from hedgerow.history.read.options import HistoryError, ReadOptions, quote
from hedgerow.history.read.times import NONE, Times, localise, read_times


@dataclass
class Names:
    names: list[str]
    codes: Ints
    """Each row's position among the names."""


@dataclass
class Rows:
    source: Ints
    """Where each is in the sheet."""
    stream: Names
    horizon: Names
    expert: Names | None
    timezones: list[str]
    target: Times
    cutoff: Ints
    outcome: Floats
    components: list[str]
    forecasts: Floats
    """A column for each of the layout's."""

    @cached_property
    def advised(self) -> NDArray[np.bool_]:
        """Which have a forecast."""
        return np.asarray(~np.isnan(self.forecasts).all(axis=1))


def read_rows(sheet: Cells, layout: Layout, options: ReadOptions, policies: Sequence[Policy]) -> Rows:
    roles = layout.roles
    source = _keep_data(sheet, layout)
    stream = _names(sheet, roles.get("stream"), len(source), lambda name: name or "default")
    timezones = [next((p.timezone for p in policies if fnmatchcase(name, p.streams)), "UTC") for name in stream.names]
    target, cutoff = _times(sheet, layout, options, stream, timezones)
    components, numbers = list(layout.forecasts), read_numbers(sheet, layout.numbers, options.decimal)
    forecasts, outcome = numbers[: len(components)].T, numbers[-1]
    if layout.kind == "classes":
        components, outcome = _classes(sheet, roles["outcome"], components)
    expert = _experts(sheet, layout, forecasts) if layout.is_long else None
    horizon = _names(sheet, roles.get("horizon"), len(source), _horizon)
    return Rows(source, stream, horizon, expert, timezones, target, cutoff, outcome, components, forecasts)


def _keep_data(sheet: Cells, layout: Layout) -> Ints:
    """Pass over empty rows, comments, and the header where files were joined."""
    target, outcome = layout.roles["target"], layout.roles["outcome"]
    used = [*layout.roles.values(), *layout.forecasts.values()]
    usual = f"ascii(c{target}::VARCHAR) BETWEEN 48 AND 57"
    if sheet.first(f"NOT coalesce({usual}, false)") is not None:
        empty = " AND ".join(is_missing(i) for i in used)
        header = f"{_is_name(sheet, target)} AND {_is_name(sheet, outcome)}"
        if sheet.first(header) is not None:
            _refuse_other_headers(sheet, header, used)
        sheet.skip(f"CASE WHEN {usual} THEN false ELSE ({empty}) OR ({_is_comment(layout)}) OR ({header}) END")
    for i in layout.unnamed:
        if (row := sheet.first(f"c{i} IS NOT NULL AND {text(i)} != ''")) is not None:
            raise sheet.error(row, i, "has no header above it: name its column, or quote the cell that it is part of")
    source = sheet.fetch("row")
    if not len(source):
        raise HistoryError("the history has a header and no rows")
    return source


def _is_comment(layout: Layout) -> str:
    """SQL for a row that starts with #. A stream's name may too, so the row must hold no number and no outcome."""
    target, outcome = layout.roles["target"], layout.roles["outcome"]
    cells = ", ".join(f"c{i}::VARCHAR" for i in layout.numbers)
    number = rf"regexp_matches(concat_ws('|', '', {cells}), '\|\s*[-+\x{{2212}}]?[.,]?\d')"
    settles = rf"NOT {is_missing(outcome)} AND regexp_matches({text(target)}, '^[^#]*\d')"
    return f"CASE WHEN starts_with({text(0)}, '#') THEN NOT ({number} OR ({settles})) ELSE false END"


def _is_name(sheet: Cells, column: int) -> str:
    """SQL for a cell that repeats its column's name."""
    name = sheet.header[column].replace("'", "''")
    return f"lower({text(column)}) = lower('{name}')"


def _refuse_other_headers(sheet: Cells, header: str, used: list[int]) -> None:
    """Below another header, one expert's forecasts would be taken for another's."""
    rows = sheet.db.execute(f"SELECT row, {', '.join(map(text, used))} FROM cells WHERE {header}").fetchall()
    for row, *cells in rows:
        for column, cell in zip(used, cells, strict=True):
            if fold(cell) != fold(sheet.header[column]):
                problem = "is in a header that differs from the first: give the joined files the same columns, in order"
                raise sheet.error(row, column, problem)


def _names(sheet: Cells, column: int | None, rows: int, tidy: Callable[[str], str]) -> Names:
    if column is None:
        return Names([tidy("")], np.zeros(rows, np.int64))
    cells, codes = sheet.distinct(f"coalesce(c{column}::VARCHAR, '')")
    tidied = [tidy(cell.strip()) for cell in cells]
    names = sorted(set(tidied))
    too_long = np.array([len(name) > limits.NAME_LENGTH for name in tidied])[codes]
    sheet.refuse(too_long, column, f"is over {limits.NAME_LENGTH} characters long: shorten it")
    positions = {name: i for i, name in enumerate(names)}
    return Names(names, np.array([positions[name] for name in tidied], np.int64)[codes])


def _horizon(cell: str) -> str:
    return "" if cell.lower() in MISSING else _whole(cell)


def _whole(cell: str) -> str:
    """pandas writes 1.0 for 1 in a column with a gap."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)


def _times(
    sheet: Cells, layout: Layout, options: ReadOptions, stream: Names, timezones: list[str]
) -> tuple[Times, Ints]:
    columns = [layout.roles[role] for role in ("target", "cutoff") if role in layout.roles]
    target, *cutoff = read = read_times(sheet, columns, options.day_first)
    sheet.refuse(target.values == NONE, columns[0], "is no target: fill it in, or remove the row")
    for timezone in sorted(set(timezones) - {"UTC"}):
        rows = (np.array(timezones) == timezone)[stream.codes]
        for column, times in zip(columns, read, strict=True):
            localise(sheet, column, times, rows, timezone)
    if not cutoff:
        return target, np.full(len(target.values), NONE)
    problem = (
        "is not before the row's target, so the forecast could have seen its outcome: give the last time that it saw"
    )
    sheet.refuse(cutoff[0].values >= target.values, columns[1], problem)
    return target, cutoff[0].values


def _classes(sheet: Cells, column: int, classes: list[str]) -> tuple[list[str], Floats]:
    """The classes as the outcomes spell them, since a header may be in any letter case; and each row's outcome."""
    cells, codes = sheet.distinct(text(column))
    folded, spelled, positions = [fold(name) for name in classes], list(classes), []
    for cell in cells:
        if cell in classes:
            positions.append(float(classes.index(cell)))
        elif folded.count(fold(_whole(cell))) == 1:
            position = folded.index(fold(_whole(cell)))
            positions.append(position)
            if classes[position] not in cells:
                spelled[position] = min(_whole(other) for other in cells if fold(_whole(other)) == folded[position])
        else:
            positions.append(np.nan if cell.lower() in MISSING else np.inf)
    outcomes = np.array(positions, np.float64)[codes]
    known = ", ".join(map(quote, classes[:12]))
    sheet.refuse(np.isinf(outcomes), column, f"is none of the classes {known}: correct it, or add its p_ column")
    return spelled, outcomes


def _experts(sheet: Cells, layout: Layout, forecasts: Floats) -> Names:
    column, empty = layout.roles["expert"], np.isnan(forecasts)
    expert = _names(sheet, column, len(forecasts), str)
    if expert.names[0] == "":
        sheet.refuse((expert.codes == 0) & ~empty.all(axis=1), column, "names no expert: say whose forecast this is")
    return expert
