"""All the streams of one engine."""

from typing import Any, final

from hedgerow.engine import rejections
from hedgerow.engine.derived.recipes import Recipe
from hedgerow.engine.model.exclusions import Exclusions
from hedgerow.engine.model.forecasts import Submission
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.policy.plan import Plan, Plans
from hedgerow.engine.records import Exclusion
from hedgerow.engine.stored.changes import Changes
from hedgerow.events import limits
from hedgerow.events.types import RejectedError


@final
class Streams:
    def __init__(self, plans: Plans) -> None:
        self.plans = plans
        self.changes = Changes()
        self.by_name: dict[str, Stream] = {}
        self.exclusions: Exclusions | None = None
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

    def recipe_of(self, name: str) -> Recipe | None:
        return None if self.plans.recipes is None else self.plans.recipes.recipe_of(name)

    def read_forecasts(self, name: str, plan: Plan, forecasts: dict[str, Any], into: Submission) -> None:
        """Lay out and check an event's forecasts. Raises `RejectedError`.

        An expert is often excluded because it is broken. So if that spoils the event, it is read without them.
        """
        try:
            plan.shape.read(forecasts, into)
        except RejectedError:
            stream = self.get(name)
            excluded = plan.excluded | self.by_hand(name, frozenset()) if stream is None else stream.excluded
            plan.shape.read({expert: each for expert, each in forecasts.items() if expert not in excluded}, into)

    def by_hand(self, name: str, before: frozenset[str]) -> frozenset[str]:
        """Apply the `exclude` and `include` commands so far to a stream that has not had them."""
        return before if self.exclusions is None else self.exclusions.applied_to(name, before)

    def add_exclusion(self, command: Exclusion) -> None:
        if self.exclusions is None:
            self.load_exclusions((), was_stored=False)
        assert self.exclusions is not None
        self.exclusions.add(command)

    def load_exclusions(self, commands: tuple[Exclusion, ...], was_stored: bool) -> None:
        self.exclusions = Exclusions(commands)
        self.exclusions.attach(self.changes, was_stored)

    def check_room_for(self, name: str) -> None:
        """Raise `RejectedError` if the stream is new, and there are too many."""
        if len(self.by_name) >= limits.STREAMS and name not in self.by_name:
            raise rejections.too_many_streams()

    def create(self, name: str, timed: bool) -> Stream:
        self.check_room_for(name)
        stream = Stream(name, self.plans.match(name), timed)
        stream.exclude(self.by_hand(name, stream.excluded_by_hand))
        self.add(stream, was_stored=False)
        return stream

    def add(self, stream: Stream, was_stored: bool) -> None:
        self.by_name[stream.stream] = stream
        if self.plans.recipes is not None:
            stream.wholes = self.plans.recipes.wholes_of(stream.stream)
            stream.recipe = self.recipe_of(stream.stream) if stream.plan.has_numbers else None
        for piece in stream.pieces():
            piece.attach(self.changes, was_stored)

    def stop_expiry(self, stream: Stream) -> None:
        """Have `expire` count from the next event, in this stream and in those that are derived from it."""
        stream.stop_expiry()
        if self.plans.recipes is not None and stream.wholes:
            for name in self.plans.recipes.derived_from([stream.stream]):
                if name in self.by_name:
                    self.by_name[name].stop_expiry()

    def remove(self, stream: Stream) -> None:
        del self.by_name[stream.stream]
        self._found = None
        for piece in stream.pieces():
            piece.erase()
