"""What the loop needs from the world. Kafka and Redis provide it, and so do the in-memory adapters."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Final, NamedTuple, Protocol

from hedgerow.errors import HedgerowError

Headers = list[tuple[str, bytes]]


class Topic(IntEnum):
    """The inputs come first, in the order that breaks a tie between stamps."""

    ADVICE = 0
    OUTCOMES = 1
    INBOX = 2
    CHANGELOG = 3
    PREDICTIONS = 4
    DEAD_LETTERS = 5
    HISTORY = 6


INPUTS: Final = (Topic.ADVICE, Topic.OUTCOMES, Topic.INBOX)
WRITTEN: Final = (Topic.INBOX, Topic.CHANGELOG, Topic.PREDICTIONS, Topic.DEAD_LETTERS, Topic.HISTORY)  # By a worker.

Source = tuple[Topic, int]  # A topic and a partition.


class UnavailableError(HedgerowError):
    """A service did not answer. Trying again may help."""


class AbortedError(HedgerowError):
    """A transaction did not commit, or its result is unknown."""


class Message(Protocol):
    """A record that was read. These are confluent-kafka's names, so that its messages need no wrapping."""

    def key(self) -> bytes | None: ...
    def value(self) -> bytes | None: ...
    def headers(self) -> Headers | None: ...
    def offset(self) -> int: ...
    def timestamp(self) -> tuple[int, int]: ...
    def __len__(self) -> int: ...


class Fetch(NamedTuple):
    """Consecutive committed messages of one source. There may be none, since offsets have gaps."""

    source: Source
    messages: Sequence[Message]
    reached: int  # Everything below this offset has now been delivered.


class Output(NamedTuple):
    topic: Topic
    partition: int | None  # None hashes the key with murmur2.
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None


class Committed(NamedTuple):
    offset: int
    metadata: str


@dataclass
class Transaction:
    predictions: list[tuple[str, bytes]] = field(default_factory=list)  # Key and value. They are many, so kept plain.
    outputs: list[Output] = field(default_factory=list)
    offsets: dict[Source, Committed] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    """The topics as they are now."""

    partitions: int
    names: Mapping[Topic, str]
    ids: Mapping[Topic, str]  # They change when a topic is deleted and created again.
    largest_bytes: Mapping[Topic, int]  # Of a record.
    deployment: str = ""  # Its name.


class Broker(Protocol):
    """One member of the consumer group, with a transactional producer. Any call may raise `UnavailableError`."""

    def layout(self) -> Layout:
        """Create the topics that are missing, and check the others."""

    def topics_changed(self) -> bool:
        """Whether a topic has been deleted, replaced or grown since `layout`. The answer may come a call late."""

    def join(self, assigned: Callable[[list[int]], None], revoked: Callable[[], None]) -> None:
        """Join the group. Both callbacks run inside `poll`, and each rebalance revokes everything."""

    def committed(self, sources: Sequence[Source]) -> dict[Source, Committed]:
        """The group's offsets, where it has any, once no open transaction holds them."""

    def any_metadata(self) -> str | None:
        """What was committed with the offsets of some partition, whoever owns it."""

    def read_from(self, offsets: Mapping[Source, int]) -> None:
        """Read these sources and no others, none of them paused. Until this is called, an assignment is not read."""

    def poll(self, timeout_s: float) -> list[Fetch]:
        """Wait for the first message only. Raises `AbortedError` where a source's next offset is gone."""

    def pause(self, source: Source) -> None: ...

    def resume(self, source: Source) -> None: ...

    def ends(self, sources: Sequence[Source]) -> dict[Source, int]:
        """Up to where each source can be read now. One that cannot be asked is left out."""

    def bounds(self, sources: Sequence[Source]) -> dict[Source, tuple[int, int]]:
        """Each source's first offset and its end, open transactions included."""

    def read_changelog(self, partition: int, offset: int) -> Iterator[Fetch]:
        """Committed records from the offset on. It never ends, and yields an empty fetch when it has waited."""

    def commit(self, transaction: Transaction) -> dict[Source, int]:
        """Write everything or nothing, else raise `AbortedError`. Readers may see it only a moment later.

        Returns where each partition that an output names got to.
        """

    def close(self) -> None:
        """Leave the group, which revokes the partitions."""


class Store(Protocol):
    """A hash for each partition: its records, and its position. Any call may raise `UnavailableError`."""

    def position(self, partition: int) -> bytes | None: ...

    def scan(self, partition: int) -> Iterable[Mapping[bytes, bytes]]:
        """The records by field, in chunks. One may come twice."""

    def starting_with(self, partition: int, prefix: bytes) -> Mapping[bytes, bytes]:
        """The records whose fields start with the prefix."""

    def some_starting_with(self, partition: int, prefix: bytes, cursor: int) -> tuple[int, Mapping[bytes, bytes]]:
        """One short step of that scan, from a cursor that is 0 at first. Also returns the next, which is 0 at last."""

    def get(self, partition: int, fields: Sequence[bytes]) -> list[bytes | None]: ...

    def get_with_position(self, partition: int, fields: Sequence[bytes]) -> tuple[bytes | None, list[bytes | None]]:
        """No write comes between the position and the fields."""

    def write(self, partition: int, chunk: "Chunk", draft: str | None = None) -> bool:
        """Apply the chunk to the hash, or to a draft of it, if its position is the one expected."""

    def promote(self, partition: int, draft: str, draft_position: bytes, expected: bytes | None) -> bool:
        """Replace the hash with the draft, if both have the positions expected."""

    def discard(self, partition: int, draft: str) -> None:
        """Remove a draft, if it exists."""

    def set_timestamp(self, partition: int, name: str, time_ms: int) -> None:
        """Keep a named timestamp beside the hash. A store that is full still takes it."""

    def timestamps(self, partition: int, names: Sequence[str]) -> list[int | None]: ...

    def partitions(self) -> int | None:
        """How many there are, so that a reader can find a stream without Kafka."""

    def set_partitions(self, count: int) -> None: ...


class Chunk(NamedTuple):
    expected: bytes | None
    position: bytes
    puts: Sequence[bytes]  # A field, its value, the next field, and so on.
    deletes: Sequence[bytes]


class SchemaRegistry(Protocol):
    """Any call may raise `UnavailableError`."""

    def schemas(self, schema_id: int) -> Sequence[Any] | None:
        """The schemas that this one refers to, each after those that it needs, and then itself. None if unknown."""

    def register(self, subject: str, avro_schema: str) -> int: ...


class Clock:
    """The time of day, without its jumps."""

    def __init__(self) -> None:
        self._offset_s = time.time() - time.monotonic()

    def now_ms(self) -> int:
        return int(1000 * (time.monotonic() + self._offset_s))

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
