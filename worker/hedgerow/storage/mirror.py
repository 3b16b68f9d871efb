"""Keeps Redis's copy of one partition a few seconds behind the changelog, and refills it when it is lost.

Records are encoded on the worker's thread while they are as a commit has them, and leave once that commit has
succeeded. They are written on another thread, so that a slow Redis delays no prediction.
"""

import secrets
from collections.abc import Collection, Iterable
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass

import structlog

from hedgerow.engine.changes import Commit
from hedgerow.engine.engine import Engine
from hedgerow.engine.records import FORMAT, Key
from hedgerow.ports import Chunk, Store, UnavailableError
from hedgerow.storage.changelog import Changelog
from hedgerow.storage.encoding import encode_field, hash_entries
from hedgerow.storage.redis_copy import Position, decode_position
from hedgerow.storage.unsent import Unsent

CHUNK_RECORDS = 1000
INTERVAL_MS = 500
BUSY_INTERVAL_MS = 3000  # Under load, waiting lets many changes to a record become one write.
BUSY_RECORDS = 2000
# Past this many records under way, partitions take turns, or all their changes would lie in memory twice.
MOST_IN_FLIGHT = 10_000
MOST_TURNS = 4
LONGEST_RETRY_MS = 4000

_MORE_TO_COME = "+"  # Ends the name of a write that is not its update's last.

log = structlog.get_logger()


@dataclass(frozen=True)
class Seen:
    """What a look at Redis, or a write to it, found."""

    position: bytes | None
    ours: bool  # Whether the hash is as this worker left it.


@dataclass(frozen=True)
class _Write:
    onto: Seen  # If the hash is not ours, it is replaced.
    puts: list[bytes]
    deletes: list[bytes]


def is_whole(position: Position) -> bool:
    """Whether the hash is one commit's state, with no record from a later one."""
    return not position.write.endswith(_MORE_TO_COME)


