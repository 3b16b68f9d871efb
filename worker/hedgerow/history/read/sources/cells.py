"""A table's cells, before they have a meaning.

They stay in DuckDB, and the other steps query them with fragments of SQL, in which column `i` is called `c{i}`. The
user's own names never appear in a query. Each row keeps its number in the source, so that an error can name its line.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb
import numpy as np
from numpy.typing import NDArray

from hedgerow.history.read.arrays import Ints, Mask
from hedgerow.history.read.options import HistoryError, quote

Distinct = tuple[list[str], Ints]
"""A column of text, as its distinct texts and each row's position among them."""

QUERY_WIDTH = 64  # Planning a query takes time that grows with the square of its expressions.
QUERY_ROWS = 2**17  # DuckDB holds a result twice over, so a table of numbers is fetched in parts.
LARGE_BYTES = 2**24
GROUP_CELLS = 2**17  # Each thread holds this many while it writes.

MISSING_WORDS = (
    *("", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "nil", "\\n", "missing", "no data", "nodata"),
    *("not available", "n/e", "n/d", "nd", "n.d.", "n.v.", "k.a.", "inf", "-inf", "+inf", "infinity", "-infinity"),
    *("-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "\u2026", ":", "?"),
)
SPREADSHEET_ERROR = r"#[^\s#]{2,16}[!?]|#n[./]?[abdv]\.?|##+|err:\d+"  # Such as #DIV/0!, in any language.


@contextmanager
def connect(scratch: str, is_small: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
    """Opening a database takes as long as reading a small table, so small tables share one.

    Create only TEMP objects. No other connection sees those, and they go when the block ends.
    """
    try:
        with _shared_database(os.getpid()).cursor() if is_small else _database(temp_directory=scratch) as db:
            yield db.execute("SET enable_progress_bar = false")
    except (duckdb.InternalException, duckdb.FatalException):
        _shared_database.cache_clear()  # After either, DuckDB may refuse all further queries.
        raise


@cache
def _shared_database(_process: int) -> duckdb.DuckDBPyConnection:
    """It starts no thread and writes no file, and a forked process opens its own."""
    return _database(temp_directory="", threads=1)


def _database(**config: Any) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, **config})


def literal(value: str) -> str:
    """SQL for this text."""
    return "'" + value.replace("'", "''").replace("\0", "") + "'"


def text(column: int) -> str:
    """SQL for a cell as text, with no space around it, nor the byte-order mark of a file that was joined on."""
    return f"trim(coalesce(c{column}::VARCHAR, ''), E' \\t\\r\\n\u00a0\u202f\ufeff')"


@dataclass
class Workspace:
    """The database and the scratch folder that hold the cells during one read."""

    db: duckdb.DuckDBPyConnection
    folder: Path
    on_disk: bool = False

    def new_path(self) -> Path:
        return self.folder / uuid4().hex

    def expect(self, size_bytes: float) -> None:
        """Prepare for a source of this size. A large one is kept on disk, which leaves the memory to the arrays."""
        if size_bytes > LARGE_BYTES and not self.on_disk:
            self.on_disk = True
            self.db.execute(
                "SET parquet_metadata_cache = true; SET allocator_flush_threshold = '1MB';"
                "SET allocator_bulk_deallocation_flush_threshold = '1MB'"
            )

    def write(self, query: str, width: int) -> str:
        """Write the query's result to a file. Returns SQL for its name."""
        path = literal(str(self.new_path()))
        options = f"COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 512, ROW_GROUP_SIZE {max(GROUP_CELLS // width, 1)}"
        self.db.execute(f"COPY ({query}) TO {path} (FORMAT parquet, {options})")
        return path

    def store(self, query: str, width: int, number_rows: bool = True) -> str:
        """Run the query and keep its result. Returns SQL for that table. `number_rows` adds the column `row`."""
        if self.on_disk:
            table = read_written(self.write(query, width))
        else:
            table = f"cells_{uuid4().hex}"
            self.db.execute(f"CREATE TEMP TABLE {table} AS {query}")
        row = "file_row_number" if self.on_disk else "rowid"
        return f"(SELECT {row} AS row, * FROM {table})" if number_rows else table


def read_written(*paths: str) -> str:
    """SQL that reads files from `Workspace.write` as one table."""
    return f"read_parquet([{', '.join(paths)}], union_by_name = true, hive_partitioning = false)"


