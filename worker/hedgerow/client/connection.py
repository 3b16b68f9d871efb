"""Reaching a topic, or saying why that failed."""

import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from hedgerow.adapters.kafka.clients import Settings, connect, translate
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.ports import UnavailableError

Kind = TypeVar("Kind", Producer, Consumer)

_ASK_FOR_S = 2.0  # Never less, or a slow answer would pass for no broker.


class Connection(Generic[Kind]):
    def __init__(self, kind: Callable[[dict[str, Any]], Kind], config: Config, settings: Settings) -> None:
        self._servers = config.kafka_settings["bootstrap.servers"]
        errors: dict[int, KafkaError] = {}
        self._errors = errors
        # A broker that made a topic on first use would give it the wrong partitions, and hide a misspelled name.
        own = {"allow.auto.create.topics": False, "error_cb": lambda error: errors.setdefault(error.code(), error)}
        self.client: Kind = connect(kind, config, {**settings, **own})

    def partitions(self, topic: str, timeout_s: float) -> list[int]:
        """Waits for the topic, since a worker that is starting may be about to create it."""
        deadline = time.monotonic() + timeout_s
        self._errors.clear()
        while True:
            try:
                return self._ask(topic)
            except UnavailableError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.2)

    def _ask(self, topic: str) -> list[int]:
        try:
            found = self.client.list_topics(topic, _ASK_FOR_S).topics[topic]
        except KafkaException as failure:
            raise self._unreachable(failure.args[0]) from None
        if found.error is None:
            return list(found.partitions)
        if found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            mend = "start a worker with `hedgerow run`, which creates it, or check the deployment's name"
            raise UnavailableError(f"Kafka at {self._servers} has no topic {topic}: {mend}")
        raise type(cause := translate(found.error))(f"{cause} ({topic})")

    def _unreachable(self, error: KafkaError) -> HedgerowError:
        """The call only says that it timed out. The reason, such as a wrong password, comes by callback."""
        self.client.poll(0)
        causes = [*self._errors.values(), error]
        for cause in map(translate, causes):
            if not isinstance(cause, UnavailableError):
                return cause
        mend = "check that it is up, and its address and security.protocol"
        return UnavailableError(f"cannot reach Kafka at {self._servers}: {mend} ({causes[0].str()})")
