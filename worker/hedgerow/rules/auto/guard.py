"""The guard gives `auto` its regret bound, which docs/background/regret.md proves.

The other steps promise nothing, so the guard keeps count of the regret that they run up against each expert: the
*debt*. While a debt passes an allowance, which grows like the root of time, AdaHedge predicts in their place.

The panel comes from the screen, which has set some experts aside, both when predicting and when learning.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.bound import Bound, bound_on_debt, rounding_error
from hedgerow.rules.auto.memos import FREE, GUARDED, UNSCREENED, AutoMemo
from hedgerow.rules.base.arithmetic import TINY, square
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.losses import Loss
from hedgerow.rules.base.panel import Panel

ROUNDING: Final = 1e-9
MARGIN: Final = 1 + 2 * ROUNDING


@final
@mypyc_attr(acyclic=True)
class Guard:
    def __init__(self) -> None:
        self.squares = 0.0  # The sum under the allowance's root.
        self.largest_regret = 0.0  # Of any one round.
        self.gap = 0.0  # AdaHedge's temperature times ln K: the largest that its potential has been.
        self.debt = vec[float]()  # The regret against an expert over the rounds in which AdaHedge did not weigh it.
        self.bound = Bound()

    def visit(self, fields: Fields) -> None:
        self.squares = fields.amount(self.squares)
        self.largest_regret = fields.amount(self.largest_regret)
        self.gap = fields.amount(self.gap)
        self.debt = fields.account(self.debt)
        self.bound.visit(fields)

    def takes_over(self, ledger: Ledger, panel: Panel, memo: AutoMemo) -> bool:
        """Predict by AdaHedge if a debt is past the allowance. Returns whether it did."""
        allowance = self._allowance(ledger)
        for i in range(panel.count):
            debt = self.debt[panel.rows[i]]
            if debt > allowance:
                if panel.is_used(i):
                    memo.mode = max(memo.mode, GUARDED)
                elif debt > 2 * allowance:
                    memo.mode = UNSCREENED
        memo.known_experts = self.bound.known_experts
        if memo.mode == FREE:
            return False
        self._hedge(ledger, panel, memo)
        return True

    def learn(self, loss: Loss, ledger: Ledger, panel: Panel, memo: AutoMemo, outcome: float) -> float:
        """Charge a scored round to the debts or to AdaHedge. Returns the bound on the regret."""
        worst = 0.0
        most_hedged = 0.0
        is_screened = False
        debt = self.debt
        for i in range(panel.count):
            row = panel.rows[i]
            regret = panel.regret(i)
            if not _is_weighed(panel, memo, i):
                debt[row] += regret
                if not panel.is_used(i) and regret > 0:
                    is_screened = True
            worst = max(worst, regret)
            most_hedged = max(most_hedged, self._hedged(ledger, row))
        self.largest_regret = max(self.largest_regret, worst)
        lag = ledger.lag(memo)
        before = self.bound.on_hedge()
        if panel.is_doubted:
            self._excuse(ledger, worst)
        if memo.mode == FREE:
            self.squares += lag * square(worst)
        else:
            # Charging a guarded round in full lets the allowance soon outgrow a debt that a burst of outliers left.
            self.squares += lag * square(self.largest_regret)
            self._learn_guarded(loss, ledger, panel, memo, outcome)
        self.gap = max(self.gap, most_hedged / 2)  # Only rounding can make this the larger.
        on_debt = bound_on_debt(self._allowance(ledger), self.squares, self.largest_regret, lag, is_screened)
        on_hedge = self.bound.on_hedge()
        # The last bound covers the debts that this round did not raise. It is NaN before the first round.
        old = ledger.bound + (on_hedge - before) * MARGIN
        new = (on_debt + on_hedge) * MARGIN
        return old if old > new else new

    def _excuse(self, ledger: Ledger, worst: float) -> None:
        """Let the allowance keep pace with the debts that a stuck sensor runs up, as far as the proof permits."""
        most = square(self.largest_regret) * float(ledger.rounds - 1)
        self.squares = max(self.squares, min(square(math.sqrt(self.squares) + worst), most))

    def _learn_guarded(self, loss: Loss, ledger: Ledger, panel: Panel, memo: AutoMemo, outcome: float) -> None:
        self.gap = max(self.gap, self._potential(ledger))
        least = 0.0
        most = 0.0
        for i in range(panel.count):
            if _is_weighed(panel, memo, i):
                least = min(least, panel.regret(i))
                most = max(most, panel.regret(i))
        error = rounding_error(loss, panel, memo.value, outcome)
        self.bound.charge(ledger, memo, most, most - least, error)

    def _hedge(self, ledger: Ledger, panel: Panel, memo: AutoMemo) -> None:
        temperature = self._temperature(ledger)
        most = -math.inf
        for i in range(panel.count):
            if _is_weighed(panel, memo, i):
                most = max(most, self._hedged(ledger, panel.rows[i]))
        total = 0.0
        for i in range(panel.count):
            if _is_weighed(panel, memo, i):
                panel.weights[i] = math.exp((self._hedged(ledger, panel.rows[i]) - most) / temperature)
                total += panel.weights[i]
        for i in range(panel.count):
            panel.weights[i] /= total
        panel.average(memo.value)

    def _hedged(self, ledger: Ledger, row: i64) -> float:
        """The regret of the rounds in which AdaHedge weighed the expert, less what rounding may have added to it."""
        debt = self.debt[row]
        return ledger.regret[row] - debt - ROUNDING * abs(debt)

    def _potential(self, ledger: Ledger) -> float:
        temperature = self._temperature(ledger)
        most = -math.inf
        for row in range(ledger.experts()):
            most = max(most, self._hedged(ledger, row))
        total = 0.0
        for row in range(ledger.experts()):
            total += math.exp((self._hedged(ledger, row) - most) / temperature)
        return most + temperature * math.log(total / float(ledger.experts()))

    def _allowance(self, ledger: Ledger) -> float:
        return 2 * math.sqrt(ledger.log_experts() * self.squares)

    def _temperature(self, ledger: Ledger) -> float:
        return max(self.gap / ledger.log_experts(), TINY)


def _is_weighed(panel: Panel, memo: AutoMemo, i: i64) -> bool:
    return memo.mode == UNSCREENED or (memo.mode == GUARDED and panel.is_used(i))
