"""Intervals around any rule's number, by adaptive conformal inference.

Each end lies some multiple of a scale from the centre. Each multiple rises when its end was missed and falls when it
held, which drives the share of misses to the level's on any data.

The scale is a forecast of the absolute error: the usual one, adjusted for the hour of the day and for three signs of a
hard round. A lull has a scale of its own.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import clip, zeros
from hedgerow.rules.base.calendar import FOR_THRESHOLDS
from hedgerow.rules.base.fields import Fields, Stateful
from hedgerow.rules.base.lull import FAINT, LULL_MEMORY, UNANIMOUS, Lulls, kind_of
from hedgerow.rules.base.memo import IntervalMemo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.tuning import Tuning

SIGNS: Final = (
    3  # The signs of a large error to come: the recent error, the experts' spread, and the prediction's size.
)
MEMORY: Final = 500.0  # The rounds over which the usual values are averaged.
RECENT: Final = 5.0
FIRST_POWER: Final = 0.25
POWER_STEP: Final = 0.01
LEAST_STEP: Final = 0.01
OUTLIER: Final = 8.0  # A value counts as at most this many times the usual one.
WIDTH_MEMORY: Final = 60.0  # In rounds of one slot.
WIDTH_PATIENCE: Final = 6.0  # A slot's width starts as if from this many ordinary rounds.
NARROWEST: Final = 0.02
FARTHEST: Final = 50.0  # The most that an end can move, which keeps its multiple finite.


def blank_memo(tuning: Tuning) -> IntervalMemo:
    return IntervalMemo(len(tuning.coverages), SIGNS)


@final
@mypyc_attr(acyclic=True)
class Intervals(Stateful):
    """An error is measured from the centre, which is the prediction plus the offset."""

    def __init__(self, tuning: Tuning, place: i64) -> None:
        self.tuning = tuning
        self.place = place  # Where a slot of the calendar has its width for these intervals.
        self.scored = 0.0
        self.held = zeros(len(tuning.coverages))  # At each level, how many held their outcome.
        self.learned = 0.0  # How many outcomes the usuals rest on.
        self.recent_error = 0.0
        self.usual_spread = 0.0
        self.usual_size = 0.0
        self.usual_error = 0.0
        self.peak_error = 0.0
        self.usual_delay = 0.0
        self.offset = 0.0
        self.lowest_outcome = 0.0
        self.powers = zeros(SIGNS)  # How far each sign's power has moved from the first.
        self.moves = zeros(2 * len(tuning.coverages))  # How far each end's multiple has moved from its start.
        self.lulls = Lulls()
        self.exact_share = 0.0  # Of the rounds in which the experts were unanimous, those that they got exactly right.

    def visit(self, fields: Fields) -> None:
        self.scored = fields.amount(self.scored)
        self.held = fields.numbers(self.held)
        self.learned = fields.amount(self.learned)
        self.recent_error = fields.amount(self.recent_error)
        self.usual_spread = fields.number(self.usual_spread)
        self.usual_size = fields.number(self.usual_size)
        self.usual_error = fields.number(self.usual_error)
        self.peak_error = fields.number(self.peak_error)
        self.usual_delay = fields.amount(self.usual_delay)
        self.offset = fields.number(self.offset)
        self.lowest_outcome = fields.number(self.lowest_outcome)
        self.powers = fields.numbers(self.powers)
        self.moves = fields.numbers(self.moves)
        self.lulls.visit(fields)
        self.exact_share = fields.amount(self.exact_share)

    def predict(self, panel: Panel, prediction: float) -> IntervalMemo:
        """The intervals around a rule's prediction. The panel has that rule's weights."""
        tuning = self.tuning
        memo = blank_memo(tuning)
        memo.centre = prediction + self.offset
        memo.spread = _spread(panel, prediction)
        memo.scale = self._scale(memo, abs(prediction)) * self._width(panel)
        if self.is_lull(panel, prediction):
            memo.centre = prediction
            memo.scale = self.lulls.errors[kind_of(panel, prediction, self.usual_error)]
        floor = tuning.low if self._may_be_negative(panel, prediction) else max(tuning.low, 0.0)
        certainty = self.certainty(panel, prediction)
        for level in range(len(tuning.coverages)):
            start = tuning.interval_starts[level]
            low = memo.centre - memo.scale * math.sinh(start + self.moves[2 * level])
            high = memo.centre + memo.scale * math.sinh(start + self.moves[2 * level + 1])
            if certainty and certainty >= tuning.coverages[level]:
                low = high = prediction
            elif low > high:
                low = high = (low + high) / 2
            memo.ends[2 * level] = clip(low, floor, tuning.high)
            memo.ends[2 * level + 1] = clip(high, floor, tuning.high)
        _nest(tuning.coverages, memo.ends)
        return memo

    def learn(self, panel: Panel, memo: IntervalMemo, prediction: float, outcome: float, delay: float) -> None:
        """Score the intervals, and move their ends. `delay` counts the outcomes that came between."""
        self.scored += 1
        for level in range(len(self.held)):
            self.held[level] += memo.held(level, outcome)
        if panel.is_doubted:
            return
        if panel.is_new_unit:
            self._forget_usuals()
        self.lowest_outcome = min(self.lowest_outcome, outcome)
        is_lull = self.is_lull(panel, prediction)
        kind = kind_of(panel, prediction, self.usual_error)
        self.lulls.learn(kind, outcome - prediction)
        if kind == UNANIMOUS:
            is_exact = 1.0 if outcome == prediction == panel.forecasts[0] else 0.0
            self.exact_share += (is_exact - self.exact_share) / min(self.lulls.rounds[kind], LULL_MEMORY)
        if is_lull:
            return
        self.usual_delay += (delay - self.usual_delay) / min(self.scored, MEMORY)
        # Late outcomes keep pushing after an end has moved enough, so they push more gently.
        gentleness = 1 / (1 + self.usual_delay / 100)
        if delay + 1 < self.scored:  # Otherwise this interval was a guess, made before any outcome was known.
            step = gentleness * max(LEAST_STEP, 0.7 / math.sqrt(self.scored + 20 + 10 * self.usual_delay))
            for level in range(len(self.held)):
                tail = (1 - self.tuning.coverages[level]) / 2
                self._move(2 * level, memo.ends[2 * level] - outcome, tail, step)
                self._move(2 * level + 1, outcome - memo.ends[2 * level + 1], tail, step)
        if panel.has_cycle:
            self._learn_width(panel, memo, outcome)
        self._learn_powers(memo, outcome, gentleness * POWER_STEP)
        self._learn_usuals(memo, prediction, outcome, self._width(panel))

    def is_lull(self, panel: Panel, prediction: float) -> bool:
        """Whether rounds like this one have had next to no error, as solar power has at night."""
        kind = kind_of(panel, prediction, self.usual_error)
        if kind == FAINT and self.place == FOR_THRESHOLDS:
            return False  # A dry day's errors have another shape, and thresholds learn only one shape for all scales.
        return self.lulls.is_lull(kind, self.usual_error) and self.lulls.rounds[kind] > 0

    def certainty(self, panel: Panel, prediction: float) -> float:
        """The probability that the prediction is exactly right, in a lull in which it mostly is. Otherwise 0."""
        is_unanimous = prediction == panel.forecasts[0] and kind_of(panel, prediction, 0.0) == UNANIMOUS
        return self.exact_share if is_unanimous and self.exact_share > 0.5 else 0.0

    def _width(self, panel: Panel) -> float:
        """How many times larger than at other hours the errors are at this one."""
        widths = panel.slot.widths
        return max(1 + widths[self.place + 1], NARROWEST) if len(widths) else 1.0

    def _learn_width(self, panel: Panel, memo: IntervalMemo, outcome: float) -> None:
        if memo.scale > 0 and self.learned > RECENT:
            width = self._width(panel)
            widths = panel.slot.open_widths()
            seen = widths[self.place] = max(widths[self.place], 0.0) + 1
            width *= 1 + _excess(memo, outcome) / min(seen + WIDTH_PATIENCE, WIDTH_MEMORY)
            widths[self.place + 1] = min(width, 1 / NARROWEST) - 1

    def _move(self, end: i64, missed_by: float, tail: float, step: float) -> None:
        """An outcome right on an end, as at the range's edge or in a constant series, is no reason to move it in."""
        if missed_by != 0:
            push = 1 - tail if missed_by > 0 else -tail
            self.moves[end] = clip(self.moves[end] + step * push, -FARTHEST, FARTHEST)

    def _may_be_negative(self, panel: Panel, prediction: float) -> bool:
        """Most quantities cannot be, so it takes a negative outcome or forecast to show that this one can."""
        lowest = min(self.lowest_outcome, prediction)
        for i in range(panel.count):
            if panel.is_used(i):
                lowest = min(lowest, panel.forecasts[i])
        return lowest < 0

    def _scale(self, memo: IntervalMemo, size: float) -> float:
        """The usual error, times a learned power of each sign."""
        if not self.learned:
            return 2 * max(memo.spread, size / 20)
        memo.signs[0] = _surprise(self.recent_error, self.usual_error)
        memo.signs[1] = _surprise(memo.spread, self.usual_spread)
        memo.signs[2] = _surprise(size, self.usual_size)
        exponent = 0.0
        for i in range(len(memo.signs)):
            exponent += (FIRST_POWER + self.powers[i]) * memo.signs[i]
        return self.usual_error * math.exp(exponent) * (1 + 2 / self.learned)  # A few errors may all be lucky.

    def _learn_powers(self, memo: IntervalMemo, outcome: float, step: float) -> None:
        """A step up the likelihood of a Laplace error."""
        if memo.scale > 0:
            excess = _excess(memo, outcome)
            for i in range(len(memo.signs)):
                self.powers[i] = clip(self.powers[i] + step * excess * memo.signs[i], -FIRST_POWER, 1.0)

    def _learn_usuals(self, memo: IntervalMemo, prediction: float, outcome: float, width: float) -> None:
        self.learned += 1
        residual = outcome - prediction - self.offset
        error = abs(residual)
        # One huge error may be a false reading. A second one is believed.
        believed = max(_tame(error, self.usual_error), min(error, self.peak_error))
        self.peak_error = max(0.9 * self.peak_error, error)
        self.offset += math.copysign(believed, residual) / min(self.learned + RECENT, MEMORY)
        self.recent_error += (believed / width - self.recent_error) / min(self.learned, RECENT)
        rate = 1 / min(self.learned, MEMORY)
        self.usual_error += rate * (believed - self.usual_error)
        self.usual_spread += rate * (_tame(memo.spread, self.usual_spread) - self.usual_spread)
        self.usual_size += rate * (_tame(abs(prediction), self.usual_size) - self.usual_size)

    def _forget_usuals(self) -> None:
        self.learned = 0.0
        self.recent_error = 0.0
        self.usual_spread = 0.0
        self.usual_size = 0.0
        self.usual_error = 0.0
        self.peak_error = 0.0
        self.offset = 0.0
        self.lulls.forget_unit()


def _excess(memo: IntervalMemo, outcome: float) -> float:
    """By what share the error passed its scale."""
    return min(abs(outcome - memo.centre) / memo.scale, OUTLIER / 2) - 1


def _spread(panel: Panel, prediction: float) -> float:
    total = 0.0
    used = 0.0
    for i in range(panel.count):
        if panel.is_used(i):
            total += abs(panel.forecasts[i] - prediction)
            used += 1
    return total / used


def _surprise(value: float, usual: float) -> float:
    return math.log((1 + 2 * min(value / usual, OUTLIER)) / 3) if usual > 0 else 0.0


def _tame(value: float, usual: float) -> float:
    return min(value, OUTLIER * usual) if usual > 0 else value


def _nest(coverages: vec[float], ends: vec[float]) -> None:
    """Widen each interval to hold those of lower levels. The levels come in any order."""
    for outer in range(len(coverages)):
        for inner in range(len(coverages)):
            if coverages[inner] < coverages[outer]:
                ends[2 * outer] = min(ends[2 * outer], ends[2 * inner])
                ends[2 * outer + 1] = max(ends[2 * outer + 1], ends[2 * inner + 1])
