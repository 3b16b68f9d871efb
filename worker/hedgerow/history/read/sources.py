"""Opening a CSV file, a Parquet file or a data frame as a sheet."""

import csv
import gzip
import io
import math
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import charset_normalizer
import duckdb

from hedgerow.history.read.cells import Cells, connect
from hedgerow.history.read.delimited import load_csv
from hedgerow.history.read.options import HistoryError, ReadOptions

LARGEST_FILE_BYTES = 2**31  # Once unzipped.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # The first that fits is right. The likeliest-looking one often is not.

_POLARS_CASTS = {"Null": str, "Int128": str, "UInt128": str, "Float16": float}  # DuckDB takes none of these.
_MIXED_OBJECTS = ("mixed", "mixed-integer", "date", "datetime")  # Times may mix those with and without an offset.


@contextmanager
def open_cells(source: Any, options: ReadOptions) -> Iterator[Cells]:
    """`source` is a path, or a pandas or polars frame."""
    with TemporaryDirectory(prefix="hedgerow-") as scratch, connect(scratch) as db:
        try:
            if isinstance(source, str | PathLike):
                yield _file(db, Path(source), Path(scratch, "history"), options)
            else:
                yield _frame(db, source)
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException, csv.Error) as error:
            cause = re.split(r"\n+Possible", str(error))[0].replace(str(Path(scratch, "history")), "the file")
            raise HistoryError(f"the history cannot be read: {cause[:400]}") from None


def _file(db: duckdb.DuckDBPyConnection, path: Path, copy: Path, options: ReadOptions) -> Cells:
    """DuckDB reads a copy, since it takes only UTF-8, and takes a path for a pattern or a URL."""
    content = _content(path)
    if content.startswith(b"PAR1"):
        copy.write_bytes(content)
        return _typed(db, db.read_parquet(str(copy)), _parquet_header(db, copy), first_row=1)
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf)
    decoded = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if decoded is None or content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise HistoryError(f"{path} is neither CSV nor Parquet: save it as CSV, in UTF-8")
    return load_csv(db, str(decoded), copy, options)


def _parquet_header(db: duckdb.DuckDBPyConnection, path: Path) -> list[str]:
    """From the file's schema, since DuckDB renames columns that differ only in letter case."""
    header, nested = [], 0
    for name, children in db.execute("SELECT name, num_children FROM parquet_schema(?)", [str(path)]).fetchall()[1:]:
        if not nested:
            header.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    return header


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE_BYTES + 1)
        if content.startswith(b"\x1f\x8b") and len(content) <= LARGEST_FILE_BYTES:
            with gzip.open(io.BytesIO(content)) as unzipped:
                content = unzipped.read(LARGEST_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HistoryError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(content) > LARGEST_FILE_BYTES:
        raise HistoryError(f"{path} holds more than {LARGEST_FILE_BYTES >> 30} GiB: split it by stream")
    return content


def comes_from(source: Any, library: str) -> bool:
    return library in sys.modules and isinstance(source, sys.modules[library].DataFrame)


def with_index(frame: Any) -> Any:
    """A pandas frame with its index as columns, if that has a name."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _frame(db: duckdb.DuckDBPyConnection, frame: Any) -> Cells:
    if comes_from(frame, "pandas"):
        frame = with_index(frame)
        plain = frame.set_axis([f"c{i}" for i in range(frame.shape[1])], axis=1)
        # A column of objects would take the type of a sample of its cells, and the others would be rounded to fit.
        db.execute(f"SET pandas_analyze_sample = {len(frame) + 1}")
        table = db.from_df(plain.assign(**dict(_recast(plain))))
    elif comes_from(frame, "polars"):
        casts = {name: _POLARS_CASTS[str(kind)] for name, kind in frame.schema.items() if str(kind) in _POLARS_CASTS}
        table = db.from_arrow(frame.cast(casts).__arrow_c_stream__())
    elif hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"):
        table = db.from_arrow(frame.__arrow_c_stream__())
    else:
        raise HistoryError(f"a history is a path, or a pandas or polars DataFrame, not {type(frame).__name__}")
    return _typed(db, table, list(map(str, getattr(frame, "column_names", frame.columns))), first_row=0)


def _recast(frame: Any) -> Iterator[tuple[str, Any]]:
    """The pandas columns that DuckDB cannot take, in types that it can."""
    for name, column in frame.items():
        kind = getattr(column.dtype, "categories", column).dtype.name
        if kind.startswith("period"):
            yield name, column.dt.start_time
        elif kind.startswith(("interval", "complex", "Sparse")):
            yield name, column.astype(object)
        elif kind == "object" and sys.modules["pandas"].api.types.infer_dtype(column) in _MIXED_OBJECTS:
            yield name, column.astype("string")


def _typed(db: duckdb.DuckDBPyConnection, table: duckdb.DuckDBPyRelation, header: list[str], first_row: int) -> Cells:
    casts = ["::VARCHAR" if kind.id == "enum" else "" for kind in table.types]
    table.project(", ".join(f"#{i + 1}{cast} AS c{i}" for i, cast in enumerate(casts))).create("source")
    return Cells(db, [name.strip() for name in header], lambda row: f"row {row + first_row}")
