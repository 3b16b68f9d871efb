"""The default rule. It has no parameter, no range and no unit."""

from hedgerow.errors import ConfigError
from hedgerow.rules.auto import distributions, guard, numbers
from hedgerow.rules.base import Rule
from hedgerow.rules.ledger import LEDGER_COLUMNS
from hedgerow.rules.settings import Settings


def build(settings: Settings) -> Rule:
    if settings.shape == "vote":
        raise ConfigError(
            "`auto` averages forecasts, and votes cannot be averaged: under zero_one loss, "
            'set rule = "weighted_majority" or "randomized_weighted_majority"'
        )
    if settings.shape == "number":
        columns = numbers.COLUMNS - LEDGER_COLUMNS
        return Rule(numbers.predict, numbers.learn, scalars=numbers.SCALARS, columns=columns, memo=numbers.MEMO)
    return Rule(distributions.predict, distributions.learn, scalars=guard.SCALARS, columns=1, memo=1)
