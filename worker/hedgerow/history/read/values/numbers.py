"""Reading numbers.

A table has one decimal mark, which is settled from all of its number columns together. DuckDB parses the cells, and
gives NaN for a missing value and infinity for a cell that is no number, which is then refused with its line.
"""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from hedgerow.history.read.arrays import Floats
from hedgerow.history.read.options import quote
from hedgerow.history.read.sources.cells import QUERY_WIDTH, Cells, text

_SPACES = " ''\u2019\u00a0\u202f\u2009"  # They group thousands under either mark. SQL doubles the apostrophe.


def read_numbers(cells: Cells, groups: Sequence[Sequence[int]], decimal: str | None) -> list[Floats]:
    """A table for each group of columns, with NaN where a cell is missing."""
    written = [i for columns in groups for i in columns if cells.type_of(i) == "VARCHAR"]
    # Most files need no more than a cast.
    mark = decimal or (_decimal_mark(cells, written) if cells.separator == ";" else None)
    tables = [_fetch(cells, columns, mark) for columns in groups]
    if mark is None and written and any(np.isinf(table).any() for table in tables):
        mark = _decimal_mark(cells, written)
        tables.clear()  # So that both attempts are not held at once.
        tables += [_fetch(cells, columns, mark) for columns in groups]
    for table, columns in zip(tables, groups, strict=True):
        for word in cells.missing_words:
            if re.fullmatch(r"[-+]?\d+([.,]\d*)?", word):  # Such as -999, which is missing however it is written.
                table[table == float(word.replace(",", "."))] = np.nan
        if np.isinf(table).any():
            for numbers, column in zip(table.T, columns, strict=True):
                _check(cells, column, numbers, mark or ".")
    return tables


def _fetch(cells: Cells, columns: Sequence[int], mark: str | None) -> Floats:
    def expression(i: int) -> str:
        if cells.type_of(i) != "VARCHAR":
            return f"CASE WHEN isfinite(c{i}::DOUBLE) THEN c{i}::DOUBLE ELSE 'nan'::DOUBLE END"
        number = _number(i, mark) if mark else f"try_cast(c{i} AS DOUBLE)"
        is_word = f"contains(c{i}, 'f') OR contains(c{i}, 'F')"  # A cast takes "inf" for a number.
        return _or_missing(cells, i, f"CASE WHEN {is_word} THEN NULL ELSE {number} END")

    return cells.fetch_numbers(list(map(expression, columns)))


def _check(cells: Cells, column: int, numbers: Floats, mark: str) -> None:
    """Refuse a cell that is no number, and name the likely cause. A column of truth values is converted in place."""
    if np.isinf(numbers).any():
        other = _number(column, "," if mark == "." else ".")
        if (row := cells.first(f"({_number(column, mark)}) IS NULL AND ({other}) IS NOT NULL")) is not None:
            problem = f"does not fit the file's decimal mark, {quote(mark)}: use one mark throughout"
            raise cells.error(row, column, problem)
        if not np.isfinite(numbers).any():
            truth = f"CASE lower({text(column)}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
            numbers[:] = cells.fetch(_or_missing(cells, column, truth))
    advice = (
        "correct it, or if it stands for a missing value, use --missing. "
        "For a column that is no expert, use --expert, --ignore-column or, say, --stream-column or --expert-column"
    )
    cells.refuse(np.isinf(numbers), column, f"is not a number: {advice}")


def _or_missing(cells: Cells, column: int, number: str) -> str:
    """SQL for the number, or NaN if the cell is missing, or infinity if it is neither."""
    otherwise = f"CASE WHEN c{column} IS NULL THEN 'nan' WHEN {cells.is_missing(column)} THEN 'nan' ELSE 'inf' END"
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


def _decimal_mark(cells: Cells, columns: Sequence[int]) -> str:
    """The mark of the first cell that can be read in only one way."""
    batches = [columns[at : at + QUERY_WIDTH] for at in range(0, len(columns), QUERY_WIDTH)]
    marked = [found for batch in batches for found in cells.select(", ".join(map(_has_mark, batch)))[0]]
    columns = list(compress(columns, marked))  # The others cannot tell, and each would cost two queries.
    for i in columns:
        point, comma = _number(i, "."), _number(i, ",")
        if (row := cells.first(f"(({point}) IS NULL) != (({comma}) IS NULL)")) is not None:
            return "." if cells.first(f"row = {row} AND ({comma}) IS NULL") is not None else ","
    for i in columns:
        doubtful = "true" if cells.separator == ";" else f"contains(c{i}, ',')"
        if (row := cells.first(f"{doubtful} AND ({_number(i, '.')}) != ({_number(i, ',')})")) is not None:
            options = f"--decimal {quote('.')} or --decimal {quote(',')}"
            raise cells.error(row, i, f"could have a decimal mark or a thousands separator: choose with {options}")
    return "."
