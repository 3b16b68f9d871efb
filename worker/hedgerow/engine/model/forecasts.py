"""Forecasts as a table of numbers: a row for each expert, and a column for each quantile or class.

An event's forecasts are first laid out in a `Submission`. A round's `Forecasts` then take them in two steps: `match`
checks them and changes nothing, and `merge` cannot fail. So a rejected event leaves no trace.

An expert is *awake* in a round if it has a forecast. It has *reported* if it has sent a forecast or a null.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.engine.model.roster import NOBODY, Roster, roster_of, sorted_roster
from hedgerow.engine.records import ForecastsRecord, Parts
from hedgerow.engine.stored.changes import require
from hedgerow.engine.stored.packing import Unpacker, write_numbers
from hedgerow.events import limits
from hedgerow.events.types import RejectedError
from hedgerow.rules.base.panel import STRANGER, Panel
from hedgerow.rules.method import Method

# A row with no forecast starts with one of these.
SILENT: Final = math.nan  # Its expert has sent nothing.
PASSED: Final = math.inf  # Its expert has sent null.

# The probability of a class that a forecast leaves out. It counts as 0, and its sign tells it from a stated 0.
UNNAMED: Final = -0.0

_WRONG_SHAPE: Final = "a round's forecasts do not have its policy's shape"


@mypyc_attr(acyclic=True)
class Table:
    """What a submission and a round's forecasts have in common. The numbers lie row after row."""

    def __init__(self, rows: i64, width: i64, classes: Roster) -> None:
        self.rows = rows
        self.width = width
        self.numbers = vec[float]([SILENT] * (rows * width))
        self.classes = classes  # Sorted. Empty unless the forecasts are probabilities.
        self.binary = False  # Whether each was given as one probability, that of the class "1".

    def is_awake(self, row: i64) -> bool:
        start = row * self.width
        return _is_forecast(self.numbers[start])

    def is_named_by_any(self, column: i64) -> bool:
        for row in range(self.rows):
            if self.is_awake(row) and _is_named(self.numbers[row * self.width + column]):
                return True
        return False

    def drop_unnamed_classes(self) -> None:
        if self.classes.size:
            named = {name for column, name in enumerate(self.classes.names) if self.is_named_by_any(column)}
            self.use_classes(sorted_roster(named))
            self.binary = self.binary and self.classes.size > 0

    def copy_rows(self, rows: list[int], names: Sequence[str]) -> "Submission":
        """A new submission with these rows, and only the classes that they name. `names` has all the rows' experts."""
        copy = Submission()
        copy.begin(len(rows), self.width, self.classes)
        copy.binary = self.binary
        for row in rows:
            start = copy.add(names[row])
            for column in range(self.width):
                copy.numbers[start + column] = self.numbers[row * self.width + column]
        copy.drop_unnamed_classes()
        return copy

    def use_classes(self, classes: Roster) -> None:
        """Lay the forecasts out by these classes."""
        if classes is self.classes or classes.names == self.classes.names:
            return
        width = classes.size or 1
        numbers = vec[float]([UNNAMED] * (self.rows * width))
        for row in range(self.rows):
            if not self.is_awake(row):
                numbers[row * width] = self.numbers[row * self.width]
                continue
            for column in range(classes.size):
                old = classes.place_in(self.classes, column)
                if old >= 0:
                    numbers[row * width + column] = self.numbers[row * self.width + old]
        self.width = width
        self.numbers = numbers
        self.classes = classes


@final
@mypyc_attr(acyclic=True)
class Submission(Table):
    """The forecasts of one event, checked but not yet in their round. It is reused for the next event."""

    def __init__(self) -> None:
        super().__init__(0, 1, NOBODY)
        self.most_experts: i64 = limits.EXPERTS  # In a round.
        self.experts: list[str] = []
        self.slots = vec[i64]()  # Each expert's row in the round, or -1.
        self.parts: Parts | None = None  # Where a derived stream has made the forecast, what it made it from.

    def begin(self, most: i64, width: i64, classes: Roster) -> None:
        """Start afresh, with space for this many experts."""
        if len(self.numbers) < most * width:
            self.numbers = vec[float]([SILENT] * (most * width))
        if len(self.slots) < most:
            self.slots = vec[i64]([-1] * most)
            self.experts = [""] * most
        self.rows = 0
        self.width = width
        self.classes = classes
        self.binary = False

    def add(self, expert: str) -> i64:
        """Add an expert who passes, until a forecast is written at the index that this returns."""
        start = self.rows * self.width
        self.experts[self.rows] = expert
        self.numbers[start] = PASSED
        self.rows += 1
        return start

    def split(self, excluded: frozenset[str]) -> "tuple[Submission, Submission | None]":
        """The forecasts that count, and those of the excluded experts if there are any."""
        theirs = [row for row in range(self.rows) if self.experts[row] in excluded]
        if not theirs:
            return self, None
        others = [row for row in range(self.rows) if self.experts[row] not in excluded]
        return self.copy_rows(others, self.experts), self.copy_rows(theirs, self.experts)


