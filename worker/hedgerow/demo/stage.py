"""Where the demo runs: the production worker in this process, in memory or on real Kafka and Redis."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Protocol

import msgspec
from confluent_kafka import Producer

from hedgerow.adapters.kafka.admin import Admin
from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.adapters.kafka.clients import PRODUCER, connect
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import Config
from hedgerow.engine import LearnerReport, report_of
from hedgerow.engine.policy import Plans
from hedgerow.errors import HedgerowError
from hedgerow.events.codec import Codec
from hedgerow.events.types import Advice, AdviceCurve, Outcome
from hedgerow.observer import Observer, Work
from hedgerow.operations.inbox import wait_for_layout
from hedgerow.ports import Clock, Store, Topic
from hedgerow.service.embedded import Embedded, InlineExecutor
from hedgerow.service.partition import Equipment
from hedgerow.service.worker import Worker
from hedgerow.storage.redis_copy import read_learners

PATIENCE_S = 60

Event = Advice | AdviceCurve | Outcome


class Stage(Protocol):
    @property
    def store(self) -> Store: ...

    def send(self, event: Event, stamp: int) -> None: ...

    def catch_up(self) -> None:
        """Turn the worker until all that was sent is in the store."""


def perform(stage: Stage, events: Sequence[tuple[int, Event]], acts: int) -> Iterator[tuple[int, list[LearnerReport]]]:
    """Send the events in parts. After each, yields how many have gone, and the learners as the store has them."""
    streams = sorted({event.stream for _, event in events})
    if any(read_learners(stage.store, stream) for stream in streams):
        raise HedgerowError("this deployment already has the demo's streams: give another --name, or none")
    # The stamps of 2014 keep their order but move to the present, or Kafka's retention would delete the events.
    start, size = int(time.time() * 1000) - len(events), len(events) // acts + 1
    for first in range(0, len(events), size):
        for index, (_, event) in enumerate(events[first : first + size], first):
            stage.send(event, start + index)
        stage.catch_up()
        learners = [learner for stream in streams for learner in read_learners(stage.store, stream) or ()]
        yield min(first + size, len(events)), list(map(report_of, learners))


def embedded(config: Config) -> Stage:
    return Embedded(config.policies, derivations=config.derivations)


@contextmanager
def on_services(config: Config, keep: bool) -> Iterator[Stage]:
    """Unless told to keep them, removes the deployment's topics and keys afterwards."""
    store = RedisStore(config)
    store.check()
    layout = wait_for_layout(config)
    with ExitStack() as cleanup:
        if not keep:
            cleanup.callback(store.erase, layout.partitions)
            cleanup.callback(Admin(config).delete_topics)
        stage = _Services(config, store)
        cleanup.callback(stage.worker.run, stopping=lambda: True)
        yield stage


class _Services(Observer):
    def __init__(self, config: Config, store: Store) -> None:
        super().__init__()
        self.store, self._topics, self._clock, self._unserved = store, config.topics, Clock(), 0
        self._producer = connect(Producer, config, PRODUCER)
        equipment = Equipment(
            Plans(config.policies, config.derivations), Codec(), store, InlineExecutor(), InlineExecutor()
        )
        self.worker = Worker(KafkaBroker(config), equipment, self._clock, self)

    def send(self, event: Event, stamp: int) -> None:
        topic = self._topics.outcomes if isinstance(event, Outcome) else self._topics.advice
        self._producer.produce(topic, msgspec.json.encode(event), event.stream, timestamp=stamp)
        self._unserved += 1

    def catch_up(self) -> None:
        self._producer.flush(PATIENCE_S)
        deadline = time.monotonic() + PATIENCE_S
        while self._unserved > 0 or self._has_news_in_flight():
            if time.monotonic() > deadline:
                raise HedgerowError("the demo's events were not served: is Kafka up, and the --name free of workers?")
            self.worker.turn()
        for partition in self.worker.partitions.values():
            partition.mirror.flush(self._clock.now_ms(), 0)

    def _has_news_in_flight(self) -> bool:
        """Whether a total or a period has yet to hear from a part in another partition."""
        merges = [partition.merge for partition in self.worker.partitions.values()]
        is_unread = any(merge.offsets[Topic.INBOX] < merge.forwarded_end for merge in merges)
        return is_unread or any(partition.has_work for partition in self.worker.partitions.values())

    def committed(self, work: list[Work], took_s: float) -> None:
        self._unserved -= sum(each.advice + each.outcomes for each in work)
