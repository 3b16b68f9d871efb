"""The deployment's topics: creating them, checking them, and noticing when they change."""

from collections.abc import Iterable
from concurrent.futures import Future
from itertools import combinations
from typing import Any

import structlog
from confluent_kafka import KafkaError
from confluent_kafka.cimpl import NewTopic

from hedgerow.adapters.kafka.clients import TIMEOUT_S, RefusedError, largest_record_bytes, translated
from hedgerow.adapters.kafka.topics import (
    DEFAULT_PARTITIONS,
    PAIRED,
    REPLICAS,
    count_faults,
    new_settings,
    retention_risks,
    setting_faults,
)
from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.ports import Layout, Topic, UnavailableError

log = structlog.get_logger()


class Admin:
    def __init__(self, config: Config) -> None:
        self.view = KafkaView(config)
        self._largest_bytes = largest_record_bytes(config)
        self._shapes: dict[Topic, tuple[str, int]] = {}  # Each topic's id and partition count, at the last `layout`.
        self._pending: dict[Topic, Future[Any]] = {}

    def layout(self) -> Layout:
        """Create the topics that are missing, and check the others."""
        view = self.view
        view.refresh()
        if missing := [topic for topic in Topic if topic not in view.counts]:
            self._create(missing)
            view.refresh()
        if len(view.counts) < len(Topic):
            raise UnavailableError("Kafka is still creating the topics")
        self._shapes = {topic: _shape(description) for topic, description in view.descriptions().items()}
        self._pending = {}
        settings = view.settings()
        for topic, name in view.names.items():
            _refuse(setting_faults(topic, name, settings[topic]))
        for risk in retention_risks(Topic.HISTORY, view.names[Topic.HISTORY], settings[Topic.HISTORY]):
            log.warning("the history is cut short", cause=risk)
        ids = {topic: id_ for topic, (id_, _) in self._shapes.items()}
        counts = {topic: count for topic, (_, count) in self._shapes.items()}
        _refuse(count_faults(view.names, counts))
        largest = {topic: min(int(settings[topic]["max.message.bytes"]), self._largest_bytes) for topic in Topic}
        return Layout(counts[Topic.ADVICE], view.names, ids, largest, view.config.name)

    def topics_changed(self) -> bool:
        """Judge the answers to the last call's question, and ask again. So it never waits."""
        answers = self._pending
        if not all(answer.done() for answer in answers.values()):
            return False
        self._pending = self.view.ask_for_descriptions()
        return any(
            error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART
            if (error := answer.exception())
            else _shape(answer.result()) != self._shapes.get(topic)
            for topic, answer in answers.items()
        )

    def delete_topics(self) -> None:
        with translated():
            for deleted in self.view.client.delete_topics([*self.view.topics], request_timeout=4 * TIMEOUT_S).values():
                deleted.result()

    def _create(self, topics: list[Topic]) -> None:
        view = self.view
        _refuse(count_faults(view.names, view.counts))
        partitions = next((view.counts[each] for each in (*PAIRED, *Topic) if each in view.counts), DEFAULT_PARTITIONS)
        # A broker's listing lags. Had it missed a new topic, the others would be given the wrong partition count.
        # So all are rehearsed before any is created, and a rehearsal fails on a topic that exists.
        new = [self._rehearsed(topic, partitions) for topic in topics]
        with translated():
            for answer in view.client.create_topics(new, request_timeout=4 * TIMEOUT_S).values():
                if (error := answer.exception()) and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise error

    def _rehearsed(self, topic: Topic, partitions: int) -> NewTopic:
        """Plan a new topic with as many of its settings as Kafka takes. A managed service may refuse some."""
        name = self.view.names[topic]
        replicas = min(REPLICAS, self.view.brokers)
        wanted = new_settings(topic, replicas)
        refusals = []
        for count in range(len(wanted), -1, -1):
            for keys in combinations(wanted, count):
                new = NewTopic(name, partitions, replicas, config={key: wanted[key] for key in keys})
                try:
                    self._rehearse(new)
                except RefusedError as refusal:
                    refusals.append(str(refusal))
                    continue
                if refusals:
                    left_out = [key for key in wanted if key not in keys]
                    log.warning(
                        "a new topic keeps the broker's defaults", topic=name, settings=left_out, cause=refusals[0]
                    )
                return new
        listing = " ".join(f"{key}={value}" for key, value in wanted.items()) or "any settings"
        raise HedgerowError(f"create {name} yourself, with {partitions} partitions and {listing}. {refusals[0]}")

    def _rehearse(self, new: NewTopic) -> None:
        with translated():
            [answer] = self.view.client.create_topics([new], request_timeout=4 * TIMEOUT_S, validate_only=True).values()
            answer.result()


def _refuse(faults: Iterable[str]) -> None:
    for fault in faults:
        raise HedgerowError(fault)


def _shape(description: Any) -> tuple[str, int]:
    return str(description.topic_id), len(description.partitions)
