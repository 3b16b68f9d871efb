"""Opening a CSV file, a Parquet file or a data frame as a sheet."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import charset_normalizer
import duckdb

from hedgerow.history.layout import find_roles
from hedgerow.history.reading import HistoryError, Reading
from hedgerow.history.sheet import Sheet, connect

LARGEST_FILE_BYTES = 2**31  # Once unzipped.
TITLE_LINES = 100  # The header is looked for in this many.
SEPARATORS = ",;\t|"


@contextmanager
def open_sheet(source: Any, reading: Reading) -> Iterator[Sheet]:
    """`source` is a path, or a pandas or polars frame."""
    with TemporaryDirectory(prefix="hedgerow-") as scratch, connect(scratch) as db:
        try:
            if isinstance(source, str | PathLike):
                yield _file(db, Path(source), Path(scratch, "history"), reading)
            else:
                yield _frame(db, source)
        except (duckdb.InvalidInputException, duckdb.IOException, csv.Error) as error:
            cause = re.split(r"\n+Possible", str(error))[0].replace(str(Path(scratch, "history")), "the file")
            raise HistoryError(f"the history cannot be read: {cause[:400]}") from None


def _file(db: duckdb.DuckDBPyConnection, path: Path, copy: Path, reading: Reading) -> Sheet:
    """DuckDB reads a copy, since it takes only UTF-8, and takes a path for a pattern or a URL."""
    content = _content(path)
    if content.startswith(b"PAR1"):
        copy.write_bytes(content)
        table = db.read_parquet(str(copy))
        return _typed(db, table, table.columns, first_row=1)
    decoded = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None or content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise HistoryError(f"{path} is neither CSV nor Parquet: save it as CSV, in UTF-8")
    return _csv(db, str(decoded), copy, reading)


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = (gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(LARGEST_FILE_BYTES + 1)  # noqa: SIM115
    except (OSError, EOFError, zlib.error) as error:
        raise HistoryError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(content) > LARGEST_FILE_BYTES:
        raise HistoryError(f"{path} holds more than {LARGEST_FILE_BYTES >> 30} GiB: split it by stream")
    return content


def with_index(frame: Any) -> Any:
    """A pandas frame with its index as columns, if that has a name."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _frame(db: duckdb.DuckDBPyConnection, frame: Any) -> Sheet:
    if hasattr(frame, "iloc"):
        frame = with_index(frame)
        table = db.from_df(frame.set_axis([f"c{i}" for i in range(frame.shape[1])], axis=1))
    elif hasattr(frame, "__arrow_c_stream__"):
        table = db.from_arrow(frame.__arrow_c_stream__())
    else:
        raise HistoryError(f"a history is a path, or a pandas or polars DataFrame, not {type(frame).__name__}")
    return _typed(db, table, list(map(str, getattr(frame, "column_names", frame.columns))), first_row=0)


def _typed(db: duckdb.DuckDBPyConnection, table: duckdb.DuckDBPyRelation, header: list[str], first_row: int) -> Sheet:
    casts = ["::VARCHAR" if kind.id == "enum" else "" for kind in table.types]
    table.project(", ".join(f"#{i + 1}{cast} AS c{i}" for i, cast in enumerate(casts))).create("source")
    return Sheet(db, [name.strip() for name in header], lambda row: f"row {row + first_row}")


def _csv(db: duckdb.DuckDBPyConnection, content: str, copy: Path, reading: Reading) -> Sheet:
    if "\r" in content:
        content = content.replace("\r\n", "\n").replace("\r", "\n")
    lines = content[: 2**22].split("\n", TITLE_LINES + 20)[: TITLE_LINES + 20]
    at, separator, header = _find_header(lines, reading)
    if _has_row_names(header, [_cells(line, separator) for line in lines[at + 1 :] if line.strip()]):
        header.insert(0, "")
    header.append("")  # So that a row with a cell too many is found, and named, like any other fault.
    copy.write_text(content[sum(len(line) + 1 for line in lines[: at + 1]) :], "utf-8", newline="")
    db.execute(
        """CREATE TABLE source AS FROM read_csv($path, columns = $columns, delim = $separator, parallel = $parallel,
           auto_detect = false, header = false, quote = '"', escape = '"', null_padding = true)""",
        {
            "path": str(copy),
            "columns": {f"c{i}": "VARCHAR" for i in range(len(header))},
            "separator": separator,
            "parallel": '"' not in content,  # Threads cannot pad short rows where a cell may span lines.
        },
    )
    return Sheet(db, header, lambda row: f"line {at + 1 + _line_of(row, copy, separator)}", separator)


def _find_header(lines: list[str], reading: Reading) -> tuple[int, str, list[str]]:
    """The first line that names the target and the outcome, or else the one that comes nearest, for the message."""

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        named = len(find_roles(candidate[2], reading).keys() & {"target", "outcome"})
        return named, 0 if named == 2 else sum(map(bool, candidate[2]))

    candidates = [(i, mark, _cells(line, mark)) for i, line in enumerate(lines[:TITLE_LINES]) for mark in SEPARATORS]
    if not any(any(cells) for _, _, cells in candidates):
        raise HistoryError("the file is empty")
    return max(candidates, key=merit)


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip().lstrip("\ufeff") for cell in cells]


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R's write.table numbers the rows, and gives that column no cell in the header."""
    return (
        bool(rows)
        and all(len(row) == len(header) + 1 and row[0].isdigit() for row in rows)
        and any(row[-1] for row in rows)
    )


def _line_of(row: int, path: Path, separator: str) -> int:
    """DuckDB numbers rows, and passes over empty lines."""
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file, delimiter=separator)
        return next((reader.line_num for _ in islice(filter(None, reader), row, None)), row + 1)
