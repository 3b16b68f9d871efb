"""Finding a folder's tables, and joining them into one."""

from bisect import bisect_right
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from hedgerow.history.read.layout.columns import Header, Roles
from hedgerow.history.read.layout.wording import fold
from hedgerow.history.read.options import HistoryError, listed, quote
from hedgerow.history.read.sources.cells import Cells, Workspace, read_written

TABLE_SUFFIXES = {
    *(".csv", ".tsv", ".parquet", ".arrow", ".arrows", ".feather", ".ipc"),
    *(".gz", ".zip", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}


@dataclass
class Folder:
    """Some of the files below a folder, which are to be read as one table."""

    root: Path
    tables: list[Path]
    has_other_tables: bool = False
    """Whether a table that lacks the needed columns is passed over. Otherwise it is refused."""

    def __str__(self) -> str:
        return self.root.name


def files_in(folder: Path) -> list[Path]:
    """The files at any depth, in order, less the hidden ones and those that macOS and Office leave behind."""

    def is_hidden(path: Path) -> bool:
        return any(part.startswith((".", "__MACOSX", "~$")) for part in path.relative_to(folder).parts)

    return sorted(path for path in folder.rglob("*") if not is_hidden(path) and path.is_file())


def tables_in(folder: Path) -> list[Path]:
    """The files whose suffix is that of a table."""
    return [path for path in files_in(folder) if path.suffix.lower() in TABLE_SUFFIXES]


def add_partitions(part: Cells, name: Path) -> None:
    """Add the columns that a partitioned table keeps in its folders' names, as in `location=US/part-0.parquet`."""
    for key, _, value in (piece.partition("=") for piece in name.parent.parts):
        if value and key not in part.header:
            part.add_constant(key, unquote(value))


def join(workspace: Workspace, folder: Folder, parts: Iterable[tuple[Path, Cells]], expected: Header) -> Cells:
    """Put the parts one after another. Their columns are matched by role, or else by name."""
    header: dict[Hashable, str] = {}
    paths: list[Path] = []
    locators = []
    stored = []
    separators = set()
    offsets = [0]
    for path, part in parts:
        positions = _match_columns(part.header, expected.roles(part.header), header)
        columns = ", ".join(f"c{i} AS c{position}" for position, i in positions.items())
        query = f"SELECT row + {offsets[-1]} AS row, {len(paths)} AS file, {columns} FROM {part.table}"
        stored.append(workspace.write(query, len(positions)))
        offsets.append(offsets[-1] + len(part.rows))
        paths.append(path)
        locators.append(part.locate)
        separators.add(part.separator)
    if not paths:
        names = listed([path.name for path in folder.tables])
        raise HistoryError(f"none of {names} has a date and an outcome: use --outcomes and --target-column")

    def locate(row: int) -> str:
        at = bisect_right(offsets, row) - 1
        return f"{paths[at].relative_to(folder.root)}, {locators[at](row - offsets[at])}"

    separator = ";" if ";" in separators else ","
    return Cells(workspace, read_written(*stored), list(header.values()), locate, separator, paths)


def _match_columns(names: list[str], roles: Roles, header: dict[Hashable, str]) -> dict[int, int]:
    """Map positions in the folder's header to positions in one file's. New columns are added to `header`."""
    keys: list[Hashable] = [fold(name) if name else i == 0 for i, name in enumerate(names)]  # An index comes first.
    for key, name in zip(keys, names, strict=True):
        if name and keys.count(key) > 1:
            raise HistoryError(f"two columns are called {quote(name)}: rename or remove one")
    for role, columns in roles.items():
        for part, column in enumerate(columns):
            keys[column] = role, part
    positions: dict[int, int] = {}
    for i, key in enumerate(keys):
        header.setdefault(key, names[i])
        positions.setdefault(list(header).index(key), i)
    return positions
