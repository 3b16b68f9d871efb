"""ML-Poly: weights in proportion to positive regret, at a rate of each expert's own, as R's opera computes them.

Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses".

It seeks the best mix, which no expert need be near:

>>> from hedgerow import Combiner
>>> combiner = Combiner("ml_poly")
>>> for target, outcome in enumerate([7, 8, 7, 8]):
...     _ = combiner.advise(target, {"low": 0, "high": 10})
...     combiner.observe(target, outcome)
>>> round(combiner.advise(4, {"low": 0, "high": 10}).value, 2)
8.39
"""

import math
from typing import final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import normalise
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic.second_order import SecondOrderRule, tuning_of
from hedgerow.rules.settings import Settings


@final
@mypyc_attr(acyclic=True)
class MlPoly(SecondOrderRule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.largest_square = 0.0  # The largest squared instant regret of any expert in any round.

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.largest_square = fields.amount(self.largest_square)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        total = 0.0
        for i in range(panel.count):
            row = panel.rows[i]
            panel.weights[i] = ledger.prior[row] * self._pull(row)
            total += panel.weights[i]
        if total == 0:
            for i in range(panel.count):
                panel.weights[i] = ledger.prior[panel.rows[i]]
        normalise(panel.weights, panel.count)
        self.combine(panel, memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        self.largest_square = max(self.largest_square, self.add_regrets(panel, memo, outcome))
        return math.nan

    def _pull(self, row: i64) -> float:
        if not self.largest_square:
            return 0.0
        return max(self.regret[row], 0.0) / (self.squares[row] + self.largest_square)


def build(settings: Settings) -> Rule:
    return MlPoly(tuning_of(settings))
