"""A curve is many targets in one event. It is checked whole, and then taken as its single events, in order."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, final

from hedgerow.engine import rejections
from hedgerow.engine.arrival import Arrival
from hedgerow.engine.journal import corrections
from hedgerow.engine.model.forecasts import Forecasts, Submission
from hedgerow.engine.model.roster import NOBODY
from hedgerow.engine.model.round import horizon_of
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.streams import Streams
from hedgerow.engine.policy.plan import Moment
from hedgerow.events.clock_changes import with_offsets
from hedgerow.events.progress import Progress
from hedgerow.events.types import AdviceCurve, Curve, Outcome, OutcomeCurve, RejectedError

if TYPE_CHECKING:
    from hedgerow.engine.boundary import Engine


class Entries:
    """A curve's single events."""

    def __init__(self, curve: Curve, streams: Streams) -> None:
        self._name: str = curve.stream
        self._targets: list[Any] = curve.targets
        self._streams = streams
        self._plan = streams.plan_of(self._name)

    def check(self) -> None:
        """Raise `RejectedError` if any entry is invalid. One that is only late passes. Nothing changes."""
        timed = isinstance(self._targets[0], str)
        stream = self._streams.get(self._name)
        for index, target in enumerate(self._targets):
            try:
                moment = self._plan.read_target(target)
                if moment.timed != timed:
                    raise RejectedError("invalid_value", "a curve's targets must all be times, or all be integers")
                if self._read(index):
                    self._streams.check_room_for(self._name)
                    if stream is not None and not stream.takes_targets(timed):
                        raise rejections.mixed_targets(stream.timed)
                    self._check_fit(index, moment, stream)
            except RejectedError as error:
                where = f"That is at index {index}, for the target {target!r}, and none of the curve was used"
                raise RejectedError(error.reason, f"{error}. {where}") from None

    def take(self, engine: "Engine", arrival: Arrival, progress: Progress, enough: Callable[[], bool]) -> Progress:
        """Go on from `progress` until `enough` says so. At least one entry is taken, so that every call gets on."""
        late: dict[int, RejectedError] = {}
        for index in range(progress.taken, len(self._targets)):
            try:
                self._take(index, engine, arrival)
            except RejectedError as error:
                late[index] = RejectedError(error.reason, str(error))  # Its traceback would keep this frame alive.
            if enough():
                return progress.after(index + 1, late)
        return progress.after(len(self._targets), late)

    @abstractmethod
    def _read(self, index: int) -> bool:
        """Check an entry by itself. Returns whether it asks anything of the stream."""

    @abstractmethod
    def _check_fit(self, index: int, moment: Moment, stream: Stream | None) -> None:
        """Check the entry that was just read against what the stream holds."""

    @abstractmethod
    def _take(self, index: int, engine: "Engine", arrival: Arrival) -> None:
        """Give the engine one entry."""


@final
class AdviceEntries(Entries):
    def __init__(self, curve: AdviceCurve, streams: Streams) -> None:
        super().__init__(curve, streams)
        self._labels: list[Any] = curve.horizons or [curve.horizon] * len(curve.targets)
        self._is_last: bool = curve.complete
        self._experts: list[str] = list(curve.forecasts)
        self._columns: list[list[Any]] = list(curve.forecasts.values())
        self._entry: dict[str, Any] = {}
        self._submission = Submission()
        self._rehearsed: dict[tuple[int, str], Forecasts] = {}

    def _read(self, index: int) -> bool:
        for place, expert in enumerate(self._experts):
            self._entry[expert] = self._columns[place][index]
        self._streams.read_forecasts(self._name, self._plan, self._entry, self._submission)
        return True

    def _check_fit(self, index: int, moment: Moment, stream: Stream | None) -> None:
        submission = self._submission
        horizon = horizon_of(self._labels[index])
        track = None if stream is None else stream.track(horizon)
        round_ = None if track is None else track.round_at(moment.target)
        if round_ is not None:
            round_.forecasts.match(submission)
        if submission.classes.size:
            # Probabilities can also clash with an earlier entry for the same round, so try them on a stand-in for it.
            blank = Forecasts(NOBODY, submission.width, submission.classes)
            stand_in = self._rehearsed.setdefault((moment.target, horizon), blank)
            stand_in.match(submission)
            stand_in.merge(submission)

    def _take(self, index: int, engine: "Engine", arrival: Arrival) -> None:
        self._read(index)
        moment = self._plan.read_target(self._targets[index])
        engine.advise_checked(self._name, moment, self._labels[index], self._submission, self._is_last, arrival)


@final
class OutcomeEntries(Entries):
    def __init__(self, curve: OutcomeCurve, streams: Streams) -> None:
        super().__init__(curve, streams)
        self._values: list[Any] = curve.values
        self._withdraw: bool = curve.withdraw

    def _read(self, index: int) -> bool:
        if self._values[index] is None:
            return self._withdraw
        self._plan.shape.outcome(self._values[index])
        return True

    def _check_fit(self, index: int, moment: Moment, stream: Stream | None) -> None:
        value = None if self._values[index] is None else self._plan.shape.outcome(self._values[index])
        if stream is not None and isinstance(value, str):
            corrections.check_class(stream, moment.target, value)

    def _take(self, index: int, engine: "Engine", arrival: Arrival) -> None:
        engine.take_outcome(Outcome(self._name, self._targets[index], self._values[index], self._withdraw), arrival)


def entries_of(curve: Curve, streams: Streams) -> Entries:
    """Local times on the night when the clocks go back are told apart by their order. Raises `RejectedError`."""
    timezone: str = streams.plan_of(curve.stream).policy.timezone
    if isinstance(curve, AdviceCurve):
        return AdviceEntries(with_offsets(curve, timezone), streams)
    return OutcomeEntries(with_offsets(curve, timezone), streams)
