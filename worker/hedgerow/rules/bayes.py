"""The Bayesian mixture: each expert's weight is its posterior probability.

Sleepers are the specialists of Freund, Schapire, Singer and Warmuth (1997), "Using and combining predictors that
specialize", so the bound holds against each expert over the rounds in which it was awake.
"""

from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.rules.exponential import ExponentialRule
from hedgerow.rules.ledger import Ledger
from hedgerow.rules.memo import Memo
from hedgerow.rules.panel import Panel
from hedgerow.rules.rule import Rule
from hedgerow.rules.settings import Settings
from hedgerow.rules.tuning import Tuning


@final
@mypyc_attr(acyclic=True)
class Bayes(ExponentialRule):
    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        self.weigh(ledger, panel, 1.0)
        panel.average(memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        self.update(panel, memo, outcome)
        return self.certify(ledger, ledger.lag(memo) == 1, ledger.surprise())


def build(settings: Settings) -> Rule:
    settings.require_loss("log", because="weighs experts by their likelihood (aggregating does so for other losses)")
    settings.allow_only("prior")
    return Bayes(Tuning(settings))
