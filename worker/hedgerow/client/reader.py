"""Reading committed predictions. A reader joins no group, so it starts at once and takes nothing from others."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any, cast

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, TopicPartition

from hedgerow.adapters.codecs import codec_for
from hedgerow.adapters.kafka.backlog import Backlog
from hedgerow.adapters.kafka.clients import CONSUMER, translated
from hedgerow.adapters.kafka.connection import Connection, patiently
from hedgerow.adapters.kafka.stalls import LONG_WAIT_S
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.events.types import Prediction, RejectedError


def read_predictions(
    config: Config, stream: str | None, only_new: bool, idle_s: float | None, timeout_s: float
) -> Generator[Prediction, None, None]:
    """Connect now, and return the predictions of one stream or all. `Client.predictions` explains the arguments."""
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
        backlog = Backlog(consumer, config, topic, {start.partition: start.offset for start in starts}, ends={})
        yield None
        for message in _messages(connection, backlog, key, idle_s, timeout_s):
            try:
                prediction = decode(message.value())
            except RejectedError as error:
                place = f"offset {message.offset()} of {topic}, partition {message.partition()}"
                raise HedgerowError(f"cannot read the prediction at {place}: {error}") from None
            yield prediction
        patiently(find_partitions, timeout_s)  # Silence means no predictions only if Kafka is there.


def _messages(
    connection: Connection[Consumer], backlog: Backlog, key: object, idle_s: float, timeout_s: float
) -> Iterator[Any]:
    """Yield the messages with the key, or all. Idleness counts only once every partition has been read to its end."""
    hidden_s = LONG_WAIT_S if idle_s < math.inf else math.inf  # A reader with no end waits out any transaction.
    idle_since = time.monotonic()
    while connection.inherited or not backlog.is_read or time.monotonic() < idle_since + idle_s:
        if connection.inherited:
            raise HedgerowError("these predictions were asked for before a fork: call `predictions` again in the child")
        message = backlog.poll(timeout_s, hidden_s)
        if message is not None and key in (None, message.key()):
            yield message
            idle_since = time.monotonic()
