"""AdaHedge: exponential weights at the rate ln K / (the sum of the mixability gaps), which needs no range.

De Rooij, van Erven, Grünwald and Koolen (2014), "Follow the leader if you can, hedge if you must". The gaps are those
of the published predictions, so the bound survives late outcomes and sleepers.

It starts bold, and grows wary only when the lead changes hands:

>>> from hedgerow import Combiner
>>> combiner = Combiner("adahedge")
>>> combiner.advise(1, {"low": 0, "high": 10}).value
5.0
>>> combiner.observe(1, 8)
>>> round(combiner.advise(2, {"low": 0, "high": 10}).value, 2)
10.0
"""

from typing import final

from mypy_extensions import mypyc_attr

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
class AdaHedge(ExponentialRule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.gaps = 0.0

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.gaps = fields.amount(self.gaps)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        self.weigh(ledger, panel, self._temperature(ledger))
        self.combine(panel, memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        temperature = self._temperature(ledger)
        gap = self.update_with_gap(ledger, panel, memo, outcome, temperature)
        self.regret_bound(ledger, temperature, gap)
        self.gaps += gap
        # The theorem states the bound at the next round's temperature.
        bound = self.regret_bound(ledger, self._temperature(ledger), 0.0)
        return self.certify(ledger, not self.tuning.has_votes, bound)

    def _temperature(self, ledger: Ledger) -> float:
        return self.gaps / ledger.log_experts()


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient", "prior")
    return AdaHedge(Tuning(settings))
