"""The export file. It is JSON lines: a header, a line for each stream, and a trailer with a checksum of the streams."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from hedgerow.engine.plans import Plans
from hedgerow.engine.rebuilding import by_stream, rebuild
from hedgerow.engine.records import FORMAT, NO_STREAM
from hedgerow.errors import HedgerowError, UnsoundError
from hedgerow.operations.snapshot import Snapshot
from hedgerow.service.commands import LARGEST_STREAM_BYTES
from hedgerow.storage.encoding import check_format, decode_stream, pack
from hedgerow.storage.format1 import upgraded


class Header(Struct, tag="hedgerow-export"):
    format: int
    name: str  # Of the deployment.


class Entry(Struct, tag="stream"):
    stream: str
    records: bytes  # As Redis holds them, in one MessagePack array.
    format: int = 1  # Format 1 said so only in the header.


class Trailer(Struct, tag="end"):
    streams: int
    sha256: str
    incomplete: list[str]  # Why the file may lack some of the committed state.


_ANY_PLANS = Plans()
_decode = msgspec.json.Decoder(Header | Entry | Trailer).decode


def write(file: BinaryIO, name: str, snapshots: Iterable[Snapshot]) -> Trailer:
    """The snapshots are those of partition 0, 1 and so on."""
    trailer, digest = Trailer(0, "", []), hashlib.sha256()
    file.write(msgspec.json.encode(Header(FORMAT, name)) + b"\n")
    for partition, snapshot in enumerate(snapshots):
        if snapshot.doubt:
            trailer.incomplete.append(f"partition {partition}: {snapshot.doubt}")
        for entry in _entries(snapshot):
            try:
                _checked_name(entry)
            except UnsoundError as error:
                trailer.incomplete.append(f"stream {entry.stream!r} is left out, since {error}")
                continue
            file.write(msgspec.json.encode(entry) + b"\n")
            digest.update(entry.records)
            trailer.streams += 1
    trailer.sha256 = digest.hexdigest()
    file.write(msgspec.json.encode(trailer) + b"\n")
    return trailer


def verify(path: Path) -> Trailer:
    """Refuse a file that is not as `write` left it, or whose streams no worker can have stored."""
    trailer, digest, streams = None, hashlib.sha256(), set()
    for number, line in _lines(path):
        if trailer or isinstance(line, Header):
            raise _damaged(path, f"line {number} follows the end of an export")
        if isinstance(line, Trailer):
            trailer = line
            continue
        if len(line.records) > LARGEST_STREAM_BYTES:
            limit = f"{LARGEST_STREAM_BYTES // 10**6} MB"
            raise HedgerowError(f"the stream on line {number} of {path} is over {limit}, so nothing was imported")
        try:
            name = _checked_name(line)
        except UnsoundError as error:
            raise _damaged(path, f"the stream on line {number} is unsound, since {error}") from None
        if name != line.stream or line.stream in streams:
            raise _damaged(path, f"the stream on line {number} was renamed or repeated")
        digest.update(line.records)
        streams.add(line.stream)
    if trailer is None:
        raise _damaged(path, "it is cut short")
    if (trailer.streams, trailer.sha256) != (len(streams), digest.hexdigest()):
        raise _damaged(path, "its streams do not match its checksum")
    return trailer


def read(path: Path) -> Iterator[Entry]:
    return (line for _, line in _lines(path) if isinstance(line, Entry))


def _entries(snapshot: Snapshot) -> Iterator[Entry]:
    streams = by_stream(upgraded(snapshot.records.values()))
    return (Entry(stream, pack(streams[stream]), FORMAT) for stream in sorted(streams) if stream != NO_STREAM)


def _checked_name(entry: Entry) -> str:
    """That of the stream whose records these are. Raises `UnsoundError`."""
    return rebuild(decode_stream(entry.records, entry.format), _ANY_PLANS).stream


def _lines(path: Path) -> Iterator[tuple[int, Header | Entry | Trailer]]:
    """Those after the header, with their numbers."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            check_format(msgspec.json.decode(file.readline(10_000), type=Header).format)
        except (ValueError, RecursionError):
            raise HedgerowError(f"{path} is not a file that `hedgerow export` wrote") from None
        for number, line in enumerate(file, 2):
            try:
                if line.strip():
                    yield number, _decode(line)
            except (ValueError, RecursionError):
                raise _damaged(path, f"line {number} cannot be read") from None


def _damaged(path: Path, problem: str) -> HedgerowError:
    return HedgerowError(f"{path} was damaged or edited, and nothing was imported: {problem}")
