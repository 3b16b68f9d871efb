"""The screen decides which forecasts to set aside.

It measures in *yardsticks*: how far the median forecast usually is from the outcome. A forecast that is many yardsticks
from the *centre* is set aside. The centre is the median, unless a minority deserves more belief:

- a dissenter whose dissents have been right before;
- an expert in good form who stays near the last outcome, while the majority says something unheard of.

A feed that fails often sends 0. So where 0 is no usual outcome, a forecast of exactly 0 gets less benefit of the doubt.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.dissent import Dissent, witness
from hedgerow.rules.auto.memos import ABSURD, SUSPECT, UNUSUAL, AutoMemo
from hedgerow.rules.auto.outcomes import Outcomes
from hedgerow.rules.base.arithmetic import cube, median, zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.panel import Panel

BOUNDLESS: Final = 1e290  # The yardstick where nothing gives a scale, so that nothing is absurd.


@final
@mypyc_attr(acyclic=True)
class Screen:
    def __init__(self) -> None:
        self.outcomes = Outcomes()
        self.dissent = Dissent()

    def visit(self, fields: Fields) -> None:
        self.outcomes.visit(fields)
        self.dissent.visit(fields)

    def survey(self, ledger: Ledger, panel: Panel, memo: AutoMemo, form: vec[float]) -> None:
        """Note the median, the yardstick and the centre. An expert's `form` is negative if it is above average."""
        outcomes = self.outcomes
        places = places_of(panel)
        memo.doubts_zeros = outcomes.doubts_zero()
        voters = _seat_voters(panel, places, memo.doubts_zeros and outcomes.lowest > 0)
        votes = panel.scratch
        yardstick = outcomes.scale.size()
        last = panel.slot.last_outcome if panel.slot.rounds else outcomes.last
        if voters == 2:
            # Two cannot outvote each other, so the last outcome decides.
            low = min(votes[0], votes[1])
            high = max(votes[0], votes[1])
            memo.median = low if abs(low - last) <= abs(high - last) else high
            yardstick = max(yardstick, abs(memo.median - last) if outcomes.scale.count else max(abs(low), abs(high)))
        else:
            memo.median = median(votes, voters)
            yardstick = _widen_to_deviation(votes, voters, memo.median, yardstick)
        if not outcomes.scale.is_settled():
            yardstick = max(yardstick, 5 * abs(memo.median))
        memo.yardstick = yardstick if yardstick > 0 else BOUNDLESS
        memo.centre = self.dissent.side_with(ledger, panel, places, memo)
        if memo.centre == memo.median and outcomes.is_unheard_of(memo.median):
            memo.centre = _sound_minority(panel, places, memo, form, last)

    def judge(self, ledger: Ledger, panel: Panel, memo: AutoMemo, outcome: float) -> bool:
        """Note on the panel whether the outcome is doubted, and learn from it if it is not.

        Returns whether a far dissenter foresaw it and was not followed. That error says nothing about ordinary rounds.
        """
        places = places_of(panel)
        expected = witness(ledger, panel, places, memo, outcome)
        self.outcomes.judge(panel, places, memo, outcome, expected)
        if panel.is_new_unit:
            self.dissent = Dissent()
        elif not panel.is_doubted:
            self.dissent.learn(ledger, panel, places, memo, outcome, expected != memo.median)
        return abs(expected - memo.median) > SUSPECT * memo.yardstick and not panel.follows_dissenter


def admit(panel: Panel, memo: AutoMemo, suspect: float) -> None:
    """Give each expert, as its weight, a credit of at most 1, or NaN to set it aside.

    From `suspect` yardsticks on, credit falls with the cube of the distance. Where the screen has sided with a
    dissenter, it admits only those who are nearer to that one than to the median.
    """
    places = places_of(panel)
    credit = panel.weights
    panel.follows_dissenter = memo.centre != memo.median
    reach = memo.reach()
    near = reach * (suspect / ABSURD)
    is_zero_failure = memo.doubts_zeros and abs(memo.centre) > UNUSUAL * memo.yardstick
    for i in range(panel.count):
        distance = abs(places[i] - memo.centre)
        if distance > reach or (is_zero_failure and places[i] == 0):
            credit[i] = math.nan
        else:
            credit[i] = 1.0 if distance <= near else cube(near / distance)


def places_of(panel: Panel) -> vec[float]:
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


def _seat_voters(panel: Panel, places: vec[float], without_zeros: bool) -> i64:
    """Copy the forecasts that have a say in the median to the panel's scratch. Returns how many there are."""
    voters: i64 = 0
    for i in range(panel.count):
        if places[i] != 0 or not without_zeros:
            panel.scratch[voters] = places[i]
            voters += 1
    return voters or _seat_voters(panel, places, False)


def _sound_minority(panel: Panel, places: vec[float], memo: AutoMemo, form: vec[float], last: float) -> float:
    """The dissenter in good form that is nearest to the last outcome, if it is far nearer than the median."""
    centre = memo.median
    nearest = abs(memo.median - last) / 2
    for i in range(panel.count):
        is_dissent = abs(places[i] - memo.median) > SUSPECT * memo.yardstick
        if is_dissent and form[panel.rows[i]] < 0 and abs(places[i] - last) < nearest:
            centre = places[i]
            nearest = abs(centre - last)
    return centre


def _widen_to_deviation(places: vec[float], count: i64, centre: float, yardstick: float) -> float:
    """The larger of the yardstick and the median deviation, which seldom needs finding."""
    beyond: i64 = 0
    for i in range(count):
        places[i] = abs(places[i] - centre)
        beyond += places[i] > yardstick
    return max(yardstick, median(places, count)) if 2 * beyond >= count else yardstick
