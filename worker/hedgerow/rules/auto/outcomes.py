"""Decides which outcomes to believe.

A *doubted* outcome is scored, but nothing is learned from it. An outcome that is far from every forecast may be:

- a stuck sensor or an error code. That is doubted however long it lasts.
- a glitch, if it is absurdly far and well beyond any error so far. That is doubted unless glitches keep coming.
- a rare event or a long tail. That is believed, or else the predictions would fall short of the mean.
- a change of level that no expert follows. While the outcomes stay away, their *shift* is tracked here, apart from all
  else that is learned. So nothing need be unlearned when they come back.
- a change of unit, if the forecasts have changed with it. Every scale then starts again.

A *lumpy* quantity, such as rain or a yes or no, often sits on one end of its span. There a repeat or a 0 is no sign of
a fault, and a leap across the span is no surprise.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from hedgerow.rules.auto.memos import ABSURD, SUSPECT, UNUSUAL, AutoMemo
from hedgerow.rules.auto.scale import SETTLED, Scale
from hedgerow.rules.base.arithmetic import clip
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.panel import Panel

MEMORY: Final = 100.0
JUMP: Final = 3.5  # The fourth absurd outcome in a row is believed.
MAGNITUDE: Final = 10.0  # Numbers this many times larger than others are of another order.
SHIFT_MEMORY: Final = 10.0
LUMPY: Final = 0.3  # The share of lumps that makes a quantity lumpy.
TAIL: Final = 4.0  # An error within this many times the peak belongs to the tail.


@final
@mypyc_attr(acyclic=True)
class Outcomes:
    def __init__(self) -> None:
        self.scale = Scale()  # Of the median forecast's errors.
        # The believed outcomes.
        self.last = 0.0
        self.lowest = 0.0
        self.highest = 0.0
        self.lumps = 0.0  # The share of them that lay on an end of that span, though the forecasts did not.
        # The others.
        self.last_reading = 0.0  # The last outcome, believed or not.
        self.is_last_reading_doubted = False
        self.last_doubted = 0.0  # If it comes again, it is an error code.
        self.absurd_readings = 0.0  # A count that fades.
        # While outcomes stay far to one side of the advice.
        self.rounds_away = 0.0
        self.shift = 0.0  # How far, on average.

    def visit(self, fields: Fields) -> None:
        self.scale.visit(fields)
        self.last = fields.number(self.last)
        self.lowest = fields.number(self.lowest)
        self.highest = fields.number(self.highest)
        self.lumps = fields.amount(self.lumps)
        self.last_reading = fields.number(self.last_reading)
        self.is_last_reading_doubted = fields.flag(self.is_last_reading_doubted)
        self.last_doubted = fields.number(self.last_doubted)
        self.absurd_readings = fields.amount(self.absurd_readings)
        self.rounds_away = fields.amount(self.rounds_away)
        self.shift = fields.number(self.shift)

    def judge(self, panel: Panel, places: vec[float], memo: AutoMemo, outcome: float, expected: float) -> None:
        """Note on the panel whether an outcome is doubted, or starts a new unit. Learn from it if it is believed.

        `expected` is the median forecast, or that of a dissenter who foresaw the outcome.
        """
        yardstick = self._yardstick(memo)
        miss = 0.0  # In yardsticks, from the nearest forecast, if nobody foresaw the outcome.
        if expected == memo.median and abs(outcome - expected) > UNUSUAL * yardstick:
            miss = _nearest(panel, places, outcome) / max(yardstick, 1e-200)
        panel.is_doubted = self._is_stuck(memo, outcome, miss, yardstick)
        error = outcome - expected
        if not panel.is_doubted:
            error = self._follow_level(error, yardstick)
            panel.is_doubted = miss > ABSURD and self._is_glitch(error, yardstick)
        self.last_reading = outcome
        self.is_last_reading_doubted = panel.is_doubted
        if panel.is_doubted:
            self.last_doubted = outcome
            if outcome == self.last:  # The sensor was stuck already when that was believed.
                self.last = memo.centre
                self.rounds_away = self.shift = 0.0
            return
        if outcome < 0 and not self.may_be_negative(panel):
            error -= outcome
            outcome = 0.0
        if self.is_foreign(outcome) and abs(outcome - memo.median) < abs(outcome) / 2:
            panel.is_new_unit = True
            self.scale = Scale()
            self.rounds_away = 0.0
            self.shift = 0.0
            error = outcome - memo.median
        self._believe(outcome, error)

    def lasting_shift(self, steps_ahead: float) -> float:
        """The shift to add to a prediction: none until it has lasted longer than it must still hold."""
        return self.shift if self.rounds_away > max(JUMP, steps_ahead) else 0.0

    def is_lumpy(self) -> bool:
        return self.lumps >= LUMPY and self.lowest < self.highest

    def doubts_zero(self) -> bool:
        """Whether the quantity is positive, and 0 is no usual value of it."""
        return self.scale.is_settled() and self.lumps < LUMPY and self._is_positive()

    def is_unheard_of(self, value: float) -> bool:
        """Whether a forecast is 0, or outside the span of the believed outcomes."""
        return self.scale.is_settled() and (value == 0 or not self.lowest <= value <= self.highest)

    def is_foreign(self, value: float) -> bool:
        """Whether a number is of another order than every believed outcome."""
        if self.scale.count < SETTLED or value == 0:
            return False
        smallest = max(self.lowest, -self.highest)
        largest = max(-self.lowest, self.highest)
        return not smallest / MAGNITUDE <= abs(value) <= largest * MAGNITUDE

    def confine(self, panel: Panel, value: float) -> float:
        """Clip a number to the span of the advice used and the believed outcomes."""
        least = self.lowest if self.scale.count else math.inf
        most = self.highest if self.scale.count else -math.inf
        for i in range(panel.count):
            if panel.is_used(i):
                least = min(least, panel.forecasts[i])
                most = max(most, panel.forecasts[i])
        return clip(value, least, most)

    def _yardstick(self, memo: AutoMemo) -> float:
        """The yardstick for outcomes, which is longer than that for forecasts if the quantity is lumpy."""
        yardstick = max(memo.yardstick, self.scale.size())
        if self.lumps < LUMPY:
            return yardstick
        if self.lowest == self.highest:  # Nothing has happened yet. The errors add up to what the experts expect.
            return yardstick * self.scale.count
        return max(yardstick, (self.highest - self.lowest) / 2)

    def _is_stuck(self, memo: AutoMemo, outcome: float, miss: float, yardstick: float) -> bool:
        """Whether an unusual outcome repeats the last one, or is an error code."""
        is_repeat = outcome == self.last_reading and self.scale.count > 0
        if is_repeat and self.is_last_reading_doubted and abs(outcome - memo.centre) > yardstick:
            return True  # Even if an expert has begun to echo it.
        return miss > UNUSUAL and (is_repeat or self._is_error_code(memo, outcome))

    def _is_error_code(self, memo: AutoMemo, outcome: float) -> bool:
        """Whether the outcome is 0 or less in a positive quantity, or was doubted before and is outside the span."""
        if outcome <= 0 <= memo.median and self._is_positive():
            return True
        return outcome == self.last_doubted != 0 and not self.lowest <= outcome <= self.highest

    def _is_positive(self) -> bool:
        return -self.lowest < self.highest / MAGNITUDE

    def _follow_level(self, error: float, yardstick: float) -> float:
        """Track the shift while outcomes stay nearer to it than to the experts. Returns the error that it leaves."""
        if abs(error - self.shift) < abs(error):
            unexplained = error - self.shift
            self.rounds_away += 1
            self.shift += unexplained / min(self.rounds_away, SHIFT_MEMORY)
            return unexplained
        has_left = abs(error) > SUSPECT * yardstick
        self.rounds_away = 1.0 if has_left else 0.0
        self.shift = error if has_left else 0.0
        return error

    def _is_glitch(self, error: float, yardstick: float) -> bool:
        """Whether to doubt an outcome that is absurdly far from every forecast."""
        if self.rounds_away > JUMP or (self.rounds_away <= 1 and abs(error) < TAIL * self.scale.peak):
            return False
        self.absurd_readings += 1
        if self.absurd_readings > 1 and self.rounds_away <= 1:
            self.scale.mean_square *= 2  # One false reading leaves no trace. If they recur, the scale may be too small.
        return self.absurd_readings < JUMP

    def may_be_negative(self, panel: Panel) -> bool:
        """Most quantities cannot be, so it takes a negative outcome or forecast to show that this one can."""
        least = self.lowest
        for i in range(panel.count):
            if panel.is_used(i):
                least = min(least, panel.forecast(i, 0))
        return least < 0

    def _believe(self, outcome: float, error: float) -> None:
        scale = self.scale
        if not scale.count:
            self.lowest = self.highest = outcome
        is_lump = (outcome == self.lowest or outcome == self.highest) and abs(error) > 1e-3 * scale.size()
        self.lumps += ((1.0 if is_lump else 0.0) - self.lumps) / min(scale.count + 5, MEMORY)
        self.lowest = min(self.lowest, outcome)
        self.highest = max(self.highest, outcome)
        self.last = outcome
        self.absurd_readings = 0.9 * self.absurd_readings if self.absurd_readings > 1e-3 else 0.0
        scale.learn(error if self.is_lumpy() else scale.capped(error), MEMORY)


def _nearest(panel: Panel, places: vec[float], outcome: float) -> float:
    distance = math.inf
    for i in range(panel.count):
        distance = min(distance, abs(places[i] - outcome))
    return distance
