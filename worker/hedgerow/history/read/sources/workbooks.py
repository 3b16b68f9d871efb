"""Turning a workbook's sheet into CSV text, so that both formats are understood by the same code."""

import csv
import io
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, MergedCellsNotSupported

from hedgerow.history.read.layout.columns import ForecastHeader, Header
from hedgerow.history.read.layout.wording import fold
from hedgerow.history.read.options import HistoryError, listed, quote
from hedgerow.history.read.sources.delimited import TITLE_LINES

_HALF_A_SECOND = timedelta(milliseconds=500)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

_MergedCells = Iterator[tuple[int, int, int]]  # Each one's first row, last row and column.


def sheet_lines(path: Path, expected: Header) -> Iterator[str]:
    """The history's sheet, with a line for each row."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet, merged = _open_sheet(workbook, _choose_sheet(workbook, expected), path)
            rows = sheet.to_python(skip_empty_area=False)
            _fill_merged(rows, merged, below=_header_row(rows, expected) or 0)
    except (CalamineError, ElementTree.ParseError) as error:
        raise HistoryError(f"the workbook cannot be read ({error}): save it as CSV") from None
    mark = expected.options.decimal or "."
    for row in rows:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(_spell(cell, mark) for cell in row)
        yield line.getvalue()


def _choose_sheet(workbook: CalamineWorkbook, expected: Header) -> str:
    """The sheet that the user named, or else the only one that has the columns."""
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
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    return _header_row(sheet.to_python(skip_empty_area=False, nrows=TITLE_LINES), expected) is not None


def _header_row(rows: list[list[Any]], expected: Header) -> int | None:
    spelled = ([_spell(cell, ".") for cell in row] for row in rows[:TITLE_LINES])
    return next((at for at, row in enumerate(spelled) if not expected.lacks(row)), None)


def _fill_merged(rows: list[list[Any]], merged: _MergedCells, below: int) -> None:
    """Copy each merged cell into all the rows that it spans. The header and the titles above it are left alone."""
    for top, bottom, column in merged:
        if below < top < len(rows) and column < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]


def _open_sheet(workbook: CalamineWorkbook, name: str, path: Path) -> tuple[CalamineSheet, _MergedCells]:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False), _merged_cells_of_ods(name, path)
    return sheet, ((top, bottom, column) for (top, column), (bottom, _) in sheet.merged_cell_ranges)


def _merged_cells_of_ods(name: str, path: Path) -> _MergedCells:
    """The library does not give these for OpenDocument, so they are read from the sheet's XML."""

    def number(element: ElementTree.Element, what: str) -> int:
        given = element.get(f"{_ODS}number-{what}", "")
        return int(given) if given.isdecimal() else 1

    top = 0
    sheet = None
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_ODS}table":
                sheet = element.get(f"{_ODS}name")
            elif event == "end" and element.tag == f"{_ODS}table-row":
                if sheet == name:
                    column = 0
                    for cell in element:
                        if (height := number(cell, "rows-spanned")) > 1:
                            yield top, top + height - 1, column
                        column += number(cell, "columns-repeated")
                    top += number(element, "rows-repeated")
                element.clear()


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