class Mirror:
    def __init__(self, store: Store, executor: Executor, engine: Engine, changelog: Changelog, seen: Seen) -> None:
        self._store, self._executor, self._engine, self._changelog = store, executor, engine, changelog
        self._partition = changelog.partition
        self._seen: Seen | None = seen  # None after a failure.
        self._at_restore = seen.position
        self._unsent = Unsent()
        self._encoded: _Write | None = None
        self._job: Future[Seen] | None = None
        self.started_ms = self._retry_ms = self.in_flight = 0
        self._unsent_since_ms: int | None = None
        self._sending_since_ms: int | None = None

    def owe(self, replayed: Collection[Key], now_ms: int) -> None:
        """Take the keys of what a restore found in the changelog and not in Redis."""
        owners = dict.fromkeys(str(key[1]) for key in replayed)
        pieces = (piece for owner in owners for piece in self._engine.pieces_of(owner))
        self._unsent.written = {piece: False for piece in pieces if piece.key() in replayed}
        self._unsent.erased = list(replayed)  # Unless they are written.
        self._unsent_since_ms = now_ms

    def note(self, changes: Commit, now_ms: int) -> None:
        """Take the changes of a commit. If it fails, the mirror must be thrown away."""
        if self._seen and self._seen.ours:
            self._unsent.add(changes)
        if self._unsent_since_ms is None:
            self._unsent_since_ms = now_ms

    def behind_s(self, now_ms: int) -> float:
        since = [since for since in (self._sending_since_ms, self._unsent_since_ms) if since is not None]
        return (now_ms - min(since, default=now_ms)) / 1000

    def look_after(self, now_ms: int) -> None:
        """Take the result of the last write, if it has ended."""
        if self._job and self._job.done():
            self._collect(self._job, now_ms)

    @property
    def owed(self) -> int:
        """About how many records the next write would hold."""
        ours = self._seen and self._seen.ours
        return self._unsent.size() if ours else 3 * self._engine.stream_count()

    def is_due(self, now_ms: int) -> bool:
        interval = BUSY_INTERVAL_MS if self._unsent.size() > BUSY_RECORDS else INTERVAL_MS
        return not (self._job or self._encoded) and now_ms >= self.started_ms + max(interval, self._retry_ms)

    def start(self, now_ms: int) -> None:
        """Encode the next write, or only look at Redis. All that the engine holds must have been noted."""
        self.started_ms, seen = now_ms, self._seen
        if seen is None or (not seen.ours and self._overtaken(seen.position)):
            self._job = self._executor.submit(self._look, None)
            return
        if seen.ours and self._unsent_since_ms is None:
            self._job = self._executor.submit(self._look, seen.position)
            return
        pieces = list(self._unsent.written)
        erased = self._unsent.erased
        self._unsent = Unsent()
        if not seen.ours:
            self._seen = Seen(seen.position, ours=True)  # So that changes are kept from here on.
            pieces = self._engine.pieces()
            erased = []
        puts = hash_entries(pieces)
        deletes = dict.fromkeys(map(encode_field, erased))
        for field in deletes.keys() & puts[::2]:  # A new record has taken the key.
            del deletes[field]
        self._encoded, self.in_flight = _Write(seen, puts, list(deletes)), len(pieces)
        self._sending_since_ms, self._unsent_since_ms = self._unsent_since_ms, None

    def release(self) -> None:
        """Send what was encoded. All that was noted must have been committed."""
        write, self._encoded = self._encoded, None
        if write and write.onto.ours:
            self._job = self._executor.submit(self._update, self._chunks(write, write.onto.position))
        elif write:
            self._job = self._executor.submit(self._refill, self._chunks(write, None), write.onto.position)

    def flush(self, now_ms: int, timeout_s: float) -> None:
        """Bring Redis up to date now, if it answers. That may take a look, a write and a refill.

        All that the engine holds must have been committed, and all that was encoded released.
        """
        for _ in range(4):
            if self._job is None:
                self.start(now_ms)
                self.release()
            if self._job is None or not wait([self._job], timeout_s).done:
                return
            self._collect(self._job, now_ms)
            if self._seen is None or (self._seen.ours and self._unsent_since_ms is None):
                return

    def _collect(self, job: Future[Seen], now_ms: int) -> None:
        self._job, self.in_flight = None, 0
        try:
            self._seen = job.result()
        except UnavailableError as error:
            if not self._retry_ms:
                log.warning("Redis is unavailable, and will be refilled", partition=self._partition, error=str(error))
            self._seen, self._retry_ms = None, min(2 * self._retry_ms or INTERVAL_MS, LONGEST_RETRY_MS)
        if self._seen and self._seen.ours:
            self._retry_ms = 0
        else:
            self._unsent = Unsent()
            self._unsent_since_ms = now_ms - round(1000 * self.behind_s(now_ms))
        self._sending_since_ms = None

    def _overtaken(self, raw: bytes | None) -> bool:
        """Whether a later owner has written. Then this worker has lost the partition, and is about to be told."""
        theirs, ours = decode_position(raw), self._changelog.checkpoint
        return (
            raw != self._at_restore and theirs is not None and theirs.log == ours.log and theirs.segment > ours.segment
        )

    def _chunks(self, write: _Write, expected: bytes | None) -> list[Chunk]:
        """Only the last chunk claims the new segment, so a copy that is cut short still restores."""
        checkpoint, before = self._changelog.checkpoint, decode_position(expected)
        puts, deletes = write.puts, write.deletes
        starts, chunks = range(0, max(len(puts) // 2, len(deletes), 1), CHUNK_RECORDS), []
        for start in starts:
            segment, offset, name = checkpoint.segment, self._changelog.offset, secrets.token_hex(8)
            if before and start != starts[-1]:
                segment, offset, name = before.segment, before.offset, name + _MORE_TO_COME
            position, stop = Position(FORMAT, checkpoint.log, segment, offset, name), start + CHUNK_RECORDS
            chunks.append(Chunk(expected, position.encode(), puts[2 * start : 2 * stop], deletes[start:stop]))
            expected = chunks[-1].position
        return chunks

    # These run on the executor.

    def _look(self, expected: bytes | None) -> Seen:
        position = self._store.position(self._partition)
        self._keep_partition_count()
        return Seen(position, ours=position is not None and position == expected)

    def _update(self, chunks: list[Chunk]) -> Seen:
        if all(self._store.write(self._partition, chunk) for chunk in chunks):
            with suppress(UnavailableError):  # In a cluster, it may be on a node that is down.
                self._keep_partition_count()
            return Seen(chunks[-1].position, ours=True)
        return self._look(None)

    def _refill(self, chunks: list[Chunk], replacing: bytes | None) -> Seen:
        draft, position = secrets.token_hex(8), chunks[-1].position
        if all(self._store.write(self._partition, chunk, draft) for chunk in chunks):
            self._store.promote(self._partition, draft, position, replacing)
        return self._look(position)

    def _keep_partition_count(self) -> None:
        """Redis may evict it, and no stream can be found without it."""
        if self._store.partitions() != self._changelog.checkpoint.partitions:
            self._store.set_partitions(self._changelog.checkpoint.partitions)


def whose_turn(mirrors: Iterable[Mirror], now_ms: int) -> list[Mirror]:
    """Those of one worker's mirrors that may start now, the one that has waited longest first."""
    waiting, chosen = sorted(mirrors, key=lambda mirror: mirror.started_ms), list[Mirror]()
    for mirror in waiting:
        mirror.look_after(now_ms)
    sizes = [mirror.in_flight for mirror in waiting if mirror.in_flight]
    for mirror in waiting:
        if mirror.is_due(now_ms) and (sum(sizes) <= MOST_IN_FLIGHT or MOST_TURNS * len(sizes) < len(waiting)):
            chosen.append(mirror)
            sizes.append(mirror.owed)
    return chosen
