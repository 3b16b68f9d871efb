"""The losses. A forecast is a vector: one number, the quantiles, or the class probabilities."""

import math
from typing import Final, get_args

from hedgerow.rules.base import Floats, Tuning, kernel
from hedgerow.rules.settings import LossName

CODES: Final = {name: code for code, name in enumerate(get_args(LossName))}
SQUARE: Final = CODES["square"]
ABSOLUTE: Final = CODES["absolute"]
PERCENTAGE: Final = CODES["percentage"]
PINBALL: Final = CODES["pinball"]
ZERO_ONE: Final = CODES["zero_one"]
LOG: Final = CODES["log"]
RELATIVE_ENTROPY: Final = CODES["relative_entropy"]
BRIER: Final = CODES["brier"]

LEAST_PROBABILITY: Final = 1e-15  # Probabilities are clipped this far from 0 and 1, so that logarithms stay finite.


@kernel
def term(tuning: Tuning, value: float, component: int, outcome: float) -> float:
    """One component's share of the loss."""
    if tuning.loss == SQUARE:
        return (value - outcome) ** 2
    if tuning.loss == ABSOLUTE:
        return abs(value - outcome)
    if tuning.loss == PERCENTAGE:
        return abs(value - outcome) / abs(outcome)
    if tuning.loss == PINBALL:
        return slope(tuning, value, component, outcome) * (value - outcome)
    if tuning.loss == ZERO_ONE:
        return 1.0 * ((value > 0) != (outcome > 0))
    if tuning.loss == LOG:
        return -math.log(value) if component == outcome else 0.0
    if tuning.loss == RELATIVE_ENTROPY:
        return _divergence(outcome, value) + _divergence(1 - outcome, 1 - value)
    return (value - (component == outcome)) ** 2


@kernel
def slope(tuning: Tuning, value: float, component: int, outcome: float) -> float:
    """The derivative of `term`. Zero-one loss has none."""
    if tuning.loss == SQUARE:
        return 2 * (value - outcome)
    if tuning.loss == ABSOLUTE:
        return _sign(value - outcome)
    if tuning.loss == PERCENTAGE:
        return _sign(value - outcome) / abs(outcome)
    if tuning.loss == PINBALL:
        return ((outcome < value) - float(tuning.levels[component])) / len(tuning.levels)
    if tuning.loss == LOG:
        return -1 / value if component == outcome else 0.0
    if tuning.loss == RELATIVE_ENTROPY:
        return (1 - outcome) / (1 - value) - outcome / value
    return 2 * (value - (component == outcome))


@kernel
def loss(tuning: Tuning, forecast: Floats, outcome: float) -> float:
    total = 0.0
    for component in range(len(forecast)):
        total += term(tuning, forecast[component], component, outcome)
    return total


@kernel
def instant_regret(tuning: Tuning, prediction: Floats, forecast: Floats, outcome: float) -> float:
    """How much worse the prediction was than the forecast, under the linearised loss if the policy asks for it."""
    if not tuning.gradient:
        return loss(tuning, prediction, outcome) - loss(tuning, forecast, outcome)
    total = 0.0
    for component in range(len(forecast)):
        value = prediction[component]
        total += slope(tuning, value, component, outcome) * (value - forecast[component])
    return total


@kernel
def widest_spread(tuning: Tuning) -> float:
    """The most by which two experts' instant regrets can differ in a round. Infinite where nothing limits it."""
    span, linearised = tuning.high - tuning.low, 2.0 if tuning.gradient else 1.0
    if tuning.loss == SQUARE:
        return linearised * span**2
    if tuning.loss == ABSOLUTE:
        return span
    if tuning.loss == PERCENTAGE and (tuning.low > 0 or tuning.high < 0):
        return span / min(abs(tuning.low), abs(tuning.high))
    if tuning.loss == PINBALL:
        steepest = 0.0
        for level in tuning.levels:
            steepest += max(level, 1 - level) / len(tuning.levels)
        return steepest * span
    if tuning.loss == ZERO_ONE:
        return 1.0
    return linearised * 2 if tuning.loss == BRIER else math.inf


@kernel
def _sign(value: float) -> float:
    return 1.0 * (value > 0) - 1.0 * (value < 0)


@kernel
def _divergence(truth: float, belief: float) -> float:
    return truth * math.log(truth / belief) if truth > 0 else 0.0
