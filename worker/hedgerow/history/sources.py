"""Opening a CSV file, a Parquet file or a data frame as a sheet."""

import csv
import gzip
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import charset_normalizer
import duckdb

from hedgerow.history.delimited import load_csv
from hedgerow.history.reading import HistoryError, Reading
from hedgerow.history.sheet import Sheet, connect

LARGEST_FILE_BYTES = 2**31  # Once unzipped.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # The first that fits is right. The likeliest-looking one often is not.


@contextmanager
def open_sheet(source: Any, reading: Reading) -> Iterator[Sheet]:
    """`source` is a path, or a pandas or polars frame."""
    with TemporaryDirectory(prefix="hedgerow-") as scratch, connect(scratch) as db:
        try:
            if isinstance(source, str | PathLike):
                yield _file(db, Path(source), Path(scratch, "history"), reading)
            else:
                yield _frame(db, source)
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException, csv.Error) as error:
            cause = re.split(r"\n+Possible", str(error))[0].replace(str(Path(scratch, "history")), "the file")
            raise HistoryError(f"the history cannot be read: {cause[:400]}") from None


def _file(db: duckdb.DuckDBPyConnection, path: Path, copy: Path, reading: Reading) -> Sheet:
    """DuckDB reads a copy, since it takes only UTF-8, and takes a path for a pattern or a URL."""
    content = _content(path)
    if content.startswith(b"PAR1"):
        copy.write_bytes(content)
        table = db.read_parquet(str(copy))
        return _typed(db, table, table.columns, first_row=1)
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf)
    decoded = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if decoded is None or content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise HistoryError(f"{path} is neither CSV nor Parquet: save it as CSV, in UTF-8")
    return load_csv(db, str(decoded), copy, reading)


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
        plain = frame.set_axis([f"c{i}" for i in range(frame.shape[1])], axis=1)
        periods = [name for name in plain if plain[name].dtype.name.startswith("period")]
        table = db.from_df(plain.assign(**{name: plain[name].dt.start_time for name in periods}))
    elif hasattr(frame, "__arrow_c_stream__"):
        table = db.from_arrow(frame.__arrow_c_stream__())
    else:
        raise HistoryError(f"a history is a path, or a pandas or polars DataFrame, not {type(frame).__name__}")
    return _typed(db, table, list(map(str, getattr(frame, "column_names", frame.columns))), first_row=0)


def _typed(db: duckdb.DuckDBPyConnection, table: duckdb.DuckDBPyRelation, header: list[str], first_row: int) -> Sheet:
    casts = ["::VARCHAR" if kind.id == "enum" else "" for kind in table.types]
    table.project(", ".join(f"#{i + 1}{cast} AS c{i}" for i, cast in enumerate(casts))).create("source")
    return Sheet(db, [name.strip() for name in header], lambda row: f"row {row + first_row}")
