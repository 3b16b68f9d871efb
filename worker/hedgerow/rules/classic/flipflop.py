"""FlipFlop: follows the leader while that is cheap, and runs AdaHedge while it is not.

De Rooij, van Erven, Grünwald and Koolen (2014), "Follow the leader if you can, hedge if you must".

While one expert keeps the lead, it comes to follow that one alone:

>>> from hedgerow import Combiner
>>> combiner = Combiner("flipflop")
>>> for target, outcome in enumerate([8, 9, 8, 9]):
...     _ = combiner.advise(target, {"low": 0, "high": 10})
...     combiner.observe(target, outcome)
>>> round(combiner.advise(4, {"low": 0, "high": 10}).value, 2)
10.0
"""

from typing import Final, final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic.exponential import ExponentialRule
from hedgerow.rules.settings import Settings

PHI: Final = 2.37
ALPHA: Final = 1.243


@final
@mypyc_attr(acyclic=True)
class FlipFlop(ExponentialRule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.is_hedging = False  # Otherwise it follows the leader.
        self.leader_gaps = 0.0
        self.hedge_gaps = 0.0

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.is_hedging = fields.flag(self.is_hedging)
        self.leader_gaps = fields.amount(self.leader_gaps)
        self.hedge_gaps = fields.amount(self.hedge_gaps)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        self.weigh(ledger, panel, self._temperature(ledger))
        self.combine(panel, memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        temperature = self._temperature(ledger)
        gap = self.update_with_gap(ledger, panel, memo, outcome, temperature)
        if self.is_hedging:
            self.hedge_gaps += gap
            self.is_hedging = self.hedge_gaps <= ALPHA * self.leader_gaps
        else:
            self.leader_gaps += gap
            self.is_hedging = self.leader_gaps > PHI / ALPHA * self.hedge_gaps
        bound = self.regret_bound(ledger, temperature, gap)
        return self.certify(ledger, not self.tuning.has_votes, bound)

    def _temperature(self, ledger: Ledger) -> float:
        return self.hedge_gaps / ledger.log_experts() if self.is_hedging else 0.0


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient", "prior")
    return FlipFlop(Tuning(settings))
