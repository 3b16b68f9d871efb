"""Questions about a deployment's Kafka side. Asking creates no topic, joins no group and commits no offset."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from typing import Any, NamedTuple, Self

from confluent_kafka import Consumer, IsolationLevel, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType

from hedgerow.adapters.kafka.backlog import Backlog
from hedgerow.adapters.kafka.clients import CONSUMER, TIMEOUT_S, connect, translate, translated, with_brokers
from hedgerow.adapters.kafka.connection import Connection, patiently
from hedgerow.adapters.kafka.group import GroupDescription, describe_group
from hedgerow.adapters.kafka.offsets import list_offsets
from hedgerow.config import Config
from hedgerow.ports import INPUTS, Committed, Message, Source, Topic

_READ_PATIENCE_S = 40  # A dead worker's open transaction holds a reader up for about 20 s.


class OffsetRange(NamedTuple):
    first: int
    end: int  # Just past the last.


class KafkaView:
    """Call `refresh` first, or use `connected`. Every question blocks, and may raise `UnavailableError`."""

    def __init__(self, config: Config) -> None:
        self.config = config  # After a `refresh`, it also names the brokers that were found.
        self.names = {topic: str(getattr(config.topics, topic.name.lower())) for topic in Topic}
        self.topics = {name: topic for topic, name in self.names.items()}
        self.brokers = 0
        self.cluster_id: str | None = None
        self.counts: dict[Topic, int] = {}  # The partitions of each topic that exists.
        self._given = config
        # The client keeps to a broker that has gone silent until a request to it times out, by default after a minute.
        self._connection = Connection(AdminClient, config, {"socket.timeout.ms": 10_000})
        self.client = self._connection.client

    @classmethod
    def connected(cls, config: Config) -> Self:
        view = cls(config)
        patiently(view.refresh)
        return view

    def refresh(self) -> None:
        """List the brokers and the topics."""
        cluster = self._connection.metadata()
        self.config = with_brokers(self._given, cluster.brokers.values())
        self.brokers = len(cluster.brokers)
        self.cluster_id = cluster.cluster_id
        listed = {topic: cluster.topics[name] for topic, name in self.names.items() if name in cluster.topics}
        self.counts = {topic: len(each.partitions) for topic, each in listed.items() if each.partitions}

    def ask_for_descriptions(self) -> dict[Topic, Future[Any]]:
        if not self.counts:
            return {}
        names = TopicCollection([self.names[topic] for topic in self.counts])
        answers = self.client.describe_topics(names, include_authorized_operations=True, request_timeout=TIMEOUT_S)
        return {topic: answers[self.names[topic]] for topic in self.counts}

    def descriptions(self) -> dict[Topic, Any]:
        """Ask for each topic's id, its replicas, and what this user may do with it."""
        with translated():
            return {topic: answer.result() for topic, answer in self.ask_for_descriptions().items()}

    def ids(self) -> dict[Topic, str]:
        return {topic: str(description.topic_id) for topic, description in self.descriptions().items()}

    def settings(self) -> dict[Topic, dict[str, str]]:
        resources = {topic: ConfigResource(ResourceType.TOPIC, self.names[topic]) for topic in self.counts}
        if not resources:
            return {}
        with translated():
            answers = self.client.describe_configs(list(resources.values()), request_timeout=TIMEOUT_S)
            entries = {topic: answers[resource].result() for topic, resource in resources.items()}
        return {topic: {key: entry.value for key, entry in found.items()} for topic, found in entries.items()}

    def group(self) -> GroupDescription:
        return describe_group(self.config)

    def committed(self) -> dict[Source, Committed]:
        """The group's offsets in the inputs as they are, without waiting for open transactions.

        A consumer asks, since an admin client dies of a null pointer where the answer is NOT_COORDINATOR, as it is
        while a broker restarts (librdkafka issue 5040).
        """
        if not self.counts:
            self.refresh()
        sources = [(topic, partition) for topic in INPUTS for partition in range(self.counts.get(topic, 0))]
        settings = {**CONSUMER, "group.id": self.config.name, "isolation.level": "read_uncommitted"}
        connection = Connection(Consumer, self.config, settings)
        with closing(connection.client) as consumer, connection.diagnosed():
            return self.committed_by(consumer, sources)

    def committed_by(self, consumer: Consumer, sources: Iterable[Source]) -> dict[Source, Committed]:
        asked = [TopicPartition(self.names[topic], partition) for topic, partition in sources]
        found = consumer.committed(asked, TIMEOUT_S) if asked else []
        if failed := next((each.error for each in found if each.error), None):
            raise translate(failed)
        return {
            (self.topics[each.topic], each.partition): Committed(each.offset, each.metadata or "")
            for each in found
            if each.offset >= 0
        }

    def ends(self, sources: Iterable[Source]) -> dict[Source, int]:
        """Find up to where each source can be read now. A source whose leader does not answer is left out."""
        places = [(self.names[topic], partition) for topic, partition in sources]
        offsets, _ = list_offsets(self.client, places, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)
        return {(self.topics[name], partition): offset for (name, partition), offset in offsets.items()}

    def bounds(self, sources: Iterable[Source]) -> dict[Source, OffsetRange]:
        """Find the offsets that each source holds, open transactions included. Raises if any cannot be asked."""
        places = {(topic, partition): (self.names[topic], partition) for topic, partition in sources}
        found = []
        for spec in (OffsetSpec.earliest(), OffsetSpec.latest()):
            offsets, failure = list_offsets(self.client, places.values(), spec, IsolationLevel.READ_UNCOMMITTED)
            if failure:
                raise failure
            found.append(offsets)
        firsts, ends = found
        return {source: OffsetRange(firsts[place], ends[place]) for source, place in places.items()}

    def ranges(self, topic: Topic) -> dict[int, OffsetRange]:
        """The bounds of each of a topic's partitions."""
        bounds = self.bounds((topic, partition) for partition in range(self.counts.get(topic, 0)))
        return {partition: held for (_, partition), held in bounds.items()}

    def read(self, topic: Topic, ranges: Mapping[int, OffsetRange]) -> Iterator[Message]:
        """Yield the committed records in the ranges. Waits for open transactions, or raises `UnavailableError`."""
        unread = {partition: wanted for partition, wanted in ranges.items() if wanted.first < wanted.end}
        if not unread:
            return
        starts = {partition: wanted.first for partition, wanted in unread.items()}
        ends = {partition: wanted.end for partition, wanted in unread.items()}
        settings = {**CONSUMER, "group.id": self.config.name, "auto.offset.reset": "earliest"}
        with translated(), closing(connect(Consumer, self.config, settings)) as consumer:
            backlog = Backlog(consumer, self.config, self.names[topic], starts, ends)
            while not backlog.is_read:
                message = backlog.poll(_READ_PATIENCE_S, _READ_PATIENCE_S)
                if message is not None and starts[message.partition()] <= message.offset() < ends[message.partition()]:
                    yield message
