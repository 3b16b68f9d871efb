"""Randomized weighted majority: follows one expert, drawn by the weights of weighted majority.

Littlestone and Warmuth (1994), "The weighted majority algorithm". Its guarantee is on the expected mistakes, which
is no bound on one run, so it reports none.

A third of the weight says yes, and so do about a third of the draws:

>>> from hedgerow import Combiner
>>> combiner = Combiner("randomized_weighted_majority", loss="zero_one")
>>> sum(combiner.advise(target, {"a": 1, "b": 0, "c": 0}).value for target in range(300))
108.0
"""

import math
from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic import weighted_majority
from hedgerow.rules.classic.exponential import ExponentialRule
from hedgerow.rules.settings import Settings


@final
@mypyc_attr(acyclic=True)
class RandomizedWeightedMajority(ExponentialRule):
    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        self.weigh(ledger, panel, weighted_majority.temperature(self.tuning.eta))
        # Laying the yes votes first makes the draw's meaning independent of the experts' order.
        yes = 0.0
        no = 0.0
        for i in range(panel.count):
            if panel.forecasts[i] > 0:
                yes += panel.weights[i]
            else:
                no += panel.weights[i]
        memo.value[0] = 1.0 if panel.draw < yes / (yes + no) else panel.spelling_of_no()

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        self.update(panel, memo, outcome)
        return math.nan

    def is_random(self) -> bool:
        return True


def build(settings: Settings) -> Rule:
    weighted_majority.check(settings)
    settings.allow_only("eta", "prior", "seed")
    return RandomizedWeightedMajority(Tuning(settings, eta=weighted_majority.LARGEST_ETA))
