"""Opening a file, a folder or a data frame as cells. A file's first bytes say what it is, whatever its name."""

import codecs
import csv
import gzip
import io
import math
import re
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import unquote

import duckdb

from hedgerow.history.read.layout.columns import Header, fold
from hedgerow.history.read.options import HistoryError, listed, quote
from hedgerow.history.read.sources.cells import Cells, Workspace, connect, read_written
from hedgerow.history.read.sources.delimited import load_csv
from hedgerow.history.read.sources.frames import load_frame, load_parquet, unpacked_bytes

LARGEST_FILE_BYTES = 2**31  # Once unzipped.
DEEPEST_ARCHIVE = 2
PIECE_BYTES = 2**18
TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".arrow", ".gz", ".zip", ".xlsx", ".xls", ".ods"}

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_PARQUET = b"PAR1"
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_AROUND_MODEL = re.compile(r"^\d{4}-\d\d-\d\d-|(\.(csv|tsv|parquet|gz|zip))+$")


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "backslashreplace"), error.end


# Only the bytes that are not UTF-8 are taken for Windows-1252, so that one of them changes no other.
codecs.register_error("hedgerow.windows-1252", _as_windows_1252)


@contextmanager
def open_cells(source: Any, expected: Header) -> Iterator[Cells]:
    """`source` is a path, or a pandas or polars frame."""
    with TemporaryDirectory(prefix="hedgerow-") as scratch, connect(scratch) as db:
        workspace = Workspace(db, Path(scratch))
        try:
            if not isinstance(source, str | PathLike):
                cells = load_frame(workspace, source)
            elif Path(source).is_dir():
                cells = _load_folder(workspace, Path(source), expected)
            else:
                cells = _load_file(workspace, Path(source), expected)
            cells.missing_words = expected.options.missing
            yield cells
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException, csv.Error) as error:
            cause = re.sub(rf"{re.escape(scratch)}.\w+", "the file", re.split(r"\n+Possible", str(error))[0])
            raise HistoryError(f"the history cannot be read: {cause[:400]}") from None


def tables_in(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in TABLE_SUFFIXES and path.is_file())
    return sorted(path for path in found if not _is_hidden(path.relative_to(folder).as_posix()))


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX", "~$")) for part in name.split("/"))


def _load_folder(workspace: Workspace, folder: Path, expected: Header) -> Cells:
    """Its files one after another, with their columns matched by name."""
    if (folder / "model-output").is_dir():
        folder /= "model-output"
    if not (paths := tables_in(folder)):
        raise HistoryError(f"{folder} holds no CSV or Parquet file")
    workspace.expect(math.inf)
    header: dict[str, str] = {}  # By folded name.
    locators = []
    stored = []
    offsets = [0]
    names = [path.relative_to(folder) for path in paths]
    for name in names:
        try:
            part = _load_file(workspace, folder / name, expected)
        except HistoryError as error:
            raise HistoryError(f"{name}: {error}") from None
        for key, _, value in (piece.partition("=") for piece in name.parent.parts):
            if value and key not in part.header:  # A partitioned table keeps a column in its folders' names.
                part.add_column(key, unquote(value))
        positions = _match_columns(part.header, header)
        columns = ", ".join(f"c{i} AS c{position}" for position, i in positions.items())
        query = f"SELECT row + {offsets[-1]} AS row, {columns} FROM {part.table}"
        stored.append(workspace.write(query, len(positions)))
        offsets.append(offsets[-1] + len(part.rows))
        locators.append(part.locate)

    def locate(row: int) -> str:
        at = bisect_right(offsets, row) - 1
        return f"{names[at]}, {locators[at](row - offsets[at])}"

    table = read_written(*stored)
    return Cells(workspace, table, list(header.values()), locate, part.separator)


def _match_columns(names: list[str], header: dict[str, str]) -> dict[int, int]:
    """By position in the folder's header, which grows as needed, the position in one file's."""
    positions: dict[int, int] = {}
    for i, name in enumerate(names):
        key = fold(name) if name else "" if i == 0 else "\n"  # An index, or what stands beyond the header.
        header.setdefault(key, name)
        if positions.setdefault(list(header).index(key), i) != i and name:
            raise HistoryError(f"two columns are called {quote(name)}: rename or remove one")
    return positions


def _load_file(workspace: Workspace, path: Path, expected: Header) -> Cells:
    try:
        _check_size(path.stat().st_size)
        with path.open("rb") as file:
            cells = _load(workspace, file, expected, DEEPEST_ARCHIVE)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        raise HistoryError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    roles = expected.roles(cells.header)
    if "output_type" in roles and "expert" not in roles:  # A hub's file is named after its model.
        cells.add_column("model_id", _AROUND_MODEL.sub("", path.name))
    return cells


def _load(workspace: Workspace, file: Any, expected: Header, depth: int) -> Cells:
    """DuckDB reads a copy, since it takes only UTF-8, and takes a path for a pattern or a URL."""
    start = file.peek(512)[:512]
    if start.startswith(_GZIP) and depth:
        with gzip.open(file) as unzipped:
            return _load(workspace, unzipped, expected, depth - 1)
    if start.startswith(_PARQUET):
        path = _copy(workspace, file)
        _check_size(unpacked_bytes(workspace, path))
        return load_parquet(workspace, path)
    if start.startswith(_OLD_EXCEL):
        return _load_workbook(workspace, _copy(workspace, file), expected)
    if start.startswith(_ZIP) and depth:
        return _load_zip(workspace, _copy(workspace, file), expected, depth - 1)
    is_utf_16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if b"\0" in start.partition(b"\n")[0] and not is_utf_16:
        raise HistoryError("the file is not CSV, Parquet or a workbook: save it as CSV, in UTF-8")
    with io.TextIOWrapper(file, "utf-16" if is_utf_16 else "utf-8-sig", "hedgerow.windows-1252") as text:
        return load_csv(workspace, _pieces(text), expected)


def _load_zip(workspace: Workspace, path: Path, expected: Header, depth: int) -> Cells:
    if not zipfile.is_zipfile(path):
        raise HistoryError("the archive or workbook is cut short: fetch it again, or save it as CSV")
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
        if _WORKBOOK_PARTS.intersection(archive.namelist()):
            return _load_workbook(workspace, path, expected)
        names = [name for name in archive.namelist() if not name.endswith("/") and not _is_hidden(name)]
        tables = [name for name in names if PurePosixPath(name).suffix.lower() in TABLE_SUFFIXES] or names
        chosen = [name for name in names if name == expected.options.sheet] or tables
        if len(chosen) != 1:
            raise HistoryError(f"the archive holds {listed(tables) or 'nothing'}: name one file with --sheet")
        with archive.open(chosen[0]) as member:
            return _load(workspace, member, expected, depth)


def _load_workbook(workspace: Workspace, path: Path, expected: Header) -> Cells:
    from hedgerow.history.read.sources.workbooks import sheet_lines  # Few histories need its library.

    return load_csv(workspace, sheet_lines(path, expected), expected, unit="row")


def _copy(workspace: Workspace, file: IO[bytes]) -> Path:
    path = workspace.new_path()
    with path.open("wb") as copy:
        copy.writelines(_pieces(file))
    return path


def _pieces(file: IO[Any]) -> Iterator[Any]:
    size = 0
    while piece := file.read(PIECE_BYTES):
        size += len(piece)
        _check_size(size)
        yield piece


def _check_size(size: int) -> None:
    if size > LARGEST_FILE_BYTES:
        raise HistoryError(f"the file holds more than {LARGEST_FILE_BYTES >> 30} GiB: split it by stream")
