"""Reads committed state from Redis.

Redis has a hash for each partition, with a field for each record and one for the copy's `Position`. Every record in it
was committed. But a worker may write between two reads, and a large write lands in several chunks, so two records need
not be of the same commit. The position shows both: it changes with every chunk, and says whether more are to come.

So each read of a stream also fetches the position. If that has moved, the question is asked again, and all the records
that it has needed so far are fetched at once. Even a partition that is written all the time thus gives an answer.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from hedgerow.engine import Read, too_large
from hedgerow.engine.records import FORMAT, HEAD, LEARNER, HeadRecord, Key, LearnerRecord, Record
from hedgerow.errors import NotFoundError, UnsoundError
from hedgerow.events import limits
from hedgerow.events.envelope import home_of
from hedgerow.ports import Store, UnavailableError
from hedgerow.storage.changelog import Checkpoint
from hedgerow.storage.encoding import encode_field
from hedgerow.storage.formats import State, check_format, lists_open_rounds
from hedgerow.storage.freshness import Freshness

PATIENCE_S = 4.0  # For a copy that is missing, or in the middle of a write.
LEAST_TRIES = 3
PAUSE_S = 0.05
FIELDS_A_READ = 1024

MORE_TO_COME = "+"  # Ends the name of every chunk of a write but the last.

Answer = TypeVar("Answer")


class Position(Struct, frozen=True):
    """A copy's place in the changelog. The copy has the state at this segment, though some records may be newer."""

    format: int
    log: str  # The changelog topic's id.
    segment: int
    offset: int  # The later segments lie at or after this.
    write: str  # A random name for the last chunk, so that two writers cannot interleave.
    checksum: str = ""  # The first release wrote none.

    @property
    def is_whole(self) -> bool:
        """Whether the copy is one commit's state, with no record from a later one."""
        return not self.write.endswith(MORE_TO_COME)

    def is_at(self, checkpoint: Checkpoint) -> bool:
        return (self.log, self.segment) == (checkpoint.log, checkpoint.segment)

    def encode(self) -> bytes:
        checksum = xxh3_64_hexdigest(msgspec.json.encode(replace(self, checksum="")))
        return msgspec.json.encode(replace(self, checksum=checksum))


def decode_position(raw: bytes | None) -> Position | None:
    """Return None for a position that is absent or damaged. Raises `HedgerowError` if a later release wrote it."""
    try:
        position = msgspec.json.decode(raw or b"", type=Position)
    except ValueError:
        return None
    if (position.checksum or position.format == FORMAT) and position.encode() != raw:
        return None
    check_format(position.format)
    return position


def read_partition(store: Store, partition: int) -> tuple[bytes | None, State | None]:
    """Read a partition's position and all its records, unless it is absent or is written to meanwhile.

    Raises `UnsoundError` if a record is damaged.
    """
    raw = store.position(partition)
    if (position := decode_position(raw)) is None:
        return raw, None
    state = State(position.format)
    for chunk in store.scan(partition):
        state.add_hash_entries(chunk.items())
    return raw, state if store.position(partition) == raw else None


def read_heads(store: Store, partition: int) -> list[HeadRecord]:
    """Read the head of each of a partition's streams. They need not all be of one commit."""
    if (position := decode_position(store.position(partition))) is None:
        return []
    return decode_heads(store.starting_with(partition, head_prefix("")), position.format)


def head_prefix(start: str) -> bytes:
    """What the field of a stream's head starts with, if the stream's name starts so."""
    return encode_field((HEAD, start)).removesuffix(b'"]')


def decode_heads(entries: Mapping[bytes, bytes], format_: int) -> list[HeadRecord]:
    state = State(format_)
    state.add_hash_entries(entries.items())
    return [each for each in state.records().values() if isinstance(each, HeadRecord)]


@dataclass(frozen=True)
class Found(Generic[Answer]):
    answer: Answer
    age_s: float | None  # The answer has every commit that is older than this. None if no worker has said.


def ask(store: Store, stream: str, question: Callable[[Read], Answer], worker_behind_s: float = 0.0) -> Found[Answer]:
    """Answer a question about a stream's rounds from one committed state. The question may be called several times.

    Raises `UnavailableError` if Redis is away, is far behind a running worker, or gives no whole state in a few
    seconds, and `UnsoundError` if its copy is damaged. See `Freshness.is_far_behind` for `worker_behind_s`.
    """

    def attempt(reading: _Reading) -> Found[Answer]:
        if not lists_open_rounds(reading.position.format):
            raise OlderCopyError
        return reading.fresh_answer(question, worker_behind_s)

    return _until_steady(store, stream, attempt, waits_for_copy=True)


def ask_for_learners(
    store: Store, stream: str, worker_behind_s: float = 0.0, waits_for_copy: bool = True
) -> Found[list[LearnerRecord]]:
    """Read a stream's learners as `ask` would. Raises `NotFoundError` if there is no such stream."""

    def learners(read: Read) -> list[LearnerRecord]:
        keys: list[Key] = [(LEARNER, stream, horizon) for horizon in _head(read, stream).horizons]
        return [each for each in read(keys) if isinstance(each, LearnerRecord)]

    return _until_steady(store, stream, lambda reading: reading.fresh_answer(learners, worker_behind_s), waits_for_copy)


def read_learners(store: Store, stream: str) -> list[LearnerRecord] | None:
    """Like `ask_for_learners`, but return None at once if Redis lacks the stream or has no copy."""
    try:
        return ask_for_learners(store, stream, waits_for_copy=False).answer
    except (NotFoundError, NoCopyError):
        return None


