"""The shapes that a forecast takes: one number, a vote, quantiles, or the probabilities of classes.

A policy has one `Shape`. It checks forecasts and outcomes, and gives a prediction the same form as the forecasts.

Forecasts come from events (`Shape.read`) or from a history's arrays (`columns.Columns`). Both only copy the numbers
into a submission's row, with NaN for a class or a level that is left out. `Shape.accept` then does the rest.
"""

import math
from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64

from hedgerow.engine.model.forecasts import (
    UNNAMED,
    Forecasts,
    Submission,
    class_roster,
    mixed_probabilities,
    too_many_experts,
)
from hedgerow.engine.model.roster import NOBODY, Roster, roster_of
from hedgerow.events import limits
from hedgerow.events.types import RejectedError
from hedgerow.rules.settings import Settings

Value = float | str  # An outcome: a number, or the name of a class.

LEVEL_DECIMALS: Final = 9  # Levels that agree this far are one: 0.30000000000000004 is 0.3.

NO_AND_YES: Final = roster_of(("0", "1"))


class Shape:
    """One number. The other shapes override what differs."""

    def __init__(self, settings: Settings) -> None:
        self._loss: str = settings.loss
        self._range: tuple[float, float] | None = settings.range
        self._is_share = settings.loss == "relative_entropy"
        self._is_percentage = settings.loss == "percentage"

    def read(self, forecasts: dict[str, Any], into: Submission) -> None:
        """Lay an event's forecasts out in the submission. Raises `RejectedError` if any is invalid."""
        if len(forecasts) > into.most_experts:
            raise too_many_experts()
        self._begin(forecasts, into)
        for expert, forecast in forecasts.items():
            start = into.add(expert)
            if forecast is not None:
                self._copy(expert, forecast, into, start)
                self.accept(expert, into, start)

    def accept(self, expert: str, submission: Submission, start: i64) -> None:
        """Check the forecast that was copied to this index, and tidy it. Raises `RejectedError`."""
        if self._is_share and not 0 <= submission.numbers[start] <= 1:
            raise _bad_forecast(expert, "must be in [0, 1] under relative_entropy loss")

    def outcome(self, value: Value) -> Value:
        """Check an outcome, and return it in the form in which it is kept. Raises `RejectedError`."""
        if isinstance(value, str):
            raise _invalid(f"the outcome must be a number under {self._loss} loss, not text")
        if self._range is not None and not self._range[0] <= value <= self._range[1]:
            raise _invalid(f"the outcome {value} is outside the policy's range {list(self._range)}")
        if self._is_percentage and abs(value) < 1 / limits.LARGEST_NUMBER:
            raise _invalid("an outcome of 0 has no percentage loss: choose another loss for this stream")
        if self._is_share and not 0 <= value <= 1:
            raise _invalid(f"the outcome {value} must be in [0, 1] under relative_entropy loss")
        return value

    def spell(self, numbers: vec[float], classes: Roster, binary: bool) -> float | dict[str, float]:
        """A forecast or a prediction, as users write it."""
        return numbers[0]

    def spell_all(self, table: Forecasts) -> dict[str, float | dict[str, float] | None]:
        """Each expert's forecast, as it was sent. An expert who sent null has None."""
        spelled: dict[str, float | dict[str, float] | None] = {}
        for row, name in enumerate(table.experts.names):
            if table.is_awake(row):
                numbers = vec[float]([table.numbers[row * table.width + column] for column in range(table.width)])
                spelled[name] = self.spell(numbers, table.classes, table.binary)
            elif table.has_reported(row):
                spelled[name] = None
        return spelled

    def _begin(self, forecasts: dict[str, Any], into: Submission) -> None:
        into.begin(len(forecasts), 1, NOBODY)

    def _copy(self, expert: str, forecast: Any, into: Submission, start: i64) -> None:
        if isinstance(forecast, dict):
            problem = "must be a number: probabilities need log or brier loss, and quantiles need `quantiles`"
            raise _bad_forecast(expert, problem)
        into.numbers[start] = forecast


@final
class Votes(Shape):
    """Yes or no, written 1 and 0, or 1 and -1."""

    def accept(self, expert: str, submission: Submission, start: i64) -> None:
        if not _is_vote(submission.numbers[start]):
            raise _bad_forecast(expert, "must be 1, 0 or -1 under zero_one loss")

    def outcome(self, value: Value) -> Value:
        if isinstance(value, str) or not _is_vote(value):
            raise _invalid(f"the outcome {value!r} must be 1, 0 or -1 under zero_one loss")
        return value

    def _copy(self, expert: str, forecast: Any, into: Submission, start: i64) -> None:
        into.numbers[start] = math.nan if isinstance(forecast, dict) else forecast


