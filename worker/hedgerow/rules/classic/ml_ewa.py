"""ML-EWA: exponential weights at a rate of each expert's own, as R's opera computes them.

It applies the multiple learning rates of Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess
losses", to exponential weights.

It seeks the best mix, which no expert need be near:

>>> from hedgerow import Combiner
>>> combiner = Combiner("ml_ewa")
>>> for target, outcome in enumerate([7, 8, 7, 8]):
...     _ = combiner.advise(target, {"low": 0, "high": 10})
...     combiner.observe(target, outcome)
>>> round(combiner.advise(4, {"low": 0, "high": 10}).value, 2)
8.09
"""

import math
from typing import final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from hedgerow.rules.base.arithmetic import softmax, square
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.settings import Settings


@final
@mypyc_attr(acyclic=True)
class MlEwa(Rule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.regret = vec[float]()
        self.squares = vec[float]()  # Of the instant regrets.

    def visit(self, fields: Fields) -> None:
        self.regret = fields.column(self.regret)
        self.squares = fields.amount_column(self.squares)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        rate = math.sqrt(ledger.log_experts())
        for i in range(panel.count):
            row = panel.rows[i]
            squares = self.squares[row]
            lead = self.regret[row] / math.sqrt(squares) if squares > 0 else 0.0
            panel.weights[i] = math.log(ledger.prior[row]) + rate * lead
        softmax(panel.weights, panel.count)
        self.combine(panel, memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        for i in range(panel.count):
            row = panel.rows[i]
            regret = self.instant_regret(panel, i, memo, outcome)
            self.regret[row] += regret
            self.squares[row] += square(regret)
        return math.nan


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient", "prior")
    return MlEwa(Tuning(settings, gradient=settings.shape != "vote"))
