"""Widens quantiles that are plainly too narrow, as those of a raw weather ensemble are.

Each level has a shift, which rises when the outcome is above the shifted quantile and falls when it is below, in steps
that balance at that level. The shifts are always learned, but applied only once the outcomes have fallen outside the
experts' own quantiles more often than luck explains. Quantiles that are about right are published as they came.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from hedgerow.rules.auto.memos import QuantileMemo
from hedgerow.rules.auto.trust import Trust, proven_share
from hedgerow.rules.base.arithmetic import clip, zeros
from hedgerow.rules.base.fields import Fields

MEMORY: Final = 50.0
STEP: Final = 0.05
FARTHEST: Final = 50.0  # The largest shift.
SPAN: Final = 3.2  # The central 80% of normal errors spans this many mean absolute errors.
LARGEST_UNIT: Final = 30.0  # Times the round's own width. Where the experts are all but certain, as at night, they are.
LUCK: Final = 0.2  # The standard deviation of a round's excess of outcomes outside quantiles that are right.
EAGERNESS: Final = 4.0  # The shifts apply in full where that excess is a quarter of a standard deviation.


@final
@mypyc_attr(acyclic=True)
class Widening:
    def __init__(self, levels: vec[float]) -> None:
        self.levels = levels
        self.rounds = 0.0
        self.usual_width = 0.0  # From the lowest quantile of the blend to the highest.
        self.usual_error = 0.0  # The mean absolute error of its middle quantile.
        self.usual_lag = 0.0
        self.trust = Trust()
        self.shifts = zeros(len(levels))  # In the memo's unit.

    def visit(self, fields: Fields) -> None:
        self.rounds = fields.amount(self.rounds)
        self.usual_width = fields.amount(self.usual_width)
        self.usual_error = fields.amount(self.usual_error)
        self.usual_lag = fields.amount(self.usual_lag)
        self.trust.visit(fields)
        self.shifts = fields.numbers(self.shifts)

    def predict(self, memo: QuantileMemo, low: float, high: float) -> None:
        """Widen the memo's value, which is its blend so far, within [low, high]."""
        width = _width(memo.blend)
        memo.unit = min(width + max(SPAN * self.usual_error - self.usual_width, 0.0), LARGEST_UNIT * width)
        share = min(EAGERNESS * proven_share(self.trust.payoff, self.trust.stake), 1.0)
        if share and memo.unit:
            for level in range(len(self.shifts)):
                memo.value[level] = clip(memo.blend[level] + share * self.shifts[level] * memo.unit, low, high)

    def learn(self, memo: QuantileMemo, outcome: float, lag: float) -> None:
        if not memo.unit:
            return
        blend = memo.blend
        self.rounds += 1
        rate = 1 / min(self.rounds, MEMORY)
        self.usual_width += rate * (_width(blend) - self.usual_width)
        self.usual_error += rate * (abs(outcome - blend[len(blend) // 2]) - self.usual_error)
        self.usual_lag += rate * (lag - self.usual_lag)
        weight = 1 / max(self.usual_lag, 1.0)  # By each round's own lag, the first hours of a curve would count most.
        outside = 0.0
        for level in range(len(self.shifts)):
            tau = self.levels[level]
            if tau != 0.5:
                outside += _push(tau, blend[level], outcome) * (1.0 if tau > 0.5 else -1.0)
            push = _push(tau, blend[level] + self.shifts[level] * memo.unit, outcome)
            self.shifts[level] = clip(self.shifts[level] + STEP * weight * push, -FARTHEST, FARTHEST)
        self.trust.learn(1.0, outside / float(len(self.shifts)) / LUCK, weight)

    def forget_unit(self) -> None:
        self.rounds = 0.0


def _width(quantiles: vec[float]) -> float:
    return abs(quantiles[len(quantiles) - 1] - quantiles[0])


def _push(tau: float, quantile: float, outcome: float) -> float:
    """This averages 0 where the quantile is right. A tie, as of a dry day with a forecast of 0, says nothing."""
    if outcome == quantile:
        return 0.0
    return tau - 1 if outcome < quantile else tau
