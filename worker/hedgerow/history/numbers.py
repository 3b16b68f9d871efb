"""Reading numbers. A history has one decimal mark, which is settled from all of its number columns together."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import limits
from hedgerow.history.reading import quote
from hedgerow.history.sheet import Sheet, is_missing, text

Floats = NDArray[np.float64]

_SPACES = " ''\u2019\u00a0\u202f\u2009"  # They group thousands under either mark. SQL doubles the apostrophe.


def read_numbers(sheet: Sheet, columns: Sequence[int], decimal: str | None) -> list[Floats]:
    """Each column's numbers, with NaN where a cell is empty."""
    # Most files need no more than a cast. A cell that fails it reads as infinite, which no valid one is.
    plain = "CASE WHEN c{0} IS NULL THEN 'nan'::DOUBLE ELSE coalesce(try_cast(c{0} AS DOUBLE), {1}) END"
    fallback = "CASE WHEN {} THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END"
    numbers = {i: sheet.fetch(plain.format(i, fallback.format(is_missing(i)))) for i in columns}
    written = [i for i in columns if sheet.is_text(i)]
    if decimal == "," or sheet.separator == ";" or any(np.isinf(numbers[i]).any() for i in written):
        mark = decimal or _decimal_mark(sheet, written)
        numbers |= {i: sheet.fetch(f"coalesce({_number(i, mark)}, {fallback.format(is_missing(i))})") for i in written}
    for i in columns:
        advice = "correct it, empty it, or leave the column out with --ignore-column"
        sheet.refuse(np.isinf(numbers[i]), i, f"is not a number: {advice}")
        sheet.refuse(np.abs(numbers[i]) > limits.LARGEST_NUMBER, i, f"is beyond {limits.LARGEST_NUMBER:g}: correct it")
    return [numbers[i] for i in columns]


def _number(column: int, mark: str) -> str:
    """SQL for a cell's number under this decimal mark, or NULL."""
    cell, groups = f"replace({text(column)}, '\u2212', '-')", _SPACES + ("," if mark == "." else ".")
    whole = rf"\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+"
    pattern = rf"[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    digits = f"translate({cell}, '{mark}{groups}', '.')"
    return f"CASE WHEN regexp_full_match({cell}, '{pattern}') THEN try_cast({digits} AS DOUBLE) END"


def _decimal_mark(sheet: Sheet, columns: Sequence[int]) -> str:
    """The mark of the first cell that can be read in only one way."""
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
