"""Bernstein online aggregation, in the form that opera 1.2.2 gives it: each expert's rate is 1 / sqrt(2.2 V).

Wintenberger (2017), "Optimal learning with Bernstein online aggregation". V sums the squares of an expert's instant
regrets. An expert with none would have an infinite rate and take all the weight, so it starts from the others' mean V.

It seeks the best mix, which no expert need be near:

>>> from hedgerow import Combiner
>>> combiner = Combiner("boa")
>>> for target, outcome in enumerate([7, 8, 7, 8]):
...     _ = combiner.advise(target, {"low": 0, "high": 10})
...     combiner.observe(target, outcome)
>>> round(combiner.advise(4, {"low": 0, "high": 10}).value, 2)
8.06
"""

import math
from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.arithmetic import softmax, square
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.classic.second_order import SecondOrderRule, tuning_of
from hedgerow.rules.settings import Settings


@final
@mypyc_attr(acyclic=True)
class Boa(SecondOrderRule):
    """Each regret is summed less a penalty for its square, so this rule adds up the sums in its own way."""

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        usual = self._usual_squares()
        for i in range(panel.count):
            row = panel.rows[i]
            rate = _rate(self.squares[row] or usual)
            panel.weights[i] = math.log(ledger.prior[row] * rate) + rate * self.regret[row]
        softmax(panel.weights, panel.count)
        self.combine(panel, memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        usual = self._usual_squares()
        for i in range(panel.count):
            row = panel.rows[i]
            regret = self.instant_regret(panel, i, memo, outcome)
            self.squares[row] = (self.squares[row] or usual) + square(regret)
            self.regret[row] += regret - _rate(self.squares[row]) * square(regret)
        return math.nan

    def _usual_squares(self) -> float:
        total = 0.0
        count = 0.0
        for squares in self.squares:
            if squares > 0:
                total += squares
                count += 1
        return total / max(count, 1.0)


def _rate(squares: float) -> float:
    return 1 / math.sqrt(2.2 * squares) if squares > 0 else 1.0


def build(settings: Settings) -> Rule:
    return Boa(tuning_of(settings))
