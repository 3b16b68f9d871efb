"""The screen decides which forecasts to set aside, which outcomes to believe, and where a prediction may lie.

It measures in *yardsticks*: how far the median forecast usually is from the outcome. A forecast that is many yardsticks
from the median is set aside. An outcome that is many yardsticks from every forecast is *doubted*: it is scored, but
nothing is learned from it. If such outcomes go on, and do not look like a stuck sensor, the level has changed.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.dissent import Dissent, witness
from hedgerow.rules.auto.memos import ABSURD, SUSPECT, UNUSUAL, AutoMemo
from hedgerow.rules.base.arithmetic import clip, cube, median, square, zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.panel import Panel

MEMORY: Final = 100.0
SETTLED: Final = 5.0  # The outcomes that it takes to know the scale.
JUMP: Final = 3.5  # The fourth absurd outcome in a row is believed.
LASTING: Final = 3.0  # Fewer outcomes far to one side are a spike, which is part of the errors, and not a level.
MAGNITUDE: Final = 10.0  # Numbers this many times larger than others are of another order.

# The verdicts on an outcome.
FALSE: Final = 0
ALSO_FALSE: Final = 1  # False, and so was the one before, which was believed.
ORDINARY: Final = 2
NEW_LEVEL: Final = 3  # The outcomes have jumped, and no expert has followed.
OLD_LEVEL: Final = 4  # The outcomes had left the experts, and are back.
NEW_UNIT: Final = 5
UNHEEDED: Final = 6  # A dissenter foresaw it, and was not followed.


@final
@mypyc_attr(acyclic=True)
class Screen:
    def __init__(self) -> None:
        self.believed_outcomes = 0.0  # Counted since the unit last changed.
        self.mse_of_median = 0.0  # The median forecast's mean squared error, over about 100 rounds.
        self.absurd_outcomes = 0.0  # A count that fades.
        # While outcomes stay far to one side of the advice: the RMS error before they left, with that side's sign.
        self.departure = 0.0
        self.rounds_away = 0.0
        self.last_believed = 0.0
        self.lowest = 0.0  # The span of the believed outcomes.
        self.highest = 0.0
        self.last_reading = 0.0  # The last outcome, believed or not.
        self.is_last_reading_doubted = False
        self.last_doubted = 0.0  # If it comes again, it is an error code.
        self.dissent = Dissent()

    def visit(self, fields: Fields) -> None:
        self.believed_outcomes = fields.amount(self.believed_outcomes)
        self.mse_of_median = fields.amount(self.mse_of_median)
        self.absurd_outcomes = fields.amount(self.absurd_outcomes)
        self.departure = fields.number(self.departure)
        self.rounds_away = fields.amount(self.rounds_away)
        self.last_believed = fields.number(self.last_believed)
        self.lowest = fields.number(self.lowest)
        self.highest = fields.number(self.highest)
        self.last_reading = fields.number(self.last_reading)
        self.is_last_reading_doubted = fields.flag(self.is_last_reading_doubted)
        self.last_doubted = fields.number(self.last_doubted)
        self.dissent.visit(fields)

    def survey(self, panel: Panel, memo: AutoMemo) -> None:
        """Note the median of the advice, the reach beyond which a number is absurd, and whom to side with."""
        places = _places(panel)
        yardstick = math.sqrt(self.mse_of_median)
        is_settled = self.believed_outcomes >= SETTLED and yardstick > 0
        if panel.count == 2:
            # Two cannot outvote each other, so the last outcome decides.
            low = min(places[0], places[1])
            high = max(places[0], places[1])
            middle = low if abs(low - self.last_believed) <= abs(high - self.last_believed) else high
            yardstick = max(
                yardstick, abs(middle - self.last_believed) if self.believed_outcomes else max(abs(low), abs(high))
            )
        else:
            reordered = panel.scratch
            for i in range(panel.count):
                reordered[i] = places[i]
            middle = median(reordered, panel.count)
            yardstick = _widen_to_deviation(reordered, panel.count, middle, yardstick)
        if not is_settled:
            yardstick = max(yardstick, 5 * abs(middle))
        memo.median = middle
        memo.absurd_distance = ABSURD * yardstick if yardstick > 0 else 1e300
        memo.centre = self.dissent.side_with(panel, places, memo)

    def judge(self, ledger: Ledger, panel: Panel, memo: AutoMemo, outcome: float) -> i64:
        """Learn from an outcome, as far as it is believed. Returns the verdict, and notes it on the panel."""
        places = _places(panel)
        yardstick = max(memo.absurd_distance / ABSURD, math.sqrt(self.mse_of_median))
        expected = witness(panel, places, memo, outcome)
        miss = 0.0  # In yardsticks, from the nearest forecast, if nobody foresaw the outcome.
        if expected == memo.median and abs(outcome - expected) > UNUSUAL * yardstick:
            miss = _nearest(places, panel.count, outcome) / max(yardstick, 1e-200)
        verdict = self._verify(memo, outcome, miss, yardstick)
        panel.is_doubted = verdict != ORDINARY
        self.last_reading = outcome
        self.is_last_reading_doubted = panel.is_doubted
        if panel.is_doubted:
            self.last_doubted = outcome
            return verdict
        self.dissent.learn(ledger, panel, places, memo, outcome, expected != memo.median)
        if outcome < 0 and not self._may_be_negative(panel):
            outcome = 0.0
        verdict = self._place(memo, outcome, expected, yardstick)
        panel.is_new_unit = verdict == NEW_UNIT
        self._believe(outcome, abs(outcome - expected), verdict)
        return verdict

    def is_foreign(self, value: float) -> bool:
        """Whether a number is of another order than every believed outcome."""
        if self.believed_outcomes < SETTLED or value == 0:
            return False
        smallest = max(self.lowest, -self.highest)
        largest = max(-self.lowest, self.highest)
        return not smallest / MAGNITUDE <= abs(value) <= largest * MAGNITUDE

    def confine(self, panel: Panel, value: float) -> float:
        """Clip a number to the span of the advice used and the believed outcomes."""
        least = self.lowest if self.believed_outcomes else math.inf
        most = self.highest if self.believed_outcomes else -math.inf
        for i in range(panel.count):
            if panel.is_used(i):
                least = min(least, panel.forecasts[i])
                most = max(most, panel.forecasts[i])
        return clip(value, least, most)

    def _verify(self, memo: AutoMemo, outcome: float, miss: float, yardstick: float) -> i64:
        """Whether an outcome is false. A number that repeats, or is a known code, is so however long it lasts."""
        is_repeat = outcome == self.last_reading
        if is_repeat and self.is_last_reading_doubted and abs(outcome - memo.centre) > yardstick:
            return FALSE  # Even if an expert has begun to echo it.
        if miss <= UNUSUAL:
            return ORDINARY
        if is_repeat and self.believed_outcomes and not self.is_last_reading_doubted:
            self._return(forget=True)
            self.last_believed = memo.centre
            return ALSO_FALSE
        if self._is_error_code(memo, outcome):
            return FALSE
        if miss > ABSURD:
            self.absurd_outcomes += 1
            if self.absurd_outcomes < JUMP:
                if (
                    self.absurd_outcomes > 1
                ):  # One false reading leaves no trace. If they recur, the scale may be too small.
                    self.mse_of_median *= 2
                return FALSE
        return ORDINARY

    def _is_error_code(self, memo: AutoMemo, outcome: float) -> bool:
        """Whether the outcome is 0 or less in a positive quantity, or was doubted before and is outside the span."""
        is_outside = self.lowest < self.highest and not self.lowest <= outcome <= self.highest
        if outcome <= 0 <= memo.median and -self.lowest < self.highest / MAGNITUDE:
            # A stream of yes and no, in which 0 is no code, is always at one end of its span.
            return is_outside or self.lowest < self.last_believed < self.highest
        return is_outside and outcome == self.last_doubted != 0

    def _may_be_negative(self, panel: Panel) -> bool:
        least = self.lowest
        for i in range(panel.count):
            if panel.is_used(i):
                least = min(least, panel.forecast(i, 0))
        return least < 0

    def _place(self, memo: AutoMemo, outcome: float, expected: float, yardstick: float) -> i64:
        """What a believed outcome says of the stream's unit and level."""
        error = outcome - expected
        is_dissent = expected != memo.median
        if self.is_foreign(outcome) and abs(error) < abs(outcome) / 2 and not is_dissent:
            self.believed_outcomes = 0.0
            self.departure = 0.0
            self.dissent.forget()
            return NEW_UNIT
        if self.departure:
            if abs(error) < UNUSUAL * abs(self.departure):
                self._return(forget=self.rounds_away >= LASTING)
                return OLD_LEVEL
            self.rounds_away += 1
            if (error > 0) != (self.departure > 0):  # It is the errors that have grown, and not the level.
                self._return(forget=False)
        elif self.believed_outcomes >= SETTLED and abs(error) > SUSPECT * yardstick:
            self.departure = math.copysign(math.sqrt(self.mse_of_median), error)
            self.rounds_away = 1.0
        if is_dissent:
            return UNHEEDED if memo.centre == memo.median else ORDINARY
        if abs(error) > ABSURD * yardstick:
            self.rounds_away = LASTING
            return NEW_LEVEL
        return ORDINARY

    def _return(self, forget: bool) -> None:
        """End a departure, and perhaps forget how the errors grew during it."""
        if self.departure and forget:
            self.mse_of_median = square(self.departure)
        self.departure = 0.0

    def _believe(self, outcome: float, error: float, verdict: i64) -> None:
        if verdict != NEW_LEVEL and self.believed_outcomes >= SETTLED and self.mse_of_median > 0:
            error = min(error, ABSURD / 2 * math.sqrt(self.mse_of_median))
        self.lowest = min(self.lowest, outcome) if self.believed_outcomes else outcome
        self.highest = max(self.highest, outcome) if self.believed_outcomes else outcome
        self.last_believed = outcome
        self.believed_outcomes += 1
        self.absurd_outcomes = 0.9 * self.absurd_outcomes if self.absurd_outcomes > 1e-3 else 0.0
        # Written so that the first error of a new unit leaves no rounding from the old one.
        rate = 1 / min(self.believed_outcomes, MEMORY)
        self.mse_of_median = (1 - rate) * self.mse_of_median + rate * square(error)


