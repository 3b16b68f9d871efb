"""The aggregating algorithm: under a mixable loss, a prediction that loses no more than the mix loss on any outcome.

Vovk (1990), "Aggregating strategies"; for Brier loss, Vovk and Zhdanov (2009), "Prediction with expert advice for the
Brier game".

The bound, ln 2 / eta here, does not grow with the rounds:

>>> from hedgerow import Combiner
>>> combiner = Combiner("aggregating", range=[0, 10])
>>> combiner.advise(1, {"low": 0, "high": 10}).value
5.0
>>> combiner.observe(1, 8)
>>> round(combiner.advise(2, {"low": 0, "high": 10}).value, 2)
7.17
>>> round(combiner.report().regret_bound, 2)
34.66
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from hedgerow.errors import ConfigError
from hedgerow.rules.base.arithmetic import clip, square, zeros
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.losses import BrierLoss, RelativeEntropyLoss, SquareLoss
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic.exponential import ExponentialRule
from hedgerow.rules.settings import Settings

_ULP: Final = math.ulp(1.0)


@final
@mypyc_attr(acyclic=True)
class Aggregating(ExponentialRule):
    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        tuning = self.tuning
        self.weigh(ledger, panel, 1 / tuning.eta)
        panel.average(memo.value)  # Under log and relative entropy loss, the weighted mean is all that is needed.
        if panel.count == 1:
            return  # Substitution would give the same forecast with rounding errors, and a bound of 0 allows none.
        if isinstance(tuning.loss, SquareLoss):
            panel.bias = self._square_move(panel, memo.value[0])
            memo.value[0] = tuning.clip(memo.value[0] + panel.bias)
        elif isinstance(tuning.loss, BrierLoss):
            self._substitute_brier(panel, memo.value)
        elif isinstance(tuning.loss, RelativeEntropyLoss):
            # Next to 1, a mean that was rounded up has lost much of 1 - p. One that errs downwards loses very little.
            memo.value[0] = max(memo.value[0] * (1 - float(panel.count) * _ULP), tuning.low)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        self.update(panel, memo, outcome)
        return self.certify(ledger, ledger.lag(memo) == 1, ledger.surprise() / self.tuning.eta)

    def _square_move(self, panel: Panel, mean: float) -> float:
        """From the mean to (A + B) / 2 + (g(A) - g(B)) / (2 (B - A)), where g is the mix loss and [A, B] the range.

        Each loss is taken relative to the mean's, so that a range far wider than the data costs no precision.
        """
        eta = self.tuning.eta
        low = self.tuning.low
        high = self.tuning.high
        at_low = 0.0
        at_high = 0.0
        for i in range(panel.count):
            offset = panel.forecasts[i] - mean
            at_low += panel.weights[i] * math.expm1(-eta * offset * (offset + 2 * (mean - low)))
            at_high += panel.weights[i] * math.expm1(-eta * offset * (offset + 2 * (mean - high)))
        return (math.log1p(at_high) - math.log1p(at_low)) / eta / (2 * (high - low))

    def _substitute_brier(self, panel: Panel, prediction: vec[float]) -> None:
        eta = self.tuning.eta
        classes = panel.width
        mix_losses = zeros(classes)
        for i in range(panel.count):
            squares = 0.0
            for c in range(classes):
                squares += square(panel.forecast(i, c))
            for c in range(classes):
                loss = squares + 1 - 2 * panel.forecast(i, c)
                mix_losses[c] += panel.weights[i] * math.expm1(-eta * loss)
        for c in range(classes):
            mix_losses[c] = -math.log1p(mix_losses[c]) / eta
        level = _water_level(mix_losses)
        for c in range(classes):
            prediction[c] = clip((level - mix_losses[c]) / 2, 0.0, 1.0)


def _water_level(floors: vec[float]) -> float:
    """The level at which the depths over these floors sum to 2. Each pass leaves out the floors found to be dry."""
    level = math.inf
    while True:
        total = 2.0
        wet = 0.0
        for floor in floors:
            if floor < level:
                total += floor
                wet += 1
        if not total / wet < level:
            return level
        level = total / wet


def build(settings: Settings) -> Rule:
    settings.require_loss("square", "log", "relative_entropy", "brier", because="works only with a mixable loss")
    settings.allow_only("eta", "prior")
    mixable_up_to = _mixability(settings)
    if settings.eta is not None and settings.eta > mixable_up_to:
        raise ConfigError(f"aggregating needs `eta` at most {mixable_up_to!r}, above which this loss is not mixable")
    return Aggregating(Tuning(settings, eta=mixable_up_to))


def _mixability(settings: Settings) -> float:
    if settings.loss != "square":
        return 1.0
    if settings.range is None:
        raise ConfigError("aggregating needs a `range` under square loss, which is mixable only on a bounded range")
    return 2 / math.pow(max(settings.range[1] - settings.range[0], 1e-50), 2)
