"""Loading CSV text into a sheet: finding its header and its separator, and the line on which a row stands."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import duckdb

from hedgerow.history.read.cells import Cells
from hedgerow.history.read.layout import find_roles, lay_out
from hedgerow.history.read.options import HistoryError, ReadOptions

TITLE_LINES = 100  # The header is looked for in this many.
SEPARATORS = ",;\t|"
PIECE = 2**16  # In characters.

_LOAD = """CREATE TABLE source AS FROM read_csv($path, columns = $columns, delim = $separator, parallel = $parallel,
    auto_detect = false, header = false, quote = '"', escape = '"', null_padding = true)"""


@dataclass
class _Body:
    """The lines below the header, in a file of their own."""

    path: Path
    separator: str
    width: int
    first_line: int

    def write(self, content: str, start: int) -> None:
        """In pieces, which spares two copies of the whole text."""
        with self.path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(content[at : at + PIECE] for at in range(start, len(content), PIECE))

    def lines(self) -> Iterator[int]:
        """The line on which each row starts. DuckDB does not keep it, and passes over an unclosed quote in silence."""
        with self.path.open(encoding="utf-8", newline="") as file:
            reader, line = csv.reader(file, delimiter=self.separator, skipinitialspace=True, strict=True), 0
            try:
                for cells in reader:
                    if any(cells[self.width :]):
                        problem = "has more cells than the header: quote any cell that holds the separator"
                        raise HistoryError(f"line {self.first_line + line} {problem}")
                    if cells:
                        yield self.first_line + line
                    line = reader.line_num
            except csv.Error:
                problem = (
                    'has a quote that is not closed at the end of its cell: close it, and write one in a cell as ""'
                )
                raise HistoryError(f"line {self.first_line + line} {problem}") from None

    def check(self) -> None:
        max(self.lines(), default=0)

    def locate(self, row: int) -> str:
        return f"line {next(islice(self.lines(), row, None), self.first_line + row)}"


def load_csv(db: duckdb.DuckDBPyConnection, content: str, scratch: Path, reading: ReadOptions) -> Cells:
    if "\r" in content:
        content = content.replace("\r\n", "\n").replace("\r", "\n")
    lines = content[: 2**22].split("\n", 2 * TITLE_LINES)[: 2 * TITLE_LINES]
    at, separator, header = _find_header(lines, reading)
    if _has_row_names(header, lines[at + 1 :], separator):
        header.insert(0, "")
    header.append("")  # So that a row with a cell too many is found, and named, like any other fault.
    # Most files hold plain numbers, which are read quickest as such. A semicolon leaves the decimal mark in doubt.
    plain = [] if separator == ";" or reading.decimal == "," else lay_out(header, reading).numbers
    body = _Body(scratch, separator, len(header), first_line=at + 2)
    body.write(content, start=sum(len(line) + 1 for line in lines[: at + 1]))
    if quoted := '"' in content:
        body.check()
    try:
        _load(db, body, plain, parallel=not quoted)  # Threads cannot pad short rows where a cell may span lines.
    except duckdb.InvalidInputException:
        body.check()
        raise
    return Cells(db, header, body.locate, separator)


def _load(db: duckdb.DuckDBPyConnection, body: _Body, plain: list[int], parallel: bool) -> None:
    options = {"path": str(body.path), "separator": body.separator, "parallel": parallel}
    texts = {f"c{i}": "VARCHAR" for i in range(body.width)}
    try:
        db.execute(_LOAD, options | {"columns": texts | {f"c{i}": "DOUBLE" for i in plain}})
    except duckdb.ConversionException:
        db.execute(_LOAD, options | {"columns": texts})


def _find_header(lines: list[str], reading: ReadOptions) -> tuple[int, str, list[str]]:
    """The first line that names the target and the outcome, or else the one that comes nearest, for the message."""

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        named = len(find_roles(candidate[2], reading).keys() & {"target", "outcome"})
        is_comment = lines[candidate[0]].startswith("#")  # One above the header may list the columns too.
        return named, not is_comment if named == 2 else sum(map(bool, candidate[2]))

    candidates = [(i, mark, _cells(line, mark)) for i, line in enumerate(lines[:TITLE_LINES]) for mark in SEPARATORS]
    if not any(any(cells) for _, _, cells in candidates):
        raise HistoryError("the file is empty")
    return max(candidates, key=merit)


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip().lstrip("\ufeff") for cell in cells]


def _has_row_names(header: list[str], lines: list[str], separator: str) -> bool:
    """R's write.table starts each row with its number, in quotes, and gives that column no cell in the header."""
    first = next(filter(None, lines), "")
    return bool(re.match(r'"\d+"', first)) and len(cells := _cells(first, separator)) > len(header) and bool(cells[-1])
