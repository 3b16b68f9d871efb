"""A worker's loop.

Each turn does four things:

1. Poll Kafka, and queue what arrives in each partition's merge. In a backlog, sort it by stream: see `intake`.
2. Process the events that may go, until the next commit is full.
3. Commit their predictions, changed state and input offsets in one transaction. That runs on another thread, so the
   next events can be processed meanwhile. At most one commit is under way.
4. Let the mirrors copy to Redis what has been committed.

There is one answer to every failure. Memory may then be ahead of Kafka, so the worker forgets its partitions, and
restores them from their last commit. A rebalance restores too, but a partition that comes straight back is kept.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing

import structlog
from msgspec.structs import replace

from hedgerow.observer import Observer, Work
from hedgerow.outage import Outage
from hedgerow.ports import INPUTS, AbortedError, Broker, Clock, Fetch, Source, Topic, Transaction, UnavailableError
from hedgerow.service.commit_size import TARGET_S, CommitLimit
from hedgerow.service.partition import Equipment, Partition
from hedgerow.service.troubles import TroubleLog
from hedgerow.storage.mirror import whose_turn
from hedgerow.storage.restore import Restorer, Steps

IDLE_POLL_S = 0.1
TAKE_TURNS_MS = 200  # In a backlog, neither polling nor processing waits longer than this for the other.
COMMIT_EVERY_MS = 200  # Under load. Otherwise a commit follows as soon as the input is drained.
FAR_BEHIND = 50_000  # Records. Their predictions are late already, and fewer, larger commits catch up sooner.
FAR_BEHIND_BYTES = 10_000_000  # The same, for curves, which are few and large.
FAR_BEHIND_COMMIT_EVERY_MS = 1000
REDIS_BEHIND_S = 3
ASK_FOR_ENDS_EVERY_MS = 1000
CHECK_TOPICS_EVERY_MS = 2000
RESTORE_SLICE_MS = 500
ACCEPT_LOSS_FOR_MS = 900_000
RETRY_S = 0.5
QUEUED_BYTES = 64_000_000  # For each input topic, over all partitions.
LEAST_QUEUED_BYTES = 2_000_000  # For each partition.
BATCHED_BYTES = 100_000_000  # Over all partitions.
BATCHED_BYTES_A_STREAM = 4000  # The same, where that makes more.
MOST_BATCHED_BYTES = 400_000_000
FLUSH_ON_REBALANCE_S = 1.0
FLUSH_ON_EXIT_S = 20.0
REPEAT_WARNING_AFTER_MS = 600_000
REBALANCE_WITHIN_MS = 30_000

log = structlog.get_logger()


class Worker:
    def __init__(
        self, broker: Broker, equipment: Equipment, clock: Clock, observer: Observer, accept_loss: bool = False
    ) -> None:
        self._broker, self._equipment, self._clock, self._observer = broker, equipment, clock, observer
        # A loss is accepted once in each partition, whichever rebalance brings it, but not long after the start.
        self._accept_loss_until_ms = clock.now_ms() + ACCEPT_LOSS_FOR_MS if accept_loss else 0
        self._served: set[int] = set()
        self._joined = self._serving = False
        self._assigned: list[int] | None = None
        self._restoring: Steps[None] | None = None
        self.partitions: dict[int, Partition] = {}
        self._resting: dict[int, Partition] = {}  # Revoked with nothing uncommitted. A rebalance may return them.
        self._drained = True
        self._limit = CommitLimit()
        self._must_commit = False  # After a failure, only a commit shows that commits work again.
        self._committing: tuple[Future[tuple[dict[Source, int], float]], list[Work]] | None = None
        self._polled_ms = self._processed_ms = 0
        self._sealed_ms = self._asked_ms = self._checked_ms = self._unassigned_ms = 0
        self._quiet_until_ms: dict[tuple[str, str, int], int] = {}
        self._outage = Outage()
        self._troubles = TroubleLog()

    def run(self, stopping: Callable[[], bool]) -> None:
        """Turn until told to stop. Then commit, bring Redis up to date, and leave the group."""
        with closing(self._broker):
            try:
                while not stopping():
                    self.turn()
                self._hand_over(FLUSH_ON_EXIT_S)
            finally:
                self._forget()
                self._troubles.write_all()

    def turn(self) -> None:
        """Go round the loop once. An outage only delays it. It raises `HedgerowError` where a person must act."""
        self._observer.turned()
        try:
            self._turn()
        except AbortedError as error:
            log.log(self._note_failure(), "restoring from the last commit", cause=str(error))
            self._note_abort()
            self._forget()
        except UnavailableError as error:
            self._note_wait(about=str(error).partition(":")[0], cause=str(error))
            self._forget()  # It may have come between taking an event from its queue and using it.
            self._clock.sleep(RETRY_S)
        else:
            if self._serving:
                self._outage.note_success(self._clock.now_ms())

    def _turn(self) -> None:
        if not self._joined:
            self._broker.layout()
            self._broker.join(self._on_assigned, self._on_revoked)
            self._joined, self._unassigned_ms = True, self._clock.now_ms()
        fetches = self._poll()
        now_ms = self._clock.now_ms()
        if self._assigned is None:
            if now_ms > self._unassigned_ms + REBALANCE_WITHIN_MS:
                cause = "Kafka: the consumer group gives no assignment: check the brokers, and the other workers"
                self._warn("waiting for a service", about="group", cause=cause)
            self._drained = True
            return
        if now_ms >= self._checked_ms + CHECK_TOPICS_EVERY_MS:
            self._check_topics(now_ms)
        if not self._serving:
            self._restore_some()
            return
        for fetch in fetches:
            self.partitions[fetch.source[1]].receive(fetch, now_ms)
        self._ask_for_ends(now_ms)
        is_filling = self._sort_ahead()
        if is_filling and fetches and now_ms < self._processed_ms + TAKE_TURNS_MS:
            self._limit_queues()
            self._drained = False
            return  # The more a batch holds of each stream, the quicker it is served.
        is_full = self._process(now_ms)
        self._limit_queues()
        lag = sum(partition.intake.lag() for partition in self.partitions.values())
        has_more = is_full or any(partition.has_more for partition in self.partitions.values())
        self._drained = not has_more and (not fetches or lag < sum(len(fetch.messages) for fetch in fetches))
        mirrors = whose_turn([partition.mirror for partition in self.partitions.values()], self._clock.now_ms())
        if losses := sum(partition.mirror.take_losses() for partition in self.partitions.values()):
            self._observer.redis_lost(losses)
        # Redis can be written only at a commit, and must not fall far behind.
        at_leisure = self._is_far_behind(lag) and all(mirror.behind_s(now_ms) < REDIS_BEHIND_S for mirror in mirrors)
        interval_ms = FAR_BEHIND_COMMIT_EVERY_MS if at_leisure else COMMIT_EVERY_MS
        if self._drained or is_full or self._clock.now_ms() >= self._sealed_ms + interval_ms:
            self._begin_commit()
            for mirror in mirrors:
                mirror.start(self._clock.now_ms())
        if not self._may_work_on():
            self._finish_commit()
            self._served.update(number for number, partition in self.partitions.items() if not partition.has_work)
        self._observer.behind(lag, max((p.mirror.behind_s(now_ms) for p in self.partitions.values()), default=0))

    def _is_far_behind(self, lag: int) -> bool:
        queued_bytes = sum(input_.bytes for partition in self.partitions.values() for input_ in partition.merge.inputs)
        return lag > FAR_BEHIND or queued_bytes > FAR_BEHIND_BYTES

    def _poll(self) -> list[Fetch]:
        """While the batches are full, poll only to stay in the group. The queues would overflow, and be paused."""
        if self._room_in_batches() <= 0 and self._clock.now_ms() < self._polled_ms + TAKE_TURNS_MS:
            return []
        fetches = self._broker.poll(IDLE_POLL_S if self._drained and not self._restoring else 0)
        self._polled_ms = self._clock.now_ms()
        return fetches

    def _room_in_batches(self) -> int:
        """In bytes. More streams need larger batches for the same gain."""
        streams = sum(partition.engine.state.stream_count() for partition in self.partitions.values())
        limit = min(max(BATCHED_BYTES, BATCHED_BYTES_A_STREAM * streams), MOST_BATCHED_BYTES)
        return limit - sum(partition.intake.batched_bytes() for partition in self.partitions.values())

    def _sort_ahead(self) -> bool:
        """In a backlog, move queued events to the batches. Returns whether those have room for more."""
        spare_bytes = self._room_in_batches()
        for partition in self.partitions.values():
            spare_bytes -= partition.sort_ahead(spare_bytes)
        return spare_bytes > 0 and any(partition.intake.has_batch() for partition in self.partitions.values())

    def _process(self, now_ms: int) -> bool:
        """Feed each partition's engine in turn, within the commit's limit. Returns whether the commit is full."""
        spare_bytes = self._limit.bytes - sum(partition.uncommitted.size() for partition in self.partitions.values())
        self._processed_ms = now_ms
        for number, partition in list(self.partitions.items()):
            if spare_bytes <= 0:
                break
            allowed_bytes = partition.uncommitted.size() + spare_bytes
            with self._observer.engines_lock:
                partition.process(now_ms, allowed_bytes)
            spare_bytes = allowed_bytes - partition.uncommitted.size()
            self.partitions[number] = self.partitions.pop(number)  # It goes last, so a backlog starves no other.
        return spare_bytes <= 0

    def _note_abort(self) -> None:
        self._must_commit = True
        self._observer.aborted()

    def _check_topics(self, now_ms: int) -> None:
        """Restore if a topic has changed. A client would carry on in one that was created anew, and not notice."""
        self._checked_ms = now_ms
        if (self._serving or self._restoring) and self._broker.topics_changed():
            # Redis may now have the only copy, so it gets what it can before a commit that may fail.
            self._finish_commit()
            self._flush(FLUSH_ON_EXIT_S)
            self._commit()
            self._flush(FLUSH_ON_EXIT_S)
            raise AbortedError("a topic was deleted, created again or given more partitions")
        for partition in self.partitions.values():
            partition.claim_gaps()

    def _may_work_on(self) -> bool:
        """Whether to take more input while a commit is under way."""
        if self._drained or self._committing is None:
            return False
        job, work = self._committing
        # An outcome may be waiting for advice that is being forwarded, and its timer must not run out meanwhile.
        return not job.done() and not any(each.forwarded for each in work)

    def _commit(self) -> None:
        self._begin_commit()
        self._finish_commit()

    def _begin_commit(self) -> None:
        """Wait for the last commit, and start another if any partition has work."""
        self._finish_commit()
        if busy := [partition for partition in self.partitions.values() if partition.has_work]:
            # 1. Predictions, dead letters, forwarded events, changed state and input offsets go into one transaction.
            transaction, self._sealed_ms = Transaction(), self._clock.now_ms()
            copy_bytes = self._limit.bytes // 2 // len(busy)
            work = [partition.seal(transaction, self._sealed_ms, copy_bytes) for partition in busy]
            # 2. Kafka commits it, unless another worker has been given one of these partitions. The loop goes on.
            self._committing = self._equipment.committer.submit(self._transact, transaction), work

    def _transact(self, transaction: Transaction) -> tuple[dict[Source, int], float]:
        started_ms = self._clock.now_ms()
        return self._broker.commit(transaction), (self._clock.now_ms() - started_ms) / 1000

    def _finish_commit(self) -> None:
        """Wait for the commit that is under way, if there is one. If that fails, the partitions must be forgotten."""
        if self._committing:
            (job, work), self._committing = self._committing, None
            size = sum(each.bytes for each in work)
            try:
                ends, took_s = job.result()
            except AbortedError:
                self._fit_commits(size, (self._clock.now_ms() - self._sealed_ms) / 1000, failed=True)
                raise
            self._fit_commits(size, took_s, failed=False)
            self._must_commit = False
            # 3. Only now may Redis and the metrics hear of it.
            for (topic, number), end in ends.items():
                if topic is Topic.CHANGELOG:
                    self.partitions[number].changelog.offset = end
                    self._served.add(number)
                elif topic is Topic.INBOX and number in self.partitions:
                    self.partitions[number].merge.forwarded_end = end
            self._observer.committed(work, took_s)
            self._warn_about_producers(work)
            self._warn_about_scratch(work)
            self._troubles.add(work)
        self._troubles.write_due(self._clock.now_ms())
        for partition in self.partitions.values():
            partition.mirror.release()

    def _fit_commits(self, size: int, took_s: float, failed: bool) -> None:
        before = self._limit.bytes
        self._limit.note_commit(size, took_s, failed, self._clock.now_ms())
        if self._limit.bytes < before and took_s > TARGET_S:
            cause = f"Kafka took {took_s:.1f} s over {size:,} bytes"
            event, mend = "commits are slow, and are made smaller", "check the brokers and their quotas"
            self._warn(event, level=self._note_failure(), cause=cause, mend=mend)

    def _ask_for_ends(self, now_ms: int) -> None:
        """Ask where the inputs end, which a merge must know before it lets an event or a timer go."""
        due = now_ms >= self._asked_ms + ASK_FOR_ENDS_EVERY_MS
        asking = [
            partition
            for partition in self.partitions.values()
            if due or partition.merge.needs_ends or (self._drained and partition.engine.has_timers_due(now_ms))
        ]
        if not asking:
            return
        self._asked_ms = now_ms if due else self._asked_ms
        ends = self._broker.ends([(topic, partition.number) for partition in asking for topic in INPUTS])
        for partition in asking:
            if all((topic, partition.number) in ends for topic in INPUTS):
                partition.merge.set_ends([ends[topic, partition.number] for topic in INPUTS], now_ms)
            else:  # With nothing to commit, this is the only sign of an outage.
                cause = f"Kafka: no answer about the inputs' partition {partition.number}"
                self._note_wait(about="ends", cause=cause)

    def _limit_queues(self) -> None:
        """Pause an input that has run far ahead of the others."""
        limit = max(QUEUED_BYTES // max(len(self.partitions), 1), LEAST_QUEUED_BYTES)
        for number, partition in self.partitions.items():
            for input_ in partition.merge.inputs:
                source = input_.topic, number
                if not input_.paused and input_.bytes > limit:
                    self._broker.pause(source)
                    input_.paused = True
                elif input_.paused and input_.bytes < limit / 2:
                    self._broker.resume(source)
                    input_.paused = False

    def _on_assigned(self, partitions: list[int]) -> None:
        self._assigned, self._restoring, self._serving = partitions, None, False

    def _on_revoked(self) -> None:
        resting = self._resting | self._hand_over(FLUSH_ON_REBALANCE_S)
        self._forget()
        self._assigned, self._resting, self._unassigned_ms = None, resting, self._clock.now_ms()

    def _hand_over(self, timeout_s: float) -> dict[int, Partition]:
        """Commit, and flush to Redis. Returns the partitions, unless the commit failed."""
        for partition in self.partitions.values():
            partition.claim_gaps()
        try:
            self._commit()
        except (AbortedError, UnavailableError) as error:
            log.log(self._note_failure(), "the next owner will repeat the last batch", cause=str(error))
            self._note_abort()
            return {}
        self._flush(timeout_s)
        return self.partitions

    def _flush(self, timeout_s: float) -> None:
        deadline_ms = self._clock.now_ms() + 1000 * timeout_s
        for partition in self.partitions.values():
            if not partition.has_work and (now_ms := self._clock.now_ms()) < deadline_ms:
                partition.mirror.flush(now_ms, (deadline_ms - now_ms) / 1000)

    def _forget(self) -> None:
        """Drop all partitions, so that the next turn restores them."""
        try:
            if self._committing:
                self._finish_commit()
        except (AbortedError, UnavailableError):
            self._note_abort()
        finally:
            self.partitions, self._resting, self._restoring, self._serving = {}, {}, None, False
            self._observer.serving(None)

    def _restore_some(self) -> None:
        """Restore for a slice of time. The loop must poll between slices, or the group would drop this worker."""
        steps = self._restoring = self._restoring or self._restore(self._assigned or [])
        until_ms = self._clock.now_ms() + RESTORE_SLICE_MS
        for _ in steps:
            if self._clock.now_ms() >= until_ms:
                return
        self._restoring, self._drained = None, True

    def _restore(self, numbers: list[int]) -> Steps[None]:
        started_ms, partitions = self._clock.now_ms(), {}
        self._broker.read_from({})
        is_unchanged = bool(self._resting) and self._resting.keys() <= set(numbers)
        self._resting = {number: partition for number, partition in self._resting.items() if number in numbers}
        if not is_unchanged:
            # A failed commit's exception and its future form a cycle, whose frames hold the partitions that were
            # dropped. A worker seldom collects cycles, so each such failure would leave a whole state behind.
            self._equipment.collect_garbage()
        may_lose = set(numbers) - self._served if started_ms < self._accept_loss_until_ms else set()
        restorer = Restorer(self._broker, self._equipment.store, numbers, may_lose)
        for number in numbers:
            committed = yield from restorer.checkpoint(number)
            checkpoint = replace(restorer.resume(number, committed), policies=self._equipment.plans.digest)
            partition = self._resting.get(number)
            if partition and partition.changelog.checkpoint == committed and restorer.has_log_of(committed):
                partition.resume(checkpoint, restorer.layout)
            else:
                restored = yield from restorer.state(number, checkpoint)
                if restored.is_older_than_redis:
                    self._observer.rewound()
                partition = Partition(number, restored, restorer.layout, self._equipment, self._clock.now_ms())
                del restored  # Its records include all that the policies have just shed.
            # A first commit fixes where reading began and how many partitions there are.
            partition.has_work |= checkpoint != committed or not restorer.has_offsets(number) or self._must_commit
            partitions[number] = partition
            if partition.uncommitted.output_bytes:
                self._commit_alone(partition)
            yield
        self._broker.read_from({(topic, p): partitions[p].merge.offsets[topic] for p in numbers for topic in INPUTS})
        self.partitions, self._resting, self._serving = partitions, {}, True
        self._observer.serving({number: partition.engine for number, partition in partitions.items()})
        streams = sum(partition.engine.state.stream_count() for partition in partitions.values())
        log.info("serving", partitions=numbers, streams=streams, restored_in_ms=self._clock.now_ms() - started_ms)

    def _commit_alone(self, partition: Partition) -> None:
        """Commit what a new policy has shed or published, so that it leaves memory before the next partition loads."""
        self.partitions = {partition.number: partition}
        partition.has_work = True
        try:
            self._commit()
        finally:
            self.partitions = {}

    def _warn_about_producers(self, work: list[Work]) -> None:
        if any(each.forwarded for each in work):
            mend = "key events by stream, and set partitioner=murmur2_random in producers built on librdkafka"
            self._warn("events arrive away from their stream's partition, and are forwarded", mend=mend)
        if any(each.misstamped for each in work):
            self._warn("some events are stamped in the future or far in the past", mend="check the producers' clocks")

    def _warn_about_scratch(self, work: list[Work]) -> None:
        if cause := next((each.scratch_failure for each in work if each.scratch_failure), None):
            mend = "make room in TMPDIR, or point it at a folder that the worker may write to. Nothing is lost"
            self._warn("kept rounds stay in memory", level=logging.ERROR, cause=cause, mend=mend)

    def _note_failure(self) -> int:
        """Return the level at which to log it."""
        return self._outage.note_failure(self._clock.now_ms())

    def _note_wait(self, about: str, cause: str) -> None:
        self._warn("waiting for a service", about, self._note_failure(), cause=cause)

    def _warn(self, event: str, about: str = "", level: int = logging.WARNING, **fields: str) -> None:
        """Log a lasting condition, but not at every turn."""
        now_ms = self._clock.now_ms()
        if now_ms >= self._quiet_until_ms.get((event, about, level), 0):
            self._quiet_until_ms[event, about, level] = now_ms + REPEAT_WARNING_AFTER_MS
            log.log(level, event, **fields)
