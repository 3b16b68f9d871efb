"""Sending commands and mended events to the workers, and waiting to learn what became of them."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from hedgerow.adapters.kafka.view import KafkaView, OffsetRange
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import Config
from hedgerow.engine.records import NOT_STALE, Exclusion, HeadRecord, LearnerRecord
from hedgerow.errors import HedgerowError
from hedgerow.events import values
from hedgerow.events.envelope import Envelope
from hedgerow.operations import archive
from hedgerow.operations.inbox import Parcel, Receipt, post
from hedgerow.operations.letters import Letter, read_letters
from hedgerow.ports import Topic
from hedgerow.service.commands import Override, parts_of
from hedgerow.storage.encoding import pack
from hedgerow.storage.redis_copy import read_head, read_learners

_PATIENCE_S = 30
_ASK_GROUP_EVERY_S = 5  # Asking starts a process.


class Answer(NamedTuple):
    taken: bool  # Whether workers have committed all of it. If not, the rest waits in the inbox.
    rejected: list[Letter]

    def confirm(self, done: str) -> str:
        """What to tell the operator. Raises if a worker rejected anything."""
        if self.rejected:
            first = self.rejected[0]
            raise HedgerowError(
                f"the workers rejected {len(self.rejected):,}, now among the dead letters. The first is "
                f"{first.reason}: {first.message!r}"
            )
        return done if self.taken else "Queued. Start a worker."


def order(config: Config, kind: Literal["reset", "delete"], stream: str) -> Answer:
    """It is stamped now, so that it follows the events that were sent before it."""
    if read_head(RedisStore(config), stream) is None:
        raise _unknown(config, stream)
    return deliver(config, [(stream, Envelope(kind, _now_ms()), stream.encode())])


def override(config: Config, command: Override) -> Answer:
    """Its timestamp is this machine's time, which decides whether it is in time for a gate."""
    return deliver(config, [(command.curve.stream, Envelope("override", _now_ms()), msgspec.json.encode(command))])


def exclude(config: Config, command: Exclusion) -> Answer:
    """Every partition gets it, since any may own a stream that matches, now or later."""
    return deliver(config, [(None, Envelope("exclusion", _now_ms()), msgspec.json.encode(command))])


def clone(config: Config, source: str, new: str) -> Answer:
    """The source's learners travel with it, less their journals, since another worker may own them."""
    values.outcome(new, 0, None)  # Only for its error, if no event could have this name.
    learners = [replace(learner, first_page=0, pages=0) for learner in _corrected_learners(config, source)]
    head = HeadRecord(source, timed=False, horizons=tuple(learner.horizon for learner in learners))
    return deliver(config, [(new, Envelope("clone", 0), part) for part in parts_of(pack([head, *learners]), clone=new)])


def imports(path: Path, may_discard: bool = False) -> Iterator[Parcel]:
    """They are stamped 0, so that events that are already waiting build on the imported state."""
    for entry in archive.read(path):
        for part in parts_of(entry.records, entry.format, may_discard):
            yield entry.stream, Envelope("import", 0), part
    for command in archive.exclusions_in(path):
        yield None, Envelope("imported_exclusion", 0), msgspec.json.encode(command)


def deliver(config: Config, parcels: Iterable[Parcel]) -> Answer:
    before = KafkaView.connected(config)
    letters, inbox, origins = before.ranges(Topic.DEAD_LETTERS), before.ranges(Topic.INBOX), set()

    def noting_origins() -> Iterator[Parcel]:
        for stream, envelope, value in parcels:
            topic = before.names[Topic.ADVICE if envelope.kind == "advice" else Topic.OUTCOMES]
            origins.add((topic, envelope.partition, envelope.offset))
            yield stream, envelope, value

    def is_ours(letter: Letter) -> bool:
        if letter.topic != config.topics.inbox:
            return (letter.topic, letter.partition, letter.offset) in origins
        return _end(inbox, letter.partition) <= letter.offset < receipt.ends.get(letter.partition, 0)

    receipt = post(config, noting_origins())
    after = KafkaView.connected(config)  # Posting may have created the topics.
    taken = await_workers(after, receipt)
    if not taken and not letters:
        return Answer(taken, [])  # The topics are new, and may not have their leaders yet.
    new = {
        number: OffsetRange(_end(letters, number), held.end)
        for number, held in after.ranges(Topic.DEAD_LETTERS).items()
    }
    return Answer(taken, list(filter(is_ours, read_letters(after, new))))


def await_workers(kafka: KafkaView, receipt: Receipt) -> bool:
    """Returns whether they have committed it all. It waits for as long as they get on with it."""
    deadline = time.monotonic() + _PATIENCE_S
    ask_group_at = 0.0
    reached = 0
    while True:
        offsets = {number: each.offset for (topic, number), each in kafka.committed().items() if topic is Topic.INBOX}
        progress = sum(min(offsets.get(number, 0), end) for number, end in receipt.ends.items())
        if progress > reached:
            reached = progress
            deadline = time.monotonic() + _PATIENCE_S
        if all(offsets.get(number, 0) >= end for number, end in receipt.ends.items()):
            return True
        if time.monotonic() > deadline:
            return False
        if time.monotonic() > ask_group_at:
            if not kafka.group().members:
                return False
            ask_group_at = time.monotonic() + _ASK_GROUP_EVERY_S
        time.sleep(0.1)


def _corrected_learners(config: Config, stream: str) -> list[LearnerRecord]:
    """Their owner learns a batch of corrections a moment after the last of them."""
    store = RedisStore(config)
    deadline = time.monotonic() + _PATIENCE_S
    while (learners := read_learners(store, stream)) is not None:
        if all(learner.stale_from == NOT_STALE for learner in learners):
            return learners
        if time.monotonic() > deadline:
            raise HedgerowError(f"the stream {stream!r} has corrections that no worker has learned yet: start one")
        time.sleep(0.1)
    raise _unknown(config, stream)


def _now_ms() -> int:
    return int(1000 * time.time())


def _unknown(config: Config, stream: str) -> HedgerowError:
    return HedgerowError(f"unknown stream {stream!r}: deployment {config.name!r} has no state for it in Redis")


def _end(ranges: dict[int, OffsetRange], partition: int) -> int:
    return ranges[partition].end if partition in ranges else 0
