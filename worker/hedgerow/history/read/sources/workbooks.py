"""A workbook's sheet as CSV text, so that it is understood as it would be if it were saved so."""

import csv
import io
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from hedgerow.history.read.layout.columns import ForecastHeader, Header, fold
from hedgerow.history.read.options import HistoryError, listed, quote
from hedgerow.history.read.sources.delimited import TITLE_LINES

_HALF_A_SECOND = timedelta(milliseconds=500)


def sheet_lines(path: Path, expected: Header) -> Iterator[str]:
    """A line for each row."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            rows = _rows(workbook, _choose_sheet(workbook, expected))
    except CalamineError as error:
        raise HistoryError(f"the workbook cannot be read ({error}): save it as CSV") from None
    mark = expected.options.decimal or "."
    for row in rows:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(_spell(cell, mark) for cell in row)
        yield line.getvalue()


def _choose_sheet(workbook: CalamineWorkbook, expected: Header) -> str:
    """The one that is named, or else the only one that has the columns."""
    names = workbook.sheet_names
    asked = expected.options.sheet
    named = [name for name in names if asked and fold(name) == fold(asked)]
    if asked and isinstance(expected, ForecastHeader):
        if not named:
            raise HistoryError(f"there is no sheet {quote(asked)}: the sheets are {listed(names)}")
        return named[0]
    if len(names) == 1:
        return names[0]
    fitting = [name for name in names if _has_columns(workbook, name, expected)]
    fitting = [name for name in fitting if name in named] or fitting
    if len(fitting) != 1:
        problem = "several sheets have" if fitting else "no sheet has"
        advice = "with --sheet, and its columns with --target-column and --outcome-column"
        raise HistoryError(f"{problem} a history's columns: name one of {listed(fitting or names)} {advice}")
    return fitting[0]


def _has_columns(workbook: CalamineWorkbook, name: str, expected: Header) -> bool:
    rows = _rows(workbook, name, TITLE_LINES)
    return any(not expected.lacks([_spell(cell, ".") for cell in row]) for row in rows)


def _rows(workbook: CalamineWorkbook, sheet: str, most: int | None = None) -> list[list[Any]]:
    return workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False, nrows=most)


def _spell(cell: Any, mark: str) -> str:
    match cell:
        case float():
            return repr(cell).removesuffix(".0").replace(".", mark)
        case datetime() if cell.microsecond in (1000, 999_000):  # A fraction of a day is not exact.
            return str((cell + _HALF_A_SECOND).replace(microsecond=0))
        case timedelta():  # Such as 24:00.
            minutes = round(cell.total_seconds() / 60)
            return f"{minutes // 60:02}:{minutes % 60:02}"
    return " ".join(str(cell).splitlines())
