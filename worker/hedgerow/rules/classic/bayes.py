"""The Bayesian mixture: each expert's weight is its posterior probability.

Sleepers are the specialists of Freund, Schapire, Singer and Warmuth (1997), "Using and combining predictors that
specialize", so the bound holds against each expert over the rounds in which it was awake.

The expert that gave the outcome three times the probability gets three times the weight:

>>> from hedgerow import Combiner
>>> combiner = Combiner("bayes", loss="log")
>>> advice = {"wet": {"rain": 0.75, "dry": 0.25}, "fair": {"rain": 0.25, "dry": 0.75}}
>>> _ = combiner.advise(1, advice)
>>> combiner.observe(1, "rain")
>>> round(combiner.advise(2, advice).weights["wet"], 2)
0.75
"""

from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic.exponential import ExponentialRule
from hedgerow.rules.settings import Settings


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
