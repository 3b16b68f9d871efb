"""Each message goes to the engine, is forwarded to its stream's *home* partition, or becomes a dead letter."""

from typing import Any, Final, final

from mypy_extensions import i64

from hedgerow.engine import ANYWHERE, Arrival, Engine, Verdict
from hedgerow.events.codec import Codec
from hedgerow.events.envelope import Envelope, envelope_of, other_home
from hedgerow.events.progress import LeftOutError, Progress, spell_indices
from hedgerow.events.types import Advice, Curve, Outcome, RejectedError, SettledError
from hedgerow.observer import Work
from hedgerow.ports import Headers, Layout, Message, Output, Topic
from hedgerow.service import commands
from hedgerow.service.commit_size import Uncommitted
from hedgerow.service.merge import MOST_AT_ONCE, Merge
from hedgerow.service.news import news_outputs, read_news
from hedgerow.service.receipts import Receipts
from hedgerow.storage.changelog import Unfinished

RECORD_OVERHEAD_BYTES: Final = 6000  # For a record's framing, a stream's name as its key, and a dead letter's headers.
MAKE_ROOM: Final = "raise the topic's max.message.bytes, and message.max.bytes if [kafka] sets it"

_LONGEST_MESSAGE: Final = 1000
_LONGEST_KEY_BYTES: Final = 4096  # Of a forwarded event. Its key is kept only in case it becomes a dead letter.
_SAMPLED_STAMPS: Final = 100  # One in so many.

# Looking up an enum's member is slow.
_ADVICE: Final = Topic.ADVICE
_INBOX: Final = Topic.INBOX


class _PausedError(Exception):
    """The commit is full in the midst of a curve or an exclusion. Its argument is the curve's progress."""


