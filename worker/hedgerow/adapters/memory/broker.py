"""The client's side of the in-memory Kafka: see `hedgerow.ports.Broker`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from hedgerow.adapters.memory.cluster import Cluster
from hedgerow.adapters.memory.log import Writes
from hedgerow.ports import (
    AbortedError,
    Clock,
    Committed,
    Fetch,
    Layout,
    Output,
    Source,
    Topic,
    Transaction,
    UnavailableError,
)


class MemoryBroker:
    def __init__(self, cluster: Cluster, clock: Clock, fetch_records: int = 1000) -> None:
        self._cluster, self._clock, self._fetch_records = cluster, clock, fetch_records
        self._callbacks: tuple[Callable[[list[int]], None], Callable[[], None]] | None = None
        self._layout: Layout | None = None
        self._generation: int | None = None
        self._positions: dict[Source, int] = {}
        self._paused: set[Source] = set()
        self._unsettled: Writes | None = None

    def layout(self) -> Layout:
        self._layout = self._cluster.layout()
        return self._layout

    def topics_changed(self) -> bool:
        return self._cluster.layout() != self._layout

    def join(self, assigned: Callable[[list[int]], None], revoked: Callable[[], None]) -> None:
        self._callbacks = assigned, revoked

    def committed(self, sources: Sequence[Source]) -> dict[Source, Committed]:
        self._settle()
        return self._cluster.committed(sources)

    def any_metadata(self) -> str | None:
        return self._cluster.any_metadata()

    def read_from(self, offsets: Mapping[Source, int]) -> None:
        self._positions, self._paused = dict(offsets), set()

    def poll(self, timeout_s: float) -> list[Fetch]:
        self._keep_membership()
        fetches = []
        for source, offset in self._positions.items():
            if source not in self._paused:
                fetch = self._cluster.fetch(source, offset, self._fetch_records)
                fetches += [fetch] if fetch.reached > offset else []
        self._positions.update((fetch.source, fetch.reached) for fetch in fetches)
        if not fetches:
            self._clock.sleep(timeout_s)
        return fetches

    def pause(self, source: Source) -> None:
        self._paused.add(source)

    def resume(self, source: Source) -> None:
        self._paused.discard(source)

    def ends(self, sources: Sequence[Source]) -> dict[Source, int]:
        return self._cluster.ends(sources)

    def bounds(self, sources: Sequence[Source]) -> dict[Source, tuple[int, int]]:
        return self._cluster.bounds(sources)

    def read_changelog(self, partition: int, offset: int) -> Iterator[Fetch]:
        while True:
            fetch = self._cluster.fetch((Topic.CHANGELOG, partition), offset, self._fetch_records)
            if fetch.reached == offset:
                self._clock.sleep(0.1)
            offset = fetch.reached
            yield fetch

    def commit(self, transaction: Transaction) -> dict[Source, int]:
        predictions = [Output(Topic.PREDICTIONS, None, key.encode(), value) for key, value in transaction.predictions]
        try:
            self._settle()
            self._unsettled = writes = self._cluster.begin()
            ends = self._cluster.produce(transaction.outputs + predictions, self._clock.now_ms(), writes)
            self._cluster.send_offsets(writes, transaction.offsets, self, self._generation or 0)
            self._cluster.commit(writes)
        except (AbortedError, UnavailableError) as error:
            with suppress(UnavailableError):
                self._settle()
            raise AbortedError(str(error)) from None
        self._unsettled = None
        return ends

    def close(self) -> None:
        self._revoke()
        with suppress(UnavailableError):
            self._cluster.leave(self)

    def _settle(self) -> None:
        if self._unsettled is not None:
            self._cluster.abort(self._unsettled)
            self._unsettled = None

    def _keep_membership(self) -> None:
        if self._generation is not None and not self._cluster.heartbeat(self, self._generation):
            self._revoke()
            self._cluster.join(self)
        elif self._callbacks and self._generation is None and (assignment := self._cluster.sync(self)):
            self._generation = assignment.generation
            self._callbacks[0](assignment.partitions)

    def _revoke(self) -> None:
        if self._callbacks and self._generation is not None:
            self._callbacks[1]()
        self._generation, self._positions = None, {}
