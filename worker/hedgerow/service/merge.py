"""Merges one partition's inputs by timestamp.

Advice, outcomes and the inbox are separate topics, so Kafka delivers them in no common order. Yet what is learned must
not depend on which was fetched first. So each `Input` queues its messages, and `Merge` takes the earliest of all.

An event may go once no other input can still deliver an earlier one. An input with nothing queued is trusted to be
empty only if the broker said so *after* that event had become visible.

Offset order beats stamp order. So one stamp from a clock that runs ahead would hold back all that follows it, while the
other inputs ran on. Where a topic's stamps disagree by that much, the majority sets the pace.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Final, final

from hedgerow.events.envelope import envelope_of
from hedgerow.ports import INPUTS, Fetch, Message, Topic

_MESSAGE_OVERHEAD_BYTES: Final = 250
_JITTER_MS: Final = 1000  # Timestamps that are out of order by more than this do not all set the order.
_AHEAD_MS: Final = 60_000
_BEHIND_MS: Final = 600_000
_NEVER: Final = -(2**63)
MOST_AT_ONCE = 2500  # A queue that waited long is not taken whole, so that the loop keeps turning.
LOOKAHEAD = 1000  # How many later messages have a say in whether a stamp is wrong.


@final
class Input:
    """The messages of one topic that have been fetched and not yet processed."""

    def __init__(self, topic: Topic, offset: int) -> None:
        self.topic = topic
        self.messages: list[Message] = []
        self.stamps: list[int] = []
        self.order: list[int] = []  # When each is due: the stamps, made to never go backwards.
        self.head = 0  # The next to process.
        self.ready = 0  # Those before this have their place in the order.
        self.bytes = 0
        self.paused = False
        self.reached = offset
        self.end: int | None = None
        self.visible = offset  # Everything below this was visible before the other inputs' ends were last asked for.
        self._last_stamp = _NEVER  # Of the last message added.
        self._last_due = _NEVER  # Of the last one taken.

    @property
    def offset(self) -> int:
        """The offset of the next message to process."""
        return self.messages[self.head].offset() if self.head < len(self.messages) else self.reached

    @property
    def has_more_to_fetch(self) -> bool:
        return self.reached < (self.end or 0)

    def add(self, fetch: Fetch, now_ms: int) -> int:
        """Queue what was fetched. Returns how many of its stamps look wrong."""
        messages = fetch.messages
        if messages and messages[0].offset() < self.reached:
            messages = [message for message in messages if message.offset() >= self.reached]
        self.reached = max(self.reached, fetch.reached)
        is_inbox = self.topic is Topic.INBOX
        is_steady = True
        suspect = 0
        for message in messages:
            envelope = envelope_of(message) if is_inbox else None
            stamp = message.timestamp()[1] if not is_inbox else 0 if envelope is None else envelope.stamp
            # News of parts comes from workers that are at different times. That is no sign of a wrong clock.
            is_news = envelope is not None and envelope.kind == "parts"
            due = max(self.order[-1], stamp) if self.order else stamp
            is_steady = is_steady and (is_news or due - stamp <= _JITTER_MS)
            if stamp > now_ms + _AHEAD_MS or stamp < min(self._last_stamp, now_ms) - _BEHIND_MS:
                suspect += 1
            self._last_stamp = stamp
            self.messages.append(message)
            self.stamps.append(stamp)
            self.order.append(due)
            self.bytes += len(message) + _MESSAGE_OVERHEAD_BYTES
        if not is_steady:
            start = max(len(self.stamps) - len(messages) - LOOKAHEAD, 0)
            self.order[start:] = _by_majority(self.stamps[start:], self.order[start - 1] if start else _NEVER)
        return 0 if is_inbox else suspect

    def mark_ready(self) -> None:
        """Decide how many messages may go. A leap forward in time near the queue's end waits for what follows it."""
        self.ready = len(self.order)
        if self.has_more_to_fetch and not self.paused:
            start = max(len(self.order) - LOOKAHEAD, 0)
            before = self.order[start - 1] if start else self._last_due
            self.ready = bisect_right(self.order, before + _JITTER_MS, start)

    def compact(self) -> None:
        """Free the messages that have been taken."""
        if self.head:
            self._last_due = self.order[self.head - 1]
            self.bytes -= self.bytes * self.head // len(self.messages)
            del self.messages[: self.head], self.stamps[: self.head], self.order[: self.head]
            self.head = 0


