"""One partition in a worker's memory: its inputs, its engine, its changelog and its copy in Redis."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import structlog
from msgspec.structs import replace

from hedgerow.engine import Engine, Scratch, Stored
from hedgerow.engine.policy import Plans
from hedgerow.events.codec import Codec
from hedgerow.events.envelope import other_home
from hedgerow.observer import Work
from hedgerow.ports import INPUTS, Committed, Fetch, Layout, Store, Topic, Transaction, UnavailableError
from hedgerow.service.commit_size import Uncommitted
from hedgerow.service.dispatch import RECORD_OVERHEAD_BYTES, Dispatcher
from hedgerow.service.intake import Intake
from hedgerow.service.outbox import Outbox
from hedgerow.storage.changelog import Changelog, Checkpoint
from hedgerow.storage.history import history_outputs
from hedgerow.storage.mirror import Mirror
from hedgerow.storage.restore import Restored

log = structlog.get_logger()


@dataclass(frozen=True)
class Equipment:
    """What all of a worker's partitions share."""

    plans: Plans
    codec: Codec
    store: Store
    executor: Executor  # Writes to the store.
    committer: Executor  # Commits to the broker.
    accept_policy_change: bool = False  # Whether the plans may discard what is stored.
    collect_garbage: Callable[[], object] = lambda: None  # Frees partitions that were dropped.
    new_scratch: Callable[[], Scratch | None] = lambda: None  # For each partition. With none, all stays in memory.


