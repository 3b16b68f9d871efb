"""The plain average of the awake experts, or their plain majority: the baseline to beat.

Every expert counts the same:

>>> from hedgerow import Combiner
>>> Combiner("mean").advise(1, {"a": 1, "b": 2, "c": 9}).value
4.0
"""

import math
from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.settings import Settings


@final
@mypyc_attr(acyclic=True)
class Mean(Rule):
    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        for i in range(panel.count):
            panel.weights[i] = 1 / float(panel.count)
        self.combine(panel, memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        return math.nan


def build(settings: Settings) -> Rule:
    settings.allow_only()
    return Mean(Tuning(settings))
