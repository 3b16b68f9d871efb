"""The export file. It is JSON lines: a header, a line for each stream, and a trailer with a checksum."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import msgspec
from msgspec import Meta, Struct

from hedgerow.engine import Discards, check_stream, find_discards
from hedgerow.engine.policy import NO_DERIVATIONS, Derivations, Plans, Policy, policy_for
from hedgerow.engine.records import FORMAT, NO_STREAM, Exclusion, ExclusionsRecord, Record, by_stream
from hedgerow.errors import ConfigError, HedgerowError, UnsoundError
from hedgerow.events.limits import EXCLUSIONS, EXPORT_HEADER_BYTES, LARGEST_STREAM_BYTES
from hedgerow.storage.encoding import pack
from hedgerow.storage.formats import check_format, decode_stream

if TYPE_CHECKING:  # A combiner loads no client of Kafka or Redis.
    from hedgerow.operations.snapshot import Snapshot


class Header(Struct, tag="hedgerow-export", omit_defaults=True):
    format: int
    name: str  # Of the deployment.
    policies: list[dict[str, Any]] = []  # As `[[policy]]` tables. Release 0.1 wrote none.
    reading: dict[str, Any] = {}  # How a combiner reads frames.
    derivations: dict[str, Any] = {}  # The totals and the periods.


class Entry(Struct, tag="stream"):
    stream: str
    records: bytes  # As Redis holds them, in one MessagePack array.
    format: int = 1  # Format 1 said so only in the header.


class Trailer(Struct, tag="end", omit_defaults=True):
    streams: int
    sha256: str
    incomplete: list[str]  # Why the file may lack some of the committed state.
    exclusions: Annotated[list[Exclusion], Meta(max_length=EXCLUSIONS)] = []  # The commands in force, oldest first.


_ANY_PLANS = Plans()
_decode = msgspec.json.Decoder(Header | Entry | Trailer).decode


def header_of(
    name: str,
    policies: Sequence[Policy],
    reading: dict[str, Any] | None = None,
    derivations: Derivations = NO_DERIVATIONS,
) -> Header:
    return Header(FORMAT, name, msgspec.to_builtins(list(policies)), reading or {}, msgspec.to_builtins(derivations))


def policies_in(header: Header) -> list[Policy]:
    try:
        return msgspec.convert(header.policies, list[Policy])
    except msgspec.ValidationError as error:
        raise ConfigError(f"the file's policies: {error}") from None


def derivations_from(tables: dict[str, Any]) -> Derivations:
    try:
        return msgspec.convert(tables, Derivations)
    except msgspec.ValidationError as error:
        raise ConfigError(f"the file's totals and periods: {error}") from None


def entry_of(stream: str, records: list[Record]) -> Entry:
    return Entry(stream, pack(records), FORMAT)


def write(
    file: BinaryIO,
    name: str,
    snapshots: Iterable["Snapshot"],
    policies: Sequence[Policy] = (),
    derivations: Derivations = NO_DERIVATIONS,
) -> Trailer:
    """Export a deployment. The snapshots are those of partition 0, 1 and so on."""
    incomplete: list[str] = []
    exclusions: list[Exclusion] = []
    entries = _sound_entries(snapshots, incomplete, exclusions)
    return write_entries(file, header_of(name, policies, None, derivations), entries, incomplete, exclusions)


def write_entries(
    file: BinaryIO, header: Header, entries: Iterable[Entry], incomplete: list[str], exclusions: Sequence[Exclusion]
) -> Trailer:
    """`incomplete` and `exclusions` may grow while the entries are taken."""
    line = _line(header)
    if len(line) > EXPORT_HEADER_BYTES:
        raise HedgerowError(f"the policies take over {EXPORT_HEADER_BYTES // 10**6} MB, so no file can hold them")
    file.write(line)
    digest = hashlib.sha256(_settings(header))
    streams = 0
    for entry in entries:
        file.write(_line(entry))
        digest.update(entry.records)
        streams += 1
    digest.update(_exclusions(exclusions))
    trailer = Trailer(streams, digest.hexdigest(), incomplete, list(exclusions))
    file.write(_line(trailer))
    return trailer


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft that takes the file's place once the block has succeeded. Until then the old file is whole."""
    if path.exists() and not path.is_file():
        raise HedgerowError(f"{path} is not a regular file, so it cannot be replaced")
    path = path.resolve()  # A link stays a link.
    if not path.parent.is_dir():
        raise HedgerowError(f"{path} cannot be written, since there is no folder {path.parent}")
    with TemporaryDirectory(prefix=f".{path.name[:32]}.", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    _sync_folder(path.parent)


class Reader:
    """Reads a file once, and refuses one that is not as it was written, or whose streams no engine can have stored."""

    header: Header  # It is set once `streams` has started,
    trailer: Trailer  # and this once it has ended.

    def __init__(self, path: Path) -> None:
        self._path = path

    def streams(self) -> Iterator[tuple[int, Entry, list[Record]]]:
        """Each with the number of its line. None is to be used until the last has been read."""
        lines = _lines(self._path)
        _, header = next(lines)
        assert isinstance(header, Header)
        self.header = header
        digest = hashlib.sha256(_settings(header))
        names: set[str] = set()
        trailer = None
        for number, line in lines:
            if trailer or isinstance(line, Header):
                raise _damaged(self._path, f"line {number} follows the end of an export")
            if isinstance(line, Trailer):
                trailer = line
                continue
            try:
                records = _checked_records(line)
            except UnsoundError as error:
                raise _damaged(self._path, f"the stream on line {number} is unsound, since {error}") from None
            if records[0].stream != line.stream or line.stream in names:
                raise _damaged(self._path, f"the stream on line {number} was renamed or repeated")
            digest.update(line.records)
            names.add(line.stream)
            yield number, line, records
        if trailer is None:
            raise _damaged(self._path, "it is cut short")
        digest.update(_exclusions(trailer.exclusions))
        if (trailer.streams, trailer.sha256) != (len(names), digest.hexdigest()):
            raise _damaged(self._path, "its streams or policies do not match its checksum")
        self.trailer = trailer


def verify(path: Path) -> Trailer:
    """Refuse a file that cannot be imported whole."""
    reader = Reader(path)
    for number, entry, _ in reader.streams():
        if len(entry.records) > LARGEST_STREAM_BYTES:
            limit = f"{LARGEST_STREAM_BYTES // 10**6} MB"
            raise HedgerowError(f"the stream on line {number} of {path} is over {limit}, so nothing was imported")
    return reader.trailer


def read(path: Path) -> Iterator[Entry]:
    """Those of a file that has been verified."""
    return (line for _, line in _lines(path) if isinstance(line, Entry))


def exclusions_in(path: Path) -> list[Exclusion]:
    """The `exclude` and `include` commands of a file that has been verified."""
    return next(line.exclusions for _, line in _lines(path) if isinstance(line, Trailer))


def unfollowed_keys(path: Path, policies: Sequence[Policy]) -> list[str]:
    """The keys that a verified file's policies set for its streams, and these policies set otherwise."""
    lines = _lines(path)
    _, header = next(lines)
    assert isinstance(header, Header)
    carried = policies_in(header)
    if not carried or carried == list(policies):
        return []
    names = (line.stream for _, line in lines if isinstance(line, Entry))
    found: dict[str, None] = {}
    for name in names:
        ours = msgspec.to_builtins(policy_for(policies, name))
        for key, value in msgspec.to_builtins(policy_for(carried, name)).items():
            if key != "streams" and ours.get(key) != value:
                found[f"{key} = {msgspec.json.encode(value).decode()[:200]}"] = None
    return list(found)


def discarded_by(path: Path, policies: Sequence[Policy]) -> Discards:
    """What workers with these policies would discard of a verified file."""
    plans = Plans(policies)
    streams = (decode_stream(entry.records, entry.format) for entry in read(path))
    return find_discards(streams, plans)


def _sound_entries(
    snapshots: Iterable["Snapshot"], incomplete: list[str], exclusions: list[Exclusion]
) -> Iterator[Entry]:
    """Yield the streams, and add the rest of what the snapshots tell to the two lists."""
    for partition, snapshot in enumerate(snapshots):
        if snapshot.doubt:
            incomplete.append(f"partition {partition}: {snapshot.doubt}")
        streams = by_stream(snapshot.records.values())
        for record in streams.get(NO_STREAM, []):
            if isinstance(record, ExclusionsRecord) and not exclusions:  # Every partition has had the same commands.
                exclusions.extend(record.commands)
        for name in sorted(streams.keys() - {NO_STREAM}):
            entry = entry_of(name, streams[name])
            try:
                _checked_records(entry)
            except UnsoundError as error:
                incomplete.append(f"stream {name!r} is left out, since {error}")
            else:
                yield entry


def _checked_records(entry: Entry) -> list[Record]:
    """Raises `UnsoundError`."""
    records = decode_stream(entry.records, entry.format)
    check_stream(records, _ANY_PLANS)
    return records


def _settings(header: Header) -> bytes:
    """What the checksum covers of a header."""
    settings = [header.policies, header.reading, *filter(None, [header.derivations])]
    return msgspec.json.encode(settings, order="sorted") if any(settings) else b""


def _exclusions(commands: Sequence[Exclusion]) -> bytes:
    """What the checksum covers of a trailer."""
    return b"".join(map(msgspec.json.encode, commands))


def _line(line: Header | Entry | Trailer) -> bytes:
    return msgspec.json.encode(line) + b"\n"


def _lines(path: Path) -> Iterator[tuple[int, Header | Entry | Trailer]]:
    """With their numbers. The first is the header."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            header = msgspec.json.decode(file.readline(EXPORT_HEADER_BYTES), type=Header)
        except (ValueError, RecursionError):
            raise HedgerowError(f"{path} is not a file that `hedgerow export` or `Combiner.save` wrote") from None
        check_format(header.format)
        yield 1, header
        for number, line in enumerate(file, 2):
            try:
                if line.strip():
                    yield number, _decode(line)
            except (ValueError, RecursionError):
                raise _damaged(path, f"line {number} cannot be read") from None


def _sync_folder(folder: Path) -> None:
    """So that a renaming outlives a power cut. Windows and some network file systems cannot do it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _damaged(path: Path, problem: str) -> HedgerowError:
    return HedgerowError(f"{path} was damaged or edited, and nothing was imported: {problem}")
