"""The default rule. It has no parameter, no range and no unit.

A prediction is made in four steps, and an outcome is learned by the same four:

    screen    sets absurd forecasts aside, and doubts false readings     screen.py  dissent.py  outcomes.py
    guard     lets AdaHedge predict if the regret has grown too large    guard.py  bound.py
    blend     weighs the experts by long record and by recent form       blend.py  caution.py
    correct   adds what the blend is about to miss by                    offsets.py  bias.py  margin.py  widening.py

Two ideas run through them. Everything is measured in a `Scale` of errors, which tells a long tail from a glitch. And
every correction is applied only as far as it has earned `Trust`, by paying off in advance.

`numbers.py`, `quantiles.py` and `probabilities.py` put the steps together for each kind of forecast.
"""

from hedgerow.errors import ConfigError
from hedgerow.rules.auto.numbers import AutoForNumbers
from hedgerow.rules.auto.probabilities import AutoForProbabilities
from hedgerow.rules.auto.quantiles import AutoForQuantiles
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.settings import Settings


def build(settings: Settings) -> Rule:
    if settings.shape == "vote":
        raise ConfigError(
            "auto averages forecasts, and votes cannot be averaged: under zero_one loss, "
            'set rule = "weighted_majority" or "randomized_weighted_majority"'
        )
    settings.allow_only("prior")
    tuning = Tuning(settings)
    if tuning.has_classes or settings.loss == "relative_entropy":
        return AutoForProbabilities(tuning)
    return AutoForQuantiles(tuning) if tuning.has_quantiles else AutoForNumbers(tuning)
