"""librdkafka's clients: their settings, their logs and their errors."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from hedgerow.config import Config
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.runtime.ports import UnavailableError

Client = TypeVar("Client")
Settings = Mapping[str, object]

TIMEOUT_S = 5.0
LARGEST_RECORD_BYTES = 4_000_000

_COMMON: Settings = {
    "client.id": "hedgerow",
    "log_level": 2,
    "socket.nagle.disable": True,
    "reconnect.backoff.max.ms": 1000,
}
CONSUMER: Settings = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",  # Input that retention removed unread must be reported, not skipped.
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 50,
    "fetch.error.backoff.ms": 100,
}
PRODUCER: Settings = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    "message.max.bytes": LARGEST_RECORD_BYTES,
    "batch.size": 500_000,
}

_REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.POLICY_VIOLATION,
}


def connect(kind: Callable[[dict[str, Any]], Client], config: Config, settings: Settings) -> Client:
    """The user's `[kafka]` table has the last word, since it cannot hold a key that the guarantees rest on."""
    try:
        return kind({**_COMMON, **settings, **config.kafka_settings, "logger": logging.getLogger("librdkafka")})
    except KafkaException as error:
        raise ConfigError(f"[kafka]: {error.args[0].str()}") from None


def translate(error: KafkaError) -> HedgerowError:
    """Tell what waiting may mend from what only a person can."""
    if error.code() in _REFUSALS:
        return HedgerowError(f"Kafka refuses: {error.str()}")
    return UnavailableError(f"Kafka: {error.str()}")


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise translate(error.args[0]) from None
