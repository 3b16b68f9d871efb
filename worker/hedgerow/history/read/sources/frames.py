"""Loading a data frame, a Parquet file or an Arrow file as cells. Numbers keep their type, and the rest is text."""

import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb

from hedgerow.history.read.options import HistoryError, NothingToReadError
from hedgerow.history.read.sources.cells import Cells, Workspace, literal

SMALL_CELLS = 2**17

_EVERY_ROW = 2**40
_POLARS_CASTS = {"Null": str, "Int128": str, "UInt128": str, "Float16": float}  # DuckDB takes none of these.
_MIXED_OBJECTS = ("mixed", "mixed-integer", "date", "datetime")  # Times may mix those with and without an offset.
_NUMBER_TYPES = ("double", "float", "decimal", "bigint", "integer", "smallint", "tinyint", "boolean")


def comes_from(source: Any, library: str) -> bool:
    """Whether the source is a frame of this library, which is not imported to find out."""
    module = sys.modules.get(library)
    return module is not None and isinstance(source, module.DataFrame)


def is_small_frame(source: Any) -> bool:
    """Whether the source is a frame that needs neither several threads nor room on disk."""
    return (comes_from(source, "pandas") or comes_from(source, "polars")) and math.prod(source.shape) <= SMALL_CELLS


def with_index(frame: Any) -> Any:
    """A pandas frame with its index as columns, if that has a name or holds times."""
    if frame.index.names == [None] and frame.index.inferred_type.startswith(("date", "period")):
        return frame.reset_index(names="", allow_duplicates=True)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def load_frame(workspace: Workspace, frame: Any) -> Cells:
    db = workspace.db
    if getattr(frame, "shape", None) == (0, 0):
        raise NothingToReadError("the frame has no columns and no rows")
    if comes_from(frame, "pandas"):
        frame = with_index(frame)
        plain = frame.set_axis([f"c{i}" for i in range(frame.shape[1])], axis=1)
        # A column of objects would take the type of a sample of its cells, and the others would be rounded to fit.
        # The setting holds for the whole database, which other threads may share, so it never varies.
        db.execute(f"SET pandas_analyze_sample = {_EVERY_ROW}")
        table = db.from_df(plain.assign(**dict(_recast(plain))))
    elif comes_from(frame, "polars"):
        casts = {name: _POLARS_CASTS[str(kind)] for name, kind in frame.schema.items() if str(kind) in _POLARS_CASTS}
        table = db.from_arrow(frame.cast(casts).__arrow_c_stream__())
    elif hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"):
        table = db.from_arrow(frame.__arrow_c_stream__())
    else:
        raise HistoryError(f"a history is a path, or a pandas or polars DataFrame, not {type(frame).__name__}")
    return _load(workspace, table, list(map(str, getattr(frame, "column_names", frame.columns))), first_row=0)


def unpacked_bytes(workspace: Workspace, path: Path) -> int:
    """A Parquet file's size once loaded. A cell counts as 8 bytes or more, however well it was compressed."""
    query = "SELECT coalesce(sum(greatest(8 * num_values::HUGEINT, total_uncompressed_size)), 0) FROM parquet_metadata"
    return int(workspace.db.execute(f"{query}({literal(str(path))})").fetchall()[0][0])


def load_parquet(workspace: Workspace, path: Path) -> Cells:
    """The header comes from the file's schema, since DuckDB renames columns that differ only in letter case."""
    schema = workspace.db.execute(f"SELECT name, num_children FROM parquet_schema({literal(str(path))})").fetchall()
    workspace.expect(2 * path.stat().st_size)  # It is compressed.
    header = []
    nested = 0
    for name, children in schema[1:]:
        if not nested:
            header.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    return _load(workspace, workspace.db.read_parquet(str(path), hive_partitioning=False), header, first_row=1)


def load_arrow(workspace: Workspace, path: Path, is_file: bool, spend: Callable[[int], None]) -> Cells:
    """Load Arrow's file format, or its stream format. `spend` is told each batch's size, and raises past the limit."""
    import pyarrow  # Few histories need it.

    try:
        with pyarrow.OSFile(str(path)) as file:
            reader = pyarrow.ipc.open_file(file) if is_file else pyarrow.ipc.open_stream(file)
            batches = []
            for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
                spend(max(batch.get_total_buffer_size(), 8 * batch.num_rows * batch.num_columns))
                batch.validate(full=True)
                batches.append(batch)
    except pyarrow.ArrowException as error:
        raise HistoryError(f"the Arrow file cannot be read: {error}") from None
    table = pyarrow.Table.from_batches(batches, reader.schema)
    return _load(workspace, workspace.db.from_arrow(table), table.column_names, first_row=1)


def _recast(frame: Any) -> Iterator[tuple[str, Any]]:
    """The pandas columns that DuckDB cannot take, in types that it can."""
    for name, column in frame.items():
        kind = getattr(column.dtype, "categories", column).dtype.name
        if kind.startswith("period"):
            yield name, column.dt.start_time
        elif kind.startswith("interval[datetime"):
            yield name, column.astype("string")
        elif kind.startswith(("interval", "complex", "Sparse")):
            yield name, column.astype(object)
        elif kind == "object" and sys.modules["pandas"].api.types.infer_dtype(column) in _MIXED_OBJECTS:
            yield name, column.astype("string")


def _load(workspace: Workspace, table: duckdb.DuckDBPyRelation, header: list[str], first_row: int) -> Cells:
    workspace.db.execute("SET TimeZone = 'UTC'")
    casts = ["" if kind.id in _NUMBER_TYPES else "::VARCHAR" for kind in table.types]
    columns = ", ".join(f"#{i + 1}{cast} AS c{i}" for i, cast in enumerate(casts))
    workspace.db.register("frame", table)
    stored = workspace.store(f"SELECT {columns} FROM frame", len(header))
    return Cells(workspace, stored, [name.strip() for name in header], lambda row: f"row {row + first_row}")
