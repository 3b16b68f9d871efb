"""Each message goes to the engine, is forwarded to its stream's *home* partition, or becomes a dead letter."""

from collections.abc import Callable
from typing import Any, Final, final

from mypy_extensions import i64

from hedgerow.engine import ANYWHERE, Arrival, Engine, Verdict
from hedgerow.events.codec import Codec, peek_at_stream
from hedgerow.events.envelope import Envelope, envelope_of, other_home
from hedgerow.events.progress import LeftOutError, Progress, spell_indices
from hedgerow.events.types import Advice, Curve, Outcome, RejectedError, SettledError
from hedgerow.observer import Work
from hedgerow.ports import Headers, Layout, Message, Output, Topic
from hedgerow.service import commands
from hedgerow.service.commit_size import Uncommitted
from hedgerow.service.intake import Intake
from hedgerow.service.merge import Incoming
from hedgerow.service.news import news_outputs, read_news
from hedgerow.service.receipts import Receipts
from hedgerow.storage.changelog import Unfinished

MOST_AT_ONCE = 2500  # A queue that waited long is not taken whole, so that the loop keeps turning.
WORTH_ENCODING_BYTES = 20_000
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
        self.has_more = False  # Whether the last `drain` stopped at a limit.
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
        self._spare_entries: i64 = 0  # In this turn of the loop. A curve counts as its targets.

    def drain(self, intake: Intake, encode_changes: Callable[[], None]) -> bool:
        """Dispatch the messages that may go now, until the commit is full. Returns whether there were any.

        In a batch, it has streams encoded just after their last events, while they are in the processor's cache.
        """
        self._spare_entries = MOST_AT_ONCE
        self.has_more = False
        found = False
        while not self.has_more:
            incoming = intake.take(None if self.unfinished is None else self.unfinished.topic)
            if incoming is None:
                break
            found = True
            self._spare_entries -= 1
            try:
                if incoming.whole is None:
                    self._receive(incoming)
                else:
                    self._open(incoming, incoming.whole)
                self.unfinished = None
            except _PausedError as pause:
                self.unfinished = Unfinished(incoming.topic, pause.args[0])
                intake.put_back(incoming)
                self._spare_entries = 0
            if intake.is_between_streams() and self._engine.state.changed_bytes() >= WORTH_ENCODING_BYTES:
                encode_changes()
            self.has_more = self._spare_entries <= 0 or self._uncommitted.is_full()
        return found

    def stream_of(self, incoming: Incoming) -> str | None:
        """The stream of a single event from the advice or outcomes topic. None for a curve, or what is malformed."""
        stream = peek_at_stream(incoming.value)
        if stream is not None:
            return stream
        try:
            event = incoming.event = self._decode(incoming.topic is _ADVICE, incoming)
        except RejectedError:
            return None
        return event.stream if isinstance(event, (Advice, Outcome)) else None

    def stands_alone(self, stream: str) -> bool:
        """Whether a stream's events stay in this partition, and touch no other stream."""
        return self._other_home(stream) is None and self._engine.stands_alone(stream)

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

    def _receive(self, incoming: Incoming) -> None:
        """Take an event from the topic to which its producer sent it."""
        is_advice = incoming.topic is _ADVICE
        if is_advice and self._advice % _SAMPLED_STAMPS == 0:
            self.work.advice_stamps.append(incoming.timestamp)
        try:
            arrival = Arrival(incoming.timestamp, self._origin(incoming, self._partition))
            home = self._deliver(is_advice, incoming, arrival)
            if home is not None:
                self._forward(is_advice, incoming, home)
                return
        except RejectedError as error:
            self._reject(incoming, error, incoming.topic, self._partition, incoming.offset)
        self._count(is_advice)

    def _open(self, incoming: Incoming, message: Message) -> None:
        """Take a record from the inbox."""
        envelope = envelope_of(message)
        try:
            if envelope is None:
                raise RejectedError("malformed", "the inbox is internal: send events to the advice or outcomes topic")
            if envelope.kind in ("advice", "outcome"):
                self._open_event(envelope, incoming, message)
            elif envelope.kind == "parts":
                news = read_news(incoming.value or b"")
                self._spare_entries -= len(news)
                self._engine.receive_news(news)
            elif envelope.kind != "receipt":
                is_done = commands.obey(self._engine, envelope, incoming.value or b"", self._uncommitted.is_full)
                if not is_done:
                    raise _PausedError(Progress())
        except RejectedError as error:
            self._reject(incoming, error, Topic.INBOX, self._partition, incoming.offset)

    def _open_event(self, envelope: Envelope, incoming: Incoming, message: Message) -> None:
        is_advice = envelope.kind == "advice"
        partition = envelope.partition
        origin = None if partition is None else self._origin(incoming, partition)
        replayed_at = message.timestamp()[1] if partition is None else 0
        try:
            home = self._deliver(is_advice, incoming, Arrival(envelope.stamp, origin, replayed_at, envelope.quiet))
            if home is not None:
                # Whoever posted it may have been unable to read its stream's name, for lack of a registry.
                self._emit(Output(Topic.INBOX, home, incoming.key, incoming.value, message.headers()))
                return
            if not is_advice and self._verdict is not None:
                self.receipts.count(envelope, self._verdict)
        except RejectedError as error:
            if partition is not None and envelope.offset is not None:
                topic = Topic.ADVICE if is_advice else Topic.OUTCOMES
                self._reject(incoming, error, topic, partition, envelope.offset)
            elif isinstance(error, SettledError):
                self.work.tally.fates["repeated_advice"] += 1  # History that was replayed before.
            elif envelope.quiet and error.reason == "conflicting_outcome":
                self.work.tally.fates["repeated_outcome"] += 1  # The history's last word on the target follows.
                self.receipts.count(envelope, "repeated")
            else:
                self._reject(incoming, error, Topic.INBOX, self._partition, incoming.offset)
                self.receipts.count_rejection(envelope, error)
        self._count(is_advice)

    def _decode(self, is_advice: bool, incoming: Incoming) -> Any:
        if incoming.event is not None:
            return incoming.event
        return self._codec.advice(incoming.value) if is_advice else self._codec.outcome(incoming.value)

    def _deliver(self, is_advice: bool, incoming: Incoming, arrival: Arrival) -> int | None:
        """Give an event to the engine, unless its stream has another home. Then return that."""
        event = self._decode(is_advice, incoming)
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
        self._spare_entries -= len(curve.targets) - 1
        progress = self._engine.take_curve(curve, arrival, so_far, self._uncommitted.is_full)
        if progress.taken < len(curve.targets):
            raise _PausedError(progress)
        if progress.left_out:
            raise LeftOutError(progress.reason, progress.complaint(curve), progress.indices())

    def _other_home(self, stream: str) -> int | None:
        return None if self._engine.holds(stream) else other_home(self._partition, self._partitions, stream)

    def _origin(self, incoming: Incoming, partition: int) -> int:
        """Events with no key share a partition only by chance, so their order in it proves nothing."""
        return partition if self._partitions == 1 or incoming.key else ANYWHERE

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

    def _forward(self, is_advice: bool, incoming: Incoming, home: int) -> None:
        if incoming.size() + _LONGEST_KEY_BYTES + RECORD_OVERHEAD_BYTES > self._layout.largest_bytes[_INBOX]:
            raise RejectedError("limit", f"the event is too large for the inbox topic: {MAKE_ROOM}")
        envelope = Envelope("advice" if is_advice else "outcome", incoming.timestamp, self._partition, incoming.offset)
        key = incoming.key
        self._emit(Output(_INBOX, home, key and key[:_LONGEST_KEY_BYTES], incoming.value, envelope.headers()))
        self.work.forwarded += 1

    def _reject(self, incoming: Incoming, error: RejectedError, topic: Topic, partition: int, offset: int) -> None:
        self.work.dead_letters[error.reason] += 1
        fields = {
            "reason": error.reason,
            "message": str(error)[:_LONGEST_MESSAGE],
            "topic": self._layout.names[topic],
            "partition": partition,
            "offset": offset,
        }
        headers: Headers = [(name, str(text).encode(errors="replace")) for name, text in fields.items()]
        key = incoming.key
        value = incoming.value
        largest_bytes = self._layout.largest_bytes[Topic.DEAD_LETTERS] - RECORD_OVERHEAD_BYTES
        left_out = spell_indices(error.indices).encode() if isinstance(error, LeftOutError) else b""
        if len(key or b"") + len(value or b"") + len(left_out) > largest_bytes:
            key = key and key[: largest_bytes // 2]
            value = value and value[: largest_bytes - len(key or b"")]
            headers.append(("truncated", b"true"))
        elif left_out:
            headers.append(("left_out", left_out))
        self._emit(Output(Topic.DEAD_LETTERS, None, key, value, headers))
