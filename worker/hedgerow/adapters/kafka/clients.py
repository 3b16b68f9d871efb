"""librdkafka's clients: their settings, their logs and their errors."""

import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import BrokerMetadata
from msgspec.structs import replace

from hedgerow.adapters.kafka import login
from hedgerow.config import Config
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.ports import UnavailableError

Client = TypeVar("Client")
Result = TypeVar("Result")
Settings = Mapping[str, object]

TIMEOUT_S = 5.0
LARGEST_RECORD_BYTES = 4_000_000
LEAST_RECORD_BYTES = 10_000  # That the worker's producer, and the topics that it writes, must accept.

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

_DENIALS = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "the cluster",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "the consumer group",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "a topic",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "the transactional id",
}
_REFUSALS = {
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.POLICY_VIOLATION,
}


class DeniedError(HedgerowError):
    """An ACL is missing."""


class RefusedError(HedgerowError):
    """A request breaks one of the broker's limits or policies."""


def connect(kind: Callable[[dict[str, Any]], Client], config: Config, settings: Settings) -> Client:
    """The user's `[kafka]` table has the last word, since it cannot hold a key that the guarantees rest on."""
    merged = {**_COMMON, **settings, **config.kafka_settings, "logger": logging.getLogger("librdkafka")}
    if "oauth_cb" in merged:
        merged["oauth_cb"] = login.token_function(str(merged["oauth_cb"]))
    try:
        return kind(merged)
    except KafkaException as error:
        if error.args[0].code() in login.FAILURES:  # A new client waits for the callback's first token.
            raise translate(error.args[0]) from None
        raise ConfigError(f"[kafka]: {_without_values(error.args[0].str(), config)}") from None


def with_brokers(config: Config, brokers: Iterable[BrokerMetadata]) -> Config:
    """So that a client made later finds the cluster, even if the brokers that the user named are down by then."""
    found = [f"[{each.host}]:{each.port}" if ":" in str(each.host) else f"{each.host}:{each.port}" for each in brokers]
    named = str(config.kafka_settings["bootstrap.servers"]).split(",")
    return replace(config, kafka=config.kafka | {"bootstrap.servers": ",".join(dict.fromkeys(named + found))})


def whole_number(config: Config, key: str, default: object) -> int:
    try:
        return int(str(config.kafka.get(key, default)))
    except ValueError:
        raise ConfigError(f"[kafka]: {key} must be a whole number") from None


def largest_record_bytes(config: Config) -> int:
    """What a producer with these settings will take. A larger record would fail its commit at every try."""
    largest = LARGEST_RECORD_BYTES
    for key, unit in (("message.max.bytes", 1), ("queue.buffering.max.kbytes", 1024)):
        largest = min(largest, unit * whole_number(config, key, LARGEST_RECORD_BYTES))
        if largest < LEAST_RECORD_BYTES:
            raise ConfigError(f"[kafka]: {key} must leave room for records of {LEAST_RECORD_BYTES} bytes: raise it")
    return largest


def with_batches_within(config: Config, largest_bytes: int) -> Config:
    """A topic's max.message.bytes applies to a whole batch, and librdkafka splits none."""
    batch_bytes = min(whole_number(config, "batch.size", PRODUCER["batch.size"]), largest_bytes)
    return replace(config, kafka=config.kafka | {"batch.size": batch_bytes})


def translate(error: KafkaError) -> HedgerowError:
    """Tell what waiting may fix from what only a person can."""
    code, text = error.code(), " ".join(error.str().split())
    if code in login.FAILURES and (refusal := login.refusal_in(text)):
        return refusal
    if code == KafkaError._SSL and "certificate verify failed" in text:
        return HedgerowError("Kafka's certificate is not trusted, or is for another host: check ssl.ca.location")
    if code in _DENIALS:
        return DeniedError(f"Kafka denies this user access to {_DENIALS[code]}, so an ACL is missing: {text}")
    if code in _REFUSALS:
        return RefusedError(f"Kafka refuses: {text}")
    return UnavailableError(f"Kafka: {text}")


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise translate(error.args[0]) from None


def in_background(call: Callable[[], Result]) -> Future[Result]:
    """On a thread of its own, which does not delay an exit if the call hangs."""
    done: Future[Result] = Future()

    def run() -> None:
        try:
            done.set_result(call())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return done


def _without_values(message: str, config: Config) -> str:
    """librdkafka repeats a value that it refuses, or an item of it, and that may be a password on the wrong line."""
    values = [str(value) for value in config.kafka.values() if isinstance(value, str)]
    items = {item.strip() for value in values for item in (value, *value.split(","))} - {""}
    for item in sorted(items, key=len, reverse=True):
        message = re.sub(rf"(?<![\w.]){re.escape(item)}(?!\.?\w)", "***", message)
    return message