class Partition:
    def __init__(self, number: int, restored: Restored, layout: Layout, equipment: Equipment, now_ms: int) -> None:
        self.number, self._codec = number, equipment.codec
        self.uncommitted = Uncommitted()
        self._scratch = equipment.new_scratch()
        self._scratch_failure: str | None = None
        self._had_batch = False
        self._outbox = Outbox(equipment.codec, self.uncommitted)
        self._fit_to(layout)  # A change of policy may publish while the state loads.
        self.engine = Engine(equipment.plans, self._outbox)
        self.engine.set_clock(now_ms)
        self.engine.share_streams(partial(other_home, number, layout.partitions))
        self.uncommitted.state = self.engine.state
        consequences = self.engine.state.load(restored.records.values(), equipment.accept_policy_change)
        for consequence, learners in consequences.items():
            log.warning("the policy changed", consequence=consequence, partition=number, learners=learners)
        self._spill(self.engine.state.pieces())
        if restored.unlogged:
            self.engine.state.change_all()
        self.changelog = Changelog(number, restored.checkpoint, restored.offset)
        self.mirror = Mirror(equipment.store, equipment.executor, self.engine.state, self.changelog, restored.seen)
        if not restored.redis_is_current:
            self.mirror.owe(restored.newer_than_redis, now_ms)
        self.has_work = restored.unlogged or self._has_changes()
        self.resume(restored.checkpoint, layout)

    def resume(self, checkpoint: Checkpoint, layout: Layout) -> None:
        """Get ready to read from the checkpoint's offsets."""
        self._fit_to(layout)
        self.changelog.checkpoint = checkpoint
        self._dispatcher = Dispatcher(self.number, layout, self.engine, self._codec, self.uncommitted)
        self._dispatcher.unfinished = checkpoint.unfinished
        self.intake = Intake(checkpoint, self._dispatcher.stream_of, self._dispatcher.stands_alone)
        self.merge = self.intake.merge

    @property
    def has_more(self) -> bool:
        """Whether `process` would go on at once."""
        return self._dispatcher.has_more or self._had_batch

    def receive(self, fetch: Fetch, now_ms: int) -> None:
        self._dispatcher.work.misstamped += self.merge.inputs[fetch.source[0]].add(fetch, now_ms)

    def sort_ahead(self, spare_bytes: int) -> int:
        """See `Intake.sort_ahead`."""
        return self.intake.sort_ahead(spare_bytes) if self._dispatcher.unfinished is None else 0

    def process(self, now_ms: int, allowed_bytes: int) -> None:
        """Feed the engine the events that may go and fire the timers that are due, until so much is uncommitted."""
        self.uncommitted.allowed_bytes = allowed_bytes
        self.engine.set_clock(now_ms)
        self.intake.begin()
        self._had_batch = self.intake.has_batch()
        if self._dispatcher.drain(self.intake, partial(self._encode_changes, now_ms)):
            self.has_work = True
        self.intake.end()
        if (caught_up_ms := self.intake.caught_up_ms()) is not None:
            self.engine.tick(caught_up_ms, self.uncommitted.is_full)
            self.engine.sweep(caught_up_ms, self.uncommitted.is_full)
        self._dispatcher.forward_news()
        self.has_work = self.has_work or self._has_changes()

    def claim_gaps(self) -> None:
        """Commit offsets that passed only control records or aborted ones, or their removal would look like a loss."""
        self.has_work = self.has_work or self.intake.offsets() != self.changelog.checkpoint.offsets

    def seal(self, transaction: Transaction, now_ms: int, copy_bytes: int) -> Work:
        """Add everything since the last commit to the transaction. A rotation may add about `copy_bytes`."""
        dispatcher = self._dispatcher
        dispatcher.forward_news()  # A change of policy makes some before any event is processed.
        self._encode_changes(now_ms)
        predictions = self._outbox.take()
        transaction.predictions += predictions
        transaction.outputs += dispatcher.outputs + dispatcher.receipts.take()
        largest_bytes = self._room_in(Topic.CHANGELOG)
        self.uncommitted.output_bytes -= self.changelog.added_bytes  # They are counted again below, as `logged`.
        progress = self.intake.progress()
        self.changelog.checkpoint = replace(self.changelog.checkpoint, unfinished=dispatcher.unfinished, batch=progress)
        logged = self.changelog.seal(self.engine.state, self.intake.offsets(), largest_bytes, copy_bytes)
        transaction.outputs += logged
        history, segment = self._outbox.take_history(), self.changelog.checkpoint.segment
        transaction.outputs += history_outputs(history, self.number, segment, self._room_in(Topic.HISTORY))
        metadata = self.changelog.checkpoint.encode()
        for topic, offset in zip(INPUTS, self.changelog.checkpoint.offsets, strict=True):
            transaction.offsets[topic, self.number] = Committed(offset, metadata)
        dispatcher.outputs = []
        work = dispatcher.take_work()
        work.bytes = self.uncommitted.output_bytes + sum(len(output.value or b"") for output in logged)
        self.uncommitted.output_bytes = 0
        work.predictions = len(predictions)
        work.tally.add(self.engine.take_tally())
        work.scratch_failure, self._scratch_failure = self._scratch_failure, None
        self.has_work = False
        return work

    def _encode_changes(self, now_ms: int) -> None:
        """Add the changes so far to the next commit. What is bulky in them may then leave memory."""
        changes = self.engine.state.take_changes()
        before = self.changelog.added_bytes
        records = self.changelog.add(changes)
        self.uncommitted.output_bytes += self.changelog.added_bytes - before
        self.mirror.note(changes, records, now_ms)
        self._spill(changes.written)

    def _spill(self, pieces: list[Stored]) -> None:
        """What the disk does not take stays in memory."""
        try:
            if self._scratch is not None:
                self.engine.state.spill(pieces, self._scratch)
        except UnavailableError as error:
            self._scratch_failure = str(error)

    def _fit_to(self, layout: Layout) -> None:
        self._layout = layout
        self._outbox.largest_bytes = self._room_in(Topic.PREDICTIONS)

    def _room_in(self, topic: Topic) -> int:
        """The largest value that one of the topic's records may have, in bytes."""
        return self._layout.largest_bytes[topic] - RECORD_OVERHEAD_BYTES

    def _has_changes(self) -> bool:
        return self.engine.state.has_changes() or self.changelog.is_outdated
