"""Reads a deployment's committed state, while its workers run or after its topics were damaged.

Redis's copy of a partition lags, and may be halfway through a write. The commits that the changelog has after that copy
make it the last committed state. Where they are gone, the copy is complete only if it stands at the last checkpoint.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from hedgerow.adapters.kafka.view import KafkaView, OffsetRange
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import Config
from hedgerow.engine.records import Key, Record
from hedgerow.errors import HedgerowError
from hedgerow.ports import Topic, UnavailableError
from hedgerow.storage.changelog import Checkpoint, decode_segment
from hedgerow.storage.restore import RedisCopy, check_owner, checkpoints_in, rebuild, run_to_end

_TRIES = 3


@dataclass
class Snapshot:
    """One partition's records, as of one commit."""

    records: dict[Key, Record] = field(default_factory=dict)
    doubt: str | None = None  # Why it may not be the whole of the last committed state.


class Snapshots:
    """Takes snapshots with whichever of Kafka and Redis answers. Making one raises if neither has any state."""

    def __init__(self, config: Config) -> None:
        self._store = RedisStore(config)
        self._kafka: KafkaView | None = None
        self._log: str | None = None  # The changelog's id.
        self._checkpoints: dict[int, Checkpoint] = {}
        self._outages: list[str] = []
        try:
            self._store.check()
            counted = self._store.partitions()
        except UnavailableError as error:
            counted = None
            self._outages.append(str(error))
        self._has_redis = not self._outages
        try:
            kafka = KafkaView.connected(config)
            self._checkpoints = checkpoints_in(kafka.committed())
            self._log = kafka.ids().get(Topic.CHANGELOG)
            self._kafka = kafka
        except UnavailableError as error:
            self._outages.append(str(error))
        logged = self._kafka.counts.get(Topic.CHANGELOG) if self._kafka else None
        # The topics may have grown since, so their count comes last.
        self.partitions = next((each.partitions for each in self._checkpoints.values()), counted or logged or 0)
        if not self.partitions:
            raise HedgerowError("; ".join([f"found no state of a deployment named {config.name!r}", *self._outages]))

    def take(self, partition: int) -> Snapshot:
        """Read a partition's last committed state, or the best that is left, with a `doubt`. It blocks."""
        for _ in range(_TRIES):  # Compaction may remove segments while they are being read.
            if not (snapshot := self._take(partition)).doubt:
                break
        return snapshot

    def _take(self, partition: int) -> Snapshot:
        copy = self._copy(partition)
        checkpoint = self._checkpoints.get(partition)
        if logged := self._roll_forward(partition, copy, checkpoint):
            return logged
        if copy.position is None:
            doubt = "neither Redis nor the changelog has its state"
        elif not copy.position.is_whole:
            doubt = "it is left out, since Redis's copy is halfway between two commits"
            copy = RedisCopy()
        elif checkpoint is None:
            doubt = "Kafka has no checkpoint to show that Redis's copy is current"
        elif not copy.is_at(checkpoint):
            doubt = "Redis's copy is not at the last commit, and the changelog no longer has the difference"
        else:
            return Snapshot(copy.state.records())
        return Snapshot(copy.state.records(), "; ".join([doubt, *self._outages]))

    def _copy(self, partition: int) -> RedisCopy:
        """Under heavy load no scan may fit between two writes. Then the changelog serves alone."""
        with suppress(UnavailableError):
            for _ in range(_TRIES if self._has_redis else 0):
                if (copy := RedisCopy.read(self._store, partition)).position or not copy.raw_position:
                    return copy
        return RedisCopy()

    def _roll_forward(self, partition: int, copy: RedisCopy, known: Checkpoint | None) -> Snapshot | None:
        """The state at the changelog's end, unless the changelog lacks what that takes."""
        kafka = self._kafka
        if kafka is None or (held := kafka.ranges(Topic.CHANGELOG).get(partition)) is None:
            return None
        position = copy.position
        usable = position is not None and position.log == self._log and position.offset <= held.end
        start = max(held.first, position.offset) if position and usable and copy.has_current_format else held.first
        messages = kafka.read(Topic.CHANGELOG, {partition: OffsetRange(start, held.end)})
        segments = [(each.offset(), decode_segment(value)) for each in messages if (value := each.value())]
        last = next((each.checkpoint for _, each in reversed(segments) if each.checkpoint), None)
        least = known.segment if known else 0
        if last is None:
            # With nothing new, a copy is current if it saw the whole log, and no copy is right if nothing ever was.
            if position and usable:
                is_current = held.first <= position.offset and position.segment >= least
                return Snapshot(copy.state.records()) if is_current else None
            return Snapshot() if position is None and known is None and held.first == 0 else None
        check_owner(last, kafka.config.name, kafka.names[Topic.CHANGELOG])
        restored = run_to_end(rebuild(last, copy, lambda _: iter(segments), held.end))
        return Snapshot(restored.records) if restored and last.segment >= least else None
