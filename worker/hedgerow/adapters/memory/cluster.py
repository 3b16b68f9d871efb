"""The server's side of Kafka: one deployment's topics, its group and its transactions."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from confluent_kafka import murmur2

from hedgerow.adapters.memory.group import Assignment, Group
from hedgerow.adapters.memory.log import Log, LogRecord, Writes
from hedgerow.ports import AbortedError, Committed, Fetch, Layout, Output, Source, Topic, UnavailableError

LARGEST_RECORD_BYTES = 4_000_000


class Cluster:
    """A Kafka cluster. Each method is one request. There is no lock, so call it from one thread."""

    def __init__(self, partitions: int, name: str = "hedgerow") -> None:
        self.partitions, self._name = partitions, name
        self.group = Group()
        self.logs: dict[Source, Log] = {}
        self.offsets: dict[Source, Committed] = {}
        self.open: list[Writes] = []
        self._names = {topic: f"{name}.{topic.name.lower().replace('_', '-')}" for topic in Topic}
        self._ids: dict[Topic, str] = {}
        self._serial = count()
        for topic in Topic:
            self.recreate(topic)

    def recreate(self, topic: Topic) -> None:
        """Delete the topic, and the group's offsets with it, and create it again."""
        self._ids[topic] = f"{topic.name}-{next(self._serial)}"
        for partition in range(self.partitions):
            self.logs[topic, partition] = Log()
            self.offsets.pop((topic, partition), None)

    def layout(self) -> Layout:
        largest_bytes = dict.fromkeys(Topic, LARGEST_RECORD_BYTES)
        return Layout(self.partitions, self._names, dict(self._ids), largest_bytes, self._name)

    def produce(self, outputs: Iterable[Output], stamp: int, transaction: Writes | None = None) -> dict[Source, int]:
        """Append the records, and return the new end of each partition that an output names."""
        if transaction is not None:
            _check_open(transaction)
        ends = {}
        for topic, partition, key, value, headers in outputs:
            place = murmur2(key or b"", self.partitions) if partition is None else partition
            self.logs[topic, place].append(stamp, key, value, headers, transaction)
            if partition is not None:
                ends[topic, place] = self.logs[topic, place].end
        return ends

    def fetch(self, source: Source, offset: int, most: int) -> Fetch:
        log = self.logs[source]
        if not log.first <= offset <= log.end:
            raise AbortedError(f"offset {offset} of {self._names[source[0]]} is out of range")
        return Fetch(source, *log.read(offset, most))

    def read(self, topic: Topic) -> list[LogRecord]:
        """All that a reader of committed records can see now, partition by partition."""
        return [record for partition in range(self.partitions) for record in self.logs[topic, partition].read(0)[0]]

    def ends(self, sources: Sequence[Source]) -> dict[Source, int]:
        return {source: self.logs[source].stable for source in sources}

    def bounds(self, sources: Sequence[Source]) -> dict[Source, tuple[int, int]]:
        return {source: (self.logs[source].first, self.logs[source].end) for source in sources}

    def heartbeat(self, member: object, generation: int) -> bool:
        return self.group.heartbeat(member, generation)

    def join(self, member: object) -> None:
        self.group.join(member)

    def sync(self, member: object) -> Assignment | None:
        return self.group.sync(member, self.partitions)

    def leave(self, member: object) -> None:
        self.group.leave(member)

    def committed(self, sources: Sequence[Source]) -> dict[Source, Committed]:
        if any(source in transaction.offsets for transaction in self.open for source in sources):
            raise UnavailableError("an open transaction holds the group's offsets")
        return {source: self.offsets[source] for source in sources if source in self.offsets}

    def any_metadata(self) -> str | None:
        return next((each.metadata for each in self.offsets.values() if each.metadata), None)

    def begin(self) -> Writes:
        self.open.append(Writes())
        return self.open[-1]

    def send_offsets(
        self, transaction: Writes, offsets: Mapping[Source, Committed], member: object, generation: int
    ) -> None:
        """Add offsets to a transaction. Only this call fences a former owner: a later rebalance stops no commit."""
        _check_open(transaction)
        if offsets and not self.group.is_current(member, generation):
            raise AbortedError("the group has moved on to another generation")
        transaction.offsets.update(offsets)

    def commit(self, transaction: Writes) -> None:
        _check_open(transaction)
        self.offsets.update(transaction.offsets)
        self._end(transaction, committed=True)

    def abort(self, transaction: Writes) -> None:
        """Abort a transaction, as its timeout also would. One that has already ended stays as it is."""
        if transaction.committed is None:
            self._end(transaction, committed=False)

    def _end(self, transaction: Writes, committed: bool) -> None:
        transaction.committed = committed
        self.open.remove(transaction)
        for log in transaction.logs:
            log.mark(transaction)


def _check_open(transaction: Writes) -> None:
    if transaction.committed is not None:
        raise AbortedError("the transaction has timed out")
