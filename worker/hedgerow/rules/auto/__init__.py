"""The default rule. It has no parameter, no range and no unit. docs/accuracy.md describes it."""

from hedgerow.errors import ConfigError
from hedgerow.rules.auto import numbers, probabilities, quantiles
from hedgerow.rules.base import Rule
from hedgerow.rules.settings import Settings


def build(settings: Settings) -> Rule:
    if settings.shape == "vote":
        raise ConfigError(
            "auto averages forecasts, and votes cannot be averaged: under zero_one loss, "
            'set rule = "weighted_majority" or "randomized_weighted_majority"'
        )
    settings.allow_only("prior")
    if settings.shape == "classes" or settings.loss == "relative_entropy":
        return probabilities.RULE
    return quantiles.RULE if settings.shape == "quantiles" else numbers.RULE
