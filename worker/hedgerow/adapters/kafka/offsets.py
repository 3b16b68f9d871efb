"""Asking partitions' leaders for offsets."""

from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from hedgerow.adapters.kafka.clients import TIMEOUT_S, translate
from hedgerow.errors import HedgerowError
from hedgerow.ports import UnavailableError

Place = tuple[str, int]  # A topic's name and a partition.


def list_offsets(
    client: AdminClient, places: Iterable[Place], spec: OffsetSpec, isolation: IsolationLevel
) -> tuple[dict[Place, int], HedgerowError | None]:
    """The offsets that were given, and why some were not."""
    asked = {TopicPartition(*place): spec for place in places}
    answers = client.list_offsets(asked, isolation_level=isolation, request_timeout=TIMEOUT_S) if asked else {}
    offsets, failure = {}, None
    for key, answer in answers.items():
        if error := answer.exception():
            failure = translate(error.args[0])
        elif (offset := answer.result().offset) < 0:  # This, and no error, is how librdkafka reports a leader lost.
            failure = UnavailableError(f"Kafka: the leader of {key.topic} partition {key.partition} does not answer")
        else:
            offsets[key.topic, key.partition] = offset
    if isinstance(failure, UnavailableError):
        # Whatever the answer was, librdkafka asks the same leaders for minutes, unless it lists them anew.
        with suppress(KafkaException):
            client.list_topics(timeout=TIMEOUT_S / 2)
    return offsets, failure
