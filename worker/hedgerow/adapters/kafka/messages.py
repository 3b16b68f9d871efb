"""The loops that run for every message, apart so that they are compiled."""

from collections.abc import Callable
from typing import Any


def runs(messages: list[Any]) -> list[list[Any]]:
    """Consecutive messages of one partition. An error, or word of a partition's end, is a run of its own."""
    found: list[list[Any]] = []
    run: list[Any] = []
    topic: object = None
    partition: object = None
    for message in messages:
        if message.error() is not None:
            found.append([message])
            run = []
        elif run and message.partition() == partition and message.topic() == topic:
            run.append(message)
        else:
            topic = message.topic()
            partition = message.partition()
            run = [message]
            found.append(run)
    return found


def produce_all(produce: Callable[..., object], topic: str, records: list[tuple[str, bytes]], start: int) -> int:
    """Produce keys and values from this index on. Returns how far it got before the producer's queue was full."""
    for index in range(start, len(records)):
        key, value = records[index]
        try:
            produce(topic, value, key)
        except BufferError:
            return index
    return len(records)
