"""The transactional producer.

Once librdkafka has dropped the broker that it remembers as the group's coordinator, as it does when that broker
restarts, `send_offsets_to_transaction` hangs whatever its timeout (librdkafka issue 5511). So a producer that has lost
a connection is replaced, and that call is watched from outside.
"""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from hedgerow.adapters.kafka.clients import (
    PRODUCER,
    TIMEOUT_S,
    connect,
    in_background,
    translate,
    translated,
    whole_number,
    with_batches_within,
)
from hedgerow.adapters.kafka.messages import produce_all
from hedgerow.config import Config
from hedgerow.ports import WRITTEN, AbortedError, Layout, Source, Topic, Transaction, UnavailableError

_ANY_PARTITION = -1
_TIMEOUT_MS = 10_000  # A dead owner's open transaction holds up its successor this long.


class Transactor:
    def __init__(self, config: Config, names: Mapping[Topic, str]) -> None:
        self._config, self._names = config, names
        self._errors: list[KafkaError] = []
        self._settings = {
            **PRODUCER,
            # The group's generation fences a former owner, so each process can have an id of its own.
            "transactional.id": f"{config.name}-{uuid.uuid4().hex}",
            "transaction.timeout.ms": _TIMEOUT_MS,
            "retry.backoff.ms": 2,  # At the default, back-to-back transactions take over 100 ms each.
            "error_cb": self._errors.append,
        }
        self._producer: Producer | None = None
        self._timeout_s = whole_number(config, "transaction.timeout.ms", _TIMEOUT_MS) / 1000
        self._ready = False
        self._layout: Layout | None = None

    def fit(self, layout: Layout, config: Config) -> None:
        """Start a new producer if the topics have changed: its sequence numbers belong to the old ones."""
        self._config = with_batches_within(config, min(layout.largest_bytes[topic] for topic in WRITTEN))
        if layout != self._layout:
            self._layout, self._producer = layout, None

    def new_producer(self) -> Producer:
        return connect(Producer, self._config, self._settings)

    def prepare(self) -> Producer:
        """A new producer also settles whatever transaction its forerunner left open."""
        if self._producer is not None:
            with suppress(KafkaException):  # A fatal error comes up again in the next call.
                self._producer.poll(0)
        if self._producer is None or self._errors:
            self._producer, self._ready = self.new_producer(), False
            self._errors.clear()
        if not self._ready:
            with translated():
                try:
                    self._producer.init_transactions(TIMEOUT_S)
                except KafkaException as error:
                    self._producer = self._producer if error.args[0].retriable() else None
                    raise
            self._ready = True
        return self._producer

    def commit(self, transaction: Transaction, group_metadata: object) -> dict[Source, int]:
        ends: dict[Source, int] = {}
        offsets = [
            TopicPartition(self._names[topic], partition, offset, metadata)
            for (topic, partition), (offset, metadata) in transaction.offsets.items()
        ]
        try:
            producer = self.prepare()
            producer.begin_transaction()
            self._produce(producer, transaction, ends)
            send_offsets = partial(producer.send_offsets_to_transaction, offsets, group_metadata, TIMEOUT_S)
            in_background(send_offsets).result(self._timeout_s)
            # One that times out may still succeed. The next producer settles it, and the restore learns which way.
            producer.commit_transaction(self._timeout_s)
        except TimeoutError:
            self._producer = None
            raise AbortedError("Kafka: the group's coordinator does not answer") from None
        except UnavailableError as error:
            raise AbortedError(str(error)) from None
        except KafkaException as error:
            self._abandon(error.args[0])
            cause = translate(error.args[0])
            raise AbortedError(str(cause)) if isinstance(cause, UnavailableError) else cause from None
        return ends

    def _produce(self, producer: Producer, transaction: Transaction, ends: dict[Source, int]) -> None:
        last = {output[:2]: output for output in transaction.outputs}
        for output in transaction.outputs:
            topic, partition, key, value, headers = output
            options: dict[str, Any] = {"headers": headers} if headers else {}
            if partition is not None and output is last[topic, partition]:
                options["on_delivery"] = partial(_note_end, ends, (topic, partition))
            place = _ANY_PARTITION if partition is None else partition
            produce_patiently(producer, self._names[topic], value, key, place, **options)
        predictions = transaction.predictions
        name = self._names[Topic.PREDICTIONS]
        done = 0
        while (done := produce_all(producer.produce, name, predictions, done)) < len(predictions):
            stream, prediction = predictions[done]
            produce_patiently(producer, name, prediction, stream)
            done += 1

    def _abandon(self, error: KafkaError) -> None:
        """Even a producer that could go on is replaced: it may remember a group coordinator that is gone."""
        producer, self._producer = self._producer, None
        if producer is not None and not error.fatal():
            with suppress(KafkaException):
                producer.abort_transaction(TIMEOUT_S)


def produce_patiently(producer: Producer, *record: Any, **options: Any) -> None:
    """Wait for room in the producer's queue. Messages that cannot be delivered time out, so there will be some."""
    while True:
        try:
            return producer.produce(*record, **options)
        except BufferError:
            if not len(producer):
                raise KafkaException(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE)) from None
            producer.poll(0.01)


def _note_end(ends: dict[Source, int], source: Source, error: KafkaError | None, message: Message) -> None:
    if error is None:
        ends[source] = (message.offset() or 0) + 1
