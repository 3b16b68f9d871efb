"""The worker's view of Kafka: see `hedgerow.ports.Broker`."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import structlog
from confluent_kafka import OFFSET_INVALID, Consumer, KafkaError, KafkaException, TopicPartition

from hedgerow.adapters.kafka import login
from hedgerow.adapters.kafka.admin import Admin
from hedgerow.adapters.kafka.clients import CONSUMER, connect, translate, translated
from hedgerow.adapters.kafka.connection import check_login
from hedgerow.adapters.kafka.messages import runs
from hedgerow.adapters.kafka.offsets import Place
from hedgerow.adapters.kafka.stalls import StallWatch
from hedgerow.adapters.kafka.transactions import Transactor
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.ports import (
    INPUTS,
    AbortedError,
    Committed,
    Fetch,
    Layout,
    Source,
    Topic,
    Transaction,
    UnavailableError,
)

POLL_MESSAGES = 2000
_CHANGELOG_POLL_S = 0.1

log = structlog.get_logger()

_MEMBER = {
    # Only this assignor keeps the topics' partitions paired.
    "group.protocol": "classic",
    "partition.assignment.strategy": "range",
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
    "topic.metadata.refresh.interval.ms": 5000,  # A member is given no partitions of a topic that it thinks is gone.
}


class KafkaBroker:
    def __init__(self, config: Config) -> None:
        self._admin = Admin(config)
        self._view = self._admin.view
        self._names = self._view.names
        self._topics = self._view.topics
        self._errors: deque[KafkaError] = deque(maxlen=100)  # What the consumer has reported by callback.
        self._doubts_login = False
        own = {"group.id": config.name, "error_cb": self._errors.append}
        self._consumer = connect(Consumer, config, {**CONSUMER, **_MEMBER, **own})
        self._transactor = Transactor(config, self._names)
        self._generation: object = None
        self._paused: set[Source] = set()
        self._watch = self._watch_over(self._consumer, {})

    def layout(self) -> Layout:
        check_login(self._view.config)  # Every restore starts here, whatever failure led to it.
        layout = self._admin.layout()
        self._transactor.fit(layout, self._view.config)
        return layout

    def cluster_id(self) -> str | None:
        """The cluster's id, as of the last `layout`."""
        return self._view.cluster_id

    def topics_changed(self) -> bool:
        return self._admin.topics_changed()

    def join(self, assigned: Callable[[list[int]], None], revoked: Callable[[], None]) -> None:
        def on_assign(consumer: Consumer, partitions: list[TopicPartition]) -> None:
            # Captured now: a later generation's metadata would let work from this one through.
            self._generation = consumer.consumer_group_metadata()
            consumer.assign([])
            self._watch = self._watch_over(consumer, {})
            # Members who disagree about a topic get unpaired shares. Even then, no two own the same partition.
            shares = [{each.partition for each in partitions if each.topic == name} for name in inputs]
            assigned(sorted(set.intersection(*shares)))

        def on_revoke(consumer: Consumer, _: list[TopicPartition]) -> None:
            self._watch = self._watch_over(consumer, {})
            revoked()

        self._transactor.prepare()
        inputs = [self._names[topic] for topic in INPUTS]
        self._consumer.subscribe(inputs, on_assign=on_assign, on_revoke=on_revoke)

    def committed(self, sources: Sequence[Source]) -> dict[Source, Committed]:
        self._transactor.prepare()
        with translated():
            return self._view.committed_by(self._consumer, sources)

    def any_metadata(self) -> str | None:
        return next((each.metadata for each in self._view.committed().values() if each.metadata), None)

    def read_from(self, offsets: Mapping[Source, int]) -> None:
        with translated():
            for source in list(self._paused):  # A pause outlives a rebalance.
                self.resume(source)
            self._consumer.assign([self._address(source, offset) for source, offset in offsets.items()])
        self._watch = self._watch_over(self._consumer, offsets)

    def poll(self, timeout_s: float) -> list[Fetch]:
        fetches = self._fetch(self._consumer, timeout_s, POLL_MESSAGES)
        if self._errors or self._doubts_login:
            self._check_refusals()
        return fetches or self._unannounced_ends(self._watch)

    def pause(self, source: Source) -> None:
        self._consumer.pause([self._address(source)])
        self._paused.add(source)

    def resume(self, source: Source) -> None:
        self._consumer.resume([self._address(source)])
        self._paused.discard(source)

    def ends(self, sources: Sequence[Source]) -> dict[Source, int]:
        return self._view.ends(sources)

    def bounds(self, sources: Sequence[Source]) -> dict[Source, tuple[int, int]]:
        return dict(self._view.bounds(sources))

    def read_changelog(self, partition: int, offset: int) -> Iterator[Fetch]:
        source, config = (Topic.CHANGELOG, partition), self._view.config
        reader = connect(Consumer, config, {**CONSUMER, "group.id": config.name})
        try:
            reader.assign([self._address(source, offset)])
            watch = self._watch_over(reader, {source: offset})
            while True:
                fetches = self._fetch(reader, _CHANGELOG_POLL_S, 100) or self._unannounced_ends(watch)
                yield from fetches or [Fetch(source, (), offset)]
        finally:
            reader.close()

    def commit(self, transaction: Transaction) -> dict[Source, int]:
        return self._transactor.commit(transaction, self._generation)

    def close(self) -> None:
        self._consumer.close()

    def _check_refusals(self) -> None:
        """Raise for as long as logins fail. The consumer itself would only try again in silence."""
        refusals = [error for error in self._errors if error.code() in login.FAILURES and login.refusal_in(error.str())]
        self._errors.clear()
        if refusals or self._doubts_login:
            self._doubts_login = True
            check_login(self._view.config)
            self._doubts_login = False
        if refusals:  # A login has just worked again, so nobody needs to act.
            log.info("a login to Kafka failed, and is tried again", cause=str(translate(refusals[-1])))

    def _watch_over(self, consumer: Consumer, offsets: Mapping[Source, int]) -> StallWatch:
        starts = {(self._names[topic], partition): offset for (topic, partition), offset in offsets.items()}
        return StallWatch(consumer, self._view.config, starts, _report_wait)

    def _unannounced_ends(self, watch: StallWatch) -> list[Fetch]:
        with translated():
            found = watch.unannounced_end({(self._names[topic], partition) for topic, partition in self._paused})
        if found is None:
            return []
        (name, partition), end = found
        return [Fetch((self._topics[name], partition), (), end)]

    def _address(self, source: Source, offset: int = OFFSET_INVALID) -> TopicPartition:
        return TopicPartition(self._names[source[0]], source[1], offset)

    def _fetch(self, consumer: Consumer, timeout_s: float, most: int) -> list[Fetch]:
        try:
            # `consume` would wait for all that it is asked for.
            if (first := consumer.poll(timeout_s)) is None:
                return []
            messages = [first, *consumer.consume(most, 0)]
        except KafkaException as failure:
            raise AbortedError(f"Kafka: {failure.args[0].str()}") from None
        return [fetch for run in runs(messages) for fetch in self._unravel(run)]

    def _unravel(self, run: list[Any]) -> Iterator[Fetch]:
        last = run[-1]
        if (error := last.error()) is None:
            yield Fetch((self._topics[last.topic()], last.partition()), run, last.offset() + 1)
        elif error.code() == KafkaError._PARTITION_EOF:
            yield Fetch((self._topics[last.topic()], last.partition()), (), last.offset())
        else:
            _raise_unless_passing(error)


def check_settings(config: Config) -> None:
    """Make a worker's clients, and use none. librdkafka refuses some settings only beside a worker's own."""
    KafkaBroker(config).close()
    Transactor(config, {}).new_producer()


def _report_wait(place: Place, offset: int, cause: str) -> None:
    log.warning("waiting for a partition", topic=place[0], partition=place[1], offset=offset, cause=cause)


def _raise_unless_passing(error: KafkaError) -> None:
    """librdkafka mends most errors itself. Raising loses the poll's messages, so it ends in a restore or an exit."""
    if error.fatal():
        raise HedgerowError(f"Kafka: {error.str()}")
    if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION):
        raise AbortedError(f"Kafka: {error.str()}")
    if error.code() == KafkaError._AUTHENTICATION:  # It does not say why. The restore's `check_login` does.
        raise AbortedError(f"Kafka: {error.str()}")
    if not isinstance(translate(error), UnavailableError):
        raise translate(error)
