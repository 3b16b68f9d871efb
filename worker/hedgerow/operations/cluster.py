"""A deployment's Kafka side, seen from outside. Looking creates no topic, joins no group and commits no offset."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType

from hedgerow.adapters.kafka.clients import CONSUMER, TIMEOUT_S, connect, translate, translated
from hedgerow.adapters.kafka.offsets import list_offsets
from hedgerow.config import Config
from hedgerow.ports import Committed, Message, Source, Topic, UnavailableError
from hedgerow.storage.changelog import Checkpoint, decode_checkpoint

_READ_PATIENCE_S = 40  # A dead worker's open transaction holds a reader up for about 20 s.


class Span(NamedTuple):
    first: int
    end: int


class Survey:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.names = {topic: str(getattr(config.topics, topic.name.lower())) for topic in Topic}
        self._errors: list[KafkaError] = []
        self._admin: Any = connect(AdminClient, config, {"error_cb": self._errors.append})
        cluster = self._metadata()
        self.brokers = len(cluster.brokers)
        listed = {
            topic: cluster.topics[name].partitions for topic, name in self.names.items() if name in cluster.topics
        }
        self.counts = {topic: len(partitions) for topic, partitions in listed.items() if partitions}
        """The partitions of each topic that exists."""

    def descriptions(self) -> dict[Topic, Any]:
        """Each topic's id, its replicas, and what this user may do with it."""
        if not self.counts:
            return {}
        topics = TopicCollection([self.names[topic] for topic in self.counts])
        with translated():
            found = self._admin.describe_topics(topics, include_authorized_operations=True, request_timeout=TIMEOUT_S)
            return {topic: found[self.names[topic]].result() for topic in self.counts}

    def settings(self, topic: Topic) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, self.names[topic])
        with translated():
            entries = self._admin.describe_configs([resource], request_timeout=TIMEOUT_S)[resource].result()
        return {key: entry.value for key, entry in entries.items()}

    def group(self) -> Any:
        """Its members, and what this user may do with it. One that does not exist has no members."""
        name, options = self.config.name, {"include_authorized_operations": True, "request_timeout": TIMEOUT_S}
        with translated():
            return self._admin.describe_consumer_groups([name], **options)[name].result()

    def committed(self) -> dict[Source, Committed]:
        name, topics = self.config.name, {name: topic for topic, name in self.names.items()}
        with translated():
            answers = self._admin.list_consumer_group_offsets(
                [ConsumerGroupTopicPartitions(name)], request_timeout=TIMEOUT_S
            )
            return {
                (topics[each.topic], each.partition): Committed(each.offset, each.metadata or "")
                for each in answers[name].result().topic_partitions or ()
                if each.topic in topics and each.offset >= 0
            }

    def checkpoints(self) -> dict[int, Checkpoint]:
        """By partition, the newest that its offsets name."""
        named = ((partition, decode_checkpoint(entry.metadata)) for (_, partition), entry in self.committed().items())
        found = [(partition, checkpoint) for partition, checkpoint in named if checkpoint]
        return dict(sorted(found, key=lambda pair: pair[1].segment))

    def spans(self, topic: Topic) -> dict[int, Span]:
        """By partition, the offsets that a topic holds, open transactions included."""
        firsts, ends = self._offsets(topic, OffsetSpec.earliest()), self._offsets(topic, OffsetSpec.latest())
        return {partition: Span(firsts[partition], ends[partition]) for partition in sorted(ends)}

    def read(self, topic: Topic, spans: Mapping[int, Span]) -> Iterator[Message]:
        """The committed records in the spans. An open transaction there is waited for."""
        name, unread = self.names[topic], {partition: span for partition, span in spans.items() if span[0] < span[1]}
        if not unread:
            return
        settings = {**CONSUMER, "group.id": self.config.name, "auto.offset.reset": "earliest"}
        with translated(), closing(connect(Consumer, self.config, settings)) as consumer:
            consumer.assign([TopicPartition(name, partition, span.first) for partition, span in unread.items()])
            while unread:
                message: Any = consumer.poll(_READ_PATIENCE_S)
                if message is None:
                    raise UnavailableError(f"Kafka: {name} did not reach its end in {_READ_PATIENCE_S} s")
                if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                    raise translate(error)
                if (span := unread.get(message.partition())) is None:
                    continue
                if not error and span.first <= message.offset() < span.end:
                    yield message
                if message.offset() + (not error) >= span.end:
                    del unread[message.partition()]

    def _offsets(self, topic: Topic, spec: OffsetSpec) -> dict[int, int]:
        asked = [(self.names[topic], partition) for partition in range(self.counts.get(topic, 0))]
        offsets, failure = list_offsets(self._admin, asked, spec, IsolationLevel.READ_UNCOMMITTED)
        if failure:
            raise failure
        return {partition: offset for (_, partition), offset in offsets.items()}

    def _metadata(self) -> Any:
        """A call only says that it timed out. The reason, such as a wrong password, comes by callback."""
        deadline = time.monotonic() + 2 * TIMEOUT_S
        while True:
            try:
                return self._admin.list_topics(timeout=TIMEOUT_S / 2)
            except KafkaException as failure:
                self._admin.poll(0)
                causes = [translate(error) for error in (*self._errors, failure.args[0])]
            if refusal := next((cause for cause in causes if not isinstance(cause, UnavailableError)), None):
                raise refusal
            if time.monotonic() > deadline:
                raise causes[0]
