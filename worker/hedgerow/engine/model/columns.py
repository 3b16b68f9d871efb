"""Forecasts and predictions as rows of a history's arrays, so that a backtest builds no event for each."""

import math
from typing import final

from librt.vecs import vec
from mypy_extensions import i64

from hedgerow.engine.model.forecasts import Submission, class_roster
from hedgerow.engine.model.roster import NOBODY, sorted_roster
from hedgerow.engine.model.round import Round
from hedgerow.engine.model.shapes import NO_AND_YES, Value
from hedgerow.engine.policy.plan import Plan
from hedgerow.events import limits
from hedgerow.events.types import RejectedError


@final
class Columns:
    """How the columns of a history line up with the forecasts that one policy takes.

    The history has a column for each of its `components`, which are classes or quantile levels. With none, it has one
    column of plain numbers. NaN stands for a component that a forecast leaves out.
    """

    def __init__(self, plan: Plan, components: list[str]) -> None:
        shape: str = plan.policy.shape
        self.plan = plan
        self._components = components
        self._by_class = shape == "classes" and len(components) > 0
        self._binary = shape == "classes" and not components  # One probability, that of the outcome 1.
        self._classes = NO_AND_YES if self._binary else NOBODY
        sources = [0]
        if self._by_class:
            self._classes = sorted_roster(set(components))
            sources = [components.index(name) for name in self._classes.names]
        elif shape == "quantiles":
            levels = [float(name) for name in components]
            sources = [levels.index(level) for level in plan.policy.quantiles]
        self._sources = vec[i64](sources)  # The history's column for each of the engine's.

    def begin(self, submission: Submission, experts: i64) -> None:
        """Empty the submission, and make room for so many experts."""
        submission.begin(experts, self._classes.size or len(self._sources), self._classes)
        submission.binary = self._binary

    def add(self, submission: Submission, expert: str, numbers: vec[float], first: i64) -> None:
        """Add the forecast whose row starts at `numbers[first]`. An invalid one raises, and is not added."""
        start = submission.add(expert)
        for column in range(len(self._sources)):
            submission.numbers[start + column] = numbers[first + self._sources[column]]
        try:
            self.plan.shape.accept(expert, submission, start)
        except RejectedError:
            submission.rows -= 1
            raise

    def finish(self, submission: Submission) -> None:
        """Leave out the classes that no forecast names, as an event would. Raises if too many remain."""
        if self._by_class:
            classes = submission.classes
            named = [name for column, name in enumerate(classes.names) if submission.is_named_by_any(column)]
            if len(named) < classes.size or classes.size > limits.CLASSES:
                submission.use_classes(class_roster(set(named)))

    def outcome(self, number: float) -> Value:
        """Check an outcome. A history gives a class as its position among the components."""
        return self.plan.shape.outcome(self._components[int(number)] if self._by_class else number)

    def write(self, round_: Round, numbers: vec[float], first: i64) -> None:
        """Write the value that a round has published to the row that starts at `numbers[first]`."""
        publication = round_.publication
        assert publication is not None
        if round_.override is not None and round_.override.value is not None:
            numbers[first] = round_.override.value
            return
        value = publication.memo.value
        if self._binary:
            numbers[first] = value[1]
            return
        for column in range(len(self._sources)):
            if self._by_class:
                place = self._classes.place_in(publication.classes, column)
                numbers[first + self._sources[column]] = math.nan if place < 0 else abs(value[place])
            else:
                numbers[first + self._sources[column]] = value[column]
