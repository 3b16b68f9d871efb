"""What is plausible: which forecasts to set aside, which outcomes to believe, and where a prediction may lie."""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.arithmetic import clip, cube, median, square, zeros
from hedgerow.rules.auto.memos import AutoMemo
from hedgerow.rules.fields import Fields
from hedgerow.rules.panel import Panel

ABSURD: Final = 20.0  # In yardsticks from the centre.
MEMORY: Final = 100.0
SETTLED: Final = 5.0  # The outcomes that it takes to know the scale.
JUMP: Final = 3.5  # The fourth absurd outcome in a row is believed.

# Verdicts on an outcome.
FALSE: Final = 0
ORDINARY: Final = 1
NEW_LEVEL: Final = 2


@final
@mypyc_attr(acyclic=True)
class Screen:
    def __init__(self) -> None:
        self.believed = 0.0  # How many outcomes were.
        self.median_error = 0.0  # A recent mean square.
        self.doubt = 0.0  # A fading count of absurd outcomes.
        # Of the believed outcomes.
        self.last = 0.0
        self.lowest = 0.0
        self.highest = 0.0

    def visit(self, fields: Fields) -> None:
        self.believed = fields.amount(self.believed)
        self.median_error = fields.amount(self.median_error)
        self.doubt = fields.amount(self.doubt)
        self.last = fields.number(self.last)
        self.lowest = fields.number(self.lowest)
        self.highest = fields.number(self.highest)

    def survey(self, panel: Panel, memo: AutoMemo) -> None:
        """Note the centre of the advice, and the reach beyond which a number is absurd."""
        places = _places(panel)
        yardstick = math.sqrt(self.median_error)
        is_settled = self.believed >= SETTLED and yardstick > 0
        if panel.count == 2:
            # Two cannot outvote each other, so the last outcome decides.
            low = min(places[0], places[1])
            high = max(places[0], places[1])
            centre = low if abs(low - self.last) <= abs(high - self.last) else high
            yardstick = max(yardstick, abs(centre - self.last) if self.believed else max(abs(low), abs(high)))
        else:
            reordered = panel.scratch
            for i in range(panel.count):
                reordered[i] = places[i]
            centre = median(reordered, panel.count)
            yardstick = _widen_to_deviation(reordered, panel.count, centre, yardstick)
        if not is_settled:
            yardstick = max(yardstick, 5 * abs(centre))
        memo.centre = centre
        memo.reach = ABSURD * yardstick if yardstick > 0 else 1e300

    def judge(self, panel: Panel, memo: AutoMemo, outcome: float) -> i64:
        """Learn the scale and the span from an outcome, as far as it is believed. Returns the verdict."""
        scale = math.sqrt(self.median_error)
        reach = max(memo.reach, ABSURD * scale)
        places = _places(panel)
        nearest = math.inf
        least = self.lowest
        for i in range(panel.count):
            nearest = min(nearest, abs(places[i] - outcome))
            if panel.is_used(i):
                least = min(least, panel.forecast(i, 0))
        possible = outcome if least < 0 else max(outcome, 0.0)
        error = abs(possible - memo.centre)
        if nearest > reach:
            if error <= reach < abs(outcome - possible):
                return FALSE  # A code such as -999, however long it lasts.
            self.doubt += 1
            if self.doubt < JUMP:
                if self.doubt > 1:  # One false reading leaves no trace. If they recur, the scale may be too small.
                    self.median_error *= 2
                return FALSE
        if error > reach:
            self._believe(possible, error)
            return NEW_LEVEL
        if self.believed >= SETTLED and scale > 0:
            error = min(error, ABSURD / 2 * scale)
        self._believe(possible, error)
        return ORDINARY

    def confine(self, panel: Panel, value: float) -> float:
        """Clip a number to the span of the advice used and the believed outcomes."""
        least = self.lowest if self.believed else math.inf
        most = self.highest if self.believed else -math.inf
        for i in range(panel.count):
            if panel.is_used(i):
                least = min(least, panel.forecasts[i])
                most = max(most, panel.forecasts[i])
        return clip(value, least, most)

    def _believe(self, outcome: float, error: float) -> None:
        self.lowest = min(self.lowest, outcome) if self.believed else outcome
        self.highest = max(self.highest, outcome) if self.believed else outcome
        self.last = outcome
        self.believed += 1
        self.doubt = 0.9 * self.doubt if self.doubt > 1e-3 else 0.0
        self.median_error += (square(error) - self.median_error) / min(self.believed, MEMORY)


def admit(panel: Panel, memo: AutoMemo, suspect: float) -> None:
    """Give each expert, as its weight, a credit of at most 1, or NaN to set it aside.

    From `suspect` yardsticks on, credit falls with the cube of the distance.
    """
    places = _places(panel)
    credit = panel.weights
    near = memo.reach * (suspect / ABSURD)
    for i in range(panel.count):
        distance = abs(places[i] - memo.centre)
        if distance <= near:
            credit[i] = 1.0
        elif distance <= memo.reach:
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


def _widen_to_deviation(places: vec[float], count: i64, centre: float, yardstick: float) -> float:
    """The larger of the yardstick and the median deviation, which seldom needs finding."""
    beyond: i64 = 0
    for i in range(count):
        places[i] = abs(places[i] - centre)
        beyond += places[i] > yardstick
    return max(yardstick, median(places, count)) if 2 * beyond >= count else yardstick
