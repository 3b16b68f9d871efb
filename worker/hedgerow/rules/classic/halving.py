"""Halving: the majority of the experts that have made no mistake. With none of them awake, that of the leaders.

Littlestone (1988), "Learning quickly when irrelevant attributes abound", after Barzdin and Freivalds (1972).

One mistake silences an expert:

>>> from hedgerow import Combiner
>>> combiner = Combiner("halving", loss="zero_one")
>>> combiner.advise(1, {"a": 1, "b": 0, "c": 0}).value
0.0
>>> combiner.observe(1, 1)
>>> combiner.advise(2, {"a": 1, "b": 0, "c": 0}).weights
{'a': 1.0, 'b': 0.0, 'c': 0.0}
"""

import math
from typing import final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from hedgerow.rules.base.arithmetic import normalise
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic.exponential import ExponentialRule
from hedgerow.rules.settings import Settings


@final
@mypyc_attr(acyclic=True)
class Halving(ExponentialRule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.mistakes = vec[float]()

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.mistakes = fields.amount_column(self.mistakes)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        flawless = 0.0
        for i in range(panel.count):
            row = panel.rows[i]
            panel.weights[i] = 0.0 if self.mistakes[row] else ledger.prior[row]
            flawless += panel.weights[i]
        if flawless:
            normalise(panel.weights, panel.count)
        else:
            self.weigh(ledger, panel, 0.0)
        panel.vote(memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        self.update(panel, memo, outcome)
        likeliest = 0.0  # The largest prior of a flawless expert.
        for i in range(panel.count):
            row = panel.rows[i]
            self.mistakes[row] += panel.losses[i]
            if not self.mistakes[row]:
                likeliest = max(likeliest, ledger.prior[row])
        if likeliest and ledger.is_textbook:
            return math.log2(ledger.total_prior() / likeliest)
        return math.nan


def build(settings: Settings) -> Rule:
    settings.require_loss("zero_one", because="counts votes")
    settings.allow_only("prior")
    return Halving(Tuning(settings))
