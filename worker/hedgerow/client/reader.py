"""Reading committed predictions. A reader joins no group, so it starts at once and takes nothing from others."""

import math
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import cast

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, Message, TopicPartition

from hedgerow.adapters.codecs import codec_for
from hedgerow.adapters.kafka.clients import CONSUMER, translate, translated
from hedgerow.adapters.kafka.connection import Connection, patiently
from hedgerow.adapters.kafka.stalls import HIDDEN, LONG_WAIT_S, StallWatch
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.events.types import Prediction, RejectedError
from hedgerow.ports import UnavailableError

_POLL_S = 0.1


def read_predictions(
    config: Config, stream: str | None, only_new: bool, idle_s: float | None, timeout_s: float
) -> Generator[Prediction, None, None]:
    reader = _read(config, stream, only_new, math.inf if idle_s is None else idle_s, timeout_s)
    next(reader)  # Connects now, so that "new" means since this call, and so that an error is raised here.
    return cast(Generator[Prediction, None, None], reader)


def _read(
    config: Config, stream: str | None, only_new: bool, idle_s: float, timeout_s: float
) -> Generator[Prediction | None, None, None]:
    try:
        key = stream and stream.encode()
    except UnicodeEncodeError:
        raise HedgerowError(f"the name {stream!a} cannot be written in UTF-8") from None
    topic, decode = config.topics.predictions, codec_for(config).prediction
    settings = {**CONSUMER, "group.id": f"{config.name}.readers", "auto.offset.reset": "earliest"}
    connection = Connection(Consumer, config, settings)
    consumer = connection.client
    with closing(connection):
        find_partitions = partial(connection.partitions, topic)
        partitions = patiently(find_partitions, timeout_s)
        starts = [TopicPartition(topic, each, OFFSET_END if only_new else OFFSET_BEGINNING) for each in partitions]
        with translated():
            starts = consumer.offsets_for_times(starts, timeout_s) if only_new else starts
            consumer.assign(starts)
        watch = StallWatch(consumer, config, {(topic, start.partition): start.offset for start in starts})
        backlog = _Backlog(consumer, topic, partitions)
        yield None
        for message in _messages(connection, watch, backlog, key, idle_s, timeout_s):
            try:
                prediction = decode(message.value())
            except RejectedError as error:
                place = f"offset {message.offset()} of {topic}, partition {message.partition()}"
                raise HedgerowError(f"cannot read the prediction at {place}: {error}") from None
            yield prediction
        patiently(find_partitions, timeout_s)  # Silence means no predictions only if Kafka is there.


class _Backlog:
    """The partitions that have yet to be read to where they ended when the reading began."""

    def __init__(self, consumer: Consumer, topic: str, partitions: Iterable[int]) -> None:
        self._consumer = consumer
        self._topic = topic
        self.unread = set(partitions)
        self.hidden: dict[int, int] = {}  # The true ends of those that were read up to an open transaction.
        self.hidden_since = 0.0

    def __bool__(self) -> bool:
        return bool(self.unread or self.hidden)

    def note_end(self, partition: int, offset: int) -> None:
        """Kafka also reports an end where an open transaction starts, though later commits may lie behind it."""
        if partition in self.unread:
            self.unread.remove(partition)
            place = TopicPartition(self._topic, partition)
            _, self.hidden[partition] = self._consumer.get_watermark_offsets(place, cached=True)
            self.hidden_since = time.monotonic()
        self.note_progress(partition, offset)

    def note_progress(self, partition: int, offset: int) -> None:
        if offset >= self.hidden.get(partition, math.inf):
            del self.hidden[partition]


def _messages(
    connection: Connection[Consumer], watch: StallWatch, backlog: _Backlog, key: object, idle_s: float, timeout_s: float
) -> Iterator[Message]:
    """Idleness counts only once every partition has been read to its end."""
    heard_at = idle_since = time.monotonic()
    while connection.inherited or backlog or time.monotonic() < idle_since + idle_s:
        if connection.inherited:
            raise HedgerowError("these predictions were asked for before a fork: call `predictions` again in the child")
        with translated():
            message = connection.client.poll(_POLL_S)
        if message is None:
            if backlog and (found := watch.unannounced_end()):
                (_, partition), end = found
                backlog.note_end(partition, end)
                heard_at = time.monotonic()
            if backlog.unread and time.monotonic() > heard_at + timeout_s:
                raise UnavailableError(f"Kafka does not serve the predictions' partitions {sorted(backlog.unread)}")
            if backlog.hidden and idle_s < math.inf and time.monotonic() > backlog.hidden_since + LONG_WAIT_S:
                raise UnavailableError(f"Kafka: in the predictions' partitions {sorted(backlog.hidden)}, {HIDDEN}")
            continue
        if (error := message.error()) is None:
            backlog.note_progress(message.partition() or 0, (message.offset() or 0) + 1)
            if key is None or message.key() == key:
                yield message
                idle_since = time.monotonic()
        elif error.code() == KafkaError._PARTITION_EOF:
            backlog.note_end(message.partition() or 0, message.offset() or 0)
        elif error.fatal() or not isinstance(translate(error), UnavailableError):  # librdkafka mends the rest.
            raise translate(error)
        heard_at = time.monotonic()
