"""Loading CSV as cells.

The header and the separator are found in Python, among the first lines. The lines below the header are copied to a
scratch file in UTF-8, which DuckDB then parses. A row's line number is worked out only when an error needs it.
"""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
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
    """The word for a line in messages: a workbook has rows."""
    quoted: bool = False

    def write(self, pieces: Iterator[str]) -> None:
        with self.path.open("w", encoding="utf-8", newline="") as file:
            for piece in pieces:
                self.quoted = self.quoted or '"' in piece
                file.write(piece)

    def cut_long_footer(self) -> None:
        """Cut off prose below the table if it has more separators than the header, since DuckDB would refuse it."""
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
        """The line on which each row starts. Raises for a row that is too long, or has an unclosed quote."""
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
        """Raise for the first malformed line. DuckDB passes over an unclosed quote in silence."""
        max(self.lines(), default=0)

    def locate(self, row: int) -> str:
        return f"{self.unit} {next(islice(self.lines(), row, None), self.first_line + row)}"

    def query(self, plain: list[int]) -> str:
        """SQL that reads the plain columns as numbers, and the others as text."""
        types = {f"c{i}": "VARCHAR" for i in range(self.width)} | {f"c{i}": "DOUBLE" for i in plain}
        parallel = not self.quoted  # Threads cannot pad short rows where a cell may span lines.
        path = literal(str(self.path))
        return _READ.format(path=path, columns=types, separator=literal(self.separator), parallel=parallel)


def decode(pieces: Iterator[bytes], encoding: str) -> Iterator[str]:
    """Decode strictly, and end each line with "\\n". Raises `HistoryError`, with the line, for any other encoding."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line = 1
    try:
        for piece in chain(pieces, [b""]):
            decoded = decoder.decode(piece, final=not piece)
            line += decoded.count("\n")
            yield decoded
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        raise _not_text(line + len(re.findall(r"\r\n?|\n", before)), encoding) from None


def _not_text(line: int, encoding: str) -> HistoryError:
    advice = "name the file's encoding, as in --encoding cp1252, shift_jis or utf-16, or save it as CSV in UTF-8"
    return HistoryError(f"line {line} is not {encoding.upper()} text: {advice}")


def load_csv(workspace: Workspace, pieces: Iterator[str], expected: Header, unit: str = "line") -> Cells:
    """Load text that comes in pieces of any size, with "\\n" to end each line."""
    head = ""
    for piece in pieces:
        head += piece
        if len(head) > HEAD_CHARACTERS or head.count("\n") > 2 * TITLE_LINES:
            break
    lines = head.split("\n", 2 * TITLE_LINES)[: 2 * TITLE_LINES]
    if "\0" in lines[0]:
        raise _not_text(1, expected.options.encoding)
    at, separator, header = _find_header(lines, expected)
    if _has_row_names(header, lines[at + 1 :], separator):
        header.insert(0, "")
    header.append("")  # So that a row with a cell too many is found, and named, like any other fault.
    body = _Body(workspace.new_path(), separator, len(header), at + 2, unit)
    body.write(chain([head[sum(len(line) + 1 for line in lines[: at + 1]) :]], pieces))
    body.cut_long_footer()
    workspace.expect(body.path.stat().st_size)
    # Most files hold plain numbers, which are read quickest as such. A semicolon leaves the decimal mark in doubt.
    plain = [] if separator == ";" or expected.options.decimal == "," else _number_columns(header, expected)
    try:
        table = _load(workspace, body, plain)
    except HistoryError:
        if expected.lacks(header):  # Then the line that was taken for the header is the likelier fault.
            expected.lay_out(header)
        raise
    return Cells(workspace, table, header, body.locate, separator)


def _number_columns(header: list[str], expected: Header) -> list[int]:
    """The columns that should hold numbers, as far as the header alone shows.

    A header that cannot be laid out is not refused yet, since later steps may add a column that it lacks.
    """
    with suppress(HistoryError):
        return expected.lay_out(header).numbers
    return []


def _load(workspace: Workspace, body: _Body, plain: list[int]) -> str:
    if body.quoted:
        body.check()
    try:
        with suppress(duckdb.ConversionException):
            return workspace.store(body.query(plain), body.width)
        return workspace.store(body.query([]), body.width)
    except duckdb.InvalidInputException:
        body.check()
        raise


def _find_header(lines: list[str], expected: Header) -> tuple[int, str, list[str]]:
    """The first line that names every column that is needed, or else the one that comes nearest."""
    candidates = []
    for at, line in enumerate(lines[:TITLE_LINES]):
        for separator in SEPARATORS:
            if not any(cells := _cells(line, separator)):
                continue
            lacks = len(expected.lacks(cells))
            by_index = any(is_index(cells[i]) for i in expected.roles(cells).get("target", ()))
            is_comment = line.lstrip("\ufeff").startswith("#")  # One above the header may list the columns too.
            if not (lacks or by_index or is_comment):
                return at, separator, cells
            words = sum(bool(cell) and not _NUMERIC.match(cell) for cell in cells)
            candidates.append(((lacks, by_index, -words), (at, separator, cells)))
    if not candidates:
        raise HistoryError("the file is empty")
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.lstrip("\ufeff")], delimiter=separator, skipinitialspace=True))
    return [cell.strip().lstrip("\ufeff") for cell in cells]


def _has_row_names(header: list[str], lines: list[str], separator: str) -> bool:
    """R's write.table starts each row with its name, in quotes, and gives that column no cell in the header."""
    first = next(filter(None, lines), "")
    cells = _cells(first, separator)
    return bool(re.match(r'"\d[-\d :]*"', first)) and len(cells) > len(header) and bool(cells[-1])
