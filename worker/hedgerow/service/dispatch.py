"""Gives each of a partition's messages its fate: the engine takes it, it goes home, or it becomes a dead letter."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from hedgerow.engine import express
from hedgerow.engine.engine import ANYWHERE, Engine
from hedgerow.events.codec import Codec, checked
from hedgerow.events.envelope import Envelope, envelope_of, home_of
from hedgerow.events.types import Advice, Outcome, RejectedError
from hedgerow.observer import Work
from hedgerow.ports import Headers, Layout, Message, Output, Topic
from hedgerow.service import commands

Event = TypeVar("Event", Advice, Outcome)

_LONGEST_MESSAGE = 1000
_LONGEST_KEY_BYTES = 4096  # Of a forwarded event. Its key is kept only in case it becomes a dead letter.
RECORD_OVERHEAD_BYTES = 6000  # Room for a record's framing, a stream's name as its key, and a dead letter's headers.
MAKE_ROOM = "raise the topic's max.message.bytes, and message.max.bytes if [kafka] sets it"


class Dispatcher:
    def __init__(self, partition: int, layout: Layout, engine: Engine, codec: Codec) -> None:
        self._partition, self._layout, self._engine, self._codec = partition, layout, engine, codec
        self.outputs: list[Output] = []
        self.work = Work()

    def dispatch(self, topic: Topic, messages: list[Message], stamps: list[int]) -> None:
        engine, codec, here = self._engine, self._codec, self._partition
        if topic is Topic.INBOX:
            for message in messages:
                self._open(message)
        elif topic is Topic.ADVICE:
            plain = codec.plain_advice(messages)
            left = express.advise(engine, plain, stamps, here) if self._in_order(messages) else range(len(plain))
            unusual = ((index, checked(plain[index])) for index in left)
            self.work.advice += self._deliver(topic, messages, stamps, unusual, codec.advice, engine.advise)
            self.work.advice_stamps += stamps[::100]
        else:
            outcomes = codec.plain_outcomes(messages)
            left = express.settle(engine, outcomes, stamps, here) if self._in_order(messages) else range(len(outcomes))
            others = ((index, outcomes[index]) for index in left)
            self.work.outcomes += self._deliver(topic, messages, stamps, others, codec.outcome, engine.settle)

    def _deliver(
        self,
        topic: Topic,
        messages: list[Message],
        stamps: list[int],
        unusual: Iterable[tuple[int, Event | None]],
        decode: Callable[[bytes | None], Event],
        take: Callable[[Event, int, int], None],
    ) -> int:
        """Deal with the events that the express way leaves. Returns how many of all met their fate here."""
        here, partitions, streams, forwarded = self._partition, self._layout.partitions, self._engine.streams, 0
        for index, decoded in unusual:
            message, stamp = messages[index], stamps[index]
            try:
                event = decoded or decode(message.value())
                if event.stream in streams or (home := home_of(event.stream, partitions)) == here:
                    take(event, stamp, self._origin(message, here))
                else:
                    self._forward(topic, message, stamp, home)
                    forwarded += 1
            except RejectedError as error:
                self._reject(message, error, topic, here, message.offset())
        self.work.forwarded += forwarded
        return len(messages) - forwarded

    def _in_order(self, messages: list[Message]) -> bool:
        """Events with no key share a partition only by chance, so their order in it proves nothing."""
        return self._layout.partitions == 1 or all(map(type(messages[0]).key, messages))

    def _origin(self, message: Message, partition: int) -> int:
        return partition if self._in_order([message]) else ANYWHERE

    def _forward(self, topic: Topic, message: Message, stamp: int, home: int) -> None:
        if len(message) + _LONGEST_KEY_BYTES + RECORD_OVERHEAD_BYTES > self._layout.largest_bytes[Topic.INBOX]:
            raise RejectedError("limit", f"the event is too large for the inbox topic: {MAKE_ROOM}")
        envelope = Envelope("advice" if topic is Topic.ADVICE else "outcome", stamp, self._partition, message.offset())
        key = (key := message.key()) and key[:_LONGEST_KEY_BYTES]
        self.outputs.append(Output(Topic.INBOX, home, key, message.value(), envelope.headers()))

    def _open(self, message: Message) -> None:
        envelope = envelope_of(message)
        try:
            if envelope is None:
                raise RejectedError("malformed", "the inbox is internal: send events to the advice or outcomes topic")
            origin = None if envelope.partition is None else self._origin(message, envelope.partition)
            if envelope.kind == "advice":
                self.work.advice += 1
                advice = self._codec.advice(message.value())
                if self._passes_on(message, advice.stream):
                    self.work.advice -= 1
                else:
                    self._engine.advise(advice, envelope.stamp, origin, envelope.quiet)
            elif envelope.kind == "outcome":
                self.work.outcomes += 1
                outcome = self._codec.outcome(message.value())
                if self._passes_on(message, outcome.stream):
                    self.work.outcomes -= 1
                else:
                    self._engine.settle(outcome, envelope.stamp, origin)
            else:
                commands.obey(self._engine, envelope.kind, message.value() or b"")
        except RejectedError as error:
            if envelope is not None and envelope.partition is not None and envelope.offset is not None:
                topic = Topic.ADVICE if envelope.kind == "advice" else Topic.OUTCOMES
                self._reject(message, error, topic, envelope.partition, envelope.offset)
            elif error.reason == "late_advice":
                self._engine.tally.fates["repeated_advice"] += 1  # History that was replayed before.
            else:
                self._reject(message, error, Topic.INBOX, self._partition, message.offset())

    def _passes_on(self, message: Message, stream: str) -> bool:
        """Send it home, if this is not. Whoever posted it may have been unable to read it, for lack of a registry."""
        if stream in self._engine.streams or (home := home_of(stream, self._layout.partitions)) == self._partition:
            return False
        self.outputs.append(Output(Topic.INBOX, home, message.key(), message.value(), message.headers()))
        return True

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
        key, value = message.key(), message.value()
        room = self._layout.largest_bytes[Topic.DEAD_LETTERS] - RECORD_OVERHEAD_BYTES
        if len(key or b"") + len(value or b"") > room:
            key = key and key[: room // 2]
            value = value and value[: room - len(key or b"")]
            headers.append(("truncated", b"true"))
        self.outputs.append(Output(Topic.DEAD_LETTERS, None, key, value, headers))
