"""A memo is one prediction, with whatever learning from it will need.

The outcome may come many rounds later, when the learner has moved on. So the round keeps the memo until then.
"""

from typing import final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import zeros
from hedgerow.rules.base.fields import Fields, Stateful


@final
@mypyc_attr(acyclic=True)
class IntervalMemo:
    """A prediction's intervals, and what they were made from."""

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

    def held(self, level: i64, outcome: float) -> float:
        """1 if the interval at this level holds the outcome, and 0 if not."""
        return 1.0 if self.ends[2 * level] <= outcome <= self.ends[2 * level + 1] else 0.0


@final
@mypyc_attr(acyclic=True)
class ThresholdMemo:
    """A prediction's probabilities of passing each threshold, and what they were made from."""

    def __init__(self, thresholds: i64, errors: IntervalMemo) -> None:
        self.is_made = False  # Otherwise the prediction is older than the policy's thresholds.
        self.is_guess = False  # No error was known yet.
        self.errors = errors
        self.chances = zeros(thresholds)  # As they were published.
        self.log_odds = zeros(thresholds)  # Before calibration. Infinite where there was no doubt.

    def visit(self, fields: Fields) -> None:
        self.is_made = fields.flag(self.is_made)
        self.is_guess = fields.flag(self.is_guess)
        self.errors.visit(fields)
        self.chances = fields.numbers(self.chances)
        self.log_odds = fields.numbers(self.log_odds)


@mypyc_attr(acyclic=True)
class Memo(Stateful):
    """The prediction itself. A rule that must remember more subclasses this."""

    def __init__(self, width: i64) -> None:
        self.is_score_only = False  # Other settings made it, so it is scored but not learned from.
        self.rounds_before: i64 = 0  # How many the learner had scored when it predicted.
        self.value = zeros(width)
        self.intervals: IntervalMemo | None = None
        self.thresholds: ThresholdMemo | None = None

    def visit(self, fields: Fields) -> None:
        self.is_score_only = fields.flag(self.is_score_only)
        self.rounds_before = fields.count(self.rounds_before)
        self.value = fields.numbers(self.value)
        if self.intervals is not None:
            self.intervals.visit(fields)
        if self.thresholds is not None:
            self.thresholds.visit(fields)

    def reads_like(self, other: "Memo") -> bool:
        """Whether a reader would see the same prediction."""
        if other is self:
            return True
        for component in range(len(self.value)):
            if self.value[component] != other.value[component]:
                return False
        if other.intervals is None and other.thresholds is None:
            return True
        return self.bounds() == other.bounds() and self.chances() == other.chances()

    def chances(self) -> list[float]:
        """The probability of passing each threshold, from the lowest up. Empty if other settings made the memo."""
        return list(self.thresholds.chances) if self.thresholds is not None and self.thresholds.is_made else []

    def bounds(self) -> list[tuple[float, float]]:
        """The interval at each of the policy's levels. A score-only memo has none."""
        if self.intervals is None:
            return []
        ends = self.intervals.ends
        return [(ends[i], ends[i + 1]) for i in range(0, len(ends), 2)]
