"""Writing to the inbox from outside a worker."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaError, Message, Producer

from hedgerow.adapters.kafka.admin import Admin
from hedgerow.adapters.kafka.clients import PRODUCER, connect, translate, translated, with_batches_within
from hedgerow.adapters.kafka.connection import patiently
from hedgerow.adapters.kafka.transactions import produce_patiently
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.events.envelope import Envelope, home_of
from hedgerow.events.types import Advice, Outcome
from hedgerow.ports import Layout, Topic

Parcel = tuple[str | None, Envelope, bytes]  # A stream, and what to send to its owner. None is every partition.


class Receipt(NamedTuple):
    parcels: int
    starts: dict[int, int]  # By partition of the inbox, the offset of the first parcel,
    ends: dict[int, int]  # and the one just past the last.


def send_history(config: Config, events: Iterable[tuple[int, Advice | Outcome, bool]]) -> int:
    """Send events, each with its stamp and whether it is quiet, in their true order. Returns how many there were."""
    return post(config, history_parcels(events)).parcels


def history_parcels(events: Iterable[tuple[int, Advice | Outcome, bool]], replay: int = 0) -> Iterator[Parcel]:
    for stamp, event, quiet in events:
        envelope = Envelope("advice" if isinstance(event, Advice) else "outcome", stamp, quiet=quiet, replay=replay)
        yield event.stream, envelope, msgspec.json.encode(event)


def post(config: Config, parcels: Iterable[Parcel]) -> Receipt:
    """Send each value to the owner of its stream."""
    failures: list[KafkaError] = []
    starts: dict[int, int] = {}
    ends: dict[int, int] = {}

    def on_delivery(error: KafkaError | None, message: Message) -> None:
        if error:
            failures.append(error)
        else:
            partition = message.partition() or 0
            offset = message.offset() or 0
            starts.setdefault(partition, offset)
            ends[partition] = offset + 1

    layout, count = wait_for_layout(config), 0
    fitted = with_batches_within(config, layout.largest_bytes[Topic.INBOX])
    producer = connect(Producer, fitted, {**PRODUCER, "message.timeout.ms": 30_000, "on_delivery": on_delivery})
    with translated():
        for stream, envelope, value in parcels:
            for home in range(layout.partitions) if stream is None else [home_of(stream, layout.partitions)]:
                produce_patiently(producer, layout.names[Topic.INBOX], value, stream, home, headers=envelope.headers())
            count += 1
            if failures:
                break
        producer.flush()
    if failures:
        raise HedgerowError(f"not everything reached Kafka, and it is safe to send again. {translate(failures[0])}")
    return Receipt(count, starts, ends)


def wait_for_layout(config: Config) -> Layout:
    """Create the topics that are missing, and allow Kafka a moment to do so."""
    return patiently(Admin(config).layout)
