"""Reads a topic's committed records up to its true end.

Kafka tells a reader of committed records that a partition has ended where an open transaction starts, though later
commits may lie behind it. A reader that stopped there would miss them. So a partition counts as read only at the end
of its log, open transactions included, and the reader waits for those to commit or abort.
"""

import math
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaError, TopicPartition

from hedgerow.adapters.kafka.clients import translate, translated
from hedgerow.adapters.kafka.stalls import HIDDEN, StallWatch
from hedgerow.config import Config
from hedgerow.ports import UnavailableError

_POLL_S = 0.1


class Backlog:
    """Assigns the consumer its `starts`, by partition, and tracks which of those partitions are still to be read.

    A partition with no entry in `ends` is read to where its log ends when the consumer first catches up.
    """

    def __init__(
        self, consumer: Consumer, config: Config, topic: str, starts: Mapping[int, int], ends: Mapping[int, int]
    ) -> None:
        self._consumer = consumer
        self._topic = topic
        self._unread = {partition: ends.get(partition, math.inf) for partition in starts}  # Each with its end.
        self._hidden: set[int] = set()  # Read to their visible end. If still unread, a transaction is open there.
        self._stuck_since_s: float | None = None
        with translated():
            consumer.assign([TopicPartition(topic, partition, offset) for partition, offset in starts.items()])
        self._watch = StallWatch(consumer, config, {(topic, partition): start for partition, start in starts.items()})

    @property
    def is_read(self) -> bool:
        return not self._unread

    def poll(self, silent_s: float, hidden_s: float) -> Any:
        """Wait briefly for a record, which may lie past the end. Returns confluent-kafka's message, or None.

        Raises `UnavailableError` once the unread partitions have stood still for `silent_s`, or for `hidden_s` if open
        transactions hold up all of them.
        """
        with translated():
            message: Any = self._consumer.poll(_POLL_S)
            if message is None:
                self._look_for_stall(silent_s, hidden_s)
            elif (error := message.error()) is None:
                self._note_progress(message.partition(), message.offset() + 1)
                return message
            elif error.code() == KafkaError._PARTITION_EOF:
                self._note_visible_end(message.partition(), message.offset())
            elif error.fatal() or not isinstance(translate(error), UnavailableError):  # librdkafka mends the rest.
                raise translate(error)
        return None

    def _note_progress(self, partition: int, offset: float) -> None:
        if partition in self._unread:
            self._stuck_since_s = None
            if offset >= self._unread[partition]:
                del self._unread[partition]

    def _note_visible_end(self, partition: int, offset: int) -> None:
        if self._unread.get(partition) == math.inf:
            place = TopicPartition(self._topic, partition)
            _, self._unread[partition] = self._consumer.get_watermark_offsets(place, cached=True)
        self._hidden.add(partition)
        self._note_progress(partition, offset)

    def _look_for_stall(self, silent_s: float, hidden_s: float) -> None:
        if self._unread and (found := self._watch.unannounced_end()):
            (_, partition), _ = found
            self._note_progress(partition, math.inf)
        self._stuck_since_s = self._stuck_since_s or time.monotonic()
        waited_s = time.monotonic() - self._stuck_since_s
        if silent := sorted(self._unread.keys() - self._hidden):
            if waited_s > silent_s:
                raise UnavailableError(f"Kafka does not serve partitions {silent} of {self._topic}: check the brokers")
        elif self._unread and waited_s > hidden_s:
            raise UnavailableError(f"Kafka: in partitions {sorted(self._unread)} of {self._topic}, {HIDDEN}")
