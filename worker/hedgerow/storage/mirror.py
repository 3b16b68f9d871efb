"""Keeps Redis's copy of one partition a few seconds behind the changelog, and refills it when it is lost.

A mirror runs one job at a time, on another thread, so that a slow Redis delays no prediction. There are three kinds:

    update   writes the records that have changed, onto a copy that is as this mirror left it
    refill   writes every record into a draft, which then replaces the copy
    look     reads the copy's position, when there is nothing to write or it is unknown what Redis has

Redis must hold only committed state. So the worker calls `note` with each commit's changes, `start` to encode the
records while they are as that commit has them, and `release` once the commit has succeeded.

When a job fails, the mirror forgets what Redis lacks, so an outage costs no memory. It looks until Redis answers, and
then refills. A Redis that is too small refuses the refill, or evicts one copy to hold another, so refills that follow
each other closely are spaced ever further apart.
"""

import logging
import secrets
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog

from hedgerow.engine import Commit, EngineState
from hedgerow.engine.records import FORMAT, Key
from hedgerow.outage import Outage
from hedgerow.ports import Chunk, Store, UnavailableError
from hedgerow.storage.changelog import Changelog, Checkpoint
from hedgerow.storage.encoding import encode_field, hash_entries
from hedgerow.storage.freshness import note_freshness
from hedgerow.storage.redis_copy import MORE_TO_COME, Position, decode_position
from hedgerow.storage.unsent import Unsent

CHUNK_RECORDS = 1000
INTERVAL_MS = 500
BUSY_INTERVAL_MS = 3000  # Under load, waiting lets many changes to a record become one write.
BUSY_RECORDS = 2000
# Past this many records under way, partitions take turns, or all their changes would lie in memory twice.
MOST_IN_FLIGHT = 10_000
MOST_TURNS = 4
LONGEST_RETRY_MS = 4000
LONGEST_REFILL_PAUSE_MS = 60_000
SUSPECT_LOSSES = 3  # This many in close succession are no accident.

log = structlog.get_logger()


@dataclass(frozen=True)
class Seen:
    """What a look at Redis, or a write to it, found."""

    position: bytes | None
    ours: bool  # Whether the copy is as this worker left it.


@dataclass(frozen=True)
class _Failure:
    """Why a job failed. A future that held the exception would hold its frames, and in them all that was to be sent."""

    cause: str


@dataclass(frozen=True)
class _Write:
    onto: Seen  # If the copy is not ours, it is replaced.
    puts: list[bytes]
    deletes: list[bytes]


class _RefillPace:
    """Doubles the pause after each refill, until a copy has lasted for twice the longest pause."""

    def __init__(self) -> None:
        self.next_ms = 0  # The earliest time for another refill.
        self.losses = 0  # Since the pause was last reset.
        self._pause_ms = 0
        self._last_ms = 0

    def note_refill(self, now_ms: int) -> None:
        self._reset_if_calm(now_ms)
        self._pause_ms = min(2 * self._pause_ms or INTERVAL_MS, LONGEST_REFILL_PAUSE_MS)
        self._last_ms, self.next_ms = now_ms, now_ms + self._pause_ms

    def note_loss(self, now_ms: int) -> None:
        self._reset_if_calm(now_ms)
        self.losses += 1

    def _reset_if_calm(self, now_ms: int) -> None:
        if now_ms > self._last_ms + 2 * LONGEST_REFILL_PAUSE_MS:
            self._pause_ms = self.losses = 0
            self._last_ms = now_ms