@final
class Quantiles(Shape):
    """A number for each of the policy's levels. Other levels are ignored, and quantiles that cross are sorted."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._levels: list[float] = list(settings.quantiles)
        self._names = [str(level) for level in self._levels]

    def accept(self, expert: str, submission: Submission, start: i64) -> None:
        numbers = submission.numbers
        for index in range(start, start + submission.width):
            if math.isnan(numbers[index]):
                missing = [level for column, level in enumerate(self._levels) if math.isnan(numbers[start + column])]
                raise _bad_forecast(expert, f"lacks the policy's quantile levels {missing[:10]}")
        # An insertion sort, since they are nearly always in order.
        for end in range(start + 1, start + submission.width):
            quantile = numbers[end]
            index = end
            while index > start and numbers[index - 1] > quantile:
                numbers[index] = numbers[index - 1]
                index -= 1
            numbers[index] = quantile

    def spell(self, numbers: vec[float], classes: Roster, binary: bool) -> float | dict[str, float]:
        return {name: numbers[column] for column, name in enumerate(self._names)}

    def _begin(self, forecasts: dict[str, Any], into: Submission) -> None:
        into.begin(len(forecasts), len(self._names), NOBODY)

    def _copy(self, expert: str, forecast: Any, into: Submission, start: i64) -> None:
        if not isinstance(forecast, dict):
            raise _bad_forecast(expert, f'must be quantiles by level, such as {{"{self._names[0]}": 610.0}}')
        for column in range(into.width):
            if self._names[column] not in forecast:
                forecast = self._respelled(forecast)
            into.numbers[start + column] = forecast[self._names[column]]

    def _respelled(self, forecast: dict[str, float]) -> dict[str, float]:
        """The quantiles under the policy's spelling of their levels."""
        given = {_level(name): quantile for name, quantile in forecast.items()}
        return {name: given.get(_level(name), math.nan) for name in self._names}


@final
class Classes(Shape):
    """Probabilities by class, where a class left out has 0; or one number, the probability of the outcome 1."""

    def accept(self, expert: str, submission: Submission, start: i64) -> None:
        numbers = submission.numbers
        if submission.binary:  # The one number that was copied becomes the probabilities of "0" and "1".
            numbers[start + 1] = numbers[start]
            numbers[start] = 1 - numbers[start]
        total = 0.0
        named = 0.0
        for index in range(start, start + submission.width):
            if math.isnan(numbers[index]):
                numbers[index] = UNNAMED
                continue
            if not 0 <= numbers[index] <= 1:
                raise _bad_forecast(expert, "has a probability outside [0, 1]")
            numbers[index] = abs(numbers[index])  # A producer's -0.0 must not pass for `UNNAMED`.
            total += numbers[index]
            named += 1
        # Rounding to two decimals moves each probability by up to 0.005.
        if abs(total - 1) > min(0.005 * named, 0.05) + 1e-9:
            raise _bad_forecast(expert, f"has probabilities that sum to {total:.6g}, not 1")
        if not submission.binary:
            _rescale(numbers, start, start + submission.width)

    def outcome(self, value: Value) -> Value:
        if isinstance(value, str):
            return value
        if value != int(value):
            raise _invalid(f"the outcome {value} must be a class, or 0 or 1, under {self._loss} loss")
        return str(int(value))

    def spell(self, numbers: vec[float], classes: Roster, binary: bool) -> float | dict[str, float]:
        if binary:
            return numbers[1]
        return {name: abs(numbers[column]) for column, name in enumerate(classes.names)}

    def _begin(self, forecasts: dict[str, Any], into: Submission) -> None:
        names: set[str] = set()
        by_class = False
        binary = False
        for forecast in forecasts.values():
            if isinstance(forecast, dict):
                by_class = True
                names.update(forecast)
            elif forecast is not None:
                binary = True
        if by_class and binary:
            raise mixed_probabilities()
        classes = NO_AND_YES if binary else class_roster(names)
        into.begin(len(forecasts), classes.size or 1, classes)
        into.binary = binary

    def _copy(self, expert: str, forecast: Any, into: Submission, start: i64) -> None:
        if into.binary:
            into.numbers[start] = forecast
            return
        into.numbers[start] = math.nan  # In case no forecast names any class.
        by_class: dict[str, float] = forecast
        for column, name in enumerate(into.classes.names):
            into.numbers[start + column] = by_class.get(name, math.nan)


def shape_of(settings: Settings) -> Shape:
    return {"number": Shape, "vote": Votes, "quantiles": Quantiles, "classes": Classes}[settings.shape](settings)


def _is_vote(number: float) -> bool:
    return number == 1 or number == 0 or number == -1


def _level(name: str) -> float:
    try:
        return round(float(name), LEVEL_DECIMALS)
    except ValueError:
        return math.nan


def _rescale(numbers: vec[float], start: i64, end: i64) -> None:
    """Make them sum to 1. The sum is exact, so that probabilities which already do stay as they are."""
    total = math.fsum([numbers[index] for index in range(start, end)])
    for index in range(start, end):
        numbers[index] /= total


def _bad_forecast(expert: str, problem: str) -> RejectedError:
    return _invalid(f"the forecast of {expert!r} {problem}")


def _invalid(message: str) -> RejectedError:
    return RejectedError("invalid_value", message)
