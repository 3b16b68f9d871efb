"""Collects a deployment's past rounds from its state and its history topic, while its workers run.

A commit takes rounds out of the state and writes them to the topic in one transaction. So the state is read first, and
then the topic, up to where it ends by that time. A round that moves meanwhile is found in both, and never in neither.
"""

from collections.abc import Callable, Iterator
from typing import Any

from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.config import Config
from hedgerow.engine.records import by_stream
from hedgerow.errors import HedgerowError
from hedgerow.history.past.collection import Collection
from hedgerow.operations.snapshot import Snapshots
from hedgerow.ports import Message, Topic
from hedgerow.storage.history import read_history

Show = Callable[[str, int, int], object]  # Is told what is being read, how much of it is done, and how much there is.


def collect(config: Config, collection: Collection, show: Show) -> None:
    """Add all the rounds that were committed by now. It blocks, and raises `HedgerowError` if some cannot be read."""
    kafka = KafkaView.connected(config)
    if Topic.HISTORY not in kafka.counts:
        raise HedgerowError(
            f"there is no topic {kafka.names[Topic.HISTORY]}, or it is hidden from this user. Check --name and the "
            "ACLs. A worker creates it when it starts"
        )
    snapshots = Snapshots(config)
    for partition in range(snapshots.partitions):
        show("Reading the state", partition, snapshots.partitions)
        snapshot = snapshots.take(partition)
        if snapshot.doubt:
            raise HedgerowError(f"the newest rounds of partition {partition} cannot be read: {snapshot.doubt}")
        for records in by_stream(snapshot.records.values()).values():
            collection.add_state(records)
    for timestamp, record in read_history(_messages(kafka, show)):
        collection.add_archived(timestamp, record)


def _messages(kafka: KafkaView, show: Show) -> Iterator[Message]:
    ranges = kafka.ranges(Topic.HISTORY)
    total = sum(held.end - held.first for held in ranges.values())
    reached = {partition: held.first for partition, held in ranges.items()}
    done = 0
    message: Any  # It is confluent-kafka's, which knows its partition.
    for message in kafka.read(Topic.HISTORY, ranges):
        done += message.offset() - reached[message.partition()]
        reached[message.partition()] = message.offset()
        show("Reading the history topic", done, total)
        yield message