class Mirror:
    """Call it from the worker's thread only. `seen` is what the restore found in Redis."""

    def __init__(self, store: Store, executor: Executor, state: EngineState, changelog: Changelog, seen: Seen) -> None:
        self.started_ms = 0  # When the last job began.
        self.in_flight = 0  # The records in the write that is under way.
        self._store = store
        self._executor = executor
        self._state = state
        self._changelog = changelog
        self._partition = changelog.partition
        self._seen: Seen | None = seen  # None after a failure.
        self._position_at_restore = seen.position
        self._unsent = Unsent()
        self._encoded: _Write | None = None  # Waits for its commit.
        self._job: Future[Seen | _Failure] | None = None
        self._retry_ms = 0  # The least time between jobs. It is above 0 from a failure until the copy is ours again.
        self._outage = Outage()
        self._logged_level = logging.NOTSET
        self._pace = _RefillPace()
        self._uncounted_losses = 0
        self._unsent_since_ms: int | None = None
        self._sending_since_ms: int | None = None

    def owe(self, replayed: Collection[Key], now_ms: int) -> None:
        """Take the keys of what a restore found in the changelog and not in Redis."""
        owners = dict.fromkeys(str(key[1]) for key in replayed)
        pieces = (piece for owner in owners for piece in self._state.pieces_of(owner))
        for piece in pieces:
            if piece.key() in replayed:
                self._unsent.put(piece, is_new=False, encoded=None)
        self._unsent.erased = list(replayed)  # Unless they are written.
        self._unsent_since_ms = now_ms

    def note(self, changes: Commit, records: list[bytes | None], now_ms: int) -> None:
        """Take some of a commit's changes, as `Changelog.add` encoded them. If it fails, throw the mirror away."""
        if self._is_ours:
            self._unsent.add(changes, records)
        if self._unsent_since_ms is None:
            self._unsent_since_ms = now_ms

    def behind_s(self, now_ms: int) -> float:
        """The age of the oldest commit that Redis lacks, or 0."""
        since = [since for since in (self._sending_since_ms, self._unsent_since_ms) if since is not None]
        return (now_ms - min(since, default=now_ms)) / 1000

    def take_losses(self) -> int:
        """How often Redis has lost the copy since the last call."""
        losses, self._uncounted_losses = self._uncounted_losses, 0
        return losses

    def collect_if_done(self, now_ms: int) -> None:
        """Take the result of the last job, if it has ended."""
        if self._job and self._job.done():
            self._collect(self._job, now_ms)

    @property
    def owed(self) -> int:
        """About how many records the next write would hold."""
        return self._unsent.size() if self._is_ours else 3 * self._state.stream_count()

    def is_due(self, now_ms: int) -> bool:
        interval = BUSY_INTERVAL_MS if self._unsent.size() > BUSY_RECORDS else INTERVAL_MS
        return not (self._job or self._encoded) and now_ms >= self.started_ms + max(interval, self._retry_ms)

    def start(self, now_ms: int) -> None:
        """Encode the next write, or only look at Redis. All that the engine holds must have been noted."""
        self.started_ms, seen = now_ms, self._seen
        if seen and seen.ours and self._unsent_since_ms is None:
            self._submit(partial(self._look, seen.position))
        elif seen and (seen.ours or (now_ms >= self._pace.next_ms and not self._is_overtaken(seen.position))):
            self._encode(seen, now_ms)
        else:
            self._submit(partial(self._look, None))

    def release(self) -> None:
        """Send what was encoded. All that was noted must have been committed."""
        write, self._encoded = self._encoded, None
        if write and write.onto.ours:
            self._submit(partial(self._update, self._chunks(write, write.onto.position)))
        elif write:
            self._submit(partial(self._refill, self._chunks(write, None), write.onto.position))

    def flush(self, now_ms: int, timeout_s: float) -> None:
        """Bring Redis up to date now, if it answers. That may take a look, an update and a refill, and blocks.

        All that the engine holds must have been committed, and all that was encoded released.
        """
        self._pace.next_ms = 0
        for _ in range(4):
            if self._job is None:
                self.start(now_ms)
                self.release()
            if self._job is None or not wait([self._job], timeout_s).done:
                return
            self._collect(self._job, now_ms)
            if self._seen is None or (self._is_ours and self._unsent_since_ms is None):
                return

    @property
    def _is_ours(self) -> bool:
        return self._seen is not None and self._seen.ours

    def _encode(self, onto: Seen, now_ms: int) -> None:
        unsent, self._unsent = self._unsent, Unsent()
        if onto.ours:
            puts, erased = unsent.hash_entries(), unsent.erased
        else:
            puts, erased = hash_entries(self._state.pieces()), []
            self._seen = Seen(onto.position, ours=True)  # So that changes are kept from here on.
            self._pace.note_refill(now_ms)
        deletes = dict.fromkeys(map(encode_field, erased))
        for field in deletes.keys() & puts[::2]:  # A new record has taken the key.
            del deletes[field]
        self._encoded, self.in_flight = _Write(onto, puts, list(deletes)), len(puts) // 2
        self._sending_since_ms, self._unsent_since_ms = self._unsent_since_ms, None

    def _submit(self, job: Callable[[], Seen]) -> None:
        self._job = self._executor.submit(self._attempt, job, self._changelog.checkpoint, self.started_ms)

    def _collect(self, job: Future[Seen | _Failure], now_ms: int) -> None:
        self._job, self.in_flight = None, 0
        result = job.result()
        if isinstance(result, _Failure):
            self._log_failure(result.cause, now_ms)
            if self._seen is None:  # Even a look has failed, so Redis is away, and not too small.
                self._pace = _RefillPace()
            self._seen, self._retry_ms = None, min(2 * self._retry_ms or INTERVAL_MS, LONGEST_RETRY_MS)
        else:
            if self._is_ours and not result.ours and not self._is_overtaken(result.position):
                self._note_loss(now_ms)
            self._seen = result
        if self._is_ours:
            self._retry_ms, self._logged_level = 0, logging.NOTSET
            self._outage.note_success(now_ms)
        else:
            self._unsent = Unsent()
            self._unsent_since_ms = now_ms - round(1000 * self.behind_s(now_ms))
        self._sending_since_ms = None

    def _log_failure(self, cause: str, now_ms: int) -> None:
        """Log when failures begin, and once more if they last."""
        level = self._outage.note_failure(now_ms)
        if level > self._logged_level:
            self._logged_level = level
            log.log(level, "Redis is unavailable, and will be refilled", partition=self._partition, error=cause)

    def _note_loss(self, now_ms: int) -> None:
        self._uncounted_losses += 1
        self._pace.note_loss(now_ms)
        if self._pace.losses == 1:
            log.info("Redis has lost a partition's copy, and will be refilled", partition=self._partition)
        elif self._pace.losses == SUSPECT_LOSSES:
            log.warning(
                "Redis keeps losing a partition's copy, so refills are slowed",
                partition=self._partition,
                cause="it most likely evicts keys for lack of memory",
                mend="raise maxmemory, and set maxmemory-policy to noeviction",
            )

    def _is_overtaken(self, raw: bytes | None) -> bool:
        """Whether a later owner has written. Then this worker has lost the partition, and is about to be told."""
        theirs, ours = decode_position(raw), self._changelog.checkpoint
        if raw == self._position_at_restore or theirs is None:
            return False
        return theirs.log == ours.log and theirs.segment > ours.segment

    def _chunks(self, write: _Write, expected: bytes | None) -> list[Chunk]:
        """Cut a write into chunks. Only the last claims the new segment, so a copy that is cut short still restores."""
        checkpoint, before = self._changelog.checkpoint, decode_position(expected)
        puts, deletes = write.puts, write.deletes
        starts = range(0, max(len(puts) // 2, len(deletes), 1), CHUNK_RECORDS)
        chunks = []
        for start in starts:
            segment, offset, name = checkpoint.segment, self._changelog.offset, secrets.token_hex(8)
            if before and start != starts[-1]:
                segment, offset, name = before.segment, before.offset, name + MORE_TO_COME
            position, stop = Position(FORMAT, checkpoint.log, segment, offset, name), start + CHUNK_RECORDS
            chunks.append(Chunk(expected, position.encode(), puts[2 * start : 2 * stop], deletes[start:stop]))
            expected = chunks[-1].position
        return chunks

    # These run on the executor.

    def _attempt(self, job: Callable[[], Seen], checkpoint: Checkpoint, started_ms: int) -> Seen | _Failure:
        """Run a job, and then tell readers whether the copy has all that was committed when it started."""
        try:
            seen = job()
        except UnavailableError as error:
            return _Failure(str(error))
        if position := decode_position(seen.position):
            with suppress(UnavailableError):
                note_freshness(self._store, self._partition, position.is_at(checkpoint), started_ms)
        return seen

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
        try:
            if all(self._store.write(self._partition, chunk, draft) for chunk in chunks):
                self._store.promote(self._partition, draft, position, replacing)
        except UnavailableError:
            self._store.discard(self._partition, draft)  # It would keep Redis full for the other partitions too.
            raise
        return self._look(position)

    def _keep_partition_count(self) -> None:
        """Write the count again if Redis has lost it, since no stream can be found without it."""
        if self._store.partitions() != self._changelog.checkpoint.partitions:
            self._store.set_partitions(self._changelog.checkpoint.partitions)


def whose_turn(mirrors: Iterable[Mirror], now_ms: int) -> list[Mirror]:
    """Choose which of a worker's mirrors may start now. The one that has waited longest comes first."""
    waiting, chosen = sorted(mirrors, key=lambda mirror: mirror.started_ms), list[Mirror]()
    for mirror in waiting:
        mirror.collect_if_done(now_ms)
    sizes = [mirror.in_flight for mirror in waiting if mirror.in_flight]
    for mirror in waiting:
        if mirror.is_due(now_ms) and (sum(sizes) <= MOST_IN_FLIGHT or MOST_TURNS * len(sizes) < len(waiting)):
            chosen.append(mirror)
            sizes.append(mirror.owed)
    return chosen
