"""Sending events, in order, and knowing that they arrived."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from weakref import WeakSet

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from hedgerow.adapters.kafka.clients import PRODUCER
from hedgerow.adapters.kafka.connection import Connection, patiently
from hedgerow.adapters.kafka.transactions import produce_patiently
from hedgerow.client.stamps import Stamps
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.events.limits import EVENT_BYTES
from hedgerow.events.rejections import too_large
from hedgerow.events.types import Advice, Curve, Outcome, OutcomeCurve, RejectedError


class DeliveryError(HedgerowError):
    """Kafka did not confirm an event. Sending it again is safe, since a repeat changes nothing."""


@dataclass
class _Deliveries:
    sent: int = 0
    confirmed: int = 0
    failure: str = "no answer came"

    def note(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.confirmed += 1
        else:
            self.failure = _explain(error, message.topic(), len(message))


class Sender:
    def __init__(self, config: Config, timeout_s: float) -> None:
        self._config = config
        self._timeout_s = timeout_s
        self._start_afresh()
        _senders.add(self)

    def _start_afresh(self) -> None:
        self._connection: Connection[Producer] | None = None
        self._found: set[str] = set()
        self._lock = threading.Lock()
        self._deliveries: ContextVar[_Deliveries | None] = ContextVar("deliveries", default=None)  # Of the open batch.

    def send(self, topic: str, event: Advice | Outcome | Curve) -> None:
        value = _encode(event)
        with self.batch(), self._lock:
            producer, deliveries = self._producer(topic), self._deliveries.get()
            assert deliveries is not None
            with _stamping:
                stamp = _stamps.next(event.stream, isinstance(event, (Outcome, OutcomeCurve)))
            try:
                produce_patiently(producer, topic, value, event.stream, timestamp=stamp, on_delivery=deliveries.note)
                deliveries.sent += 1
                producer.poll(0)
            except KafkaException as error:
                cause = _explain(error.args[0], topic, len(value))
                raise DeliveryError(f"Kafka did not take the event: {cause}") from None

    @contextmanager
    def batch(self) -> Iterator[None]:
        if self._deliveries.get() is not None:
            yield
            return
        pid = os.getpid()
        token = self._deliveries.set(deliveries := _Deliveries())
        try:
            yield
        finally:  # Also after an error, since the events before it were accepted.
            if os.getpid() == pid:  # A batch that was open at a fork is the parent's to confirm.
                self._deliveries.reset(token)
                self._confirm(deliveries)

    def _producer(self, topic: str) -> Producer:
        if self._connection is None:
            settings = {**PRODUCER, "message.timeout.ms": round(1000 * self._timeout_s)}
            self._connection = Connection(Producer, self._config, settings)
        if topic not in self._found:
            patiently(partial(self._connection.partitions, topic), self._timeout_s)  # A worker may be creating it.
            self._found.add(topic)
        return self._connection.client

    def _confirm(self, deliveries: _Deliveries) -> None:
        if self._connection is not None and deliveries.confirmed < deliveries.sent:
            try:
                self._connection.client.flush()  # It ends, because an event that cannot be delivered times out.
            except KafkaException as error:
                deliveries.failure = error.args[0].str()
        if lost := deliveries.sent - deliveries.confirmed:
            what = "the event" if deliveries.sent == 1 else f"{lost} of {deliveries.sent} events"
            raise DeliveryError(f"Kafka did not confirm {what}, and sending again is safe: {deliveries.failure}")


# One order for the whole process, so that it also holds between clients.
_stamps = Stamps()
_stamping = threading.Lock()
_senders: WeakSet[Sender] = WeakSet()


def _start_afresh_in_child() -> None:
    """The parent's producers, open batches and locks all belong to threads that a fork does not copy."""
    global _stamping
    _stamping = threading.Lock()
    for sender in _senders:
        sender._start_afresh()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_start_afresh_in_child)


def _explain(error: KafkaError, topic: str | None, size: int) -> str:
    cause = f"{error.str()} ({topic})"
    if error.code() != KafkaError.MSG_SIZE_TOO_LARGE:
        return cause
    mend = "split its targets or experts, or raise the topic's max.message.bytes and the client's message.max.bytes"
    return f"{cause}. The event has {size:,} bytes: {mend}"


def _encode(event: Advice | Outcome | Curve) -> bytes:
    try:
        value = msgspec.json.encode(event)
    except UnicodeEncodeError as error:
        raise RejectedError("malformed", f"the name {error.object!a} cannot be written in UTF-8") from None
    if len(value) > EVENT_BYTES:
        raise too_large(len(value))
    return value
