"""All the streams of one engine."""

from typing import final

from hedgerow.engine import rejections
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.policy.plan import Plan, Plans
from hedgerow.engine.stored.changes import Changes
from hedgerow.events import limits


@final
class Streams:
    def __init__(self, plans: Plans) -> None:
        self.plans = plans
        self.changes = Changes()
        self.by_name: dict[str, Stream] = {}
        self._found: Stream | None = None  # Each event's stream is asked for several times.
        self._found_as = ""

    def __del__(self) -> None:
        """A changed piece and the list of changes point at each other, and the garbage collector cannot see it."""
        self.changes.take()

    def get(self, name: str) -> Stream | None:
        if self._found is None or name is not self._found_as:
            self._found = self.by_name.get(name)
            self._found_as = name
        return self._found

    def plan_of(self, name: str) -> Plan:
        stream = self.get(name)
        return self.plans.match(name) if stream is None else stream.plan

    def check_room_for(self, name: str) -> None:
        """Raise `RejectedError` if the stream is new, and there are too many."""
        if len(self.by_name) >= limits.STREAMS and name not in self.by_name:
            raise rejections.too_many_streams()

    def create(self, name: str, timed: bool) -> Stream:
        self.check_room_for(name)
        stream = Stream(name, self.plans.match(name), timed)
        self.add(stream, was_stored=False)
        return stream

    def add(self, stream: Stream, was_stored: bool) -> None:
        self.by_name[stream.stream] = stream
        for piece in stream.pieces():
            piece.attach(self.changes, was_stored)

    def remove(self, stream: Stream) -> None:
        del self.by_name[stream.stream]
        self._found = None
        for piece in stream.pieces():
            piece.erase()
