"""Fixed share: Hedge that hands a share `alpha` of the weight back to the prior each round, to track a changing leader.

Herbster and Warmuth (1998), "Tracking the best expert".

One round is enough to leave an expert that led for long:

>>> from hedgerow import Combiner
>>> combiner = Combiner("fixed_share", eta=0.1, alpha=0.1)
>>> for target, outcome in enumerate([0, 0, 0, 0, 10]):
...     _ = combiner.advise(target, {"low": 0, "high": 10})
...     combiner.observe(target, outcome)
>>> round(combiner.advise(5, {"low": 0, "high": 10}).value, 2)
9.49
"""

import math
from typing import Final, final

from mypy_extensions import mypyc_attr

from hedgerow.errors import ConfigError
from hedgerow.rules.base.arithmetic import every_row
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic.exponential import ExponentialRule
from hedgerow.rules.settings import Settings

DEFAULT_ALPHA: Final = 0.01


@final
@mypyc_attr(acyclic=True)
class FixedShare(ExponentialRule):
    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        self.weigh(ledger, panel, 1 / self.tuning.eta)
        self.combine(panel, memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        alpha = DEFAULT_ALPHA if math.isnan(self.tuning.alpha) else self.tuning.alpha
        temperature = 1 / self.tuning.eta
        gap = self.hoeffding_gap(self.update(panel, memo, outcome), temperature)
        self._share(ledger, alpha, temperature)
        if alpha < 1:
            gap -= temperature * math.log1p(-alpha)  # The most that sharing takes from an expert.
        premises_hold = alpha < 1 and not self.tuning.has_votes and ledger.lag(memo) == 1
        return self.certify(ledger, premises_hold, self.regret_bound(ledger, temperature, gap))

    def _share(self, ledger: Ledger, alpha: float, temperature: float) -> None:
        """Replace each regret with the one that gives the weight alpha * prior + (1 - alpha) * weight."""
        experts = ledger.experts()
        level = self.potential(ledger, every_row(experts), experts, temperature)
        log_shared = math.log(alpha) if alpha > 0 else -math.inf
        log_kept = math.log1p(-alpha) if alpha < 1 else -math.inf
        for row in range(experts):
            log_weight = (self.regret[row] - level) / temperature
            self.regret[row] = temperature * _log_of_sum(log_shared, log_kept + log_weight)


def _log_of_sum(first: float, second: float) -> float:
    """ln(exp(first) + exp(second)), with no overflow."""
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


def build(settings: Settings) -> Rule:
    settings.allow_only("eta", "alpha", "gradient", "prior")
    if settings.eta is None:
        raise ConfigError("fixed_share needs `eta`, its learning rate: try 1 divided by a typical round's loss")
    return FixedShare(Tuning(settings))
