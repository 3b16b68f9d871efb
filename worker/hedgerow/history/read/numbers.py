"""Reading numbers. A history has one decimal mark, which is settled from all of its number columns together."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from hedgerow.events import limits
from hedgerow.history.read.cells import Cells, is_missing, text
from hedgerow.history.read.options import quote

Floats = NDArray[np.float64]

_SPACES = " ''\u2019\u00a0\u202f\u2009"  # They group thousands under either mark. SQL doubles the apostrophe.


def read_numbers(sheet: Cells, columns: Sequence[int], decimal: str | None) -> Floats:
    """A row of numbers for each column, with NaN where a cell is empty."""
    written = [i for i in columns if sheet.is_text(i)]
    # Most files need no more than a cast.
    mark = decimal or (_decimal_mark(sheet, written) if sheet.separator == ";" else None)
    numbers = _fetch_all(sheet, columns, mark)
    if mark is None and written and np.isinf(numbers).any():
        mark = _decimal_mark(sheet, written)
        numbers = _fetch_all(sheet, columns, mark)
    for row, i in zip(numbers, columns, strict=True):
        if np.isinf(row).any() and sheet.is_text(i):
            row[:] = _reconsider(sheet, i, row, mark or ".")
        advice = "correct it or empty it. For a column that is no expert, use --ignore-column or, say, --stream-column"
        sheet.refuse(np.isinf(row), i, f"is not a number: {advice}")
        sheet.refuse(np.abs(row) > limits.LARGEST_NUMBER, i, f"is beyond {limits.LARGEST_NUMBER:g}: correct it")
    return numbers


def _fetch_all(sheet: Cells, columns: Sequence[int], mark: str | None) -> Floats:
    def expression(i: int) -> str:
        if sheet.is_double(i):
            return f"coalesce(c{i}, 'nan'::DOUBLE)"
        return _or_missing(i, _number(i, mark) if mark and sheet.is_text(i) else f"try_cast(c{i} AS DOUBLE)")

    return np.stack(sheet.fetch_all(list(map(expression, columns))))


def _reconsider(sheet: Cells, column: int, numbers: Floats, mark: str) -> Floats:
    """A column with a cell that is no number may have another decimal mark, or hold only truth values."""
    other = _number(column, "," if mark == "." else ".")
    if (row := sheet.first(f"({_number(column, mark)}) IS NULL AND ({other}) IS NOT NULL")) is not None:
        raise sheet.error(row, column, f"does not fit the file's decimal mark, {quote(mark)}: use one mark throughout")
    if np.isfinite(numbers).any():
        return numbers
    return sheet.fetch(_or_missing(column, f"CASE lower({text(column)}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"))


def _or_missing(column: int, number: str) -> str:
    """A cell that is neither a number nor empty reads as infinite, which no valid one is."""
    otherwise = f"CASE WHEN c{column} IS NULL THEN 'nan' WHEN {is_missing(column)} THEN 'nan' ELSE 'inf' END"
    return f"coalesce({number}, ({otherwise})::DOUBLE)"


def _number(column: int, mark: str) -> str:
    """SQL for a cell's number under this decimal mark, or NULL."""
    cell, groups = f"replace({text(column)}, '\u2212', '-')", _SPACES + ("," if mark == "." else ".")
    whole = rf"\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+"
    pattern = rf"[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    digits = f"translate({cell}, '{mark}{groups}', '.')"
    plain = f"CASE WHEN NOT contains(c{column}, '{groups[-1]}') THEN replace(c{column}, '{mark}', '.') END"
    grouped = f"CASE WHEN regexp_full_match({cell}, '{pattern}') THEN {digits} END"
    return f"coalesce(try_cast({plain} AS DOUBLE), try_cast({grouped} AS DOUBLE))"


def _has_mark(column: int) -> str:
    return f"coalesce(bool_or(contains(c{column}, '.') OR contains(c{column}, ',')), false)"


def _decimal_mark(sheet: Cells, columns: Sequence[int]) -> str:
    """The mark of the first cell that can be read in only one way."""
    marked = sheet.fetch_all(list(map(_has_mark, columns)))
    columns = list(compress(columns, marked))  # The others cannot tell, and each would cost two queries.
    for i in columns:
        point, comma = _number(i, "."), _number(i, ",")
        if (row := sheet.first(f"(({point}) IS NULL) != (({comma}) IS NULL)")) is not None:
            return "." if sheet.first(f"row = {row} AND ({comma}) IS NULL") is not None else ","
    for i in columns:
        doubtful = "true" if sheet.separator == ";" else f"contains(c{i}, ',')"
        if (row := sheet.first(f"{doubtful} AND ({_number(i, '.')}) != ({_number(i, ',')})")) is not None:
            options = f"--decimal {quote('.')} or --decimal {quote(',')}"
            raise sheet.error(row, i, f"could have a decimal mark or a thousands separator: choose with {options}")
    return "."
