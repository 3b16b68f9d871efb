"""Merges one partition's inputs by stamp.

An event may go once no other input can still deliver an earlier one. An input with nothing queued is trusted to be
empty only if the broker said so *after* that event had become visible.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from hedgerow.runtime.envelope import envelope_of
from hedgerow.runtime.ports import INPUTS, Fetch, Message, Topic

_MESSAGE_OVERHEAD_BYTES = 250
_AHEAD_MS = 60_000
_BEHIND_MS = 600_000


class Input:
    """The messages of one topic that have been fetched and not yet processed."""

    def __init__(self, topic: Topic, offset: int) -> None:
        self.topic = topic
        self.messages: list[Message] = []
        self.stamps: list[int] = []
        self.order: list[int] = []  # The highest stamp so far, since offset order beats a stamp that goes backwards.
        self.head = 0
        self.bytes = 0
        self.reached = offset
        self.end: int | None = None
        self.visible = offset  # Everything below this was visible before the other inputs' ends were last asked for.

    @property
    def offset(self) -> int:
        """Of the next message to process."""
        return self.messages[self.head].offset() if self.head < len(self.messages) else self.reached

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
        if self.topic is Topic.INBOX or not stamps or (in_order and stamps[-1] <= now_ms + _AHEAD_MS):
            return 0
        pairs = zip([stamps[0], *stamps], stamps, strict=False)
        return sum(stamp > now_ms + _AHEAD_MS or stamp < min(before, now_ms) - _BEHIND_MS for before, stamp in pairs)

    def compact(self) -> None:
        if self.head:
            self.bytes -= self.bytes * self.head // len(self.messages)
            del self.messages[: self.head], self.stamps[: self.head], self.order[: self.head]
            self.head = 0


class Merge:
    def __init__(self, offsets: Sequence[int]) -> None:
        self.inputs = [Input(topic, offset) for topic, offset in zip(INPUTS, offsets, strict=True)]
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
        self._latest = asked_at_ms, ends
        self._goal = self._goal or self._latest

    def take(self) -> Iterator[tuple[Topic, list[Message], list[int]]]:
        """The events that may go, in order, as runs of one topic with their stamps."""
        while not self.needs_ends:
            queued = [input_ for input_ in self.inputs if input_.head < len(input_.messages)]
            if not queued or any(input_.reached < (input_.end or 0) for input_ in self.inputs if input_ not in queued):
                break
            first = min(queued, key=lambda input_: input_.order[input_.head])
            start, stop = first.head, len(first.messages)
            for other in queued:
                if other is not first:
                    bisect = bisect_right if first.topic < other.topic else bisect_left
                    stop = bisect(first.order, other.order[other.head], start, stop)
            first.head = stop
            yield first.topic, first.messages[start:stop], first.stamps[start:stop]
        for input_ in self.inputs:
            input_.compact()

    def caught_up_ms(self) -> int | None:
        """A new time such that everything that was visible then has been taken, if there is one."""
        for goal in (self._latest, self._goal):
            if goal and all(offset >= end for offset, end in zip(self.offsets, goal[1], strict=True)):
                self._goal = self._latest = None if goal is self._latest else self._latest
                return goal[0]
        return None
