"""Weighted majority: a vote in which each mistake multiplies an expert's weight by 1 - eta.

Littlestone and Warmuth (1994), "The weighted majority algorithm".

Two experts that were wrong twice no longer outvote one that was right:

>>> from hedgerow import Combiner
>>> combiner = Combiner("weighted_majority", loss="zero_one")
>>> for target, outcome in enumerate([1, 1]):
...     _ = combiner.advise(target, {"a": 1, "b": 0, "c": 0})
...     combiner.observe(target, outcome)
>>> combiner.advise(2, {"a": 1, "b": 0, "c": 0}).value
1.0
"""

import math
from typing import Final, final

from mypy_extensions import mypyc_attr

from hedgerow.errors import ConfigError
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic.exponential import ExponentialRule
from hedgerow.rules.settings import Settings

LARGEST_ETA: Final = 0.5  # Also the default.


@final
@mypyc_attr(acyclic=True)
class WeightedMajority(ExponentialRule):
    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        self.weigh(ledger, panel, temperature(self.tuning.eta))
        panel.vote(memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        self.update(panel, memo, outcome)
        return self._bound(ledger) if ledger.is_textbook else math.nan

    def _bound(self, ledger: Ledger) -> float:
        """Each expert gives a bound on the mistakes. The least, less the best expert's mistakes, bounds the regret."""
        eta = self.tuning.eta
        priors = ledger.total_prior()
        allowed = math.inf
        fewest = math.inf
        for row in range(ledger.experts()):
            mistakes = ledger.expert_loss[row]
            surprise = math.log(priors / ledger.prior[row])
            allowed = min(allowed, 2 * (1 + eta) * mistakes + 2 * surprise / eta)
            fewest = min(fewest, mistakes)
        return allowed - fewest


def temperature(eta: float) -> float:
    """The temperature at which a mistake multiplies a weight by 1 - eta."""
    return -1 / math.log1p(-eta)


def check(settings: Settings) -> None:
    """Raise `ConfigError` unless the settings suit a weighted vote."""
    settings.require_loss("zero_one", because="counts votes")
    if settings.eta is not None and settings.eta > LARGEST_ETA:
        raise ConfigError(f"{settings.rule} needs `eta` at most {LARGEST_ETA}, or its mistake bound does not hold")


def build(settings: Settings) -> Rule:
    check(settings)
    settings.allow_only("eta", "prior")
    return WeightedMajority(Tuning(settings, eta=LARGEST_ETA))
