"""Writing to the inbox from outside a worker."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaError, Message, Producer

from hedgerow.adapters.kafka.admin import Admin
from hedgerow.adapters.kafka.clients import PRODUCER, connect, translate, translated, with_batches_within
from hedgerow.adapters.kafka.transactions import produce_patiently
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.events.envelope import Envelope, home_of
from hedgerow.events.types import Advice, Outcome
from hedgerow.ports import Layout, Topic, UnavailableError

_PATIENCE_S = 10


class Receipt(NamedTuple):
    letters: int
    ends: dict[int, int]  # By partition of the inbox, the offset just past the last letter.


def send_history(config: Config, events: Iterable[tuple[int, Advice | Outcome, bool]]) -> int:
    """Send events, each with its stamp and whether it is quiet, in their true order. Returns how many there were."""
    return send(
        config,
        (
            (
                event.stream,
                Envelope("advice" if isinstance(event, Advice) else "outcome", stamp, quiet=quiet),
                msgspec.json.encode(event),
            )
            for stamp, event, quiet in events
        ),
    )


def send(config: Config, letters: Iterable[tuple[str, Envelope, bytes]]) -> int:
    """Send each value to the owner of its stream."""
    return post(config, letters).letters


def post(config: Config, letters: Iterable[tuple[str, Envelope, bytes]]) -> Receipt:
    """Like `send`, and says where the letters lie."""
    failures: list[KafkaError] = []
    ends: dict[int, int] = {}

    def on_delivery(error: KafkaError | None, message: Message) -> None:
        if error:
            failures.append(error)
        else:
            ends[message.partition() or 0] = (message.offset() or 0) + 1

    layout, count = wait_for_layout(config), 0
    fitted = with_batches_within(config, layout.largest_bytes[Topic.INBOX])
    producer = connect(Producer, fitted, {**PRODUCER, "message.timeout.ms": 30_000, "on_delivery": on_delivery})
    with translated():
        for stream, envelope, value in letters:
            home = home_of(stream, layout.partitions)
            produce_patiently(producer, layout.names[Topic.INBOX], value, stream, home, headers=envelope.headers())
            count += 1
            if failures:
                break
        producer.flush()
    if failures:
        raise HedgerowError(f"not everything reached Kafka, and it is safe to send again. {translate(failures[0])}")
    return Receipt(count, ends)


def wait_for_layout(config: Config) -> Layout:
    """Create the topics that are missing, and allow Kafka a moment to do so."""
    admin, deadline = Admin(config), time.monotonic() + _PATIENCE_S
    while True:
        try:
            return admin.layout()
        except UnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
