"""Opening a file, a folder or a data frame as cells.

A file's first bytes say what it is, whatever its name. A zip archive is unpacked and read as a folder, and a folder is
its files joined. DuckDB only ever reads a copy in the scratch folder, since it takes a path for a pattern or a URL.
"""

import csv
import gzip
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import duckdb

from hedgerow.history.read.layout.columns import Header
from hedgerow.history.read.options import HistoryError, listed
from hedgerow.history.read.sources.cells import Cells, Workspace, connect
from hedgerow.history.read.sources.delimited import decode, load_csv
from hedgerow.history.read.sources.folders import Folder, add_partitions, files_in, join, tables_in
from hedgerow.history.read.sources.frames import is_small_frame, load_arrow, load_frame, load_parquet, unpacked_bytes
from hedgerow.history.read.sources.hubs import forecasts_folder

LARGEST_FILE_BYTES = 2**31  # Once unzipped.
DEEPEST_ARCHIVE = 2
PIECE_BYTES = 2**18

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_PARQUET = b"PAR1"
_ARROW = (b"ARROW1", b"\xff\xff\xff\xff")  # A file, and a stream.
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*(<(!doctype|!--|\?xml|html|head|meta|style|body|div|table)|mime-)", re.I)
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile, NotImplementedError, RuntimeError)


@contextmanager
def open_cells(source: Any, expected: Header) -> Iterator[Cells]:
    """Load a path, a `Folder`, or a pandas or polars frame. The cells last until the block ends.

    `expected` recognises the header among a file's first lines, and the right sheet in a workbook.
    """
    with TemporaryDirectory(prefix="hedgerow-") as scratch, connect(scratch, is_small_frame(source)) as db:
        workspace = Workspace(db, Path(scratch))
        try:
            if isinstance(source, Folder):
                cells = _Loader(workspace, expected).folder(source)
            elif isinstance(source, str | PathLike):
                cells = _Loader(workspace, expected).path(Path(source))
            else:
                cells = load_frame(workspace, source)
            cells.missing_words = expected.options.missing
            yield cells
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException, csv.Error) as error:
            cause = re.sub(rf"{re.escape(scratch)}.\w+", "the file", re.split(r"\n+Possible", str(error))[0])
            raise HistoryError(f"the history cannot be read: {cause[:400]}") from None


class _Allowance:
    """Counts bytes, and refuses more than one file may hold."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > LARGEST_FILE_BYTES:
            raise HistoryError(f"the file holds more than {LARGEST_FILE_BYTES >> 30} GiB: split it by stream")


class _Loader:
    """Loads files. All that one file on disk holds, however deeply packed, counts towards one limit."""

    def __init__(self, workspace: Workspace, expected: Header) -> None:
        self._workspace = workspace
        self._expected = expected
        self._unzipped = _Allowance()
        self._loaded = _Allowance()

    def path(self, path: Path) -> Cells:
        if not path.is_dir():
            return self._file(path, str(path), DEEPEST_ARCHIVE)
        root = forecasts_folder(path.resolve())
        outcomes = self._expected.options.outcomes
        apart = Path(outcomes).resolve() if isinstance(outcomes, str | PathLike) else None
        if not (tables := [table for table in tables_in(root) if apart == root or apart not in (table, table.parent)]):
            raise HistoryError(f"{path} holds no CSV or Parquet file")
        return self.folder(Folder(root, tables))

    def folder(self, folder: Folder, depth: int = DEEPEST_ARCHIVE) -> Cells:
        self._workspace.expect(math.inf)
        return join(self._workspace, folder, self._parts(folder, depth), self._expected)

    def _parts(self, folder: Folder, depth: int) -> Iterator[tuple[Path, Cells]]:
        for path in folder.tables:
            name = path.relative_to(folder.root)
            loader = _Loader(self._workspace, self._expected) if depth == DEEPEST_ARCHIVE else self
            try:
                part = loader._file(path, "it", depth)
                add_partitions(part, name)
                if folder.has_other_tables and self._expected.lacks(part.header):
                    continue
                self._expected.check_part(part.header)
            except HistoryError as error:
                advice = ". To read one of the archive's files, name it with --sheet" if loader is self else ""
                raise HistoryError(f"{name}: {error}{advice}") from None
            yield path, part

    def _file(self, path: Path, name: str, depth: int) -> Cells:
        """`name` is for messages. `depth` is how many further layers of packing may be opened."""
        try:
            _Allowance().spend(path.stat().st_size)
            with path.open("rb") as file:
                cells = self._content(file, depth)
        except _UNREADABLE as error:
            raise HistoryError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None
        cells.files = cells.files or [path.parent.resolve() / path.name]
        return cells

    def _content(self, file: Any, depth: int) -> Cells:
        start = file.peek(512)[:512]
        if start.startswith(_GZIP) and depth:
            with gzip.open(file) as unzipped:
                return self._content(unzipped, depth - 1)
        if start.startswith(_ZIP) and depth:
            return self._archive(self._copy(file), depth - 1)
        if start.startswith(_PARQUET):
            path = self._copy(file)
            self._loaded.spend(unpacked_bytes(self._workspace, path))
            return load_parquet(self._workspace, path)
        if start.startswith(_ARROW):
            return load_arrow(self._workspace, self._copy(file), start.startswith(_ARROW[0]), self._loaded.spend)
        if start.startswith(_OLD_EXCEL):
            return self._workbook(self._copy(file))
        if _MARKUP.match(start):
            raise HistoryError(
                "the file is HTML or XML, whatever its name: open it in a spreadsheet, and save it as CSV"
            )
        text = decode(_pieces(file, self._loaded), self._expected.options.encoding)
        return load_csv(self._workspace, text, self._expected)

    def _archive(self, path: Path, depth: int) -> Cells:
        if not zipfile.is_zipfile(path):
            raise HistoryError("the archive or workbook is cut short: fetch it again, or save it as CSV")
        with zipfile.ZipFile(path) as archive:
            self._unzipped.spend(sum(member.file_size for member in archive.infolist()))
            if _WORKBOOK_PARTS.intersection(archive.namelist()):
                return self._workbook(path)
            unpacked = self._workspace.new_path()
            names = [name for name in archive.namelist() if not name.endswith("/")]
            names = [name for name in names if name == self._expected.options.sheet] or names
            if len({archive.extract(name, unpacked) for name in names}) < len(names):
                raise HistoryError(f"two of the archive's files have one name: it holds {listed(names)}")
        root = forecasts_folder(unpacked)
        if not (tables := tables_in(root) or files_in(root)):
            raise HistoryError("the archive holds nothing")
        if len(tables) == 1:
            return self._file(tables[0], tables[0].name, depth)
        return self.folder(Folder(root, tables), depth)

    def _workbook(self, path: Path) -> Cells:
        from hedgerow.history.read.sources.workbooks import sheet_lines  # Few histories need its library.

        return load_csv(self._workspace, sheet_lines(path, self._expected), self._expected, unit="row")

    def _copy(self, file: IO[bytes]) -> Path:
        path = self._workspace.new_path()
        with path.open("wb") as copy:
            copy.writelines(_pieces(file, _Allowance()))
        return path


def _pieces(file: IO[bytes], allowance: _Allowance) -> Iterator[bytes]:
    while piece := file.read(PIECE_BYTES):
        allowance.spend(len(piece))
        yield piece
