"""Finds the partitions in which a consumer has stopped short of the end, and why.

A log can end past its last batch, as when its last segment is empty. Fetches there return nothing, and librdkafka never
reports the partition's end. A second consumer tells that from an open transaction or a broker that is away.
"""

import time
from collections.abc import Callable, Container, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from hedgerow.adapters.kafka.clients import CONSUMER, TIMEOUT_S, connect, in_background
from hedgerow.adapters.kafka.offsets import Place
from hedgerow.config import Config

LOOK_EVERY_S = 0.2
PROBE_AFTER_S = 2
LONG_WAIT_S = 30  # Kafka ends a dead owner's transaction within 20 s.
_EMPTY_FETCHES = 5

HIDDEN = (
    "the next record is there and is not delivered: a transaction is open, or the broker throttles reads. Look for "
    "one with `kafka-transactions.sh find-hanging`"
)
_UNANSWERED = "its leader does not answer: check the brokers"


@dataclass
class _Wait:
    offset: int  # The next to read.
    since_s: float
    probe_after_s: float = PROBE_AFTER_S
    reported: bool = False


class StallWatch:
    """Serves one assignment of one consumer. `report` hears once of each long wait, with its offset and its cause."""

    def __init__(
        self,
        consumer: Consumer,
        config: Config,
        starts: Mapping[Place, int],
        report: Callable[[Place, int, str], None] = lambda *_: None,
    ) -> None:
        self._consumer = consumer
        self._config = config
        self._report = report
        self._looked_s = time.monotonic()
        self._waits = {place: _Wait(offset, self._looked_s) for place, offset in starts.items()}
        self._probing: tuple[Place, _Wait, Future[int | str]] | None = None

    def unannounced_end(self, paused: Container[Place] = ()) -> tuple[Place, int] | None:
        """A partition that has nothing more to read, and its end. Call it when a poll has brought nothing."""
        now_s = time.monotonic()
        if now_s < self._looked_s + LOOK_EVERY_S:
            return None
        self._looked_s = now_s
        for position in self._consumer.position([TopicPartition(*place) for place in self._waits]):
            place = position.topic, position.partition
            offset = max(self._waits[place].offset, position.offset)
            _, end = self._consumer.get_watermark_offsets(position, cached=True)
            if offset > self._waits[place].offset or 0 <= end <= offset or place in paused:
                self._waits[place] = _Wait(offset, now_s)
        if self._probing is None:
            self._start_probe(now_s)
            return None
        place, wait, probe = self._probing
        if not probe.done():
            return None
        self._probing = None
        if wait is not self._waits[place]:  # The consumer has moved on meanwhile.
            return None
        if isinstance(found := probe.result(), int):
            self._waits[place] = _Wait(found, now_s)
            return place, found
        waited_s = now_s - wait.since_s
        wait.probe_after_s = waited_s + min(waited_s, LONG_WAIT_S / 2)
        if waited_s >= LONG_WAIT_S and not wait.reported:
            wait.reported = True
            self._report(place, wait.offset, found)
        return None

    def _start_probe(self, now_s: float) -> None:
        """One at a time, and off the caller's thread, since a leader that is away takes seconds."""
        if due := {place: wait for place, wait in self._waits.items() if now_s >= wait.since_s + wait.probe_after_s}:
            place = min(due, key=lambda each: due[each].probe_after_s)
            start = TopicPartition(*place, due[place].offset)
            self._probing = place, due[place], in_background(partial(_probe, self._config, start))


def _probe(config: Config, start: TopicPartition) -> int | str:
    """The log's end if it has no record from the start on, committed or not. Else what holds its readers up."""
    settings = {**CONSUMER, "group.id": config.name, "isolation.level": "read_uncommitted"}
    with suppress(KafkaException), closing(connect(Consumer, config, settings)) as probe:
        probe.assign([start])
        deadline = time.monotonic() + TIMEOUT_S
        empty_fetches = 0
        while time.monotonic() < deadline:
            _, end = probe.get_watermark_offsets(start, cached=True)  # Only the answer to a fetch sets it.
            if end >= 0:
                # The leader answers in order. So once it has answered this, that fetch's records are in the queue.
                probe.get_watermark_offsets(start, TIMEOUT_S / 2)
                empty_fetches += 1
            if (event := probe.poll(0.05)) is not None:
                if (error := event.error()) is None:
                    return HIDDEN
                return (event.offset() or 0) if error.code() == KafkaError._PARTITION_EOF else error.str()
            if empty_fetches == _EMPTY_FETCHES:
                return end
    return _UNANSWERED
