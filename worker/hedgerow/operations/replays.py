"""Replaying history into a deployment, and finding out what became of it."""

import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from hedgerow.adapters.kafka.view import KafkaView, OffsetRange
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import Config
from hedgerow.engine import Span
from hedgerow.events.envelope import envelope_of
from hedgerow.events.types import Advice, Outcome
from hedgerow.operations.inbox import Receipt, history_parcels, post
from hedgerow.operations.orders import await_workers
from hedgerow.ports import Topic, UnavailableError
from hedgerow.service.receipts import Entry
from hedgerow.storage.redis_copy import read_head

ALIKE = 2  # The factor within which a slice of a history has gaps as often as the whole.


class Replay(NamedTuple):
    number: int  # It marks the events, and the workers' receipts for them.
    sent: Receipt


def send_replay(config: Config, events: Iterable[tuple[int, Advice | Outcome, bool]]) -> Replay:
    number = 1 + secrets.randbelow(2**31)
    return Replay(number, post(config, history_parcels(events, number)))


def await_receipts(config: Config, replay: Replay) -> Counter[Entry] | None:
    """The sum of the workers' receipts, or None if they have not taken it all."""
    kafka = KafkaView.connected(config)
    if not await_workers(kafka, replay.sent):
        return None
    held = kafka.ranges(Topic.INBOX)
    ranges = {number: OffsetRange(start, held[number].end) for number, start in replay.sent.starts.items()}
    total: Counter[Entry] = Counter()
    for message in kafka.read(Topic.INBOX, ranges):
        envelope = None if message.key() else envelope_of(message)  # Events have keys, and are many.
        if envelope and envelope.kind == "receipt" and envelope.replay == replay.number:
            total.update(msgspec.json.decode(message.value() or b"", type=dict[Entry, int]))
    return total


def doubted_streams(config: Config, targets: Mapping[str, Sequence[int]]) -> list[str]:
    """Those in which targets that were presumed to be repeats look like other history."""
    store = RedisStore(config)
    try:
        heads = [head for stream in targets if (head := read_head(store, stream))]
    except UnavailableError:
        return list(targets)
    return [head.stream for head in heads if any(_is_other(Span(*each), targets[head.stream]) for each in head.spans)]


def _is_other(span: Span, targets: Sequence[int]) -> bool:
    """The history that made a span has no more targets in it than were settled, and one of its ends or gaps like it."""
    covered = set(filter(span.covers, targets))
    if span.is_exact() or not covered:
        return False
    if len(covered) > span.count:
        return True
    if not covered.isdisjoint((span.low, span.high)):
        return False
    part = Span(min(covered), max(covered), span.step, len(covered))
    return not 1 / ALIKE <= _gaps_per_target(part) / _gaps_per_target(span) <= ALIKE


def _gaps_per_target(span: Span) -> float:
    return ((span.high - span.low) // span.step + 1) / span.count - 1
