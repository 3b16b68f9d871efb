"""One prediction, and what learning from it will need, perhaps many rounds later."""

from typing import final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.arithmetic import zeros
from hedgerow.rules.fields import Fields, Stateful


@final
@mypyc_attr(acyclic=True)
class IntervalMemo:
    def __init__(self, levels: i64, signs: i64) -> None:
        self.ends = zeros(2 * levels)  # The low and the high end at each level.
        self.centre = 0.0
        self.scale = 0.0
        self.spread = 0.0
        self.signs = zeros(signs)

    def visit(self, fields: Fields) -> None:
        self.ends = fields.numbers(self.ends)
        self.centre = fields.number(self.centre)
        self.scale = fields.number(self.scale)
        self.spread = fields.amount(self.spread)
        self.signs = fields.numbers(self.signs)


@mypyc_attr(acyclic=True)
class Memo(Stateful):
    """A rule that needs more subclasses it."""

    def __init__(self, width: i64) -> None:
        self.is_score_only = False  # Other settings made it, so it is scored but not learned from.
        self.rounds_before: i64 = 0  # How many the learner had scored when it predicted.
        self.value = zeros(width)
        self.intervals: IntervalMemo | None = None

    def visit(self, fields: Fields) -> None:
        self.is_score_only = fields.flag(self.is_score_only)
        self.rounds_before = fields.count(self.rounds_before)
        self.value = fields.numbers(self.value)
        if self.intervals is not None:
            self.intervals.visit(fields)

    def bounds(self) -> list[tuple[float, float]]:
        """The interval at each of the policy's levels. A score-only memo has none."""
        if self.intervals is None:
            return []
        ends = self.intervals.ends
        return [(ends[i], ends[i + 1]) for i in range(0, len(ends), 2)]
