"""Decides in which order a partition's events are processed.

Normally that is the merge's order, by timestamp. A backlog is different. Each of its streams has many events queued,
with thousands of other streams' events between them. In that order every event would find its stream gone from the
processor's cache, and every commit would store every stream again.

No stream's results depend on another's events. So a partition that is far behind sorts what it reads into a `Batch`,
and serves that a few streams at a time. Each stream's own events keep their order. The next batch fills meanwhile.

A batch ends before anything that may touch other streams or partitions: a command, an event that must be forwarded, or
an event of a total, a period or one of their parts. It also ends before a curve, and before a malformed event.

A batch may be larger than a commit. The input offsets then stay at its start, and the checkpoint says how far the
batch has got. After a restore the same events come in the merge's order, and those that were done are skipped.
"""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from hedgerow.ports import Topic
from hedgerow.service.batch import Batch, rank_of
from hedgerow.service.merge import Incoming, Merge
from hedgerow.storage.changelog import BatchProgress, Checkpoint

LEAST_BATCH = 5000  # A shorter backlog is served in the merge's order.

_INBOX: Final = Topic.INBOX  # Looking up an enum's member is slow.


@final
class Intake:
    """After each poll, call `sort_ahead`. To process, call `begin`, then `take` as often as is wanted, and then `end`.

    `stream_of` names the stream of a single event, and gives None for any other message. `stands_alone` says whether a
    stream's events stay in this partition, and have no bearing on any other stream.
    """

    def __init__(
        self, checkpoint: Checkpoint, stream_of: Callable[[Incoming], str | None], stands_alone: Callable[[str], bool]
    ) -> None:
        self.merge = Merge(checkpoint.offsets)
        self._stream_of = stream_of
        self._stands_alone = stands_alone
        self._serving: Batch | None = None
        self._filling: Batch | None = None
        self._restored: BatchProgress | None = checkpoint.batch  # Until the offsets have passed that batch.
        self._is_at_barrier = False  # The merge's next message is one that no batch may hold.

    def offsets(self) -> tuple[int, ...]:
        """Where reading would start again, were the state committed now."""
        batches = self._batches()
        return batches[0].starts if batches else self.merge.offsets

    def progress(self) -> BatchProgress | None:
        """Which events beyond `offsets` are done."""
        return self._restored if self._serving is None else self._serving.progress()

    def lag(self) -> int:
        return self.merge.lag + sum([batch.events for batch in self._batches()])

    def batched_bytes(self) -> int:
        return sum([batch.bytes for batch in self._batches()])

    def has_batch(self) -> bool:
        return self._serving is not None or self._filling is not None

    def caught_up_ms(self) -> int | None:
        """A time by which all that was visible has been processed, so that timers may fire. Each comes once."""
        return self.merge.caught_up_ms(self.offsets())

    def sort_ahead(self, spare_bytes: i64) -> i64:
        """In a backlog, move about so many bytes from the merge to the next batch. Returns how many it moved.

        Do not call this while an event is partly processed.
        """
        is_behind = self.has_batch() or self.merge.lag >= LEAST_BATCH
        if not is_behind or self._is_at_barrier or self._restored is not None:
            return 0
        batch = self._filling or Batch(self.merge.offsets)
        before = batch.bytes
        self.merge.begin()
        while batch.bytes - before < spare_bytes:
            incoming = self.merge.take(None)
            if incoming is None:
                break
            if not self._add_to(batch, incoming):
                self.merge.put_back(incoming)
                self._is_at_barrier = True
                break
        self.merge.end()
        batch.ends = self.merge.offsets
        self._filling = batch if batch.events else None
        return batch.bytes - before

    def begin(self) -> None:
        self.merge.begin()
        if self._serving is None:
            self._serving = self._filling
            self._filling = None
        if self._serving is None:
            self._is_at_barrier = False

    def take(self, first: Topic | None) -> Incoming | None:
        """The next message, if one may go now. `first` is as for `Merge.take`."""
        if self._serving is not None:
            return self._serving.take()
        incoming = self.merge.take(first)
        while self._restored is not None and incoming is not None and self._was_done(self._restored, incoming):
            incoming = self.merge.take(None)
        return incoming

    def is_between_streams(self) -> bool:
        """Whether a batch is being served, and has no more events for the streams that it has reached."""
        return self._serving is not None and self._serving.is_between_ranks()

    def put_back(self, incoming: Incoming) -> None:
        """Have the message that was just taken come again. Only a curve or a command can, so it is in no batch."""
        self.merge.put_back(incoming)

    def end(self) -> None:
        self.merge.end()
        if self._serving is not None and not self._serving.events:
            self._serving = None
        if self._restored is not None and self._restored.is_passed_by(self.merge.offsets):
            self._restored = None

    def _batches(self) -> list[Batch]:
        return [batch for batch in (self._serving, self._filling) if batch is not None]

    def _add_to(self, batch: Batch, incoming: Incoming) -> bool:
        """Returns False for a message that no batch may hold."""
        stream = None if incoming.topic is _INBOX else self._stream_of(incoming)
        if stream is None:
            return False
        bucket = batch.buckets.get(stream)
        if bucket is None:
            if not self._stands_alone(stream):
                return False
            bucket = batch.admit(stream)
        batch.add(bucket, incoming)
        return True

    def _was_done(self, progress: BatchProgress, incoming: Incoming) -> bool:
        if incoming.offset >= progress.ends[incoming.topic]:
            return False
        stream = self._stream_of(incoming)
        return stream is not None and progress.covers(rank_of(stream), incoming.topic, incoming.offset)
