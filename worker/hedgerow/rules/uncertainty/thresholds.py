"""The probability that the outcome is above each threshold, around any rule's number.

A threshold lies some number of scales from the prediction, where the scale is the intervals' forecast of the absolute
error. The first answer is the share of past errors that went further, each in its own scale. A logistic curve for each
threshold then corrects what stays wrong there, as where outcomes are counts or are often exactly 0.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import clip, square, zeros
from hedgerow.rules.base.calendar import FOR_THRESHOLDS
from hedgerow.rules.base.fields import Fields, Stateful
from hedgerow.rules.base.memo import Memo, ThresholdMemo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.uncertainty import intervals

# Errors are counted beyond marks that are evenly spaced in asinh(error / scale), so closer together near 0.
MARKS: Final = 25
SPACING: Final = 0.3
OUTERMOST: Final = SPACING * (MARKS - 1) / 2
MEMORY: Final = 2000.0  # In rounds.
FIRST_GUESS: Final = 20.0  # Laplace's distribution counts as this many rounds.
LEAST_STEP: Final = 0.02  # Of the logistic curves.
LARGEST_LOG_ODDS: Final = 30.0


def blank_memo(tuning: Tuning) -> ThresholdMemo:
    return ThresholdMemo(len(tuning.thresholds), intervals.blank_memo(tuning))


@final
@mypyc_attr(acyclic=True)
class Thresholds(Stateful):
    """This keeps intervals of its own, with no levels, for their scale. So a change of `intervals` leaves it alone."""

    def __init__(self, tuning: Tuning) -> None:
        count = len(tuning.thresholds)
        self.tuning = tuning
        self.errors = intervals.Intervals(tuning, FOR_THRESHOLDS)
        self.counted = 0.0
        self.beyond = vec[float]([_laplace_beyond(_mark(i)) for i in range(MARKS)])  # The share of errors above each.
        # A number for each threshold.
        self.shifts = zeros(count)
        self.stretches = zeros(count)  # How far the curve's slope has moved from 1.
        self.scored = zeros(count)
        self.losses = zeros(count)  # The summed Brier scores of what was published.

    def visit(self, fields: Fields) -> None:
        self.errors.visit(fields)
        self.counted = fields.amount(self.counted)
        self.beyond = fields.numbers(self.beyond)
        self.shifts = fields.numbers(self.shifts)
        self.stretches = fields.numbers(self.stretches)
        self.scored = fields.numbers(self.scored)
        self.losses = fields.numbers(self.losses)

    def predict(self, panel: Panel, memo: Memo, coverages: vec[float]) -> ThresholdMemo:
        """The probabilities around the memo's prediction. They agree with its intervals, which have these coverages."""
        tuning = self.tuning
        prediction = memo.value[0]
        made = ThresholdMemo(len(tuning.thresholds), self.errors.predict(panel, prediction))
        made.is_made = True
        made.is_guess = not self.errors.learned
        scale = made.errors.scale
        certainty = self.errors.certainty(panel, prediction)
        ceiling = 1.0  # No threshold is more likely to be passed than a lower one.
        for i in range(len(tuning.thresholds)):
            threshold = tuning.thresholds[i]
            chance = 1.0 if prediction > threshold else 0.0
            made.log_odds[i] = math.inf
            if scale > 0 and tuning.low <= threshold < tuning.high:
                share = self._share_beyond(math.asinh((threshold - prediction) / scale))
                made.log_odds[i] = _log_odds(certainty * chance + (1 - certainty) * share)
                chance = self._calibrated(i, made.log_odds[i])
            if memo.intervals is not None:
                chance = _agree(chance, threshold, coverages, memo.intervals.ends)
            ceiling = min(ceiling, chance)
            made.chances[i] = ceiling
        return made

    def learn(self, panel: Panel, memo: ThresholdMemo, prediction: float, outcome: float, lag: float) -> None:
        """Score the probabilities, and learn from the outcome. `lag` is that of `Ledger.lag`."""
        if not memo.is_made:
            return
        is_telling = not (memo.is_guess or panel.is_doubted or panel.is_new_unit)
        for i in range(len(self.scored)):
            passed = 1.0 if outcome > self.tuning.thresholds[i] else 0.0
            self.scored[i] += 1
            self.losses[i] += square(memo.chances[i] - passed)
            if is_telling and memo.log_odds[i] < math.inf:
                step = max(LEAST_STEP, 1 / math.sqrt(self.scored[i] + 100))
                # Rounds that were open together tend to share one surprise, so together they count as one.
                self._calibrate(i, memo.log_odds[i], passed, step / lag)
        if is_telling and memo.errors.scale > 0 and not self.errors.is_lull(panel, prediction):
            self._count(math.asinh((outcome - prediction) / memo.errors.scale))
        self.errors.learn(panel, memo.errors, prediction, outcome, lag - 1)

    def carry_on_from(self, old: "Thresholds") -> None:
        """Keep what was learned of the errors, and of each threshold that stays."""
        self.errors.copy_from(old.errors, 0)
        self.counted = old.counted
        self.beyond = old.beyond
        for i in range(len(self.scored)):
            for j in range(len(old.scored)):
                if self.tuning.thresholds[i] == old.tuning.thresholds[j]:
                    self.shifts[i] = old.shifts[j]
                    self.stretches[i] = old.stretches[j]
                    self.scored[i] = old.scored[j]
                    self.losses[i] = old.losses[j]

    def _share_beyond(self, distance: float) -> float:
        """Between the marks it is interpolated. Past the outermost, a tail falls with the square of the error."""
        if distance >= OUTERMOST:
            return self.beyond[MARKS - 1] * math.exp(2 * (OUTERMOST - distance))
        if distance <= -OUTERMOST:
            return 1 - (1 - self.beyond[0]) * math.exp(2 * (OUTERMOST + distance))
        place = (distance + OUTERMOST) / SPACING
        below: i64 = min(int(place), MARKS - 2)
        return self.beyond[below] + (place - float(below)) * (self.beyond[below + 1] - self.beyond[below])

    def _count(self, distance: float) -> None:
        self.counted += 1
        rate = 1 / min(self.counted + FIRST_GUESS, MEMORY)
        beyond = self.beyond
        for i in range(i64(MARKS)):
            beyond[i] += rate * ((1.0 if distance > _mark(i) else 0.0) - beyond[i])

    def _calibrated(self, i: i64, log_odds: float) -> float:
        corrected = self.shifts[i] + (1 + self.stretches[i]) * log_odds
        return 1 / (1 + math.exp(-clip(corrected, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)))

    def _calibrate(self, i: i64, log_odds: float, passed: float, step: float) -> None:
        """A step up the likelihood. The slope stays positive, so a higher prediction never lowers the probability."""
        surprise = step * (passed - self._calibrated(i, log_odds))
        self.shifts[i] += surprise
        self.stretches[i] = max(self.stretches[i] + surprise * clip(log_odds, -3.0, 3.0) / 4, -0.75)


def _mark(i: i64) -> float:
    return SPACING * float(i) - OUTERMOST


def _laplace_beyond(distance: float) -> float:
    tail = math.exp(-abs(math.sinh(distance))) / 2
    return tail if distance > 0 else 1 - tail


def _log_odds(chance: float) -> float:
    if not 0 < chance < 1:
        return math.copysign(LARGEST_LOG_ODDS, chance - 0.5)
    return clip(math.log(chance / (1 - chance)), -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)


def _agree(chance: float, threshold: float, coverages: vec[float], ends: vec[float]) -> float:
    """The nearest probability that does not contradict an interval. Each leaves the same tail on either side."""
    for level in range(len(coverages)):
        tail = (1 - coverages[level]) / 2
        if threshold < ends[2 * level]:
            chance = max(chance, 1 - tail)
        elif threshold < ends[2 * level + 1]:
            chance = clip(chance, tail, 1 - tail)
        else:
            chance = min(chance, tail)
    return chance
