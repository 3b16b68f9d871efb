"""Merges one partition's inputs by stamp.

An event may go once no other input can still deliver an earlier one. An input with nothing queued is trusted to be
empty only if the broker said so *after* that event had become visible.

Offset order beats stamp order. So one stamp from a clock that runs ahead would hold back all that follows it, while the
other inputs ran on. Where a topic's stamps disagree by that much, the majority sets the pace.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import sub

from hedgerow.events.envelope import envelope_of
from hedgerow.ports import INPUTS, Fetch, Message, Topic

_MESSAGE_OVERHEAD_BYTES = 250
_AHEAD_MS = 60_000
_BEHIND_MS = 600_000
_NEVER = -(2**63)
LONGEST_RUN = 256  # So that its events stay in the processor's cache from their decoding to their use.
MOST_AT_ONCE = 5000  # A queue that waited long is not taken whole, which would make one commit very large.
LOOKAHEAD = 1000  # How many later messages have a say in whether a stamp is wrong.


class Input:
    """The messages of one topic that have been fetched and not yet processed."""

    def __init__(self, topic: Topic, offset: int) -> None:
        self.topic = topic
        self.messages: list[Message] = []
        self.stamps: list[int] = []
        self.order: list[int] = []  # When each is due: the stamps, made to never go backwards.
        self.head = 0
        self.bytes = 0
        self.paused = False
        self.reached = offset
        self.end: int | None = None
        self.visible = offset  # Everything below this was visible before the other inputs' ends were last asked for.
        self._last_stamp = self._last_due = _NEVER  # Of the last message added, and of the last taken.

    @property
    def offset(self) -> int:
        """Of the next message to process."""
        return self.messages[self.head].offset() if self.head < len(self.messages) else self.reached

    @property
    def has_more_to_fetch(self) -> bool:
        return self.reached < (self.end or 0)

    def add(self, fetch: Fetch, now_ms: int) -> int:
        """Queue what was fetched. Returns how many of its stamps look wrong."""
        messages, previous = fetch.messages, self.order[-1:]
        if messages and messages[0].offset() < self.reached:
            messages = [message for message in messages if message.offset() >= self.reached]
        self.reached = max(self.reached, fetch.reached)
        if self.topic is Topic.INBOX:
            stamps = [envelope.stamp if envelope else 0 for envelope in map(envelope_of, messages)]
        else:
            stamps = [message.timestamp()[1] for message in messages]
        in_order = sorted(previous + stamps) == previous + stamps
        self.order += stamps if in_order else list(accumulate(previous + stamps, max))[len(previous) :]
        self.messages += messages
        self.stamps += stamps
        self.bytes += sum(map(len, messages)) + _MESSAGE_OVERHEAD_BYTES * len(messages)
        if not stamps:
            return 0
        steady = in_order or max(map(sub, self.order[-len(stamps) :], stamps)) <= _AHEAD_MS
        if not steady:
            start = max(len(self.stamps) - len(stamps) - LOOKAHEAD, 0)
            self.order[start:] = _by_majority(self.stamps[start:], self.order[start - 1] if start else _NEVER)
        last, self._last_stamp = self._last_stamp, stamps[-1]
        plausible = steady and stamps[0] >= last - _BEHIND_MS and self.order[-1] <= now_ms + _AHEAD_MS
        if plausible or self.topic is Topic.INBOX:
            return 0
        pairs = zip([last, *stamps], stamps, strict=False)
        return sum(stamp > now_ms + _AHEAD_MS or stamp < min(before, now_ms) - _BEHIND_MS for before, stamp in pairs)

    def ready(self) -> int:
        """How many messages have their place. A leap forward near the queue's end waits to see what follows it."""
        if self.paused or not self.has_more_to_fetch:
            return len(self.order)
        start = max(len(self.order) - LOOKAHEAD, 0)
        return bisect_right(self.order, (self.order[start - 1] if start else self._last_due) + _AHEAD_MS, start)

    def compact(self) -> None:
        if self.head:
            self._last_due = self.order[self.head - 1]
            self.bytes -= self.bytes * self.head // len(self.messages)
            del self.messages[: self.head], self.stamps[: self.head], self.order[: self.head]
            self.head = 0


class Merge:
    def __init__(self, offsets: Sequence[int]) -> None:
        self.inputs = [Input(topic, offset) for topic, offset in zip(INPUTS, offsets, strict=True)]
        self.has_more = False  # Whether the last `take` stopped at its limit.
        self.forwarded_end = 0  # This worker has written to the inbox up to here, whether or not that shows yet.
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
        for input_, end in zip(self.inputs, ends, strict=True):
            input_.visible, input_.end = max(input_.reached, input_.end or 0), end
        advice, outcomes, inbox = ends
        self._latest = asked_at_ms, (advice, outcomes, max(inbox, self.forwarded_end))
        self._goal = self._goal or self._latest

    def take(self) -> Iterator[tuple[Topic, list[Message], list[int]]]:
        """The events that may go, in order, as runs of one topic with their stamps."""
        ready, taken = [input_.ready() for input_ in self.inputs], 0
        queued = [input_ for input_ in self.inputs if input_.head < ready[input_.topic]]
        blocked = self.needs_ends or any(input_.has_more_to_fetch for input_ in self.inputs if input_ not in queued)
        while queued and not blocked and taken < MOST_AT_ONCE:
            first = queued[0]
            for other in queued[1:]:
                first = other if other.order[other.head] < first.order[first.head] else first
            start, stop = first.head, min(ready[first.topic], first.head + LONGEST_RUN)
            for other in queued:
                if other is not first:
                    bisect = bisect_right if first.topic < other.topic else bisect_left
                    stop = bisect(first.order, other.order[other.head], start, stop)
            first.head, taken = stop, taken + stop - start
            if stop == ready[first.topic]:
                queued.remove(first)
                blocked = first.has_more_to_fetch
            yield first.topic, first.messages[start:stop], first.stamps[start:stop]
        self.has_more = taken >= MOST_AT_ONCE
        for input_ in self.inputs:
            input_.compact()

    def caught_up_ms(self) -> int | None:
        """A new time such that everything that was visible then has been taken, if there is one."""
        for goal in (self._latest, self._goal):
            if goal and all(offset >= end for offset, end in zip(self.offsets, goal[1], strict=True)):
                self._goal = self._latest = None if goal is self._latest else self._latest
                return goal[0]
        return None


def _by_majority(stamps: list[int], floor: int) -> list[int]:
    """The longest subsequence that is in order keeps its stamps. Each other message is due with the one before it."""
    tails: list[int] = []  # The lowest stamp that ends such a subsequence, by its length.
    lengths = []
    for stamp in stamps:
        lengths.append(length := bisect_right(tails, stamp))
        tails[length : length + 1] = [stamp]
    kept, wanted = [_NEVER] * len(stamps), len(tails) - 1
    for index in reversed(range(len(stamps))):
        if lengths[index] == wanted:
            kept[index], wanted = stamps[index], wanted - 1
    return list(accumulate(kept, max, initial=max(floor, min(stamps))))[1:]