def admit(panel: Panel, memo: AutoMemo, suspect: float) -> None:
    """Give each expert, as its weight, a credit of at most 1, or NaN to set it aside.

    From `suspect` yardsticks on, credit falls with the cube of the distance. Where the screen has sided with a
    dissenter, it admits only those who are nearer to that one than to the median.
    """
    places = _places(panel)
    credit = panel.weights
    panel.follows_dissenter = memo.centre != memo.median
    reach = abs(memo.centre - memo.median) / 2 if panel.follows_dissenter else memo.absurd_distance
    near = reach * (suspect / ABSURD)
    for i in range(panel.count):
        distance = abs(places[i] - memo.centre)
        if distance <= near:
            credit[i] = 1.0
        elif distance <= reach:
            credit[i] = cube(near / distance)
        else:
            credit[i] = math.nan


def _places(panel: Panel) -> vec[float]:
    """Each forecast as one number: itself, or the mean of its quantiles."""
    if panel.width == 1:
        return panel.forecasts
    places = zeros(panel.count)
    for i in range(panel.count):
        total = 0.0
        for component in range(panel.width):
            total += panel.forecast(i, component)
        places[i] = total / float(panel.width)
    return places


def _nearest(places: vec[float], count: i64, outcome: float) -> float:
    distance = math.inf
    for i in range(count):
        distance = min(distance, abs(places[i] - outcome))
    return distance


def _widen_to_deviation(places: vec[float], count: i64, centre: float, yardstick: float) -> float:
    """The larger of the yardstick and the median deviation, which seldom needs finding."""
    beyond: i64 = 0
    for i in range(count):
        places[i] = abs(places[i] - centre)
        beyond += places[i] > yardstick
    return max(yardstick, median(places, count)) if 2 * beyond >= count else yardstick
