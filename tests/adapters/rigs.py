"""Kafka as everyone but the worker uses it, in memory and for real."""

import uuid

from confluent_kafka import Consumer, Producer, TopicPartition

from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.adapters.memory import Cluster, MemoryBroker
from hedgerow.config import load_config
from hedgerow.operations.inbox import wait_for_layout
from hedgerow.ports import Clock, Output, Topic

PARTITIONS = 2


class MemoryRig:
    def __init__(self):
        self._cluster = Cluster(PARTITIONS)

    def broker(self):
        return MemoryBroker(self._cluster, Clock())

    def begin(self):
        return self._cluster.begin()

    def write(self, source, value, transaction=None, stamp=1):
        self._cluster.produce([Output(*source, value, value)], stamp, transaction)

    def hold_offset(self, source, transaction):
        transaction.offsets[source] = None

    def end(self, transaction, commit):
        (self._cluster.commit if commit else self._cluster.abort)(transaction)

    def read(self, topic):
        return self._cluster.read(topic)

    def read_partition(self, topic, partition):
        return self._cluster.logs[topic, partition].read(0)[0]

    def delete_before(self, source, offset):
        self._cluster.logs[source].delete_before(offset)

    def delete(self, topic):
        self._cluster.recreate(topic)


class KafkaRig:
    def __init__(self, deployment):
        self._deployment = deployment.create_topics(PARTITIONS)
        self._config = load_config(kafka=deployment.kafka, name=deployment.name)
        self._names = wait_for_layout(self._config).names

    def broker(self):
        return KafkaBroker(self._config)

    def begin(self):
        producer = Producer({**self._deployment.client, "transactional.id": uuid.uuid4().hex})
        producer.init_transactions()
        producer.begin_transaction()
        return producer

    def write(self, source, value, transaction=None, stamp=0):
        producer = self._deployment.producer if transaction is None else transaction
        producer.produce(self._names[source[0]], value, value, source[1], timestamp=stamp)
        assert producer.flush(60) == 0

    def hold_offset(self, source, transaction):
        consumer = Consumer({**self._deployment.client, "group.id": self._deployment.name})
        transaction.send_offsets_to_transaction([self._address(source, 0)], consumer.consumer_group_metadata())
        consumer.close()

    def end(self, transaction, commit):
        (transaction.commit_transaction if commit else transaction.abort_transaction)()

    def read(self, topic):
        return self._deployment.read(Topic(topic).name.lower().replace("_", "-"))

    def read_partition(self, topic, partition):
        return [message for message in self.read(topic) if message.partition() == partition]

    def delete_before(self, source, offset):
        [done] = self._deployment.admin.delete_records([self._address(source, offset)]).values()
        done.result()

    def delete(self, topic):
        self._deployment.admin.delete_topics([self._names[topic]])[self._names[topic]].result()

    def _address(self, source, offset):
        return TopicPartition(self._names[source[0]], source[1], offset)
