"""Reaching Kafka, or saying why that failed."""

import ctypes
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient, ClusterMetadata

from hedgerow.adapters.kafka import login
from hedgerow.adapters.kafka.clients import TIMEOUT_S, Settings, connect, translate
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.ports import UnavailableError

Kind = TypeVar("Kind", Producer, Consumer, AdminClient)
Result = TypeVar("Result")


class Connection(Generic[Kind]):
    """A client, and the errors that it has reported by callback."""

    def __init__(self, kind: Callable[[dict[str, Any]], Kind], config: Config, settings: Settings) -> None:
        self._servers = config.kafka_settings["bootstrap.servers"]
        errors: dict[int, KafkaError] = {}
        self._errors = errors
        # A broker that made a topic on first use would give it the wrong partitions, and hide a misspelled name.
        own = {"allow.auto.create.topics": False, "error_cb": lambda error: errors.update({error.code(): error})}
        self.client: Kind = connect(kind, config, {**settings, **own})
        self.inherited = False  # From the parent of a fork. Then the client must not be touched.
        _connections.add(self)

    def close(self) -> None:
        if isinstance(self.client, Consumer) and not self.inherited:
            self.client.close()

    def metadata(self, topic: str | None = None) -> ClusterMetadata:
        """The brokers, and one topic or all."""
        with self.diagnosed():
            cluster: ClusterMetadata = self.client.list_topics(topic, TIMEOUT_S / 2)
        login.has_worked.set()
        return cluster

    def partitions(self, topic: str) -> list[int]:
        found = self.metadata(topic).topics[topic]
        if found.error is None:
            return list(found.partitions)
        if found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            mend = "start a worker with `hedgerow run`, which creates it, or check the deployment's name"
            raise UnavailableError(f"Kafka at {self._servers} has no topic {topic}: {mend}")
        raise type(cause := translate(found.error))(f"{cause} ({topic})")

    @contextmanager
    def diagnosed(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            raise self._diagnose(failure.args[0]) from None
        self._errors.clear()  # Only now, since librdkafka reports a lasting fault just once.

    def _diagnose(self, error: KafkaError) -> HedgerowError:
        """A call only says that it timed out. The reason, such as a wrong password, comes by callback."""
        event = self.client.poll(0)
        if isinstance(event, Message) and (denial := event.error()):  # A consumer hears of a missing ACL this way.
            error = denial
        causes = [*self._errors.values(), error]
        for cause in map(translate, causes):
            if isinstance(cause, login.TokenError) or not isinstance(cause, UnavailableError):
                return cause
        mend = "check that it is up, and its address and security.protocol"
        return UnavailableError(f"cannot reach Kafka at {self._servers}: {mend} ({causes[0].str()})")


def check_login(config: Config) -> None:
    """Raise if a new connection's login is refused.

    Open connections outlive a password that is revoked, and a call that needs a new one only says that it timed out.
    """
    if str(config.kafka.get("security.protocol")).lower().startswith("sasl"):
        try:
            Connection(AdminClient, config, {}).metadata(config.topics.inbox)
        except login.TokenError:
            raise
        except UnavailableError:  # An outage is for the caller's own calls to find.
            pass


def patiently(call: Callable[[], Result], timeout_s: float = 2 * TIMEOUT_S) -> Result:
    """Try again while Kafka is unavailable, as when it is starting or creating a topic."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            return call()
        except UnavailableError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.2)


def _abandon_inherited() -> None:
    """A fork copies a client without its threads. Destroying the copy, even at exit, would wait for them for ever."""
    for connection in _connections:
        connection.inherited = True
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection.client))
    _connections.clear()


_connections: WeakSet[Connection[Any]] = WeakSet()
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_abandon_inherited)
