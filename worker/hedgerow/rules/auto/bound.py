"""The bound that docs/background/regret.md proves of the guard.

It is made of single rounds' ranges of losses, lags and counts. It reads no regret, debt or potential, so a guard that
fails takes the regret past it. No prediction depends on it.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from hedgerow.rules.auto.memos import AutoMemo
from hedgerow.rules.base.arithmetic import TINY, square
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.losses import Loss
from hedgerow.rules.base.panel import Panel

PRECISION: Final = 1e-15  # What each expert may add to the relative error of a weighted mean.


@final
@mypyc_attr(acyclic=True)
class Bound:
    def __init__(self) -> None:
        self.spread = 0.0  # The widest range of losses in a guarded round.
        self.rise = 0.0  # With the spread added, the most that the guard's gap can be.
        self.known_experts = 0.0  # How many there were at the last guarded outcome.

    def visit(self, fields: Fields) -> None:
        self.spread = fields.amount(self.spread)
        self.rise = fields.number(self.rise)
        self.known_experts = fields.amount(self.known_experts)

    def on_hedge(self) -> float:
        """The most that the regret of the guarded rounds can be."""
        return 2 * (self.rise + self.spread)

    def charge(self, ledger: Ledger, memo: AutoMemo, worst: float, spread: float, error: float) -> None:
        """Allow for the most that a guarded round can have raised the potential."""
        experts = float(ledger.experts())
        log_experts = ledger.log_experts()
        self.spread = max(self.spread, spread)
        if self.known_experts:
            newcomers = experts - self.known_experts
            self.rise += (self.rise + self.spread) * newcomers / (square(experts) * log_experts)
        self.known_experts = experts
        if 0 < memo.known_experts < experts:  # Newcomers have moved the temperature.
            self.rise += worst
        else:
            reach = log_experts * (spread / 4 + 2.5 * (ledger.lag(memo) - 1) * self.spread)
            self.rise = math.hypot(self.rise, math.sqrt(spread) * math.sqrt(reach)) + min(worst, error)


def bound_on_debt(allowance: float, squares: float, largest: float, lag: float, is_screened: bool) -> float:
    """The most that a debt which this round raised can be. `is_screened` says that one is to a set-aside expert."""
    by_count = (2 * allowance if is_screened else allowance) + lag * largest
    if by_count <= 2 * allowance:  # As is usual, and it saves a logarithm.
        return by_count
    return min(by_count, 2 * allowance + math.sqrt((squares + TINY) * (1 + math.log(lag))))


def rounding_error(loss: Loss, panel: Panel, prediction: vec[float], outcome: float) -> float:
    """What a rounded mean can lose beyond what convexity allows. Between neighbouring doubles, it is only a vote."""
    size = panel.prediction_loss
    for component in range(panel.width):
        size += abs(prediction[component] * loss.slope(prediction[component], component, outcome))
    return PRECISION * float(panel.count) * size + TINY
