"""Under pinball loss at one level, the prediction is a quantile. The margin takes it there from the mean.

The rest of `auto` aims at the mean, which it learns far sooner. The quantile is then one end of an interval around
that mean, so it holds its level and follows the size of the errors. Experts who already forecast the quantile may know
more than that interval does, so the move from their forecasts to its end has to keep its trust.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.memos import MarginMemo
from hedgerow.rules.auto.trust import Trust
from hedgerow.rules.base.arithmetic import TINY, clip
from hedgerow.rules.base.calendar import FOR_MARGIN
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.uncertainty.intervals import Intervals, blank_memo

DENSITY: Final = 1.5  # Errors in the intervals' scale have about this times tau (1 - tau) as their density at tau.
LARGEST_MOVE: Final = 10.0  # In the intervals' scale.


@final
@mypyc_attr(acyclic=True)
class Margin:
    def __init__(self, tau: float, tuning: Tuning) -> None:
        """The tuning is that of the interval, one of whose ends is at `tau`."""
        self.tau = tau
        self.end: i64 = 1 if tau > 0.5 else 0
        self.intervals = Intervals(tuning, FOR_MARGIN)
        self.trust = Trust()

    def visit(self, fields: Fields) -> None:
        self.intervals.visit(fields)
        self.trust.visit(fields)

    def blank_memo(self) -> MarginMemo:
        return MarginMemo(blank_memo(self.intervals.tuning))

    def predict(self, panel: Panel, memo: MarginMemo, advice: float, mean: float) -> float:
        """The quantile, from the weighted mean of the forecasts and the prediction of the outcome's mean."""
        memo.advice = advice
        memo.mean = mean
        memo.intervals = self.intervals.predict(panel, mean)
        if not self.intervals.learned:
            return advice
        return advice + self.trust.share(1.0) * (memo.intervals.ends[self.end] - advice)

    def learn(self, panel: Panel, memo: MarginMemo, prediction: float, outcome: float, lag: float) -> None:
        scale = memo.intervals.scale
        if scale > TINY and not panel.is_doubted and outcome != prediction:
            # The move that was needed is the one that was made, and one step of Newton's method down the loss.
            push = self.tau - (1.0 if outcome < prediction else 0.0)
            step = push / (DENSITY * max(self.tau * (1 - self.tau), 0.005))
            proposed = clip((memo.intervals.ends[self.end] - memo.advice) / scale, -LARGEST_MOVE, LARGEST_MOVE)
            made = clip((prediction - memo.advice) / scale, -LARGEST_MOVE, LARGEST_MOVE)
            self.trust.learn(proposed, made + step, 1 / (1 + self.intervals.usual_delay))
        self.intervals.learn(panel, memo.intervals, memo.mean, outcome, lag - 1)
