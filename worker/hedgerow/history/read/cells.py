"""A history's cells in a DuckDB table, before they have a meaning. Column `i` is called `c{i}`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from hedgerow.history.read.options import HistoryError, quote

Ints = NDArray[np.int64]
Distinct = tuple[list[str], Ints]

QUERY_WIDTH = 64  # Planning a query takes time that grows with the square of its expressions.

MISSING = ("", "na", "n/a", "#n/a", "#na", "<na>", "nan", "nat", "null", "none", "\\n", "-", "\u2013", "\u2014", ".")


def connect(scratch: str) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": scratch})
    return db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")


def text(column: int) -> str:
    """SQL for a cell as text, with no space around it, nor the byte-order mark of a file that was joined on."""
    return f"trim(coalesce(c{column}::VARCHAR, ''), E' \\t\\r\\n\u00a0\u202f\ufeff')"


def is_missing(column: int) -> str:
    words = "', '".join(MISSING)
    return f"lower({text(column)}) IN ('{words}')"


@dataclass
class Cells:
    db: duckdb.DuckDBPyConnection
    """Holds the table `source`."""
    header: list[str]
    locate: Callable[[int], str]
    """Says where a row of the source is, such as "line 12"."""
    separator: str | None = None

    def __post_init__(self) -> None:
        self.db.execute("CREATE VIEW cells AS SELECT rowid AS row, * FROM source")
        self._types = self.db.table("source").types

    def skip(self, condition: str) -> None:
        if self.first(condition) is not None:
            self.db.execute(f"CREATE TABLE kept AS FROM cells WHERE NOT ({condition})")
            self.db.execute("DROP VIEW cells; DROP TABLE source; CREATE VIEW cells AS FROM kept")

    def is_text(self, column: int) -> bool:
        return str(self._types[column]) == "VARCHAR"

    def is_double(self, column: int) -> bool:
        return str(self._types[column]) == "DOUBLE"

    def fetch(self, expression: str) -> NDArray[Any]:
        """Its value in every row. It must never be NULL."""
        return self.fetch_all([expression])[0]

    def fetch_all(self, expressions: Sequence[str]) -> list[NDArray[Any]]:
        named, columns = [f"{expression} AS e{i}" for i, expression in enumerate(expressions)], []
        for at in range(0, len(named), QUERY_WIDTH):
            select = ", ".join(named[at : at + QUERY_WIDTH])
            columns += list(map(np.asarray, self.db.execute(f"SELECT {select} FROM cells").fetchnumpy().values()))
        return columns

    def first(self, condition: str) -> int | None:
        """The first row of the source for which it holds."""
        found = self.db.execute(f"SELECT row FROM cells WHERE {condition} LIMIT 1").fetchone()
        return found[0] if found else None

    def distinct(self, expression: str) -> Distinct:
        """The texts that it takes, and which of them each row has."""
        self.db.execute(f"CREATE OR REPLACE TYPE texts AS ENUM (SELECT DISTINCT {expression} FROM cells)")
        texts = self.db.execute("SELECT enum_range(NULL::texts)").fetchall()[0][0]
        return texts, self.fetch(f"enum_code(({expression})::texts)").astype(np.int64)

    def cell(self, row: int, column: int) -> str:
        return str(self.db.execute(f"SELECT {text(column)} FROM cells WHERE row = {row}").fetchall()[0][0])

    def error(self, row: int, column: int, problem: str) -> HistoryError:
        name = quote(self.header[column]) if self.header[column] else str(column + 1)
        return HistoryError(f"{self.locate(row)}, column {name}: {quote(self.cell(row, column))} {problem}")

    def refuse(self, wrong: NDArray[np.bool_], column: int, problem: str) -> None:
        """Raise for the first of the rows that are wrong, if any is."""
        if wrong.any():
            raise self.error(int(self.fetch("row")[wrong.argmax()]), column, problem)
