"""The default rule. It has no parameter, no range and no unit.

A prediction is made in four steps, and an outcome is learned by the same four:

    screen.py   sets absurd forecasts aside, and decides which outcomes to believe
    guard.py    lets AdaHedge predict instead, if the regret has grown too large
    blend.py    weighs the experts, by their long record and by their recent form
    bias.py     adds what the blend is about to miss by

`numbers.py` puts them together. `quantiles.py` has no bias, and `probabilities.py` has no screen either.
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