@dataclass
class Cells:
    """A table that is being read. Methods that take an expression or a condition take it as SQL."""

    workspace: Workspace
    table: str
    """SQL for the cells, and for `row`, which counts the source's rows from 0. A folder's also has `file`."""
    header: list[str]
    locate: Callable[[int], str]
    """Says where a row of the source is, such as "line 12"."""
    separator: str | None = None
    files: list[Path] = field(default_factory=list)
    """The files that the rows came from. The column `file` holds positions in this list."""
    missing_words: Sequence[str] = ()
    """The user's further words for a missing value."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the summary, on how the table was understood."""
    warnings: list[str] = field(default_factory=list)
    """Sentences for the summary, on values that could not be used."""

    @cached_property
    def rows(self) -> Ints:
        """The numbers of the source's rows that are still kept. Every fetched array is in this order."""
        return np.arange(self.select("count(*)")[0][0])

    @cached_property
    def _types(self) -> dict[str, str]:
        relation = self.workspace.db.sql(f"FROM {self.table}")
        return dict(zip(relation.columns, map(str, relation.types), strict=True))

    @cached_property
    def _missing(self) -> set[str]:
        return {*MISSING_WORDS, *(word.strip().lower() for word in self.missing_words)}

    def type_of(self, column: int) -> str:
        return self._types.get(f"c{column}", "VARCHAR")

    def means_missing(self, cell: str) -> bool:
        cell = cell.strip().lower()
        return cell in self._missing or bool(re.fullmatch(SPREADSHEET_ERROR, cell))

    def is_missing(self, column: int) -> str:
        """SQL for `means_missing`."""
        words = "|".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", word) for word in sorted(self._missing))
        return f"regexp_full_match(lower({text(column)}), {literal(f'{words}|{SPREADSHEET_ERROR}')})"

    def add_column(self, name: str, expression: str) -> None:
        self.table = f"(SELECT *, ({expression})::VARCHAR AS c{len(self.header)} FROM {self.table})"
        self.header.append(name)

    def add_constant(self, name: str, value: str) -> None:
        self.add_column(name, literal(value))

    def replace_column(self, column: int, expression: str) -> None:
        self.table = f"(SELECT * REPLACE (({expression})::VARCHAR AS c{column}) FROM {self.table})"

    def store(self) -> None:
        """Work out the changed columns once, and put the rows back in order, as a window function needs."""
        self.table = self.workspace.store(f"FROM {self.table} ORDER BY row", len(self.header), number_rows=False)

    def keep(self, first: int, last: int) -> None:
        """Drop the source's rows before `first` and after `last`."""
        self.rows = self.rows[slice(*self.rows.searchsorted([first, last + 1]))]
        self.table = f"(FROM {self.table} WHERE row BETWEEN {first} AND {last})"

    def skip(self, condition: str) -> int:
        """Drop the rows that meet the condition, and return their number."""
        if self.first(condition) is None:
            return 0
        before = len(self.rows)
        kept = f"FROM {self.table} WHERE NOT ({condition})"
        self.table = self.workspace.store(kept, len(self.header), number_rows=False)
        self.rows = self.fetch("row")
        return before - len(self.rows)

    def tells_apart(self, keys: Sequence[int], column: int) -> bool:
        """Whether some rows that agree in all the key columns differ in this one."""
        key = ", ".join(f"c{i}" for i in keys)
        without, with_it = self.select(f"count(DISTINCT row({key})), count(DISTINCT ({key}, c{column}))")[0]
        return bool(with_it > without)

    def select(self, expressions: str, where: str = "true") -> list[tuple[Any, ...]]:
        return self._query(expressions, where).fetchall()

    def fetch(self, expression: str) -> NDArray[Any]:
        """The expression's value in every row. It must never be NULL."""
        return np.asarray(self._query(f"{expression} AS value").fetchnumpy()["value"])

    def fetch_numbers(self, expressions: Sequence[str]) -> NDArray[np.float64]:
        """A table of numbers, with a column for each expression."""
        numbers = np.empty((len(self.rows), len(expressions)))
        named = [f"{expression} AS e{i}" for i, expression in enumerate(expressions)]
        for left in range(0, len(named), QUERY_WIDTH):
            across = slice(left, left + QUERY_WIDTH)
            for top in range(0, len(self.rows), QUERY_ROWS):
                down = slice(top, top + QUERY_ROWS)
                where = f"row BETWEEN {self.rows[down][0]} AND {self.rows[down][-1]}"
                columns = self._query(", ".join(named[across]), where).fetchnumpy()
                np.stack(list(map(np.asarray, columns.values())), axis=1, out=numbers[down, across])
        return numbers

    def first(self, condition: str) -> int | None:
        """The source's first row that meets the condition, if any does."""
        found = self.select("row", f"{condition} LIMIT 1")
        return found[0][0] if found else None

    def distinct(self, expression: str) -> Distinct:
        """The expression's distinct texts, and which of them each row has."""
        db = self.workspace.db
        db.execute(f"CREATE OR REPLACE TEMP TYPE texts AS ENUM (SELECT DISTINCT {expression} FROM {self.table})")
        texts = db.execute("SELECT enum_range(NULL::texts)").fetchall()[0][0]
        return texts, self.fetch(f"enum_code(({expression})::texts)").astype(np.int64)

    def texts(self, column: int) -> set[str]:
        """The column's distinct cells."""
        distinct = f"SELECT DISTINCT c{column} FROM {self.table}"
        return {cell for (cell,) in self.workspace.db.execute(f"SELECT {text(column)} FROM ({distinct})").fetchall()}

    def cell(self, row: int, column: int) -> str:
        return str(self.select(text(column), f"row = {row}")[0][0])

    def error(self, row: int, column: int, problem: str) -> HistoryError:
        """An error that names the cell's place and text. `problem` completes the sentence."""
        name = quote(self.header[column]) if self.header[column] else str(column + 1)
        return HistoryError(f"{self.locate(row)}, column {name}: {quote(self.cell(row, column))} {problem}")

    def refuse(self, wrong: Mask, column: int, problem: str) -> None:
        """Raise for the first of the rows that are wrong, if any is."""
        if wrong.any():
            raise self.error(int(self.rows[wrong.argmax()]), column, problem)

    def _query(self, expressions: str, where: str = "true") -> duckdb.DuckDBPyConnection:
        return self.workspace.db.execute(f"SELECT {expressions} FROM {self.table} WHERE {where}")