@final
class Merge:
    """The inputs of one partition. Add fetches to `inputs`, give `set_ends` when it `needs_ends`, and then `take`."""

    def __init__(self, offsets: Sequence[int]) -> None:
        self.inputs = [Input(topic, offset) for topic, offset in zip(INPUTS, offsets, strict=True)]
        self.has_more = False  # Whether the last `take` stopped at its limit.
        self.forwarded_end = 0  # This worker has written to the inbox up to here, whether or not that shows yet.
        self._most = 0
        self._goal: tuple[int, Sequence[int]] | None = None  # A time, and the ends at that time.
        self._latest: tuple[int, Sequence[int]] | None = None

    @property
    def offsets(self) -> tuple[int, ...]:
        return tuple(input_.offset for input_ in self.inputs)

    @property
    def lag(self) -> int:
        return sum(max((input_.end or 0) - input_.offset, 0) for input_ in self.inputs)

    @property
    def needs_ends(self) -> bool:
        return any(input_.end is None or input_.reached > input_.visible for input_ in self.inputs)

    def set_ends(self, ends: Sequence[int], asked_at_ms: int) -> None:
        """Take the broker's answer about where each input ends. It must have been asked after the last fetch."""
        for input_, end in zip(self.inputs, ends, strict=True):
            input_.visible, input_.end = max(input_.reached, input_.end or 0), end
        advice, outcomes, inbox = ends
        self._latest = asked_at_ms, (advice, outcomes, max(inbox, self.forwarded_end))
        self._goal = self._goal or self._latest

    def take(self, first: Topic | None = None) -> Iterator[tuple[Topic, Message, int]]:
        """Yield the messages that may go, in order, each with its topic and its timestamp.

        `first` names an input whose next message is partly processed, and so must come before any other.
        """
        for input_ in self.inputs:
            input_.mark_ready()
        taken = 0
        self._most = 0 if self.needs_ends else MOST_AT_ONCE
        while taken < self._most and (earliest := self._earliest(first)) is not None:
            first = None
            taken += 1
            earliest.head += 1
            yield earliest.topic, earliest.messages[earliest.head - 1], earliest.stamps[earliest.head - 1]
        self.has_more = taken > 0 and taken >= self._most
        for input_ in self.inputs:
            input_.compact()

    def interrupt(self) -> None:
        """End the `take` that is under way."""
        self._most = 0

    def put_back(self, topic: Topic) -> None:
        """End the `take` that is under way, and leave the message that it just gave as the next of its input."""
        self.inputs[topic].head -= 1
        self.interrupt()

    def _earliest(self, first: Topic | None) -> Input | None:
        """The input whose message is due next, unless another may still deliver an earlier one."""
        if first is not None:
            begun = self.inputs[first]
            return begun if begun.head < len(begun.messages) else None
        earliest: Input | None = None
        for input_ in self.inputs:
            if input_.head < input_.ready:
                if earliest is None or input_.order[input_.head] < earliest.order[earliest.head]:
                    earliest = input_
            elif input_.has_more_to_fetch:
                return None
        return earliest

    def caught_up_ms(self) -> int | None:
        """Return a time by which all that was visible has been taken, so that timers may fire. Each comes once."""
        for goal in (self._latest, self._goal):
            if goal and all(offset >= end for offset, end in zip(self.offsets, goal[1], strict=True)):
                self._goal = self._latest = None if goal is self._latest else self._latest
                return goal[0]
        return None


def _by_majority(stamps: list[int], floor: int) -> list[int]:
    """Work out when each message is due, where timestamps disagree with their order in the topic.

    The longest subsequence that is in order keeps its timestamps. Each other message is due with the one before it.
    """
    tails: list[int] = []  # The lowest stamp that ends such a subsequence, by its length.
    lengths: list[int] = []
    for stamp in stamps:
        lengths.append(length := bisect_right(tails, stamp))
        tails[length : length + 1] = [stamp]
    kept, wanted = [_NEVER] * len(stamps), len(tails) - 1
    for index in reversed(range(len(stamps))):
        if lengths[index] == wanted:
            kept[index], wanted = stamps[index], wanted - 1
    return list(accumulate(kept, max, initial=max(floor, min(stamps))))[1:]
