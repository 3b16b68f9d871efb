"""A deployment's topics, through plain confluent-kafka clients that speak JSON."""

import json
import uuid
from contextlib import suppress

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic, OffsetSpec

from tests.deployment.waiting import PATIENCE_S, eventually


class Topics:
    """A `kind` is a topic's name without the deployment's, such as "advice"."""

    def __init__(self, kafka, name):
        self.name = name
        self.client = {"bootstrap.servers": kafka, "log_level": 2}
        self.admin = AdminClient(self.client)
        self.producer = self.new_producer()

    # As an administrator.

    def create_topics(self, partitions=2, kinds=("advice", "outcomes"), config=None, **settings):
        """The controller answers before the broker has heard, and a producer that is turned away may reorder."""
        names = [f"{self.name}.{kind}" for kind in kinds]
        # Retention goes by the stamps, so it could remove a record with an old one before a worker has read it.
        config = {"retention.ms": "-1", **(config or {})}
        new = [NewTopic(name, partitions, config=config, **settings) for name in names]
        for created in self.admin.create_topics(new).values():
            created.result()
        eventually(lambda: all(map(self.is_served, names)))
        return self

    def is_served(self, topic):
        """Whether the broker lists the topic, and leads each of its partitions."""
        listed = self.admin.list_topics(timeout=PATIENCE_S).topics.get(topic)
        if not (listed and listed.partitions):
            return False
        asked = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in listed.partitions}
        return not any(end.exception() for end in self.admin.list_offsets(asked, request_timeout=5).values())

    def delete_topics(self, *kinds):
        """Returns once the broker has forgotten them. A running worker may have created new ones by then."""
        names = [f"{self.name}.{kind}" for kind in kinds]
        old = eventually(lambda: len(ids := self._topic_ids(names)) == len(names) and ids)
        for deleted in self.admin.delete_topics(names).values():
            deleted.result()
        eventually(lambda: old.isdisjoint(self._topic_ids(names)))

    def _topic_ids(self, names):
        answers = self.admin.describe_topics(TopicCollection(names), request_timeout=PATIENCE_S).values()
        return {str(answer.result().topic_id) for answer in answers if not answer.exception()}

    def recreate(self, kind, **settings):
        """A running worker may be quicker."""

        def exists():
            with suppress(KafkaException):
                self.create_topics(2, [kind], config=settings)
            return self.is_served(f"{self.name}.{kind}")

        eventually(exists)

    def expire(self, kind, partitions=2):
        """Remove all that the topic holds, as retention would."""
        every = [TopicPartition(f"{self.name}.{kind}", partition, -1) for partition in range(partitions)]
        for deleted in self.admin.delete_records(every).values():
            deleted.result()

    def configure(self, kind, **settings):
        entries = [
            ConfigEntry(key.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
            for key, value in settings.items()
        ]
        topic = ConfigResource("topic", f"{self.name}.{kind}", incremental_configs=entries)
        self.admin.incremental_alter_configs([topic])[topic].result()

        def applied():
            found = self.admin.describe_configs([topic])[topic].result()
            return all(found[entry.name].value == entry.value for entry in entries)

        eventually(applied)

    def committed_offsets(self, kind):
        """The group's, in each partition of an input."""
        [answer] = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self.name)]).values()
        return [each.offset for each in answer.result().topic_partitions if each.topic == f"{self.name}.{kind}"]

    def delete_group(self):
        self.admin.delete_consumer_groups([self.name])[self.name].result()

    # As a producer.

    def new_producer(self, **settings):
        """It is idempotent, or a retry on a new topic would reorder events."""
        return Producer(
            {**self.client, "partitioner": "murmur2_random", "linger.ms": 1, "enable.idempotence": True, **settings}
        )

    def transactional_producer(self):
        """Its transactions stay open until the test ends them, however slowly that runs."""
        settings = {"transactional.id": uuid.uuid4().hex, "transaction.timeout.ms": 600_000, "retry.backoff.ms": 2}
        producer = self.new_producer(**settings)
        producer.init_transactions()
        return producer

    def send(self, event, producer=None, **options):
        """Advice or an outcome, keyed by its stream unless `key` says otherwise."""
        topic = f"{self.name}.{'advice' if 'forecasts' in event else 'outcomes'}"
        producer = self.producer if producer is None else producer
        producer.produce(topic, json.dumps(event), **{"key": event["stream"], **options})

    def flush(self):
        assert self.producer.flush(PATIENCE_S) == 0

    # As a reader.

    def read(self, kind):
        """Every committed record that the topic holds now. An open transaction, which hides some, is waited for."""
        topic = f"{self.name}.{kind}"
        partitions = self.admin.list_topics(topic, timeout=PATIENCE_S).topics[topic].partitions
        settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer, messages, unread = Consumer({**self.client, **settings, "fetch.wait.max.ms": 10}), [], set(partitions)
        consumer.assign([TopicPartition(topic, partition, -2) for partition in partitions])
        ends = {}
        while unread:
            message = consumer.poll(PATIENCE_S)
            assert message is not None, f"{topic} does not end"
            if message.error() is None:
                messages.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                # A reader of committed records is also told of an end where an open transaction starts.
                _, high = consumer.get_watermark_offsets(TopicPartition(topic, message.partition()), cached=True)
                if message.offset() >= ends.setdefault(message.partition(), high):
                    unread.discard(message.partition())
        consumer.close()
        return messages

    def predictions(self):
        return [json.loads(message.value()) for message in self.read("predictions")]

    def dead_letters(self):
        """Each one's headers, with its `key` and `value`."""
        return [
            {name: text.decode() for name, text in message.headers()} | {"key": message.key(), "value": message.value()}
            for message in self.read("dead-letters")
        ]