@final
class Dispatcher:
    def __init__(self, partition: int, layout: Layout, engine: Engine, codec: Codec, uncommitted: Uncommitted) -> None:
        self.outputs: list[Output] = []
        self.work = Work()
        self.receipts = Receipts(partition)
        self.unfinished: Unfinished | None = None  # It is committed with the offsets, which have not passed that curve.
        self._verdict: Verdict | None = None  # What became of the last outcome. Only a replay's receipt needs it.
        self._partition = partition
        self._partitions: int = layout.partitions
        self._layout = layout
        self._engine = engine
        self._codec = codec
        self._uncommitted = uncommitted
        self._advice: i64 = 0
        self._outcomes: i64 = 0
        self._spare_entries: i64 = 0  # Of curves, in this turn of the loop. Repeats would never fill a commit.

    def drain(self, merge: Merge) -> bool:
        """Dispatch the messages that may go now, until the commit is full. Returns whether there were any."""
        found = False
        self._spare_entries = MOST_AT_ONCE
        for topic, message, stamp in merge.take(None if self.unfinished is None else self.unfinished.topic):
            found = True
            try:
                if topic is _INBOX:
                    self._open(message)
                else:
                    self._receive(topic, message, stamp)
                self.unfinished = None
            except _PausedError as pause:
                self.unfinished = Unfinished(topic, pause.args[0])
                merge.put_back(topic)
            if self._spare_entries <= 0 or self._uncommitted.is_full():
                merge.interrupt()
        return found

    def forward_news(self) -> None:
        """Send what the engine's streams have to tell to totals and periods in other partitions."""
        room = self._layout.largest_bytes[_INBOX] - RECORD_OVERHEAD_BYTES
        for output in news_outputs(self._engine.take_news(), room):
            self._emit(output)

    def take_work(self) -> Work:
        """What has been done since the last call."""
        work = self.work
        work.advice = self._advice
        work.outcomes = self._outcomes
        self.work = Work()
        self._advice = 0
        self._outcomes = 0
        return work

    def _receive(self, topic: Topic, message: Message, stamp: int) -> None:
        """Take an event from the topic to which its producer sent it."""
        is_advice = topic is _ADVICE
        if is_advice and self._advice % _SAMPLED_STAMPS == 0:
            self.work.advice_stamps.append(stamp)
        try:
            home = self._deliver(is_advice, message, Arrival(stamp, self._origin(message, self._partition)))
            if home is not None:
                self._forward(is_advice, message, stamp, home)
                return
        except RejectedError as error:
            self._reject(message, error, topic, self._partition, message.offset())
        self._count(is_advice)

    def _open(self, message: Message) -> None:
        """Take a record from the inbox."""
        envelope = envelope_of(message)
        try:
            if envelope is None:
                raise RejectedError("malformed", "the inbox is internal: send events to the advice or outcomes topic")
            if envelope.kind in ("advice", "outcome"):
                self._open_event(envelope, message)
            elif envelope.kind == "parts":
                news = read_news(message.value() or b"")
                self._spare_entries -= len(news)
                self._engine.receive_news(news)
            elif envelope.kind != "receipt":
                is_done = commands.obey(self._engine, envelope, message.value() or b"", self._uncommitted.is_full)
                if not is_done:
                    raise _PausedError(Progress())
        except RejectedError as error:
            self._reject(message, error, Topic.INBOX, self._partition, message.offset())

    def _open_event(self, envelope: Envelope, message: Message) -> None:
        is_advice = envelope.kind == "advice"
        partition = envelope.partition
        origin = None if partition is None else self._origin(message, partition)
        replayed_at = message.timestamp()[1] if partition is None else 0
        try:
            home = self._deliver(is_advice, message, Arrival(envelope.stamp, origin, replayed_at, envelope.quiet))
            if home is not None:
                # Whoever posted it may have been unable to read its stream's name, for lack of a registry.
                self._emit(Output(Topic.INBOX, home, message.key(), message.value(), message.headers()))
                return
            if not is_advice and self._verdict is not None:
                self.receipts.count(envelope, self._verdict)
        except RejectedError as error:
            if partition is not None and envelope.offset is not None:
                self._reject(message, error, Topic.ADVICE if is_advice else Topic.OUTCOMES, partition, envelope.offset)
            elif isinstance(error, SettledError):
                self.work.tally.fates["repeated_advice"] += 1  # History that was replayed before.
            elif envelope.quiet and error.reason == "conflicting_outcome":
                self.work.tally.fates["repeated_outcome"] += 1  # The history's last word on the target follows.
                self.receipts.count(envelope, "repeated")
            else:
                self._reject(message, error, Topic.INBOX, self._partition, message.offset())
                self.receipts.count_rejection(envelope, error)
        self._count(is_advice)

    def _deliver(self, is_advice: bool, message: Message, arrival: Arrival) -> int | None:
        """Give an event to the engine, unless its stream has another home. Then return that."""
        event: Any = self._codec.advice(message.value()) if is_advice else self._codec.outcome(message.value())
        home = self._other_home(event.stream)
        if home is not None:
            return home
        if type(event) is Advice:
            self._engine.advise(event, arrival)
        elif type(event) is Outcome:
            self._verdict = self._engine.take_outcome(event, arrival)
        else:
            self._deliver_curve(event, arrival)
        return None

    def _deliver_curve(self, curve: Curve, arrival: Arrival) -> None:
        """As much of it as the commit has room for."""
        so_far = None if self.unfinished is None else self.unfinished.progress
        self._verdict = None
        self._spare_entries -= len(curve.targets)
        progress = self._engine.take_curve(curve, arrival, so_far, self._uncommitted.is_full)
        if progress.taken < len(curve.targets):
            raise _PausedError(progress)
        if progress.left_out:
            raise LeftOutError(progress.reason, progress.complaint(curve), progress.indices())

    def _other_home(self, stream: str) -> int | None:
        return None if self._engine.holds(stream) else other_home(self._partition, self._partitions, stream)

    def _origin(self, message: Message, partition: int) -> int:
        """Events with no key share a partition only by chance, so their order in it proves nothing."""
        return partition if self._partitions == 1 or message.key() else ANYWHERE

    def _count(self, is_advice: bool) -> None:
        """An event has met its fate here."""
        if is_advice:
            self._advice += 1
        else:
            self._outcomes += 1

    def _emit(self, output: Output) -> None:
        self.outputs.append(output)
        headers = sum([len(text) for _, text in output.headers or []])
        self._uncommitted.output_bytes += len(output.key or b"") + len(output.value or b"") + headers

    def _forward(self, is_advice: bool, message: Message, stamp: int, home: int) -> None:
        if len(message) + _LONGEST_KEY_BYTES + RECORD_OVERHEAD_BYTES > self._layout.largest_bytes[_INBOX]:
            raise RejectedError("limit", f"the event is too large for the inbox topic: {MAKE_ROOM}")
        envelope = Envelope("advice" if is_advice else "outcome", stamp, self._partition, message.offset())
        key = message.key()
        self._emit(Output(_INBOX, home, key and key[:_LONGEST_KEY_BYTES], message.value(), envelope.headers()))
        self.work.forwarded += 1

    def _reject(self, message: Message, error: RejectedError, topic: Topic, partition: int, offset: int) -> None:
        self.work.dead_letters[error.reason] += 1
        fields = {
            "reason": error.reason,
            "message": str(error)[:_LONGEST_MESSAGE],
            "topic": self._layout.names[topic],
            "partition": partition,
            "offset": offset,
        }
        headers: Headers = [(name, str(text).encode(errors="replace")) for name, text in fields.items()]
        key = message.key()
        value = message.value()
        largest_bytes = self._layout.largest_bytes[Topic.DEAD_LETTERS] - RECORD_OVERHEAD_BYTES
        left_out = spell_indices(error.indices).encode() if isinstance(error, LeftOutError) else b""
        if len(key or b"") + len(value or b"") + len(left_out) > largest_bytes:
            key = key and key[: largest_bytes // 2]
            value = value and value[: largest_bytes - len(key or b"")]
            headers.append(("truncated", b"true"))
        elif left_out:
            headers.append(("left_out", left_out))
        self._emit(Output(Topic.DEAD_LETTERS, None, key, value, headers))
