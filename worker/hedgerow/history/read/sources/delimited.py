"""Loading CSV text as cells: finding its header and its separator, and the line on which a row stands."""

import csv
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import duckdb

from hedgerow.history.read.layout.columns import Header, is_index
from hedgerow.history.read.options import HistoryError
from hedgerow.history.read.sources.cells import Cells, Workspace, literal

TITLE_LINES = 100  # The header is looked for in this many.
HEAD_CHARACTERS = 2**22
FOOTER_BYTES = 2**13
SEPARATORS = ",;\t|"

_NUMERIC = re.compile(r"[-+.\u2212]?\d")
_READ = """FROM read_csv({path}, columns = {columns}, delim = {separator}, parallel = {parallel}, auto_detect = false,
    header = false, quote = '"', escape = '"', null_padding = true, buffer_size = 4194304, hive_partitioning = false)"""


@dataclass
class _Body:
    """The lines below the header, in a file of their own."""

    path: Path
    separator: str
    width: int
    first_line: int
    unit: str
    """What the user calls a line."""
    quoted: bool = False

    def write(self, pieces: Iterator[str]) -> None:
        with self.path.open("w", encoding="utf-8", newline="") as file:
            for piece in pieces:
                self.quoted = self.quoted or '"' in piece
                file.write(piece)

    def cut_long_footer(self) -> None:
        """Prose below the table may hold more separators than the header, which no row may."""
        with self.path.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - FOOTER_BYTES, 0))
            end = size
            for line in reversed(file.readlines()[1:]):
                cells = _cells(line.decode(), self.separator)
                if any(map(_NUMERIC.match, cells[: self.width - 1])):
                    break
                end -= len(line)
                if any(cells[self.width :]):
                    file.truncate(end)

    def lines(self) -> Iterator[int]:
        """The line on which each row starts. DuckDB does not keep it, and passes over an unclosed quote in silence."""
        with self.path.open(encoding="utf-8", newline="") as file:
            reader = csv.reader(file, delimiter=self.separator, skipinitialspace=True, strict=True)
            line = self.first_line
            try:
                for cells in reader:
                    if any(cells[self.width :]):
                        problem = "has more cells than the header: quote any cell that holds the separator"
                        raise HistoryError(f"line {line} {problem}")
                    if cells:
                        yield line
                    line = self.first_line + reader.line_num
            except csv.Error:
                problem = (
                    'has a quote that is not closed at the end of its cell: close it, and write one in a cell as ""'
                )
                raise HistoryError(f"line {line} {problem}") from None

    def check(self) -> None:
        max(self.lines(), default=0)

    def locate(self, row: int) -> str:
        return f"{self.unit} {next(islice(self.lines(), row, None), self.first_line + row)}"

    def query(self, plain: list[int]) -> str:
        """SQL that reads the plain columns as numbers, and the others as text."""
        types = {f"c{i}": "VARCHAR" for i in range(self.width)} | {f"c{i}": "DOUBLE" for i in plain}
        parallel = not self.quoted  # Threads cannot pad short rows where a cell may span lines.
        path = literal(str(self.path))
        return _READ.format(path=path, columns=types, separator=literal(self.separator), parallel=parallel)


def load_csv(workspace: Workspace, pieces: Iterator[str], expected: Header, unit: str = "line") -> Cells:
    """`pieces` is the text, with "\\n" to end each line."""
    head = ""
    for piece in pieces:
        head += piece
        if len(head) > HEAD_CHARACTERS or head.count("\n") > 2 * TITLE_LINES:
            break
    lines = head.split("\n", 2 * TITLE_LINES)[: 2 * TITLE_LINES]
    at, separator, header = _find_header(lines, expected)
    if _has_row_names(header, lines[at + 1 :], separator):
        header.insert(0, "")
    header.append("")  # So that a row with a cell too many is found, and named, like any other fault.
    numbers = expected.lay_out(header).numbers
    body = _Body(workspace.new_path(), separator, len(header), at + 2, unit)
    body.write(chain([head[sum(len(line) + 1 for line in lines[: at + 1]) :]], pieces))
    body.cut_long_footer()
    workspace.expect(body.path.stat().st_size)
    if body.quoted:
        body.check()
    # Most files hold plain numbers, which are read quickest as such. A semicolon leaves the decimal mark in doubt.
    plain = [] if separator == ";" or expected.options.decimal == "," else numbers
    try:
        table = _load(workspace, body, plain)
    except duckdb.InvalidInputException:
        body.check()
        raise
    return Cells(workspace, table, header, body.locate, separator)


def _load(workspace: Workspace, body: _Body, plain: list[int]) -> str:
    try:
        return workspace.store(body.query(plain), body.width)
    except duckdb.ConversionException:
        return workspace.store(body.query([]), body.width)


def _find_header(lines: list[str], expected: Header) -> tuple[int, str, list[str]]:
    """The first line that names every column that is needed, or else the one that comes nearest."""
    candidates = []
    for at, line in enumerate(lines[:TITLE_LINES]):
        for separator in SEPARATORS:
            if not any(cells := _cells(line, separator)):
                continue
            lacks = len(expected.lacks(cells))
            by_index = any(is_index(cells[i]) for i in expected.roles(cells).get("target", ()))
            is_comment = line.startswith("#")  # One above the header may list the columns too.
            if not (lacks or by_index or is_comment):
                return at, separator, cells
            words = sum(bool(cell) and not _NUMERIC.match(cell) for cell in cells)
            candidates.append(((lacks, by_index, -words), (at, separator, cells)))
    if not candidates:
        raise HistoryError("the file is empty")
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip().lstrip("\ufeff") for cell in cells]


def _has_row_names(header: list[str], lines: list[str], separator: str) -> bool:
    """R's write.table starts each row with its name, in quotes, and gives that column no cell in the header."""
    first = next(filter(None, lines), "")
    cells = _cells(first, separator)
    return bool(re.match(r'"\d[-\d :]*"', first)) and len(cells) > len(header) and bool(cells[-1])
