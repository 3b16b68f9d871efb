"""Merges one partition's inputs by timestamp.

Advice, outcomes and the inbox are separate topics, so Kafka delivers them in no common order. Yet what is learned must
not depend on which was fetched first. So each `Input` queues its messages, and `Merge` takes the earliest of all.

An event may go once no other input can still deliver an earlier one. An input with nothing queued is trusted to be
empty only if the broker said so *after* that event had become visible.

Offset order beats stamp order. So one stamp from a clock that runs ahead would hold back all that follows it, while the
other inputs ran on. Where a topic's stamps disagree by that much, the majority sets the pace.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.events.envelope import envelope_of
from hedgerow.ports import INPUTS, Fetch, Message, Topic

_MESSAGE_OVERHEAD_BYTES: Final = 200
_JITTER_MS: Final = 1000  # Timestamps that are out of order by more than this do not all set the order.
_AHEAD_MS: Final = 60_000
_BEHIND_MS: Final = 600_000
_NEVER: Final = -(2**63)
LOOKAHEAD = 1000  # How many later messages have a say in whether a stamp is wrong.


@final
@mypyc_attr(acyclic=True)
class Incoming:
    """A message in its queue. It is copied out of the client's, which is larger and slower to ask."""

    def __init__(self, topic: Topic, key: bytes | None, value: bytes | None, offset: int, timestamp: int) -> None:
        self.topic = topic
        self.key = key
        self.value = value
        self.offset = offset
        self.timestamp = timestamp
        self.due = timestamp  # Its place in the order: the timestamps, made to never go backwards.
        self.whole: Message | None = None  # The inbox's messages need their headers too.
        self.event: object = None  # The value, if it had to be decoded before its turn.

    def size(self) -> i64:
        return 0 if self.value is None else len(self.value)


@final
class Input:
    """The messages of one topic that have been fetched and not yet processed."""

    def __init__(self, topic: Topic, offset: int) -> None:
        self.topic = topic
        self.queue: list[Incoming] = []
        self.head: i64 = 0  # The next to process.
        self.ready: i64 = 0  # Those before this have their place in the order.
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
        return self.queue[self.head].offset if self.head < len(self.queue) else self.reached

    def unfetched(self) -> int:
        """About how many messages the broker has beyond the queue."""
        return 0 if self.end is None else max(self.end - self.reached, 0)

    def add(self, fetch: Fetch, now_ms: int) -> int:
        """Queue what was fetched. Returns how many of its stamps look wrong."""
        messages = fetch.messages
        if messages and messages[0].offset() < self.reached:
            messages = [message for message in messages if message.offset() >= self.reached]
        self.reached = max(self.reached, fetch.reached)
        is_inbox = self.topic is Topic.INBOX
        is_steady = True
        suspect = 0
        due = self.queue[-1].due if self.queue else _NEVER
        for message in messages:
            envelope = envelope_of(message) if is_inbox else None
            stamp = message.timestamp()[1] if not is_inbox else 0 if envelope is None else envelope.stamp
            # News of parts comes from workers that are at different times. That is no sign of a wrong clock.
            is_news = envelope is not None and envelope.kind == "parts"
            due = max(due, stamp)
            is_steady = is_steady and (is_news or due - stamp <= _JITTER_MS)
            if stamp > now_ms + _AHEAD_MS or stamp < min(self._last_stamp, now_ms) - _BEHIND_MS:
                suspect += 1
            self._last_stamp = stamp
            incoming = Incoming(self.topic, message.key(), message.value(), message.offset(), stamp)
            incoming.due = due
            incoming.whole = message if is_inbox else None
            self.queue.append(incoming)
            self.bytes += incoming.size() + _MESSAGE_OVERHEAD_BYTES
        if not is_steady:
            self._follow_majority(max(len(self.queue) - len(messages) - LOOKAHEAD, 0))
        return 0 if is_inbox else suspect

    def mark_ready(self) -> None:
        """Decide how many messages may go. A leap forward in time near the queue's end waits for what follows it."""
        self.ready = len(self.queue)
        if self.unfetched() and not self.paused:
            start = max(len(self.queue) - LOOKAHEAD, 0)
            before = self.queue[start - 1].due if start else self._last_due
            self.ready = bisect_right(self.queue, before + _JITTER_MS, start, key=attrgetter("due"))

    def compact(self) -> None:
        """Free the messages that have been taken."""
        if self.head:
            self._last_due = self.queue[self.head - 1].due
            self.bytes -= self.bytes * int(self.head) // len(self.queue)
            del self.queue[: self.head]
            self.head = 0

    def _follow_majority(self, start: int) -> None:
        newest = self.queue[start:]
        dues = _by_majority([each.timestamp for each in newest], self.queue[start - 1].due if start else _NEVER)
        for incoming, due in zip(newest, dues, strict=True):
            incoming.due = due


@final
class Merge:
    """The inputs of one partition. Add fetches to `inputs`, and give `set_ends` when it `needs_ends`.

    Then call `begin`, `take` for as many messages as are wanted, and `end`.
    """

    def __init__(self, offsets: Sequence[int]) -> None:
        self.inputs = [Input(topic, offset) for topic, offset in zip(INPUTS, offsets, strict=True)]
        self.forwarded_end = 0  # This worker has written to the inbox up to here, whether or not that shows yet.
        self._is_open = False  # Whether any message may go.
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

    def begin(self) -> None:
        for input_ in self.inputs:
            input_.mark_ready()
        self._is_open = not self.needs_ends

    def take(self, first: Topic | None) -> Incoming | None:
        """The message that is due next, unless another input may still deliver an earlier one.

        `first` names an input whose next message is partly processed, and so must come before any other.
        """
        input_ = self._earliest() if first is None else self.inputs[first]
        if not self._is_open or input_ is None or input_.head == len(input_.queue):
            return None
        input_.head += 1
        return input_.queue[input_.head - 1]

    def put_back(self, incoming: Incoming) -> None:
        """Leave the message that was just taken as the next of its input."""
        self.inputs[incoming.topic].head -= 1

    def end(self) -> None:
        for input_ in self.inputs:
            input_.compact()

    def _earliest(self) -> Input | None:
        earliest: Input | None = None
        due = 0
        for input_ in self.inputs:
            if input_.head < input_.ready:
                if earliest is None or input_.queue[input_.head].due < due:
                    earliest = input_
                    due = input_.queue[input_.head].due
            elif input_.unfetched():
                return None
        return earliest

    def caught_up_ms(self, done: Sequence[int]) -> int | None:
        """A time at which every input ended at or before these offsets. Each such time is returned once."""
        for goal in (self._latest, self._goal):
            if goal and all(offset >= end for offset, end in zip(done, goal[1], strict=True)):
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
