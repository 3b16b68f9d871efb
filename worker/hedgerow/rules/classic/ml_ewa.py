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

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.arithmetic import softmax
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.classic.second_order import SecondOrderRule, tuning_of
from hedgerow.rules.settings import Settings


@final
@mypyc_attr(acyclic=True)
class MlEwa(SecondOrderRule):
    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        rate = math.sqrt(ledger.log_experts())
        for i in range(panel.count):
            row = panel.rows[i]
            squares = self.squares[row]
            lead = self.regret[row] / math.sqrt(squares) if squares > 0 else 0.0
            panel.weights[i] = math.log(ledger.prior[row]) + rate * lead
        softmax(panel.weights, panel.count)
        self.combine(panel, memo.value)


def build(settings: Settings) -> Rule:
    return MlEwa(tuning_of(settings))
