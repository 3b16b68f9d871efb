"""A curve is checked whole, and then taken as its single events, in order and with one stamp.

An invalid entry raises `RejectedError`, and nothing has changed. One that is only late is left out, and the `Progress`
that is returned says so. A caller that must pause says when it has had `enough`, and later passes that progress back.
"""

from collections.abc import Callable
from typing import Any, Final, final

from hedgerow.engine.engine import Engine, horizon_of
from hedgerow.engine.forecasts import Forecasts, Submission
from hedgerow.engine.plans import Moment, Plan
from hedgerow.engine.roster import NOBODY
from hedgerow.events.progress import Progress
from hedgerow.events.types import AdviceCurve, Curve, Outcome, OutcomeCurve, RejectedError

START: Final = Progress()


def advise(
    engine: Engine,
    curve: AdviceCurve,
    stamp: int,
    origin: int | None = None,
    quiet: bool = False,
    progress: Progress = START,
    enough: Callable[[], bool] | None = None,
) -> Progress:
    name: str = curve.stream
    plan = engine.plan_of(name)
    targets: list[Any] = curve.targets
    labels: list[Any] = curve.horizons or [curve.horizon] * len(targets)
    complete: bool = curve.complete
    columns = _Columns(curve, plan)
    earlier: dict[tuple[int, str], Forecasts] = {}

    def check(index: int, moment: Moment) -> None:
        submission = columns.read(index)
        engine.check_advice(name, moment, labels[index], submission)
        if submission.classes.size:  # Only probabilities can clash with an earlier entry for the same round.
            _rehearse(earlier, (moment.target, horizon_of(labels[index])), submission)

    def take(index: int) -> None:
        moment = plan.read_target(targets[index])
        engine.submit(name, moment, labels[index], columns.read(index), complete, stamp, origin, quiet)

    if not progress.taken:
        _check_all(curve, plan, check)
    return _take_all(curve, take, progress, enough)


def settle(
    engine: Engine,
    curve: OutcomeCurve,
    stamp: int,
    origin: int | None = None,
    progress: Progress = START,
    enough: Callable[[], bool] | None = None,
) -> Progress:
    """A correction or a withdrawal of a target that is not kept counts as late."""
    name: str = curve.stream
    plan = engine.plan_of(name)
    targets: list[Any] = curve.targets
    values: list[Any] = curve.values

    def check(index: int, moment: Moment) -> None:
        if values[index] is not None:
            engine.check_outcome(name, moment, plan.shape.outcome(values[index]))
        elif curve.withdraw:
            engine.check_outcome(name, moment, None)

    def take(index: int) -> None:
        engine.settle(Outcome(name, targets[index], values[index], curve.withdraw), stamp, origin)

    if not progress.taken:
        _check_all(curve, plan, check)
    return _take_all(curve, take, progress, enough)


@final
class _Columns:
    """A curve's forecasts, less those that the policy excludes."""

    def __init__(self, curve: AdviceCurve, plan: Plan) -> None:
        self._shape = plan.shape
        self._experts: list[str] = [expert for expert in curve.forecasts if expert not in plan.excluded]
        self._columns: list[list[Any]] = [curve.forecasts[expert] for expert in self._experts]
        self._entry: dict[str, Any] = {}
        self._submission = Submission()

    def read(self, index: int) -> Submission:
        """Check one entry's forecasts. The next call overwrites the result."""
        for place, expert in enumerate(self._experts):
            self._entry[expert] = self._columns[place][index]
        self._shape.read(self._entry, self._submission)
        return self._submission


def _check_all(curve: Curve, plan: Plan, check: Callable[[int, Moment], None]) -> None:
    targets: list[Any] = curve.targets
    timed = isinstance(targets[0], str)
    for index, target in enumerate(targets):
        try:
            moment = plan.read_target(target)
            if moment.timed != timed:
                raise RejectedError("invalid_value", "a curve's targets must all be times, or all be integers")
            check(index, moment)
        except RejectedError as error:
            message = f"{error}. That is at index {index}, for the target {target!r}, and none of the curve was used"
            raise RejectedError(error.reason, message) from None


def _take_all(
    curve: Curve, take: Callable[[int], None], progress: Progress, enough: Callable[[], bool] | None
) -> Progress:
    """Takes at least one entry, so that every call gets on."""
    refusals: dict[int, RejectedError] = {}
    count = len(curve.targets)
    for index in range(progress.taken, count):
        try:
            take(index)
        except RejectedError as error:
            refusals[index] = RejectedError(error.reason, str(error))  # Its traceback would hold this frame.
        if enough is not None and enough():
            return progress.after(index + 1, refusals)
    return progress.after(count, refusals)


def _rehearse(rounds: dict[tuple[int, str], Forecasts], key: tuple[int, str], submission: Submission) -> None:
    """Add the forecasts to a stand-in for their round, which raises if they do not fit."""
    if key not in rounds:
        rounds[key] = Forecasts(NOBODY, submission.width, submission.classes)
    rounds[key].match(submission)
    rounds[key].merge(submission)
