"""The median of the awake experts, level by level or class by class: the baseline that no outlier moves.

The wild forecast does not count:

>>> from hedgerow import Combiner
>>> Combiner("median").advise(1, {"a": 1, "b": 2, "c": 900}).value
2.0
"""

import math
from typing import final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import middle_pair, normalise
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic.mean import Mean
from hedgerow.rules.settings import Settings


@final
@mypyc_attr(acyclic=True)
class Median(Rule):
    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        for i in range(panel.count):
            panel.weights[i] = 0.0
        for component in range(panel.width):
            for i in range(panel.count):
                panel.scratch[i] = panel.forecast(i, component)
            lower, upper = middle_pair(panel.scratch, panel.count)
            memo.value[component] = (lower + upper) / 2
            _credit(panel, component, lower)
            _credit(panel, component, upper)
        normalise(panel.weights, panel.count)
        if self.tuning.has_classes:
            normalise(memo.value, panel.width)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        return math.nan


def _credit(panel: Panel, component: i64, value: float) -> None:
    """Share a unit of weight among the experts who forecast this value."""
    equal = 0.0
    for i in range(panel.count):
        if panel.forecast(i, component) == value:
            equal += 1
    for i in range(panel.count):
        if panel.forecast(i, component) == value:
            panel.weights[i] += 1 / equal


def build(settings: Settings) -> Rule:
    settings.allow_only()
    tuning = Tuning(settings)
    return Mean(tuning) if tuning.has_votes else Median(tuning)