@final
@mypyc_attr(acyclic=True)
class Forecasts(Table):
    """All that a round has been told: the newest forecast of each expert."""

    def __init__(self, experts: Roster, width: i64, classes: Roster) -> None:
        super().__init__(experts.size, width, classes)
        self.experts = experts  # The experts who were expected, then any others who reported.
        self.reported: i64 = 0  # How many experts have reported.
        self.awake: i64 = 0  # How many have a forecast.

    def has_reported(self, row: i64) -> bool:
        """Whether the expert in this row has sent a forecast or a null. Pass -1 for an expert who has no row."""
        start = row * self.width
        return start >= 0 and not math.isnan(self.numbers[start])

    def has_forecast_from(self, expert: str) -> bool:
        row = self.experts.find(expert)
        return row >= 0 and self.is_awake(row)

    def has_heard(self, expert: str) -> bool:
        """Whether the expert of this name has reported."""
        return self.has_reported(self.experts.find(expert))

    def has_heard_from(self, experts: Roster) -> bool:
        """Whether all of these experts have reported."""
        if self.reported < experts.size or experts is self.experts:
            return self.reported == experts.size
        for place in range(experts.size):  # noqa: SIM110 - compiled, a loop is quicker than `all`
            if not self.has_reported(experts.place_in(self.experts, place)):
                return False
        return True

    def reporters(self) -> list[str]:
        return [name for row, name in enumerate(self.experts.names) if self.has_reported(row)]

    def newcomers(self, known: Roster) -> list[str]:
        """The awake experts who are not known. Sorted, so that no sum depends on the order of arrival."""
        names = self.experts.names
        return sorted([name for row, name in enumerate(names) if self.is_awake(row) and known.find(name) < 0])

    def seat(self, known: Roster, panel: Panel) -> bool:
        """Put the known experts who are awake on the panel. Returns whether those are all that are awake."""
        panel.begin(self.width, self.awake)
        numbers = self.numbers
        for place in range(known.size):
            start = known.place_in(self.experts, place) * self.width
            if start >= 0 and _is_forecast(numbers[start]):
                panel.add(place, numbers, start)
        return panel.count == self.awake

    def seat_strangers(self, known: Roster, panel: Panel) -> None:
        """Add the awake experts whom `seat` left out."""
        for name in self.newcomers(known):
            panel.add(STRANGER, self.numbers, self.experts.find(name) * self.width)

    def match(self, submission: Submission) -> bool:
        """Line a submission up for `merge`, and return whether it holds news. Raises if it does not fit."""
        if self.classes is not submission.classes or self.binary != submission.binary:
            self._match_classes(submission)
        joining: i64 = 0
        changed = False
        slots = submission.slots
        row: i64 = -1
        for place in range(submission.rows):
            row = self.experts.find_near(submission.experts[place], row + 1)
            slots[place] = row
            if not self.has_reported(row):
                joining += 1
            elif submission.is_awake(place) and not self._agrees(row, submission, place):
                changed = True
        if joining and self.reported + joining > submission.most_experts:
            raise too_many_experts()
        return changed or joining > 0

    def would_change(self, submission: Submission) -> bool:
        """Whether what was just matched has a new or changed forecast, and not only nulls and repeats."""
        for place in range(submission.rows):
            row = submission.slots[place]
            if submission.is_awake(place) and (row < 0 or not self._agrees(row, submission, place)):
                return True
        return False

    def merge(self, submission: Submission) -> None:
        """Take in what was just matched. A null does not withdraw a forecast."""
        self.use_classes(submission.classes)
        self._add_rows(submission)
        ours = self.numbers
        theirs = submission.numbers
        slots = submission.slots
        width = self.width
        replaced = False
        for place in range(submission.rows):
            start = slots[place] * width
            if math.isnan(ours[start]):
                self.reported += 1
                ours[start] = PASSED
            if _is_forecast(theirs[place * width]):
                if _is_forecast(ours[start]):
                    replaced = True
                else:
                    self.awake += 1
                for column in range(width):
                    ours[start + column] = theirs[place * width + column]
                self.binary = submission.binary
        if replaced:
            self.drop_unnamed_classes()

    def absorb(self, submission: Submission) -> None:
        """Take in forecasts that come from another table, unless this one could not hold them too."""
        try:
            self.match(submission)
        except RejectedError:
            return
        self.merge(submission)

    def told_by(self, experts: Iterable[str]) -> Submission:
        """A copy of what these experts have sent."""
        rows = [self.experts.find(name) for name in experts]
        return self.copy_rows([row for row in rows if self.has_reported(row)], self.experts.names)

    def remove(self, experts: list[str]) -> Submission:
        """Forget what these experts have sent, and return it. Their rows stay, since a publication refers to them."""
        removed = self.told_by(experts)
        for name in removed.experts[: removed.rows]:
            self.numbers[self.experts.find(name) * self.width] = SILENT
        self._recount()
        self.drop_unnamed_classes()
        return removed

    def can_score(self, outcome: float | str) -> bool:
        """False for a class that no forecast names."""
        return not isinstance(outcome, str) or self.classes.find(outcome) >= 0

    def fill(self, experts: Roster, numbers: vec[float]) -> None:
        """Take the rows that were stored."""
        self.experts = experts
        self.rows = experts.size
        self.numbers = numbers
        self._recount()

    def save(self) -> bytes:
        data = BytesWriter()
        write_numbers(data, self.numbers)
        return data.getvalue()

    @staticmethod
    def load(experts: Roster, classes: Roster, binary: bool, data: bytes, method: Method) -> "Forecasts":
        """Read what `save` wrote. Raises `ValueError` if the method's shape cannot have accepted it."""
        forecasts = Forecasts(NOBODY, classes.size or method.width, classes)
        require(len(data) == 8 * forecasts.width * experts.size, _WRONG_SHAPE)
        forecasts.fill(experts, Unpacker(data).numbers(len(data) // 8))
        forecasts.binary = binary
        forecasts.check(method)
        return forecasts

    def to_record(self) -> ForecastsRecord:
        return ForecastsRecord(self.experts.names, self.classes.names, self.binary, self.save())

    @staticmethod
    def from_record(record: ForecastsRecord, method: Method) -> "Forecasts":
        classes = roster_of(record.classes)
        return Forecasts.load(roster_of(record.experts), classes, record.binary, record.numbers, method)

    def check(self, method: Method) -> None:
        """Raise `ValueError` unless the method's rule can safely be given these stored forecasts."""
        has_classes = method.settings.shape == "classes"
        require(self.reported <= limits.EXPERTS, "a round has too many experts")
        require(self.classes.size <= limits.CLASSES, _WRONG_SHAPE)
        require((self.classes.size > 0) == (has_classes and self.awake > 0), _WRONG_SHAPE)
        require(not self.binary or self.classes.size in (0, 2), _WRONG_SHAPE)
        if has_classes or method.settings.loss == "relative_entropy":
            is_possible = self.lie_within(0.0, 1.0)
        else:
            is_possible = self.lie_within(-limits.LARGEST_NUMBER, limits.LARGEST_NUMBER)
        require(is_possible, "a forecast is impossible")

    def lie_within(self, low: float, high: float) -> bool:
        for index in range(len(self.numbers)):
            if self.is_awake(index // self.width) and not low <= self.numbers[index] <= high:
                return False
        return True

    def _recount(self) -> None:
        self.reported = 0
        self.awake = 0
        for row in range(self.rows):
            self.reported += int(self.has_reported(row))
            self.awake += int(self.is_awake(row))

    def _agrees(self, row: i64, submission: Submission, place: i64) -> bool:
        if submission.width != self.width or not self.is_awake(row):
            return False
        for column in range(self.width):
            ours = self.numbers[row * self.width + column]
            theirs = submission.numbers[place * self.width + column]
            if ours != theirs or (self.classes.size > 0 and _is_named(ours) != _is_named(theirs)):
                return False
        return True

    def _match_classes(self, submission: Submission) -> None:
        if self.awake and submission.classes.size and self.binary != submission.binary:
            raise mixed_probabilities()
        submission.use_classes(class_roster({*self.classes.names, *submission.classes.names}))

    def _add_rows(self, submission: Submission) -> None:
        """Give a row to each of the submission's experts who has none yet."""
        first = self.rows
        for place in range(submission.rows):
            if submission.slots[place] < 0:
                submission.slots[place] = self.rows
                self.rows += 1
        if self.rows == first:
            return
        names = [submission.experts[place] for place in range(submission.rows) if submission.slots[place] >= first]
        self.experts = self.experts.followed_by(names)
        numbers = vec[float]([SILENT] * (self.rows * self.width))
        for index in range(first * self.width):
            numbers[index] = self.numbers[index]
        self.numbers = numbers


def class_roster(names: set[str]) -> Roster:
    if len(names) > limits.CLASSES:
        raise RejectedError("limit", f"a round may have at most {limits.CLASSES} classes")
    return sorted_roster(names)


def too_many_experts() -> RejectedError:
    return RejectedError("limit", f"a round may have at most {limits.EXPERTS} experts")


def mixed_probabilities() -> RejectedError:
    message = "a round's forecasts must all be probabilities by class, or all be one probability"
    return RejectedError("invalid_value", message)


def _is_forecast(first: float) -> bool:
    """Whether a row that starts with this number is neither `SILENT` nor `PASSED`."""
    return first < math.inf


def _is_named(probability: float) -> bool:
    return math.copysign(1.0, probability) > 0
