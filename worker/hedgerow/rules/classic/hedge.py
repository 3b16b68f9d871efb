"""Hedge: exponential weights at a rate that is given, tuned for a number of rounds, or falls with time.

Freund and Schapire (1997), "A decision-theoretic generalization of on-line learning and an application to boosting".

Losses of 64 and 4 leave the weights in the ratio exp(-0.64) to exp(-0.04):

>>> from hedgerow import Combiner
>>> combiner = Combiner("hedge", eta=0.01)
>>> combiner.advise(1, {"low": 0, "high": 10}).value
5.0
>>> combiner.observe(1, 8)
>>> round(combiner.advise(2, {"low": 0, "high": 10}).value, 2)
6.46
"""

import math
from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.errors import ConfigError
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
class Hedge(ExponentialRule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.learned_rounds = 0.0

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.learned_rounds = fields.amount(self.learned_rounds)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        self.weigh(ledger, panel, self._temperature(ledger))
        self.combine(panel, memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        temperature = self._temperature(ledger)
        self.learned_rounds += 1
        spread = self.update(panel, memo, outcome)
        bound = self.regret_bound(ledger, temperature, self.hoeffding_gap(spread, temperature))
        premises_hold = not self.tuning.has_votes and ledger.lag(memo) == 1
        return self.certify(ledger, premises_hold, bound)

    def _temperature(self, ledger: Ledger) -> float:
        tuning = self.tuning
        if not math.isnan(tuning.eta):
            return 1 / tuning.eta
        # With no end in sight, the best rate for round t is the one tuned for 2t rounds.
        rounds = 2 * (self.learned_rounds + 1) if math.isnan(tuning.rounds) else tuning.rounds
        return tuning.widest_spread * math.sqrt(rounds / (8 * ledger.log_experts()))


def build(settings: Settings) -> Rule:
    settings.allow_only("eta", "rounds", "gradient", "prior")
    if settings.eta is None:
        _require_bounded_loss(settings)
    elif settings.rounds is not None:
        raise ConfigError("hedge takes `eta` or `rounds`, not both: `rounds` only serves to choose `eta`")
    return Hedge(Tuning(settings))


def _require_bounded_loss(settings: Settings) -> None:
    way_out = 'give `eta`, or use rule = "adahedge", which needs neither'
    if settings.loss in ("log", "relative_entropy"):
        raise ConfigError(f"hedge cannot tune its rate, as {settings.loss} loss is unbounded: give `eta`")
    if settings.shape in ("classes", "vote"):
        return
    if settings.range is None:
        raise ConfigError(f"hedge needs a `range` to scale the loss: give one, or {way_out}")
    if settings.loss == "percentage" and settings.range[0] < 1e-50 and settings.range[1] > -1e-50:
        raise ConfigError(f"hedge needs a `range` that excludes 0 to scale percentage loss: give one, or {way_out}")
