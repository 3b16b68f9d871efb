"""The deployment's topics: creating them, checking them, and asking where they end."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from hedgerow.adapters.kafka.clients import (
    LARGEST_RECORD_BYTES,
    LEAST_RECORD_BYTES,
    TIMEOUT_S,
    connect,
    largest_record_bytes,
    translate,
    translated,
    with_brokers,
)
from hedgerow.adapters.kafka.offsets import list_offsets
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.ports import INPUTS, WRITTEN, Layout, Source, Topic, UnavailableError

DEFAULT_PARTITIONS = 12
REPLICAS = 3

_PAIRED = (*INPUTS, Topic.CHANGELOG)
_ALTER = "kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {} --add-config {}"
_ROOMY = {"max.message.bytes": str(LARGEST_RECORD_BYTES)}
_SETTINGS = {
    Topic.INBOX: {**_ROOMY, "cleanup.policy": "delete"},
    Topic.PREDICTIONS: _ROOMY,
    Topic.DEAD_LETTERS: _ROOMY,
    # The active segment is never compacted, and is 1 GiB by default.
    Topic.CHANGELOG: {**_ROOMY, "cleanup.policy": "compact", "segment.bytes": str(64 * 2**20)},
}


class Admin:
    def __init__(self, config: Config) -> None:
        self.names = {topic: str(getattr(config.topics, topic.name.lower())) for topic in Topic}
        self._config, self._group = config, config.name
        self.reach = config  # For new clients. It also names the brokers that the last `layout` found.
        self._largest_bytes = largest_record_bytes(config)
        self._errors: list[KafkaError] = []
        self._shapes: dict[str, tuple[str, int]] = {}  # Each topic's id and partition count, at the last `layout`.
        self._looking: dict[str, Future[Any]] = {}
        # It keeps to a broker that has gone silent until a request to it times out, by default after a minute.
        self.client = connect(AdminClient, config, {"error_cb": self._errors.append, "socket.timeout.ms": 10_000})

    def layout(self) -> Layout:
        """Create the topics that are missing, and check the others."""
        with translated():
            counts = self._partition_counts()
            if missing := [topic for topic in Topic if topic not in counts]:
                self._create(missing, self._paired_count(counts))
                counts = self._partition_counts()
            if len(counts) < len(Topic):
                raise UnavailableError("Kafka is still creating the topics")
            self._shapes, self._looking = {name: _shape(each) for name, each in self._describe().items()}, {}
            settings = self._settings()
        self._check(settings)
        ids = {topic: self._shapes[name][0] for topic, name in self.names.items()}
        counts = {topic: self._shapes[name][1] for topic, name in self.names.items()}
        largest = {topic: min(int(settings[topic]["max.message.bytes"]), self._largest_bytes) for topic in Topic}
        return Layout(self._paired_count(counts), self.names, ids, largest, self._group)

    def topics_changed(self) -> bool:
        """Judge the answers to the last call's question, and ask again. So it never waits."""
        if not all(answer.done() for answer in self._looking.values()):
            return False
        answers, self._looking = self._looking, self._describe()
        return any(
            error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART
            if (error := answer.exception())
            else _shape(answer) != self._shapes.get(name)
            for name, answer in answers.items()
        )

    def _describe(self) -> dict[str, Future[Any]]:
        return self.client.describe_topics(TopicCollection([*self.names.values()]), request_timeout=TIMEOUT_S)

    def _check(self, settings: Mapping[Topic, Mapping[str, str]]) -> None:
        if settings[Topic.CHANGELOG]["cleanup.policy"] != "compact":
            name = self.names[Topic.CHANGELOG]
            raise HedgerowError(
                f"{name} must have cleanup.policy=compact, or retention would delete state. If [topics] names the "
                f"wrong changelog, mend that. Else run `{_ALTER.format(name, 'cleanup.policy=compact')}`"
            )
        for topic in (Topic.INBOX, Topic.DEAD_LETTERS):
            if "compact" in settings[topic]["cleanup.policy"]:
                name = self.names[topic]
                raise HedgerowError(
                    f"{name} must not be compacted, or it would lose events and refuse those with no key: run "
                    f"`{_ALTER.format(name, 'cleanup.policy=delete')}`"
                )
        for topic in WRITTEN:
            if int(settings[topic]["max.message.bytes"]) < LEAST_RECORD_BYTES:
                name, setting = self.names[topic], f"max.message.bytes={LARGEST_RECORD_BYTES}"
                raise HedgerowError(
                    f"{name} must accept records of {LEAST_RECORD_BYTES} bytes: run `{_ALTER.format(name, setting)}`"
                )

    def ends(self, sources: Sequence[Source]) -> dict[Source, int]:
        return self._offsets(sources, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)

    def _offsets(self, sources: Sequence[Source], spec: OffsetSpec, isolation: IsolationLevel) -> dict[Source, int]:
        """A source that cannot be asked is left out."""
        asked = {(self.names[topic], partition): (topic, partition) for topic, partition in sources}
        offsets, _ = list_offsets(self.client, asked, spec, isolation)
        return {asked[place]: offset for place, offset in offsets.items()}

    def bounds(self, sources: Sequence[Source]) -> dict[Source, tuple[int, int]]:
        firsts = self._offsets(sources, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)
        ends = self._offsets(sources, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)
        if len(firsts) < len(sources) or len(ends) < len(sources):
            raise UnavailableError("Kafka: some partitions have no leader")
        return {source: (firsts[source], ends[source]) for source in sources}

    def delete_topics(self) -> None:
        with translated():
            for deleted in self.client.delete_topics([*self.names.values()], request_timeout=4 * TIMEOUT_S).values():
                deleted.result()

    def group_offsets(self) -> list[TopicPartition]:
        """The group's offsets as they are, without waiting for open transactions."""
        request = [ConsumerGroupTopicPartitions(self._group)]
        # A new client, since one that has outlived a broker's restart may wait for the old coordinator for good.
        client = connect(AdminClient, self.reach, {})
        with translated():
            answer = client.list_consumer_group_offsets(request, request_timeout=TIMEOUT_S)[self._group].result()
        return list(answer.topic_partitions or ())

    def _partition_counts(self) -> dict[Topic, int]:
        try:
            cluster = self.client.list_topics(timeout=TIMEOUT_S / 2)
        except KafkaException as failure:
            # The call only says that it timed out. The reason, such as a wrong password, comes by callback.
            self.client.poll(0)
            causes = [translate(error) for error in (*self._errors, failure.args[0])]
            self._errors.clear()
            raise next((cause for cause in causes if not isinstance(cause, UnavailableError)), causes[0]) from None
        listed, self.reach = cluster.topics, with_brokers(self._config, cluster.brokers.values())
        found = {topic: listed[name].partitions for topic, name in self.names.items() if name in listed}
        return {topic: len(partitions) for topic, partitions in found.items() if partitions}

    def _paired_count(self, counts: Mapping[Topic, int]) -> int:
        paired = {self.names[topic]: counts[topic] for topic in _PAIRED if topic in counts}
        if len(set(paired.values())) > 1:
            listing = ", ".join(f"{name} has {count}" for name, count in paired.items())
            raise HedgerowError(
                f"the topics' partition counts must be equal, but {listing}. For a new deployment, even them out with "
                f"`kafka-topics.sh --bootstrap-server HOST:PORT --alter --partitions {max(paired.values())} --topic "
                "TOPIC`. To keep what one has learned, run `hedgerow export`, then `hedgerow import` under a new --name"
            )
        return next(iter((*paired.values(), *counts.values(), DEFAULT_PARTITIONS)))

    def _create(self, topics: list[Topic], partitions: int) -> None:
        replicas = min(REPLICAS, len(self.client.list_topics(timeout=TIMEOUT_S).brokers))
        new = [NewTopic(self.names[topic], partitions, replicas, config=_SETTINGS.get(topic, {})) for topic in topics]
        # A broker's listing lags. Had it missed a new topic, the others would be given the wrong partition count.
        for rehearsal in (True, False):
            for made in self.client.create_topics(new, request_timeout=4 * TIMEOUT_S, validate_only=rehearsal).values():
                if (error := made.exception()) and (
                    rehearsal or error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS
                ):
                    raise error

    def _settings(self) -> dict[Topic, dict[str, str]]:
        resources = {topic: ConfigResource(ResourceType.TOPIC, name) for topic, name in self.names.items()}
        answers = self.client.describe_configs(list(resources.values()), request_timeout=TIMEOUT_S)
        entries = {topic: answers[resource].result() for topic, resource in resources.items()}
        return {topic: {key: entry.value for key, entry in found.items()} for topic, found in entries.items()}


def _shape(answer: Future[Any]) -> tuple[str, int]:
    return str(answer.result().topic_id), len(answer.result().partitions)
