"""Reading committed predictions. A reader joins no group, so it starts at once and takes nothing from others."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import cast

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, Message, TopicPartition

from hedgerow.adapters.codecs import codec_for
from hedgerow.adapters.kafka.clients import CONSUMER, translate, translated
from hedgerow.adapters.kafka.connection import Connection, patiently
from hedgerow.adapters.kafka.stalls import StallWatch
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
        yield None
        for message in _messages(connection, watch, set(partitions), key, idle_s, timeout_s):
            try:
                prediction = decode(message.value())
            except RejectedError as error:
                place = f"offset {message.offset()} of {topic}, partition {message.partition()}"
                raise HedgerowError(f"cannot read the prediction at {place}: {error}") from None
            yield prediction
        patiently(find_partitions, timeout_s)  # Silence means no predictions only if Kafka is there.


def _messages(
    connection: Connection[Consumer], watch: StallWatch, unread: set[int], key: object, idle_s: float, timeout_s: float
) -> Iterator[Message]:
    """Idleness counts only once every partition has been read to its end."""
    heard_at = idle_since = time.monotonic()
    while connection.inherited or unread or time.monotonic() < idle_since + idle_s:
        if connection.inherited:
            raise HedgerowError("these predictions were asked for before a fork: call `predictions` again in the child")
        with translated():
            message = connection.client.poll(_POLL_S)
        if message is None:
            if unread and (found := watch.unannounced_end()):
                (_, partition), _ = found
                unread.discard(partition)
                heard_at = time.monotonic()
            if unread and time.monotonic() > heard_at + timeout_s:
                raise UnavailableError(f"Kafka does not serve the predictions' partitions {sorted(unread)}")
            continue
        if (error := message.error()) is None:
            if key is None or message.key() == key:
                yield message
                idle_since = time.monotonic()
        elif error.code() == KafkaError._PARTITION_EOF:
            unread.discard(message.partition() or 0)
        elif error.fatal() or not isinstance(translate(error), UnavailableError):  # librdkafka mends the rest.
            raise translate(error)
        heard_at = time.monotonic()