def read_head(store: Store, stream: str) -> HeadRecord | None:
    """Read a stream's head, however old the copy is. Returns None if Redis lacks the stream or has no copy."""
    try:
        return _until_steady(
            store, stream, lambda reading: reading.answer(lambda read: _head(read, stream)), waits_for_copy=False
        )
    except (NotFoundError, NoCopyError):
        return None


def _head(read: Read, stream: str) -> HeadRecord:
    for record in read([(HEAD, stream)]):
        if isinstance(record, HeadRecord):
            return record
    raise NotFoundError(f"unknown stream {stream!r}: Redis has no state for it")


def trusted_age(freshness: Freshness, worker_behind_s: float) -> float | None:
    """The age of a copy. Raises `UnavailableError` if it is too far behind the workers to answer from."""
    if freshness.is_far_behind(worker_behind_s):
        how_far = "far" if freshness.age_s is None else f"{freshness.age_s:,.0f} s"
        raise UnavailableError(
            f"Redis's copy is {how_far} behind the workers, which cannot write to it: run `hedgerow doctor`"
        )
    return freshness.age_s


class OlderCopyError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("Redis's copy is still as an earlier release wrote it: start a worker of this one")


class _UnsteadyError(UnavailableError):
    """Redis answers, but has no whole state to give just now."""


class NoCopyError(_UnsteadyError):
    def __init__(self) -> None:
        super().__init__(
            "Redis has no copy of the state: check the deployment's name, that a worker runs, and that Redis has room"
        )


def _until_steady(store: Store, stream: str, attempt: Callable[["_Reading"], Answer], waits_for_copy: bool) -> Answer:
    if not stream or stream.encode(errors="ignore").decode() != stream:  # A name from a command line need not be text.
        raise NotFoundError(f"unknown stream {stream!r}: no event can have that name")
    deadline = time.monotonic() + PATIENCE_S
    fields = {encode_field((HEAD, stream))}
    tries = 0
    while True:
        tries += 1
        try:
            return attempt(_Reading(store, stream, fields))
        except _UnsteadyError as error:
            is_hopeless = isinstance(error, NoCopyError) and not waits_for_copy
            if is_hopeless or (tries >= LEAST_TRIES and time.monotonic() > deadline):
                raise
        time.sleep(PAUSE_S)


class _FieldStart(Struct, array_like=True):
    tag: int
    stream: str


class _Reading:
    """One try at reading a stream. It starts by fetching `fields`, and adds to that set those that it comes to need."""

    def __init__(self, store: Store, stream: str, fields: set[bytes]) -> None:
        self._store = store
        self._stream = stream
        self._fields = fields
        self._values: dict[bytes, bytes | None] = {}
        self._upgraded: dict[Key, Record] | None = None
        self._size = 0
        self._has_moved = False
        if (partitions := store.partitions()) is None:
            raise NoCopyError
        self._partition = home_of(stream, partitions)
        self._freshness = Freshness.read(store, self._partition)  # First, so the records are no older than it says.
        self._raw_position = self._fetch(list(fields))
        if (position := decode_position(self._raw_position)) is None:
            raise NoCopyError
        self.position = position

    def fresh_answer(self, question: Callable[[Read], Answer], worker_behind_s: float) -> Found[Answer]:
        age_s = trusted_age(self._freshness, worker_behind_s)
        return Found(self.answer(question), age_s)

    def answer(self, question: Callable[[Read], Answer]) -> Answer:
        """Run the question to its end even after a write, to learn which records the next try will need."""
        try:
            answer = question(self._read)
        except NotFoundError:
            self._check_steady()
            raise
        except (UnsoundError, ValueError) as error:
            self._check_steady()
            raise UnsoundError(f"Redis's copy of the stream is damaged: {error}") from None
        self._check_steady()
        return answer

    def _read(self, keys: list[Key]) -> list[Record]:
        if keys != [(HEAD, self._stream)]:  # A single record is always of one commit, and a head can be upgraded alone.
            if not self.position.is_whole:
                raise _UnsteadyError(
                    "Redis's copy is halfway between two commits: try again, and check that a worker runs"
                )
            if self.position.format < FORMAT:
                records = self._upgraded = self._upgraded or self._upgrade_stream()
                return [records[key] for key in keys if key in records]
        fields = list(map(encode_field, keys))
        missing = [field for field in fields if field not in self._values]
        for start in range(0, len(missing), FIELDS_A_READ):
            self._has_moved |= self._fetch(missing[start : start + FIELDS_A_READ]) != self._raw_position
        state = State(self.position.format)
        state.add_hash_entries((field, value) for field in fields if (value := self._values[field]))
        return list(state.records().values())

    def _fetch(self, fields: list[bytes]) -> bytes | None:
        """Fetch the fields, and return the position at which they were read."""
        position, values = self._store.get_with_position(self._partition, fields)
        self._fields.update(fields)
        self._values.update(zip(fields, values, strict=True))
        self._size += sum(len(value) for value in values if value)
        if self._size > limits.LOOKUP_BYTES:
            raise too_large(f"read at most {limits.LOOKUP_BYTES // 10**6} MB of records")
        return position

    def _upgrade_stream(self) -> dict[Key, Record]:
        """Scan for all the stream's records, which are upgraded together. That is slow, until a worker refills."""
        state = State(self.position.format)
        for chunk in self._store.scan(self._partition):
            own = (field for field in chunk if msgspec.json.decode(field, type=_FieldStart).stream == self._stream)
            state.add_hash_entries((field, chunk[field]) for field in own)
        self._has_moved |= self._fetch([]) != self._raw_position
        return state.records()

    def _check_steady(self) -> None:
        if self._has_moved:
            raise _UnsteadyError("the stream changes faster than it can be read: try again, or ask for less")
